"""Computing a map of classes into the kind of file that its name asks for."""

from functools import partial
from typing import Any

import numpy as np

from texstore.export import drafts
from texstore.export.drafts import Target
from texstore.maps import delivery
from texstore.maps.classes.geotiff import write_geotiff
from texstore.maps.classes.layers import LAYERS, ClassMap, code_counts
from texstore.maps.classes.overlay import write_overlay
from texstore.maps.geo import is_placed

SUFFIXES = (".tif", ".tiff", ".zarr", ".png")


def write_classes(made: ClassMap, target: Target, title: str) -> dict[str, Any]:
    """Gives a summary of the map."""
    match drafts.suffix_of(target):
        case ".zarr":
            counts = _write_zarr(made, target)
        case ".png":
            counts = write_overlay(made, target, title)
        case _:
            counts = write_geotiff(made, target)
    empty, *known, unknown = counts.tolist()
    return {
        "window": made.grid.window,
        "stride": made.grid.stride,
        "height": made.cells.shape[0],
        "width": made.cells.shape[1],
        "classes": dict(zip(made.classes, known, strict=True)),
        "unknown": unknown,
        "empty": empty,
        "georeferenced": is_placed(made.attrs) and drafts.suffix_of(target) != ".png",
    }


def _write_zarr(made: ClassMap, target: Target) -> np.ndarray:
    from texstore.maps.zarr_output import ZarrOutput  # Zarr is slow to import

    cells = made.dataset()
    with drafts.replacing_group(target) as group:
        output, arrays = ZarrOutput(group, cells, LAYERS), [cells[name].data for name in LAYERS]
        return np.asarray(delivery.fill(output, arrays, partial(code_counts, len(made.names) + 1)))
