"""Links, side files and coordinates mean what they mean to GDAL and to xarray."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr

import texstore as tx
from tests.inputs.samples import BRICK, put, raster
from tests.inputs.test_rasters import KEEP, VALID, mosaic, valid_in
from texstore.errors import InputError
from texstore.inputs import Reading, read, read_pages, survey

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Consolidated metadata"
)
SCENE = xr.DataArray(
    BRICK[:40, :40].astype("i2"), {"y": 995 - 10.0 * np.arange(40), "x": 105 + 10.0 * np.arange(40)}, name="v"
)


def assert_as_in_rasterio(path):
    picture = read(str(path), KEEP)
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(picture.pixels, dataset.read())
        np.testing.assert_array_equal(valid_in(picture), dataset.read_masks().all(axis=0))
    return picture


def test_a_linked_mosaic_has_the_parts_beside_its_target(tmp_path):
    put(tmp_path / "real/inner/a.tif", BRICK), put(tmp_path / "real/b.tif", BRICK.T)
    put(tmp_path / "a.tif", BRICK // 2), put(tmp_path / "b.tif", BRICK // 3)
    (tmp_path / "a.vrt").symlink_to(put(tmp_path / "real/inner/a.vrt", mosaic("a.tif", "../b.tif")))
    (tmp_path / "folder").symlink_to(tmp_path / "real/inner")
    for name in ("a.vrt", "folder/a.vrt"):
        np.testing.assert_array_equal(read(str(tmp_path / name), KEEP).pixels[0], np.hstack([BRICK, BRICK.T]))


def test_a_mosaic_follows_an_edit_of_a_mosaic_in_it(tmp_path):
    put(tmp_path / "a.tif", BRICK), put(tmp_path / "inner.vrt", mosaic("a.tif"))
    path = str(put(tmp_path / "outer.vrt", mosaic("inner.vrt")))
    survey(path, KEEP)
    put(tmp_path / "inner.vrt", mosaic("a.tif").replace(b'<DstRect xOff="0"', b'<DstRect xOff="10"'))
    assert not assert_as_in_rasterio(path).pixels[..., :10].any()


@pytest.mark.parametrize("part", ["a.tif", "whole.vrt"])
def test_a_mosaic_that_shrinks_a_part_reads_its_overviews(tmp_path, part):
    raster(tmp_path / "a.tif", BRICK[None])
    whole = str(put(tmp_path / "whole.vrt", mosaic("a.tif")))
    halved = mosaic(part).replace(b'xSize="128" ySize="128"/></', b'xSize="64" ySize="64"/></')
    path = str(put(tmp_path / "half.vrt", halved))
    before = [survey(each, KEEP).digest for each in (whole, path)]
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(tmp_path / "a.tif", "r+") as dataset:
        dataset.build_overviews([2], rasterio.enums.Resampling.average)
    assert (assert_as_in_rasterio(path).pixels[0, :64, :64] != BRICK[1::2, 1::2]).any()
    assert survey(whole, KEEP).digest == before[0]
    assert survey(path, KEEP).digest != before[1]
    put(tmp_path / "a.tif.ovr", mosaic("a.tif"))
    with pytest.raises(InputError, match=r"a\.tif\.ovr is not a TIFF"):
        read(path, KEEP)


@pytest.mark.parametrize("nodata", [None, 7])
def test_nodata_values_hide_the_pixels_that_have_them_all(tmp_path, nodata):
    bands = np.stack([np.where(VALID, BRICK, 7), np.where(VALID.T, BRICK, 9)])
    with rasterio.open(path := raster(tmp_path / "a.tif", bands, nodata=nodata), "r+") as dataset:
        dataset.update_tags(NODATA_VALUES="7 9")
    rasterio.shutil.copy(path, tmp_path / "a.vrt", driver="VRT")
    for name in ("a.tif", "a.vrt"):
        np.testing.assert_array_equal(assert_as_in_rasterio(tmp_path / name).valid, VALID | VALID.T)


def test_a_mask_may_end_in_capitals(tmp_path):
    (tmp_path / "in").mkdir()
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        path = raster(tmp_path / "in/a.tif", BRICK[None], mask=VALID)
    Path(f"{path}.msk").rename(f"{path}.MSK")
    np.testing.assert_array_equal(assert_as_in_rasterio(path).valid, VALID)
    tiles = tx.open(tmp_path / "store").ingest("scenes", tmp_path / "in").tiles()
    np.testing.assert_array_equal(tiles["valid"][0], VALID)


def test_nodata_in_a_side_file_replaces_the_tiffs_own(tmp_path):
    path = raster(tmp_path / "a.tif", np.stack([BRICK, BRICK]), nodata=int(BRICK[0, 0]))
    bands = (f'<PAMRasterBand band="{n}"><NoDataValue>{n}</NoDataValue></PAMRasterBand>' for n in (1, 2))
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{''.join(bands)}</PAMDataset>")
    assert valid_in(assert_as_in_rasterio(path))[0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nc", "zarr"])
@pytest.mark.parametrize("has_units", [False, True])
@pytest.mark.parametrize("order", ["y x", "x y", "time x y"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_saved_xarray_keeps_its_rows_and_its_position(tmp_path, suffix, has_units, order, step):
    scene = SCENE[::step, : 30 if has_units else 40].copy()
    if has_units:
        scene.y.attrs["units"], scene.x.attrs["units"] = "degrees_north", "degrees_east"
    saved = (scene.expand_dims("time") if "time" in order else scene).transpose(*order.split())
    path = str(tmp_path / f"a.{suffix}")
    saved.to_netcdf(path, engine="scipy") if suffix == "nc" else saved.to_zarr(path)
    np.testing.assert_array_equal(read(path, KEEP).pixels[0], scene)
    np.testing.assert_array_equal(read(path, KEEP, 0, np.s_[3:9, 5:20]).pixels[0], scene[3:9, 5:20])
    assert read_pages(path, Reading())[0].position.transform == (
        10,
        0,
        100,
        0,
        -10 * step,
        1000 if step == 1 else 600,
    )


@pytest.mark.parametrize(
    ("driver", "options"),
    [("Zarr", {}), ("netCDF", {"format": "NC4"}), ("netCDF", {"write_bottomup": "NO"})],
)
def test_a_copy_by_gdal_keeps_its_rows_and_its_position(tmp_path, driver, options):
    original = raster(tmp_path / "a.tif", BRICK[None])
    path = str(tmp_path / ("a.zarr" if driver == "Zarr" else "a.nc"))
    rasterio.shutil.copy(original, path, driver, **options)
    np.testing.assert_array_equal(read(path, KEEP).pixels[0], BRICK)
    assert read_pages(path, Reading())[0].position.transform == pytest.approx(
        read_pages(original, Reading())[0].position.transform
    )
    assert read_pages(path, Reading())[0].position.crs == read_pages(original, Reading())[0].position.crs


def test_the_map_of_a_zarr_lies_where_that_of_its_xarray_does(tmp_path):
    scene = SCENE.assign_coords(spatial_ref=((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()}))
    scene.to_zarr(tmp_path / "a.zarr")
    saved, held = (tx.texture_map(each, "lbp", window=16, stride=8) for each in (tmp_path / "a.zarr", scene))
    xr.testing.assert_allclose(saved, held.drop_vars("spatial_ref"))
    assert (saved.attrs["crs"], saved.attrs["transform"]) == ("EPSG:32633", held.attrs["transform"])
