"""Labelling and dropping tiles by their positions in a version that others may have superseded."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import texstore as tx
from tests.store.helpers import coordinates, polygons, save
from texstore.errors import TexstoreWarning, UsageError

slow = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["ok/a.png", "ok/b.png", "bad/c.png"]):
        noise(tmp_path / "in" / name, seed)
    return tmp_path / "in"


@pytest.fixture
def tiled(store, folder):
    """Nine tiles each of bad/c.png, ok/a.png and ok/b.png."""
    return store.ingest("cloth", folder, tile=16)


def noise(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels := np.random.default_rng(seed).integers(0, 256, (48, 48), np.uint8)).save(path)
    return pixels


def labels(dataset):
    """By place, in the data set's order."""
    return dataset.to_dataframe().set_index(["source", "y", "x"])["label"].to_dict()


def pixels_of(dataset):
    return dict(zip(labels(dataset), (tile.tobytes() for tile in dataset.tiles().values), strict=True))


def test_tiles_are_found_after_a_teammate_has_moved_their_positions(tiled):
    places = list(labels(tiled))
    tiled.drop("bad/c.png").relabel("dent", tiles=[0, 17], author="Bo")
    with pytest.warns(TexstoreWarning, match=r"gone or have other pixels than in version 1: 1 \(bad/c.png\)"):
        new = tiled.relabel("scratch", tiles=[4, 13, 13], author=" Ada ")
    expected = dict.fromkeys(places[9:], "ok") | {
        places[9]: "dent",
        places[26]: "dent",
        places[13]: "scratch",
    }
    assert list(labels(new).items()) == list(expected.items())
    assert pixels_of(new).items() <= pixels_of(tiled).items()
    assert (new.edited.changed, new.edited.missing) == (1, 1)
    assert [entry["who"] for entry in new.info()["versions"]][2:] == ["Bo", "Ada"]


@slow
def test_a_dropped_tile_stays_out_of_its_own_data_set_alone_until_restored(store, tiled, folder):
    before = pixels_of(tiled)
    rest = {place: pixels for at, (place, pixels) in enumerate(before.items()) if at not in (0, 13)}
    assert pixels_of(dropped := tiled.drop(tiles=[0, 13])) == rest
    again = store.ingest("cloth", folder)
    assert again.version == dropped.version
    assert any("dropped tiles, which stay out" in note for note in again.ingested.notes)
    assert pixels_of(store.ingest("other", folder, tile=16)) == before
    assert pixels_of(store.ingest("cloth", folder, restore=True)) == before


@pytest.mark.parametrize(
    ("label", "options", "words"),
    [
        ("a", {"tiles": []}, "names no tile"),
        ("a", {"tiles": [-1]}, "tiles 0 to 26"),
        ("a", {"tiles": [True, False]}, "whole numbers"),
        ("a\nb", {"tiles": [0]}, "one line"),
        (None, {"tiles": [0]}, "one line"),
        ("a", {"tiles": [0], "author": " "}, "An author is"),
        ("a", {"tiles": [0], "label_column": "x"}, "give no sources"),
        ({"ok/a.png": "a"}, {"whole_images": True}, "is for `tiles=`"),
    ],
)
@slow
def test_bad_input_changes_nothing(store, tiled, label, options, words):
    with pytest.raises(UsageError, match=words):
        tiled.relabel(label, **options)
    assert store["cloth"].version == 1


@slow
def test_a_rewritten_image_gets_the_label_only_where_its_pixels_are_the_same(store, tiled, folder):
    pixels = noise(folder / "ok/a.png", 0)
    pixels[:16, :16] ^= 1
    Image.fromarray(pixels).save(folder / "ok/a.png")
    store.ingest("cloth", folder)
    with pytest.warns(TexstoreWarning, match=r"other pixels.*1 \(ok/a.png\)"):
        new = tiled.relabel("dent", tiles=[9, 10])
    assert [place for place, label in labels(new).items() if label == "dent"] == [("ok/a.png", 0, 16)]


@slow
def test_an_image_is_followed_when_it_moves_and_not_taken_for_its_copy_or_successor(store, folder):
    shutil.copy(folder / "ok/b.png", folder / "ok/copy.png")
    seen = store.ingest("cloth", folder)
    (folder / "ok/a.png").rename(folder / "ok/moved.png")
    noise(folder / "bad/c.png", 9)
    store.ingest("cloth", folder).drop("ok/b.png")
    with pytest.warns(TexstoreWarning, match=r"2 \(bad/c.png, ok/b.png\)"):
        new = seen.relabel("dent", tiles=[0, 1, 2])
    assert dict(coordinates(new, "source", "label")) == {
        "bad/c.png": "bad",
        "ok/moved.png": "dent",
        "ok/copy.png": "ok",
    }
    new.drop(tiles=[[*labels(new)].index(("ok/moved.png", 0, 0))])
    assert len(store.ingest("cloth", folder)) == 2


@slow
def test_whole_images_keep_what_a_teammate_said_of_single_tiles_meanwhile(store, tiled, folder):
    tiled.relabel("dent", tiles=[10])
    with pytest.warns(
        TexstoreWarning, match="Kept the labels given singly to 1 tile since version 1: 'dent'"
    ):
        new = tiled.where(label="ok", x=32).relabel("worn", tiles=[0], whole_images=True)
    assert list(labels(new).values())[9:] == ["worn", "dent"] + ["worn"] * 7 + ["ok"] * 9
    assert labels(store.ingest("cloth", folder)) == labels(new)
    with pytest.warns(TexstoreWarning, match="Replaced the labels given to 1 tile"):
        assert labels(tiled.relabel("hole", tiles=[10]))["ok/a.png", 0, 16] == "hole"
    with pytest.warns(TexstoreWarning, match="Dropped despite the labels given to 9 tiles"):
        assert tiled.drop(tiles=[10], whole_images=True).info()["images"] == 2


def test_dropping_a_tile_names_the_label_that_a_teammate_gave_it_meanwhile(tiled):
    tiled.relabel("dent", tiles=[10, 12])
    with pytest.warns(TexstoreWarning, match="despite the labels given to 1 tile since version 1: 'dent'"):
        assert len(tiled.drop(tiles=[10, 11])) == 25
    assert tiled.drop(tiles=[13]).edited.notes == ()


@pytest.mark.slow
def test_joining_again_names_the_corrections_that_a_union_does_not_follow(store, tiled):
    store.ingest("good", tiled.where(label="ok"))
    tiled.relabel("worn", tiles=[9], whole_images=True)
    corrected = tiled.drop(tiles=[0, 18, 19])
    union = store.ingest("good", corrected.where(label="ok"))
    relabelled, dropped = union.ingested.notes
    assert "in cloth now, but keep theirs since they were not selected again: 1 (ok/a.png)" in relabelled
    assert "cloth has dropped, but the union keeps: 2 (ok/b.png)" in dropped
    good = corrected.drop("ok/a.png").where(label="ok")
    assert "11 (ok/a.png, ok/b.png)" in str(store.ingest("good", good).ingested)
    assert len(store.ingest("good", good, exact=True)) == 7
    assert store.ingest("good", good).ingested.notes == []


@slow
@pytest.mark.filterwarnings("ignore::texstore.errors.TexstoreWarning")
def test_racing_edits_all_stand_and_a_repeated_one_adds_no_version(location, folder):
    seen = tx.open(location).ingest("cloth", folder, tile=16)
    edits = [lambda: seen.relabel("p", tiles=[1, 10])] * 2 + [lambda: seen.drop(tiles=[2, 20])] * 2
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda edit: edit(), [*edits, lambda: seen.relabel("q", tiles=[3])]))
    places, newest = list(expected := labels(seen)), tx.open(location)["cloth"]
    expected |= {places[1]: "p", places[10]: "p", places[3]: "q"}
    del expected[places[2]], expected[places[20]]
    assert (labels(newest), newest.version) == (expected, 4)


@slow
def test_dropped_tiles_stay_out_through_masks_rereading_compaction_and_unions(store, tiled, folder, tmp_path):
    tiled.extract("lbp")
    dropped = tiled.relabel("dent", tiles=[5]).drop(tiles=[0, 4, 13, *range(18, 26)])
    assert dropped.extract("lbp").computed == 0
    expected, pixels = labels(dropped), pixels_of(dropped)
    reread = store.ingest("cloth", folder, reread=True)
    assert (reread.version, reread.ingested.mended) == (dropped.version, 0)

    union = store.ingest("union", dropped)
    assert pixels_of(union) == pixels
    smaller = labels(union.drop(tiles=[1]))
    assert labels(store.ingest("union", dropped)) == smaller

    for source in ["ok/a.png", "ok/b.png", "bad/c.png"]:
        (mask := tmp_path / "masks" / source).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.pad(np.full((47, 48), 255, np.uint8), [(0, 1), (0, 0)])).save(mask)
    assert labels(store.ingest("cloth", folder, masks=tmp_path / "masks")) == expected
    store.compact("cloth")
    assert labels(store["cloth"]) == expected
    assert len(store.ingest("cloth", folder, masks=tmp_path / "masks", restore=True)) == 27


@slow
def test_regions_are_followed_through_a_new_segmentation(store, tmp_path):
    save(tmp_path / "in/ok/a.png")

    def segment(*numbers):
        cells = np.zeros((48, 48), np.uint8)
        for at, number in enumerate(numbers):
            cells[:8, 10 * at : 10 * at + 8] = number
        Image.fromarray(cells).save(tmp_path / "cells.png")
        return store.ingest("cells", tmp_path / "in", regions=tmp_path / "cells.png")

    seen = segment(1, 2, 3)
    seen.drop(tiles=[0])
    segment(3, 1, 2, 4)
    assert sorted(coordinates(seen.relabel("p", tiles=[1]), "x", "label")) == [
        (10, "p"),
        (20, "ok"),
        (30, "ok"),
    ]


@slow
def test_annotated_tiles_stay_out_when_polygons_are_added(store, tmp_path):
    save(tmp_path / "in/a.png")

    def draw(*boxes):
        polygons(tmp_path / "drawn/a.geojson", *((box, {"class": "wood"}) for box in boxes))
        return store.ingest("land", tmp_path / "in", tile=8, annotations=tmp_path / "drawn")

    seen = draw((0, 0, 24, 8))
    seen.drop(tiles=[0])
    seen.relabel("lake", tiles=[2])
    assert sorted(coordinates(draw((0, 0, 24, 8), (0, 16, 8, 24)), "y", "x", "label")) == [
        (0, 8, "wood"),
        (0, 16, "lake"),
        (16, 0, "wood"),
    ]


@slow
def test_any_run_of_edits_from_any_version_keeps_order_and_pixels(store, tiled):
    random, versions, expected = np.random.default_rng(0), [tiled], labels(tiled)
    with pytest.warns(TexstoreWarning):  # noqa: PT031
        for turn in range(12):
            seen = versions[random.integers(len(versions))]
            chosen = random.choice(len(seen), 3, replace=False)
            places = [list(labels(seen))[at] for at in chosen]
            if turn % 3:
                versions.append(seen.relabel(f"class {turn}", tiles=chosen))
                expected |= {place: f"class {turn}" for place in places if place in expected}
            else:
                versions.append(seen.drop(tiles=chosen))
                expected = {place: label for place, label in expected.items() if place not in places}
            assert list(labels(versions[-1]).items()) == list(expected.items())
    assert pixels_of(versions[-1]).items() <= pixels_of(tiled).items()
    assert versions[-1].info()["classes"] == len(set(expected.values()))
    assert store.verify().ok


@slow
def test_only_the_first_cut_moves_other_rows(store):
    stack = np.random.default_rng(0).integers(0, 256, (300, 16, 16), np.uint8)
    first = store.ingest("many", stack, tile=8).relabel("p", tiles=[601])
    for edited in (
        first.relabel("q", tiles=[1]),
        first.drop(tiles=[602]),
        first.relabel("q", tiles=[7, 900]),
    ):
        assert edited._version.layers[-1].rows < 20


def test_undoing_keeps_what_a_teammate_did_to_the_same_image(store, tiled):
    places = list(expected := labels(tiled))
    mistake, loss = tiled.relabel("oops", tiles=[1, 2, 3, 10]), tiled.drop(tiles=[0, 4, 5, *range(18, 27)])
    loss.relabel("dent", tiles=[1, 3]).drop(tiles=[0])
    with pytest.warns(TexstoreWarning, match="changed again after version 2: 2"):
        assert mistake.undo().edited.changed == 2
    back = loss.undo(author="Ada")
    expected |= {places[2]: "dent", places[6]: "dent"}
    del expected[places[1]]
    assert list(labels(back).items()) == list(expected.items())
    assert pixels_of(back).items() <= pixels_of(tiled).items()
    assert (back.edited.changed, back.info()["versions"][-1]["who"]) == (12, "Ada")
    assert loss.undo().version == back.version


@slow
def test_undoing_follows_moved_files_through_compaction_and_gc(store, tiled, folder):
    noise(folder / "ok/d.png", 7)
    seen = store.ingest("cloth", folder).relabel("dent", tiles=[10])
    seen.extract("lbp")
    loss = seen.drop(tiles=[1, *range(9, 18)])
    (folder / "ok/a.png").rename(folder / "ok/moved.png")
    store.ingest("cloth", folder)
    store.compact("cloth")
    store.gc(grace=0, unreferenced=True)
    back = loss.undo()
    moved = {
        (source.replace("/a.", "/moved."), y, x): label for (source, y, x), label in labels(seen).items()
    }
    assert labels(back) == moved
    assert sorted(pixels_of(back).values()) == sorted(pixels_of(seen).values())
    assert back.extract("lbp").computed == 0
    assert labels(store.ingest("cloth", folder)) == moved
    assert store.verify().ok


@slow
def test_tables_patterns_and_dropped_images_are_undone_too(store, tiled, folder):
    with pytest.raises(UsageError, match="made by `ingest`"):
        tiled.undo()
    assert labels(tiled.relabel({"ok/a.png": "worn"}).undo()) == labels(tiled)
    assert list(pixels_of(tiled.drop("ok/a.png").undo()).items()) == list(pixels_of(tiled).items())
    assert labels(tiled.relabel(label_pattern=r"(?P<label>\w)\.png").undo()) == labels(tiled)
    noise(folder / "ok/d.png", 7)
    assert labels(store.ingest("cloth", folder))["ok/d.png", 0, 0] == "ok"

    loss = tiled.drop(tiles=[9])
    noise(folder / "ok/a.png", 8)
    rewritten = store.ingest("cloth", folder)
    with pytest.warns(TexstoreWarning, match="changed again"):
        assert loss.undo().version == rewritten.version
    store.remove("cloth", before=loss.version)
    with pytest.raises(UsageError, match="has been removed"):
        loss.undo()


@slow
@pytest.mark.parametrize("outlines", ["regions", "annotations"])
def test_outlined_tiles_come_back_as_they_were(store, tmp_path, outlines):
    save(tmp_path / "in/a.png")
    boxes = [(0, 0, 24, 8), (0, 16, 16, 32), (32, 32, 40, 40)]
    polygons(tmp_path / "drawn/a.geojson", *((box, {"class": "wood"}) for box in boxes))
    options = {outlines: tmp_path / "drawn"} | ({"tile": 8} if outlines == "annotations" else {})
    seen = store.ingest("land", tmp_path / "in", **options)
    names = "y", "x", "label", "group", "content"
    for chosen in ([0], [1, 2], range(len(seen))):
        assert coordinates(seen.drop(tiles=chosen).undo(), *names) == coordinates(seen, *names)
        assert coordinates(back := seen.relabel("p", tiles=chosen).undo(), *names) == coordinates(
            seen, *names
        )
    assert store.ingest("land", tmp_path / "in", **options).version == back.version


@slow
def test_the_split_keeps_edited_images_and_their_look_alikes_together(store, tmp_path):
    random = np.random.default_rng(0)
    for number in range(12):
        scene = random.integers(40, 200, (16, 16)).repeat(4, 0).repeat(4, 1)
        for exposure in range(2):
            (path := tmp_path / f"in/{number % 2}/{number:02}-{exposure}.png").parent.mkdir(0o777, True, True)
            Image.fromarray((scene + random.integers(0, 30, scene.shape)).astype(np.uint8)).save(path)
    seen = store.ingest("parts", tmp_path / "in", tile=16)
    tiles = seen.to_dataframe()
    seen.drop(tiles=np.flatnonzero(tiles["source"].str.endswith("-1.png") & (tiles["y"] == 48)))
    edited = seen.relabel("dent", tiles=np.flatnonzero(tiles["source"].str.endswith("-0.png"))[::7])
    scores = edited.evaluate("lbp", model="lda", folds=3)
    folds = pd.Series(scores["tile_fold"].values[0])
    assert (folds >= 0).all()
    assert (folds.groupby([source[:4] for source in scores["source"].values]).nunique() == 1).all()


@slow
def test_the_command_line_credits_an_author_and_undoes(cli, store, tiled):
    dropped = cli("rm", store.location, "cloth", "--image", "ok/a.png", "--author", "Ada", "--json").json
    assert dropped["versions"][-1]["who"] == "Ada"
    back = cli("undo", store.location, "cloth", "--version", "2", "--author", "Bo", "--json").json
    assert (back["tiles"], back["versions"][-1]["action"], back["versions"][-1]["who"]) == (27, "undo", "Bo")
