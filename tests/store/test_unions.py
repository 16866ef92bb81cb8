"""Data sets and selections as the sources of an ingest."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import texstore as tx
from tests.store.helpers import by_source, described, keys, labels_of, save
from texstore.storage import layers


@pytest.fixture
def days(store, tmp_path):
    """Two data sets from one folder, whose files were replaced in between."""
    for seed, day in enumerate(["monday", "tuesday"]):
        save(tmp_path / "in" / "ok" / "0.png", seed)
        save(tmp_path / "in" / "defect" / f"{day}.png", 10 + seed)
        store.ingest(day, tmp_path / "in", extract="lbp")
        shutil.rmtree(tmp_path / "in")
    return store["monday"], store["tuesday"]


def test_a_union_copies_no_pixel_and_computes_nothing(store, days):
    monday, tuesday = days[0].relabel({"ok/0.png": "suspect"}), days[1]
    before = keys(store.location, "tiles", "features")
    both = store.ingest("both", monday, tuesday, extract="lbp")
    assert (both.ingested.added, both.ingested.decoded, both.ingested.described) == (4, 0, 0)
    assert keys(store.location, "tiles", "features") == before
    for column in (by_source, labels_of):
        right = {
            f"{day.name}/{source}": value
            for day in (monday, tuesday)
            for source, value in column(day).items()
        }
        assert list(column(both).items()) == list(right.items())
    assert store.ingest("both", monday, tuesday).version == both.version
    for name in ("monday", "tuesday"):
        store.remove(name)
    store.gc(unreferenced=True)
    assert store["both"].extract("lbp").cached == 4


def test_an_image_of_two_sources_is_held_once_unless_they_disagree(store, textures):
    cloth = store.ingest("cloth", textures)
    both = store.ingest("both", cloth.where(label=["brick", "grass"]), cloth.where(source="*/00.png"))
    assert (len(both), set(labels_of(both)) >= {"gravel/00.png", "brick/11.png"}) == (25, True)
    with pytest.raises(tx.InputError, match=r"brick/00\.png.*'brick' and 'wall'"):
        store.ingest("torn", cloth, cloth.relabel({"brick/00.png": "wall"}))
    assert "torn" not in store


def test_dropped_images_stay_out_and_the_folder_adds_only_the_rest(store, textures):
    grass = store.ingest("cloth", textures).drop("grass/00.png").where(label="grass")
    assert len(store.ingest("more", grass)) == 11
    summary = store.ingest("more", textures).ingested
    assert (summary.images, summary.added, summary.decoded) == (36, 25, 1)


def test_some_tiles_of_an_image_never_pass_for_all(store, tmp_path):
    pixels = save(tmp_path / "a.png")
    tiles = store.ingest("top", store.ingest("cut", tmp_path / "a.png", tile=16).where(y=0)).tiles()
    np.testing.assert_array_equal(np.hstack(list(tiles.values)), pixels[:16])
    store.remove("cut")
    assert len(store.ingest("again", tmp_path / "a.png", tile=16)) == 9


def by_place(dataset):
    places = dataset.to_dataframe("lbp")[["source", "y", "x"]].itertuples(index=False)
    return sorted(zip(map(tuple, places), map(np.ndarray.tobytes, dataset.tiles().values), strict=True))


@pytest.mark.parametrize("nodata", [None, 7])
@pytest.mark.parametrize(
    "selections",
    [
        [{"y": 0}, {"x": 0}],
        [{"y": 0}, {"y": 32}],
        [{"y": 0}, {}],
        [{}, {"x": 16}],
        [{"y": [0, 16], "x": slice(16, None)}, {"y": 16, "source": "a.png"}, {"x": 32}],
    ],
)
@pytest.mark.slow
def test_selections_of_one_image_join_to_one_with_each_tile_once(store, tmp_path, selections, nodata):
    for seed, name in enumerate("ab"):
        save(tmp_path / "in" / f"{name}.png", seed)
    cut = store.ingest("cut", tmp_path / "in", tile=16, nodata=nodata)
    parts = [cut.where(**conditions) for conditions in selections]
    both = store.ingest("both", *parts)
    assert by_place(both) == sorted({tile for part in parts for tile in by_place(part)})
    assert both.ingested.images == 2
    assert store.ingest("both", *parts).version == both.version
    assert not store.verify().damage


@pytest.mark.slow
def test_later_calls_add_to_an_image_and_leave_a_dropped_one_out(store, tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / "in" / f"{name}.png", seed)
    cut = store.ingest("cut", tmp_path / "in", tile=16)
    top, left = cut.where(y=0), cut.where(x=0)
    store.ingest("growing", top)
    assert by_place(store.ingest("growing", left)) == sorted({*by_place(top), *by_place(left)})
    assert store.ingest("growing", top).ingested.added == 0
    assert by_place(store.ingest("growing", top, exact=True)) == by_place(top)
    for source in (tmp_path / "in", left, cut):
        assert by_place(store.ingest("growing", source)) == by_place(cut)
    store["growing"].drop("a.png")
    assert by_place(store.ingest("growing", left)) == by_place(cut.where(source="b.png"))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [[[0], [16, 32]], [[0], [16]]])
def test_joined_parts_never_pass_for_the_file(store, tmp_path, rows):
    save(tmp_path / "a.png")
    cut = store.ingest("cut", tmp_path / "a.png", tile=16)
    right = by_place(cut)
    store.ingest("at once", *(cut.where(y=own) for own in rows))
    for own in rows:
        store.ingest("in turn", cut.where(y=own))
    store.remove("cut")
    for name in ("again", "at once", "in turn"):
        assert by_place(store.ingest(name, tmp_path / "a.png", tile=16)) == right


@pytest.mark.slow
def test_parts_of_two_images_with_one_name_are_two_groups(store, tmp_path):
    for seed, day in enumerate(["monday", "tuesday"]):
        save(tmp_path / day / "a.png", seed)
    tops = [store.ingest(day, tmp_path / day, tile=16).where(y=0) for day in ("monday", "tuesday")]
    assert store.ingest("both", *tops).to_dataframe("lbp")["group"].nunique() == 2


@pytest.mark.slow
def test_parts_that_unions_hold_join_likewise_and_must_agree(store, tmp_path):
    save(tmp_path / "in" / "ok" / "a.png")
    save(tmp_path / "in" / "bad" / "b.png", 1)
    cut = store.ingest("cut", tmp_path / "in", tile=16)
    top, left = store.ingest("top", cut.where(y=0)), store.ingest("left", cut.where(x=0))
    assert by_place(store.ingest("corner", top, left)) == sorted({*by_place(top), *by_place(left)})
    assert by_place(store.ingest("all", top, cut)) == by_place(cut)
    with pytest.raises(tx.InputError, match=r"ok/a\.png.*'ok' and 'bad'"):
        store.ingest("torn", cut, cut.relabel({"ok/a.png": "bad"}).where(y=0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"tile": 16}, "`tile=`, None against 16"),
        ({"nodata": 0}, "`nodata=`"),
        ({"dtype": np.uint16}, "uint8 against uint16"),
    ],
)
def test_unlike_data_sets_are_refused_with_the_difference(store, days, tmp_path, options, difference):
    save(tmp_path / "other.png", 5, dtype=options.pop("dtype", np.uint8))
    other = store.ingest("other", tmp_path / "other.png", **options)
    for target, sources in {"both": [days[0], other], "monday": [other]}.items():
        with pytest.raises(tx.InputError, match=f"monday and other cannot be joined.*{difference}"):
            store.ingest(target, *sources)
    assert ("both" in store, store["monday"].version) == (False, 1)


def test_what_makes_no_sense_for_data_sets_is_refused(store, days, tmp_path):
    with pytest.raises(tx.UsageError, match="another store"):
        tx.open(tmp_path / "other.tex").ingest("both", *days)
    with pytest.raises(tx.UsageError, match="not cut again"):
        store.ingest("both", *days, tile=16)
    with pytest.raises(tx.UsageError, match="all data sets"):
        store.ingest("both", days[0], np.eye(8))


def test_value_ranges_are_kept_or_joined(store):
    stack = np.random.default_rng(0).integers(0, 1000, (4, 16, 16)).astype(np.uint16)
    low, high = store.ingest("low", stack, extract="glcm"), store.ingest("high", stack + 500)
    assert store.ingest("same", low).extract("glcm").computed == 0
    both = store.ingest("both", low, high)
    assert both.value_range == (low.value_range[0], high.value_range[1])
    np.testing.assert_array_equal(
        both.features("glcm")["glcm"],
        tx.describe(np.concatenate([stack, stack + 500]), "glcm", value_range=both.value_range),
    )


def test_features_asked_of_an_ingest_are_those_of_extract(store, textures, cli):
    summary = cli("ingest", store.location, "cloth", textures, "-d", "lbp", "-d", "lzp", "--json").json
    assert summary["described"] == 72
    assert store["cloth"].extract("lbp", "lzp").computed == 0
    assert by_source(store["cloth"])["grass/03.png"] == described(textures / "grass/03.png")
    with pytest.raises(tx.UsageError, match="no descriptor"):
        store.ingest("slip", textures, extract="lpb")
    assert "slip" not in store


@pytest.mark.slow
@pytest.mark.parametrize("exact", [False, True])
def test_a_union_keeps_its_own_labels_until_its_source_changes_them(store, tmp_path, exact):
    for seed, name in enumerate("abc"):
        save(tmp_path / "in" / "ok" / f"{name}.png", seed)
    source = store.ingest("source", tmp_path / "in")
    table = pd.DataFrame({"source": ["ok/a.png", "ok/b.png"], "label": "suspect", "group": "patient"})
    store.ingest("union", source).relabel(table)
    source = source.relabel({"ok/b.png": "bad", "ok/c.png": "bad"})
    for _ in range(2):
        frame = store.ingest("union", source, exact=exact).to_dataframe("lbp")
        assert frame["label"].tolist() == ["suspect", "bad", "bad"]
        assert frame["group"].tolist() == ["patient", "patient", "ok/c.png"]
    for label in ("suspect", "ok"):
        source = source.relabel({"ok/a.png": label})
        assert [*labels_of(store.ingest("union", source, exact=exact)).values()] == [label, "bad", "bad"]


@pytest.mark.slow
def test_a_union_follows_its_source_like_a_folder(store, tmp_path):
    for seed, name in enumerate(["moves", "is rewritten", "is dropped", "stays"]):
        save(tmp_path / "in" / "ok" / f"{name}.png", seed)
    mask = tmp_path / "mask.png"
    Image.fromarray(np.tri(48, dtype=np.uint8)).save(mask)
    store.ingest("union", store.ingest("source", tmp_path / "in", masks=mask)).drop("ok/is dropped.png")

    (tmp_path / "in" / "bad").mkdir()
    (tmp_path / "in" / "ok" / "moves.png").rename(tmp_path / "in" / "bad" / "moved.png")
    summary = store.ingest("union", store.ingest("source", tmp_path / "in", masks=mask)).ingested
    assert (summary.moved, summary.added, summary.images) == (1, 0, 3)

    save(tmp_path / "in" / "ok" / "is rewritten.png", 9)
    Image.fromarray(np.tri(48, dtype=np.uint8).T).save(mask)
    source = store.ingest("source", tmp_path / "in", masks=mask)
    union = store.ingest("union", source)
    assert (union.ingested.moved, union.ingested.replaced) == (0, 3)
    right = source.drop("ok/is dropped.png")
    assert (by_source(union), labels_of(union)) == (by_source(right), labels_of(right))


@pytest.mark.slow
@pytest.mark.parametrize("part_rows", [1, 4096])
def test_parts_of_a_file_that_was_renamed_in_between_are_one_image(store, tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(layers, "PART_ROWS", part_rows)
    first, *others = (Image.fromarray(save(tmp_path / "page.png", seed)) for seed in range(3))
    (folder := tmp_path / "in").mkdir()
    first.save(folder / "a.tif", save_all=True, append_images=others)
    store.ingest("union", store.ingest("cut", folder, tile=16).where(source=["*#1", "*#3"]))
    (folder / "a.tif").rename(folder / "b.tif")
    cut = store.ingest("cut", folder)
    assert by_place(store.ingest("union", cut.where(source="*#2"))) == by_place(cut)


def test_a_file_that_comes_later_through_another_data_set_is_held_once(store, textures):
    store.ingest("union", store.ingest("cloth", textures))
    summary = store.ingest("union", store.ingest("all", textures.parent).where(label="brick")).ingested
    assert (summary.images, summary.added) == (36, 0)


def test_two_versions_of_a_rewritten_file_are_two_images(store, tmp_path):
    versions = []
    for seed in range(2):
        save(tmp_path / "in" / "latest.png", seed)
        versions.append(store.ingest("camera", tmp_path / "in"))
    union = store.ingest("union", *versions)
    assert [*by_source(union).values()] == [by_source(each)["latest.png"] for each in versions]
    assert store.ingest("union", *versions).version == union.version


def test_an_exact_union_has_the_range_of_its_present_sources(store):
    stack = np.random.default_rng(0).integers(0, 1000, (4, 16, 16)).astype(np.uint16)
    low, high = store.ingest("low", stack), store.ingest("high", stack * 50)
    store.ingest("union", low, high)
    assert store.ingest("union", low, exact=True).value_range == low.value_range


def test_joining_a_mended_source_again_mends_a_union_of_some_tiles(store, tmp_path):
    save(tmp_path / "in" / "a.png")
    right = by_place(store.ingest("union", store.ingest("cut", tmp_path / "in", tile=16).where(y=0)))
    (chunk,) = Path(store.location).glob("tiles/*/pixels/c*")
    chunk.unlink()
    store.verify(repair=True)
    save(tmp_path / "in" / "b.png", 1)  # so that the mended pixels lie in another segment
    cut = store.ingest("cut", tmp_path / "in")
    assert by_place(store.ingest("union", cut.where(y=0, source="a.png"))) == right


@pytest.mark.slow
def test_a_file_that_moved_and_got_a_new_mask_between_joins_is_one_image(store, tmp_path):
    for seed, name in enumerate(["kept", "dropped"]):
        save(tmp_path / "in" / "ok" / f"{name}.png", seed)
    store.ingest("union", store.ingest("source", tmp_path / "in")).drop("ok/dropped.png")
    (tmp_path / "in" / "ok").rename(tmp_path / "in" / "bad")
    store.ingest("source", tmp_path / "in")
    Image.fromarray(np.tri(48, dtype=np.uint8)).save(mask := tmp_path / "mask.png")
    union = store.ingest("union", store.ingest("source", tmp_path / "in", masks=mask))
    assert labels_of(union) == {"bad/kept.png": "bad"}


@pytest.mark.slow
@pytest.mark.parametrize("earlier", [[0], [0, 16, 32]])
def test_the_tiles_that_a_union_has_follow_a_file_that_changes(store, tmp_path, earlier):
    save(tmp_path / "in" / "a.png")
    store.ingest("union", store.ingest("cut", tmp_path / "in", tile=16).where(y=earlier))
    save(tmp_path / "in" / "a.png", 1)
    cut = store.ingest("cut", tmp_path / "in")
    union = store.ingest("union", cut.where(y=32))
    assert by_place(union) == by_place(cut.where(y=[*earlier, 32]))
    assert set(union.features()["content"].values) == set(cut.features()["content"].values)
