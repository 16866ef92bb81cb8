"""Hashing a file along with its headers, and reading it later only as it was hashed."""

from typing import Any, NamedTuple

from blake3 import blake3

from texstore.errors import InputError
from texstore.inputs.files import File, printable
from texstore.inputs.files.base import CHANGED, MemoryFile
from texstore.inputs.images import Page
from texstore.inputs.pixels.conversion import Reading
from texstore.inputs.reader.band_stacks import as_bands, stacked_pages, with_mask
from texstore.inputs.reader.companions import Accompanied, Banded, banded_stamp
from texstore.inputs.reader.crops import require_brightfield_images
from texstore.inputs.reader.opened import Opened, Settled, Wanted
from texstore.inputs.reader.pages import pages_of, with_mask_blocks

MOST_BYTES_HELD = 32 << 20
"""A file up to this size is decoded from memory, from bytes that were hashed there."""

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"


class Hashed(NamedTuple):
    """A file as it was when it was hashed."""

    location: str
    stamp: str
    digest: bytes | None
    """None if it is too large to hash again with each read, or has companions. Its stamp is then checked."""
    companions: tuple[str, ...] = ()
    held: MemoryFile | Banded | None = None
    """The bytes of that digest, for as long as someone keeps them."""
    bands: tuple["Hashed", ...] = ()
    """Each of its files, if it is `Banded`."""


class Survey(NamedTuple):
    digest: bytes  # of the bytes of the file, its mask and their companions
    bare_digest: bytes  # the same without the companions
    unchanged_since: int  # the oldest revision of the reading that gives the same pixels as today's
    pages: tuple[Page, ...]
    image: Hashed
    mask: Hashed | None


def survey(
    source: str | Accompanied | Banded, reading: Reading, mask: str | Accompanied | None = None
) -> Survey:
    """Hash a file and read its headers. Only `tissue` has it decode anything: a few small crops."""
    if isinstance(source, Banded):
        return _survey_bands(source, reading, mask)
    with Settled(source) as opened:
        image, hashed_mask = _hold(opened), None
        images = opened.images()
        pages = pages_of(images, reading)
        if reading.tissue:
            require_brightfield_images(images)
        digest = image.digest or opened.feed(blake3()).digest()
        is_plain = opened.starts_with(_PNG, _JPEG)
        companions = [opened.companions_digest(), b""]
        if mask is not None:
            with Settled(mask) as marks:
                hashed_mask = _hold(marks)
                pages = with_mask_blocks(pages, images[0], marks.images(), opened.location)
                digest = marks.feed(blake3(digest, derive_key_context="texstore image and mask")).digest()
                is_plain &= marks.starts_with(_PNG)
                companions[1] = marks.companions_digest()
    if not any(companions):
        return Survey(digest[:16], digest[:16], 1 if is_plain else 2, pages, image, hashed_mask)
    whole = blake3(b"\0".join([digest, *companions]), derive_key_context="texstore image and companions")
    return Survey(whole.digest(16), digest[:16], 2, pages, image, hashed_mask)


def hash_file(source: Accompanied) -> tuple[Hashed, bytes]:
    """Any file as it is now, and a digest of its bytes and its companions'."""
    with Settled(source) as opened:
        hashed = _hold(opened)
        return hashed, (hashed.digest or opened.feed(blake3()).digest()) + opened.companions_digest()


def reopen(hashed: Hashed) -> Any:
    """What to `read`: the very bytes that were hashed, or the place of a file that is not held in memory."""
    if hashed.held:
        return hashed.held
    if hashed.bands:
        return Banded(hashed.location, files=tuple(map(reopen, hashed.bands)))
    source = Accompanied(hashed.location, hashed.companions)
    if hashed.digest is None:
        return source
    with Wanted(source) as opened:
        if not opened.file or opened.file.size > MOST_BYTES_HELD:
            raise InputError(CHANGED)
        if (held := MemoryFile(opened.file)).digest != hashed.digest:
            raise InputError(CHANGED)
        return held


def require_unchanged(hashed: Hashed) -> None:
    """A stamp never comes back, so a file that still has it is the one that was hashed."""
    for file in hashed.bands or [hashed]:
        with Opened(Accompanied(file.location, file.companions)) as opened:
            if opened.stamp() != file.stamp:
                raise InputError(CHANGED)


def _hold(opened: Opened) -> Hashed:
    """Take a small file into memory, so that its header and its digest are of the same bytes."""
    file, stamp = opened.file, opened.stamp()
    if file and file.size <= MOST_BYTES_HELD and not file.companions:
        with file:
            opened.file = held = MemoryFile(file)
        return Hashed(opened.location, stamp, held.digest, held=held)
    if not stamp:
        raise InputError(CHANGED)
    return Hashed(opened.location, stamp, None, file.companions if file else ())


def _survey_bands(source: Banded, reading: Reading, mask: str | Accompanied | None) -> Survey:
    """The mask goes with the first band. The bands are held in memory all together, or not at all."""
    surveys, room = list[Survey](), MOST_BYTES_HELD
    for file, own_mask in with_mask(source, mask):
        surveys.append(own := survey(file, as_bands(reading), own_mask))
        room -= own.image.held.size if own.image.held else room + 1
        if room < 0:
            surveys[-1] = own._replace(image=own.image._replace(held=None))
    pages, files = stacked_pages(source, [own.pages for own in surveys]), [own.image for own in surveys]
    digest, bare_digest = (
        blake3(b"".join(digests), derive_key_context="texstore bands").digest(16)
        for digests in zip(*((own.digest, own.bare_digest) for own in surveys), strict=True)
    )
    stamp = banded_stamp(source.names, [file.stamp for file in files])
    if room >= 0:
        held = source._replace(files=tuple(file.held for file in files if isinstance(file.held, File)))
        bands = tuple(file._replace(held=None) for file in files)
        image = Hashed(source.location, stamp, digest, held=held, bands=bands)
    elif stamp:
        bands = tuple(file._replace(digest=None, held=None) for file in files)
        image = Hashed(source.location, stamp, None, bands=bands)
    else:
        raise InputError(f"Cannot read {printable(source.location)} with its other bands: {CHANGED}")
    unchanged_since = max(own.unchanged_since for own in surveys)
    return Survey(digest, bare_digest, unchanged_since, pages, image, surveys[0].mask)
