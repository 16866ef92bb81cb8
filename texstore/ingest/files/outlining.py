"""The files of regions or annotations in an ingest: pairing them with images, and surveying them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from texstore import inputs
from texstore.errors import UsageError, listing
from texstore.ingest.attempt import Attempt, Intake
from texstore.ingest.cutting.cuts import Cuts, page_content
from texstore.ingest.options import Options
from texstore.inputs import Hashed, Reading, Survey
from texstore.inputs.outlines.base import MissError
from texstore.inputs.reader.companions import Accompanied, joined_stamp
from texstore.inputs.sources.partners import is_one_file
from texstore.storage.documents import digest
from texstore.storage.rule import Rule

_MOST_NOTES = 5


class Outlining(NamedTuple):
    """How an ingest reads its outlines. Unlike the rule, it may differ from one ingest to the next."""

    label_column: str | None
    cover: float

    @classmethod
    def of(cls, options: Options) -> "Outlining | None":
        if options.outlines is None:
            return None
        column = None if options.is_label_column_of_table else options.label_column
        return cls(column, 0.5 if options.cover is None else float(options.cover))


def marks_stamp(mask: Any, outlines: Any, outlining: Outlining | None) -> str:
    """The `mask_stamp` of an image, from its mask and its outlines, which each have a `stamp` or are None."""
    if outlining is None:
        return str(mask.stamp) if mask else ""
    return joined_stamp(mask.stamp if mask else "-", [outlines.stamp if outlines else "-", ascii(outlining)])


def require_path(options: Options) -> None:
    if not isinstance(options.outlines, str | os.PathLike | None):
        raise UsageError(
            f"For files, `{options.outlines_option}=` is a folder of label images or polygons, or one file."
        )


def missing_outlines(intake: Intake, files: pd.DataFrame) -> dict[int, str]:
    """The error of each file that should have regions, and has none. It may well have no annotations."""
    options = intake.options
    if options.outlines is None and (intake.rule.regions or intake.facts.annotations) and len(files):
        option = "regions" if intake.rule.regions else "annotations"
        raise UsageError(
            f"Data set {intake.name} has {option}, so {listing(files['relative'])} must have too. "
            f"Pass `{option}=`."
        )
    if options.regions is None:
        return {}
    names, folder = files.loc[files["outlines"].isna(), "relative"], os.fspath(options.regions)
    return {
        file: f"{name} has no label image or polygons in {folder}. Add a file of that name."
        for file, name in zip(names.index.tolist(), names, strict=True)
    }


class Outlined(NamedTuple):
    """What a survey finds of an image's outlines."""

    file: Hashed | None
    cuts: list[Cuts]
    digest: str

    def digest_with(self, own: str, rule: Rule) -> str:
        """Regions decide which pixels are valid, so they become part of a file's digest as its mask does.

        Annotations only choose tiles, so their digest follows the file's own, which stays.
        """
        return digest(own.encode(), self.digest.encode()) if rule.regions else f"{own}/{self.digest}"


def outline(survey: Survey, source: Accompanied | None, rule: Rule, outlining: Outlining) -> Outlined:
    """Cut each page of a surveyed file."""
    file, bytes_digest = inputs.hash_file(source) if source else (None, b"")
    opened: Any = file and inputs.reopen(file)
    image, cuts = inputs.reopen(survey.image), []
    for number, page in enumerate(survey.pages):
        try:
            outlines, miss = opened and inputs.open_outlines(opened, page, outlining.label_column, number), ""
        except MissError as error:
            outlines, miss = None, str(error)
        read = partial(inputs.read, image, Reading.of(rule), number)
        content = page_content(page, read, b"%d %b" % (number, survey.digest))
        cuts.append(replace(Cuts.of(outlines, page, rule, outlining.cover, content), miss=miss))
    parts = [each.digest for each in cuts]
    if rule.regions:
        parts += [bytes_digest, ascii([page.position for page in survey.pages]).encode()]
    return Outlined(file, cuts, digest(*parts))


def missed_images(attempt: Attempt, files: pd.DataFrame, pages: pd.DataFrame) -> dict[int, str]:
    """The error of each file that its own polygons miss.

    One file of polygons for all images may miss some, which have no tiles. If it misses all, there are no
    tiles to ingest, and the notes say why.
    """
    if "cuts" not in pages:
        return {}
    misses = pd.Series([each.miss for each in pages["cuts"]], pages["file"].to_numpy(), object)
    misses = misses[(misses != "").groupby(level=0).transform("all")].groupby(level=0).first()
    names = files.loc[misses.index, "relative"]
    errors = {file: f"{names[file]}: {misses[file]}" for file in misses.index.tolist()}
    if not errors or not is_one_file(location := os.fspath(attempt.options.outlines)):
        return errors
    attempt.summary.notes.append(
        f"Images that the polygons of {location} miss, and so have no tiles: {len(names):,} "
        f"({listing(names, 3)})."
    )
    if len(errors) == len(files):
        attempt.summary.notes.append(next(iter(errors.values())))
    return {}


def notes_of(cuts: Sequence[Cuts], rule: Rule) -> Iterator[str]:
    if rule.regions and (empty := sum(not (each.miss or each.pieces["columns"].any()) for each in cuts)):
        yield f"Images whose outlines have no object, and so no tiles: {empty:,}."
    notes = [*dict.fromkeys(note for each in cuts for note in each.notes)]
    yield from notes[:_MOST_NOTES]
    if len(notes) > _MOST_NOTES:
        yield f"There are {len(notes) - _MOST_NOTES:,} more such notes on outlines."
