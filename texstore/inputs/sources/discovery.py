"""Gathering the images of all the sources, each once and with its companions."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from texstore.buckets import is_s3, overlapping
from texstore.errors import InputError, TexstoreError, UsageError, listing
from texstore.inputs import formats
from texstore.inputs.files import printable
from texstore.inputs.files.folders import About, Each, Entry, examine, in_turn, open_file, resolved
from texstore.inputs.formats import world_files
from texstore.inputs.reader.companions import companions_of, has_parts, joined_stamp, side_files, stamp_with
from texstore.inputs.sources.found import Found, as_record, from_record, sorted_images
from texstore.inputs.sources.searches import WILDCARD, Search, in_folder, in_glob, named_file, why_nothing
from texstore.inputs.spills import Sorted, chunks
from texstore.inputs.tallies import Tally

# Images that cannot be read are listed all the same, so that an ingest fails and does not go without them.
_IMAGE_SUFFIXES = formats.SUFFIXES | {"heic", "heif", "jxl", "dcm", "exr", "czi", "nd2"}
# What systems leave in folders, and what GIS programs keep beside a raster.
_LITTER = re.compile(
    r"thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r|.*:zone\.identifier"
    r"|.*\.(aux\.xml|msk|ovr|prj|wld|tfw|tifw|jgw|pgw|j2w)",
    re.IGNORECASE | re.DOTALL,
)
_GROUND_TRUTH = re.compile(r"(.*/|)ground[-_ ]?truth/", re.IGNORECASE)
_TEST = re.compile(r"(?<![^/])test/", re.IGNORECASE)
_FILES_AT_ONCE, _REQUESTS_AT_ONCE = 20_000, 16

# What a listed file is: an image whose companions are known, one whose side files may follow, and so on.
_COMPLETE, _IMAGE, _SIDE, _OTHER = range(4)


class Discovery(NamedTuple):
    images: Sorted[Found]  # by relative path
    notes: list[str]  # sentences about the files that were passed over


def discover(sources: Sequence[str | os.PathLike], exclude: Sequence[str] = ()) -> list[Found]:
    """The images of all the sources, sorted and each once, apart from those at or below `exclude`.

    Of a folder that is both a source and excluded, only files named like `1_mask.png` are left out.
    """
    return list(discover_sorted(sources, exclude))


def discover_sorted(
    sources: Sequence[str | os.PathLike],
    exclude: Sequence[str] = (),
    each: Each = in_turn,
    suffixes: frozenset[str] = frozenset(),
) -> Sorted[Found]:
    """As `discover`, for more images than the memory holds. Files with these `suffixes` count as images."""
    return sorted_images(_Gathering(sources, exclude, each, suffixes).images())


def discover_samples(
    sources: Sequence[str | os.PathLike], exclude: Sequence[str] = (), each: Each = in_turn
) -> Discovery:
    """As `discover`, for a data set: ground truth is left out, and all that is left out is accounted for."""
    gathering = _Gathering(sources, exclude, each)
    images, truth = _split_ground_truth(gathering.images())
    notes = Tally(gathering.parts).notes("Files read only as parts of another")
    notes += truth.notes("Files left out as ground truth, which is no class")
    if unread := gathering.unread:
        notes.append(
            f"Files not read, by suffix: {_by_suffix(unread)}. If some are images, name them one by one."
        )
    return Discovery(images, notes)


class _Gathering:
    """All the files of the sources, sorted by location so that all that is known of one comes together."""

    def __init__(
        self,
        sources: Sequence[str | os.PathLike],
        exclude: Sequence[str],
        each: Each,
        suffixes: frozenset[str] = frozenset(),
    ) -> None:
        if not sources:
            raise UsageError("No source was given. Name a folder of images, a file or a glob.")
        self.parts: Sorted[str] = Sorted()  # the relative paths of the images that `images` left out
        self.unread: Counter[str] = Counter()  # the suffixes of the other files that it passed
        self._each, self._excluded = each, {resolved(os.fspath(place)) for place in exclude}
        # The location (for a side file, its image's), the search's number, the kind, and what is known.
        self._files: Sorted[tuple[str, int, int, Any]] = Sorted()
        self._suffixes = _IMAGE_SUFFIXES | suffixes
        self._roots: list[str | None] = []  # of each search; None if it found no image
        self._named: dict[str, Entry] = {}
        self._companions: dict[str, tuple[str, ...]] = {}  # of mosaics and of named files
        # The positions of the sources: of each search of a folder or glob, and those that name each file.
        self._searched: dict[int, int] = {}
        self._naming: defaultdict[str, list[int]] = defaultdict(list)
        positions = count()
        for some in chunks([os.fspath(source) for source in sources], _REQUESTS_AT_ONCE):
            for source, start in zip(some, _overlapping(self._begin, some, some), strict=True):
                if isinstance(start, Entry):
                    self._named[start.path] = start
                    self._naming[start.path].append(next(positions))
                else:
                    self._search(source, start, next(positions))
        for root, entries in _under_one_root(self._named):
            self._roots.append(root)
            self._add_complete(root, entries)

    def images(self) -> Iterator[Found]:
        """Each image as its first source has it, apart from those that are companions of another."""
        taken = _spellings(self._companions.values())
        # Mosaics that are parts of each other are kept, to be refused when they are read.
        within = _spellings(places for owner, places in self._companions.items() if owner not in taken)
        for location, group in groupby(self._files, itemgetter(0)):
            records = [record for record in group if self._roots[record[1]] is not None]
            if not (image := self._image(records)):
                if location not in taken and any(record[2] == _OTHER for record in records):
                    self.unread[_suffix(location)] += 1
            elif location not in within:
                if image.companions and location not in taken:  # a side file sorts after its image
                    within.update(place for place in image.companions if place in self._named)
                yield image._replace(mentions=self._mentions(location, records))
            elif not _is_litter(image.relative):
                self.parts.add(image.relative)

    def _image(self, records: list[tuple[str, int, int, Any]]) -> Found | None:
        for _, search, kind, known in records:
            if kind == _COMPLETE:
                return Found._make(known)
            if kind == _IMAGE:
                sides = [Entry(*record[3]) for record in records[1:] if record[1:3] == (search, _SIDE)]
                return _found(self._roots[search] or "", Entry(*known), sides)
        return None

    def _mentions(self, location: str, records: list[tuple[str, int, int, Any]]) -> tuple[int, ...]:
        searches = {search for _, search, kind, _ in records if kind in (_COMPLETE, _IMAGE)}
        holding = [self._searched[search] for search in searches if search in self._searched]
        return tuple(sorted([*holding, *self._naming.get(location, ())]))

    def _begin(self, source: str) -> Entry | Search:
        return named_file(source) or in_folder(source, self._excluded, self._each)

    def _search(self, source: str, search: Search, position: int) -> None:
        others = self._add(search, position)
        if self._roots[-1] is None and WILDCARD.search(source) and not Path(source).is_dir():
            others = self._add(in_glob(source, self._excluded, self._each), position)
        if self._roots[-1] is None:
            held = f" The files there, by suffix: {_by_suffix(others)}." if others else ""
            raise InputError(why_nothing(source) + held)

    def _add(self, search: Search, position: int) -> Counter[str]:
        """Returns the suffixes of the files that are no images."""
        root, number, others = search.root, len(self._roots), Counter[str]()
        self._roots.append(None)
        self._searched[number] = position
        for files in chunks(_files_of(search, self._suffixes), _FILES_AT_ONCE):
            unexamined = [f"{root}/{path}" for path, _, kind, about in files if kind != _OTHER and not about]
            examined, mosaics = examine(unexamined, self._each), []
            for path, owner, kind, about in files:
                if kind == _OTHER:
                    others[_suffix(path)] += 1
                    self._files.add((f"{root}/{path}", number, kind, None))
                    continue
                stamp, size = about or next(examined)
                if kind != _SIDE:
                    self._roots[number] = root
                if not path:  # the folder is a Zarr
                    self._named[root] = Entry(path, stamp, size)
                    self._naming[root].append(position)
                elif kind != _SIDE and has_parts(path):
                    mosaics.append(Entry(path, stamp, size))
                elif kind == _COMPLETE:
                    self._add_found(_found(root, Entry(path, stamp, size), ()))
                elif kind == _IMAGE or size:  # an empty side file says nothing
                    self._files.add((f"{root}/{owner}", number, kind, (path, stamp, size)))
            self._add_complete(root, mosaics)
        return others

    def _add_complete(self, root: str, entries: list[Entry]) -> None:
        """Images whose companions no listing tells."""
        for image in _overlapping(partial(_found, root), entries, [f"{root}/"]):
            self._add_found(image)

    def _add_found(self, image: Found) -> None:
        self._files.add((image.location, len(self._roots) - 1, _COMPLETE, tuple(image)))
        if image.companions:
            self._companions.setdefault(image.location, image.companions)


def _overlapping(task: Callable[[Any], Any], items: Sequence[Any], places: Iterable[str]) -> list[Any]:
    """The task for each item; at the same time, if that means waiting for a bucket."""
    return overlapping(task, items) if any(map(is_s3, places)) else in_turn(task, items)


def _found(root: str, entry: Entry, sides: Sequence[Entry] | None = None) -> Found:
    """Without `sides` from its folder's listing, they are looked for."""
    location, stamp = f"{root}/{entry.path}", entry.stamp
    companions: tuple[str, ...] = ()
    if has_parts(location):
        companions, stamp = _parts_and_stamp(location, stamp)
    elif sides is None:
        companions = side_files(location)
        stamp = stamp_with(stamp, companions)
    elif sides:
        companions = tuple(f"{root}/{side.path}" for side in sides)
        stamp = joined_stamp(stamp, [side.stamp for side in sides])
    # The keys `oak//1.png` and `oak/./1.png` are in the folder `oak`, as those paths would be.
    relative = posixpath.normpath(f"/{entry.path}").lstrip("/") if is_s3(root) else entry.path
    return Found(location, printable(relative), root or "/", stamp, entry.size, companions)


def _parts_and_stamp(location: str, stamp: str) -> tuple[tuple[str, ...], str]:
    try:
        with open_file(location) as file:
            companions = companions_of(file)
    except Exception as error:
        if isinstance(error, TexstoreError) and not isinstance(error, InputError):
            raise
        return (), ""  # it is reported with the other files that cannot be read
    return companions, stamp_with(stamp, companions)


def _spellings(companions: Iterable[tuple[str, ...]]) -> set[str]:
    """Their locations, however a listing may spell them."""
    places = {place for some in companions for place in some}
    local = [place for place in places if not is_s3(place)]
    return places.union(map(posixpath.normpath, local), map(resolved, local))


def _split_ground_truth(found: Iterable[Found]) -> tuple[Sorted[Found], Tally]:
    """The samples, and the marks of their defects: what a folder `ground_truth` beside `test` holds."""
    samples, doubtful, marks = Sorted(from_record), Sorted(from_record), Tally()
    tested: set[tuple[str, str]] = set()
    for (root, folder), images in groupby(
        found, lambda image: (image.root, image.relative.rpartition("/")[0])
    ):
        tested.update((root, folder[: test.start()]) for test in _TEST.finditer(f"{folder}/"))
        kept = doubtful if _GROUND_TRUTH.match(f"{folder}/") else samples
        for image in images:
            kept.add(as_record(image))
    for image in doubtful:
        if (match := _GROUND_TRUTH.match(image.relative)) and (image.root, match[1]) in tested:
            marks.add(image.relative)
        else:
            samples.add(as_record(image))
    return samples, marks


def _is_litter(path: str) -> bool:
    return bool(_LITTER.fullmatch(posixpath.basename(path)))


def _suffix(path: str) -> str:
    return printable(posixpath.splitext(path)[1].lower()) or "with none"


def _by_suffix(counts: Counter[str]) -> str:
    ranked = sorted(counts, key=lambda suffix: (-counts[suffix], suffix))
    return listing((f"{counts[suffix]:,} {suffix}" for suffix in ranked), 20)


def _files_of(search: Search, suffixes: frozenset[str]) -> Iterator[tuple[str, str, int, About | None]]:
    """Each file's path, that of the image that it is or belongs to, its kind, and what is known of it."""
    for listed in search.listed:
        if isinstance(listed, Entry):
            if search.is_wanted(listed.path):
                yield listed.path, listed.path, _COMPLETE, (listed.stamp, listed.size)
            continue
        for name, about in listed.files:
            owner = name
            if name.endswith(("w", "W", ".wld", ".WLD")) and not name.startswith("."):
                images = (listed.prefix + image for image in world_files.owners_of(name))
                yield from (
                    (listed.prefix + name, path, _SIDE, about) for path in images if search.is_wanted(path)
                )
            if name.endswith(formats.SIDE_ENDINGS):
                owner = next(name.removesuffix(end) for end in formats.SIDE_ENDINGS if name.endswith(end))
            if not name or name.startswith(".") or not search.is_wanted(path := listed.prefix + owner):
                continue
            stem, _, suffix = owner.rpartition(".")
            if stem and suffix.lower() in suffixes:
                yield (
                    (path, path, _IMAGE, about)
                    if owner == name
                    else (listed.prefix + name, path, _SIDE, about)
                )
            elif not _is_litter(name):
                yield path, path, _OTHER, about


def _under_one_root(named: dict[str, Entry]) -> Iterator[tuple[str, list[Entry]]]:
    """Files named one by one get the labels that they would get had the shell not expanded their glob."""
    for remote in (False, True):
        places = [place for place in named if is_s3(place) == remote]
        shared = os.path.commonprefix([place.split("/")[:-1] for place in places])  # noqa: RUF071
        root = "/".join(shared)
        yield root, [named[place]._replace(path=place[len(root) + 1 :]) for place in places]
