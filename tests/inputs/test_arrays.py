"""The same pixels give the same features, in whatever form and through whatever entry point they come."""

import itertools
import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import clone

import texstore as tx
from texstore import inputs
from texstore.maps import write_map

SPEC, SIDE, FILL = "lbp(mapping=u2)+glcm(levels=4)", 16, 7
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def noise(*shape, seed=0):
    """Never FILL, and with ties."""
    return np.random.default_rng(seed).integers(1, 16, shape, np.uint8) * 16


def forms(pixels, valid, folder):
    """One image, with its mask if that is apart, in each form that is accepted."""
    filled, hidden = (
        np.where(valid, pixels, FILL).astype(pixels.dtype),
        np.ma.array(pixels, mask=~valid, fill_value=0),
    )
    yield "numpy", pixels, valid
    yield "big-endian", pixels.astype(pixels.dtype.newbyteorder(">")), valid * 255
    yield "masked", hidden, None
    yield "dask", da.from_array(pixels, 7), da.from_array(valid, 5)
    yield "masked dask", da.from_array(hidden, 9), None
    yield "x first", xr.DataArray(pixels.T, dims=("x", "y")), valid.T
    yield "named mask", xr.DataArray(pixels), xr.DataArray(valid.T, dims=("lon", "lat"))
    yield "valid", xr.DataArray(pixels, {"valid": (("x", "y"), valid.T)}, ("y", "x")), None
    if pixels.dtype == np.uint8:
        yield "pillow", Image.fromarray(np.dstack([pixels] * 3 + [valid * np.uint8(255)])), None
    if pixels.dtype != bool:
        for name in ("_FillValue", "nodata", "missing_value"):
            yield name, xr.DataArray(filled.T[:, None], dims=("lon", "band", "lat"), attrs={name: FILL}), None
        named = xr.DataArray(filled.T, dims=("lon", "lat"), name="v", attrs={"nodata": FILL})
        named.to_zarr(folder / "image.zarr")
        yield "zarr", folder / "image.zarr", None
    if pixels.dtype.kind == "f":
        yield "nan", np.where(valid, pixels, np.nan), None
    tifffile.imwrite(folder / "image.tif", pixels, photometric="minisblack")
    Image.fromarray(valid).save(folder / "mask.png")
    yield "tiff", folder / "image.tif", folder / "mask.png"


@pytest.mark.parametrize(
    "dtype", ["u1", *(pytest.param(each, marks=pytest.mark.slow) for each in ("?", "i2", "f2", "f8"))]
)
def test_every_form_gives_the_same_features_at_every_entry_point(store, tmp_path, dtype):
    random = np.random.default_rng(list(dtype.encode()))
    samples, valid = noise(2, SIDE, SIDE, seed=random), random.random((SIDE, SIDE)) > 0.03
    pixels, other = samples > 128 if dtype == "?" else samples.astype(dtype)
    scale = {} if dtype in ("u1", "?") else {"value_range": (0, 255)}
    wanted = tx.describe(pixels, SPEC, mask=valid, **scale).values
    assert not np.array_equal(wanted, tx.describe(pixels, SPEC, **scale))
    known = store.ingest("known", pixels, other, masks=valid, labels=["a", "b"], **scale)
    pipeline = known.pipeline(SPEC, model="knn").set_params(features__raw=True)

    for number, (form, image, mask) in enumerate(forms(pixels, valid, tmp_path)):
        write_map(image, SPEC, output := tmp_path / f"{number}.zarr", SIDE, mask=mask, **scale)
        found = {
            "texture_map": tx.texture_map(image, SPEC, SIDE, mask=mask, **scale),
            "write_map": xr.open_zarr(output)["features"],
        }
        found["ingest"] = store.ingest(f"d{number}", image, masks=mask, **scale).features(SPEC)[SPEC]
        if inputs.is_array(image):
            found["describe"] = tx.describe(image, SPEC, mask=mask, **scale)
        if inputs.is_array(image) and mask is None:
            found["list"] = tx.describe([image if form == "pillow" else other, image], SPEC, **scale)[1]
            found["transformer"] = tx.TextureFeatures(SPEC, raw=True, **scale).fit_transform([image])
            found["pipeline"] = pipeline[0].transform([other, image])[1]
        for entry, features in found.items():
            assert_array_equal(np.ravel(features), wanted, f"{form} through {entry}")
        nearest = known.similar(image, SPEC, k=1, mask=mask)
        assert (nearest["index"].item(), nearest["distance"].item()) == (0, 0), form


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype", ["u1", *(pytest.param(each, marks=pytest.mark.slow) for each in ("u2", "f4"))]
)
def test_rgb_gives_the_same_colour_features_at_every_entry_point(store, tmp_path, dtype):
    (pixels, other), valid = noise(2, SIDE, SIDE, 3).astype(dtype), noise(SIDE, SIDE, seed=1) > 16
    scale = {} if dtype == "u1" else {"value_range": (0, 255)}
    tifffile.imwrite(file := tmp_path / "image.tif", pixels, photometric="rgb")
    Image.fromarray(valid).save(tmp_path / "mask.png")
    known = store.ingest("known", file, masks=tmp_path / "mask.png", **scale)
    hidden = np.ma.array(pixels, mask=np.dstack([~valid] * 3))
    pair = store.ingest("pair", hidden, other, channel_axis=-1, channels="colour", labels=["a", "b"], **scale)
    # An array that does not say that it is RGB is so only for `colour`.
    says = [("tiles", known.tiles(colour=True)[0], {}), ("file", file, {"mask": tmp_path / "mask.png"})]
    says += [("pillow", Image.fromarray(np.dstack([pixels, valid * np.uint8(255)])), {})] if not scale else []
    silent = [("masked", hidden), ("dask", da.from_array(hidden, 7))]
    cases = [(f"{SPEC}+colour", *each) for each in says]
    cases += [(f"{SPEC}+colour", *each, {"channel_axis": -1, "channels": "colour"}) for each in silent]
    cases += [("colour", *each, {"channel_axis": -1}) for each in silent]

    for number, (spec, form, image, options) in enumerate(cases):
        wanted, as_ingested = known.features(spec)[spec][0], dict(options)
        as_ingested["masks"] = as_ingested.pop("mask", None)
        found = {
            "texture_map": tx.texture_map(image, spec, SIDE, **options, **scale),
            "ingest": store.ingest(f"d{number}", image, **as_ingested, **scale).features(spec)[spec],
        }
        if inputs.is_array(image):
            found["describe"] = tx.describe(image, spec, **options, **scale)
            pipeline = pair.pipeline(spec, model="knn").set_params(features__raw=True)
            found["pipeline"] = pipeline[0].transform([image])
        if inputs.is_array(image) and "channels" not in options:
            found["transformer"] = tx.TextureFeatures(spec, raw=True, **options, **scale).fit_transform(
                [image]
            )
        for entry, features in found.items():
            assert_array_equal(np.ravel(features), wanted, f"{form} through {entry}")
        query = {name: value for name, value in options.items() if name != "channels"}
        assert known.similar(image, spec, k=1, **query)["distance"].item() == 0, form


@pytest.mark.slow
@pytest.mark.parametrize("dims", list(itertools.permutations(["time", "lat", "lon", "wavelength"]))[::5])
def test_axes_are_named_alike_in_memory_and_in_zarr(store, tmp_path, dims):
    pixels = noise(2, 3, 8, 10)
    array = xr.DataArray(pixels, dims=("time", "wavelength", "lat", "lon"), name="v").transpose(*dims)
    array.to_zarr(tmp_path / "a.zarr")
    assert_array_equal(store.ingest("memory", array).tiles(), pixels)
    assert_array_equal(store.ingest("file", tmp_path / "a.zarr").tiles(), pixels)


def test_other_axes_run_over_images_with_their_coordinates_and_masks():
    pixels, valid = noise(2, 3, 8, 8), noise(3, 8, 8, seed=1) > 16
    array = xr.DataArray(pixels, {"time": [5, 6], "height": [1, 2, 3]}, ("time", "height", "lat", "lon"))
    mask = xr.DataArray(valid, dims=("height", "lat", "lon"))
    found = tx.describe(array.transpose("lon", ...), "lbp", mask=mask)
    assert_array_equal(found, tx.describe(pixels.reshape(6, 8, 8), "lbp", mask=np.tile(valid, (2, 1, 1))))
    assert (found["time"].values.tolist(), found["height"].values.tolist()) == (
        [5] * 3 + [6] * 3,
        [1, 2, 3] * 2,
    )
    cells = tx.texture_map(array, "lbp", 8, mask=mask, page=4)
    assert_array_equal(cells[0, 0], found[4])
    assert (cells["time"], cells["height"]) == (6, 2)
    with pytest.raises(tx.UsageError, match=r"6 images\. Choose one with `page=`"):
        tx.texture_map(array, "lbp", 8)


CHANGES = {
    "crop": lambda image: image.isel(y=slice(4, None), x=slice(2, None)),
    "flip": lambda image: image.isel(y=slice(None, None, -1), x=slice(None, None, -1)),
    "stride": lambda image: image.isel(y=slice(None, None, 2), x=slice(1, None, 3)),
    "coarsen": lambda image: image.coarsen(y=4, x=2, boundary="trim").max(),
    "turn": lambda image: image.rename(y="x", x="y"),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_padding_follows_the_pixels(store, change):
    images, spec = [noise(23, 31), noise(32, 20, seed=1)], "lbp+glcm"
    masks = [np.ones(image.shape, bool) for image in images]
    masks[0][9, 9] = False
    tiles = change(store.ingest("mixed", *images, masks=masks).tiles())
    alone = [
        change(xr.DataArray(image, {"valid": (("y", "x"), mask)}, ("y", "x")))
        for image, mask in zip(images, masks, strict=True)
    ]
    wanted = xr.concat([tx.describe(image, spec) for image in alone], "tile")
    for given in (tiles, tiles.compute()):
        found = tx.describe(given, spec)
        assert_array_equal(found, wanted)
        assert_array_equal(found["counted"], wanted["counted"])
    assert_array_equal(tx.TextureFeatures(spec, raw=True).fit_transform(tiles), wanted)
    assert_array_equal(store.ingest("again", tiles).features(spec)[spec], wanted)
    for tile, image in zip(tiles, alone, strict=True):
        assert_array_equal(tx.texture_map(tile, spec, 4, 3), tx.texture_map(image, spec, 4, 3))


def test_tiles_of_one_size_have_no_padding(store):
    assert not {*inputs.PADDING_COORDINATES} & {*store.ingest("d", noise(2, 8, 8)).tiles().coords}


def test_channels_are_bands_unless_grey_is_asked_for(store):
    colour = noise(12, 12, 3)
    grey = np.asarray(Image.fromarray(colour).convert("L"))
    assert store.ingest("bands", colour, channel_axis=-1).tiles().shape == (1, 3, 12, 12)
    assert store.ingest("bands", colour[::-1], channel_axis=-1).tiles().shape == (2, 3, 12, 12)
    assert_array_equal(store.ingest("grey", colour, channel_axis=-1, channels="grey").tiles()[0], grey)
    assert_array_equal(store.ingest("grey", colour[::-1], channel_axis=-1).tiles()[1], grey[::-1])
    cells = tx.texture_map(colour, "lbp", 12, channel_axis=-1, channels="grey")
    assert_array_equal(cells[0, 0], tx.describe(grey, "lbp"))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("channels", ["grey", "keep"])
def test_a_pillow_image_is_read_as_its_file_is(tmp_path, mode, channels):
    image = Image.fromarray(noise(12, 12, 4) - 16)
    (image.convert("L") if mode == "I;16" else image).convert(mode).save(path := tmp_path / "a.png")
    with Image.open(path) as opened:
        found = tx.texture_map(opened, "lbp", 12, channels=channels)
    assert_array_equal(found, tx.texture_map(path, "lbp", 12, channels=channels))


def test_a_gap_in_one_band_is_a_gap_in_all(store):
    bands = noise(2, 12, 12).astype(np.float32)
    bands[0, :5] = np.nan
    wanted = store.ingest("d", bands, channel_axis=0).features("lbp")["lbp"][0]
    assert_array_equal(tx.describe(bands, "lbp", channel_axis=0), wanted)
    assert_array_equal(tx.describe(list(np.ma.masked_invalid(bands)), "lbp", channel_axis=0), wanted)


@pytest.mark.parametrize("fitted_by", ["transformer", "pipeline"])
def test_a_fitted_step_keeps_its_descriptor(store, fitted_by):
    images, settings = noise(4, 8, 8), {"threshold": 100}

    def define(factor):
        @tx.descriptor(features=["share"])
        def lit(image):
            return factor * (image > settings["threshold"]).mean()

        return lit

    define(1)
    if fitted_by == "pipeline":
        step = store.ingest("d", images, labels=list("aabb")).pipeline("lit", model="knn")[0]
    else:
        step = tx.TextureFeatures("lit").fit(images)
    wanted = step.transform(images)
    assert_array_equal(clone(step).fit(images).transform(images).argsort(0), wanted.argsort(0))
    saved, _held = pickle.dumps(step), define(2)
    assert_array_equal(step.transform(images), wanted)
    settings["threshold"] = 200
    assert_array_equal(pickle.loads(saved).transform(images), wanted)
    with pytest.raises(tx.UsageError, match="not as it was"):
        step.transform(images)


@pytest.mark.slow
def test_describing_an_array_loads_no_reader_of_files():
    script = "import sys, numpy, texstore; texstore.describe(numpy.eye(8), 'lbp'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert not {"PIL.Image", "texstore.inputs.reader", "sklearn", "zarr"} & {*loaded.stdout.split()}


@pytest.mark.parametrize(
    ("attribute", "invalid"), [([16, 32], [16, 32]), ("16", [16]), ("none", []), (None, [])]
)
def test_what_a_nodata_attribute_may_hold(attribute, invalid):
    pixels = noise(12, 12)
    found = tx.describe(xr.DataArray(pixels, attrs={"missing_value": attribute}), "lbp")
    assert_array_equal(found, tx.describe(pixels, "lbp", mask=~np.isin(pixels, invalid)))
