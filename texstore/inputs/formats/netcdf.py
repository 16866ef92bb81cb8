"""NetCDF variables. GDAL decodes them, and their axes and coordinates mean what they do in xarray."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.files import File
from texstore.inputs.formats import gdal
from texstore.inputs.formats.headers import Header, kept_images
from texstore.inputs.formats.rasters import Raster, header_of
from texstore.inputs.images import Picture, Position, Stored, decode_upright
from texstore.inputs.metadata.axes import find_axes
from texstore.inputs.recent import Recent

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"\x89HDF\r\n\x1a\n")

_RUN_BYTES = 1 << 24
_RUNS = Recent[np.ndarray](2)
_BOTTOM_UP, _TRANSPOSED = 4, 5  # as orientations


def netcdf_images(file: File) -> Sequence[Stored]:
    return kept_images(file, lambda file: list(_variables(file)))


class _Plane(NamedTuple):
    """How a variable's images are stored."""

    raster: Raster
    lines: tuple[str | None, ...]  # the variables that hold its y and x
    is_transposed: bool
    is_bottom_up: bool

    def turned(self, header: Header) -> Header:
        fields, orientation = header.fields, _TRANSPOSED if self.is_transposed else _BOTTOM_UP
        if not (self.is_transposed or self.is_bottom_up):
            return header._replace(position=self.position)

        def decode(file: File, rows: slice, columns: slice) -> Picture:
            stored = Stored(decode=partial(header.decode, file), orientation=orientation, **header.fields)
            return decode_upright(stored, (rows, columns))

        if self.is_transposed:
            sides = {"height": fields["width"], "width": fields["height"], "block": fields["block"][::-1]}
            fields = fields | sides
        return Header(fields, decode, self.position)

    def position(self, file: File) -> Position:
        import xarray as xr

        from texstore.inputs.metadata.positions import position_from

        stated = self.raster.position(file)
        if not all(self.lines):
            return stated
        y, x = (_coordinate(file, str(line)) for line in self.lines)
        coords: Any = {"y": xr.Variable("y", y[::-1] if self.is_bottom_up else y), "x": xr.Variable("x", x)}
        return position_from(coords, ("y", "x"), {"crs": stated.crs, "transform": stated.transform})


def _variables(file: File) -> Iterator[Header]:
    """Each plane of each variable of a NetCDF file, without those that are coordinates of others."""
    with Raster("netCDF").opened(file) as dataset:
        listed = dataset.tags(ns="SUBDATASETS")
        names = [name.rpartition('":')[2] for key, name in listed.items() if key.endswith("_NAME")]
        only = dataset.tags(1).get("NETCDF_VARNAME", "") if dataset.count else ""
    structure = gdal.netcdf_structure(file)
    arrays, is_gdals = dict(_arrays(structure)), "GDAL" in structure.get("attributes", {})
    found, coordinates = {}, set()
    for name in names or [""]:
        raster = _raster(name)
        with raster.opened(file) as dataset:
            for key, value in dataset.tags().items():
                if key.endswith(("#coordinates", "#bounds", "#climatology")):
                    coordinates.update(value.split())
            if dataset.count and not name.endswith(("_bnds", "_bounds")):
                found[name] = _plane_headers(raster, dataset), _extra_axes(dataset)
    for name, (headers, extra) in found.items():
        if name.rpartition("/")[2] not in coordinates:
            dims, is_transposed = _plane_dims(_array_named(name or only, arrays), extra)
            lines = tuple(dim if dim in arrays else None for dim in dims)
            is_bottom_up = is_gdals and not is_transposed and _is_bottom_up(file, lines[0])
            plane = _Plane(_raster(name), lines, is_transposed, is_bottom_up)
            yield from map(plane.turned, headers)


def _raster(variable: str) -> Raster:
    name = variable if variable.count("/") > 1 else variable.removeprefix("/")
    return Raster("netCDF", name and 'NETCDF:"{}":' + name.replace("{", "{{").replace("}", "}}"))


def _arrays(group: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for name, array in group.get("arrays", {}).items():
        yield f"{path}/{name}", array
    for name, inner in group.get("groups", {}).items():
        yield from _arrays(inner, f"{path}/{name}")


def _array_named(name: str, arrays: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """GDAL leaves out the group of a file's only variable."""
    path = "/" + name.removeprefix("/")
    return arrays.get(path) or next(array for place, array in arrays.items() if place.endswith(path))


def _plane_dims(array: dict[str, Any], extra: list[str]) -> tuple[list[str], bool]:
    """The paths of its y and x, and whether x is stored first."""
    paths = [dim if isinstance(dim, str) else dim["full_name"] for dim in array["dimensions"]]
    names = [path.rpartition("/")[2] for path in paths]
    read = [axis for axis, name in enumerate(names) if name not in extra]
    try:
        plane = find_axes(names, array["dimension_size"]).image[-2:]
    except InputError:  # where names say nothing, NetCDF has an agreed order
        plane = read
    if sorted(plane) != read:
        raise InputError("its rows and columns are not its last two axes. Transpose it, or save it as Zarr.")
    return [paths[axis] for axis in plane], plane != read


def _is_bottom_up(file: File, y: str | None) -> bool:
    """For a file of GDAL's, which turns an image over to write it unless it is told not to."""
    return y is None or bool(np.diff(_coordinate(file, y)).sum() >= 0)


def _coordinate(file: File, path: str) -> np.ndarray:
    with _raster(path).opened(file) as dataset:
        values, (scale,), (offset,) = dataset.read(1).ravel(), dataset.scales, dataset.offsets
    return np.asarray(values if (scale, offset) == (1, 0) else values * scale + offset)


def _extra_axes(dataset: gdal.Dataset) -> list[str]:
    return re.findall(r"[^{},]+", dataset.tags().get("NETCDF_DIM_EXTRA", ""))


def _plane_headers(raster: Raster, dataset: gdal.Dataset) -> list[Header]:
    """Opening a variable takes longer the more planes it has, so small ones are read many at a time."""
    planes = _planes(dataset)
    first = header_of(raster, dataset, planes[0], {})
    plane_bytes = len(planes[0]) * dataset.height * dataset.width * first.fields["dtype"].itemsize
    together = _RUN_BYTES // plane_bytes
    if together < 2:
        return [first._replace(decode=partial(raster.read, bands)) for bands in planes]
    runs = [tuple(chain(*planes[start : start + together])) for start in range(0, len(planes), together)]
    return [
        first._replace(decode=partial(_from_run, raster, runs[n // together], n % together, len(bands)))
        for n, bands in enumerate(planes)
    ]


def _from_run(
    raster: Raster, run: tuple[int, ...], index: int, samples: int, file: File, rows: slice, columns: slice
) -> Picture:
    def read() -> np.ndarray:
        with raster.opened(file) as dataset:
            return np.asarray(dataset.read(list(run)))

    pixels = _RUNS.get((file.location, file.stamp(), raster, run[0]), read, is_settled=bool(file.stamp()))
    return Picture(pixels[index * samples : (index + 1) * samples, rows, columns].copy())


def _planes(dataset: gdal.Dataset) -> list[list[int]]:
    """A variable's bands, image by image: an axis with a channel's name runs within one."""
    limits.check_pages(dataset.count)
    axes = _extra_axes(dataset)
    others = [axes[axis] for axis in find_axes([*axes, "y", "x"], ()).others]
    if others == axes:
        return [[band] for band in dataset.indexes]
    images = defaultdict(list)
    for band in dataset.indexes:
        tags = dataset.tags(band)
        images[tuple(tags[f"NETCDF_DIM_{axis}"] for axis in others)].append(band)
    return list(images.values())
