"""Streaming tables to Parquet and CSV."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from texstore.errors import UsageError
from texstore.outputs import replacing

TABLES = (".parquet", ".csv")


def table_path(path: str | os.PathLike[str], suffixes: Sequence[str] = TABLES) -> Path:
    if "://" in os.fspath(path) or Path(path).suffix.lower() not in suffixes:
        raise UsageError(
            f"Cannot write {os.fspath(path)}. Give a path on disk that ends in {' or '.join(suffixes)}."
        )
    return Path(path).expanduser().resolve()


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    write_tables([pa.Table.from_pandas(table, preserve_index=False)], table_path(path))


def write_tables(tables: Iterable[pa.Table], target: Path) -> None:
    """Write tables of one schema as one file."""
    from pyarrow import csv, parquet

    is_csv, writer = target.suffix.lower() == ".csv", None
    with replacing(target) as draft, draft.open("wb") as file, ExitStack() as closing:
        for table in map(_for_spreadsheets, tables) if is_csv else tables:
            if writer is None and is_csv:
                writer = closing.enter_context(csv.CSVWriter(file, table.schema))
            elif writer is None:
                texts = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
                writer = closing.enter_context(
                    parquet.ParquetWriter(file, table.schema, use_dictionary=texts)
                )
            writer.write_table(table)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    is_text = (pa.types.is_string, pa.types.is_large_string)
    columns = [
        _inert(column) if any(test(column.type) for test in is_text) else column for column in table.columns
    ]
    return pa.table(columns, names=_inert(pa.array(table.column_names)).to_pylist())


def _inert(texts: pa.Array) -> pa.Array:
    """An apostrophe before what a spreadsheet would run as a formula. A signed number is none."""
    is_number = pc.match_substring_regex(texts, r"^[+-]?\d*\.?\d+$")
    return pc.if_else(is_number, texts, pc.replace_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])", r"'\1"))
