"""A model as a fitted scikit-learn pipeline."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline

from texstore.descriptors import Descriptor
from texstore.descriptors.ranges import ValueRange
from texstore.errors import InputError, TexstoreWarning
from texstore.evaluate.comparability import Imagery
from texstore.evaluate.fits.trained import classify_softly
from texstore.inputs import Picture, Reading, Stack, as_stack, takes_rgb
from texstore.inputs.arrays.stack import stated_pages
from texstore.inputs.metadata.resolutions import page_resolution
from texstore.models.labeller import Labeller
from texstore.storage.rule import Rule
from texstore.transformer import TextureFeatures

_WHOLE_IMAGES = Rule()


class IngestedFeatures(TextureFeatures):
    """`TextureFeatures` of images read by a data set's rule: its grey, its nodata and its size of tile."""

    imagery_: Imagery | None = None  # of the data set that it learnt from, until it is fitted to other images

    def __init__(
        self,
        descriptor: str | Descriptor = "mrelbp+letrist",
        *,
        rule: Rule = _WHOLE_IMAGES,
        channels: int = 1,
        raw: bool = False,
        value_range: ValueRange | None = None,
        channel_axis: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            descriptor, raw=raw, value_range=value_range, channel_axis=channel_axis, n_jobs=n_jobs
        )
        self.rule = rule
        self.channels = channels

    def fit_transform(self, X: Any, y: object = None) -> np.ndarray:
        self.imagery_ = None
        return super().fit_transform(X, y)

    def _channel_axis(self, dimensions: int) -> int | None:
        return -1 if self.channel_axis is None and dimensions == 3 else self.channel_axis

    def _stack(self, images: Any, channel_axis: int | None) -> Stack:
        stack = as_stack(images, channel_axis=channel_axis, rgb=takes_rgb(self._reading(), self.channels))
        if self.imagery_ and hasattr(images, "coords"):
            for page in stated_pages(images, stack, self._reading())[:1]:
                self.imagery_.require_bands("the array", page.band_names)
                self.imagery_.require_resolution("The array", [page_resolution(page)])
        return stack

    def _pictures(self, stack: Stack) -> Iterator[Picture]:
        side = self.rule.tile
        for picture in stack.pictures(self._reading()):
            _, height, width = picture.pixels.shape
            if side and (height, width) != (side, side):
                raise InputError(
                    f"This model learnt from tiles of {side} × {side} pixels, and an image is {height} × "
                    f"{width}. Cut it into such tiles, or ingest it with `tile={side}` and use "
                    "Dataset.predict, which labels each image from its tiles."
                )
            yield picture

    def _reading(self) -> Reading:
        return Reading.of(self.rule)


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


def pipeline_of(labeller: Labeller, descriptor: str | Descriptor) -> Pipeline:
    """It takes (y, x) or (y, x, channel) images. Fitting it again looks up `descriptor` anew."""
    facts, trained = labeller.facts, labeller.trained
    for note in labeller.attrs["notes"]:  # a pipeline has no attributes to hold them
        warnings.warn(note, TexstoreWarning, stacklevel=3)
    transformer = IngestedFeatures(
        descriptor,
        rule=facts.rule,
        channels=facts.channels,
        value_range=facts.value_range,
        channel_axis=-1 if facts.channels > 1 else None,
    )
    transformer.adopt(labeller.descriptors, trained.scaling, facts.dtype, facts.spectrum)
    transformer.imagery_ = labeller.imagery
    classifier = NamedClasses(clone(trained.estimator)).adopt(trained.estimator, np.array(labeller.classes))
    return Pipeline([("features", transformer), ("classifier", classifier)])
