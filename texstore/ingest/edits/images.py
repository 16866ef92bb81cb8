"""Changing a data set's labels and dropping its images. Neither touches pixels or features."""

import fnmatch
import os
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from texstore import inputs
from texstore.errors import TexstoreWarning, UsageError
from texstore.ingest.edits.tile_labels import TileLabels
from texstore.ingest.merging.labels import by_file, labels_differ, require_free_names, updated
from texstore.ingest.merging.own_labels import has_own_labels
from texstore.ingest.options import flat
from texstore.ingest.tables import place_of
from texstore.inputs.labels.candidates import Held, Images
from texstore.inputs.labels.tiles import read_tile_rows
from texstore.storage import log, pieces
from texstore.storage.draft import put_files
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.pieces import LABEL_PREFIX, among
from texstore.storage.table import read_pieces

_PIECE = ["source", "page", "top", "left", "count"]


def relabel(
    objects: Objects,
    name: str,
    labels: inputs.Table | None,
    pattern: str | None,
    path_column: str | None = None,
    label_column: str | None = None,
    author: str | None = None,
) -> Version:
    """Set the labels that a table, a mapping from source to label, or a pattern gives. Others stay.

    The table has a row an image, a row a tile or a row a region.
    """
    if labels is None and pattern is None:
        raise UsageError("Give a label table or a label pattern.")

    notes: list[str] = []

    def edit(version: Version) -> Version | None:
        table = read_pieces(version)
        present = table[~pieces.is_dropped(table)]
        files = present.drop_duplicates("source")
        names = zip(files["source"].tolist(), files["relative"].tolist(), strict=True)
        found = [inputs.Found(source, relative, "", "", 0) for source, relative in names]
        images, rule = Images(found, _held(files, present)), version.facts.rule
        rows = read_tile_rows(labels, images, path_column, label_column, rule.regions)
        tiles = rows and TileLabels(table, rows, images, rule.stride or 0)
        if rows and tiles and not tiles.are_about_files:
            _, stated, notes[:] = inputs.label_images(found, None, pattern, held=images.held)
            relabelled = _relabelled(table, stated, files, tiles)
            notes.extend(rows.notes)
        else:
            _, stated, notes[:] = inputs.label_images(
                found, labels, pattern, path_column=path_column, label_column=label_column, held=images.held
            )
            relabelled = _relabelled(table, stated, files, None)
        require_free_names(relabelled, rule)
        put = _changed_files(relabelled, table)
        facts = version.facts.with_patterns(inputs.with_pattern(version.facts.label_patterns, pattern))
        if put.empty and facts == version.facts:
            return version
        return put_files(version, put, "relabel", facts, author)

    version = log.edit(objects, name, edit)
    for note in notes:
        warnings.warn(note, TexstoreWarning, stacklevel=3)
    return version


def _relabelled(
    table: pd.DataFrame, stated: pd.DataFrame, files: pd.DataFrame, tiles: TileLabels | None
) -> pd.DataFrame:
    """The pieces with the labels that are stated for their files, and then those for their tiles."""
    stated = stated.add_prefix(LABEL_PREFIX).assign(source=files["source"].array)
    relabelled = updated(table, stated)
    if not tiles and pieces.IMAGE_LABELS not in table:
        return relabelled
    of_images = updated(by_file(table, "source")[["source", *pieces.label_columns(table)]], stated)
    relabelled = tiles.applied(relabelled) if tiles else relabelled
    of_images = of_images.set_index("source").reindex(relabelled["source"]).set_axis(relabelled.index)
    return pieces.with_image_labels(relabelled, of_images)


def _changed_files(table: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """All the pieces of the files that have one with other labels, or with another place in the order."""
    held = before.set_index("order").reindex(table["order"]).set_axis(table.index)
    differs = labels_differ(table, held) | (table[_PIECE] != held[_PIECE]).any(axis=1)
    if pieces.IMAGE_LABELS in table:
        differs |= table[pieces.IMAGE_LABELS] != held.get(pieces.IMAGE_LABELS, "")
    return table[among(table["source"], table.loc[differs, "source"])]


def _held(files: pd.DataFrame, present: pd.DataFrame) -> Held:
    by_place = {place: index for index, place in enumerate(files["place"].tolist())}
    paged = present[(present["pages"] > 1) & (present["count"] > 0)]
    pages: dict[int, set[int]] = {}
    indices = pd.Index(files["source"]).get_indexer(pd.Index(paged["source"]))
    for index, page in zip(indices.tolist(), paged["page"].tolist(), strict=True):
        pages.setdefault(index, set()).add(page + 1)
    return Held(lambda location: by_place.get(place_of(location)), pages)


def drop_images(objects: Objects, name: str, sources: Sequence[Any], author: str | None = None) -> Version:
    """Drop the files with these sources, or with sources that match these globs. They stay dropped."""
    sources = [inputs.printable(os.fspath(source)) for source in flat(sources)]
    labelled = 0

    def edit(version: Version) -> Version | None:
        nonlocal labelled
        table = read_pieces(version)
        held = table.loc[~pieces.is_dropped(table), "source"].drop_duplicates()
        named = set(held[among(held, sources)])
        for pattern in set(sources) - named:
            if not (matches := fnmatch.filter(held, pattern)):
                example = f" Its sources look like {held.iloc[0]}." if len(held) else ""
                raise UsageError(f"No image of data set {name} matches {pattern}.{example}")
            named.update(matches)
        leaving = table[among(table["source"], named)]
        labelled = int(leaving.loc[has_own_labels(leaving), "count"].sum())
        put = pieces.as_dropped(leaving)
        return put_files(version, put, "drop", version.facts, author) if named else version

    version = log.edit(objects, name, edit)
    if labelled:
        warnings.warn(
            f"Tiles with labels of their own, which `restore=True` will not bring back: {labelled:,}. "
            f"Version {version.number - 1} has them.",
            TexstoreWarning,
            stacklevel=3,
        )
    return version
