"""Connections to S3, for stores and for source images alike."""

import os
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from texstore.errors import StoreError

if TYPE_CHECKING:
    from obstore.store import RetryConfig, S3Store

# Rides out a blip, and reports an outage in seconds where obstore's default takes three minutes.
_RETRY: "RetryConfig" = {"max_retries": 8, "retry_timeout": timedelta(seconds=20)}


def is_s3(location: object) -> bool:
    return str(location).startswith("s3://")


def s3_bucket(url: str) -> tuple["S3Store", str]:
    """The bucket of `s3://bucket/key`, reached with this process's own AWS settings, and the key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    return _connect(bucket, settings), key.strip("/")


@lru_cache(maxsize=16)
def _connect(bucket: str, settings: tuple[tuple[str, str], ...]) -> "S3Store":
    from obstore.store import S3Store

    # obstore reads the environment, but not the profiles in ~/.aws.
    is_settled = dict(settings).keys() & {"AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"}
    profile = {} if is_settled else _profile(bucket, dict(settings))
    return S3Store(bucket, retry_config=_RETRY, client_options={"allow_http": True}, **profile)


def _profile(bucket: str, settings: dict[str, str]) -> dict[str, Any]:
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session = Session()
        config = session.get_scoped_config()
        provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=10))
    except (BotoCoreError, ValueError) as error:
        raise StoreError(
            f"No AWS credentials for s3://{bucket} were found ({error}). Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or for a public bucket AWS_SKIP_SIGNATURE=true."
        ) from None
    names = {"region": "AWS_REGION", "endpoint_url": "AWS_ENDPOINT_URL"}
    unset = {
        name: config[name] for name, variable in names.items() if name in config and variable not in settings
    }
    return {"credential_provider": provider, **unset}
