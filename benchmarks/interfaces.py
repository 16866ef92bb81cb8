"""Each feature through Python and through the command line, on a small input and on ten times as much.

A command starts cold, in a new process. Python's call is warm: its libraries and kernels are loaded.
"""

import contextlib
import shlex
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

import texstore as tx
from benchmarks.maps import scene_of
from benchmarks.measure import RUNS, TEXSTORE, Row, command, fresh_path, seconds, write_photographs

FEW, MANY, TILES_AN_IMAGE = 100, 1000, 12
SPEC = "mrelbp+letrist"


def cloth() -> tx.Dataset:
    return tx.open("s")["cloth"]


# In the order in which they run, in a folder beside the inputs.
JOBS: dict[str, Callable[[], object]] = {
    "ingest s cloth ../images --tile 160": lambda: tx.open("s").ingest("cloth", "../images", tile=160),
    f"extract s cloth -d {SPEC}": lambda: cloth().extract(SPEC),
    f"evaluate s cloth -d {SPEC}": lambda: cloth().evaluate(SPEC),
    f"train s cloth -d {SPEC} -o m": lambda: cloth().train(SPEC).save("m"),
    "classify m ../images -o labels.csv": lambda: tx.load_model("m").predict("../images"),
    "classify m ../scene.tif -o classes.tif": lambda: tx.load_model("m").write_map("../scene.tif", "c.tif"),
    "map ../scene.tif -d glcm --window 32 --stride 32 -o map.tif": lambda: tx.texture_map(
        "../scene.tif", "glcm", window=32, stride=32
    ).compute(),
    f"similar s cloth 7 -d {SPEC}": lambda: cloth().similar(7, SPEC),
    f"export s cloth -d {SPEC} -o t.parquet": lambda: cloth().export("t.parquet", SPEC),
    "add-features s cloth mine ../mine.npy": lambda: cloth().add_features("mine", np.load("../mine.npy")),
    "label s cloth --labels ../labels.csv": lambda: cloth().relabel("../labels.csv"),
    "undo s cloth": lambda: cloth().undo(),
    "ls s": lambda: tx.open("s").ls(),
    "verify s": lambda: tx.open("s").verify(),
    "compact s": lambda: tx.open("s").compact(),
    "gc s": lambda: tx.open("s").gc(),
}


def write_inputs(folder: Path, count: int) -> Path:
    """Photographs, a scene of a tenth of their area, features from elsewhere, and other labels."""
    files = sorted(write_photographs(folder / "images", count).glob("*/*"))
    tifffile.imwrite(folder / "scene.tif", scene_of(int((count * 640 * 48) ** 0.5)), tile=(256, 256))
    np.save(folder / "mine.npy", np.random.default_rng(0).random((count * TILES_AN_IMAGE, 256), np.float32))
    lines = (f"{path},{'ab'[number % 2]}\n" for number, path in enumerate(files))
    (folder / "labels.csv").write_text("path,label\n" + "".join(lines))
    return folder


def one_round(inputs: Path, jobs: list[Callable[[], object]]) -> list[float]:
    with fresh_path(inputs) as place, contextlib.chdir(place.parent):
        return [seconds(job) for job in jobs]


def rows() -> Iterator[Row]:
    calls = list(JOBS.values())
    commands = [partial(command, *TEXSTORE, *shlex.split(line)) for line in JOBS]
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [write_inputs(Path(scratch, str(count)), count) for count in (FEW, MANY)]
        one_round(sizes[0], calls)  # imports and compiles
        times = [
            np.median([one_round(inputs, jobs) for _ in range(RUNS)], axis=0)
            for jobs in (calls, commands)
            for inputs in sizes
        ]
    for line, (small, large, cold_small, cold_large) in zip(JOBS, np.transpose(times), strict=True):
        name = f"`{line.split()[0]}`" + (" a scene" if "scene" in line else "")
        detail = f"{small:.2f} and {large:.2f} s; as a command, {cold_small:.1f} and {cold_large:.1f} s"
        yield Row(name, large / small, "× a tenth", at_most=12, detail=detail)
