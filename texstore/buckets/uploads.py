"""Writing users' outputs to S3. Unlike a store's files, they replace what has their key."""

import io
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from botocore.exceptions import ClientError

from texstore.buckets import bucket_and_key, requests
from texstore.buckets.failures import code_of
from texstore.buckets.retries import persistently
from texstore.errors import BucketError

_PART_BYTES = 8 << 20
_PARTS_OF_A_SIZE = 250  # then they grow, so that S3's 10,000 parts hold over a terabyte


def put(url: str, data: bytes) -> None:
    _ask("put_object", url, Body=data, ContentLength=len(data))


def copy(source: str, url: str) -> None:
    """On the server, so that no byte travels."""
    _ask("copy_object", url, CopySource=_address(source))


@contextmanager
def uploading(url: str) -> Iterator[io.RawIOBase]:
    """A file to write from start to end. It holds one part in memory, and appears if the block ends well."""
    with _Upload(url) as upload:
        try:
            yield upload
            upload.complete()
        except BaseException:
            upload.abort()
            raise


class _Upload(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self._url, self._writer = url, uuid.uuid4().hex
        self._id, self._unsent = "", bytearray()
        self._parts: list[dict[str, Any]] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            room = _PART_BYTES * (1 + len(self._parts) // _PARTS_OF_A_SIZE) - len(self._unsent)
            self._unsent += rest[:room]
            if len(rest) >= room:
                self._send_part()
            rest = rest[room:]
        return len(whole)

    def complete(self) -> None:
        if not self._id:
            put(self._url, bytes(self._unsent))
            return
        if self._unsent:
            self._send_part()
        persistently("write", self._url, self._join_parts)

    def abort(self) -> None:
        if self._id:
            with suppress(BucketError):  # the first fault is the one to report
                _ask("abort_multipart_upload", self._url, UploadId=self._id)

    def _send_part(self) -> None:
        if not self._id:
            self._id = _ask("create_multipart_upload", self._url, Metadata={requests.WRITER: self._writer})[
                "UploadId"
            ]
        part, data = {"PartNumber": len(self._parts) + 1}, bytes(self._unsent)
        self._unsent.clear()
        reply = _ask("upload_part", self._url, UploadId=self._id, Body=data, ContentLength=len(data), **part)
        self._parts.append(part | {"ETag": reply["ETag"]})

    def _join_parts(self, client: Any) -> None:
        parts = {"UploadId": self._id, "MultipartUpload": {"Parts": self._parts}}
        try:
            client.complete_multipart_upload(**_address(self._url), **parts)
        except ClientError as error:  # an earlier try may have worked, and its reply been lost
            found = requests.peek(self._url) if code_of(error) == "NoSuchUpload" else None
            if not found or found.writer != self._writer:
                raise


def _ask(operation: str, url: str, **fields: Any) -> Any:
    return persistently("write", url, lambda client: getattr(client, operation)(**_address(url), **fields))


def _address(url: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_key(url), strict=True))
