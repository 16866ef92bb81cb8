"""The layers of a table, against a dictionary; and what reading and changing them costs."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import texstore as tx
from texstore.descriptors import Tiles
from texstore.storage import groups, holders, layers, log, pieces, root, table
from texstore.storage.chunks import Variable
from texstore.storage.documents import BLANK_SEAL, digest, seal
from texstore.storage.draft import Draft
from texstore.storage.folder import Folder
from texstore.storage.segments import write_segment
from texstore.storage.table import Table


@pytest.fixture
def objects(store):
    return root.connect(store.location)


@pytest.fixture
def tiny_parts(monkeypatch):
    for module, name, value in [
        (layers, "PART_ROWS", 6),
        (layers, "SHARD_ROWS", 8),
        (layers, "_SMALL_ROWS", 1),
        (table, "_SPAN_ROWS", 12),
        (holders, "_MOST_ROWS", 8),
    ]:
        monkeypatch.setattr(module, name, value)


def segment(objects):
    with root.writing(objects):
        return write_segment(objects, Tiles(np.zeros((1, 1, 4, 4), np.uint8), sizes=np.array([[4, 4]])))


def rows(sources, orders, stored, label="a", edition=0, page=0):
    blank = {name: "" if kind == "str" else 0 for name, kind in pieces.COLUMNS.items()}
    digests = [digest(f"{source} {edition}".encode()) for source in sources]
    own = {"source": sources, "digest": digests, "order": orders, "page": page, "segment": stored}
    sizes = {"count": 1, "rows": 1, "height": 4 + edition, "width": 9}
    return pd.DataFrame(blank | own | sizes | {"reading": 2} | {"label:label": label}).astype(pieces.COLUMNS)


def change(objects, put, drop=()):
    with root.writing(objects):
        version = log.newest(objects, "t")
        draft = Draft(Table(version))
        draft.change(draft.base.files_with(source=[*drop, *put["source"].unique()]), put)
        return draft.publish("ingest", version.facts)


@pytest.mark.usefixtures("tiny_parts")
@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_any_changes_read_back_whole_by_span_and_by_file(objects, seed):
    random, stored, files = np.random.default_rng(seed), segment(objects), {}
    for step in range(14):
        names = [
            f"{n}.tif" for n in random.choice(60, random.choice([1, 2, 4]) if step else 45, replace=False)
        ]
        drop, start = names[1::3], Table(log.newest(objects, "t")).next_order
        put = {}
        for at, name in enumerate(name for name in names if name not in drop):
            if name in files and random.random() < 0.5:
                put[name] = files[name].assign(**{"label:label": f"class {step}"})
            else:  # two pages, far apart
                orders = [start + at, start + 100 + at]
                put[name] = rows([name] * 2, orders, stored, edition=step, page=[0, 1])
        files = {name: own for name, own in (files | put).items() if name not in drop}
        version = change(objects, pd.concat(put.values()), drop)
        right = pd.concat(files.values()).sort_values("order", ignore_index=True)
        found = Table(version)
        pd.testing.assert_frame_equal(found.read(), right)
        pd.testing.assert_frame_equal(pieces.stack(map(found.read, found.spans())), right)
        wanted = [digest(f"{name} {edition}".encode()) for name in names[:2] for edition in (0, step)]
        assert (
            found.files_with(digest=wanted)["order"].tolist()
            == right["order"][right["digest"].isin(wanted)].tolist()
        )
        facts = version.facts
        assert (version.tiles, facts.images, facts.smallest) == (
            len(right),
            len(right),
            min(9, right["height"].min()),
        )
        assert facts.classes == right["label:label"].nunique()
        assert version.segments == {stored: (len(right), (right["height"] * 9).sum())}
        assert holders.holders_of(objects, right["digest"][:1]) == ["t"]
    assert len(version.layers) <= 4


@pytest.fixture
def traffic(monkeypatch):
    """The files and bytes read and written."""
    counts, get, create = Counter(), Folder.get, Folder.create

    def counted_get(self, key):
        counts.update(reads=1, read=len((data := get(self, key)) or b""))
        return data

    def counted_create(self, key, *parts, **options):
        counts.update(written=sum(map(len, parts)) * key.startswith((log.DATASETS, holders.HOLDERS)))
        return create(self, key, *parts, **options)

    monkeypatch.setattr(Folder, "get", counted_get)
    monkeypatch.setattr(Folder, "create", counted_create)
    return counts


def test_a_small_change_to_a_large_table_costs_little(objects, traffic):
    stored, count = segment(objects), 60_000
    change(objects, rows([f"{n}.png" for n in range(count)], range(count), stored))
    whole = traffic["written"]
    traffic.clear()
    change(objects, rows(["7.png", "new.png"], [7, count], stored, label="b"))
    assert traffic["written"] < 20_000
    assert traffic["read"] < whole / 4
    traffic.clear()
    assert len(tx.open(objects.location)["t"]) == count + 1
    assert traffic["reads"] <= 3


def test_gc_frees_the_log_of_removed_versions_but_for_those_with_results(store, textures):
    first = store.ingest("t", textures)
    sources = first.evaluate("lbp", folds=2)["source"].values.tolist()
    for number in range(4):
        newest = first.drop(f"brick/0{number}.png")
    store.remove("t", before=newest.version)
    store.gc(unreferenced=True)
    assert log.entry_numbers(store._objects, "t") == [1, 5, 6]
    assert store["t"].result()["source"].values.tolist() == sources
    assert store.verify().ok
    stale = first._version
    assert stale.restate("relabel", stale.facts) is None


def rewrite_newest(objects, **changes):
    version = log.newest(objects, "t")
    objects.delete(key := log.entry_key("t", version.number))
    facts = version.entry["facts"] | {"mood": "calm"}
    objects.create(key, seal(key, version.entry | {"seal": BLANK_SEAL, "facts": facts} | changes))


def test_unknown_fields_are_ignored_and_required_features_are_not(store, objects, textures):
    store.ingest("t", textures)
    rewrite_newest(objects, weather="fine")
    assert len(store["t"].tiles()) == 36
    rewrite_newest(objects, requires=["holograms"])
    with pytest.raises(tx.StoreError, match=r"holograms.*Upgrade"):
        store["t"]
    objects.delete(root.MARKER)
    objects.create(root.MARKER, json.dumps({"format": 2, "requires": ["telepathy"]}).encode())
    with pytest.raises(tx.StoreError, match=r"telepathy.*Upgrade"):
        tx.open(store.location)


def test_racing_writers_whose_values_differ_publish_one_sound_group(objects, monkeypatch):
    key, create = f"features/r/{'a' * 32}", Folder.create

    def publish(value):
        groups.publish(objects, key, {"values": Variable(("tile",), np.full(3, value))}, {}, adopt=True)

    def overtaken(self, name, *parts, **options):
        if name == f"{key}/zarr.json":
            monkeypatch.setattr(Folder, "create", create)
            publish(2.0)
            objects.delete(name)  # so that the first writer's manifest is the one that lands
        return create(self, name, *parts, **options)

    monkeypatch.setattr(Folder, "create", overtaken)
    publish(1.0)
    assert groups.Group.open(objects, key).read("values").tolist() == [1, 1, 1]
