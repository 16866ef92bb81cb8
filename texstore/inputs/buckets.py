"""Listing and reading source files on S3."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from obstore.exceptions import BaseError, PermissionDeniedError

from texstore.buckets import s3_bucket
from texstore.errors import InputError, TexstoreError
from texstore.inputs.files import HEAD_BYTES, File, Span


class BucketFile(File):
    def __init__(self, location: str) -> None:
        self.location = location
        about = bucket_object(location)
        if about is None:
            raise FileNotFoundError(errno.ENOENT, "No such object")
        self._etag, self.size = about
        self.head = self._fetch([(0, min(self.size, HEAD_BYTES))])[0] if self.size else b""

    def stamp(self) -> str:
        return self._etag

    def _fetch(self, spans: Sequence[Span]) -> list[bytes]:
        starts, lengths = zip(*spans, strict=True)
        with _reaching(self.location):
            bucket, key = s3_bucket(self.location)
            return [bytes(part) for part in bucket.get_ranges(key, starts=starts, lengths=lengths)]


def bucket_objects(url: str) -> Iterator[tuple[str, str, int]]:
    """The path below the prefix, the ETag and the size of each object."""
    with _reaching(url):
        bucket, key = s3_bucket(url)
        for batch in bucket.list(key or None, chunk_size=1000):
            for item in batch:
                if path := item["path"].removeprefix(key).lstrip("/"):
                    yield path, item["e_tag"] or "", item["size"]


def bucket_object(url: str) -> tuple[str, int] | None:
    """The ETag and the size of one object, if it exists."""
    with _reaching(url):
        bucket, key = s3_bucket(url)
        try:
            about = bucket.head(key) if key else None
        except FileNotFoundError:
            return None
    return (about["e_tag"] or "", about["size"]) if about else None


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    """An outage is no InputError, so that skipping bad files cannot skip sound ones."""
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        kind = InputError if isinstance(error, PermissionDeniedError | FileNotFoundError) else TexstoreError
        cause = str(error).partition("\n")[0]
        raise kind(f"Cannot read {url}: {cause}. Check the address and the AWS settings.") from error
