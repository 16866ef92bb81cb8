"""Two days whose images have the same names, and tables that lie here and there."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import tifffile

import texstore as tx
from tests.inputs.samples import GRASS, column, put
from tests.servers import s3_client
from texstore.inputs import discover, label_images

FILES = ["monday/ok/1.png", "monday/ok/2.png", "tuesday/ok/1.png"]


@pytest.fixture(autouse=True)
def days(tmp_path, monkeypatch):
    for index, name in enumerate(FILES):
        put(tmp_path / "data" / name, GRASS[16 * index :][:16, :16])
    monkeypatch.chdir(tmp_path / "data")


@pytest.fixture
def week(store):
    """Its sources are ok/1.png, ok/2.png and tuesday/ok/1.png."""
    store.ingest("week", "monday")
    return store.ingest("week", "tuesday")


def table(place, *paths, heading="path"):
    return put(Path(place), (f"{heading},label\n" + "".join(f"{path},x\n" for path in paths)).encode())


def marked(sources, labels):
    """The files that an ingest would label."""
    found = discover(sources)
    given = label_images(found, labels).columns["label"]
    return [image.location.partition("/data/")[2] for image, x in zip(found, given, strict=True) if x == "x"]


def remarked(dataset, labels):
    given = dataset.relabel(labels).tiles()["label"].values
    return [name for name, label in zip(FILES, given, strict=True) if label == "x"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "path", "file"),
    [
        ("tuesday/fix.csv", "ok/1.png", "tuesday/ok/1.png"),
        ("tuesday/fix.csv", r"OK\1.PNG", "tuesday/ok/1.png"),
        ("tuesday/fix.csv", "1", "tuesday/ok/1.png"),
        ("tuesday/ok/fix.csv", "1.png", "tuesday/ok/1.png"),
        ("tuesday/fix.csv", "monday/ok/1.png", "monday/ok/1.png"),
        ("monday/fix.csv", "1.png", "monday/ok/1.png"),
        ("fix.csv", "monday/ok/1.png", "monday/ok/1.png"),
        ("notes/fix.csv", "../tuesday/ok/1.png", "tuesday/ok/1.png"),
        ("../notes/fix.csv", "monday/ok/1.png", "monday/ok/1.png"),
    ],
)
def test_ingest_and_relabel_find_the_same_day(week, place, path, file):
    assert marked(["monday", "tuesday"], table(place, path)) == [file]
    assert remarked(week, place) == [file]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["ok/2.png", "2.png", "2"])
def test_a_days_table_does_not_reach_the_other_day(week, path):
    fix = table("tuesday/fix.csv", "ok/1.png", path)
    assert marked(["monday", "tuesday"], fix) == marked(["."], fix) == ["tuesday/ok/1.png"]
    with pytest.warns(tx.TexstoreWarning, match="no image: 1"):
        assert remarked(week, fix) == ["tuesday/ok/1.png"]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["ok/1.png", "OK/1.png", "ok/1", "1.png", "1", "ok/2.png"])
def test_the_table_of_a_day_that_was_not_ingested_is_refused(store, path):
    fix = table("tuesday/fix.csv", path)
    with pytest.raises(tx.InputError, match=r"leads to .*tuesday/ok/"):
        marked(["monday"], fix)
    with pytest.raises(tx.InputError, match="name the column source"):
        store.ingest("monday", "monday").relabel(fix)


def test_a_row_about_a_file_beside_the_table_labels_nothing():
    shutil.copytree("tuesday/ok", "ok")
    assert marked(["monday"], table("fix.csv", "ok/1.png", "monday/ok/2.png")) == ["monday/ok/2.png"]


def test_a_link_to_an_image_is_that_image(week):
    Path("latest").symlink_to("tuesday")
    assert remarked(week, table("fix.csv", "latest/ok/1.png")) == ["tuesday/ok/1.png"]
    Path("picked/ok").mkdir(parents=True)
    Path("picked/ok/1.png").symlink_to(Path("monday/ok/1.png").resolve())
    assert marked(["picked"], table("monday/fix.csv", "ok/1.png")) == ["picked/ok/1.png"]


def test_the_working_folder_is_a_frames_own_and_a_files_rival(week, monkeypatch):
    fix = table("notes/fix.csv", "ok/1.png").resolve()
    monkeypatch.chdir("tuesday")
    assert remarked(week, pd.read_csv(fix)) == ["tuesday/ok/1.png"]
    with pytest.raises(tx.InputError, match=r"leads to .*tuesday/ok/1\.png"):
        week.relabel(fix)


def test_sources_are_exact_wherever_they_are_given(week, monkeypatch):
    monkeypatch.chdir("tuesday")
    assert remarked(week, {"ok/1.png": "x"}) == ["monday/ok/1.png"]
    assert remarked(week, table("fix.csv", "ok/2.png", heading="source")) == FILES[:2]


def test_an_absolute_path_finds_a_file_that_is_gone(week):
    fix = table("fix.csv", Path("monday/ok/1.png").resolve(), Path("wednesday/ok/2.png").resolve())
    shutil.rmtree("monday")
    with pytest.warns(tx.TexstoreWarning, match="no image: 1.*wednesday"):
        assert remarked(week, fix) == ["monday/ok/1.png"]
    with pytest.raises(tx.InputError, match="could mean"):
        week.relabel(table("fix.csv", r"D:\friday\ok\1.png"))


def test_a_table_on_s3(s3_url):
    table("tuesday/fix.csv", "ok/1.png")
    for name in [*FILES, "tuesday/fix.csv"]:
        s3_client().upload_file(name, s3_url.removeprefix("s3://"), f"data/{name}")
    monday, tuesday = (f"{s3_url}/data/{day}" for day in ("monday", "tuesday"))
    assert marked([monday, tuesday], f"{tuesday}/fix.csv") == ["tuesday/ok/1.png"]
    with pytest.raises(tx.InputError, match=r"leads to s3://.*tuesday/ok/1\.png"):
        marked([monday], f"{tuesday}/fix.csv")


def test_one_page_does_not_speak_for_its_file(store):
    tifffile.imwrite("a.tif", GRASS[:32, :16].reshape(2, 16, 16), photometric="minisblack")
    dataset = store.ingest("stack", "a.tif")
    with pytest.raises(tx.InputError, match=r"a\.tif#2 is one page"):
        dataset.relabel({"a.tif#2": "x"})
    with pytest.raises(tx.InputError, match="two values"):
        dataset.relabel({"a.tif#1": "x", "a.tif#2": "y"})
    assert set(column(dataset.relabel({"a.tif#1": "x", "a.tif#2": "x"}), "label").values()) == {"x"}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_gives_its_labels_back(week, suffix):
    labels = {"ok/1.png": "=1", "ok/2.png": "b", "tuesday/ok/1.png": "c"}
    week.relabel(labels).export(f"tuesday/out.{suffix}", "lbp")
    week.relabel(dict.fromkeys(labels, "z"))
    restored = week.relabel(f"tuesday/out.{suffix}")
    assert column(restored, "label") == labels
    assert set(restored.tiles().coords) == set(week.tiles().coords)


def test_a_pattern_that_changes_nothing_is_remembered(store):
    store.ingest("d", "monday").relabel(label_pattern="(?P<label>ok)")
    put(Path("monday/ok_late/3.png"), GRASS[-16:, :16])
    assert column(store.ingest("d", "monday"), "label")["ok_late/3.png"] == "ok"


def test_a_dropped_file_is_not_relabelled(week):
    week.drop("ok/2.png")
    with pytest.warns(tx.TexstoreWarning, match=r"no image: 1 \(ok/2\.png"):
        dataset = week.relabel({"ok/1.png": "x", "ok/2.png": "x"})
    assert column(dataset, "label") == {"ok/1.png": "x", "tuesday/ok/1.png": "ok"}
