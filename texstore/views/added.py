"""Finding a data set's tiles among added features, and reading their rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.errors import DamageError, StoreError
from texstore.storage import groups
from texstore.storage.additions import Addition, name_in
from texstore.storage.documents import digest
from texstore.storage.groups import Group
from texstore.storage.log import Version
from texstore.storage.pieces import COLUMNS, whole_digests
from texstore.storage.rows import grouped, runs_from
from texstore.views.codes import counting_type
from texstore.views.grids import corners
from texstore.views.index import TileIndex
from texstore.views.selection import Selection
from texstore.views.spans import Spans

_NOT_IN_KEYS = COLUMNS.keys() - {"order", "count", "source", "digest", "page"}


class Found(NamedTuple):
    """An addition, the rising positions of the tiles that it has, and their rows in it."""

    addition: Addition
    tiles: np.ndarray
    rows: np.ndarray

    def only(self, chosen: np.ndarray | slice) -> "Found":
        return Found(self.addition, self.tiles[chosen], self.rows[chosen])

    def between(self, start: int, stop: int) -> "Found":
        return self.only(slice(*self.tiles.searchsorted(np.array([start, stop], self.tiles.dtype))))

    @property
    def filled(self) -> "Found":
        """Less the tiles whose rows are blank."""
        return self if self.addition.blank is None else self.only(~self.addition.blank[self.rows])

    def has(self, tiles: np.ndarray) -> np.ndarray:
        return _place_in(self.tiles, tiles)[1]


class TileKeys:
    """What each tile of a data set is known by, wherever it is stored and whichever data set has it.

    Nothing is read until it is needed.
    """

    def __init__(self, version: Version) -> None:
        self.version = version

    @cached_property
    def index(self) -> TileIndex:
        return TileIndex(self.version)

    @property
    def whole(self) -> "TileKeys":
        return self._of_whole or self

    @cached_property
    def _of_whole(self) -> "TileKeys | None":
        return TileKeys(self.version.whole) if isinstance(self.version, Selection) else None

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.whole.index.positions_of(self.index)

    @cached_property
    def of_content(self) -> np.ndarray:
        """From the file's bytes, the image's pixels and the tile's place. Copies of a file share these."""
        if self._of_whole:
            return np.asarray(self._of_whole.of_content[self._positions])
        rule, codes = self.version.facts.rule, self.index.codes
        pages, *outlines = np.hstack(Spans(self.version, _NOT_IN_KEYS).reduce(partial(_pages, rule.regions)))
        pieces = _mixed(pages, codes["content"], *outlines, codes["height"], codes["width"])
        piece, rank = self.index.locate(np.arange(len(self.index)))
        corner = corners(codes, rule.stride or 0, piece, rank)
        return _mixed(pieces[piece], corner["y"], corner["x"])

    def with_sources(self, tiles: np.ndarray) -> np.ndarray:
        """The keys that tell copies apart, for those that were given different values."""
        sources = self.index.pieces["source"].iloc[self.index.locate(tiles)[0]]
        return _mixed(self.of_content[tiles], _digests(sources))

    def find(self, additions: Sequence[Addition]) -> list[Found]:
        """Those of the additions that have any of these tiles."""
        if not additions or not self.version.tiles:
            return []
        found = self.version.objects.each(partial(self._found, _Sorted.of(self.of_content)), additions)
        return [each for each in found if len(each.tiles)]

    def selected(self, found: Sequence[Found]) -> list[Found]:
        """What was found in the whole version, for these tiles alone."""
        if not self._of_whole:
            return list(found)
        places = ((each, *_place_in(self._positions, each.tiles)) for each in found)
        return [each._replace(tiles=at).only(is_in) for each, at, is_in in places if is_in.any()]

    def _found(self, own: "_Sorted", addition: Addition) -> Found:
        keys = _keys_of(addition)
        numbers = counting_type(max(len(keys), self.version.tiles))
        if np.array_equal(keys, self.of_content):
            return Found(addition, *[np.arange(len(keys), dtype=numbers)] * 2)
        keys, firsts = np.unique(keys, return_index=True)
        tiles, at = own.matches(keys)
        if addition.attrs["copies_differ"] and len(tiles) < self.version.tiles:
            others = np.delete(np.arange(self.version.tiles), tiles)
            places, is_in = _place_in(keys, self.with_sources(others))
            tiles, at = np.append(tiles, others[is_in]), np.append(at, places[is_in])
        return Found(addition, tiles.astype(numbers), firsts[at].astype(numbers)).only(tiles.argsort())


class Register:
    """The keys of many additions, so that each of many data sets need only look into those that it shares."""

    def __init__(self, additions: Sequence[Addition]) -> None:
        self._additions = additions
        keys = additions[0].group.objects.each(_keys_of, additions) if additions else []
        self._ends = np.cumsum([*map(len, keys)])
        self._keys = _Sorted.of(np.concatenate([np.empty(0, np.uint64), *keys]))

    def found_in(self, keys: TileKeys) -> list[Found]:
        if not self._additions or not keys.version.tiles:
            return []
        rising = np.sort(keys.of_content)
        places, _ = self._keys.matches(rising[np.append(True, rising[1:] != rising[:-1])])
        shared = np.bincount(self._ends.searchsorted(places, "right"), minlength=len(self._ends))
        pairs = zip(self._additions, shared, strict=True)
        return keys.find([each for each, count in pairs if count or each.attrs["copies_differ"]])


class _Sorted(NamedTuple):
    keys: np.ndarray
    places: np.ndarray  # that they had

    @classmethod
    def of(cls, keys: np.ndarray) -> "_Sorted":
        places = keys.argsort().astype(counting_type(len(keys)))
        return cls(keys[places], places)

    def matches(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each key that equals a wanted one: its place, and the place of that."""
        starts = self.keys.searchsorted(wanted)
        counts = self.keys.searchsorted(wanted, "right") - starts
        return self.places[runs_from(starts, counts)], np.repeat(np.arange(len(wanted)), counts)


def _place_in(rising: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each wanted number would be, and whether it is there."""
    places = rising.searchsorted(wanted)
    return places, rising.take(places, mode="clip") == wanted if len(rising) else places < 0


def _keys_of(addition: Addition) -> np.ndarray:
    """None of them if it has been removed since it was listed."""
    try:
        addition.blank  # noqa: B018 (read here, where a removal is no error)
        return addition.group.read("key")
    except DamageError:
        if groups.is_removed(addition.group.objects, addition.group.key):
            return np.empty(0, np.uint64)
        raise


def _pages(has_regions: bool, table: pd.DataFrame) -> np.ndarray:
    """For each piece with tiles, a hash of its file and page; and of its region, as two may have one box."""
    if (pieces := table[table["count"] > 0]).empty:
        return np.empty((1 + has_regions, 0), np.uint64)
    digits = whole_digests(pieces).str[:16].str.pad(16, fillchar="0")  # an array of format 1 has none
    pages = _mixed(np.frombuffer(bytes.fromhex("".join(digits.tolist())), ">u8"), pieces["page"])
    return np.stack([pages, _digests(pieces["outline"])] if has_regions else [pages])


def _digests(texts: pd.Series) -> np.ndarray:
    codes, distinct = texts.factorize()
    return np.array([int(digest(text.encode())[:16], 16) for text in distinct], np.uint64)[codes]


def _mixed(start: np.ndarray, *numbers: np.ndarray | pd.Series) -> np.ndarray:
    """A hash of each row: every number is added, and followed by the finaliser of SplitMix64."""
    state = start.astype(np.uint64)
    for column in numbers:
        state += np.asarray(column).astype(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
    return state


class Share(NamedTuple):
    """The rows of one addition that a block needs, and their places in the block."""

    group: Group
    rows: np.ndarray
    places: np.ndarray

    def identity(self) -> str:
        return digest(self.group.key.encode(), self.rows.tobytes(), self.places.tobytes())


def shares_of(found: Sequence[Found], ends: Sequence[int]) -> Iterator[list[Share]]:
    """Where to read each block of tiles, which must all be there: the last row that is not blank, or any."""
    owners, rows = np.zeros((2, ends[-1]), np.result_type(*{each.rows.dtype for each in found}))
    for number, each in [*enumerate(found), *enumerate(each.filled for each in found)]:
        owners[each.tiles], rows[each.tiles] = number, each.rows
    for start, stop in pairwise(ends):
        members = ((found[at], places, rows[start + places]) for at, places in grouped(owners[start:stop]))
        yield [Share(each.addition.group.narrowed("values", own), own, at) for each, at, own in members]


def read_shares(shares: Sequence[Share]) -> np.ndarray:
    parts = shares[0].group.objects.each(_read, shares)
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts)[np.argsort(np.concatenate([share.places for share in shares]))]


def _read(share: Share) -> np.ndarray:
    try:
        return share.group.read("values", share.rows)
    except DamageError:
        if not groups.is_removed(share.group.objects, share.group.key):
            raise
        raise StoreError(
            f"The added features {name_in(share.group.key)} have been removed or repaired since they were "
            "asked for. Ask for them again."
        ) from None
