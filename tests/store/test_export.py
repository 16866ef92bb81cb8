import csv

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import texstore as tx
from texstore.export import files as exporting


@pytest.fixture
def dataset(store, textures, small_segments, monkeypatch):
    monkeypatch.setattr(exporting, "_BATCH_BYTES", 20_000)
    labels = {
        "brick/00.png": "=1+1",
        "brick/01.png": "-1",
        "brick/02.png": "001",
        "gravel/11.png": "größer, länger",
    }
    return store.ingest("t", textures).relabel(labels)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_table_has_every_row_and_exact_values(dataset, tmp_path, suffix):
    dataset.export(path := tmp_path / f"out.{suffix}", "lbp", "glcm(levels=8)")
    table = pd.read_parquet(path) if suffix == "parquet" else pd.read_csv(path, dtype={"label": str})
    features = dataset.features("lbp", "glcm(levels=8)")
    assert table["source"].tolist() == features["source"].values.tolist()
    assert table["label"].tolist()[2:] == features["label"].values.tolist()[2:]
    for spec in features:
        columns = [f"{spec}:{name}" for name in features[f"{spec}_feature"].values]
        np.testing.assert_array_equal(table[columns].to_numpy(np.float32), features[spec])


def test_a_formula_stays_text_in_a_csv(dataset, tmp_path):
    dataset.export(tmp_path / "out.csv", "lbp")
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        assert [row["label"] for row in csv.DictReader(file)][:3] == ["'=1+1", "-1", "001"]


def test_a_zarr_opens_labelled_and_can_be_replaced(dataset, tmp_path):
    for spec in ("lbp", "glcm(levels=8, distances=[1, 2])"):
        dataset.export(tmp_path / "out.zarr", spec)
        exported, features = xr.open_zarr(tmp_path / "out.zarr"), dataset.features(spec)
        np.testing.assert_array_equal(exported[spec], features[spec])
        for name in ("source", "label", "y", f"{spec}_feature"):
            assert exported[spec][name].values.tolist() == features[name].values.tolist()


def test_a_wrong_output_is_refused_before_any_work(dataset, tmp_path):
    (tmp_path / "mine.zarr").mkdir()
    for name, message in [("out.xlsx", r"\.parquet"), ("mine.zarr", "is not an export")]:
        with pytest.raises(tx.UsageError, match=message):
            dataset.export(tmp_path / name, "lbp")
    assert dataset.extract("lbp", dry_run=True).cached == 0


def test_a_data_frame_is_the_parquet_export(dataset, tmp_path):
    dataset.export(tmp_path / "out.parquet", "glcm", "lbp")
    pd.testing.assert_frame_equal(
        dataset.to_dataframe("glcm", "lbp"), pd.read_parquet(tmp_path / "out.parquet")
    )
    assert dataset.where(label="grass").to_dataframe()["label"].tolist() == ["grass"] * 12
