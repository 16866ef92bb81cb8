"""On a worker: surveying and decoding files. One bad file never stops the others."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from texstore import cluster, inputs
from texstore.errors import InputError
from texstore.ingest.cutting import store_segment
from texstore.ingest.planning import window
from texstore.inputs import Picture, Reading, file_entry, printable
from texstore.storage import staging
from texstore.storage.objects import Objects
from texstore.storage.pieces import STORED
from texstore.storage.rule import Rule


class SourceFile(NamedTuple):
    location: str
    stamp: str
    mask: str | None


class Decoded(NamedTuple):
    pieces: pd.DataFrame
    errors: dict[int, str]
    receipt: str


def survey_files(
    reading: Reading, files: dict[int, SourceFile]
) -> tuple[list[tuple[Any, ...]], dict[int, str]]:
    """A row for each page (`planning.PAGE`, then the file's digest), and the errors of the bad files."""
    rows, errors = [], {}
    for index, file in files.items():
        try:
            digest, pages = inputs.survey(file.location, reading, file.mask)
        except InputError as error:
            errors[index] = str(error)
            continue
        for number, (height, width, channels, dtype, block) in enumerate(pages):
            layout = (block[0] >= height and block[1] >= width, block[1] >= width)
            rows.append((index, number, len(pages), height, width, channels, dtype, *layout, digest.hex()))
    return rows, errors


def decode_files(
    objects: Objects, rule: Rule, reading: Reading, task: tuple[list[pd.DataFrame], dict[int, SourceFile]]
) -> Decoded:
    batches, files = task
    cluster.require_visible(objects)
    wanted = pd.concat(batches)
    prefix = staging.task_prefix(rule, wanted)
    # Dask runs the finished tasks of a dead worker again.
    if len(done := staging.staged_pieces(objects, prefix)) == len(wanted) and done["receipt"].nunique() == 1:
        return Decoded(wanted.assign(**done[[*STORED]].set_axis(wanted.index)), {}, done["receipt"].iloc[0])
    reader = _Reader(rule, reading, files)
    stored = pd.concat(store_segment(objects, rule, batch, reader.pictures(batch)) for batch in batches)
    return Decoded(stored, reader.errors, staging.write_receipt(objects, prefix, stored))


class _Reader:
    def __init__(self, rule: Rule, reading: Reading, files: dict[int, SourceFile]) -> None:
        self.rule, self.reading, self.files = rule, reading, files
        self.errors: dict[int, str] = {}
        self._last: dict[tuple[int, int], Picture] = {}

    def pictures(self, batch: pd.DataFrame) -> Iterator[Picture | None]:
        piece: Any
        for piece in batch.itertuples():
            try:
                yield None if piece.file in self.errors else self._picture(piece)
            except InputError as error:
                self.errors[piece.file] = str(error)
                yield None

    def _picture(self, piece: Any) -> Picture:
        rows, columns = window(piece, self.rule)
        if not piece.whole:
            return self._read(piece, (rows, columns))
        if (page := (piece.file, piece.page)) not in self._last:
            self._last = {page: self._read(piece, None)}
        pixels, valid = self._last[page]
        return Picture(pixels[:, rows, columns], None if valid is None else valid[rows, columns])

    def _read(self, piece: Any, part: tuple[slice, slice] | None) -> Picture:
        location, stamp, mask = self.files[piece.file]
        picture = inputs.read(location, self.reading, piece.page, part, mask)
        # Its pixels would be filed under the digest of its earlier bytes.
        if stamp and (now := file_entry(location)) and now.stamp != stamp:
            raise InputError(
                f"{printable(location)} changed while it was read. Run again once it is written."
            )
        return picture
