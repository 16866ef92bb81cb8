"""A store under a prefix of an S3 bucket."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from texstore.buckets import s3_bucket
from texstore.errors import StoreError
from texstore.storage.objects import Bytes, Objects, Stat


@dataclass
class Bucket(Objects):
    location: str

    def get(self, key: str) -> Bytes | None:
        with self._reaching("read", key) as (bucket, path), suppress(FileNotFoundError):
            return memoryview(bucket.get(path).bytes())
        return None

    def exists(self, key: str) -> bool:
        with self._reaching("read", key) as (bucket, path), suppress(FileNotFoundError):
            return bool(bucket.head(path))
        return False

    def create(self, key: str, *parts: Bytes, durable: bool = True) -> bool:
        with self._reaching("write", key) as (bucket, path):
            while True:
                with suppress(AlreadyExistsError):
                    bucket.put(path, b"".join(parts), mode="create", use_multipart=False)
                    return True
                # S3 also says "conflict" while a rival's upload is under way, and that may yet fail.
                if self.exists(key):
                    return False

    def delete(self, key: str) -> None:
        with self._reaching("delete", key) as (bucket, path), suppress(FileNotFoundError):
            bucket.delete(path)

    def children(self, prefix: str) -> list[str]:
        with self._reaching("list", prefix) as (bucket, path):
            found = bucket.list_with_delimiter(path)
        paths = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return sorted({child.rpartition("/")[2] for child in paths if child != path})

    def walk(self, prefix: str) -> Iterator[Stat]:
        with self._reaching("list", prefix) as (bucket, path):
            for page in bucket.list(path, chunk_size=1000):
                for item in page:
                    key = prefix + item["path"].removeprefix(path)
                    yield Stat(key, item["size"], item["last_modified"].timestamp())

    def clear(self, prefix: str) -> None:
        for found in list(self.walk(prefix)):
            self.delete(found.key)

    def prune(self, prefix: str) -> None:
        """S3 has no folders."""

    @contextmanager
    def _reaching(self, verb: str, key: str) -> Iterator[tuple[S3Store, str]]:
        try:
            yield s3_bucket(self.name(key))
        except (BaseError, OSError) as error:
            cause = re.split(r"\s*Debug source", str(error))[0]
            raise StoreError(
                f"Cannot {verb} {self.name(key)}. Check the bucket, the AWS settings and the connection, "
                f"then run the job again; finished work is kept. S3 said: {cause}"
            ) from None
