"""Cross-validating descriptors and models as one Dask graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from texstore.cluster import active_client, compute, worker_count
from texstore.errors import UsageError

from .batches import Source
from .fitting import Matrix, Test, Tested
from .models import Model, parse_models, settle_models
from .results import Verdicts, tabulate
from .samples import select_samples
from .splits import Protocol, Split, make_split
from .streaming import Stream

# Feature values, summed over fits, below which starting processes takes longer than they save.
_WORTH_PROCESSES = 2_000_000

Pair = tuple[str, str]  # a descriptor and a model


def evaluate(
    features: xr.Dataset,
    *,
    model: Any = None,
    folds: int = 10,
    repeats: int = 1,
    seed: int = 0,
    split: str | None = None,
    train: float | None = None,
) -> xr.Dataset:
    """Score each descriptor of `features` with each model, on the same tiles and folds.

    model: `svm`, `liblinear`, `mlp`, `knn`, `lda`, `nystrom`, a scikit-learn classifier, or a list of them.
        By default `svm`, or `nystrom` with more than 10,000 tiles.
    folds: how many; fewer if a class has fewer groups.
    repeats: how often to draw the split, with the seeds `seed`, `seed + 1`, and so on.
    split: `grouped` keeps the tiles of an image or group together, `random` does not, and `given` follows the
        `split` column. By default `given` where there is such a column, and otherwise `grouped`.
    train: in place of folds, train on this fraction or number of each class's tiles and test on the rest.

    `texstore.evaluate.results` describes the result.
    """
    protocol, models = Protocol(split, folds, train, repeats, seed), parse_models(model)
    if not features.data_vars:
        raise UsageError("Name at least one descriptor to evaluate.")
    samples, notes = select_samples(features)
    drawn = make_split(samples, protocol)
    sources = [Source.of(variable) for variable in features.values()]
    models = settle_models(models, len(drawn.samples), [source.layout for source in sources])
    tests = _plan(sources, models, drawn, protocol.seeds)
    tasks = [test.task for pair in tests.values() for test in pair]
    values = len(tasks) * len(drawn.samples) * sources[0].layout.length
    done = iter(compute(*tasks, label="Evaluating", **_local_scheduler(models, values)))
    tested = {pair: [next(done) for _ in planned] for pair, planned in tests.items()}
    scores = tabulate({pair: _join(tests[pair], tested[pair], drawn) for pair in tests}, drawn)
    return scores.assign_coords(
        spec=("descriptor", [variable.attrs["spec"] for variable in features.values()]),
        seed=("repeat", list(protocol.seeds)),
        length=("descriptor", [source.layout.length for source in sources]),
    ).assign_attrs(
        features.attrs | _settings(protocol, drawn), notes=notes + drawn.notes + _unconverged(tested)
    )


def _plan(sources: list[Source], models: list[Model], split: Split, seeds: range) -> dict[Pair, list[Test]]:
    tests = {}
    for source in sources:
        stream = Stream(source, split.samples)
        if not all(model.streamed for model in models):
            matrix = Matrix(source, split.samples, alone=any(model.shares_generator for model in models))
        for model in models:
            tests[source.name, model.name] = (stream if model.streamed else matrix).tests(model, split, seeds)
    return tests


def _local_scheduler(models: Sequence[Model], values: int) -> dict[str, Any]:
    """Processes for models that threads would not speed up. Loky's need no port and no `__main__` guard."""
    wanted = any(model.holds_gil for model in models) and not any(model.streamed for model in models)
    if not wanted or values < _WORTH_PROCESSES or active_client() or worker_count() == 1:
        return {}
    from joblib.externals.loky import get_reusable_executor

    return {"scheduler": get_reusable_executor(worker_count(), timeout=60), "chunksize": 1}


def _join(tests: list[Test], results: list[Tested], split: Split) -> list[Verdicts]:
    """For each repeat, the verdicts on the whole `tile` dimension."""
    truth = split.samples.truth
    whole = np.full((len(split.folds), 2, len(truth)), -1, truth.dtype)
    for test, result in zip(tests, results, strict=True):
        whole[test.repeat][:, test.tiles] = result.verdicts
    return [Verdicts(*repeat) for repeat in whole]


def _settings(protocol: Protocol, split: Split) -> dict[str, Any]:
    settings = {
        "split": split.kind,
        "folds": int(split.folds[0].max()) + 1,
        "repeats": int(protocol.repeats),
        "seed": int(protocol.seed),
        "tiles": len(split.samples),
    }
    return settings if protocol.train is None else settings | {"train": np.asarray(protocol.train).item()}


def _unconverged(tested: dict[Pair, list[Tested]]) -> list[str]:
    return [
        f"{model} on {descriptor} stopped at its iteration limit in {stopped} of {len(results)} fits."
        for (descriptor, model), results in tested.items()
        if (stopped := sum(not result.converged for result in results))
    ]
