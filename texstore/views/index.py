"""Where each tile of a version is stored."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
from dask.task_spec import Task
from numpy.typing import DTypeLike

from texstore.storage.band_names import Names, distinct
from texstore.storage.documents import digest, digest_of
from texstore.storage.log import Version
from texstore.storage.pieces import is_left_out
from texstore.storage.rows import runs_from
from texstore.views.codes import GRID, Codes, counting_type, hashed, image_names
from texstore.views.selection import Selection, indexed, whole
from texstore.views.spans import Spans

__all__ = ["Block", "TileIndex", "blocks_of"]


class Block(NamedTuple):
    """Consecutive tiles of a data set that lie in one segment."""

    segment: str
    rows: range | np.ndarray

    def identity(self) -> str:
        """Which tiles it holds. A segment's name is a digest of its content."""
        rows = self.rows
        return f"{self.segment} {rows if isinstance(rows, range) else digest(rows.astype('<i8').tobytes())}"


class TileIndex:
    """It holds the `codes` of the pieces: some tens of bytes each, and no text until that is asked for."""

    def __init__(self, version: Version, table: tuple[Spans, Codes] | None = None) -> None:
        self.version = version
        self._spans, (self.codes, self.label_columns) = table or indexed(version)
        self._offsets = np.zeros(len(self.codes) + 1, counting_type(version.tiles))
        np.cumsum(self.codes["count"].to_numpy(), dtype=self._offsets.dtype, out=self._offsets[1:])

    @property
    def starts(self) -> np.ndarray:
        """The first tile of each piece."""
        return self._offsets[:-1]

    @cached_property
    def pieces(self) -> pd.DataFrame:
        """The rows of the table that `codes` stand for, with their text: some hundred bytes each."""
        rows = self._spans.rows(self.codes["order"].to_numpy())
        changed: dict[str, Any] = {name: "" for name in self.label_columns if name not in rows}
        if isinstance(self.version, Selection) and self.version.is_cropped:
            changed |= {name: self.codes[name].astype(rows[name].dtype) for name in GRID}
            changed["content"] = np.where(
                self.codes["image"].duplicated(), np.uint64(0), self.codes["content"]
            )
        return rows.assign(**changed) if changed else rows

    def names(self, pieces: np.ndarray) -> pd.Series:
        """The names of these pieces' images, from no more of the table than holds them."""
        orders, places = np.unique(self.codes["order"].to_numpy()[pieces], return_inverse=True)
        return pd.concat(self._spans.reduce_some(orders, image_names)).take(places).reset_index(drop=True)

    def rows(self, pieces: np.ndarray) -> pd.DataFrame:
        """The rows of the table that these pieces stand for, each once and in its order."""
        return self._spans.rows(np.unique(self.codes["order"].to_numpy()[pieces]))

    def left_out(self) -> pd.DataFrame:
        """The grids of the tiles that were dropped singly, with their images' `source` as in `codes`."""
        return pd.concat(self._spans.reduce(_left_out), ignore_index=True)

    def first_names(self, pieces: np.ndarray, most: int) -> list[str]:
        """Of the distinct names of these pieces' images, the first few in sorted order."""
        orders = np.unique(self.codes["order"].to_numpy()[pieces])
        return sorted(set().union(*self._spans.reduce_some(orders, partial(_first_names, most))))[:most]

    def distinct(self, column: str, pieces: np.ndarray | slice = slice(None)) -> list[str]:
        """The sorted values of an optional column of text, in these pieces."""
        orders = np.unique(self.codes["order"].to_numpy()[pieces])
        return sorted(set().union(*self._spans.reduce_some(orders, partial(_distinct, column))))

    def band_names(self, pieces: np.ndarray | slice = slice(None)) -> list[Names]:
        """Each set of names that these pieces have. A data set whose images disagree has none of its own."""
        facts = self.version.facts
        if facts.band_names or facts.channels == 1:
            return distinct([facts.band_names])
        return distinct(tuple(json.loads(cell)) for cell in self.distinct("band_names", pieces) if cell)

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def locate(self, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For tiles of the data set: their pieces, and their ranks within those."""
        if len(self) == len(self.codes):
            return tiles, np.zeros_like(tiles)
        pieces = self._offsets.searchsorted(tiles.astype(self._offsets.dtype, copy=False), side="right") - 1
        return pieces, tiles - self._offsets[pieces]

    def excerpt(self, tiles: np.ndarray) -> tuple["TileIndex", np.ndarray]:
        """An index of only these tiles' pieces, whose text is quick to read, and their positions in it."""
        pieces, ranks = self.locate(tiles)
        pieces, places = np.unique(pieces, return_inverse=True)
        # Column by column, since taking rows of the frame would spell out those that have one value.
        codes = pd.DataFrame({name: column.array[pieces] for name, column in self.codes.items()})
        index = TileIndex(self.version, (self._spans, Codes(codes, self.label_columns)))
        return index, index.starts[places] + ranks

    def positions_of(self, selected: "TileIndex") -> np.ndarray:
        """The positions in this whole version of the tiles of one of its selections."""
        runs = selected.codes
        pieces = self.codes["order"].to_numpy().searchsorted(runs["order"].to_numpy())
        firsts = self.starts[pieces] + (runs["start"].to_numpy() - self.codes["start"].to_numpy()[pieces])
        return runs_from(firsts, runs["count"].to_numpy())

    def whole_images(self, tiles: np.ndarray) -> tuple["TileIndex", np.ndarray]:
        """An index that has every tile of these tiles' images, and for each of these a tile of its image."""
        if not isinstance(self.version, Selection):
            return self, tiles
        index, orders = self._whole, self.codes["order"].to_numpy()[self.locate(tiles)[0]]
        return index, index._offsets[index.codes["order"].to_numpy().searchsorted(orders)]

    @cached_property
    def _whole(self) -> "TileIndex":
        return TileIndex(whole(self.version))

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.codes)

    def lazy(
        self,
        what: Sequence[object],
        read: Callable[[Block], np.ndarray],
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        blocks: list[Block] | None = None,
    ) -> da.Array:
        """An array with a `shape` for each tile, whose blocks `read` returns. `what` says what it reads."""
        blocks, no_tiles = blocks or self.blocks, np.empty((0, *shape), dtype)
        if not blocks:
            return da.from_array(no_tiles)
        kind = [self.version.objects.location, *what, shape, no_tiles.dtype.str]
        identity = [*kind, [block.identity() for block in blocks]]
        name = f"read-{what[0]}-{digest_of(identity)}"
        keys = [(name, number, *[0] * len(shape)) for number in range(len(blocks))]
        graph = {key: Task(key, partial(read, block)) for key, block in zip(keys, blocks, strict=True)}
        chunks = (tuple(len(block.rows) for block in blocks), *((side,) for side in shape))
        return da.Array(graph, name, chunks, meta=no_tiles)


def _left_out(pieces: pd.DataFrame) -> pd.DataFrame:
    out = pieces[is_left_out(pieces)]
    return out[GRID].assign(source=hashed(image_names(out)))


def _first_names(most: int, pieces: pd.DataFrame) -> list[str]:
    return sorted(image_names(pieces).unique().tolist())[:most]


def _distinct(column: str, pieces: pd.DataFrame) -> list[str]:
    return pieces[column].unique().tolist() if column in pieces else [""]


def blocks_of(pieces: pd.DataFrame) -> list[Block]:
    segments = pieces["segment"].array
    starts, counts = pieces["start"].to_numpy(), pieces["count"].to_numpy()
    cuts = np.flatnonzero(np.asarray(segments[1:] != segments[:-1]) | (starts[1:] < starts[:-1])) + 1
    edges = pairwise([0, *cuts.tolist(), len(starts)] if len(starts) else [])
    return [Block(segments[a], _rows(starts[a:b], counts[a:b])) for a, b in edges]


def _rows(starts: np.ndarray, counts: np.ndarray) -> range | np.ndarray:
    if np.array_equal(starts[1:], (starts + counts)[:-1]):
        return range(starts[0], starts[-1] + counts[-1])
    return runs_from(starts, counts).astype(np.int32)
