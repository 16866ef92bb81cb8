"""The classifiers that train on one matrix. All take scaled features.

scikit-learn only trains them. Each then answers from arrays of its own, which is what a model file keeps.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC

from texstore.evaluate.samples import portions

PENALTY = 100.0
"""The C of `svm` and `liblinear`."""

_KERNEL_TILES = 6000  # the most whose kernel matrix is made at once: 432 MB, with LIBSVM's copy
_STEP_VALUES = 2**22
_MARGIN_SHARPNESS = 2  # a class at margin 1 against one at -1 gets a score of 0.98


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that answers the class with the highest score."""

    classes_: np.ndarray

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """(tile, class), even with two classes. Higher is likelier."""
        raise NotImplementedError

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """`class_scores` as shares that add up to 1."""
        return soft_margins(scores)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.chances(self.class_scores(X))

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.class_scores(X).argmax(axis=1)]


def soft_margins(margins: np.ndarray) -> np.ndarray:
    return np.asarray(softmax(_MARGIN_SHARPNESS * margins, axis=1))


def row_steps(rows: int, width: int) -> list[slice]:
    """A few rows at a time, where each needs `width` values of scratch space."""
    return portions(rows, _STEP_VALUES // width)


def in_steps(score: Callable[[np.ndarray], np.ndarray], X: np.ndarray, width: int) -> np.ndarray:
    """`score(X)`, in `row_steps`."""
    return np.concatenate([score(X[step]) for step in row_steps(len(X), width)])


def kernel_width(X: np.ndarray) -> float:
    """The gamma that scikit-learn calls "scale"."""
    variance = float(X.var(dtype=np.float64))
    return 1 / (X.shape[1] * variance) if variance else 1.0


def squared_lengths(X: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", X, X))


def gaussian_kernel(
    X: np.ndarray, Y: np.ndarray, gamma: float, y_squares: np.ndarray | None = None
) -> np.ndarray:
    """exp(-gamma |x - y|²) from one matrix product, which takes half the work when X is Y.

    For a few X, the `squared_lengths` of Y cost as much as the product, so pass them if you keep them.
    """
    kernel = X @ Y.T
    kernel *= 2 * gamma
    kernel -= gamma * squared_lengths(X)[:, None]
    kernel -= gamma * (squared_lengths(Y) if y_squares is None else y_squares)
    return np.exp(kernel, out=kernel)


class KernelSVM(ScoringClassifier):
    """`SVC(C=100)`, with its kernel computed by BLAS and not pair by pair."""

    def __init__(self, C: float = PENALTY) -> None:
        self.C = C

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.gamma_ = kernel_width(X)
        if len(X) <= _KERNEL_TILES:
            # LIBSVM keeps its kernel in float32, and centred tiles lose next to nothing in that.
            centred = np.asarray(X - X.mean(axis=0), np.float32)
            machine = SVC(C=self.C, kernel="precomputed")
            machine.fit(gaussian_kernel(centred, centred, self.gamma_), y)
        else:
            machine = SVC(C=self.C, gamma=self.gamma_).fit(X, y)
        sign = -1 if len(machine.classes_) == 2 else 1  # scikit-learn flips LIBSVM's signs for two classes
        self.classes_, self.counts_ = machine.classes_, machine.n_support_
        self.vectors_ = np.asarray(X[machine.support_], np.float64)
        self.weights_, self.intercepts_ = sign * machine.dual_coef_, sign * machine.intercept_
        self.squares_ = squared_lengths(self.vectors_)
        return self

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return in_steps(self._score, X, len(self.vectors_) + 3 * len(self.classes_) ** 2)

    def _score(self, X: np.ndarray) -> np.ndarray:
        """A class that beats all others scores its narrowest margin; the rest rank by their defeats."""
        margins = self._margins(np.asarray(X, np.float64))
        worst, defeats = margins.min(axis=2), (margins < 0).sum(axis=2)
        return np.where(defeats == 0, worst, 1 - defeats + worst / (1 + np.abs(worst)))

    def _margins(self, X: np.ndarray) -> np.ndarray:
        """(tile, i, j): by how much class i beats class j."""
        kernel, ends = gaussian_kernel(X, self.vectors_, self.gamma_, self.squares_), self.counts_.cumsum()
        own_vectors = map(slice, (ends - self.counts_).tolist(), ends.tolist())
        shares = np.stack([kernel[:, own] @ self.weights_[:, own].T for own in own_vectors], axis=1)
        i, j = np.nonzero(~np.tri(len(ends), dtype=bool))
        margins = np.full((len(X), len(ends), len(ends)), np.inf)
        margins[:, i, j] = shares[:, i, j - 1] + shares[:, j, i] + self.intercepts_
        margins[:, j, i] = -margins[:, i, j]
        return margins


class NearestTile(ScoringClassifier):
    """The class of the nearest training tile: chi-square on histograms, Euclidean on statistics."""

    def __init__(self, is_histogram: np.ndarray) -> None:
        self.is_histogram = is_histogram

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        order = np.argsort(y, kind="stable")
        self.classes_, self.starts_ = np.unique(np.asarray(y)[order], return_index=True)
        self.tiles_ = np.asarray(X)[order]
        return self

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return in_steps(self._score, X, len(self.tiles_) // 4 + 1)

    def _score(self, X: np.ndarray) -> np.ndarray:
        from texstore.scales.distances import distances

        nearest = np.minimum.reduceat(distances(X, self.tiles_, self.is_histogram), self.starts_, axis=1)
        return -2 * np.log(nearest.astype(np.float64) + 1e-30)


class OnlyClass(ScoringClassifier):
    """What a detector has in place of a classifier."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.unique(y)
        return self

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return np.zeros((len(X), 1))


class LinearSVM(ScoringClassifier):
    """`LinearSVC`, by its primal solver: that draws no random numbers, so threads cannot disturb it."""

    def __init__(self, C: float = PENALTY, max_iter: int = 1000) -> None:
        self.C, self.max_iter = C, max_iter

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        machine = LinearSVC(C=self.C, dual=False, max_iter=self.max_iter, random_state=0).fit(X, y)
        self.classes_, self.n_iter_ = machine.classes_, machine.n_iter_
        self.coef_, self.intercept_ = machine.coef_, machine.intercept_
        return self

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        margins = X @ self.coef_.T + self.intercept_
        return np.hstack([-margins, margins]) if len(self.classes_) == 2 else margins


class Perceptron(ScoringClassifier):
    """`MLPClassifier`, on features that are centred and have a mean variance of 1."""

    def __init__(self, max_iter: int = 500, random_state: int | None = None) -> None:
        self.max_iter, self.random_state = max_iter, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.mean_, self.spread_ = X.mean(axis=0), float(np.sqrt(X.var(axis=0).mean())) or 1.0
        network = MLPClassifier(max_iter=self.max_iter, random_state=self.random_state)
        network.fit((X - self.mean_) / self.spread_, y)
        self.classes_, self.n_iter_ = network.classes_, network.n_iter_
        (self.hidden_coef_, self.coef_), (self.hidden_intercept_, self.intercept_) = (
            network.coefs_,
            network.intercepts_,
        )
        return self

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        hidden = ((X - self.mean_) / self.spread_) @ self.hidden_coef_ + self.hidden_intercept_
        outputs = np.maximum(hidden, 0) @ self.coef_ + self.intercept_
        if outputs.shape[1] > 1:
            return softmax(outputs, axis=1)
        second = expit(outputs)
        return np.hstack([1 - second, second])[:, : len(self.classes_)]

    def chances(self, scores: np.ndarray) -> np.ndarray:
        return scores
