"""Sound inputs are read, quietly, and are never blamed for a fault of ours."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import skimage.data

import texstore as tx
from texstore import inputs
from texstore.inputs import limits

BRICK = skimage.data.brick()[:64, :96]


def raster(path, driver):
    transform = rasterio.Affine(30, 0, 0, 0, -30, 0)
    with rasterio.open(path, "w", driver, 96, 64, 1, "EPSG:32633", transform, "uint8") as file:
        file.write(BRICK, 1)
    return path


def test_tiles_of_mixed_sizes_are_cut_again(tmp_path):
    store = tx.open(tmp_path / "store")
    mixed = store.ingest("mixed", [BRICK[:40, :50], BRICK]).tiles()
    tiles = store.ingest("cut", mixed, tile=32).tiles()
    assert len(tiles) == 7
    np.testing.assert_array_equal(tiles[-1], BRICK[32:, 64:])


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_describe_leaves_out_nodata(wrap):
    pixels = np.where(np.arange(96) < 20, -9999, BRICK.astype(np.int16))
    expected = tx.describe(pixels, "lbp", mask=pixels != -9999)
    np.testing.assert_array_equal(tx.describe(wrap(pixels), "lbp", nodata=-9999), expected)


def test_an_envi_dat_file_is_read_when_it_is_named(tmp_path):
    dataset = tx.open(tmp_path / "store").ingest("scene", raster(tmp_path / "scene.dat", "ENVI"))
    np.testing.assert_array_equal(dataset.tiles()[0], BRICK)


@pytest.mark.slow
def test_netcdf_is_ingested_quietly(tmp_path):
    rasterio.shutil.copy(raster(tmp_path / "a.tif", "GTiff"), tmp_path / "a.nc", "netCDF")
    script = "import texstore; texstore.open('store').ingest('scene', 'a.nc')"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert b"HDF5" not in run.stderr


def test_a_bug_of_ours_is_not_skipped_as_a_bad_file(tmp_path, monkeypatch):
    path = raster(tmp_path / "a.tif", "GTiff")
    monkeypatch.delattr(limits, "check_at_once")
    with pytest.raises(AttributeError, match="check_at_once"):
        inputs.read(str(path), inputs.Reading())
    with pytest.raises(AttributeError, match="check_at_once"):
        tx.open(tmp_path / "store").ingest("scene", path, skip_bad=True)
