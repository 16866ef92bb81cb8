"""Asking S3 what it holds."""

from collections.abc import Iterator
from contextlib import contextmanager

from obstore.exceptions import BaseError

from ..buckets import s3_bucket
from ..errors import InputError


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
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot list {url}: {cause}. Check the address and the AWS settings.") from error
