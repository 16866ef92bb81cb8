"""Folders and S3 prefixes: listing them, and opening their files."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from texstore.buckets import is_s3
from texstore.errors import InputError, TexstoreWarning
from texstore.inputs.files.base import HEAD_BYTES, DiskFile, File, printable, stamp_of
from texstore.inputs.spills import Sorted, chunks

_JUNK = frozenset(
    ["__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"]
)
_ZARR_MARKERS = frozenset(["zarr.json", ".zarray", ".zgroup"])
_WELL = re.compile(r"\w+/\w+")
_STORE_MARKER = "texstore.json"
_MARKERS = _ZARR_MARKERS | {_STORE_MARKER}
# Folders are listed many at a time, apart from large ones, which would fill the memory together.
_FOLDERS_AT_ONCE, _SMALL_FOLDER = 128, 4_000
_FILES_A_TASK = 100

Each = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Gives `[task(item) for item in items]`, perhaps from other machines."""

About = tuple[str, int]
"""A file's stamp and size."""
_UNSEEN: About = "", 0


class Entry(NamedTuple):
    path: str  # below the folder that is walked
    stamp: str
    size: int


class Folder(NamedTuple):
    prefix: str  # its path below the folder that is walked, with a slash at the end
    files: Iterable[tuple[str, About | None]]  # by name. A disk's files are yet to be examined


class _Listing(NamedTuple):
    """The content of one folder on a disk."""

    inode: int
    files: Sorted[str]
    folders: Sorted[tuple[str, int]]  # each one's name and inode
    markers: set[str]  # the files that make it a Zarr or a store


class _Object(NamedTuple):
    """In sorted order, a folder's markers come first, then its other files, then the folders below it."""

    prefix: str
    is_plain: bool  # it is no marker
    name: str
    about: About


def in_turn(task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [*map(task, items)]


def walk(root: str, enter: Callable[[str], bool], each: Each = in_turn) -> Iterator[Folder | Entry]:
    """A folder and those below it for whose paths `enter` is true. A Zarr comes as the entry of one file.

    A bucket is asked for its first keys at once. Read each folder's files before taking the next.
    """

    def is_entered(path: str) -> bool:
        return not _is_junk(path) and enter(path)

    return (
        _walk_bucket(root, _objects(root), is_entered) if is_s3(root) else _walk_disk(root, is_entered, each)
    )


def examine(paths: Sequence[str], each: Each) -> Iterator[About]:
    """Of files on a disk. One that another machine cannot see is looked at from here."""
    seen = chain.from_iterable(each(partial(in_turn, _examine), [*chunks(paths, _FILES_A_TASK)]))
    return (_examine(path) if about == _UNSEEN else about for path, about in zip(paths, seen, strict=True))


def is_zarr(location: str) -> bool:
    return any(file_entry(f"{location}/{marker}") for marker in _ZARR_MARKERS)


def files_below(location: str) -> list[Entry]:
    if is_s3(location):
        return sorted(Entry(file.prefix + file.name, *file.about) for file in _objects(location))
    return sorted(
        Entry(prefix + name, *_examine(f"{location}/{prefix}{name}"))
        for prefix, listing in _listings(location, lambda path, parent: True, in_turn)
        for name in listing.files
    )


def zarr_stamp(location: str) -> str:
    return _as_one("", files_below(location)).stamp


def open_file(location: str, first_request: int = HEAD_BYTES) -> File:
    """`first_request` is how many bytes a bucket is asked for at once."""
    if not is_s3(location):
        return DiskFile(location)
    from texstore.inputs.files.buckets import BucketFile

    return BucketFile(location, first_request)


def file_entry(location: str) -> Entry | None:
    """The file at exactly this place, if there is one."""
    name = location.rpartition("/")[2]
    if not is_s3(location):
        return Entry(name, *_examine(location)) if os.path.isfile(location) else None  # noqa: PTH113
    from texstore.inputs.files.buckets import bucket_object

    about = bucket_object(location)
    return Entry(name, *about) if about else None


def _is_junk(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_hidden = name.startswith(".") and name not in (".", "..")  # in a bucket, these two are mere names
    return is_hidden or name in _JUNK


def _wells(folder: str, markers: set[str]) -> list[str]:
    """The wells of an OME-Zarr plate, each of which is taken as a file of its own."""
    try:
        with open_file(folder + ("zarr.json" if "zarr.json" in markers else ".zattrs")) as file:
            about = json.loads(file.whole())
        plate = about.get("attributes", {}).get("ome", about)["plate"]
        return [well["path"] for well in plate["wells"] if _WELL.fullmatch(well["path"])]
    except InputError as error:  # it is being rewritten, and may well be a plate
        raise InputError(f"Cannot read {printable(folder)}: {error}") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # no plate; reading reports damage
        return []


def _as_one(path: str, files: list[Entry]) -> Entry:
    settled = all(file.stamp for file in files)
    stamp = blake3(ascii(files).encode()).hexdigest(length=16) if settled else ""
    return Entry(path, stamp, sum(file.size for file in files))


def _walk_disk(root: str, enter: Callable[[str], bool], each: Each) -> Iterator[Folder | Entry]:
    for prefix, listing in _listings(root, lambda path, parent: not parent.markers and enter(path), each):
        if not listing.markers:
            yield Folder(prefix, ((name, None) for name in listing.files))
        elif _STORE_MARKER not in listing.markers:
            wells = [f"{prefix}{well}/" for well in _wells(f"{root}/{prefix}", listing.markers)]
            for part in wells or [prefix]:
                yield _as_one(part.removesuffix("/"), files_below(f"{root}/{part}".removesuffix("/")))


def _listings(
    root: str, enter: Callable[[str, _Listing], bool], each: Each
) -> Iterator[tuple[str, _Listing]]:
    """Each folder's prefix and listing, a level of the tree at a time."""
    level: Iterable[tuple[str, int, tuple[int, ...]]] = [("", 0, ())]  # with its inode and its ancestors'
    while level:
        below: Sorted[tuple[str, int, tuple[int, ...]]] = Sorted()
        for folders in chunks(level, _FOLDERS_AT_ONCE):
            listings = each(_list_if_small, [f"{root}/{prefix}" for prefix, *_ in folders])
            for (prefix, inode, ancestors), small in zip(folders, listings, strict=True):
                listing = _confirmed(small, f"{root}/{prefix}", inode)
                if listing.inode in ancestors and _is_loop(root, prefix):
                    message = f"{printable(f'{root}/{prefix[:-1]}')} is a symlink loop, and was left out."
                    warnings.warn(message, TexstoreWarning, stacklevel=2)
                    continue
                yield prefix, listing
                for name, inode_below in listing.folders:
                    if enter(prefix + name, listing):
                        below.add((f"{prefix}{name}/", inode_below, (*ancestors, listing.inode)))
        level = below


def _confirmed(listing: _Listing | None, folder: str, inode: int) -> _Listing:
    """The listing, if it is of this very folder and not of another machine's copy. Else a new one."""
    with suppress(OSError):
        # A link or a mount point has another inode than its parent says.
        if listing and (listing.inode == inode or listing.inode == os.stat(folder).st_ino):  # noqa: PTH116
            return listing
    return _list_folder(folder)


def _is_loop(root: str, prefix: str) -> bool:
    """Whether a folder is one of those above it. One machine must say: each numbers disks its own way."""

    def identity(path: str) -> object:
        status = os.stat(folder := f"{root}/{path}")  # noqa: PTH116
        return status.st_dev, status.st_ino or os.path.realpath(folder)

    return identity(prefix) in map(identity, ["", *_folders_of(prefix)[:-1]])


def _list_if_small(folder: str) -> _Listing | None:
    """None also if it cannot be listed, since this may be a machine that does not see it."""
    try:
        listing = _list_folder(folder, _SMALL_FOLDER)
    except InputError:
        return None
    return listing if len(listing.files) + len(listing.folders) < _SMALL_FOLDER else None


def _list_folder(folder: str, most: int | None = None) -> _Listing:
    try:
        listing = _Listing(os.stat(folder).st_ino, Sorted(), Sorted(), set())  # noqa: PTH116
        with os.scandir(folder) as entries:
            for entry in islice(filter(_is_listed, entries), most):
                if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry)):  # noqa: PTH112
                    listing.folders.add((entry.name, entry.inode()))
                else:
                    listing.files.add(entry.name)
                    if entry.name in _MARKERS:
                        listing.markers.add(entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {printable(folder)}: {error.strerror}.") from error
    return listing


def _is_listed(entry: os.DirEntry[str]) -> bool:
    """A pipe is not, since it would never end."""
    return entry.is_file(follow_symlinks=False) or entry.is_symlink() or entry.is_dir()


def _examine(path: str) -> About:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:  # a broken link is reported with the other files that cannot be read
        return _UNSEEN
    return stamp_of(status), status.st_size


def _objects(root: str) -> Iterator[_Object]:
    """One flat listing, arranged by folder: a request for each folder would be far slower."""
    from texstore.buckets import requests

    def arranged(listed: Iterable[tuple[str, str, int]]) -> Iterator[_Object]:
        objects, empty, namesakes, last = Sorted(_Object._make), set[str](), set[str](), ""
        for path, stamp, size in listed:
            name = path.rpartition("/")[2]
            prefix = path.removesuffix(name)
            objects.add((prefix, name not in _MARKERS, name, (stamp, size)))
            if empty and prefix != last:  # some tools mark a folder with an empty object of its name
                namesakes.update(empty.intersection(_folders_of(prefix)))
            if not size:
                empty.add(path)
            last = prefix
        yield from (file for file in objects if file.prefix + file.name not in namesakes)

    listed = ((found.path, found.etag, found.size) for found in requests.walk(f"{root}/"))
    return arranged(chain([*islice(listed, 1)], listed))


def _folders_of(prefix: str) -> list[str]:
    return [prefix[: slash.start()] for slash in re.finditer("/", prefix)]


def _walk_bucket(
    root: str, objects: Iterator[_Object], enter: Callable[[str], bool]
) -> Iterator[Folder | Entry]:
    marked: str | None = None

    def owner(file: _Object) -> tuple[str, bool]:
        """The outermost Zarr or store that holds it, or else its folder; and whether it is the latter."""
        nonlocal marked
        if marked is None or not file.prefix.startswith(marked):
            marked = None if file.is_plain else file.prefix
        return (file.prefix, True) if marked is None else (marked, False)

    for (prefix, is_plain), files in groupby(objects, owner):
        if not all(map(enter, _folders_of(prefix))):
            continue
        if is_plain:
            yield Folder(prefix, ((file.name, file.about) for file in files))
        else:
            yield from _bucket_zarr(root, prefix, files)


def _bucket_zarr(root: str, prefix: str, files: Iterable[_Object]) -> Iterator[Entry]:
    """Nothing, if the folder is a store."""
    entries = []
    for file in files:
        entries.append(Entry(file.prefix.removeprefix(prefix) + file.name, *file.about))
        if entries[-1].path == _STORE_MARKER:
            return
    entries.sort()
    markers = {entry.path for entry in entries if entry.path in _MARKERS}
    wells: dict[str, list[Entry]] = {well: [] for well in _wells(f"{root}/{prefix}", markers)}
    for entry in entries if wells else ():
        *folders, path = entry.path.split("/", 2)
        wells.get("/".join(folders), []).append(entry._replace(path=path))
    for well, inside in (wells or {"": entries}).items():
        yield _as_one(f"{prefix}{well}".removesuffix("/"), inside)


def resolved(source: str) -> str:
    return (
        source.rstrip("/") if is_s3(source) else Path(os.path.realpath(Path(source).expanduser())).as_posix()
    )
