"""Labelling or dropping chosen tiles in the newest version, whatever others have changed meanwhile."""

import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from texstore.errors import TexstoreWarning, UsageError, counted, listing
from texstore.ingest.edits.choices import Choice, Found
from texstore.ingest.merging.left_out import leave_out
from texstore.ingest.merging.own_labels import has_own_labels
from texstore.ingest.merging.runs import cut_by_labels
from texstore.storage import log, pieces
from texstore.storage.draft import Draft
from texstore.storage.log import Version
from texstore.storage.pieces import LABEL
from texstore.storage.table import Table
from texstore.views.grids import content_first


@dataclass(frozen=True)
class Edit:
    """What labelling or dropping some chosen tiles did, or undoing a version.

    Attributes:
        changed: How many tiles got a label, were dropped or came back. With none, there is no new version.
        missing: How many were left alone, since they are gone or have changed.
        notes: Sentences on those, and on labels that others gave meanwhile.
    """

    changed: int
    missing: int
    notes: tuple[str, ...]


_Change = tuple[pd.DataFrame, int, list[str]]  # the files' new pieces, the tiles that changed, and notes


def label_tiles(seen: Version, choice: Choice, label: str, author: str | None) -> tuple[Version, Edit]:
    if not isinstance(label, str) or {*map(unicodedata.category, label)} & {"Cc", "Cs"}:
        raise UsageError(f"A label is one line of text, not {label!r}.")

    def change(found: Found) -> _Change:
        table, tiles, notes = found.pieces, found.tiles, []
        had = pd.Series(table[LABEL].array[tiles["piece"]])
        gets = tiles["seen"].notna() & (had != label)
        is_contested = gets & (had != tiles["seen"])
        if choice.whole_images and is_contested.any():  # a word on one tile says more than one on its image
            stays = is_contested & has_own_labels(table).to_numpy()[tiles["piece"]]
            gets, is_contested = gets & ~stays, is_contested & ~stays
            if stays.any():
                notes.append(f"Kept the labels given singly to {_since(stays, had, seen)}.")
        if is_contested.any():
            notes.append(f"Replaced the labels given to {_since(is_contested, had, seen)}.")
        of_images = pieces.file_labels(table, "file", pieces.label_columns(table)).set_axis(table["file"])
        of_images = of_images[~of_images.index.duplicated()]
        entire = found.entire.intersection(pd.Index(tiles.loc[gets, "file"]))
        of_images.loc[entire, LABEL] = label
        table = table.assign(
            **{LABEL: table[LABEL].mask(table["file"].isin(entire) & (table["count"] == 0), label)}
        )
        is_touched = tiles["piece"].isin(tiles.loc[gets, "piece"])
        labels = had.mask(gets, label)[is_touched].to_frame(LABEL).reset_index(drop=True)
        table = cut_by_labels(table, tiles[is_touched], labels, choice.stride) if gets.any() else table
        table = pieces.with_image_labels(table, of_images.loc[table["file"]].set_axis(table.index))
        return table[table["file"].isin(tiles.loc[gets, "file"])], int(gets.sum()), notes

    return _edit(seen, choice, change, "relabel", author)


def _since(which: pd.Series, labels: pd.Series, seen: Version) -> str:
    names = listing(map(repr, labels[which].unique()), 3)
    return f"{counted(int(which.sum()), 'tile')} since version {seen.number}: {names}"


def drop_tiles(seen: Version, choice: Choice, author: str | None) -> tuple[Version, Edit]:
    def change(found: Found) -> _Change:
        leaves = found.tiles["seen"].notna().to_numpy()
        had, notes = pd.Series(found.pieces[LABEL].array[found.tiles["piece"]]), []
        if (is_contested := leaves & (had != found.tiles["seen"])).any():
            notes.append(f"Dropped despite the labels given to {_since(is_contested, had, seen)}.")
        table = leave_out(found.pieces, found.tiles, leaves, choice.stride)
        table = table[table["file"].isin(found.tiles.loc[leaves, "file"])]
        is_gone = table["file"].isin(found.entire)
        if pieces.is_outlined(table):  # new outlines may yet give tiles to a file that has none left
            table = content_first(table)
        else:
            is_gone |= table.groupby("file")["count"].transform("sum") == 0
        return pieces.stack([table[~is_gone], pieces.as_dropped(table[is_gone])]), int(leaves.sum()), notes

    return _edit(seen, choice, change, "drop", author)


def _edit(
    seen: Version, choice: Choice, change: Callable[[Found], _Change], action: str, author: str | None
) -> tuple[Version, Edit]:
    edit = Edit(0, 0, ())

    def attempt(version: Version) -> Version | None:
        nonlocal edit
        found = choice.within(table := Table(version))
        put, changed, notes = change(found) if len(found.tiles) else (found.pieces, 0, [])
        if missing := int(found.missing.sum()):
            notes.append(
                f"Tiles left alone, since they are gone or have other pixels than in version {seen.number}: "
                f"{missing:,} ({listing(found.missing.index, 3)})."
            )
        edit = Edit(changed, missing, tuple(notes))
        if not changed:
            return version
        return replace_files(table, found.pieces, put).publish(action, version.facts, author)

    version = log.edit(seen.objects, seen.name, attempt)
    for note in edit.notes:
        warnings.warn(note, TexstoreWarning, stacklevel=4)
    return version, edit


def replace_files(table: Table, held: pd.DataFrame, put: pd.DataFrame) -> Draft:
    """A draft in which `put` replaces the `held` pieces of its files, and all tiles keep their order.

    The runs of a cut piece arrive with one `order`, so later pieces must make room. Each then leaves a gap
    for every run that it could be cut into, so that the next edit rewrites no rows but its own.
    """
    leaving = held[held["file"].isin(put["file"])].drop(columns="file")
    put, draft = put.drop(columns="file"), Draft(table)
    if not put["order"].is_unique:
        others = table.read()
        others = others[~others["order"].isin(leaving["order"])]
        rows = pieces.stack([put.assign(is_put=True), others.assign(is_put=False)])
        rows = rows.sort_values("order", kind="stable", ignore_index=True)
        room = (rows["rows"].to_numpy(np.int64) * rows["columns"].to_numpy()).clip(1)
        offsets = room.cumsum() - room
        orders = np.maximum.accumulate(rows["order"].to_numpy() - offsets) + offsets
        is_put = rows.pop("is_put").to_numpy()
        moves = (orders != rows["order"].to_numpy()) & ~is_put
        leaving, put = pieces.stack([leaving, rows[moves]]), rows.assign(order=orders)[moves | is_put]
    draft.change(leaving, put)
    return draft
