"""Label images that are arrays lie on their images as masks do."""

import numpy as np
import pytest
import xarray as xr

import texstore as tx
from texstore.errors import InputError, UsageError

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 24), np.uint8)
LABELS = np.zeros((24, 24), np.int16)
LABELS[1:7, 10:22], LABELS[12:20, 2:6] = 4, 9
MEANS = {number: PIXELS[np.equal(LABELS, number)].mean() for number in (4, 9)}
GRID = {"y": np.arange(24.0), "x": np.arange(24.0)}
IMAGE, OBJECTS = (xr.DataArray(each, GRID, ("y", "x")) for each in (PIXELS, LABELS))
FILLED = np.where(LABELS, LABELS, -1)

PAIRS = {
    "flipped": (IMAGE, OBJECTS[::-1]),
    "lazy and transposed": (IMAGE.chunk(10), OBJECTS[:, ::-1].T.chunk(7)),
    "in the order of an image with x first": (IMAGE.T, LABELS.T),
    "under other names": (IMAGE.T, OBJECTS[::-1].rename(y="lat", x="lon")),
    "larger": (IMAGE[1:, :23], OBJECTS),
    "with channels last": (IMAGE.expand_dims("band", -1), OBJECTS[::-1]),
    "masked": (PIXELS, np.ma.masked_less(FILLED, 0)),
    "with a fill value": (IMAGE, OBJECTS.copy(data=FILLED).assign_attrs(_FillValue=-1)),
}


def ingested_means(dataset):
    table = dataset.to_dataframe("intensity")
    return dict(zip(table["region"].astype(int), table["intensity:mean"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("image", "labels"), PAIRS.values(), ids=PAIRS)
def test_each_object_has_its_own_pixels(store, image, labels):
    described = tx.describe(image, "intensity", regions=labels).sel(feature="mean")
    assert described.to_series().to_dict() == pytest.approx(MEANS)
    assert ingested_means(store.ingest("cells", image, regions=labels)) == pytest.approx(MEANS)


def test_a_stacks_label_images_go_by_its_coordinates(store):
    images = xr.concat([IMAGE, 255 - IMAGE], "time").assign_coords(time=[5, 6])
    labels = xr.concat([OBJECTS * 10, OBJECTS], "time").assign_coords(time=[6, 5]).T
    expected = MEANS | {10 * number: 255 - mean for number, mean in MEANS.items()}
    assert ingested_means(store.ingest("cells", images, regions=labels)) == pytest.approx(expected)


def test_an_image_in_a_list_has_its_coordinates():
    described = tx.describe([IMAGE], "intensity", regions=OBJECTS[::-1]).sel(feature="mean")
    assert described.to_series().to_dict() == pytest.approx(MEANS)


def test_labels_that_lie_elsewhere_are_refused(store):
    elsewhere = OBJECTS.assign_coords(x=GRID["x"] + 100)
    with pytest.raises(UsageError, match="The label image lies elsewhere"):
        tx.describe(IMAGE, "intensity", regions=elsewhere)
    with pytest.raises(UsageError, match="The label image lies elsewhere"):
        store.ingest("cells", IMAGE, regions=elsewhere)
    with pytest.raises(InputError, match=r"label image has the shape \(23, 24\)"):
        store.ingest("cells", PIXELS, regions=LABELS[1:])
