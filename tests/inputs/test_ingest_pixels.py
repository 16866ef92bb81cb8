"""The pixels that users bring, from the file to the feature."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import texstore as tx
from tests.inputs.samples import (
    BRICK,
    COLOUR,
    GRASS,
    column,
    exif_orientation,
    netpbm,
    pillow_grey,
    png_claiming,
    put,
    sun_raster,
)
from texstore import inputs

VALID = np.ones(BRICK.shape, bool)
VALID[30:70, 40:] = False


def assert_described_as(dataset, image, count=1, spec="lbp", **options):
    expected = tx.describe(image, spec, **options).values
    np.testing.assert_array_equal(dataset.features(spec)[spec], np.tile(expected, (count, 1)))


def assert_pixels(dataset, *images):
    np.testing.assert_array_equal(dataset.tiles().sortby("source").values, np.stack(images), strict=True)


def test_every_lossless_format_gives_the_same_features(folder, ingest):
    for suffix in ("png", "tif", "bmp", "gif", "pgm"):
        put(folder / f"a.{suffix}", BRICK)
    put(folder / "a.webp", BRICK, lossless=True)
    put(folder / "a.ras", sun_raster(BRICK))
    np.save(folder / "a.npy", BRICK)
    assert_described_as(ingest(), BRICK, 8, "lbp+glcm")


@pytest.mark.parametrize("factor", [16, 257])
def test_sixteen_bits_are_kept(folder, ingest, factor):
    deep = BRICK * np.uint16(factor)
    put(folder / "a.png", deep)
    put(folder / "a.pgm", netpbm(deep, 255 * factor))
    tifffile.imwrite(folder / "little.tif", deep)
    tifffile.imwrite(folder / "big.tif", deep, byteorder=">")
    dataset = ingest()
    assert_pixels(dataset, *[deep] * 4)
    assert_described_as(dataset, BRICK, 4)


def test_sixteen_bit_colour_is_kept(folder, ingest, store):
    deep = COLOUR * np.uint16(256) + BRICK[..., None]
    put(folder / "a.png", imagecodecs.png_encode(deep))
    tifffile.imwrite(folder / "a.tif", deep)
    assert_pixels(ingest(channels="keep"), *[np.moveaxis(deep, -1, 0)] * 2)
    np.testing.assert_allclose(
        store.ingest("grey", folder).tiles(), [deep @ [0.299, 0.587, 0.114]] * 2, atol=1
    )


@pytest.mark.parametrize("pixels", [BRICK / 255, (BRICK / 255).astype("f4"), BRICK.astype("i2") * 9 - 1000])
def test_floats_and_negative_values_are_kept(folder, ingest, pixels):
    tifffile.imwrite(folder / "a.tif", pixels)
    dataset = ingest()
    assert_pixels(dataset, pixels)
    assert_described_as(dataset, BRICK)
    assert dataset.features("glcm")["glcm"].sel(glcm_feature="contrast_d1_0") > 1


def test_colour_is_pillows_grey_unless_kept(folder, ingest, store):
    put(folder / "a.png", COLOUR)
    assert_pixels(ingest(), pillow_grey(COLOUR))
    assert_described_as(store.ingest("kept", folder, channels="keep"), COLOUR, channel_axis=-1)


def test_palettes_inks_and_inversions_give_brightness(folder, ingest):
    image = Image.fromarray(COLOUR)
    modes = {"a.png": "P", "b.gif": "P", "c.jpg": "CMYK", "d.png": "1"}
    paths = [put(folder / name, image.convert(mode)) for name, mode in modes.items()]
    tifffile.imwrite(folder / "e.tif", 255 - BRICK, photometric="miniswhite")
    shown = []
    for path in paths:
        with Image.open(path) as opened:
            shown.append(np.asarray(opened.convert("L")))
    assert_pixels(ingest(), *shown, BRICK)


def test_a_masks_palette_gives_its_index(folder, ingest, tmp_path):
    mask = Image.fromarray(VALID.astype(np.uint8)).convert("P")
    mask.putpalette([255, 255, 255, 0, 0, 0])
    put(folder / "a.png", BRICK)
    put(tmp_path / "masks/a.png", mask)
    assert_described_as(ingest(masks=tmp_path / "masks"), BRICK, mask=VALID)


def test_only_fully_transparent_pixels_are_invalid(folder, ingest):
    put(folder / "grey.png", np.dstack([BRICK, VALID]))
    put(folder / "colour.png", np.dstack([BRICK, BRICK, BRICK, VALID * np.uint8(255)]))
    assert_described_as(ingest(), BRICK, 2, mask=VALID)


def test_a_photograph_is_turned_upright(folder, ingest):
    with Image.open(put(folder / "a.jpg", BRICK[:80], exif=exif_orientation(6))) as stored:
        assert_pixels(ingest(), np.rot90(stored, -1))


@pytest.mark.parametrize("count", [3, 4])
def test_grey_pages_are_images(folder, ingest, count):
    pages = [np.roll(BRICK, shift, 0) for shift in range(count)]
    tifffile.imwrite(folder / "a.tif", np.stack(pages), photometric="minisblack")
    dataset = ingest()
    assert_pixels(dataset, *pages)
    assert len(column(dataset, "label")) == count


def test_planar_colour_is_colour(folder, ingest):
    tifffile.imwrite(folder / "a.tif", np.moveaxis(COLOUR, -1, 0), photometric="rgb", planarconfig="separate")
    assert_pixels(ingest(), pillow_grey(COLOUR))


def test_thirteen_bands_are_channels(folder, ingest):
    bands = np.dstack([np.roll(BRICK, shift, 0) for shift in range(13)])
    tifffile.imwrite(folder / "a.tif", bands, photometric="minisblack", planarconfig="contig")
    assert_described_as(ingest(), bands, channel_axis=-1)


def test_nan_and_nodata_are_never_texture(folder, ingest):
    for name, gap, tags in [
        ("nan", np.nan, []),
        ("given", -1, []),
        ("tag", -9999, [(42113, "s", 0, "-9999")]),
    ]:
        tifffile.imwrite(folder / f"{name}.tif", np.where(VALID, BRICK.astype("f4"), gap), extratags=tags)
    assert_described_as(ingest(nodata=-1), BRICK, 3, mask=VALID)


def test_a_mask_marks_valid_pixels_with_any_value(folder, ingest):
    put(folder / "ok/a.png", BRICK)
    put(folder / "masks/ok/a.tif", VALID * GRASS.clip(1))
    assert_described_as(ingest(masks=folder / "masks"), BRICK, mask=VALID)


@pytest.mark.parametrize(
    ("name", "named"), [("a.bmp", r"masks/a\.bmp"), ("b.bmp", "masks")], ids=["size", "missing"]
)
def test_a_wrong_mask_is_an_error_that_names_both(folder, ingest, tmp_path, name, named):
    put(folder / "a.png", BRICK)
    put(tmp_path / "masks" / name, VALID[1:])
    with pytest.raises(tx.InputError, match=rf"(?=.*a\.png)(?=.*{named})"):
        ingest(masks=tmp_path / "masks")


def test_mostly_masked_tiles_are_dropped(folder, ingest):
    put(folder / "a.png", np.dstack([BRICK, VALID]))
    tiles = ingest(tile=64, min_valid=0.6).tiles()
    assert list(zip(tiles["top"].values, tiles["left"].values, strict=True)) == [(0, 0), (64, 0), (64, 64)]


def test_a_constant_tile_has_one_code_and_no_nan(folder, ingest):
    for brightness in (0, 77, 255):
        put(folder / f"{brightness}.png", np.full((32, 32), brightness, np.uint8))
    features = ingest().features("lbp", "glcm").compute()
    assert (features["lbp"][:, 255] == 1).all()
    assert (features["glcm"].sel(glcm_feature="correlation_d1_0") == 1).all()
    assert np.isfinite(features["glcm"]).all()


def test_eight_and_sixteen_bits_do_not_mix(folder, ingest, store, tmp_path):
    put(folder / "shallow.png", BRICK)
    ingest()
    deep = put(tmp_path / "deep.png", BRICK * np.uint16(257))
    for name, sources in {"set": [deep], "new": [folder, deep]}.items():
        with pytest.raises(tx.InputError, match=r"(?=.*shallow\.png)(?=.*deep\.png)"):
            store.ingest(name, *sources)


def test_grey_and_colour_files_are_all_grey(folder, ingest):
    put(folder / "a.png", BRICK)
    put(folder / "b.png", COLOUR)
    assert_pixels(ingest(), BRICK, pillow_grey(COLOUR))


@pytest.mark.parametrize("count", [200, pytest.param(5000, marks=pytest.mark.slow)])
def test_images_of_many_sizes_are_each_described_whole(folder, ingest, count):
    images = {f"{n}.pgm": GRASS[: 20 + n % 100, : 20 + n // 100 * 2] for n in range(count)}
    for name, image in images.items():
        put(folder / name, netpbm(image, 255))
    features = ingest().features("lbp")["lbp"]
    expected = [tx.describe(images[source], "lbp").values for source in features["source"].values]
    assert len(expected) == count
    np.testing.assert_array_equal(features, expected)


@pytest.mark.parametrize(("stride", "starts"), [(None, [0, 128]), (80, [0, 80, 160])])
def test_the_remainder_is_dropped_and_never_padded(folder, ingest, stride, starts):
    image = np.tile(GRASS[:100, :75], (3, 4))
    put(folder / "a.png", image)
    assert_pixels(
        ingest(tile=128, stride=stride), *[image[y:, x:][:128, :128] for y in starts for x in starts]
    )


def test_an_image_smaller_than_the_tile_is_reported_by_name(folder, ingest):
    put(folder / "large.png", BRICK)
    put(folder / "small.png", BRICK[:50])
    dataset = ingest(tile=64)
    assert set(column(dataset, "label")) == {"large.png"}
    assert "small.png" in str(dataset.ingested)


def test_an_image_smaller_than_the_descriptor_is_reported_by_name(folder, ingest):
    put(folder / "large.png", BRICK)
    put(folder / "small.png", BRICK[:2])
    with pytest.warns(tx.TexstoreWarning, match=r"small\.png"):
        features = ingest().features("lbp")["lbp"].sortby("source")
    assert np.isnan(features).all(axis=1).values.tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "save",
    [
        lambda folder, scene: tifffile.imwrite(folder / "a.tif", scene, tile=(496, 496), bigtiff=True),
        lambda folder, scene: tifffile.imwrite(folder / "a.tif", scene),
        lambda folder, scene: zarr.create_array(
            folder / "a.zarr", data=scene, chunks=(1000, 1000), compressors=None
        ),
    ],
    ids=["tiled", "striped", "zarr"],
)
def test_a_large_image_is_read_by_window_and_tiles_keep_their_place(folder, ingest, monkeypatch, save):
    scene, windows, read = np.random.default_rng(0).integers(0, 256, (3100, 3100), np.uint32), [], inputs.read
    save(folder, scene)
    monkeypatch.setattr(inputs, "read", lambda *arguments: windows.append(arguments[3]) or read(*arguments))
    tiles = ingest(tile=256).tiles().compute()
    assert len(tiles) == 12 * 12
    assert len(windows) > 1
    assert None not in windows
    for tile, y, x in zip(tiles.values, tiles["top"].values, tiles["left"].values, strict=True):
        assert np.array_equal(tile, scene[y : y + 256, x : x + 256])


def test_a_header_past_the_limit_is_refused(folder, ingest):
    put(folder / "bomb.png", png_claiming(40_000, 40_000, padding=2 << 20))
    with pytest.raises(tx.InputError, match=r"bomb\.png.*limit"):
        ingest(tile=256)
