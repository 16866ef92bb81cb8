"""A data set of the first revision of the reading opens as it was, and an ingest brings it up to date."""

import shutil
from pathlib import Path

import pytest

import texstore as tx
from tests.store.helpers import labels_of
from texstore.ingest import options
from texstore.storage import root

SPEC = "lbp(mapping=riu2)"
MARKED = 400  # pixels in each mask


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A store that revision 1 wrote from `images` and `masks`. Never regenerate it.

    It took the ringing of a JPEG mask for marks, and missed a side file. `elm/absent.tif` has gone since.
    """
    shutil.unpack_archive(Path(__file__).with_name("reading-1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return tx.open("store")


def valid_pixels(dataset):
    tiles = dataset.tiles()
    return dict(zip(tiles["source"].values, tiles["valid"].sum(["y", "x"]).values.tolist(), strict=True))


def test_only_the_files_that_read_otherwise_are_replaced(old):
    before = old["wood"].drop("ash/dropped.tif", "ash/beside.tif")
    assert valid_pixels(before)["oak/ringing.png"] > MARKED
    assert before.extract(SPEC, dry_run=True).to_do == 0

    after = old.ingest("wood", "images", masks="masks")
    assert valid_pixels(after) == valid_pixels(before) | {"oak/ringing.png": MARKED}
    assert labels_of(after) == labels_of(before)
    assert (after.ingested.replaced, after.extract(SPEC).computed) == (1, 1)
    assert after.info()["rule"]["reading"] == 2
    said = str(after.ingested)
    assert "replaced since they differ: 1 (oak/ringing.png)" in said
    assert "found the same: 1 (oak/same.tif)" in said
    assert "older reading until they are ingested again: 1 (elm/absent.tif)" in said
    assert valid_pixels(old.dataset("wood", before.version)) == valid_pixels(before)


@pytest.mark.slow
def test_files_are_read_again_only_once(old):
    first, second = (old.ingest("wood", "images", masks="masks") for _ in range(2))
    assert first.ingested.decoded == 4  # all but the plain PNG
    assert (second.version, second.ingested.decoded) == (first.version, 0)


def test_a_file_whose_side_file_went_unseen_is_still_the_same_image(old):
    before, after = old["wood"], old.ingest("wood", "images", masks="masks")
    assert (valid_pixels(before)["ash/beside.tif"], valid_pixels(after)["ash/beside.tif"]) == (MARKED, 300)
    assert labels_of(after) == labels_of(before)


def test_another_data_set_shares_only_the_pixels_that_are_still_right(old):
    new = old.ingest("new", "images/oak", masks="masks/oak")
    assert new.ingested.decoded == 2  # all but the plain PNG
    assert set(valid_pixels(new).values()) == {MARKED}


def test_rereading_leaves_a_data_set_of_an_older_reading_alone(old):
    before = old["wood"].version
    assert old.ingest("new", "images", masks="masks", reread=True).ingested.mended == 0
    assert old["wood"].version == before


def test_a_read_only_store_serves_files_that_read_as_before(old, monkeypatch):
    def refuse(objects):
        raise tx.StoreError("The store is read-only.")

    monkeypatch.setattr(root, "writing", refuse)
    assert old.ingest("wood", "images/*/plain.png", masks="masks").version == old["wood"].version


def test_an_older_reading_does_not_add_to_a_newer(store, textures, monkeypatch):
    store.ingest("d", textures / "brick")
    monkeypatch.setattr(options, "READING_REVISION", 1)
    with pytest.raises(tx.UsageError, match="revision 2 of the reading"):
        store.ingest("d", textures / "grass")


def test_a_model_of_an_older_reading_labels_a_newer(old):
    new = old.ingest("new", "images", masks="masks")
    assert len(old["wood"].predict(new, SPEC, model="knn")["label"]) == len(new)
