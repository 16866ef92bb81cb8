"""Listing the files of an ingest with their masks and labels."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import pandas as pd

from texstore import cluster, inputs
from texstore.errors import UsageError, listing
from texstore.ingest import tables
from texstore.ingest.attempt import Intake
from texstore.ingest.files.outlining import Outlining, marks_stamp, require_path
from texstore.ingest.tables import place_of
from texstore.inputs.reader.companions import Accompanied
from texstore.inputs.sources.bands import are_stacks, group_bands
from texstore.inputs.sources.discovery import discover_samples
from texstore.storage.pieces import LABEL_PREFIX

BATCH_FILES = 50_000
# Work is timed here for a moment, and handed out if the rest would take longer than handing it out does.
_TRIAL_SECONDS, _WORTH_SHARING_SECONDS = 0.02, 0.3


def list_files(intake: Intake, sources: Sequence[Any]) -> Iterator[pd.DataFrame]:
    """`tables.FILES`, with their labels, in batches. Files of one relative path are in one batch.

    All the notes are made, and wrong labels and masks are refused, before the first batch.
    """
    options, facts = intake.options, intake.facts
    if options.channel_axis is not None:
        raise UsageError("`channel_axis=` is for arrays. A file says itself which axis holds its channels.")
    if not isinstance(options.masks, str | os.PathLike | None):
        raise UsageError("For files, `masks=` is a folder of mask files, or one file for all images.")
    require_path(options)
    no_images = [intake.store, options.masks, options.labels, options.outlines]
    found, notes = discover_samples(
        sources, [os.fspath(place) for place in no_images if isinstance(place, str | os.PathLike)], _each
    )
    intake.notes.extend(notes)
    if intake.rule.bands and not (intake.takes_stacks and are_stacks(found, facts.band_names)):
        may_replace_all = options.exact or options.afresh
        found = group_bands(found, intake.rule.bands, () if may_replace_all else facts.band_names)
    masks = repeat(None) if options.masks is None else inputs.find_masks(found, options.masks, _each)
    outlining = Outlining.of(options)
    outlines = inputs.find_outlines(found, options.outlines, _each) if outlining else repeat(None)
    labeller = inputs.Labeller(
        found,
        options.labels,
        options.label_pattern,
        remembered=[] if options.afresh else facts.label_patterns,
        path_column=options.path_column,
        label_column=options.label_column if options.is_label_column_of_table else None,
    )
    intake.notes.extend(labeller.notes)
    for batch in _batches(found):
        labels = _labels(*labeller.label(batch), facts.label_table)
        files = _files(batch, [*islice(masks, len(batch))], [*islice(outlines, len(batch))], outlining)
        if options.annotations is not None and len(bare := files.loc[files["outlines"].isna(), "relative"]):
            intake.notes.append(
                f"Images that have no annotations, and so no tiles: {len(bare):,} ({listing(bare, 3)})."
            )
        yield files.join(labels)


def _each(task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The task for each item: here while that is quick, as on a local disk, and else on the workers."""
    results: list[Any] = []
    start, start_working = time.perf_counter(), time.thread_time()
    for done, item in enumerate(items):
        spent, left = time.perf_counter() - start, len(items) - done
        if done and left > 1 and spent > _TRIAL_SECONDS and spent / done * left > _WORTH_SHARING_SECONDS:
            is_busy = time.thread_time() - start_working > spent / 2
            return results + cluster.run_each(task, items[done:], title="Listing files", holds_gil=is_busy)
        results.append(task(item))
    return results


def _batches(found: Iterable[inputs.Found]) -> Iterator[list[inputs.Found]]:
    batch: list[inputs.Found] = []
    for image in found:
        if len(batch) >= BATCH_FILES and image.relative != batch[-1].relative:
            yield batch
            batch = []
        batch.append(image)
    yield batch


def _files(
    found: list[inputs.Found],
    masks: list[inputs.Found | None],
    outlines: list[inputs.Found | None],
    outlining: Outlining | None,
) -> pd.DataFrame:
    files = {
        "relative": [image.relative for image in found],
        "place": [place_of(image.location) for image in found],
        "stamp": [image.stamp for image in found],
        "mask_stamp": [*map(marks_stamp, masks, outlines, repeat(outlining))],
        "root": [inputs.printable(image.root) for image in found],
        "is_array": [False] * len(found),
        "image": [image.source for image in found],
        "mask": [mask and Accompanied(mask.location, mask.companions) for mask in masks],
        "outlines": [file and Accompanied(file.location, file.companions) for file in outlines],
        "size": [image.size for image in found],
        "mentions": [image.mentions for image in found],
    }
    return tables.built(tables.FILES, **files)


def _labels(columns: pd.DataFrame, stated: pd.DataFrame, had_table: bool) -> pd.DataFrame:
    if had_table and "label" not in stated:
        columns["label"] = ""
    return columns.astype("str").add_prefix(LABEL_PREFIX).join(stated.add_prefix(tables.STATED_PREFIX))
