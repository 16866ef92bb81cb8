"""Lazy views are named by what they read, and outlive the cache."""

from pathlib import Path

import dask
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texstore as tx

STACK = np.random.default_rng(0).integers(0, 4000, (6, 16, 16), np.uint16)


def test_views_share_dask_keys_only_if_they_hold_the_same(store, textures):
    whole = store.ingest("t", textures)
    datasets = [whole, whole.drop("brick/01.png")]
    datasets.append(store.ingest("twin", textures).drop("brick/02.png"))
    for view in (lambda dataset: dataset.tiles().data, lambda dataset: dataset.features("lbp")["lbp"].data):
        every, *parts = dask.compute(*map(view, datasets))
        by_source = dict(zip(whole.tiles()["source"].values, every, strict=True))
        for dataset, part in zip(datasets[1:], parts, strict=True):
            assert_array_equal(part, [by_source[source] for source in dataset.tiles()["source"].values])
        assert view(whole).name == view(store.dataset("t", 1)).name


def test_removed_features_are_computed_from_the_pixels_and_not_stored(location):
    store = tx.open(location)
    view = store.ingest("one", STACK, nodata=int(STACK[0, 5, 5])).features("lbp+glcm")
    right = view.compute()
    with pytest.warns(tx.TexstoreWarning, match="Data set one shares stored tiles with twin"):
        store.ingest("twin", STACK, nodata=int(STACK[0, 5, 5])).remove_features("glcm")
    assert view.compute().identical(right)
    assert [row["spec"] for row in store["one"].info()["descriptors"]] == ["lbp"]


@pytest.mark.parametrize("file", ["values/c.0.0", "zarr.json"])
def test_damaged_features_are_damage_until_they_are_repaired(store, file):
    view = store.ingest("t", STACK).features("lbp")
    next(Path(store.location).glob(f"features/*/*/{file}")).unlink()
    with pytest.raises(tx.DamageError, match=file):
        view.compute()
    store.verify(repair=True)
    assert_array_equal(view["lbp"], tx.describe(STACK, "lbp"))


def test_freed_pixels_are_not_called_damage(store):
    dataset = store.ingest("t", STACK)
    features, tiles = dataset.features("lbp"), dataset.tiles()
    store.remove("t")
    store.gc(unreferenced=True)
    for use in (features.compute, tiles.compute, lambda: dataset.read([0]), lambda: dataset.extract("ltp")):
        with pytest.raises(tx.StoreError, match="freed their pixels") as raised:
            use()
        assert not isinstance(raised.value, tx.DamageError)


def test_lost_pixels_of_a_data_set_are_damage(store):
    tiles = store.ingest("t", STACK).tiles()
    Path(store.location, "tiles").rename(Path(store.location).with_name("elsewhere"))
    with pytest.raises(tx.DamageError, match="is missing"):
        tiles.compute()
