"""Reading a page of a file, or a crop of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.images import Crop, Picture, Stored, both, decode_upright, require_aligned, stacked
from texstore.inputs.pixels.conversion import Reading, apply_rule, delivered, from_array, mask_rule
from texstore.inputs.pixels.resampling import Resampling
from texstore.inputs.pixels.tissue import require_brightfield
from texstore.inputs.reader.band_stacks import as_bands, with_mask
from texstore.inputs.reader.companions import Banded
from texstore.inputs.reader.opened import Openable, Opened
from texstore.inputs.reader.pages import block_of, mask_page, size_of

_HUGE_BYTES = 256 << 20


def read(
    source: Openable | Banded,
    reading: Reading,
    page: int = 0,
    crop: Crop | None = None,
    mask: Openable | None = None,
) -> Picture:
    """One page, or a crop of it, upright. The pixels may be a read-only or strided view."""
    if isinstance(source, Banded):
        bands = with_mask(source, mask)
        return stacked([read(file, as_bands(reading), page, crop, own) for file, own in bands])
    with Opened(source) as opened:
        image, location = opened.images()[page], opened.location
        try:
            picture = _picture(image, reading, crop)
        except MemoryError as error:
            raise _blamed(error, image, crop) from None
        if mask is None:
            return picture
        with Opened(mask) as opened_mask:
            marks = mask_page(opened_mask.images(), page, size_of(image), location)
            if isinstance(mask, str):  # any other comes from a survey, which has checked it
                require_aligned(image, marks)
            try:
                return Picture(
                    picture.pixels, both(picture.valid, _marked(marks, size_of(image, reading), crop))
                )
            except MemoryError as error:
                raise _blamed(error, marks, crop) from None


def require_slides(source: Openable | Banded) -> None:
    """Refuse what a survey with `tissue` would."""
    for file in source.files if isinstance(source, Banded) else [source]:
        with Opened(file) as opened:
            require_brightfield_images(opened.images())


def require_brightfield_images(images: Sequence[Stored]) -> None:
    for image in images:
        level = image.at_smallest(image.levels)
        read = partial(_picture, level, Reading("colour"))
        require_brightfield(read if block_of(level) != size_of(level) else read(None).cropped, size_of(level))


def _picture(image: Stored, reading: Reading, crop: Crop | None) -> Picture:
    if reading.mpp is None:
        return apply_rule(_decode(image, crop), image, reading)
    resampling = Resampling.of(image, reading.mpp)
    # The luma is taken last, so that it is that of the colours which another data set may store.
    colours, level = replace(reading, channels="colour"), resampling.level
    spectrum, dtype = delivered(image, colours)
    pixels, valid = resampling.read(
        lambda part: apply_rule(_decode(level, part), level, colours),
        _bounded(crop, resampling.size, image),
        spectrum.planes,
        dtype,
    )
    return from_array(pixels, Reading(reading.channels), valid, spectrum.has_luma)


def _marked(marks: Stored, size: tuple[int, int], crop: Crop | None) -> np.ndarray:
    """Where a mask is valid, in an image that is read at this size."""

    def decode(part: Crop | None) -> Picture:
        return Picture(mask_rule(_decode(marks, part), marks)[None])

    if size == size_of(marks):
        return np.asarray(decode(crop).pixels[0])
    shares = Resampling.to_size(marks, size).read(decode, _bounded(crop, size, marks), 1, np.dtype(np.uint8))
    return np.asarray(shares.pixels[0] > 0)


def _decode(image: Stored, crop: Crop | None) -> Picture:
    block_of(image)
    return decode_upright(image, _bounded(crop, size_of(image), image))


def _bounded(crop: Crop | None, size: tuple[int, int], image: Stored) -> Crop:
    """The crop with its ends spelt out, once it is known to be within the limits."""
    height, width = size
    top, bottom, _ = crop[0].indices(height) if crop else (0, height, 1)
    left, right, _ = crop[1].indices(width) if crop else (0, width, 1)
    pixel_bytes = image.samples * image.dtype.itemsize
    limits.check_at_once(bottom - top, right - left, pixel_bytes, "Cut it into tiles with `tile=`.")
    return slice(top, bottom), slice(left, right)


def _blamed(error: MemoryError, image: Stored, crop: Crop | None) -> Exception:
    """Running out of memory is the file's fault only where it asks for far more than a task usually takes."""
    height, width = block_of(image) if crop else size_of(image)
    if height * width * image.samples * image.dtype.itemsize < _HUGE_BYTES:
        return error
    return InputError(
        f"its {height:,} × {width:,} pixels decode only at once, and do not fit in memory. "
        "Save it as a tiled TIFF."
    )
