"""Scenes on which no polygon falls."""

import pytest
from PIL import Image

from tests.store.helpers import polygons, save
from texstore.errors import InputError
from texstore.ingest.files import listing

NEAR, FAR, OFF = (((left, 4, left + 8, 12), {"class": "wood"}) for left in (4, 24, 400))


@pytest.fixture
def ingest(store, tmp_path):
    """Only the wide scene reaches the far polygon."""
    save(tmp_path / "scenes/wide.png")
    save(tmp_path / "scenes/narrow.png", 1)
    with Image.open(tmp_path / "scenes/narrow.png") as image:
        narrow = image.crop((0, 0, 16, 16))
    narrow.save(tmp_path / "scenes/narrow.png")

    def run(*drawn, option="annotations", **options):
        polygons(tmp_path / "all.geojson", *drawn)
        options |= {option: tmp_path / "all.geojson"} | ({"tile": 4} if option == "annotations" else {})
        return store.ingest("land", tmp_path / "scenes", **options)

    return run


def sources(dataset):
    return {*dataset.to_dataframe()["source"]}


@pytest.mark.parametrize("option", ["annotations", pytest.param("regions", marks=pytest.mark.slow)])
def test_a_scene_loses_its_tiles_with_its_last_polygon(ingest, option):
    assert sources(ingest(NEAR, FAR, option=option)) == {"narrow.png", "wide.png"}
    land = ingest(FAR, option=option)
    assert sources(land) == {"wide.png"}
    assert any(
        "all.geojson miss, and so have no tiles: 1 (narrow.png)" in note for note in land.ingested.notes
    )


@pytest.mark.slow
def test_a_scene_that_is_missed_may_come_in_a_batch_of_its_own(ingest, monkeypatch):
    monkeypatch.setattr(listing, "BATCH_FILES", 1)
    assert sources(ingest(FAR)) == {"wide.png"}


@pytest.mark.slow
def test_a_scene_whose_polygons_have_no_class_has_no_tiles(ingest):
    assert sources(ingest((NEAR[0], {"class": None}), FAR)) == {"wide.png"}


@pytest.mark.slow
@pytest.mark.parametrize("skip_bad", [False, True])
def test_polygons_that_miss_every_scene_publish_nothing(ingest, store, skip_bad):
    ingest(FAR)
    with pytest.raises(InputError, match=r"narrow.png: The polygons of .*all.geojson miss their image"):
        ingest(OFF, skip_bad=skip_bad)
    assert store["land"].version == 1


@pytest.mark.slow
def test_a_scene_whose_own_file_is_emptied_loses_its_tiles(ingest, store, tmp_path):
    ingest(NEAR)
    polygons(tmp_path / "drawn/wide.geojson", NEAR)
    polygons(tmp_path / "drawn/narrow.geojson")
    assert sources(store.ingest("land", tmp_path / "scenes", annotations=tmp_path / "drawn")) == {"wide.png"}
