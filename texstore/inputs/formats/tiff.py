"""Which images a TIFF holds, by its own metadata: pages, channels, pyramids and slides."""

import logging
import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.files import File
from texstore.inputs.formats import rasters, slides, world_files
from texstore.inputs.formats.band_names import band_names
from texstore.inputs.formats.geotiff import position_finder
from texstore.inputs.formats.headers import Header, kept_images
from texstore.inputs.formats.spacings import ome_spacings, page_spacing
from texstore.inputs.formats.tiff_planes import Plane, is_placed, nodata_of, plane_of
from texstore.inputs.images import Colour, Picture, Spacing, Stored, stacked

_SLIDES = {"svs", "ndpi", "scn", "bif", "qpi", "philips", "avs"}
_UNJOINED = {"generic", "uniform"}  # tifffile's kinds of series where no metadata joins the pages
_PHOTOGRAPH = r"(label|macro|overview|thumbnail)([ _]?image)?"
_PHOTOGRAPHS_NAME = re.compile(rf"(.*(\.\w+| -|,) )?\[?{_PHOTOGRAPH}\]?", re.IGNORECASE)
# As Aperio, PerkinElmer, and Ventana and Philips describe such a page.
_PHOTOGRAPHS_DESCRIPTION = re.compile(
    rf"\AAperio.*\n\s*(label|macro)\b|<ImageType>{_PHOTOGRAPH}<|\A{_PHOTOGRAPH}( -|\Z)", re.IGNORECASE
)
_OWN_TAGS = {273, 324, 282, 283, 305, 306}  # where the pixels are; resolution, software and date
_BYTE_COUNTS = {279, 325}
_MOST_BANDS_AS_COLUMNS = 32
_MOST_STEP_OF_A_RAMP = 20  # of 255, from one entry of a palette to the next

# Damage is reported as an error that names the file; tifffile's remarks would only repeat it.
tifffile.logger().addHandler(logging.NullHandler())


def tiff_images(file: File) -> Sequence[Stored]:
    return kept_images(file, _parse)


def _parse(file: File) -> list[Header]:
    name = file.location.rpartition("/")[2]  # NDPI is told by its suffix
    with file.stream() as stream, TiffFile(stream, name=name, _multifile=False) as tiff:
        if tiff.pages and (slide := slides.vendors_headers(tiff.pages.first, file)) is not None:
            return slide
        _require_last_page(tiff, file)
        specimens = _specimens(tiff)
        if all(series.kind in _UNJOINED for series in specimens):
            levels = {
                series.keyframe: _levels(series, 1, file)[0] for series in specimens if len(series) == 1
            }
            headers = list(_page_headers(_own_pages(specimens, file), levels, file))
        else:
            stated = _stated_in_ome(tiff)
            headers = [header for each in specimens for header in _pyramids(each, stated.get(id(each)), file)]
        if not headers:
            raise InputError("it holds only photographs of a slide's label or glass, which are never read.")
        # GDAL's masks and side files are of the first image.
        if _has_inner_mask(tiff) or _has_nodata_colour(tiff) or world_files.deciding_pixels(file):
            headers[0] = rasters.with_side_files(headers[0], file, "GTiff")
        return headers


def _stated_in_ome(tiff: TiffFile) -> dict[int, Spacing | None]:
    """By the `id` of each series."""
    if tiff.series[0].kind != "ome":
        return {}
    return dict(zip(map(id, tiff.series), ome_spacings(tiff.series, tiff.ome_metadata or ""), strict=True))


def _pyramids(series: TiffPageSeries, spacing: Spacing | None, file: File) -> Iterator[Header]:
    headers = list(_headers(series, file))
    for header, levels in zip(headers, _levels(series, len(headers), file), strict=True):
        yield header._replace(
            fields=header.fields | {"spacing": spacing} if spacing else header.fields, levels=levels
        )


def _levels(series: TiffPageSeries, images: int, file: File) -> list[tuple[Header, ...]]:
    """The smaller copies of each of a series' images. One that cannot be read is done without."""
    key, found = series.keyframe, []
    for level in series.levels[1:]:
        own = level.keyframe
        is_copy = own.is_reduced or not _is_only_smaller(level, series)
        is_alike = (own.dtype, own.samplesperpixel) == (key.dtype, key.samplesperpixel)
        if is_copy and is_alike and not own.is_mask and not _is_photograph(own, "", is_alone=False):
            with suppress(InputError):
                found.append(list(_headers(level, file)))
    return [tuple(headers[image] for headers in found if len(headers) == images) for image in range(images)]


def _require_last_page(tiff: TiffFile, file: File) -> None:
    """tifffile stops quietly at a link that leads past the end of the file."""
    limits.check_pages(len(tiff.pages))
    link = tiff.pages.next_page_offset
    if not tiff.pages or link is None or any(file.read(link, tiff.tiff.offsetsize)):
        raise InputError("the TIFF is cut short or damaged: a page is missing. Copy it again.")


def _has_inner_mask(tiff: TiffFile) -> bool:
    return not tiff.pages.first.is_mask and any(series.keyframe.is_mask for series in tiff.series)


def _has_nodata_colour(tiff: TiffFile) -> bool:
    """GDAL's NODATA_VALUES has a value for each band, and hides the pixels that have them all."""
    return "NODATA_VALUES" in str(tiff.pages.first.tags.valueof("GDAL_METADATA", "")).upper()


def _specimens(tiff: TiffFile) -> list[TiffPageSeries]:
    """The full-size images, without thumbnails, masks and the photographs of a slide's label."""
    is_alone = len(tiff.series) == 1
    allowed = [
        series
        for series in tiff.series
        if series.kind in _UNJOINED or not _is_photograph(series.keyframe, series.name, is_alone)
    ]
    wanted = [
        level
        for series in allowed
        for level in series.levels
        if (level is series or _is_only_smaller(level, series)) and not _is_derived(level.keyframe)
    ]
    if wanted and wanted[0].kind in _SLIDES:  # where a photograph is not named, it is not tiled or is smaller
        return [max(wanted, key=lambda series: (series.keyframe.is_tiled, series.size))]
    return wanted or [series for series in allowed if series is tiff.series[0]]


def _is_photograph(page: TiffPage, name: str, is_alone: bool) -> bool:
    """A label can show a patient's name. A lone grey image that is called "label" is a mask, though."""
    names = (name, str(page.tags.valueof("PageName", "")))
    is_named = any(_PHOTOGRAPHS_NAME.fullmatch(text.strip()) for text in names)
    is_described = _PHOTOGRAPHS_DESCRIPTION.search(page.description) is not None
    return (is_named or is_described) and not (is_alone and page.samplesperpixel == 1)


def _is_derived(page: TiffPage) -> bool:
    return bool(page.is_reduced or page.is_mask)


def _is_only_smaller(level: TiffPageSeries, series: TiffPageSeries) -> bool:
    """tifffile takes any page of half another's size for a level of its pyramid."""
    return series.kind == "generic" and not (level.keyframe.is_tiled or level.keyframe.is_subifd)


def _own_pages(specimens: list[TiffPageSeries], file: File) -> list[tuple[TiffPage | TiffFrame, TiffPage]]:
    """tifffile groups the pages that look alike, but each has its own tags and its place in the file.

    Each page comes with the one that holds its tags, which is another only if their tags are the same.
    """
    pages = [pair for series in specimens for pair in _with_tags(series, file)]
    pages.sort(key=lambda pair: pair[0].treeindex)
    keys = dict.fromkeys(key for _, key in pages)
    full_size = [key for key in keys if not _is_derived(key)]
    wanted = {key for key in full_size or list(keys)[:1] if not _is_photograph(key, "", len(pages) == 1)}
    return [pair for pair in (pages if full_size else pages[:1]) if pair[1] in wanted]


def _with_tags(series: TiffPageSeries, file: File) -> Iterator[tuple[TiffPage | TiffFrame, TiffPage]]:
    """Comparing a page's tags as bytes is several times faster than parsing them."""
    key = series.keyframe
    has_own_tags = len(series) == 1 or is_placed(key) or page_spacing(key)
    shared = None if has_own_tags else _tag_bytes(key, key, file)
    for page in series:
        if isinstance(page, TiffFrame) and page.offset and shared and _tag_bytes(page, key, file) == shared:
            yield page, key
        elif page is not None:
            own = page.aspage()
            yield own, own


def _tag_bytes(page: TiffPage | TiffFrame, key: TiffPage, file: File) -> list[tuple[Any, ...]]:
    """A page's tags, without those that a frame reads for itself and those that change no pixel."""
    form, ignored = key.parent.tiff, _OWN_TAGS if key.is_contiguous else _OWN_TAGS | _BYTE_COUNTS
    (count,) = struct.unpack(form.tagnoformat, file.read(page.offset, form.tagnosize))
    entries = file.read(page.offset + form.tagnosize, count * form.tagsize)
    return [tag for tag in struct.iter_unpack(form.tagheaderformat, entries) if tag[0] not in ignored]


def _page_headers(
    pages: list[tuple[TiffPage | TiffFrame, TiffPage]], levels: dict[TiffPage, tuple[Header, ...]], file: File
) -> Iterator[Header]:
    headers: dict[TiffPage, Header] = {}
    for page, key in pages:
        planes = [plane_of(page, key, file)]
        if key not in headers:
            headers[key] = _header(planes, key, file)
        yield headers[key]._replace(decode=partial(_decode, planes), levels=levels.get(key, ()))


def _headers(series: TiffPageSeries, file: File) -> Iterator[Header]:
    key = series.keyframe
    limits.check_image(key.imagelength, key.imagewidth)
    limits.check_pages(series.size // key.size)
    axes = series.axes

    def plane(number: int) -> Plane | None:
        """None for a page of a multi-file OME-TIFF that is in another file."""
        if series.is_truncated:  # a stack of over 4 GB may have one page, with the others' pixels after it
            return plane_of(key, key, file, skip=number * key.nbytes)
        return None if (page := series[number]) is None else plane_of(page, key, file)

    if series.kind == "shaped" and key.samplesperpixel == 1 and axes.endswith(("YXC", "YXS")):
        yield from _of_rows(series, [plane(number) for number in range(series.size // key.size)], file)
        return
    if series.kind == "shaped":
        _require_known_axes(series)
    sample_axis = _sample_axis(series)
    headers: dict[int, Header] = {}  # by the number of channels
    for numbers in _page_numbers(series).tolist():
        if planes := [found for number in numbers if (found := plane(number))]:
            if len(planes) not in headers:
                headers[len(planes)] = _header(planes, key, file, sample_axis)
            header = headers[len(planes)]._replace(decode=partial(_decode, planes))
            yield from [header] if sample_axis in "SC" else _split(header, key.samplesperpixel)


def _page_numbers(series: TiffPageSeries) -> np.ndarray:
    """The series' pages as (image, channel): an axis that the file calls C runs over channels."""
    count = series.size // series.keyframe.size
    outer = next(n for n in range(series.ndim + 1) if math.prod(series.shape[:n]) >= count)
    numbers = np.arange(count).reshape(series.shape[:outer])
    if "C" not in series.axes[:outer]:
        return numbers.reshape(-1, 1)
    axis = series.axes.index("C")
    return np.moveaxis(numbers, axis, -1).reshape(-1, series.shape[axis])


def _require_known_axes(series: TiffPageSeries) -> None:
    """tifffile writes an array's last two axes as a page, whatever they are."""
    shape, axes = series.shape, series.axes
    if series.keyframe.samplesperpixel > 1:
        return
    is_bands_last = axes == "QYX" and shape[2] <= min(_MOST_BANDS_AS_COLUMNS, shape[0] // 2, shape[1] // 2)
    last_two = [axis for axis, side in zip(axes, shape, strict=True) if side > 1 or axis in "YX"][-2:]
    if is_bands_last or ({"Y", "X"} <= {*axes} and {*last_two} != {"Y", "X"}):
        raise InputError(
            f"its shape is {shape}, and its pages may not be its images. "
            'Save it with its axes, as tifffile does with metadata={"axes": "YXC"}, "CYX" or "ZYX".'
        )


def _sample_axis(series: TiffPageSeries) -> str:
    """What the file calls a page's samples. tifffile writes any axis of three or four as RGB."""
    key, axes = series.keyframe, series.axes
    if series.kind != "shaped" or key.samplesperpixel == 1 or len(axes) < 3:
        return "S"
    axis = axes[-3 if key.planarconfig == 2 else -1]
    is_colour = key.planarconfig == 1 and (key.samplesperpixel == 3 or key.dtype == np.uint8)
    return str(axis) if axis in "ZTI" or (axis == "C" and not is_colour) else "S"


def _split(header: Header, samples: int) -> Iterator[Header]:
    """An image for each sample of a page."""
    fields = header.fields | {"samples": header.fields["samples"] // samples}

    def decode(sample: int, file: File, rows: slice, columns: slice) -> Picture:
        pixels, valid = header.decode(file, rows, columns)
        return Picture(pixels[sample::samples], valid)

    return (Header(fields, partial(decode, sample), header.position) for sample in range(samples))


def _of_rows(series: TiffPageSeries, pages: list[Any], file: File) -> Iterator[Header]:
    """The images of a (y, x, channel) array that was written with a page for each row."""
    height, width, samples = series.shape[-3:]
    header = _header(pages[:1], series.keyframe, file)
    fields = header.fields | {"height": height, "width": width, "samples": samples, "block": (1, width)}

    def decode(top: int, file: File, rows: slice, columns: slice) -> Picture:
        lines = [
            page.read(file, columns, slice(0, samples)).pixels[0]
            for page in pages[top + rows.start : top + rows.stop]
        ]
        return Picture(np.stack(lines).transpose(2, 0, 1))

    return (Header(fields, partial(decode, top), header.position) for top in range(0, len(pages), height))


def _header(planes: list[Plane], page: TiffPage, file: File, sample_axis: str = "S") -> Header:
    alpha, colour = (
        _colours(page, planes[0], file) if len(planes) == 1 and sample_axis == "S" else (None, "bands")
    )
    fields = {
        "height": page.imagelength,
        "width": page.imagewidth,
        "samples": page.samplesperpixel * len(planes),
        "dtype": page.dtype,
        "block": planes[0].block,
        "colour": colour,
        "alpha": alpha,
        "palette": _palette(page) if colour == "palette" else None,
        "bits": page.bitspersample if isinstance(page.bitspersample, int) else None,
        "nodata": nodata_of(page),
        "names": band_names(page, page.samplesperpixel * len(planes)),
        "orientation": int(page.tags.valueof("Orientation", 1)),
        "spacing": None if is_placed(page) else page_spacing(page),
    }
    return Header(fields, partial(_decode, planes), position_finder(page))


def _colours(page: TiffPage, plane: Plane, file: File) -> tuple[int | None, Colour]:
    """Which sample is alpha, and what the others are."""
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    alpha = next((sample for sample, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED), None)
    if alpha == 3 and page.samplesperpixel == 4 and page.dtype == np.uint8 and is_placed(page):
        limits.check_at_once(*plane.block, 4, "Save it as a tiled TIFF.")
        fourth = lambda rows, columns: plane.read(file, rows, columns).pixels[3]  # noqa: E731
        alpha = 3 if rasters.is_alpha(fourth, page.imagelength, page.imagewidth) else None
    return alpha, _colour(page, page.samplesperpixel - (alpha is not None))


def _colour(page: TiffPage, samples: int) -> Colour:
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if "PhotometricInterpretation" in page.tags:
            return "inverted"
        case PHOTOMETRIC.MINISWHITE | PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.MASK | PHOTOMETRIC.CFA:
            return "bands"
        case PHOTOMETRIC.PALETTE:
            return "bands" if _is_display_table(page) else "palette"
        case PHOTOMETRIC.RGB | PHOTOMETRIC.YCBCR:  # the decoders convert
            return "rgb" if samples == 3 else "bands"
        case PHOTOMETRIC.SEPARATED:
            return "cmyk" if samples == 4 else "bands"
    space = getattr(page.photometric, "name", page.photometric)
    raise InputError(f"its colour space, {space}, is not supported. Save it as RGB or grey.")


def _is_display_table(page: TiffPage) -> bool:
    """Microscopes and ImageJ show measurements through a ramp of colours. Indexed colour jumps about."""
    tiff = page.parent
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_lsm):
        return False
    colours = _palette(page)[:, :3].astype(int)
    used = len(np.trim_zeros(colours.sum(axis=1), "b"))
    steps = abs(np.diff(colours[:used], axis=0)).max(axis=1)
    return bool(len(steps) and steps.mean() < _MOST_STEP_OF_A_RAMP)


def _palette(page: TiffPage) -> np.ndarray:
    colours = np.asarray(page.colormap).T
    colours = colours >> 8 if colours.max() > 255 else colours  # some programs write 8-bit entries
    return np.pad(colours, ((0, 0), (0, 1)), constant_values=255).astype(np.uint8)


def _decode(planes: list[Plane], file: File, rows: slice, columns: slice) -> Picture:
    return stacked([plane.read(file, rows, columns) for plane in planes])
