"""Carrying a GeoTIFF's position to its map, whose cells are `stride` pixels wide and centred on windows."""

from typing import Any

import numpy as np

from texstore.maps.grid import Grid

GeoTags = dict[int, Any]

_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEYS = 33550, 33922, 34264, 34735
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2
_GEOGRAPHIC_CRS, _PROJECTED_CRS, _USER_DEFINED = 2048, 3072, 32767


def to_cells(grid: Grid, from_centres: bool = False) -> np.ndarray:
    """The matrix from a map's (column, row, 1) to its scene's, counted from corners or else from centres."""
    start = (grid.window - (1 if from_centres else grid.stride)) / 2
    return np.array([[grid.stride, 0, start], [0, grid.stride, start], [0, 0, 1]])


def map_tags(tags: GeoTags, grid: Grid) -> GeoTags:
    """The scene's tags, as they must be for the map."""
    change = to_cells(grid, from_centres=_key(tags, _RASTER_TYPE) == _PIXEL_IS_POINT)
    moved = dict(tags)
    if _TRANSFORMATION in tags:
        matrix = np.reshape(tags[_TRANSFORMATION], (4, 4)).astype(float)
        matrix[:, [0, 1, 3]] = matrix[:, [0, 1, 3]] @ change
        moved[_TRANSFORMATION] = tuple(matrix.ravel().tolist())
    if _TIEPOINTS in tags:
        points = np.reshape(tags[_TIEPOINTS], (-1, 6)).astype(float)
        points[:, :2] = (points[:, :2] - change[:2, 2]) / grid.stride
        if _PIXEL_SCALE in tags:  # tied at the first cell, as some readers assume
            across, down = np.multiply(tags[_PIXEL_SCALE][:2], grid.stride).tolist()
            points[:, 3:5] -= points[:, :2] * (across, -down)
            points[:, :2] = 0
            moved[_PIXEL_SCALE] = (across, down, *tags[_PIXEL_SCALE][2:])
        moved[_TIEPOINTS] = tuple(points.ravel().tolist())
    return moved


def affine(tags: GeoTags) -> np.ndarray | None:
    """The 2 × 3 matrix from (column, row, 1), counted from corners, to the ground's (x, y)."""
    if _TRANSFORMATION in tags:
        matrix = np.reshape(tags[_TRANSFORMATION], (4, 4))[:2, [0, 1, 3]].astype(float)
    elif _PIXEL_SCALE in tags and _TIEPOINTS in tags:
        (column, row, _, x, y), (across, down) = tags[_TIEPOINTS][:5], tags[_PIXEL_SCALE][:2]
        matrix = np.array([[across, 0, x - column * across], [0, -down, y + row * down]], float)
    else:
        return None
    if _key(tags, _RASTER_TYPE) == _PIXEL_IS_POINT:
        matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2
    return matrix


def ground_coordinates(tags: GeoTags, height: int, width: int) -> dict[str, np.ndarray]:
    """The ground's y and x at the pixels' centres, unless the scene is rotated."""
    matrix = affine(tags)
    if matrix is None or matrix[0, 1] or matrix[1, 0]:
        return {}
    return {
        "y": matrix[1, 1] * (np.arange(height) + 0.5) + matrix[1, 2],
        "x": matrix[0, 0] * (np.arange(width) + 0.5) + matrix[0, 2],
    }


def position_attrs(tags: GeoTags) -> dict[str, Any]:
    """The position as rioxarray and GDAL look for it in Zarr, and the tags themselves for any other CRS."""
    attrs: dict[str, Any] = (
        {"geotiff_tags": {str(code): value for code, value in tags.items()}} if tags else {}
    )
    if (matrix := affine(tags)) is not None:
        attrs["transform"] = matrix.ravel().tolist()
    code = _key(tags, _PROJECTED_CRS) or _key(tags, _GEOGRAPHIC_CRS)
    if code and code != _USER_DEFINED:
        attrs |= {"crs": f"EPSG:{code}", "_CRS": {"url": f"http://www.opengis.net/def/crs/EPSG/0/{code}"}}
    return attrs


def moved_geotransform(text: str, grid: Grid) -> str:
    """GDAL's six numbers, which rioxarray keeps on its `spatial_ref` coordinate, for the map."""
    matrix = np.roll(np.array(text.split(), float).reshape(2, 3), -1, axis=1) @ to_cells(grid)
    return " ".join(map(str, np.roll(matrix, 1, axis=1).ravel().tolist()))


def _key(tags: GeoTags, wanted: int) -> int | None:
    entries = np.reshape(tags.get(_KEYS, ()), (-1, 4))[1:].tolist()
    return next((value for key, elsewhere, _, value in entries if key == wanted and not elsewhere), None)
