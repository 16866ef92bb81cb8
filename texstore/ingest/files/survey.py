"""On a worker: hashing files and reading their headers. One bad file stops no other."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from texstore import inputs
from texstore.buckets import is_s3, overlapping
from texstore.errors import InputError
from texstore.ingest import tables
from texstore.ingest.files.outlining import Outlined, Outlining, outline
from texstore.inputs import Hashed, Page, Reading, Survey
from texstore.storage.documents import digest
from texstore.storage.rule import Rule

SURVEYED_BY = ["image", "mask", "outlines", "relative"]
FILES_AT_ONCE = 32

Errors = dict[int, str]
"""Why each bad file failed, by its row in `tables.FILES`."""


class SourceFile(NamedTuple):
    """An image, its mask and its outlines, as they were when they were hashed."""

    image: Hashed
    mask: Hashed | None
    outlines: Hashed | None = None
    pages: tuple[Page, ...] = ()
    """On which its outlines are placed."""

    @property
    def parts(self) -> list[Hashed]:
        return [file for file in (self.image, self.mask, self.outlines) if file]

    @property
    def is_in_memory(self) -> bool:
        """Whether all are decoded from the bytes that were hashed, so that no stamp need be checked."""
        return all(file.digest is not None for file in self.parts)

    @property
    def bytes_held(self) -> int:
        return sum(file.held.size for file in self.parts if file.held)

    def released(self) -> "SourceFile":
        mask, outlines = (file and file._replace(held=None) for file in (self.mask, self.outlines))
        return SourceFile(self.image._replace(held=None), mask, outlines, self.pages)


class Surveyed(NamedTuple):
    pages: pd.DataFrame  # `tables.PAGES`
    files: dict[int, SourceFile]
    errors: Errors

    @classmethod
    def joined(cls, parts: Sequence["Surveyed"]) -> "Surveyed":
        pages = tables.stacked(tables.PAGES, (part.pages for part in parts))
        return cls(
            pages.sort_values("file", kind="stable", ignore_index=True),
            {index: file for part in parts for index, file in part.files.items()},
            {index: error for part in parts for index, error in part.errors.items()},
        )

    def only(self, files: pd.Index) -> "Surveyed":
        return Surveyed(
            self.pages[self.pages["file"].isin(files)],
            {index: file for index, file in self.files.items() if index in files},
            {index: error for index, error in self.errors.items() if index in files},
        )


def survey_files(rule: Rule, outlining: Outlining | None, files: pd.DataFrame, room: int = 0) -> Surveyed:
    """Hash these rows of `tables.FILES`, read their headers, and cut their pages by any outlines.

    Up to `room` of their bytes are kept, to be decoded without another read.
    """
    reading, listed = Reading.of(rule), files[SURVEYED_BY].to_numpy().tolist()
    surveys: dict[int, Survey] = {}
    hashed: dict[int, SourceFile] = {}
    errors: Errors = {}
    outlined: dict[int, Outlined] = {}

    def survey(row: list[Any]) -> tuple[Survey, Outlined | None] | str:
        image, mask, outlines, name = row
        try:
            found = inputs.survey(image, reading, mask)
        except InputError as error:
            return str(error)
        try:
            return found, outlining and outline(found, outlines, rule, outlining)
        except InputError as error:  # one file of outlines may serve many images
            return f"{name}: {error}"

    is_far = any(file and is_s3(file.location) for row in listed for file in row[:-1])
    for index, outcome in zip(files.index.tolist(), fetching(survey, listed, is_far), strict=True):
        if isinstance(outcome, str):
            errors[index] = outcome
            continue
        found, cut = outcome
        file = SourceFile(found.image, found.mask)
        if cut:
            file, outlined[index] = (
                file._replace(outlines=cut.file, pages=found.pages),
                cut._replace(file=None),
            )
        if (room := room - file.bytes_held) < 0:
            file = file.released()
        surveys[index], hashed[index] = found._replace(image=file.image, mask=file.mask), file
    pages = _pages(surveys, files["relative"])
    return Surveyed(_with_cuts(pages, outlined, hashed, rule) if outlined else pages, hashed, errors)


def _with_cuts(
    pages: pd.DataFrame, outlined: dict[int, Outlined], hashed: dict[int, SourceFile], rule: Rule
) -> pd.DataFrame:
    def taken_in(name: str) -> list[str]:
        return [outlined[file].digest_with(own, rule) for file, own in pages[["file", name]].to_numpy()]

    pages = pages.assign(digest=taken_in("digest"), bare_digest=taken_in("bare_digest"))
    if rule.regions:  # annotations change no tile's pixels, and so no claim
        stamps = [(hashed[file].outlines or hashed[file].image).stamp for file in pages["file"].tolist()]
        is_held = [hashed[file].is_in_memory for file in pages["file"].tolist()]
        pages["claim"] = pd.Series(taken_in("claim"), pages.index).where(is_held, lambda own: own + stamps)
    cuts = np.empty(len(pages), object)
    cuts[:] = [each for file in outlined.values() for each in file.cuts]
    return pages.assign(cuts=cuts)


def fetching(fetch: Callable[[Any], Any], items: Sequence[Any], is_far: bool) -> Iterator[Any]:
    """`map`, with a few far files on their way at a time, so that their bytes stay few."""
    if not is_far:
        yield from map(fetch, items)
        return
    for start in range(0, len(items), FILES_AT_ONCE):
        yield from overlapping(fetch, items[start : start + FILES_AT_ONCE])


def _pages(surveys: dict[int, Survey], relatives: pd.Series) -> pd.DataFrame:
    pages = [page for survey in surveys.values() for page in survey.pages]
    owners = [survey for survey in surveys.values() for _ in survey.pages]
    files = [index for index, survey in surveys.items() for _ in survey.pages]
    return tables.built(
        tables.PAGES,
        file=files,
        relative=relatives.loc[files].array,
        lot=[tables.LOOSE] * len(files),
        page=[number for survey in surveys.values() for number in range(len(survey.pages))],
        pages=[len(survey.pages) for survey in owners],
        page_height=[page.height for page in pages],
        page_width=[page.width for page in pages],
        channels=[page.channels for page in pages],
        bands=[page.bands for page in pages],
        is_rgb=[page.is_rgb for page in pages],
        dtype=[page.dtype for page in pages],
        whole=[page.block[0] >= page.height and page.block[1] >= page.width for page in pages],
        banded=[page.block[1] >= page.width for page in pages],
        digest=[survey.digest.hex() for survey in owners],
        bare_digest=[survey.bare_digest.hex() for survey in owners],
        claim=[_claim(survey) for survey in owners],
        unchanged_since=[survey.unchanged_since for survey in owners],
    ).assign(**tables.page_cells(pages))


def _claim(survey: Survey) -> str:
    stamps = [file.stamp.encode() for file in (survey.image, survey.mask) if file and file.digest is None]
    return digest(survey.digest, *stamps) if stamps else survey.digest.hex()


def changed_since(file: SourceFile) -> str | None:
    """The error of a file that is no longer the one that was hashed."""
    try:
        for hashed in file.parts:
            if hashed.digest is None:
                inputs.require_unchanged(hashed)
    except InputError as error:
        return str(error)
    return None
