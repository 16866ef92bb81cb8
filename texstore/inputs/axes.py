"""Telling an array's axes apart by their names, never by their lengths."""

from collections.abc import Hashable, Sequence

from texstore.errors import InputError

_ROWS = {"y", "lat", "latitude", "northing", "row", "rows", "height"}
_COLUMNS = {"x", "lon", "longitude", "easting", "col", "cols", "column", "columns", "width"}
CHANNEL_NAMES = {"c", "channel", "channels", "band", "bands", "rgb", "colour", "color", "wavelength"}


def find_axes(names: Sequence[Hashable], shape: Sequence[int]) -> tuple[list[int], list[int]]:
    """The axes of one image, as [y, x] or [channel, y, x], and the rest."""
    words = [str(name).lower() for name in names]
    channel = [axis for axis, word in enumerate(words) if word in CHANNEL_NAMES][:1]
    plane = [axis for known in (_ROWS, _COLUMNS) for axis, word in enumerate(words) if word in known]
    if len(plane) != 2:
        plane = [axis for axis in range(len(shape)) if axis not in channel]
    if len(plane) != 2:
        plane = [axis for axis in plane if shape[axis] > 1]
    if len(plane) != 2:
        raise InputError(
            f"its shape is {tuple(shape)}, and its axes' names do not say which are the image's. "
            "Name them y, x and channel."
        )
    return channel + plane, [axis for axis in range(len(shape)) if axis not in channel + plane]
