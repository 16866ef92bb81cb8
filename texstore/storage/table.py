"""A version's table of pieces: reading all of it, a span of it, or a few files' rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from texstore.buckets import overlapping
from texstore.errors import DamageError, StoreError
from texstore.storage import layers, log
from texstore.storage.documents import read_arrow, read_table
from texstore.storage.layers import Layer, Part
from texstore.storage.log import Version
from texstore.storage.pieces import (
    COLUMNS,
    among,
    is_dropped,
    stack,
)
from texstore.storage.totals import Totals

# A row that has this hides the one of its order below it, and is no piece itself.
REMOVED = "removed"
_SPAN_ROWS = 1 << 16
_OF_FILES = {"source", "relative", "place", "digest"}  # equal in all the pieces of a file


def read_pieces(version: Version, without: Collection[str] = ()) -> pd.DataFrame:
    """All the pieces of a version, in its order."""
    with explaining_freed_table(version):
        return Table(version, without).read()


@contextmanager
def explaining_freed_table(version: Version) -> Iterator[None]:
    """Around reads of a table: its loss is damage only while its version can be read."""
    try:
        yield
    except DamageError:
        if log.is_readable(version):
            raise
        raise StoreError(
            f"Version {version.number} of data set {version.name} has been removed, and its table freed. "
            "Open the data set again."
        ) from None


class Table:
    """What it reads follows what is asked for, and not the size of the data set."""

    def __init__(self, version: Version, without: Collection[str] = ()) -> None:
        self.version, self._without = version, without
        self._objects, self._prefix = version.objects, log.tables_prefix(version.name)
        self._parts: dict[str, pa.Table] = {}

    def read(self, span: range | None = None) -> pd.DataFrame:
        """The pieces whose `order` is in a span, or all of them."""
        if self.version.is_format_1:
            return self._format_1 if span is None else within(self._format_1, span)
        return _shown(self.stacked(self.version.layers, span))

    def read_at(self, orders: np.ndarray) -> pd.DataFrame:
        """The pieces that have these rising orders, from only the parts that may hold them."""
        if self.version.is_format_1:
            return self._format_1[np.isin(self._format_1["order"], orders)].reset_index(drop=True)
        parts = [part for layer in self.version.layers for part in layers.covering(layer.parts, orders)]
        tables = self._read_parts(parts, remember=True)
        return _shown(topmost([_at(table, orders) for table in tables]))

    def spans(self) -> list[range]:
        """Spans of `order` that cover the table, each with few enough rows for any process."""
        if self.version.is_format_1:
            return [range(self.next_order)]
        return spans_of(part for layer in self.version.layers for part in layer.parts)

    def files_with(self, **values: Collection[Any]) -> pd.DataFrame:
        """All the pieces of the files that have, in some piece, one of the values given for a column."""
        if not self.version.exists:
            return stack([])
        columns = (pd.Series(column, dtype=COLUMNS[name], name=name) for name, column in values.items())
        wanted = {str(column.name): layers.indexed(column).unique() for column in columns}
        matches = self._matching(wanted)
        if values.keys() <= _OF_FILES or matches.empty:
            return matches
        return self._matching({"source": matches["source"].unique()})

    def sources_where(self, chosen: Callable[[pd.DataFrame], pd.Series]) -> Iterator[str]:
        """The sources of the chosen pieces, in order. It reads only as far as they are asked for."""
        for rows in map(self.read, self.spans()):
            yield from rows.loc[chosen(rows) & ~is_dropped(rows), "source"].unique()

    def written_since(self, earlier: Version) -> tuple[pd.DataFrame, np.ndarray | None]:
        """The pieces in layers that an earlier version lacks, which include all that are new or changed.

        And the orders that those layers rewrite or remove; None if the versions share no layer.
        """
        shared = [] if self.version.is_format_1 or earlier.is_format_1 else earlier.table_names
        own = [layer for layer in self.version.layers if layer.name not in shared]
        if len(own) == len(self.version.layers):
            return self.read(), None
        rows = self.stacked(own, None)
        return _shown(rows), rows["order"].to_numpy()

    @property
    def next_order(self) -> int:
        if self.version.is_format_1:
            return int(self._format_1["order"].to_numpy().max(initial=-1)) + 1
        return max((part.last + 1 for layer in self.version.layers for part in layer.parts[-1:]), default=0)

    @cached_property
    def totals(self) -> Totals:
        if self.version.is_format_1:
            return Totals.of(self._format_1)
        return Totals.sum([layer.totals for layer in self.version.layers])

    def _matching(self, values: dict[str, Any]) -> pd.DataFrame:
        def matches(table: pd.DataFrame) -> np.ndarray:
            found = [_isin(layers.indexed(table[name]), column) for name, column in values.items()]
            return np.logical_or.reduce([np.zeros(len(table), bool), *found])

        if self.version.is_format_1:
            return self._format_1[matches(self._format_1)].reset_index(drop=True)
        wanted = np.unique(layers.hashes(chain.from_iterable(column.tolist() for column in values.values())))
        likely = self._objects.each(
            lambda index: index.parts_with(wanted), self._indexes if len(wanted) else []
        )
        tables = self._read_parts([*chain(*likely)], remember=True)
        found = [table["order"].to_numpy()[matches(table)] for table in tables]
        # A layer above may hide a match with a row that does not match.
        orders = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
        if not len(orders):
            return stack([])
        current = self.read_at(orders)
        return current[matches(current)].reset_index(drop=True)

    @cached_property
    def _indexes(self) -> list[layers.Index]:
        return [layers.Index(self._objects, self._prefix, layer) for layer in self.version.layers]

    def stacked(self, lowest_first: Sequence[Layer], span: range | None) -> pd.DataFrame:
        """The topmost row of each order, those that remove one included."""
        if span is None:
            return topmost([table for layer in lowest_first for table in self._read_parts(layer.parts)])
        tables = (self._read_parts(parts_in(layer.parts, span)) for layer in lowest_first)
        return topmost([within(table, span) for table in chain(*tables)])

    def _read_parts(self, parts: Sequence[Part], remember: bool = False) -> Iterator[pd.DataFrame]:
        """Their rows in order. Neighbours share a frame, since making one costs more than reading a part.

        A small change looks its files up several times, so the few parts that it reads are kept.
        """

        def read(part: Part) -> pa.Table:
            if (table := self._parts.get(part.name)) is None:
                table = read_arrow(self._objects, f"{self._prefix}/{part.name}", self._without)
            if remember and len(self._parts) * layers.PART_ROWS < _SPAN_ROWS:
                self._parts[part.name] = table
            return table

        for start in range(0, len(parts), 64):
            tables = self._objects.each(read, parts[start : start + 64])
            for _, alike in groupby(tables, lambda table: table.schema):
                yield pa.concat_tables(alike).to_pandas(use_threads=False)

    @cached_property
    def _format_1(self) -> pd.DataFrame:
        """There, an entry's rows for a source replace all earlier ones."""
        keys = [f"{self._prefix}/{name}" for name in self.version.table_names]
        tables = overlapping(lambda key: read_table(self._objects, key, self._without), keys)
        table = stack(tables)
        table["reading"] = table["reading"].fillna(1).astype("int32") if "reading" in table else np.int32(1)
        if len(tables) > 1:
            entry = pd.Series(np.repeat(np.arange(len(tables)), [len(table) for table in tables]))
            table = table[(entry == entry.groupby(table["source"]).transform("max")) & ~table["dropped"]]
        return table.drop(columns="dropped", errors="ignore").sort_values("order", ignore_index=True)


def parts_in(parts: Iterable[Part], span: range) -> list[Part]:
    return [part for part in parts if part.first < span.stop and part.last >= span.start]


def spans_of(parts: Iterable[Part]) -> list[range]:
    """Spans of `order` that cover these parts, each with about as many rows as a process should hold."""
    parts = sorted(parts, key=lambda part: part.first)
    stop = max((part.last + 1 for part in parts), default=0)
    numbers = np.cumsum([0, *(part.rows for part in parts)]) // _SPAN_ROWS
    starts = {
        part.first for part, (one, other) in zip(parts[1:], pairwise(numbers), strict=False) if one != other
    }
    return [range(*ends) for ends in pairwise(sorted({0, *starts, stop}))]


def within(table: pd.DataFrame, span: range) -> pd.DataFrame:
    return table[slice(*table["order"].to_numpy().searchsorted([span.start, span.stop]))]


def _at(table: pd.DataFrame, orders: np.ndarray) -> pd.DataFrame:
    is_wanted = np.isin(table["order"].to_numpy(), orders)
    return table if is_wanted.all() else table[is_wanted]


def topmost(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """For each order, the row of the last table that has it."""
    table = stack(tables)
    if (np.diff(table["order"].to_numpy()) > 0).all():
        return table
    return table.drop_duplicates("order", keep="last").sort_values("order", ignore_index=True)


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    if REMOVED not in table:
        return table
    removed = table.pop(REMOVED)
    return table[~removed].reset_index(drop=True) if removed.any() else table


def _isin(column: pd.Series, values: Any) -> np.ndarray:
    return np.isin(column, values) if column.dtype.kind == "u" else among(column, pd.Series(values))
