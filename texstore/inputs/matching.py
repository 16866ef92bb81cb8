"""Finding the image that a table's row means, however its path is spelt."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from texstore.errors import InputError, listing
from texstore.inputs.discovery import Found
from texstore.inputs.files import printable

_NONE, _SEVERAL = -1, -2
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|s3:/")


def match_rows(
    paths: list[str], found: Sequence[Found], folder: str, title: str, notes: list[str]
) -> np.ndarray:
    """For each path the index of its image, or -1. The strictest reading that fits a row decides it."""
    matcher = _Matcher([_tidy(path) for path in paths], found, title)
    for fold in (str, str.casefold, _without_suffix):
        matcher.by_relative_path(fold)
        matcher.by_place(fold, folder)
        matcher.by_ending(fold)
    if moved := matcher.by_longer_path():
        notes.append(
            f"Rows of {title} matched by the end of their path alone: {len(moved):,} ({listing(moved, 3)})."
        )
    if found and not (matcher.images >= 0).any():
        rows = f"Its paths are like {listing(paths, 2)}" if paths else "It has no rows"
        raise InputError(
            f"No row of {title} names one of the images. {rows}; the images are like {found[0].relative}."
        )
    return matcher.images


def _tidy(path: str) -> str:
    path = unicodedata.normalize("NFC", printable(path)).replace("\\", "/")
    return posixpath.normpath(path) if "./" in path or "//" in path else path.rstrip("/")


def _without_suffix(path: str) -> str:
    return posixpath.splitext(path)[0].casefold()


def _index(keys: Iterable[str]) -> dict[str, int]:
    index: dict[str, int] = {}
    for image, key in enumerate(keys):
        index[key] = _SEVERAL if key in index else image
    return index


class _Matcher:
    """Each step looks only at the rows that are left, and costs nothing when there are none."""

    def __init__(self, paths: list[str], found: Sequence[Found], title: str) -> None:
        self.paths, self.found, self.title = paths, found, title
        self.images = np.full(len(paths), _NONE)
        self.relatives = [_tidy(image.relative) for image in found]
        self.places = cache(lambda: [_tidy(image.location) for image in found])

    def by_relative_path(self, fold: Callable[[str], str]) -> None:
        self._look_up(self._left(), lambda: self.relatives, fold)

    def by_place(self, fold: Callable[[str], str], folder: str) -> None:
        """An absolute path, or one that starts from the table's own folder, through any links."""
        resolve = cache(lambda parent: _tidy(os.path.realpath(os.path.join(folder, parent))))  # noqa: PTH118
        split = {row: path.rpartition("/") for row, path in self._left().items() if "/" in path}
        self._look_up({row: f"{resolve(p[0] or '/')}/{p[2]}" for row, p in split.items()}, self.places, fold)

    def by_ending(self, fold: Callable[[str], str]) -> None:
        """A bare name, or a path that starts above or below the folder given."""
        by_depth: dict[int, dict[int, str]] = {}
        for row, path in self._left().items():
            by_depth.setdefault(path.count("/") + 1, {})[row] = path
        for depth, rows in by_depth.items():
            self._look_up(rows, lambda: [_ending(place, depth) for place in self.places()], fold)  # noqa: B023

    def by_longer_path(self) -> list[str]:
        """Paths from before the folder was moved or renamed, for images that no other row names."""
        taken = set(self.images.tolist())
        rows = {row: path for row, path in self._left().items() if self._may_have_moved(path, taken)}
        index = _index(self.relatives if rows else ())
        claims = {}  # for each row: its image, and whether the row also names that image's top folder
        for row, path in rows.items():
            endings = (_ending(path, depth) for depth in range(path.count("/"), 0, -1))
            image = next((index[ending] for ending in endings if ending in index), _NONE)
            if image >= 0 and image not in taken:
                top = posixpath.basename(self.found[image].root)
                claims[row] = image, path.endswith(f"/{top}/{self.relatives[image]}")
        best = {row: image for row, (image, named) in claims.items() if named}
        best = best or {row: image for row, (image, _) in claims.items()}
        self.images[list(best)] = list(best.values())
        return [rows[row] for row in best]

    def _may_have_moved(self, path: str, taken: set[int]) -> bool:
        is_stored = not self.found or not self.found[0].root  # a data set does not know where its files lie
        is_elsewhere = not is_stored and os.path.exists(path)  # noqa: PTH110
        return (taken == {_NONE} or bool(_ABSOLUTE.match(path))) and not is_elsewhere

    def _left(self) -> dict[int, str]:
        return {
            row: self.paths[row] for row in np.flatnonzero(self.images == _NONE).tolist() if self.paths[row]
        }

    def _look_up(
        self, rows: dict[int, str], keys: Callable[[], list[str]], fold: Callable[[str], str]
    ) -> None:
        if not rows:
            return
        index = _index(map(fold, keys()))
        # A row that has a suffix keeps it: `a.jpg` does not mean `a.png`.
        spell = str.casefold if fold is _without_suffix else fold
        self.images[list(rows)] = [index.get(spell(path), _NONE) for path in rows.values()]
        for row in np.flatnonzero(self.images == _SEVERAL)[:1].tolist():
            pairs = zip(self.found, keys(), strict=True)
            options = listing(
                printable(image.location) for image, key in pairs if fold(key) == spell(rows[row])
            )
            raise InputError(
                f"In {self.title}, {self.paths[row]} could mean {options}. Give more of its path."
            )


def _ending(path: str, depth: int) -> str:
    return "/".join(path.rsplit("/", depth)[-depth:])
