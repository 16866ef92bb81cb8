"""Where an array lies on the ground, by its coordinates: in memory, in Zarr or in NetCDF."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from texstore.inputs.images import Position, shortest_crs

_MOST_UNEVENNESS = 0.01  # of a pixel
_CONTROL_POINTS_ACROSS = 16


def position_from(
    coords: Mapping[Hashable, xr.Variable], dims: tuple[Hashable, Hashable], attrs: Mapping[Hashable, Any]
) -> Position:
    """An xarray's position. Its coordinates overrule a stated transform, which slicing leaves stale."""
    mappings = [coords.get(str(attrs.get("grid_mapping"))), *coords.values()]
    about = next((each.attrs for each in mappings if each is not None and _is_grid_mapping(each)), {})
    crs = _crs(about.get("crs_wkt") or about.get("spatial_ref") or attrs.get("crs") or _gdal_crs(attrs))
    stated = _stated_transform(about, attrs)
    # rioxarray gives a rotated scene its coordinates as `xc` and `yc`.
    names = ("xc", "yc") if {"xc", "yc"} <= coords.keys() and (crs or stated) else dims[::-1]
    ground = [coords[name] for name in names if name in coords and coords[name].dtype.kind in "iuf"]
    sizes = {dim: size for each in ground for dim, size in each.sizes.items()}
    if not ground:
        return Position(stated, crs)
    are_pixel_numbers = not (crs or stated) and all(each.dtype.kind != "f" for each in ground)
    if len(ground) < 2 or len(sizes) < 2 or min(sizes.values()) < 2 or are_pixel_numbers:
        return Position(None, crs)
    x, y = (each.set_dims({dim: sizes[dim] for dim in dims}) for each in ground)
    if transform := _even_transform(x, y):
        return Position(transform, crs)
    return Position(None, crs, _control_points(x, y) if crs else ())


def _is_grid_mapping(variable: xr.Variable) -> bool:
    return bool(variable.attrs.keys() & {"crs_wkt", "spatial_ref", "GeoTransform"})


def _gdal_crs(attrs: Mapping[Hashable, Any]) -> str | None:
    """As GDAL states it in Zarr."""
    stated = attrs.get("_CRS")
    return stated.get("wkt") or stated.get("url") if isinstance(stated, dict) else None


def _crs(stated: Any) -> str | None:
    if stated is None:
        return None
    import rasterio

    try:
        with rasterio.Env():  # or GDAL prints what it cannot parse
            return shortest_crs(rasterio.CRS.from_user_input(stated).to_wkt(version="WKT2_2019"))
    except ValueError:  # an attribute named "crs" may hold any words
        return None


def _stated_transform(about: Mapping[Any, Any], attrs: Mapping[Hashable, Any]) -> tuple[float, ...] | None:
    try:
        if "GeoTransform" in about:
            x, across, row_shift, y, column_shift, down = map(float, about["GeoTransform"].split())
        else:
            across, row_shift, x, column_shift, down, y = map(float, tuple(attrs["transform"])[:6])
    except (KeyError, TypeError, ValueError):
        return None
    return across, row_shift, x, column_shift, down, y


def _even_transform(x: xr.Variable, y: xr.Variable) -> tuple[float, ...] | None:
    """From the ground's x and y at each pixel's centre, if they are evenly spaced."""
    transform: list[float] = []
    for ground in (x, y):
        edges = ground[0].values, ground[:, 0].values
        across, down = steps = [(float(edge[-1]) - float(edge[0])) / (len(edge) - 1) for edge in edges]
        start = float(edges[0][0])
        for edge, step in zip(edges, steps, strict=True):
            tolerance = _MOST_UNEVENNESS * np.hypot(across, down) + 2 * np.spacing(abs(edge).max())
            if not any(steps) or not (abs(start + step * np.arange(len(edge)) - edge) <= tolerance).all():
                return None
        transform += [across, down, start - (across + down) / 2]
    return tuple(transform)


def _control_points(x: xr.Variable, y: xr.Variable) -> tuple[tuple[float, ...], ...]:
    rows, columns = (
        np.unique(np.linspace(0, side - 1, _CONTROL_POINTS_ACROSS, dtype=int)) for side in x.shape
    )
    ground = (each[rows, columns].values for each in (x, y))
    points = np.stack(np.broadcast_arrays(columns + 0.5, rows[:, None] + 0.5, *ground, 0), -1).reshape(-1, 5)
    return tuple(map(tuple, points[np.isfinite(points).all(axis=1)].tolist()))
