"""On a worker: cutting pictures into the tiles of a segment, and storing and describing it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from texstore.descriptors import Custom, Tiles
from texstore.descriptors.rgb import luma
from texstore.ingest.attempt import Attempt
from texstore.ingest.cutting.content import fingerprint
from texstore.ingest.value_range import given_range
from texstore.inputs import Picture, Reading
from texstore.inputs.images import both
from texstore.inputs.pixels.tissue import shows_tissue
from texstore.storage import features
from texstore.storage.features import Describer
from texstore.storage.objects import Objects
from texstore.storage.pieces import STORED, is_outlined
from texstore.storage.rule import Rule
from texstore.storage.segments import write_segment

# Walking a table costs time for each column, and most for text.
_CUT_BY = ["rows", "columns", "height", "width", "divided"]


class Target(NamedTuple):
    """Where a task stores tiles, by which rule, and what describes them meanwhile."""

    objects: Objects
    rule: Rule
    describer: Describer

    @classmethod
    def of(cls, attempt: Attempt, pages: pd.DataFrame) -> "Target":
        """Left to `extract`: users' descriptors, which it tries on stored tiles, and unfixed ranges."""
        options, facts, dtype = attempt.options, attempt.version.facts, pages["dtype"].iloc[0]
        bands = Reading.of(attempt.rule).spectrum(pages["channels"].iloc[0], is_colour=False)
        is_rgb = bool(facts.is_rgb or bands.is_rgb or pages["is_rgb"].any())
        value_range = facts.value_range if dtype == facts.dtype and not options.afresh else None
        if options.value_range is not None:
            value_range = given_range(options.value_range, bands)
        has_range = value_range is not None or dtype == "uint8"
        recipes = [
            recipe
            for recipe in features.distinct(features.recipes_of(options.extract, value_range, is_rgb))
            if not isinstance(recipe.descriptor, Custom) and (has_range or not recipe.descriptor.needs_range)
        ]
        return cls(attempt.objects, attempt.rule, Describer(attempt.objects, recipes))


def reading_to_cut(rule: Rule) -> Reading:
    """Tissue is told by its colours, even where only their luma is stored."""
    reading = Reading.of(rule)
    return replace(reading, channels="colour") if rule.tissue and rule.channels == "grey" else reading


def store_segment(
    target: Target, pieces: pd.DataFrame, pictures: Iterable[Picture | None]
) -> tuple[pd.DataFrame, int]:
    """Store and describe the picture of each piece.

    Returns the pieces that had one, with where their tiles now lie, and the tiles described, summed over
    descriptors.
    """
    first, most = pieces.iloc[0], int((pieces["rows"] * pieces["columns"]).sum())
    planes, is_rgb = 3 if first["is_rgb"] else first["channels"], bool(first["is_rgb"])
    shape = (most, planes, pieces["height"].max(), pieces["width"].max())
    segment, placed = Filling(target.rule, shape, first["dtype"], is_rgb, not is_outlined(pieces)), {}
    for piece, picture in zip(
        pieces[_CUT_BY + ["area"] * target.rule.regions].itertuples(), pictures, strict=True
    ):
        if picture is not None:
            placed[piece.Index] = segment.add(piece, picture)
    columns = ["start", "count", "kept", "masked", "content"]
    stored = pd.DataFrame(list(placed.values()), list(placed), columns, dtype=object)
    name, described = "", 0
    if segment.used:
        name = write_segment(target.objects, tiles := segment.finished())
        described = segment.used * target.describer.describe(name, [tiles])
    stored["segment"] = np.where(stored["count"] > 0, name, "")
    return pieces.join(stored.astype(STORED), how="inner"), described


def kept_tiles(rule: Rule, grid: np.ndarray, valid: np.ndarray | None, area: int) -> np.ndarray | None:
    """Which tiles of (row, column, channel, y, x) have enough valid pixels and tissue. None is all."""
    keep = valid.sum(axis=(2, 3)) / area >= rule.min_valid if valid is not None and rule.min_valid else None
    return both(keep, shows_tissue(grid, valid)) if rule.tissue else keep


class Filling:
    """Cuts pictures into the tiles that the rule keeps, which fill at most `shape`: (tile, channel, y, x)."""

    def __init__(
        self, rule: Rule, shape: tuple[int, ...], dtype: str, is_rgb: bool, fingerprints: bool = False
    ) -> None:
        self.rule, self.is_rgb, self.fingerprints, self.used = rule, is_rgb, fingerprints, 0
        self.pixels, self.sizes = np.zeros(shape, dtype), np.zeros((shape[0], 2), np.int32)
        self.valid: np.ndarray | None = None

    def add(self, piece: Any, picture: Picture) -> tuple[int, int, str, bool, int]:
        """Returns the piece's `start`, `count`, `kept`, `masked` and `content`."""
        grid = every = self._grid(piece, picture.pixels)
        valid = None if picture.valid is None else self._grid(piece, picture.valid[None])[:, :, 0]
        area = piece.area if self.rule.regions else piece.height * piece.width
        kept, keep = "", kept_tiles(self.rule, grid, valid, area)
        if self.rule.tissue and self.rule.channels == "grey":
            grid = every = self._grid(piece, luma(picture.pixels[None])[0])
        if keep is not None:
            grid, kept = grid[keep][None], np.packbits(keep).tobytes().hex()
            valid = None if valid is None else valid[keep][None]
        start, self.used = self.used, self.used + grid.shape[0] * grid.shape[1]
        place = np.s_[start : self.used, ..., : piece.height, : piece.width]
        self.sizes[start : self.used] = piece.height, piece.width
        self.pixels[place].reshape(grid.shape, copy=False)[:] = grid
        masked = valid is not None and not valid.all()
        if valid is not None and masked:
            self.valid = np.ones_like(self.pixels[:, 0], bool) if self.valid is None else self.valid
            self.valid[place].reshape(valid.shape, copy=False)[:] = valid
        if not self.fingerprints:
            return start, self.used - start, kept, masked, 0
        # Tiles that were left out count too, so that a picture is the same under any mask.
        tiles = self.pixels[place] if grid.size == every.size else every.reshape(-1, *every.shape[2:])
        return start, self.used - start, kept, masked, fingerprint(tiles, piece.divided, self.is_rgb)

    def _grid(self, piece: Any, planes: np.ndarray) -> np.ndarray:
        """(channel, y, x) as a view of (row, column, channel, y, x)."""
        if piece.rows == piece.columns == 1:
            return planes[None, None]
        shape, step = (len(planes), piece.height, piece.width), self.rule.stride
        return np.lib.stride_tricks.sliding_window_view(planes, shape)[0, ::step, ::step]

    def finished(self) -> Tiles:
        pixels, sizes = self.pixels[: self.used], self.sizes[: self.used]
        if self.valid is None:
            return Tiles(pixels, None, sizes, is_rgb=self.is_rgb)
        valid = self.valid[: self.used]
        if (sizes != valid.shape[1:]).any():
            for mask, (height, width) in zip(valid, sizes, strict=True):
                mask[height:] = mask[:, width:] = False
        return Tiles(pixels, valid, sizes, is_rgb=self.is_rgb)
