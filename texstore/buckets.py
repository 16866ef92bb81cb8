"""Connections to S3, for stores and for source images alike."""

import os
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING

from obstore.store import S3Store

if TYPE_CHECKING:
    from obstore.store import RetryConfig

# Rides out a blip, and reports an outage in seconds where obstore's default takes three minutes.
_RETRY: "RetryConfig" = {"max_retries": 8, "retry_timeout": timedelta(seconds=20)}


def is_s3(location: object) -> bool:
    return str(location).startswith("s3://")


def s3_bucket(url: str) -> tuple[S3Store, str]:
    """The bucket of `s3://bucket/key`, reached with this process's own AWS settings, and the key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    return _connect(bucket, settings), key.strip("/")


@lru_cache(maxsize=16)
def _connect(bucket: str, settings: tuple[tuple[str, str], ...]) -> S3Store:
    return S3Store(bucket, retry_config=_RETRY, client_options={"allow_http": True})
