"""Any harm to any file gives the right answer or an error that names it, and `verify` finds it."""

import random
import re
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

import texstore as tx
from tests.store.helpers import by_source, format_1_store, keys, save
from texstore.storage import root

PREFIXES = ("tiles", "features", "datasets", "results", "holders")
HARMS = ("delete", "truncate", "swap", "flip")


def build(location, folder):
    """Two versions, two segments, a mask, features and a result."""
    store = tx.open(location)
    for seed in range(8):
        save(folder / "ab"[seed % 2] / f"{seed}.png", seed, (20, 20))
        if seed in (3, 7):
            dataset = store.ingest("t", folder, nodata=130)
    dataset.evaluate("lbp", folds=2, model="knn")
    return store


def readers(location, scratch, name, spec):
    def newest():
        return tx.open(location)[name]

    def exported():
        newest().export(scratch / "out.csv", spec)
        return (scratch / "out.csv").read_bytes()

    return {
        "ls": lambda: [
            (row["tiles"], [(d["spec"], d["tiles"]) for d in row["descriptors"]])
            for row in tx.open(location).ls()
        ],
        "tiles": lambda: newest().tiles().compute().to_dict(),
        "read": lambda: newest().read([1, 4])[1].pixels.tobytes(),
        "features": lambda: newest().features(spec).compute().to_dict(),
        "similar": lambda: newest().similar(0, spec)["distance"].values.tolist(),
        "result": lambda: str(newest().result().to_dict()),
        "export": exported,
    }


def harmed(data, other, how):
    if how == "flip":
        bit = random.Random(data).randrange(8 * len(data))
        return data[: bit // 8] + bytes([data[bit // 8] ^ (1 << bit % 8)]) + data[bit // 8 + 1 :]
    return {"delete": None, "truncate": data[: len(data) // 2], "swap": other}[how]


def overwrite(objects, key, data):
    objects.delete(key)
    if data is not None:
        objects.create(key, data, durable=False)


def kind_of(key):
    """Files of one kind are read by the same code. Each file of a log is its own kind."""
    if key.startswith("datasets"):
        return key
    key = re.sub(r"^(results/.+?/.+?/)(?!confusion/|label/).+/", r"\1*/", key)
    return re.sub(r"[0-9a-f][0-9a-f-]{20,}", "*", key)


def one_of_each_kind(files):
    return list({kind_of(key): key for key in files}.values())


def every_file(files):
    """Each kind meets every harm, and each other file one."""
    chosen = one_of_each_kind(files)
    others = [key for key in files if key not in chosen]
    return [*((key, how) for key in chosen for how in HARMS), *zip(others, cycle(HARMS))]


def every_kind(files):
    return zip(one_of_each_kind(files), cycle(HARMS))


def is_unseen(files, key, how):
    """Deletions that lose nothing, and that of a log's newest entry."""
    entries = [other for other in files if Path(other).parent == Path(key).parent]
    is_newest = key.startswith("datasets") and key.count("/") == 2 and key == max(entries)
    is_spare = key.startswith("holders") or (key == root.MARKER and root.UPGRADED in files)
    return how == "delete" and (is_newest or is_spare)


def check_harms(location, tmp_path, choose, name="t", spec="lbp"):
    objects, read = root.connect(location), readers(location, tmp_path, name, spec)
    right = {name: reader() for name, reader in read.items()}
    files = {key: bytes(objects.get(key)) for key in [root.MARKER, *keys(location, *PREFIXES)]}
    assert len(files) > 50
    present = [*files, *objects.children("")]
    for key, how in choose(files):
        if is_unseen(present, key, how):
            continue
        data = files[key]
        # The likeliest to pass for it: a file of the same name or kind.
        rivals = [other for other in files if files[other] != data]
        other = max(
            rivals,
            key=lambda k: (k.split("/")[-2:] == key.split("/")[-2:], Path(k).suffix == Path(key).suffix),
        )
        overwrite(objects, key, harmed(data, files[other], how))
        for name, reader in read.items():
            try:
                answer = reader()
            except tx.StoreError as error:
                answer = right[name] if key in str(error) else error
            assert answer == right[name], (key, how, name)
        try:
            found = [damage.path for damage in tx.Store(location).verify().damage]
        except tx.StoreError as error:  # a flip that reads as a newer format
            found = [str(error).split()[0]]
        assert found == [f"{location}/{key}"], how
        overwrite(objects, key, data)
    assert tx.open(location).verify().ok


@pytest.mark.slow
def test_harm_to_any_file(fresh, tmp_path):
    location = build(fresh(), tmp_path / "in").location
    check_harms(location, tmp_path, every_kind if location.startswith("s3:") else every_file)


@pytest.mark.slow
def test_harm_to_a_compacted_union(store, tmp_path):
    for seed in range(8):
        save(tmp_path / "xy"[seed // 4] / "ab"[seed % 2] / f"{seed}.png", seed, (20, 20))
    store.ingest("t", *(store.ingest(name, tmp_path / name, nodata=130) for name in "xy")).extract("lbp")
    store.remove("t", before=store.compact("t")[0].version)
    store.remove("x")
    store.remove("y")
    store.gc(unreferenced=True)
    store["t"].evaluate("lbp", folds=2, model="knn")
    check_harms(store.location, tmp_path, every_kind)


@pytest.mark.slow
@pytest.mark.parametrize("upgraded", [False, True])
def test_harm_to_a_format_1_store(tmp_path, upgraded):
    store = format_1_store(tmp_path / "s", tmp_path / "zip")
    if upgraded:
        store["cloth"].relabel({"grass/2.png": "brick"}).evaluate("lbp(mapping=riu2)", folds=2, model="knn")

    def choose(files):
        logs = [key for key in files if key.startswith(("datasets/cloth", "holders", root.MARKER))]
        return [*((key, "delete") for key in logs), *every_kind(logs if upgraded else files)]

    check_harms(store.location, tmp_path, choose, "cloth", "lbp(mapping=riu2)")


@pytest.mark.parametrize("how", ["delete", "swap", "flip"])
@pytest.mark.slow
def test_harm_to_the_main_files(store, tmp_path, how):
    main = ("pixels/c.0.0.0", "values/c.0.0", "00000001.json", "texstore.json")
    build(store.location, tmp_path / "in")
    check_harms(
        store.location,
        tmp_path,
        lambda files: [(key, how) for key in one_of_each_kind(files) if key.endswith(main)],
    )


def test_a_deleted_newest_entry_reads_as_the_version_before(store, tmp_path):
    build(store.location, tmp_path / "in")
    Path(store.location, "datasets/t/00000002.json").unlink()
    assert (store["t"].version, len(store["t"])) == (1, 4)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["values/c.0.0", "zarr.json"])
def test_repair_has_damaged_features_computed_again(location, tmp_path, file):
    store = build(location, tmp_path / "in")
    right = by_source(store["t"])
    overwrite(
        root.connect(location),
        next(k for k in keys(location, "features") if k.split("/", 3)[3] == file),
        None,
    )
    assert not store.verify().ok
    assert store.verify(repair=True).ok
    assert store["t"].extract("lbp").computed == 4
    assert by_source(store["t"]) == right
    assert not store.verify().damage


@pytest.mark.slow
def test_damaged_pixels_are_never_described_and_a_new_ingest_mends_them(store, tmp_path):
    build(store.location, tmp_path / "in")
    right = store["t"].tiles().values
    chunk = next(Path(store.location).glob("tiles/*/pixels/c.*"))
    chunk.write_bytes(bytes(chunk.stat().st_size))
    with pytest.raises(tx.DamageError, match=chunk.parents[1].name):
        store["t"].extract("ce_tdp")
    assert not store.verify(repair=True).ok
    mended = store.ingest("t", tmp_path / "in")
    assert mended.ingested.decoded == 4
    np.testing.assert_array_equal(mended.tiles(), right)
    assert not store.verify().damage


def test_compaction_copies_no_damage_and_a_merged_segment_is_mended(store, tmp_path):
    build(store.location, tmp_path / "in")
    right, segments = store["t"].tiles().sortby("source").values, set(Path(store.location).glob("tiles/*"))
    chunk = next(min(segments).glob("pixels/c.*"))
    chunk.write_bytes((sound := chunk.read_bytes())[::-1])
    with pytest.raises(tx.DamageError, match=min(segments).name):
        store.compact()
    chunk.write_bytes(sound)
    store.compact()
    (merged,) = set(Path(store.location).glob("tiles/*")) - segments
    next(merged.glob("pixels/c.*")).unlink()
    assert not store.verify(repair=True).ok
    mended = store.ingest("t", tmp_path / "in")
    np.testing.assert_array_equal(mended.tiles().sortby("source"), right)
    store.remove("t", before=mended.version)
    store.gc(unreferenced=True)
    assert not store.verify().damage
