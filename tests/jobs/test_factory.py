"""From photographs and a spreadsheet to a model that works without its store."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import skimage.data
from PIL import Image

import texstore as tx

SURFACES = {"ok": skimage.data.brick(), "crack": skimage.data.grass(), "pitted": skimage.data.gravel()}
PARTS_A_VERDICT = 8


def photograph(path, verdict, place, shift=0):
    top, left = 128 * (place // 4) + shift, 128 * (place % 4) + shift
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(SURFACES[verdict][top : top + 96, left : left + 96]).convert("RGB").save(path, quality=95)


def inspection():
    """Two views of each part, too far apart to be taken for look-alikes, in folders that are days."""
    rows = []
    for part, (place, verdict) in enumerate((p, v) for p in range(PARTS_A_VERDICT) for v in SURFACES):
        for day, shift in {"monday": 0, "tuesday": 23}.items():
            name = f"IMG_{len(rows):04d}"
            photograph(f"photos/{day}/{name}.JPG", verdict, place, shift)
            rows.append({"Photo": name, "Verdict": verdict, "group": 1000 + part, "Inspector": "Ada"})
    return pd.DataFrame(rows)


def test_photographs_are_sorted_and_the_model_is_shipped(reader, monkeypatch):
    sheet = inspection()
    mistyped = sheet.copy()
    mistyped.loc[7, "Verdict"] = "crack"
    mistyped.to_excel("inspection.xlsx", index=False)

    reader.follow(until="Look at the mistakes")
    parts = tx.open("line.tex")["parts"]
    newest = parts.drop("monday/IMG_0000.JPG")  # which moves every position since the scores
    reader.follow(until="Train")
    scores = parts.result()
    folds = parts.to_dataframe().assign(fold=scores["tile_fold"].values[0]).groupby("group")["fold"]
    assert folds.nunique().to_dict() == {str(part): 1 for part in sheet["group"]}
    assert scores["low"].max() > scores["baseline"]
    assert "IMG_0007.JPG" in Path("scores.html").read_text()
    first = reader.names["suspects"].iloc[0]
    assert first[["source", "label", "suggested"]].tolist() == ["tuesday/IMG_0007.JPG", "crack", "ok"]

    sheet.to_excel("inspection.xlsx", index=False)
    reader.follow(until="Label new photographs")
    assert tx.load_model("line.model").info()["version"] == newest.version + 1

    Path("line").mkdir()
    shutil.move("line.model", "line")
    for folder in ("line.tex", "photos"):
        shutil.rmtree(folder)
    monkeypatch.chdir("line")
    for number, verdict in enumerate(SURFACES):
        photograph(f"incoming/IMG_090{number}.JPG", verdict, place=9)
    Image.fromarray(np.zeros((96, 96, 3), np.uint8)).save("incoming/lamp off.jpg")

    reader.follow()
    verdicts = pd.read_csv("verdicts.csv", index_col="source")
    assert verdicts["label"].iloc[:3].tolist() == [*SURFACES]
    assert verdicts.index[verdicts["unknown"]].tolist() == ["lamp off.jpg"]
    assert reader.names["verdict"] == "ok"
