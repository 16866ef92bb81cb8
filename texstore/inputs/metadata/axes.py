"""Telling an array's axes apart: by their names, and where those say nothing, by their order."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from texstore.errors import InputError, UsageError

# Where two axes have such names, as height and lat do in a model of the air, the earlier name wins.
_ROWS = ("y", "lat", "latitude", "northing", "row", "rows", "height")
_COLUMNS = ("x", "lon", "longitude", "easting", "col", "cols", "column", "columns", "width")
_CHANNELS = ("channel", "channels", "band", "bands", "c", "rgb", "colour", "color", "wavelength")
_IMAGES = ("tile", "image", "page", "frame", "time", "t")

_MOST_BANDS = 16  # a last axis up to this long looks like channels, if it is the shortest


class Axes(NamedTuple):
    image: list[int]  # [y, x] or [channel, y, x]
    others: list[int]  # these run over images


def find_axes(names: Sequence[Hashable], shape: Sequence[int]) -> Axes:
    """The axes of an array in a file, which has no `channel_axis` and no agreed order to fall back on."""
    channel = _named_channel(names)
    if axes := _by_name(names, channel):
        return axes
    plane = [axis for axis, length in enumerate(shape) if axis not in channel and length > 1]
    if len(plane) != 2:
        raise InputError(
            f"its shape is {tuple(shape)}, and its axes' names do not say which are the image's. "
            "Name them y, x and channel."
        )
    return _axes(len(shape), channel + plane)


def array_axes(names: Sequence[Hashable], shape: tuple[int, ...], channel_axis: int | str | None) -> Axes:
    """The axes of an array in memory. Without `names`, an image is (y, x) and a stack is (tile, y, x)."""
    if len(shape) == 2 and not names and channel_axis is None:
        return Axes([0, 1], [])
    channel = _named_channel(names) if channel_axis is None else [_position(channel_axis, names, shape)]
    if names and (axes := _by_name(names, channel)):
        return axes
    rest = [axis for axis in range(len(shape)) if axis not in channel]
    if len(rest) not in (2, 3):
        raise _misfit(shape, channel_axis)
    if len(rest) == 3 and not channel and _looks_like_channels(*shape):
        raise UsageError(
            f"The shape {shape} looks like one image with {shape[2]} channels. Pass `channel_axis=-1`, and "
            "where several images are wanted, a list of them. If it is a stack of narrow tiles, give it an "
            "axis of channels: stack[..., None]."
        )
    return Axes(channel + rest[-2:], rest[:-2])


def names_plane(names: Sequence[Hashable]) -> bool:
    """Whether these names say which axis is y and which is x."""
    words = {str(name).lower() for name in names}
    return not (words.isdisjoint(_ROWS) or words.isdisjoint(_COLUMNS))


def spare_axis(images: Any, axis: int | None, stacked: bool) -> int | None:
    """`channel_axis` for `images`, from where one image has its channels unless its names say otherwise."""
    names = getattr(images, "dims", ())
    if axis is None or _named_channel(names):
        return None
    axis += stacked and axis >= 0
    is_in_plane = -len(names) <= axis < len(names) and str(names[axis]).lower() in _ROWS + _COLUMNS
    return None if is_in_plane else axis


def _by_name(names: Sequence[Hashable], channel: list[int]) -> Axes | None:
    words = {axis: str(name).lower() for axis, name in enumerate(names) if axis not in channel}
    named = _first(_ROWS, words) + _first(_COLUMNS, words)
    unexplained = [axis for axis, word in words.items() if word not in _IMAGES]
    plane = next((axes for axes in (named, list(words), unexplained) if len(axes) == 2), None)
    return None if plane is None else _axes(len(names), channel + plane)


def _named_channel(names: Sequence[Hashable]) -> list[int]:
    if len(names) < 3:
        return []
    return _first(_CHANNELS, {axis: str(name).lower() for axis, name in enumerate(names)})


def _first(known: Sequence[str], words: dict[int, str]) -> list[int]:
    return [axis for name in known for axis, word in words.items() if word == name][:1]


def _axes(count: int, image: list[int]) -> Axes:
    return Axes(image, [axis for axis in range(count) if axis not in image])


def _position(channel_axis: Any, names: Sequence[Hashable], shape: tuple[int, ...]) -> int:
    if channel_axis in names:
        return names.index(channel_axis)
    if not hasattr(channel_axis, "__index__"):
        raise UsageError(
            f"`channel_axis=` must be a number or a dimension of the image, not {channel_axis!r}."
        )
    if not -len(shape) <= channel_axis < len(shape):
        raise _misfit(shape, channel_axis)
    return int(channel_axis) % len(shape)


def _misfit(shape: tuple[int, ...], channel_axis: int | str | None) -> UsageError:
    return UsageError(
        f"The shape {shape} does not fit `channel_axis={channel_axis!r}`. An image is (y, x) and a stack is "
        "(tile, y, x); `channel_axis=` names one more axis, of colours or bands."
    )


def _looks_like_channels(first: int, second: int, last: int) -> bool:
    return last != second and (last <= 4 or last <= min(_MOST_BANDS, first, second))
