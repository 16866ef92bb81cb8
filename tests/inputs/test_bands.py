"""Images whose bands are separate files."""

import shutil
from collections import Counter

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

import texstore as tx
from tests.servers import upload
from texstore.cli import main
from texstore.errors import InputError, TexstoreWarning, UsageError
from texstore.inputs import Reading
from texstore.inputs.files.base import DiskFile
from texstore.inputs.reader import surveys
from texstore.inputs.sources.bands import bands_beside

PATTERN = r"-ch\d+"
NAMES = ["ch1", "ch2", "ch10"]


def noise(seed, shape=(24, 24), dtype=np.uint16, top=4000):
    return (np.random.default_rng(seed).random(shape) * top).astype(dtype)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, **options)


def save_scene(path, pixels, west=0, nodata=None, descriptions=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000 + west, 0, -10, 4e6)}
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=pixels.dtype, nodata=nodata, **place
    ) as file:
        file.write(pixels)
        for band, name in enumerate(descriptions, 1):
            file.set_band_description(band, name)


def fields(folder, images=("a/1", "a/2", "b/3", "b/4"), names=NAMES, seed=0):
    pixels = noise(seed, (len(images), len(names), 24, 24))
    for image, bands in zip(images, pixels, strict=True):
        for name, band in zip(names, bands, strict=True):
            save(folder / f"{image}-{name}.tif", band)
    return pixels


def sources(dataset):
    return dataset.tiles()["source"].values.tolist()


@pytest.fixture
def store(tmp_path):
    return tx.open(tmp_path / "store.tex")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "fields"


def test_files_are_named_bands_in_natural_order(store, folder):
    pixels = fields(folder)
    dataset = store.ingest("d", folder, bands=PATTERN)
    tiles = dataset.tiles()
    np.testing.assert_array_equal(tiles, pixels)
    assert sources(dataset) == ["a/1.tif", "a/2.tif", "b/3.tif", "b/4.tif"]
    assert tiles["channel"].values.tolist() == dataset.info()["band_names"] == NAMES
    spec = "colour+glcm"
    features = dataset.features(spec)
    assert features[f"{spec}_feature"].values[[0, 64]].tolist() == [
        "colour:ch1_level_0",
        "colour:ch10_level_0",
    ]
    np.testing.assert_array_equal(features[spec], tx.describe(tiles, spec, value_range=dataset.value_range))
    nearest = dataset.similar(folder / "b/3-ch2.tif", spec)
    assert np.asarray(nearest["source"])[0] == "b/3.tif"


def test_data_sets_that_share_cached_features_keep_their_own_names(store, folder):
    pixels = fields(folder)
    named = store.ingest("named", folder, bands=PATTERN).features("intensity")
    plain = store.ingest("plain", pixels, channel_axis=1, channels="keep").features("intensity")
    assert named["intensity_feature"].values[0] == "ch1_mean"
    assert plain["intensity_feature"].values[0] == "c0_mean"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "pattern", "source", "name"),
    [
        ("{}/oak/1.tif", r"ch\d", ".", "oak/1.tif"),
        ("{}/oak/1.tif", r"ch\d", "ch*", "oak/1.tif"),
        ("oak_{}/1_{}.tif", r"_ch\d", ".", "oak/1.tif"),
        ("oak/1/{}.tif", r"ch\d", ".", "oak/1.tif"),
        ("{}.tif", r"ch\d", ".", "fields.tif"),
    ],
)
def test_the_match_may_be_anywhere_in_the_path(store, folder, path, pattern, source, name):
    for seed in (1, 2):
        save(folder / path.replace("{}", f"ch{seed}"), noise(seed))
    dataset = store.ingest("d", *([folder] if source == "." else folder.glob(source)), bands=pattern)
    assert sources(dataset) == [name]
    np.testing.assert_array_equal(dataset.tiles()[0], [noise(1), noise(2)])


def test_masks_tables_and_patterns_match_the_images_name(store, folder, tmp_path):
    fields(folder, ["x1", "x2"])
    for name in ("x1", "x2"):
        save(tmp_path / f"masks/{name}.tif", np.tri(24, dtype=np.uint8))
    labels = {"x1.tif": "oak", str(folder / "x2.tif"): "ash"}
    options = {"masks": tmp_path / "masks", "labels": labels, "label_pattern": r"(?P<group>\d)\.tif"}
    tiles = store.ingest("d", folder, bands=PATTERN, **options).tiles()
    assert (tiles["label"].values.tolist(), tiles["group"].values.tolist()) == (["oak", "ash"], ["1", "2"])
    np.testing.assert_array_equal(tiles["valid"][1], np.tri(24))


def test_a_change_to_any_band_is_read_and_nothing_else(store, folder):
    fields(folder)
    store.ingest("d", folder, bands=PATTERN)
    assert store.ingest("d", folder).ingested.decoded == 0
    save(folder / "b/3-ch10.tif", noise(9))
    dataset = store.ingest("d", folder)
    assert dataset.ingested.decoded == 1
    np.testing.assert_array_equal(dataset.where(source="b/3.tif").tiles()[0, 2], noise(9))


def test_a_move_is_told_from_a_copy(store, folder):
    fields(folder, ["a/1"])
    store.ingest("d", folder, bands=PATTERN)
    shutil.copytree(folder / "a", folder / "copy")
    assert len(store.ingest("d", str(folder / "cop*/*.tif"))) == 2
    (folder / "a").rename(folder / "moved")
    dataset = store.ingest("d", folder)
    assert (sorted(sources(dataset)), dataset.ingested.decoded) == (["copy/1.tif", "moved/1.tif"], 0)


def test_small_files_are_opened_once(store, folder, monkeypatch):
    pixels, opened, original = (
        fields(folder, [f"{n:02}" for n in range(20)]),
        Counter(),
        DiskFile.__init__,
    )
    surveys.survey(str(folder / "19-ch10.tif"), Reading())  # which waits until its stamp is trusted
    monkeypatch.setattr(DiskFile, "__init__", lambda *given: (opened.update(given[1:]), original(*given))[1])
    np.testing.assert_array_equal(store.ingest("d", folder, bands=PATTERN).tiles(), pixels)
    assert Counter(opened.values()) == {1: 60}


def test_large_scenes_are_read_by_crops_and_checked_by_stamps(store, folder, monkeypatch):
    monkeypatch.setattr(surveys, "MOST_BYTES_HELD", 10_000)
    monkeypatch.setattr("texstore.storage.segments.SEGMENT_BYTES", 4096)
    pixels = noise(0, (2, 64, 64))
    save(folder / "s-ch1.tif", pixels[0], tile=(16, 16))
    save(folder / "s-ch2.tif", pixels[1], rowsperstrip=8)
    tiles = store.ingest("d", folder, bands=PATTERN, tile=16).tiles().compute()
    assert len(tiles) == 16
    for tile, top, left in zip(tiles.values, tiles["top"].values, tiles["left"].values, strict=True):
        np.testing.assert_array_equal(tile, pixels[:, top : top + 16, left : left + 16])


@pytest.mark.parametrize("most_held", [100, 1 << 20])
def test_a_band_that_changes_after_it_was_hashed_is_not_decoded(folder, monkeypatch, most_held):
    monkeypatch.setattr(surveys, "MOST_BYTES_HELD", most_held)
    fields(folder, ["1"])
    hashed = surveys.survey(bands_beside(str(folder / "1-ch1.tif"), PATTERN), Reading()).image
    save(folder / "1-ch2.tif", noise(5))
    with pytest.raises(InputError, match=r"1-ch2.tif: it changed"):
        (surveys.reopen if hashed.digest else surveys.require_unchanged)(hashed._replace(held=None))


def test_mixed_types_are_widened_and_each_band_keeps_its_nodata(store, folder):
    small, signed = noise(0, dtype=np.uint8, top=90) + 1, noise(1, dtype=np.int16) - 2000
    small[0, 0], signed[1, 1], signed[2, 2] = 0, -9999, 0
    save_scene(folder / "s-ch1.tif", small[None], nodata=0)
    save_scene(folder / "s-ch2.tif", signed[None], nodata=-9999)
    dataset = store.ingest("d", folder, bands=PATTERN)
    tiles = dataset.tiles()
    assert tiles.dtype == np.int16
    np.testing.assert_array_equal(tiles[0], [small, signed])
    assert np.argwhere(~tiles["valid"].values[0]).tolist() == [[0, 0], [1, 1]]
    assert dataset.value_range[0] == (0, 255)
    assert dataset.value_range[1][0] < -1900


def test_bands_of_several_channels_or_pages(store, folder):
    colour, pages = noise(0, (24, 24, 3), np.uint8, 255), noise(1, (2, 5, 24, 24))
    save(folder / "mixed/s-ch2.tif", pages[0, 0].astype(np.float32) / 7)
    Image.fromarray(colour).save(folder / "mixed/s-ch1.tif")
    for _ in range(2):
        tiles = store.ingest("mixed", folder / "mixed", bands=PATTERN).tiles()
    assert (tiles["channel"].values.tolist(), tiles.dtype) == (["ch1.0", "ch1.1", "ch1.2", "ch2"], np.float32)
    np.testing.assert_array_equal(tiles[0, :3], colour.transpose(2, 0, 1))
    for number, stack in enumerate(pages):
        save(folder / f"stacks/s-ch{number}.tif", stack, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(
        store.ingest("z", folder / "stacks", bands=PATTERN).tiles(), pages.swapaxes(0, 1)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("2-ch1.tif", noise(0), r"2.tif has only 2-ch1.tif, and no file that is the band ch2"),
        ("1_ch2.tif", noise(0), r"band ch2 more than once: 1-ch2.tif.* 1_ch2.tif"),
        ("1-ch2.tif", noise(0, (24, 20)), r"1-ch2.tif is 24 × 20 pixels, and .*1-ch1.tif is 24 × 24"),
        ("1-ch2.tif", noise(0, (5, 24, 24)), r"1-ch2.tif has 5 pages"),
        ("1-ch2.tif", noise(0, dtype=np.uint64), r"1-ch2.tif is uint64 and .* no type holds both"),
        ("overview.tif", noise(0), r"overview.tif is no band"),
        ("x-ch1/1-ch2.tif", noise(0), r"finds ch1.* ch2 in x-ch1/1-ch2.tif"),
    ],
)
def test_files_that_do_not_fit_are_named_and_can_be_skipped(store, folder, name, pixels, message):
    for seed, path in enumerate(["0-ch1.tif", "0-ch2.tif", "1-ch1.tif", "1-ch2.tif"]):
        save(folder / path, noise(seed, dtype=np.int16))
    save(folder / name, pixels)
    with pytest.raises(InputError, match=message):
        store.ingest("d", folder, bands=r"[-_]ch\d")
    dataset = store.ingest("d", folder, bands=r"[-_]ch\d", skip_bad=True)
    assert (dataset.info()["version"], len(dataset.ingested.failed), sources(dataset)[0]) == (1, 1, "0.tif")


def test_bands_must_lie_on_the_same_ground(store, folder):
    save_scene(folder / "s-ch1.tif", noise(0)[None])
    save_scene(folder / "s-ch2.tif", noise(1)[None], west=50)
    with pytest.raises(InputError, match=r"s-ch2.tif with .*s-ch1.tif: this band lies elsewhere"):
        store.ingest("d", folder, bands=PATTERN)


def test_other_bands_are_refused_later(store, folder):
    fields(folder / "first")
    fields(folder / "other", names=["ch1", "ch2", "ch3"], seed=1)
    first, other = (store.ingest(name, folder / name, bands=PATTERN) for name in ("first", "other"))
    with pytest.raises(InputError, match=r"a/1-ch3.tif is the band ch3, and the data set's bands are"):
        store.ingest("first", folder / "other")
    with pytest.raises(InputError, match="bands of data set other are"):
        first.predict(other, "lbp")
    with pytest.raises(InputError, match="bands of data set other are"):
        store.ingest("union", first, other)
    assert store.ingest("union", first).info()["band_names"] == NAMES


@pytest.mark.slow
def test_a_first_scene_without_names_lets_no_other_order_in(store, folder):
    for seed, names in enumerate([(), ("red", "nir"), ("nir", "red")]):
        save_scene(folder / f"{seed}.tif", noise(seed, (2, 24, 24)), descriptions=names)
    store.ingest("all", folder / "0.tif", value_range=(0, 4095))
    nameless, swapped = store.ingest("all", folder / "1.tif"), store.ingest("swapped", folder / "2.tif")
    for name, *sources in ("all", folder / "2.tif"), ("all", swapped), ("union", nameless, swapped):
        with pytest.raises(InputError, match="same order"):
            store.ingest(name, *sources)


@pytest.mark.slow
def test_a_files_own_descriptions_name_its_bands(store, folder):
    def scene(name, *descriptions):
        for seed, label in enumerate("ab"):
            save_scene(folder / name / label / "s.tif", noise(seed, (2, 24, 24)), descriptions=descriptions)
        return store.ingest(name, folder / name)

    known = scene("known", "red", "nir")
    assert known.tiles()["channel"].values.tolist() == ["red", "nir"]
    assert known.features("intensity")["intensity_feature"].values[0] == "c0_mean"
    assert scene("partly", "red").info()["band_names"] == ["red", "c1"]
    with pytest.raises(InputError, match="same order"):
        known.predict(scene("swapped", "nir", "red"), "lbp")
    with pytest.warns(TexstoreWarning, match="taken for the same bands"):
        known.predict(scene("dated", "2020_red", "2020_nir"), "lbp")
    save(
        folder / "c.ome.tif",
        noise(0, (2, 24, 24)),
        metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}},
    )
    assert store.ingest("ome", folder / "c.ome.tif").info()["band_names"] == ["DAPI", "GFP"]


@pytest.mark.parametrize("options", [{"bands": "("}, {"bands": ""}, {"bands": PATTERN, "channels": "colour"}])
def test_wrong_options(store, folder, options):
    with pytest.raises(UsageError, match="`bands=`"):
        store.ingest("d", folder, **options)


@pytest.mark.slow
def test_bands_on_s3(store, folder, s3_url):
    pixels = fields(folder, ["1", "2"])
    for path in folder.iterdir():
        upload(f"{s3_url}/{path.name}", path.read_bytes())
    np.testing.assert_array_equal(store.ingest("d", s3_url, bands=PATTERN).tiles(), pixels)
    upload(f"{s3_url}/2-ch10.tif", (folder / "1-ch1.tif").read_bytes())
    dataset = store.ingest("d", s3_url)
    assert dataset.ingested.decoded == 1
    np.testing.assert_array_equal(dataset.tiles()[1, 2], pixels[0, 0])


@pytest.mark.slow
def test_a_listing_that_spills_keeps_each_images_bands_together(store, folder, monkeypatch):
    monkeypatch.setattr("texstore.inputs.spills.MOST_HELD", 2)
    monkeypatch.setattr("texstore.ingest.files.listing.BATCH_FILES", 1)
    pixels = fields(folder)
    np.testing.assert_array_equal(store.ingest("d", folder, bands=PATTERN).tiles(), pixels)


def test_the_command_line_takes_a_range_for_each_band(folder, tmp_path, capsys):
    fields(folder)
    place = str(tmp_path / "store.tex")
    for arguments in (
        ["ingest", place, "d", str(folder), "--bands", PATTERN, "--range", "0", "4000,5000,6000"],
        ["ls", place],
    ):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    assert "Bands: ch1, ch2, ch10." in capsys.readouterr().out
    assert tx.open(place)["d"].value_range == ((0, 4000), (0, 5000), (0, 6000))
