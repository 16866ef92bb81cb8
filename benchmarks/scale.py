"""The client's memory in an ingest of 2,000,000 files. They take 8 GB of disk.

`TEXSTORE_BENCH_FILES` sets another number.
"""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster

import texstore as tx
from benchmarks.measure import CLUSTER, Row, peak_megabytes

FILES = int(os.environ.get("TEXSTORE_BENCH_FILES", "2000000"))
CLASSES, SIDE = 10, 8


def write_class(images: Path, label: int) -> None:
    """Each file's pixels spell its number, so that no two are alike."""
    (folder := images / f"class{label}").mkdir(parents=True)
    header = f"P5 {SIDE} {SIDE} 255\n".encode()
    for number in range(label, FILES, CLASSES):
        (folder / f"{number:07}.pgm").write_bytes(header + number.to_bytes(SIDE) * SIDE)


def ingest(scheduler: str, scratch: Path) -> tuple[int, float, float]:
    """The tiles, the seconds, and the peak megabytes of the process, which must be a new one."""
    with Client(scheduler):
        start = time.perf_counter()
        dataset = tx.open(scratch / "store").ingest("many", scratch / "images", tile=SIDE)
        return len(dataset), time.perf_counter() - start, peak_megabytes()


def rows() -> Iterator[Row]:
    processes = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
    with TemporaryDirectory() as scratch:
        with processes() as writers:
            list(writers.map(partial(write_class, Path(scratch, "images")), range(CLASSES)))
        with LocalCluster(**CLUSTER) as cluster, processes(1) as client:
            tiles, seconds, peak = client.submit(ingest, cluster.scheduler_address, Path(scratch)).result()
    detail = f"{tiles:,} tiles in {seconds:.0f} s; the scheduler and two workers are other processes"
    yield Row(f"Client memory: ingest {FILES:,} files", peak, "MB", at_most=1000, detail=detail)
