"""Run a user's function of one grey tile as a descriptor."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np

from texstore.descriptors.base import Described, Descriptor
from texstore.descriptors.fingerprints import probe_digest, surroundings
from texstore.descriptors.tiles import Range, Tiles
from texstore.errors import UsageError


class Custom(Descriptor):
    """The decorator makes a subclass of this for each function."""

    function: ClassVar[Callable[..., Any]]
    source: ClassVar[str]
    names: ClassVar[list[str]]

    def labels(self) -> list[str]:
        return self.names

    def identity(self) -> dict[str, Any]:
        outside = surroundings(inspect.unwrap(type(self).function), seen=set())
        text = repr([self.source, *outside, self.kind, self.names, self.window.margin])
        return super().identity() | {
            "source": hashlib.sha256(text.encode()).hexdigest(),
            "probe": probe_digest(self.spec, self._apply, self.window.margin),
        }

    def fill(self, tiles: Tiles, value_range: Range | None, normalize: bool, rows: Described) -> None:
        count, channels, *shape = tiles.pixels.shape
        valid = tiles.validity()
        for row, (tile, channel) in enumerate(np.ndindex(count, channels)):
            height, width = shape if tiles.sizes is None else tiles.sizes[tile]
            rows.counted[row], part = np.nan, np.s_[tile, channel, :height, :width]
            if (counted := self._counted(valid[part])).any():
                result = self._apply(_with_nan(tiles.pixels[part], valid[part]))
                rows.values[row] = self._features(result, counted, normalize)
                rows.counted[row] = counted.mean()

    def code_image(self, image: np.ndarray, value_range: Range | None = None) -> np.ndarray | None:
        if self.kind != "histogram" or min(image.shape) < self.min_size:
            return None
        picture, valid = np.zeros(image.shape, np.int32), np.isfinite(image)
        counted = self._counted(valid)
        picture[counted] = self._at(self._apply(_with_nan(image, valid)), counted)
        return picture

    def _apply(self, image: np.ndarray) -> Any:
        return type(self).function(image, **self.parameters)

    def _counted(self, valid: np.ndarray) -> np.ndarray:
        from scipy.ndimage import minimum_filter  # slow to import, and parsing a spec should not wait for it

        if not valid.all():
            return minimum_filter(valid, self.min_size, mode="constant", cval=False)
        counted = np.zeros(valid.shape, bool)
        if min(valid.shape) >= self.min_size:
            self._inner(counted)[:] = True
        return counted

    def _features(self, result: Any, counted: np.ndarray, normalize: bool) -> Any:
        if self.kind == "statistics":
            items = result if isinstance(result, list | tuple) or np.ndim(result) in (1, 3) else [result]
            if len(items) != len(self.names) or any(item is None for item in items):
                self._refuse(f"a number or an image for each of its {len(self.names)} features")
            return [self._at(item, counted).mean() if np.ndim(item) else item for item in items]
        codes, bins = self._at(result, counted), len(self.names)
        whole = codes.astype(np.intp)
        if (wrong := (whole < 0) | (whole >= bins) | (whole != codes)).any():
            self._refuse(f"whole codes from 0 to {bins - 1}, not {codes[wrong][0]}")
        return np.bincount(whole, minlength=bins) / (len(codes) if normalize else 1)

    def _at(self, image: Any, counted: np.ndarray) -> np.ndarray:
        """The counted pixels of an image that the function returned."""
        shape, inner = np.shape(image), self._inner(counted)
        if shape not in (counted.shape, inner.shape):
            self._refuse(f"images of the tile's shape {counted.shape}, or that less its margin, not {shape}")
        return np.asarray(image)[counted if shape == counted.shape else inner]

    def _inner(self, image: np.ndarray) -> np.ndarray:
        margin = self.window.margin
        return image[margin : image.shape[0] - margin, margin : image.shape[1] - margin]

    def _refuse(self, wanted: str) -> NoReturn:
        raise UsageError(f"The descriptor {self.spec} must return {wanted}.")


def _with_nan(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    image = pixels.astype(np.float64, order="C")
    image[~valid] = np.nan
    return image
