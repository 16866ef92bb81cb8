"""Vendors' slides, through OpenSlide: which files it must read, and each scanned region as an image."""

import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count, product, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from texstore.buckets import is_s3
from texstore.errors import InputError
from texstore.inputs.files import File
from texstore.inputs.files.base import stamp_of
from texstore.inputs.formats.slide_handles import Parts, RefusedError, opened_slide
from texstore.inputs.formats.spacings import spacing_of
from texstore.inputs.formats.whole import UINT8
from texstore.inputs.images import Picture, Stored, both

SUFFIXES_WITH_PARTS = ("mrxs", "vms", "vmu")
SUFFIXES = ("svs", "ndpi", "scn", "bif", "svslide", *SUFFIXES_WITH_PARTS)

_WITH_PARTS = tuple(f".{suffix}" for suffix in SUFFIXES_WITH_PARTS)
_HAMAMATSU_PART = re.compile(
    r"^\s*(?:ImageFile|MapFile|OptimisationFile|MacroImage)[^=\n]*=\s*?(\S.*?)\s*$", re.MULTILINE
)
_DICOM_PHOTOGRAPH = re.compile(rb"PRIMARY\\(LABEL|OVERVIEW)")
_LEICA = b"leica-microsystems.com/scn"
_COMPRESSION, _DESCRIPTION, _SOFTWARE, _TILE_OFFSETS, _XMP, _NDPI = 259, 270, 305, 324, 700, 65420
_APERIO_YCBCR = 33003
_BLOCK = 512  # OpenSlide reads any crop, and keeps the tiles that it has just decoded
_MOST_SIDE_AT_ONCE = 2048


class _Region(NamedTuple):
    y: int
    x: int
    height: int
    width: int


def slide_images(file: File) -> Sequence[Stored] | None:
    """None if the file is no slide that OpenSlide should read."""
    if file.head[128:132] == b"DICM" and _DICOM_PHOTOGRAPH.search(file.head, 0, 4096):  # it may be a TIFF too
        raise InputError("it is a photograph of a slide, which may show a patient's name. Leave it out.")
    if not _needs_openslide(file):
        return None
    parts = _parts(file)
    if not parts and _has_suffix(file, ".mrxs"):
        raise InputError("it is only the preview of a MIRAX slide. Put the folder of its name beside it.")
    try:
        with opened_slide(file, parts) as slide:
            regions = _regions(slide.properties, *slide.dimensions)
            spacing = spacing_of(*(slide.properties.get(f"openslide.mpp-{axis}") for axis in "yx"))
            reductions = slide.level_downsamples
    except RefusedError:
        if _is_right_as_tiff(file):
            return None
        raise

    def level(region: _Region, number: int) -> Stored:
        height, width = (max(1, int(side / reductions[number] + 0.5)) for side in region[2:])
        decode = partial(_decode, file, parts, region, number)
        return Stored(height, width, 3, UINT8, decode, (_BLOCK, _BLOCK), colour="rgb", spacing=spacing)

    return [
        replace(level(region, 0), levels=[level(region, number) for number in range(1, len(reductions))])
        for region in regions
    ]


def slide_parts(file: File) -> list[str]:
    """The other files that a slide is made of."""
    return [*_parts(file)]


def _parts(file: File) -> Parts:
    if _has_suffix(file, ".mrxs"):
        folder = file.location.rpartition(".")[0]
        return {f"{folder}/{name}": stamp for name, stamp in sorted(_files_in(folder)) if _is_plain(name)}
    if _has_suffix(file, ".vms", ".vmu"):
        folder, slash, _ = file.location.rpartition("/")
        names = _HAMAMATSU_PART.findall(file.head.decode(errors="surrogateescape"))
        if not all(map(_is_plain, names)):
            raise InputError("it names files outside its own folder. Put the slide's files beside it.")
        stamps = {folder + slash + name: _stamp(folder + slash + name) for name in sorted(names)}
        return {location: stamp for location, stamp in stamps.items() if stamp is not None}
    return {}


def _is_plain(name: str) -> bool:
    return bool(name) and name[0] != "." and "/" not in name and "\\" not in name


def _files_in(folder: str) -> list[tuple[str, str]]:
    """Each file's name and stamp."""
    if is_s3(folder):
        from texstore.inputs.files.buckets import bucket_objects

        return [(path, stamp) for path, stamp, _ in bucket_objects(folder)]
    return [(path.name, stamp_of(path.stat())) for path in Path(folder).glob("*") if path.is_file()]


def _stamp(location: str) -> str | None:
    """None for a missing file, which OpenSlide names if the slide needs it."""
    if is_s3(location):
        from texstore.inputs.files.buckets import bucket_object

        return about[0] if (about := bucket_object(location)) else None
    return stamp_of(Path(location).stat()) if Path(location).is_file() else None


def _has_suffix(file: File, *suffixes: str) -> bool:
    return file.location.lower().endswith(suffixes)


def _needs_openslide(file: File) -> bool:
    """Decided without OpenSlide, which needs a path and takes a while to import."""
    if file.head.startswith((b"II", b"MM")):
        stamp = file.stamp()
        verdict = _kept_verdict(file.location, stamp) if stamp else []
        if not verdict:  # on S3, a TIFF's tags may cost a request
            verdict.append(_is_vendors_tiff(file))
        return verdict[0]
    return _has_suffix(file, *_WITH_PARTS, ".svslide")


@lru_cache(maxsize=8)
def _kept_verdict(location: str, stamp: str) -> list[bool]:
    return []


def _is_vendors_tiff(file: File) -> bool:
    """Whether its pages, taken as they lie, would be other pixels than the scanner's."""
    if _has_suffix(file, ".ndpi"):  # above 4 GB, its tags are not where a TIFF's are
        return True
    with suppress(struct.error, LookupError):  # the TIFF reader reports damage
        tags = _FirstTags(file)
        description = tags.text(_DESCRIPTION)
        if description.startswith(b"Aperio") and tags.number(_COMPRESSION) == _APERIO_YCBCR:
            # The JPEG 2000 decoder takes a tile for YCbCr only if its second component is subsampled.
            return tags.bytes_at(tags.number(_TILE_OFFSETS) + 46, 1) != b"\2"
        return (
            _NDPI in tags.entries
            or _LEICA in description
            or b"<iScan" in tags.text(_XMP)  # Ventana
            or (b"DPUfsImport" in description and tags.text(_SOFTWARE).startswith(b"Philips"))
            or (b"OverlapsXY" in description and tags.text(_SOFTWARE).startswith(b"MedScan"))  # Trestle
        )
    return False


class _FirstTags:
    """The tags of a TIFF's first page, in a small share of the time that tifffile takes."""

    def __init__(self, file: File) -> None:
        self._file, self._order = file, "<" if file.head.startswith(b"II") else ">"
        is_big = b"+" in file.head[2:4]
        self._offset, length, width = ("Q", "Q", 8) if is_big else ("I", "H", 4)
        start = self._unpack(self._offset, file.head[width : 2 * width])
        table = self.bytes_at(start, 4096)
        entry, first = struct.Struct(f"{self._order}HH{self._offset}{width}s"), struct.calcsize(length)
        size = min(self._unpack(length, table), (len(table) - first) // entry.size) * entry.size
        self.entries = {fields[0]: fields for fields in entry.iter_unpack(table[first : first + size])}

    def text(self, code: int, most: int = 4096) -> bytes:
        """The start of a tag's text, or nothing."""
        return self._content(code, 1, most) if code in self.entries else b""

    def number(self, code: int) -> int:
        """A tag's first number."""
        kind = {3: "H", 4: "I", 16: "Q"}[self.entries[code][1]]
        return self._unpack(kind, self._content(code, struct.calcsize(kind), 8))

    def bytes_at(self, offset: int, most: int) -> bytes:
        length = min(most, self._file.size - offset)
        return self._file.read(offset, length) if length > 0 else b""

    def _content(self, code: int, item_bytes: int, most: int) -> bytes:
        _, _, items, field = self.entries[code]
        if items * item_bytes <= len(field):
            return bytes(field)
        return self.bytes_at(self._unpack(self._offset, field), min(items * item_bytes, most))

    def _unpack(self, kind: str, data: bytes) -> int:
        return int(struct.unpack_from(self._order + kind, data)[0])


def _is_right_as_tiff(file: File) -> bool:
    """OpenSlide refuses fluorescence. The TIFF reader takes a slide's largest image, and stitches nothing."""
    if not file.head.startswith((b"II", b"MM")):
        return False
    if _has_suffix(file, ".ndpi"):
        return True
    description = _FirstTags(file).text(_DESCRIPTION, most=1 << 24).rstrip(b"\0")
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
    if b">fluorescence<" in description:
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


def _decode(file: File, parts: Parts, region: _Region, level: int, rows: slice, columns: slice) -> Picture:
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
