"""The other files that an image depends on: side files such as `a.tif.msk`, and a mosaic's parts."""

from collections.abc import Sequence
from typing import NamedTuple

from blake3 import blake3

from texstore.inputs import formats
from texstore.inputs.files import File
from texstore.inputs.files.folders import file_entry, is_zarr, open_file, zarr_stamp
from texstore.inputs.formats import world_files

_PARTS_ENDINGS = tuple(f".{suffix}" for suffix in formats.SUFFIXES_WITH_PARTS)


class Accompanied(NamedTuple):
    """A file whose companions are known, so that opening it need not look for them."""

    location: str
    companions: tuple[str, ...]


class Banded(NamedTuple):
    """An image whose bands are separate files, each with its own companions."""

    location: str  # of its first band
    names: tuple[str, ...] = ()
    files: tuple[Accompanied | File, ...] = ()
    fault: str = ""  # why it cannot be read, as far as a listing tells

    @property
    def companions(self) -> tuple[str, ...]:
        return tuple(place for file in self.files for place in file.companions)

    @property
    def size(self) -> int:
        """The bytes of those of its files that are open."""
        return sum(file.size for file in self.files if isinstance(file, File))


def has_parts(location: str) -> bool:
    return location.lower().endswith(_PARTS_ENDINGS)


def side_files(location: str, is_part: bool = False) -> tuple[str, ...]:
    """For a file whose folder has not been listed. An empty side file says nothing.

    A mosaic places its parts itself, so their world files do not count.
    """
    found: dict[str, str] = {}  # a disk that ignores letter case has one file under each spelling
    worlds = [] if is_part else world_files.places_for(location)
    for place in [*(location + ending for ending in formats.SIDE_ENDINGS), *worlds]:
        if place.lower() not in found and (entry := file_entry(place)) and entry.size:
            found[place.lower()] = place
    return tuple(found.values())


def companions_of(file: File) -> tuple[str, ...]:
    """Its side files and its parts, and theirs in turn, each once."""
    found = dict.fromkeys([file.location, *side_files(file.location)])
    pending = list(formats.parts_of(file)) if has_parts(file.location) else []
    for part in pending:
        if part in found:
            continue
        found |= dict.fromkeys([part, *side_files(part, is_part=True)])
        if has_parts(part) and file_entry(part):
            with open_file(part) as inner:
                pending += formats.parts_of(inner)
    return tuple(found)[1:]


def stamp_with(own: str, companions: Sequence[str]) -> str:
    """A file's own stamp, then a plus and a digest of its companions'. "" if any is too fresh to trust."""
    return joined_stamp(own, [*map(_stamp_at, companions)]) if companions else own


def joined_stamp(own: str, others: Sequence[str]) -> str:
    """As `stamp_with`, where the companions' stamps are at hand."""
    if not others:
        return own
    return f"{own}+{blake3(ascii(others).encode()).hexdigest(16)}" if own and all(others) else ""


def banded_stamp(names: Sequence[str], stamps: Sequence[str]) -> str:
    """The names count too, since a bucket's file keeps its stamp under another name."""
    return joined_stamp(stamps[0].partition("+")[0], [*stamps, *names])


def _stamp_at(location: str) -> str:
    if entry := file_entry(location):
        return entry.stamp
    return zarr_stamp(location) if is_zarr(location) else "missing"
