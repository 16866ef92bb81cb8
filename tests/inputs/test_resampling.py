import itertools
import tracemalloc

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import texstore as tx
from texstore.errors import InputError
from texstore.inputs import Reading, read, read_pages
from texstore.inputs.pixels import resampling


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, 120, shape).astype(dtype)


def save(path, pixels, mpp=(0.5, 0.5), **options):
    tifffile.imwrite(path, pixels, resolution=(1e4 / mpp[1], 1e4 / mpp[0]), resolutionunit=3, **options)
    return str(path)


def at(mpp, channels="colour", nodata=None):
    return Reading(channels, nodata, mpp)


@pytest.mark.parametrize("mpp", [0.49, 0.8, 1, 3.3])
def test_the_pixels_are_those_of_pillows_lanczos(tmp_path, mpp):
    pixels = noise(150, 131, dtype=np.float32)
    found = read(save(tmp_path / "a.tif", pixels, (0.5, 0.25)), at(mpp)).pixels[0]
    size = round(131 * 0.25 / mpp), round(150 * 0.5 / mpp)
    np.testing.assert_allclose(found, Image.fromarray(pixels).resize(size, Image.LANCZOS), atol=1e-3)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32", "float64"])
def test_a_pixel_is_the_same_in_any_crop(tmp_path, monkeypatch, dtype):
    pixels = noise(150, 131, dtype=dtype)
    pixels[40:60, 30:70] = 0
    path, reading = save(tmp_path / "a.tif", pixels, tile=(32, 32)), at(1.3, nodata=0)
    mask = save(tmp_path / "mask.tif", np.tri(150, 131, 60, np.uint8))
    whole = read(path, reading, mask=mask)
    assert whole.pixels.dtype == dtype
    monkeypatch.setattr(resampling, "_SAMPLES_AT_ONCE", 500)
    monkeypatch.setattr(resampling, "_MOST_COLUMNS_AT_ONCE", 40)
    for crop in itertools.product([slice(0, 7), slice(13, 58)], [slice(3, 4), slice(9, 50)]):
        part = read(path, reading, crop=crop, mask=mask)
        np.testing.assert_array_equal(part.pixels, whole.pixels[:, *crop])
        np.testing.assert_array_equal(True if part.valid is None else part.valid, whole.valid[crop])


def test_tiles_are_cut_from_the_page_resampled_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("texstore.storage.segments.SEGMENT_BYTES", 4 * 3 * 32**2)
    path = save(tmp_path / "a.tif", noise(300, 280, 3), tile=(64, 64))
    store, whole = tx.open(tmp_path / "store"), read(path, at(1.1)).pixels
    tiles = store.ingest("a", path, tile=32, mpp=1.1).tiles(colour=True).compute()
    assert len(tiles) == 4 * 3
    for tile in tiles:
        y, x = int(tile["top"]), int(tile["left"])
        np.testing.assert_array_equal(tile, whole[:, y : y + 32, x : x + 32])


def test_the_luma_is_that_of_the_resampled_colours(tmp_path):
    path, store = save(tmp_path / "a.tif", noise(64, 64, 3)), tx.open(tmp_path / "store")
    grey, colour = (store.ingest(name, path, mpp=0.7, channels=name).tiles() for name in ("grey", "colour"))
    np.testing.assert_array_equal(grey, colour)


def test_gaps_lend_no_value_and_masks_change_none(tmp_path):
    pixels = np.full((80, 80), 100, np.int16)
    pixels[:, :40] = -9999
    path = save(tmp_path / "a.tif", pixels)
    found, valid = read(path, at(2, nodata=-9999))
    np.testing.assert_array_equal(valid, np.broadcast_to(np.arange(20) >= 10, (20, 20)))
    assert (found[0][valid] == 100).all()
    masked = read(path, at(2), mask=save(tmp_path / "mask.tif", (pixels > 0).astype(np.uint8)))
    np.testing.assert_array_equal(masked.valid, valid)
    np.testing.assert_array_equal(masked.pixels, read(path, at(2)).pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64])
def test_overshoot_does_not_wrap_round(tmp_path, dtype):
    pixels = np.zeros((40, 40), dtype)
    pixels[:, 20:] = np.iinfo(dtype).max
    row = read(save(tmp_path / "a.tif", pixels), at(1)).pixels[0, 0] / np.iinfo(dtype).max
    assert (abs(row - (np.arange(20) >= 10)) < 0.1).all()


def pyramid(path, kind):
    """Of 0.5 microns a pixel. Each level has a grey of its own."""
    levels = [np.full((512 // factor, 512 // factor, 3), 10 * factor, np.uint8) for factor in (1, 2, 4)]
    if kind == "zarr":
        group = zarr.open_group(path := path.with_suffix(".zarr"), mode="w")
        for number, level in enumerate(levels):
            group[str(number)] = level[..., 0]
        scale = [{"type": "scale", "scale": [500, 500]}]
        axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
        datasets = [{"path": "0", "coordinateTransformations": scale}, {"path": "1"}, {"path": "2"}]
        group.attrs["multiscales"] = [{"axes": axes, "datasets": datasets}]
        return str(path)
    first = {
        "ome": {"subifds": 2, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}},
        "svs": {"description": "Aperio Image Library\n512x512|MPP = 0.5", "metadata": None},
        "plain": {"resolution": (2e4, 2e4), "resolutionunit": 3, "metadata": None},
    }[kind]
    with tifffile.TiffWriter(path, ome=kind == "ome") as tiff:
        tiff.write(levels[0], tile=(64, 64), **first)
        if kind == "svs":
            tiff.write(np.zeros((200, 200, 3), np.uint8), metadata=None)  # the thumbnail
        for level in levels[1:]:
            tiff.write(level, tile=(64, 64), subfiletype=int(kind != "svs"), metadata=None)
    return str(path)


@pytest.mark.parametrize("kind", ["ome", "svs", "plain", "zarr"])
def test_the_smallest_level_that_has_the_detail_is_read(tmp_path, kind):
    path = pyramid(tmp_path / "a.tif", kind)
    assert [page.spacing for page in read_pages(path, Reading())] == [pytest.approx((0.5, 0.5))]
    for mpp, grey in {0.5: 10, 0.9: 10, 0.995: 20, 1.9: 20, 2: 40, 9: 40}.items():
        pixels = read(path, at(mpp)).pixels
        assert pixels.shape[1:] == (round(256 / mpp),) * 2
        assert (pixels == grey).all()


def test_openslide_reads_a_level_alike_in_any_crop(tmp_path, monkeypatch):
    monkeypatch.setattr("texstore.inputs.formats.slides._is_vendors", lambda page, file: True)
    monkeypatch.setattr("texstore.inputs.formats.slides._BLOCK", 32)
    level = noise(100, 90, 3)
    with tifffile.TiffWriter(path := str(tmp_path / "a.svs")) as tiff:
        description = "Aperio Image Library\n363x403|MPP = 0.25"
        tiff.write(np.zeros((403, 363, 3), np.uint8), tile=(64, 64), description=description, metadata=None)
        tiff.write(level, tile=(64, 64), metadata=None)
    whole = read(path, at(1.5)).pixels
    assert whole.shape == (3, 67, 60)
    assert whole.mean() == pytest.approx(level.mean(), rel=0.02)
    np.testing.assert_array_equal(read(path, at(1.5), crop=np.s_[29:50, 31:]).pixels, whole[:, 29:50, 31:])


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}, 0.25),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "pixel"}}, None),
        ({"resolution": (50800, 50800), "resolutionunit": 2}, 0.5),
        ({"resolution": (72, 72), "resolutionunit": 2}, None),
        ({"resolution": (300, 300), "resolutionunit": 2}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": 3}, None),
        ({"ome": True}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 352.78, "PhysicalSizeY": 352.78}}, None),
        ({}, None),
    ],
)
def test_what_counts_as_a_stated_resolution(tmp_path, options, mpp):
    tifffile.imwrite(tmp_path / "a.tif", noise(20, 20), **options)
    assert read_pages(str(tmp_path / "a.tif"), Reading())[0].spacing == (mpp and (mpp, mpp))


def test_each_page_has_its_own_resolution(tmp_path):
    for mpp in (0.5, 1):
        save(tmp_path / "a.tif", noise(40, 40), (mpp, mpp), append=True, metadata=None)
    assert [page.height for page in read_pages(str(tmp_path / "a.tif"), at(1))] == [20, 40]


def test_what_cannot_be_resampled_is_refused_by_name(tmp_path):
    store = tx.open(tmp_path / "store")
    Image.fromarray(noise(40, 40)).save(tmp_path / "photo.tif", dpi=(300, 300))
    with pytest.raises(InputError, match=r"photo\.tif: it states no resolution"):
        store.ingest("a", tmp_path / "photo.tif", mpp=100)
    with pytest.raises(InputError, match=r"coarse\.tif: .* would invent texture"):
        store.ingest("a", save(tmp_path / "coarse.tif", noise(40, 40)), mpp=0.25)
    assert "a" not in store


def test_a_large_reduction_does_not_hold_the_full_size(tmp_path, monkeypatch):
    monkeypatch.setattr(resampling, "_SAMPLES_AT_ONCE", 1 << 16)
    path = save(tmp_path / "a.tif", np.full((3000, 3000), 7, np.uint8), tile=(64, 64), compression="zlib")
    read(path, at(1), crop=(slice(0, 1), slice(0, 1)))
    tracemalloc.start()
    pixels = read(path, at(500)).pixels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pixels.tolist() == [[[7] * 3] * 3]
    assert peak < 3000**2 / 2
