"""The descriptors on one thread, through `tx.describe`, beside the yardstick and the fastest peers."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache

import mahotas
import numpy as np
from skimage.data import immunohistochemistry
from skimage.feature import graycomatrix, graycoprops
from threadpoolctl import threadpool_limits

import texstore as tx
from benchmarks.measure import Row, real_tiles, seconds, yardstick
from texstore.descriptors import Tiles, parse

TIMES_YARDSTICK = {
    **dict.fromkeys(["lbp", "h_elbp", "v_elbp", "ce_lbp", "ce_tdp", "lzp", "lzmhpp"], 250),
    **dict.fromkeys(["circular_lbp", "hv_elbp", "ltp"], 120),
    **dict.fromkeys(["ldp", "ce_tdpm_matrix"], 55),
    **dict.fromkeys(["ldzp", "ltrp", "texture_spectrum", "cdtm", "lbpv"], 30),
    "ce_tdpm": 13,
    "letrist": 13,
    "mrelbp": 12,
    "clbp": 5,
}
SPECS = [*TIMES_YARDSTICK, "glcm", "glcm(levels=256)"]
PIXELS = 1 << 24
SHARE_OF_PLAIN_RATE = {
    "with a mask": 1 / 2,
    "on uint16": 1 / 3,
    "on float32": 1 / 5,
    "on 64 px tiles": 1 / 2,
    "on one 4096 px image": 1 / 2,
    "on 32 px tiles": None,
}
MRELBP_TIMES_YARDSTICK = {"on uint16": 6, "on float32": 3}
# Given a name alone, Numba still uses every extension of this CPU.
HASWELL = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}

FIRST_CALL = """
import time, numpy as np, texstore as tx
from texstore import kernels
tile, _ = np.zeros((128, 128), np.uint8), tx.describe
start = time.process_time()
tx.describe(tile, "mrelbp+letrist+colour+lzmhpp+ce_tdpm+lbp")
spent = time.process_time() - start
used = [each.stats for each in vars(kernels).values() if hasattr(each, "stats")]
print(spent, sum(each.cache_hits.total() for each in used), sum(each.cache_misses.total() for each in used))
"""


def rate(work: Callable[[], object], pixels: int) -> float:
    """Pixels a second of CPU time, the median of about a quarter second's runs after one to warm up."""
    first = seconds(work, 1, time.process_time)
    return pixels / seconds(work, min(max(int(0.25 / first), 3), 21), time.process_time)


@cache
def sample(kind: str) -> dict:
    """Arguments for `tx.describe`. Deep pixels get noise in their low bits, so that all bits matter."""
    if kind == "on one 4096 px image":
        return {"image": np.block([list(row) for row in real_tiles(64, 512).reshape(8, 8, 512, 512)])}
    side = {"on 64 px tiles": 64, "on 32 px tiles": 32}.get(kind, 128)
    tiles = real_tiles(PIXELS // side**2, side)
    if kind == "with a mask":
        return {
            "image": tiles,
            "mask": np.tile(np.hypot(*np.indices((128, 128)) - 64) < 60, (len(tiles), 1, 1)),
        }
    if kind in ("on uint16", "on float32"):
        deep = 256 * (tiles + np.random.default_rng(0).uniform(0, 1, tiles.shape))
        return {"image": deep.astype(kind.removeprefix("on ")), "value_range": (0, 65535)}
    return {"image": tiles}


@cache
def described(spec: str, kind: str = "plain") -> float:
    arguments = sample(kind)
    if TIMES_YARDSTICK.get(spec, 30) < 30 and arguments["image"].ndim == 3:  # the slow ones get fewer tiles
        arguments = {
            key: value[: len(value) // 4] if key != "value_range" else value
            for key, value in arguments.items()
        }
    return rate(lambda: tx.describe(descriptor=spec, **arguments), arguments["image"].size)


def colour() -> Row:
    """As decoders give RGB, with the colours of a pixel side by side."""
    crops = immunohistochemistry().reshape(4, 128, 4, 128, 3).swapaxes(1, 2).reshape(16, 128, 128, 3)
    tiles = np.tile(crops, (PIXELS // crops[..., 0].size, 1, 1, 1))
    ours = rate(lambda: tx.describe(tiles, "colour", channel_axis=-1), PIXELS)
    return Row("`colour` on RGB", ours / yardstick(), "× yardstick", 50, detail=f"{ours / 1e6:,.0f} Mpx/s")


def scikit_image_glcm(tile: np.ndarray) -> list:
    matrices = graycomatrix(tile // 8, [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)
    return [graycoprops(matrices, name) for name in ("contrast", "correlation", "ASM", "homogeneity")]


def beside_peer(spec: str, name: str, peer: Callable[[np.ndarray], object]) -> Row:
    tiles = sample("plain")["image"][:60]
    with threadpool_limits(1):
        ours, theirs = described(spec), rate(lambda: [peer(tile) for tile in tiles], tiles.size)
    return Row(
        f"`{spec}`",
        ours / theirs,
        f"× {name}",
        5,
        detail=f"{ours / 1e6:.0f} against {theirs / 1e6:.1f} Mpx/s",
    )


def slowest(kind: str, target: float | None) -> Row:
    shares = {spec: described(spec, kind) / described(spec) for spec in SPECS}
    worst, median = min(shares, key=shares.get), np.median([*shares.values()])
    detail = f"`{worst}`, {described(worst, kind) / 1e6:,.0f} Mpx/s; the median is {median:.2f}"
    return Row(
        f"The worst case {kind}", shares[worst], "of its own rate", target and round(target, 2), detail=detail
    )


def deep_mrelbp(kind: str, target: float) -> Row:
    ours = described("mrelbp", kind)
    detail = f"{ours / 1e6:,.0f} Mpx/s, {ours / described('mrelbp'):.2f} of its own rate"
    return Row(f"`mrelbp` {kind}", ours / yardstick(), "× yardstick", target, detail=detail)


def without_avx512(spec: str) -> Row:
    script = f"from benchmarks.kernels import described; print(described({spec!r}))"
    ours = float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | HASWELL))
    name, detail = f"`{spec}` compiled for Haswell, without AVX-512", f"{ours / 1e6:,.0f} Mpx/s"
    return Row(name, ours / described(spec), "of its own rate", 0.5, detail=detail)


def mixed_sizes(spec: str) -> Row:
    [descriptor], pixels = parse(spec), real_tiles(5000, 160)[:, None]
    sizes = 90 + np.column_stack(np.divmod(np.random.default_rng(0).permutation(5000), 71))
    mixed, equal = Tiles(pixels, sizes=sizes), Tiles(pixels[..., :125, :125].copy())
    ours = rate(lambda: descriptor.compute(mixed), sizes.prod(axis=1).sum())
    share = ours / rate(lambda: descriptor.compute(equal), equal.pixels.size)
    return Row(
        f"`{spec}` on 5,000 tiles of 5,000 sizes",
        share,
        "of one size's rate",
        detail=f"{ours / 1e6:,.0f} Mpx/s",
    )


def one_tile(spec: str, target: float | None) -> Row:
    tiles = sample("plain")["image"][:200]
    ours = rate(lambda: [tx.describe(tile, spec) for tile in tiles], tiles.size)
    detail = f"{128 * 128 / ours * 1e6:.0f} µs a call"
    return Row(
        f"`{spec}` of one 128 px tile, labels included",
        ours / yardstick(),
        "× yardstick",
        target,
        detail=detail,
    )


def second_process() -> Row:
    runs = [
        subprocess.run([sys.executable, "-c", FIRST_CALL], capture_output=True, check=True) for _ in range(2)
    ]
    spent, loaded, compiled = map(float, runs[-1].stdout.split())
    detail = f"{loaded:.0f} loaded; the call takes {spent:.2f} s, with importing Numba"
    return Row(
        "A second process's first call of the default descriptors",
        compiled,
        "kernels compiled",
        at_most=0,
        detail=detail,
    )


def rows() -> Iterator[Row]:
    for spec, target in TIMES_YARDSTICK.items():
        ours = described(spec)
        yield Row(f"`{spec}`", ours / yardstick(), "× yardstick", target, detail=f"{ours / 1e6:,.0f} Mpx/s")
    yield colour()
    yield beside_peer("glcm", "scikit-image", scikit_image_glcm)
    yield beside_peer("glcm(levels=256)", "mahotas", mahotas.features.haralick)
    for kind, target in SHARE_OF_PLAIN_RATE.items():
        yield slowest(kind, target)
    yield from (deep_mrelbp(kind, target) for kind, target in MRELBP_TIMES_YARDSTICK.items())
    yield from map(without_avx512, ["mrelbp", "letrist"])
    yield from map(mixed_sizes, ["lzmhpp", "ce_tdpm"])
    yield from (one_tile("lbp", 8), one_tile("lzmhpp", 8), one_tile("glcm", None))
    yield second_process()
