"""What one source means: a file, or a walk below a folder or along a glob."""

import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from texstore.buckets import is_s3
from texstore.errors import UsageError
from texstore.inputs.files import printable
from texstore.inputs.files.folders import Each, Entry, Folder, file_entry, resolved, walk

MASK_ENDING = re.compile(r"[-_. ]mask(?=\.[^./]*$)", re.IGNORECASE)
WILDCARD = re.compile(r"[*?\[]")


class Search(NamedTuple):
    """A walk below one root, which has begun."""

    root: str
    listed: Iterator[Folder | Entry]
    is_wanted: Callable[[str], bool]


def named_file(source: str) -> Entry | None:
    """The file that a source names by itself, with its whole path."""
    if not source:
        raise UsageError("A source is an empty text. Name a folder of images, a file or a glob.")
    folder, name = os.path.split(source)
    place = source if is_s3(source) else f"{resolved(folder).rstrip('/')}/{name}"
    entry = file_entry(place) if name else None
    return entry._replace(path=place) if entry else None


def in_folder(folder: str, excluded: set[str], each: Each, glob: Sequence[str] = ()) -> Search:
    root = resolved(folder).rstrip("/")

    def enter(path: str) -> bool:
        return f"{root}/{path}" not in excluded and _matches(path.split("/"), glob, partly=True)

    def is_wanted(path: str) -> bool:
        is_mask = root in excluded and MASK_ENDING.search(path)  # the masks lie among the images
        return (
            not is_mask and f"{root}/{path}" not in excluded and (not glob or _matches(path.split("/"), glob))
        )

    exists = is_s3(root) or os.path.isdir(f"{root}/")  # noqa: PTH112
    return Search(root, walk(root, enter, each) if exists else iter(()), is_wanted)


def in_glob(source: str, excluded: set[str], each: Each) -> Search:
    parts = (source if is_s3(source) else Path(source).expanduser().as_posix()).rstrip("/").split("/")
    fixed = 0
    # A folder that is really called `scans [1]` is no pattern.
    while fixed < len(parts) - 1 and (
        not WILDCARD.search(parts[fixed]) or Path("/".join(parts[: fixed + 1])).is_dir()
    ):
        fixed += 1
    return in_folder("/".join([*parts[:fixed], ""]) or ".", excluded, each, parts[fixed:])


def _matches(path: Sequence[str], glob: Sequence[str], partly: bool = False) -> bool:
    """Whether a path is at or below a match; with `partly`, also whether it is on the way to one."""
    if not glob or not path:
        return not glob or partly
    if glob[0] == "**":
        return partly or any(_matches(path[skip:], glob[1:]) for skip in range(len(path) + 1))
    return fnmatchcase(path[0], glob[0]) and _matches(path[1:], glob[1:], partly)


def why_nothing(source: str) -> str:
    name = printable(source)
    try:
        if not is_s3(source):
            Path(source).expanduser().stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            return f"{name} is a symlink loop. Point the link at a folder of images."
        if error.errno != errno.ENOENT:
            return f"Cannot read {name}: {error.strerror}."
        if WILDCARD.search(source):
            return f"No image matches {name}. Check the pattern."
        return f"{name} does not exist. Check the path."
    return f"No images were found in {name}. Give a folder of PNG, JPEG, TIFF or other image files."
