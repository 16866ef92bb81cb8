import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import texstore as tx
from tests.store.helpers import by_source, described, keys, labels_of, save
from texstore import inputs
from texstore.ingest import BadFilesError

pytestmark = pytest.mark.usefixtures("small_segments")


def test_a_folder_becomes_labelled_features(location, textures):
    dataset = tx.open(location).ingest("café 1", textures)
    features = dataset.features("lbp", "lzmhpp + glcm(levels=8)")
    assert features["lbp"].dims == ("tile", "lbp_feature")
    assert features["lbp"].dtype == np.float32
    assert isinstance(features["lbp"].data, da.Array)
    assert labels_of(dataset) == {
        f"{path.parent.name}/{path.name}": path.parent.name for path in textures.glob("*/*")
    }
    for spec in features:
        assert by_source(dataset, spec) == {
            source: described(textures / source, spec) for source in labels_of(dataset)
        }


def test_mixed_sizes_are_described_whole(store, tmp_path):
    sizes = np.random.default_rng(0).integers(5, 200, (30, 2))
    images = {f"{n}.png": save(tmp_path / "in" / f"{n}.png", n, tuple(size)) for n, size in enumerate(sizes)}
    dataset = store.ingest("mixed", tmp_path / "in")
    assert by_source(dataset, "ce_tdp") == {
        name: described(tmp_path / "in" / name, "ce_tdp") for name in images
    }
    tiles = dataset.tiles().compute()
    for tile, alone in zip(tiles, dataset.read(range(30)), strict=True):
        expected = images[tile["source"].item()]
        np.testing.assert_array_equal(tile[: tile["height"].item(), : tile["width"].item()], expected)
        np.testing.assert_array_equal(alone.pixels[0, 0], expected)
        assert tile.sum() == expected.sum()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(20, 70), st.integers(20, 70)),
    tile=st.integers(8, 20),
    stride=st.integers(7, 24),
    kind=st.sampled_from(["png", "tiled", "striped", "array"]),
    min_valid=st.sampled_from([0, 0.9]),
)
def test_each_tile_is_the_pixels_at_its_position(tmp_path_factory, shape, tile, stride, kind, min_valid):
    folder = tmp_path_factory.mktemp("cut")
    image = np.random.default_rng(0).integers(1, 256, shape, np.uint8)
    image[22:40, 25:30] = 0
    source = {"png": folder / "a.png", "array": image}.get(kind, folder / "a.tif")
    Image.fromarray(image).save(folder / "a.png")
    layout = {"tile": (16, 16)} if kind == "tiled" else {"rowsperstrip": 8}
    tifffile.imwrite(folder / "a.tif", image, compression="zlib", **layout)
    dataset = tx.open(folder / "s").ingest(
        "a", source, tile=tile, stride=stride, nodata=0, min_valid=min_valid
    )
    windows = {
        (y, x): image[y : y + tile, x : x + tile]
        for y in range(0, shape[0] - tile + 1, stride)
        for x in range(0, shape[1] - tile + 1, stride)
    }
    windows = {place: window for place, window in windows.items() if (window != 0).mean() >= min_valid}
    tiles, features = dataset.tiles().compute(), dataset.features("lbp").compute()
    places = list(zip(features["y"].values, features["x"].values, strict=True))
    assert sorted(places) == sorted(windows)
    expected = np.stack([windows[place] for place in places])
    np.testing.assert_array_equal(tiles, expected)
    np.testing.assert_array_equal(tiles.coords.get("valid", True), expected != 0)
    np.testing.assert_array_equal(
        features["lbp"], tx.describe(expected[:, None], "lbp", mask=expected, channel_axis=1)
    )


def test_only_a_new_file_is_read(store, textures, monkeypatch):
    first = store.ingest("t", textures)
    first.extract("lbp")
    save(textures / "grass" / "new.png")
    read, survey = [], inputs.survey
    monkeypatch.setattr(
        inputs, "survey", lambda location, *rest: read.append(location) or survey(location, *rest)
    )
    second = store.ingest("t", textures)
    assert [file.location for file in read] == [str(textures / "grass" / "new.png")]
    assert (second.version, second.ingested.added, second.ingested.decoded) == (2, 1, 1)
    job = second.extract("lbp")
    assert (job.computed, job.cached) == (1, 36)


def test_the_same_folder_or_its_copy_adds_nothing(store, textures, tmp_path):
    store.ingest("t", textures)
    for folder in (textures, shutil.copytree(textures, tmp_path / "copy")):
        again = store.ingest("t", folder)
        assert (again.version, again.ingested.added, len(again)) == (1, 0, 36)


def test_a_changed_file_replaces_its_old_content_in_a_new_version(store, textures):
    old = by_source(store.ingest("t", textures))
    changed, before = textures / "brick" / "03.png", (textures / "brick" / "03.png").stat()
    save(changed, 7)
    shutil.os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    dataset = store.ingest("t", textures)
    assert (dataset.ingested.replaced, dataset.extract("lbp").computed) == (1, 1)
    assert by_source(dataset) == old | {"brick/03.png": described(changed)}
    assert by_source(store.dataset("t", version=1)) == old


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [False, True])
def test_files_of_one_name_in_two_folders_are_both_kept(store, tmp_path, at_once):
    days = [tmp_path / "monday", tmp_path / "tuesday"]
    for seed, day in enumerate(days):
        save(day / "ok" / "001.png", seed)
    for sources in [days] if at_once else [[day] for day in days]:
        dataset = store.ingest("line", *sources)
    save(days[1] / "ok" / "001.png", 9)
    monday = "monday/ok/001.png" if at_once else "ok/001.png"
    expected = {
        monday: described(days[0] / "ok/001.png"),
        "tuesday/ok/001.png": described(days[1] / "ok/001.png"),
    }
    assert len(dataset) == 2
    assert by_source(store.ingest("line", days[1])) == expected


def test_teammates_share_pixels_and_features(location, textures, tmp_path):
    store = tx.open(location)
    store.ingest("mine", textures / "brick")
    store.ingest("mine", textures).extract("lbp")
    before = keys(location, "tiles", "features")
    theirs = store.ingest("theirs", shutil.copytree(textures, tmp_path / "elsewhere"))
    assert (theirs.ingested.decoded, theirs.extract("lbp").computed) == (0, 0)
    assert keys(location, "tiles", "features") == before
    assert by_source(theirs) == {source: described(textures / source) for source in labels_of(theirs)}


def test_bad_files_are_all_named_and_the_decoded_work_is_kept(store, textures):
    whole = (textures / "brick" / "04.png").read_bytes()
    (textures / "brick" / "half.png").write_bytes(whole[: len(whole) // 2])
    (textures / "grass" / "empty.png").touch()
    with pytest.raises(BadFilesError, match=r"(?s)(?=.*half\.png)(?=.*empty\.png).*`skip_bad=True`"):
        store.ingest("t", textures)
    assert "t" not in store
    (textures / "brick" / "half.png").unlink()
    summary = store.ingest("t", textures, skip_bad=True).ingested
    assert (summary.images, summary.decoded) == (36, 0)
    assert [failure["source"] for failure in summary.failed] == ["grass/empty.png"]


def test_a_missing_folder_makes_no_store(tmp_path):
    with pytest.raises(tx.InputError, match="nowhere does not exist"):
        tx.open(tmp_path / "s").ingest("t", tmp_path / "nowhere")
    assert not (tmp_path / "s").exists()


@pytest.mark.slow
def test_a_data_set_keeps_its_own_options(store, textures, tmp_path):
    store.ingest("t", textures, tile=32)
    save(tmp_path / "more" / "a.png", size=(64, 64))
    with pytest.raises(tx.UsageError, match=r"`tile=32`.*`tile=64`"):
        store.ingest("t", tmp_path / "more", tile=64)
    assert store.ingest("t", tmp_path / "more").ingested.added == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 0}, "`tile=` must be"),
        ({"stride": 8}, "needs `tile=`"),
        ({"range": (5, 5)}, "`value_range=` must be"),
        ({"min_valid": 50}, "`min_valid=` must be"),
        ({"tiles": 8}, "Did you mean tile"),
        ({"tile": 500}, "smaller than a tile of 500"),
    ],
)
def test_wrong_options_are_explained(store, textures, options, message):
    with pytest.raises(tx.TexstoreError, match=message):
        store.ingest("t", textures, **options)


def test_the_value_range_is_fixed_at_first_and_guards_later_ingests(store):
    pixels = np.random.default_rng(0).integers(1000, 2000, (4, 40, 40)).astype(np.uint16)
    pixels[0, 0, 0] = 65535
    first = store.ingest("deep", pixels)
    assert first.value_range == tuple(np.percentile(pixels, [0.1, 99.9], method="nearest"))
    np.testing.assert_array_equal(
        first.features("glcm")["glcm"], tx.describe(pixels, "glcm", value_range=first.value_range)
    )
    assert store.ingest("deep", pixels[1:, ::-1]).value_range == first.value_range
    with pytest.raises(tx.InputError, match="`value_range="):
        store.ingest("deep", pixels * 2)
    first.extract("lbp")
    widened = store.ingest("deep", pixels, value_range=(0, 4095))
    assert [widened.extract(spec, dry_run=True).cached for spec in ("lbp", "glcm")] == [4, 0]


def test_masks_are_part_of_the_key_and_cannot_be_forgotten(store, tmp_path):
    image = save(tmp_path / "in" / "a.png")
    (tmp_path / "masks").mkdir()
    for cut in (20, 30):
        valid = np.broadcast_to(np.arange(48) < cut, (48, 48))
        Image.fromarray(valid).save(tmp_path / "masks" / "a.png")
        dataset = store.ingest("m", tmp_path / "in", masks=tmp_path / "masks")
        assert by_source(dataset) == {"a.png": tx.describe(image, "lbp", mask=valid).values.tolist()}
    assert store.ingest("m", tmp_path / "in").version == dataset.version
    save(tmp_path / "in" / "b.png")
    with pytest.raises(tx.UsageError, match=r"b\.png.*`masks=`"):
        store.ingest("m", tmp_path / "in")


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [np.asarray, list, lambda s: da.from_array(s, (3, 8, 8)), xr.DataArray])
def test_arrays_keep_their_order_and_labels(store, wrap):
    stack = np.random.default_rng(0).integers(0, 256, (22, 16, 16), np.uint8)
    stack[5:10] = stack[15:20] = stack[:5]
    labels = np.arange(22) % 3
    dataset = store.ingest("a", wrap(stack), labels=labels)
    np.testing.assert_array_equal(dataset.tiles(), stack)
    assert dataset.features()["label"].values.tolist() == list(map(str, labels))
    assert store.ingest("a", wrap(stack)).version == 1
    assert len(store.ingest("a", stack[:4])) == 26
    with pytest.raises(tx.UsageError, match="22 images, and 3 values"):
        store.ingest("b", stack, labels=[1, 2, 3])


def test_an_array_with_channels_and_label_columns(store):
    stack = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
    labels = pd.DataFrame({"label": ["a", None, "b"], "patient": [1, 1, 2]})
    features = store.ingest("a", stack, channel_axis=-1, labels=labels).features("lbp")
    np.testing.assert_array_equal(features["lbp"], tx.describe(stack, "lbp", channel_axis=-1))
    assert features["label"].values.tolist() == ["a", "", "b"]
    assert features["patient"].values.tolist() == ["1", "1", "2"]


@pytest.mark.slow
def test_a_mirror_has_exactly_its_sources(store, textures):
    first = store.mirror(textures)
    shutil.rmtree(textures / "gravel")
    second = store.mirror(textures)
    assert (second.name, second.ingested.dropped) == (first.name, 12)
    assert set(labels_of(second).values()) == {"brick", "grass"}
    assert len(store.mirror(textures, tile=48)) == 96


def test_images_too_small_for_a_descriptor_are_named_and_get_no_values(store, tmp_path):
    save(tmp_path / "in" / "big.png")
    save(tmp_path / "in" / "speck.png", size=(4, 4))
    with pytest.warns(tx.TexstoreWarning, match=r"ce_tdp.*speck\.png"):
        values = by_source(store.ingest("t", tmp_path / "in"), "ce_tdp")
    assert np.isnan(values["speck.png"]).all()
    assert values["big.png"] == described(tmp_path / "in" / "big.png", "ce_tdp")


def test_touched_files_are_not_read_for_ever(store, textures, monkeypatch):
    store.ingest("t", textures)
    (textures / "brick" / "00.png").touch()
    save(textures / "brick" / "new.png")
    store.ingest("t", textures)
    monkeypatch.setattr(inputs, "survey", None)
    assert store.ingest("t", textures).version == 2


def test_a_large_image_is_one_content_in_any_layout(store, tmp_path):
    image = save(tmp_path / "in" / "a.png", size=(96, 96))
    tifffile.imwrite(tmp_path / "in" / "b.tif", image, tile=(16, 16), compression="zlib")
    save(tmp_path / "in" / "c.png", 1, (96, 96))
    content = labels_of(store.ingest("t", tmp_path / "in", tile=16), "content")
    assert content["a.png"] == content["b.tif"] != content["c.png"]


def test_a_view_of_tiles_is_read_without_its_padding_and_with_its_masks(store, tmp_path):
    for seed, size in enumerate([(48, 48), (30, 40)]):
        save(tmp_path / "in" / f"{seed}.png", seed, size)
    dataset = store.ingest("t", tmp_path / "in", nodata=130)
    tiles, right = dataset.tiles(), dataset.features("lbp")["lbp"].values
    np.testing.assert_array_equal(store.ingest("again", tiles).features("lbp")["lbp"], right)
    np.testing.assert_array_equal(tx.TextureFeatures("lbp", raw=True).fit_transform(tiles), right)
    assert dataset.similar(tiles[1], "lbp", k=1)["distance"].item() == 0


def test_named_dimensions_may_stand_in_any_order(store):
    stack = np.random.default_rng(0).integers(0, 256, (3, 20, 24), np.uint8)
    series = xr.DataArray(stack, {"time": [5, 6, 7]}, ("time", "y", "x")).transpose("x", "y", "time")
    np.testing.assert_array_equal(store.ingest("a", series).tiles(), stack)
    described = tx.describe(series, "lbp", mask=series.values > 9)
    np.testing.assert_array_equal(described, tx.describe(stack, "lbp", mask=stack > 9))
    assert described["time"].values.tolist() == [5, 6, 7]


def test_pixels_outside_a_range_that_must_be_used_are_reported(store):
    stack = np.random.default_rng(0).integers(0, 4096, (4, 16, 16)).astype(np.uint16)
    known = store.ingest("known", stack, labels=[*"abab"], value_range=(0, 255))
    assert "94% of the new pixels" in known.ingested.notes[0]
    assert (
        "100% of the new pixels" in known.predict(store.ingest("new", stack + 300), "glcm").attrs["notes"][-1]
    )


def test_a_mirror_does_not_depend_on_its_history(store, tmp_path):
    save(tmp_path / "in" / "a.png", dtype=np.uint16)
    store.mirror(tmp_path / "in")
    Image.fromarray(save(tmp_path / "b.png", dtype=np.uint16) * 16).save(tmp_path / "in" / "b.png")
    assert store.mirror(tmp_path / "in").value_range == store.ingest("new", tmp_path / "in").value_range


@pytest.mark.parametrize("options", [{"labels": ["a"]}, {"masks": np.ones((4, 4))}, {"channel_axis": 0}])
def test_an_array_s_options_are_refused_for_files(store, textures, options):
    with pytest.raises(tx.UsageError, match=r"For files|is for arrays"):
        store.ingest("t", textures, **options)
