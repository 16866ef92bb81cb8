"""Real textures for a first run, from the photographs that scikit-image ships."""

from itertools import product
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

_PHOTOGRAPHS = {
    "brick": "brick",
    "grass": "grass",
    "gravel": "gravel",
    "moon": "moon",
    "stars": "hubble_deep_field",
    "tissue": "immunohistochemistry",
}
_SIDE, _PATCH = 512, 128


def write_textures(folder: Path) -> Path:
    """Fill a folder with `<class>/<patch>.png`: patches of each photograph that share no pixel."""
    for label, photograph in _PHOTOGRAPHS.items():
        pixels = np.asarray(Image.fromarray(getattr(skimage.data, photograph)()).convert("L"))
        (folder / label).mkdir(parents=True, exist_ok=True)
        for y, x in product(range(0, _SIDE, _PATCH), repeat=2):
            Image.fromarray(pixels[y : y + _PATCH, x : x + _PATCH]).save(
                folder / label / f"{y:03d}-{x:03d}.png"
            )
    return folder
