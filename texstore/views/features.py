"""Cached features as one labelled xarray Dataset."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, Task

from texstore.descriptors import (
    Custom,
    Descriptor,
    Spectrum,
    StandIn,
    joined_names,
    joined_values,
    least_counted,
)
from texstore.storage.documents import Json
from texstore.storage.features import Recipe, Recipes, distinct
from texstore.storage.objects import Objects
from texstore.version import __version__
from texstore.views.added import Share, read_shares, shares_of
from texstore.views.coordinates import tile_coordinates
from texstore.views.index import Block, TileIndex
from texstore.views.pixels import read_block
from texstore.views.recipes import StoredRecipe
from texstore.views.removals import read_cached
from texstore.views.selection import selection_attrs

Added = dict[str, list[Share]]
"""Where one block's rows are, for each recipe that was added."""


def feature_bands(index: TileIndex) -> tuple[str, ...]:
    """The names of bands that its features go by. If there are none, they go by number."""
    facts = index.version.facts
    return facts.band_names if facts.rule.bands else ()


def features_view(index: TileIndex, recipes: Recipes) -> xr.Dataset:
    """One variable for each spec, joined from the recipes of its parts."""
    version = index.version
    facts, variables, coordinates = version.facts, {}, tile_coordinates(index)
    bands = feature_bands(index)
    for spec, parts in recipes.items():
        if spec in coordinates:  # a column of the user's table that is named like the descriptor
            coordinates[f"image_{spec}"] = coordinates.pop(spec)
        descriptors = [part.descriptor for part in parts]
        spectrum = Spectrum(facts.channels, any(part.is_rgb for part in parts))
        names, dim = np.array(joined_names(descriptors, spectrum, bands), object), f"{spec}_feature"
        added = _added_shares(index, parts)
        values = _lazy(index, "features", _values, parts, added, names.shape)
        counted = _lazy(index, "counted", _counted, parts, added, ())
        variables[spec] = xr.Variable(("tile", dim), values, _about(descriptors, spectrum))
        coordinates |= {dim: xr.Variable(dim, names), f"{spec}_counted": xr.Variable("tile", counted)}
    about = {"dataset": version.name, "version": version.number, "texstore": __version__}
    about |= selection_attrs(version)
    if notes := [each.note for each in distinct(recipes) if isinstance(each, StoredRecipe) and each.note]:
        about["notes"] = notes
    return xr.Dataset(variables, coordinates, about | {"dtype": facts.dtype, "channels": facts.channels})


def _added_shares(index: TileIndex, recipes: Sequence[Recipe]) -> list[Added]:
    """For each block; none if no recipe was added."""
    found = {each.key: each.found for each in recipes if isinstance(each, StoredRecipe) and each.found}
    if not found:
        return []
    ends = list(accumulate((len(block.rows) for block in index.blocks), initial=0))
    by_block = zip(*(shares_of(own, ends) for own in found.values()), strict=True)
    return [dict(zip(found, shares, strict=True)) for shares in by_block]


def _lazy(
    index: TileIndex,
    what: str,
    read: Callable[..., np.ndarray],
    recipes: list[Recipe],
    added: list[Added],
    shape: tuple[int, ...],
) -> da.Array:
    """Users' descriptors and stand-ins may hold large values, so they are one object of the graph."""
    identity, read = [what, [recipe.key for recipe in recipes]], partial(read, index.version.objects)
    if not any(isinstance(recipe.descriptor, Custom | StandIn) for recipe in recipes):
        return index.lazy(identity, partial(read, recipes=recipes, added={}), shape)
    # Copies of a file share a block's rows, and may have been given different values.
    identity += [share.identity() for own in added for shares in own.values() for share in shares]
    array = index.lazy(identity, read, shape)
    if not index.blocks:
        return array
    light = (replace(each, found=()) if isinstance(each, StoredRecipe) else each for each in recipes)
    shared = DataNode(f"recipes-{array.name}", tuple(light))
    graph = {
        key: Task(key, partial(task.func, added=added[key[1]] if added else {}), shared.ref())
        for key, task in array.dask.items()
    }
    return da.Array({shared.key: shared, **graph}, array.name, array.chunks, meta=array)


def _about(parts: Sequence[Descriptor], spectrum: Spectrum) -> Json:
    return {
        "spec": "+".join(part.spec for part in parts),
        "parts": [part.spec for part in parts],
        "kinds": [part.kind for part in parts],
        "lengths": [*map(spectrum.length_of, parts)],
        "revisions": [part.revision for part in parts],
    }


def _part(objects: Objects, recipe: Recipe, name: str, block: Block) -> np.ndarray:
    """From the cache or, if they were removed since the view was made, from the pixels. Only jobs write."""
    if (cached := read_cached(objects, recipe.key, block.segment, name, block.rows)) is not None:
        return cached
    if isinstance(recipe.descriptor, StandIn):
        recipe.descriptor.refuse("The features have been removed since they were asked for, and making them")
    described = recipe.descriptor.compute(recipe.given(read_block(objects, block)))
    recipe.require_same_here(objects, most_witnesses=1)
    return getattr(described, name)


def _values(objects: Objects, block: Block, recipes: Sequence[Recipe], added: Added) -> np.ndarray:
    parts = [
        read_shares(added[recipe.key]) if recipe.key in added else _part(objects, recipe, "values", block)
        for recipe in recipes
    ]
    return np.require(joined_values(parts), requirements="W")


def _counted(objects: Objects, block: Block, recipes: Sequence[Recipe], added: Added) -> np.ndarray:
    """Added features are taken to be of the whole tile."""
    parts = [_part(objects, recipe, "counted", block) for recipe in recipes if recipe.key not in added]
    return np.require(least_counted(parts or [np.ones(len(block.rows), np.float32)]), requirements="W")
