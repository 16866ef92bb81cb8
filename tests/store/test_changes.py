"""An image has only the labels that someone gave it, and the summary tells each change."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import texstore as tx
from tests.store.helpers import by_source, described, labels_of, save


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["ok/0.png", "ok/1.png", "defect/2.png"]):
        save(tmp_path / "in" / name, seed)
    return tmp_path / "in"


def notes(dataset):
    return "\n".join(dataset.ingested.notes)


def table(**columns):
    return pd.DataFrame(columns)


def test_new_content_under_an_old_name_inherits_nothing(store, folder):
    store.ingest(
        "d", folder, labels=table(path=["ok/0.png", "ok/1.png"], label="foil", group="p1", day="monday")
    )
    save(folder / "ok/0.png", 7)
    dataset = store.ingest("d", folder)
    assert labels_of(dataset) == {"ok/0.png": "", "ok/1.png": "foil", "defect/2.png": ""}
    assert (labels_of(dataset, "group")["ok/0.png"], labels_of(dataset, "day")["ok/0.png"]) == (
        "ok/0.png",
        "",
    )
    assert "none of the old content's labels: 1 (ok/0.png)" in notes(dataset)


def test_the_same_picture_saved_again_or_masked_anew_keeps_its_labels(store, folder, tmp_path):
    masks = shutil.copytree(folder, tmp_path / "masks")
    store.ingest("d", folder, masks=masks, tile=16, min_valid=0.5).relabel({"ok/0.png": "a", "ok/1.png": "b"})
    Image.open(folder / "ok/0.png").save(folder / "ok/0.png", compress_level=0)
    Image.fromarray(np.tile(np.arange(48) < 32, (48, 1))).save(masks / "ok/1.png")
    dataset = store.ingest("d", folder, masks=masks)
    assert labels_of(dataset) == {"ok/0.png": "a", "ok/1.png": "b", "defect/2.png": "defect"}
    assert (dataset.ingested.replaced, len(dataset)) == (2, 24)
    assert "given earlier, and not their folder's: 2" in notes(dataset)


@pytest.mark.slow
@pytest.mark.parametrize("move", [shutil.move, shutil.copy])
def test_a_file_moved_to_another_class_takes_that_class(store, folder, move):
    store.ingest("d", folder, labels=table(path=["ok/0.png"], group="p1")).extract("lbp")
    move(folder / "ok/0.png", folder / "defect/0.png")
    (folder / "ok/0.png").unlink(missing_ok=True)
    dataset = store.ingest("d", folder)
    assert dataset.extract("lbp").computed == 0
    assert labels_of(dataset) == {"defect/0.png": "defect", "ok/1.png": "ok", "defect/2.png": "defect"}
    assert labels_of(dataset, "group")["defect/0.png"] == "p1"
    summary = dataset.ingested
    assert (summary.moved, summary.relabelled, summary.added, summary.dropped) == (1, 1, 0, 0)
    assert "ok/0.png to defect/0.png" in notes(dataset)


def test_a_renamed_file_keeps_its_correction(store, folder):
    store.ingest("d", folder).relabel({"ok/0.png": "suspect"})
    (folder / "ok/0.png").rename(folder / "ok/first.png")
    assert labels_of(store.ingest("d", folder)) == {
        "ok/first.png": "suspect",
        "ok/1.png": "ok",
        "defect/2.png": "defect",
    }


def test_labels_follow_files_that_swap_names(store, folder):
    store.ingest("d", folder, labels={"ok/0.png": "a", "ok/1.png": "b"})
    for old, new in (("0", "x"), ("1", "0"), ("x", "1")):
        (folder / f"ok/{old}.png").rename(folder / f"ok/{new}.png")
    dataset = store.ingest("d", folder)
    assert labels_of(dataset) == {"ok/0.png": "b", "ok/1.png": "a", "defect/2.png": ""}
    assert by_source(dataset) == {source: described(folder / source) for source in labels_of(dataset)}


def test_a_file_sorted_out_of_an_inbox_is_not_held_twice(store, folder, tmp_path):
    save(tmp_path / "inbox" / "9.png", 9)
    store.ingest("d", tmp_path / "inbox")
    (tmp_path / "inbox" / "9.png").rename(folder / "ok/9.png")
    assert labels_of(store.ingest("d", folder)).items() >= {("ok/9.png", "ok")}
    assert len(store["d"]) == 4


@pytest.mark.slow
def test_a_moved_folder_is_followed(store, folder, tmp_path):
    store.ingest("d", folder)
    moved = folder.rename(tmp_path / "moved")
    assert store.ingest("d", moved).ingested.moved == 3
    save(moved / "ok/0.png", 8)
    assert (store.ingest("d", moved).ingested.replaced, len(store["d"])) == (1, 3)


@pytest.mark.slow
def test_a_dropped_file_stays_dropped_until_it_is_restored(store, folder, tmp_path):
    store.ingest("d", folder, tile=16).relabel({"ok/1.png": "suspect"}).drop("ok/1.png")
    (folder / "ok/1.png").touch()
    for source in (folder, folder / "ok/1.png", shutil.copytree(folder, tmp_path / "copy")):
        dataset = store.ingest("d", source)
        assert (len(dataset), dataset.version) == (18, 3)
        assert "`restore=True` takes them back: 1 (ok/1.png)" in notes(dataset)
    (folder / "ok/1.png").rename(folder / "ok/9.png")
    assert len(store.ingest("d", folder, exact=True)) == 18
    assert len(store.ingest("other", folder, tile=16)) == 27
    with pytest.raises(tx.UsageError, match="No image"):
        store["d"].drop("ok/9.png")
    restored = store.ingest("d", folder, restore=True)
    assert (len(restored), labels_of(restored)["ok/9.png"]) == (27, "suspect")


@pytest.mark.slow
def test_a_drop_outlasts_the_restating_of_the_tables(store, folder):
    dataset = store.ingest("d", folder).drop("ok/1.png")
    for number in range(17):
        dataset = dataset.relabel({"ok/0.png": str(number)})
    assert len(store.ingest("d", folder)) == 2


def test_new_content_under_a_dropped_name_is_added(store, folder):
    store.ingest("d", folder).drop("ok/1.png")
    save(folder / "ok/1.png", 8)
    summary = store.ingest("d", folder).ingested
    assert (summary.images, summary.added, summary.replaced) == (3, 1, 0)
    save(folder / "ok/1_old.png", 1)
    assert set(labels_of(store.ingest("d", folder))) == {"ok/0.png", "ok/1.png", "defect/2.png"}


def test_a_kept_file_is_not_taken_for_its_dropped_twin(store, folder):
    shutil.copy(folder / "ok/1.png", folder / "defect/9.png")
    store.ingest("d", folder).drop("defect/9.png")
    (folder / "defect/9.png").unlink()
    (folder / "ok").rename(folder / "good")
    assert labels_of(store.ingest("d", folder)) == {
        "good/0.png": "good",
        "good/1.png": "good",
        "defect/2.png": "defect",
    }


def test_each_column_remembers_its_own_pattern_and_corrections_stand(store, tmp_path):
    save(tmp_path / "in" / "oak_p1.png", 0)
    dataset = store.ingest("d", tmp_path / "in", label_pattern="(?P<label>[a-z]+)_")
    dataset.relabel({"oak_p1.png": "ash"}).relabel(label_pattern=r"(?P<group>p\d)")
    save(tmp_path / "in" / "day2" / "elm_p5.png", 1)
    dataset = store.ingest("d", tmp_path / "in", labels=table(path=["oak_p1.png"], split="train"))
    assert labels_of(dataset) == {"oak_p1.png": "ash", "day2/elm_p5.png": "elm"}
    assert labels_of(dataset, "group")["day2/elm_p5.png"] == "p5"


def test_an_exact_ingest_names_what_it_drops_and_keeps_what_it_cannot_read(store, folder):
    store.ingest("d", folder)
    (folder / "ok/0.png").unlink()
    (folder / "ok/1.png").write_bytes(b"")
    dataset = store.ingest("d", folder, exact=True, skip_bad=True)
    assert set(labels_of(dataset)) == {"ok/1.png", "defect/2.png"}
    assert "not among these sources: 1 (ok/0.png)" in notes(dataset)


def test_a_mirror_forgets_drops_and_columns(store, folder):
    store.mirror(folder, labels=table(path=["ok/0.png"], label="a", day="monday")).drop("ok/1.png")
    dataset = store.mirror(folder, labels=table(path=["ok/0.png"], label="a"))
    assert (len(dataset), set(labels_of(dataset, "day").values())) == (3, {""})


def test_one_scene_under_two_masks_is_two_images(store):
    scene, left = (
        np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8),
        np.tile(np.arange(32) < 16, (32, 1)),
    )
    for _ in range(2):
        store.ingest("d", scene, masks=left, labels=["forest"])
        dataset = store.ingest("d", scene, masks=~left, labels=["water"])
    tiles = dataset.tiles()
    assert (dataset.version, tiles["label"].values.tolist()) == (2, ["forest", "water"])
    np.testing.assert_array_equal(tiles["valid"], [left, ~left])


def test_processed_tiles_keep_the_groups_of_their_images(store, folder):
    tiles = store.ingest("d", folder, tile=24).tiles()
    for name, source in {"stack": tiles // 2, "list": list(tiles[:6] // 2)}.items():
        groups = store.ingest(name, source).tiles()["group"].values
        assert groups.tolist() == tiles["source"].values[: len(groups)].tolist()
    sided = tiles.assign_coords(split=("tile", ["train"] * 8 + ["test"] * 4))
    assert store.ingest("sided", sided // 2).tiles()["split"].values.tolist() == ["train"] * 8 + ["test"] * 4


def test_identical_images_under_two_labels_are_named(store, folder):
    shutil.copy(folder / "ok/0.png", folder / "defect/9.png")
    assert "defect/9.png = ok/0.png" in notes(store.ingest("d", folder))


def test_labels_that_differ_only_in_case_are_pointed_out(store, folder):
    save(folder / "OK" / "3.png", 3)
    assert "'OK' and 'ok'" in notes(store.ingest("d", folder))


def test_pixels_in_a_far_narrower_range_are_pointed_out(store):
    stack = np.random.default_rng(0).integers(0, 65536, (4, 16, 16)).astype(np.uint16)
    store.ingest("d", stack, value_range=(0, 65535))
    assert not notes(store.ingest("d", stack // 2))
    assert "span only 0 to 255" in notes(store.ingest("d", stack // 256))
