"""A result leads to its own tiles, whatever has become of its data set."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import texstore as tx
from tests.evaluation.made_up import blobs
from texstore.evaluate import evaluate
from texstore.report import confused_tiles
from texstore.storage import results

LABELS = list("ab" * 4)


def made(store, seed=0, labels=LABELS):
    images = np.random.default_rng(seed).integers(0, 256, (len(labels), 16, 32), np.uint8)
    return store.ingest("d", images, labels=labels, tile=16)


def places(tiles):
    return list(zip(*(tiles[name].values.tolist() for name in ("source", "y", "x")), strict=True))


def scored(dataset):
    return dataset.evaluate("lbp(mapping=riu2)", model="lda", folds=2)


def keep_as_released(dataset, scores, **attrs):
    """As release 0.1 kept it: without an identity, and with the mean of its folds."""
    plain = scores.drop_vars(["source", "y", "x", "tile"]).assign(accuracy=scores["std"], baseline=-1.0)
    plain.attrs = {name: value for name, value in scores.attrs.items() if name != "identity"} | attrs
    results._write(dataset._version.objects, dataset.name, plain)


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_every_version_opens_a_result_on_its_own_tiles(store, released):
    first = made(store)
    second = first.drop(first.tiles()["source"].values[0])
    scores = scored(second)
    if released:
        keep_as_released(second, scores)
    expected = places(second.features())
    third = made(store, seed=1)
    store.remove("d", before=third.version)
    store.gc(grace=0, unreferenced=True)
    assert places(scores) == places(pickle.loads(pickle.dumps(scores))) == expected
    for handle in (first, second, third, store["d"]):
        assert handle.result().equals(scores)
        assert handle.result(tiles=False).equals(scores.drop_dims("tile"))
        assert handle.result(tiles=False).attrs["identity"] == second.identity


def test_a_score_of_the_first_releases_nystrom_is_told_apart_and_never_reused(store):
    dataset = made(store)
    scores = dataset.evaluate("lbp(mapping=riu2)", model="nystrom", folds=2)
    keep_as_released(dataset, scores.assign(prediction=1 - scores["prediction"]))
    for tiles in (True, False):
        assert "`nystrom` of release 0.1" in dataset.result(tiles=tiles).attrs["notes"][-1]
    assert dataset.evaluate("lbp(mapping=riu2)", model="nystrom", folds=2).equals(scores)
    assert dataset.result().attrs["notes"] == scores.attrs["notes"]


def test_the_store_of_the_first_release_has_results_with_tiles(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "store" / "format-1.zip", tmp_path)
    store = tx.open(tmp_path / "store")
    result = store["cloth"].result()
    own = store.dataset("cloth", result.attrs["version"])
    assert places(result) == places(own.features())
    assert tx.write_report(result, tmp_path / "report.html", own).exists()


def test_a_kept_result_stores_no_names(store):
    scored(made(store))
    assert not {"source", "y", "x", "tile"} & {
        path.name for path in Path(store.location).glob("results/*/*/*")
    }


def test_a_removed_data_set_keeps_no_result_under_its_successor(store):
    stale = made(store)
    store.remove("d")
    successor = made(store, seed=1)
    scores = scored(stale)
    assert "not kept" in scores.attrs["notes"][-1]
    assert places(scores) == places(stale.features())
    assert successor.results() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("released", "labels"),
    [(None, LABELS), ({"when": "2020-01-01T00:00:00+00:00"}, LABELS), ({"when": "9999"}, LABELS[::-1])],
    ids=["identity", "time", "labels"],
)
def test_a_result_that_outlives_its_data_set_has_no_tiles(store, tmp_path, released, labels):
    scores = scored(first := made(store))
    if released:
        keep_as_released(first, scores, **released)
    folder = Path(store.location, "results")
    shutil.copytree(folder, tmp_path / "left")  # as a killed removal leaves them
    shutil.rmtree(Path(store.location, "datasets", "d"))  # as the first release's `gc` did
    successor = made(store, seed=1, labels=labels)
    shutil.copytree(tmp_path / "left", folder, dirs_exist_ok=True)
    orphan = successor.result()
    assert successor.version == orphan.attrs["version"]
    assert orphan.equals(scores.drop_dims("tile"))
    assert "has been removed" in orphan.attrs["notes"][-1]
    with pytest.raises(tx.UsageError, match="not known to be of these tiles"):
        tx.write_report(orphan, tmp_path / "report.html", successor)


def test_a_report_takes_the_same_tiles_and_no_others(store, tmp_path):
    other = tx.open(tmp_path / "other.tex")
    for each in (store, other):
        made(each, seed=2)
    scores = scored(made(store))
    with pytest.raises(tx.UsageError, match="another store"):
        tx.write_report(scores, tmp_path / "report.html", made(other, seed=1))
    for _ in range(2):  # the second time there is nothing to remove, and so no new version
        store.remove("d", before=2)
        assert store["d"].version == 3
    assert tx.write_report(scores, tmp_path / "report.html", store["d"]).exists()


def test_confused_tiles_keep_their_positions_in_a_selection(store):
    scores = scored(made(store))
    for called in "ab":
        whole = confused_tiles(scores, "a", called)
        part = confused_tiles(scores.isel(tile=slice(None, 2, -1)), "a", called)
        assert sorted(part) == whole[whole > 2].tolist()


def test_every_tested_tile_counts_alike():
    groups = [f"{number}" if number % 40 > 29 else f"large {number // 40}" for number in range(120)]
    scores = evaluate(blobs(noise=2, group=groups).isel(tile=slice(5, 115)), folds=5, repeats=2).squeeze()
    right, tested = scores["prediction"] == scores["truth"], scores["tile_fold"] >= 0
    assert scores["accuracy"] == pytest.approx(right.values[tested].mean())
    assert abs(scores["accuracy"] - scores["fold_accuracy"].mean()) > 0.005
    assert scores["baseline"] == pytest.approx(40 / 110)
