"""A fitted scikit-learn pipeline from cached features."""

from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline

from texstore.cluster import compute
from texstore.descriptors import Descriptor
from texstore.evaluate.prediction import plan_training
from texstore.evaluate.trained import classify_softly
from texstore.transformer import TextureFeatures


class NamedClasses(ClassifierMixin, BaseEstimator):
    """A classifier of class codes that answers with class names."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        classes, codes = np.unique(y, return_inverse=True)
        return self.adopt(clone(self.estimator).fit(X, codes), classes)

    def adopt(self, fitted: Any, classes: np.ndarray) -> Self:
        self.estimator_, self.classes_ = fitted, classes
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.estimator_.predict(X)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """The scores that `Dataset.predict` gives: they add up to 1, and are not calibrated."""
        return classify_softly(self.estimator_, X)[1]


def fit_pipeline(
    features: xr.Dataset,
    descriptor: str | Descriptor,
    *,
    value_range: tuple[float, float] | None,
    model: Any = None,
    seed: int = 0,
) -> Pipeline:
    """A pipeline from images to labels, trained on every labelled tile of `features`.

    It takes (y, x) images, or (y, x, channel) ones if the data set has several channels.
    """
    task, samples, _ = plan_training(features, model, seed)
    (trained,) = compute(task, label="Training")
    channels = features.attrs["channels"]
    transformer = TextureFeatures(
        descriptor, value_range=value_range, channel_axis=-1 if channels > 1 else None
    )
    transformer.adopt(trained.scaling, features.attrs["dtype"], channels)
    classifier = NamedClasses(clone(trained.estimator)).adopt(trained.estimator, samples.classes)
    return Pipeline([("features", transformer), ("classifier", classifier)])
