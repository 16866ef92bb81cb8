"""Finding the image that a table's row means, however its path is spelt.

A path that leads to an image from the table's own folder is certain. Every other match is a guess, and
stands only if the table's surroundings hold no other file that the row could be about.

Each step is a pass over columns that lie on a shelf, so that memory holds only a few numbers for each row.
"""

import os
import posixpath
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache, partial
from itertools import chain, compress, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from texstore.buckets import is_s3, overlapping
from texstore.errors import InputError, listing
from texstore.inputs.files import printable
from texstore.inputs.files.folders import file_entry, resolved
from texstore.inputs.labels.candidates import Images
from texstore.inputs.labels.spellings import (
    CELLS_AT_ONCE,
    PAGE,
    ending_of,
    folder_spellings,
    folders_above,
    tidied,
    tidy,
    without_suffix,
)
from texstore.inputs.sources.found import Found
from texstore.inputs.spills import NONE, SEVERAL, Column, Index, Lookup, chosen, chunks
from texstore.inputs.tallies import Tally

_OTHER_FILE = -3  # beside `NONE` and `SEVERAL`
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|s3:/")
_S3_PROBES = 32
_FOLDERS_REMEMBERED = 50_000

Fold = Callable[[str], str]


def match_rows(
    paths: Column, images: Images, folder: str | None, title: str, notes: list[str], *, are_sources: bool
) -> np.ndarray:
    """For each path the index of its image, or a negative number. A table in memory has no `folder`."""

    def match(paths: Column) -> np.ndarray:
        matcher = _Matcher(paths, images, folder, title)
        if are_sources and images.held:
            matcher.matched = images.by_location.find(paths)
        matcher.by_place()
        notes.extend(matcher.by_guess().notes(f"Rows of {title} matched by the end of their path alone"))
        return matcher.matched

    matched = match(paths)
    left = matched == NONE
    left[left] = np.fromiter(map(bool, map(PAGE.search, chosen(paths, left))), bool)
    if pages := Column(chosen(paths, left)):
        matched[left] = match(Column(PAGE.sub("", path) for path in pages))
        _require_all_pages(pages, matched[left], images, title)
    if images and not (matched >= 0).any():
        raise unmatched_table(title, paths, images)
    return matched


def unmatched_table(title: str, paths: Column, images: Images) -> InputError:
    rows = f"Its paths are like {listing(paths, 2)}" if paths else "It has no rows"
    known = f"the images are like {images.name(0)}" if images else "there are no images"
    return InputError(f"No row of {title} names one of the images. {rows}; {known}.")


def _require_all_pages(paths: Column, matched: np.ndarray, images: Images, title: str) -> None:
    """Labels belong to files, so a row about one page must not speak for the others."""
    listed: dict[int, set[int]] = {}
    for path, image in zip(paths, matched.data, strict=True) if images.held else ():
        listed.setdefault(image, set()).add(int(path.rpartition("#")[2]))
    for path, image in zip(paths, matched.data, strict=True):
        if image >= 0 and not (images.held and images.held.pages.get(image, {1}) <= listed[image]):
            raise InputError(
                f"In {title}, {path} is one page, but the pages of a file share their labels. "
                f"Write {images.name(image)} for them all, or save the pages as files of their own."
            )


class _Row(NamedTuple):
    """One that has been matched."""

    number: int
    written: str
    path: str
    image: Found


class _Matcher:
    """Each step looks only at the rows that are left, and costs nothing when there are none.

    `rows` always has a truth value for each row of the table.
    """

    def __init__(self, paths: Column, images: Images, folder: str | None, title: str) -> None:
        self.written, self.images, self.title, self.is_file = paths, images, title, folder is not None
        self.depths = np.fromiter((path.count("/") + 1 if path else 0 for path in self.paths), np.int32)
        self.matched = np.full(len(paths), NONE, np.int32)
        self.folder, self.working_folder = resolved(folder or ".").rstrip("/"), resolved(".").rstrip("/")
        self.starts_in_folder = False  # whether some row has shown where the table's paths start
        self.spellings = lru_cache(_FOLDERS_REMEMBERED)(folder_spellings)
        self.suffixes_in = lru_cache(_FOLDERS_REMEMBERED)(_suffixes_in)

    @property
    def paths(self) -> Iterator[str]:
        return tidied(self.written)

    def by_place(self) -> None:
        """Absolute paths, and those that start in the table's folder."""
        self._from(self.folder, rows := self._left())
        self.starts_in_folder = not all(map(_ABSOLUTE.match, chosen(self.paths, rows & (self.matched >= 0))))

    def by_guess(self) -> Tally:
        """The looser matches, strictest first. Returns the paths that were matched by their end alone."""
        if not (rows := self._left()).any():
            return Tally()
        self._look_up(rows, lambda: self.images.names, str)
        self._from_other_folders()
        for fold in (str, str.casefold, without_suffix):
            if fold is not str:
                self._look_up(self._left(), lambda: self.images.names, fold)
            self._by_ending(fold)
        self._by_longer_path(left := self._left())
        self._check_guesses(rows)
        return Tally(chosen(self.paths, left & (self.matched >= 0)))

    def _left(self) -> np.ndarray:
        return (self.matched == NONE) & (self.depths > 0)

    def _from(self, folder: str, rows: np.ndarray) -> None:
        """Paths that start in a folder. The best spelling comes last, so that it counts."""
        askers = array("i")

        def places() -> Iterator[str]:
            for row, path in compress(enumerate(self.written), rows.data):
                parent, slash, name = path.replace("\\", "/").rpartition("/")
                for spelling in self.spellings(folder, parent + slash)[::-1]:
                    askers.append(row)
                    yield f"{spelling}/{name}"

        if rows.any():
            found = self.images.at(places())
            self.matched[np.asarray(askers)[found >= 0]] = found[found >= 0]

    def _from_other_folders(self) -> None:
        """Paths that start in the working folder, or above the table's."""
        for folder in [self.working_folder, *folders_above(self.folder)] if self.is_file else []:
            self._from(folder, self._left() & (self.depths > 1))

    @cached_property
    def _is_own(self) -> np.ndarray:
        """Which images the table lies among. If there are any, it is about those."""
        return self.images.below(self.folder) if self.is_file else np.zeros(len(self.images), bool)

    def _by_ending(self, fold: Fold) -> None:
        """A bare name, or a path that starts above or below the folder given."""
        for depth in dict.fromkeys(self.depths[self._left()].data):
            rows = self._left() & (self.depths == depth)
            self._look_up(rows, lambda: map(ending_of, self.images.paths, repeat(depth)), fold)  # noqa: B023

    def _look_up(self, rows: np.ndarray, names: Callable[[], Iterable[str]], fold: Fold) -> None:
        if not rows.any():
            return

        def keys() -> Iterable[str]:
            if self._is_own.all() or not self._is_own.any():
                return map(fold, names())
            return (fold(name) if own else "" for name, own in zip(names(), self._is_own.data, strict=True))

        # A row that has a suffix keeps it: `a.jpg` does not mean `a.png`.
        spell = str.casefold if fold is without_suffix else fold
        self.matched[rows] = Lookup(keys(), len(self.images)).find(map(spell, chosen(self.paths, rows)))
        for path in chosen(self.paths, self.matched == SEVERAL):
            raise self._ambiguity(path, compress(self.images.locations, map(spell(path).__eq__, keys())))

    def _ambiguity(self, path: str, locations: Iterable[str]) -> InputError:
        options = listing(map(printable, locations))
        return InputError(f"In {self.title}, {path} could mean {options}. Give more of its path.")

    def _by_longer_path(self, rows: np.ndarray) -> None:
        """Paths from another machine, or from before a move, for images that no other row names."""
        if not rows.any():
            return
        is_taken = np.zeros(len(self.images), bool)
        is_taken[self.matched[self.matched >= 0]] = True
        namesakes = cache(lambda: Index(self.images.found, lambda image: [tidy(image.relative)]))
        # Where a table covers several folders, the one whose name agrees best with an image's is its own.
        best: dict[str, dict[str, int]] = {}
        pairs: dict[tuple[str, str], int] = {}  # a number for each root of images with each start of rows
        pair_of, is_first_match = np.full(len(rows), NONE, np.int32), not is_taken.any()
        for row, path in compress(enumerate(self.paths), rows.data):
            if (is_first_match or _ABSOLUTE.match(path)) and (claim := self._claim(path, namesakes())):
                image, root, start, agreement = claim
                best.setdefault(root, {})[start] = agreement
                if not is_taken[image]:
                    self.matched[row], pair_of[row] = image, pairs.setdefault((root, start), len(pairs))
        most = {root: max(starts.values()) for root, starts in best.items()}
        winners = {root: [start for start in best[root] if best[root][start] == most[root]] for root in best}
        losers = [pair for (root, start), pair in pairs.items() if winners[root] != [start]]
        self.matched[np.isin(pair_of, losers)] = NONE

    def _claim(self, path: str, namesakes: Index[Found]) -> tuple[int, str, str, int] | None:
        """The image whose relative path ends the row's, what precedes that in each, and how much agrees."""
        for depth in range(path.count("/"), 0, -1):
            if found := dict(namesakes.find(relative := ending_of(path, depth))):
                break
        else:
            return None
        shared = {image: _shared_ending(path, tidy(found[image].location)) for image in found}
        image, *others = (image for image in shared if shared[image] == max(shared.values()))
        if others:
            raise self._ambiguity(path, (found[each].location for each in (image, *others)))
        start, is_absolute = path.removesuffix(relative), bool(_ABSOLUTE.match(path))
        if shared[image] == depth and (not is_absolute or _is_on_this_machine(start)):
            return None
        known = tidy(found[image].location)
        if _are_siblings(path, known) if is_absolute else not path.endswith(f"/{known}"):
            return None
        return image, found[image].location.removesuffix(found[image].relative), start, shared[image] - depth

    def _check_guesses(self, rows: np.ndarray) -> None:
        """Take back a guess if the row has a file of its own. Refuse if nothing tells which is meant."""
        rows = rows & (self.matched >= 0)
        rows[rows] = ~self._is_own[self.matched[rows]]
        for row, rival in self._rivals(self.folder, rows, is_home=self.is_file):
            if not self.starts_in_folder:
                raise self._doubt(row, rival)
            self.matched[row.number] = _OTHER_FILE
        if self.is_file and self.working_folder != self.folder:
            for row, rival in self._rivals(self.working_folder, rows & (self.matched >= 0), is_home=False):
                raise self._doubt(row, rival)

    def _rivals(self, folder: str, rows: np.ndarray, is_home: bool) -> Iterator[tuple[_Row, str]]:
        """Rows that, read from a folder, are about something else than their image; each with its place."""
        for some in chunks(self._suspects(folder, rows, is_home) if rows.any() else (), CELLS_AT_ONCE):
            existing = _existing([place for _, place in some])
            for row, place in some:
                # The folder that a row spells out holds such files, so the row is about that folder.
                names_folder = is_home and "/" in row.path and not is_s3(place)
                is_rival = self.matched[row.number] >= 0 and (place in existing or names_folder)
                if is_rival and not self._is(row.image, place):
                    yield row, place

    def _suspects(self, folder: str, rows: np.ndarray, is_home: bool) -> Iterator[tuple[_Row, str]]:
        """The places where a row may have a file, unless one of them is its image's."""
        every = zip(range(len(rows)), self.written, self.paths, self.matched.data, strict=True)
        for number, written, path, image in compress(every, rows.data):
            row, suspects = _Row(number, written, path, self.images.found[image]), []
            for variant in _variants(row, is_home):
                parent, slash, name = variant.rpartition("/")
                parents = self.spellings(folder, parent + slash)
                if is_s3(parents[0]) or posixpath.splitext(name)[1] in self.suffixes_in(parents[0]):
                    suspects.append([f"{spelling}/{name}" for spelling in parents])
            is_at = partial(self.images.is_at, image, row.image.location)
            if suspects and not any(map(is_at, chain(*suspects))):
                yield from ((row, places[0]) for places in suspects)

    def _is(self, image: Found, place: str) -> bool:
        """Whether a place is another name of an image, such as a link."""
        try:
            return not self.images.held and Path(place).samefile(image.location)
        except OSError:
            return False

    def _doubt(self, row: _Row, rival: str) -> InputError:
        image = printable(row.image.location)
        advice = "name the column source" if self.images.held else "put the table in its folder"
        return InputError(
            f"In {self.title}, {row.path} leads to {printable(rival)}, not to the image {image}. "
            f"If that image is meant, {advice}, or give the absolute path that it is ingested from."
        )


def _variants(row: _Row, is_home: bool) -> set[str]:
    """A row's path with its image's own letters and suffix; at the table's home, with its folders too."""
    depth, image = row.path.count("/") + 1, row.image
    respelt = ending_of(image.location, depth)
    if _ABSOLUTE.match(row.path) or not tidy(respelt).casefold().startswith(row.path.casefold()):
        return {row.written.replace("\\", "/")}
    return {respelt, image.relative} if is_home and depth <= image.relative.count("/") else {respelt}


def _shared_ending(path: str, other: str) -> int:
    """How many names two paths have in common at their ends."""
    return len(os.path.commonprefix([path.split("/")[::-1], other.split("/")[::-1]]))  # noqa: RUF071


def _are_siblings(path: str, other: str) -> bool:
    """Whether two paths differ in one folder's name alone, as those of two days do."""
    ours, theirs = path.split("/"), other.split("/")
    return len(ours) == len(theirs) and ours[:2] == theirs[:2] and sum(map(str.__ne__, ours, theirs)) == 1


def _is_on_this_machine(folder: str) -> bool:
    parent = posixpath.dirname(folder.rstrip("/"))
    return parent not in ("", "/") and os.path.isdir(parent)  # noqa: PTH112


def _suffixes_in(folder: str) -> set[str]:
    try:
        with os.scandir(f"{folder}/") as entries:
            return {posixpath.splitext(entry.name)[1] for entry in entries}
    except OSError:
        return set()


def _existing(places: list[str]) -> set[str]:
    """The places that hold a file. S3 takes a request for each, so it is asked for all only if a few do."""
    remote = [place for place in places if is_s3(place)]
    existing = {place for place in places if not is_s3(place) and os.path.exists(place)}  # noqa: PTH110
    if any(overlapping(file_entry, remote[:: len(remote) // _S3_PROBES + 1])):
        existing.update(compress(remote, overlapping(file_entry, remote)))
    return existing
