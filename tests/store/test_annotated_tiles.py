"""Storing only the tiles that polygons label, and changing the polygons."""

from itertools import chain, product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.store.helpers import coordinates, damage, polygons, save
from texstore import inputs
from texstore.errors import InputError, TexstoreWarning, UsageError
from texstore.ingest import job
from texstore.ingest.cutting.finding import found_runs
from texstore.ingest.files import lots
from texstore.storage.table import read_pieces

SPEC = "intensity"
WOOD, LAKE = (4, 4, 16, 12), (24, 20, 40, 30)


@pytest.fixture
def draw(tmp_path):
    def run(*boxes, name="a", classes=("wood", "lake", "town")):
        fields = ({"class": label, "kind": f"not {label}"} for label in classes)
        polygons(tmp_path / f"drawn/{name}.geojson", *zip(boxes, fields, strict=False))

    return run


@pytest.fixture
def ingest(store, tmp_path, draw):
    save(tmp_path / "scenes/2020/a.png")
    draw(WOOD, LAKE)

    def run(name="land", **options):
        given = {"tile": 5, "stride": 1, "annotations": tmp_path / "drawn", "cover": 0, "extract": SPEC}
        return store.ingest(name, tmp_path / "scenes", **given | options)

    return run


def centred_in(*boxes, classes=("wood", "lake", "town")):
    return sorted(
        (y - 2, x - 2, label)
        for (left, top, right, bottom), label in zip(boxes, classes, strict=False)
        for y, x in product(range(top, bottom), range(left, right))
    )


def assert_holds(dataset, tmp_path, *boxes, **classes):
    """Just these boxes' tiles, each with its own pixels."""
    assert coordinates(dataset, "y", "x", "label") == centred_in(*boxes, **classes)
    tiles, pixels = (
        dataset.tiles().compute(),
        np.asarray(Image.open(next((tmp_path / "scenes").rglob("a.png")))),
    )
    corners = zip(dataset.features()["y"].values, dataset.features()["x"].values, strict=True)
    np.testing.assert_array_equal(tiles, [pixels[y : y + 5, x : x + 5] for y, x in corners])


def test_labelled_tiles_are_stored_in_runs_and_grouped_by_polygon(ingest, tmp_path):
    save(tmp_path / "scenes/2020/b.png", 1)
    land = ingest()
    assert_holds(land, tmp_path, WOOD, LAKE)
    assert {*coordinates(land, "label", "group")} == {("wood", "2020/a.png:1"), ("lake", "2020/a.png:2")}
    assert (read_pieces(land._version)["count"] > 0).sum() == 8 + 10
    assert land.ingested.notes == ["Images that have no annotations, and so no tiles: 1 (2020/b.png)."]
    assert land._version.entry["requires"] == ["annotations"]
    assert ingest().version == 1


@pytest.mark.slow
def test_edited_polygons_cost_only_their_new_tiles(ingest, draw, tmp_path):
    before = ingest()
    draw(moved := (2, 6, 18, 12), LAKE, town := (30, 40, 33, 42))
    land = ingest()
    assert_holds(land, tmp_path, moved, LAKE, town)
    assert (land.ingested.added, land.ingested.described, land.ingested.replaced) == (30, 30, 0)
    assert land.ingested.notes == [
        "Files whose annotations changed: 1 (2020/a.png).",
        "Of their tiles, 232 stay with their features, and 24 are dropped since nothing labels them.",
    ]
    assert {*coordinates(land, "content")} == {*coordinates(before, "content")}

    land = ingest(label_column="kind")
    assert_holds(land, tmp_path, moved, LAKE, town, classes=("not wood", "not lake", "not town"))
    assert (land.ingested.added, land.ingested.described, land.ingested.decoded) == (0, 0, 0)
    inner = ingest(cover=1)
    assert (len(inner), inner.ingested.described, inner.ingested.decoded) == (12 * 2 + 12 * 6, 0, 0)


def test_an_image_whose_annotations_are_gone_loses_its_tiles(ingest, draw, tmp_path):
    save(tmp_path / "scenes/2020/b.png", 1)
    draw(WOOD, name="b")
    assert ingest().ingested.images == 2
    (tmp_path / "drawn/b.geojson").unlink()
    assert_holds(ingest(), tmp_path, WOOD, LAKE)


@pytest.mark.slow
def test_labelled_tiles_never_pass_for_the_grid_but_the_grid_serves_them(ingest, store, draw, tmp_path):
    draw((0, 0, 48, 9))
    ingest()
    grid = store.ingest("grid", tmp_path / "scenes", tile=5, stride=1, extract=SPEC)
    assert (len(grid), grid.ingested.decoded) == (44 * 44, 1)
    draw(WOOD, LAKE)
    other = ingest("other")
    assert (other.ingested.decoded, other.ingested.described) == (0, 0)
    assert_holds(other, tmp_path, WOOD, LAKE)
    assert_holds(ingest("grid"), tmp_path, WOOD, LAKE)


@pytest.mark.slow
def test_tiles_that_were_left_out_stay_out_of_shorter_runs(ingest, draw, tmp_path):
    valid = np.ones((48, 48), np.uint8)
    valid[:, 9] = 0
    Image.fromarray(valid).save(tmp_path / "mask.png")
    options = {"masks": tmp_path / "mask.png", "min_valid": 1}
    ingest(**options)
    draw((5, 4, 14, 12), (0, 0, 1, 1))
    land = ingest(**options)
    assert land.ingested.decoded == 0
    assert coordinates(land, "y", "x") == [*product(range(2, 10), [3, 4, 10, 11])]
    pixels = np.asarray(Image.open(tmp_path / "scenes/2020/a.png"))
    np.testing.assert_array_equal(land.where(y=2, x=11).tiles()[0], pixels[2:7, 11:16])
    assert ingest(**options, reread=True).ingested.mended == 0


@pytest.mark.slow
def test_a_files_own_labels_join_those_of_its_tiles(ingest, store, draw, tmp_path):
    table = pd.DataFrame({"path": ["2020/a.png"], "label": ["scene"], "group": ["north"]})
    for _ in range(2):
        land = ingest(labels=table, label_column="class")
        assert {*coordinates(land, "label", "group")} == {("wood", "north"), ("lake", "north")}
    assert land.version == 1
    draw(LAKE, WOOD)
    assert {*coordinates(ingest(), "label", "group")} == {("wood", "north"), ("lake", "north")}
    (tmp_path / "scenes/2020").rename(tmp_path / "scenes/2021")
    land = ingest()
    assert (land.ingested.moved, land.ingested.relabelled) == (1, 0)
    assert_holds(land, tmp_path, LAKE, WOOD)
    land.relabel({"2021/a.png": "all"})
    assert {*coordinates(ingest(), "label")} == {("all",)}
    with pytest.warns(TexstoreWarning, match="will not bring back: 256"):
        store["land"].drop("2021/a.png")
    assert_holds(ingest(restore=True), tmp_path, LAKE, WOOD)


@pytest.mark.slow
def test_selections_and_unions_keep_each_tiles_label(ingest, store, draw, tmp_path):
    land = ingest()
    wood, lake = land.where(label="wood"), land.where(group="2020/a.png:2")
    assert (
        {*coordinates(lake, "content")} == {*coordinates(wood, "content")} == {*coordinates(land, "content")}
    )
    union = store.ingest("union", lake, wood, land.where(x=slice(0, 8)))
    assert_holds(union, tmp_path, WOOD, LAKE)
    assert coordinates(union, "group", "content") == coordinates(land, "group", "content")
    draw(WOOD, LAKE, classes=("park", "lake"))
    with pytest.raises(InputError, match=r"tiles of 2020/a.png, with the label 'wood' and 'park'"):
        store.ingest("clash", land, ingest("other"))
    assert_holds(store.ingest("union", ingest()), tmp_path, WOOD, LAKE, classes=("park", "lake"))


@pytest.mark.slow
def test_added_features_stay_with_held_tiles(ingest, draw):
    land = ingest()
    land.add_features("rows", land.features()["y"].values[:, None].astype(float))
    draw((6, 6, 12, 10))
    features = ingest().features("rows").compute()
    np.testing.assert_array_equal(features["rows"].values[:, 0], features["y"])


@pytest.mark.slow
def test_upkeep_keeps_the_tiles_and_their_labels(ingest, store, draw, tmp_path):
    ingest()
    draw(wider := (2, 4, 18, 12), LAKE)
    ingest()
    assert ingest(reread=True).ingested.mended == 0
    assert store.compact("land")[0].segments_after == 1
    assert ingest().ingested.described == 0
    damage(store, next(iter(store["land"]._version.segments)))
    assert ingest(reread=True).ingested.mended == 1
    assert_holds(store["land"], tmp_path, wider, LAKE)
    damage(store, next(iter(store["land"]._version.segments)))
    store.verify(repair=True)
    assert_holds(ingest(), tmp_path, wider, LAKE)


def test_what_a_killed_ingest_stored_serves_only_the_same_runs(
    ingest, draw, tmp_path, monkeypatch, small_segments
):
    draw((4, 4, 12, 6))
    with monkeypatch.context() as patch:
        patch.setattr(job, "_publish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ingest()
    draw(shorter := (4, 4, 10, 6))
    land = ingest()
    assert land.ingested.described == 2 * 3
    assert_holds(land, tmp_path, shorter)


@pytest.mark.slow
def test_many_small_files_are_mirrored_with_their_annotations(ingest, store, draw, tmp_path, monkeypatch):
    monkeypatch.setattr(lots, "SAMPLE_FILES", 2)
    for seed, name in enumerate("bcd", 1):
        save(tmp_path / f"scenes/2020/{name}.png", seed)
    draw(WOOD, name="c")
    for version, box in [(1, WOOD), (1, WOOD), (2, LAKE)]:
        draw(box, name="d")
        land = store.mirror(tmp_path / "scenes", tile=5, stride=1, annotations=tmp_path / "drawn", cover=0)
        assert (land.version, land.ingested.classes) == (version, 2)
        assert coordinates(land.where(source="2020/d.png"), "y", "x", "label") == centred_in(box)


def test_runs_are_found_in_any_pieces_that_overlap_them():
    rng = np.random.default_rng(0)

    def pieces(count, most_rows):
        sides = {
            "top": (0, 6),
            "left": (0, 12),
            "rows": (1, most_rows + 1),
            "columns": (1, 7),
            "page": (0, 2),
        }
        table = pd.DataFrame({name: rng.integers(*ends, count) for name, ends in sides.items()})
        return table.assign(digest="d", segment=table.index.astype("str"), start=3, kept="", masked=False)

    def cells(piece):
        rows, columns = (
            range(piece.top, piece.top + piece.rows),
            range(piece.left, piece.left + piece.columns),
        )
        return [*product([piece.page], rows, columns)]

    for _ in range(10):
        wanted, known = pieces(12, 1), pieces(8, 3)
        stored = {piece.segment: [None] * 3 + cells(piece) for piece in known.itertuples()}
        found, lacking = ([*table.itertuples()] for table in found_runs(wanted, known, 1))
        assert all(stored[run.segment][run.start : run.start + run.count] == cells(run) for run in found)
        assert not {cell for run in lacking for cell in cells(run)} & {*chain(*stored.values())}
        assert sorted(chain(*map(cells, found + lacking))) == sorted(chain(*map(cells, wanted.itertuples())))


def test_what_does_not_fit_is_refused_by_name(ingest, store, draw, tmp_path):
    with pytest.raises(UsageError, match="needs `tile=`"):
        ingest(tile=None, stride=None)
    ingest()
    save(tmp_path / "scenes/2020/b.png", 1)
    with pytest.raises(UsageError, match=r"has annotations, so .*2020/b.png must have too"):
        store.ingest("land", tmp_path / "scenes")
    draw((100, 100, 120, 120), name="b")
    with pytest.raises(InputError, match=r"2020/b.png: .*b.geojson miss their image"):
        ingest()
    assert store["land"].version == 1


@pytest.mark.slow
@pytest.mark.parametrize("annotated", [False, True])
def test_labels_of_single_tiles_survive_reading_again_and_repair(
    ingest, store, tmp_path, monkeypatch, annotated
):
    options = {} if annotated else {"annotations": None, "cover": None, "stride": 4}
    table = ingest(**options).to_dataframe()[["source", "y", "x"]]
    marked = store["land"].relabel(table.assign(label=np.where(table["x"] % 3, "odd", "even")))
    labels, pixels = coordinates(marked, "y", "x", "label", "content"), marked.tiles().values
    (tmp_path / "scenes/2020/a.png").touch()
    assert ingest(**options).version == ingest(**options, reread=True).version == marked.version
    damage(store, next(iter(marked._version.segments)))
    store.verify(repair=True)
    np.testing.assert_array_equal(ingest(**options).tiles(), pixels)
    assert coordinates(store["land"], "y", "x", "label", "content") == labels
    read = inputs.read
    monkeypatch.setattr(inputs, "read", lambda *given: inputs.Picture(255 - read(*given).pixels))
    np.testing.assert_array_equal(ingest(**options, reread=True).tiles(), 255 - pixels)
    assert coordinates(store["land"], "y", "x", "label", "content") == labels
    union = store.ingest("union", marked.where(label="odd"), marked.where(label="even"))
    assert coordinates(union, "y", "x", "label", "content") == labels
