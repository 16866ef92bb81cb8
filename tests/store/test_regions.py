"""A tile for each object of a label image or polygon."""

import shutil
from collections import Counter

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from skimage import measure

import texstore as tx
from tests.store.helpers import coordinates, damage, polygons, save
from texstore import inputs
from texstore.errors import InputError, UsageError
from texstore.evaluate import prediction_table
from texstore.ingest import job
from texstore.ingest.cutting import cuts
from texstore.ingest.files import lots
from texstore.inputs.files.folders import open_file

SPEC = "intensity"


def objects(seed=0):
    """Two that share a bounding box at the corner, one pixel, and a blob whose place follows the seed."""
    labels = np.zeros((48, 48), np.uint16)
    labels[:8, :8] = 1 + np.indices((8, 8)).sum(axis=0) % 2
    labels[47, 47] = 300
    labels[12 + seed % 9 : 30, 20 : 30 + seed % 7] = 7
    labels[29, 20] = 0
    return labels


def field(folder, name, seed):
    pixels = save(folder / "fields" / name, seed)
    (folder / "labels" / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(objects(seed)).save(folder / "labels" / name)
    return pixels


@pytest.fixture
def ingest(store, tmp_path):
    for seed, name in enumerate(["ok/a.png", "ok/b.png", "ill/c.png"]):
        field(tmp_path, name, seed)

    def run(name="cells", into=store, **options):
        return into.ingest(name, tmp_path / "fields", **{"regions": tmp_path / "labels"} | options)

    return run


def found(dataset):
    """Each region's place, area and mean."""
    features = dataset.features(SPEC).compute()
    mean = next(
        at for at, name in enumerate(features[features[SPEC].dims[1]].values) if name.endswith("mean")
    )
    columns = [
        features[name].values.tolist() for name in ("source", "region", "y", "x", "height", "width", "area")
    ]
    return sorted(zip(*columns, features[SPEC].values[:, mean].astype(float).round(2).tolist(), strict=True))


def measured(source, pixels, labels):
    return [
        (
            source,
            str(each.label),
            *each.bbox[:2],
            *each.image.shape,
            each.area,
            pytest.approx(each.intensity_mean, abs=0.011),
        )
        for each in sorted(measure.regionprops(labels, pixels), key=lambda each: str(each.label))
    ]


def expected(folder):
    names = sorted(
        path.relative_to(folder / "fields").as_posix() for path in (folder / "fields").rglob("*.png")
    )
    read = lambda kind, name: np.asarray(Image.open(folder / kind / name))  # noqa: E731
    return [row for name in names for row in measured(name, read("fields", name), read("labels", name))]


def test_each_object_is_a_tile_with_its_id_place_and_area(ingest, tmp_path, location):
    cells = ingest(into=tx.open(location), extract=SPEC)
    assert found(cells) == expected(tmp_path)
    assert (cells.ingested.images, cells.ingested.tiles, cells.ingested.described) == (3, 12, 12)
    assert {*coordinates(cells, "group", "label")} == {
        ("ok/a.png", "ok"),
        ("ok/b.png", "ok"),
        ("ill/c.png", "ill"),
    }
    assert len({*coordinates(cells, "source", "content")}) == len({*coordinates(cells, "content")}) == 3
    assert ingest(into=tx.open(location)).version == 1


def test_a_changed_label_image_replaces_its_files_regions_and_keeps_its_label(ingest, tmp_path):
    before = ingest().relabel({"ok/a.png": "odd"})
    Image.fromarray(objects(5)).save(tmp_path / "labels/ok/a.png")
    Image.fromarray(objects() * 0).save(tmp_path / "labels/ok/b.png")
    cells = ingest()
    assert (cells.ingested.replaced, cells.ingested.decoded) == (2, 1)
    assert cells.ingested.notes[0] == "Images whose outlines have no object, and so no tiles: 1."
    assert found(cells) == expected(tmp_path)
    assert {*coordinates(cells, "source", "label")} == {("ok/a.png", "odd"), ("ill/c.png", "ill")}
    assert {*coordinates(cells, "source", "content")} < {*coordinates(before, "source", "content")}
    assert ingest().version == cells.version


def test_a_region_is_masked_to_the_images_valid_pixels(store):
    pixels, valid = np.arange(48 * 48, dtype=np.uint16).reshape(48, 48), np.ones((48, 48), bool)
    valid[:20] = False
    cells = store.ingest("cells", pixels, regions=objects(), masks=valid, min_valid=0.5)
    (_, single, *_), (_, blob, *_, area, mean) = found(cells)
    assert (single, blob, area) == ("300", "7", 179)
    assert mean == pytest.approx(pixels[valid & (objects() == 7)].mean(), abs=0.01)


def test_polygons_may_overlap_and_bring_their_classes(store, tmp_path):
    pixels = save(tmp_path / "fields/wet/a.png")
    shapes = [((2, 2, 20, 12), {"class": "rice"}), ((10, 6, 30, 30), {"class": "oats"}), ((2, 2, 20, 12), {})]
    polygons(tmp_path / "a.geojson", *shapes)
    for _ in range(2):
        plots = store.mirror(tmp_path / "fields", regions=tmp_path / "a.geojson")
        assert coordinates(plots, "region", "label", "area") == [
            ("1", "rice", 180),
            ("2", "oats", 480),
            ("3", "wet", 180),
        ]
        assert plots.version == 1
    means = [pixels[2:12, 2:20].mean(), pixels[6:30, 10:30].mean(), pixels[2:12, 2:20].mean()]
    assert [row[-1] for row in found(plots)] == pytest.approx(means, abs=0.01)


@pytest.mark.slow
def test_regions_move_drop_and_come_back_with_their_file(ingest, store, tmp_path):
    ingest()
    for kind in ("fields", "labels"):
        (tmp_path / kind / "ok/a.png").rename(tmp_path / kind / "ill/a.png")
    cells = ingest()
    assert (cells.ingested.moved, cells.ingested.relabelled, cells.ingested.decoded) == (1, 1, 0)
    assert Counter(coordinates(cells, "label")) == {("ill",): 8, ("ok",): 4}
    assert len(cells.drop("ill/a.png")) == len(ingest()) == 8
    assert found(ingest(restore=True)) == expected(tmp_path)
    assert ingest("again").ingested.decoded == 0


def test_selections_and_unions_of_regions_know_their_images(ingest, store):
    cells = ingest()
    large, second = cells.where(area=slice(100, None)), cells.where(region=2)
    assert coordinates(large, "region") == [("7",)] * 3
    for part in (large, second, cells.where(region=[1, 2], label="ok")):
        assert {*coordinates(part, "source", "content")} <= {*coordinates(cells, "source", "content")}
    union = store.ingest("some", large, second, cells.where(region=[1, 2]))
    assert found(union) == [row for row in found(cells) if row[1] != "300"]
    assert {*coordinates(union, "source", "content")} == {*coordinates(cells, "source", "content")}
    assert found(store.ingest("all", cells)) == found(cells)


def test_added_features_tell_regions_with_one_box_apart(ingest, store):
    cells = ingest()
    numbers = cells.features()["region"].values.astype(float)
    cells.add_features("ids", numbers[:, None])
    union = store.ingest("some", cells.where(region=[2, 7])).features("ids").compute()
    assert union["ids"].values[:, 0].tolist() == union["region"].values.astype(float).tolist()


@pytest.mark.slow
def test_rows_of_tables_name_their_region(ingest, tmp_path):
    cells = ingest()
    rows = cells.to_dataframe()[["source", "region"]].astype({"region": int})[::-1]
    cells.add_features("twice", rows.assign(value=2.0 * rows["region"]))
    table = cells.to_dataframe("twice")
    assert table["twice:value"].tolist() == (2 * table["region"].astype(int)).tolist()
    assert sorted(prediction_table(cells.predict(cells, SPEC, model="knn"))["region"]) == sorted(
        table["region"]
    )
    labels = coordinates(cells.relabel(rows.assign(label=rows["region"] % 2)), "source", "region", "label")
    Image.fromarray(objects(4)).save(tmp_path / "labels/ok/a.png")  # the blob becomes another
    changed = {*coordinates(ingest(), "source", "region", "label")} - {*labels}
    assert changed == {("ok/a.png", "7", "ok")}


@pytest.mark.slow
def test_damaged_regions_are_read_again_and_compacted_ones_keep_their_features(ingest, store, tmp_path):
    ingest(extract=SPEC)
    field(tmp_path, "ok/d.png", 3)
    ingest(extract=SPEC)
    assert store.compact("cells")[0].segments_after == 1
    assert store["cells"].extract(SPEC).computed == 0
    assert ingest(reread=True).ingested.mended == 0
    damage(store, next(iter(store["cells"]._version.segments)))
    assert not store.verify(repair=True).ok
    assert found(ingest()) == expected(tmp_path)


def test_a_killed_ingest_leaves_its_regions_for_the_next(ingest, tmp_path, monkeypatch, small_segments):
    with monkeypatch.context() as patch:
        patch.setattr(job, "_publish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ingest()
    cells = ingest()
    assert cells.ingested.decoded == 0
    assert found(cells) == expected(tmp_path)


def test_small_files_and_their_label_images_are_read_once(ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(lots, "SAMPLE_FILES", 2)
    opened = Counter()
    monkeypatch.setattr(
        "texstore.inputs.reader.opened.open_file",
        lambda *given: opened.update(given[:1]) or open_file(*given),
    )
    monkeypatch.setattr(
        "texstore.inputs.files.base.stamp_of", lambda status: str(status.st_mtime_ns)
    )  # none is fresh
    cells = ingest()
    assert [*opened.values()] == [1] * 6
    assert found(cells) == expected(tmp_path)


def test_a_scene_is_read_in_crops_that_serve_many_regions(store, tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 255, (192, 192), np.uint8)
    labels = np.kron(
        np.arange(1, 257, dtype=np.uint16).reshape(16, 16), np.pad(np.ones((9, 9), np.uint16), (3, 0))
    )
    labels = np.roll(labels, -2, (0, 1))
    labels[191] = 999
    tifffile.imwrite(tmp_path / "scene.tif", pixels, tile=(16, 16))
    tifffile.imwrite(tmp_path / "labels.tif", labels, tile=(16, 16))
    monkeypatch.setattr(cuts, "CROP_SIDE", 64)
    monkeypatch.setattr(cuts, "MOST_COMPARED_BYTES", 0)
    sizes, read = [], inputs.read
    monkeypatch.setattr(
        inputs, "read", lambda *given: sizes.append((picture := read(*given)).pixels.size) or picture
    )
    scene = store.ingest("scene", tmp_path / "scene.tif", regions=tmp_path / "labels.tif")
    assert len(sizes) == 9 + 1
    assert max(sizes) <= (64 + 9) ** 2
    assert found(scene) == measured("scene.tif", pixels, labels)


def test_regions_of_like_size_are_stored_together(store):
    labels = np.zeros((600, 600), np.int32)
    labels[:500, :500], labels[599] = 1, np.arange(2, 602)
    version = store.ingest("mixed", np.zeros((600, 600), np.uint8), regions=labels)._version
    assert sorted(version.segments.values()) == [(1, 250_000), (600, 600)]


@pytest.mark.parametrize("lazy", [False, True])
def test_arrays_take_arrays_of_labels(store, tmp_path, lazy):
    pixels = np.stack([save(tmp_path / "a.png", seed) for seed in range(3)])
    labels = np.stack([objects(0), objects(1) * 0, objects(2)])
    given = [da.from_array(each, (1, 20, 20)) if lazy else each for each in (pixels, labels)]
    cells = store.ingest("cells", given[0], regions=given[1], labels=["a", "b", "c"])
    first, last = sorted({*cells.features()["source"].values})
    assert found(cells) == measured(first, pixels[0], labels[0]) + measured(last, pixels[2], labels[2])
    assert {*coordinates(cells, "source", "label")} == {(first, "a"), (last, "c")}
    assert store.ingest("cells", given[0], regions=given[1]).version == 1
    with pytest.raises(InputError, match=r"shape \(4, 4\), but the image needs \(48, 48\)"):
        store.ingest("cells", pixels, regions=np.ones((4, 4), int))


def test_copies_contradict_only_if_their_regions_have_other_labels(ingest, tmp_path):
    for kind in ("fields", "labels"):
        shutil.copy(tmp_path / kind / "ok/a.png", tmp_path / kind / "ok/copy.png")
        shutil.copy(tmp_path / kind / "ok/b.png", tmp_path / kind / "ill/copy.png")
    assert ingest().ingested.notes[-1].endswith("scoring: ill/copy.png = ok/b.png.")


def test_what_does_not_fit_is_refused_by_name(ingest, store, tmp_path):
    for options in ({"tile": 8}, {"annotations": tmp_path}):
        with pytest.raises(UsageError, match=f"cannot go with `{next(iter(options))}=`"):
            ingest(**options)
    with pytest.raises(UsageError, match="coordinate area of their own"):
        ingest(label_pattern="(?P<area>.+)/")
    Image.fromarray(objects()[:40]).save(tmp_path / "labels/ok/a.png")
    (tmp_path / "labels/ok/b.png").unlink()
    with pytest.raises(
        InputError, match=r"(?s)labels/ok/a.png: this label image is 40 × 48.*ok/b.png has no label"
    ):
        ingest()
    assert "cells" not in store
    assert len(ingest(skip_bad=True)) == 4
    with pytest.raises(UsageError, match=r"has regions, so ok/a.png.* Pass `regions=`"):
        ingest(regions=None)


@pytest.mark.slow
def test_worker_processes_cut_regions_from_files_on_s3(client, s3_url, tmp_path):
    for seed in range(40):
        field(tmp_path, f"ok/{seed:02d}.png", seed)
    bucket = tx.open(f"{s3_url}/images")._objects
    for path in tmp_path.rglob("*.png"):
        bucket.create(path.relative_to(tmp_path).as_posix(), path.read_bytes())
    store = tx.open(f"{s3_url}/cells.tex")
    for _ in range(2):
        cells = store.ingest(
            "cells", f"{s3_url}/images/fields", regions=f"{s3_url}/images/labels", extract=SPEC
        )
        assert cells.version == 1
    assert found(cells) == expected(tmp_path)


@pytest.mark.slow
def test_three_channels_of_real_cells_are_a_row_a_cell(cli, test_data, tmp_path):
    cells, store, table = test_data / "cells", tmp_path / "cells.tex", tmp_path / "cells.csv"
    given = ["--bands", r"-ch\d", "--regions", cells / "labels"]
    assert cli("ingest", store, "cells", cells / "fields", *given).status == 0
    assert cli("export", store, "cells", "-d", SPEC, "-o", table).status == 0
    rows = pd.read_csv(table).sort_values("region")
    pixels = np.dstack([tifffile.imread(path) for path in sorted((cells / "fields").iterdir())])
    regions = measure.regionprops(tifffile.imread(next((cells / "labels").iterdir())), pixels)
    assert rows[["region", "area"]].to_numpy().tolist() == [[each.label, each.area] for each in regions]
    means = rows[[f"intensity:ch{band}_mean" for band in (2, 3, 5)]]
    np.testing.assert_allclose(means, [each.intensity_mean for each in regions], rtol=1e-5)


@pytest.mark.slow
def test_run_scores_regions_and_keeps_each_field_on_one_side(cli, tmp_path):
    for seed in range(12):
        field(tmp_path, f"{'ab'[seed % 2]}/{seed}.png", seed)
    given = ["--regions", tmp_path / "labels", "--store", tmp_path / "run.tex", "-d", SPEC, "--folds", 3]
    assert cli("run", tmp_path / "fields", *given).status == 0
    (name,) = store = tx.open(tmp_path / "run.tex")
    result = store[name].result()
    assert sorted({*result["region"].values}) == ["1", "2", "300", "7"]
    tiles = pd.DataFrame({"source": result["source"].values, "fold": result["tile_fold"].values.ravel()})
    assert (tiles[tiles["fold"] >= 0].groupby("source")["fold"].nunique() == 1).all()
