"""A Zarr source on S3, read through the same requests as all else."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from texstore.buckets import requests
from texstore.inputs.files.buckets import bucket_object, download


class ZarrBucket(Store):
    """Zarr fills in a chunk that is missing, so only S3's own word that there is none may say so."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, location: str) -> None:
        super().__init__(read_only=True)
        self.location = location

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ZarrBucket) and other.location == self.location

    def __str__(self) -> str:
        return self.location

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await asyncio.to_thread(download, f"{self.location}/{key}", _part(byte_range))
        return prototype.buffer.from_bytes(found.data) if found else None

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(bucket_object, f"{self.location}/{key}") is not None

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """Only the folders, since nothing else can be a member of a group."""
        folders, _ = await asyncio.to_thread(requests.children, self._folder(prefix))
        for name in filter(requests.is_plain, folders):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        folder = self._folder(prefix)
        for found in await asyncio.to_thread(lambda: [*requests.walk(folder)]):
            yield (folder + found.path).removeprefix(self._folder(""))

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def _folder(self, prefix: str) -> str:
        return f"{self.location}/{prefix}".removesuffix("/") + "/"


def _part(request: ByteRequest | None) -> slice | None:
    if request is None:
        return None
    if isinstance(request, RangeByteRequest):
        return slice(request.start, request.end)
    return slice(request.offset if isinstance(request, OffsetByteRequest) else -request.suffix, None)
