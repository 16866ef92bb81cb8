"""A data set's images: which there are, and where the tiles of one lie."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.errors import StoreError, UsageError
from texstore.storage import log
from texstore.storage.log import Version
from texstore.storage.pieces import is_outlined, whole_digests
from texstore.storage.segments import is_rgb
from texstore.storage.table import Table
from texstore.views import TileIndex
from texstore.views.codes import hashed, image_names
from texstore.views.grids import tiles_of
from texstore.views.index import Block
from texstore.views.pixels import read_block


class Box(NamedTuple):
    """A rectangle, in an image's pixels."""

    top: int
    left: int
    height: int
    width: int


class Boxes(NamedTuple):
    top: np.ndarray
    left: np.ndarray
    height: np.ndarray
    width: np.ndarray

    def take(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(*(side[chosen] for side in self))

    def meeting(self, box: Box) -> np.ndarray:
        """The numbers of those that share a pixel with a box."""
        down = (self.top < box.top + box.height) & (self.top + self.height > box.top)
        return np.flatnonzero(down & (self.left < box.left + box.width) & (self.left + self.width > box.left))


class StoredImage:
    """The tiles of some pieces of one image. Here a tile's *number* counts them from 0."""

    def __init__(self, version: Version, pieces: pd.DataFrame) -> None:
        self.version, self.rule, self.pieces = version, version.facts.rule, pieces
        self.piece, top, left = tiles_of(pieces, self.rule.stride or 0)
        self.boxes = Boxes(top, left, *(self.of_tiles(pieces[side]) for side in ("height", "width")))
        counts = pieces["count"].to_numpy(np.int64)
        self.ranks = np.arange(len(top)) - self.of_tiles(counts.cumsum() - counts)
        codes, segments = pieces["segment"].factorize()
        self.segments, self.segment = list(map(str, segments)), self.of_tiles(codes)
        self.rows = self.of_tiles(pieces["start"]) + self.ranks
        self.is_rgb = is_rgb(self.segments[0])

    def of_tiles(self, of_pieces: np.ndarray | pd.Series) -> np.ndarray:
        return np.asarray(np.asarray(of_pieces)[self.piece])

    def __len__(self) -> int:
        return len(self.piece)

    @cached_property
    def extent(self) -> Box:
        """As far as its tiles reach. The store does not know what lies beyond them."""
        top, left, height, width = self.boxes
        return Box(0, 0, int((top + height).max()), int((left + width).max()))

    @property
    def overlaps(self) -> bool:
        return (self.rule.stride or 0) < (self.rule.tile or 0)

    @cached_property
    def cells(self) -> Boxes:
        """What each tile colours. Of tiles that overlap that is the middle, a stride wide, as in a map."""
        if not (self.overlaps and self.rule.tile and self.rule.stride):
            return self.boxes
        margin = (self.rule.tile - self.rule.stride + 1) // 2
        side = np.broadcast_to(self.rule.stride, len(self))
        return Boxes(self.boxes.top + margin, self.boxes.left + margin, side, side)

    def box(self, number: int) -> Box:
        return Box(*(int(side[number]) for side in self.boxes))

    def tile_at(self, y: int, x: int) -> int | None:
        """The number of the region that has this pixel, or of the tile with it that is most centred on it."""
        near = self.boxes.meeting(Box(y, x, 1, 1))
        top, left, height, width = self.cells.take(near)
        distances = np.hypot(top + height / 2 - y - 0.5, left + width / 2 - x - 0.5)
        nearest: list[int] = near[np.argsort(distances, kind="stable")].tolist()
        return next((each for each in nearest if not self.rule.regions or self._has(each, y, x)), None)

    def _has(self, number: int, y: int, x: int) -> bool:
        block, box = Block(self.segments[self.segment[number]], self.rows[[number]]), self.box(number)
        valid = read_block(self.version.objects, block).valid
        return valid is None or bool(valid[0, y - box.top, x - box.left])


class TiledImage(StoredImage):
    """One image of a data set."""

    def __init__(self, index: TileIndex, place: int, name: str | None = None) -> None:
        own = np.flatnonzero(index.codes["image"].to_numpy() == place)
        super().__init__(index.version, index.codes.iloc[own])
        self.place = place  # among the data set's images, from 0
        self.name: str = name or index.names(own[:1]).iloc[0]
        self.positions = self.of_tiles(index.starts[own]) + self.ranks  # in the data set, ascending

    def number_of(self, position: int | None) -> int | None:
        """That of the data set's tile at a position, if it is in this image."""
        found = np.flatnonzero(self.positions == (-1 if position is None else position))
        return int(found[0]) if len(found) else None

    def numbers_in(self, other: "TiledImage") -> np.ndarray:
        """Each tile's number in another version or selection of the image, or -1 if that lacks the tile."""
        if self.pieces["content"].iloc[0] != other.pieces["content"].iloc[0]:
            return np.full(len(self), -1)
        return np.asarray(other._places().get_indexer(self._places()))

    def _places(self) -> pd.MultiIndex:
        places = pd.DataFrame(self.boxes._asdict())
        if self.rule.regions:  # two may have one box
            places["turn"] = places.groupby([*places]).cumcount()
        return pd.MultiIndex.from_frame(places)

    @property
    def kept(self) -> str | None:
        """In words, what the data set kept of the image, if it may be far from all."""
        kinds = {
            "regions": self.rule.regions,
            "annotated tiles": self.version.facts.annotations,
            "tissue": self.rule.tissue,
        }
        return next((words for words, holds in kinds.items() if holds), None)

    @cached_property
    def surroundings(self) -> StoredImage | None:
        """The same image in a data set that has all of it. Digests tell that it is the same, never names."""
        if not self.kept:
            return None
        own = Table(self.version).files_with(source=[self.name, self.name.rpartition("#")[0]])
        own = own[image_names(own) == self.name]
        for name in log.log_names(self.version.objects):
            with suppress(StoreError):  # another data set's damage is not this one's
                version = log.newest(self.version.objects, name)
                if self._reads_like(version) and len(pieces := self._pieces_in(version, own)):
                    return StoredImage(version, pieces)
        return None

    def _reads_like(self, version: Version) -> bool:
        def reading(each: Version) -> tuple[object, ...]:
            return each.facts.dtype, each.facts.channels, each.facts.rule.mpp, each.facts.rule.reading

        rule = version.facts.rule
        is_whole = version.exists and not (rule.regions or rule.tissue or version.facts.annotations)
        return is_whole and reading(version) == reading(self.version)

    def _pieces_in(self, version: Version, own: pd.DataFrame) -> pd.DataFrame:
        """Regions change a file's digest, but outlines leave the hash of its whole page as its content."""
        digest, page = whole_digests(own).iloc[0], own["page"].iloc[0]
        contents = own["content"][own["content"] != 0].tolist() if is_outlined(own) else []
        pieces = Table(version).files_with(digest=[digest], content=contents)
        is_same = (whole_digests(pieces) == digest) & (pieces["page"] == page)
        if not version.facts.rule.tile:
            is_same |= np.isin(pieces["content"], np.array(contents, np.uint64))
        pieces = pieces[is_same & (pieces["count"] > 0)]
        pieces = pieces[pieces["segment"].map(is_rgb) == self.is_rgb]
        names = image_names(pieces).to_numpy()
        return pieces[names == names[0]] if len(names) else pieces


@dataclass(frozen=True)
class Images:
    """Those of a data set that have tiles, in its order."""

    index: TileIndex

    def __len__(self) -> int:
        return int(self.index.codes["image"].to_numpy().max(initial=-1)) + 1

    def __getitem__(self, place: int) -> TiledImage:
        return TiledImage(self.index, place)

    def named(self, name: str) -> TiledImage | None:
        codes = self.index.codes
        pieces = np.flatnonzero(codes["source"].to_numpy() == hashed([name])[0])
        return TiledImage(self.index, int(codes["image"].iloc[pieces[0]]), name) if len(pieces) else None

    def names(self, most: int) -> list[str]:
        """Those of the first few."""
        firsts = np.flatnonzero(~self.index.codes["image"].duplicated())[:most]
        return self.index.names(firsts).tolist()

    def holding(self, position: int) -> TiledImage:
        if not 0 <= position < len(self.index):
            raise UsageError(f"Data set {self.index.version.name} has tiles 0 to {len(self.index) - 1}.")
        (piece,), _ = self.index.locate(np.array([position]))
        return self[int(self.index.codes["image"].iloc[piece])]
