"""Cached features as one labelled xarray Dataset."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from texstore.descriptors import joined_names
from texstore.storage.features import Recipes, open_features
from texstore.storage.objects import Objects
from texstore.version import __version__
from texstore.views.index import Block, TileIndex


def features_view(index: TileIndex, recipes: Recipes) -> xr.Dataset:
    """One variable for each spec, joined from the recipes of its parts."""
    version = index.version
    facts, variables, coordinates = version.facts, {}, index.coordinates()
    for spec, parts in recipes.items():
        keys, descriptors = [part.key for part in parts], [part.descriptor for part in parts]
        names, dim = joined_names(descriptors, facts.channels), f"{spec}_feature"
        attrs = {
            "spec": "+".join(descriptor.spec for descriptor in descriptors),
            "parts": [descriptor.spec for descriptor in descriptors],
            "kinds": [descriptor.kind for descriptor in descriptors],
            "lengths": [len(descriptor.feature_names(facts.channels)) for descriptor in descriptors],
            "revisions": [descriptor.revision for descriptor in descriptors],
        }
        read, like = partial(_values, version.objects, keys), np.empty((0, len(names)), np.float32)
        variables[spec] = xr.Variable(
            ("tile", dim), index.lazy(["features", keys], read, index.blocks, like), attrs
        )
        read, like = partial(_counted, version.objects, keys), np.empty(0, np.float32)
        coordinates[f"{spec}_counted"] = xr.Variable(
            "tile", index.lazy(["counted", keys], read, index.blocks, like)
        )
        coordinates[dim] = xr.Variable(dim, np.array(names, object))
    about = {"dataset": version.name, "version": version.number, "texstore": __version__}
    return xr.Dataset(variables, coordinates, about | {"dtype": facts.dtype, "channels": facts.channels})


def _parts(objects: Objects, recipes: Sequence[str], name: str, block: Block) -> list[np.ndarray]:
    return [open_features(objects, recipe, block.segment).read(name, block.rows) for recipe in recipes]


def _values(objects: Objects, recipes: Sequence[str], block: Block) -> np.ndarray:
    parts = _parts(objects, recipes, "values", block)
    return np.hstack(parts) if len(parts) > 1 else np.require(parts[0], requirements="W")


def _counted(objects: Objects, recipes: Sequence[str], block: Block) -> np.ndarray:
    return np.asarray(np.min(_parts(objects, recipes, "counted", block), axis=0))
