"""Vendors' slides, through OpenSlide: which files it must read, and each scanned region as an image."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count, product, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from texstore.buckets import is_s3
from texstore.errors import InputError
from texstore.inputs.files import File
from texstore.inputs.files.folders import file_entry, files_below
from texstore.inputs.formats.headers import FileImages, Header
from texstore.inputs.formats.slide_handles import Parts, RefusedError, opened_slide
from texstore.inputs.formats.spacings import spacing_of
from texstore.inputs.formats.whole import UINT8
from texstore.inputs.images import PHOTOGRAPH, Picture, Position, Stored, both

if TYPE_CHECKING:
    from tifffile import TiffPage

SUFFIXES_WITH_PARTS = ("mrxs", "vms", "vmu")
SUFFIXES = ("svs", "ndpi", "scn", "bif", "svslide", *SUFFIXES_WITH_PARTS)

_WITH_PARTS = tuple(f".{suffix}" for suffix in SUFFIXES_WITH_PARTS)
_HAMAMATSU_PART = re.compile(
    r"^\s*(?:ImageFile|MapFile|OptimisationFile|MacroImage)[^=\n]*=\s*?(\S.*?)\s*$", re.MULTILINE
)
_DICOM_PHOTOGRAPH = re.compile(rb"PRIMARY\\(LABEL|OVERVIEW)")
_LEICA = "leica-microsystems.com/scn"
_XMP, _NDPI = 700, 65420
_APERIO_YCBCR = 33003
_TEXT_READ = 4096  # a converted slide may quote the scanner's metadata further on
_BLOCK = 512  # OpenSlide reads any crop, and keeps the tiles that it has just decoded
_MOST_SIDE_AT_ONCE = 2048


class _Region(NamedTuple):
    y: int
    x: int
    height: int
    width: int


def slide_images(file: File) -> Sequence[Stored] | None:
    """None unless its suffix says that it is a slide, and OpenSlide should read it."""
    if file.head[128:132] == b"DICM" and _DICOM_PHOTOGRAPH.search(file.head, 0, 4096):  # it may be a TIFF too
        raise InputError(PHOTOGRAPH)
    is_tiff = file.head.startswith((b"II", b"MM"))
    # Above 4 GB, an NDPI's tags are not where a TIFF's are.
    if not _has_suffix(file, *([".ndpi"] if is_tiff else [*_WITH_PARTS, ".svslide"])):
        return None
    headers = _headers(file, is_right_as_tiff=lambda: is_tiff)
    return None if headers is None else FileImages(file, headers)


def vendors_headers(page: "TiffPage", file: File) -> list[Header] | None:
    """For the first page of a TIFF. None if its pages, taken as they lie, are the scanner's pixels."""
    if _has_suffix(file, ".ndpi") or not _is_vendors(page, file):
        return None
    return _headers(file, partial(_is_one_leica_region, page.description))


def _headers(file: File, is_right_as_tiff: Callable[[], bool]) -> list[Header] | None:
    parts = _parts(file)
    if not parts and _has_suffix(file, ".mrxs"):
        raise InputError("it is only the preview of a MIRAX slide. Put the folder of its name beside it.")
    try:
        with opened_slide(file, parts) as slide:
            regions = _regions(slide.properties, *slide.dimensions)
            spacing = spacing_of(*(slide.properties.get(f"openslide.mpp-{axis}") for axis in "yx"))
            reductions = slide.level_downsamples
    except RefusedError:  # as fluorescence is
        if is_right_as_tiff():
            return None
        raise
    fields = {"samples": 3, "dtype": UINT8, "block": (_BLOCK, _BLOCK), "colour": "rgb", "spacing": spacing}

    def level(region: _Region, number: int) -> Header:
        height, width = (max(1, int(side / reductions[number] + 0.5)) for side in region[2:])
        decode = partial(_decode, parts, region, number)
        return Header(fields | {"height": height, "width": width}, decode, lambda file: Position())

    pyramids = ([level(region, number) for number in range(len(reductions))] for region in regions)
    return [full._replace(levels=tuple(smaller)) for full, *smaller in pyramids]


def slide_parts(file: File) -> list[str]:
    """The other files that a slide is made of."""
    return [*_parts(file)]


def _parts(file: File) -> Parts:
    if _has_suffix(file, ".mrxs"):
        folder = file.location.rpartition(".")[0]
        files = files_below(folder) if is_s3(folder) or Path(folder).is_dir() else []
        return {f"{folder}/{name}": stamp for name, stamp, _ in files if _is_plain(name)}
    if _has_suffix(file, ".vms", ".vmu"):
        folder, slash, _ = file.location.rpartition("/")
        names = _HAMAMATSU_PART.findall(file.head.decode(errors="surrogateescape"))
        if not all(map(_is_plain, names)):
            raise InputError("it names files outside its own folder. Put the slide's files beside it.")
        places = (folder + slash + name for name in sorted(names))
        # OpenSlide names a missing file if the slide needs it.
        return {place: entry.stamp for place in places if (entry := file_entry(place))}
    return {}


def _is_plain(name: str) -> bool:
    return bool(name) and name[0] != "." and "/" not in name and "\\" not in name


def _has_suffix(file: File, *suffixes: str) -> bool:
    return file.location.lower().endswith(suffixes)


def _is_vendors(page: "TiffPage", file: File) -> bool:
    description, software = page.description[:_TEXT_READ], page.software
    if description.startswith("Aperio") and page.compression == _APERIO_YCBCR:
        # The JPEG 2000 decoder takes a tile for YCbCr only if its second component is subsampled.
        return file.read(page.dataoffsets[0] + 46, 1) != b"\2"
    return (
        _NDPI in page.tags
        or _LEICA in description
        or "<iScan" in str(page.tags.valueof(_XMP))[:_TEXT_READ]  # Ventana
        or ("DPUfsImport" in description and software.startswith("Philips"))
        or ("OverlapsXY" in description and software.startswith("MedScan"))  # Trestle
    )


def _is_one_leica_region(description: str) -> bool:
    """The TIFF reader takes a slide's largest image, and stitches nothing."""
    if _LEICA not in description:
        return False
    from xml.etree import ElementTree

    def size(element: ElementTree.Element, path: str) -> int:
        child = next(element.iterfind(path))
        return int(child.attrib["sizeX"]) * int(child.attrib["sizeY"])

    root = ElementTree.fromstring(description)
    images = root.findall("{*}collection/{*}image")
    regions = [image for image in images if size(image, "{*}view") != size(root, "{*}collection")]
    if regions == [max(images, key=lambda image: size(image, "{*}pixels"))]:
        return True
    if ">fluorescence<" in description:
        raise InputError("OpenSlide does not read Leica's fluorescence slides. Export it as OME-TIFF.")
    return False


def _regions(properties: Mapping[str, str], width: int, height: int) -> list[_Region]:
    """What was scanned, since the whole of the glass is mostly empty."""
    numbered = (f"openslide.region[{number}]." for number in count())
    prefixes = [*takewhile(lambda prefix: f"{prefix}x" in properties, numbered)] or ["openslide.bounds-"]
    whole = _Region(0, 0, height, width)._asdict()
    return [
        _Region(*(int(properties.get(prefix + name, default)) for name, default in whole.items()))
        for prefix in prefixes
    ]


def _decode(parts: Parts, region: _Region, level: int, file: File, rows: slice, columns: slice) -> Picture:
    height, width = rows.stop - rows.start, columns.stop - columns.start
    pixels, valid = np.empty((height, width, 3), np.uint8), np.empty((height, width), bool)
    with opened_slide(file, parts) as slide:
        reduction = slide.level_downsamples[level]
        for top, left in product(_starts(rows, level), _starts(columns, level)):
            side = _BLOCK if level else _MOST_SIDE_AT_ONCE
            y, x = max(top, rows.start), max(left, columns.start)
            bottom, right = min(top + side, rows.stop), min(left + side, columns.stop)
            corner = [
                round((round(origin / reduction) + start) * reduction)
                for origin, start in ((region.x, left), (region.y, top))
            ]
            size = (side, side) if level else (right - left, bottom - top)
            painted = slide.read_region(corner, level, size).crop(
                (x - left, y - top, right - left, bottom - top)
            )
            place = np.s_[y - rows.start : bottom - rows.start, x - columns.start : right - columns.start]
            pixels[place] = np.asarray(painted.convert("RGB"))
            # Tiles lie at fractions of a pixel, so those at the edge of the scan are covered in part.
            valid[place] = np.asarray(painted.getchannel("A")) >= 128
    return Picture(pixels.transpose(2, 0, 1), both(None, valid))


def _starts(span: slice, level: int) -> range:
    """OpenSlide interpolates a smaller level by where a read starts, so that is read in fixed blocks."""
    if level:
        return range(span.start // _BLOCK * _BLOCK, span.stop, _BLOCK)
    return range(span.start, span.stop, _MOST_SIDE_AT_ONCE)
