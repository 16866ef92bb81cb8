"""Any harm to any file gives the right answer or an error that names it, and `verify` finds it."""

import random
from pathlib import Path

import numpy as np
import pytest

import texstore as tx
from tests.store.helpers import by_source, keys, save
from texstore.storage import root

PREFIXES = ("tiles", "features", "datasets", "results")


def build(location, folder):
    """Two versions, two segments, a mask, features and a result."""
    store = tx.open(location)
    for seed in range(8):
        save(folder / "ab"[seed % 2] / f"{seed}.png", seed, (20, 20))
        if seed in (3, 7):
            dataset = store.ingest("t", folder, nodata=130)
    dataset.evaluate("lbp", folds=2, model="knn")
    return store


def readers(location, scratch):
    def newest():
        return tx.open(location)["t"]

    def exported():
        newest().export(scratch / "out.csv", "lbp")
        return (scratch / "out.csv").read_bytes()

    return {
        "ls": lambda: [
            (row["tiles"], [(d["spec"], d["tiles"]) for d in row["descriptors"]])
            for row in tx.open(location).ls()
        ],
        "tiles": lambda: newest().tiles().compute().to_dict(),
        "read": lambda: newest().read([1, 6])[1].pixels.tobytes(),
        "features": lambda: newest().features("lbp").compute().to_dict(),
        "similar": lambda: newest().similar(0, "lbp")["distance"].values.tolist(),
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


def check_every_file(location, tmp_path, how, wanted=lambda key: True):
    build(location, tmp_path / "in")
    objects, read = root.connect(location), readers(location, tmp_path)
    right = {name: reader() for name, reader in read.items()}
    files = {key: bytes(objects.get(key)) for key in ["texstore.json", *keys(location, *PREFIXES)]}
    assert len(files) > 50
    for key, data in files.items():
        if not wanted(key) or (how == "delete" and key == "datasets/t/00000002.json"):
            continue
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
            assert answer == right[name], (key, name)
        try:
            found = [damage.path for damage in tx.Store(location).verify().damage]
        except tx.StoreError as error:  # a flip that reads as a newer format
            found = [str(error).split()[0]]
        assert found == [f"{location}/{key}"]
        overwrite(objects, key, data)
    assert tx.open(location).verify().ok


@pytest.mark.slow
@pytest.mark.parametrize("how", ["delete", "truncate", "swap", "flip"])
def test_harm_to_any_file(location, tmp_path, how):
    check_every_file(location, tmp_path, how)


@pytest.mark.parametrize("how", ["delete", "swap", "flip"])
def test_harm_to_the_main_files(tmp_path, how):
    main = ("pixels/c.0.0.0", "values/c.0.0", "00000001.json", "texstore.json")
    check_every_file(str(tmp_path / "s"), tmp_path, how, lambda key: key.endswith(main))


def test_a_deleted_newest_entry_reads_as_the_version_before(store, tmp_path):
    build(store.location, tmp_path / "in")
    Path(store.location, "datasets/t/00000002.json").unlink()
    assert (store["t"].version, len(store["t"])) == (1, 4)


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
