"""`deep`, from store to store, against a plain timm loop over the same tiles in memory. It needs torch."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

import texstore as tx
from benchmarks.measure import RUNS, Row, real_tiles, seconds

# For each model: how many tiles are timed, and what a script needs for the same depths at 224 px.
MODELS = {
    "vit_small_patch14_dinov2.lvd142m": (96, {"img_size": 224, "out_indices": (5, 7, 9, 11)}),
    "resnet18.a1_in1k": (384, {}),
}
TARGETS = {"float32": 1, "bfloat16": 2}


def rows() -> Iterator[Row]:
    for model, (count, options) in MODELS.items():
        tiles = real_tiles(count, 200)
        loop = plain_loop(model, options)
        plain = seconds(partial(loop, tiles), RUNS)
        for precision, target in TARGETS.items():
            taken = extraction_seconds(tiles, f"deep(model={model}, precision={precision})")
            detail = f"{len(tiles) / taken:.1f} against {len(tiles) / plain:.1f} tiles/s"
            name = f"`deep`, store to store: `{model}` in {precision}"
            yield Row(name, plain / taken, "× a timm loop in float32", target, detail=detail)


def plain_loop(model: str, options: dict) -> Callable[[np.ndarray], list]:
    """With the network loaded, on all the threads that torch takes."""
    network = timm.create_model(model, pretrained=True, features_only=True, **options).eval()
    expected = timm.data.resolve_model_data_config(network) | {"input_size": (3, 224, 224), "crop_pct": 1}
    transform = timm.data.create_transform(**expected)

    @torch.inference_mode()
    def loop(tiles: np.ndarray) -> list:
        features = []
        for start in range(0, len(tiles), 16):
            images = [transform(Image.fromarray(tile).convert("RGB")) for tile in tiles[start : start + 16]]
            depths = network(torch.stack(images))
            features.append(torch.cat([torch.cat([x.mean((2, 3)), x.std((2, 3))], 1) for x in depths], 1))
        return features

    return loop


def extraction_seconds(tiles: np.ndarray, spec: str) -> float:
    """With the network loaded, on this machine's cores."""
    tx.describe(tiles[0], spec)
    with tempfile.TemporaryDirectory() as scratch:
        fresh = [tx.open(Path(scratch, f"{run}.tex")).ingest("tiles", tiles) for run in range(RUNS)]
        return seconds(lambda: fresh.pop().extract(spec), RUNS)
