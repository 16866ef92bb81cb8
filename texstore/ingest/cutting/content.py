"""The `content` of an image: a number that is equal for equal pixels, whatever file held them."""

from itertools import repeat
from operator import xor

import google_crc32c
import numpy as np
from blake3 import blake3

from texstore.descriptors.rgb import luma


def fingerprint(tiles: np.ndarray, divided: bool, is_rgb: bool) -> int:
    """Of a piece's tiles. Summed over an image's pieces, it is the image's content.

    Folds follow its order. So it is that of the luma, and colour changes only its lower half.
    """
    tiles = np.ascontiguousarray(tiles)
    grey = luma(tiles) if is_rgb else tiles
    if divided:  # how depends on the file's blocks, so only a sum over single tiles will do
        tints = map(_tint, tiles, grey) if is_rgb else repeat(0)
        return sum(map(xor, map(google_crc32c.value, grey), tints))
    hasher = blake3(b"%d %d" % grey.shape[2:])
    hasher.update(grey.reshape(-1).view(np.uint8).data)
    return int.from_bytes(hasher.digest(8), "little") ^ (_tint(tiles, grey) if is_rgb else 0)


def _tint(rgb: np.ndarray, grey: np.ndarray) -> int:
    """32 bits that tell colours of one luma apart. They are 0 for a grey picture that was saved as RGB."""
    return int(google_crc32c.value(rgb) ^ google_crc32c.value(grey.repeat(3, axis=-3)))
