"""Labelling files. Workers send back only answers, so no process holds more than a few segments' pixels.

One task surveys a *lot* of files, and labels the small ones from the bytes that it has read. The client plans
the pieces of the others, such as scenes and slides, which a second round of tasks shares out.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr

from texstore import cluster
from texstore.errors import InputError, counted
from texstore.ingest.attempt import Intake
from texstore.ingest.cutting import plan
from texstore.ingest.files.decoding import Reader
from texstore.ingest.files.listing import list_files
from texstore.ingest.files.outlining import Outlining, missing_outlines, notes_of
from texstore.ingest.files.storing import missing_masks, require_visible
from texstore.ingest.files.survey import Errors, SourceFile, Surveyed, changed_since, survey_files
from texstore.ingest.merging.identity import new_names
from texstore.models.labeller import Labeller
from texstore.models.prediction.pieces import Labelled, label_pieces, pieces_of, plan_tasks
from texstore.models.prediction.result import Images, image_keys, in_given_order, prediction_of
from texstore.storage import segments
from texstore.storage.pieces import LABEL, is_outlined
from texstore.storage.rule import Rule
from texstore.views.codes import image_names

_LEAST_LOT_BYTES, _MOST_LOT_BYTES = 1 << 20, 32 << 20
_LEAST_ROUNDS = 2  # of lots, so that a thread whose files were quick takes more
_BYTES_A_FILE = 32 << 10  # what opening one costs, in bytes that could be decoded meanwhile
_ROOM = 4 * _MOST_LOT_BYTES  # masks count too, and their sizes are not listed
_MOST_ERRORS_SHOWN = 10


class _Outcome(NamedTuple):
    labelled: list[Labelled]
    errors: Errors

    @classmethod
    def joined(cls, parts: Sequence["_Outcome"]) -> "_Outcome":
        errors = {file: error for part in parts for file, error in part.errors.items()}
        return cls([*chain(*(part.labelled for part in parts))], errors)


def label_files(labeller: Labeller, intake: Intake, sources: Sequence[Any]) -> xr.Dataset:
    shared = dask.delayed(labeller, traverse=False)  # it may be large, so each worker is sent it once
    images, parts, skipped, taken, listed = list[Images](), list[Labelled](), list[str](), set[str](), 0
    mentions = []
    for files in list_files(intake, sources):
        files.index += listed
        files["source"] = new_names(files, lambda names: names.map(taken.__contains__).to_numpy(bool))
        taken.update(files["source"].tolist())
        listed += len(files)
        pages, (labelled, errors) = _label_listed(labeller, shared, intake, files)
        pages = _without(pages, errors).join(files[["source", "mentions", LABEL]], on="file")
        images.append(_images(pages))
        mentions += pages["mentions"].tolist()
        if labelled:
            joined = Labelled.joined(labelled).in_order()
            parts.append(joined.only(~np.isin(joined.places["file"], [*errors])) if errors else joined)
        skipped += files.loc[sorted(errors), "source"].tolist()
        intake.notes.extend(f"Skipped: {errors[file]}" for file in sorted(errors))
    if len(skipped) == listed:
        raise InputError("\n".join(["No file could be labelled.", *intake.notes[-_MOST_ERRORS_SHOWN:]]))
    every = Images(*map(np.concatenate, zip(*images, strict=True)))
    prediction = prediction_of(labeller, intake, every, parts, skipped=skipped)
    return prediction if len(sources) == 1 else in_given_order(prediction, every.sources, mentions)


def _label_listed(
    labeller: Labeller, shared: Any, intake: Intake, files: pd.DataFrame
) -> tuple[pd.DataFrame, _Outcome]:
    """The files' pages, and their tiles. Some of those may be of files that failed."""
    rule, errors = intake.rule, missing_masks(intake, files) | missing_outlines(intake, files)
    _require_none(errors, intake)
    require_visible(files)
    lots = [(rule, Outlining.of(intake.options), lot) for lot in _lots(files.drop(index=[*errors]))]
    read = _each(_label_lot, shared, lots, "Reading files")
    surveyed, small = Surveyed.joined([own for own, _ in read]), _Outcome.joined([own for _, own in read])
    errors |= surveyed.errors | small.errors | plan.oversized(surveyed.pages, rule)
    errors |= _unlike(labeller, surveyed.pages, files, intake.notes)
    _require_none(errors, intake)
    pages = plan.usable_pages(_without(surveyed.pages, errors), rule, intake.notes)
    if "cuts" in pages:
        intake.notes.extend(notes_of(pages["cuts"].tolist(), rule))
    tasks = [
        (rule, task, {file: surveyed.files[file] for batch in task for file in batch["file"].tolist()})
        for task in plan_tasks(pages[pages["file"].isin(surveyed.files.keys())], rule)
    ]
    large = _Outcome.joined(_each(_label_task, shared, tasks, "Labelling tiles"))
    errors |= large.errors
    _require_none(errors, intake)
    return surveyed.pages, _Outcome(small.labelled + large.labelled, errors)


def _each(task: Callable[..., Any], shared: Any, items: list[tuple[Any, ...]], title: str) -> list[Any]:
    """`task(labeller, item)` for each item."""
    tasks = [dask.delayed(task)(shared, dask.delayed(item, traverse=False)) for item in items]
    return [*cluster.compute(*tasks, title=title)] if tasks else []


def _lots(files: pd.DataFrame) -> list[pd.DataFrame]:
    """As many for each thread, and few, since planning one takes as long as labelling some photographs."""
    cost, threads = files["size"].to_numpy() + _BYTES_A_FILE, cluster.worker_count()
    rounds = max(_LEAST_ROUNDS, math.ceil(cost.sum() / (threads * _MOST_LOT_BYTES)))
    most = max(cost.sum() / (threads * rounds), _LEAST_LOT_BYTES)
    surveyed_by = files[["image", "mask", "outlines", "relative"]]
    return [lot for _, lot in surveyed_by.groupby((cost.cumsum() - cost) // most)]


def _label_lot(
    labeller: Labeller, lot: tuple[Rule, Outlining | None, pd.DataFrame]
) -> tuple[Surveyed, _Outcome]:
    """The survey has all the pages, and only the `files` that are left for the client to plan."""
    rule, facts = lot[0], labeller.facts
    pages, files, _ = surveyed = survey_files(*lot, _ROOM)
    is_alike = (pages["dtype"] == facts.dtype) & (pages["channels"] == facts.channels)
    pages = pages[is_alike.groupby(pages["file"]).transform("all")]  # the client refuses the others
    overlap = max(1, (rule.tile or 1) / (rule.stride or 1)) ** 2
    loads = pages["page_height"] * pages["page_width"] * overlap * plan.pixel_bytes(pages)
    is_small = loads.groupby(pages["file"]).transform("sum") <= segments.SEGMENT_BYTES
    small = {file: files.pop(file) for file in pages.loc[is_small, "file"].unique().tolist()}
    outcomes = [_label_task(labeller, (rule, task, small)) for task in plan_tasks(pages[is_small], rule)]
    left = {index: file.released() for index, file in files.items()}
    return surveyed._replace(files=left), _Outcome.joined(outcomes)


def _label_task(labeller: Labeller, task: tuple[Rule, list[pd.DataFrame], dict[int, SourceFile]]) -> _Outcome:
    rule, batches, files = task
    reader, wanted = Reader(rule, files), pd.concat(batches)
    pictures = reader.outlined(wanted) if is_outlined(wanted) else reader.pictures
    labelled = [label_pieces(labeller, rule, pieces_of(batch), pictures(batch)) for batch in batches]
    changed = {
        file: error for file in wanted["file"].unique().tolist() if (error := changed_since(files[file]))
    }
    return _Outcome([*chain(*labelled)], reader.errors | changed)


def _unlike(labeller: Labeller, pages: pd.DataFrame, files: pd.DataFrame, notes: list[str]) -> Errors:
    """The error of each file that is of another kind than the model's images. Each kind is checked once."""
    columns = [pages[name].tolist() for name in ("file", "dtype", "channels", "bands")]
    resolutions = pages["resolution"].tolist() if "resolution" in pages else [""] * len(pages)
    errors, alike = Errors(), set()
    for file, *kind in zip(*columns, resolutions, strict=True):
        if (*kind,) not in alike:
            dtype, channels, bands, resolution = kind
            names, source = tuple(band.name for band in bands), str(files.at[file, "source"])
            try:
                notes += labeller.imagery.require_image(source, dtype, channels, names, resolution)
                alike.add((*kind,))
            except InputError as error:
                errors[file] = str(error)
    return errors


def _require_none(errors: Errors, intake: Intake) -> None:
    """Nothing is kept for a next run, so bad files stop the job before any more work is done."""
    if errors and not intake.options.skip_bad:
        shown = [errors[file] for file in sorted(errors)[:_MOST_ERRORS_SHOWN]]
        advice = "Mend or remove them, or pass `skip_bad=True`."
        raise InputError(
            "\n".join(
                [*shown, f"Nothing was labelled, because of {counted(len(errors), 'bad file')}. {advice}"]
            )
        )


def _without(pages: pd.DataFrame, failed: Errors) -> pd.DataFrame:
    return pages[~pages["file"].isin(failed.keys())]


def _images(pages: pd.DataFrame) -> Images:
    texts = pages.reindex(columns=[LABEL, "position", "crs"], fill_value="")
    labels, positions, projections = (texts[name].to_numpy(object) for name in texts)
    keys, sources = image_keys(pages["file"], pages["page"]), image_names(pages).to_numpy(object)
    return Images(keys, sources, labels, pages["is_rgb"].to_numpy(), positions, projections)
