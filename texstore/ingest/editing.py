"""Changing a data set's labels and dropping its images. Neither touches pixels or features."""

import fnmatch
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from texstore import inputs
from texstore.errors import TexstoreWarning, UsageError
from texstore.ingest.merging import labels_differ, with_labels
from texstore.storage import log, pieces
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.pieces import LABEL_PREFIX, among

Labels: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, str]


def relabel(objects: Objects, name: str, labels: Labels | None, pattern: str | None) -> Version:
    """Set the labels that a table, a mapping from source to label, or a pattern gives. Others stay."""
    if labels is None and pattern is None:
        raise UsageError("Give a label table or a label pattern.")
    if isinstance(labels, Mapping):
        labels = pd.DataFrame({"path": list(labels), "label": list(labels.values())})

    def edit(version: Version) -> Version | None:
        table = pieces.read_pieces(version)
        relabelled = _relabelled(table, labels, pattern)
        put = relabelled[labels_differ(relabelled, table)]
        facts = replace(version.facts, label_pattern=pattern or version.facts.label_pattern)
        return pieces.change(version, table, put, [], "relabel", facts) if len(put) else version

    return log.edit(objects, name, edit)


def _relabelled(table: pd.DataFrame, labels: Labels | None, pattern: str | None) -> pd.DataFrame:
    sources = table["source"].unique()
    found = [inputs.Found(source, source, "", "", 0) for source in sources]
    columns, notes = inputs.label_images(found, labels, pattern, folders=False)
    for note in notes:
        if not note.startswith("Images with no row"):  # a table of corrections lists few
            warnings.warn(note, TexstoreWarning, stacklevel=6)
    given = columns.loc[:, (columns != "").any()].astype("str").add_prefix(LABEL_PREFIX)
    return with_labels(table, given.assign(source=sources)[(given != "").any(axis=1)])


def drop_images(objects: Objects, name: str, sources: Sequence[str]) -> Version:
    """Drop the files with these sources, or with sources that match these globs."""

    def edit(version: Version) -> Version | None:
        table = pieces.read_pieces(version)
        held = table["source"].drop_duplicates()
        named = set(held[among(held, sources)])
        for pattern in set(sources) - named:
            if not (matches := fnmatch.filter(held, pattern)):
                example = f" Its sources look like {held.iloc[0]}." if len(held) else ""
                raise UsageError(f"No image of data set {name} matches {pattern}.{example}")
            named.update(matches)
        return pieces.change(version, table, table[:0], named, "drop", version.facts) if named else version

    return log.edit(objects, name, edit)
