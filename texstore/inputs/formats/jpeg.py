"""JPEG, whose decoder fills whatever is missing with grey and reports nothing."""

import imagecodecs
import numpy as np
from PIL import Image

from ...errors import InputError

_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"
_FILL = 128
_BAIT = b"".join(b"\xa5" * 16 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
_CUT_SHORT = "the JPEG is cut short. Copy it again, or leave it out."


def decode_jpeg(data: bytes, header: Image.Image) -> np.ndarray:
    scan = _first_scan(data)  # a thumbnail before it has an end of its own
    least_bytes = header.height * header.width // 2048  # well under one bit for each 8 × 8 block
    if data.rfind(_END_OF_IMAGE, scan) < scan + least_bytes:
        raise InputError(_CUT_SHORT)
    if header.mode == "CMYK":
        return np.asarray(header)  # Pillow knows which programs store their inks inverted
    pixels: np.ndarray = imagecodecs.jpeg8_decode(data)
    if pixels.item(-1) == _FILL and not _ends_after_its_pixels(data, scan, pixels):
        raise InputError(_CUT_SHORT)
    return pixels


def _first_scan(data: bytes) -> int:
    position = 2
    while True:
        position = data.index(0xFF, position) + 1
        if data[position] == _START_OF_SCAN:
            return position
        if data[position] not in (0x00, 0xFF):
            position += 1 + int.from_bytes(data[position + 1 : position + 3])


def _ends_after_its_pixels(data: bytes, scan: int, pixels: np.ndarray) -> bool:
    """Tells a truly grey corner from a filled one: only a decoder that ran dry takes up added bytes."""
    end = data.index(_END_OF_IMAGE, scan)
    return np.array_equal(pixels, imagecodecs.jpeg8_decode(data[:end] + _BAIT + data[end:]))
