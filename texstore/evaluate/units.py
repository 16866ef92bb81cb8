"""Units: the sets of tiles that a split must keep on one side."""

import math

import numpy as np
import pandas as pd

from texstore.errors import listing
from texstore.evaluate.samples import Samples


def twins(samples: Samples) -> np.ndarray:
    """A number for each tile, shared by the tiles at the same place in identical images."""
    return _runs(*(samples.column(name) for name in ("content", "y", "x")))


def images(samples: Samples) -> np.ndarray:
    """A number for each tile, shared by the tiles of identical images."""
    return _runs(samples.column("content"))


def groups(samples: Samples) -> np.ndarray:
    """A number for each tile, shared by a group and by every group that holds a copy of one of its images."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    image, names = images(samples), samples.features["group"].values
    named = (names != "")[samples.index]
    group = pd.factorize(names)[0][samples.index[named]] + image[-1] + 1
    nodes = group.max(initial=image[-1]) + 1
    links = coo_array((np.ones(len(group), bool), (image[named], group)), shape=(nodes, nodes))
    return pd.factorize(connected_components(links, directed=False)[1][image])[0]


def grouped_units(samples: Samples, regions: int) -> tuple[Samples, np.ndarray, list[str]]:
    """The tiles that a grouped split can use, their units, and notes.

    A class with a single group has nothing to test on, unless that group is one image that can be cut up.
    """
    unit = groups(samples)
    lone = (units_per_class(samples, unit) == 1)[samples.codes]
    cut: set[str] = set()
    for whole in np.unique(unit[lone]):
        tiles = np.flatnonzero(unit == whole)
        region = _regions(samples, tiles, regions)
        if region.max() > 0:
            unit[tiles] = np.where(region < 0, -1, region + unit.max() + 1)
            cut.update(samples.classes[np.unique(samples.codes[tiles])])
    notes = _region_notes(sorted(cut), straddling=int((unit < 0).sum()))
    samples, unit = samples.where(unit >= 0), unit[unit >= 0]
    return *_without_lone_classes(samples, unit, "group", notes), notes


def random_units(samples: Samples) -> tuple[Samples, np.ndarray, list[str]]:
    """The tiles that a random split can use, their units, and notes."""
    notes: list[str] = []
    return *_without_lone_classes(samples, twins(samples), "distinct tile", notes), notes


def units_per_class(samples: Samples, unit: np.ndarray) -> np.ndarray:
    classes = len(samples.classes)
    return np.bincount(pd.unique(unit * classes + samples.codes) % classes, minlength=classes)


def _runs(*columns: np.ndarray) -> np.ndarray:
    """Numbers for the runs of equal rows in sorted columns."""
    changes = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.concatenate([[0], changes.cumsum()])


def _without_lone_classes(
    samples: Samples, unit: np.ndarray, noun: str, notes: list[str]
) -> tuple[Samples, np.ndarray]:
    lone = units_per_class(samples, unit) < 2
    reason = f"A class with one {noun} cannot be both trained and tested: {listing(samples.classes[lone])}."
    if lone.any():
        notes.append(f"{reason} Those {lone[samples.codes].sum():,} tiles were left out.")
    advice = "Add images or groups to each class, or cut large images into tiles when you ingest them."
    keep = ~lone[samples.codes]
    return samples.where(keep).require_two_classes(f"{reason} {advice}"), pd.factorize(unit[keep])[0]


def _regions(samples: Samples, tiles: np.ndarray, wanted: int) -> np.ndarray:
    """For the tiles of one image, the cell of a grid that each lies in, or -1 if it lies in several."""
    content, y, x, height, width = (
        samples.features[name].values[samples.index[tiles]]
        for name in ("content", "y", "x", "height", "width")
    )
    if content[0] != content[-1]:
        return np.zeros(len(tiles), int)
    tops, lefts = _disjoint_starts(y, height.max()), _disjoint_starts(x, width.max())
    side = math.ceil(math.sqrt(wanted))
    rows = min(len(tops), max(side, math.ceil(wanted / len(lefts))))
    columns = min(len(lefts), max(side, math.ceil(wanted / rows)))
    row, column = _bands(y, height, tops, rows), _bands(x, width, lefts, columns)
    return np.where((row < 0) | (column < 0), -1, row * columns + column)


def _disjoint_starts(starts: np.ndarray, size: int) -> np.ndarray:
    """As many of the starts as can be chosen with no two tiles overlapping."""
    chosen: list[int] = []
    for start in np.unique(starts):
        if not chosen or start >= chosen[-1] + size:
            chosen.append(start)
    return np.array(chosen)


def _bands(starts: np.ndarray, sizes: np.ndarray, cuts: np.ndarray, count: int) -> np.ndarray:
    edges = cuts[np.arange(count) * len(cuts) // count]
    first, last = (np.searchsorted(edges, pixel, side="right") - 1 for pixel in (starts, starts + sizes - 1))
    return np.where(first == last, first, -1)


def _region_notes(classes: list[str], straddling: int) -> list[str]:
    notes = []
    if classes:
        notes.append(
            f"Classes with only one image were split into regions that share no pixel: {listing(classes)}. "
            "Their scores say nothing about other images."
        )
    if straddling:
        notes.append(f"Left out {straddling:,} overlapping tiles that cross the border of a region.")
    return notes
