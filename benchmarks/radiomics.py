"""The IBSI families beside nyxus, at 32 levels, on one thread and in CPU time."""

import importlib.util
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.measure import Row, real_tiles, seconds
from texstore.descriptors import Tiles, describe_tiles, parse

GROUPS = {
    "intensity": "INTENSITY",
    "ibsi_glcm": "GLCM",
    "glrlm": "GLRLM",
    "glszm": "GLSZM",
    "ngtdm": "NGTDM",
    "ngldm": "NGLDM",
}


def cells(count: int) -> Tiles:
    """16-bit ellipses of 1,200 px on average, cut from the photographs, each in the corner of its tile."""
    random = np.random.default_rng(0)
    pixels = real_tiles(count, 50) * np.uint16(256) + random.integers(0, 256, (count, 50, 50), np.uint16)
    sizes = random.integers(28, 51, (count, 2))
    y, x = (2 * np.indices((50, 50))[:, None] + 1) / sizes.T[..., None, None] - 1
    return Tiles(pixels[:, None], np.hypot(y, x) < 1, sizes, (0, 65535))


def for_nyxus(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """One image and its label image, with the tiles one below the other and little background to scan."""
    objects = tiles.validity()[:, 0]
    labels, used = objects * np.arange(1, len(objects) + 1)[:, None, None], objects.any(axis=2)
    return tiles.pixels[:, 0][used].astype(np.uint32), labels[used].astype(np.uint32)


def nyxus_seconds(groups: list[str], tiles: Tiles) -> float:
    from nyxus import Nyxus

    peer = Nyxus([f"*ALL_{group}*" for group in groups], coarse_gray_depth=32, n_feature_calc_threads=1)
    images = for_nyxus(tiles)
    return seconds(lambda: peer.featurize(*images), 3, time.process_time)


def beside_nyxus(spec: str, groups: list[str], subject: str, tiles: Tiles, target: float) -> Row:
    name, parts, each = f"`{spec}` on {subject}", parse(spec), 1e6 / len(tiles.pixels)
    describe_tiles(parts, tiles)  # loads the kernels
    ours = each * seconds(lambda: describe_tiles(parts, tiles), 7, time.process_time)
    if not importlib.util.find_spec("nyxus"):
        return Row(name, ours, "µs each", detail="nyxus is not installed")
    theirs = each * nyxus_seconds(groups, tiles)
    return Row(name, theirs / ours, "× nyxus", target, detail=f"{ours:,.1f} against {theirs:,.0f} µs each")


def rows() -> Iterator[Row]:
    samples = {"256 px tiles": Tiles(real_tiles(30, 256)[:, None]), "cells of 1,200 px": cells(1000)}
    for subject, tiles in samples.items():
        yield beside_nyxus("radiomics", [*GROUPS.values()], subject, tiles, 10)
        for spec, group in GROUPS.items():
            yield beside_nyxus(spec, [group], subject, tiles, 5)
