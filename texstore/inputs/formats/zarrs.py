"""Zarr arrays, groups of them and OME-Zarr images, with their axes taken from their names."""

import base64
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.storage import LocalStore

from texstore.buckets import is_s3
from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.formats.spacings import multiscale_spacing
from texstore.inputs.images import PHOTOGRAPH, Picture, Position, Stored, both
from texstore.inputs.metadata.axes import find_axes
from texstore.inputs.metadata.channel_names import coordinate_names
from texstore.inputs.pixels.conversion import has_data

_PHOTOGRAPHS = {"label image", "macro image"}
_NOT_THE_SPECIMEN = {*_PHOTOGRAPHS, "label", "macro", "overview", "thumbnail", "thumbnail image"}
_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping", "cell_measures")
_PACKING = ("scale_factor", "add_offset", "_Unsigned")


class _Array(NamedTuple):
    pixels: zarr.Array
    names: Sequence[str | None]  # of its axes
    beside: dict[str, Any]  # the members of its group, among which are its coordinates
    pyramid: dict[str, Any] | None = None  # OME-Zarr's account of it
    levels: Sequence[zarr.Array] = ()  # its smaller copies
    labels: Sequence[str] = ()  # OME-Zarr's, of its channels


def zarr_images(location: str) -> Sequence[Stored]:
    if is_s3(location):
        from texstore.inputs.formats.zarr_buckets import ZarrBucket

        root = zarr.open(ZarrBucket(location), mode="r")
    else:
        root = zarr.open(LocalStore(location, read_only=True), mode="r")
    return _Planes(list(_arrays(root, {})))


def _arrays(node: Any, beside: dict[str, Any]) -> Iterator[_Array]:
    """Each array that holds pixels. A pyramid is one, of the full size."""
    attributes = _attributes(node)
    if isinstance(node, zarr.Array):
        if node.ndim >= 2:
            yield _Array(node, _axis_names(node), beside)
    elif "multiscales" in attributes:
        if _pyramid_name(node) in _PHOTOGRAPHS:
            raise InputError(PHOTOGRAPH)
        pyramid = attributes["multiscales"][0]
        axes = pyramid.get("axes", "tczyx")  # fixed before OME-Zarr 0.3
        names = [axis if isinstance(axis, str) else axis["name"] for axis in axes]
        full, levels = node[pyramid["datasets"][0]["path"]], []
        for dataset in pyramid["datasets"][1:]:
            with suppress(KeyError):  # a level that is missing is done without
                levels.append(node[dataset["path"]])
        yield _Array(full, names, {}, pyramid, levels, _channel_labels(attributes))
    else:
        members = dict(node.members())
        for name in sorted(members.keys() - _coordinates(node, members)):
            if not _is_about_an_image(members[name]):
                yield from _arrays(members[name], members)


def _channel_labels(attributes: Any) -> list[str]:
    try:
        return [str(channel.get("label") or "") for channel in attributes["omero"]["channels"]]
    except (LookupError, TypeError, AttributeError):  # names are no reason to refuse the pixels
        return []


def _channel_names(array: _Array, axes: list[int]) -> Sequence[str]:
    """Those of the same array in xarray, or else OME-Zarr's."""
    line = array.beside.get(array.names[axes[0]] or "") if len(axes) == 3 else None
    if not isinstance(line, zarr.Array) or line.ndim != 1:
        return array.labels
    return coordinate_names(np.asarray(line[:]).tolist(), array.pixels.attrs)


def _axis_names(array: zarr.Array) -> Sequence[Any]:
    names = getattr(array.metadata, "dimension_names", None) or _attributes(array).get("_ARRAY_DIMENSIONS")
    return names or [None] * array.ndim


def _attributes(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _pyramid_name(node: Any) -> str:
    return str(_attributes(node).get("multiscales", [{}])[0].get("name")).lower()


def _is_about_an_image(member: Any) -> bool:
    """OME-Zarr's segmentations, and what a scanner saves beside the specimen."""
    if isinstance(member, zarr.Array):
        return False
    is_segmentation = "image-label" in _attributes(member) or member.basename == "labels"
    return is_segmentation or _pyramid_name(member) in _NOT_THE_SPECIMEN


def _coordinates(group: zarr.Group, members: dict[str, Any]) -> set[str]:
    """The members that say where pixels lie, by the CF conventions that xarray follows."""
    mentions = (str(node.attrs.get(key, "")) for node in (group, *members.values()) for key in _REFERENCES)
    edges = {f"{name}_{ending}" for name in members for ending in ("bnds", "bounds")}
    return edges.union(*map(str.split, mentions))


class _Planes(Sequence[Stored]):
    """Every axis but y, x and the channels runs over pages, as time and depth do."""

    def __init__(self, arrays: list[_Array]) -> None:
        self._arrays = [(array, *find_axes(array.names, array.pixels.shape)) for array in arrays]
        counts = [math.prod(array.pixels.shape[axis] for axis in pages) for array, _, pages in self._arrays]
        limits.check_pages(sum(counts))
        self._starts = np.cumsum([0, *counts])
        self._names = [cache(partial(_channel_names, array, axes)) for array, axes, _ in self._arrays]
        self._positions = [
            cache(partial(_position, array.pixels, (array.names[y], array.names[x]), array.beside))
            for array, (*_, y, x), _ in self._arrays
        ]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: Any) -> Any:
        which = int(np.searchsorted(self._starts, index, side="right")) - 1
        (array, _, _, pyramid, levels, _), image_axes, page_axes = self._arrays[which]
        place = np.unravel_index(index - self._starts[which], [array.shape[axis] for axis in page_axes])
        *channel, y, x = image_axes
        limits.check_at_once(math.prod(array.chunks), 1, array.dtype.itemsize, "Save it in smaller chunks.")

        def stored(level: zarr.Array) -> Stored:
            return Stored(
                level.shape[y],
                level.shape[x],
                math.prod(level.shape[axis] for axis in channel),
                _unpacked(level, np.empty(0, level.dtype)).dtype,
                partial(_decode, level, image_axes, dict(zip(page_axes, map(int, place), strict=True))),
                block=(level.chunks[y], level.chunks[x]),
                position=self._positions[which],
                names=self._names[which](),
                spacing=multiscale_spacing(pyramid, y, x) if pyramid else None,
            )

        def kind(level: zarr.Array) -> list[Any]:
            """A level that also has fewer planes in depth holds other images."""
            return [level.dtype, *(side for axis, side in enumerate(level.shape) if axis not in (y, x))]

        image = stored(array)
        image.levels = [stored(level) for level in levels if kind(level) == kind(array)]
        return image


def _position(array: zarr.Array, dims: tuple[Any, Any], beside: dict[str, Any]) -> Position:
    """That of the same array in xarray."""
    import dask.array as da
    import xarray as xr

    from texstore.inputs.metadata.positions import position_from

    sizes = dict(zip(_axis_names(array), array.shape, strict=False))
    coords: dict[Any, xr.Variable] = {}
    for name, member in beside.items():
        if not isinstance(member, zarr.Array):
            continue
        own = _axis_names(member)
        fits = all(
            dim and dim in dims and sizes[dim] == size for dim, size in zip(own, member.shape, strict=False)
        )
        if not member.ndim or name == array.attrs.get("grid_mapping"):
            coords[name] = xr.Variable((), 0, dict(member.attrs))  # only its attributes have a meaning
        elif fits and name in (*dims, "xc", "yc"):
            values = _unpacked(member, np.asarray(member)) if member.ndim == 1 else da.from_zarr(member)
            coords[name] = xr.Variable(own, values)
    attrs: dict[Any, Any] = array.attrs.asdict()
    return position_from(coords, dims, attrs)


def _gap_values(array: Any) -> Iterator[float]:
    """As xarray and GDAL record them. Zarr's own fill value is usually 0, and means nothing of the kind."""
    is_fill_a_gap = array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs
    fill = array.metadata.fill_value if is_fill_a_gap else array.attrs.get("_FillValue")
    missing = array.attrs.get("missing_value")
    for value in (array.attrs.get("nodata", fill), *(missing if isinstance(missing, list) else [missing])):
        if isinstance(value, str) and value.endswith("="):
            yield struct.unpack("<d", base64.b64decode(value))[0]
        elif value is not None:
            yield float(value)


def _unpacked(array: zarr.Array, stored: np.ndarray) -> np.ndarray:
    """The values that xarray gives for the stored ones."""
    packing = {key: array.attrs[key] for key in _PACKING if key in array.attrs}
    if not packing:
        return stored
    import xarray as xr

    packed = xr.Dataset({"values": ("pixel", stored.ravel(), packing)})
    return xr.decode_cf(packed)["values"].to_numpy().reshape(stored.shape)


def _decode(array: zarr.Array, axes: list[int], page: dict[int, int], rows: slice, columns: slice) -> Picture:
    chosen: dict[int, Any] = page | {axes[-2]: rows, axes[-1]: columns}
    pixels = np.asarray(array[tuple(chosen.get(axis, slice(None)) for axis in range(array.ndim))])
    pixels = pixels.transpose([sorted(axes).index(axis) for axis in axes])
    pixels, valid = pixels if len(axes) == 3 else pixels[None], None
    for value in _gap_values(array):
        valid = both(valid, has_data(pixels, value, is_colour=False))
    return Picture(_unpacked(array, pixels), valid)
