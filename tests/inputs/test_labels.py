"""Labels from folders, patterns and tables, on names alone."""

import unicodedata

import pandas as pd
import pytest

from texstore.errors import InputError, UsageError
from texstore.inputs import Found, label_images


def images(*relatives, root="/data/set"):
    return [
        Found(f"{root}/{relative}" if root else relative, relative, root, "", 0) for relative in relatives
    ]


def labels(found, *rows):
    return label_images(found, pd.DataFrame(rows, columns=["path", "label"])).columns["label"].tolist()


@pytest.fixture
def from_text(tmp_path):
    def from_text(text, found=None):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return label_images(found or images("a/1.png", "a/2.png"), tmp_path / "labels.csv")

    return from_text


def test_train_is_a_split_only_beside_another():
    vehicles = label_images(images("train/1.png", "car/1.png")).columns
    assert vehicles[["label", "split"]].values.tolist() == [["train", ""], ["car", ""]]
    split = label_images(images("Training/a/1.png", "validation/a/2.png", "test/3.png")).columns
    assert split[["label", "split"]].values.tolist() == [["a", "train"], ["a", "val"], ["", "test"]]
    given = images("a/1.png", root="/data/train") + images("a/1.png", root="/data/test")
    assert label_images(given).columns["split"].tolist() == ["train", "test"]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("(?P<label>", "no regular"), ("(.*)", "no named group"), ("(?P<label>z)", "matches no")],
)
def test_a_wrong_pattern_is_explained(pattern, cause):
    with pytest.raises(UsageError, match=cause):
        label_images(images("a/1.png"), pattern=pattern)


def test_a_table_overrides_only_the_columns_that_it_has(from_text):
    columns = from_text("file,Split,Site\na/1.png,Testing,x\n").columns
    assert columns.to_dict("list") == {
        "label": ["a", "a"],
        "group": ["", ""],
        "split": ["test", ""],
        "Site": ["x", ""],
    }


def test_a_table_without_labels_says_so(from_text):
    assert "no column named label" in from_text("path,species\na/1.png,oak\na/2.png,ash").notes[0]


def test_columns_never_take_a_tile_coordinates_name(from_text):
    columns, _, notes = from_text("path,label,x,image_x,source,mm/px\na/1.png,a,1,2,3,4\na/2.png,a,1,2,3,4")
    assert columns.iloc[0, 3:].to_dict() == {
        "image_image_x": "1",
        "image_x": "2",
        "image_source": "3",
        "mm_px": "4",
    }
    assert len(notes) == 3


@pytest.mark.parametrize(
    "path",
    [
        "A/CAFÉ.PNG",
        "a/café",
        "café",
        r"D:\old\a\café.png",
        unicodedata.normalize("NFD", "a/café.png"),
    ],
)
@pytest.mark.parametrize("root", ["/data/set", ""], ids=["found", "stored"])
def test_other_spellings_of_a_path(path, root):
    assert labels(images("a/café.png", "b/2.png", root=root), (path, "x"), ("2.png", "y")) == ["x", "y"]


def test_paths_that_start_above_the_folder():
    found, stored = (images("a/1.png", "b/2.png", root=root) for root in ("/data/set", ""))
    assert labels(found, ("set/a/1.png", "x"), ("2.png", "y")) == ["x", "y"]
    assert labels(stored, ("set/a/1.png", "x"), ("set/b/2.png", "y")) == ["x", "y"]


def test_a_row_about_another_file_labels_nothing():
    found = images("ok/1.png", "ok/2.png", root="/data/monday")
    rows = [("monday/ok/2.png", "a"), ("tuesday/ok/2.png", "b"), ("tuesday/ok/1.png", "c"), ("ok/1.jpg", "d")]
    assert labels(found, *rows, ("bad/1.png", "e")) == ["", "a"]


def test_a_table_of_several_folders_labels_the_one_given():
    rows = [("/old/monday/ok/1.png", "a"), ("/old/tuesday/ok/1.png", "b"), ("/old/tuesday/ok/2.png", "c")]
    assert labels(images("ok/1.png", "ok/2.png", root="/new/monday"), *rows) == ["a", ""]


def test_paths_from_the_tables_own_folder(tmp_path, from_text):
    found = images("1.png", root=f"{tmp_path.parent}/x") + images("1.png", root=f"{tmp_path}/x")
    assert from_text("path,label\n../x/1.png,up\nx/1.png,here", found).columns["label"].tolist() == [
        "up",
        "here",
    ]


def test_a_name_that_two_files_have_is_an_error():
    with pytest.raises(InputError, match=r"1\.png could mean .*a/1\.png.*b/1\.png"):
        labels(images("a/1.png", "b/1.png"), ("1.png", "x"))


def test_a_frames_numbers_and_gaps_become_text():
    assert labels(images("1.png", "2.png"), ("1.png", 7), ("2.png", None)) == ["7", ""]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a/1.png,x\n", "no header row"),
        ("", "no header row"),
        ("path,label\n", "no rows"),
        ("path,label\nz.png,x\n", "names one of the images"),
        ("path,label\na/1.png,oak, red\n", "line 2: 3 cells"),
        ('path,label\na/1.png,"oak\na/2.png,ash\n', "quote"),
        ("path,label,Label\na/1.png,x,y\n", "two columns"),
        ("path,label,split\na/1.png,x,fold1\n", "'fold1'"),
        ("PK\3\4", "workbook"),
    ],
)
def test_an_unusable_table_is_explained(from_text, text, cause):
    with pytest.raises(InputError, match=rf"labels\.csv.*{cause}"):
        from_text(text)
