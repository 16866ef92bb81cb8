"""The files of a data set's table, which is a stack of immutable *layers*.

A layer's rows are sorted by `order`, and hide those of the same order below it. They lie in *parts* of
bounded size. A large layer also has an index, which says in which parts a value may be, and lies in *shards*.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain, compress
from typing import NamedTuple, Self

import google_crc32c
import numpy as np
import pandas as pd

from texstore.buckets import overlapping
from texstore.shelf import Bins, Shelf
from texstore.storage.documents import DIGEST_DIGITS, encode_table, read_named, read_table, write_named
from texstore.storage.objects import Objects
from texstore.storage.totals import Totals

INDEXED = ("source", "relative", "place", "digest", "content")
PART_ROWS = 4096
SHARD_ROWS = 16384
_SHARDS_AT_ONCE = 16
_HASHES_A_BIN = 2**63 // Bins.MOST

# Layers at least this much apart in size stay few, and a row is rewritten a few times in its life.
_GROWTH, _SMALL_ROWS = 4, 128


class Part(NamedTuple):
    name: str
    rows: int
    first: int
    """The least `order` of a part, or the least hash of a shard."""
    last: int


def first_to_merge(sizes: Sequence[int]) -> int:
    """From which of these stacked sizes on they are worth rewriting as one."""
    first, rows = len(sizes) - 1, sizes[-1]
    while first and sizes[first - 1] <= max(_SMALL_ROWS, _GROWTH * rows):
        first, rows = first - 1, rows + sizes[first - 1]
    return first


def indexed(column: pd.Series) -> pd.Series:
    """A column's values as they are looked up. A file's digest also finds a union's part of the file."""
    return column.str[:DIGEST_DIGITS] if column.name == "digest" else column


def hashes(values: Iterable[object]) -> np.ndarray:
    """63 bits of each value's text, from two checksums, which cost far less than a digest."""
    texts = [str(value).encode() for value in values]
    high, low = (
        np.fromiter(map(check, texts), np.int64, len(texts)) for check in (zlib.crc32, google_crc32c.value)
    )
    return (high >> 1) << 32 | low


@dataclass(frozen=True)
class Layer:
    name: str
    parts: list[Part]
    shards: list[Part]
    totals: Totals

    @classmethod
    def read(cls, objects: Objects, prefix: str, name: str) -> Self:
        stored = json.loads(bytes(read_named(objects, f"{prefix}/{name}")))
        parts, shards = ([Part(*item[:4]) for item in stored[kind]] for kind in ("parts", "shards"))
        return cls(name, parts, shards, Totals(*(stored.get(kind, {}) for kind in vars(Totals()))))

    @classmethod
    def write(cls, objects: Objects, prefix: str, tables: Iterable[pd.DataFrame], totals: Totals) -> Self:
        """Store tables that follow one another in `order`, holding one at a time."""
        parts: list[Part] = []
        index, entries = Bins(), 0
        for table in tables:
            cuts = [table[start : start + PART_ROWS] for start in range(0, len(table), PART_ROWS)]
            if found := [np.unique(hashes(_indexed_values(cut))) for cut in cuts]:
                numbers = np.arange(len(parts), len(parts) + len(cuts), dtype=np.uint32)
                every = np.concatenate(found)
                index.add(every // _HASHES_A_BIN, every, numbers.repeat([*map(len, found)]))
                entries += len(every)
            parts += _write_parts(objects, prefix, "order", cuts)
        shards: list[Part] = []
        if len(parts) > 1:
            rounds = -(-entries // (SHARD_ROWS * _SHARDS_AT_ONCE))
            for bins in np.array_split(np.arange(Bins.MOST), rounds):
                shards += _write_shards(objects, prefix, [*chain(*map(index.shares, bins.tolist()))])
        text = json.dumps({"parts": parts, "shards": shards, **asdict(totals)}, separators=(",", ":"))
        return cls(write_named(objects, prefix, text.encode(), "json"), parts, shards, totals)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def files(self) -> list[str]:
        return [self.name, *(part.name for part in [*self.parts, *self.shards])]


class Index:
    """A layer's shards. Each batch of a large ingest asks them all, so they are fetched and decoded once."""

    def __init__(self, objects: Objects, prefix: str, layer: Layer) -> None:
        self._objects, self._prefix, self._layer = objects, prefix, layer
        self._shelf, self._numbers = Shelf(), dict[Part, int]()

    def parts_with(self, wanted: np.ndarray) -> list[Part]:
        """The parts that may have a value with one of these sorted hashes."""
        layer = self._layer
        if not layer.shards or len(wanted) > layer.rows:  # it would name every part
            return layer.parts
        shards, is_likely = covering(layer.shards, wanted), np.zeros(len(layer.parts), bool)
        unread = [shard for shard in shards if shard not in self._numbers]
        for some in (unread[at : at + _SHARDS_AT_ONCE] for at in range(0, len(unread), _SHARDS_AT_ONCE)):
            self._numbers.update(zip(some, self._shelf.extend(overlapping(self._read, some)), strict=True))
        for shard in shards:
            held, parts = self._shelf[self._numbers[shard]]
            near = wanted[wanted.searchsorted(shard.first) : wanted.searchsorted(shard.last, "right")]
            starts, stops = held.searchsorted(near), held.searchsorted(near, "right")
            is_likely[parts[starts[starts < stops]]] = True
            for start, stop in np.column_stack([starts, stops])[stops - starts > 1]:  # in several parts
                is_likely[parts[start:stop]] = True
        return list(compress(layer.parts, is_likely))

    def _read(self, shard: Part) -> tuple[np.ndarray, np.ndarray]:
        table = read_table(self._objects, f"{self._prefix}/{shard.name}")
        return table["hash"].to_numpy(), table["part"].to_numpy()


def covering(parts: Sequence[Part], wanted: np.ndarray) -> list[Part]:
    """The parts whose span holds one of these sorted numbers."""
    return [
        part for part in parts if wanted.searchsorted(part.first) < wanted.searchsorted(part.last, "right")
    ]


def _write_parts(objects: Objects, prefix: str, sorted_by: str, tables: list[pd.DataFrame]) -> list[Part]:
    """Only the requests overlap, since Arrow keeps megabytes for each thread that has encoded a table."""
    names = overlapping(partial(write_named, objects, prefix, suffix="parquet"), map(encode_table, tables))
    return [
        Part(name, len(table), *table[sorted_by].to_numpy()[[0, -1]].tolist())
        for name, table in zip(names, tables, strict=True)
    ]


def _write_shards(objects: Objects, prefix: str, shares: list[tuple[np.ndarray, ...]]) -> list[Part]:
    """The index for one span of hashes. Each share has some of them, and the numbers of their parts."""
    if not shares:
        return []
    found, parts = map(np.concatenate, zip(*shares, strict=True))
    rows = np.array_split(np.argsort(found, kind="stable"), -(-len(found) // SHARD_ROWS))
    tables = [pd.DataFrame({"hash": found[at], "part": parts[at]}) for at in rows]
    return _write_parts(objects, prefix, "hash", tables)


def _indexed_values(table: pd.DataFrame) -> Iterator[object]:
    for name in INDEXED:
        yield from indexed(table[name]).unique().tolist()
