"""Ingesting files: survey those that may have changed, and decode those whose pixels the store lacks."""

import os
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from texstore import cluster, inputs
from texstore.buckets import is_s3
from texstore.errors import UsageError, listing
from texstore.ingest import planning
from texstore.ingest.decoding import SourceFile, decode_files, survey_files
from texstore.ingest.labelling import STATED_PREFIX
from texstore.ingest.options import Options
from texstore.ingest.screening import usable_pages
from texstore.ingest.summary import Summary
from texstore.storage import pieces, segments, staging
from texstore.storage.documents import digest
from texstore.storage.log import Version
from texstore.storage.pieces import IDENTITY, LABEL_PREFIX, among, stack
from texstore.storage.rule import Rule

_SURVEY_FILES, _SURVEY_BYTES = 1000, 32 << 20
_SMALL_FILE = 64 << 10  # its header takes Python longer than its bytes take the hash


class FileIngest:
    """`run` returns the pieces of the files given, stored and labelled but not yet named."""

    def __init__(self, version: Version, rule: Rule, options: Options, summary: Summary) -> None:
        self.version, self.objects = version, version.objects
        self.rule, self.options, self.summary = rule, options, summary
        self.reading = inputs.Reading(rule.channels, rule.nodata)
        self.receipts: list[str] = []  # staged tables that publishing makes needless
        self._failed: set[int] = set()

    def run(self, sources: Sequence[Any], table: pd.DataFrame) -> pd.DataFrame:
        if self.options.channel_axis is not None:
            raise UsageError("channel_axis is for arrays. A file says itself which axis holds its channels.")
        if not isinstance(self.options.masks, str | os.PathLike | None):
            raise UsageError("For files, masks is a folder of mask files, or one file for all images.")
        files = self._list(sources)
        unchanged = self._unchanged(files, table)
        changed = self._with_masks(files[~files.index.isin(unchanged["file"])])
        stored = stack([unchanged, self._store(changed)]) if len(changed) else unchanged
        if stored.empty:
            return stored
        stored = stored.drop(columns=files.columns, errors="ignore").sort_values(
            ["file", "page", "top", "left"]
        )
        return stored.join(files, on="file")

    def _list(self, sources: Sequence[Any]) -> pd.DataFrame:
        """One row a file, with its place and its labels."""
        options = self.options
        others = [self.objects.location, *([os.fspath(options.masks)] if options.masks is not None else [])]
        self.found = found = inputs.discover(sources, others)
        if any(image.size and not image.stamp for image in found):
            # A file written this instant has no stamp yet, and would be read again next time.
            time.sleep(0.06)
            self.found = found = inputs.discover(sources, others)
        self.masks = [None] * len(found) if options.masks is None else inputs.find_masks(found, options.masks)
        files = {
            "relative": [image.relative for image in found],
            "root": [inputs.printable(image.root) for image in found],
            "place": [digest(os.fsencode(image.location)) for image in found],
            "stamp": [image.stamp for image in found],
            "mask_stamp": [mask.stamp if mask else "" for mask in self.masks],
        }
        return pd.DataFrame(files, dtype="str").join(self._labels())

    def _labels(self) -> pd.DataFrame:
        options, facts = self.options, self.version.facts
        pattern = options.label_pattern or facts.label_pattern
        columns, stated, notes = inputs.label_images(self.found, options.labels, pattern)
        self.summary.notes += notes
        if options.labels is None and options.label_pattern is None:
            stated = stated[[]]  # a remembered pattern labels new images, and leaves corrections alone
        if facts.label_table and "label" not in stated:
            self.summary.notes.append("This data set's labels come from a table, so new images have none.")
            columns["label"] = ""
        return columns.astype("str").add_prefix(LABEL_PREFIX).join(stated.add_prefix(STATED_PREFIX))

    def _unchanged(self, files: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
        """The data set's pieces of the files that are where they were, as they were."""
        stamps = ["stamp"] if self.options.masks is None else ["stamp", "mask_stamp"]
        trusted = files.loc[(files[stamps] != "").all(axis=1), ["place", *stamps]]
        damaged = table.loc[among(table["segment"], segments.condemned(self.objects)), "place"]
        sound = table.loc[~among(table["place"], damaged), [*pieces.COLUMNS]]
        facts = self.version.facts
        same = sound.merge(trusted.reset_index(names="file"), on=["place", *stamps])
        return same.assign(dtype=facts.dtype, channels=facts.channels)

    def _with_masks(self, files: pd.DataFrame) -> pd.DataFrame:
        if self.options.masks is None:
            if self.version.facts.masks and len(files):
                raise UsageError(
                    f"Data set {self.version.name} has masks, so {listing(files['relative'])} must have too. "
                    "Pass --masks."
                )
            return files
        missing = [index for index in files.index if self.masks[index] is None]
        for index in missing:
            name = self.found[index].relative
            self._fail(index, f"{name} has no mask in {os.fspath(self.options.masks)}. Add one of that name.")
        return files.drop(index=missing)

    def _store(self, files: pd.DataFrame) -> pd.DataFrame:
        """The pieces of these files, found in the store or else decoded into it."""
        samples = {self.found[at].root: self._source(at) for at in files.index if self.found[at].size}
        cluster.check_images(place for file in samples.values() for place in (file.location, file.mask))
        pages = usable_pages(self._survey(files).join(files["relative"], on="file"), self.rule, self.summary)
        wanted = planning.plan_pieces(pages, self.rule)
        if wanted.empty:
            return wanted
        known = staging.stored_pieces(self.objects, self.rule, wanted["digest"])
        self._note_receipts(known, wanted)
        known = known.drop_duplicates([*IDENTITY], keep="last")
        receipt = wanted.merge(known[[*IDENTITY, "receipt"]], how="left")["receipt"].set_axis(wanted.index)
        # Staged pieces keep their places in the plan, so that a rerun makes the segments of a clean run.
        tasks = planning.plan_tasks(wanted[receipt != ""].drop(columns="relative"))
        decoded = self._decode(planning.only(tasks, receipt.isna()))
        stored = stack([wanted.merge(known, on=[*IDENTITY]).drop(columns="receipt"), decoded])
        return stored[~stored["file"].isin(self._failed)] if len(stored) else stored

    def _note_receipts(self, known: pd.DataFrame, wanted: pd.DataFrame) -> None:
        # A receipt that also lists other files belongs to an ingest that may yet be run again.
        others = known.loc[~among(known["digest"], wanted["digest"]), "receipt"].unique()
        self.receipts += set(known["receipt"].unique()) - {"", *others}

    def _survey(self, files: pd.DataFrame) -> pd.DataFrame:
        sizes = np.array([self.found[index].size for index in files.index])
        cost = sizes + _SURVEY_BYTES // _SURVEY_FILES
        cuts = np.flatnonzero(np.diff((cost.cumsum() - cost) // _SURVEY_BYTES)) + 1
        batches = [self._sources(indices.tolist()) for indices in np.split(files.index.to_numpy(), cuts)]
        small = sizes.mean() < _SMALL_FILE and not is_s3(self.found[0].location)
        task = partial(survey_files, self.reading)
        results = cluster.run_each(task, batches, label="Reading headers", holds_gil=small)
        for _, errors in results:
            self._fail_all(errors)
        rows = [row for found, _ in results for row in found]
        return pd.DataFrame(rows, columns=[*planning.PAGE, "digest"]).astype(
            {"digest": "str", "file": "int64"}
        )

    def _decode(self, planned: list[list[pd.DataFrame]]) -> pd.DataFrame:
        if not planned:
            return stack([])
        files = [{file for batch in batches for file in batch["file"].tolist()} for batches in planned]
        tasks = list(zip(planned, map(self._sources, files), strict=True))
        with cluster.writing(self.objects):
            task = partial(decode_files, self.objects, self.rule, self.reading)
            results = cluster.run_each(task, tasks, label="Decoding images")
        for result in results:
            self._fail_all(result.errors)
            self.receipts.append(result.receipt)
        self.summary.decoded = len(set().union(*files))
        return stack(result.pieces for result in results)

    def _source(self, index: int) -> SourceFile:
        image, mask = self.found[index], self.masks[index]
        return SourceFile(image.location, image.stamp, mask.location if mask else None)

    def _sources(self, indices: Any) -> dict[int, SourceFile]:
        return {index: self._source(index) for index in indices}

    def _fail_all(self, errors: dict[int, str]) -> None:
        for index, error in errors.items():
            self._fail(index, error)

    def _fail(self, index: int, error: str) -> None:
        if index not in self._failed:
            self._failed.add(index)
            self.summary.failed.append({"source": self.found[index].relative, "error": error})
