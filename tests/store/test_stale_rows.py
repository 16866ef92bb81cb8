"""Rows that were written for regions which have since been renumbered or redrawn."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import texstore as tx
from texstore.errors import InputError

LABELS = np.zeros((32, 32), np.uint8)
LABELS[2:12, 2:12], LABELS[18:28, 16:26] = 1, 2


@pytest.fixture
def segmented(tmp_path):
    """Gives the data set of one field, under this label image."""
    tifffile.imwrite(tmp_path / "field.tif", np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8))
    store = tx.open(tmp_path / "cells.tex")

    def ingest(labels):
        tifffile.imwrite(tmp_path / "labels.tif", labels)
        return store.ingest("cells", tmp_path / "field.tif", regions=tmp_path / "labels.tif")

    return ingest


def test_labels_of_renumbered_regions_are_refused(segmented, tmp_path):
    table = segmented(LABELS).to_dataframe().sort_values("region").assign(label=["upper", "lower"])
    table.to_csv(tmp_path / "labels.csv", index=False)
    cells = segmented(np.choose(LABELS, [0, 2, 1]).astype(np.uint8))
    for stale in table, tmp_path / "labels.csv", table[["source", "region", "y", "label"]]:
        with pytest.raises(
            InputError, match=r"2 rows.*region 1 of field\.tif has the y 18, and its row says 2\."
        ):
            cells.relabel(stale)
    by_corner = cells.relabel(table.drop(columns="region")).to_dataframe()
    assert by_corner.sort_values("y")["label"].tolist() == ["upper", "lower"]


def test_measurements_and_empty_cells_are_no_sign_of_change(segmented):
    rows = {
        "source": "field.tif",
        "region": [2, 1],
        "y": [22.5, 6.5],
        "area": [100, None],
        "label": ["b", "a"],
    }
    relabelled = segmented(LABELS).relabel(pd.DataFrame(rows)).to_dataframe()
    assert relabelled.sort_values("region")["label"].tolist() == ["a", "b"]


def test_an_area_of_ones_own_is_a_feature_but_that_of_an_export_is_none(segmented):
    cells = segmented(LABELS)
    rows = {"source": "field.tif", "region": [2, 1], "area": [35.5, 20.5], "solidity": [0.5, 1]}
    cells.add_features("shape", pd.DataFrame(rows))
    cells.add_features("other", cells.to_dataframe().assign(solidity=1))
    table = cells.to_dataframe("shape", "other").sort_values("region")
    assert [*table.filter(like=":")] == ["shape:area", "shape:solidity", "other:solidity"]
    assert table["shape:area"].tolist() == [20.5, 35.5]


def test_an_images_column_cannot_hide_behind_a_regions_own(segmented):
    with pytest.raises(tx.UsageError, match="coordinate area of their own"):
        segmented(LABELS).relabel(pd.DataFrame({"source": ["field.tif"], "label": "a", "area": "7"}))


def test_labels_of_tiles_of_another_size_are_refused(tmp_path):
    store = tx.open(tmp_path / "tiles.tex")
    table = store.ingest("large", LABELS, tile=16).to_dataframe().assign(label=[*"abcd"])
    small = store.ingest("small", LABELS, tile=8)
    with pytest.raises(InputError, match="has the height 8, and its row says 16"):
        small.relabel(table.assign(source=small.to_dataframe()["source"][0]))


def test_rows_of_a_redrawn_region_are_refused(segmented, tmp_path):
    before = segmented(LABELS)
    array, table = before.features("intensity")["intensity"].compute(), before.to_dataframe("intensity")
    table.attrs = {}
    table.to_parquet(tmp_path / "rows.parquet")
    holed = LABELS.copy()
    holed[20:23, 20:23] = 0
    cells = segmented(holed)
    for stale in array, array[::-1], table, tmp_path / "rows.parquet":
        with pytest.raises(InputError, match=r"as their `area` shows, in field\.tif"):
            cells.add_features("old", stale)
    with pytest.raises(InputError, match="has the area 91, and its row says 100"):
        cells.relabel(table.assign(label="a"))
    fresh = cells.features("intensity")["intensity"].compute()
    cells.add_features("new", fresh[::-1])
    np.testing.assert_array_equal(cells.features("new")["new"], fresh)
