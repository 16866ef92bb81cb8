"""Cross-validating descriptors and models as one Dask graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from texstore.cluster import compute
from texstore.errors import UsageError, listing
from texstore.evaluate.batches import FeatureTable
from texstore.evaluate.fits.matrix import Matrix, Test
from texstore.evaluate.fits.processes import compute_on_processes
from texstore.evaluate.fits.stream import Stream
from texstore.evaluate.models.catalogue import Learner, parse_models, settle_models
from texstore.evaluate.protocol import Protocol
from texstore.evaluate.results import Verdicts, tabulate
from texstore.evaluate.screening import select_samples
from texstore.evaluate.splits.folds import TRAINS, Split, make_split
from texstore.evaluate.splits.lookalikes import look_alike_finder
from texstore.evaluate.splits.overlaps import Barred
from texstore.views import TileIndex

_WORTH_PROCESSES = 2_000_000  # feature values, summed over fits

Pair = tuple[str, str]  # a descriptor and a model
Repeats = list[list[Test]]


def evaluate(
    features: xr.Dataset, index: TileIndex | None = None, *, model: Any = None, **options: Any
) -> xr.Dataset:
    """Score each descriptor of `features` with each model. `Dataset.evaluate` describes the options.

    Look-alikes are found from pixels, so only with the `index` of the data set that `features` are all of.
    It also lets the split work on pieces in place of tiles. `texstore.evaluate.results` describes the result.
    """
    protocol, models = Protocol(**options), parse_models(model)
    if not features.data_vars:
        raise UsageError("Name at least one descriptor to evaluate.")
    samples, notes = select_samples(features, index)
    drawn = make_split(samples, protocol, look_alike_finder(index))
    tables = [FeatureTable.of(variable) for variable in features.values()]
    longest = max(table.parts.length for table in tables)
    models = settle_models(models, drawn.most_training, longest, len(drawn.samples.classes))
    plan = {pair: tests for table in tables for pair, tests in _plan(table, models, drawn, protocol.seeds)}
    verdicts, stopped = _run(plan, drawn, _suits_processes(models, drawn, tables))
    scores = tabulate(verdicts, drawn).assign_coords(
        spec=("descriptor", [variable.attrs["spec"] for variable in features.values()]),
        length=("descriptor", [table.parts.length for table in tables]),
        seed=("repeat", list(protocol.seeds)),
    )
    return scores.assign_attrs(
        features.attrs | _settings(protocol, drawn), notes=notes + drawn.notes + stopped
    )


def _plan(
    table: FeatureTable, models: list[Learner], split: Split, seeds: range
) -> Iterator[tuple[Pair, Repeats]]:
    samples, alone = split.samples, any(model.shares_generator for model in models)
    stream, matrix = Stream(table, samples), Matrix(table, samples, alone)

    def tests(model: Learner, seed: int, fold: np.ndarray, barred: Barred) -> list[Test]:
        if model.streamed or fold.max() > 0:
            return (stream if model.streamed else matrix).cross_validate(model, seed, fold, barred)
        # With one test fold only the training tiles are gathered, so any number can be tested.
        stretches = samples.cut(fold) if barred else samples
        training = Matrix(table, stretches.subset(fold[stretches.starts] == TRAINS), alone)
        return stream.test([training.train(model, seed)], fold)

    for model in models:
        repeats = [tests(model, *repeat) for repeat in zip(seeds, split.folds, split.barred, strict=True)]
        yield (table.name, model.name), repeats


def _run(plan: dict[Pair, Repeats], split: Split, on_processes: bool) -> tuple[Verdicts, list[str]]:
    """The verdicts of all the tests, and notes on unfinished fits."""
    tests = [(pair, repeat, test) for pair in plan for repeat, own in enumerate(plan[pair]) for test in own]
    run = compute_on_processes if on_processes else compute
    results = run(*(test.task for *_, test in tests), title="Evaluating")
    descriptors, models = (list(dict.fromkeys(names)) for names in zip(*plan, strict=True))
    verdicts, stopped = Verdicts(descriptors, models, split), defaultdict(set)
    for ((descriptor, model), repeat, test), tested in zip(tests, results, strict=True):
        verdicts.add(descriptor, model, repeat, test.tiles, tested)
        if not tested.converged:
            stopped[model].add(descriptor)
    notes = [
        f"{model} stopped at its iteration limit on {listing(sorted(stopped[model]))}." for model in stopped
    ]
    return verdicts, notes


def _suits_processes(models: list[Learner], split: Split, tables: list[FeatureTable]) -> bool:
    """Whether threads would wait for the GIL, and there is enough work to pay for starting processes."""
    if any(model.streamed for model in models) or not any(model.holds_gil for model in models):
        return False
    fits = sum(int(fold.max()) + 1 for fold in split.folds)
    return fits * split.most_training * sum(table.parts.length for table in tables) >= _WORTH_PROCESSES


def _settings(protocol: Protocol, split: Split) -> dict[str, Any]:
    settings = {
        "split": split.kind,
        "folds": int(split.folds[0].max()) + 1,
        "repeats": int(protocol.repeats),
        "seed": int(protocol.seed),
        "tiles": split.samples.count(),
        **split.attrs,
    }
    return settings if protocol.train is None else settings | {"train": np.asarray(protocol.train).item()}
