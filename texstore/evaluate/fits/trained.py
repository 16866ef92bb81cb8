"""A fitted scaling and classifier, and what they make of other tiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from texstore.errors import UsageError
from texstore.evaluate.models.estimators import ScoringClassifier, row_steps, soft_margins
from texstore.evaluate.novelty.detector import Novelty
from texstore.evaluate.repeatability import repeatable
from texstore.evaluate.results import Tested
from texstore.scales import Scaling


@dataclass(frozen=True, eq=False)
class Trained:
    """Takes rooted features. The estimator's classes are codes, and may be only some of `range(classes)`."""

    scaling: Scaling
    estimator: Any
    classes: int
    novelty: Novelty | None = None  # None in a fold of an evaluation, and in a pipeline

    def __post_init__(self) -> None:
        if not hasattr(self.estimator, "classes_"):
            raise UsageError(f"`model=` must be a classifier, and {self.estimator!r} learnt no classes_.")

    @property
    def converged(self) -> bool:
        last = self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator
        limit = getattr(last, "max_iter", None)
        steps = getattr(last, "n_iter_", None)
        return limit is None or steps is None or not 0 < limit <= np.max(steps)

    @repeatable()
    def judge(self, rooted: np.ndarray, truth: np.ndarray) -> Tested:
        verdicts = [self._rank(rooted[step], truth[step]) for step in row_steps(len(truth), self.classes)]
        predicted, rank = map(np.concatenate, zip(*verdicts, strict=True))
        return Tested(
            predicted.astype(truth.dtype), np.bincount(rank, minlength=self.classes), self.converged
        )

    @repeatable()
    def label(self, rooted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tile's class, and its float32 (tile, class) scores."""
        codes, scores = np.empty(len(rooted), np.intp), np.empty((len(rooted), self.classes), np.float32)
        for step in row_steps(len(rooted), self.classes):
            codes[step], scores[step] = classify_softly(self.estimator, self.scaling.apply(rooted[step]))
        return codes, scores

    def _rank(self, rooted: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tile's class, and how many classes were put before the true one."""
        predicted, known = _classify(self.estimator, self.scaling.apply(rooted))
        tiles, scores = np.arange(len(truth)), np.full((len(truth), self.classes), -np.inf)
        scores[:, self.estimator.classes_] = known
        scores[tiles, predicted] = np.inf
        # Classes that tie with the true one count as ahead of it.
        return predicted, (scores >= scores[tiles, truth, None]).sum(axis=1) - 1


def classify_softly(estimator: Any, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's class, and its (tile, class) scores, which add up to 1."""
    is_ours = isinstance(estimator, ScoringClassifier)
    if not is_ours and hasattr(estimator, "predict_proba"):
        return estimator.predict(scaled), estimator.predict_proba(scaled)
    predicted, scores = _classify(estimator, scaled)
    return predicted, estimator.chances(scores) if is_ours else soft_margins(scores)


def _classify(estimator: Any, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's class, and (tile, class) scores from whichever method the estimator has."""
    if isinstance(estimator, ScoringClassifier):
        scores = estimator.class_scores(scaled)
        return estimator.classes_[scores.argmax(axis=1)], scores
    predicted = estimator.predict(scaled)
    pairwise = "ovo" in [value for value in estimator.get_params().values() if isinstance(value, str)]
    if hasattr(estimator, "decision_function") and not pairwise:
        margins = estimator.decision_function(scaled)
        return predicted, margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)
    if hasattr(estimator, "predict_proba"):
        return predicted, estimator.predict_proba(scaled)
    return predicted, np.where(predicted[:, None] == estimator.classes_, 0, -np.inf)
