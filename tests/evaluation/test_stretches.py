"""A split of whole pieces gives what a split of single tiles gives, in less memory."""

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import SGDClassifier

from tests.memory import peak_bytes
from texstore.evaluate import evaluate, samples
from texstore.evaluate.models.nystrom import POOL, choose_pool
from texstore.evaluate.protocol import Protocol
from texstore.evaluate.screening import select_samples
from texstore.evaluate.splits.folds import make_split


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"folds": 3}, {"train": 0.5}, {"folds": 3, "split": "random"}])
def test_pieces_score_as_their_tiles_do(store, monkeypatch, options):
    images = np.random.default_rng(0).normal(size=(8, 60, 60)).astype(np.float32)
    images[1] = images[0]
    images[2, 10:30, 10:40] = np.nan
    dataset = store.ingest("noise", images, labels=list("aaaabbbc"), tile=10, stride=8)
    features = dataset.features("lbp")
    # This model depends on the order of its training tiles.
    options = {"split": "image", "model": ["lda", SGDClassifier(max_iter=2, tol=None)], **options}
    by_tile = evaluate(features, **options)
    monkeypatch.setattr(samples, "_PORTION", 50)
    xr.testing.assert_identical(evaluate(features, dataset._index, **options), by_tile)


def test_training_tiles_are_in_the_order_of_their_content(store):
    images = np.random.default_rng(0).integers(0, 256, (4, 24, 24), np.uint8)
    images[3] = images[0]
    dataset = store.ingest("noise", images, labels=list("abba"), tile=8)
    features = dataset.features("lbp")
    expected = np.lexsort([features[name].values for name in ("x", "y", "content")])
    np.testing.assert_array_equal(select_samples(features, dataset._index)[0].tiles, expected)


def test_a_split_takes_a_few_bytes_a_tile(store):
    images = np.random.default_rng(0).integers(0, 256, (40, 200, 200), np.uint8)
    dataset = store.ingest("noise", images, labels=list("ab" * 20), tile=4)
    chosen, _ = select_samples(dataset.features("lbp(mapping=riu2)"), dataset._index)
    make_split(chosen, Protocol(None, 5, None, 1, 0))  # it imports SciPy
    assert peak_bytes(lambda: make_split(chosen, Protocol(None, 5, None, 1, 0))) < 12 * len(dataset)


def test_the_pool_does_not_depend_on_the_portions(monkeypatch):
    labels = np.random.default_rng(0).choice(3, 2 * POOL, p=[0.9, 0.08, 0.02])
    at_once = choose_pool(labels, length=10, seed=1)
    monkeypatch.setattr(samples, "_PORTION", 700)
    np.testing.assert_array_equal(choose_pool(labels, length=10, seed=1), at_once)
