"""Cached features: one immutable group for each recipe and segment."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texstore.descriptors import Described, Descriptor, parse
from texstore.storage import groups
from texstore.storage.chunks import Variable
from texstore.storage.documents import Json, digest_of, provenance
from texstore.storage.groups import Group
from texstore.storage.objects import Objects

FEATURES = "features"


@dataclass(frozen=True)
class Recipe:
    """All that decides features, besides the pixels and their mask."""

    descriptor: Descriptor
    value_range: tuple[float, float] | None

    def definition(self) -> Json:
        needed = self.value_range if self.descriptor.needs_range else None
        return {"descriptor": self.descriptor.identity(), "value_range": needed and [*map(float, needed)]}

    @cached_property
    def key(self) -> str:
        """Made once and sent along, so that a worker can compare the client's key with its own."""
        return digest_of(self.definition())


Recipes = dict[str, list[Recipe]]


def recipes_of(specs: Iterable[str | Descriptor], value_range: tuple[float, float] | None) -> Recipes:
    """The recipes of each spec's parts, under the spec as it was written."""
    return {
        spec if isinstance(spec, str) else spec.spec: [Recipe(part, value_range) for part in parts]
        for spec, parts in [(spec, parse(spec)) for spec in specs]
    }


def features_key(recipe: str, segment: str) -> str:
    return f"{FEATURES}/{recipe}/{segment}"


def recipes(objects: Objects) -> list[str]:
    return objects.children(FEATURES)


def cached_segments(objects: Objects, recipe: str) -> set[str]:
    return set(groups.published(objects, f"{FEATURES}/{recipe}"))


def is_cached(objects: Objects, recipe: str, segment: str) -> bool:
    return groups.is_published(objects, features_key(recipe, segment))


def open_features(objects: Objects, recipe: str, segment: str) -> Group:
    return Group.open(objects, features_key(recipe, segment))


def write_features(
    objects: Objects, recipe: Recipe, segment: str, described: Described, channels: int
) -> None:
    descriptor = recipe.descriptor
    variables = {
        "values": Variable(("tile", "feature"), described.values),
        "counted": Variable(("tile",), described.counted),
        "feature": Variable(("feature",), np.array(descriptor.feature_names(channels), object)),
    }
    attrs = {"spec": descriptor.spec, "kind": descriptor.kind, "recipe": recipe.definition(), **provenance()}
    # Features can be computed again, so they do not wait for the disk. A power cut shows as damage.
    groups.publish(objects, features_key(recipe.key, segment), variables, attrs, durable=False)
