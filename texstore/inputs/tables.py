"""Label tables as people and spreadsheets save them. Every cell is text."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from itertools import chain, islice
from typing import Any

import pandas as pd

from texstore.errors import InputError, listing
from texstore.inputs.files import open_file
from texstore.inputs.limits import MOST_TABLE_BYTES

Columns = dict[str, list[str]]

_PATH_NAMES = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imageid", "source")
ROLES = {"label": ("label", "class", "labels", "classname"), "group": ("group",), "split": ("split",)}
_DELIMITERS = ",;\t|"
_SWALLOWED_ROW = re.compile(f"\n.*[{_DELIMITERS}]")
_TITLE_LINES = 100


def read_table(table: str | os.PathLike | pd.DataFrame, name: str) -> tuple[list[str], Columns]:
    """The paths, and the other columns by name."""
    if isinstance(table, pd.DataFrame):
        frame = (
            table
            if _first_of(_PATH_NAMES, list(map(str, table.columns))) is not None
            else table.reset_index()
        )
        cells = [_as_text(column) for _, column in frame.items()]
        return _named(list(map(str, frame.columns)), cells, name)
    header, rows = _parse(_read_text(name), name)
    paths, columns = _named(
        header, [[row[index].strip() for row in rows] for index in range(len(header))], name
    )
    for cell in chain(paths, *(columns.get(role, ()) for role in ROLES)):
        if "\n" in cell and _SWALLOWED_ROW.search(cell):
            raise InputError(
                f"{name} has a quote that is not closed, before {cell[:40]!r}. Close or remove it."
            )
    return paths, columns


def column_name(heading: str) -> str:
    """A heading as a coordinate's name: ` Class ` is `label`, and the user's own keep their spelling."""
    return next((role for role, names in ROLES.items() if _plain(heading) in names), heading.strip())


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))


def _first_of(names: tuple[str, ...], header: list[str]) -> int | None:
    plain = [_plain(heading) for heading in header]
    return next((plain.index(name) for name in names if name in plain), None)


def _as_text(column: pd.Series) -> list[str]:
    def spell(value: Any) -> str:  # one gap makes pandas hold whole numbers as floats
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

    return [
        "" if gap else spell(value)
        for value, gap in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]


def _read_text(name: str) -> str:
    from bs4 import UnicodeDammit

    try:
        with open_file(os.path.expanduser(name)) as file:  # noqa: PTH111
            if file.size > MOST_TABLE_BYTES:
                raise InputError(
                    f"{name} has {file.size:,} bytes; the limit for a table is {MOST_TABLE_BYTES:,}."
                )
            data = file.whole()
    except OSError as error:
        raise InputError(f"Cannot read the label table {name}: {error.strerror or 'not found'}.") from error
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise InputError(
            f"{name} is a workbook or a Parquet file. Save it as CSV, or pass it as a DataFrame."
        )
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return unicodedata.normalize("NFC", text or "").replace("\0", "")  # fixed-width exports pad with NUL


def _reader(lines: Any, delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _find_header(lines: list[str], name: str) -> tuple[int, str]:
    """The first line that names a path and a label column, else a path and any other; and its delimiter."""
    options = []
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells: list[str] = next(_reader([line[:100_000]], delimiter), [])
            if sum(map(bool, cells)) > 1 and _first_of(_PATH_NAMES, cells) is not None:
                has_role = any(column_name(cell) in ROLES for cell in cells)
                options.append((not has_role, number, delimiter))
    if not options:
        raise InputError(
            f"{name} has no header row. It needs a column named path, file, filename or image, and one "
            "named label or class, with commas, semicolons or tabs between them."
        )
    return min(options)[1:]


def _parse(text: str, name: str) -> tuple[list[str], list[list[str]]]:
    lines = io.StringIO(text, newline="")
    skipped, delimiter = _find_header(list(islice(lines, _TITLE_LINES)), name)
    lines.seek(0)
    reader = _reader(islice(lines, skipped, None), delimiter)
    try:
        header = next(reader)
        rows = []
        for row in reader:
            if len(row) != len(header):
                row = _fitted(row, len(header), delimiter)
            if "".join(row).strip() and row != header:  # tables that were joined repeat their header
                rows.append(row)
    except csv.Error as error:
        raise InputError(f"{name}, line {skipped + reader.line_num}: {error}.") from None
    return header, rows


def _fitted(row: list[str], width: int, delimiter: str) -> list[str]:
    if "".join(row[width:]).strip():
        raise csv.Error(
            f"{len(row)} cells under {width} headings. Put quotes round a cell that holds {delimiter!r}"
        )
    return (row + [""] * width)[:width]


def _named(header: list[str], cells: list[list[str]], title: str) -> tuple[list[str], Columns]:
    path = _first_of(_PATH_NAMES, header)
    if path is None:
        raise InputError(
            f"In {title}, no column is named path, file, filename or image. It has: {listing(header, 20)}."
        )
    roles = {_first_of(names, header): role for role, names in ROLES.items()}
    kept = [index for index, heading in enumerate(header) if heading.strip() and index != path]
    names = [roles.get(index, header[index].strip()) for index in kept]
    spellings = Counter(header[index].strip().casefold() for index in [path, *kept])
    if repeated := [name for name, count in spellings.items() if count > 1]:
        raise InputError(f"In {title}, two columns are named {repeated[0]!r}. Rename or remove one.")
    return cells[path], {name: cells[index] for name, index in zip(names, kept, strict=True)}
