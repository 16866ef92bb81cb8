"""What an image calls its bands, be it a file, an xarray or the Zarr of one."""

from collections.abc import Mapping, Sequence
from typing import Any

from texstore.inputs.images import Band


def named_bands(stated: Sequence[str | None], count: int) -> tuple[Band, ...]:
    """Empty unless the names tell that many bands apart. One that has no name goes by its number."""
    names = [(name or "").strip() for name in stated]
    filled = [name or f"c{channel}" for channel, name in enumerate(names)]
    return tuple(map(Band, filled)) if any(names) and 1 < count == len(filled) == len({*filled}) else ()


def coordinate_names(cells: Sequence[Any], attrs: Mapping[Any, Any]) -> tuple[str, ...]:
    """From the cells of the channels' coordinate: text, or rioxarray's numbers of the `long_name`s."""
    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    if all(isinstance(cell, str) for cell in cells):
        return tuple(cells)
    described = attrs.get("long_name")
    numbered = dict(enumerate(described, 1)) if isinstance(described, list | tuple) else {}
    return tuple(str(numbered[cell] or "") for cell in cells) if numbered.keys() >= {*cells} else ()
