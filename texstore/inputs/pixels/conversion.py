"""How stored samples, of a file or of an array, become the pixels that are described."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from texstore.descriptors import Spectrum
from texstore.descriptors.rgb import luma, planar
from texstore.errors import InputError, UsageError, suggest
from texstore.inputs.images import Picture, Stored, both, in_all_channels, in_any_channel, planes

CHANNEL_CHOICES = ("colour", "grey", "keep")

READING_REVISION = 2
"""Raised whenever some file would give other pixels than before."""


@dataclass(frozen=True)
class Reading:
    """The user's choices of how samples become pixels."""

    channels: Literal["colour", "grey", "keep"] = "grey"
    """RGB stays RGB, becomes its luma, or becomes three bands."""
    nodata: float | None = None
    mpp: float | None = None
    """Files are resampled to this many microns a pixel."""
    tissue: bool = False
    """Tiles of bare glass will be left out, so a survey refuses what is no brightfield slide."""

    def __post_init__(self) -> None:
        if self.channels not in CHANNEL_CHOICES:
            advice = suggest(str(self.channels), CHANNEL_CHOICES)
            raise UsageError(f"`channels=` cannot be {self.channels!r}. {advice}")

    @classmethod
    def of(cls, rule: Any) -> "Reading":
        """That of a data set's `Rule`, which has each of its fields."""
        return cls(**{field.name: getattr(rule, field.name) for field in fields(cls)})

    def spectrum(self, samples: int, is_colour: bool) -> Spectrum:
        """What descriptors are given of an image with so many samples, which are RGB or else bands."""
        bands = 1 if is_colour and self.channels != "keep" else samples
        return Spectrum(bands, self.channels == "colour" and samples == 3)


def takes_rgb(reading: Reading, bands: int) -> bool:
    """Whether a data set with this reading and this many bands is what RGB files would give."""
    return bands == (3 if reading.channels == "keep" else 1)


def channels_in_words(bands: int) -> str:
    """For a message. RGB counts as one band, which would puzzle whoever sees three channels."""
    return "grey or RGB" if bands == 1 else f"{bands} channels taken as bands"


def delivered_type(stored: np.dtype) -> np.dtype:
    if stored.kind not in "buif" or stored.itemsize > 8:
        raise InputError(f"pixels of type {stored} cannot be described. Convert them to integers or floats.")
    if stored.kind == "b":
        return np.dtype(np.uint8)
    if stored.kind == "f" and stored.itemsize == 2:
        return np.dtype(np.float32)
    return stored if stored.isnative else stored.newbyteorder("=")


def delivered(image: Stored, reading: Reading) -> tuple[Spectrum, np.dtype]:
    """The channels that `apply_rule` gives, and their type."""
    if image.palette is not None:
        is_colour = not _is_grey(image.palette)
        return reading.spectrum(3 if is_colour else 1, is_colour), np.dtype(np.uint8)
    is_colour = image.colour in ("rgb", "cmyk")
    samples = 3 if is_colour else image.samples - (image.alpha is not None)
    return reading.spectrum(samples, is_colour), delivered_type(image.dtype)


def apply_rule(samples: Picture, image: Stored, reading: Reading) -> Picture:
    pixels, valid = _without_alpha(samples, image)
    is_colour = image.colour in ("rgb", "cmyk")
    valid = both(valid, has_data(pixels, image.nodata, is_colour))
    if image.palette is not None:
        pixels, opaque = _paletted(pixels, image.palette)
        valid, is_colour = both(valid, opaque), len(pixels) == 3
    else:
        pixels = _brightness(pixels, image)
    return from_array(pixels, reading, valid, is_colour)


def mask_rule(samples: Picture, image: Stored) -> np.ndarray:
    """Where a mask file is valid: some stored sample is not zero, be it a colour or a palette's index.

    JPEG rings at edges, so there a sample must pass half of the brightest.
    """
    pixels, valid = stored_samples(samples, image)
    marked = np.asarray(in_any_channel(pixels > pixels.max() // 2 if image.lossy else pixels != 0))
    return marked if valid is None else marked & valid


def stored_samples(samples: Picture, image: Stored) -> Picture:
    """The samples of a mask or a label image, whose values matter and not how they look."""
    pixels, valid = _without_alpha(samples, image)
    return Picture(pixels, both(both(valid, finite(pixels)), has_data(pixels, image.nodata, is_colour=True)))


def from_array(
    pixels: np.ndarray, reading: Reading, valid: np.ndarray | None = None, is_colour: bool = False
) -> Picture:
    """The reading of (channel, y, x), whose channels are RGB or else bands. It changes no input."""
    valid = both(both(both(None, valid), finite(pixels)), has_data(pixels, reading.nodata, is_colour))
    pixels = native(pixels)
    if is_colour and reading.channels != "keep":
        pixels = (luma if reading.channels == "grey" else planar)(pixels[None])[0]
    return Picture(pixels, valid)


def from_pillow(image: Any) -> Picture:
    """A Pillow image as grey or RGB, and invalid where it is transparent."""
    if image.mode == "P":
        palette = image.crop((0, 0, 256, 1))
        palette.putdata(range(256))
        colours = np.asarray(palette.convert("RGBA"))[0]
        return _paletted(planes(np.asarray(image)), colours)
    if image.has_transparency_data and not image.mode.startswith("I"):
        samples = planes(np.asarray(image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")))
        return Picture(samples[:-1], both(None, samples[-1] != 0))
    return Picture(planes(np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB"))))


def _paletted(indices: np.ndarray, palette: np.ndarray) -> Picture:
    valid = None if palette[:, 3].all() else palette[:, 3][indices[0]] > 0
    return Picture(palette.T[: 1 if _is_grey(palette) else 3].take(indices[0], axis=1), valid)


def _without_alpha(samples: Picture, image: Stored) -> Picture:
    if image.alpha is None:
        return samples
    pixels, valid = samples
    rest = pixels[:-1] if image.alpha == len(pixels) - 1 else np.delete(pixels, image.alpha, axis=0)
    return Picture(rest, both(valid, pixels[image.alpha] != 0))


def finite(pixels: np.ndarray) -> np.ndarray | None:
    """Where every channel, along the first axis, is finite. None if that is everywhere."""
    if pixels.dtype.kind != "f" or (are_finite := np.isfinite(pixels)).all():
        return None
    return np.asarray(in_all_channels(are_finite))


def has_data(pixels: Any, nodata: float | None, is_colour: bool) -> np.ndarray | None:
    if nodata is None:
        return None
    with np.errstate(over="ignore"):  # the value is rounded to the pixels' type, which may not hold it
        differs = pixels != float(nodata)
    # Pure red is a colour although its green is 0, but a gap in one band would be counted as texture.
    return in_any_channel(differs) if is_colour and pixels.dtype.kind == "u" else in_all_channels(differs)


def _is_grey(palette: np.ndarray) -> bool:
    return bool((palette[:, :2] == palette[:, 1:3]).all())


def native(pixels: np.ndarray) -> np.ndarray:
    """Pixels in the type that a data set would hold. True is 255."""
    if pixels.dtype == np.uint8 or pixels.itemsize > 8:  # long doubles can be described, though not stored
        return pixels
    if pixels.dtype.kind == "b":
        return np.where(pixels, np.uint8(255), np.uint8(0))
    return pixels.astype(delivered_type(pixels.dtype), copy=False)


def _brightness(pixels: np.ndarray, image: Stored) -> np.ndarray:
    """Samples in which more is brighter: grey, bands or RGB."""
    pixels = native(pixels)
    bits = image.bits or 8 * pixels.itemsize
    if 1 < bits < 8:
        pixels = (pixels * np.uint16(255) // (2**bits - 1)).astype(np.uint8)
    if image.colour not in ("inverted", "cmyk"):
        return pixels
    white = {"u": 2 ** max(bits, 8) - 1, "i": -1, "f": 1}[pixels.dtype.kind]
    light = white - pixels
    if image.colour == "inverted":
        return np.asarray(light)
    mixed = light[:3] * (light[3] / white)
    return np.asarray(mixed if pixels.dtype.kind == "f" else np.floor(mixed + 0.5), pixels.dtype)
