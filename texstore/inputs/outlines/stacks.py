"""The regions of an image in memory, as stacks of tiles of like size."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from texstore.errors import UsageError
from texstore.inputs.arrays.stack import Stack
from texstore.inputs.outlines.label_images import AREA_NAME, LabelImage

_PIXELS_A_STACK = 1 << 21
_SIZES_AN_OCTAVE = 4


class RegionStacks:
    def __init__(self, image: Stack) -> None:
        if len(image.pixels) != 1:
            raise UsageError(
                f"`regions=` is for one image, and the array holds {len(image.pixels):,}. Describe them in "
                "turn, or pass `channel_axis=` if they are channels."
            )
        self._outlines = LabelImage.of_array(np.asarray(image.regions[0]))
        self._pixels, self._valid = image.computed().to_describe()
        self.table = self._outlines.regions()

    @property
    def numbers(self) -> np.ndarray:
        """Each region's value; in a mask of one value, the number of its connected area."""
        return np.array([int(AREA_NAME.sub("", name)) for name in self.table["region"].tolist()], np.int64)

    def __iter__(self) -> Iterator[tuple[np.ndarray, Stack]]:
        """Rows of the table, and their tiles: each region's box, invalid and blank outside the region."""
        sizes = self.table[["height", "width"]].to_numpy()
        kinds = np.ceil(np.log2(sizes.clip(8)) * _SIZES_AN_OCTAVE) @ [1000, 1]
        for alike in pd.Series(kinds).groupby(kinds).indices.values():
            count = max(_PIXELS_A_STACK // sizes[alike].max(axis=0).prod(), 1)
            for rows in np.split(alike, range(count, len(alike), count)):
                yield rows, self._stack(self.table.iloc[rows], sizes[rows])

    def _stack(self, regions: pd.DataFrame, sizes: np.ndarray) -> Stack:
        valid = np.zeros((len(regions), *sizes.max(axis=0)), bool)
        pixels = np.zeros((len(regions), self._pixels.shape[1], *valid.shape[1:]), self._pixels.dtype)
        columns = (regions[name].tolist() for name in ("region", "top", "left", "height", "width"))
        for at, (region, top, left, height, width) in enumerate(zip(*columns, strict=True)):
            crop = slice(top, top + height), slice(left, left + width)
            inside = self._outlines.inside(region, crop)
            if self._valid is not None:
                inside &= self._valid[0][crop]
            valid[at, :height, :width] = inside
            np.copyto(pixels[at, :, :height, :width], self._pixels[0, :, *crop], where=inside)
        return Stack(pixels, valid, sizes)
