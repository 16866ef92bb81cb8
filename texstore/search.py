"""Finding the tiles nearest to an image, by a scan of every block on the workers."""

import os
from numbers import Integral
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from texstore import inputs
from texstore.cluster import compute
from texstore.description import Description
from texstore.descriptors import Descriptor, parse
from texstore.descriptors.ranges import ValueRange, band_ranges, in_floats
from texstore.errors import InputError, UsageError
from texstore.evaluate.comparability import Imagery
from texstore.inputs.arrays.stack import stated_pages
from texstore.inputs.sources.bands import bands_beside, pattern_for
from texstore.scales import Parts, Scaling
from texstore.scales.distances import distances
from texstore.storage.log import Version
from texstore.views import TileIndex


def similar(features: xr.Dataset, query: np.ndarray, k: int = 10) -> xr.Dataset:
    """The k tiles nearest to `query`, nearest first: their `distance`, `index` on `tile`, and coordinates.

    The distance is chi-square on histograms and Euclidean on standardised statistics.
    """
    if len(features.data_vars) != 1:
        raise UsageError("A search takes one descriptor. Join several with +, as in mrelbp+letrist.")
    if not isinstance(k, Integral) or k < 1:
        raise UsageError(f"`k=` must be a whole number of at least 1, not {k!r}.")
    (variable,) = features.values()
    parts, query = Parts.of(variable.attrs), np.asarray(query)
    _check_query(query, parts, str(variable.name))
    rooted = da.asarray(variable.data).map_blocks(parts.rooted, meta=np.empty((0, 0), np.float32))
    scaling = _fit_scaling(rooted, parts)
    scan = rooted.map_blocks(_distances, parts.rooted(query), parts, scaling, drop_axis=1, meta=np.empty(0))
    (distance,) = compute(scan, title="Searching")
    index = _nearest(distance, k)
    places = {
        name: coord.variable[index] for name, coord in features.coords.items() if coord.dims == ("tile",)
    }
    hits = xr.Dataset({"distance": ("tile", distance[index]), "index": ("tile", index)}, coords=places)
    return hits.assign_attrs(features.attrs, descriptor=str(variable.name)).load()


def query_vector(
    index: TileIndex,
    features: xr.Dataset,
    image: Any,
    spec: str | Descriptor,
    mask: Any = None,
    channel_axis: int | str | None = None,
    value_range: ValueRange | None = None,
) -> tuple[np.ndarray, list[str]]:
    """The features of the stored tile at a position, or of an array or a file read as the data set's were.

    With notes on what is taken on trust.
    """
    version, facts = index.version, index.version.facts
    own = facts.value_range or (0, 255)
    if value_range is not None and (
        band_ranges(in_floats(value_range), facts.channels) != band_ranges(own, facts.channels)
    ):
        raise UsageError(
            f"The query is compared with the features of {version.name}, so it takes that data set's grey "
            f"scale, {own}, and not {value_range}. Leave out `value_range=`, or rescale the image."
        )
    if isinstance(image, Integral):
        if not 0 <= int(image) < version.tiles:
            raise UsageError(f"Data set {version.name} has tiles 0 to {version.tiles - 1}, and not {image}.")
        if mask is not None:
            raise UsageError("A stored tile has its own mask. To give another, search with its pixels.")
        return next(iter(features.values())).variable[int(image)].to_numpy(), []
    parts, reading = parse(spec), inputs.Reading.of(facts.rule)
    if isinstance(image, str | os.PathLike):
        name = os.fspath(image)
        picture, page = _from_file(version, name, mask, reading)
    else:
        stack = inputs.as_stack(image, mask, channel_axis, rgb=inputs.takes_rgb(reading, facts.channels))
        if facts.is_rgb:
            stack.require_colour(parts)
        if len(stack.pixels) != 1:
            raise UsageError(f"Search with one image, not a stack of {len(stack.pixels)}.")
        name, picture = "The image", next(stack.pictures(reading))
        (page,) = stated_pages(image, stack, reading)
    notes = Imagery.of(index).require_page(name, page)
    job = Description(parts, facts.value_range, spectrum=facts.spectrum)
    return np.asarray(job.run(inputs.Stack.of([picture])).values[0]), notes


def _from_file(
    version: Version, path: str, mask: Any, reading: inputs.Reading
) -> tuple[inputs.Picture, inputs.Page]:
    """The image, and its page. The mask is a file or an array."""
    facts = version.facts
    pattern = pattern_for(path, facts.rule.bands, facts.band_names)
    source = bands_beside(path, pattern) if pattern else path
    if len(pages := inputs.read_pages(source, reading)) > 1:
        raise UsageError(f"{path} holds {len(pages)} images. Search with one.")
    if mask is None or isinstance(mask, str | os.PathLike):
        picture = inputs.read(source, reading, mask=None if mask is None else os.fspath(mask))
    else:
        picture = next(
            inputs.Stack.of([inputs.read(source, reading)]).masked(mask).pictures(inputs.Reading())
        )
    return picture, pages[0]


def _check_query(query: np.ndarray, parts: Parts, name: str) -> None:
    if query.shape != (parts.length,):
        raise UsageError(
            f"The query has the shape {query.shape}, but {name} has {parts.length} features here. "
            "Give one image with as many channels as the data set."
        )
    if not np.isfinite(query).all():
        raise InputError(f"{name} found nothing to count in the query. Give a larger image or mask.")


def _fit_scaling(rooted: da.Array, parts: Parts) -> Scaling:
    if not parts.needs_fitting:
        return Scaling.neutral(parts.length)
    blocks = rooted.map_blocks(_power_sums, chunks=(3, parts.length), meta=np.empty((0, 0)))
    count, total, squares = compute(blocks, title="Scaling")[0].reshape(-1, 3, parts.length).sum(axis=0)
    mean = total / np.maximum(count, 1)
    return Scaling.from_moments(parts, mean, squares / np.maximum(count, 1) - mean**2)


def _power_sums(rooted: np.ndarray) -> np.ndarray:
    values = rooted[np.isfinite(rooted).all(axis=1)].astype(np.float64)
    return np.stack([np.full(values.shape[1], len(values)), values.sum(axis=0), (values**2).sum(axis=0)])


def _distances(rooted: np.ndarray, query: np.ndarray, parts: Parts, scaling: Scaling) -> np.ndarray:
    return distances(scaling.apply(query[None]), scaling.apply(rooted), parts.is_histogram)[0]


def _nearest(distance: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k least distances; ties go to the earlier tile, and NaN is never near."""
    index = np.flatnonzero(np.isfinite(distance))
    if k < len(index):
        index = index[distance[index] <= np.partition(distance[index], k - 1)[k - 1]]
    return index[np.argsort(distance[index], kind="stable")[:k]]
