"""Whole commands, from starting Python to its end, beside the script that users would write instead."""

import os
import statistics
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import (
    RUNS,
    TEXSTORE,
    Row,
    command,
    first_run_seconds,
    seconds,
    write_images,
    write_photographs,
)

SCRIPT = """
    import sys, joblib, numpy as np, pathlib
    from PIL import Image
    from skimage.feature import local_binary_pattern
    def lbp(path):
        codes = local_binary_pattern(np.asarray(Image.open(path).convert("L")), 8, 1)
        return np.bincount(codes.astype(int).ravel(), minlength=256)
    files = sorted(pathlib.Path(sys.argv[1]).glob("*/*"))
    np.save(sys.argv[2], joblib.Parallel(n_jobs=-1)(joblib.delayed(lbp)(path) for path in files))
"""


def rows() -> Iterator[Row]:
    for job in (start_up, demo, default_run, ingest_and_describe):
        with tempfile.TemporaryDirectory() as scratch:
            yield from job(Path(scratch))


def start_up(scratch: Path) -> Iterator[Row]:
    dask = seconds(partial(command, sys.executable, "-c", "import dask.array"), 5)
    cases = {"texstore --help": ["-m", "texstore", "--help"], "import texstore": ["-c", "import texstore"]}
    for name, arguments in cases.items():
        taken = seconds(partial(command, sys.executable, *arguments), 5)
        yield Row(f"`{name}`", taken / dask, "× `import dask.array`", at_most=1, detail=f"{taken:.2f} s")


def demo(scratch: Path) -> Iterator[Row]:
    def first_and_second(kernels: Path) -> list[float]:
        settings = os.environ | {"NUMBA_CACHE_DIR": str(kernels)}
        return [seconds(partial(command, *TEXSTORE, "demo", cwd=scratch, env=settings)) for _ in range(2)]

    runs = [first_and_second(scratch / f"kernels{run}") for run in range(RUNS)]
    first, second = map(statistics.median, zip(*runs, strict=True))
    name, detail = "The first `texstore demo`, which compiles", f"{first:.1f} s against {second:.1f} s"
    yield Row(name, first / second, "× the second", at_most=4, detail=detail)


def beside_script(name: str, ours: float, images: Path, target: float | None) -> Row:
    """The script takes so long that noise hardly touches it, and is timed once."""
    script = seconds(partial(command, sys.executable, "-c", textwrap.dedent(SCRIPT), images, f"{images}.npy"))
    detail = f"{ours:.1f} s against {script:.1f} s"
    return Row(name, script / ours, "× joblib and scikit-image", target, detail=detail)


def compile_for(scratch: Path, mode: str) -> None:
    images = write_photographs(scratch / f"few {mode}", 40, mode=mode)
    command(*TEXSTORE, "run", images, "--store", scratch / f"few {mode}.tex")
    command(*TEXSTORE, "ingest", scratch / f"few {mode}.tex", "t", images, "-d", "circular_lbp")


def default_run(scratch: Path) -> Iterator[Row]:
    for mode, kind in {"L": "grey", "RGB": "colour"}.items():
        compile_for(scratch, mode)
        images = write_photographs(scratch / kind, 1000, mode=mode)
        ours = first_run_seconds(partial(command, *TEXSTORE, "run", images, "--store"), scratch)
        yield beside_script(f"`texstore run`, 1,000 {kind} photographs of 640 × 480", ours, images, 3)


def ingest_and_describe(scratch: Path) -> Iterator[Row]:
    compile_for(scratch, "L")
    images = write_images(scratch / "images", 3 * 10**9 // 512**2, 512, "jpg")
    ours = first_run_seconds(
        lambda store: command(*TEXSTORE, "ingest", store, "t", images, "-d", "circular_lbp"), scratch
    )
    yield beside_script("`texstore ingest -d circular_lbp`, 3 Gpx of JPEG", ours, images, 12)
