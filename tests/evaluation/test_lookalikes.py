"""What a default split keeps together beyond groups: look-alike images, and the pages of a file."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

import texstore as tx
from tests.evaluation.made_up import classes
from texstore.errors import StoreError
from texstore.evaluate import evaluate
from texstore.evaluate.splits.lookalikes import search
from texstore.evaluate.splits.lookalikes.signatures import RECIPE, Albums
from texstore.evaluate.splits.units import ALIKE, components
from texstore.storage import root, segments


def exposures(parts, each=3, side=64, seed=0):
    """Of each part: images that differ in their gain, lighting and noise."""
    random = np.random.default_rng(seed)
    surfaces = np.kron(random.uniform(60, 160, (parts, 32, 32)), np.ones((side // 32, side // 32)))
    images = surfaces.repeat(each, axis=0) * random.uniform(0.6, 1.1, (parts * each, 1, 1))
    lighting = 1 + random.uniform(-0.3, 0.3, (parts * each, 1, 1)) * np.linspace(0, 1, side)
    return (images * lighting + random.uniform(0, 20, images.shape)).astype(np.uint8)


def score(dataset, **options):
    return dataset.evaluate("lbp(mapping=u2)", model="lda", **options)


def notes(scores):
    return " ".join(scores.attrs["notes"])


def together(scores, count):
    """Whether each run of that many tiles lies on one side."""
    fold = scores["tile_fold"].values[0].reshape(-1, count)
    return bool((fold == fold[:, :1]).all())


def signatures(dataset):
    albums, objects = Albums(dataset._index), dataset._version.objects
    return np.concatenate([album.signatures(objects, keep=False) for album in albums.all])


def sets(dataset):
    firsts = np.sort(np.unique(dataset.tiles()["source"].values, return_index=True)[1])
    return search.find(dataset._index, firsts, ALIKE).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"folds": 4}, {"train": 0.5}])
@pytest.mark.parametrize(("cutting", "tiles"), [({}, 1), ({"tile": 32, "stride": 16}, 9)])
def test_exposures_of_a_part_stay_on_one_side(store, options, cutting, tiles):
    parts = store.ingest("parts", exposures(12), labels=classes(2, 18), **cutting)
    scores = score(parts, **options)
    assert together(scores, 3 * tiles)
    assert "Joined 36 look-alike images into 12 sets" in notes(scores)
    assert (scores.attrs["joined_look_alikes"], scores.attrs["unjoined_look_alikes"]) == (36, 0)
    by_image = score(parts, split="image", **options)
    assert together(by_image, tiles)
    assert not together(by_image, 3 * tiles)


def test_signatures_follow_the_recipe(store):
    image = exposures(1, 1)[0]
    cells = image.reshape(32, 2, 32, 2).mean(axis=(1, 3))
    logs = np.log(cells + cells.mean() / 64)
    blurred, weights = (gaussian_filter(x, 1.5, mode="constant", truncate=9) for x in (logs, logs * 0 + 1))
    detail = logs - blurred / weights
    detail += detail.mean() - detail.mean(axis=0) - detail.mean(axis=1, keepdims=True)
    expected = 127 * np.tanh(detail / np.abs(detail).mean())
    np.testing.assert_allclose(signatures(store.ingest("one", image[None]))[0], expected.ravel(), atol=0.501)


def test_tiles_and_pieces_give_the_whole_image_s_signature(store, monkeypatch):
    images = exposures(3, 1, side=96)
    whole = signatures(store.ingest("whole", images))
    np.testing.assert_array_equal(signatures(store.ingest("cut", images, tile=16)), whole)
    monkeypatch.setattr(segments, "SEGMENT_TILES", 16)
    divided = store.ingest("divided", images, tile=8)
    assert divided.info()["segments"] > 3
    np.testing.assert_array_equal(signatures(divided), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda images: images.astype(np.uint16) * 200, {}),
        (lambda images: images.astype(np.float32) * 1e-12, {}),
        (lambda images: np.where(np.eye(64), np.nan, images.astype(np.float32) - 100), {}),
        (lambda images: np.stack([images, images // 2], axis=1), {"channel_axis": 1, "channels": "keep"}),
        (lambda images: images[:, :40:2, :40:2], {}),
    ],
    ids=["16 bits", "faint", "negative and NaN", "channels", "20 px"],
)
def test_any_pixels_are_compared(store, change, options):
    assert sets(store.ingest("parts", change(exposures(4, 2)), **options)) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("cutting", [{}, {"tile": 16, "min_valid": 0.5}])
def test_neither_a_mask_nor_what_it_hides_makes_images_alike(store, cutting):
    images, valid = exposures(4, 2), np.ones((8, 64, 64), bool)
    valid[:, 8:56, :52] = False
    images = np.where(valid, images, images[0])
    assert sets(store.ingest("parts", images, masks=valid, **cutting)) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_flat_and_tiny_images_are_not_alike_by_chance(store):
    flat = np.arange(20, dtype=np.uint8)[:, None, None] * np.ones((50, 50), np.uint8)
    tiny = np.random.default_rng(0).integers(256, size=(300, 5, 5), dtype=np.uint8)
    assert sets(store.ingest("flat", flat)) == list(range(20))
    assert sets(store.ingest("tiny", tiny)) == list(range(300))


@pytest.mark.slow
def test_smooth_images_are_not_chained_by_chance_but_their_repeats_are_found(store):
    images = gaussian_filter(np.random.default_rng(0).normal(size=(1500, 32, 32)), (0, 3, 3))
    images[1] = 0.7 * images[0]
    found = sets(store.ingest("smooth", images + 1))
    assert found[0] == found[1]
    assert len(set(found)) > 1490


def test_parts_in_a_fixture_are_left_apart_but_for_true_repeats(store):
    images = exposures(40, 1)
    images[1] = images[0] + 1
    images[:, :38] = images[0, :38]
    scores = score(store.ingest("fixture", images, labels=classes(2, 20)))
    assert scores.sizes["fold"] == 10
    assert "Left 38 look-alike images apart" in notes(scores)
    assert (scores.attrs["joined_look_alikes"], scores.attrs["unjoined_look_alikes"]) == (2, 38)
    assert scores["tile_fold"][0, 0] == scores["tile_fold"][0, 1]


def test_groups_and_look_alikes_join(store):
    group = [f"{image // 4}" if image % 4 in (1, 2) else "" for image in range(48)]
    parts = store.ingest("parts", exposures(24, 2), labels={"label": classes(2, 24), "group": group})
    assert together(score(parts, folds=5), 4)


def test_a_given_split_with_look_alikes_on_both_sides_is_reported(store):
    split = ["train"] * 3 + ["test"] * 5
    parts = store.ingest("parts", exposures(4, 2), labels={"label": list("aabbaabb"), "split": split})
    scores = score(parts)
    assert "look-alike images on both sides" in notes(scores)
    assert scores.attrs["tested_look_alikes"] == 1


@pytest.mark.slow
def test_folds_depend_on_neither_order_nor_workers_nor_blocks(store, request, monkeypatch):
    images, labels, order = exposures(12), classes(2, 18), np.random.default_rng(0).permutation(36)
    expected = score(store.ingest("parts", images, labels=labels), folds=3)["tile_fold"].values
    request.getfixturevalue("client")
    monkeypatch.setattr(search, "_BLOCK", 12)
    shuffled = store.ingest("shuffled", images[order], labels=labels[order])
    np.testing.assert_array_equal(score(shuffled, folds=3)["tile_fold"], expected[:, order])


def test_signatures_are_cached_and_are_no_descriptor(store):
    parts = store.ingest("parts", exposures(12), labels=classes(2, 18))
    first = score(parts)
    assert [row["spec"] for row in parts.info()["descriptors"]] == ["lbp(mapping=u2)"]
    assert store.verify().ok
    shutil.rmtree(Path(store.location, "tiles"))
    assert score(parts)["tile_fold"].equals(first["tile_fold"])


def test_a_read_only_store_is_searched_too(store, monkeypatch):
    def refuse(objects):
        raise StoreError("It is read-only.")

    parts = store.ingest("parts", exposures(12), labels=classes(2, 18))
    features = parts.features("lbp")
    monkeypatch.setattr(root, "writing", refuse)
    assert together(evaluate(features, parts._index, model="lda"), 3)
    assert not Path(store.location, "features", RECIPE).exists()


@pytest.mark.parametrize("block", [2000, 500], ids=["at once", "in meetings"])
def test_the_index_finds_what_all_pairs_do(block, monkeypatch):
    monkeypatch.setattr(search, "_BLOCK", block)
    random = np.random.default_rng(0)
    values = random.integers(-127, 128, (2000, 1024), np.int8)
    values[1000:] = np.where(random.random((1000, 1024)) < 0.5, values[:1000], values[1000:])
    random.shuffle(values)
    floats = values.astype(np.float32)
    floats /= np.linalg.norm(floats, axis=1, keepdims=True)
    expected = components(2000, *np.nonzero(floats @ floats.T > ALIKE))
    assert 1300 < expected.max() < 1700
    np.testing.assert_array_equal(search.sets_of(values.__getitem__, 2000, ALIKE), expected)


def write_stacks(folder, files, pages):
    """Two classes of files, whose pages do not look alike."""
    for number, stack in enumerate(exposures(files * pages, 1).reshape(files, pages, 64, 64)):
        (folder / "ab"[number * 2 // files]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            folder / "ab"[number * 2 // files] / f"{number}.tif", stack, photometric="minisblack"
        )
    return folder


def test_pages_of_a_file_stay_on_one_side(store, tmp_path):
    stacks = store.ingest("stacks", write_stacks(tmp_path / "in", files=8, pages=5))
    assert len(set(stacks.tiles()["group"].values)) == 8
    scores = score(stacks, folds=4)
    assert together(scores, 5)
    assert scores.attrs["joined_pages"] == 40
    assert "Kept 40 pages on one side" in notes(scores)
    by_image = score(stacks, folds=4, split="image")
    assert not together(by_image, 5)
    assert "pages of a file on both sides" in notes(by_image)


def test_a_class_that_is_one_stack_is_split_into_runs_of_pages(store, tmp_path):
    scores = score(store.ingest("stacks", write_stacks(tmp_path / "in", files=2, pages=12)), folds=4)
    assert scores.sizes["fold"] == 4
    assert together(scores, 3)
    assert "neighbouring pages: a, b. Their scores say nothing about other files" in notes(scores)


def test_one_given_group_that_holds_every_class_is_refused(store):
    parts = store.ingest("parts", exposures(8, 1), labels={"label": classes(2, 4), "group": ["scan"] * 8})
    with pytest.raises(tx.InputError, match="one group cannot be both trained and tested"):
        score(parts)


@pytest.mark.slow
def test_magnetic_tiles_score_as_they_do_by_part(store, test_data):
    if not (test_data / "magnetic_tile").exists():
        pytest.skip("The test data has no magnetic_tile/.")
    tiles = store.ingest("tiles", test_data / "magnetic_tile")
    assert tiles.evaluate("mrelbp+letrist")["accuracy"] < 0.8
    assert tiles.evaluate("mrelbp+letrist", split="image")["accuracy"] > 0.95
