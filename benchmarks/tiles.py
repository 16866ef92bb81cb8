"""The client's memory while it evaluates 20,000,000 tiles, and a tenth as many images of one tile each.

`TEXSTORE_BENCH_TILES` sets another number.
"""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from distributed import Client, LocalCluster

import texstore as tx
from benchmarks.measure import CLUSTER, Row, peak_megabytes

TILES = int(os.environ.get("TEXSTORE_BENCH_TILES", "20000000"))
SPEC = "lbp(mapping=riu2)"
SIDE, ROWS, COLUMNS = 4, 10, 20
CLASSES = 4


def prepare(store: Path, name: str, count: int, rows: int, columns: int) -> None:
    """Images of noise. In each class, a pixel is the greatest of more neighbours in its row."""
    labels = np.arange(count) % CLASSES
    images = np.random.default_rng(0).integers(0, 256, (count, rows * SIDE, columns * SIDE), np.uint8)
    for label in range(1, CLASSES):
        smeared = images[labels >= label]
        images[labels >= label] = np.maximum(smeared, np.roll(smeared, 1, axis=2))
    tx.open(store).ingest(name, images, labels=labels, tile=SIDE).extract(SPEC)


def evaluate(store: Path, name: str, split: str | None, what: str) -> Row:
    """Keeping the result counts, and with the default split so does the search for look-alikes."""
    with LocalCluster(**CLUSTER) as cluster, Client(cluster):
        dataset, before, start = tx.open(store)[name], peak_megabytes(), time.perf_counter()
        scores = dataset.evaluate(SPEC, model="lda", split=split)
        seconds, peak = time.perf_counter() - start, peak_megabytes()
    detail = (
        f"with the scheduler; {before:.0f} MB before it; `lda`, {scores.attrs['folds']} folds, "
        f"{scores['accuracy'].item():.1%} in {seconds:.0f} s"
    )
    return Row(f"Client memory: evaluate {scores.attrs['tiles']:,} {what}", peak, "MB", None, 1000, detail)


def rows() -> Iterator[Row]:
    """Each step has a new process, so that the peak is the evaluation's own."""
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        store = Path(scratch)
        pool.submit(prepare, store, "tiles", TILES // (ROWS * COLUMNS), ROWS, COLUMNS).result()
        yield pool.submit(evaluate, store, "tiles", None, "tiles").result()
        yield pool.submit(evaluate, store, "tiles", "random", "tiles, split at random").result()
        # Searching so many images for look-alikes would take two workers far longer than all the rest.
        pool.submit(prepare, store, "images", TILES // 10, 1, 1).result()
        yield pool.submit(evaluate, store, "images", "image", "one-tile images, split by image").result()
