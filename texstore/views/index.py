"""Where each tile of a version is stored, and where in which image it came from."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.task_spec import Task
from xarray.backends import BackendArray
from xarray.core import indexing

from texstore.storage.documents import digest_of
from texstore.storage.log import Version
from texstore.storage.pieces import LABEL_PREFIX, label_columns, read_pieces


class Block(NamedTuple):
    """Consecutive tiles of a data set that lie in one segment."""

    segment: str
    rows: range | np.ndarray


class TileIndex:
    """Its memory follows the number of images, not of tiles."""

    def __init__(self, version: Version) -> None:
        self.version = version
        table = read_pieces(version, without=["relative", "place", "stamp", "mask_stamp", "digest"])
        self.pieces = table if table["count"].all() else table[table["count"] > 0].reset_index(drop=True)
        self._offsets = np.concatenate([[0], self.pieces["count"].to_numpy().cumsum(dtype=np.int64)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def locate(self, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For tiles of the data set: their pieces, and their ranks within those."""
        pieces = np.searchsorted(self._offsets, tiles, side="right") - 1
        return pieces, tiles - self._offsets[pieces]

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.pieces)

    def lazy(
        self,
        what: Sequence[object],
        read: Callable[[Block], np.ndarray],
        blocks: list[Block],
        like: np.ndarray,
    ) -> da.Array:
        """An array on `tile` whose blocks `read` returns. `what` names it, and `like` is it with no tiles."""
        if not blocks:
            return da.from_array(like)
        identity = [self.version.objects.location, self.version.entries[-1]["seal"], *what]
        name = f"read-{what[0]}-{digest_of(identity)}"
        keys = [(name, number, *[0] * (like.ndim - 1)) for number in range(len(blocks))]
        graph = {key: Task(key, partial(read, block)) for key, block in zip(keys, blocks, strict=True)}
        chunks = (tuple(len(block.rows) for block in blocks), *((side,) for side in like.shape[1:]))
        return da.Array(graph, name, chunks, meta=like)

    def coordinates(self) -> dict[str, xr.Variable]:
        """Variables on `tile` that load when first used, as those of a file opened by xarray do."""
        columns = {"source": "source"} | {
            column.removeprefix(LABEL_PREFIX): column for column in label_columns(self.pieces)
        }
        takers = {name: (object, partial(self._text, column)) for name, column in columns.items()}
        takers |= {name: (np.int32, partial(self._position, name)) for name in ("y", "x")}  # type: ignore[misc]
        takers |= {name: (np.int32, partial(self._number, name)) for name in ("height", "width")}  # type: ignore[misc]
        takers["content"] = (np.uint64, partial(self._content))  # type: ignore[assignment]
        return {name: _Coordinate(len(self), *taker).variable() for name, taker in takers.items()}

    def sources(self, pieces: pd.DataFrame) -> pd.Series:
        """The names of these pieces' images: their file, with `#page` where it has several."""
        paged = pieces["pages"] > 1
        if not paged.any():
            return pieces["source"]
        return pieces["source"].mask(paged, pieces["source"] + "#" + (pieces["page"] + 1).astype("str"))

    def _text(self, column: str, tiles: np.ndarray) -> np.ndarray:
        wanted = self.locate(tiles)[0]
        pieces = self.pieces
        if len(wanted) < len(pieces):
            pieces, wanted = pieces.iloc[wanted], np.arange(len(wanted))
        text = self.sources(pieces) if column == "source" else pieces[column]
        if column == f"{LABEL_PREFIX}group":
            text = text.mask(text == "", self.sources(pieces))
        codes, words = text.factorize()  # equal words share one Python string
        return np.asarray(words.to_numpy(object)[codes[wanted]])

    def _number(self, column: str, tiles: np.ndarray) -> np.ndarray:
        return np.asarray(self.pieces[column].to_numpy()[self.locate(tiles)[0]])

    def _content(self, tiles: np.ndarray) -> np.ndarray:
        pieces = self.pieces
        content = pieces["content"]
        if pieces["top"].any() or pieces["left"].any():
            content = content.groupby([pieces["source"], pieces["page"]]).transform("sum")
        return np.asarray(content.to_numpy(np.uint64)[self.locate(tiles)[0]])

    def _position(self, axis: str, tiles: np.ndarray) -> np.ndarray:
        pieces, cells = self.locate(tiles)
        if (self.pieces["kept"] != "").any():
            kept = self.pieces["kept"].to_numpy()
            for piece, members in pd.Series(pieces).groupby(pieces).indices.items():
                if kept[piece]:
                    bits = np.unpackbits(np.frombuffer(bytes.fromhex(kept[piece]), np.uint8))
                    cells[members] = np.flatnonzero(bits)[cells[members]]
        row, column = np.divmod(cells, self.pieces["columns"].to_numpy()[pieces])
        corner, steps = ("top", row) if axis == "y" else ("left", column)
        return np.asarray(
            self.pieces[corner].to_numpy()[pieces] + steps * (self.version.facts.rule.stride or 0)
        )


def blocks_of(pieces: pd.DataFrame) -> list[Block]:
    segments = pieces["segment"].array
    starts, counts = pieces["start"].to_numpy(), pieces["count"].to_numpy()
    cuts = np.flatnonzero(np.asarray(segments[1:] != segments[:-1]) | (starts[1:] < starts[:-1])) + 1
    edges = pairwise([0, *cuts.tolist(), len(starts)] if len(starts) else [])
    return [Block(segments[a], _rows(starts[a:b], counts[a:b])) for a, b in edges]


def _rows(starts: np.ndarray, counts: np.ndarray) -> range | np.ndarray:
    if np.array_equal(starts[1:], (starts + counts)[:-1]):
        return range(starts[0], starts[-1] + counts[-1])
    return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))


class _Coordinate(BackendArray):
    def __init__(self, length: int, dtype: Any, take: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.dtype, self._take = (length,), np.dtype(dtype), take

    def variable(self) -> xr.Variable:
        return xr.Variable("tile", indexing.MemoryCachedArray(indexing.LazilyIndexedArray(self)))

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        tiles = np.arange(*key[0].indices(self.shape[0])) if isinstance(key[0], slice) else np.asarray(key[0])
        return self._take(tiles.ravel()).astype(self.dtype, copy=False).reshape(tiles.shape)

    def __deepcopy__(self, memo: object) -> "_Coordinate":
        return self  # it is immutable, and a copy would copy the whole index
