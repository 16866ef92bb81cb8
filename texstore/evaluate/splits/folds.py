"""Deciding which tiles train and which test."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from texstore.errors import InputError, UsageError, counted, listing
from texstore.evaluate.protocol import Protocol
from texstore.evaluate.samples import Samples, portions, tally, title
from texstore.evaluate.splits import units
from texstore.evaluate.splits.overlaps import Barred, barred_tiles
from texstore.views.codes import counting_type

TRAINS = -1
"""In place of a fold: the tile trains every model and is never tested."""
LEFT_OUT = -2

_ADD_GROUPS = "Add images or groups to each class, or choose another split."
_TOO_MUCH_OVERLAP = (
    "Too many tiles share pixels or ground with tested ones. Use smaller tiles; or, if the images show one "
    "place, the grouped split with a polygon or a group for each field."
)
_HOLD_OUT_REGIONS = 25
_MOST_DEALS = 16  # each sorts its share of the units, and draws the lots of all
_MAGNITUDES = 64  # that a number of tiles can have


class Groups(NamedTuple):
    """The sets of tiles that count as independent evidence."""

    samples: Samples
    numbers: np.ndarray  # for each stretch


class Split(NamedTuple):
    kind: str
    samples: Samples
    folds: list[np.ndarray]  # for each repeat and tile of the data set: its fold, TRAINS or LEFT_OUT
    barred: list[Barred]  # for each repeat
    notes: list[str]
    attrs: dict[str, int]  # as in `Units`
    most_training: int  # the most tiles that train one model
    groups: Groups


def make_split(samples: Samples, protocol: Protocol, finder: units.Finder | None = None) -> Split:
    """Without a `finder`, look-alikes are not looked for."""
    sides = set(samples.column("split").unique()) - {""}
    usable = "train" in sides and bool(sides & {"val", "test"})
    by_default = protocol.split is None and protocol.train is None
    if usable and (by_default or protocol.split == "given"):
        return _given(samples, "test" if "test" in sides else "val", protocol.repeats, finder)
    lack = f"needs labelled train tiles and val or test tiles, and has {listing(sorted(sides)) or 'neither'}"
    if protocol.split == "given":
        raise InputError(
            f"{title(samples.features)} has no split to use: it {lack}. Ingest train/ and test/ folders "
            "or a label table with a split column, or choose the grouped split."
        )
    split = _drawn(samples, protocol, finder)
    if sides and by_default:
        split.notes.append(f"The split column was not used: it {lack}.")
    return split


def _units(samples: Samples, protocol: Protocol, finder: units.Finder | None) -> units.Units:
    if protocol.split == "random":
        return units.random_units(samples)
    regions = protocol.folds if protocol.train is None else _HOLD_OUT_REGIONS
    if protocol.split == "image":
        return units.image_units(samples, regions)
    return units.grouped_units(samples, regions, finder)


def _drawn(stretches: Samples, protocol: Protocol, finder: units.Finder | None) -> Split:
    samples, unit, notes, attrs = _units(stretches, protocol, finder)
    per_class = units.units_per_class(samples, unit)
    strata = _rarest_class(samples, unit, per_class)
    if protocol.train is None:
        count = _fold_count(protocol.folds, per_class, samples.classes, notes)
        magnitudes = _magnitudes(tally(unit, samples.sizes, len(strata)))
        folds = [_deal(strata, magnitudes, count, seed)[unit] for seed in protocol.seeds]
    else:
        folds = [_hold_out(samples, strata, unit, protocol.train, seed)[unit] for seed in protocol.seeds]
    if protocol.split == "random" and _divides_a_group(stretches, samples.spread(folds[0], LEFT_OUT)):
        notes.append("The random split has tiles of an image or group on both sides, which flatters scores.")
    if protocol.split == "image" and (units.pages(samples) > 0).any():
        notes.append("The split by image may have pages of a file on both sides, which flatters scores.")
    # Every release must be able to show a kept result, so the kinds stay three.
    kind = "random" if protocol.split == "random" else "grouped"
    groups = Groups(stretches, units.groups(stretches)) if kind == "random" else Groups(samples, unit)
    return _finish(kind, samples, folds, notes, attrs, groups)


def _divides_a_group(samples: Samples, fold: np.ndarray) -> bool:
    """From the fold of each tile of the data set. A stretch is either left out whole, or not at all."""
    samples = samples.subset(fold[samples.starts] != LEFT_OUT)
    first = fold[samples.starts]
    divides_a_stretch = (samples.spread(first, LEFT_OUT) != fold).any()
    return bool(divides_a_stretch or units.crossing(units.groups(samples), first).any())


def _rarest_class(samples: Samples, unit: np.ndarray, per_class: np.ndarray) -> np.ndarray:
    """The class that each unit is placed for: of those in it, the one that can least spare it."""
    by_rarity = np.argsort(per_class, kind="stable").astype(samples.codes.dtype)
    rarest = np.full(unit.max() + 1, len(per_class) - 1, by_rarity.dtype)
    np.minimum.at(rarest, unit, np.argsort(by_rarity).astype(rarest.dtype)[samples.codes])
    return by_rarity[rarest]


def _fold_count(wanted: int, per_class: np.ndarray, classes: np.ndarray, notes: list[str]) -> int:
    count = min(wanted, int(per_class.min()))
    if count < wanted:
        notes.append(
            f"Used {count} folds, not {wanted}: the class {classes[per_class.argmin()]} "
            f"has only {count} images, groups or regions that can be kept apart."
        )
    return count


def _magnitudes(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([np.frexp(sizes[portion])[1].astype(np.int8) for portion in portions(len(sizes))])


def _deal(strata: np.ndarray, magnitudes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Deal the units out like cards: class by class, large before small, and otherwise by lot.

    A *pile* is the units of one class and magnitude. Many units are dealt in several goes, low lots first.
    """

    def piles(chosen: np.ndarray | slice) -> np.ndarray:
        return (strata[chosen].astype(np.int32) + 1) * _MAGNITUDES - 1 - magnitudes[chosen]

    length, deals = (int(strata.max()) + 1) * _MAGNITUDES, min(len(portions(len(strata))), _MOST_DEALS)
    heights = np.asarray(sum(np.bincount(piles(own), minlength=length) for own in portions(len(strata))))
    dealt, fold = heights.cumsum() - heights, np.empty(len(strata), np.min_scalar_type(-count - 1))
    for deal in range(deals):
        chosen, lots = _lots(len(strata), seed, deal / deals, (deal + 1) / deals)
        chosen = chosen[np.lexsort([lots, piles(chosen)])]
        pile = piles(chosen)
        taken = np.bincount(pile, minlength=length)
        fold[chosen] = ((dealt - taken.cumsum() + taken)[pile] + np.arange(len(chosen))) % count
        dealt += taken
    return fold


def _lots(count: int, seed: int, least: float, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """The units whose lots lie in an interval, and those lots."""
    random, chosen, lots = np.random.default_rng(seed), [], []
    for portion in portions(count):
        drawn = random.random(portion.stop - portion.start)
        own = np.flatnonzero((drawn >= least) & (drawn < limit))
        chosen.append(own + portion.start)
        lots.append(drawn[own])
    return np.concatenate(chosen), np.concatenate(lots)


def _hold_out(samples: Samples, strata: np.ndarray, unit: np.ndarray, train: float, seed: int) -> np.ndarray:
    """Of each class, as many shuffled units train as come nearest to the wanted number of tiles."""
    sizes = tally(unit, samples.sizes * (samples.codes == strata[unit]), len(strata))
    shuffled = np.arange(len(strata), dtype=counting_type(len(strata)))
    np.random.default_rng(seed).shuffle(shuffled)
    fold, shuffled_strata = np.zeros(len(strata), np.int8), strata[shuffled]
    for code, tiles in enumerate(tally(samples.codes, samples.sizes, len(samples.classes)).tolist()):
        if train >= tiles:
            raise UsageError(
                f"`train={train}` leaves nothing to test: {samples.classes[code]} has {tiles:,} tiles."
            )
        members = shuffled[shuffled_strata == code]
        fold[members[: _how_many_train(sizes[members], train)]] = TRAINS
    return fold


def _how_many_train(sizes: np.ndarray, train: float) -> int:
    """At least one of these units, and of several not all. It overwrites `sizes`."""
    if len(sizes) < 2:
        return 1
    totals = np.cumsum(sizes, dtype=sizes.dtype, out=sizes)
    wanted = float(train * np.float64(totals[-1]) if train < 1 else train)
    below = max(int(totals[:-1].searchsorted(totals.dtype.type(math.ceil(wanted)))) - 1, 0)
    return below + int(np.abs(totals[:-1][below : below + 2] - wanted).argmin()) + 1


def _given(samples: Samples, tested: str, repeats: int, finder: units.Finder | None) -> Split:
    side = samples.column("split")
    used = (side == "train") | (side == tested)
    notes = []
    if not used.all():
        notes.append(f"Left out {samples.count(~used):,} tiles whose split is neither train nor {tested}.")
    samples = samples.where(used)
    fold = np.where(side[used] == "train", TRAINS, 0).astype(np.int8)
    groups = Groups(samples, units.groups(samples))
    if (crossing := units.crossing(groups.numbers, fold)).any():
        sources = samples.sources(crossing)
        notes.append(
            f"The given split has a group or a duplicate on both sides, which flatters scores: {sources}."
        )
    attrs = {}
    if finder:
        sets = units.look_alikes(samples, np.ones(len(fold), bool), finder, units.ALIKE)
        tested_alike = (sets >= 0) & units.crossing(sets + 1, fold) & (fold == 0)
        if count := samples.count_images(tested_alike):
            notes.append(
                "The given split has look-alike images on both sides, which flatters scores if they show the "
                f"same object. It tests {count:,} of them: {samples.sources(tested_alike)}."
            )
        attrs = {"tested_look_alikes": count}
    return _finish("given", samples, [fold] * repeats, notes, attrs, groups)


def _finish(
    kind: str,
    samples: Samples,
    folds: list[np.ndarray],
    notes: list[str],
    attrs: dict[str, int],
    groups: Groups,
) -> Split:
    """Check that every fold has something to learn from and something to test."""
    unseen: set[str] = set()
    least_tested = samples.count()
    by_tile = [samples.spread(fold, LEFT_OUT) for fold in folds]
    barred: list[Barred] = [[] for _ in folds]
    if kind != "random":
        barred = barred_tiles(samples, by_tile, _cut_between_classes(samples, groups.numbers))
    if any(barred):
        count = len(np.unique(np.concatenate([*chain(*barred)])))
        attrs = attrs | {"barred_tiles": count}
        notes.append(f"Kept {counted(count, 'tile')} from training wherever they overlap a tested one.")
    for fold, bars in zip(folds, barred, strict=True):
        counts = _fold_counts(samples, fold)
        training = counts.sum(axis=0) - counts[1:]
        for number, tiles in enumerate(bars):
            training[number] -= np.bincount(samples.truth[tiles], minlength=len(samples.classes))
        trained = training > 0
        if len(trained) == 0 or trained.sum(axis=1).min() < 2:
            raise InputError(
                f"{title(samples.features)} cannot be split so that two classes train and some tiles test. "
                + (_TOO_MUCH_OVERLAP if bars else _ADD_GROUPS)
            )
        unseen.update(samples.classes[((counts[1:] > 0) & ~trained).any(axis=0)])
        least_tested = min(least_tested, int(counts[1:].sum(axis=1).min()))
    if unseen:
        notes.append(f"Classes tested without a training tile count as wrong: {listing(sorted(unseen))}.")
    for fold, bars in zip(by_tile, barred, strict=True):
        if len(bars) == 1:  # with one fold, a tile that is barred has no part at all
            fold[bars[0]] = LEFT_OUT
    return Split(kind, samples, by_tile, barred, notes, attrs, samples.count() - least_tested, groups)


def _cut_between_classes(samples: Samples, unit: np.ndarray) -> np.ndarray:
    """The stretches of images with several classes and units, whose tiles may overlap across them."""
    mixed = units.divided(samples, "label")
    return mixed & units.crossing(units.images(samples), unit) if mixed.any() else mixed


def _fold_counts(samples: Samples, fold: np.ndarray) -> np.ndarray:
    """The tiles of each class that only train (row 0), and in each fold (the other rows)."""
    counts = np.zeros((int(fold.max()) + 2, len(samples.classes)), np.int64)
    for own in portions(len(fold)):
        cells = np.ravel_multi_index((fold[own] + 1, samples.codes[own]), counts.shape)
        np.add.at(counts.reshape(-1), cells, samples.sizes[own].astype(np.int64))
    return counts
