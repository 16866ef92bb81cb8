"""How much of the world a pixel spans, as text: "0.499 µm", "30 m", or across and down, "15 × 60 m"."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from texstore.inputs.images import Page, Position, Spacing

_SQUARE = 0.01  # sides that differ by less are spelt as one
_TRUE_TO_SCALE = 0.02  # a projection that stretches the ground less, as UTM does, is taken at its word
_MOST_MISFIT = 0.1  # of control points from an even grid, as a share of their spread
_EARTH_CENTRED = "EPSG:4978"


class _Unit(NamedTuple):
    size: float
    name: str  # metres or degrees
    step: float  # about 10 km, over which a projection's scale hardly changes


def page_resolution(page: Page) -> str:
    return resolution_of(page.position, (page.height, page.width), page.spacing)


def resolution_of(position: Position, size: tuple[int, int], spacing: Spacing | None = None) -> str:
    """At the centre of an image of this height and width. Empty if it is not known."""
    if spacing:
        return _spelt(*spacing[::-1], "µm")
    if not (position.crs and (unit := _unit_of(position.crs))):
        return ""
    if (grid := _grid_of(position)) is None or not np.isfinite(grid).all():
        return ""
    steps, centre = grid[:, :2], grid @ (size[1] / 2, size[0] / 2, 1)
    on_map = np.linalg.norm(steps, axis=0) * unit.size
    to_metres = _to_metres(position.crs, *(np.round(centre / unit.step) * unit.step).tolist(), unit.step / 10)
    if to_metres is None:
        return _spelt(on_map[0], on_map[1], unit.name)
    on_ground = np.linalg.norm(to_metres @ steps, axis=0)
    is_true = unit.name == "m" and (abs(on_ground - on_map) <= _TRUE_TO_SCALE * on_map).all()
    across, down = on_map if is_true else on_ground
    return _spelt(across, down, "m")


def _spelt(across: float, down: float, unit: str) -> str:
    if not 0 < across * down < math.inf:
        return ""
    if math.isclose(across, down, rel_tol=_SQUARE):
        return f"{math.sqrt(across * down):.4g} {unit}"
    return f"{across:.4g} × {down:.4g} {unit}"


def _grid_of(position: Position) -> np.ndarray | None:
    """Its transform as a matrix, or the one that its control points nearly follow."""
    if position.transform:
        return np.reshape(position.transform, (2, 3))
    points = np.reshape(position.control_points, (-1, 5))
    if len(points) < 3 or not np.isfinite(points).all():
        return None
    pixels, ground = np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2:4]
    grid, _, rank, _ = np.linalg.lstsq(pixels, ground, rcond=None)
    misfit, spread = np.linalg.norm(pixels @ grid - ground), np.linalg.norm(ground - ground.mean(axis=0))
    return grid.T if rank == 3 and misfit <= _MOST_MISFIT * spread else None


@lru_cache(maxsize=4096)
def _to_metres(crs: str, x: float, y: float, step: float) -> np.ndarray | None:
    """The 3 × 2 matrix from a small move on the map to one in space. None for a local grid."""
    import rasterio
    from rasterio import warp

    corners = [x, x + step, x], [y, y, y + step], [0, 0, 0]
    try:
        with rasterio.Env():
            points = np.array(warp.transform(crs, _EARTH_CENTRED, *corners))
    except Exception:  # GDAL's errors have no public class
        return None
    return (points[:, 1:] - points[:, :1]) / step if np.isfinite(points).all() else None


@lru_cache(maxsize=64)
def _unit_of(crs: str) -> _Unit | None:
    import rasterio

    try:
        projection = rasterio.CRS.from_user_input(crs)
        name, factor = projection.units_factor
    except ValueError:
        return None
    if projection.is_geographic:
        return _Unit(math.degrees(factor), "°", 0.1 / math.degrees(factor))
    return None if name == "unknown" else _Unit(factor, "m", 1e4 / factor)
