"""Tiles and code images as PNG data URLs."""

import base64
import io

import numpy as np
from PIL import Image

from texstore.descriptors import Tiles

# Five stops of viridis, a colour scale that stays in order for colour-blind readers and in grey.
_RAMP = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])


def tile_url(tile: Tiles, side: int) -> str:
    """One tile, shrunk to fit a square. Its first three channels are shown as colour, if it has as many."""
    pixels = tile.pixels[0, :3] if tile.pixels.shape[1] >= 3 else tile.pixels[0, :1]
    valid = np.isfinite(pixels).all(axis=0)
    if tile.valid is not None:
        valid &= tile.valid[0]
    shown = pixels if pixels.dtype == np.uint8 else (_stretched(pixels, valid) * 255).astype(np.uint8)
    image = Image.fromarray(shown[0] if len(shown) == 1 else np.moveaxis(shown, 0, -1))
    if not valid.all():
        image = Image.composite(image, Image.new(image.mode, image.size), Image.fromarray(valid))
        image.putalpha(Image.fromarray(valid))
    return _url(image, side, Image.Resampling.BICUBIC)


def codes_url(codes: np.ndarray, side: int) -> str:
    """A code image, from dark for the least code to bright for the greatest."""
    levels = _stretched(codes[None], np.isfinite(codes))[0]
    image = Image.fromarray((levels * 255).astype(np.uint8))
    stops = np.linspace(0, 255, len(_RAMP))
    palette = np.stack([np.interp(np.arange(256), stops, channel) for channel in _RAMP.T], axis=1)
    image.putpalette(palette.astype(np.uint8).tobytes())
    return _url(image, side, Image.Resampling.NEAREST)  # the mean of two codes is no code


def _stretched(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The valid values on 0..1, without the outliers that would leave all others one grey."""
    if not valid.any():
        return np.zeros(pixels.shape)
    values = np.where(valid, pixels, 0).astype(np.float64)
    low, high = np.percentile(values[:, valid], [0.5, 99.5])
    return np.asarray(np.clip((values - low) / ((high - low) or 1), 0, 1))


def _url(image: Image.Image, side: int, resampling: Image.Resampling) -> str:
    image.thumbnail((side, side), resampling)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
