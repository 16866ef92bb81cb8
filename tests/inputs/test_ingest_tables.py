"""The label tables that users bring."""

import gzip
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

import texstore as tx
from tests.inputs.samples import GRASS, column, put

NAMES = ["a/1.png", "a/2.png", "b/3.png", "b/4.png", "b/é.png"]
LABELS = dict(zip(NAMES, ["001", "01", "1", "NA", "None"], strict=True))
CLEAN = "path,label,site\n" + "".join(f"{name},{label},Zürich\n" for name, label in LABELS.items())


@pytest.fixture
def with_table(folder, ingest, tmp_path):
    for index, name in enumerate(NAMES):
        put(folder / name, GRASS[16 * index :][:16, :16])

    def with_table(text):
        return ingest(labels=put(tmp_path / "labels.csv", text if isinstance(text, bytes) else text.encode()))

    return with_table


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Image, and what it shows\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "headings": CLEAN.replace("path,label", "FileName, Label "),
    "other headings": CLEAN.replace("path,label", "image,class"),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "index and trailing commas": "," + CLEAN.replace("\n", ",\n0,")[:-2],
}


@pytest.mark.slow
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_any_ordinary_saving_gives_five_text_labels(with_table, text):
    dataset = with_table(text)
    assert column(dataset, "label") == LABELS
    assert set(column(dataset, "site").values()) == {"Zürich"}
    assert dataset.ingested.notes == []


def test_paths_match_however_they_are_spelt(with_table, folder):
    paths = [r"a\1.png", "./a/2.png", folder / "b/3.png", "4.png", "images/b/é.png"]
    rows = [f"{path},{label}" for path, label in zip(paths, LABELS.values(), strict=True)]
    assert column(with_table("\n".join(["file,label", *rows])), "label") == LABELS


def test_gaps_are_counted_and_those_images_are_unlabelled(with_table):
    dataset = with_table("path,label\na/1.png,x\na/2.png,\ngone.png,x\nb/3.png,y")
    assert column(dataset, "label") == dict(zip(NAMES, ["x", "", "y", "", ""], strict=True))
    for report in ("no image: 1 (gone.png)", ": 2 (b/4.png, b/é.png)", ": 1 (a/2.png)"):
        assert report in str(dataset.ingested)


def test_unlabelled_images_are_left_out_of_scoring(with_table):
    dataset = with_table("path,label\na/1.png,x\na/2.png,x\nb/3.png,y\nb/4.png,y")
    scores = dataset.evaluate("lbp", folds=2)
    assert (scores["label"].values.tolist(), scores.attrs["tiles"]) == (["x", "y"], 4)


def test_one_file_with_two_labels_is_named(with_table):
    assert column(with_table(CLEAN + "a/2.png,01,\n"), "label") == LABELS
    with pytest.raises(tx.InputError, match=r"a/2\.png.*'01' and '1'"):
        with_table(CLEAN + "./a/2.png,1,\n")


def test_a_formula_or_a_tag_stays_text(with_table, tmp_path):
    dataset = with_table("path,label\na/1.png,=1+1\na/2.png,<script>")
    assert list(column(dataset, "label").values())[:2] == ["=1+1", "<script>"]
    dataset.export(tmp_path / "out.csv", "lbp")
    assert "'=1+1" in (tmp_path / "out.csv").read_text(encoding="utf-8")


def test_parquet_keeps_its_index_and_its_whole_numbers(with_table):
    frame = pd.DataFrame({"label": pd.array([2**60 + 1, 0, None, 1, 1])}, pd.Index(NAMES, name="path"))
    labels = column(with_table(frame.to_parquet()), "label")
    assert list(labels.values()) == [str(2**60 + 1), "0", "", "1", "1"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path.read_bytes()


def test_a_merged_cell_belongs_to_all_its_rows(with_table, tmp_path):
    rows = [["Parts"], ["photo", "class", "group"], [NAMES[0], "ok", 7], [NAMES[1]], [NAMES[2], "bad"]]
    workbook(tmp_path / "a.xlsx", parts=[*rows, [NAMES[3], "ok", 8], [NAMES[4], "bad"]])
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    for cells in "A1:C1", "B3:B4", "C3:C5", "F1:F40":
        book["parts"].merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    dataset = with_table((tmp_path / "a.xlsx").read_bytes())
    assert list(column(dataset, "label").values()) == ["ok", "ok", "bad", "ok", "bad"]
    assert list(column(dataset, "group").values()) == ["7", "7", "7", "8", NAMES[4]]
    assert "Images with an empty group" in str(dataset.ingested)


def test_groups_that_are_written_only_in_their_first_rows_are_refused(folder, ingest):
    names = [f"{number}.png" for number in range(7)]
    for number, name in enumerate(names):
        put(folder / name, GRASS[16 * number :][:16, :16])
    table = pd.DataFrame({"path": names, "label": "a", "group": ["p", "", "q", "", "r", "", "s"]})
    with pytest.raises(tx.InputError, match="each group is written once"):
        ingest(labels=table)
    table.loc[6, "group"] = "p"
    assert column(ingest(labels=table), "group")["6.png"] == "p"


def test_a_workbook_with_a_title_numbers_and_dates(with_table, tmp_path):
    rows = [["Survey"], [], [None, "photo", "class", "day"]]
    rows += [[None, "1.png", 0, datetime(2026, 3, 4)], [None, 2, "NA"], [None, 3, None], [None, 4, 1.5]]
    dataset = with_table(workbook(tmp_path / "a.xlsx", totals=[["oak", 2]], survey=rows))
    assert list(column(dataset, "label").values()) == ["0", "NA", "", "1.5", ""]
    assert column(dataset, "day")["a/1.png"] == "2026-03-04"
    with pytest.raises(tx.InputError, match=r"several sheets.*'old', 'new'"):
        with_table(workbook(tmp_path / "a.xlsx", old=rows, new=rows))


def test_a_gzip_file_that_is_cut_short_is_refused(with_table):
    with pytest.raises(tx.InputError, match=r"labels\.csv is a damaged gzip"):
        with_table(gzip.compress(CLEAN.encode())[:-12])
