"""Reading what a page shows, and what it should show, without texstore's help."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bs4 import BeautifulSoup
from PIL import Image

MARKUP = '"><img src=x onerror=alert(1)> $$x$$ &amp;'


class Evaluated(NamedTuple):
    folder: Path
    store: Any
    dataset: Any
    scores: Any

    def pixels(self, position):
        """A tile, cut from its image file."""
        place = self.dataset.features().isel(tile=position)
        y, x = place["y"].item(), place["x"].item()
        with Image.open(self.folder / place["source"].item()) as image:
            return np.asarray(image)[y : y + 32, x : x + 32]

    def confused(self, true, called, descriptor, model):
        predictions = self.scores["prediction"].sel(descriptor=descriptor, model=model).values.T
        pairs = enumerate(zip(self.scores["truth"].values, predictions, strict=True))
        return [tile for tile, (truth, answers) in pairs if truth == true and called in answers]


def soup(html):
    return BeautifulSoup(str(html), "html.parser")


def decoded(url):
    with Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,")))) as image:
        return np.asarray(image)


def tiles_in(element):
    """The pixels of each thumbnail, by the tile's position."""
    return {int(tile["data-pick"]): decoded(tile.img["src"]) for tile in element.select("figure[data-pick]")}


def flip_a_bit(store, pattern):
    (chunk,) = sorted(Path(store.location).glob(pattern))[:1]
    data = bytearray(chunk.read_bytes())
    data[len(data) // 2] ^= 1
    chunk.chmod(0o644)
    chunk.write_bytes(data)
    return chunk
