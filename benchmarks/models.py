"""Labelling a frame, a folder and a scene, which takes 1.6 GB of disk.

`TEXSTORE_BENCH_SCALE=0.1` makes the last two a tenth of the size.
"""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import numpy as np
import tifffile
from PIL import Image

import texstore as tx
from benchmarks.maps import scene_of
from benchmarks.measure import RUNS, Row, peak_megabytes, photographs, real_tiles, seconds

SCALE = float(os.environ.get("TEXSTORE_BENCH_SCALE", "1"))
SPEC, SIDE = "mrelbp+letrist+colour", 128


def in_colour(grey: np.ndarray) -> np.ndarray:
    return np.stack([grey, grey[..., ::-1, :], grey[..., ::-1]], axis=-1)


def trained(store: tx.Store, name: str, spec: str, tile: int | None, is_rgb: bool = True) -> "tx.Model":
    """Each photograph is a class."""
    tiles = real_tiles(1200, SIDE)
    labels = [f"class{number % len(photographs())}" for number in range(len(tiles))]
    colour = {"channel_axis": -1, "channels": "colour"} if is_rgb else {}
    return store.ingest(
        name, in_colour(tiles) if is_rgb else tiles, labels=labels, tile=tile, **colour
    ).train(spec)


def frame_row(name: str, model: "tx.Model") -> Row:
    """The two take turns, so that both meet the same noise."""
    frame = in_colour(scene_of(1024))
    jobs = (
        partial(model.predict, frame),
        partial(tx.describe, frame, SPEC, channel_axis=-1, channels="colour"),
    )
    ours, describing = np.median(
        [[seconds(job, 1, time.process_time) for job in jobs] for _ in range(41)][1:], 0
    )
    detail = f"{ours * 1e3:.1f} ms against {describing * 1e3:.1f}, `{SPEC}`, medians"
    return Row(name, ours / describing, "× `tx.describe`", at_most=1.2, detail=detail)


def folder_row(model: "tx.Model", folder: Path) -> Row:
    folder.mkdir()
    for number, tile in enumerate(real_tiles(count := int(20_000 * SCALE), SIDE, seed=1)):
        Image.fromarray(tile).save(folder / f"{number:06}.jpg", quality=90)
    stores = (tx.open(f"{folder}{run}.tex") for run in range(RUNS))
    direct = seconds(lambda: model.predict(folder), RUNS, time.process_time)
    stored = seconds(lambda: model.predict(next(stores).ingest("new", folder)), RUNS, time.process_time)
    detail = f"{count / direct:,.0f} files a CPU second, `lbp`"
    return Row(
        f"`model.predict` of {count:,} JPEG files", direct / stored, "× ingesting first", detail=detail
    )


def label_scene(model_file: Path, scene: Path) -> tuple[int, float]:
    """The tiles, and the peak megabytes of the process, which must be a new one."""
    with dask.config.set(num_workers=2):
        return tx.load_model(model_file).predict(scene).sizes["tile"], peak_megabytes()


def scene_row(model: "tx.Model", scratch: Path) -> Row:
    side, block = int(40_000 * SCALE**0.5), scene_of(512)
    blocks = (block for _ in range((-(-side // 512)) ** 2))
    tifffile.imwrite(scratch / "scene.tif", blocks, shape=(side, side), dtype=np.uint8, tile=block.shape)
    model.save(scratch / "scene.model")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        tiles, peak = process.submit(label_scene, scratch / "scene.model", scratch / "scene.tif").result()
    detail = f"{tiles:,} tiles, in one process with two threads"
    return Row(f"Memory: `model.predict` of a {side:,} px scene", peak, "MB", at_most=1000, detail=detail)


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        store = tx.open((scratch := Path(folder)) / "store")
        yield frame_row("`model.predict` of one 1,024 px frame, warm", trained(store, "whole", SPEC, None))
        yield frame_row(f"The same, in 64 tiles of {SIDE} px", trained(store, "cut", SPEC, SIDE))
        quick = trained(store, "grey", "lbp", SIDE, is_rgb=False)
        yield folder_row(quick, scratch / "images")
        yield scene_row(quick, scratch)
