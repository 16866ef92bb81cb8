"""The folders that users bring, and bring again."""

import os
import shutil

import numpy as np
import pytest

import texstore as tx
from tests.inputs.samples import BRICK, GRASS, column, encoded, put


def fill(folder, *names, start=0):
    """A different small image under each name."""
    for shift, name in enumerate(names, start):
        put(folder / name, encoded(np.roll(GRASS, 7 * shift, 0)[:32, :32], "PNG"))


def test_the_label_is_the_parent_folder(folder, ingest):
    fill(folder, "oak/1.png", "2024/ash/1.png", "loose.png")
    assert column(ingest(), "label") == {"oak/1.png": "oak", "2024/ash/1.png": "ash", "loose.png": ""}


def test_top_folders_set_the_split_that_evaluation_uses(folder, ingest):
    for index, split in enumerate(["train", "train", "train", "val", "test"]):
        put(folder / split / f"brick/{index}.png", BRICK[16 * index :])
        put(folder / split / f"grass/{index}.png", GRASS[16 * index :])
    dataset = ingest()
    assert column(dataset, "split")["val/brick/3.png"] == "val"
    assert set(column(dataset, "label").values()) == {"brick", "grass"}
    assert dataset.evaluate("lbp").attrs["split"] == "given"


def test_a_pattern_sets_any_coordinate(folder, ingest):
    fill(folder, "oak/tree 1/scale_3.png")
    dataset = ingest(label_pattern=r"(?P<label>[^/]+)/(?P<group>[^/]+)/scale_(?P<scale>\d)")
    assert [dataset.tiles()[name].item() for name in ("label", "group", "scale")] == ["oak", "tree 1", "3"]


def test_a_flat_folder_takes_labels_from_file_names(folder, ingest):
    fill(folder, "D1.png", "D10.png")
    assert column(ingest(label_pattern=r"(?P<label>[^/]+)\."), "label") == {"D1.png": "D1", "D10.png": "D10"}


def test_odd_names_and_wrong_suffixes_are_read(folder, ingest):
    names = ["A.JPG", "b.Tiff", "with space.png", "café/é.png", "木目/樫.png", "copy [1].png"]
    fill(folder, *names, os.fsdecode(b"caf\xe9/1.png"))
    put(folder / "gif.jpg", encoded(BRICK, "GIF"))
    assert set(column(ingest(), "label")) == {*names, "gif.jpg", r"caf\xe9/1.png"}


def test_junk_and_stores_are_left_out(folder):
    fill(folder, "oak/1.png", ".ipynb_checkpoints/1.png", "__MACOSX/oak/1.png")
    for name in (".DS_Store", "oak/._1.png", "oak/Thumbs.db", "README.txt"):
        put(folder / name, b"junk")
    for name in ("first.tex", "first.tex", "second.tex"):
        assert list(column(tx.open(folder / name).ingest("set", folder), "label")) == ["oak/1.png"]


def test_bad_files_are_all_named_and_decoded_work_is_kept(folder, ingest, store):
    fill(folder, "1.png", "2.png")
    jpeg = encoded(BRICK, "JPEG")
    put(folder / "half.jpg", jpeg[: len(jpeg) // 2])
    put(folder / "empty.png", b"")
    (folder / "unreadable.png").symlink_to("nowhere")
    with pytest.raises(tx.InputError, match=r"(?s)(?=.*half\.jpg)(?=.*empty\.png)(?=.*unreadable\.png)"):
        ingest()
    assert "set" not in store
    summary = ingest(skip_bad=True).ingested
    assert {failure["source"] for failure in summary.failed} == {"half.jpg", "empty.png", "unreadable.png"}
    assert summary.images == 2
    assert summary.decoded <= 1  # the half JPEG is tried again


@pytest.mark.parametrize(
    ("name", "cause"), [("", "No images"), ("gone", "does not exist"), ("loop", "symlink loop")]
)
def test_a_source_without_images_is_explained(folder, store, name, cause):
    put(folder / "notes.txt", b"none yet")
    (folder / "loop").symlink_to("loop")
    with pytest.raises(tx.InputError, match=cause):
        store.ingest("set", folder / name)


def test_a_loop_among_images_is_reported_and_not_followed(folder, ingest):
    fill(folder, "oak/1.png")
    (folder / "oak/up").symlink_to("..")
    with pytest.warns(tx.TexstoreWarning, match="oak/up is a symlink loop"):
        assert len(ingest()) == 1


@pytest.mark.slow
def test_only_what_is_new_is_read(folder, ingest, store, tmp_path):
    fill(folder, "a/1.png", "a/2.png", "b/1.png")
    first = ingest()
    before = first.features("lbp")["lbp"].sortby("source").values
    assert (ingest().version, ingest().ingested.added) == (first.version, 0)

    copy = store.ingest("copy", shutil.copytree(folder, tmp_path / "elsewhere"))
    assert (copy.ingested.decoded, copy.extract("lbp").computed) == (0, 0)

    fill(folder, "b/2.png", start=3)
    grown = ingest()
    assert (grown.ingested.decoded, grown.ingested.added, grown.extract("lbp").computed) == (1, 1, 1)

    put(folder / "a/1.png", BRICK)
    changed = ingest()
    assert (changed.ingested.decoded, len(changed), changed.version) == (1, 4, grown.version + 1)
    np.testing.assert_array_equal(
        changed.features("lbp")["lbp"].sortby("source")[0], tx.describe(BRICK, "lbp")
    )
    np.testing.assert_array_equal(
        store.dataset("set", first.version).features("lbp")["lbp"].sortby("source"), before
    )


def test_the_same_name_in_another_folder_replaces_nothing(store, tmp_path):
    for start, day in enumerate(["monday", "tuesday"]):
        fill(tmp_path / day, "ok/001.png", start=start)
        dataset = store.ingest("set", tmp_path / day)
    assert list(column(dataset, "label").values()) == ["ok", "ok"]
    fill(tmp_path / "monday", "ok/001.png", start=2)
    assert column(store.ingest("set", tmp_path / "monday"), "label") == column(dataset, "label")


def test_a_data_set_keeps_its_own_tile_size(folder, ingest):
    fill(folder, "1.png")
    ingest(tile=16)
    fill(folder, "2.png", start=1)
    with pytest.raises(tx.UsageError, match=r"`tile=16`.*`tile=8`"):
        ingest(tile=8)
    assert ingest().tiles().shape == (8, 16, 16)


def test_identical_images_are_both_kept_and_share_a_fold(folder, ingest):
    for name, pixels in {"brick": BRICK, "grass": GRASS}.items():
        for index in range(4):
            put(folder / name / f"{index}.png", pixels[32 * index :][:32])
            put(folder / name / f"copy of {index}.bmp", pixels[32 * index :][:32])
    dataset = ingest()
    (folds,) = dataset.evaluate("lbp", folds=4)["tile_fold"].values
    originals = [source.replace("copy of ", "")[:-4] for source in column(dataset, "label")]
    assert (len(dataset), len(set(folds)), len(set(zip(originals, folds, strict=True)))) == (16, 4, 8)


def test_the_command_fails_on_a_bad_file_unless_told_to_skip_it(folder, store, cli):
    fill(folder, "1.png")
    put(folder / "empty.png", b"")
    failed = cli("ingest", store.location, "set", folder)
    assert (failed.status, "empty.png" in failed.err) == (1, True)
    skipped = cli("ingest", store.location, "set", folder, "--skip-bad", "--json")
    assert (skipped.status, skipped.json["images"], len(skipped.json["failed"])) == (0, 1, 1)
