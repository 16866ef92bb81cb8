"""JSON and arrays in one sealed ZIP file, on disk or on S3. `numpy.load` reads it too."""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from texstore.buckets import is_s3
from texstore.errors import InputError, UsageError
from texstore.export import drafts
from texstore.inputs.files import File
from texstore.inputs.files.folders import open_file
from texstore.storage.documents import DIGEST_DIGITS, Json, digest

_DOCUMENT = "model.json"  # the first member
_NAME_OFFSET = 30  # of the first member's name, in any ZIP file
_MARK = b"texstore model, blake3:"  # the archive's comment is this, and the digest of all bytes up to here
_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class Archive(NamedTuple):
    document: Json
    arrays: dict[str, np.ndarray]


def model_target(path: str | os.PathLike[str]) -> drafts.Target:
    """Where a model would go. It may have any name, so a slip of the hand must not replace another file."""
    target = drafts.target_of(path)
    is_taken = drafts.members(target) is not None
    if not is_taken and drafts.suffix_of(target) != ".model" and drafts.is_file(target):
        head = _read(str(target), only_head=True)
        is_taken = bool(head) and not _starts_like_a_model(head)
    if is_taken:
        raise UsageError(f"{target} exists and is not a model file. Choose another output, or remove it.")
    return target


def write_archive(archive: Archive, target: drafts.Target) -> None:
    """Members have no dates, so one model always gives the same bytes."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as members:
        members.comment = _MARK + bytes(DIGEST_DIGITS)
        members.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(archive.document), zipfile.ZIP_DEFLATED)
        for name, array in archive.arrays.items():
            with members.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=array.nbytes > 2**30) as file:
                np.save(file, array, allow_pickle=False)
    data = packed.getbuffer()
    data[-DIGEST_DIGITS:] = digest(data[:-DIGEST_DIGITS]).encode()
    with drafts.writing(target) as file:
        file.write(data)
        if isinstance(target, Path):  # or a power cut could leave neither the old model nor the new
            file.flush()
            os.fsync(file.fileno())


def read_archive(location: str) -> Archive:
    data = _read(location)
    _require_whole(location, data)
    with np.load(io.BytesIO(data), allow_pickle=False) as members:
        arrays = {name: members[name] for name in members.files}
    return Archive(json.loads(arrays.pop(_DOCUMENT)), arrays)


def checksum_of(location: str) -> bytes:
    """The digest of its content that a model file ends with. The rest is not fetched."""
    with _opened(location) as file:
        return file.read(max(file.size - DIGEST_DIGITS, 0), min(file.size, DIGEST_DIGITS))


def _read(location: str, only_head: bool = False) -> bytes:
    """Of a file that is no model, which may be a huge one, only the first bytes."""
    with _opened(location) as file:
        return file.head if only_head or not _starts_like_a_model(file.head) else file.whole()


@contextmanager
def _opened(location: str) -> Iterator[File]:
    if not is_s3(location) and ("://" in location or location.startswith("s3:/")):
        raise UsageError(f"Cannot read the model {location}. Give a path, or an s3:// URL as text.")
    try:
        with open_file(location if is_s3(location) else str(Path(location).expanduser())) as file:
            yield file
    except (OSError, InputError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Cannot read the model {location}: {cause}.") from error


def _starts_like_a_model(data: bytes) -> bool:
    return data.startswith(b"PK") and data.startswith(_DOCUMENT.encode(), _NAME_OFFSET)


def _require_whole(location: str, data: bytes) -> None:
    if data.startswith(_PICKLE_STARTS):
        raise InputError(
            f"{location} is a pickle and no model file. A pickle can run code, so it is never loaded. "
            "Write the model with Model.save or `texstore train`."
        )
    if len(data) < _NAME_OFFSET + len(_DOCUMENT) and b"PK".startswith(data[:2]):
        fault = f"is cut short, at {len(data)} bytes"
    elif not _starts_like_a_model(data):
        raise InputError(
            f"{location} is not a model file, or its first bytes are damaged. Model.save and "
            "`texstore train` write one."
        )
    elif not data.endswith(_MARK, 0, -DIGEST_DIGITS):
        fault = f"is cut short or altered: its {len(data):,} bytes do not end with their checksum"
    elif digest(memoryview(data)[:-DIGEST_DIGITS]).encode() != data[-DIGEST_DIGITS:]:
        fault = "is altered or damaged: it does not match its checksum"
    else:
        return
    raise InputError(f"The model file {location} {fault}. Copy it again, or save the model anew.")
