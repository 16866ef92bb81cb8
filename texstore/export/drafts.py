"""Writing users' outputs, on disk or on S3: they appear only once complete, and replace only folders that
we made."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from texstore.buckets import bucket_and_key, is_s3
from texstore.errors import TexstoreError, UsageError

Target = Path | str
"""A path on disk, or the URL of an object or a prefix."""
PAGE_SUFFIXES = (".html", ".htm")


def target_of(output: str | os.PathLike[str], suffixes: tuple[str, ...] = ()) -> Target:
    """With no `suffixes`, any name will do."""
    text = os.fspath(output)
    fits = not suffixes or suffix_of(text) in suffixes
    if is_s3(text):
        if fits and all(bucket_and_key(text.rstrip("/"))):
            return text.rstrip("/")
    elif text.startswith("s3:/"):
        raise UsageError(f"Cannot write {text}. Give an s3:// URL as text, since a Path drops a slash.")
    elif fits and "://" not in text:
        return Path(text).expanduser().resolve()
    ending = f"that ends in {' or '.join(suffixes)}" if suffixes else "of a file"
    raise UsageError(f"Cannot write {text}. Give a path or an s3:// URL {ending}.")


def suffix_of(target: str | os.PathLike[str]) -> str:
    return PurePath(target).suffix.lower()


def is_file(target: Target) -> bool:
    if isinstance(target, Path):
        return target.is_file()
    from texstore.inputs.files.buckets import bucket_object

    return bucket_object(target) is not None


def beside(target: Target, ending: str) -> Target:
    """The file whose name is the target's, and then this ending."""
    return target.with_name(target.name + ending) if isinstance(target, Path) else target + ending


def remove(target: Target) -> None:
    """A file, if there is one."""
    if isinstance(target, Path):
        target.unlink(missing_ok=True)
    elif is_file(target):
        from texstore.buckets import requests

        requests.delete(target)


def members(target: Target) -> list[str] | None:
    """The names in a folder, or None if there is no such folder."""
    if isinstance(target, Path):
        return [item.name for item in target.glob("*")] if target.is_dir() else None
    from texstore.buckets import requests

    folders, objects = requests.children(f"{target}/")
    return folders + objects or None


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A place to write a file or folder, which takes the target's name if the block ends well."""
    scratch = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        scratch.mkdir(parents=True)
        yield scratch / "new"
        if target.is_dir() and (scratch / "new").is_dir():  # a folder cannot be replaced in one step
            target.rename(scratch / "old")
        (scratch / "new").replace(target)
    except OSError as error:
        raise TexstoreError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def writing(target: Target) -> Iterator[Any]:
    """A binary file to write from start to end, which becomes the target if the block ends well."""
    if isinstance(target, Path):
        with replacing(target) as draft, draft.open("wb") as file:
            yield file
    else:
        from texstore.buckets.uploads import uploading

        with uploading(target) as upload:
            yield upload


def replacing_group(target: Target) -> AbstractContextManager[Target]:
    """As `replacing`, for a Zarr group."""
    if isinstance(target, Path):
        return replacing(target)
    from texstore.export import buckets

    return buckets.replacing_group(target)


def zarr_store(group: Target) -> Any:
    """What Zarr and xarray take to write a group."""
    if isinstance(group, Path):
        return group
    from texstore.export.buckets import WritableZarrBucket

    return WritableZarrBucket(group)


def zarr_attributes(group: Target) -> dict[str, Any]:
    """Those of a Zarr group; none if this is no such thing."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(_metadata(group)["attributes"])
    return {}


def consolidate(group: Target) -> None:
    """List a group's arrays in its own metadata, without which xarray warns whoever opens it.

    Zarr warns whenever it does this itself, and a warning cannot be silenced for one thread alone.
    """
    names = sorted(name for name in members(group) or () if name != "zarr.json" and name[0] != ".")
    arrays = {name: _metadata(_below(group, name)) for name in names}
    listed = {"consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays}}
    text = json.dumps(_metadata(group) | listed, indent=2)
    with writing(_below(group, "zarr.json")) as file:
        file.write(text.encode())


def _below(folder: Target, name: str) -> Target:
    return folder / name if isinstance(folder, Path) else f"{folder}/{name}"


def _metadata(node: Target) -> Any:
    if isinstance(node, Path):
        return json.loads((node / "zarr.json").read_bytes())
    from texstore.export.buckets import root_of

    return json.loads(root_of(node) or b"")
