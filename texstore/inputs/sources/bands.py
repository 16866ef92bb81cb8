"""Finding the files that are the bands of one image: those whose paths differ only in a pattern's match."""

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from texstore.errors import InputError, UsageError, listing
from texstore.inputs.files import printable
from texstore.inputs.files.folders import resolved
from texstore.inputs.ordering import natural_key
from texstore.inputs.pixels.conversion import Reading
from texstore.inputs.reader.companions import Accompanied, Banded, banded_stamp
from texstore.inputs.reader.pages import read_pages
from texstore.inputs.sources.discovery import discover_sorted
from texstore.inputs.sources.found import Found, sorted_images
from texstore.inputs.spills import Sorted

_SEPARATORS = re.compile(r"[\W_]+")


def band_pattern(text: Any) -> re.Pattern[str]:
    try:
        if isinstance(text, str) and text:
            return re.compile(text)
        cause = "it is not text" if text else "it is empty"
    except re.error as error:
        cause = str(error)
    raise UsageError(f"`bands=` must be a regular expression, such as -ch\\d, and not {text!r}: {cause}.")


def group_bands(files: Iterable[Found], pattern: str, known: Sequence[str] = ()) -> Sorted[Found]:
    """An image for each set of files, sorted by its name. One whose files do not fit has a `fault`.

    Every image must have the bands whose names are `known`; without any, each band that some image has.
    """
    compiled, records = band_pattern(pattern), Sorted[tuple[str, str, str, Found]]()
    examples: dict[str, str] = {}  # who has each band
    unfit = Sorted[Found]()
    for file in files:
        try:
            root, relative, band = _split(file, compiled)
        except InputError as error:
            unfit.add(file._replace(stamp="", bands=Banded(file.location, fault=str(error))))
        else:
            records.add((relative, root, band, file))
            examples.setdefault(band, f"as {file.relative} is")
    if known:
        examples = {name.partition(".")[0]: "which the data set has" for name in known}
    images = (
        _image(root, relative, [record[2:] for record in group], examples)
        for (relative, root), group in groupby(records, itemgetter(0, 1))
    )
    return sorted_images(image for some in (images, unfit) for image in some)


def are_stacks(files: Iterable[Found], known: Sequence[str]) -> bool:
    """Whether these have their bands together, though each of the `known` bands came from a file of its own.

    The first that can be read tells.
    """
    most = max(Counter(name.partition(".")[0] for name in known).values(), default=1)
    for file in files:
        with suppress(InputError):
            return read_pages(file.source, Reading("keep"))[0].channels > most
    return False


def pattern_for(path: str | os.PathLike[str], pattern: str | None, known: Sequence[str]) -> str | None:
    """The pattern that joined the `known` bands, unless this image needs no joining."""
    return None if not pattern or are_stacks(discover_sorted([path]), known) else pattern


def bands_beside(path: str, pattern: str) -> Banded:
    """The image of which this file is one band."""
    folder, name = posixpath.split(path)
    compiled, location = band_pattern(pattern), f"{resolved(folder)}/{name}"
    if not (matches := [match for match in compiled.finditer(location) if _band_name(match)]):
        raise InputError(_unmatched(printable(path), compiled))
    # What differs lies between the first and the last letter or digit of a match.
    own = [match for match in matches if _band_name(match) == _band_name(matches[-1])]
    wild, end = "", 0
    for match in own:
        letters = [at for at in range(*match.span()) if location[at].isalnum()]
        wild, end = f"{wild}{glob.escape(location[end : letters[0]])}*", letters[-1] + 1
    for image in group_bands(discover_sorted([wild + glob.escape(location[end:])]), pattern):
        if image.bands and location in (file.location for file in image.bands.files):
            return image.bands
    raise InputError(f"Cannot find {printable(path)} and its other bands. Check the path.")


def only_image(path: str | os.PathLike[str], pattern: str) -> Banded:
    """The image of which a file is a band, or whose bands are all that a folder holds."""
    files = iter(discover_sorted([path]))
    image = bands_beside(next(files).location, pattern)
    own = {file.location for file in image.files}
    if other := next((file for file in files if file.location not in own), None):
        raise UsageError(
            f"{os.fspath(path)} holds more than the bands of one image, such as {other.relative}. Name the "
            "file of one band."
        )
    return image


def images_below(folder: str, pattern: str) -> set[str]:
    """The locations of the images of which a folder holds any band."""
    try:
        return {image.location for image in group_bands(discover_sorted([folder]), pattern)}
    except InputError:  # it is gone, or holds no image
        return set()


def _split(file: Found, pattern: re.Pattern[str]) -> tuple[str, str, str]:
    """The root and the relative path of a file's image, and the name of its band."""
    root, relative = file.root, file.relative
    above, _, folder = root.rpartition("/")
    if not any(map(_band_name, pattern.finditer(relative))):  # each band's folder may be a source
        root, relative = above or "/", f"{printable(folder)}/{relative}"
    names = list(dict.fromkeys(filter(None, map(_band_name, pattern.finditer(relative)))))
    if not names:
        raise InputError(_unmatched(file.relative, pattern))
    if len(names) > 1:
        raise InputError(
            f"`bands={pattern.pattern!r}` finds {listing(names)} in {relative}, which can be only one band. "
            "Make the pattern match less."
        )
    *folders, name = pattern.sub("", relative).split("/")
    folders = [folder for folder in folders if folder]
    if not name.rpartition(".")[0] and name.startswith("."):  # `scene/B2.tif` is a band of `scene.tif`
        if not folders:
            root, folders = above or "/", [printable(folder)]
        name = folders.pop() + name
    return root, "/".join([*folders, name]), names[0]


def _band_name(match: re.Match[str]) -> str:
    return _SEPARATORS.sub("_", match[0]).strip("_")


def _unmatched(name: str, pattern: re.Pattern[str]) -> str:
    return f"{name} is no band: `bands={pattern.pattern!r}` does not match it. Leave it out of the sources."


def _image(root: str, relative: str, bands: list[Any], expected: dict[str, str]) -> Found:
    names, files = zip(*sorted(bands, key=lambda band: natural_key(band[0])), strict=True)
    fault = _fault(relative, names, files, expected)
    sources = tuple(Accompanied(file.location, file.companions) for file in files)
    return Found(
        f"{root.rstrip('/')}/{relative}",
        relative,
        root,
        "" if fault else banded_stamp(names, [file.stamp for file in files]),
        sum(file.size for file in files),
        bands=Banded(files[0].location, names, sources, fault),
        mentions=min(file.mentions for file in files),
    )


def _fault(image: str, names: Sequence[str], files: Sequence[Found], expected: dict[str, str]) -> str:
    paths = [file.relative for file in files]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        twins = [path for path, own in zip(paths, names, strict=True) if own == name]
        return f"{image} has the band {name} more than once: {listing(twins)}. Keep one."
    own, wanted = ({name.casefold() for name in each} for each in (names, expected))
    for name, path in zip(names, paths, strict=True):
        if name.casefold() not in wanted:
            return (
                f"{path} is the band {name}, and the data set's bands are {listing(expected, 20)}. "
                "Leave it out, or ingest into another data set."
            )
    if missing := next((name for name in expected if name.casefold() not in own), None):
        return (
            f"{image} has only {listing(paths)}, and no file that is the band {missing}, "
            f"{expected[missing]}. Add it, or leave the image out."
        )
    return ""
