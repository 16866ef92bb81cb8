"""Reading users' files: beside Pillow, by the million, and by the gigapixel."""

import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import skimage.data
import tifffile
from distributed import Client
from PIL import Image

import texstore as tx
from benchmarks.measure import CLUSTER, Row, peak_megabytes, real_tiles, seconds
from texstore import inputs


def decoding_row(folder: Path, suffix: str, side: int, mode: str) -> Row:
    count, photograph = 20 * 512 // side, skimage.data.astronaut()
    paths = [str(folder / f"{index}.{suffix}") for index in range(count)]
    for index, path in enumerate(paths):
        Image.fromarray(np.roll(photograph, 37 * index, (0, 1))[:side, :side]).convert(mode).save(
            path, quality=90
        )
    reading = inputs.Reading()

    def survey_and_read() -> None:
        for path in paths:
            inputs.read(inputs.reopen(inputs.survey(path, reading).image), reading)

    def decode() -> None:
        for path in paths:
            Image.open(path).load()

    ours, bare = (seconds(work, 5, time.process_time) / count for work in (survey_and_read, decode))
    name = f"Hash, decode and make grey a {side} px {mode} {suffix.upper()}"
    return Row(
        name, bare / ours, "× bare Pillow", detail=f"{ours * 1e6:,.0f} µs against {bare * 1e6:,.0f} µs"
    )


def labelling_seconds(folder: Path, count: int) -> float:
    names = [f"class {index % 100}/{index}.png" for index in range(count)]
    found = [inputs.Found(f"{folder}/{name}", name, str(folder), "", 0) for name in names]
    table = folder / "labels.csv"
    table.write_text("path,label\n" + "".join(f"{index}.png,{index % 7}\n" for index in range(count)))
    return seconds(lambda: inputs.label_images(found, table), clock=time.process_time)


def gigapixel_row(folder: Path, side: int = 40_000) -> Row:
    tiles = islice(cycle(real_tiles(101, 512)), (-(-side // 512)) ** 2)
    tifffile.imwrite(
        folder / "scene.tif", tiles, shape=(side, side), dtype="u1", tile=(512, 512), bigtiff=True
    )
    with Client(**CLUSTER) as client:
        start = time.perf_counter()
        dataset = tx.open(folder / "store.tex").ingest("scene", folder / "scene.tif", tile=256)
        described = dataset.extract("lzmhpp", "glcm").computed // 2
        detail = f"{described:,} tiles in {time.perf_counter() - start:.0f} s on two workers"
        peak = max(client.run(peak_megabytes).values())
    return Row(
        f"A worker's peak: ingest and describe a {side:,} px TIFF", peak, "MB", at_most=1000, detail=detail
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield gigapixel_row(folder)
        for suffix in ("jpg", "png"):
            yield from (
                decoding_row(folder, suffix, side, mode) for side in (64, 512) for mode in ("L", "RGB")
            )
        small, large = labelling_seconds(folder, 100_000), labelling_seconds(folder, 1_000_000)
        yield Row("Label 1,000,000 images from a table", large / small, "× 100,000", detail=f"{large:.1f} s")
