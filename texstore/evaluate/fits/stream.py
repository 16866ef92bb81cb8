"""Graphs for the models that learn from sums, with every batch read on a worker.

A *round* reads the tiles once and sums each of its test folds apart from the rest. The model for one of those
folds comes from the sums of all the others, so a round serves many folds and none sees its own tiles.
Where folds bar tiles from their training, each has its own round.
"""

import copy
import math
import operator
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask
import numpy as np

from texstore.evaluate.batches import Batch, FeatureTable, task_runs
from texstore.evaluate.fits.matrix import Test
from texstore.evaluate.fits.trained import Trained
from texstore.evaluate.models.catalogue import Learner
from texstore.evaluate.models.nystrom import POOL, Nystrom, choose_pool, landmark_count
from texstore.evaluate.models.sums import Sums
from texstore.evaluate.repeatability import repeatable
from texstore.evaluate.results import Tested
from texstore.evaluate.samples import Samples, portions
from texstore.evaluate.splits.folds import LEFT_OUT, TRAINS
from texstore.evaluate.splits.overlaps import Barred
from texstore.scales import Parts, Scaling
from texstore.stopping import raise_if_stopped

_STEP_TILES = 3000  # summed at once: their kernel takes 72 MB
_ROUND_BYTES = 90_000_000  # of the sums that one task returns, and of the weights that one task tests

FoldSums = dict[int, Sums]


class Share:
    """The batches of one task, and the class and fold of each of their tiles."""

    def __init__(self, parts: Parts, batches: list[Batch], truth: np.ndarray, fold: np.ndarray) -> None:
        self.parts, self.batches = parts, batches
        self.tiles = slice(batches[0].tiles.start, batches[-1].tiles.stop)
        # The client and the scheduler hold every share of every model, and neighbours are mostly equal.
        self._packed = [(zlib.compress(each[self.tiles].data, 1), each.dtype) for each in (truth, fold)]

    def read(self, least_fold: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Batch by batch, the rows, rooted features, codes and folds of the tiles from that fold up."""
        truth, fold = (np.frombuffer(zlib.decompress(data), dtype) for data, dtype in self._packed)
        for batch in self.batches:
            raise_if_stopped()
            first = batch.tiles.start - self.tiles.start
            if len(own := np.flatnonzero(fold[first : first + len(batch)] >= least_fold)):
                rows = first + own
                yield rows, batch.rooted(self.parts, own), truth[rows], fold[rows]


@dataclass(frozen=True, eq=False)
class Basis:
    """The unfitted model of a round, with what it must know before the first sum."""

    estimator: Any
    parts: Parts
    classes: int
    scaling: Scaling | None = None  # None where the sums will give it

    @repeatable()
    def with_pool(self, rooted: np.ndarray, codes: np.ndarray) -> "Basis":
        scaling = Scaling.fit(self.parts, rooted)
        estimator = copy.copy(self.estimator).fit_pool(scaling.apply(rooted), codes)
        return Basis(estimator, self.parts, self.classes, scaling)

    def sum(self, rooted: np.ndarray, codes: np.ndarray) -> Sums:
        values = self.scaling.apply(rooted) if self.scaling else rooted
        steps = np.array_split(np.arange(len(codes)), math.ceil(len(codes) / _STEP_TILES))
        sums = (Sums.of(self.estimator.expand(values[step]), codes[step], self.classes) for step in steps)
        return reduce(operator.add, sums)

    @repeatable()
    def train(self, by_fold: FoldSums, tested: int | None = None) -> Trained:
        sums = reduce(operator.add, [by_fold[fold] for fold in sorted(by_fold) if fold != tested])
        estimator, codes = copy.copy(self.estimator), np.arange(self.classes)
        if self.scaling:
            return Trained(self.scaling, estimator.fit_sums(sums, codes), self.classes)
        scaling = Scaling.from_moments(self.parts, *sums.moments())
        return Trained(scaling, estimator.fit_sums(sums, codes, scaling), self.classes)


class Stream:
    """One descriptor's samples, read anew by each pass."""

    def __init__(self, table: FeatureTable, samples: Samples) -> None:
        self.table, self.samples = table, samples
        self.runs = [table.batches[run] for run in task_runs(table.batches)]

    def train(self, model: Learner, seed: int) -> Any:
        """A delayed `Trained`, from all the samples."""
        fold = np.where(self.samples.truth < 0, np.int8(LEFT_OUT), np.int8(TRAINS))
        return dask.delayed(Basis.train)(*self._sum_round(model, seed, fold, self._shares(fold), range(0)))

    def cross_validate(self, model: Learner, seed: int, fold: np.ndarray, barred: Barred) -> list[Test]:
        shares, trained, folds = self._shares(fold), [], int(fold.max()) + 1
        for tested in _ranges(folds, 1) if barred else self._rounds(model, folds):
            own = fold
            if barred:
                own = fold.copy()
                own[barred[tested.start]] = LEFT_OUT
            basis, sums = self._sum_round(model, seed, own, self._shares(own) if barred else shares, tested)
            trained += [dask.delayed(Basis.train)(basis, sums, number) for number in tested]
        weight_bytes = 8 * len(self.samples.classes) * self._width(model)
        return self.test(trained, fold, shares, _ROUND_BYTES // weight_bytes)

    def test(
        self, trained: list[Any], fold: np.ndarray, shares: list[Any] | None = None, at_once: int = 1
    ) -> list[Test]:
        """Test each fold with its delayed `Trained`, reading the tiles once for `at_once` of them."""
        tests = []
        for run, share in zip(self.runs, shares or self._shares(fold), strict=True):
            tiles = slice(run[0].tiles.start, run[-1].tiles.stop)
            if fold[tiles].max() >= 0:
                tested = None
                for folds in _ranges(len(trained), at_once):
                    tested = dask.delayed(_test_share)(share, {n: trained[n] for n in folds}, tested)
                tests.append(Test(tested, tiles))
        return tests

    def _shares(self, fold: np.ndarray) -> list[Any]:
        return [dask.delayed(Share(self.table.parts, run, self.samples.truth, fold)) for run in self.runs]

    def _width(self, model: Learner) -> int:
        """How many values the model sums for a tile."""
        return self.table.parts.length if model.name == "lda" else landmark_count(len(self.samples.classes))

    def _rounds(self, model: Learner, folds: int) -> list[range]:
        """The test folds of each round. A pool comes from the other folds, so half are left free."""
        step = _ROUND_BYTES // Sums.bytes_for(len(self.samples.classes), self._width(model))
        if model.name != "lda":
            step = min(step, (folds + 1) // 2 if self.samples.count() > POOL else 1)
        return _ranges(folds, step)

    def _sum_round(
        self, model: Learner, seed: int, fold: np.ndarray, shares: list[Any], tested: range
    ) -> tuple[Any, Any]:
        """The delayed `Basis` and `FoldSums` of a round."""
        parts, samples = self.table.parts, self.samples
        estimator = model.build(parts, seed)
        basis = dask.delayed(Basis(estimator, parts, len(samples.classes)), traverse=False)
        if isinstance(estimator, Nystrom):
            is_free = ((fold < tested.start) | (fold >= tested.stop)) & (fold != LEFT_OUT)
            free = samples.tiles[is_free[samples.tiles]]
            pool = free[choose_pool(samples.truth[free], parts.length, seed)]
            basis = dask.delayed(Basis.with_pool)(basis, self.table.gather(pool), samples.truth[pool])
        return basis, _merge_all([dask.delayed(_sum_share)(share, basis, tested) for share in shares])


def _ranges(count: int, step: int) -> list[range]:
    return [range(count)[portion] for portion in portions(count, step)]


@repeatable()
def _sum_share(share: Share, basis: Basis, tested: range) -> FoldSums:
    total: FoldSums = {}
    for _, rooted, codes, fold in share.read(least_fold=TRAINS):
        cells = np.where(np.isin(fold, tested), fold, TRAINS)
        for cell in np.unique(cells).tolist():
            total = _merge(total, {cell: basis.sum(rooted[cells == cell], codes[cells == cell])})
    return total


def _merge(left: FoldSums, right: FoldSums) -> FoldSums:
    return left | right | {fold: left[fold] + right[fold] for fold in left.keys() & right.keys()}


def _merge_all(sums: list[Any]) -> Any:
    half = len(sums) // 2
    return dask.delayed(_merge)(_merge_all(sums[:half]), _merge_all(sums[half:])) if half else sums[0]


def _test_share(share: Share, trained: dict[int, Trained], earlier: Tested | None) -> Tested:
    """The verdicts on some folds, added to those on the `earlier` ones."""
    if earlier is None:
        classes = trained[0].classes
        untested = np.full(share.tiles.stop - share.tiles.start, -1, np.min_scalar_type(-classes))
        earlier = Tested(untested, np.zeros(classes, np.int64), converged=True)
    predicted, ranks = earlier.predicted.copy(), earlier.ranks.copy()
    for rows, rooted, codes, fold in share.read(least_fold=min(trained)):
        for number in trained.keys() & np.unique(fold).tolist():
            own = fold == number
            tested = trained[number].judge(rooted[own], codes[own])
            predicted[rows[own]] = tested.predicted
            ranks += tested.ranks
    return Tested(predicted, ranks, earlier.converged and all(each.converged for each in trained.values()))
