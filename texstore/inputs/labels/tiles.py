"""Label tables with a row a tile or a row a region."""

import os
from typing import NamedTuple

import pandas as pd

from texstore.errors import InputError
from texstore.inputs.features.places import EXTENT, in_pixels
from texstore.inputs.labels.candidates import Images
from texstore.inputs.labels.columns import Sheet, is_export, is_of_tiles, is_path_heading, other_columns
from texstore.inputs.labels.labeller import Table, checked_cells
from texstore.inputs.labels.paths import match_rows
from texstore.inputs.labels.tables import read_table, title_and_folder
from texstore.inputs.spills import Column
from texstore.inputs.tallies import Tally


class TileRows(NamedTuple):
    title: str
    places: pd.DataFrame  # `image` (a number), `page` (from 0), and `region` or else `y` and `x`, as text
    cells: pd.DataFrame  # the coordinates that they are given; missing where a row says nothing
    boxes: pd.DataFrame  # whatever else the rows say of their tiles' corners and extents, as numbers
    is_export: bool
    notes: list[str]


def read_tile_rows(
    table: Table | None, images: Images, path_column: str | None, label_column: str | None, has_regions: bool
) -> TileRows | None:
    """None if the table has no columns for places."""
    if not isinstance(table, str | os.PathLike | pd.DataFrame):
        return None
    title, folder = title_and_folder(table)
    sheet, notes = read_table(table, title, images), list[str]()
    fixed = ("region", "area") if has_regions else ()
    known = {"source", "y", "x", "height", "width", *fixed} - {*sheet.headings}
    spelt = [
        each.casefold() if each.casefold() in known and each != path_column else each
        for each in sheet.headings
    ]
    sheet, columns = sheet._replace(headings=spelt), dict(zip(spelt, sheet.columns, strict=True))
    keys = ["region"] if has_regions and "region" in columns else ["y", "x"]
    if keys == ["region"] and not (path_column or "source" in columns):
        path_column = next(filter(is_path_heading, spelt), None)
    if not {path_column := path_column or "source", *keys} <= columns.keys():
        return None
    headings = ["" if each in fixed or is_of_tiles(each, spelt) else each for each in spelt]
    path = spelt.index(path_column)
    headings[path] = path_column
    given = other_columns(Sheet(headings, sheet.columns), path, title, notes, label_column, needs_label=True)
    cells = pd.DataFrame(
        checked_cells({name: [*each] for name, each in given.items()}, title, notes), dtype="str"
    )
    cells = cells.mask((cells == "") & (cells.columns != "label"))  # an empty label says that there is none
    paths = pd.Series([*columns[path_column]], dtype="str")
    places = _images_named(paths, images, folder, title, notes)
    places = places.assign(**{key: pd.array([*columns[key]], dtype="str") for key in keys})
    has_image = places["image"] >= 0
    notes += Tally(path or "no path" for path in paths[~has_image]).notes(f"Rows of {title} with no image")
    cells = cells.reindex(places.index)[has_image]
    signs = [name for name in ("y", "x", *EXTENT) if name in columns and not headings[spelt.index(name)]]
    boxes = in_pixels({name: pd.Series([*columns[name]], dtype="str") for name in signs if name not in keys})
    return TileRows(
        title, places[has_image], cells, boxes.reindex(places.index)[has_image], is_export(sheet, path), notes
    )


def _images_named(
    paths: pd.Series, images: Images, folder: str | None, title: str, notes: list[str]
) -> pd.DataFrame:
    codes, names = paths.factorize()
    parts = pd.Series(names).str.extract(r"(?s)^(.*?)(?:#(\d+))?$")
    is_file = images.by_location.find(Column(names)) >= 0  # whose own name ends as a page's does
    files, pages = parts[0].mask(is_file, pd.Series(names)), parts[1].mask(is_file).fillna("1")
    found = match_rows(Column(files), images, folder, title, notes, are_sources=True)
    return pd.DataFrame({"image": found[codes], "page": pages.astype(int).to_numpy()[codes] - 1})


def require_agreement(rows: TileRows, images: Images) -> None:
    """Rows may repeat, but not disagree."""
    values = rows.cells.groupby([rows.places[key] for key in rows.places]).transform("nunique")
    for name in values.columns[(values > 1).any()]:
        place = in_words(rows.places[values[name] > 1], images)
        raise InputError(f"In {rows.title}, {place} has two values of {name}. Keep one.")


def in_words(places: pd.DataFrame, images: Images) -> str:
    """The first of these places."""
    first = places.iloc[0]
    image = images.name(first["image"]) + (f"#{first['page'] + 1}" if first["page"] else "")
    return (
        f"region {first['region']} of {image}"
        if "region" in first
        else f"y={first['y']}, x={first['x']} of {image}"
    )
