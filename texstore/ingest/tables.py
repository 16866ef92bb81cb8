"""The tables that an ingest works on, with the type and the meaning of each column.

Listing gives FILES, surveying them PAGES, dividing those PLANNED pieces, and decoding or finding those STORED
pieces. ARRIVALS, which are stored pieces with what is known of their files, are merged into the data set's
own table, which `texstore.storage.pieces` declares. Arrays have pages and planned pieces of their own.
"""

import json
import os
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pandas as pd

from texstore.inputs import Page
from texstore.inputs.metadata.resolutions import page_resolution
from texstore.storage import pieces
from texstore.storage.documents import digest
from texstore.storage.pieces import LABEL_PREFIX

STATED_PREFIX = "stated:"
"""Marks the coordinates that a table or a pattern gave to this ingest; missing where it was silent."""

LOOSE = -1
"""In place of a lot, for a file whose pieces the client packs with those of all others like it."""

Columns = dict[str, str]


def _as_stored(*names: str) -> Columns:
    return {name: pieces.COLUMNS[name] for name in names}


_ORIGIN = _as_stored("relative", "place", "stamp", "mask_stamp") | {
    "root": "str",  # the folder that `relative` starts in
    "is_array": "bool",  # an image of an array, which has no root and no stamp
}
_PAGE = _as_stored("page", "pages") | {
    "file": "int64",  # the row in FILES
    "channels": "int64",  # as a grey descriptor will see them
    "dtype": "str",  # as it will be stored
}
_BYTES = _as_stored("digest") | {
    "bare_digest": "str",  # what the digest would be without the companions
    "unchanged_since": "int32",  # the oldest revision of the reading that gives this file's pixels
}
_IN_FILE = (_BYTES | _as_stored("relative")) | {
    "claim": "str",  # the name of the file's pieces in a receipt
    "lot": "int64",  # the small files with which it shares segments, or `LOOSE`
}
_IN_ARRAY = {
    "stack": "int64",  # which of the arrays
    "row": "int64",  # which image of it
}
_TO_DECODE = {
    "whole": "bool",  # the page decodes only as a whole
    "is_rgb": "bool",  # it will be stored as RGB, and its one channel is the luma
}
# Wider than the store keeps them, so that their products cannot overflow.
_GRID = dict.fromkeys(_as_stored("top", "left", "rows", "columns", "height", "width"), "int64")

FILES = _ORIGIN | {
    "image": "object",  # where it lies, with its companions
    "mask": "object",  # likewise, or None
    "outlines": "object",  # likewise: its regions or annotations
    "size": "int64",  # of the image's file, in bytes
    "mentions": "object",  # the positions of the sources that name or hold it
}
_PAGES = (_PAGE | _TO_DECODE) | {
    "page_height": "int64",
    "page_width": "int64",
    "banded": "bool",  # its smallest block that decodes alone spans its width
}
_PLANNED = _PAGE | _TO_DECODE | _GRID | {"divided": "bool"}  # its page has other pieces
_NAMED = {"bands": "object"}  # `Page.bands`
PAGES, ARRAY_PAGES = _PAGES | _IN_FILE | _NAMED, _PAGES | _IN_ARRAY
PLANNED, ARRAY_PLANNED = _PLANNED | _IN_FILE, _PLANNED | _IN_ARRAY
STORED = _PAGE | _BYTES | _GRID | pieces.STORED
ARRIVALS = STORED | _ORIGIN
# Only where outlines decide the tiles: a page has its `Cuts`, and a piece says which crop of it serves it.
_OUTLINED = {"cuts", "crop", *pieces.OUTLINED}


def place_of(location: str) -> str:
    """What a store keeps of a file's absolute path."""
    return digest(os.fsencode(location))


def built(columns: Columns, **cells: Any) -> pd.DataFrame:
    """A table from the cells of each of its columns; with none, an empty one."""
    return pd.DataFrame(
        {name: pd.Series(cells[name] if cells else [], dtype=dtype) for name, dtype in columns.items()}
    )


def is_coordinate(column: str) -> bool:
    return column.startswith((LABEL_PREFIX, STATED_PREFIX))


def page_cells(pages: Sequence[Page]) -> dict[str, list[str]]:
    """Those of `pieces.OF_PAGE` for which any of these pages has a value."""
    if not any(page.spacing or page.bands or any(page.position) for page in pages):
        return {}
    numbers = [page.position.transform or page.position.control_points for page in pages]
    cells = {
        "position": [json.dumps(own) if own else "" for own in numbers],
        "crs": [(own and page.position.crs) or "" for own, page in zip(numbers, pages, strict=True)],
        "resolution": [*map(cache(page_resolution), pages)],
        "band_names": [json.dumps(page.band_names) if page.bands else "" for page in pages],
    }
    return {name: column for name, column in cells.items() if any(column)}


def conformed(columns: Columns, table: pd.DataFrame) -> pd.DataFrame:
    """The table with just these columns, in their types, and with its coordinates and optional columns."""
    optional = {*_OUTLINED, pieces.LEFT_OUT}
    coordinates = [name for name in table.columns if name in optional or is_coordinate(name)]
    held = table.dtypes.to_dict()
    others = {name: dtype for name, dtype in columns.items() if held[name] != dtype}
    table = table[[*columns, *coordinates, *pieces.page_columns(table)]]
    return table.astype(others) if others else table


def stacked(columns: Columns, tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    filled = [conformed(columns, table) for table in tables if len(table)]
    table = pd.concat(filled, ignore_index=True) if filled else _empty(*columns.items()).copy(deep=False)
    return pieces.filled(table, pieces.optional_columns(table))


@cache
def _empty(*columns: tuple[str, str]) -> pd.DataFrame:
    return built(dict(columns))
