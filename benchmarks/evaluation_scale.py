"""Five folds of 2,000,000 tiles on two small workers. It takes minutes and 7 GB of disk, so it runs only
when named: `python -m benchmarks evaluation_scale`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from distributed import Client, LocalCluster

from benchmarks.evaluation import SPEC, STRIPS, strips_dataset
from benchmarks.measure import CLUSTER, Row
from texstore.evaluate import evaluate

TILES = 2_000_000


@contextmanager
def peak_memory(processes: list[psutil.Process]) -> Iterator[list[float]]:
    """The most gigabytes that each process held while the block ran."""
    peaks, done = [0.0] * len(processes), threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            peaks[:] = map(max, peaks, (process.memory_info().rss / 1e9 for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def measure(features, model: str | None, workers: list[psutil.Process]):
    """The scores, the seconds, the CPU seconds of all processes, and each one's peak memory."""
    processes = [psutil.Process(), *workers]

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), sum(sum(process.cpu_times()[:2]) for process in processes)

    start = clocks()
    with peak_memory(processes) as peaks:
        scores = evaluate(features, model=model, folds=STRIPS)
    return scores, *(end - begin for begin, end in zip(start, clocks(), strict=True)), peaks


def model_rows(small, large, model: str | None, workers: list[psutil.Process], svm: float) -> Iterator[Row]:
    _, _, small_cpu, _ = measure(small, model, workers)
    scores, wall, cpu, (client, *held) = measure(large, model, workers)
    name = f"`{scores['model'].item()}`, {large.sizes['tile']:,} tiles"
    growth = (cpu / large.sizes["tile"]) / (small_cpu / small.sizes["tile"])
    detail = f"{wall:.0f} s, {cpu:.0f} CPU s; {small_cpu:.0f} CPU s for {small.sizes['tile']:,} tiles"
    yield Row(f"{name}: CPU time a tile", growth, "× that of a tenth", at_most=1.2, detail=detail)
    yield Row(f"{name}: worker memory", max(held), "GB", at_most=1.5)
    yield Row(f"{name}: client memory", client, "GB", at_most=1, detail="with the scheduler")
    if model is None:
        accuracy = scores["accuracy"].item()
        detail = f"{accuracy:.2%} and {svm:.2%}"
        yield Row(f"{name}: ahead of `svm` on 10,000", 100 * (accuracy - svm), "points", 0, detail=detail)


def svm_accuracy(features) -> float:
    """Of the same five folds, thinned so that each model trains on about 10,000 tiles."""
    step = features.sizes["tile"] * (STRIPS - 1) // (STRIPS * 10_000)
    return evaluate(features.isel(tile=slice(None, None, step)), model="svm", folds=STRIPS)["accuracy"].item()


def rows() -> Iterator[Row]:
    with (
        TemporaryDirectory() as scratch,
        LocalCluster(memory_limit=1.5e9, **CLUSTER) as cluster,
        Client(cluster),
    ):
        small, large = (
            strips_dataset(Path(scratch, str(tiles)), tiles).features(SPEC) for tiles in (TILES // 10, TILES)
        )
        workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        svm = svm_accuracy(large)
        for model in ("lda", None):
            yield from model_rows(small, large, model, workers, svm)
