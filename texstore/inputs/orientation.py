"""Turning an image upright, as a viewer shows it, without decoding more than the window asked for."""

from texstore.inputs.stored import Picture, Stored, Window

# For each EXIF orientation: reverse the stored rows? reverse the stored columns? then swap the axes?
_TURNS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def upright(image: Stored, sides: tuple[int, int]) -> tuple[int, int]:
    """A stored height and width, as they are once the image is upright."""
    return (sides[1], sides[0]) if 5 <= image.orientation <= 8 else sides


def decode_upright(image: Stored, window: Window) -> Picture:
    if image.orientation not in _TURNS:
        return image.decode(*window)
    flip_rows, flip_columns, swap = _TURNS[image.orientation]
    rows, columns = window[::-1] if swap else window
    pixels, valid = image.decode(
        _mirrored(rows, image.height) if flip_rows else rows,
        _mirrored(columns, image.width) if flip_columns else columns,
    )
    flips = (..., slice(None, None, -1 if flip_rows else 1), slice(None, None, -1 if flip_columns else 1))
    axes = (-1, -2) if swap else (-1, -1)
    return Picture(pixels[flips].swapaxes(*axes), None if valid is None else valid[flips].swapaxes(*axes))


def _mirrored(span: slice, length: int) -> slice:
    return slice(length - span.stop, length - span.start)
