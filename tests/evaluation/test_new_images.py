"""`predict`, `pipeline` and `similar` read new images as the data set's were read."""

import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone

import texstore as tx

LABELS = list("aaabbb")
COLOUR = np.random.default_rng(0).integers(0, 8, (6, 16, 16, 3), np.uint8) * 36
GREY = COLOUR[..., 0]


@pytest.fixture
def photos(tmp_path):
    for number, (label, pixels) in enumerate(zip(LABELS, COLOUR, strict=True)):
        (tmp_path / "photos" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "photos" / label / f"{number}.png")
    return tmp_path / "photos"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("known", "new", "difference"),
    [
        ({"tile": 8}, {}, "tile=None`, and known with `tile=8"),
        ({}, {"tile": 8}, "tile=8`, and known with `tile=None"),
        ({"tile": 8}, {"tile": 16}, "tile=16`, and known with `tile=8"),
        ({}, {"channels": "keep"}, "channels='keep'`, and known with `channels='colour'"),
        ({"nodata": 0}, {}, "nodata=None`, and known with `nodata=0"),
    ],
)
def test_predict_names_what_was_ingested_otherwise(store, photos, known, new, difference):
    with pytest.raises(tx.InputError, match=difference):
        store.ingest("known", photos, **known).predict(store.ingest("new", photos, **new), "lbp")


@pytest.mark.parametrize(
    ("known", "new"),
    [({"tile": 16}, {}), ({}, {"tile": 16, "stride": 4, "min_valid": 0.5}), ({}, {"channels": "keep"})],
)
def test_predict_takes_the_same_tiles_however_they_came(store, known, new):
    labelled = store.ingest("known", GREY, labels=LABELS, **known)
    prediction = labelled.predict(store.ingest("new", GREY, **new), "lbp", model="knn")
    assert prediction["label"].values.tolist() == LABELS


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"nodata": 0}, {"channels": "keep"}, {"channels": "keep", "nodata": 0}]
)
def test_a_pipeline_and_a_search_read_frames_as_their_files_were_read(store, photos, options):
    dataset = store.ingest("d", photos, **options)
    pipeline = pickle.loads(pickle.dumps(dataset.pipeline("lbp")))
    raw, stored = clone(pipeline[0]).set_params(raw=True), dataset.features("lbp")["lbp"].values
    for images in (COLOUR, list(COLOUR), dataset.tiles(), list(dataset.tiles())):
        np.testing.assert_array_equal(raw.fit_transform(images), stored)
        assert pipeline.predict(images).tolist() == LABELS
    nearest = dataset.similar(COLOUR[4], "lbp", k=1, channel_axis=-1)
    assert (nearest["index"].item(), nearest["distance"].item()) == (4, 0)


def test_a_pipeline_masks_nodata_in_any_band(store):
    bands = COLOUR + 1
    bands[:, :4, :, 1] = 0
    dataset = store.ingest("d", bands, channel_axis=-1, labels=LABELS, nodata=0)
    raw = clone(dataset.pipeline("lbp")[0]).set_params(raw=True)
    np.testing.assert_array_equal(raw.fit_transform(bands), dataset.features("lbp")["lbp"])


def test_one_frame_is_never_a_stack(store, photos):
    for takes_images in (store.ingest("d", photos).pipeline("lbp").predict, tx.TextureFeatures("lbp").fit):
        with pytest.raises(tx.UsageError, match="one image with 3 channels"):
            takes_images(COLOUR[0])


def test_a_pipeline_refuses_other_sizes_and_bands(store):
    pipeline = store.ingest("d", GREY, labels=LABELS, tile=8).pipeline("lbp")
    assert len(pipeline.predict(GREY[:, :8, :8])) == 6
    with pytest.raises(tx.InputError, match="tiles of 8 × 8 pixels, and an image is 16 × 16"):
        pipeline.predict(GREY)
    with pytest.raises(tx.InputError, match="2 channels"):
        pipeline.predict(COLOUR[:, :8, :8, :2])


def test_a_file_is_searched_for_with_any_mask(store, photos, tmp_path):
    mask = np.ones((16, 16), bool)
    mask[:, 10:] = False
    Image.fromarray(mask).save(tmp_path / "mask.png")
    dataset = store.ingest("d", photos, masks=tmp_path / "mask.png", nodata=0)
    for given in (mask, tmp_path / "mask.png"):
        assert dataset.similar(photos / "b" / "4.png", "lbp", k=1, mask=given)["distance"].item() == 0
    with pytest.raises(tx.UsageError, match="The mask has the shape"):
        dataset.similar(photos / "b" / "4.png", "lbp", mask=mask[1:])
    with pytest.raises(tx.UsageError, match="its own mask"):
        dataset.similar(0, "lbp", mask=mask)


def test_a_search_takes_only_the_data_sets_grey_scale(store):
    deep = GREY.astype(np.uint16) * 16
    dataset = store.ingest("d", deep, value_range=(0, 4095))
    assert dataset.similar(deep[2], "glcm", k=1, value_range=(0, 4095))["distance"].item() == 0
    with pytest.raises(tx.UsageError, match="Leave out `value_range"):
        dataset.similar(deep[2], "glcm", value_range=(0, 255))
