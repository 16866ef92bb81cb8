import shutil

import pandas as pd
import pytest

import texstore as tx
from tests.store.helpers import by_source, keys, labels_of, save
from texstore.storage import layers, log, root

pytestmark = pytest.mark.usefixtures("small_segments")


def test_a_second_run_computes_nothing_and_reads_no_pixels(location, textures):
    dataset = tx.open(location).ingest("t", textures)
    first = dataset.extract("lbp+ce_tdp", "lbp")
    assert (first.tiles, first.computed, first.cached) == (36, 72, 0)
    values = by_source(dataset)
    root.connect(location).clear("tiles")
    again = tx.open(location)["t"]
    second = again.extract("ce_tdp", " lbp( mapping = none )")
    assert (second.computed, second.cached, second.tasks) == (0, 72, 0)
    assert by_source(again) == values


def test_a_dry_run_plans_the_missing_work_and_writes_nothing(store, textures):
    dataset = store.ingest("t", textures)
    dataset.extract("lbp")
    before = keys(store.location, "features")
    plan = dataset.extract("lbp", "ce_tdp", dry_run=True)
    assert (plan.computed, plan.cached, plan.to_do, plan.tasks) == (0, 36, 36, 8)
    assert (plan.bytes_to_read, plan.bytes_to_write) == (36 * 96 * 96, 36 * 82 * 4)
    assert keys(store.location, "features") == before


@pytest.mark.slow
def test_the_same_folder_gives_the_same_segments_in_any_store(tmp_path, textures):
    tx.open(tmp_path / "a").ingest("one", textures).extract("lbp")
    tx.open(tmp_path / "b").ingest("two", shutil.copytree(textures, tmp_path / "copy")).extract("lbp")
    assert keys(tmp_path / "a", "tiles", "features") == keys(tmp_path / "b", "tiles", "features")


@pytest.mark.slow
def test_relabelling_computes_nothing_and_survives_later_ingests(store, textures):
    first = store.ingest("t", textures)
    values, labels = by_source(first), labels_of(first)
    second = first.relabel({"brick/00.png": "wall"})
    assert second.extract("lbp").computed == 0
    assert list(by_source(second).items()) == list(values.items())
    assert labels_of(second) == labels | {"brick/00.png": "wall"}
    assert second.relabel({"brick/00.png": "wall"}).version == 2
    save(textures / "brick" / "new.png")
    assert labels_of(store.ingest("t", textures))["brick/00.png"] == "wall"
    assert labels_of(store.dataset("t", 1)) == labels


@pytest.mark.slow
def test_a_table_given_to_a_later_ingest_relabels(store, textures):
    store.ingest("t", textures)
    table = pd.DataFrame({"path": ["grass/01.png"], "label": ["lawn"], "site": ["north"]})
    dataset = store.ingest("t", textures, labels=table)
    assert (dataset.ingested.added, dataset.ingested.classes) == (0, 4)
    assert labels_of(dataset, "site")["grass/01.png"] == "north"
    save(textures / "grass" / "new.png")
    labels = labels_of(store.ingest("t", textures))
    assert (labels["grass/01.png"], labels["grass/new.png"]) == ("lawn", "")


@pytest.mark.slow
def test_dropped_images_leave_the_new_version_only(store, textures):
    first = store.ingest("t", textures)
    values = by_source(first)
    second = first.drop("grass/*", "brick/02.png")
    kept = {
        source: row for source, row in values.items() if "grass" not in source and source != "brick/02.png"
    }
    assert by_source(second) == kept
    assert second.extract("lbp").cached == len(second) == 23
    assert by_source(store.dataset("t", version=1)) == values
    with pytest.raises(tx.UsageError, match="No image of data set t matches sand"):
        second.drop("sand")
    assert by_source(store.ingest("t", textures, restore=True)) == values


def test_a_data_set_with_every_image_dropped_is_empty(store, textures):
    empty = store.ingest("t", textures).drop("*")
    assert empty.features("lbp")["lbp"].compute().shape == (0, 256)
    assert len(empty.tiles().compute()) == 0


def test_an_edited_descriptor_does_not_get_the_old_features(store, textures):
    def make(power):
        @tx.descriptor(features=["moment"])
        def moment(tile):
            return [(tile.astype(float) ** power).mean()]

        return moment

    dataset = store.ingest("t", textures)
    assert [dataset.extract(make(power)).computed for power in (1, 1, 2)] == [36, 0, 36]


def test_results_are_kept_with_their_provenance(location, textures):
    scores = tx.open(location).ingest("t", textures).evaluate("lbp", "glcm", folds=3)
    kept = tx.open(location)["t"].result()
    assert kept.equals(scores)
    assert kept.attrs == scores.attrs
    assert (kept.attrs["version"], kept.attrs["texstore"]) == (1, tx.__version__)
    assert '"revision"' in kept.attrs["recipes"]
    assert kept.attrs["who"]
    assert kept.attrs["when"]
    assert "prediction" not in tx.open(location)["t"].result(tiles=False)


def test_an_unknown_data_set_or_version_is_explained(store, textures):
    store.ingest("fabric", textures)
    with pytest.raises(KeyError, match="Did you mean fabric"):
        store["fabrik"]
    with pytest.raises(tx.UsageError, match="versions 1 to 1, and not 2"):
        store.dataset("fabric", version=2)


@pytest.mark.slow
def test_a_long_history_reads_few_tables_and_keeps_every_version(store, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "_SMALL_ROWS", 1)
    held = []
    for seed in range(8):
        save(tmp_path / "in" / f"{seed}.png", seed)
        (tmp_path / "in" / f"{seed - 3}.png").unlink(missing_ok=True)
        held.append(by_source(store.ingest("t", tmp_path / "in", exact=True)))
    assert [sorted(sources) for sources in held] == [
        [f"{n}.png" for n in range(8)[:last][-3:]] for last in range(1, 9)
    ]
    assert [by_source(store.dataset("t", version)) for version in range(1, 9)] == held
    assert len(log.newest(root.connect(store.location), "t").layers) <= 3


@pytest.mark.slow
def test_held_images_gain_the_labels_that_they_lack(store, textures):
    assert set(labels_of(store.ingest("t", textures / "brick")).values()) == {""}
    store["t"].relabel({"00.png": "wall"})
    labels = labels_of(store.ingest("t", textures, exact=True))
    assert (labels["00.png"], labels["01.png"], labels["grass/00.png"]) == ("wall", "brick", "grass")
    assert labels_of(store.ingest("t", textures / "grass")) == labels


@pytest.mark.slow
def test_an_ingest_changes_only_the_labels_that_it_states(store, textures):
    paths = ["brick/00.png", "brick/01.png", "grass/00.png"]
    store.ingest("t", textures, labels=pd.DataFrame({"path": paths, "label": [*"abc"], "group": [*"xyz"]}))
    store.ingest("t", textures / "brick", label_pattern=r"(?P<number>\d+)")
    dataset = store.ingest("t", textures, labels={"brick/00.png": "d", "grass/00.png": ""})
    found = [[labels_of(dataset, name)[path] for path in paths] for name in ("label", "group", "number")]
    assert found == [["d", "b", ""], ["x", "y", "z"], ["00", "01", "00"]]


@pytest.mark.slow
def test_a_label_taken_away_stays_away(store, textures):
    store.ingest("t", textures).relabel({"brick/00.png": ""})
    assert labels_of(store.ingest("t", textures))["brick/00.png"] == ""


def test_relabelling_tells_namesakes_apart(store, tmp_path):
    for seed, day in enumerate(["monday", "tuesday"]):
        save(tmp_path / day / "ok" / "001.png", seed)
        dataset = store.ingest("t", tmp_path / day)
    assert "exact=True" in dataset.ingested.notes[0]
    with pytest.warns(tx.TexstoreWarning, match="no image.*wednesday"):
        dataset = dataset.relabel({"wednesday/ok/001.png": "w", "tuesday/ok/001.png": "t"})
    assert labels_of(dataset) == {"ok/001.png": "ok", "tuesday/ok/001.png": "t"}
    assert set(labels_of(dataset.relabel(label_pattern="(?P<label>[^/]+)/")).values()) == {"ok"}


def test_columns_named_like_ours_are_kept_beside_them(store, textures):
    table = pd.DataFrame({"path": ["brick/00.png"], "index": ["7"], "lbp": ["yes"]})
    nearest = store.ingest("t", textures, labels=table).similar(0, "lbp", k=1)
    assert [nearest[name].item() for name in ("index", "image_index", "image_lbp")] == [0, "7", "yes"]
