"""Laying an xarray mask or label image on its image by coordinates, in whatever order each is stored."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import UsageError
from texstore.inputs.images import MOST_PIXELS_APART


def aligned(
    overlay: xr.DataArray, noun: str, dim: Hashable, wanted: np.ndarray, *, is_in_plane: bool
) -> xr.DataArray:
    """The overlay at the image's coordinates along one dimension. One that has none there is trusted."""
    if dim not in overlay.coords or not len(wanted):
        return overlay
    own, tolerance = overlay[dim].values, None
    if is_in_plane and len(wanted) > 1 and {own.dtype.kind, wanted.dtype.kind} <= {*"iuf"}:
        own, wanted = own.astype(float), wanted.astype(float)
        tolerance = MOST_PIXELS_APART * abs(np.diff(wanted)).min()
    for order in (slice(None), slice(None, None, -1)):
        if len(own) == len(wanted) and _agree(own[order], wanted, tolerance):
            return overlay.isel({dim: order})
    found = _positions(own, wanted, tolerance)
    if (found < 0).any():
        raise UsageError(
            f"The {noun} lies elsewhere than its image: its {dim} {_extent(own)}, and the image's "
            f"{_extent(wanted)}. Resample it to the image's grid, or pass its `.values` to go by position."
        )
    return overlay.isel({dim: found})


def _agree(own: np.ndarray, wanted: np.ndarray, tolerance: float | None) -> bool:
    if tolerance is None:
        return pd.Index(own).equals(pd.Index(wanted))
    return np.allclose(own, wanted, rtol=0, atol=tolerance, equal_nan=True)


def _positions(own: np.ndarray, wanted: np.ndarray, tolerance: float | None) -> np.ndarray:
    """Where each wanted value is among the overlay's own, or -1."""
    index = pd.Index(own)
    if index.empty or not index.is_unique or index.hasnans:
        return np.array([-1])
    if tolerance is None:
        return index.get_indexer(pd.Index(wanted))
    order = own.argsort()
    nearest = index[order].get_indexer(pd.Index(wanted), "nearest", tolerance=tolerance)
    return np.where(nearest < 0, -1, order[nearest])


def _extent(values: np.ndarray) -> str:
    return f"runs from {values[0]} to {values[-1]} in {len(values):,} values" if len(values) else "is empty"
