"""Polygons stay on one side, and nothing trains that shares a pixel with what is tested."""

import numpy as np
import pytest

from tests.evaluation.made_up import dataset, with_features
from texstore.evaluate import evaluate
from texstore.evaluate.fits import stream
from texstore.evaluate.protocol import Protocol
from texstore.evaluate.screening import select_samples
from texstore.evaluate.splits.folds import LEFT_OUT, TRAINS, make_split

TILE, FIELD, ACROSS = 5, 6, 7


def scene(copies=1, **columns):
    """Fields that touch, with a tile at every pixel. Its features say only where a tile is."""
    copy, y, x = np.indices((copies, FIELD * ACROSS, FIELD * ACROSS)).reshape(3, -1)
    field = y // FIELD * ACROSS + x // FIELD
    places = {"y": y, "x": x, "height": np.full(len(y), TILE), "width": np.full(len(y), TILE)}
    names = {"source": copy.astype(str), "group": (copy * 100 + field).astype(str), "content": 0 * y}
    columns = {name: make(y, x) for name, make in columns.items()}
    tiles = dataset(np.array(["a", "b"])[field % 2], **places, **names, **columns)
    return with_features(tiles, "place", np.column_stack([y, x]), chunk=600), field


def overlapping(features, tested):
    y, x = (features[name].values for name in "yx")
    return ((abs(y[:, None] - y[tested]) < TILE) & (abs(x[:, None] - x[tested]) < TILE)).any(axis=1)


def split_of(features, split=None, train=None):
    return make_split(select_samples(features)[0], Protocol(split, 5, train, 2, 0))


@pytest.mark.parametrize("copies", [1, 2])
def test_each_fold_bars_exactly_the_tiles_that_overlap_its_own(copies):
    features, field = scene(copies)
    split = split_of(features)
    for fold, barred in zip(split.folds, split.barred, strict=True):
        assert np.unique(fold).tolist() == [0, 1, 2, 3, 4]
        assert len({*zip(field, fold, strict=True)}) == ACROSS**2
        for number, tiles in enumerate(barred):
            expected = overlapping(features, fold == number) & (fold != number)
            assert sorted(tiles) == np.flatnonzero(expected).tolist()
    count = len(np.unique(np.concatenate([tiles for barred in split.barred for tiles in barred])))
    assert f"Kept {count:,} tiles from training" in split.notes[-1]


@pytest.mark.parametrize("given", [False, True])
def test_a_single_test_set_leaves_its_neighbours_out(given):
    columns = {"split": lambda y, x: np.where(x < 2 * FIELD, "test", "train")} if given else {}
    features, _ = scene(**columns)
    fold = split_of(features, train=None if given else 0.7).folds[0]
    assert ((fold == TRAINS) == ~overlapping(features, fold == 0)).all()
    assert (fold == LEFT_OUT).any()


@pytest.mark.parametrize("train", [None, 0.8])
@pytest.mark.parametrize("model", ["knn", "lda", "nystrom"])
def test_no_model_is_shown_a_tile_that_overlaps_a_tested_one(monkeypatch, model, train):
    features, _ = scene()
    side, seen = FIELD * ACROSS, []
    fit, train_from = stream.Scaling.fit, stream.Basis.train
    sums = []

    def watched_fit(parts, rooted):
        seen.append(sorted((rooted @ [side, 1]).round().astype(int).tolist()))
        return fit(parts, rooted)

    def watched_sums(basis, by_fold, tested=None):
        sums.append(sum(int(each.counts.sum()) for fold, each in by_fold.items() if fold != tested))
        return train_from(basis, by_fold, tested)

    monkeypatch.setattr(stream.Scaling, "fit", watched_fit)
    monkeypatch.setattr(stream.Basis, "train", watched_sums)
    scores = evaluate(features, model=model, folds=4, train=train)
    fold = scores["tile_fold"].values[0]
    free = [np.flatnonzero(~overlapping(features, fold == n)).tolist() for n in range(fold.max() + 1)]
    assert sorted(seen) == ([] if model == "lda" else sorted(free))
    assert sorted(sums) == ([] if model == "knn" else sorted(map(len, free)))
    assert scores.attrs["barred_tiles"] > 0


def test_images_that_are_one_group_each_bar_nothing():
    features, _ = scene(copies=4)
    content = features["source"].values.astype(np.uint64)
    split = split_of(features.assign_coords(group=features["source"], content=("tile", content)))
    assert split.barred == [[], []]
