"""Data sets that keep colour, and where they meet grey ones."""

import base64
import io
import re

import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image

import texstore as tx
from tests.store.helpers import by_source, keys
from texstore.ingest import value_range
from texstore.ingest.files import lots
from texstore.report.browser import TileBrowser
from texstore.report.markup import breakable
from texstore.report.profiles import tile_details
from texstore.storage import segments
from texstore.views import contradictions

SPEC = "lbp+colour"


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape or (24, 24, 3), np.uint8)


def put(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    else:
        Image.fromarray(pixels).save(path)


@pytest.fixture
def folders(tmp_path):
    """`rgb` and `grey`, each with three images of `dim` and of `bright`."""
    for number in range(6):
        label, pixels = ("dim", noise(number) // 3) if number % 2 else ("bright", noise(number))
        put(tmp_path / "rgb" / label / f"c{number}.png", pixels)
        put(tmp_path / "grey" / label / f"g{number}.png", pixels[..., 0])
    return tmp_path / "rgb", tmp_path / "grey"


def as_rgb(*folders):
    images = {f"{path.parent.name}/{path.name}": path for each in folders for path in each.rglob("*.png")}
    return {
        source: tx.describe(Image.open(path).convert("RGB"), SPEC).values.tolist()
        for source, path in images.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_grey_descriptors_and_tiles_are_as_if_only_the_luma_were_stored(store, tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 1200 * np.dtype(dtype).itemsize)
    monkeypatch.setattr(value_range, "_SAMPLE", 500)
    images = [
        (noise(seed, 40, 40, 3) * {"u1": 1, "u2": 199.0}.get(dtype, 0.37)).astype(dtype) for seed in range(3)
    ]
    images[0][:5, :5], images[1][9, 9, 0] = 0, 0
    for number, image in enumerate(images):
        put(tmp_path / "in" / f"{number}.tif", image)
    colour, grey = (
        store.ingest(str(channels), tmp_path / "in", tile=20, nodata=0, channels=channels)
        for channels in (None, "grey")
    )
    assert colour.value_range == grey.value_range
    xr.testing.assert_equal(colour.tiles().drop_vars("content"), grey.tiles().drop_vars("content"))
    assert_array_equal(colour.features("glcm+lbp")["glcm+lbp"], grey.features("glcm+lbp")["glcm+lbp"])
    assert_array_equal(colour.read([5])[0].pixels, grey.read([5])[0].pixels)
    assert_array_equal(colour.tiles(colour=True)[4], images[1][:20, :20].transpose(2, 0, 1))


@pytest.mark.slow
@pytest.mark.parametrize("order", [[(0, 1)], [(0,), (1,)], [(1,), (0,)]])
def test_grey_and_rgb_files_mix_in_any_order(store, folders, monkeypatch, order):
    monkeypatch.setattr(lots, "SAMPLE_FILES", 1)
    for step in order:
        dataset = store.ingest("d", *(folders[at] for at in step), extract=SPEC)
    assert dataset.extract(SPEC).computed == 0
    assert by_source(dataset, SPEC) == as_rgb(*folders)
    assert dataset.info()["bytes"] == 6 * 24 * 24 * (3 + 1)
    only_grey = dataset.where(source="*/g*")
    assert by_source(only_grey, SPEC) == as_rgb(folders[1])
    assert_array_equal(only_grey.tiles(colour=True)[:, 2], only_grey.tiles())
    assert dataset.drop("*/c*").features("colour")["colour"].shape == (6, 32)


def test_grey_descriptors_are_scored_on_the_folds_of_the_luma(store):
    images, labels = noise(0, 16, 12, 12, 3), ["a", "b"] * 8
    colour, grey = (
        store.ingest(name, images, channel_axis=-1, channels=name, labels=labels).evaluate("lbp", folds=4)
        for name in ("colour", "grey")
    )
    assert_array_equal(colour["prediction"], grey["prediction"])


def test_a_list_of_grey_and_rgb_pillow_images_keeps_its_order(store):
    images = [Image.fromarray(noise(seed)).convert(mode) for seed, mode in enumerate(["RGB", "L", "RGB"])]
    wanted = [tx.describe(image.convert("RGB"), SPEC) for image in images]
    assert_array_equal(store.ingest("d", images).features(SPEC)[SPEC], wanted)
    assert_array_equal(tx.TextureFeatures(SPEC, raw=True).fit_transform(images), wanted)


@pytest.mark.slow
def test_compacting_keeps_grey_and_rgb_apart_with_their_features(store, folders):
    for path in [*folders[0].glob("dim/*"), *folders[1].glob("dim/*")]:
        dataset = store.ingest("d", path)
    before = by_source(dataset, SPEC)
    store.compact("d")
    store.gc()
    assert store["d"].info()["segments"] == 2
    assert store["d"].extract(SPEC).computed == 0
    assert by_source(store["d"], SPEC) == before
    assert_array_equal(store["d"].tiles(colour=True), dataset.tiles(colour=True))


def test_grey_files_share_their_pixels_between_the_rules_and_rgb_files_do_not(store, folders):
    for first, second in (("grey", "colour"), ("colour", "grey")):
        own = tx.open(f"{store.location}-{first}")
        own.ingest(first, *folders, channels=first)
        dataset = own.ingest(second, *folders, channels=second)
        assert dataset.ingested.decoded == 6
        assert dataset.info()["is_rgb"] == (second == "colour")


def test_rgb_is_never_taken_for_the_same_bytes_as_three_bands(store, folders):
    colour, kept = store.ingest("colour", folders[0]), store.ingest("kept", folders[0], channels="keep")
    assert_array_equal(colour.tiles(colour=True), kept.tiles())
    assert [each.features(SPEC)[SPEC].shape[1] for each in (colour, kept)] == [256 + 160, 3 * (256 + 32)]
    assert len({key.split("/")[1] for key in keys(store.location, "tiles")}) == 2


def test_bands_do_not_mix_with_rgb(store, folders, tmp_path):
    tifffile.imwrite(tmp_path / "bands.tif", noise(0), photometric="minisblack", planarconfig="contig")
    with pytest.raises(tx.InputError, match="one kind of pixel"):
        store.ingest("d", folders[0], tmp_path / "bands.tif")


@pytest.mark.slow
def test_a_union_joins_the_rules_only_where_no_colour_is_at_stake(store, folders):
    old = store.ingest("old", folders[0], channels="grey")
    rgb, grey = store.ingest("rgb", folders[0]), store.ingest("grey", folders[1])
    assert by_source(store.ingest("both", grey, rgb), SPEC) == as_rgb(*folders)
    assert store.ingest("lumas", grey, old).info()["rule"]["channels"] == "grey"
    for name, sources in (("new", [old, rgb]), ("old", [rgb]), ("grey", [old])):
        with pytest.raises(tx.InputError, match="differ in `channels=`"):
            store.ingest(name, *sources)
    assert len(store.ingest("old", grey)) == 12


def test_a_data_set_of_lumas_keeps_its_rule_and_says_how_to_get_colour(store, folders):
    store.ingest("d", folders[1], channels="grey")
    dataset = store.ingest("d", folders[0])
    assert not dataset.info()["is_rgb"]
    for ask in (lambda: dataset.features("colour"), lambda: dataset.tiles(colour=True)):
        with pytest.warns(tx.TexstoreWarning, match="new data set with `channels='colour'`"):
            ask()


@pytest.mark.filterwarnings("ignore:.*sees only grey")
def test_new_images_are_described_as_the_known_ones_were(store, folders):
    colour, lumas = store.ingest("colour", folders[0]), store.ingest("lumas", folders[0], channels="grey")
    grey = store.ingest("grey", folders[1])

    def scores(known, new, spec):
        return known.predict(new, spec)["scores"]

    assert_array_equal(scores(colour, lumas, "lbp"), scores(colour, colour, "lbp"))
    assert_array_equal(scores(lumas, colour, SPEC), scores(lumas, lumas, SPEC))
    assert_array_equal(scores(grey, colour, SPEC), scores(grey, lumas, SPEC))
    widened = store.ingest(
        "widened", np.stack([grey.tiles().values] * 3, -1), channel_axis=-1, channels="colour"
    )
    assert_array_equal(scores(colour, grey, SPEC), scores(colour, widened, SPEC))
    with pytest.raises(tx.InputError, match="`channels='grey'`"):
        colour.predict(lumas, SPEC)
    query = folders[0] / "dim" / "c1.png"
    assert lumas.similar(query, SPEC, k=1)["distance"].item() == 0
    assert len(grey.pipeline(SPEC).predict([noise(0)])) == 1


def test_a_default_evaluation_of_lumas_notes_the_lack_of_colour(cli, store, folders, tmp_path):
    dataset = store.ingest("d", folders[0], channels="grey")
    scores = dataset.evaluate(model="knn", folds=2)
    assert any(note.startswith("Colour was not available") for note in scores.attrs["notes"])
    assert dataset.result().attrs["notes"] == scores.attrs["notes"]
    assert not any("Colour" in note for note in dataset.evaluate("lbp", model="knn", folds=2).attrs["notes"])
    page = tmp_path / "report.html"
    options = ("--channels", "grey", "--model", "knn", "--folds", 2, "--report", page)
    run = cli("run", folders[0], "--store", store.location, *options)
    assert run.status == 0
    assert "Colour was not available" in page.read_text("utf-8")


def test_a_headline_wraps_between_the_parts_of_a_spec():
    assert breakable("lbp+<b>") == "lbp+<wbr>&lt;b&gt;"


def test_the_luma_of_rgb_tiles_is_not_taken_for_their_colour(store, folders):
    dataset = store.ingest("d", folders[0])
    pipeline, tiles, lumas = dataset.pipeline(SPEC, model="knn"), dataset.tiles(colour=True), dataset.tiles()
    assert_array_equal(pipeline.predict(tiles), tiles["label"])
    for ask in (
        lambda: pipeline.predict(lumas),
        lambda: dataset.similar(lumas[0], SPEC),
        lambda: tx.describe(lumas, SPEC),
        lambda: tx.describe([noise(0, 24, 24), lumas[0]], SPEC),
        lambda: tx.texture_map(lumas[0], SPEC, 12),
        lambda: tx.TextureFeatures(SPEC).fit(list(lumas)),
        lambda: tx.TextureFeatures(SPEC).fit(tiles).transform(lumas),
        lambda: store.ingest("d", lumas),
        lambda: store.ingest("new", lumas, channels="colour"),
        lambda: store.ingest("new", lumas, tiles),
    ):
        with pytest.raises(tx.InputError, match=r"tiles\(colour=True\)"):
            ask()


def test_the_luma_of_rgb_tiles_serves_where_grey_is_meant(store, folders):
    dataset, grey = store.ingest("d", folders[0]), store.ingest("grey", folders[1])
    lumas, wanted = dataset.tiles(), tx.describe(dataset.tiles().values, SPEC)
    assert dataset.similar(lumas[0], "lbp", k=1)["distance"].item() == 0
    assert_array_equal(tx.describe(lumas, SPEC, channels="grey"), wanted)
    assert_array_equal(tx.texture_map(lumas[0], SPEC, 24, channels="grey")[0, 0], wanted[0])
    assert_array_equal(tx.TextureFeatures(SPEC, raw=True).fit(grey.tiles()).transform(lumas), wanted)
    assert len(grey.similar(lumas[0], SPEC, k=1)["distance"]) == 1
    assert store.ingest("copy", lumas).info()["rule"]["channels"] == "grey"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channels", "colour", "spec"),
    [("colour", False, "lbp"), ("colour", True, SPEC), ("grey", False, "lbp"), ("keep", False, SPEC)],
)
def test_a_data_sets_tiles_give_its_features_by_every_route(store, folders, channels, colour, spec):
    dark = noise(9)
    dark[:10], dark[-3:] = (0, 0, 3), 0  # a colour whose luma is the nodata, and the nodata
    put(folders[0] / "bright" / "a.png", dark)
    dataset = store.ingest("d", folders[0], nodata=0, channels=channels)
    tiles, stored = dataset.tiles(colour), dataset.features(spec)[spec].values
    for nodata in (None, 0):
        assert_array_equal(tx.describe(tiles, spec, nodata=nodata), stored)
        assert_array_equal(tx.describe(list(tiles), spec, nodata=nodata), stored)
        assert_array_equal(tx.texture_map(tiles[0], spec, 24, nodata=nodata)[0, 0], stored[0])
        assert_array_equal(store.ingest(f"copy{nodata}", tiles, nodata=nodata).features(spec)[spec], stored)
    assert_array_equal(tx.TextureFeatures(spec, raw=True).fit_transform(tiles), stored)
    assert_array_equal(dataset.pipeline(spec, model="knn")[0].set_params(raw=True).transform(tiles), stored)
    assert dataset.similar(tiles[0], spec, k=1)["distance"].item() == 0


def test_nodata_is_looked_for_in_tiles_unless_they_have_it_marked(store):
    image = noise(0) // 8 + 1
    image[:10] = (0, 0, 3)
    dataset = store.ingest("d", Image.fromarray(image), nodata=0)
    tile = dataset.tiles()[0]
    assert_array_equal(tx.describe(tile, "lbp", nodata=0), dataset.features("lbp")["lbp"][0])
    for own, value in ((tile, 16), (tile.drop_vars("valid"), 0)):
        assert_array_equal(tx.describe(own, "lbp", nodata=value), tx.describe(own, "lbp", mask=own != value))


@pytest.mark.parametrize("channels", [2, 4])
def test_a_channel_that_may_be_alpha_is_not_taken_for_a_band(store, channels):
    image = noise(0, 24, 24, channels)
    for ask in (
        lambda: tx.describe(image, SPEC, channel_axis=-1, channels="colour"),
        lambda: tx.texture_map(image, "lbp", 12, channel_axis=-1, channels="grey"),
        lambda: store.ingest("d", image, channel_axis=-1, channels="colour"),
    ):
        with pytest.raises(tx.InputError, match="If the last is alpha"):
            ask()
    assert len(tx.describe(image, "lbp", channel_axis=-1)) == 256 * channels


def test_an_error_does_not_count_rgb_as_one_channel(store, folders):
    bands = store.ingest("d", noise(0), channel_axis=-1)
    with pytest.raises(tx.InputError, match=r"c1.png .*grey or RGB.*3 channels taken as bands"):
        bands.similar(folders[0] / "dim" / "c1.png", "lbp")


def test_images_contradict_each_other_by_their_colours(store, tmp_path):
    grey = noise(0, 24, 24)
    red, green = (np.full((24, 24, 3), rgb, np.uint8) for rgb in ((100, 0, 0), (0, 51, 0)))  # of one luma
    for name, pixels in {"a/1": grey, "b/1": np.dstack([grey] * 3), "a/2": red, "b/2": green}.items():
        put(tmp_path / "in" / f"{name}.png", pixels)
    dataset = store.ingest("d", tmp_path / "in")
    assert contradictions(dataset._version, dataset._index.pieces) == [["a/1.png", "b/1.png"]]


def test_pictures_are_in_colour(store, folders):
    dataset = store.ingest("d", *folders)
    browser, sources = TileBrowser(dataset), dataset.features()["source"].values.tolist()
    position = sources.index("bright/c0.png")
    for page in (browser.gallery([position]), tile_details(browser, position, SPEC)):
        shown = Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]+)", page)[1])))
        assert_array_equal(shown, noise(0))
    grey = sources.index("bright/g0.png")
    assert_array_equal(browser.features(grey, SPEC), dataset.features(SPEC)[SPEC][grey])


@pytest.mark.slow
def test_a_run_with_no_options_tells_tissues_apart(cli, test_data, tmp_path):
    def best(seed):
        store = tmp_path / "run.tex"
        assert cli("run", test_data / "kather240", "--store", store, "--seed", seed).status == 0
        opened = tx.open(store)
        return float(opened[opened.ls()[0]["name"]].result()["accuracy"].max())

    assert np.mean([best(seed) for seed in range(3)]) >= 0.91
