"""GDAL's virtual rasters. One can name URLs and code, so GDAL gets a copy that names only files of ours."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from texstore.buckets import is_s3
from texstore.errors import InputError
from texstore.inputs.files import File, printable
from texstore.inputs.files.folders import file_entry, open_file
from texstore.inputs.formats import gdal

_ADVICE = "Convert it with gdal_translate."
_MOST_DEPTH = 8
# A part is opened by whichever of GDAL's drivers claims it. The zero byte keeps those for text from it.
_DRIVERS = {
    "GTiff": rb"II[*+]\0|MM\0[*+]",
    "JP2OpenJPEG": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51\0",
    "PNG": rb"\x89PNG\r\n\x1a\n\0",
    "JPEG": rb"\xff\xd8\xff.{0,8}\0",
    "HFA": rb"EHFA_HEADER_TAG\0",
}
# What places, scales and masks pixels. GDAL ignores letter case, and takes an attribute for an element.
_READ = {
    *("vrtdataset", "rasterxsize", "rasterysize", "srs", "dataaxistosrsaxismapping", "coordinateepoch"),
    *("geotransform", "gcplist", "projection", "gcp", "id", "info", "pixel", "line", "x", "y", "z", "gcpz"),
    *("vrtrasterband", "maskband", "datatype", "band", "blockxsize", "blockysize", "colorinterp"),
    *("nodatavalue", "hidenodatavalue", "colortable", "entry", "c1", "c2", "c3", "c4", "offset", "scale"),
    *("simplesource", "complexsource", "averagedsource", "nodatafrommasksource", "resampling", "name"),
    *("sourcefilename", "relativetovrt", "shared", "sourceband", "sourceproperties", "srcrect", "dstrect"),
    *("xoff", "yoff", "xsize", "ysize", "nodata", "usemaskband", "scaleoffset", "scaleratio", "lut"),
    *("colortablecomponent", "exponent", "srcmin", "srcmax", "dstmin", "dstmax", "clip"),
    *("maskvaluethreshold", "remappedvalue"),
}
_LEFT_OUT = {
    *("metadata", "description", "unittype", "categorynames", "histograms", "gdalrasterattributetable"),
    *("overview", "overviewlist"),
}


def is_vrt(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and b"<VRTDataset" in head[:1024]


def vrt_parts(file: File) -> list[str]:
    """The locations that it names, and the overviews from which GDAL reads the parts that it shrinks."""
    root = _parse(file)
    named = [_location(name, file) for name in _part_names(root)]
    shrunk = [
        _location(name, file) for source in filter(_shrinks, root.iter()) for name in _part_names(source)
    ]
    return list(dict.fromkeys([*named, *_overviews(shrunk)]))


def _shrinks(source: Element) -> bool:
    rectangles = {child.tag.lower(): {key.lower(): text for key, text in child.items()} for child in source}
    taken, placed = rectangles.get("srcrect", {}), rectangles.get("dstrect", {})
    sides = {"xsize", "ysize"} & taken.keys() & placed.keys()
    return any(float(taken[side]) > float(placed[side]) for side in sides)


def _overviews(parts: list[str]) -> Iterator[str]:
    """The overview files of these parts and of their masks, and of the parts of those that are VRTs."""
    pending = list(dict.fromkeys(parts))
    for location in pending:
        for place in (location, f"{location}.msk"):
            while found := next(filter(file_entry, (f"{place}.ovr", f"{place}.OVR")), None):
                yield (place := found)
        if location.lower().endswith(".vrt") and file_entry(location):
            with open_file(location) as inner:
                named = [_location(name, inner) for name in _part_names(_parse(inner))]
            pending += [name for name in dict.fromkeys(named) if name not in pending]


def shown_mosaic(file: File) -> gdal.Shown:
    """Its copy and its parts, each checked to be an image that names nothing more."""
    sides = defaultdict(list)
    for location in file.companions:
        sides[re.sub(rf"(?i)({gdal.SIDE_ENDING})$", "", location)].append(location)
    shown: dict[str, File | str | bytes] = {}
    names: dict[str, str] = {}

    def add(part: File, depth: int) -> str:
        folder = f"mosaic/{len(shown)}"
        own = gdal.shown_with(part.location, tuple(sides[part.location]), folder)
        overviews = {name: str(place) for name, place in own.items() if name.endswith(".ovr")}
        for place in overviews.values():
            with gdal.opened({"0/image.ovr": place}, "GTiff"):  # which refuses one that names another file
                pass
        if not is_vrt(part.head):
            with gdal.opened(own, _driver(part)):
                shown.update(own)
            return next(iter(own))
        if depth > _MOST_DEPTH:
            raise InputError(f"it is a part of itself, or its parts lie over {_MOST_DEPTH} deep. {_ADVICE}")
        root, own_name = _parse(part), f"{folder}.vrt"
        shown[own_name] = b""
        shown.update({own_name + name[name.index(".ovr") :]: place for name, place in overviews.items()})
        for name in _part_names(root):
            if (location := _location(name, part)) not in names:
                with _open_part(location) as inner:
                    names[location] = add(inner, depth + 1)
            name.text, name.attrib = names[location].removeprefix("mosaic/"), {"relativeToVRT": "1"}
        shown[own_name] = ElementTree.tostring(root)
        return own_name

    add(file, 0)
    return shown


def _open_part(location: str) -> File:
    try:
        return open_file(location)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"it needs {printable(location)}: {error.strerror}.") from None


def _driver(part: File) -> str:
    for driver, signature in _DRIVERS.items():
        if re.match(signature, part.head, re.DOTALL):
            return driver
    name = printable(part.location)
    raise InputError(f"its part {name} is not a TIFF, JPEG 2000, PNG, JPEG, Erdas or VRT file. {_ADVICE}")


def _parse(file: File) -> Element:
    try:
        root = ElementTree.fromstring(file.whole())
    except ElementTree.ParseError as error:
        raise InputError(f"the VRT is not whole XML ({error}). Copy it again.") from None
    _prune(root)
    return root


def _prune(element: Element) -> None:
    """Drop what is only for people, and refuse whatever else is not known to be harmless."""
    if (kind := element.get("subClass", "VRTSourcedRasterBand")) != "VRTSourcedRasterBand":
        raise InputError(f"it computes its pixels ({kind}), which texstore does not run. {_ADVICE}")
    element.attrib.pop("subClass", None)
    for name in (element.tag, *element.attrib):
        if name.lower() not in _READ or (name.lower() == "sourcefilename" and name in element.attrib):
            raise InputError(f"it uses {name}, which texstore does not read. {_ADVICE}")
    nodata = element.findtext("Metadata/MDI[@key='NODATA_VALUES']")  # the one item that hides pixels
    element[:] = [child for child in element if child.tag.lower() not in _LEFT_OUT]
    for child in element:
        _prune(child)
    if nodata:
        SubElement(SubElement(element, "Metadata"), "MDI", key="NODATA_VALUES").text = nodata


def _part_names(root: Element) -> list[Element]:
    return [element for element in root.iter() if element.tag.lower() == "sourcefilename"]


def _location(element: Element, file: File) -> str:
    """A VRT on a disk may name files on disks, and one in a bucket objects of that bucket."""
    name = (element.text or "").strip()
    if is_s3(file.location):
        bucket, _, key = file.location.removeprefix("s3://").partition("/")
        whole = re.sub(r"^(/vsis3/|s3://)" + re.escape(bucket) + "/", "", name)
        key = posixpath.normpath(posixpath.join(posixpath.dirname(key), name) if whole == name else whole)
        if not key.startswith(("/", "../")) and "://" not in whole:
            return f"s3://{bucket}/{key}"
    elif name and not re.match(r"/vsi|\w\w+:|<", name):
        is_relative = any(key.lower() == "relativetovrt" and value != "0" for key, value in element.items())
        return _on_disk(name, Path(file.location) if is_relative else None)
    raise InputError(
        f"it names {name!r}, which is not a file on its own disk or in its own bucket. {_ADVICE}"
    )


def _on_disk(name: str, mosaic: Path | None) -> str:
    """As in GDAL, a name starts beside a link's target. Its spelling is kept where that is as true."""
    spelt = Path(os.path.abspath(mosaic.parent / name if mosaic else name))  # noqa: PTH100
    true = mosaic.resolve().parent / name if mosaic else Path(name)
    folder = true.parent.resolve()
    return str(spelt if spelt.parent.resolve() == folder else folder / true.name)
