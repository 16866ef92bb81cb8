"""The connected areas of a plane of classes that is too large to hold."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from texstore.inputs.images import Crop
from texstore.inputs.outlines.base import between, overlap, shape_of, within
from texstore.inputs.outlines.runs import extents_in, joined
from texstore.inputs.outlines.votes import Pair
from texstore.inputs.recent import Recent

_CROPS_HELD = 4


class Patchwork:
    """A plane that is made a crop at a time, of which the last few are held."""

    def __init__(self, size: Pair, crop_size: Pair, make: Callable[[Crop], np.ndarray]) -> None:
        self.size, self.crop_size, self._make = size, crop_size, make
        self._held = Recent[np.ndarray](_CROPS_HELD)

    def crops(self, touching: Crop | None = None) -> list[Crop]:
        touching = touching or between((0, 0), self.size)
        rows, columns = (
            [slice(at, min(at + step, side)) for at in range(span.start // step * step, span.stop, step)]
            for span, step, side in zip(touching, self.crop_size, self.size, strict=True)
        )
        return [*product(rows, columns)]

    def __getitem__(self, crop: Crop) -> np.ndarray:
        whole = None
        for made in self.crops(crop):
            shared = overlap(made, crop) or made
            part = self._held.get(_corner(made), partial(self._make, made))[within(shared, made)]
            if shared == crop:
                return part
            whole = np.empty(shape_of(crop), part.dtype) if whole is None else whole
            whole[within(shared, crop)] = part
        return np.asarray(whole)


class ConnectedAreas:
    """Pixels of one value that touch, even at a corner, are an area. The value 0 makes none.

    Areas are numbered from 1 by where they start, so the size of the crops changes nothing.
    """

    def __init__(self, plane: Patchwork) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        self._plane = plane
        self._offsets: dict[Pair, int] = {}  # what a crop's own numbers are raised by
        self._bounds: dict[Pair, Crop] = {}  # of the areas in each crop that has any
        parts, values, links, count = [], [np.zeros(1, np.int64)], [], 0
        above, below = np.zeros((2, plane.size[1]), np.int64)
        for crop in plane.crops():
            (rows, columns), (top, left) = crop, _corner(crop)
            if not left:
                above, below, beside = below, np.zeros_like(below), np.zeros(rows.stop - top, np.int64)
            self._offsets[top, left] = count
            numbers = self._parts(crop)
            parts.append(part := extents_in(numbers, top, left))
            values.append(plane[crop][*(part.firsts - (top, left)).T].astype(np.int64))
            if len(part.numbers):
                self._bounds[top, left] = between(part.boxes[:, :2].min(0), part.boxes[:, 2:].max(0))
            links += [_touching(numbers[0], above, left), _touching(numbers[:, 0], beside, 0)]
            below[columns], beside, count = numbers[-1], numbers[:, -1].copy(), count + len(part.numbers)
        value, (one, other) = np.concatenate(values), np.concatenate(links, axis=1)
        same = value[one] == value[other]
        graph = coo_array((np.ones(same.sum(), bool), (one[same], other[same])), (count + 1, count + 1))
        whole = connected_components(graph, directed=False)[1]
        extents = joined([part._replace(numbers=whole[part.numbers]) for part in parts])
        order = np.lexsort(extents.firsts.T[::-1])
        renumbered = np.zeros(count + 1, np.int64)
        renumbered[extents.numbers[order]] = np.arange(1, len(order) + 1)
        self._area_of_part = renumbered[whole]
        self.boxes, self.areas = extents.boxes[order], extents.areas[order]
        self.values = value[np.unique(self._area_of_part, return_index=True)[1][1:]]
        self.numbers = Patchwork(plane.size, plane.crop_size, self._numbers)

    def marked(self, crop: Crop) -> Crop | None:
        """A part of a crop outside which it has no area."""
        near = (self._bounds.get(_corner(made)) for made in self._plane.crops(crop))
        if not (parts := [part for bounds in near if bounds and (part := overlap(bounds, crop))]):
            return None
        stops = [(rows.stop, columns.stop) for rows, columns in parts]
        return between(np.min([*map(_corner, parts)], axis=0), np.max(stops, axis=0))

    def _numbers(self, crop: Crop) -> np.ndarray:
        if _corner(crop) not in self._bounds:
            return np.zeros(shape_of(crop), np.int64)
        return np.asarray(self._area_of_part[self._parts(crop)])

    def _parts(self, crop: Crop) -> np.ndarray:
        """The areas of one crop alone, with numbers that no other crop has."""
        from skimage.measure import label

        numbers = np.asarray(label(self._plane[crop], connectivity=2), np.int64)
        return np.asarray(np.add(numbers, self._offsets[_corner(crop)], out=numbers, where=numbers > 0))


def _corner(crop: Crop) -> Pair:
    return crop[0].start, crop[1].start


def _touching(edge: np.ndarray, neighbours: np.ndarray, start: int) -> np.ndarray:
    """The pairs of parts that meet across a crop's edge, which lies along `neighbours` from `start`."""
    padded = np.pad(neighbours, 1)
    pairs = np.hstack([[edge, padded[start + shift :][: len(edge)]] for shift in range(3)])
    return np.asarray(np.unique(pairs[:, pairs.all(axis=0)], axis=1))
