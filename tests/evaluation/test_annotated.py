"""Annotated scenes and slides, from their files to their scores."""

import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
import skimage
import tifffile
from rasterio import warp

import texstore as tx
from texstore.descriptors.defaults import SMALL_SPECS
from texstore.evaluate.splits import folds, units

PLACE = ["y", "x"]


def write_polygons(path, shapes, properties):
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": own}
        for shape, own in zip(shapes, properties, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def patchwork(folder, name, side=4, across=20, seed=0):
    """A smooth scene, covered with small square fields whose classes are drawn at random."""
    random = np.random.default_rng(seed)
    bands = skimage.filters.gaussian(random.random((6, side * across, side * across)), (0, 1.5, 1.5))
    (folder / "scenes").mkdir(exist_ok=True)
    (folder / "fields").mkdir(exist_ok=True)
    options = {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(folder / "scenes" / f"{name}.tif", bands.astype(np.float32), **options)
    y, x = np.indices((across, across)).reshape(2, -1) * side
    classes = [{"class": each} for each in random.permutation(["a", "b"] * (across**2 // 2))]
    write_polygons(folder / "fields" / f"{name}.geojson", shapely.box(x, y, x + side, y + side), classes)


def sides_by(scores, names):
    return pd.Series(scores["tile_fold"].values[0]).groupby(np.asarray(names)).nunique()


def without_grouping(monkeypatch):
    def singly(samples, *_):
        return units.Units(samples, np.arange(len(samples.starts)), [], {})

    monkeypatch.setattr(units, "grouped_units", singly)


def without_barring(monkeypatch):
    monkeypatch.setattr(folds, "barred_tiles", lambda _, repeats, is_cut: [[] for _ in repeats])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("polygons", "length", "remove_guard"), [(1, 9, without_grouping), (2, 2, without_barring)]
)
def test_overlapping_tiles_with_random_classes_score_at_chance(
    store, tmp_path, monkeypatch, polygons, length, remove_guard
):
    """Each field has a colour of its own, so a model that has seen any of it knows its class.

    Only grouping hides a long field, whose ends share no pixel. Only barring hides one drawn as two polygons.
    """
    random, height = np.random.default_rng(0), polygons * length + 2
    scene = random.random((6, 15, 20)).astype(np.float32).repeat(height, axis=1).repeat(3, axis=2)
    tifffile.imwrite(tmp_path / "scene.tif", scene, photometric="minisblack", planarconfig="separate")
    row, column, part = np.indices((15, 20, polygons)).reshape(3, -1)
    y, x = row * height + 1 + part * length, column * 3 + 1
    classes = [{"class": each} for each in random.permutation(["a", "b"] * 150).repeat(polygons)]
    fields = write_polygons(tmp_path / "fields.geojson", shapely.box(x, y, x + 1, y + length), classes)
    land = store.ingest("land", tmp_path / "scene.tif", tile=3, stride=1, annotations=fields, cover=0)
    scores = land.evaluate("intensity", model="knn")
    assert 0.35 < scores["accuracy"].item() < 0.65
    assert (scores["tile_fold"] >= 0).all()
    remove_guard(monkeypatch)
    assert land.evaluate("intensity", model="knn")["accuracy"].item() > 0.8


@pytest.mark.slow
def test_scenes_or_their_own_groups_can_be_kept_together(store, tmp_path):
    for seed, name in enumerate(["p1_a", "p1_b", "p2_a", "p2_b"]):
        patchwork(tmp_path, name, side=9, across=4, seed=seed)
    land = store.ingest("land", tmp_path / "scenes", tile=9, annotations=tmp_path / "fields")
    sources = land.features()["source"].values
    assert land.default_specs == SMALL_SPECS
    by_polygon = land.evaluate("intensity", model="lda", folds=4)
    assert sides_by(by_polygon, sources).min() > 1
    assert any('split="image"' in note for note in by_polygon.attrs["notes"])
    assert sides_by(land.evaluate("intensity", model="lda", split="image"), sources).tolist() == [1] * 4
    patients = land.relabel(label_pattern=r"(?P<group>[^_]+)_")
    assert (patients.features()["label"] == land.features()["label"]).all()
    scores = patients.evaluate("intensity", model="lda")
    assert sides_by(scores, [name[:2] for name in sources]).tolist() == [1, 1]


def test_a_field_stays_on_one_side_in_scenes_of_several_dates(store, tmp_path):
    (tmp_path / "dates").mkdir()
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.01, 0, 10, 0, -0.01, 50), "dtype": "uint8"}
    for date in range(3):
        with rasterio.open(tmp_path / "dates" / f"{date}.tif", "w", "GTiff", 80, 10, 1, **place) as file:
            file.write(np.random.default_rng(date).integers(0, 256, (1, 10, 80), np.uint8))
    left = 10 + np.arange(8) / 10
    classes = [{"class": each} for each in "ab" * 4]
    fields = write_polygons(tmp_path / "fields.geojson", shapely.box(left, 49.9, left + 0.1, 50), classes)
    land = store.ingest("land", tmp_path / "dates", tile=5, annotations=fields)
    scores = land.evaluate("intensity", model="lda", folds=4)
    assert sides_by(scores, land.features()["x"] // 10).tolist() == [1] * 8


def test_a_table_corrects_annotated_tiles_until_the_annotations_change(store, tmp_path):
    patchwork(tmp_path, "one", side=9, across=4)
    options = {"tile": 3, "annotations": tmp_path / "fields"}
    before = store.ingest("land", tmp_path / "scenes", **options).to_dataframe()
    after = store["land"].relabel(before[4:5].assign(label="c")).to_dataframe()
    assert after.equals(before.assign(label=before["label"].mask(before.index == 4, "c")))
    assert store.ingest("land", tmp_path / "scenes", **options).to_dataframe().equals(after)


def test_regions_have_the_bits_of_describe_and_take_labels_by_their_ids(store, tmp_path):
    image = skimage.data.coins()[:160].astype(np.uint16) * 16
    labels = skimage.measure.label(skimage.filters.gaussian(image, 2) > 0.035).astype(np.uint16)
    tifffile.imwrite(tmp_path / "field.tif", image)
    tifffile.imwrite(tmp_path / "labels.tif", labels)
    cells = store.ingest(
        "cells", tmp_path / "field.tif", regions=tmp_path / "labels.tif", value_range=(0, 4095)
    )
    stored = cells.features("intensity+colour")["intensity+colour"]
    described = tx.describe(image, "intensity+colour", regions=labels, value_range=(0, 4095))
    np.testing.assert_array_equal(stored, described.sel(region=stored["region"].values.astype(int)))
    assert cells.default_specs[0] == "radiomics"
    table = cells.relabel(
        pd.DataFrame({"source": "field.tif", "region": [2, 5], "label": ["x", "y"]})
    ).to_dataframe()
    assert dict(table.loc[table["label"] != "", ["region", "label"]].to_numpy()) == {"2": "x", "5": "y"}
    assert len(table) == labels.max()


@pytest.mark.slow
def test_landsat_scores_alike_from_every_kind_of_annotation(store, tmp_path, test_data):
    if not (folder := test_data / "landsat").exists():
        pytest.skip("The Landsat scene is missing.")
    about, _, shapes, (_, classes) = pyogrio.raw.read(folder / "training_data.shp")

    def in_degrees(points):
        return np.transpose(warp.transform(about["crs"], "OGC:CRS84", *points.T))

    shapes = shapely.transform(shapely.from_wkb(shapes), in_degrees)
    degrees = write_polygons(tmp_path / "fields.geojson", shapes, [{"class": each} for each in classes])

    def ingest(name, annotations, **options):
        scene = folder / "LE70220491999322EDC01_stack.gtif"
        return store.ingest(name, scene, tile=9, stride=1, cover=0, annotations=annotations, **options)

    def tiles(dataset):
        return dataset.to_dataframe().sort_values(PLACE, ignore_index=True)

    projected, geographic = ingest("shp", folder / "training_data.shp"), ingest("geojson", degrees)
    assert tiles(projected).equals(tiles(geographic))
    scores = projected.evaluate()
    assert scores["descriptor"].values.tolist() == [*SMALL_SPECS]
    assert scores["confusion"].equals(geographic.evaluate()["confusion"])
    assert scores["baseline"] < scores["accuracy"].max() < 1
    # The class image was drawn from the column id.
    raster, numbered = (
        ingest("raster", folder / "training_data.gtif"),
        ingest("ids", folder / "training_data.shp", label_column="id"),
    )
    assert tiles(raster)[[*PLACE, "label"]].equals(tiles(numbered)[[*PLACE, "label"]])
    assert raster.evaluate("intensity")["accuracy"].item() > scores["baseline"]


@pytest.mark.slow
def test_the_tissue_of_a_slide_takes_qupaths_classes(store, tmp_path, test_data):
    slide = test_data / "slide" / "cmu-1-small-region.svs"
    boxes = [(x, y, x + 384, y + 512) for y in range(512, 2560, 512) for x in (768, 1152)] + [
        (200, 200, 400, 400)
    ]
    classes = [
        {"objectType": "annotation", "classification": {"name": name}}
        for name in [*["Left", "Right"] * 4, "Glass"]
    ]
    (tmp_path / "qupath").mkdir()
    write_polygons(
        tmp_path / "qupath" / f"{slide.stem}.geojson", [shapely.box(*box) for box in boxes], classes
    )
    tissue = store.ingest("slide", slide, tile=64, mpp=1, tissue=True, annotations=tmp_path / "qupath")
    tiles = tissue.to_dataframe()
    assert set(tiles["label"]) == {"Left", "Right"}
    assert ((tiles["x"] + 32) / 0.499 < 1152).equals(tiles["label"] == "Left")
    scores = tissue.evaluate("lbp", "colour")
    assert sides_by(scores, tiles["group"]).tolist() == [1] * 8
