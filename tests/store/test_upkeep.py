import os
from itertools import count
from pathlib import Path

import pytest

import texstore as tx
from tests.store.helpers import by_source, keys, save
from texstore.storage import groups, leases, root
from texstore.storage.folder import Folder
from texstore.storage.s3 import Bucket

EVERYTHING = ("tiles", "features", "datasets", "results", "staged", "pending", "scratch")


@pytest.fixture
def abandoned(location, textures, monkeypatch):
    """A store whose extraction died just before it published."""
    store = tx.open(location)
    dataset = store.ingest("t", textures)
    with monkeypatch.context() as patch:
        patch.setattr(groups, "seal", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            dataset.extract("lbp")
    return store


def test_ls_gives_coverage_sizes_and_versions(location, textures):
    store = tx.open(location)
    store.ingest("t", textures).extract("glcm(levels=8)")
    for seed in range(12):
        save(textures / "sand" / f"{seed}.png", seed)
    store.ingest("t", textures)
    (listed,) = store.ls()
    assert (listed["images"], listed["classes"], listed["bytes"]) == (48, 4, 36 * 96**2 + 12 * 48**2)
    assert [entry["images"] for entry in listed["versions"]] == [36, 48]
    (cached,) = listed["descriptors"]
    assert (cached["spec"], cached["coverage"], cached["bytes"]) == ("glcm(levels=8)", 0.75, 36 * 53 * 4)


def test_unfinished_work_is_neither_cached_nor_damage(abandoned):
    report = abandoned.verify()
    assert (report.ok, report.unfinished) == (True, 1)
    assert abandoned.ls()[0]["descriptors"] == []
    assert abandoned["t"].extract("lbp").computed == 36


def test_gc_takes_debris_only_past_the_grace_period(abandoned):
    before = keys(abandoned.location, *EVERYTHING)
    assert abandoned.gc().files == 0
    planned = abandoned.gc(grace=0, dry_run=True)
    assert keys(abandoned.location, *EVERYTHING) == before
    assert abandoned.gc(grace=0).files == planned.files == 7
    assert keys(abandoned.location, *EVERYTHING) == keys(abandoned.location, "tiles", "datasets")
    assert not abandoned.verify().damage


@pytest.mark.parametrize("moment", range(3))
def test_gc_spares_debris_that_a_writer_finishes_meanwhile(abandoned, monkeypatch, moment):
    backend = Bucket if abandoned.location.startswith("s3") else Folder
    delete, calls = backend.delete, count()

    def delete_late(self, key):
        if key.startswith("features") and next(calls) == moment:
            abandoned["t"].extract("lbp")
        delete(self, key)

    monkeypatch.setattr(backend, "delete", delete_late)
    abandoned.gc(grace=0)
    assert abandoned["t"].extract("lbp").cached == 36
    assert not abandoned.verify().damage


def test_a_writer_that_lost_its_lease_restores_debris_that_gc_takes_from_under_it(abandoned, monkeypatch):
    seal, freed = groups.seal, []
    monkeypatch.setattr(leases, "TERM", -1)
    monkeypatch.setattr(groups, "seal", lambda *given: (freed.append(abandoned.gc(grace=0)), seal(*given))[1])
    assert abandoned["t"].extract("lbp").computed == 36
    assert freed[0].bytes > 36 * 256 * 4
    assert not abandoned.verify().damage


def test_published_data_is_freed_only_on_request_and_when_unreferenced(location, textures):
    store = tx.open(location)
    first = by_source(store.ingest("t", textures / "brick"))
    second = by_source(store.ingest("t", textures / "grass", exact=True))
    store.ingest("twin", textures / "grass")
    assert store.gc(grace=0, unreferenced=True).files == 0
    assert by_source(store.dataset("t", 1)) == first

    store.remove("t", before=2)
    with pytest.raises(tx.UsageError, match="versions 2 to 3"):
        store.dataset("t", 1)
    assert store.gc(grace=0).files == 0
    assert store.gc(unreferenced=True).bytes > 12 * 96**2
    assert by_source(store["t"]) == second

    store.remove("t")
    store.gc(unreferenced=True)
    assert (list(store), store["twin"].extract("lbp").cached) == (["twin"], 12)
    assert not store.verify().damage
    store.remove("twin")
    store.gc(unreferenced=True)
    assert keys(location, *EVERYTHING) == ["datasets/t/00000004.json", "datasets/twin/00000002.json"]


def test_a_removed_name_starts_afresh(store, textures):
    store.ingest("t", textures).evaluate("lbp", folds=2)
    store.remove("t")
    again = store.ingest("t", textures / "brick", tile=48)
    store.gc(unreferenced=True)
    assert (len(store["t"]), again.results(), len(again.info()["versions"])) == (48, [], 1)
    assert not store.verify().damage


def test_freeing_published_data_is_refused_while_someone_writes(store, textures):
    store.ingest("t", textures)
    with root.writing(root.connect(store.location)), pytest.raises(tx.StoreError, match="A job is writing"):
        store.gc(unreferenced=True)


def test_gc_never_takes_damaged_data_for_debris(store, textures):
    store.ingest("t", textures)
    next(Path(store.location).glob("tiles/*/zarr.json")).unlink()
    for path in Path(store.location).rglob("*"):
        os.utime(path, (0, 0))
    assert store.gc(unreferenced=True).files == 0
    Path(store.location, "datasets/t/00000001.json").write_text("{}")
    with pytest.raises(tx.DamageError, match=r"00000001\.json"):
        store.gc(unreferenced=True)


def test_removed_features_are_computed_again(location, textures):
    dataset = tx.open(location).ingest("t", textures)
    dataset.extract("lbp", "ce_tdp")
    assert dataset.remove_features("lbp(mapping=none)") == 36 * 257 * 4
    with pytest.raises(tx.UsageError, match="It has: ce_tdp"):
        dataset.remove_features("lbp")
    assert dataset.extract("lbp", "ce_tdp").computed == 36


@pytest.mark.slow
@pytest.mark.parametrize("stray", [".DS_Store", "Thumbs.db", "._a@b", "a@b"])
def test_a_file_manager_s_strays_change_nothing(store, textures, stray):
    dataset = store.ingest("t", textures)
    dataset.evaluate("lbp", folds=2)
    listed, values = store.ls(), by_source(dataset)
    for folder, _, _ in list(os.walk(store.location)):
        Path(folder, stray).write_text("junk")
    assert not store.verify().damage
    store.gc(grace=0)
    store.gc(grace=0, unreferenced=True)
    assert (store.ls(), by_source(store["t"]), store.verify().damage) == (listed, values, [])
