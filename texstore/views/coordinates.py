"""Each tile's source, labels and position, worked out from its piece when first asked for."""

from collections.abc import Callable, Container, Hashable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from xarray.backends import BackendArray
from xarray.core import indexing

from texstore.inputs.features.places import are_of_regions
from texstore.storage.log import Version
from texstore.storage.pieces import LABEL_PREFIX
from texstore.views.codes import group_names, image_names
from texstore.views.grids import corners
from texstore.views.ground import on_ground
from texstore.views.index import TileIndex


def tile_coordinates(index: TileIndex) -> dict[str, xr.Variable]:
    """Variables on `tile` that load when used, as those of a file opened by xarray do."""

    def variable(dtype: DTypeLike, take: Callable[..., np.ndarray], *name: str) -> xr.Variable:
        return _variable(len(index), dtype, partial(take, index, *name))

    texts = ["source", *index.label_columns]
    regions = {"region": variable(object, _text, "outline"), "area": variable(np.int64, _area)}
    coordinates = {
        **{column.removeprefix(LABEL_PREFIX): variable(object, _text, column) for column in texts},
        **(regions if index.version.facts.rule.regions else {}),
        **{axis: variable(np.int32, _position, axis) for axis in ("y", "x")},
        **{side: variable(np.int32, _number, side) for side in ("height", "width")},
        "content": variable(np.uint64, _number, "content"),
    }
    if index.version.facts.is_placed:
        coordinates |= {f"ground_{axis}": variable(np.float64, _ground, axis) for axis in ("x", "y")}
        coordinates["ground_crs" if "crs" in coordinates else "crs"] = variable(object, _text, "crs")
    return coordinates


def place_coordinates(version: Version) -> dict[str, xr.Variable]:
    """Those of `place_names`. The version's table is not read until one of them is."""
    dtypes = {"source": object, **({"region": object} if version.facts.rule.regions else {})}
    places = _Places(version)
    return {
        name: _variable(version.tiles, dtype, partial(places.take, name))
        for name, dtype in (dtypes | {"y": np.int32, "x": np.int32}).items()
    }


def place_names(coordinates: Mapping[Any, Any]) -> list[str]:
    """Those that tell a tile from all others. Two regions may have one corner."""
    return ["source", *["region"] * are_of_regions(coordinates), "y", "x"]


def ground_names(coordinates: Container[Hashable]) -> list[str]:
    """Those that place tiles on the ground. The projection gives way to a user's own column `crs`."""
    crs = "ground_crs" if "ground_crs" in coordinates else "crs"
    return (
        ["ground_x", "ground_y", crs]
        if all(name in coordinates for name in ("ground_x", "ground_y", crs))
        else []
    )


def _text(index: TileIndex, column: str, tiles: np.ndarray) -> np.ndarray:
    pieces, wanted = index.pieces, index.locate(tiles)[0]
    if len(wanted) < len(pieces):
        pieces, wanted = pieces.iloc[wanted], np.arange(len(wanted))
    derived = {"source": image_names, f"{LABEL_PREFIX}group": group_names}
    if column not in derived and column not in pieces:  # an optional one
        return np.full(len(tiles), "", object)
    text = derived[column](pieces) if column in derived else pieces[column]
    codes, words = text.factorize()  # equal words share one Python string
    return np.asarray(words.to_numpy(object)[codes[wanted]])


def _area(index: TileIndex, tiles: np.ndarray) -> np.ndarray:
    return np.asarray(index.pieces["area"].to_numpy()[index.locate(tiles)[0]])


def _number(index: TileIndex, column: str, tiles: np.ndarray) -> np.ndarray:
    return np.asarray(index.codes[column].to_numpy()[index.locate(tiles)[0]])


def _position(index: TileIndex, axis: str, tiles: np.ndarray) -> np.ndarray:
    return corners(index.codes, index.version.facts.rule.stride or 0, *index.locate(tiles))[axis]


def _ground(index: TileIndex, axis: str, tiles: np.ndarray) -> np.ndarray:
    """At the tiles' centres."""
    rows, columns = (
        _position(index, corner, tiles) + _number(index, side, tiles) / 2
        for corner, side in (("y", "height"), ("x", "width"))
    )
    return np.asarray(on_ground(_text(index, "position", tiles), rows, columns)["xy".index(axis)])


def _variable(length: int, dtype: DTypeLike, take: Callable[[np.ndarray], np.ndarray]) -> xr.Variable:
    array = indexing.LazilyIndexedArray(_Coordinate(length, dtype, take))
    return xr.Variable("tile", indexing.MemoryCachedArray(array))


class _Places:
    def __init__(self, version: Version) -> None:
        self._version = version

    @cached_property
    def _coordinates(self) -> dict[str, xr.Variable]:
        return tile_coordinates(TileIndex(self._version))

    def take(self, name: str, tiles: np.ndarray) -> np.ndarray:
        return self._coordinates[name][tiles].values


class _Coordinate(BackendArray):
    def __init__(self, length: int, dtype: DTypeLike, take: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.dtype, self._take = (length,), np.dtype(dtype), take

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        tiles = np.arange(*key[0].indices(self.shape[0])) if isinstance(key[0], slice) else np.asarray(key[0])
        return self._take(tiles.ravel()).astype(self.dtype, copy=False).reshape(tiles.shape)

    def __deepcopy__(self, memo: object) -> "_Coordinate":
        return self  # it is immutable, and a copy would copy the whole index
