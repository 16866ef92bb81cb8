"""The images that a table's rows may name."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from texstore.inputs.labels.spellings import CELLS_AT_ONCE, PAGE, folders_above, tidied, without_suffix
from texstore.inputs.sources.found import Found, numbered
from texstore.inputs.spills import NONE, Column, Lookup, Sorted, chosen, chunks


class Held(NamedTuple):
    """What a data set knows of its files. It has no paths, so each `Found.location` is the file's source."""

    image_at: Callable[[str], int | None]  # the index of the file that was ingested from a location
    pages: Mapping[int, set[int]]  # of each file that has several, counted from 1


class Images:
    """The images that rows may name."""

    def __init__(self, found: Sorted[Found] | Sequence[Found], held: Held | None = None) -> None:
        self._found, self.held = found, held
        self.locations, self.relatives = Column(), Column()
        for some in chunks(found, CELLS_AT_ONCE):
            self.locations.extend([image.location for image in some])
            self.relatives.extend([image.relative for image in some])

    def __len__(self) -> int:
        return len(self._found)

    @cached_property
    def found(self) -> Sequence[Found]:
        return self._found if isinstance(self._found, Sequence) else numbered(self._found)

    @property
    def paths(self) -> Iterator[str]:
        """As much as is known of each image's path."""
        return tidied(self.locations)

    @property
    def names(self) -> Iterator[str]:
        """What the user calls each image: its source, or else its path below the folder given."""
        return tidied(self.locations if self.held else self.relatives)

    def name(self, image: int) -> str:
        return next(islice(self.names, image, None))

    @cached_property
    def by_location(self) -> Lookup:
        return Lookup(self.locations, len(self))

    def at(self, places: Iterable[str]) -> np.ndarray:
        """The image that lies at each place, or a negative number."""
        if not self.held:
            return self.by_location.find(places)
        return np.fromiter((NONE if at is None else at for at in map(self.held.image_at, places)), np.int32)

    def is_at(self, image: int, location: str, place: str) -> bool:
        return self.held.image_at(place) == image if self.held else location == place

    def below(self, folder: str) -> np.ndarray:
        """Whether each image lies in a folder, and was found from there or from above."""
        inside, roots = f"{folder}/", [f"{root}/" for root in (folder, *folders_above(folder))]

        def is_below(image: int, location: str, relative: str) -> bool:
            if not self.held:
                return location.startswith(inside) and location.removesuffix(relative) in roots
            places = (root + relative for root in roots)
            return any(place.startswith(inside) and self.is_at(image, location, place) for place in places)

        return np.fromiter(map(is_below, range(len(self)), self.locations, self.relatives), bool)

    def count_named(self, cells: Iterable[str]) -> tuple[int, int]:
        """How many different cells end in an image's file name, and how many in one without its suffix."""
        whole, bare = array("q"), array("q")
        for some in chunks(cells, CELLS_AT_ONCE):
            (names, stems), different = self._file_names, [*set(some)]
            endings = [*map(_file_name, tidied(different))]
            is_name = _among(endings, names)
            is_page = _among([PAGE.sub("", name) if "#" in name else name for name in endings], names)
            whole.extend(map(hash, chosen(different, is_name | is_page)))
            bare.extend(map(hash, chosen(different, _among(endings, stems) & ~is_name)))
        return _count_different(whole), _count_different(bare)

    @cached_property
    def _file_names(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted hashes of the names, and of those without their suffixes: all that counting needs."""
        names, stems = array("q"), array("q")
        for name in map(_file_name, self.names):
            names.append(hash(name))
            stems.append(hash(without_suffix(name)))
        return _sorted(names), _sorted(stems)


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].casefold()


def _sorted(hashes: "array[int]") -> np.ndarray:
    """In place, since a copy would double the memory."""
    (view := np.asarray(hashes)).sort()
    return view


def _count_different(hashes: "array[int]") -> int:
    ordered = _sorted(hashes)
    return len(ordered) - int((ordered[1:] == ordered[:-1]).sum())


def _among(names: list[str], hashes: np.ndarray) -> np.ndarray:
    wanted = np.fromiter(map(hash, names), np.int64)
    return hashes.searchsorted(wanted) < hashes.searchsorted(wanted, "right")
