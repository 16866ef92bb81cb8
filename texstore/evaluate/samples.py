"""The tiles that take part in training and testing.

They are held as *stretches*: neighbours on the `tile` dimension that lie in one piece, and so share their
image, label and group. A stretch starts as a whole piece, and is cut only where its tiles fare differently.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import InputError, listing
from texstore.views import TileIndex
from texstore.views.codes import counting_type, hashed, numbered, stacked_pages

_PORTION = 2**18  # tiles that are worked on at a time, where each needs several wide numbers
_NAMED = 5  # images in a note


def portions(count: int, size: int | None = None) -> list[slice]:
    """Slices that cover `count` things, `size` at a time but at least one."""
    size = _PORTION if size is None else max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def tally(keys: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray:
    """As `np.bincount` with whole weights, which would first widen both arrays to eight bytes."""
    sums = np.zeros(length, counting_type(weights.sum(dtype=np.int64)))
    for portion in portions(len(keys)):
        np.add.at(sums, keys[portion], weights[portion].astype(sums.dtype))
    return sums


class Pieces:
    """The codes that the tiles of a piece share. Without an index, each tile counts as a piece."""

    def __init__(self, features: xr.Dataset, index: TileIndex | None) -> None:
        self.features, self.index, self.tiles = features, index, features.sizes["tile"]
        if index is None:
            self.starts, self.sizes = (
                np.arange(self.tiles, dtype=counting_type(self.tiles)),
                _ones(self.tiles),
            )
        else:
            self.starts, self.sizes = index.starts, index.codes["count"].to_numpy()
        self._columns: dict[str, Any] = {}
        self.are_annotated = index is not None and index.version.facts.annotations
        self.are_regions = index is not None and index.version.facts.rule.regions

    def column(self, name: str) -> Any:
        """As `texstore.views.codes` describes it. A blank `group` is -1."""
        if name not in self._columns:
            self._columns[name] = self._coded(name) if self.index is None else self.index.codes[name].values
        return self._columns[name]

    def _coded(self, name: str) -> Any:
        if name == "stacked":
            return stacked_pages(*(pd.Series(self._read(each), dtype="str") for each in ("source", "group")))
        values = self._read(name)
        if name == "group":
            return np.where(values == "", -1, numbered(hashed(values)))
        return hashed(values) if name == "source" else values if name == "content" else pd.Categorical(values)

    def _read(self, name: str) -> np.ndarray:
        return coordinate(self.features, name, self.starts)

    def first_sources(self, tiles: np.ndarray) -> list[str]:
        """Of the images that have these tiles, the first few by name."""
        if self.index is None:
            return sorted(set(coordinate(self.features, "source", tiles)))[:_NAMED]
        return self.index.first_names(self.holding(tiles), _NAMED)

    def holding(self, tiles: np.ndarray) -> np.ndarray:
        return tiles if len(self.starts) == self.tiles else self.starts.searchsorted(tiles, "right") - 1

    def order(self, tiles: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """What sorts tiles by their image's content, their place in it, their class and their position."""
        x, y = (coordinate(self.features, name, tiles) for name in "xy")
        return np.lexsort([tiles, codes, x, y, self.column("content")[self.holding(tiles)]])


@dataclass(frozen=True, eq=False)
class Samples:
    """Some labelled stretches of a data set, in the `Pieces.order` of their first tiles."""

    pieces: Pieces
    starts: np.ndarray  # positions on the `tile` dimension
    sizes: np.ndarray  # in tiles
    codes: np.ndarray  # positions in `classes`
    classes: np.ndarray
    one_class_suffices: bool = False  # as it does for a detector

    @property
    def features(self) -> xr.Dataset:
        return self.pieces.features

    def count(self, chosen: np.ndarray | slice = slice(None)) -> int:
        """How many tiles the chosen stretches have."""
        return int(self.sizes[chosen].sum())

    def column(self, name: str) -> Any:
        """A code that the tiles of a piece share, for each stretch."""
        return self.pieces.column(name)[self.pieces.holding(self.starts)]

    def count_images(self, chosen: np.ndarray) -> int:
        return len(np.unique(self.subset(chosen).column("source")))

    def sources(self, chosen: np.ndarray) -> str:
        """The chosen stretches' images, listed for a note."""
        return listing(self.pieces.first_sources(self.starts[chosen]), _NAMED, self.count_images(chosen))

    @cached_property
    def truth(self) -> np.ndarray:
        """The class code of every tile of the data set; -1 for those that do not take part."""
        return self.spread(self.codes, -1)

    @cached_property
    def tiles(self) -> np.ndarray:
        """The position of each tile, in the order that models see them, which depends on content alone."""
        if self.count() == len(self.starts):
            return self.starts
        tiles, content = self.positions(), self.column("content")
        new_image = np.concatenate([[True], content[1:] != content[:-1]])
        if new_image.all():
            return tiles
        # The stretches of one image and of its copies interleave, so whole images are sorted together.
        firsts = (self.sizes.cumsum() - self.sizes)[new_image]
        edges = firsts[np.unique(firsts // _PORTION, return_index=True)[1]]
        for start, stop in pairwise([*edges, len(tiles)]):
            own = tiles[start:stop]
            own[:] = own[self.pieces.order(own, self.truth[own])]
        return tiles

    def positions(self) -> np.ndarray:
        """The position of each tile, stretch after stretch."""
        tiles, done = np.empty(self.count(), self.starts.dtype), 0
        for _, own in self._tiles_in_portions():
            tiles[done : (done := done + len(own))] = own
        return tiles

    def spread(self, values: np.ndarray, fill: int) -> np.ndarray:
        """A value for each stretch, laid out on the whole `tile` dimension."""
        whole = np.full(self.pieces.tiles, fill, values.dtype)
        for stretches, tiles in self._tiles_in_portions():
            whole[tiles] = np.repeat(values[stretches], self.sizes[stretches])
        return whole

    def _tiles_in_portions(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A few stretches at a time, and the positions of their tiles."""
        for stretches in portions(len(self.starts), _PORTION // int(self.sizes.max(initial=1))):
            starts, sizes = self.starts[stretches], self.sizes[stretches]
            tiles = np.repeat(starts - sizes.cumsum(dtype=starts.dtype) + sizes, sizes)
            tiles += np.arange(len(tiles), dtype=tiles.dtype)
            yield stretches, tiles

    def where(self, keep: np.ndarray) -> "Samples":
        """The chosen stretches, without the classes that none of them has."""
        if keep.all():
            return self
        chosen = self.subset(keep)
        present = tally(chosen.codes, chosen.sizes, len(self.classes)) > 0
        renumbered = (present.cumsum() - 1).astype(self.codes.dtype)
        return replace(chosen, codes=renumbered[chosen.codes], classes=self.classes[present])

    def subset(self, keep: np.ndarray) -> "Samples":
        """The chosen stretches, with the same class codes."""
        if keep.dtype == bool and keep.all():
            return self
        return replace(self, starts=self.starts[keep], sizes=self.sizes[keep], codes=self.codes[keep])

    def cut(self, values: np.ndarray) -> "Samples":
        """The same tiles, cut wherever a value on the `tile` dimension changes."""
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1
        ends = self.starts + self.sizes
        edges = np.union1d(np.concatenate([self.starts, ends]), changes).astype(self.starts.dtype)
        codes = self.truth[edges[:-1]]
        cut = replace(self, starts=edges[:-1], sizes=np.diff(edges), codes=codes).subset(codes >= 0)
        return cut.sorted()

    def singly(self) -> "Samples":
        """The same tiles, each a stretch of its own."""
        tiles = self.tiles
        return replace(self, starts=tiles, sizes=_ones(len(tiles)), codes=self.truth[tiles])

    def sorted(self) -> "Samples":
        return self.subset(self.pieces.order(self.starts, self.codes))

    def require_two_classes(self, reason: str) -> "Samples":
        if self.one_class_suffices:
            if not len(self.classes):
                raise InputError(f"{title(self.features)} has no tile to learn from. {reason}")
        elif len(self.classes) < 2:
            found = f"only the class {listing(self.classes)}" if len(self.classes) else "no class"
            raise InputError(f"{title(self.features)} has {found} to learn, and needs at least two. {reason}")
        return self


def _ones(count: int) -> np.ndarray:
    return np.broadcast_to(np.int8(1), count)


def coordinate(features: xr.Dataset, name: str, tiles: np.ndarray) -> np.ndarray:
    """A coordinate of some tiles, without loading it for the rest."""
    variable = features.variables[name]
    values = np.empty(len(tiles), variable.dtype)
    for portion in portions(len(tiles)):
        values[portion] = variable[tiles[portion]].values
    return values


def title(features: xr.Dataset) -> str:
    return f"The data set {features.attrs['dataset']}" if "dataset" in features.attrs else "The data set"
