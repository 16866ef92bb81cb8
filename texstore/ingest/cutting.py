"""On a worker: cutting pictures into tiles and storing them as one segment."""

from collections.abc import Iterable
from typing import Any

import google_crc32c
import numpy as np
import pandas as pd
from blake3 import blake3

from texstore.inputs import Picture
from texstore.storage.objects import Objects
from texstore.storage.pieces import STORED
from texstore.storage.rule import Rule
from texstore.storage.segments import write_segment


def store_segment(
    objects: Objects, rule: Rule, pieces: pd.DataFrame, pictures: Iterable[Picture | None]
) -> pd.DataFrame:
    """Store the picture of each piece. Returns the pieces that had one, with where their tiles now lie."""
    segment, placed = _Filling(pieces, rule), {}
    for piece, picture in zip(pieces.itertuples(), pictures, strict=True):
        if picture is not None:
            placed[piece.Index] = segment.add(piece, picture)
    columns = ["start", "count", "kept", "masked", "content"]
    stored = pd.DataFrame(list(placed.values()), list(placed), columns, dtype=object)
    stored["segment"] = np.where(stored["count"] > 0, segment.publish(objects), "")
    return pieces.join(stored.astype(STORED), how="inner")


class _Filling:
    def __init__(self, pieces: pd.DataFrame, rule: Rule) -> None:
        most, first = (pieces["rows"] * pieces["columns"]).sum(), pieces.iloc[0]
        shape = (most, first["channels"], pieces["height"].max(), pieces["width"].max())
        self.rule, self.used = rule, 0
        self.pixels, self.sizes = np.zeros(shape, first["dtype"]), np.zeros((most, 2), np.int32)
        self.valid: np.ndarray | None = None

    def add(self, piece: Any, picture: Picture) -> tuple[int, int, str, bool, int]:
        grid, kept = self._grid(piece, picture.pixels), ""
        valid = None if picture.valid is None else self._grid(piece, picture.valid[None])[:, :, 0]
        if valid is not None and self.rule.min_valid:
            keep = valid.mean(axis=(2, 3)) >= self.rule.min_valid
            grid, valid, kept = grid[keep][None], valid[keep][None], np.packbits(keep).tobytes().hex()
        start, self.used = self.used, self.used + grid.shape[0] * grid.shape[1]
        place = np.s_[start : self.used, ..., : piece.height, : piece.width]
        self.sizes[start : self.used] = piece.height, piece.width
        self.pixels[place].reshape(grid.shape, copy=False)[:] = grid
        masked = valid is not None and not valid.all()
        if valid is not None and masked:
            self.valid = np.ones_like(self.pixels[:, 0], bool) if self.valid is None else self.valid
            self.valid[place].reshape(valid.shape, copy=False)[:] = valid
        return start, self.used - start, kept, masked, _fingerprint(self.pixels[place], piece.divided)

    def _grid(self, piece: Any, planes: np.ndarray) -> np.ndarray:
        """(channel, y, x) as a view of (row, column, channel, y, x)."""
        if piece.rows == piece.columns == 1:
            return planes[None, None]
        shape, step = (len(planes), piece.height, piece.width), self.rule.stride
        return np.lib.stride_tricks.sliding_window_view(planes, shape)[0, ::step, ::step]

    def publish(self, objects: Objects) -> str:
        if not self.used:
            return ""
        pixels, sizes = self.pixels[: self.used], self.sizes[: self.used]
        if self.valid is None:
            return write_segment(objects, pixels, sizes, None)
        valid = self.valid[: self.used]
        if (sizes != valid.shape[1:]).any():
            for mask, (height, width) in zip(valid, sizes, strict=True):
                mask[height:] = mask[:, width:] = False
        return write_segment(objects, pixels, sizes, valid)


def _fingerprint(tiles: np.ndarray, divided: bool) -> int:
    """Summed over an image's pieces, it is equal for equal pixels, whatever file held them."""
    tiles = np.ascontiguousarray(tiles)
    if divided:  # how depends on the file's layout, so only a sum over single tiles will do
        return sum(map(google_crc32c.value, tiles))
    hasher = blake3(b"%d %d" % tiles.shape[2:])
    hasher.update(tiles.reshape(-1).view(np.uint8).data)
    return int.from_bytes(hasher.digest(8), "little")
