"""A store and its images in a far bucket: MinIO on loopback, behind a proxy that delays every request."""

import io
import os
import shutil
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch

from PIL import Image

import texstore as tx
from benchmarks.measure import RUNS, Row, real_tiles, seconds
from tests.servers import DUMMY_CREDENTIALS, Proxy, free_port, new_bucket, running_minio, upload

FILES, DELAY, SPEC = 400, 0.03, "lbp"


@contextmanager
def proxied_minio() -> Iterator[Proxy]:
    """Within the block, every S3 client of this process goes to the proxy, whatever the AWS settings."""
    port = free_port()
    with TemporaryDirectory() as folder, running_minio(folder, port), Proxy(port) as proxy:
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        no_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
        settings = others | no_files | DUMMY_CREDENTIALS | {"AWS_ENDPOINT_URL": proxy.url}
        with patch.dict(os.environ, settings, clear=True):
            yield proxy


def upload_images(folder: str, count: int) -> None:
    for number, tile in enumerate(real_tiles(count, 64)):
        Image.fromarray(tile).save(file := io.BytesIO(), "png")
        upload(f"{folder}/{'abc'[number % 3]}/{number}.png", file.getvalue())


def jobs(location: str, images: str) -> dict[str, Callable[[], object]]:
    """In the order in which they run. Each opens the store, as a command does."""
    return {
        f"Ingest {FILES} small files": lambda: tx.open(location).ingest("far", images),
        "Extract": lambda: tx.open(location)["far"].extract(SPEC),
        "Evaluate": lambda: tx.open(location)["far"].evaluate(SPEC),
        "Open": lambda: tx.open(location)["far"].features(SPEC),
    }


def measure(proxy: Proxy, images: str, delay: float) -> dict[str, tuple[float, int]]:
    """The seconds and the requests of each job, in a new store."""
    measured, proxy.delay = {}, delay
    for name, job in jobs(f"{new_bucket()}/store", images).items():
        before = proxy.count()
        measured[name] = seconds(job), proxy.count() - before
    return measured


def rows() -> Iterator[Row]:
    if not shutil.which("minio"):
        print("Skipped: minio is not on PATH.")
        return
    with proxied_minio() as proxy:
        upload_images(images := f"{new_bucket()}/images", FILES)
        proxy.requests.clear()
        measure(proxy, images, 0)  # it also does the imports and compiles
        fetches = proxy.count(r"/images/.*\.png")
        yield Row("Requests for each small source file", fetches / FILES, "beside the listing", at_most=1)
        runs = [(measure(proxy, images, 0), measure(proxy, images, DELAY)) for _ in range(RUNS)]
    for name, (_, requests) in runs[0][1].items():
        near, far = (statistics.median(run[name][0] for run in side) for side in zip(*runs, strict=True))
        detail = f"{far:.2f} s against {near:.2f} s; {requests} requests"
        yield Row(f"{name}, {DELAY * 1000:.0f} ms away", far - near, "s more", at_most=2, detail=detail)
