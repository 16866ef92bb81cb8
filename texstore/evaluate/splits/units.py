"""Units: the sets of tiles that a split must keep on one side.

Every array here has an entry for each stretch of the samples, unless it says otherwise.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import counted, listing
from texstore.evaluate.samples import Samples, coordinate, portions, tally
from texstore.evaluate.splits.revisits import revisited
from texstore.views.codes import counting_type, numbered

ALIKE = 0.5
"""Images whose signatures correlate above this are look-alikes."""

# A correlation, and the largest share of a class's groups that its look-alikes may join into one. A set that
# is larger is searched again at the next, for the few true repeats that a fixture or a chain may hide.
_JOINING = ((ALIKE, 0.75), (0.7, 0.1), (0.9, 0.1))

Finder = Callable[[np.ndarray, float], np.ndarray]
"""As `lookalikes.search.find`: from a tile of each of some images and a correlation, to a set for each."""


class Units(NamedTuple):
    samples: Samples  # the tiles that the split can use
    unit: np.ndarray
    notes: list[str]
    attrs: dict[str, int]  # for the result: counts of pages and look-alikes


def twins(singles: Samples) -> np.ndarray:
    """A number for each single tile, shared by the tiles at the same place in identical images."""
    is_new = np.zeros(len(singles.starts), bool)
    for portion in portions(len(is_new) - 1):
        tiles = singles.starts[portion.start : portion.stop + 1]
        content = singles.pieces.column("content")[singles.pieces.holding(tiles)]
        is_new[1:][portion] = _changes(content, *(coordinate(singles.features, name, tiles) for name in "yx"))
    return _counted(is_new)


def images(samples: Samples) -> np.ndarray:
    """A number for each stretch, shared by those of identical images."""
    return _runs(samples.column("content"))


def groups(samples: Samples) -> np.ndarray:
    """A number for each stretch, shared by a group and by every group with a copy of one of its images."""
    return _merged(_copies(samples), samples.column("group"))


def divided(samples: Samples, name: str = "group") -> np.ndarray:
    """For each stretch, whether its image or a copy has several values of a column, as polygons give it."""
    values = samples.column(name)
    values = values.codes if isinstance(values, pd.Categorical) else values
    if not (_changes(values) & ~_changes(samples.column("content"))).any():
        return np.zeros(len(values), bool)
    image = images(samples)
    return np.isin(image, image[crossing(numbered(samples.column("source")), values)])


def _copies(samples: Samples) -> np.ndarray:
    """As `images`, but the stretches of a divided image share a number only if they start at one place."""
    if not (is_divided := divided(samples)).any():
        return images(samples)
    y, x = (coordinate(samples.features, name, samples.starts) * is_divided for name in "yx")
    return _runs(samples.column("content"), y, x)


def pages(samples: Samples) -> np.ndarray:
    """Each stretch's page, from 1, if its group is its file and that has several; otherwise 0."""
    return np.asarray(samples.column("stacked"))


def components(count: int, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, shared by all that links from `these` to `those` connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(these), bool), (these, those)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def grouped_units(samples: Samples, regions: int, finder: Finder | None) -> Units:
    """Groups, joined by copies, by look-alikes, and by a polygon that lies over several scenes.

    A class with a single group has nothing to test on, unless that group is one file that can be cut up:
    into about `regions` runs of pages, or regions of its image.
    """
    notes: list[str] = []
    unit, joined = _with_stacks_cut(samples, regions, notes)
    attrs = {"joined_pages": joined}
    these, those = revisited(samples)
    if len(these):
        unit = _in_order(components(unit.max() + 1, unit[these], unit[those])[unit])
    if divided(samples).any() and images(samples)[-1] > 0:
        notes.append(
            "Each polygon or group stays on one side, but one image has tiles on both. For a score on new "
            'images, use `split="image"`.'
        )
    if finder:
        unit, joined, apart = _with_look_alikes(samples, unit, finder, notes)
        attrs |= {"joined_look_alikes": joined, "unjoined_look_alikes": apart}
    return Units(*_with_images_cut(samples, unit, regions, notes), notes, attrs)


def image_units(samples: Samples, regions: int) -> Units:
    """Images, joined only by copies and by the groups that they were given."""
    notes: list[str] = []
    group = np.where(pages(samples) > 0, -1, samples.column("group"))
    return Units(*_with_images_cut(samples, _merged(images(samples), group), regions, notes), notes, {})


def random_units(samples: Samples) -> Units:
    """Single tiles, joined only by copies."""
    notes: list[str] = []
    singles = samples.singly()
    usable, unit = _without_lone_classes(singles, twins(singles), "distinct tile", notes)
    return Units(usable, unit if usable is singles else _runs(unit), notes, {})


def look_alikes(samples: Samples, among: np.ndarray, finder: Finder, correlation: float) -> np.ndarray:
    """A number for each stretch, shared by look-alikes among the chosen ones' images; -1 if it has none."""
    image = images(samples)
    first = np.diff(image[among], prepend=-1) > 0
    chosen, sets = image[among][first], np.full(image[-1] + 1, -1, image.dtype)
    if len(chosen) > 1:
        found = finder(samples.starts[among][first], correlation)
        sets[chosen] = np.where(np.bincount(found)[found] > 1, found, -1)
    return np.asarray(sets[image])


def crossing(unit: np.ndarray, side: np.ndarray) -> np.ndarray:
    """For each stretch, whether its unit lies on several sides."""
    one_side = np.empty(unit.max() + 1, side.dtype)
    one_side[unit] = side
    crosses = np.zeros(len(one_side), bool)
    crosses[unit[one_side[unit] != side]] = True
    return np.asarray(crosses[unit])


def units_per_class(samples: Samples, unit: np.ndarray) -> np.ndarray:
    classes, one_code = len(samples.classes), np.full(unit.max() + 1, -1, samples.codes.dtype)
    one_code[unit] = samples.codes
    mixed = one_code[unit] != samples.codes  # rare, and only these need a table of pairs
    others = pd.unique(unit[mixed].astype(np.int64) * classes + samples.codes[mixed]) % classes
    return np.bincount(others, minlength=classes) + tally(one_code, one_code >= 0, classes)


def _merged(unit: np.ndarray, link: np.ndarray) -> np.ndarray:
    """The units, joined wherever their stretches share a link other than -1."""
    one_unit = np.empty(link.max() + 2, unit.dtype)
    one_unit[link] = unit
    if (joins := (one_unit[link] != unit) & (link >= 0)).any():
        unit = components(unit.max() + 1, unit[joins], one_unit[link[joins]])[unit]
    return _in_order(unit)


def _in_order(unit: np.ndarray) -> np.ndarray:
    """The same units, numbered from 0 as they first appear."""
    stretches = np.arange(len(unit), dtype=counting_type(len(unit)))
    first = np.full(unit.max() + 1, len(unit), stretches.dtype)
    np.minimum.at(first, unit, stretches)
    first = first[unit]
    return np.asarray(_counted(first == stretches)[first] - 1)


def _in_lone_class(samples: Samples, unit: np.ndarray) -> np.ndarray:
    return np.asarray((units_per_class(samples, unit) == 1)[samples.codes])


def _with_stacks_cut(samples: Samples, runs: int, notes: list[str]) -> tuple[np.ndarray, int]:
    """The groups, with each file that is a whole class cut into runs of pages; and the pages left joined."""
    image, group, page = _copies(samples), samples.column("group"), pages(samples)
    unit = _merged(image, group)
    cut = _in_lone_class(samples, unit) & (page > 0)
    if joined := samples.count_images((page > 0) & ~cut):
        notes.append(f"Kept {counted(joined, 'page')} on one side with the other pages of the same file.")
    if not cut.any():
        return unit, joined
    for file in np.unique(group[cut]):
        own = np.flatnonzero(cut & (group == file))
        rank = np.unique(page[own], return_inverse=True)[1]
        group[own] = group.max() + 1 + rank * runs // (rank.max() + 1)
    unit = _merged(image, group)
    if (cut := cut & ~_in_lone_class(samples, unit)).any():  # another class may hold its pages together
        notes.append(
            "Classes with only one file were split into runs of neighbouring pages: "
            f"{listing(_classes_of(samples, cut))}. Their scores say nothing about other files."
        )
    return unit, joined


def _with_look_alikes(
    samples: Samples, unit: np.ndarray, finder: Finder, notes: list[str]
) -> tuple[np.ndarray, int, int]:
    """The units, joined by look-alikes; how many images that joined, and how many were left apart."""
    link, swallowed = np.full(len(unit), -1), np.zeros(len(unit), bool)
    undecided = ~_in_lone_class(samples, unit) & ~divided(samples)
    for correlation, most in _JOINING:
        if not undecided.any():
            break
        sets = _spanning(look_alikes(samples, undecided, finder, correlation), unit)
        undecided = _holds_over(most, samples, unit, sets)
        link = np.where((sets >= 0) & ~undecided, sets + link.max() + 1, link)
        swallowed |= undecided
    image, swallowed = images(samples), swallowed & (link < 0)
    joined, apart = (len(pd.unique(image[chosen])) for chosen in (link >= 0, swallowed))
    if joined:
        notes.append(
            f"Joined {joined:,} look-alike images into {counted(len(pd.unique(link[link >= 0])), 'set')}, "
            "and kept each set on one side."
        )
    if apart:
        notes.append(
            f"Left {counted(apart, 'look-alike image')} apart, since joined they would swallow a class, as "
            f"parts in a fixture do: in {listing(_classes_of(samples, swallowed))}. If they show the same "
            "object, the scores are flattered: give each object a group."
        )
    return _merged(unit, link), joined, apart


def _spanning(sets: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The sets, with -1 for those that lie within one unit and so join nothing."""
    return np.where((sets >= 0) & crossing(sets + 1, unit), sets, -1)


def _holds_over(share: float, samples: Samples, unit: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each stretch, whether it has a set that would join several of a class's units, over this share."""
    merged = _merged(unit, sets)
    grown = np.isin(merged, merged[sets >= 0])
    columns = {"merged": merged[grown], "code": samples.codes[grown], "unit": unit[grown]}
    table = pd.DataFrame(columns).drop_duplicates()
    held = table.groupby(["merged", "code"])["unit"].transform("size").to_numpy()
    most = np.maximum(share * units_per_class(samples, unit), 1)[table["code"]]
    return np.asarray((sets >= 0) & np.isin(merged, table["merged"][held > most]))


def _with_images_cut(
    samples: Samples, unit: np.ndarray, regions: int, notes: list[str]
) -> tuple[Samples, np.ndarray]:
    """The usable tiles and their units, with each class that has only one image cut into regions.

    The tiles of that image's other classes stay one unit. What outlines have labelled is never cut, so that
    a polygon stays on one side.
    """
    cut: set[str] = set()
    region = np.zeros(samples.pieces.tiles, np.min_scalar_type(-4 * regions))  # on the `tile` dimension
    may_be_cut = _in_lone_class(samples, unit) & ~divided(samples) & (not samples.pieces.are_annotated)
    for whole in np.unique(unit[may_be_cut]):
        own = samples.subset(unit == whole)
        if images(own)[-1] > 0:
            continue
        tiles = own.positions()
        if (cells := _regions(samples.features, tiles, regions)).max() > 0:
            lone = may_be_cut & (unit == whole)
            region[tiles] = np.where(np.isin(tiles, samples.subset(lone).positions()), cells, cells.max() + 1)
            cut.update(_classes_of(samples, lone))
    if cut:
        order, starts, samples = np.argsort(samples.starts), np.sort(samples.starts), samples.cut(region)
        cell, unit = region[samples.starts], unit[order[starts.searchsorted(samples.starts, "right") - 1]]
        cells = unit.astype(np.int64) * (int(cell.max()) + 1) + cell
        unit = np.where(cell < 0, -1, numbered(cells))
    straddling, lone_notes = samples.count(unit < 0), list[str]()
    samples, unit = _without_lone_classes(samples.where(unit >= 0), unit[unit >= 0], "group", lone_notes)
    notes += _region_notes(sorted(cut.intersection(samples.classes)), straddling) + lone_notes
    return samples, _in_order(unit)


def _classes_of(samples: Samples, chosen: np.ndarray) -> np.ndarray:
    return np.asarray(samples.classes[np.unique(samples.codes[chosen])])


def _runs(*columns: np.ndarray) -> np.ndarray:
    """Numbers for the runs of equal rows in sorted columns."""
    return _counted(np.concatenate([[False], _changes(*columns)]))


def _changes(*columns: np.ndarray) -> np.ndarray:
    """For each row but the first, whether it differs from the one before."""
    return np.asarray(np.any([column[1:] != column[:-1] for column in columns], axis=0))


def _counted(flags: np.ndarray) -> np.ndarray:
    """How many are set up to each. In place, since `cumsum` would hold a widened copy too."""
    counts = flags.astype(counting_type(len(flags)))
    return np.cumsum(counts, dtype=counts.dtype, out=counts)


def _without_lone_classes(
    samples: Samples, unit: np.ndarray, noun: str, notes: list[str]
) -> tuple[Samples, np.ndarray]:
    lone = units_per_class(samples, unit) < 2
    reason = f"A class with one {noun} cannot be both trained and tested: {listing(samples.classes[lone])}."
    if lone.any():
        keep = ~lone[samples.codes]
        notes.append(f"{reason} Those {samples.count(~keep):,} tiles were left out.")
        samples, unit = samples.where(keep), unit[keep]
    advice = "Add images or groups to each class, or cut large images into tiles when you ingest them."
    if samples.pieces.are_annotated:
        advice = 'Each class needs two polygons; with `split="image"`, polygons in two images.'
    return samples.require_two_classes(f"{reason} {advice}"), unit


def _regions(features: xr.Dataset, tiles: np.ndarray, wanted: int) -> np.ndarray:
    """For the tiles of one image, the cell of a grid that each lies in, or -1 if it lies in several."""
    y, x, height, width = (coordinate(features, name, tiles) for name in ("y", "x", "height", "width"))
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
