"""Which new images fit a model: by their bands' names, their size on the ground, and their kind."""

import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr
import zarr
from rasterio import Affine
from rasterio.control import GroundControlPoint

import texstore as tx
from tests.inputs.samples import raster
from texstore.errors import InputError, TexstoreWarning
from texstore.inputs import Position
from texstore.inputs.metadata.resolutions import resolution_of

NAMES = ["blue", "green", "nir"]
PIXELS = np.random.default_rng(0).integers(0, 200, (3, 32, 32), np.int16) * np.int16([[[1]], [[2]], [[9]]])
UTM = Affine(30, 0, 5e5, 0, -30, 4e6)


def scene(path, pixels=PIXELS, names=None, transform=UTM, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    raster(path, pixels, transform=transform, **options)
    if names:
        with rasterio.open(path, "r+") as file:
            file.descriptions = tuple(names)
    return path


def labelled(names, pixels=PIXELS):
    return xr.DataArray(pixels, {"band": names}, ("band", "y", "x"))


def ome_zarr(path, names):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", shape=PIXELS.shape, dtype=PIXELS.dtype)[:] = PIXELS
    group.attrs["multiscales"] = [{"axes": [*"cyx"], "datasets": [{"path": "0"}]}]
    group.attrs["omero"] = {"channels": [{"label": name} for name in names]}
    return path


def noted(result, words):
    return any(words in note for note in result.attrs["notes"])


@pytest.fixture(scope="module")
def land(tmp_path_factory):
    """From a file for each band, at 30 m."""
    root = tmp_path_factory.mktemp("land")
    for label, pixels in (("dark", PIXELS), ("light", PIXELS + 50)):
        for name, band in zip(NAMES, pixels, strict=True):
            scene(root / "in" / label / f"s_{name}.tif", band[None])
    return tx.open(root / "store").ingest("land", root / "in", bands="_(blue|green|nir)", tile=8)


@pytest.fixture(scope="module")
def model(land):
    return land.train("intensity", model="lda")


def test_bands_in_another_order_are_refused_whatever_names_them(land, model, tmp_path):
    backwards = labelled(NAMES[::-1])
    backwards.to_dataset(name="a").to_zarr(tmp_path / "a.zarr", zarr_format=2, consolidated=False)
    numbered = labelled([1, 2, 3]).assign_attrs(long_name=tuple(NAMES))[::-1]
    for source in (backwards, numbered, tmp_path / "a.zarr", ome_zarr(tmp_path / "b.zarr", NAMES[::-1])):
        with pytest.raises(InputError, match="are nir, green, blue"):
            model.predict(source)
    for refused in (
        lambda: model.write_map(backwards, tmp_path / "map.tif"),
        lambda: land.similar(backwards, "intensity"),
        lambda: land.pipeline("intensity").predict(land.tiles()[:2, ::-1]),
    ):
        with pytest.raises(InputError, match="same order"):
            refused()
    assert {*model.predict(labelled([name.upper() for name in NAMES]))["image_label"].values} == {"dark"}


def test_an_ingest_keeps_the_names_and_a_data_set_without_any_takes_them_all(store, tmp_path):
    for name, source in (("array", labelled(NAMES)), ("ome", ome_zarr(tmp_path / "a.zarr", NAMES))):
        assert store.ingest(name, source).info()["band_names"] == NAMES
    with pytest.raises(InputError, match="same order"):
        store.ingest("array", labelled(NAMES[::-1], PIXELS[::-1]))
    store.ingest("nameless", PIXELS, channel_axis=0)
    again = store.ingest("nameless", labelled(NAMES))
    assert (len(again), again.info()["band_names"]) == (1, [])


def test_a_model_of_band_files_takes_their_stack(land, model, tmp_path):
    expected = model.predict(land.where(label="dark"))["scores"].values
    for stack in (scene(tmp_path / "a.tif", names=NAMES), scene(tmp_path / "blue_green_nir.tif")):
        np.testing.assert_allclose(model.predict(stack)["scores"], expected, atol=1e-4)
    assert model.write_map(stack, tmp_path / "map.tif")["height"] == 4
    assert land.similar(stack, "intensity", k=1).sizes["tile"] == 1
    with pytest.raises(InputError, match="same order"):
        model.predict(scene(tmp_path / "b.tif", names=NAMES[::-1]))
    with pytest.raises(InputError, match="no file that is the band green"):
        model.predict(scene(tmp_path / "s_blue.tif", PIXELS[:1]))


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        (Position(UTM[:6], "EPSG:32633"), [30]),
        (Position((15, 0, 5e5, 0, -60, 4e6), "EPSG:32633"), [15, 60]),
        (Position((60, 0, 0, 0, -60, 8399737), "EPSG:3857"), [30]),  # at 60° north
        (Position((0.001, 0, 10, 0, -0.001, 60), "EPSG:4326"), [55.8, 111.4]),
        (
            Position(
                None,
                "EPSG:32633",
                tuple((x, y, 5e5 + 30 * x, 4e6 - 30 * y, 0) for x in (0, 9) for y in (0, 9)),
            ),
            [30],
        ),
        (Position(UTM[:6], 'LOCAL_CS["bench",UNIT["metre",1]]'), [30]),
        (Position(UTM[:6]), []),
    ],
)
def test_a_resolution_is_the_size_on_the_ground(position, expected):
    numbers = resolution_of(position, (32, 32)).split()[::2][:2]
    assert [float(number) for number in numbers] == pytest.approx(expected, rel=0.005)


def test_each_axis_is_compared_and_what_cannot_be_is_noted(model, tmp_path):
    points = [GroundControlPoint(y, x, 5e5 + 10 * x, 4e6 - 10 * y) for x in (0, 32) for y in (0, 32)]
    for words, place in {
        "15 × 60 m": {"transform": Affine(15, 0, 5e5, 0, -60, 4e6)},
        "10 m": {"transform": None, "gcps": points},
    }.items():
        with pytest.raises(InputError, match=f"has {words} a pixel"):
            model.predict(scene(tmp_path / "a.tif", **place))
    north = scene(tmp_path / "b.tif", transform=Affine(60, 0, 0, 0, -60, 8399737), crs="EPSG:3857")
    assert not noted(model.predict(north), "not checked")
    assert noted(model.predict(PIXELS), "resolution was not checked")
    assert "not checked" in model.write_map(PIXELS, tmp_path / "map.zarr")["notes"][0]


def test_only_the_images_that_trained_say_what_fits(store, tmp_path):
    scene(tmp_path / "in/a.tif", names=NAMES)
    scene(tmp_path / "in/b.tif", PIXELS + 50, NAMES)
    large = np.tile(PIXELS, (1, 2, 2))
    scene(tmp_path / "in/c.tif", large, ["x", "y", "z"], Affine(90, 0, 5e5, 0, -90, 4e6))
    model = store.ingest("d", tmp_path / "in").relabel({"a.tif": "dark", "b.tif": "light"}).train("intensity")
    images = model.info()["images"]
    assert (images["resolutions"], images["band_names"]) == (["30 m"], NAMES)
    with pytest.warns(TexstoreWarning, match="taken for the same bands"):
        prediction = model.predict(labelled([*"xyz"], large))
    assert noted(prediction, "taken for the same bands")
    assert noted(prediction, "`tile=32`")
    assert not noted(model.predict(large, tile=32), "far larger")


def test_a_model_of_objects_refuses_whole_fields(store, tmp_path):
    labels = np.kron(np.arange(1, 17).reshape(4, 4), np.tri(8, k=3)).astype(np.uint8)
    tifffile.imwrite(tmp_path / "field.tif", PIXELS[0])
    objects = store.ingest("objects", PIXELS[0], regions=labels)
    model = objects.train("intensity")
    for name, options in (("whole", {}), ("tiled", {"tile": 8})):
        with pytest.raises(InputError, match="`regions=`"):
            model.predict(store.ingest(name, tmp_path / "field.tif", **options))
    assert model.predict(store.ingest("single", objects.tiles())).sizes["tile"] == 16
