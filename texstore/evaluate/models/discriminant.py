"""Discriminant analysis from sums."""

from typing import Self

import numpy as np
from scipy.special import softmax

from texstore.evaluate.models.estimators import ScoringClassifier, in_steps
from texstore.evaluate.models.sums import Sums
from texstore.scales import Scaling

SHRINKAGE = 0.01


class SummingClassifier(ScoringClassifier):
    """A classifier that learns from `Sums`, and whose scores are linear in what was summed."""

    coef_: np.ndarray  # (value, class)
    intercept_: np.ndarray

    def expand(self, X: np.ndarray) -> np.ndarray:
        """The float64 values that are summed in training, and in which classes are separated by planes."""
        raise NotImplementedError

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return in_steps(self._score, X, max(self.coef_.shape))

    def chances(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(softmax(scores, axis=1))

    def _score(self, X: np.ndarray) -> np.ndarray:
        return self.expand(X) @ self.coef_ + self.intercept_

    def _sum(self, X: np.ndarray, y: np.ndarray) -> tuple[Sums, np.ndarray]:
        classes, codes = np.unique(y, return_inverse=True)
        return Sums.of(self.expand(X), codes, len(classes)), classes

    def _discriminate(
        self, means: np.ndarray, covariance: np.ndarray, sums: Sums, classes: np.ndarray
    ) -> Self:
        present = sums.counts > 0
        priors = sums.counts[present] / sums.counts.sum()
        centre = priors @ means
        self.classes_ = classes[present]
        self.coef_ = np.linalg.solve(covariance, (means - centre).T)
        self.intercept_ = np.log(priors) - np.einsum("cf,fc->c", means + centre, self.coef_) / 2
        return self


class LinearDiscriminant(SummingClassifier):
    """scikit-learn's `LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)`."""

    def expand(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(X, np.float64)

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        return self.fit_sums(*self._sum(X, y), Scaling.neutral(X.shape[1]))

    def fit_sums(self, sums: Sums, classes: np.ndarray, scaling: Scaling) -> Self:
        """Fit as if on scaled features, from the sums of unscaled ones."""
        means, covariance = sums.class_moments()
        covariance *= scaling.weight
        covariance *= scaling.weight[:, None]
        means = (means - scaling.offset) * scaling.weight
        # The floor matters only where the tiles of each class are all alike.
        spread = max(covariance.diagonal().mean(), 1e-8 * means.var(axis=0).mean(), 1e-12)
        covariance *= 1 - SHRINKAGE
        covariance[np.diag_indices_from(covariance)] += SHRINKAGE * spread
        return self._discriminate(means, covariance, sums, classes)
