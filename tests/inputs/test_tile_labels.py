"""Label tables with a row a tile."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

from texstore.errors import InputError, TexstoreWarning
from texstore.inputs.labels.candidates import Images
from texstore.inputs.labels.tables import read_table

PLACE = ["source", "y", "x"]


@pytest.fixture
def scenes(tmp_path):
    random = np.random.default_rng(0)
    for name in "a/one.tif", "a/two.tif", "b/pages.tif":
        (path := tmp_path / "scenes" / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(1, 256, (2 if "pages" in name else 1, 32, 48), np.uint8)
        pixels[:, :16, :16] = 0  # so that no tile lies at the corner
        tifffile.imwrite(path, pixels, photometric="minisblack")
    return tmp_path / "scenes"


@pytest.fixture
def tiled(store, scenes):
    return store.ingest("tiled", scenes, tile=16, nodata=0, min_valid=0.5)


@pytest.mark.slow
def test_rows_label_their_own_tiles_and_nothing_else_changes(store, scenes, tiled):
    before = tiled.to_dataframe("lbp")
    rows = pd.DataFrame(
        [("a/one.tif", 16, 16, "flaw", "p1"), ("b/pages.tif#2", 0, 32, "", None)],
        columns=[*PLACE, "label", "patient"],
    )
    relabelled = tiled.relabel(rows)
    assert relabelled.extract("lbp").computed == 0
    after, expected = relabelled.to_dataframe("lbp"), before.set_index(PLACE)
    expected.loc[[("a/one.tif", 16, 16), ("b/pages.tif#2", 0, 32)], "label"] = ["flaw", ""]
    assert after.set_index(PLACE).drop(columns="patient").equals(expected)
    assert after.loc[after["patient"] != "", PLACE].to_numpy().tolist() == [["a/one.tif", 16, 16]]
    assert relabelled.info()["images"] == tiled.info()["images"]
    assert (relabelled.features()["content"] == tiled.features()["content"]).all()
    assert relabelled.relabel(rows).version == relabelled.version
    for reread in False, True:
        again = store.ingest("tiled", scenes, reread=reread)
        assert again.to_dataframe("lbp").equals(after)


def test_labels_of_tiles_outlive_the_mending_of_their_pixels(store, scenes, tiled):
    before = tiled.relabel(pd.DataFrame({"source": ["a/one.tif"], "y": 16, "x": 16, "label": "flaw"}))
    labels, pixels = before.to_dataframe(), before.tiles().values
    assert (
        store.ingest("other", scenes, tile=16, nodata=0, min_valid=0.5)
        .to_dataframe()
        .equals(tiled.to_dataframe())
    )
    for chunk in Path(store.location).glob("**/pixels/c*"):
        shutil.rmtree(chunk) if chunk.is_dir() else chunk.unlink()
    assert not store.verify(repair=True).ok
    after = store.ingest("tiled", scenes)
    assert after.to_dataframe().equals(labels)
    assert (after.tiles().values == pixels).all()


def test_an_edited_export_comes_back(tiled, tmp_path):
    tiled.export(tmp_path / "tiles.csv", "intensity")
    table = pd.read_csv(tmp_path / "tiles.csv")
    table["label"] = np.random.default_rng(0).choice(["x", "y"], len(table))
    table[::-1].to_csv(tmp_path / "tiles.csv", index=False)
    after = tiled.relabel(tmp_path / "tiles.csv").to_dataframe()
    assert after.drop(columns="label").equals(tiled.to_dataframe().drop(columns="label"))
    assert after["label"].tolist() == table["label"].tolist()


@pytest.mark.parametrize("name", ["tiles.csv", "tiles.parquet"])
def test_the_features_of_an_export_are_not_read(tiled, tmp_path, name):
    tiled.export(tmp_path / name, "intensity")
    for table in tmp_path / name, tiled.to_dataframe("intensity"):
        sheet = read_table(table, str(table), Images([]))
        assert sheet.headings == [*tiled.to_dataframe()]


def test_an_export_that_was_cut_down_labels_only_its_own_tiles(tiled):
    after = tiled.relabel(tiled.to_dataframe()[:2].assign(label="c")).to_dataframe()
    assert np.flatnonzero(after["label"] == "c").tolist() == [0, 1]


def test_a_cell_that_one_row_of_an_export_fills_is_that_tiles_alone(tiled):
    table = tiled.to_dataframe()
    after = tiled.relabel(table.assign(flaw=np.where(table.index == 1, "crack", ""))).to_dataframe()
    assert np.flatnonzero(after["flaw"] == "crack").tolist() == [1]


def test_an_export_whose_rows_agree_on_all_of_an_image_labels_the_image(store, scenes, tmp_path):
    def ingest(columns):
        tifffile.imwrite(tmp_path / "mask.tif", np.tile(np.arange(48) < columns, (32, 1)).astype(np.uint8))
        return store.ingest("masked", scenes, tile=16, masks=tmp_path / "mask.tif", min_valid=0.5)

    half = ingest(columns=32)
    half.relabel(half.to_dataframe().query("source == 'a/one.tif'").assign(label="c"))
    table = ingest(columns=48).to_dataframe()
    assert table.loc[table["label"] == "c", "source"].tolist() == ["a/one.tif"] * 6


def test_a_files_label_reaches_all_its_tiles(tiled):
    row = pd.DataFrame({"source": ["a/one.tif"], "y": 16, "x": 16, "label": "flaw"})
    assert tiled.relabel(row).relabel({"a/one.tif": "a"}).to_dataframe().equals(tiled.to_dataframe())


def test_wrong_rows_are_named(tiled):
    rows = pd.DataFrame({"source": "a/one.tif", "y": 16, "x": [16, 16], "label": ["x", "y"]})
    with pytest.raises(InputError, match=r"y=16, x=16 of a/one\.tif has two values of label"):
        tiled.relabel(rows)
    with pytest.raises(InputError, match=r"no tile.*y=16, x=5 of a/one\.tif"):
        tiled.relabel(rows.assign(x=[16, 5]))
    with pytest.warns(TexstoreWarning, match=r"no image.*gone\.tif"):
        tiled.relabel(rows.assign(source=["a/one.tif", "gone.tif"]))


@pytest.mark.slow
@pytest.mark.parametrize("headings", [("source", "region"), ("Source", " Region"), ("file", "region")])
def test_a_table_cut_down_to_one_region_labels_only_that(store, scenes, tmp_path, headings):
    tifffile.imwrite(
        tmp_path / "cells.tif", np.arange(1, 4, dtype=np.uint8).repeat(16) * np.ones((32, 1), "u1")
    )
    cells = store.ingest("cells", scenes / "a", regions=tmp_path / "cells.tif")
    rows = pd.DataFrame([("one.tif", 2, "mitotic")], columns=[*headings, "label"])
    after = cells.relabel(rows).to_dataframe()
    assert after.loc[after["label"] != "", ["source", "region"]].to_numpy().tolist() == [["one.tif", "2"]]
