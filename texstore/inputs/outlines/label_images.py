"""Outlines from an image whose values number objects or name classes."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.files import printable
from texstore.inputs.images import Crop, Page, Stored, decode_upright, require_placed_alike, upright
from texstore.inputs.outlines.base import Areas, Outlines, between, crops_of, region_table, shape_of, within
from texstore.inputs.outlines.connection import ConnectedAreas, Patchwork
from texstore.inputs.outlines.runs import extents_in, joined
from texstore.inputs.outlines.votes import Pair
from texstore.inputs.pixels.conversion import stored_samples
from texstore.inputs.reader.opened import Openable, opened_images

CROP_SIDE = 2048
_FEWEST_ROWS = 64
_ZERO = np.iinfo(np.int64).min  # stands for a 0 that is a class, since 0 stands for none
_WHITE = 0xFFFFFF
AREA_NAME = re.compile(r"^[^-]+-")
"""A connected area of a plain mask is named by the mask's value and its own number, as in 255-3."""


class LabelImage(Outlines):
    """As regions, each value but 0 is an object. As classes, each connected area of a value is a group."""

    def __init__(
        self,
        name: str,
        size: Pair,
        crop_size: Pair,
        read: Callable[[Crop], np.ndarray],
        is_colour: bool = False,
    ) -> None:
        super().__init__(name, size, crop_size)
        self._values, self._is_colour = Patchwork(size, crop_size, read), is_colour

    @classmethod
    def of_array(cls, values: np.ndarray) -> "LabelImage":
        size = values.shape[0], values.shape[1]
        return cls("the label image", size, size, lambda crop: _whole_numbers(values[crop], None))

    def regions(self) -> pd.DataFrame:
        plane = self._values
        found = joined([extents_in(plane[crop], crop[0].start, crop[1].start) for crop in plane.crops()])
        values, boxes, areas = (column[found.numbers != _ZERO] for column in found[:3])
        names = self._as_text(values)
        is_plain_mask = len(values) == 1 and values[0] in (1, 255, _WHITE)
        if is_plain_mask and len(ours := np.flatnonzero(self._connected.values == values[0])) > 1:
            self._note(f"{self.name} has one value, so each of its connected areas is a region.")
            names = [f"{names[0]}-{area + 1}" for area in ours]
            boxes, areas = self._connected.boxes[ours], self._connected.areas[ours]
        return region_table(names, [""] * len(names), boxes, areas)

    def insides(self, regions: Sequence[str], boxes: Sequence[Crop], crop: Crop) -> list[np.ndarray]:
        if not all(map(str.isdecimal, regions)):
            return super().insides(regions, boxes, crop)
        values = self._values[crop]
        return [values[within(box, crop)] == int(name) for name, box in zip(regions, boxes, strict=True)]

    def _inside(self, region: str, crop: Crop) -> np.ndarray:
        if value := AREA_NAME.match(region):
            return np.asarray(self._connected.numbers[crop] == int(region[value.end() :]))
        return np.asarray(self._values[crop] == (int(region[1:], 16) if self._is_colour else int(region)))

    @cached_property
    def _connected(self) -> ConnectedAreas:
        return ConnectedAreas(self._values)

    def _areas(self) -> Areas:
        values, each = np.unique(self._connected.values, return_inverse=True)
        labels = np.array(self._as_text(values), object)[each]
        return Areas([*map(str, range(1, len(each) + 1))], labels.tolist())

    def _marked(self, crop: Crop) -> Crop | None:
        return self._connected.marked(crop)

    def _area_numbers(self, crop: Crop) -> np.ndarray:
        return self._connected.numbers[crop]

    def _as_text(self, values: np.ndarray) -> list[str]:
        numbers = np.where(values == _ZERO, 0, values).tolist()
        return [f"#{number:06x}" if self._is_colour else str(number) for number in numbers]


def open_label_image(source: Openable, page: Page, index: int) -> LabelImage:
    size = page.height, page.width
    with opened_images(source) as images:
        if 1 < len(images) <= index:
            raise InputError(f"this label image has {len(images)} pages, and its image has more.")
        image = images[index := index if len(images) > 1 else 0]
        stored_size = upright(image, (image.height, image.width))
        _require_usable(image, stored_size, page)
        block = upright(image, image.block or (image.height, image.width))
        limits.check_at_once(*block, image.samples * image.dtype.itemsize, "Save it as a tiled TIFF.")

    def read(crop: Crop) -> np.ndarray:
        with opened_images(source) as images:
            return _values(images[index], crop)

    name = printable(source if isinstance(source, str) else source.location)
    stored, is_colour = _crop_size(block), image.colour == "rgb"
    if stored_size == size and block[0] * block[1] <= CROP_SIDE**2:
        return LabelImage(name, size, stored, read, is_colour)
    # What decodes only at once is held as it is stored, and worked on in crops.
    held = Patchwork(stored_size, stored, read)
    values = held.__getitem__ if stored_size == size else partial(_nearest, held, size)
    return LabelImage(name, size, (CROP_SIDE, CROP_SIDE), values, is_colour)


def _require_usable(image: Stored, size: Pair, page: Page) -> None:
    full_size = page.full_size if all(page.full_size) else (page.height, page.width)
    if size not in (full_size, (page.height, page.width)):
        raise InputError(
            f"this label image is {size[0]} × {size[1]} pixels, and its image is {full_size[0]} × "
            f"{full_size[1]}. Give each image a label image of its own size."
        )
    if image.lossy:
        raise InputError("its compression has changed the labels' values. Save them as PNG or lossless TIFF.")
    channels = image.samples - (image.alpha is not None)
    if channels > 1 and not (image.colour == "rgb" and image.dtype == np.uint8):
        raise InputError(f"a label image has one channel or 8-bit colours, and this has {channels} channels.")
    if page.position.transform and image.orientation == 1:
        scale = np.tile([page.width / size[1], page.height / size[0], 1], 2)
        here = page.position._replace(transform=tuple(page.position.transform * scale))
        require_placed_alike(here, image.position(), size, "label image")


def _crop_size(block: Pair) -> Pair:
    """Whole blocks, so that none is decoded twice."""
    columns = block[1] * max(CROP_SIDE // block[1], 1)
    rows = min(max(CROP_SIDE**2 // columns, _FEWEST_ROWS), 4 * CROP_SIDE)
    return block[0] * max(rows // block[0], 1), columns


def _values(image: Stored, crop: Crop) -> np.ndarray:
    """Stored values, a palette's indices or packed colours, with 0 where there is none.

    A stored 0 is none too, unless the file has another value for that.
    """
    samples, valid = stored_samples(decode_upright(image, crop), image)
    if len(samples) == 3:
        red, green, blue = samples.astype(np.int32)
        values = _whole_numbers(red << 16 | green << 8 | blue, valid)
    else:
        values = _whole_numbers(samples[0], valid)
    if not image.nodata:
        return values
    return np.where(values if valid is None else (values != 0) | ~valid, values, np.int64(_ZERO))


def _whole_numbers(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    if valid is not None:
        values = np.where(valid, values, values.dtype.type(0))
    if values.dtype.kind in "iub":
        return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False)
    values = np.where(np.isfinite(values), values, 0)
    if (fractions := values[values != np.rint(values)]).size:
        raise InputError(f"a label image holds whole numbers, and this has {fractions[0]:g}.")
    return values.astype(np.int64)


def _nearest(stored: Patchwork, size: Pair, crop: Crop) -> np.ndarray:
    """A crop of the plane at another size: each pixel takes the value under its centre."""
    rows, columns = (
        (2 * np.arange(span.start, span.stop) + 1) * full // (2 * side)
        for span, full, side in zip(crop, stored.size, size, strict=True)
    )
    values = np.empty(shape_of(crop), np.int64)
    at_once = [max(CROP_SIDE * side // full, 1) for full, side in zip(stored.size, size, strict=True)]
    for part in crops_of(values.shape, at_once):
        down, across = rows[part[0]], columns[part[1]]
        under = stored[between((down[0], across[0]), (down[-1] + 1, across[-1] + 1))]
        values[part] = under[np.ix_(down - down[0], across - across[0])]
    return values
