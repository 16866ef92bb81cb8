import json
import tarfile

import numpy as np
import pytest
import skimage.data
from PIL import Image

import texstore as tx
from texstore.experiments import EXPERIMENTS, length_rows, rows

TEXTURES = [skimage.data.brick(), skimage.data.gravel()]


def save(path, texture, number=0, size=(32, 32)):
    path.parent.mkdir(parents=True, exist_ok=True)
    corner = 11 * number
    Image.fromarray(TEXTURES[texture][corner : corner + size[0], corner : corner + size[1]]).save(path)


def write_list(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\r\n".join([str(len(lines)), *lines, ""]))


def outex(folder, problems):
    """Problem n trains on images 0 and 1 of each class, and tests on 2 + n. As in the .bmp edition, the
    lists name .ras files."""
    write_list(folder / "problems.txt", problems)
    for texture in range(2):
        for number in range(2 + len(problems)):
            save(folder / "images" / f"{texture}{number:05}.bmp", texture, number)
    for problem in problems:
        write_list(folder / problem / "classes.txt", ["canvas001 0 1", "tile005 1 1"])
        for side, numbers in (("train", [0, 1]), ("test", [2 + int(problem)])):
            write_list(
                folder / problem / f"{side}.txt", [f"{t}{n:05}.ras {t}" for t in range(2) for n in numbers]
            )
    return folder


def published(result):
    return {(row["problem"], row["descriptor"], row["model"]): row.get("published") for row in rows(result)}


@pytest.mark.parametrize(
    ("name", "pattern", "figure"),
    [("kth-tips", "class{0}/{1}.png", 0.9875), ("curet", "sample0{0}/0{0}-{1:03}.png", 0.9838)],
)
def test_the_letters_sets_use_ten_folds(tmp_path, name, pattern, figure):
    for texture, number in np.ndindex(2, 10):
        save(tmp_path / "set" / pattern.format(texture + 1, number), texture, number)
    spelt_out = "lzmhpp(pairs=[[1,3],[2,4]])"
    result = tx.reproduce(name, tmp_path / "set", descriptors=[spelt_out, "glcm"], models="svm", repeats=2)
    assert published(result) == {(name, spelt_out, "svm"): figure, (name, "glcm", "svm"): None}
    first = json.loads(json.dumps(rows(result), allow_nan=False))[0]
    assert first["accuracy"] == first["cmc"][0] > 0.8
    assert (first["method"], first["cmc"][1]) == ("LZMHPP", 1)
    assert 0.005 < first["published_std"] < 0.007
    assert len(result.attrs["notes"]) == 1
    assert "2 classes in 20 images" in result.attrs["notes"][0]


@pytest.fixture
def evaluations(monkeypatch):
    """Every result of `Dataset.evaluate`, as it is made."""
    made, evaluate = [], tx.Dataset.evaluate
    monkeypatch.setattr(
        tx.Dataset, "evaluate", lambda *given, **named: made.append(evaluate(*given, **named)) or made[-1]
    )
    return made


def test_the_papers_folds_take_no_notice_of_look_alikes(tmp_path, evaluations):
    for texture, number in np.ndindex(2, 10):
        path = tmp_path / "set" / f"class{texture}" / f"{number}.png"
        save(path, texture, 4 * (number // 2))
        Image.fromarray(np.asarray(Image.open(path)) // (1 + number % 2)).save(path)
    tx.reproduce("kth-tips", tmp_path / "set", descriptors="lbp", models="lda", repeats=1)
    assert np.bincount(evaluations[0]["tile_fold"].values[0]).tolist() == [2] * 10
    by_default = tx.open(tmp_path / "store").ingest("set", tmp_path / "set").evaluate("lbp", model="lda")
    assert by_default.sizes["fold"] == 5


def test_uiuc_is_split_by_tile_and_by_photograph(tmp_path, evaluations):
    for texture, number in np.ndindex(2, 4):
        save(
            tmp_path / f"T0{texture + 1}_bark" / f"T0{texture + 1}_0{number}.jpg", texture, number, (130, 400)
        )
    result = tx.reproduce("uiuc", tmp_path, descriptors="lbp", models="liblinear")
    assert published(result) == {
        ("uiuc", "lbp", "liblinear"): 0.5465,
        ("uiuc by photograph", "lbp", "liblinear"): None,
    }
    assert [each.attrs["split"] for each in evaluations] == ["random", "grouped"]
    assert [each["support"].values.tolist() for each in evaluations] == [[3 * 6, 3 * 6]] * 2


def test_brodatz_trains_on_10_of_25_tiles(tmp_path, evaluations):
    for texture in range(2):
        Image.fromarray(TEXTURES[texture]).resize((640, 640)).save(tmp_path / f"D{texture + 1}.gif")
    result = tx.reproduce("brodatz", tmp_path, descriptors="lbp", models="liblinear")
    assert published(result) == {("brodatz", "lbp", "liblinear"): 0.9002}
    assert evaluations[0]["support"].to_series().to_dict() == {"D1": 10 * 15, "D2": 10 * 15}


def test_the_same_30_are_drawn_from_the_whole_album(tmp_path):
    for number in range(1, 113):
        (tmp_path / f"D{number}.gif").touch()
    first, second = (EXPERIMENTS["brodatz"].read(tmp_path)["brodatz"] for _ in range(2))
    assert first["label"].nunique() == 30
    assert first.equals(second)


def test_vistex_is_kept_in_a_store_and_leaves_the_users_data_sets_alone(tmp_path, evaluations):
    for texture, name in enumerate(["Bark.0000.ppm", "Bark.0001.ppm"]):
        (tmp_path / "set").mkdir(exist_ok=True)
        Image.fromarray(TEXTURES[texture]).convert("RGB").save(tmp_path / "set" / name)
    store = tx.open(tmp_path / "store")
    store.ingest("vistex", tmp_path / "set")
    tx.reproduce("vistex", tmp_path / "set", descriptors="lbp", models="lda", store=store, repeats=1)
    assert evaluations[0]["support"].to_series().to_dict() == {"Bark.0000": 8, "Bark.0001": 8}
    assert [store[name].tiles().sizes["tile"] for name in ("vistex", "reproduce-vistex")] == [2, 32]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "figures"),
    [
        ("Outex_TC_00010", {"TC10": 0.8487}),
        ("Outex_TC_00012", {"TC12 tl84": 0.6519, "TC12 horizon": 0.6403}),
        ("renamed", {"000": None}),
    ],
)
def test_outex_runs_every_problem_with_its_own_split(tmp_path, evaluations, suite, figures):
    folder = outex(tmp_path / suite, ["000", "001"][: len(figures)])
    result = tx.reproduce("outex", folder, descriptors="lbp", models="liblinear")
    assert {problem: figure for (problem, *_), figure in published(result).items()} == figures
    assert bool(result.attrs["notes"]) == (suite == "renamed")
    for each in evaluations:
        assert each["support"].to_series().to_dict() == {"canvas001": 1, "tile005": 1}
        assert each.attrs["tiles"] == 6


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_wrong_folder_gets_the_expected_layout(tmp_path, name):
    (tmp_path / "notes.txt").touch()
    for path in (tmp_path, tmp_path / "missing", tmp_path / "notes.txt"):
        with pytest.raises(tx.InputError) as error:
            tx.reproduce(name, path)
        assert str(path) in str(error.value)
        assert EXPERIMENTS[name].contents in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3\n000002.ras 0", "has 1 rows"),
        ("", "has 0 rows"),
        ("1\n9.ras 0", "lists 9.ras"),
        ("1\n000002.ras 7", "class 7"),
    ],
)
def test_a_damaged_outex_list_is_named(tmp_path, text, cause):
    (outex(tmp_path, ["000"]) / "000" / "test.txt").write_text(text)
    with pytest.raises(tx.InputError, match=f"test.txt.*{cause}"):
        tx.reproduce("outex", tmp_path)


def test_wrong_names_are_refused_before_the_folder_is_read():
    for name, options in (("kth", {}), ("curet", {"models": "svn"}), ("curet", {"descriptors": "lpb"})):
        with pytest.raises(tx.UsageError):
            tx.reproduce(name, "missing", **options)


@pytest.mark.slow
def test_the_default_is_the_papers_table_and_the_recommended_descriptor(tmp_path):
    result = tx.reproduce("outex", outex(tmp_path / "Outex_TC_00010", ["000"]))
    cells = published(result)
    assert sum(figure is not None for figure in cells.values()) == 22
    assert {cell[1:] for cell, figure in cells.items() if figure is None} == {
        ("mrelbp+letrist", model) for model in ("liblinear", "mlp", "svm")
    }
    differing = [row for row in length_rows(result) if row["length"] != row["published"]]
    assert [(row["method"], row["length"], row["published"]) for row in differing] == [("CE-ULBP", 59, 58)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source", "descriptor", "model", "floor"),
    [
        ("kth-tips", "KTH_TIPS", "lzmhpp", "svm", 0.975),
        ("kth-tips", "KTH_TIPS", "mrelbp+letrist", "svm", 0.994),
        ("outex", "Outex_TC_00012.tar.xz", "mrelbp+letrist", "svm", 0.997),
        ("brodatz", "brodatz30", "mrelbp+letrist", "svm", 0.985),
        ("brodatz", "brodatz30", "ce_tdpm", "liblinear", 0.935),
    ],
)
def test_accuracy_on_the_real_sets(test_data, tmp_path, name, source, descriptor, model, floor):
    folder = test_data / source
    if folder.is_file():
        with tarfile.open(folder) as archive:
            archive.extractall(tmp_path, filter="data")
        folder = tmp_path / "Outex_TC_00012"
    assert tx.reproduce(name, folder, descriptors=descriptor, models=model)["accuracy"].item() >= floor
