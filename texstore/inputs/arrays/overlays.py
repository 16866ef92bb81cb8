"""Laying a mask or a label image on the images of an array."""

import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from texstore.errors import InputError, TexstoreError, UsageError
from texstore.inputs.arrays.alignment import aligned
from texstore.inputs.arrays.forms import is_lazy, nodata_values, values_of
from texstore.inputs.metadata.axes import Axes, array_axes, names_plane


class Overlay(NamedTuple):
    """A kind of array that has a value for each pixel of an image."""

    noun: str
    values: Callable[[Any], Any]
    misfit: type[TexstoreError]


def _is_marked(mask: Any) -> Any:
    if is_lazy(mask):
        return mask.map_blocks(_is_marked, meta=np.empty((0,) * mask.ndim, bool))
    mask = np.ma.filled(mask, 0)
    return mask if mask.dtype == bool else (mask > 0) | (mask < 0)  # NaN is neither


def _objects(labels: Any) -> Any:
    if labels.dtype.kind not in "biuf":
        raise UsageError(f"A label image holds whole numbers, not {labels.dtype}.")
    if is_lazy(labels):
        return labels.map_blocks(_objects, meta=np.empty((0,) * labels.ndim, labels.dtype))
    return np.ma.filled(labels, 0)


MASK = Overlay("mask", _is_marked, UsageError)
LABEL_IMAGE = Overlay("label image", _objects, InputError)


def without_fill(labels: Any) -> Any:
    """An xarray's fill value marks no object, as a file's nodata does not."""
    if isinstance(labels, xr.DataArray) and (fills := nodata_values(labels.attrs) - {0}):
        return labels.where(~labels.isin([*fills]), labels.dtype.type(0))
    return labels


def laid(
    array: Any,
    kind: Overlay,
    names: Sequence[Hashable],
    coords: Mapping[Hashable, xr.Variable],
    shape: Sequence[int],
    axes: Axes,
    chunk: int | None,
) -> Any:
    """(tile, y, x) from an overlay that names its axes, or else has the image's, less the channels."""
    if isinstance(array, str | os.PathLike):
        raise UsageError(
            f"A {kind.noun} file goes with an image file. For an array, pass the {kind.noun} as an array too."
        )
    plane, own = axes.image[-2:], array.dims if isinstance(array, xr.DataArray) else ()
    marks = array if own else values_of(array, chunk)
    if own and {*own} <= {*names}:
        its_axes = [names.index(name) for name in own]
    elif own and marks.ndim == 2 and array_axes(own, marks.shape, None).image == [1, 0]:
        its_axes = plane[::-1]
    elif marks.ndim == 2 and names_plane(own):
        its_axes = plane
    else:
        its_axes = sorted(plane if marks.ndim == 2 else axes.others + plane)
    if own:
        for dim, axis in zip(own, its_axes, strict=False):
            if len(own) == len(its_axes) and names and names[axis] in coords:
                marks = aligned(marks, kind.noun, dim, coords[names[axis]].values, is_in_plane=axis in plane)
        marks = values_of(marks, chunk)
    marks = kind.values(marks)
    wanted = (math.prod(shape[axis] for axis in axes.others), *(shape[axis] for axis in plane))
    has_right_axes = {*plane} <= {*its_axes} <= {*plane, *axes.others}
    if has_right_axes and marks.shape == tuple(shape[axis] for axis in its_axes):
        return spread(marks, its_axes, shape, axes.others, plane)
    if marks.shape == wanted:
        return marks
    each = f", or {wanted} for the whole stack" if wanted[0] > 1 else ""
    raise kind.misfit(f"The {kind.noun} has the shape {marks.shape}, but the image needs {wanted[1:]}{each}.")


def spread(data: Any, its_axes: list[int], shape: Sequence[int], others: list[int], kept: list[int]) -> Any:
    """An array on some of the image's axes, repeated for every image, as (tile, *kept)."""
    order = others + kept
    data = data.transpose([its_axes.index(axis) for axis in order if axis in its_axes])
    data = data[tuple(slice(None) if axis in its_axes else None for axis in order)]
    data = np.broadcast_to(data, tuple(shape[axis] for axis in order))
    return data.reshape(math.prod(data.shape[: len(others)]), *data.shape[len(others) :])
