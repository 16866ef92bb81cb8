"""The requests that texstore makes of S3. Each raises BucketError when S3 fails, and never guesses.

None is a HEAD, whose reply has no body to tell a missing object from a missing bucket, or a forbidden
one from a wrong clock. A GET of one byte does the same work.
"""

import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from texstore.buckets import bucket_and_key
from texstore.buckets.failures import ConflictError, ForeignReplyError, code_of, status_of
from texstore.buckets.retries import persistently
from texstore.errors import BucketError

WRITER = "writer"  # the metadata that tells which call wrote an object
_FIRST_BYTE = slice(0, 1)


class Download(NamedTuple):
    data: bytes
    etag: str
    size: int  # of the whole object
    writer: str | None


class Listed(NamedTuple):
    path: str  # the key, less the prefix
    etag: str
    size: int
    modified: float


class ForbiddenError(BucketError):
    """This one object may not be read, although the bucket and the credentials are sound."""


def get(url: str, part: slice | None = None, etag: str = "") -> Download | None:
    """An object or a part of it. None if there is no such object, or none with the ETag given.

    A part is `slice(start, stop)`, `slice(start, None)` or `slice(-count, None)`.
    """

    def attempt(client: Any) -> Download | str | None:
        try:
            return _download(client, url, part, etag)
        except ClientError as error:
            if code_of(error) not in ("AccessDenied", "InvalidObjectState"):
                raise
            # Credentials that were revoked are denied everything, and that is no fault of one object.
            bucket, key = bucket_and_key(url)
            first = client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1).get("Contents", [])
            return code_of(error) if first and first[0]["Key"] == key else None

    found = persistently("read", url, attempt)
    if isinstance(found, str):
        raise ForbiddenError(
            f"Cannot read {url}: S3 answered 403 {found}. Check its access and storage class."
        )
    return found


def peek(url: str) -> Download | None:
    """What is known of an object, without downloading it."""
    return get(url, _FIRST_BYTE)


def create(url: str, data: bytes) -> bool:
    """Write an object unless its key is taken. True if this call wrote it, even where a reply was lost."""
    bucket, key = bucket_and_key(url)
    writer = uuid.uuid4().hex
    upload = {"Body": data, "ContentLength": len(data), "Metadata": {WRITER: writer}}

    def attempt(client: Any) -> bool:
        try:
            client.put_object(Bucket=bucket, Key=key, IfNoneMatch="*", **upload)
        except ClientError as error:
            if status_of(error) not in (409, 412):
                raise
        else:
            return True
        # S3 also says "conflict" while a rival's upload is under way, and that may yet fail.
        # What is in the place of an empty object is empty too, as a rule, and has no first byte to ask for.
        if (present := _download(client, url, _FIRST_BYTE if data else None)) is None:
            raise ConflictError
        return present.writer == writer

    return persistently("write", url, attempt)


def delete(url: str) -> None:
    bucket, key = bucket_and_key(url)

    def attempt(client: Any) -> None:
        try:
            client.delete_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if code_of(error) != "NoSuchKey":
                raise

    persistently("delete", url, attempt)


def walk(folder: str) -> Iterator[Listed]:
    """The objects below a URL that ends in a slash, without the markers that stand for folders."""
    for page in _pages(folder):
        yield from _objects(page, folder)


def children(folder: str) -> tuple[list[str], list[str]]:
    """The names of the folders and of the objects directly below a URL that ends in a slash."""
    start = len(bucket_and_key(folder)[1])
    folders, objects = list[str](), list[str]()
    for page in _pages(folder, Delimiter="/"):
        folders += [item["Prefix"][start:-1] for item in page.get("CommonPrefixes", [])]
        objects += [item.path for item in _objects(page, folder)]
    return folders, objects


def is_plain(path: str) -> bool:
    """Whether a disk could hold this path as it is written."""
    return {"", ".", ".."}.isdisjoint(path.split("/"))


def _download(client: Any, url: str, part: slice | None, etag: str = "") -> Download | None:
    bucket, key = bucket_and_key(url)
    conditions = ({"Range": _range(part)} if part else {}) | ({"IfMatch": etag} if etag else {})
    try:
        reply = client.get_object(Bucket=bucket, Key=key, **conditions)
    except ClientError as error:
        if code_of(error) == "NoSuchKey" or status_of(error) == 412:
            return None
        if not part or status_of(error) != 416:
            raise
        whole = _download(client, url, None, etag)  # an empty object has no first byte
        return whole and whole._replace(data=whole.data[part])
    with reply["Body"]:
        if etag and reply.get("ETag", etag) != etag:  # a server may ignore If-Match
            return None
        data = reply["Body"].read()
    if "ContentRange" in reply:
        size = int(reply["ContentRange"].rpartition("/")[2])
    else:
        size, data = len(data), data[part or slice(None)]
    metadata = {name.lower(): value for name, value in reply.get("Metadata", {}).items()}
    return Download(data, reply.get("ETag", ""), size, metadata.get(WRITER))


def _range(part: slice) -> str:
    if part.start < 0:
        return f"bytes={part.start}"
    return f"bytes={part.start}-{'' if part.stop is None else part.stop - 1}"


def _pages(folder: str, **options: str) -> Iterator[dict[str, Any]]:
    bucket, prefix = bucket_and_key(folder)

    def attempt(client: Any, **options: str) -> dict[str, Any]:
        page: dict[str, Any] = client.list_objects_v2(Bucket=bucket, Prefix=prefix, **options)
        if "IsTruncated" not in page:
            raise ForeignReplyError
        return page

    while True:
        yield (page := persistently("list", folder, partial(attempt, **options)))
        if not page["IsTruncated"]:
            return
        options["ContinuationToken"] = page["NextContinuationToken"]


def _objects(page: dict[str, Any], folder: str) -> Iterator[Listed]:
    start = len(bucket_and_key(folder)[1])
    for item in page.get("Contents", []):
        if not item["Key"].endswith(("/", "_$folder$")):  # the second is Hadoop's
            yield Listed(
                item["Key"][start:], item.get("ETag", ""), item["Size"], item["LastModified"].timestamp()
            )
