"""Which of a layer's fields give its features their classes and their names."""

import json
import re
from typing import Any

import numpy as np

from texstore.errors import InputError, listing, suggest
from texstore.inputs.labels.columns import column_name
from texstore.inputs.labels.tables import as_text
from texstore.inputs.outlines.vectors import Layer

_QUPATH_CLASS = "classification"
_QUPATH_FIELDS = frozenset({"objectType", "object_type", "isLocked"})
_ID = re.compile(r"(region|id|fid|objectid|ogc_fid)", re.IGNORECASE)
_BOOKKEEPING = re.compile(rf"{_ID.pattern}|(shape_)?(area|leng(th)?|perimeter)", re.IGNORECASE)
_DETECTION = re.compile("detection|cell|tile", re.IGNORECASE)


def is_qupath(layer: Layer) -> bool:
    if not layer.is_geojson:
        return False
    classes = (_as_object(value) for value in layer.fields.get(_QUPATH_CLASS, ()))
    return bool(_QUPATH_FIELDS & layer.fields.keys()) or any(classes)


def are_detections(layer: Layer) -> np.ndarray:
    """Which features QuPath found, such as cells, where its user drew the others."""
    for field in ("objectType", "object_type", "id") if is_qupath(layer) else ():
        if field in layer.fields:
            return np.array([bool(_DETECTION.search(str(kind))) for kind in layer.fields[field]], bool)
    return np.zeros(len(layer.shapes), bool)


def class_field(layer: Layer, label_column: str | None) -> str | None:
    """The one asked for, else the one named as classes are, else the only one that could hold them."""
    fields = layer.fields
    if label_column is not None:
        wanted = label_column.removesuffix(".name") if label_column not in fields else label_column
        if named := [field for field in fields if field == wanted or field.lower() == wanted.lower()]:
            return wanted if wanted in named else named[0]
        raise InputError(f"{layer.name} has no column {label_column}. {suggest(label_column, fields)}")
    if is_qupath(layer):
        return _QUPATH_CLASS if _QUPATH_CLASS in fields else None
    named = [field for field in fields if column_name(field) == "label" or field.lower() == _QUPATH_CLASS]
    possible = named or [
        field
        for field, values in fields.items()
        if not (_BOOKKEEPING.fullmatch(field) or _are_fractions(values))
    ]
    return possible[0] if len(possible) == 1 else None


def why_no_classes(layer: Layer, field: str | None) -> str:
    if is_qupath(layer) and field in (None, _QUPATH_CLASS):
        return f"No polygon of {layer.name} has a class. Classify them in QuPath, and export them again."
    if field:
        return f"The column {field} of {layer.name} holds no class. Name another with `label_column=`."
    if not layer.fields:
        return f"{layer.name} has no column of classes. Give its polygons one named class."
    return (
        f"Which column of {layer.name} holds the classes? Give `label_column=`: {listing(layer.fields, 20)}."
    )


def labels_of(layer: Layer, field: str | None) -> np.ndarray:
    """Each feature's class, or ""."""
    values = [None] * len(layer.shapes) if field is None else layer.fields[field].tolist()
    return np.array(as_text([*map(_class_name, values)]), object)


def names_of(layer: Layer) -> np.ndarray:
    """Each feature's id, if all have their own; or else its place in the file, from 1."""
    for field in filter(_ID.fullmatch, layer.fields):
        names = labels_of(layer, field)
        if names.all() and len(set(names)) == len(names):
            return names
    return np.array([*map(str, range(1, len(layer.shapes) + 1))], object)


def _are_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.nan_to_num(values) % 1).any())


def _class_name(value: Any) -> Any:
    about = _as_object(value)
    return about.get("name") or ": ".join(map(str, about.get("names", ()))) if about else value


def _as_object(value: Any) -> dict[str, Any] | None:
    """GDAL hands on a nested object, such as QuPath's classification, as JSON."""
    try:
        value = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
