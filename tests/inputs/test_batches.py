"""Listing in batches, through temporary files and on workers gives what one batch in memory gives."""

import random
from functools import partial

import numpy as np
import pandas as pd
import pytest

import texstore as tx
from tests.inputs.samples import GRASS, put
from tests.memory import peak_bytes
from tests.servers import upload
from texstore import shelf
from texstore.errors import InputError, TexstoreError, TexstoreWarning, UsageError
from texstore.ingest.attempt import Intake
from texstore.ingest.files import listing
from texstore.ingest.options import Options
from texstore.ingest.value_range import runs_of
from texstore.inputs import Found, discover, label_images, spills
from texstore.inputs.files import folders
from texstore.inputs.labels import candidates, spellings, tables
from texstore.inputs.labels import paths as table_paths
from texstore.inputs.sources import discovery
from texstore.storage import layers, spill
from texstore.storage.facts import Facts
from texstore.storage.rule import Rule

FOLDERS = ["", "oak/", "oak/old/", "train/oak/", "test/elm/", "ground_truth/elm/", ".hidden/", "z.zarr/"]
NAMES = ["1.png", "1.png.msk", "1.png.aux.xml", "2.jpg", "2-b.tif", "3.png", "notes.txt", "Thumbs.db"]


def intake(**options):
    return Intake("t", Facts(), Rule(), Options(**options), [])


def outcome(given, **options):
    """The batches and the notes, or the error."""
    try:
        return [*listing.list_files(tried := intake(**options), given)], tried.notes
    except TexstoreError as error:
        return [], [str(error)]


def shrink(monkeypatch, size):
    monkeypatch.setattr(listing, "BATCH_FILES", size)
    monkeypatch.setattr(spills, "MOST_HELD", size + 1)
    monkeypatch.setattr(spills, "_BLOCK", 2)
    monkeypatch.setattr(shelf, "HELD_BYTES", size)
    monkeypatch.setattr(discovery, "_FILES_AT_ONCE", size)
    monkeypatch.setattr(folders, "_FOLDERS_AT_ONCE", size)
    monkeypatch.setattr(folders, "_SMALL_FOLDER", size)
    for module in table_paths, candidates, spellings:
        monkeypatch.setattr(module, "CELLS_AT_ONCE", size)
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", size)
    for name in ("_BYTES_AT_ONCE", "_BYTES_A_REQUEST", "HELD_BYTES"):
        monkeypatch.setattr(tables, name, size + 4)


def random_job(root, seed):
    chance = random.Random(seed)
    paths = [f"{day}/{folder}{name}" for day in ("mon", "tue") for folder in FOLDERS for name in NAMES]
    paths = ["mon/oak/0.png", "tue/oak/0.png", "mon/z.zarr/.zarray", *chance.sample(paths, 50)]
    images = [path for path in paths if path.endswith((".png", ".jpg"))]
    for path in paths:
        put(root / path, b"x" * chance.randrange(3))
    for path in chance.sample(images, 5):
        put(root / "masks" / (path.split("/", chance.randrange(3))[-1][:-4] + "_mask.png"), b"x")
    rows = [(path, chance.choice(["a", "b", ""]), path[:3]) for path in chance.sample(images, 8)]
    pd.DataFrame(rows, columns=["file", "kind", "x"]).to_csv(root / "labels.csv", index=False)
    given = chance.sample(
        ["mon", "tue", "mon/oak", "*/oak/*.png", chance.choice(paths)], chance.randint(1, 4)
    )
    patterns = [None, None, r"(?P<label>\d)\.(?P<tile>png)", "(?P<split>train|test)/", "(?P<split>oak|elm)/"]
    options = {
        "masks": chance.choice([None, root / "masks"]),
        "label_pattern": chance.choice(patterns),
    } | chance.choice([{}, {"labels": root / "labels.csv", "label_column": chance.choice([None, "kind"])}])
    return [f"{root}/{source}" for source in given], options


@pytest.fixture(autouse=True)
def settled_stamps(monkeypatch):
    monkeypatch.setattr(folders, "stamp_of", lambda status: f"{status.st_size}-{status.st_ino}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_batches_of_any_size_give_what_one_batch_gives(tmp_path, monkeypatch, seed):
    given, options = random_job(tmp_path, seed)
    whole, notes = outcome(given, **options)
    shrink(monkeypatch, size := 1 + seed % 5)
    batches, notes_of_batches = outcome(given, **options)
    assert notes_of_batches == notes
    assert len(whole) == bool(batches)
    if whole:
        pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), whole[0])
        assert whole[0]["relative"].is_monotonic_increasing
        assert sum(batch["relative"].nunique() for batch in batches) == whole[0]["relative"].nunique()
    for batch in batches:
        assert batch.index.equals(pd.RangeIndex(len(batch)))
        assert batch["relative"].iloc[size - 1 :].nunique() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_tiny_batches_give_the_data_set_and_the_summary_of_one(tmp_path, monkeypatch, dtype):
    names = [f"{'ab'[number % 2]}/{number}.png" for number in range(9)]
    for number, name in enumerate(names):  # the last is a twin of the first
        put(tmp_path / "in" / name, GRASS[8 * (number % 8) :][:8, :16].astype(dtype))
        put(tmp_path / "masks" / name, np.tri(8, 16, 12, dtype="uint8") * 255)
    with (tmp_path / "in/a/8.png").open("ab") as twin:
        twin.write(b"other bytes, so that it is decoded whichever batch it is in")
    rows = [f"{number}.png,{'xyz'[number % 3]},TRAIN\n" for number in (8, 3, 77, 0, 5, 1, 3, 6, 2, 7)]
    table = put(tmp_path / "labels.csv", "".join(["file,label,split\n", *rows]).encode())

    def ingested(store):
        for _ in range(2):
            dataset = tx.open(store).ingest(
                "t", tmp_path / "in", tile=8, masks=tmp_path / "masks", labels=table
            )
            yield dataset.ingested, dataset.value_range, dataset.tiles().sortby(["source", "x"]).compute()

    whole = [*ingested(tmp_path / "whole")]
    shrink(monkeypatch, 2)
    for module, name in [(spill, "MOST_ROWS"), (layers, "PART_ROWS"), (layers, "_SHARDS_AT_ONCE")]:
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr(layers, "SHARD_ROWS", 6)
    for (*told, tiles), (*expected, expected_tiles) in zip(ingested(tmp_path / "parts"), whole, strict=True):
        assert told == expected
        assert tiles.equals(expected_tiles)
    assert whole[0][2]["label"].values[::2].tolist() == ["x", "z", "", "x", "z", "y", "x", "z", "y"]
    assert any("a/0.png = a/8.png" in note for note in whole[0][0].notes)


def test_runs_of_pieces_have_the_same_tiles_and_pixels():
    rows = [("s", 0, 2, 8), ("", 0, 0, 8), ("s", 2, 1, 9), ("s", 2, 1, 9), ("s", 5, 3, 8), ("t", 8, 1, 8)]
    pieces = pd.DataFrame(rows, columns=["segment", "start", "count", "height"])
    runs = runs_of(pieces := pieces.assign(width=10, dtype="uint16", channels=1))
    expected = [["s", 0, 3, 250], ["s", 2, 1, 90], ["s", 5, 3, 240], ["t", 8, 1, 80]]
    assert runs[["segment", "start", "count", "pixels"]].to_numpy().tolist() == expected
    assert runs_of(pieces[:0]).empty


def test_a_table_in_parts_keeps_its_index_and_names_its_first_clash(tmp_path, monkeypatch):
    found = [Found(f"/in/{number}.png", f"{number}.png", "/in", "", 0) for number in range(6)]
    shrink(monkeypatch, 1)
    frame = pd.DataFrame({"label": [*"abc"]}, pd.RangeIndex(5, 0, -2, name="image"))
    frame.to_parquet(tmp_path / "labels.parquet")
    for table in (frame, tmp_path / "labels.parquet"):
        assert label_images(found, table).columns["label"].tolist() == ["", "c", "", "b", "", "a"]
    with pytest.raises(InputError, match=r"5\.png has two values of label, 'a' and 'b'"):
        label_images(found, pd.DataFrame({"path": ["5.png", "5.png", "0.png", "0.png"], "label": [*"abcd"]}))


def test_a_fault_in_the_last_batch_is_refused_before_the_first(tmp_path, monkeypatch):
    for path in ("in/train/1.png", "in/train/2.png", "in/zoo/3.png", "masks/3.png", "masks/3.tif"):
        put(tmp_path / path, b"x")
    shrink(monkeypatch, 1)
    table = pd.DataFrame({"path": ["zoo/3.png"] * 2, "label": ["a", "b"]})
    for options, words in [
        ({"label_pattern": r"(?P<split>\w+)/"}, "a split is 'zoo'"),
        ({"label_pattern": "(?P<label>oak)"}, "matches no path"),
        ({"masks": tmp_path / "masks"}, "several masks"),
        ({"labels": table}, "two values of label"),
    ]:
        with pytest.raises((InputError, UsageError), match=words):
            next(listing.list_files(intake(**options), [tmp_path / "in"]))


def test_shared_listing_gives_the_same_and_finds_a_loop(tmp_path, monkeypatch):
    random_job(tmp_path, 0)
    (tmp_path / "mon/oak/up").symlink_to("..")
    with pytest.warns(TexstoreWarning, match="oak/up is a symlink loop"):
        (here,), notes = outcome([tmp_path])
    monkeypatch.setattr(listing, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(listing, "_WORTH_SHARING_SECONDS", 0)
    monkeypatch.setattr(folders, "_FILES_A_TASK", 2)
    with pytest.warns(TexstoreWarning, match="oak/up is a symlink loop"):
        (shared,), shared_notes = outcome([tmp_path])
    assert shared.equals(here)
    assert shared_notes == notes


@pytest.mark.parametrize("has_copy", [False, True])
def test_workers_that_see_other_files_lose_none(tmp_path, has_copy):
    for path in ["here/a/1.png", "here/a/2.png", "here/b/3.png", *["there/a/1.png"] * has_copy]:
        put(tmp_path / path, b"x")

    def elsewhere(task, items):
        def moved(item):
            return item.replace("/here/", "/there/") if isinstance(item, str) else [*map(moved, item)]

        return [task(moved(item)) for item in items]

    found = discovery.discover_sorted([tmp_path / "here"], each=elsewhere)
    assert [(image.relative, image.size) for image in found] == [
        ("a/1.png", 1),
        ("a/2.png", 1),
        ("b/3.png", 1),
    ]


def test_naming_one_file_lists_nothing(tmp_path, monkeypatch):
    path = put(tmp_path / "1.png", b"x")
    monkeypatch.delattr("os.scandir")
    (batch,), _ = outcome([path])
    monkeypatch.undo()
    assert batch["relative"].tolist() == ["1.png"]


def test_a_bucket_is_listed_as_a_disk_is_in_two_requests(tmp_path, s3_url, proxy, monkeypatch):
    paths = ["a/1.png", "a/1.png.msk", "a/b/2.png", "a-b/3.png", "s/0/4.png", "s/texstore.json", ".c/5.png"]
    for path in paths:
        put(tmp_path / path, b"x")
        upload(f"{s3_url}/in/{path}", b"x")
    shrink(monkeypatch, 1)
    proxy.requests.clear()
    for root in (tmp_path, f"{s3_url}/in"):
        found = [(image.relative, len(image.companions)) for image in discover([root])]
        assert found == [("a-b/3.png", 0), ("a/1.png", 1), ("a/b/2.png", 0)]
    assert proxy.count() == 2


@pytest.mark.slow
@pytest.mark.parametrize("option", [None, "masks", "labels"])
def test_memory_follows_the_batch_in_one_flat_folder(tmp_path, monkeypatch, option):
    shrink(monkeypatch, 1000)
    monkeypatch.setattr(listing, "_WORTH_SHARING_SECONDS", float("inf"))
    options, peaks = {option: tmp_path / option} if option else {}, []

    def list_all(count):
        assert sum(map(len, listing.list_files(intake(**options), [tmp_path / "in"]))) == count

    for count in (4_000, 14_000):
        for number in range(count):
            for folder in ("in", "masks"):
                put(tmp_path / folder / f"{number}.png", b"")
        (tmp_path / "labels").write_text("path,label\n" + "".join(f"{at}.png,{at}\n" for at in range(count)))
        if not peaks:
            list_all(count)  # it loads the modules
        peaks.append(peak_bytes(partial(list_all, count)))
    assert peaks[1] - peaks[0] < 10_000 * 50
