"""Pairing each image with its mask file."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from texstore.errors import InputError, listing
from texstore.inputs.discovery import MASK_ENDING, Found, discover
from texstore.inputs.walking import file_entry, is_zarr


def find_masks(found: Sequence[Found], masks: str | os.PathLike[str]) -> list[Found | None]:
    """Each image's mask, or None. `masks` is a folder that mirrors the images', or one file for them all.

    A mask has its image's relative path, with any suffix and perhaps `_mask` before it. In a flat folder of
    masks, the name alone will do when no other image has it.
    """
    masks = os.path.expanduser(masks)  # noqa: PTH111
    candidates = discover([masks])
    if len(candidates) == 1 and (file_entry(masks) or is_zarr(masks.rstrip("/"))):
        return [candidates[0]] * len(found)
    by_stem = defaultdict(list)
    for mask in candidates:
        for stem in {_stem(mask.relative), _stem(MASK_ENDING.sub("", mask.relative))}:
            by_stem[stem].append(mask)
    paths = Counter(image.relative for image in found)
    names = Counter(_stem(posixpath.basename(image.relative)) for image in found)
    return [_choose(image, by_stem, paths, names) for image in found]


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0]


def _choose(
    image: Found, by_stem: dict[str, list[Found]], paths: Counter[str], names: Counter[str]
) -> Found | None:
    stem = _stem(image.relative)
    name = posixpath.basename(stem)
    # Where two folders both hold `ok/001.png`, only `monday/ok/001.png` says whose mask it is.
    keys = [stem, image.relative] if paths[image.relative] == 1 else []
    keys += [f"{posixpath.basename(image.root)}/{stem}", *([name] if names[name] == 1 else [])]
    for key in keys:
        options = [mask for mask in by_stem.get(key, ()) if mask.location != image.location]
        options = [mask for mask in options if mask.relative == image.relative] or options
        if len(options) > 1:
            choices = listing(mask.relative for mask in options)
            raise InputError(f"{image.relative} has several masks: {choices}. Keep one.")
        if options:
            return options[0]
    return None
