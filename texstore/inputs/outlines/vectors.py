"""Reading GeoJSON, Shapefiles and GeoPackages. GDAL sees only a local copy, whose format is known."""

import json
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from blake3 import blake3

from texstore.errors import InputError, listing
from texstore.inputs.files import File, printable
from texstore.inputs.files.folders import file_entry
from texstore.inputs.reader.opened import Openable, opened_file
from texstore.inputs.recent import Recent

SUFFIXES = frozenset({"geojson", "json", "shp", "gpkg"})

_SIGNATURES = {"shp": b"\0\0\x27\x0a", "gpkg": b"SQLite format 3\0"}
_SHAPEFILE_PARTS = ("shx", "dbf", "prj", "cpg")
_STATED_CRS = re.compile(r'"crs"\s*:\s*(?=\{)')
_DEGREES = re.compile(r"4326|4979|CRS:?84|WGS", re.IGNORECASE)
_QUIET = threading.RLock()


class Layer(NamedTuple):
    """The features of a file, in its own coordinates."""

    name: str  # of the file
    shapes: np.ndarray  # shapely's, or None
    fields: dict[str, np.ndarray]
    crs: str | None  # only if the file states it
    is_geojson: bool


_LAYERS = Recent[Layer](1)  # one file may serve many images


def is_vector(location: str) -> bool:
    return _suffix(location) in SUFFIXES


def companions_of(location: str) -> tuple[str, ...]:
    """The other files of a Shapefile."""
    if _suffix(location) != "shp":
        return ()
    spellings = ([location[:-3] + part, location[:-3] + part.upper()] for part in _SHAPEFILE_PARTS)
    found = (next(filter(file_entry, places), None) for places in spellings)
    return tuple(filter(None, found))


@contextmanager
def quietly() -> Iterator[None]:
    """Without GDAL's warnings. Python's filters are shared by all threads, so they take turns."""
    with _QUIET, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"pyogrio|rasterio|texstore\.inputs\.outlines")
        yield


def read_layer(source: Openable) -> Layer:
    location = source if isinstance(source, str) else source.location
    is_listed = not isinstance(source, str | File)
    contents = {}
    for part in source.companions if is_listed else companions_of(location):  # type: ignore[union-attr]
        with opened_file(part) as file:
            contents[_suffix(part)] = file.whole()
    with opened_file(source) as file:
        contents[suffix := _suffix(location)] = file.whole()
        key = location, b"".join(blake3(content).digest() for content in contents.values())
        return _LAYERS.get(key, lambda: _parsed(printable(location), suffix, contents))


def _suffix(location: str) -> str:
    return location.rpartition(".")[2].lower()


def _parsed(name: str, suffix: str, contents: dict[str, bytes]) -> Layer:
    import pyogrio
    import shapely

    is_geojson, stated = suffix not in _SIGNATURES, None
    if is_geojson:
        contents[suffix], stated = _as_collection(contents[suffix])
    elif not contents[suffix].startswith(_SIGNATURES[suffix]):
        raise InputError(f"it is no {'Shapefile' if suffix == 'shp' else 'GeoPackage'}. Export it again.")
    elif suffix == "shp" and "shx" not in contents:
        raise InputError("its .shx file is missing. Keep all the files of a Shapefile together.")
    with TemporaryDirectory() as folder, quietly():
        for part, content in contents.items():
            Path(folder, f"outlines.{part}").write_bytes(content)
        path = f"{'GeoJSON:' if is_geojson else ''}{folder}/outlines.{suffix}"
        try:
            layer = _only_layer(pyogrio.list_layers(path)) if suffix == "gpkg" else None
            about, _, shapes, columns = pyogrio.raw.read(
                path, layer=layer, force_2d=True, datetime_as_string=True
            )
        except RuntimeError as error:
            cause = str(error).replace(folder, "").partition("\n")[0]
            raise InputError(f"it could not be read as polygons ({cause}). Export it again.") from None
    fields, crs = dict(zip(about["fields"], columns, strict=True)), about["crs"]
    if suffix == "shp" and "cpg" not in contents and about["encoding"].upper() != "UTF-8":
        fields = {
            _as_utf8(field): np.frompyfunc(_as_utf8, 1, 1)(values) if values.dtype == object else values
            for field, values in fields.items()
        }
    if stated and crs in ("EPSG:4326", "EPSG:4979", None) and not _DEGREES.search(stated):  # GDAL's default
        raise InputError(_unknown(stated))
    if "prj" in contents and contents["prj"].strip() and not crs:
        raise InputError(_unknown("in its .prj file"))
    if (is_geojson and not stated) or re.match(r'\w+\["Undefined', crs or ""):
        crs = None
    shapes = np.empty(0, object) if shapes is None else shapes
    return Layer(name, shapely.from_wkb(shapes, on_invalid="fix"), fields, crs, is_geojson)


def _as_collection(content: bytes) -> tuple[bytes, str | None]:
    """GeoJSON as GDAL takes it, and the projection that it states. QuPath may write a bare list."""
    try:
        text = content.decode(json.detect_encoding(content)).strip()
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace").strip()
    if text.startswith("["):
        text = f'{{"type": "FeatureCollection", "features": {text}}}'
    stated = None
    for match in _STATED_CRS.finditer(text):
        crs = json.JSONDecoder().raw_decode(text, match.end())[0]
        stated = json.dumps(crs.get("properties"))
        if str(crs.get("type")).lower() not in ("name", "epsg", "ogc"):  # GDAL would follow a link
            raise InputError(_unknown(stated))
    return text.encode(), stated


def _unknown(projection: str) -> str:
    return f"its projection, {projection}, is unknown. Export it again with an EPSG code."


def _only_layer(layers: np.ndarray) -> str:
    names = [name for name, kind in layers if kind and not re.search("Point|LineString", kind)]
    if len(names) != 1:
        held = f"{len(names)} layers of polygons ({listing(names)})" if names else "no layer of polygons"
        raise InputError(f"it has {held}. Export one layer of polygons to a file of its own.")
    return str(names[0])


def _as_utf8(text: str) -> str:
    """A Shapefile that states no encoding is read as Latin-1, but most are UTF-8, which is plain to see."""
    try:
        return text and text.encode("latin-1").decode()
    except UnicodeError:
        return text
