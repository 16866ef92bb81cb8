"""On a worker: decoding surveyed files into segments. One bad file stops no other."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pandas as pd

from texstore import cluster, inputs
from texstore.buckets import is_s3
from texstore.errors import InputError
from texstore.ingest.cutting.cuts import by_crop, crop_of, cut_out
from texstore.ingest.cutting.filling import Target, reading_to_cut, store_segment
from texstore.ingest.files.survey import FILES_AT_ONCE, Errors, SourceFile, fetching
from texstore.inputs import Hashed, Picture
from texstore.inputs.outlines import Outlines
from texstore.storage import receipts
from texstore.storage.pieces import STORED, is_outlined
from texstore.storage.rule import Rule

_READ_BY = ["file", "page", "whole", "top", "left", "rows", "columns", "height", "width"]


class Decoded(NamedTuple):
    pieces: pd.DataFrame
    errors: Errors
    receipt: str
    described: int


def decode_files(target: Target, task: tuple[list[pd.DataFrame], dict[int, SourceFile]]) -> Decoded:
    (batches, files), (objects, rule, _) = task, target
    wanted = pd.concat(batches)
    prefix = receipts.task_prefix(rule, wanted)
    _, done = objects.together(
        partial(cluster.require_visible, objects),
        # Dask runs the finished tasks of a dead worker again.
        partial(receipts.staged_pieces, objects, prefix, wanted["claim"]),
    )
    if len(done) == len(wanted) and done["receipt"].nunique() == 1:
        found = wanted.assign(**done[[*STORED]].set_axis(wanted.index))
        return Decoded(found, {}, done["receipt"].iloc[0], 0)
    reader = Reader(rule, files)
    pictures = reader.outlined(wanted) if is_outlined(wanted) else reader.pictures
    segments = [store_segment(target, batch, pictures(batch)) for batch in batches]
    stored, described = pd.concat(pieces for pieces, _ in segments), sum(count for _, count in segments)
    return Decoded(stored, reader.errors, receipts.write_receipt(objects, prefix, stored), described)


class Reader:
    """Gives the picture of each piece, or None once its file is among the `errors`."""

    def __init__(self, rule: Rule, files: dict[int, SourceFile]) -> None:
        self.rule, self.reading, self.files = rule, reading_to_cut(rule), files
        self.errors: Errors = {}
        self._last: dict[tuple[int, int], Picture] = {}
        self._fetched: dict[Hashed, Any] = {}

    def pictures(self, batch: pd.DataFrame) -> Iterator[Picture | None]:
        pieces: list[Any] = list(batch[_READ_BY].itertuples())
        is_far = is_s3(self.files[pieces[0].file].image.location)
        step = FILES_AT_ONCE if is_far else 1
        for start in range(0, len(pieces), step):
            self._fetch(some := pieces[start : start + step], is_far)
            for piece in some:
                try:
                    yield None if piece.file in self.errors else self._picture(piece)
                except InputError as error:
                    self.errors[piece.file] = str(error)
                    yield None

    def outlined(self, pieces: pd.DataFrame) -> Callable[[pd.DataFrame], Iterator[Picture | None]]:
        """Cut out all these pieces, since each crop serves several segments. Returns what gives a batch's."""
        pictures: dict[int, Picture] = {}
        regions = lru_cache(maxsize=1)(self._regions)
        for neighbours in by_crop(pieces):
            if (first := neighbours[0]).file in self.errors:
                continue
            self._fetch([first], is_far=False)
            try:
                read = partial(self._read, first)
                pictures |= cut_out(neighbours, self.rule, read, regions(first.file, first.page))
            except InputError as error:
                self.errors[first.file] = str(error)
        return lambda batch: (pictures.pop(at, None) for at in batch.index.tolist())

    def _regions(self, file: int, page: int) -> Outlines | None:
        source = self.files[file]
        if not self.rule.regions or not source.outlines:
            return None
        return inputs.open_outlines(self._opened(source.outlines), source.pages[page], index=page)

    def _fetch(self, pieces: list[Any], is_far: bool) -> None:
        """Have these pieces' files at hand, and no others. An image and its mask serve piece after piece."""

        def fetch(file: Hashed) -> Any:
            try:
                return self._fetched.get(file) or inputs.reopen(file)
            except InputError as error:
                return error

        files = [*{file for piece in pieces for file in self.files[piece.file].parts}]
        self._fetched = dict(zip(files, fetching(fetch, files, is_far), strict=True))

    def _opened(self, file: Hashed) -> Any:
        if isinstance(fetched := self._fetched[file], InputError):
            raise fetched
        return fetched

    def _picture(self, piece: Any) -> Picture:
        if not self.rule.tile:
            return self._read(piece, None)
        rows, columns = crop_of(piece, self.rule)
        if not piece.whole:
            return self._read(piece, (rows, columns))
        if (page := (piece.file, piece.page)) not in self._last:
            self._last = {page: self._read(piece, None)}
        return self._last[page].cropped((rows, columns))

    def _read(self, piece: Any, crop: tuple[slice, slice] | None) -> Picture:
        image, mask, *_ = self.files[piece.file]
        return inputs.read(self._opened(image), self.reading, piece.page, crop, mask and self._opened(mask))
