"""Pairing images with the files that hold their masks or their outlines."""

import os
import posixpath
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby, islice, repeat
from operator import attrgetter
from typing import NamedTuple

from texstore.errors import InputError, listing
from texstore.inputs.files.folders import Each, file_entry, in_turn, is_zarr
from texstore.inputs.sources.discovery import discover_sorted
from texstore.inputs.sources.found import Found, numbered
from texstore.inputs.sources.searches import MASK_ENDING
from texstore.inputs.spills import NONE, Index, Sorted


class Partners(NamedTuple):
    """A kind of file of which each image may have one."""

    noun: str  # in the plural
    ending: re.Pattern[str]  # what its name may add to its image's
    suffixes: frozenset[str] = frozenset()  # besides those of images


def find_masks(
    found: Sorted[Found] | Sequence[Found], masks: str | os.PathLike[str], each: Each = in_turn
) -> Iterator[Found | None]:
    """Each image's mask, or None. `masks` is a folder that mirrors the images', or one file for them all.

    A mask has its image's relative path, with any suffix and perhaps `_mask` before it. In a flat folder of
    masks, the name alone will do when no other image has it. The images are sorted by relative path, and all
    are paired before this returns.
    """
    return find_partners(found, masks, Partners("masks", MASK_ENDING), each)


def find_partners(
    found: Sorted[Found] | Sequence[Found], location: str | os.PathLike[str], kind: Partners, each: Each
) -> Iterator[Found | None]:
    """As `find_masks`, for any kind of file."""
    location = os.path.expanduser(location)  # noqa: PTH111
    candidates = numbered(discover_sorted([location], each=each, suffixes=kind.suffixes))
    if len(candidates) == 1 and is_one_file(location):
        return repeat(candidates[0], len(found))
    by_stem = Index(
        candidates, lambda mask: {_stem(mask.relative), _stem(kind.ending.sub("", mask.relative))}
    )
    by_name = cache(lambda: Index(numbered(found), lambda image: [_stem(posixpath.basename(image.relative))]))

    def is_unique(name: str) -> bool:
        return len([*islice(by_name().find(name), 2)]) == 1

    chosen = array("i")
    for _, group in groupby(found, attrgetter("relative")):
        namesakes = list(group)
        chosen.extend(_choose(image, len(namesakes) == 1, by_stem, is_unique, kind) for image in namesakes)
    return (None if number == NONE else candidates[number] for number in chosen)


def is_one_file(location: str) -> bool:
    """Whether it serves every image, where a folder has a file for each."""
    location = os.path.expanduser(location)  # noqa: PTH111
    return bool(file_entry(location) or is_zarr(location.rstrip("/")))


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0]


def _choose(
    image: Found, has_own_path: bool, by_stem: Index[Found], is_unique: Callable[[str], bool], kind: Partners
) -> int:
    """The position of an image's partner."""

    def keys() -> Iterator[str]:
        stem = _stem(image.relative)
        # Where two folders both hold `ok/001.png`, only `monday/ok/001.png` says whose mask it is.
        if has_own_path:
            yield from (stem, image.relative)
        yield f"{posixpath.basename(image.root)}/{stem}"
        if any(by_stem.find(name := posixpath.basename(stem))) and is_unique(name):
            yield name

    for key in keys():
        options = [(at, mask.relative) for at, mask in by_stem.find(key) if mask.location != image.location]
        options = [(at, path) for at, path in options if path == image.relative] or options
        if len(options) > 1:
            choices = listing(path for _, path in options)
            raise InputError(f"{image.relative} has several {kind.noun}: {choices}. Keep one.")
        if options:
            return options[0][0]
    return NONE
