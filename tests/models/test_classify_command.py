"""`texstore classify`, as far as it writes tables."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import texstore as tx


@pytest.fixture(scope="module")
def model_file(_textures, tmp_path_factory):
    root = tmp_path_factory.mktemp("classify")
    tx.open(root / "store").ingest("cloth", _textures, tile=48).train("lbp").save(root / "cloth.model")
    return root / "cloth.model"


@pytest.fixture
def inbox(_textures, tmp_path):
    (folder := tmp_path / "inbox").mkdir()
    shutil.copy(_textures / "brick/00.png", folder / "=1+1.png")
    Image.fromarray(np.zeros((96, 96), np.uint8)).save(folder / "black.png")
    return folder


def test_a_row_an_image_in_which_names_stay_text(cli, model_file, inbox, tmp_path):
    done = cli("classify", model_file, inbox, "-o", tmp_path / "out.csv", "--per", "image", "--json")
    rows = pd.read_csv(tmp_path / "out.csv")
    assert rows[["source", "tiles", "unknown"]].values.tolist() == [
        ["'=1+1.png", 4, False],
        ["black.png", 4, True],
    ]
    assert rows["label"][0] == "brick"
    assert (done.json["rows"], done.json["unknown"]) == (2, 1)


def test_a_row_a_tile_has_its_size_and_known_label(cli, model_file, textures, tmp_path):
    files = textures / "grass/00.png", textures / "brick/00.png"
    cli("classify", model_file, *files, "-o", tmp_path / "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv")[["known_label", "height", "width"]]
    assert rows.values.tolist() == [["grass", 48, 48]] * 4 + [["brick", 48, 48]] * 4


def test_the_summary_checks_only_known_labels_that_are_classes(cli, model_file, textures, inbox, tmp_path):
    (inbox / "brick").mkdir()
    for number, real in enumerate(("brick", "brick", "brick", "grass")):
        shutil.copy(textures / f"{real}/0{number}.png", inbox / f"brick/{number}.png")
    done = cli("classify", model_file, inbox, "-o", tmp_path / "out.csv")
    assert "Of 16 tiles whose known label is one of the classes, 75.00% got it." in done.out


@pytest.mark.slow
def test_a_row_a_tile_with_the_options_of_predict(cli, model_file, inbox, tmp_path):
    (inbox / "empty.png").touch()
    arguments = "classify", model_file, inbox, "-o", tmp_path / "out.parquet", "--stride", 24
    refused = cli(*arguments)
    assert refused.status == 1
    assert "empty.png" in refused.err
    assert "--skip-bad" in refused.err
    assert not (tmp_path / "out.parquet").exists()

    assert "empty.png" in cli(*arguments, "--skip-bad").err
    rows, theirs = pd.read_parquet(tmp_path / "out.parquet"), tx.load_model(model_file)
    expected = theirs.predict(inbox, stride=24, skip_bad=True)
    assert len(rows) == 18
    for name in ("source", "y", "x", "label", "score", "novelty", "unknown"):
        np.testing.assert_array_equal(rows[name], expected[name])
    assert rows["image_unknown"].tolist() == [False] * 9 + [True] * 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out.txt"], "ends in .parquet or .csv or .tif"),
        (["-o", "out.csv", "--page", 1], "--page does not apply to a table"),
        (["-o", "out.tif", "--per", "image"], "--per does not apply to a map"),
        (["b.png", "-o", "out.tif"], "one scene"),
    ],
)
def test_wrong_arguments_are_refused_before_any_file_is_read(cli, arguments, message):
    done = cli("classify", "none.model", "a.png", *arguments)
    assert done.status == 2
    assert message in done.err
