"""Tiles and code images as PNG data URLs."""

import base64
import io

import numpy as np
from PIL import Image

from texstore.descriptors import Tiles
from texstore.report.levels import Levels, shown_planes

# Stops of two colour scales that colour-blind readers can follow: viridis, and blue through white to red.
_RISING = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_DIVERGING = np.array([(33, 102, 172), (146, 197, 222), (247, 247, 247), (244, 165, 130), (178, 24, 43)])


def tile_url(tile: Tiles, side: int, levels: Levels | None = None) -> str:
    """One tile, shrunk to fit a square. By default its levels are its own."""
    pixels, valid = shown_planes(tile)
    shown = (levels or Levels.of_tiles([tile])).apply(np.moveaxis(np.where(valid, pixels, 0), 0, -1))
    image = Image.fromarray(shown[..., 0] if len(pixels) == 1 else shown)
    if not valid.all():
        image = Image.composite(image, Image.new(image.mode, image.size), Image.fromarray(valid))
        image.putalpha(Image.fromarray(valid))
    return _url(image, side, Image.Resampling.BICUBIC)


def codes_url(codes: np.ndarray, side: int) -> str:
    """A code image, from dark for the least code to bright for the greatest."""
    valid = np.isfinite(codes)
    image = _coloured(Levels.of(codes[valid], as_one=True).apply(np.where(valid, codes, 0)), _RISING)
    return _url(image, side, Image.Resampling.NEAREST)  # the mean of two codes is no code


def strip_url(deviations: np.ndarray) -> str:
    """A row of pixels, from blue at -2 to red at 2."""
    image = _coloured((255 * np.clip(deviations[None] / 4 + 0.5, 0, 1)).astype(np.uint8), _DIVERGING)
    return _url(image, len(deviations), Image.Resampling.NEAREST)


def ramp(scale: np.ndarray = _RISING) -> np.ndarray:
    """The 256 colours of a scale, as uint8."""
    stops = np.linspace(0, 255, len(scale))
    return np.stack([np.interp(np.arange(256), stops, each) for each in scale.T], axis=1).astype(np.uint8)


def _coloured(levels: np.ndarray, scale: np.ndarray) -> Image.Image:
    image = Image.fromarray(levels)
    image.putpalette(ramp(scale).tobytes())
    return image


def _url(image: Image.Image, side: int, resampling: Image.Resampling) -> str:
    image.thumbnail((side, side), resampling)
    return picture_url(image)


def picture_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
