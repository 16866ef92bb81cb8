"""What every benchmark shares: real images, a stopwatch, the yardstick and the table's rows."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import skimage.data
from PIL import Image
from skimage.feature import local_binary_pattern

from texstore import cluster

CORES = cluster.worker_count()
TEXSTORE = [sys.executable, "-m", "texstore"]
RUNS = 3  # of which a figure is the median
CLUSTER = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@dataclass(frozen=True)
class Row:
    """One measured figure beside its target."""

    name: str
    value: float
    unit: str  # such as "× yardstick"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""  # the absolute figures behind a ratio

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return not too_low and not (self.at_most is not None and self.value > self.at_most)


@cache
def photographs() -> list[np.ndarray]:
    """Grey textures of at least 512 px: the Brodatz scans if at hand, else those that scikit-image ships."""
    if data := os.environ.get("TEXSTORE_TEST_DATA"):
        return [np.asarray(Image.open(path).convert("L")) for path in sorted(Path(data).glob("brodatz30/*"))]
    return [skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()]


def real_tiles(count: int, size: int = 128, seed: int = 0) -> np.ndarray:
    """Crops of at most 512 px from random places in the photographs, as uint8 (tile, y, x)."""
    random = np.random.default_rng(seed)
    tiles = np.empty((count, size, size), np.uint8)
    for index, tile in enumerate(tiles):
        photograph = photographs()[index % len(photographs())]
        y, x = (random.integers(side - size + 1) for side in photograph.shape)
        tile[:] = photograph[y : y + size, x : x + size]
    return tiles


def write_images(folder: Path, count: int, size: int, suffix: str, first: int = 0) -> Path:
    """Different crops of real textures, in folders of 1,000."""

    def write(start: int) -> None:
        (part := folder / f"{start:07d}").mkdir(parents=True)
        for number, tile in enumerate(real_tiles(min(1000, first + count - start), size, seed=start)):
            Image.fromarray(tile).save(part / f"{number:03d}.{suffix}", quality=90)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, range(first, first + count, 1000)))
    return folder


def write_photographs(folder: Path, count: int, classes: int = 10, mode: str = "L") -> Path:
    """JPEG files of 640 x 480, a folder a class. Each is a patchwork of crops, so that no two look alike."""

    def write(number: int) -> None:
        random, scan = np.random.default_rng(number), photographs()[number % classes % len(photographs())]
        corners = random.integers(np.subtract(scan.shape, 160), size=(3, 4, 2))
        grey = np.block([[scan[y : y + 160, x : x + 160] for y, x in row] for row in corners])
        tinted = (grey[..., None] * random.uniform(0.7, 1, 3)).astype(np.uint8)
        (place := folder / f"class{number % classes}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(tinted).convert(mode).save(place / f"{number:06d}.jpg", quality=90)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, range(count)))
    return folder


@contextmanager
def fresh_path(folder: Path) -> Iterator[Path]:
    """A place for one run's store. The disk has caught up before the run, and is freed after it."""
    with TemporaryDirectory(dir=folder) as scratch:
        os.sync()
        yield Path(scratch, "store")


def command(*arguments: object, **options: object) -> None:
    subprocess.run([*map(str, arguments)], check=True, capture_output=True, **options)


def seconds(work: Callable[[], object], runs: int = 1, clock: Callable[[], float] = time.perf_counter):
    """The median time of some runs."""
    times = []
    for _ in range(runs):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def first_run_seconds(work: Callable[[Path], object], scratch: Path) -> float:
    """The median time of a job that is given a new store each time, so that it finds nothing cached."""
    times = []
    for _ in range(RUNS):
        with fresh_path(scratch) as store:
            times.append(seconds(partial(work, store)))
    return statistics.median(times)


def peak_megabytes() -> float:
    """Of this process, on Linux. Unlike `ru_maxrss`, it does not start from the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def scikit_image_lbp(tile: np.ndarray) -> np.ndarray:
    return np.bincount(local_binary_pattern(tile, 8, 1).astype(int).ravel(), minlength=256)


@cache
def yardstick() -> float:
    """Pixels a second of a scikit-image loop on one thread: what users do without texstore."""
    tiles = real_tiles(60)
    return tiles.size / seconds(lambda: [scikit_image_lbp(tile) for tile in tiles], 9, time.process_time)
