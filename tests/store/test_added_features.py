"""Features that were made elsewhere: what goes in comes out, for the right tiles, whatever happens next."""

import json
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import texstore as tx
from tests.store.helpers import format_1_store, keys, save
from texstore.cli import main
from texstore.inputs.features import matrices
from texstore.storage import additions, groups, layers, table

pytestmark = pytest.mark.usefixtures("small_segments")

VALUES = np.random.default_rng(0).normal(size=(20, 40)).astype(np.float32)


@pytest.fixture(autouse=True)
def _small_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(additions, "CHUNK_BYTES", 3 * 40 * 4)
    monkeypatch.setattr(matrices, "_BATCH_BYTES", 5 * 40 * 4)


def photograph(folder, numbers):
    for number in numbers:
        save(Path(folder, "ab"[number % 2], f"{number:02d}.png"), seed=number, size=(16, 16))
    return folder


def right(dataset):
    """The row of VALUES that has each file's number."""
    return VALUES[[int(Path(source).stem) for source in dataset.tiles()["source"].values]]


def read(dataset, spec="cnn"):
    return dataset.features(spec)[spec].values


def assert_right(dataset, spec="cnn"):
    np.testing.assert_array_equal(read(dataset, spec), right(dataset))


@pytest.fixture
def store():
    return tx.open("team.tex")


@pytest.fixture
def cloth(store):
    return store.ingest("cloth", photograph("in", range(12)))


@pytest.mark.slow
def test_a_teammate_uses_them_by_name(fresh):
    cloth = tx.open(location := fresh()).ingest("cloth", photograph("in", range(12)))
    tagged = cloth.add_features("cnn", right(cloth))
    theirs = tx.open(location)["cloth"]
    np.testing.assert_array_equal(read(theirs, "cnn+lbp"), np.hstack([right(cloth), read(cloth, "lbp")]))
    theirs.evaluate("cnn", "lbp+cnn", folds=2, model="lda", split="image")
    assert theirs.result()["spec"].values.tolist() == [tagged, f"lbp+{tagged}"]
    assert theirs.similar(7, "cnn", k=1)["index"].item() == 7
    assert theirs.to_dataframe("cnn")["cnn:feature_3"].tolist() == right(cloth)[:, 3].tolist()
    assert theirs.extract("cnn").cached == 12
    row = theirs.info()["descriptors"][0]
    assert (row["tagged"], row["kind"], row["tiles"], row["added_to"]) == (tagged, "embedding", 12, ["cloth"])


def test_a_store_of_format_1_takes_them_for_files_and_arrays(tmp_path):
    old = format_1_store("old.tex", tmp_path)
    for name in ("bands", "cloth"):
        values = np.random.default_rng(0).random((len(old[name]), 3), np.float32)
        old[name].add_features("cnn", values)
        np.testing.assert_array_equal(read(old[name]), values)


def test_they_are_plain_zarr(cloth):
    cloth.add_features("few", right(cloth)[:, :2], feature_names=["area", "mass"])
    group = xr.open_zarr(next(Path("team.tex").glob("added/few-*/*")))
    np.testing.assert_array_equal(group["values"].sel(feature="mass"), right(cloth)[:, 1])
    assert group.attrs["kind"] == "statistics"


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda values: values.tolist(),
        lambda values: np.asfortranarray(values, np.float64),
        lambda values: da.from_array(values, chunks=(2, 7)),
        lambda values: da.from_array(values, chunks=4)[da.ones(12, chunks=4, dtype=bool)],
        lambda values: xr.DataArray(values.T, dims=("feature", "tile")),
        pd.DataFrame,
        lambda values: np.save("values.npy", values) or "values.npy",
        lambda values: pd.DataFrame(values).rename(columns=str).to_parquet("v.parquet") or Path("v.parquet"),
    ],
)
def test_values_come_in_many_forms(cloth, wrap):
    cloth.add_features("cnn", wrap(right(cloth)))
    assert_right(cloth)


def test_rows_that_name_their_tiles_are_matched_by_that(store, capsys):
    cut = store.ingest("cut", photograph("in", range(3)), tile=8)
    shuffled = cut.to_dataframe("lbp").sample(frac=1, random_state=0)
    shuffled.to_parquet("lbp.parquet")
    with pytest.raises(SystemExit, match="0"):
        main(["add-features", "team.tex", "cut", "filed", "lbp.parquet", "--kind", "histogram", "--json"])
    filed = json.loads(capsys.readouterr().out)["spec"]
    cut.add_features("framed", shuffled)
    cut.add_features("lazy", cut.features("lbp")["lbp"][::-1])
    for name in (filed, "framed", "lazy"):
        np.testing.assert_array_equal(read(cut, name), read(cut, "lbp"))
        assert cut.features(name)[f"{name}_feature"].values.tolist() == [*cut.features("lbp")["lbp_feature"]]
    with pytest.raises(tx.InputError, match="no row for 1 of the 12 tiles"):
        cut.add_features("short", shuffled[1:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "options", "message"),
    [
        ("cnn", VALUES[:11], {}, r"shape \(11, 40\).*needs \(12, features\)"),
        ("cnn", VALUES[:12, 0], {}, r"shape \(12,\)"),
        ("cnn", VALUES[:12, :0], {}, r"shape \(12, 0\)"),
        ("cnn", np.where(np.arange(12)[:, None] == 11, np.inf, VALUES[:12]), {}, "infinite.*tile 11"),
        ("cnn", np.full((12, 2), 1e300), {}, "too large for float32"),
        ("cnn", VALUES[:12] * 1j, {}, "real numbers"),
        ("cnn", pd.DataFrame({"word": ["a"] * 12}), {}, "'word' .* does not hold the tiles' sources"),
        ("cnn", "nowhere.npy", {}, "Cannot read features from nowhere.npy"),
        ("cnn", VALUES[:12, :2], {"feature_names": ["a", "a"]}, "different names"),
        ("cnn", VALUES[:12], {"kind": "embeding"}, "Did you mean embedding"),
        ("LBP", VALUES[:12], {}, "name of a descriptor"),
        ("label", VALUES[:12], {}, "name of a coordinate"),
        ("../cnn", VALUES[:12], {}, "cannot name features"),
        ("class", VALUES[:12], {}, "cannot name features"),
    ],
)
def test_bad_input_publishes_nothing(cloth, name, values, options, message):
    with pytest.raises(tx.TexstoreError, match=message):
        cloth.add_features(name, values, **options)
    assert not keys("team.tex", "added", "pending")


def test_they_follow_their_tiles_through_every_change(store):
    for number in range(0, 12, 2):
        cloth = store.ingest("cloth", photograph("in", [number, number + 1]))
    cloth.drop("a/04.png")
    store.compact("cloth")
    cloth.add_features("cnn", right(cloth))  # through a version from before the compaction
    Path("in/a/00.png").rename("in/b/00.png")
    store.ingest("cloth", "in")
    store.compact("cloth")
    store.remove("cloth", before=store["cloth"].version)
    store.gc(grace=0, unreferenced=True)
    assert len(store["cloth"]) == 11
    assert_right(store["cloth"])
    assert_right(store["cloth"].where(label="b"))


def test_tiles_of_one_image_keep_their_own_rows_in_selections_and_unions(store):
    cut = store.ingest("cut", photograph("in", range(2)), tile=8)
    cut.add_features("cnn", VALUES[:8])
    lower = store.ingest("lower", cut.where(y=8))
    for chosen in (lower, cut.where(y=8)):
        np.testing.assert_array_equal(read(chosen), VALUES[[2, 3, 6, 7]])


@pytest.mark.slow
def test_copies_of_a_file_keep_the_values_that_each_was_given(store, cloth):
    shutil.copy("in/a/00.png", "in/a/12.png")
    cloth = store.ingest("cloth", "in")
    cloth.add_features("cnn", right(cloth))
    assert_right(cloth)
    first, second = (cloth.where(source=f"a/{name}.png").features("cnn")["cnn"] for name in ("00", "12"))
    np.testing.assert_array_equal(da.concatenate([first.data, second.data]), VALUES[[0, 12]])


def test_a_grown_data_set_is_refused_until_they_are_added_again(store, cloth):
    first = cloth.add_features("cnn", right(cloth))
    grown = store.ingest("cloth", photograph("in", range(12, 15)))
    with pytest.raises(tx.UsageError, match="missing for 3 of 15 tiles"):
        grown.features("cnn")
    assert_right(grown.where(source="*/0*"))
    rounded = right(grown) * np.float32(1 + 1e-5)
    second = grown.add_features("cnn", rounded)
    np.testing.assert_array_equal(read(grown), rounded)
    assert [row["tagged"] for row in grown.info()["descriptors"]] == [second]
    assert_right(cloth, first)


def test_they_can_be_added_for_the_new_tiles_alone(store, cloth):
    cloth.add_features("cnn", right(cloth))
    grown = store.ingest("cloth", photograph("in", [12]))
    grown.where(source="a/12.png").add_features("cnn", VALUES[[12]])
    (row,) = grown.info()["descriptors"]
    assert_right(grown)
    assert_right(grown, row["tagged"])


def stated_key(*numbers):
    """As format.md gives it."""
    state, *steps = map(int, numbers)
    for number in steps:
        state = (state + number) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    return state


@pytest.mark.slow
def test_a_selection_of_a_table_in_many_spans_has_the_keys_that_the_format_states(store, monkeypatch):
    monkeypatch.setattr(layers, "PART_ROWS", 2)
    monkeypatch.setattr(table, "_SPAN_ROWS", 2)
    cut = store.ingest("cut", photograph("in", range(4)), tile=4).drop(tiles=[0, 21]).drop("b/03.png")
    chosen = cut.where(x=[4, 12])
    chosen.add_features("cnn", np.ones((len(chosen), 1)))
    files = table.read_pieces(cut._version).groupby("source").agg({"digest": "first", "content": "sum"})
    expected = [
        stated_key(int(files["digest"][source][:16], 16), 0, files["content"][source], 4, 4, y, x)
        for source, y, x in chosen.to_dataframe()[["source", "y", "x"]].to_numpy()
    ]
    (group,) = Path(store.location).glob("added/*/*")
    assert xr.open_zarr(group)["key"].values.tolist() == expected


@pytest.mark.slow
def test_a_listing_looks_only_into_the_additions_that_each_data_set_shares(store, monkeypatch):
    for number in range(4):
        store.ingest(f"d{number}", photograph(f"in{number}", [number])).add_features("cnn", VALUES[[number]])
    store.ingest("both", store["d0"], store["d1"])
    read, arrays = groups.Group.read, []
    monkeypatch.setattr(groups.Group, "read", lambda *call: arrays.append(call[1]) or read(*call))
    listed = {item["name"]: [row["added_to"] for row in item["descriptors"]] for item in store.ls()}
    assert listed == {"both": [["d0", "d1"]], **{f"d{number}": [[f"d{number}"]] for number in range(4)}}
    assert arrays.count("key") <= 4 + 6  # each once, and again for each data set that has it


def test_other_values_under_one_name_must_be_told_apart(cloth):
    first, files = cloth.add_features("cnn", right(cloth)), keys("team.tex", "added")
    assert (cloth.add_features("cnn", right(cloth)), keys("team.tex", "added")) == (first, files)
    other = right(cloth)
    other[11, 39] += 0.1
    with pytest.warns(tx.TexstoreWarning, match="2 different sets"):
        second = cloth.add_features("cnn", other)
    with pytest.raises(tx.UsageError, match=rf"{first}: added to cloth by .* for 12 of 12 tiles"):
        cloth.evaluate("lbp+cnn")
    np.testing.assert_array_equal(read(cloth, f"{first}+{second}"), np.hstack([right(cloth), other]))
    view = cloth.features(second)
    assert cloth.remove_features(second) == 12 * 41 * 4
    assert_right(cloth)
    with pytest.raises(tx.StoreError, match="have been removed"):
        view.compute()
    cloth.remove_features("cnn")
    assert not keys("team.tex", "added")


def test_data_sets_that_share_tiles_each_get_their_own(store, cloth):
    twin, third = store.ingest("twin", "in"), store.ingest("third", "in")
    cloth.add_features("cnn", right(cloth))
    assert_right(third)
    with pytest.raises(tx.UsageError, match="added to data set cloth"):
        third.remove_features("cnn")
    twin.add_features("cnn", -right(twin))
    assert_right(cloth)
    np.testing.assert_array_equal(read(twin), -right(twin))
    with pytest.raises(tx.UsageError, match="2 different sets"):
        third.features("cnn")
    with pytest.raises(tx.UsageError, match="they differ for the same tiles"):
        cloth.predict(twin, "cnn")


def test_prediction_and_unions_join_those_of_two_data_sets(store, cloth):
    def telling(dataset):
        return right(dataset) + 5 * np.outer(dataset.tiles()["label"].values == "a", np.arange(40) % 2)

    new = store.ingest("new", photograph("later", range(12, 16)))
    cloth.add_features("cnn", telling(cloth))
    with pytest.raises(tx.UsageError, match="new has no features of cnn"):
        cloth.predict(new, "cnn")
    new.add_features("cnn", telling(new)[:, :39])
    with pytest.raises(tx.UsageError, match="39 of kind embedding against 40"):
        cloth.predict(new, "cnn")
    new.remove_features("cnn")
    new.add_features("cnn", telling(new))
    assert cloth.predict(new, "cnn")["label"].values.tolist() == ["a", "a", "b", "b"]
    both = store.ingest("both", new, cloth)
    for name in ("cloth", "new"):
        store.remove(name)
    store.gc(grace=0, unreferenced=True)
    np.testing.assert_array_equal(read(both), telling(both).astype(np.float32))
    store.remove("both")
    store.gc(grace=0, unreferenced=True)
    assert not keys("team.tex", "added")


def test_no_reader_sees_an_unfinished_addition_and_gc_takes_its_debris(store, cloth, monkeypatch):
    publish = groups.publish

    def copy_as_if_killed(*arguments, **options):
        shutil.copytree("team.tex", "killed.tex", ignore=shutil.ignore_patterns("scratch"))
        publish(*arguments, **options)

    monkeypatch.setattr(groups, "publish", copy_as_if_killed)
    cloth.add_features("cnn", right(cloth))
    killed = tx.open("killed.tex")
    assert keys("killed.tex", "added")
    with pytest.raises(tx.UsageError, match="no features of that name"):
        killed["cloth"].features("cnn")
    assert killed.verify().ok
    killed.gc(grace=0)
    assert not keys("killed.tex", "added", "pending")


@pytest.mark.filterwarnings("ignore::texstore.TexstoreWarning")
@pytest.mark.slow
def test_racing_additions_never_mix(cloth):
    values = right(cloth)
    with ThreadPoolExecutor(4) as pool:
        specs = list(pool.map(lambda sign: cloth.add_features("cnn", sign * values), [1, -1, 1, -1]))
    assert specs[:2] == specs[2:]
    assert len(cloth.info()["descriptors"]) == 2
    np.testing.assert_array_equal(read(cloth, "+".join(specs[:2])), np.hstack([values, -values]))


def test_repair_keeps_the_sound_rows_and_says_what_is_lost(store, cloth):
    cloth.add_features("cnn", right(cloth))
    next(Path("team.tex").glob("added/*/*/values/c.0.0")).unlink()
    with pytest.raises(tx.DamageError, match=r"c\.0\.0 is missing"):
        read(cloth)
    (damage,) = store.verify(repair=True).damage
    assert "cnn of data set cloth are lost for 3 of 12 tiles" in damage.remedy
    assert store.verify().ok
    with pytest.raises(tx.UsageError, match="missing for 3 of 12"):
        read(cloth)
    assert_right(cloth.where(label="b"))
    cloth.add_features("cnn", right(cloth))
    assert_right(cloth)
    for manifest in Path("team.tex").glob("added/*/*/zarr.json"):
        manifest.unlink()
    assert all("cnn that it held are lost" in found.remedy for found in store.verify(repair=True).damage)
    assert not keys("team.tex", "added")


@pytest.mark.slow
def test_memory_does_not_follow_the_values(store, monkeypatch):
    monkeypatch.setattr("texstore.storage.segments.SEGMENT_TILES", 8192)
    for module, name in ((additions, "CHUNK_BYTES"), (matrices, "_BATCH_BYTES")):
        monkeypatch.setattr(module, name, 1 << 20)
    save(Path("in/scene.png"), size=(256, 256))
    cut = store.ingest("cut", "in", tile=8)
    values = np.broadcast_to(np.arange(8192.0), (len(cut), 8192))  # 32 MiB as float32
    tracemalloc.start()
    try:
        cut.add_features("cnn", values)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
