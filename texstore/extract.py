"""Computing the features that the store lacks: each task reads, describes and writes whole segments."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from texstore import cluster
from texstore.descriptors import Described
from texstore.errors import TexstoreError, TexstoreWarning, listing
from texstore.storage import features
from texstore.storage.features import Recipe, Recipes
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.segments import Segment
from texstore.version import __version__
from texstore.views.index import TileIndex, image_names

Job = tuple[str, tuple[Recipe, ...]]


@dataclass(frozen=True)
class Extraction:
    """What an extraction did, or would do. `computed`, `cached` and `to_do` sum tiles over descriptors."""

    tiles: int
    computed: int
    cached: int
    to_do: int
    tasks: int
    bytes_to_read: int
    bytes_to_write: int


def extract(version: Version, recipes: Recipes, dry_run: bool = False) -> Extraction:
    wanted = list({recipe.key: recipe for parts in recipes.values() for recipe in parts}.values())
    _report_small_images(version, wanted)
    jobs = _missing(version, wanted)
    plan = _plan(version, wanted, jobs)
    if dry_run:
        return plan
    if not jobs:
        cluster.check_store(version.objects)
        return plan
    random.SystemRandom().shuffle(jobs)  # so that teammates who race mostly take different segments
    with cluster.writing(version.objects):
        cluster.check_workers(partial(_require_same_code, __version__, wanted))
        task = partial(_describe_segment, version.objects, __version__)
        made = cluster.run_each(task, jobs, label="Extracting features")
    computed = sum(
        count * version.segments[segment][0] for count, (segment, _) in zip(made, jobs, strict=True)
    )
    return replace(plan, computed=computed, cached=plan.cached + plan.to_do - computed, to_do=0)


def _missing(version: Version, recipes: Sequence[Recipe]) -> list[Job]:
    cached = [features.cached_segments(version.objects, recipe.key) for recipe in recipes]
    lacking = cache(lambda *done: tuple(recipe for recipe, has in zip(recipes, done, strict=True) if not has))
    jobs = ((segment, lacking(*(segment in done for done in cached))) for segment in version.segments)
    return [job for job in jobs if job[1]]


def _plan(version: Version, recipes: Sequence[Recipe], jobs: Sequence[Job]) -> Extraction:
    facts = version.facts
    widths = {recipe.key: len(recipe.descriptor.feature_names(facts.channels)) + 1 for recipe in recipes}
    to_do = pixels_read = floats_written = 0
    for segment, missing in jobs:
        tiles, pixels = version.segments[segment]
        to_do += tiles * len(missing)
        pixels_read += pixels
        floats_written += tiles * sum(widths[recipe.key] for recipe in missing)
    cached = version.tiles * len(recipes) - to_do
    return Extraction(
        version.tiles, 0, cached, to_do, len(jobs), pixels_read * facts.pixel_bytes, floats_written * 4
    )


def _report_small_images(version: Version, recipes: Sequence[Recipe]) -> None:
    for descriptor in (recipe.descriptor for recipe in recipes):
        if 0 < version.facts.smallest < descriptor.min_size:
            pieces = TileIndex(version).pieces
            small = pieces[pieces[["height", "width"]].min(axis=1) < descriptor.min_size]
            warnings.warn(
                f"{descriptor.spec} needs tiles of at least {descriptor.min_size} px, so its features "
                f"are NaN for {listing(image_names(small).unique())}.",
                TexstoreWarning,
                stacklevel=5,
            )


def _require_same_code(client_version: str, recipes: Sequence[Recipe]) -> None:
    if client_version != __version__:
        raise TexstoreError(f"a worker has texstore {__version__}, and the client has {client_version}.")
    for recipe in recipes:
        if replace(recipe).key != recipe.key:
            raise TexstoreError(
                f"a worker has another revision of {recipe.descriptor.spec} than the client. "
                "Install the same code everywhere."
            )


def _describe_segment(objects: Objects, client_version: str, job: Job) -> int:
    """Returns how many recipes it computed. It checks again all that the client did, since workers join
    late, Dask reruns the tasks of dead ones, and teammates race."""
    name, recipes = job
    _require_same_code(client_version, recipes)
    cluster.require_visible(objects)
    recipes = tuple(recipe for recipe in recipes if not features.is_cached(objects, recipe.key, name))
    if not recipes:
        return 0
    segment = Segment(objects, name)
    parts: list[list[Described]] = [[] for _ in recipes]
    for span in segment.spans():
        tiles = segment.read(span, recipes[0].value_range)
        for recipe, described in zip(recipes, parts, strict=True):
            described.append(recipe.descriptor.compute(tiles))
    for recipe, described in zip(recipes, parts, strict=True):
        whole = Described(*map(np.concatenate, zip(*described, strict=True)))
        features.write_features(objects, recipe, name, whole, channels=tiles.pixels.shape[1])
    return len(recipes)
