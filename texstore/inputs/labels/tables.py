"""Label tables as people and spreadsheets save them. Every cell becomes text."""

import codecs
import csv
import gzip
import io
import os
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from functools import partial
from itertools import chain, islice, pairwise
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd

from texstore.errors import InputError, listing
from texstore.inputs.files.folders import open_file
from texstore.inputs.labels.candidates import Images
from texstore.inputs.labels.columns import IMAGE_FILE, Sheet, has_role, is_path_heading, worth_reading
from texstore.inputs.limits import MOST_TABLE_BYTES
from texstore.inputs.spills import Column, chunks
from texstore.shelf import HELD_BYTES, Shelf

Rows = list[list[str]]

_DELIMITERS = ",;\t|"
_SWALLOWED_ROW = re.compile(f"\n.*[{_DELIMITERS}]")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")
_ESCAPED_FORMULA = re.compile(r"^'(?=\s*[=+\-@])")
_BYTE_ORDER_MARKS = {  # UTF-32's comes first, since it begins as UTF-16's does
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_TITLE_LINES = 100
_CELLS_AT_ONCE, _BYTES_AT_ONCE, _BYTES_A_REQUEST = 50_000, 1 << 16, 1 << 23


def title_and_folder(table: str | os.PathLike | pd.DataFrame) -> tuple[str, str | None]:
    """What messages call a table, and where it lies unless it is in memory."""
    if isinstance(table, pd.DataFrame):
        return "the label table", None
    return os.fspath(table), os.path.dirname(table)  # noqa: PTH120


def read_table(table: str | os.PathLike | pd.DataFrame, title: str, images: Images) -> Sheet:
    """A file's first bytes choose its reader. The images tell its header from its rows."""
    if isinstance(table, pd.DataFrame):
        table = table.iloc[:, worth_reading([*map(str, table.columns)])]
        rows = _rows_at_once(table.shape[1])
        return _from_frames(table.iloc[start : start + rows] for start in range(0, len(table) or 1, rows))
    with SpooledTemporaryFile(HELD_BYTES) as data:
        _copy(title, data)
        head = next(_blocks(data), b"")
        if head.startswith(b"PAR1"):
            return _from_frames(_read_parquet(data, title))
        if head.startswith(b"PK\3\4"):
            return _from_workbook(data, title, images)
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{title} is an old or an encrypted workbook. Save it as .xlsx or CSV.")
        encoding = _encoding(data, head)
        data.seek(0)
        with io.TextIOWrapper(data, encoding, errors="replace", newline="") as text:
            return _from_text(_lines(text), title, images)


def as_text(values: Iterable[Any]) -> list[str]:
    """Values as cells: a gap is empty, and a whole number has no decimals, whatever type holds it."""
    if not isinstance(values, list | tuple | pd.Series | np.ma.MaskedArray):
        values = np.asarray(values)
    column = pd.Series(values, dtype=object if isinstance(values, list | tuple) else None)
    is_float = pd.api.types.is_float_dtype(column)  # as a Python float, a 32-bit 0.1 is 0.10000000149
    cells = column.to_numpy(na_value=np.nan) if is_float else column.astype(object).tolist()
    return ["" if gap else _spell(cell) for cell, gap in zip(cells, column.isna().tolist(), strict=True)]


def _spell(value: Any) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime) and value.time() == time():  # a spreadsheet's dates are midnights
        value = value.date()
    elif isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return str(value).strip()


def _rows_at_once(width: int) -> int:
    return _CELLS_AT_ONCE // (width + 1) + 1


def _columns(width: int) -> list[Column]:
    shelf = Shelf()
    return [Column(shelf=shelf) for _ in range(width)]


def _from_frames(frames: Iterable[pd.DataFrame]) -> Sheet:
    """Each has some of the table's rows."""
    sheet = Sheet([], [])
    for frame in frames:
        named = list(frame.items())
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level)
            counts_rows = name is None and pd.api.types.is_integer_dtype(values)
            if not counts_rows and name not in frame.columns:
                named.append((name, values))
        sheet = Sheet(as_text([name for name, _ in named]), sheet.columns or _columns(len(named)))
        for column, (_, values) in zip(sheet.columns, named, strict=True):
            column.extend(as_text(values))
    return sheet


def _copy(name: str, copy: IO[bytes]) -> None:
    """The table is read more than once, and may be packed or far away."""
    try:
        with open_file(os.path.expanduser(name)) as file:  # noqa: PTH111
            _require_size(file.size, name)
            stream = io.BufferedReader(file.stream(), min(file.size + 1, _BYTES_A_REQUEST))
            for block in _blocks(gzip.GzipFile(fileobj=stream) if file.head[:2] == b"\x1f\x8b" else stream):
                copy.write(block)
                _require_size(copy.tell(), name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}. Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read the label table {name}: {error.strerror or 'not found'}.") from error


def _blocks(data: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    data.seek(0)
    return iter(partial(data.read, _BYTES_AT_ONCE), b"")


def _require_size(size: int, name: str) -> None:
    if size > MOST_TABLE_BYTES:
        raise InputError(f"{name} holds more than {MOST_TABLE_BYTES:,} bytes, the limit for a table.")


def _read_parquet(data: IO[bytes], name: str) -> Iterator[pd.DataFrame]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(data, buffer_size=_BYTES_AT_ONCE, pre_buffer=False)
        schema, start = file.schema_arrow, 0
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [schema.names[at] for at in worth_reading(schema.names)] if "source" in schema.names else None
        batches = file.iter_batches(_rows_at_once(len(names or schema)), columns=names, use_threads=False)
        for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
            frame = batch.to_pandas(integer_object_nulls=True)
            # Pandas saves an evenly spaced index as its ends alone, which fit no batch.
            for ends in (index for index in indexes if isinstance(index, dict)):
                whole = pd.RangeIndex(ends["start"], ends["stop"], ends["step"], name=ends["name"])
                fits = len(whole) == file.metadata.num_rows
                frame.index = whole[start : start + len(frame)] if fits else pd.RangeIndex(len(frame))
            start += len(frame)
            yield frame
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file: {error}") from error


def _from_workbook(data: IO[bytes], name: str, images: Images) -> Sheet:
    """The one sheet that names images."""
    try:
        _require_size(sum(part.file_size for part in zipfile.ZipFile(data).infolist()), name)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no cells
            frames = pd.read_excel(data, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
        raise InputError(f"{name} is no readable .xlsx workbook ({error}). Save it as CSV.") from error
    sheets = {
        sheet: [*chunks(as_text(frame.to_numpy().ravel().tolist()), frame.shape[1])]
        for sheet, frame in frames.items()
    }
    named = {
        sheet: images.count_named(cell for row in rows for cell in row) for sheet, rows in sheets.items()
    }
    # A sheet of totals has numbers, and so may the images' names.
    fitting = [sheet for sheet in sheets if named[sheet][0]] or [sheet for sheet in sheets if named[sheet][1]]
    if len(fitting) > 1:
        raise InputError(
            f"In {name}, several sheets name images: {listing(map(repr, fitting))}. "
            "Save one by itself, or pass it as a DataFrame."
        )
    rows = sheets.get(sheet := next(iter(fitting or sheets), ""), [])
    if not all(map(all, rows)):  # only a gap can be part of a merged cell, and finding those is slow
        _fill_merged_cells(rows, data, sheet)
    return _from_rows(rows, name, images)


def _fill_merged_cells(rows: Rows, workbook: IO[bytes], sheet: int | str) -> None:
    """A cell that is merged over several rows belongs to each."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        merged = openpyxl.load_workbook(workbook, keep_links=False)[sheet].merged_cells.ranges
    for cell in merged:
        for above, row in pairwise(rows[cell.min_row - 1 : cell.max_row]):
            if cell.min_col <= len(row):
                row[cell.min_col - 1] = above[cell.min_col - 1]


def _encoding(data: IO[bytes], head: bytes) -> str:
    """By its byte-order mark; else UTF-8 or, failing that, what spreadsheets on Windows write."""
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        if head.startswith(marks):
            return encoding
    with suppress(UnicodeDecodeError):
        deque(codecs.iterdecode(_blocks(data), "utf-8"), maxlen=0)
        return "utf-8"
    return "windows-1252"


def _lines(text: IO[str]) -> Iterator[str]:
    blocks = iter(lambda: text.read(_BYTES_AT_ONCE) + text.readline(), "")
    # Fixed-width exports pad with NUL.
    cleaned = (unicodedata.normalize("NFC", block).replace("\0", "") for block in blocks)
    return chain.from_iterable(io.StringIO(block, newline="") for block in cleaned)


def _from_text(rest: Iterator[str], name: str, images: Images) -> Sheet:
    top = list(islice(rest, _TITLE_LINES))
    lines = list(io.StringIO("".join(top)[:1_000_000], newline=""))

    def first_rows(delimiter: str) -> Rows:  # a line at a time, so that a quote in a title swallows nothing
        rows: Iterable[list[str]] = (next(_reader([line[:100_000]], delimiter), []) for line in lines)
        return [[cell.strip() for cell in row] for row in rows]

    def fit(delimiter: str) -> tuple[bool, int]:
        return any(images.count_named(chain(*wide[delimiter]))), len(wide[delimiter])

    wide = {each: [row for row in first_rows(each) if _filled(row) > 1] for each in _DELIMITERS}
    known = {each: max(map(_known_headings, rows), default=0) for each, rows in wide.items()}
    best = [each for each in known if known[each] == max(known.values())]
    delimiter = max(best, key=fit) if best[1:] else best[0]  # counting names takes a pass over the images
    start, has_header = _find_start(first_rows(delimiter), name, images)
    reader = _reader(chain(top[start:], rest), delimiter)
    try:
        width = len(first := next(reader))
        rows = (row if len(row) == width else _fitted(row, width, delimiter) for row in reader)
        headings, columns, _ = _as_sheet(first, rows, has_header)
    except csv.Error as error:
        raise InputError(f"{name}, line {start + reader.line_num}: {error}.") from None
    shelf = Shelf()
    for index, (heading, cells) in enumerate(zip(headings, columns, strict=True)):
        if is_path_heading(heading) or has_role(heading) or len(headings) == 2 or not has_header:
            _require_closed_quotes(cells, name)
        if _are_whole_beside_gaps(cells):
            columns[index] = Column((cell.removesuffix(".0") for cell in cells), shelf)
        if "source" in headings:  # an export guards spreadsheets from formulas
            columns[index] = Column((_ESCAPED_FORMULA.sub("", cell) for cell in columns[index]), shelf)
    return Sheet(headings, columns, has_header)


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _fitted(row: list[str], width: int, delimiter: str) -> list[str]:
    if "".join(row[width:]).strip():
        raise csv.Error(
            f"{len(row)} cells under {width} headings. Put quotes round a cell that holds {delimiter!r}"
        )
    return (row + [""] * width)[:width]


def _require_closed_quotes(cells: Column, name: str) -> None:
    for cell in cells:
        if "\n" in cell and _SWALLOWED_ROW.search(cell):
            raise InputError(
                f"{name} has a quote that is not closed, before {cell[:40]!r}. Close or remove it."
            )


def _are_whole_beside_gaps(cells: Column) -> bool:
    """One gap makes pandas write a column of whole numbers as 0.0 and 1.0."""
    return all(map(_WHOLE_FLOAT.fullmatch, filter(None, cells))) and not all(cells)


def _from_rows(rows: Rows, name: str, images: Images) -> Sheet:
    start, has_header = _find_start(rows[:_TITLE_LINES], name, images)
    return _as_sheet(rows[start], rows[start + 1 :], has_header)


def _as_sheet(first: list[str], rest: Iterable[list[str]], has_header: bool) -> Sheet:
    # Tables that were joined repeat their header.
    rows = (row for row in chain([first], rest) if "".join(row).strip() and not (has_header and row == first))
    headings = [heading.strip() for heading in first]
    wanted = worth_reading(headings)
    columns = _columns(len(wanted))
    for some in chunks(rows, _rows_at_once(len(first))):
        for at, column in zip(wanted, columns, strict=True):
            column.extend([row[at].strip() for row in some])
    if has_header:
        return Sheet([headings[at] for at in wanted], columns)
    return Sheet(
        [f"column {at}" if any(cells) else "" for at, cells in enumerate(columns, 1)], columns, False
    )


def _find_start(rows: Rows, name: str, images: Images) -> tuple[int, bool]:
    """The row where the table starts, below any title, and whether that is a header."""
    wide = [number for number, row in enumerate(rows) if _filled(row) > 1]
    if not wide:
        raise InputError(
            f"{name} has no row of two cells. It needs a column of paths and one of labels, "
            "with commas, semicolons or tabs between them."
        )
    header = max(wide, key=lambda number: _known_headings(rows[number]))
    if _known_headings(rows[header]) == 2:
        for number in wide[: wide.index(header)]:
            if images.count_named(rows[number])[0]:
                raise InputError(
                    f"{name} names an image in row {number + 1}, above its header. Move that row."
                )
        return header, True
    first_named = next((number for number in wide if any(images.count_named(rows[number]))), len(rows))
    if _known_headings(rows[header]) and header < first_named:
        return header, True
    # A title is narrower than the table, and a header is unlike the rows below it.
    width = Counter(_filled(rows[number]) for number in wide).most_common(1)[0][0]
    above = [number for number in wide if number < first_named and _filled(rows[number]) >= width]
    if above and (len(wide) == 1 or not _is_like(rows[above[0]], rows[min(first_named, wide[-1])])):
        return above[0], True
    start = min([*above, first_named])
    if rows[start] == [str(index) for index in range(len(rows[start]))]:
        raise InputError(
            f"{name} starts with {', '.join(rows[start])}, which may be a header or a row. "
            "Add a header, such as path,label."
        )
    return start, False


def _is_like(row: list[str], data: list[str]) -> bool:
    """Whether a row that names no image is one of the data all the same."""
    return any(
        IMAGE_FILE.search(cell) or (cell and (cell == below or (cell.isdigit() and below.isdigit())))
        for cell, below in zip(row, data, strict=False)
    )


def _filled(row: list[str]) -> int:
    """How many cells a row has. The first always counts, since an index has no heading."""
    return 1 + sum(map(bool, row[1:]))


def _known_headings(row: list[str]) -> int:
    return any(map(is_path_heading, row)) + any(map(has_role, row))
