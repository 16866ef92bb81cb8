import json

import numpy as np
import pytest
import skimage
import tifffile

import texstore as tx
from texstore.errors import InputError
from texstore.inputs.pixels.tissue import shows_tissue


def glass(side=64, colour=(238, 236, 240)):
    return np.random.default_rng(0).normal(colour, 3, (side, side, 3)).clip(0, 255).astype(np.uint8)


def painted(place, colour):
    pixels = glass()
    pixels[place] = colour
    return pixels


@pytest.mark.parametrize(
    ("pixels", "is_tissue"),
    [
        (glass(), False),
        (glass(colour=(190, 185, 170)), False),
        (painted(np.s_[:, :30], (0, 0, 0)), False),
        (painted(np.s_[:3], (0, 0, 0)), False),
        (painted(np.s_[10:50], (40, 130, 90)), False),
        (painted(np.s_[:], (40, 70, 170)), False),
        (painted(np.s_[30:32, 30:32], (60, 60, 60)), False),
        (painted(np.s_[:], (230, 150, 200)), True),
        (painted(np.s_[::30], (200, 190, 205)), True),
    ],
    ids=["glass", "dim", "unscanned", "sliver", "green pen", "blue pen", "dust", "eosin", "fat"],
)
def test_what_is_tissue(pixels, is_tissue):
    assert shows_tissue(pixels.transpose(2, 0, 1)[None, None]).item() == is_tissue


@pytest.fixture
def slide(tmp_path):
    """Its left half is tissue."""
    pixels = glass(256)
    pixels[:, :128] = skimage.data.immunohistochemistry()[:256, :128]
    tifffile.imwrite(tmp_path / "slide.tif", pixels, tile=(64, 64))
    return tmp_path / "slide.tif"


@pytest.mark.slow
@pytest.mark.parametrize("channels", ["colour", "grey", "keep"])
def test_glass_is_left_out_and_the_rest_is_unchanged(tmp_path, slide, channels):
    store = tx.open(tmp_path / "store")
    every = store.ingest("every", slide, tile=64, channels=channels).where(x=range(128))
    tissue = store.ingest("tissue", slide, tile=64, channels=channels, tissue=True)
    assert tissue.ingested.notes == ["Tiles left out as bare glass: 8."]
    assert tissue.tiles().compute().equals(every.tiles().compute())


def test_the_division_into_pieces_decides_nothing(tmp_path, slide, monkeypatch):
    def places(name):
        tiles = tx.open(tmp_path / name).ingest("a", slide, tile=32, stride=24, tissue=True).tiles()
        return sorted(zip(tiles["top"].values, tiles["left"].values, strict=True))

    whole = places("whole")
    monkeypatch.setattr("texstore.storage.segments.SEGMENT_BYTES", 6 * 3 * 32**2)
    assert places("divided") == whole
    assert 50 <= len(whole) <= 60


@pytest.mark.parametrize("channels", ["colour", "grey"])
def test_annotated_tiles_of_a_resampled_slide(tmp_path, slide, channels):
    tifffile.imwrite(slide, tifffile.imread(slide), resolution=(2e4, 2e4), resolutionunit=3)
    top_half = {"type": "Polygon", "coordinates": [[[0, 0], [256, 0], [256, 128], [0, 128], [0, 0]]]}
    outline = {"type": "Feature", "geometry": top_half, "properties": {"classification": {"name": "Tumor"}}}
    (outlines := tmp_path / "slide.geojson").write_text(json.dumps([outline]))
    store, options = tx.open(tmp_path / "store"), {"tile": 32, "mpp": 1, "channels": channels}
    tumour = store.ingest("tumour", slide, tissue=True, annotations=outlines, **options)
    assert "Tiles left out as bare glass: 4." in tumour.ingested.notes
    assert tumour.info()["resolution"] == ["1 µm"]
    expected = store.ingest("every", slide, **options).where(y=range(64), x=range(64)).tiles()
    np.testing.assert_array_equal(tumour.tiles(), expected)
    assert {*tumour.tiles()["label"].values} == {"Tumor"}


def test_whole_images_and_arrays(tmp_path, slide):
    store = tx.open(tmp_path / "store")
    tifffile.imwrite(tmp_path / "glass.tif", glass())
    whole = store.ingest("whole", slide, tmp_path / "glass.tif", tissue=True)
    assert whole.tiles()["source"].values.tolist() == ["slide.tif"]
    assert len(store.ingest("array", tifffile.imread(slide), tile=64, tissue=True, channel_axis=-1)) == 8
    with pytest.raises(InputError, match=r"no tiles to ingest\.\nTiles left out as bare glass: 4"):
        store.ingest("none", tmp_path / "glass.tif", tile=32, tissue=True)


def test_what_cannot_be_judged_is_refused_by_name(tmp_path):
    shining = glass(colour=(4, 4, 4))
    shining[20:40, 20:40, 2] = 200
    for name, pixels in {"grey": glass()[..., 0], "deep": glass().astype("u2"), "shining": shining}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels)
        with pytest.raises(InputError, match=rf"{name}\.tif: `tissue=True` judges"):
            tx.open(tmp_path / "store").ingest("a", tmp_path / f"{name}.tif", tissue=True)
