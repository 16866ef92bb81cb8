"""`gc` and jobs, interleaved at each step that one of them takes in the store."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from itertools import count
from pathlib import Path

import dask
import numpy as np
import pytest

import texstore as tx
from tests.servers import wait_until
from tests.store.helpers import format_1_store, keys, labels_of, save
from texstore.storage import leases, log, root
from texstore.storage.folder import Folder
from texstore.storage.leases import BusyError

STACK = np.random.default_rng(0).integers(0, 256, (4, 16, 16), np.uint8)


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(leases, "PATIENCE", 0)


@pytest.fixture
def objects(store):
    """Of a store whose pixels, features and table nothing uses, and which a new ingest finds in place."""
    store.ingest("t", STACK).extract("lbp")
    store.remove("t")
    return root.connect(store.location)


@contextmanager
def interrupted(when, rival):
    """Run `rival` just before the first write or deletion for which `when(method, key)` holds."""
    ran = []

    def interrupting(method):
        original = getattr(Folder, method)

        def step(self, key, *parts, **options):
            if not ran and when(method, key):
                ran.append(key)
                rival()
            return original(self, key, *parts, **options)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for method in ("create", "delete"):
            patch.setattr(Folder, method, interrupting(method))
        yield ran


def at_each_step(store, work, rival):
    """For each step of `work`, yields a copy of the store in which `rival` came just before that step."""
    for moment in count():
        copy, steps = tx.open(shutil.copytree(store.location, f"{store.location}{moment}")), count()
        with interrupted(lambda *_: next(steps) == moment, lambda: rival(copy)) as ran:  # noqa: B023
            work(copy)
        if not ran:
            assert moment > 3
            return
        yield copy


def collect(store):
    with suppress(BusyError):
        store.gc(grace=0, unreferenced=True)


def elsewhere(work, *arguments):
    """In a thread, which shares no lease with its caller."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def assert_whole(store):
    np.testing.assert_array_equal(store["t"].read(range(4))[3].pixels.squeeze(), STACK[3])
    assert not store.verify().damage


def foreign_lease(store, kind, age=0):
    path = Path(store.location, "scratch", f"{kind}-abc-1-def")
    path.touch()
    os.utime(path, (time.time() - age,) * 2)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("unreferenced", [False, True])
def test_gc_at_any_step_of_an_ingest_takes_nothing_from_it(store, tmp_path, unreferenced):
    pixels = save(tmp_path / "in" / "a.png")
    store.ingest("other", STACK)

    def rival(copy):
        with suppress(BusyError):
            copy.gc(grace=0, unreferenced=unreferenced)

    for copy in at_each_step(store, lambda copy: copy.ingest("t", tmp_path / "in"), rival):
        np.testing.assert_array_equal(copy["t"].tiles()[0], pixels)


@pytest.mark.slow
def test_an_ingest_that_loses_its_lease_at_any_step_publishes_all_or_nothing(store, monkeypatch):
    store.ingest("other", STACK[:1])
    monkeypatch.setattr(leases, "TERM", -1)
    published = set()

    def work(copy):
        with suppress(tx.StoreError):
            copy.ingest("t", STACK)

    for copy in at_each_step(store, work, collect):
        published.add("t" in copy)
        if "t" not in copy:
            copy.ingest("t", STACK)
        assert_whole(copy)
    assert published == {True, False}


@pytest.mark.slow
@pytest.mark.parametrize("another_gc_first", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_gc_that_sleeps_at_any_step_leaves_what_is_published_meanwhile(
    store, objects, monkeypatch, another_gc_first
):
    monkeypatch.setattr(leases, "TERM", -1)

    def rival(copy):
        if another_gc_first:
            copy.gc(grace=0, unreferenced=True)
        copy.ingest("t", STACK).extract("lbp")

    for copy in at_each_step(store, collect, rival):
        assert_whole(copy)


@pytest.mark.slow
def test_a_gc_that_dies_at_any_step_leaves_a_sound_store(store, objects):
    def work(copy):
        with suppress(ZeroDivisionError):
            collect(copy)

    for copy in at_each_step(store, work, lambda _: 1 / 0):
        assert not copy.verify().damage
        copy.ingest("t", STACK)
        assert_whole(copy)


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [
        pytest.param(lambda store: store["t"].extract("lbp(mapping=riu2)"), marks=pytest.mark.slow),
        lambda store: store["t"].relabel({store["t"].features()["source"].values[0]: "c"}),
        lambda store: store["t"].remove_features("lbp"),
        lambda store: store.remove("t", before=2),
        pytest.param(lambda store: store["t"].evaluate("lbp", folds=2, model="knn"), marks=pytest.mark.slow),
    ],
    ids=["extract", "relabel", "rm -d", "rm --before", "evaluate"],
)
def test_gc_at_any_step_of_another_job_changes_nothing(store, work):
    def state(copy):
        (listed,) = copy.ls()
        cached = [(row["spec"], row["tiles"]) for row in listed["descriptors"]]
        return listed["version"], listed["classes"], listed["results"], cached, copy.verify().damage

    for stack in (STACK, STACK // 2):
        store.ingest("t", stack, labels=list("abab")).extract("lbp")
    states = [state(copy) for copy in at_each_step(store, work, collect)]
    work(store)
    assert states == [state(store)] * len(states)


def tidy(store):
    store.remove("t", before=store.compact("t")[0].version)
    collect(store)


def in_two_segments(store):
    store.ingest("t", STACK[:2])
    return store.ingest("t", STACK[2:])


@pytest.mark.slow
@pytest.mark.parametrize("rival", [collect, tidy])
def test_a_compaction_that_loses_its_lease_at_any_step_loses_nothing(store, monkeypatch, rival):
    in_two_segments(store).extract("lbp")
    monkeypatch.setattr(leases, "TERM", -1)

    def work(copy):
        with suppress(tx.StoreError):
            copy.compact()

    for copy in at_each_step(store, work, lambda copy: elsewhere(rival, copy)):
        assert copy["t"].extract("lbp", dry_run=True).to_do == 0
        assert_whole(copy)


@pytest.mark.slow
def test_an_ingest_survives_the_freeing_of_the_version_that_it_began_with(store, tmp_path):
    in_two_segments(store)
    pixels = save(tmp_path / "a.png", size=(16, 16))
    work, rival = lambda copy: copy.ingest("t", tmp_path / "a.png"), lambda copy: elsewhere(tidy, copy)
    for copy in at_each_step(store, work, rival):
        np.testing.assert_array_equal(copy["t"].tiles(), [*STACK, pixels])
        assert_whole(copy)


@pytest.mark.slow
@pytest.mark.parametrize("term", [leases.TERM, -1])
def test_a_union_whose_source_is_freed_at_any_step_is_whole_or_absent(store, monkeypatch, term):
    store.ingest("a", STACK[:2])
    store.ingest("b", STACK[2:])
    monkeypatch.setattr(leases, "TERM", term)
    published = set()

    def work(copy):
        with suppress(tx.TexstoreError):
            copy.ingest("t", copy["a"], copy["b"])

    def free(copy):
        copy.remove("b")
        collect(copy)

    for copy in at_each_step(store, work, lambda copy: elsewhere(free, copy)):
        published.add("t" in copy)
        if "t" in copy:
            assert_whole(copy)
    assert published == {True, False}


@pytest.mark.slow
def test_an_upgrade_that_another_overtakes_at_any_step_keeps_both_changes(tmp_path):
    def relabel(source):
        return lambda copy: copy["cloth"].relabel({source: "new"})

    store = format_1_store(tmp_path / "s", tmp_path / "zip")
    other = relabel("grass/0.png")
    for copy in at_each_step(store, relabel("brick/0.png"), lambda copy: elsewhere(other, copy)):
        labels = labels_of(copy["cloth"])
        assert {source for source in labels if labels[source] == "new"} == {"brick/0.png", "grass/0.png"}
        assert not copy.verify().damage


@pytest.mark.parametrize("before", ["00000001.json", ".parquet", "pixels/c.0.0.0"])
def test_what_gc_frees_during_verify_is_no_damage(store, monkeypatch, before):
    in_two_segments(store)
    get = Folder.get

    def overtaken(self, key):
        if key.endswith(before):
            monkeypatch.setattr(Folder, "get", get)
            elsewhere(tidy, store)
        return get(self, key)

    monkeypatch.setattr(Folder, "get", overtaken)
    with dask.config.set(num_workers=1):
        assert store.verify(repair=True).damage == []
    assert store["t"].version == 4


def test_a_removal_that_sleeps_while_its_number_is_freed_does_not_claim_success(store, monkeypatch):
    in_two_segments(store)
    monkeypatch.setattr(leases, "TERM", -1)

    def move_on():
        store.compact()
        store.remove("t", before=store.ingest("t", STACK[0] // 2).version)
        collect(store)

    with (
        interrupted(lambda _, key: key.endswith("3.json"), lambda: elsewhere(move_on)),
        pytest.raises(tx.StoreError, match="was removed while"),
    ):
        store.remove("t")
    assert_whole(store)


def test_gc_steps_aside_for_a_job_that_waits(store, objects, monkeypatch):
    monkeypatch.setattr(leases, "LOOKOUT", 0)
    monkeypatch.setattr(leases, "PATIENCE", 60)
    job = threading.Thread(target=store.ingest, args=("t", STACK))

    def start_job():
        job.start()
        wait_until(lambda: any("job-" in name for name in objects.children("scratch")), "its lease")
        job.join(0.2)
        assert job.is_alive()

    with interrupted(lambda _, key: key.startswith("features"), start_job), pytest.raises(BusyError):
        store.gc(unreferenced=True)
    job.join()
    assert_whole(store)


def test_one_gc_runs_at_a_time(store, objects):
    with leases.alone(objects):
        assert store.gc(grace=0).busy
    assert store.gc(unreferenced=True).files > 10


@pytest.mark.parametrize("skew", [-86400, 86400])
def test_a_lease_lapses_by_the_store_s_clock(store, objects, monkeypatch, skew):
    foreign_lease(store, "job", age=leases.TERM - 20)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + skew)
        assert store.gc(grace=0).busy
    foreign_lease(store, "job", age=leases.TERM + 20)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + skew)
    store.gc(unreferenced=True)
    assert keys(store.location, "tiles", "scratch") == []


def test_a_long_job_renews_its_lease(store, objects, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL", 0.01)
    with root.writing(objects) as lease:
        os.utime(objects.name(lease), (0, 0))
        wait_until(lambda: len(objects.children("scratch")) > 2, "renewals")
        monkeypatch.setattr(leases, "RENEWAL", 60)  # or all that `gc` lists may go before it looks at them
        assert store.gc().busy
    wait_until(lambda: not objects.children("scratch"), "the renewals to go")


def test_a_job_does_not_wait_long_for_a_silent_gc(store, objects, monkeypatch):
    monkeypatch.setattr(leases, "PATIENCE", 0.1)
    lease = foreign_lease(store, "gc")
    store.ingest("t", STACK)
    assert not lease.exists()


def test_a_job_within_a_job_writes_nothing(objects):
    with root.writing(objects) as outer, interrupted(lambda *_: True, list) as ran:
        with root.writing(objects) as inner:
            assert inner == outer
        assert not ran


def test_work_that_outlives_the_job_that_began_it_takes_its_own_lease(store, objects):
    with root.writing(objects):
        context = copy_context()
    context.run(store.ingest, "t", STACK)
    assert_whole(store)


def test_a_job_of_an_older_release_stops_gc(store, objects):
    objects.create("scratch/probe-0123", b"first")
    with pytest.raises(BusyError, match="older texstore"):
        store.gc(unreferenced=True)


@pytest.mark.parametrize("made_again", [False, True])
def test_an_old_version_cannot_be_appended_to_a_collected_log(store, made_again):
    objects = root.connect(store.location)
    unmade = log.newest(objects, "t")
    store.ingest("t", STACK)
    first = log.newest(objects, "t")
    store.ingest("t", STACK // 2)
    store.remove("t")
    store.gc(unreferenced=True)
    if made_again:
        assert store.ingest("t", STACK).version == 4
    before = keys(store.location, "datasets")
    assert [stale.append("relabel", first.facts, [], [], []) for stale in (unmade, first)] == [None, None]
    assert keys(store.location, "datasets") == before


def test_a_job_that_sleeps_through_a_removal_does_not_claim_to_have_published(store, monkeypatch):
    store.ingest("t", STACK[:1])
    monkeypatch.setattr(leases, "TERM", -1)

    def remove_and_make_again():
        store.ingest("t", STACK // 2)
        store.remove("t")
        store.gc(unreferenced=True)
        store.ingest("t", STACK)

    with (
        interrupted(lambda _, key: key.endswith("2.json"), lambda: elsewhere(remove_and_make_again)),
        pytest.raises(tx.StoreError, match="was removed while"),
    ):
        store.ingest("t", STACK[1:])
    assert_whole(store)


def test_a_receipt_for_freed_pixels_is_not_published(store, tmp_path):
    pixels = save(tmp_path / "in" / "a.png")
    with interrupted(lambda _, key: key.startswith("datasets"), lambda: 1 / 0), suppress(ZeroDivisionError):
        store.ingest("t", tmp_path / "in")
    shutil.rmtree(Path(store.location, "tiles"))
    with suppress(tx.StoreError):
        store.ingest("t", tmp_path / "in")
    np.testing.assert_array_equal(store.ingest("t", tmp_path / "in").tiles()[0], pixels)


def test_a_result_kept_after_its_data_set_was_removed_is_freed(store):
    dataset = store.ingest("t", STACK, labels=list("abab"))
    store.remove("t")
    dataset.evaluate("lbp", folds=2, model="knn")
    store.gc(unreferenced=True)
    assert keys(store.location, "results", "features", "tiles") == []
