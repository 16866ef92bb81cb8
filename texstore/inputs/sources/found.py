"""An image that a source names or holds, and long lists of them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from texstore.inputs.reader.companions import Accompanied, Banded
from texstore.inputs.spills import Numbered, Sorted


class Found(NamedTuple):
    """An image file, or a Zarr folder."""

    location: str  # absolute, or an s3:// URL. Links are resolved down to `root`, and no further
    relative: str  # to `root`, with forward slashes; always valid text
    root: str  # the folder given; for files, the nearest that holds them all; for a glob, its fixed start
    stamp: str  # changes when the file or a companion may have; "" if it is too fresh to trust
    size: int  # in bytes
    companions: tuple[str, ...] = ()  # the locations of its side files and its parts
    bands: Banded | None = None  # if it is several files. No file lies at its `location` then
    mentions: tuple[int, ...] = ()  # the positions of the sources that name or hold it

    @property
    def source(self) -> Accompanied | Banded:
        """What to survey."""
        return self.bands or Accompanied(self.location, self.companions)


def sorted_images(found: Iterable[Found]) -> Sorted[Found]:
    """By relative path."""
    images = Sorted(from_record)
    for image in found:
        images.add(as_record(image))
    return images


def numbered(images: Iterable[Found]) -> Sequence[Found]:
    return Numbered(images, Found._make)


def as_record(image: Found) -> tuple[Any, ...]:
    """A plain tuple, which sorts by relative path and is quick to write."""
    return image.relative, image.location, *image[2:]


def from_record(record: tuple[Any, ...]) -> Found:
    return Found(record[1], record[0], *record[2:])
