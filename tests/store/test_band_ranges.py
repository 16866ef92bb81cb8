"""A value range for each band."""

import base64
import io
import json
import re

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import texstore as tx
from texstore.cli.flags import with_flags
from texstore.errors import InputError, UsageError
from texstore.report.pictures import tile_url
from texstore.views import read_tiles

SCALES = np.array([200, 4000, 60_000, 900])
RANGES = ((0.0, 200.0), (0.0, 4000.0), (0.0, 60_000.0), (0.0, 900.0))
SPEC = "glcm+colour+ltp+glrlm"


def scenes(seed=0, bands=4, count=6, gain=1):
    """(tile, y, x, band), each band on a scale of its own."""
    noise = np.random.default_rng(seed).random((count, 24, 24, bands))
    return (noise * SCALES[:bands] * gain).astype(np.uint16)


@pytest.fixture
def store(tmp_path):
    return tx.open(tmp_path / "store.tex")


def ingest(store, name, pixels, **options):
    return store.ingest(name, pixels, channel_axis=-1, labels=["a", "b"] * (len(pixels) // 2), **options)


@pytest.mark.parametrize("spec", ["glcm", "colour", "ltp", "lbpv", "radiomics"])
@pytest.mark.parametrize("bands", [2, 3])
def test_each_band_is_described_as_it_would_be_alone(spec, bands):
    pixels, mask = scenes(bands=bands), np.tri(24)
    together = tx.describe(pixels, spec, channel_axis=-1, value_range=RANGES[:bands], mask=mask)
    alone = [tx.describe(pixels[..., at], spec, value_range=RANGES[at], mask=mask) for at in range(bands)]
    np.testing.assert_array_equal(together, np.hstack(alone))
    np.testing.assert_array_equal(together["counted"], alone[0]["counted"])


def test_a_new_data_set_samples_each_band(store):
    dataset = ingest(store, "d", pixels := scenes())
    expected = np.percentile(pixels, [0.1, 99.9], axis=(0, 1, 2), method="nearest").T
    np.testing.assert_array_equal(dataset.value_range, expected)
    assert store["d"].value_range == dataset.value_range == dataset.info()["value_range"]
    assert dataset._version.entry["requires"] == ["band_ranges"]


def test_every_entry_point_gives_the_same_features(store):
    dataset = ingest(store, "d", pixels := scenes())
    ranges, stored = dataset.value_range, dataset.features(SPEC)[SPEC].values
    options = {"value_range": ranges, "channel_axis": -1}
    pipeline = dataset.pipeline(SPEC)
    for features in (
        tx.describe(pixels, SPEC, **options),
        tx.describe(dataset.tiles(), SPEC, value_range=ranges),
        tx.describe(pixels, SPEC, value_range=np.array(ranges), channel_axis=-1),
        tx.TextureFeatures(SPEC, raw=True, **options).fit_transform(pixels),
        pipeline["features"].set_params(raw=True).transform(pixels),
        [tx.texture_map(image, SPEC, window=24, **options)[0, 0] for image in pixels[:1]],
        ingest(store, "given", pixels, value_range=ranges).features(SPEC)[SPEC],
    ):
        np.testing.assert_allclose(features, stored[: len(features)], rtol=1e-4, atol=1e-5)
    nearest = dataset.similar(pixels[3], SPEC, **options)
    assert float(np.asarray(nearest["distance"])[0]) == pytest.approx(0, abs=1e-3)


def test_a_batch_function_gets_bands_on_one_scale():
    @tx.descriptor(features=2, batch=True)
    def heights(tiles, value_range):
        low, high = value_range
        return (tiles.max(axis=(2, 3))[:, :2] - low) / (high - low)

    image = np.stack([np.full((4, 4), 50), np.full((4, 4), 3000)])
    found = tx.describe(image, heights, channel_axis=0, value_range=[(0, 200), (2000, 4000)])
    np.testing.assert_allclose(found, [0.25, 0.5])


def test_a_flat_band_has_a_range_that_can_be_given_again(store):
    dataset = ingest(store, "d", pixels := scenes(gain=np.array([1, 1, 1, 0])))
    assert dataset.value_range[3] == (0, 0)
    assert np.isfinite(dataset.features(SPEC)[SPEC]).all()
    assert ingest(store, "again", pixels, value_range=dataset.value_range).value_range == dataset.value_range


def test_a_flat_band_gets_its_range_from_the_first_scenes_that_vary(store):
    first = ingest(store, "d", flat := scenes(gain=np.array([1, 1, 1, 0])), extract="glcm")
    assert ingest(store, "d", flat[:, ::-1]).value_range == first.value_range
    dataset = ingest(store, "d", varied := scenes(1), extract="glcm")
    high = np.percentile(varied[..., 3], 99.9, method="nearest")
    assert dataset.value_range == (*first.value_range[:3], (0, high))
    expected = tx.describe(dataset.tiles(), "glcm", value_range=dataset.value_range)
    np.testing.assert_array_equal(dataset.features("glcm")["glcm"], expected)
    with pytest.raises(InputError, match="of band 3 lie outside"):
        ingest(store, "d", scenes(2, gain=np.array([1, 1, 1, 5])))


def test_one_range_stays_one(store):
    ingest(store, "d", scenes(), value_range=(0, 60_000))
    dataset = ingest(store, "d", scenes(1))
    assert dataset.value_range == (0, 60_000)
    assert dataset._version.entry["requires"] == []
    assert np.shape(ingest(store, "rgb", scenes(bands=3)).value_range) == (2,)


@pytest.mark.slow
def test_a_band_that_strays_is_named_with_a_range_that_serves(store):
    known, brighter = ingest(store, "d", scenes()), scenes(1, gain=np.array([5, 1, 1, 1]))
    notes = known.predict(ingest(store, "new", brighter), "glcm").attrs["notes"]
    assert any("of band 0 lie outside" in note for note in notes)
    with pytest.raises(InputError, match="of band 0 lie outside") as refusal:
        ingest(store, "d", brighter)
    assert re.search(r"--range (\d+,){3}\d+ (\d+,){3}\d+;", with_flags(str(refusal.value)))
    wider = str(refusal.value).split("`")[1].removeprefix("value_range=")
    dataset = ingest(store, "d", brighter, value_range=json.loads(wider.replace("(", "[").replace(")", "]")))
    assert 900 < dataset.value_range[0][1] < 1000


def test_a_union_covers_each_band(store):
    first = ingest(store, "first", scenes(), value_range=RANGES)
    second = ingest(store, "second", scenes(1), value_range=(5, 1000))
    union = store.ingest("union", first, second)
    assert union.value_range == ((0, 1000), (0, 4000), (0, 60_000), (0, 1000))


def test_stored_features_are_found_by_their_tag(store):
    dataset = ingest(store, "d", scenes())
    features = dataset.features("glcm")["glcm"]
    (row,) = dataset.info()["descriptors"]
    assert not row["needs_tag"]
    tagged = f"glcm@{row['recipe'][:8]}"
    xr.testing.assert_equal(dataset.features(tagged)[tagged].variable.T[0], features.variable.T[0])
    assert ingest(store, "d", scenes(), value_range=RANGES).info()["descriptors"][0]["needs_tag"]


def test_pairs_must_fit_the_bands(store):
    with pytest.raises(UsageError, match="2 pairs, and the pixels have 4 bands"):
        tx.describe(scenes(), "glcm", channel_axis=-1, value_range=RANGES[:2])
    with pytest.raises(UsageError, match="2 pairs, and the pixels have 4 bands"):
        ingest(store, "d", scenes(), value_range=RANGES[:2])
    with pytest.raises(UsageError, match="channels='keep'"):
        ingest(store, "d", scenes(bands=3), value_range=RANGES[:3])
    with pytest.raises(UsageError, match="the lower first"):
        tx.describe(scenes(bands=2), "glcm", channel_axis=-1, value_range=[(0, 1), (5, 2)])


def test_a_gallery_shows_dim_bands_beside_bright_ones(store):
    (tile,) = read_tiles(ingest(store, "d", scenes())._index, [0])
    picture = Image.open(io.BytesIO(base64.b64decode(tile_url(tile, 24).partition(",")[2])))
    assert (np.asarray(picture).std(axis=(0, 1)) > 60).all()


def test_a_sliding_map_gives_each_band_its_range():
    image = scenes()[0]
    cells = tx.texture_map(image, "glcm", window=15, stride=1, channel_axis=-1, value_range=RANGES)
    expected = tx.describe(image[2:17, 3:18], "glcm", channel_axis=-1, value_range=RANGES)
    np.testing.assert_allclose(cells[2, 3], expected, rtol=1e-3, atol=1e-4)
