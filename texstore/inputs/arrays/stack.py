"""Images in memory, once their axes, masks and colour are settled."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from texstore.descriptors import Descriptor, Spectrum
from texstore.inputs.arrays.forms import is_lazy
from texstore.inputs.arrays.history import History
from texstore.inputs.arrays.overlays import MASK, Overlay, laid
from texstore.inputs.images import Band, Page, Picture, Position, both
from texstore.inputs.metadata.axes import Axes
from texstore.inputs.metadata.channel_names import named_bands
from texstore.inputs.metadata.positions import position_from
from texstore.inputs.pixels.conversion import Reading, delivered_type, finite, from_array, has_data, native


class Stack(NamedTuple):
    """Images with their axes in order. Arrays are NumPy's or Dask's, and still hold the user's samples."""

    pixels: Any  # (tile, channel, y, x); its blocks may be masked arrays
    valid: Any = None  # bool (tile, y, x)
    sizes: np.ndarray | None = None  # (tile, 2): the true height and width of padded images
    is_colour: bool = False  # the channels are RGB, and not bands
    stacked: bool = True  # or else it was given as one image
    dims: tuple[Hashable, Hashable] = ("y", "x")
    coords: Mapping[Hashable, xr.Variable] = {}  # an xarray's: scalar, on "tile", or on `dims`
    history: History = History()
    regions: Any = None  # (tile, y, x): label images, which are 0 where there is no object
    names: tuple[str, ...] = ()  # what an xarray calls its channels

    @classmethod
    def of(cls, pictures: Sequence[Picture]) -> Self:
        """From pictures of one shape."""
        pixels = np.stack([picture.pixels for picture in pictures])
        if all(picture.valid is None for picture in pictures):
            return cls(pixels)
        whole = np.ones(pixels.shape[2:], bool)
        return cls(pixels, np.stack([whole if valid is None else valid for _, valid in pictures]))

    def spectrum(self, reading: Reading) -> Spectrum:
        if self.history.channels == "bands" and not self.is_colour:
            reading = Reading("keep")
        return reading.spectrum(int(self.pixels.shape[1]), self.is_colour)

    def bands(self, reading: Reading) -> tuple[Band, ...]:
        """As a file's `Page.bands`."""
        return named_bands(self.names, self.spectrum(reading).bands)

    def require_colour(self, parts: Sequence[Descriptor]) -> None:
        """Refuse the luma of a data set's RGB tiles, if any of these descriptors would miss the colour."""
        for part in parts:
            if part.sees_colour:
                self.history.require_colour(f"{part} sees colour")

    def dtype(self) -> np.dtype:
        """The type of its pictures."""
        return delivered_type(self.pixels.dtype)

    def image_sizes(self) -> np.ndarray:
        sizes = self.pixels.shape[2:] if self.sizes is None else self.sizes
        return np.broadcast_to(sizes, (len(self.pixels), 2))

    def masked(self, mask: Any, chunk: int | None = None) -> Self:
        """Also invalid where a mask is zero. That is (y, x), or has one for each image."""
        return self._also(self._laid(mask, MASK, chunk))

    def without(self, nodata: float | None) -> Self:
        """Also invalid where pixels have this value."""
        if nodata in (None, self.history.nodata):
            return self
        return self._also(has_data(self.pixels.swapaxes(0, 1), nodata, self.is_colour))

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.pixels, np.ndarray) and not is_lazy(self.valid)

    def computed(self) -> Self:
        if self.is_in_memory:
            return self
        import dask

        pixels, valid = dask.compute(self.pixels, self.valid)
        return self._replace(pixels=pixels, valid=valid)

    def pictures(self, reading: Reading) -> Iterator[Picture]:
        """Each image in memory, at its true size, as a data set with this reading would hold it."""
        stack, reading = self.computed()._unmasked(), self.history.rest_of(reading)
        sizes = [self.pixels.shape[2:]] * len(self.pixels) if self.sizes is None else self.sizes.tolist()
        for row, (height, width) in enumerate(sizes):
            valid = None if stack.valid is None else stack.valid[row, :height, :width]
            yield from_array(stack.pixels[row, :, :height, :width], reading, valid, self.is_colour)

    def to_describe(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The pixels, with all their channels, and their validity, for a stack that is in memory."""
        pixels, valid, *_ = self._unmasked()
        if pixels.shape[1] == 1:  # descriptors skip a channel's own NaN, so it need not be looked for here
            return native(pixels), valid
        return native(pixels), both(valid, finite(pixels.swapaxes(0, 1)))

    def _laid(self, array: Any, kind: Overlay, chunk: int | None) -> Any:
        names = ("tile", "channel", *self.dims)
        return laid(array, kind, names, self.coords, self.pixels.shape, Axes([1, 2, 3], [0]), chunk)

    def _also(self, valid: Any) -> Self:
        return self._replace(valid=valid if self.valid is None else self.valid & valid)

    def _unmasked(self) -> Self:
        if not isinstance(self.pixels, np.ma.MaskedArray):
            return self
        return self._replace(pixels=self.pixels.data)._also(~np.ma.getmaskarray(self.pixels).any(axis=1))


def stated_pages(array: Any, stack: Stack, reading: Reading) -> list[Page]:
    """One for each image of the array's stack. Only an xarray has a position, or names for its bands."""
    position, spectrum = Position(), stack.spectrum(reading)
    if hasattr(array, "coords"):
        coords = {name: own for name, own in stack.coords.items() if {*own.dims} <= {*stack.dims}}
        position = position_from(coords, stack.dims, array.attrs)
    size = height, width = stack.pixels.shape[2:]
    kind = spectrum.bands, stack.dtype().name, size, spectrum.has_luma
    page = Page(height, width, *kind, position, None, size, stack.bands(reading))
    if stack.sizes is None:
        return [page] * len(stack.pixels)
    return [page._replace(height=height, width=width) for height, width in stack.sizes.tolist()]
