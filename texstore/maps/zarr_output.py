"""A map as a Zarr group, which is laid out first so that any worker can write its own block."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from texstore.export.drafts import Target, consolidate, zarr_store
from texstore.maps.delivery import MARK, require_shared


class ZarrOutput:
    """An xarray Dataset. Tasks write its lazy variables, whose blocks come in the order of `names`."""

    def __init__(self, path: Target, cells: xr.Dataset, names: Sequence[str]) -> None:
        self.path, self.names, self.block = path, names, cells[names[0]].data.chunksize[:2]
        lazy = [name for name, each in cells.coords.items() if each.chunks and name not in names]
        cells = cells.assign_coords({name: cells[name].variable.compute() for name in lazy})
        quick = {"compressors": BloscCodec(cname="lz4", clevel=1)}  # the default is slower than the map
        cells.assign_attrs(software=MARK, variables=[*map(str, cells.variables)]).to_zarr(
            zarr_store(path),
            mode="w-",
            compute=False,
            zarr_format=3,
            encoding={"features": quick} if "features" in names else None,
            consolidated=False,
        )
        consolidate(path)

    def write(self, row: int, column: int, blocks: Sequence[np.ndarray]) -> None:
        require_shared(self.path)
        for name, block in zip(self.names, blocks, strict=True):
            array = zarr.open_array(zarr_store(self.path), path=name, mode="r+", zarr_format=3)
            array.blocks[row, column] = block
