"""Which tile each row of a table or an array of features says that it is of."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import InputError, listing

COORDINATES = {"tile", "source", "label", "group", "split", "content"}
COORDINATES |= {"y", "x", "top", "left", "height", "width"}

Coordinates = Mapping[str, xr.Variable]

EXTENT = ("height", "width", "area")
"""With its corner, these show whether a region is still the object that a row was written for."""

_AXES = {"y": ("y", "top"), "x": ("x", "left")}
_ROW_NUMBERS = ("tile", "index", "Unnamed: 0")  # what pandas and xarray make of an index


def is_text(cells: Any) -> bool:
    return cells.dtype.kind not in "biuf"


def are_of_regions(coordinates: Mapping[Any, Any]) -> bool:
    """A user's own coordinates are all text, whatever their names."""
    return "area" in coordinates and not is_text(coordinates["area"])


def may_place(name: Hashable, cells: Any) -> bool:
    """Whether a column can say anything of its row's tile, so that its cells must be looked at."""
    numbers = (*_AXES["y"], *_AXES["x"], *_ROW_NUMBERS, *EXTENT, "source", "region", "content")
    return is_text(cells) or name in numbers


def in_pixels(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The columns of whole numbers. Fractions under the same names are measurements, such as centroids."""
    numbers = pd.DataFrame({name: pd.to_numeric(cells, errors="coerce") for name, cells in columns.items()})
    numbers = numbers.astype(float)
    return numbers.loc[:, (numbers.fillna(0) % 1 == 0).all()]


def misfits(stated: pd.DataFrame, own: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Which cells of some rows differ from their tiles' own. An empty one says nothing."""
    return stated.notna() & stated.ne(pd.DataFrame({name: own[name] for name in stated}, stated.index))


def find_places(
    columns: pd.DataFrame, index: pd.Index, coordinates: Coordinates, title: str
) -> tuple[pd.DataFrame, set[Hashable]]:
    """What rows say of their tiles, under the names of `coordinates`, and the columns that say it.

    Whatever else labels the rows is refused, unless they are told apart without it or it follows their order.
    """
    names = [f"index level {at}" if name is None else name for at, name in enumerate(index.names)]
    levels = {name: pd.Series(index.get_level_values(at)) for at, name in enumerate(names)}
    cells = levels | dict(columns.reset_index(drop=True).items())
    found = _placing(cells, coordinates)
    places = pd.DataFrame({own: cells[name] for own, name in found.items()})
    places = places.astype({own: str for own in found if is_text(coordinates[own])})
    numbers = [name for name in _ROW_NUMBERS if name in columns and columns[name].dtype.kind in "iu"]
    numbers = [name for name in numbers if columns[name].is_unique]
    if not found.keys() >= {"source", *_AXES} and (places.empty or places.duplicated().any()):
        words = [name for name in columns if is_text(cells[name]) and name not in coordinates]
        for name in (*levels, *numbers, *words):
            if name not in found.values() and not (name in coordinates and is_text(cells[name])):
                _require_in_order(name, cells[name], title)
    if "source" in found and "content" in cells and cells["content"].dtype == "uint64":
        places["content"] = cells["content"]
    if "source" in found and are_of_regions(coordinates):
        places = places.join(in_pixels({name: cells[name] for name in EXTENT if name in cells}))
    return places, {*found.values(), *numbers}


def _placing(cells: Mapping[Hashable, "pd.Series[Any]"], coordinates: Coordinates) -> dict[str, Hashable]:
    """For coordinates of tiles, the columns that hold them. Sources are known by their cells."""
    texts = [name for name in cells if is_text(cells[name])]
    found: dict[str, Hashable] = {}
    if source := ["source"] if "source" in cells else _holding_sources(cells, texts, coordinates):
        found["source"] = source[0]
    else:
        found |= {str(name): name for name in texts if name in coordinates}
    if "region" in cells and are_of_regions(coordinates):
        found["region"] = "region"
    for axis, spellings in _AXES.items():
        for name in reversed(spellings):
            # Without a source, fractions under these names are features, such as a projection's.
            if name in cells and not is_text(cells[name]) and (source or (cells[name] % 1 == 0).all()):
                found[axis] = name
    return found


def _holding_sources(
    cells: Mapping[Hashable, "pd.Series[Any]"], texts: Collection[Hashable], coordinates: Coordinates
) -> list[Hashable]:
    """The columns that name any of the tiles' sources, the one that names most first."""
    sources = pd.unique(coordinates["source"].values) if texts else ()
    counts = {name: cells[name].astype(str).drop_duplicates().isin(sources).sum() for name in texts}
    return sorted((name for name in texts if counts[name]), key=lambda name: -counts[name])


def _require_in_order(name: Hashable, cells: "pd.Series[Any]", title: str) -> None:
    if is_text(cells) or not cells.is_monotonic_increasing:
        fault = "does not hold the tiles' sources" if is_text(cells) else "is out of order"
        raise InputError(
            f"{title} have their rows labelled by {name!r} ({listing(cells, 3)}), which {fault}. Give each "
            "row its tile's source, y and x under these names. If the rows are in the order of `tiles()`, "
            "you can leave that out instead."
        )
