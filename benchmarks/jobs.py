"""Jobs of the store: ingest, extraction, the cache, planning and memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from PIL import Image

import texstore as tx
from benchmarks.measure import (
    CORES,
    RUNS,
    Row,
    first_run_seconds,
    fresh_path,
    peak_megabytes,
    real_tiles,
    seconds,
    write_images,
    yardstick,
)
from texstore import cluster
from texstore.storage import log, root
from texstore.storage.documents import digest
from texstore.storage.layers import Layer
from texstore.storage.rule import Rule
from texstore.storage.segments import SEGMENT_BYTES
from texstore.storage.totals import Totals


def rows() -> Iterator[Row]:
    for job in (extraction, decoding, memory, many_files, many_sizes, growth, planning):
        with tempfile.TemporaryDirectory() as scratch:
            yield from job(Path(scratch))


def lazy_tiles(count: int, size: int) -> da.Array:
    def block(block_id: tuple[int, ...]) -> np.ndarray:
        return real_tiles(step, size, seed=block_id[0])

    step = min(8192, SEGMENT_BYTES // size**2)
    chunks = ((step,) * -(-count // step), (size,), (size,))
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8))[:count]


def extraction(scratch: Path) -> Iterator[Row]:
    """Each run is the first after an ingest, on a worker that has loaded its kernels."""
    pixels, times = 4 * 10**9, {}
    cases = {"one worker": (1, False), "one worker, from the disk": (1, True), "two workers": (2, False)}
    for case, (workers, from_disk) in cases.items():
        runs = []
        for _ in range(RUNS):
            with fresh_path(scratch) as store:
                dataset = tx.open(store).ingest("large", lazy_tiles(pixels // 128**2, 128))
                if from_disk:
                    evict(store)
                with cluster.start_workers(workers):
                    tx.open(store).ingest("small", real_tiles(64, seed=1)).extract("lzmhpp")
                    runs.append(seconds(partial(dataset.extract, "lzmhpp")))
        times[case] = statistics.median(runs)
    name = "Extract `lzmhpp`, store to store, 4 Gpx"
    details = {case: f"{pixels / taken / 1e6:,.0f} Mpx/s" for case, taken in times.items()}
    for case, target in {"one worker": 150, "one worker, from the disk": 100}.items():
        yield Row(
            f"{name}, {case}", pixels / times[case] / yardstick(), "× yardstick", target, detail=details[case]
        )
    speed_up = times["one worker"] / times["two workers"]
    yield Row(f"{name}, two workers", speed_up, "× one", 1.8, detail=details["two workers"])


def evict(folder: Path) -> None:
    """Take a folder's files out of the page cache."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def ingest(images: Path, store: Path, **options: object) -> tx.Dataset:
    return tx.open(store).ingest("t", images, **options)


def decoding(scratch: Path) -> Iterator[Row]:
    for suffix, count in (("png", 2000), ("jpg", 4000)):
        folder = write_images(scratch / suffix, count, 512, suffix)
        bare = seconds(partial(decode_bare, folder), RUNS)
        ours = first_run_seconds(partial(ingest, folder, tile=128), scratch)
        detail = f"{count * 512**2 / ours / 1e6:,.0f} Mpx/s on {CORES} cores"
        name = f"Ingest 512 px {suffix.upper()} files"
        yield Row(name, bare / ours, "× bare Pillow decoding", 0.75, detail=detail)


def decode_bare(folder: Path) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        files = sorted(folder.glob("*/*"))
        shares = [files[start::CORES] for start in range(CORES)]
        list(pool.map(lambda share: sum(np.asarray(Image.open(path)).size for path in share), shares))


def memory(scratch: Path) -> Iterator[Row]:
    images = write_images(scratch / "images", 4 * 10**9 // 512**2, 512, "jpg")
    peaks = []
    for number, sources in enumerate([sorted(images.glob("*/*"))[: 4 * 10**8 // 512**2], [images]]):
        with cluster.start_workers(2) as client:
            tx.open(scratch / f"memory{number}").ingest("t", *sources, tile=128).extract("lzmhpp")
            peaks.append(max(client.run(peak_megabytes).values()))
    yield Row("Peak memory of a worker, ingest and extract, 4 Gpx", peaks[1], "MB", at_most=1000)
    yield Row(
        "The same, against 0.4 Gpx",
        peaks[1] / peaks[0],
        "×",
        at_most=1.2,
        detail=f"{peaks[0]:.0f} MB at 0.4 Gpx",
    )


def many_files(scratch: Path) -> Iterator[Row]:
    times = []
    for count in (10_000, 100_000):
        folder = write_images(scratch / str(count), count, 64, "png")
        times.append(first_run_seconds(partial(ingest, folder), scratch))
    detail = f"{times[1]:.1f} s and {times[0]:.2f} s"
    yield Row("Ingest 100,000 files of 64 px", times[1] / times[0], "× 10,000", at_most=12, detail=detail)


def many_sizes(scratch: Path) -> Iterator[Row]:
    sizes = {"one": [(200, 200)] * 5000, "many": [(150 + n % 100, 151 + 2 * (n // 100)) for n in range(5000)]}
    times = {}
    for name, shapes in sizes.items():
        (scratch / name).mkdir()
        for number, (tile, (height, width)) in enumerate(zip(real_tiles(5000, 250), shapes, strict=True)):
            Image.fromarray(tile[:height, :width]).save(scratch / name / f"{number}.png", compress_level=1)
        times[name] = first_run_seconds(
            lambda store, images=scratch / name: ingest(images, store).extract("lzmhpp"), scratch
        )
    detail = f"{times['many']:.2f} s and {times['one']:.2f} s"
    yield Row(
        "Ingest and extract 5,000 sizes",
        times["many"] / times["one"],
        "× one size",
        at_most=1.5,
        detail=detail,
    )


def growth(scratch: Path) -> Iterator[Row]:
    """A million tiles of 32 px, from files of 512 px."""
    count = 10**6 // 256
    images = write_images(scratch / "images", count, 512, "png")
    more = write_images(scratch / "more", count // 100, 512, "png", first=100_000)

    def timed(store: tx.Store) -> list[float]:
        return [
            seconds(lambda: store.ingest("t", images, tile=32)),
            seconds(lambda: store["t"].features("lzmhpp")),
            seconds(lambda: store["t"].features("lzmhpp")),
            seconds(lambda: store.ingest("t", images, more).extract("lzmhpp")),
        ]

    runs = []
    for _ in range(RUNS):
        with fresh_path(scratch) as store:
            runs.append(timed(tx.open(store)))
    ingesting, computing, cached, adding = np.median(runs, axis=0)
    name, detail = "`features()` when all is cached, 1,000,000 tiles", f"{cached:.3f} s and {computing:.1f} s"
    yield Row(name, cached / computing, "× computing", at_most=0.1, detail=detail)
    first = ingesting + computing
    name, detail = "Add 1% more images, ingest and extract", f"{adding:.2f} s and {first:.1f} s"
    yield Row(name, adding / first, "× first", at_most=0.1, detail=detail)


PLAN = """
    import gc, sys, texstore as tx
    from benchmarks.measure import peak_megabytes, seconds
    gc.freeze()  # one sweep of the libraries' own objects takes longer than the smaller plan
    print(seconds(lambda: tx.open(sys.argv[1])["t"].extract("lzmhpp", dry_run=True), 9), peak_megabytes())
"""


def planning(scratch: Path) -> Iterator[Row]:
    """Over a simulated log: its layer names segments of 128 px tiles that were never stored."""
    figures, per_segment = [], SEGMENT_BYTES // 128**2
    for tiles in (10**7, 10**8):
        objects = root.connect(scratch / str(tiles))
        with root.writing(objects):
            names = (digest(b"%d" % number) for number in range(tiles // per_segment))
            totals = Totals(dict.fromkeys(names, (per_segment, SEGMENT_BYTES)))
            layer = Layer.write(objects, log.tables_prefix("t"), [], totals)
            log.newest(objects, "t").append("ingest", log.Facts(Rule(128, 128)), [layer], [], layer.files)
        printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(PLAN), objects.location])
        figures.append([*map(float, printed.split())])
    (small, _), (large, peak) = figures
    name = "`--dry-run` plan for 100,000,000 tiles"
    yield Row(name, large / small, "× 10,000,000", at_most=12, detail=f"{large:.2f} s and {small:.3f} s")
    yield Row(f"{name}, peak memory", peak, "MB", at_most=2000)
