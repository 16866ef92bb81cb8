"""Ingesting files: survey those that may have changed, and decode those whose pixels the store lacks.

The large files and a sample of the small ones are surveyed first. Then tasks take in the small files by lots.
Last, the client plans whatever is only surveyed, and tasks read it again to decode it.
"""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore import cluster
from texstore.buckets import is_s3
from texstore.errors import UsageError, listing
from texstore.ingest import tables
from texstore.ingest.attempt import Arrivals, Attempt, Intake
from texstore.ingest.cutting import plan
from texstore.ingest.cutting.cuts import with_contents
from texstore.ingest.cutting.filling import Target
from texstore.ingest.cutting.finding import are_runs, found_and_lacking
from texstore.ingest.cutting.repair import mend
from texstore.ingest.files import lots
from texstore.ingest.files.decoding import Decoded, decode_files
from texstore.ingest.files.outlining import Outlining, marks_stamp, missed_images, missing_outlines, notes_of
from texstore.ingest.files.survey import (
    SURVEYED_BY,
    Errors,
    SourceFile,
    Surveyed,
    changed_since,
    survey_files,
)
from texstore.inputs.files.base import SMALL_FILE_BYTES
from texstore.storage import receipts, root, segments
from texstore.storage.pieces import COLUMNS, among, is_blank, is_dropped, is_left_out, optional_columns
from texstore.storage.rule import Rule

_SURVEY_FILES, _SURVEY_BYTES = 1000, 32 << 20
_TINY_FILE = 64 << 10  # its header takes Python longer than its bytes take the hash


class _Outcome(NamedTuple):
    pieces: pd.DataFrame  # `tables.STORED`, perhaps with some of the files that failed
    errors: Errors
    receipts: list[str]


def ingest_files(attempt: Attempt, files: pd.DataFrame) -> Arrivals:
    unchanged = unchanged_pieces(attempt, files)
    changed = files[~files.index.isin(unchanged["file"])]
    errors = missing_masks(attempt.intake, changed) | missing_outlines(attempt.intake, changed)
    taken = _take_in(attempt, changed.drop(index=[*errors]))
    surveyed = Surveyed.joined([lot.surveyed for lot in taken])
    errors |= surveyed.errors | plan.oversized(surveyed.pages, attempt.rule)
    errors |= missed_images(attempt, files, surveyed.pages)
    pages = plan.usable_pages(_without(surveyed.pages, errors), attempt.rule, attempt.summary.notes)
    settled = [index for lot in taken if lot.settled for index in lot.surveyed.files]
    at_once = _outcome(attempt, [decoded for lot in taken for decoded in lot.decoded])
    later = _store(attempt, surveyed._replace(pages=pages[~pages["file"].isin(settled)]))
    errors |= at_once.errors | later.errors
    stored = [*(lot.found for lot in taken if lot.found is not None), at_once.pieces, later.pieces]

    failed = files.loc[sorted(errors)]
    attempt.summary.failed.extend(
        {"source": name, "error": errors[file]}
        for file, name in zip(sorted(errors), failed["relative"], strict=True)
    )
    read = tables.stacked(tables.STORED, (_without(part, errors) for part in stored))
    if "cuts" in pages:
        read = with_contents(read, pages)
        attempt.summary.notes.extend(notes_of(pages["cuts"].tolist(), attempt.rule))
    arrived = tables.stacked(tables.STORED, [unchanged, read])
    arrived = arrived.sort_values(["file", "page", "top", "left"]).join(
        _restamped(files, surveyed, Outlining.of(attempt.options)), on="file"
    )
    attempt.receipts.update(at_once.receipts, later.receipts)
    named = _without(pages, errors).drop_duplicates("bands")
    bands = dict(zip(named["bands"], named["relative"], strict=True))
    return Arrivals(tables.conformed(tables.ARRIVALS, arrived), failed["place"].tolist(), bands=bands)


def _without(table: pd.DataFrame, failed: Errors) -> pd.DataFrame:
    return table[~table["file"].isin(failed.keys())] if failed else table


def require_visible(files: pd.DataFrame) -> None:
    """Refuse workers that cannot see one of these files from each root."""
    examples = files[files["size"] > 0].drop_duplicates("root", keep="last")
    cluster.check_images(
        file.location for name in ("image", "mask", "outlines") for file in examples[name] if file
    )


def _take_in(attempt: Attempt, files: pd.DataFrame) -> list[lots.Taken]:
    """Survey all the files, and store the small ones in the same pass where that is safe."""
    if files.empty:
        return []
    require_visible(files)
    rule, small = attempt.rule, lots.small_files(files)
    sample = lots.sample_of(small)
    first = _survey(attempt, files.drop(index=small.index), sample)
    if (rest := small.drop(index=sample.index)).empty:
        return [lots.Taken(first)]
    pages = plan.large_enough(_without(first.pages, plan.oversized(first.pages, rule)), rule)
    plan.require_one_kind(pages)
    pieces = plan.plan_pieces(pages, rule)
    if (sampled := pieces[pieces["file"].isin(sample.index) & (pieces["columns"] > 0)]).empty:
        return [lots.Taken(first), lots.Taken(_survey(attempt, rest))]
    lot_of = lots.lots_of(small["size"], sampled)
    # Each sampled piece stands for many, and for twice as many to be safe.
    times = np.where(pieces.index.isin(sampled.index), 2 * len(small) / len(sample), 1)
    fits = plan.fits_easily(attempt.objects, pieces, pages, times)
    if fits and not _needs_whole_plan(attempt, small, sampled):
        large = first.only(files.index.difference(small.index))
        taken = [lots.Taken(large), *_store_lots(attempt, small, lot_of, first.only(sample.index), pages)]
    else:
        taken = [lots.Taken(first), lots.Taken(_survey(attempt, rest))]
    for unsettled in (lot.surveyed.pages for lot in taken if not lot.settled):
        unsettled["lot"] = lot_of.reindex(unsettled["file"], fill_value=tables.LOOSE).to_numpy()
    return taken


def _store_lots(
    attempt: Attempt, small: pd.DataFrame, lot_of: pd.Series, sample: Surveyed, pages: pd.DataFrame
) -> list[lots.Taken]:
    """`pages` are all that have been surveyed."""
    attempt.leases.enter_context(cluster.writing(attempt.objects))  # first, or `gc` could take what is found
    items = [
        (lot[~lot.index.isin([*sample.files, *sample.errors])], sample.only(lot.index))
        for _, lot in small[SURVEYED_BY].groupby(lot_of)
    ]
    kind = pages["dtype"].iloc[0], pages["channels"].iloc[0]
    task = partial(lots.take_in, Target.of(attempt, pages), Outlining.of(attempt.options), kind)
    return cluster.run_each(task, items, title="Decoding images")


def _needs_whole_plan(attempt: Attempt, small: pd.DataFrame, sampled: pd.DataFrame) -> bool:
    """Whether little will be decoded, or more must be looked up than each task could.

    A copy of a folder thus takes no lease, and a rerun finds its receipts.
    """
    objects, rule = attempt.objects, attempt.rule

    def are_all_in(known: pd.DataFrame) -> bool:
        return found_and_lacking(sampled, known, rule)[1].empty

    if attempt.options.reread:
        return True
    if are_runs(sampled, rule) and len(attempt.table.files_with(place=small["place"])):
        return True  # the data set's own tiles come before those of any other
    reasons = objects.together(
        lambda: are_all_in(receipts.as_known(attempt.table.files_with(digest=sampled["digest"]))),
        lambda: are_all_in(receipts.published_pieces(objects, rule, sampled)),
        lambda: receipts.is_begun(objects, rule, small["relative"], but=attempt.receipts),
        lambda: root.format_of(objects) == 1,  # which has no record of who holds a file
    )
    return any(reasons)


def _survey(attempt: Attempt, files: pd.DataFrame, sample: pd.DataFrame | None = None) -> Surveyed:
    """The bytes of the sample are kept."""
    cost = files["size"].to_numpy() + _SURVEY_BYTES // _SURVEY_FILES
    batches = [(batch, 0) for _, batch in files[SURVEYED_BY].groupby((cost.cumsum() - cost) // _SURVEY_BYTES)]
    if sample is not None and len(sample):
        batches.append((sample[SURVEYED_BY], lots.SAMPLE_FILES * SMALL_FILE_BYTES))
    tiny = files["size"].mean() < _TINY_FILE and not is_s3(files["image"].iloc[0].location)
    task = partial(_survey_batch, attempt.rule, Outlining.of(attempt.options))
    return Surveyed.joined(cluster.run_each(task, batches, title="Reading headers", holds_gil=tiny))


def _survey_batch(rule: Rule, outlining: Outlining | None, batch: tuple[pd.DataFrame, int]) -> Surveyed:
    return survey_files(rule, outlining, *batch)


def _restamped(files: pd.DataFrame, surveyed: Surveyed, outlining: Outlining | None) -> pd.DataFrame:
    """The stamps to remember are those of the bytes that were hashed, which the listing came before."""
    stamps = {
        "stamp": {index: file.image.stamp for index, file in surveyed.files.items()},
        "mask_stamp": {
            index: marks_stamp(file.mask, file.outlines, outlining)
            for index, file in surveyed.files.items()
            if file.mask or outlining
        },
    }
    return files.assign(
        **{name: pd.Series(new, files.index, dtype="str").fillna(files[name]) for name, new in stamps.items()}
    )


def _store(attempt: Attempt, surveyed: Surveyed) -> _Outcome:
    """The pieces of these pages, found in the store or else decoded into it."""
    if surveyed.pages.empty:
        return _outcome(attempt, [])
    wanted = tables.conformed(tables.PLANNED, plan.plan_pieces(surveyed.pages, attempt.rule))
    own = receipts.sound(
        attempt.objects, receipts.as_known(attempt.table.files_with(digest=wanted["digest"]))
    )
    held, lacking = found_and_lacking(wanted, own, attempt.rule)
    if attempt.options.reread:
        read = _decode(attempt, lots.plan_lots(wanted, wanted[~is_blank(wanted)]), surveyed)
        mend(attempt.objects, attempt.rule, _without(read.pieces, read.errors), attempt.summary)
        found = _find_or_decode(attempt, _without(wanted, read.errors), surveyed)
        return _Outcome(found.pieces, found.errors | read.errors, read.receipts + found.receipts)
    if lacking.empty:
        return _Outcome(held, {}, [])  # as for a copy of the folder, which needs no writable store
    if not are_runs(wanted, attempt.rule):
        return _find_or_decode(attempt, wanted, surveyed)
    rest = _find_or_decode(attempt, lacking, surveyed)  # held tiles stay where their features are
    return rest._replace(pieces=tables.stacked(tables.STORED, [held, rest.pieces]))


def _find_or_decode(attempt: Attempt, wanted: pd.DataFrame, surveyed: Surveyed) -> _Outcome:
    objects, rule = attempt.objects, attempt.rule
    attempt.leases.enter_context(root.writing(objects))  # first, or `gc` could take what is found
    known, listed = objects.together(
        partial(receipts.published_pieces, objects, rule, wanted),
        partial(
            receipts.staged_pieces,
            objects,
            f"{receipts.STAGED}/{rule.key}",
            wanted["claim"],
            but=attempt.receipts,
        ),
    )
    published, rest = found_and_lacking(wanted, known, rule)
    staged = receipts.claimed(rest, listed)
    # Staged pieces keep their places in the plan, so that a rerun makes the segments of a clean run.
    needed = pd.Series(~rest.index.isin(staged.index), rest.index)
    decoded = _decode(attempt, plan.only(lots.plan_lots(wanted, rest), needed), surveyed)
    # A receipt that also lists other files belongs to an ingest that may yet be run again.
    shared = listed.loc[~among(listed["claim"], wanted["claim"]), "receipt"].unique()
    return _Outcome(
        tables.stacked(tables.STORED, [published, staged, decoded.pieces]),
        decoded.errors,
        [*(set(listed["receipt"].unique()) - {*shared}), *decoded.receipts],
    )


def _decode(attempt: Attempt, planned: list[list[pd.DataFrame]], surveyed: Surveyed) -> _Outcome:
    if not planned:
        return _outcome(attempt, [])
    objects = attempt.objects
    plan.require_room(objects, planned, surveyed.pages)
    files = [{at: surveyed.files[at] for batch in task for at in batch["file"].tolist()} for task in planned]
    attempt.leases.enter_context(cluster.writing(objects))
    task = partial(decode_files, Target.of(attempt, surveyed.pages))
    results = cluster.run_each(task, list(zip(planned, files, strict=True)), title="Decoding images")
    outcome = _outcome(attempt, results)
    changed = _changed_meanwhile({index: file for some in files for index, file in some.items()})
    return outcome._replace(errors=outcome.errors | changed)


def _outcome(attempt: Attempt, results: Sequence[Decoded]) -> _Outcome:
    """What decoding tasks have done, which is also counted in the summary."""
    pieces = tables.stacked(tables.STORED, [pd.concat([each.pieces for each in results])] if results else [])
    errors = {index: error for result in results for index, error in result.errors.items()}
    attempt.summary.decoded += len({*pieces["file"].tolist(), *errors})
    attempt.summary.described += sum(result.described for result in results)
    return _Outcome(pieces, errors, [result.receipt for result in results])


def _changed_meanwhile(files: dict[int, SourceFile]) -> Errors:
    stamped = {index: file for index, file in files.items() if not file.is_in_memory}
    errors = cluster.run_each(changed_since, [*stamped.values()], title="Checking files")
    return {index: error for index, error in zip(stamped, errors, strict=True) if error}


def unchanged_pieces(attempt: Attempt, files: pd.DataFrame) -> pd.DataFrame:
    """`tables.STORED`: what the data set holds of the files that are where they were, as they were."""
    held, options, facts = (
        attempt.table.files_with(place=files["place"]),
        attempt.options,
        attempt.version.facts,
    )
    if held.empty:
        return tables.stacked(tables.STORED, [])
    stamps = ["stamp"] if options.masks is None and options.outlines is None else ["stamp", "mask_stamp"]
    trusted = files.loc[(files[stamps] != "").all(axis=1), ["place", *stamps]]
    stale = among(held["segment"], segments.condemned(attempt.objects)) | options.reread
    stale |= (held["reading"] != attempt.rule.reading).to_numpy()
    if options.restores:
        stale |= is_dropped(held).to_numpy() | is_left_out(held)
    sound = held.loc[~among(held["place"], held.loc[stale, "place"]), [*COLUMNS, *optional_columns(held)]]
    same = sound.merge(trusted.reset_index(names="file"), on=["place", *stamps])
    return tables.conformed(
        tables.STORED,
        same.assign(
            dtype=facts.dtype,
            channels=facts.channels,
            bare_digest=same["digest"],
            unchanged_since=same["reading"],
        ),
    )


def missing_masks(intake: Intake, files: pd.DataFrame) -> dict[int, str]:
    """The error of each file that should have a mask, and has none."""
    if (masks := intake.options.masks) is None:
        if intake.facts.masks and len(files):
            raise UsageError(
                f"Data set {intake.name} has masks, so {listing(files['relative'])} must have too. "
                "Pass `masks=`."
            )
        return {}
    names = files.loc[files["mask"].isna(), "relative"]
    return {
        file: f"{name} has no mask in {os.fspath(masks)}. Add one of that name."
        for file, name in zip(names.index.tolist(), names, strict=True)
    }
