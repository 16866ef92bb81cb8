"""Where a TIFF's page lies on the ground. Opening each of many small scenes in GDAL would be slow."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tifffile import TiffPage

from texstore.inputs.files import File
from texstore.inputs.formats import world_files
from texstore.inputs.formats.tiff_planes import is_placed, page_raster
from texstore.inputs.images import Position
from texstore.inputs.recent import Recent

_SCALE, _TIE_POINTS, _MATRIX = 33550, 33922, 34264
_PROJECTION_TAGS = (34735, 34736, 34737)
_PIXEL_IS_AREA = (1025, 0, 1, 1)  # as an entry of the first of those
_PROJECTIONS = Recent[str | None](256)


def position_finder(page: TiffPage) -> Callable[[File], Position]:
    """A page that has no position of its own has the first page's."""
    page = page if is_placed(page) else page.parent.pages.first
    ask_gdal = partial(page_raster(page).position, is_inside=is_placed(page))
    if (transform := _north_up_transform(page)) is None:
        return ask_gdal
    tags = repr([page.tags.valueof(code) for code in _PROJECTION_TAGS])

    def position(file: File) -> Position:
        if world_files.deciding_pixels(file):  # a side file may overrule the tags
            return ask_gdal(file)
        return Position(transform, _PROJECTIONS.get(tags, lambda: ask_gdal(file).crs))

    return position


def _north_up_transform(page: TiffPage) -> tuple[float, ...] | None:
    """None unless it is stated in the usual way, of which programs have only one reading."""
    if _SCALE not in page.tags or _MATRIX in page.tags:
        return None
    scale, tie, keys = (_numbers(page, code) for code in (_SCALE, _TIE_POINTS, _PROJECTION_TAGS[0]))
    is_area = any(keys[start : start + 4] == _PIXEL_IS_AREA for start in range(4, len(keys), 4))
    if not (is_area and len(tie) == 6 and len(scale) >= 2 and min(scale[:2]) > 0):
        return None
    (across, down, *_), (column, row, _, x, y, _) = scale, tie
    return across, 0.0, x - column * across, 0.0, -down, y + row * down


def _numbers(page: TiffPage, code: int) -> tuple[Any, ...]:
    return value if isinstance(value := page.tags.valueof(code), tuple) else ()
