"""A file, the same pixels as an array, and the stored tile get one answer, under every rule."""

import numpy as np
import pytest
import skimage.data
import tifffile
import xarray as xr
from PIL import Image

import texstore as tx
from tests.servers import upload
from tests.store.helpers import polygons
from texstore.errors import InputError, UsageError
from texstore.evaluate import prediction_table
from texstore.ingest.files import listing
from texstore.storage import segments

slow = pytest.mark.slow
CLASSES = ("brick", "grass")
NAMES = [f"{label}/{number}" for label in CLASSES for number in range(3)]


def grey(name):
    label, number = name.split("/")
    return getattr(skimage.data, label)()[80 * int(number) :][:64, :80].clip(1)


def rgb(name):
    pixels = grey(name)
    return np.stack([pixels, pixels[::-1] // 2 + 1, pixels[:, ::-1]], axis=-1)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, pixels, **options)
    else:
        Image.fromarray(pixels).save(path)
    return pixels


def folder(path, make=grey, suffix="png", **options):
    return [save(path / f"{name}.{suffix}", make(name), **options) for name in NAMES]


def assert_same(ours, theirs, names=True):
    """Arrays have other names, and no labels. A data set keeps tiles of like sizes together."""
    ours, theirs = (each.sortby(["source", "y", "x"]) for each in (ours, theirs))
    if not names:
        ours, theirs = (each.drop_vars(["source", "image", "known_label"]) for each in (ours, theirs))
    xr.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def assert_all_agree(dataset, spec, files, arrays, for_files=None, for_arrays=None):
    model = dataset.train(spec, model="lda")
    stored = model.predict(dataset)
    assert_same(model.predict(files, **for_files or {}), stored)
    assert_same(model.predict(arrays, **for_arrays or {}), stored, names=False)
    return model, stored


@pytest.fixture(scope="module")
def cloth(tmp_path_factory):
    root = tmp_path_factory.mktemp("cloth")
    folder(root / "in")
    return tx.open(root / "store").ingest("cloth", root / "in", tile=32, stride=24), root / "in"


@pytest.fixture(scope="module")
def model(cloth):
    return cloth[0].train("lbp")


@pytest.fixture(scope="module")
def stored(model, cloth):
    return model.predict(cloth[0])


def test_tiles_of_files_arrays_and_a_data_set(model, cloth, stored):
    assert (stored["label"] == stored["known_label"]).all()
    assert_same(model.predict(cloth[1]), stored)
    assert_same(model.predict(np.stack([*map(grey, NAMES)])), stored, names=False)
    first = stored.isel(tile=slice(6), image=[0])
    for _ in range(2):  # the second frame of a size has its plan
        assert_same(model.predict(grey(NAMES[0])), first, names=False)
    worst = stored["novelty"].groupby("source").max()
    np.testing.assert_array_equal(stored["image_novelty"], worst)


@slow
def test_lists_globs_selections_and_lazy_tiles(model, cloth, stored):
    dataset, files = cloth
    assert_same(model.predict([files / f"{name}.png" for name in NAMES]), stored)
    assert_same(model.predict(f"{files}/*/*.png"), stored)
    grass = stored.isel(tile=slice(18, None), image=slice(3, None))
    assert_same(model.predict(dataset.where(label="grass")), grass)
    np.testing.assert_allclose(model.predict(dataset.tiles())["scores"], stored["scores"], atol=1e-4)


@slow
def test_a_data_set_is_labelled_from_its_cached_features(model, cloth, stored, monkeypatch):
    monkeypatch.delattr(segments.Segment, "read")
    assert_same(model.predict(cloth[0]), stored)


@slow
def test_many_segments_and_batches_give_the_same(model, cloth, stored, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 3 * 32 * 32)
    monkeypatch.setattr(listing, "BATCH_FILES", 4)
    theirs = prediction_table(stored)
    for sources in (cloth[1], [*map(grey, NAMES)]):
        ours = prediction_table(model.predict(sources))
        assert ours[["y", "x", "label"]].equals(theirs[["y", "x", "label"]])
        np.testing.assert_allclose(ours["novelty"], theirs["novelty"], rtol=1e-3)


@slow
def test_a_cluster_and_a_bucket_give_the_same(model, cloth, stored, client, s3_url):
    for name in NAMES:
        upload(f"{s3_url}/in/{name}.png", (cloth[1] / f"{name}.png").read_bytes())
    assert_same(model.predict(f"{s3_url}/in"), stored)
    assert_same(model.predict(cloth[0]), stored)
    lazy = xr.DataArray(np.stack([*map(grey, NAMES)]), dims=("tile", "y", "x")).chunk(tile=2)
    assert_same(model.predict(lazy), stored, names=False)


@slow
@pytest.mark.parametrize("channels", ["colour", "grey", "keep"])
def test_colour_and_nodata(channels, store, tmp_path):
    def with_gap(name):
        pixels = rgb(name)
        pixels[:20, :30] = pixels[40:, 50:, 1] = 0
        return pixels

    arrays = folder(tmp_path / "in", with_gap)
    dataset = store.ingest("d", tmp_path / "in", channels=channels, nodata=0)
    assert_all_agree(
        dataset, "lbp+intensity" if channels == "grey" else "lbp+colour", tmp_path / "in", arrays
    )


@slow
def test_masks_and_min_valid(store, tmp_path):
    arrays, mask = folder(tmp_path / "in"), np.arange(80) + np.zeros((64, 1)) > 20
    save(tmp_path / "mask.png", mask)
    dataset = store.ingest("d", tmp_path / "in", tile=16, masks=tmp_path / "mask.png", min_valid=0.5)
    masks = {"masks": tmp_path / "mask.png"}, {"masks": mask}
    model, stored = assert_all_agree(dataset, "lbp", tmp_path / "in", arrays, *masks)
    assert stored["x"].min() == 16
    assert "50% valid pixels: 4." in " ".join(model.predict(arrays[0], masks=mask).attrs["notes"])
    assert model.predict(arrays[0]).sizes["tile"] == 20


@slow
def test_bands_in_files_with_their_value_ranges(store, tmp_path):
    arrays = [rgb(name)[..., :2] * np.array([3, 200], np.uint16) for name in NAMES]
    for name, pixels in zip(NAMES, arrays, strict=True):
        for band in (0, 1):
            save(tmp_path / f"in/{name}-ch{band}.tif", pixels[..., band])
    dataset = store.ingest("d", tmp_path / "in", tile=32, bands=r"-ch\d")
    model, stored = assert_all_agree(dataset, "glcm", tmp_path / "in", arrays)
    assert_same(model.predict(np.moveaxis(arrays, -1, 1)), stored, names=False)
    assert "value range" not in " ".join(stored.attrs["notes"])
    brighter = model.predict(arrays[0] * np.array([9, 1], np.uint16))
    assert "of band ch0 lie outside the value range" in " ".join(brighter.attrs["notes"])
    with pytest.raises(InputError, match=r"3 channels taken as bands.*2 channels"):
        model.predict(rgb(NAMES[0]).astype(np.uint16))


@slow
def test_regions(store, tmp_path):
    arrays, objects = folder(tmp_path / "in"), np.zeros((64, 80), np.uint8)
    objects[2:30, 3:40], objects[34:60, 10:70], objects[40:44, 20:30] = 7, 3, 0
    save(tmp_path / "objects.png", objects)
    dataset = store.ingest("d", tmp_path / "in", regions=tmp_path / "objects.png")
    regions = {"regions": tmp_path / "objects.png"}, {"regions": objects}
    model, stored = assert_all_agree(dataset, "intensity", tmp_path / "in", arrays, *regions)
    assert sorted(stored["region"].values) == ["3"] * 6 + ["7"] * 6
    np.testing.assert_allclose(model.predict(dataset.tiles())["scores"], stored["scores"], atol=1e-4)
    in_field, by_mask = (
        model.predict(arrays[0], regions=objects),
        model.predict(arrays[0], masks=objects == 3),
    )
    same = in_field.isel(tile=in_field["region"].values == "3")
    for name in ("y", "x", "height", "width", "counted", "novelty"):
        np.testing.assert_allclose(by_mask[name], same[name], rtol=1e-4)
    for sources in (tmp_path / "in", arrays):
        with pytest.raises(UsageError, match="`regions=`"):
            model.predict(sources)


@slow
def test_annotations_choose_tiles_only_if_they_are_given(store, tmp_path):
    folder(tmp_path / "in")
    polygons(
        drawn := tmp_path / "a.geojson", ((0, 0, 32, 64), {"class": "a"}), ((48, 0, 80, 32), {"class": "b"})
    )
    dataset = store.ingest("d", tmp_path / "in", tile=16, annotations=drawn)
    model = dataset.train("lbp", model="lda")
    assert_same(model.predict(tmp_path / "in", annotations=drawn), model.predict(dataset))
    assert model.predict(tmp_path / "in").sizes["tile"] == 6 * 20


@slow
def test_resampled_slides_without_their_glass(store, tmp_path):
    def slide(name):
        return np.hstack([rgb(name), np.full((64, 64, 3), 240, np.uint8)])

    def scanned(microns):
        return {"resolution": (1e4 / microns,) * 2, "resolutionunit": "CENTIMETER"}

    folder(tmp_path / "in", slide, "tif", **scanned(0.25))
    dataset = store.ingest("d", tmp_path / "in", tile=16, mpp=0.5, tissue=True)
    model = dataset.train("lbp+colour", model="lda")
    stored = model.predict(dataset)
    assert stored["x"].max() == 32
    assert_same(model.predict(tmp_path / "in"), stored)
    assert model.predict(tmp_path / "in", tissue=False)["x"].max() == 48
    for tiles in (dataset.tiles(colour=True), np.moveaxis(dataset.tiles(colour=True).values, 1, -1)):
        np.testing.assert_allclose(model.predict(tiles)["scores"], stored["scores"], atol=1e-4)
    with pytest.raises(InputError, match="only the luma"):
        model.predict(dataset.tiles())


@slow
def test_scenes_are_placed_and_one_of_another_resolution_is_refused(store, tmp_path):
    import rasterio

    def scene(path, pixels, metres):
        path.parent.mkdir(parents=True, exist_ok=True)
        place = {"crs": "EPSG:32615", "transform": rasterio.Affine(metres, 0, 1000, 0, -metres, 9000)}
        with rasterio.open(path, "w", "GTiff", 80, 64, 1, dtype="uint8", **place) as file:
            file.write(pixels, 1)
        ground = {"y": 9000 - metres * (np.arange(64) + 0.5), "x": 1000 + metres * (np.arange(80) + 0.5)}
        return xr.DataArray(pixels, ground, attrs={"crs": "EPSG:32615"})

    arrays = [scene(tmp_path / f"in/{name}.tif", grey(name), 30) for name in NAMES]
    model, stored = assert_all_agree(
        store.ingest("d", tmp_path / "in", tile=32), "lbp", tmp_path / "in", arrays
    )
    assert stored["ground_x"].values[:2].tolist() == [1000 + 30 * 16, 1000 + 30 * 48]
    fine = scene(tmp_path / "fine.tif", grey(NAMES[0]), 10)
    for source, name in ((tmp_path / "fine.tif", r"fine\.tif"), (fine, "The array")):
        with pytest.raises(InputError, match=f"{name} has 10 m a pixel.*30 m a pixel"):
            model.predict(source)


@slow
def test_a_model_of_whole_images_cuts_tiles_of_their_size(store, textures):
    model, photograph = store.ingest("d", textures).train("lbp"), skimage.data.brick()[:96]
    cut = model.predict(photograph, tile=96, stride=128)
    whole = model.predict(f"{textures}/brick/0[0-3].png")
    np.testing.assert_allclose(cut["scores"], whole["scores"], atol=1e-4)
    with pytest.raises(UsageError, match=r"images of 96 px.*`tile=32`"):
        model.predict(photograph, tile=32)
    with pytest.raises(UsageError, match="`stride=` needs `tile=`"):
        model.predict(photograph, stride=8)


def test_grey_and_rgb_arrays_may_come_together(model):
    frame = grey(NAMES[0])
    scores = model.predict([frame, np.stack([frame] * 3, axis=-1)])["image_scores"]
    np.testing.assert_allclose(scores[0], scores[1], atol=1e-4)


def test_what_cannot_be_judged_is_unknown(model):
    blank, frame, hidden = (
        np.zeros((64, 80), np.uint8),
        grey(NAMES[0]),
        np.arange(80) + np.zeros((64, 1)) > 31,
    )
    result = model.predict([blank, frame, frame, frame[:20]], masks=[None, hidden, blank, None])
    assert result["image_unknown"][[0, 2, 3]].all()
    assert result["image_tiles"].values.tolist() == [6, 4, 0, 0]
    assert result["image_label"].values.tolist()[1:] == ["brick", "", ""]
    unseen = result.isel(tile=result["label"] == "")
    assert unseen.sizes["tile"] == 8
    assert unseen["unknown"].all()
    assert unseen["score"].isnull().all()
    assert "unknown: 2 (2, 3)" in result.attrs["notes"][-1]
    nothing = model.predict(frame[:20])
    assert (nothing.sizes["tile"], nothing["image_unknown"].item()) == (0, True)


def test_sources_come_back_in_the_order_given(model, cloth):
    grass, brick = cloth[1] / "grass/2.png", cloth[1] / "brick/1.png"
    result = model.predict([grass, brick, grass])
    names = ["grass/2.png", "brick/1.png", "grass/2.png"]
    assert result["image"].values.tolist() == names
    assert result["image_label"].values.tolist() == ["grass", "brick", "grass"]
    assert prediction_table(result, "image")["source"].tolist() == names
    for tiles in (result, prediction_table(result)):
        assert tiles["source"].values.tolist() == np.repeat(names, 6).tolist()
        assert tiles["x"].values.tolist() == [0, 24, 48] * 6
    mixed = model.predict(cloth[1] / "grass", brick, f"{cloth[1]}/brick/[01].png")
    assert mixed["image_label"].values.tolist() == ["grass"] * 3 + ["brick"] * 3
    assert [name[-5] for name in mixed["image"].values] == [*"012101"]


def test_an_image_of_which_no_tile_is_kept_has_a_row_in_a_data_set_too(model, store, tmp_path):
    frame = grey(NAMES[0])
    save(tmp_path / "in/a/clear.png", np.dstack([frame[::-1], 0 * frame]))
    save(tmp_path / "in/a/seen.png", frame)
    save(tmp_path / "in/b/seen.png", grey(NAMES[3]))
    dataset = store.ingest("d", tmp_path / "in", tile=32, stride=24, min_valid=0.5)
    stored = model.predict(dataset)
    assert stored["image_tiles"].values.tolist() == [0, 6, 6]
    assert_same(stored, model.predict(tmp_path / "in", min_valid=0.5))
    for label, images in {"a": ["a/clear.png", "a/seen.png"], "b": ["b/seen.png"]}.items():
        assert model.predict(dataset.where(label=label))["image"].values.tolist() == images


def test_a_list_of_images_takes_a_stack_of_masks(model):
    frame, masks = grey(NAMES[0]), np.ones((2, 64, 80), bool)
    masks[0, :, :32] = False
    assert model.predict([frame, frame], masks=masks)["image_tiles"].values.tolist() == [4, 6]
    pair = np.stack([frame, frame])
    assert model.predict([pair, pair], masks=masks)["image_tiles"].values.tolist() == [4, 6, 4, 6]


def test_bad_files_are_named_or_skipped(model, tmp_path):
    save(tmp_path / "deep.png", grey(NAMES[0]).astype(np.uint16))
    save(tmp_path / "good.png", grey(NAMES[0]))
    save(tmp_path / "tiny.png", grey(NAMES[0])[:8])
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:900])
    with pytest.raises(InputError, match=r"(?s)cut\.png.*deep\.png has dtype uint16.*uint8.*`skip_bad=True`"):
        model.predict(tmp_path)
    result = model.predict(tmp_path, skip_bad=True)
    assert result.attrs["skipped"] == ["cut.png", "deep.png"]
    assert result["image_label"].to_series().to_dict() == {"good.png": "brick", "tiny.png": ""}


@slow
def test_a_scene_that_fails_halfway_leaves_no_tiles(model, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 32 * 32)
    for name in ("damaged", "sound"):
        save(tmp_path / f"{name}.tif", grey(NAMES[0]), tile=(16, 16), compression="zlib")
    with tifffile.TiffFile(path := tmp_path / "damaged.tif") as tiff:
        last = tiff.pages[0].dataoffsets[-1]
    path.write_bytes(path.read_bytes()[:last].ljust(path.stat().st_size, b"x"))
    with pytest.raises(InputError, match=r"damaged\.tif"):
        model.predict(tmp_path)
    assert model.predict(tmp_path, skip_bad=True)["source"].values.tolist() == ["sound.tif"] * 6


@slow
def test_pages_and_namesakes_are_told_apart(model, tmp_path):
    save(tmp_path / "monday/a.tif", np.stack([grey(NAMES[0]), grey(NAMES[3])]), photometric="minisblack")
    save(tmp_path / "tuesday/a.tif", grey(NAMES[4]))
    labels = model.predict(tmp_path / "monday", tmp_path / "tuesday")["image_label"].to_series().to_dict()
    assert labels == {"monday/a.tif#1": "brick", "monday/a.tif#2": "grass", "tuesday/a.tif": "grass"}


def test_what_is_refused(model, cloth):
    frame = grey(NAMES[0])
    with pytest.raises(InputError, match=r"The array has dtype float64.*uint8"):
        model.predict(frame / 255)
    with pytest.raises(UsageError, match="all paths"):
        model.predict([frame, "a.png"])
    with pytest.raises(UsageError, match="`stride=` is for files and arrays"):
        model.predict(cloth[0], stride=8)
    with pytest.raises(UsageError, match="tiles of 32 px, and not objects"):
        model.predict(frame, regions=frame)


def test_a_prediction_is_what_xarray_itself_would_build(model, stored):
    for ours in (model.predict(grey(NAMES[0])), stored):
        parts = ({name: own[name].variable for name in own} for own in (ours.data_vars, ours.coords))
        built = xr.Dataset(*parts, ours.attrs)
        xr.testing.assert_identical(ours, built)
        assert (ours.sizes, list(ours.xindexes)) == (built.sizes, list(built.xindexes))
        assert ours.sel({"class": "grass", "image": ours["image"][0]})["image_scores"].ndim == 0


def test_notes_of_the_training_say_that_they_are(store):
    model = store.ingest("few", np.stack([grey(name) for name in NAMES[:3]])).train("lbp")
    assert model.notes
    notes = model.predict(grey(NAMES[0])).attrs["notes"]
    assert notes == [f"In training: {note}" for note in model.notes]
