"""`compact` changes where tiles and features lie, and nothing else."""

import itertools

import numpy as np
import pytest
import xarray as xr

import texstore as tx
from tests.store.helpers import by_source, keys, save
from texstore import cluster
from texstore.storage.folder import Folder


def daily(store, folder, days, **options):
    """A file a day, of mixed sizes, with `lbp` extracted."""
    for day in days:
        save(path := folder / f"{day}.png", day, (32 + 8 * (day % 2), 32))
        dataset = store.ingest("camera", path, labels={path.name: "ab"[day % 2]}, **options)
        dataset.extract("lbp")
    return dataset


def everything(dataset):
    assert dataset.extract("lbp", dry_run=True).to_do == 0
    return dataset.tiles().compute(), dataset.features("lbp").compute().drop_attrs()


def assert_same(dataset, before):
    for found, right in zip(everything(dataset), before, strict=True):
        xr.testing.assert_identical(found, right)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"nodata": 130}, {"tile": 16, "nodata": 130, "min_valid": 0.99}])
def test_tiles_labels_and_features_stay_as_they_were(store, tmp_path, options):
    before = everything(daily(store, tmp_path, range(4), **options).drop("1.png"))
    (done,) = store.compact()
    assert (done.segments_before, done.segments_after, done.version) == (3, 1, 6)
    assert_same(store["camera"], before)
    assert store.compact("camera")[0].version == 6
    store.remove("camera", before=6)
    store.gc(unreferenced=True)
    assert_same(store["camera"], before)
    assert len(keys(store.location, "datasets")) == 4  # two entries, a layer and its part
    assert len({key.split("/")[1] for key in keys(store.location, "tiles")}) == 1
    assert store.verify().ok
    assert store.ingest("twin", tmp_path / "2.png", **options).ingested.decoded == 0


@pytest.mark.slow
def test_it_works_on_s3_and_on_a_cluster(s3_url, tmp_path, client):
    store = tx.open(f"{s3_url}/team.tex")
    before = everything(daily(store, tmp_path, range(2)))
    assert store.compact()[0].segments_after == 1
    assert_same(store["camera"], before)


def test_segments_with_unlike_features_lose_none(store, tmp_path):
    daily(store, tmp_path, range(2)).extract("lzp")
    daily(store, tmp_path, range(2, 4))
    assert store.compact()[0].segments_after == 2
    assert [store["camera"].extract(spec, dry_run=True).cached for spec in ("lbp", "lzp")] == [4, 2]


@pytest.mark.slow
def test_what_others_publish_meanwhile_stands(store, tmp_path):
    daily(store, tmp_path, range(3))

    def others(title, done, total):
        if title == "Merging segments" and store["camera"].version == 3:
            with cluster.watching(lambda *_: None):
                store["camera"].relabel({"0.png": "c"}).drop("1.png")
                save(tmp_path / "2.png", 9)
                store.ingest("camera", tmp_path / "2.png")

    with cluster.watching(others):
        assert store.compact()[0].version == 7
    assert by_source(store["camera"]) == by_source(store.dataset("camera", 6))
    assert store["camera"].tiles()["label"].values.tolist() == ["c", ""]


class Killed(BaseException):
    pass


def test_a_run_that_is_killed_at_any_write_loses_nothing(store, tmp_path, monkeypatch):
    before, create = everything(daily(store, tmp_path, range(2))), Folder.create
    for writes in itertools.count(1):
        left = iter(range(writes))

        def mortal(*arguments, left=left, **options):
            if next(left, None) is None:
                raise Killed
            return create(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "create", mortal)
            try:
                store.compact()
                break
            except Killed:
                pass
        assert store.verify().ok
    assert writes > 8
    assert_same(store["camera"], before)
    assert store["camera"].info()["segments"] == 1


@pytest.mark.slow
def test_ls_says_when_it_would_help(store, cli):
    for number in range(18):
        store.ingest("camera", np.full((8, 8), number, np.uint8))
    assert "compact` would help" in cli("ls", store.location).out
    assert cli("compact", store.location, "--json").json[0]["segments_after"] == 1
    assert "compact`" not in cli("ls", store.location).out
