"""A table that is read in many spans gives what one span gives, and its text stays off the client."""

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from PIL import Image

import texstore as tx
from texstore.evaluate import evaluate, samples
from texstore.evaluate.splits import folds
from texstore.storage import layers, segments, table
from texstore.views import TileIndex, contradictions, contradictions_in, grids
from texstore.views.spans import Spans

SPEC = "lbp(mapping=riu2)"
DOSES = ["1", "01", "1.0", "2", "", "12345678901234567891", "12345678901234567892"]


@pytest.fixture(scope="module")
def location(tmp_path_factory):
    """Images of several pieces, with groups, copies, a contradiction, pages, gaps and a dropped file."""
    folder, random, rows = tmp_path_factory.mktemp("spans"), np.random.default_rng(0), []
    (folder / "images").mkdir()
    images = random.integers(1, 256, (14, 48, 32), np.uint8)
    images[12], images[13] = images[0], images[1]  # under the same label, and under another
    images[5, 16:32, :16] = 0
    for number, pixels in enumerate(images):
        name = "1[0].png" if number == 11 else f"{number}.png"  # as a glob, it would match 10.png
        Image.fromarray(pixels).save(folder / "images" / name)
        label, group = "b" if number in (1, 3, 5, 7, 9, 11) else "a", "pair" * (number in (2, 9))
        rows.append((name, label, group, "test" if number > 7 else "train", DOSES[number % 7]))
    pages = random.integers(1, 256, (3, 32, 32), np.uint8)
    tifffile.imwrite(folder / "images/stack.tif", pages, photometric="minisblack", metadata=None)
    rows.append(("stack.tif", "c", "", "train", "3"))
    labels = pd.DataFrame(rows, columns=["path", "label", "group", "split", "dose"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers, "PART_ROWS", 5)
        patch.setattr(segments, "SEGMENT_TILES", 4)
        store = tx.open(folder / "store")
        store.ingest("all", folder / "images", labels=labels, tile=16, nodata=0).drop("4.png")
    store["all"].extract(SPEC)
    return store.location


def in_tiny_spans(monkeypatch, location):
    monkeypatch.setattr(table, "_SPAN_ROWS", 5)
    monkeypatch.setattr(samples, "_PORTION", 16)
    monkeypatch.setattr(grids, "_CROPPED_TILES", 5)
    dataset = tx.open(location)["all"]
    first, *others = map(table.Table(dataset._version).read, table.Table(dataset._version).spans())
    assert len(others) > 3
    assert first["source"].isin(pd.concat(others)["source"]).any()  # an image lies in two
    return dataset


def scores_of(dataset, **options):
    index = dataset._index
    names = [name for copies in contradictions_in(index) for name in copies]
    features = dataset.features(SPEC).assign_attrs(contradictory=names)
    return evaluate(features, index, model="lda", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"split": "grouped", "folds": 2}, {"split": "random", "folds": 3}, {"split": "image", "train": 0.5}],
)
def test_tiny_spans_score_as_one_does(location, monkeypatch, options):
    expected = scores_of(tx.open(location)["all"], **options)
    assert expected.attrs["contradictory"] == ["1.png", "13.png"]
    dataset = in_tiny_spans(monkeypatch, location)
    monkeypatch.setattr(Spans, "rows", lambda *_: pytest.fail("The client read the text of the table."))
    xr.testing.assert_identical(scores_of(dataset, **options), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "conditions",
    [{"y": 32}, {"x": 0, "label": "a"}, {"source": ["1[0].png", "stack.tif#2"]}, {"dose": slice(2, 4)}],
)
def test_tiny_spans_select_as_one_does(location, monkeypatch, conditions):
    whole = tx.open(location)["all"]
    expected, contents = whole.where(**conditions), whole.to_dataframe(SPEC)
    frame, info = expected.to_dataframe(SPEC), expected.info()
    selected = in_tiny_spans(monkeypatch, location).where(**conditions)
    pd.testing.assert_frame_equal(selected.to_dataframe(SPEC), frame)
    assert selected.info() == info
    index = selected._index
    assert contradictions_in(index) == contradictions(index.version, index.pieces)
    contents = dict(zip(contents["source"], whole.features()["content"].values, strict=True))
    assert selected.features()["content"].values.tolist() == [contents[name] for name in frame["source"]]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"dos": 1}, "Did you mean dose"),
        ({"source": "stak.tif"}, "Did you mean stack.tif"),
        ({"label": "d"}, "Choose from: a, b, c"),
        ({"y": 30}, "nearest are 0, 16, 32"),
    ],
)
def test_a_mistake_is_explained_from_all_the_spans(location, monkeypatch, conditions, message):
    with pytest.raises(tx.UsageError, match=message):
        in_tiny_spans(monkeypatch, location).where(**conditions)


def test_workers_in_other_processes_read_the_spans(location, monkeypatch, client):
    expected = TileIndex(tx.open(location)["all"].where(y=32)._version).codes
    dataset = in_tiny_spans(monkeypatch, location)
    monkeypatch.setattr(table, "read_arrow", lambda *_: pytest.fail("The client read the table."))
    pd.testing.assert_frame_equal(dataset.where(y=32)._index.codes, expected)


@pytest.mark.parametrize(
    ("dose", "matches"),
    [
        (1, {"1", "01", "1.0"}),
        (1.0, {"1", "01", "1.0"}),
        (range(1, 2), {"1", "01", "1.0"}),
        ("1", {"1"}),
        (["01", 2], {"01", "2"}),
        (12345678901234567891, {"12345678901234567891"}),
    ],
)
def test_a_number_matches_its_spellings_and_a_text_itself(location, dose, matches):
    assert set(tx.open(location)["all"].where(dose=dose).features()["dose"].values) == matches


def test_dealing_in_several_goes_is_one_sort(monkeypatch):
    strata, magnitudes = np.random.default_rng(0).integers([[0], [1]], 4, (2, 500), np.int8)
    order = np.lexsort([np.random.default_rng(7).random(500), -magnitudes, strata])
    monkeypatch.setattr(samples, "_PORTION", 20)
    np.testing.assert_array_equal(folds._deal(strata, magnitudes, 3, seed=7)[order], np.arange(500) % 3)
