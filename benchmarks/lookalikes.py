"""What finding look-alikes costs in a default `texstore run`, and how many of them the index finds.

It takes minutes and 4 GB of disk.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed
from PIL import Image

import texstore as tx
from benchmarks.measure import Row, real_tiles
from texstore.evaluate.splits.lookalikes import search
from texstore.evaluate.splits.lookalikes.loops import LENGTH
from texstore.evaluate.splits.units import ALIKE

SIZES = (10_000, 200_000)
CLASSES, EXPOSURES = 3, 4
SIDE = 64  # pixels
BATCH = 300  # parts in a folder


def write_parts(folder: Path, count: int) -> Path:
    parts = count // EXPOSURES
    batches = (range(start, min(start + BATCH, parts)) for start in range(0, parts, BATCH))
    Parallel(n_jobs=-1)(delayed(_write_batch)(folder, batch) for batch in batches)
    return folder


def _write_batch(folder: Path, parts: range) -> None:
    """Exposures of parts. A part is a blend of two crops, under blotches of its own."""
    random = np.random.default_rng(parts.start)
    textures = np.mean([real_tiles(len(parts), SIDE, parts.start + crop) for crop in (0, 1)], axis=0)
    for number, texture in enumerate(textures):
        blotches = Image.fromarray(random.uniform(0.5, 1, (32, 32)).astype(np.float32)).resize((SIDE, SIDE))
        (place := folder / str(number % CLASSES) / str(parts.start)).mkdir(parents=True, exist_ok=True)
        for exposure in range(EXPOSURES):
            noise = random.integers(8, size=(SIDE, SIDE))
            lit = texture * np.asarray(blotches) * random.uniform(0.5, 1) + noise
            image = Image.fromarray(lit.clip(0, 255).astype(np.uint8))
            image.save(place / f"{number}-{exposure}.jpg", quality=90)


def cost(count: int) -> Row:
    """In CPU time, of the calls that `texstore run` makes. The search is timed alone, before it is cached."""
    with TemporaryDirectory() as scratch:
        images = write_parts(Path(scratch, "images"), count)
        start = time.process_time()
        dataset = tx.open(Path(scratch, "store")).mirror(images, label_pattern=r"(?P<label>\d+)/\d+/[^/]+$")
        dataset.evaluate(split="image")
        rest = time.process_time() - start
        sets = search.find(dataset._index, np.arange(len(dataset)), ALIKE)
        first = time.process_time() - start - rest
    detail = (
        f"{first:.1f} of {first + rest:.0f} CPU s; {sets.max() + 1:,} sets for {count // EXPOSURES:,} parts"
    )
    return Row(
        f"Finding look-alikes, {count:,} images of {SIDE} px",
        first / (first + rest),
        "of a run",
        None,
        0.1,
        detail,
    )


def recall(count: int, correlations: tuple[float, ...] = (0.52, 0.6, 0.7)) -> Iterator[Row]:
    """Of lone pairs among unrelated signatures, which is the hardest case: no third image links them."""
    random, pairs = np.random.default_rng(0), 1000
    signatures = random.integers(-127, 128, (count, LENGTH), np.int8)
    firsts = np.arange(len(correlations) * pairs).reshape(-1, pairs) * 2
    for correlation, first in zip(correlations, firsts, strict=True):
        shared = random.random((pairs, LENGTH)) < correlation
        signatures[first + 1] = np.where(shared, signatures[first], signatures[first + 1])
    order = random.permutation(count)
    sets = search.sets_of(lambda images: signatures[order[images]], count, ALIKE)[order.argsort()]
    for correlation, first in zip(correlations, firsts, strict=True):
        a, b = (signatures[rows].astype(float) for rows in (first, first + 1))
        alike = (a * b).sum(1) > ALIKE * np.sqrt((a * a).sum(1) * (b * b).sum(1))
        found = (sets[first] == sets[first + 1])[alike].mean()
        yield Row(f"Pairs found that correlate by about {correlation}, {count:,} images", 100 * found, "%")


def rows() -> Iterator[Row]:
    for count in SIZES:
        yield cost(count)
        yield from recall(count)
