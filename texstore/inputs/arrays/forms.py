"""Telling the forms that pixels come in, and taking their values."""

import math
import os
import sys
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from texstore.errors import UsageError

_NODATA_ATTRIBUTES = ("_FillValue", "nodata", "missing_value")


def is_array(images: Any) -> bool:
    """Whether this is one array of pixels or one Pillow image, as opposed to a path or a collection."""
    return is_pillow(images) or (hasattr(images, "ndim") and getattr(images, "dtype", None) != np.object_)


def is_pillow(image: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")  # whoever holds one has imported it
    return isinstance(image, getattr(pillow, "Image", ()))


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def values_of(array: Any, chunk: int | None) -> Any:
    """A NumPy, masked or Dask array; with `chunk`, a Dask array."""
    if type(array) is np.ndarray and not chunk:
        return array
    if isinstance(array, str | os.PathLike):
        raise UsageError(
            f"Pixels are needed here, not the path {str(array)!r}. Read the image, or ingest it."
        )
    if isinstance(array, xr.Dataset):
        raise UsageError("Pixels are needed here, not an xarray Dataset. Pass one of its variables.")
    if isinstance(array, xr.DataArray):
        array = array.variable
    if isinstance(array, xr.Variable):
        return (array.chunk(dict.fromkeys(array.dims, chunk)) if chunk and not array.chunks else array).data
    if is_lazy(array):
        return array
    is_masked = isinstance(array, np.ma.MaskedArray)
    if not (is_masked or (chunk and hasattr(array, "dtype"))):
        try:
            array = np.asarray(array)
        except ValueError:
            raise mixed_sizes() from None
    if not chunk:
        return array
    import dask.array as da  # slow to import, and describing an array does without

    return da.from_array(array, chunks=chunk, name=False, asarray=not is_masked)


def nodata_values(attributes: Mapping[Hashable, Any]) -> set[float]:
    """An attribute may hold several values, or words such as "none". NaN is invalid in any case."""
    values = set()
    for name in attributes.keys() & _NODATA_ATTRIBUTES:
        with suppress(TypeError, ValueError):
            values |= {float(value) for value in np.ravel(attributes[name])}
    return {value for value in values if not math.isnan(value)}


def mixed_sizes() -> UsageError:
    return UsageError("The images differ in size. Describe each, or use tx.TextureFeatures.")
