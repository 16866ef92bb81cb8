"""All that turns pixels into a label. Workers are sent this, and `Model` is its public face."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from texstore.descriptors import Descriptor, StandIn, Tiles, joined_values, least_counted
from texstore.errors import UsageError
from texstore.evaluate.comparability import Imagery
from texstore.evaluate.fits.trained import Trained
from texstore.evaluate.novelty.detector import Novelty
from texstore.evaluate.screening import LEAST_COUNTED_PIXELS, LEAST_COUNTED_SHARE
from texstore.inputs import READING_REVISION
from texstore.scales import Parts
from texstore.storage.documents import Json, digest_of
from texstore.storage.facts import Facts
from texstore.storage.features import Recipe
from texstore.storage.rule import Rule


class Rooted(NamedTuple):
    values: np.ndarray  # float32 (tile, feature)
    described: np.ndarray  # for each tile, whether it gave finite features from enough pixels
    counted: np.ndarray  # float32 (tile,): the share of its pixels that was counted


class Verdicts(NamedTuple):
    """A tile that was not described has the code -1, and NaN."""

    codes: np.ndarray  # int32 (tile,): positions in `classes`
    scores: np.ndarray  # float32 (tile, class)
    novelty: np.ndarray  # float32 (tile,)
    counted: np.ndarray  # as in `Rooted`

    @classmethod
    def joined(cls, parts: Sequence["Verdicts"]) -> "Verdicts":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Labeller:
    spec: str
    """As it was written."""
    recipes: tuple[Recipe, ...]
    """One for each part, with its pinned descriptor."""
    parts: Parts
    imagery: Imagery
    """What it learnt from. Its `require_image` and `require_dataset` refuse images of another kind."""
    trained: Trained
    classes: tuple[str, ...]
    attrs: Json
    """What a prediction says of the training: `descriptor`, `model`, `trained_on`, `seed`, `notes`..."""
    provenance: Json
    """Which tiles it learnt from, when, and with which release."""
    reading: int = READING_REVISION
    """The revision of the reading that it expects of new images."""

    @property
    def facts(self) -> Facts:
        """The images' `dtype`, `channels`, `is_rgb`, `band_names`, `value_range` and `resolutions`."""
        return self.imagery.facts

    @property
    def novelty(self) -> Novelty:
        """Its `unknown_tiles` and `unknown_images` say what a novelty means. `Dataset.predict` has none."""
        assert self.trained.novelty is not None
        return self.trained.novelty

    @property
    def training_notes(self) -> list[str]:
        """For a prediction, where those of a `Model` must not seem to be about the new images."""
        return [f"In training: {note}" if self.trained.novelty else note for note in self.attrs["notes"]]

    @property
    def rule(self) -> Rule:
        return self.facts.rule

    @property
    def descriptors(self) -> tuple[Descriptor, ...]:
        return tuple(recipe.descriptor for recipe in self.recipes)

    @cached_property
    def in_colour(self) -> bool:
        """Whether any part is given RGB."""
        return any("rgb" in recipe.definition() for recipe in self.recipes)

    @cached_property
    def needs_range(self) -> bool:
        """Whether any part depends on the value range."""
        return any(each.descriptor.needs_range or each.definition()["value_range"] for each in self.recipes)

    def require_code(self, job: str) -> None:
        """Refuse a job on pixels, unless the code that is here reads and describes them as in training."""
        self.require_reading(READING_REVISION)
        for descriptor in self.descriptors:
            if isinstance(descriptor, StandIn):
                descriptor.refuse(job)

    def require_reading(self, revision: int) -> None:
        if revision != self.reading:
            raise UsageError(
                f"The model learnt with revision {self.reading} of how files and arrays become pixels, and "
                f"these images are read by revision {revision}, which gives some of them other pixels. Use "
                f"texstore {self.provenance['texstore']}, which trained it, or train it again."
            )

    def rooted(self, tiles: Tiles) -> Rooted:
        """The features of tiles as a store would hold them: grey, bands, or RGB with `is_rgb`."""
        self.require_code("Labelling images")
        for recipe in self.recipes:
            if digest_of(recipe.definition()) != recipe.key:
                raise UsageError(
                    f"{recipe.descriptor.spec} has another revision here than where the model was trained or "
                    "loaded. Install the same texstore everywhere, or train the model again."
                )
        each = [recipe.descriptor.compute(recipe.given(tiles)) for recipe in self.recipes]
        values = joined_values([own.values for own in each])
        share = least_counted([own.counted for own in each])
        is_enough = (share >= LEAST_COUNTED_SHARE) | (share * tiles.areas() >= LEAST_COUNTED_PIXELS)
        described = is_enough & np.isfinite(values).all(axis=1)
        return Rooted(
            self.parts.rooted(np.where(described[:, None], values, np.float32(0))), described, share
        )

    def label(self, rooted: np.ndarray, described: np.ndarray, counted: np.ndarray) -> Verdicts:
        """What the model makes of each row of rooted features that is `described`."""
        count = len(rooted)
        codes, novelty = np.full(count, -1, np.int32), np.full(count, np.nan, np.float32)
        scores = np.full((count, len(self.classes)), np.nan, np.float32)
        if described.any():
            own = rooted if described.all() else rooted[described]
            codes[described], scores[described] = self.trained.label(own)
            if self.trained.novelty:
                novelty[described] = self.novelty.of_tiles(own, counted[described])
        return Verdicts(codes, scores, novelty, counted)
