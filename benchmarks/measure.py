"""What every benchmark shares: real tiles, a stopwatch, the yardstick and the table's rows."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from skimage.feature import local_binary_pattern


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


def seconds(work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter):
    """The least time of some runs, which is the one that noise touched least."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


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
    return tiles.size / seconds(lambda: [scikit_image_lbp(tile) for tile in tiles], 5, time.process_time)
