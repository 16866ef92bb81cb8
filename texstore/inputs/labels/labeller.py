"""Labels, groups, splits and other coordinates, from folders, a pattern and a table."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from operator import not_
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from texstore.errors import InputError, UsageError, listing
from texstore.inputs import spills
from texstore.inputs.labels.candidates import Held, Images
from texstore.inputs.labels.columns import column_name, find_paths, other_columns
from texstore.inputs.labels.paths import match_rows
from texstore.inputs.labels.tables import as_text, read_table, title_and_folder
from texstore.inputs.sources.found import Found
from texstore.inputs.spills import Column, Sorted, chosen, chunks, dealt
from texstore.inputs.tallies import Tally
from texstore.shelf import Bins, Shelf

_RESERVED = {"source", "y", "x", "height", "width", "content", "tile", "top", "left", "valid", "channel"}
_RESERVED |= {"padding_y", "padding_x", "ground_y", "ground_x", "ground_crs"}
_RESERVED |= {"index", "distance"}  # of a search's hits
_FEWEST_UNFILLED = 3

Columns = dict[str, list[str]]
Table: TypeAlias = str | os.PathLike | pd.DataFrame | Mapping[str, str]
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "": "",
}


class Labelling(NamedTuple):
    columns: pd.DataFrame  # text, one row an image: label, group, split and any others; "" is none
    stated: pd.DataFrame  # what the pattern and the table themselves say; missing where they say nothing
    notes: list[str]  # sentences for the ingest summary


def label_images(
    found: Sequence[Found], table: Table | None = None, pattern: str | None = None, **options: Any
) -> Labelling:
    """What a `Labeller` gives to all its images at once."""
    labeller = Labeller(found, table, pattern, **options)
    return Labelling(*labeller.label(found), labeller.notes)


class Labeller:
    """Settles and checks all that depends on every image, and then labels them a batch at a time.

    A pattern's columns replace the folders', and a table's replace both.
    `remembered` patterns, from earlier ingests, come before that pattern and state nothing.
    With `held`, the images are a data set's, and a table need list only those that it corrects.
    """

    def __init__(
        self,
        found: Sorted[Found] | Sequence[Found],
        table: Table | None = None,
        pattern: str | None = None,
        *,
        path_column: str | None = None,
        label_column: str | None = None,
        held: Held | None = None,
        remembered: Sequence[str] = (),
    ) -> None:
        if table is None and (path_column is not None or label_column is not None):
            raise UsageError("A path column or a label column was named, but no label table. Pass one.")
        self.notes: list[str] = []
        self._corrects = held is not None
        self._earlier = [_checked_pattern(found, each, self.notes) for each in remembered]
        self._given = (
            [] if pattern is None else [_checked_pattern(found, pattern, self.notes, must_match=True)]
        )
        self._has_splits = _has_splits(found)
        self._listed, columns = np.zeros(len(found), bool), dict[str, Column]()
        if table is not None:
            needs_label = "label" not in _from_patterns([], self._earlier + self._given)
            self._listed, columns = _from_table(
                Images(found, held), table, self.notes, path_column, label_column, needs_label
            )
        self._table = {name: iter(cells) for name, cells in columns.items()}

    def label(self, batch: Sequence[Found]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The `columns` and the `stated` of a `Labelling`, for the next images in their order."""
        earlier, given = _from_patterns(batch, self._earlier), _from_patterns(batch, self._given)
        columns = {name: [*islice(cells, len(batch))] for name, cells in self._table.items()}
        listed, self._listed = np.flatnonzero(self._listed[: len(batch)]), self._listed[len(batch) :]
        stated = pd.DataFrame(given | columns, range(len(batch)), dtype="str").replace("", None)
        if self._corrects:  # a table of corrections leaves the other images to the pattern
            stated = stated.fillna(
                pd.DataFrame(given, dtype="str").replace("", None).drop(listed, errors="ignore")
            )
        if "label" in columns:  # an empty label in a row says that the image has none
            stated.loc[listed, "label"] = stated.loc[listed, "label"].fillna("")
        return pd.DataFrame(
            _from_folders(batch, self._has_splits) | earlier | given | columns, dtype=object
        ), stated


def with_pattern(patterns: Sequence[str], new: str | None) -> list[str]:
    """The patterns to remember: the new one, after the earlier ones that give some other column."""

    def columns(pattern: str) -> set[str]:
        return set(map(column_name, re.compile(pattern).groupindex))

    return [*patterns] if new is None else [*(old for old in patterns if columns(old) - columns(new)), new]


def checked_columns(columns: Mapping[Any, Iterable[Any]]) -> Columns:
    """The values that come with an array, spelt and checked as a table's are."""
    texts = {column_name(str(name)): as_text(values) for name, values in columns.items()}
    return checked_cells(texts, "the labels", [])


def _from_folders(found: Sequence[Found], has_splits: bool) -> Columns:
    folders = [*map(_folder_of, found)]
    meanings = {folder: _meaning(*folder, has_splits) for folder in set(folders)}
    return {
        "label": [meanings[folder][0] for folder in folders],
        "group": [""] * len(found),
        "split": [meanings[folder][1] for folder in folders],
    }


def _folder_of(image: Found) -> tuple[str, str]:
    return image.root, image.relative.rpartition("/")[0]


def _has_splits(found: Iterable[Found]) -> bool:
    """`train` is a split only beside another: alone it may be a class."""
    batches = map(set, chunks(map(_folder_of, found), spills.MOST_HELD))
    splits = {_meaning(*folder, has_splits=True)[1] for folders in batches for folder in folders}
    return len(splits - {""}) > 1


def _meaning(root: str, path: str, has_splits: bool) -> tuple[str, str]:
    """A folder's label and split."""
    if not has_splits:
        return path.rpartition("/")[2], ""
    top, _, below = path.partition("/")
    if split := _SPLITS.get(top.lower()):
        return below.rpartition("/")[2], split
    return path.rpartition("/")[2], _SPLITS.get(root.rpartition("/")[2].lower(), "")


def _checked_pattern(
    found: Sorted[Found] | Sequence[Found], pattern: str, notes: list[str], must_match: bool = False
) -> re.Pattern[str]:
    example = r"Write it like '(?P<label>[^/]+)/(?P<group>[^/]+)/', or '(?P<label>[^/]+)\.' for file names."
    try:
        search = re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"The label pattern '{pattern}' is no regular expression: {error}. {example}"
        ) from None
    if not search.groupindex:
        raise UsageError(f"The label pattern '{pattern}' has no named group. {example}")
    groups = {column_name(name): name for name in search.groupindex}
    missed, splits = Tally(), set()
    for image in found:
        if not (match := search.search(image.relative)):
            missed.add(image.relative)
        elif "split" in groups:
            splits.add(match[groups["split"]] or "")
    if must_match and 0 < missed.count == len(found):
        raise UsageError(f"The label pattern '{pattern}' matches no path, such as {missed.examples}.")
    notes += missed.notes("Images that the label pattern does not match")
    checked_cells({name: [*splits] if name == "split" else [] for name in groups}, "the label pattern", notes)
    return search


def _from_patterns(found: Sequence[Found], patterns: Iterable[re.Pattern[str]]) -> Columns:
    columns: Columns = {}
    for pattern in patterns:
        matches = [pattern.search(image.relative) for image in found]
        captured = {
            column_name(name): [(match and match[name]) or "" for match in matches]
            for name in pattern.groupindex
        }
        columns |= checked_cells(captured, "the label pattern", [])
    return columns


def _from_table(
    images: Images,
    table: Table,
    notes: list[str],
    path_column: str | None,
    label_column: str | None,
    needs_label: bool,
) -> tuple[np.ndarray, dict[str, Column]]:
    """Whether each image has a row, and the columns."""
    if isinstance(table, Mapping):
        table = pd.DataFrame({"source": list(table), "label": list(table.values())}, dtype=object)
    if not isinstance(table, str | os.PathLike | pd.DataFrame):
        raise UsageError("For files, labels is a table's path, a DataFrame, or a mapping from path to label.")
    title, folder = title_and_folder(table)
    sheet = read_table(table, title, images)
    path = find_paths(sheet, images, title, notes, path_column, label_column)
    paths, are_sources = sheet.columns[path], sheet.headings[path].casefold() == "source"
    matched = match_rows(paths, images, folder, title, notes, are_sources=are_sources)
    has_image, listed = matched >= 0, np.zeros(len(images), bool)
    listed[matched[has_image]] = True
    cells = other_columns(sheet, path, title, notes, label_column, needs_label)
    if "split" in cells:
        _splits([*set(chosen(cells["split"], has_image))], title)
        cells["split"] = Column(_SPLITS.get(word.lower(), "") for word in cells["split"])
    shelf = Shelf()
    columns = {
        name: Column(_spread(column, matched, images, name, title), shelf)
        for name, column in zip(_free_names(cells, notes), cells.values(), strict=True)
    }
    strays = Tally(path or "no path" for path in chosen(paths, ~has_image))
    notes += strays.notes(f"Rows of {title} with no image")
    if not images.held:
        notes += Tally(chosen(images.relatives, ~listed)).notes(f"Images with no row in {title}")
        for name in (name for name in ("label", "group") if name in columns):
            is_empty = listed & np.fromiter(map(not_, columns[name]), bool)
            lacking = Tally(chosen(images.relatives, is_empty))
            notes += lacking.notes(f"Images with an empty {name} in {title}")
        _require_filled_down(cells.get("group", ()), title)
    return listed, columns


def _require_filled_down(groups: Iterable[str], title: str) -> None:
    """Groups that join no images, with gaps below many of them, were meant for those gaps too."""
    seen, above_gaps = set[str](), 0
    for group, below in pairwise(chain(islice(groups, spills.MOST_HELD), [None])):
        if group in seen:
            return
        if group:
            seen.add(group)
            above_gaps += below == ""
    if above_gaps >= max(_FEWEST_UNFILLED, len(seen) / 4):
        raise InputError(
            f"In {title}, each group is written once, and the cells below it are empty. Write the group in "
            "each of its rows, or else a group's images are tested by a model that learnt from the others."
        )


def _spread(cells: Column, matched: np.ndarray, images: Images, name: str, title: str) -> Iterator[str]:
    """One value for each image, from bins of neighbouring images. Rows may repeat, but not disagree."""
    width = max(spills.MOST_HELD, len(images) // Bins.MOST + 1)
    bins, _ = dealt(cells, lambda rows, _: matched[rows].clip(0) // width)
    clashes = []  # the first of each bin
    for number, start in enumerate(range(0, len(images), width)):
        values, clash = [""] * min(width, len(images) - start), None
        for rows, some in bins.shares(number):
            for row, at, cell in zip(rows.tolist(), (matched[rows] - start).tolist(), some, strict=True):
                if cell and at >= 0:
                    if values[at] and cell != values[at] and not clash:
                        clashes.append(clash := (row, f"{values[at]!r} and {cell!r}"))
                    values[at] = cell
        yield from values
    if clashes:
        row, both = min(clashes)
        image = images.name(matched[row])
        raise InputError(f"In {title}, {image} has two values of {name}, {both}. Keep one.")


def checked_cells(columns: Columns, title: str, notes: list[str]) -> Columns:
    """The columns with splits spelt one way, and under free names."""
    named = zip(_free_names(columns, notes), columns.values(), strict=True)
    return {name: _splits(cells, title) if name == "split" else cells for name, cells in named}


def _free_names(names: Collection[str], notes: list[str]) -> list[str]:
    """For each column, a name that no tile coordinate has."""
    given: list[str] = []
    for name in names:
        free = name
        while free in _RESERVED or "/" in free or (free != name and (free in names or free in given)):
            free = free.replace("/", "_") if "/" in free else f"image_{free}"
        if free != name:
            notes.append(f"The column {name!r} is kept as {free!r}, since a coordinate cannot have its name.")
        given.append(free)
    return given


def _splits(cells: list[str], title: str) -> list[str]:
    if unknown := sorted(word for word in set(cells) if word.lower() not in _SPLITS):
        raise InputError(
            f"In {title}, a split is {listing(map(repr, unknown))}. "
            "Write train, val or test, or give that column another name."
        )
    return [_SPLITS[word.lower()] for word in cells]
