"""Parts of arrays on their way to a task, in a form whose lazy pixels Dask computes."""

from collections.abc import Iterator, Sequence
from typing import Any

from texstore.ingest.cutting.filling import reading_to_cut
from texstore.inputs import History, Picture, Stack
from texstore.storage.rule import Rule

Crop = tuple[Any, Any, bool, History]
"""The same rows and columns of some images: what `Stack` calls pixels, valid, is_colour and history."""


def crop_of(stack: Stack, slices: Any) -> Crop:
    valid = None if stack.valid is None else stack.valid[slices]
    return stack.pixels[slices], valid, stack.is_colour, stack.history


def pictures_of(crop: Crop, rule: Rule) -> Iterator[Picture]:
    pixels, valid, is_colour, history = crop
    return Stack(pixels, valid, is_colour=is_colour, history=history).pictures(reading_to_cut(rule))


def one_for_each(given: Any, arrays: Sequence[Any]) -> list[Any]:
    """The masks or label images of arrays: from a list, a stack beside single images, or one for all."""
    if isinstance(given, list | tuple):
        return list(given)
    shape: tuple[int, ...] = getattr(given, "shape", ())
    is_stack = len(shape) == 3 and shape[0] == len(arrays) > 1
    if is_stack and not all(_is_stack_for(shape, getattr(each, "shape", ())) for each in arrays):
        return list(given)
    return [given] * len(arrays)


def _is_stack_for(masks: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Whether an array has an image for each of the masks, with any channels last or before `y`."""
    return masks in (shape[:3], shape[:1] + shape[2:])
