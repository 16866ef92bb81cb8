"""Graphs for the models that train on one matrix in a worker's memory."""

import threading
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from sklearn.base import clone

from texstore.scaling import Layout, Scaling

from .batches import Source
from .models import Model
from .results import Verdicts
from .samples import Samples
from .splits import Split
from .threads import repeatable
from .trained import Trained

_one_fit_at_a_time = threading.Lock()


class Tested(NamedTuple):
    """The result of a task that tested some tiles."""

    verdicts: Verdicts
    converged: bool = True


class Test(NamedTuple):
    """A delayed `Tested`, and where its verdicts belong."""

    task: Any
    repeat: int
    tiles: np.ndarray  # positions on the `tile` dimension


class Matrix:
    """One descriptor's samples, gathered once for all models and folds."""

    def __init__(self, source: Source, samples: Samples, alone: bool) -> None:
        """With `alone`, a process runs one fit at a time, since any fit reseeds a shared generator."""
        self.layout, self.samples, self.alone = source.layout, samples, alone
        self.rooted, self.codes = source.gather(samples.index), dask.delayed(samples.codes)

    def train(self, model: Model, seed: int) -> Any:
        """A delayed `Trained`, from all the samples."""
        return dask.delayed(self._fitter(model, seed))(self.rooted, self.codes)

    def tests(self, model: Model, split: Split, seeds: range) -> list[Test]:
        tests = []
        for repeat, (seed, whole) in enumerate(zip(seeds, split.folds, strict=True)):
            fold = whole[self.samples.index]
            task, folds = dask.delayed(partial(_test_fold, self._fitter(model, seed))), dask.delayed(fold)
            tests += [
                Test(task(self.rooted, self.codes, folds, number), repeat, self.samples.index[fold == number])
                for number in range(int(fold.max()) + 1)
            ]
        return tests

    def _fitter(self, model: Model, seed: int) -> Any:
        return partial(
            _fit, model.build(self.layout, seed), self.layout, len(self.samples.classes), self.alone
        )


@repeatable()
def _fit(
    estimator: Any, layout: Layout, classes: int, alone: bool, rooted: np.ndarray, codes: np.ndarray
) -> Trained:
    scaling = Scaling.fit(layout, rooted)
    with _one_fit_at_a_time if alone else nullcontext():
        return Trained(scaling, clone(estimator).fit(scaling.apply(rooted), codes.astype(np.intp)), classes)


def _test_fold(fit: Any, rooted: np.ndarray, codes: np.ndarray, fold: np.ndarray, number: int) -> Tested:
    tested = fold == number
    trained = fit(rooted[~tested], codes[~tested])
    return Tested(trained.judge(rooted[tested], codes[tested]), trained.converged)
