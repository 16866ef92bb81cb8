"""The models by name, the default for a size, and what each cannot finish."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags

from texstore.cluster import active_client
from texstore.errors import UsageError, suggest
from texstore.evaluate.models.discriminant import LinearDiscriminant
from texstore.evaluate.models.estimators import PENALTY, KernelSVM, LinearSVM, NearestTile, Perceptron
from texstore.evaluate.models.nystrom import Nystrom
from texstore.scales import Parts

SVM_BY_DEFAULT = 10_000
"""With more training tiles than this, the default model is `nystrom`."""

SVM_CLASSES_BY_DEFAULT = 500
"""With more classes than this it is `nystrom` too, since `svm` trains and asks a machine for each pair."""

_QUADRATIC_LIMIT = 100_000
_SURELY_FITS = 100_000_000  # bytes. Asking for the limit imports `distributed`, which outlasts a small fit


@dataclass(frozen=True)
class Learner:
    """A way to make a classifier, and what running it takes."""

    name: str
    template: Callable[[Parts], Any]
    streamed: bool = False
    holds_gil: bool = False
    most_tiles: int | None = None
    bytes_per_value: int = 24  # of the training matrix: ours, scaled and unscaled, and the model's own
    shares_generator: bool = False

    def build(self, parts: Parts, seed: int) -> Any:
        """A fresh estimator, seeded wherever its maker left the seed open."""
        estimator = clone(self.template(parts))
        open_seeds = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(open_seeds, seed))


def _liblinear(parts: Parts) -> LinearSVM:
    # Standardised statistics spread far wider than rooted histograms: the same C would overfit and stall.
    return LinearSVM(PENALTY / 10 if parts.kinds == ("statistics",) else PENALTY)


_BUILT_IN = (
    Learner("svm", lambda parts: KernelSVM(), most_tiles=_QUADRATIC_LIMIT),
    Learner("liblinear", _liblinear, bytes_per_value=40),
    Learner("mlp", lambda parts: Perceptron(), holds_gil=True),
    Learner("knn", lambda parts: NearestTile(parts.is_histogram), most_tiles=_QUADRATIC_LIMIT),
    Learner("lda", lambda parts: LinearDiscriminant(), streamed=True),
    Learner("nystrom", lambda parts: Nystrom(), streamed=True),
)
MODELS = {model.name: model for model in _BUILT_IN}


def parse_models(wanted: Any) -> list[Learner]:
    """Models from a name, an estimator or a list of them. None gives none: the default needs the size."""
    if wanted is None:
        return []
    items = wanted if isinstance(wanted, list | tuple) else [wanted]
    models, seen = [], Counter[str]()
    for model in dict.fromkeys(map(_parse_model, items)):
        seen[model.name] += 1
        models.append(
            model if seen[model.name] == 1 else replace(model, name=f"{model.name} #{seen[model.name]}")
        )
    return models


def _parse_model(item: Any) -> Learner:
    if isinstance(item, str):
        if item not in MODELS:
            raise UsageError(f"There is no model {item!r}. {suggest(item, MODELS)}")
        return MODELS[item]
    if not _may_classify(item):
        raise UsageError(
            f"`model=` must be {', '.join(MODELS)} or a scikit-learn classifier such as SVC(), not {item!r}."
        )
    steps = [item, *item.get_params().values()]
    return Learner(
        _title(item), lambda parts: item, holds_gil=True, shares_generator=any(map(_shares_generator, steps))
    )


def _may_classify(item: Any) -> bool:
    """An estimator that does not say it is of another kind. `Trained` checks those that say nothing."""
    if isinstance(item, type) or not all(hasattr(item, name) for name in ("fit", "predict", "get_params")):
        return False
    return not isinstance(item, BaseEstimator) or get_tags(item).estimator_type in ("classifier", None)


def _title(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return " > ".join(_title(step) for _, step in estimator.steps)
    text = " ".join(repr(estimator).split())
    return text if len(text) <= 60 else type(estimator).__name__


def _shares_generator(estimator: Any) -> bool:
    """Whether it draws from the one random generator that LIBLINEAR or LIBSVM keeps for the whole process."""
    uses_liblinear = isinstance(estimator, LinearSVC) or getattr(estimator, "solver", None) == "liblinear"
    return uses_liblinear or getattr(estimator, "probability", None) is True


def settle_models(models: Sequence[Learner], tiles: int, length: int, classes: int) -> list[Learner]:
    """The given models if they can finish on this many training tiles, or else the default for that size."""
    suits_svm = tiles <= SVM_BY_DEFAULT and classes <= SVM_CLASSES_BY_DEFAULT
    chosen = list(models) or [MODELS["svm" if suits_svm else "nystrom"]]
    for model in chosen:
        _refuse_if_too_large(model, tiles, length)
    return chosen


def _refuse_if_too_large(model: Learner, tiles: int, length: int) -> None:
    advice = "Use `model='nystrom'`, which streams any number of tiles."
    if model.most_tiles and tiles > model.most_tiles:
        raise UsageError(
            f"{model.name} takes time in the square of its training tiles, so it is limited to "
            f"{model.most_tiles:,}, and there are {tiles:,}. {advice}"
        )
    if model.name == "nystrom":
        return
    needed = 5 * 8 * length**2 if model.streamed else model.bytes_per_value * tiles * length
    if needed > _SURELY_FITS and needed > (limit := _memory_per_task()):
        raise UsageError(
            f"{model.name} needs about {needed / 1e9:.1f} GB for {tiles:,} tiles of {length:,} features, "
            f"and a worker has {limit / 1e9:.1f} GB a thread. {advice}"
        )


def _memory_per_task() -> float:
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    client = active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    limits = [worker["memory_limit"] / worker["nthreads"] for worker in workers if worker["memory_limit"]]
    return min(limits, default=MEMORY_LIMIT / CPU_COUNT)
