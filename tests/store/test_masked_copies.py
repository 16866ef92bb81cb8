"""A picture is the same picture whichever of its tiles a mask leaves out."""

import numpy as np
import pytest
from PIL import Image

from tests.store.helpers import labels_of, save
from texstore.storage import segments, table


@pytest.fixture(
    autouse=True,
    params=[
        "one piece",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("many pieces", "many spans")),
    ],
)
def _cutting(request, monkeypatch):
    if request.param != "one piece":
        monkeypatch.setattr(segments, "SEGMENT_TILES", 3)
    if request.param == "many spans":
        monkeypatch.setattr("texstore.storage.layers.PART_ROWS", 2)
        monkeypatch.setattr(table, "_SPAN_ROWS", 2)


def mask(path, rows):
    valid = np.zeros((48, 48), np.uint8)
    valid[rows] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(valid).save(path)
    return path


@pytest.mark.slow
def test_copies_under_other_masks_stay_on_one_side_and_may_differ_in_label(store, tmp_path):
    for label, rows in {"tumour": np.s_[:16], "stroma": np.s_[16:]}.items():
        for seed in range(4):
            save(tmp_path / "in" / label / f"{seed}.png", seed)
            mask(tmp_path / "masks" / label / f"{seed}.png", rows)
    slides = store.ingest("slides", tmp_path / "in", masks=tmp_path / "masks", tile=16, min_valid=0.5)
    assert not any("Identical" in note for note in slides.ingested.notes)
    left = slides.where(x=[0, 16])
    for dataset in (slides, left, store.ingest("union", left)):
        scores = dataset.evaluate("lbp", model="knn", folds=4, split="image")
        pictures = [source.rpartition("/")[2] for source in scores["source"].values]
        folds = scores["tile_fold"].values[0]
        assert folds.min() == 0
        assert len({*zip(pictures, folds, strict=True)}) == 4


def test_a_new_mask_keeps_labels_and_drops(store, tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / "in" / "ok" / f"{name}.png", seed)
    top = mask(tmp_path / "top.png", np.s_[:16])
    source = store.ingest("source", tmp_path / "in", masks=top, tile=16, min_valid=0.5)
    store.ingest("union", source).relabel({"ok/a.png": "suspect"}).drop("ok/b.png")
    source = store.ingest("source", tmp_path / "in", masks=mask(tmp_path / "rest.png", np.s_[16:]))
    union = store.ingest("union", source)
    assert (len(union), labels_of(union)) == (6, {"ok/a.png": "suspect"})
