"""Data sets of regions and of annotated tiles, driven at random against a dictionary of their files."""

import random
from itertools import product

import numpy as np
import pytest
from PIL import Image

from tests.store.helpers import coordinates, damage, polygons
from texstore.ingest.files import listing, lots
from texstore.storage import spill

PATHS = [f"{folder}/{name}" for folder in ("ok", "ill") for name in "abc"]
BOXES = [(1, 1, 6, 4), (1, 5, 4, 9), (7, 2, 13, 5), (8, 7, 10, 13)]


class Walk:
    def __init__(self, store, folder, seed, kind):
        self.store, self.folder, self.random, self.kind = store, folder, random.Random(seed), kind
        self.options = {kind: folder / "drawn"} | (
            {"tile": 3, "stride": 1, "cover": 0} if kind == "annotations" else {}
        )
        self.pixels, self.boxes, self.pictures = {}, {}, np.random.default_rng(seed)
        for path in PATHS[1:5]:
            self.photograph(path)

    def pick(self):
        return self.random.choice(sorted(self.pixels))

    def photograph(self, path=None):
        path = path or self.random.choice(PATHS)
        self.pixels[path] = self.pictures.integers(0, 256, (16, 16), np.uint8)
        (self.folder / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(self.pixels[path]).save(self.folder / f"in/{path}.png")
        self.draw(path)

    def draw(self, path=None):
        path, choice = path or self.pick(), self.random.choice
        chosen = self.random.sample(BOXES, choice([0, 1, 2, 3]) if path != "ok/b" else 2)
        self.boxes[path] = [
            ((a + choice([0, 1]), b, c + choice([0, 1]), d), choice("xy")) for a, b, c, d in chosen
        ]
        polygons(
            self.folder / f"drawn/{path}.geojson",
            *((box, {"class": label}) for box, label in self.boxes[path]),
        )

    def move(self):
        old, new = self.pick(), self.random.choice(PATHS)
        if "ok/b" not in (old, new):
            for name in ("in/{}.png", "drawn/{}.geojson"):
                (self.folder / name.format(old)).replace(self.folder / name.format(new))
            self.pixels[new], self.boxes[new] = self.pixels.pop(old), self.boxes.pop(old)

    def drop(self):
        self.store["own"].drop(self.random.choice(coordinates(self.store["own"], "source"))[0])

    def compact(self):
        self.store.compact()

    def damage(self):
        damage(self.store, self.random.choice(sorted(self.store["own"]._version.segments)))
        self.store.verify(repair=True)

    def expected(self):
        for path, boxes in self.boxes.items():
            for (left, top, right, bottom), label in boxes:
                corners = product(range(top - 1, bottom - 1), range(left - 1, right - 1))
                for y, x in corners if self.kind == "annotations" else [(top, left)]:
                    yield f"{path}.png", y, x, label, self.pixels[path][y : y + 2, x].tolist()

    def check(self, dataset):
        tiles = dataset.tiles().compute()
        columns = (tiles[name].values.tolist() for name in ("source", "top", "left", "label"))
        assert sorted(zip(*columns, tiles.values[:, :2, 0].tolist(), strict=True)) == sorted(self.expected())
        contents = {*coordinates(dataset, "source", "content")}
        assert (
            len(contents)
            == len(dict(contents))
            == len({*dict(contents).values()} - {0})
            == dataset.info()["images"]
        )

    def ingest(self):
        again = {"exact": True, "restore": True, "reread": self.random.random() < 0.2}
        self.check(own := self.store.ingest("own", self.folder / "in", **self.options, **again))
        if self.random.random() < 0.3:
            self.check(self.store.mirror(self.folder / "in", **self.options))
        if self.random.random() < 0.3:
            parts = (own.where(label=label) for (label,) in sorted({*coordinates(own, "label")}))
            self.check(self.store.ingest("union", *parts, exact=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["regions", "annotations"])
@pytest.mark.parametrize("batch", [2, 100])
def test_tiles_follow_their_files_and_outlines(store, tmp_path, monkeypatch, small_segments, kind, batch):
    monkeypatch.setattr(listing, "BATCH_FILES", batch)
    monkeypatch.setattr(spill, "MOST_ROWS", batch)
    monkeypatch.setattr(lots, "SAMPLE_FILES", 2)
    walk = Walk(store, tmp_path, batch, kind)
    walk.ingest()
    for step in [walk.draw, walk.move, walk.drop, walk.photograph, walk.compact, walk.damage] * 2:
        walk.random.choice([walk.draw, walk.move, walk.photograph])()
        step()
        walk.ingest()
