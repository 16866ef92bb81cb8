"""What GDAL is the authority on: nodata, masks, positions, and JPEG 2000, VRT, Erdas and ENVI."""

import io
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

from texstore.errors import InputError
from texstore.inputs.files import File
from texstore.inputs.files.folders import file_entry
from texstore.inputs.formats import gdal, vrt, world_files
from texstore.inputs.formats.headers import Header, kept_images
from texstore.inputs.images import Colour, Picture, Position, Stored, both, shortest_crs

SUFFIXES = ("jp2", "j2k", "vrt", "nc", "nc4", "img", "bil", "bip", "bsq")
# The last three say too little to be taken for images in a folder, but are read when they are named.
SUFFIXES_WITH_PARTS = ("vrt", "img", "bil", "bip", "bsq", "dat", "raw", "bin")

_DRIVERS = {
    "JP2OpenJPEG": (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"),
    "HFA": (b"EHFA_HEADER_TAG",),
}
_YCBCR_JPEG_2000 = b"colr\x01\0\0\0\0\0\x12"  # GDAL would leave it as YCbCr
# A bare JPEG 2000 stream does not say what its samples are.
_PHOTOGRAPHS_BANDS = {2: ["gray", "alpha"], 3: ["red", "green", "blue"], 4: ["red", "green", "blue", "alpha"]}
_SAMPLE_SIDE, _SAMPLES_ACROSS = 64, 5


@dataclass(frozen=True)
class Raster:
    """How GDAL opens one image of a file."""

    driver: str
    inner: str = ""
    mosaic: gdal.Shown | None = None

    def opened(self, file: File) -> Any:
        return gdal.opened(self.mosaic or gdal.shown_with(file, file.companions), self.driver, self.inner)

    def read(self, bands: Sequence[int], file: File, rows: slice, columns: slice) -> Picture:
        with self.opened(file) as dataset:
            pixels = dataset.read(list(bands), window=_window(rows, columns))
            return Picture(pixels, _unmasked(dataset, bands, rows, columns))

    def position(self, file: File, is_inside: bool = True) -> Position:
        """`is_inside` is whether the file itself may state it; if not, only side files call for GDAL."""
        position = Position()
        if is_inside or world_files.deciding_pixels(file):
            with self.opened(file) as dataset:
                position = _position(dataset)
        if position.transform or position.control_points:
            return position
        return position._replace(transform=world_files.stated_position(file).transform)


def raster_images(file: File) -> Sequence[Stored] | None:
    """None if the file is in none of the formats that are left to GDAL."""
    driver = next((name for name, start in _DRIVERS.items() if file.head.startswith(start)), None)
    if driver is None and vrt.is_vrt(file.head):
        driver = "VRT"
    if driver is None and any(location.lower().endswith(".hdr") for location in file.companions):
        driver = "ENVI"
    if driver is None or (driver == "JP2OpenJPEG" and _YCBCR_JPEG_2000 in file.head[:256]):
        return None
    return kept_images(file, partial(_headers, driver))


def raster_parts(file: File) -> list[str]:
    """A mosaic's images, ENVI's header, or the pixels of a large Erdas file."""
    if vrt.is_vrt(file.head):
        return vrt.vrt_parts(file)
    stem = posixpath.splitext(file.location)[0]
    return [place for place in (f"{stem}.hdr", f"{file.location}.hdr", f"{stem}.ige") if file_entry(place)]


def with_side_files(header: Header, file: File, driver: str) -> Header:
    """An image that another decoder reads, with the mask and the nodata that GDAL finds for it."""
    raster, (fields, decode, position, levels) = Raster(driver), header
    with raster.opened(file) as dataset:
        if dataset.shape != (fields["height"], fields["width"]):
            return header
        has_nodata = any(value is not None for value in dataset.nodatavals)
        nodata = {"nodata": _shared_nodata(dataset, dataset.indexes)} if has_nodata else {}
        fields = fields | nodata
        if any(dataset.descriptions):
            fields = fields | {"names": dataset.descriptions}
        if _masked_bands(dataset, dataset.indexes):
            decode, levels = partial(_masked, decode, raster), ()  # the mask is of the full size
    return Header(
        fields, decode, position, tuple(each._replace(fields=each.fields | nodata) for each in levels)
    )


def placed_snapshot(image: Stored, file: File, driver: str) -> Stored:
    """A PNG or JPEG as its side files have it."""
    header = Header(
        {"height": image.height, "width": image.width, "nodata": image.nodata},
        lambda _, rows, columns: image.decode(rows, columns),
        Raster(driver).position,
    )
    fields, decode, position, _ = with_side_files(header, file, driver)
    return replace(image, decode=partial(decode, file), position=partial(position, file), **fields)


@lru_cache(maxsize=64)
def printed_nodata(text: str, dtype: np.dtype) -> float | None:
    """A TIFF's nodata tag as GDAL takes it, which knows how programs have rounded and spelt such values."""
    import tifffile

    sample = io.BytesIO()
    tifffile.imwrite(sample, np.zeros((1, 1), dtype), extratags=[(42113, "s", 0, text.encode(), True)])
    with gdal.opened({"0/image.tif": sample.getvalue()}, "GTiff") as dataset:
        return _shared_nodata(dataset, [1])


def is_alpha(read: Callable[[slice, slice], np.ndarray], height: int, width: int) -> bool:
    """Whether the fourth band of a scene is mostly opaque or clear. GDAL calls infrared alpha by default."""
    spans = (
        [slice(start, min(start + _SAMPLE_SIDE, side)) for start in _spread(side)] for side in (height, width)
    )
    values = np.concatenate([read(rows, columns).ravel() for rows, columns in product(*spans)])
    seen = values[values != 0]
    return bool(2 * np.count_nonzero(seen == 255) >= len(seen))


def _spread(side: int) -> list[int]:
    count = min(_SAMPLES_ACROSS, -(-side // (4 * _SAMPLE_SIDE)))
    return [max(0, side * (2 * n + 1) // (2 * count) - _SAMPLE_SIDE // 2) for n in range(count)]


def _headers(driver: str, file: File) -> list[Header]:
    raster = Raster(driver, mosaic=vrt.shown_mosaic(file) if driver == "VRT" else None)
    with raster.opened(file) as dataset:
        if driver == "ENVI":  # GDAL would fill what is missing with zeros
            pixels = dataset.count * dataset.height * dataset.width
            start = int(dataset.tags(ns="ENVI").get("header_offset", 0))
            file.require(start + pixels * np.dtype(dataset.dtypes[0]).itemsize)
        return [header_of(raster, dataset, dataset.indexes, _colours(dataset))]


def header_of(raster: Raster, dataset: gdal.Dataset, bands: Sequence[int], colours: dict[str, Any]) -> Header:
    types = {dataset.dtypes[band - 1] for band in bands}
    if len(types) != 1 or any(name.startswith("complex") for name in types):
        raise InputError(
            f"its bands are of type {' and '.join(sorted(types))}. Convert them to one real type."
        )
    fields = {
        "height": dataset.height,
        "width": dataset.width,
        "samples": len(bands),
        "dtype": np.dtype(*types),
        "block": dataset.block_shapes[0],
        "nodata": _shared_nodata(dataset, bands),
        "names": [dataset.descriptions[band - 1] for band in bands],
    }
    return Header(fields | colours, partial(raster.read, bands), raster.position)


def _colours(dataset: gdal.Dataset) -> dict[str, Any]:
    kinds = [kind.name for kind in dataset.colorinterp]
    is_scene = not dataset.transform.is_identity or bool(dataset.gcps[0])
    is_bare = dataset.driver == "JP2OpenJPEG" and not is_scene and {*kinds} == {"undefined"}
    if is_bare and (dataset.count == 3 or dataset.dtypes[0] == "uint8"):
        kinds = _PHOTOGRAPHS_BANDS.get(dataset.count, kinds)
    alpha = kinds.index("alpha") if "alpha" in kinds else None
    if is_scene and alpha == 3 and dataset.count == 4 and dataset.dtypes[0] == "uint8":
        fourth = lambda rows, columns: dataset.read(4, window=_window(rows, columns))  # noqa: E731
        alpha = 3 if is_alpha(fourth, *dataset.shape) else None
    shown = [kind for band, kind in enumerate(kinds) if band != alpha]
    colour: Colour = "rgb" if shown == ["red", "green", "blue"] else "bands"
    if shown == ["palette"] and dataset.dtypes[0] in ("uint8", "uint16"):
        palette = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint8)
        entries = list(dataset.colormap(1).values())[: len(palette)]
        palette[: len(entries)] = entries
        return {"colour": "palette", "palette": palette, "alpha": alpha}
    bits = dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", bidx=1)
    return {"colour": colour, "alpha": alpha, "bits": int(bits) if bits else None}


def _shared_nodata(dataset: gdal.Dataset, bands: Sequence[int]) -> float | None:
    """None too where the bands have different values, which `_unmasked` then applies."""
    values = dataset.nodatavals
    if dataset.get_tag_item("NODATA_VALUES") and len(dataset.mask_flag_enums[0]) > 1:
        return None  # that item overrules the bands' own values, and comes as a mask
    return values[bands[0] - 1] if len({repr(values[band - 1]) for band in bands}) == 1 else None


def _masked_bands(dataset: gdal.Dataset, bands: Sequence[int]) -> list[int]:
    """Those whose masks say more than alpha and a shared nodata value, which the reading applies."""
    flags, is_shared = dataset.mask_flag_enums, _shared_nodata(dataset, bands) is not None
    masked = []
    for band in bands:
        kinds = {flag.name for flag in flags[band - 1]}
        if "per_dataset" in kinds and "alpha" not in kinds:
            return [band]
        if not kinds or (kinds == {"nodata"} and not is_shared):
            masked.append(band)
    return masked


def _unmasked(dataset: gdal.Dataset, bands: Sequence[int], rows: slice, columns: slice) -> np.ndarray | None:
    masked = _masked_bands(dataset, bands)
    return (
        both(None, dataset.read_masks(masked, window=_window(rows, columns)).all(axis=0)) if masked else None
    )


def _masked(
    decode: Callable[..., Picture], raster: Raster, file: File, rows: slice, columns: slice
) -> Picture:
    pixels, valid = decode(file, rows, columns)
    with raster.opened(file) as dataset:
        return Picture(pixels, both(valid, _unmasked(dataset, dataset.indexes, rows, columns)))


def _window(rows: slice, columns: slice) -> tuple[tuple[int, int], tuple[int, int]]:
    return (rows.start, rows.stop), (columns.start, columns.stop)


def _position(dataset: gdal.Dataset) -> Position:
    points, points_crs = dataset.gcps
    if not dataset.transform.is_identity:
        return Position(tuple(dataset.transform)[:6], _crs_text(dataset.crs))
    places = tuple((point.col, point.row, point.x, point.y, point.z or 0.0) for point in points)
    return Position(None, _crs_text(points_crs or dataset.crs), places)


def _crs_text(crs: Any) -> str | None:
    return shortest_crs(crs.to_wkt(version="WKT2_2019")) if crs else None
