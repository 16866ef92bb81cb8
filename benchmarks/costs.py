"""What a task, a segment, an image and a tile cost: the figures from which docs/cluster.md sizes a cluster.

They are CPU times, peaks of memory and counts, so other work on the machine disturbs them little.
"""

import logging
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import dask
import numpy as np
import psutil
from distributed import Client
from moto.server import ThreadedMotoServer

import texstore as tx
from benchmarks.measure import Row, seconds, write_images
from tests.servers import DUMMY_CREDENTIALS, free_port, new_bucket, running
from texstore.descriptors import DEFAULT_SPECS
from texstore.storage import root, segments

SEGMENTS, IMAGES, TILES = 2_000, 50_000, 1_000_000
SPECS = {"`lzmhpp`": ("lzmhpp",), "the default descriptors": DEFAULT_SPECS}

Job = Callable[[tx.Store, Path], object]


def rows() -> Iterator[Row]:
    for measure in (worker_costs, storage_costs, segment_costs, image_costs, tile_costs):
        with tempfile.TemporaryDirectory() as scratch:
            yield from measure(Path(scratch))


def full_segments(folder: Path, count: int) -> Path:
    return write_images(folder, count * segments.SEGMENT_BYTES // 512**2, 512, "jpg")


def segment_jobs(location: object, images: Path) -> dict[str, Callable[[], object]]:
    """The same pixels go to a store for each set of descriptors, so that none finds another's cache."""
    stores = {what: tx.open(f"{location}/{number}") for number, what in enumerate(SPECS)}
    first, *others = stores.values()
    for store in others:
        store.ingest("t", images, tile=128)
    return {"ingest": partial(first.ingest, "t", images, tile=128)} | {
        f"extract {what}": partial(lambda store, specs: store["t"].extract(*specs), stores[what], specs)
        for what, specs in SPECS.items()
    }


def worker_costs(scratch: Path) -> Iterator[Row]:
    count = 8
    with dask.config.set(scheduler="synchronous"):
        for job in segment_jobs(scratch / "warm", full_segments(scratch / "few", 1)).values():
            job()
        for name, job in segment_jobs(scratch / "timed", full_segments(scratch / "images", count)).items():
            yield Row(
                f"Worker, {name}", 1000 * seconds(job, clock=time.process_time) / count, "CPU-ms per segment"
            )


@contextmanager
def counted_s3() -> Iterator[Counter]:
    """An S3 server on loopback, and a tally of the requests in its log."""
    port, tally, log = free_port(), Counter(), logging.getLogger("werkzeug")
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings |= DUMMY_CREDENTIALS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}

    def count(_: str, *fields: str) -> None:
        if request := re.search(r"([A-Z]+) (/\S*) HTTP", " ".join(fields)):
            tally["LIST" if "list-type" in request[2] else request[1]] += 1

    with patch.dict(os.environ, settings, clear=True), patch.object(log, "info", count):
        server.start()
        try:
            yield tally
        finally:
            server.stop()


def storage_costs(scratch: Path) -> Iterator[Row]:
    """The difference between three segments and one leaves out what a job costs once."""
    requests, stored = {}, {}
    with counted_s3() as tally:
        for count in (1, 3):
            bucket = new_bucket()
            for name, job in segment_jobs(bucket, full_segments(scratch / str(count), count)).items():
                before = bytes_in(bucket)
                tally.clear()
                job()
                requests[name, count] = tally.copy()
                stored[name, count] = bytes_in(bucket) - before
    for name in dict.fromkeys(name for name, _ in requests):
        more = requests[name, 3] - requests[name, 1]
        kinds = ", ".join(f"{number / 2:g} {kind}" for kind, number in more.most_common())
        yield Row(f"S3, {name}", more.total() / 2, "requests per segment", detail=kinds)
        yield Row(f"S3, {name}", (stored[name, 3] - stored[name, 1]) / 2e6, "MB stored per segment")


def bytes_in(bucket: str) -> int:
    objects = root.connect(bucket)
    return sum(found.size for store in objects.children("") for found in objects.walk(store))


def ingest(store: tx.Store, images: Path) -> None:
    store.ingest("t", images)


def ingest_singly(store: tx.Store, images: Path) -> None:
    """One image a segment: the client and the scheduler never see how many pixels a segment has."""
    with patch.object(segments, "SEGMENT_TILES", 1):
        store.ingest("t", images, reread=True)  # so that the client, which alone is patched, packs them


def extract(store: tx.Store, _: Path) -> None:
    store["t"].extract("lzmhpp")


def open_features(store: tx.Store, _: Path) -> None:
    store["t"].features("lzmhpp")


def evaluate(store: tx.Store, _: Path) -> None:
    store["t"].evaluate("glcm(levels=8)", model="lda", folds=3)


def segment_costs(scratch: Path) -> Iterator[Row]:
    images = write_images(scratch / "images", SEGMENTS, 16, "png")
    for name, job in {"ingest": ingest_singly, "extract": extract}.items():
        yield from as_rows(name, on_a_cluster(job, scratch / "s", images), SEGMENTS, "segment")


def image_costs(scratch: Path) -> Iterator[Row]:
    images = write_images(scratch / "images", IMAGES, 16, "png")
    yield from as_rows("ingest", on_a_cluster(ingest, scratch / "s", images)[:1], IMAGES, "image")
    extract(tx.open(scratch / "s"), images)
    yield from as_rows(
        "cached `features()`", on_a_cluster(open_features, scratch / "s", images)[:1], IMAGES, "image"
    )


def tile_costs(scratch: Path) -> Iterator[Row]:
    images = write_images(scratch / "images", TILES // 400, 160, "png")  # in three folders, so three classes
    tx.open(scratch / "s").ingest("t", images, tile=8).extract("glcm(levels=8)")
    yield from as_rows("evaluate `lda`", on_a_cluster(evaluate, scratch / "s", images), TILES, "tile")


def as_rows(name: str, costs: np.ndarray, count: int, unit: str) -> Iterator[Row]:
    for who, (cpu, peak) in zip(("Client", "Scheduler"), costs, strict=False):
        yield Row(f"{who}, {name}", 1e6 * cpu / count, f"CPU-µs per {unit}", detail=f"of {count:,}")
        yield Row(f"{who}, {name}", peak / count, f"bytes per {unit}", detail=f"of {count:,}")


def on_a_cluster(job: Job, location: Path, images: Path) -> np.ndarray:
    """The CPU seconds and the growth of peak memory of a new client and a new scheduler."""
    port, dask_command = free_port(), [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        running([*dask_command, "scheduler", "--port", port, *local], port) as scheduler,
        running([*dask_command, "worker", address, "--nthreads", 2, "--no-nanny", *local]),
        ProcessPoolExecutor(1, get_context("spawn")) as client,
    ):
        return client.submit(_as_client, job, location, images, address, scheduler.pid).result()


def _as_client(job: Job, location: Path, images: Path, address: str, scheduler: int) -> np.ndarray:
    processes = [psutil.Process(), psutil.Process(scheduler)]
    with Client(address), tempfile.TemporaryDirectory() as scratch:
        few = Path(scratch, "few")
        for first in (0, 1000):  # two classes
            write_images(few, 20, 16, "png", first)
        for warm_up in (ingest, job):
            warm_up(tx.open(f"{scratch}/s"), few)
        idle, rest = _spent(processes, partial(time.sleep, 10))
        busy, taken = _spent(processes, partial(job, tx.open(location), images))
    # Heartbeats and monitors go on all the while, so they would make a task on a busy machine look dearer.
    busy[:, 0] -= idle[:, 0] * taken / rest
    return busy


def _spent(processes: list[psutil.Process], work: Callable[[], object]) -> tuple[np.ndarray, float]:
    before = _usage(processes)
    taken = seconds(work)
    return _usage(processes) - before, taken


def _usage(processes: list[psutil.Process]) -> np.ndarray:
    def peak(process: psutil.Process) -> int:
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])

    return np.array([(sum(process.cpu_times()[:2]), peak(process)) for process in processes])
