"""The many spellings of one path."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from texstore.buckets import is_s3
from texstore.inputs.files import printable
from texstore.inputs.files.folders import resolved
from texstore.inputs.spills import chunks

PAGE = re.compile(r"#\d+$")
CELLS_AT_ONCE = 10_000


def tidied(paths: Iterable[str]) -> Iterator[str]:
    """Most paths are tidy as they are, which is quicker to tell of many together."""

    def tidied(some: list[str]) -> Iterable[str]:
        text = "\n".join([*some, ""])
        is_tidy = text.isascii() and not any(mark in text for mark in ("\\", "./", "//", "/\n"))
        return some if is_tidy else map(tidy, some)

    return chain.from_iterable(map(tidied, chunks(paths, CELLS_AT_ONCE)))


def tidy(path: str) -> str:
    path = unicodedata.normalize("NFC", printable(path)).replace("\\", "/")
    return posixpath.normpath(path) if "./" in path or "//" in path else path.rstrip("/")


def without_suffix(path: str) -> str:
    return posixpath.splitext(path)[0].casefold()


def ending_of(path: str, depth: int) -> str:
    return "/".join(path.rsplit("/", depth)[-depth:])


def folders_above(folder: str) -> list[str]:
    names = folder.split("/")
    return ["/".join(names[:depth]) for depth in range(len(names) - 1, 2 if is_s3(folder) else 0, -1)]


def folder_spellings(folder: str, path: str) -> list[str]:
    """What an image's location may call a folder: links are resolved down to a root, and no further."""
    whole = path if is_s3(path) or path.startswith(("/", "~/")) or Path(path).drive else f"{folder}/{path}"
    if is_s3(whole):
        return [f"s3://{posixpath.normpath(whole.removeprefix('s3://'))}"]
    names = whole.rstrip("/").split("/")
    spellings = (
        posixpath.normpath(posixpath.join(resolved("/".join([*names[:depth], ""])), *names[depth:]))
        for depth in range(len(names), 0, -1)
    )
    return list(dict.fromkeys(spelling.rstrip("/") for spelling in spellings))
