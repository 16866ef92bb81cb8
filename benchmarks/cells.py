"""From files and label images to a table of cells, as whole processes, beside nyxus on the same cores."""

import importlib.util
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import tifffile

from benchmarks.measure import CORES, TEXSTORE, Row, command, first_run_seconds, seconds
from benchmarks.radiomics import GROUPS, cells

FIELDS, DOWN, ACROSS = 250, 10, 20
_PITCH = 64  # between cells of up to 50 px, which then cover 30% of a field

_NYXUS = f"""
import sys
from nyxus import Nyxus
groups = {[f"*ALL_{group}*" for group in GROUPS.values()]}
peer = Nyxus(groups, coarse_gray_depth=32, n_feature_calc_threads={CORES})
peer.featurize_directory(sys.argv[1], sys.argv[2]).to_parquet(sys.argv[3])
"""


def write_fields(folder: Path, count: int) -> None:
    """16-bit TIFF files of 200 cells on a noisy ground, and their label images."""
    random, pool = np.random.default_rng(0), cells(2000)
    objects = pool.validity()[:, 0]
    for name in ("fields", "labels"):
        (folder / name).mkdir()
    for number in range(count):
        pixels = random.integers(0, 1024, (DOWN * _PITCH, ACROSS * _PITCH), np.uint16)
        labels = np.zeros_like(pixels)
        for cell, chosen in enumerate(random.choice(2000, DOWN * ACROSS, replace=False)):
            y, x = np.multiply(divmod(cell, ACROSS), _PITCH) + random.integers(0, _PITCH - 50, 2)
            inside, box = objects[chosen], np.s_[y : y + 50, x : x + 50]
            pixels[box][inside] += pool.pixels[chosen, 0][inside] // 2
            labels[box][inside] = cell + 1
        tifffile.imwrite(folder / f"fields/{number:03d}.tif", pixels)
        tifffile.imwrite(folder / f"labels/{number:03d}.tif", labels)


def our_table(folder: Path, store: Path) -> None:
    given = ["--regions", folder / "labels", "-d", "radiomics"]
    command(*TEXSTORE, "ingest", store, "cells", folder / "fields", *given)
    command(*TEXSTORE, "export", store, "cells", "-d", "radiomics", "-o", folder / "ours.parquet")


def their_table(folder: Path) -> None:
    command(sys.executable, "-c", _NYXUS, folder / "fields", folder / "labels", folder / "theirs.parquet")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_fields(folder, FIELDS)
        ours = first_run_seconds(partial(our_table, folder), folder)
        count = pq.read_metadata(folder / "ours.parquet").num_rows
        name = f"Files and label images to a table, {count:,} cells"
        if not importlib.util.find_spec("nyxus"):
            yield Row(name, ours, "s", detail="nyxus is not installed")
            return
        theirs = seconds(lambda: their_table(folder))
        yield Row(name, theirs / ours, "× nyxus", 3, detail=f"{ours:.1f} s against {theirs:.1f} s")
