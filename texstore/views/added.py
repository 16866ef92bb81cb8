"""Finding a data set's tiles among added features, and reading their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.errors import DamageError, StoreError
from texstore.storage import groups
from texstore.storage.additions import Addition, name_in
from texstore.storage.documents import digest
from texstore.storage.groups import Group
from texstore.storage.pieces import FILE, whole_digests
from texstore.storage.table import read_pieces
from texstore.views.grids import corners
from texstore.views.index import TileIndex
from texstore.views.selection import whole

ABSENT = -1


@dataclass(frozen=True)
class TileKeys:
    """What each tile of a data set is known by, wherever it is stored and whichever data set has it."""

    index: TileIndex

    @cached_property
    def of_content(self) -> np.ndarray:
        """From the file's bytes, the image's pixels and the tile's place. Copies of a file share these."""
        version, pieces = self.index.version, self.index.pieces
        table = read_pieces(whole(version), without=FILE.keys() - {"source"})
        digits = whole_digests(table).str[:16].str.zfill(16)  # an array of format 1 has none
        files = np.frombuffer(bytes.fromhex("".join(digits.tolist())), ">u8")
        pixels = table.groupby(["source", "page"])["content"].transform("sum")
        images = _mixed(files, table["page"], pixels)[table["order"].to_numpy().searchsorted(pieces["order"])]
        if version.facts.rule.regions:  # two may have one bounding box
            images = _mixed(images, _digests(pieces["outline"]))
        piece, rank = self.index.locate(np.arange(len(self.index)))
        corner = corners(pieces, version.facts.rule.stride or 0, piece, rank)
        return _mixed(_mixed(images, pieces["height"], pieces["width"])[piece], corner["y"], corner["x"])

    def with_sources(self, tiles: np.ndarray) -> np.ndarray:
        """The keys that tell copies apart, for those that were given different values."""
        sources = self.index.pieces["source"].iloc[self.index.locate(tiles)[0]]
        return _mixed(self.of_content[tiles], _digests(sources))

    def rows_in(self, addition: Addition) -> np.ndarray:
        """Each tile's row of an addition, or ABSENT."""
        keys = pd.Index(addition.group.read("key"))
        if np.array_equal(keys, self.of_content):
            return np.arange(len(keys))
        firsts = np.flatnonzero(~keys.duplicated())
        keys, firsts = keys[firsts], np.append(firsts, ABSENT)
        rows = firsts[keys.get_indexer(pd.Index(self.of_content))]
        if addition.attrs["copies_differ"] and len(others := np.flatnonzero(rows == ABSENT)):
            rows[others] = firsts[keys.get_indexer(pd.Index(self.with_sources(others)))]
        return np.asarray(rows)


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


class Found(NamedTuple):
    """An addition, and for each of some tiles its row there or ABSENT."""

    addition: Addition
    rows: np.ndarray

    @property
    def has(self) -> np.ndarray:
        return np.asarray(self.rows != ABSENT)

    @property
    def filled(self) -> np.ndarray:
        """Whether a tile has a row that is not blank."""
        blank = self.addition.blank
        return np.asarray(self.has & ~blank[self.rows]) if blank.any() else self.has


class Share(NamedTuple):
    """The rows of one addition that a block needs, and their places in the block."""

    group: Group
    rows: np.ndarray
    places: np.ndarray

    def identity(self) -> str:
        return digest(self.group.key.encode(), self.rows.tobytes(), self.places.tobytes())


def shares_of(found: Sequence[Found], tiles: slice) -> list[Share]:
    """Where to read some tiles, which must all be there: the last row that is not blank, or else any."""
    shares, wanted = [], np.ones(tiles.stop - tiles.start, bool)
    newest_first = [Found(addition, rows[tiles]) for addition, rows in reversed(found)]
    offers = [(each, each.filled) for each in newest_first] + [(each, each.has) for each in newest_first]
    for (addition, all_rows), offered in offers:
        if len(places := np.flatnonzero(wanted & offered)):
            rows, wanted[places] = all_rows[places], False
            shares.append(Share(addition.group.narrowed("values", rows), rows, places))
    return shares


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
