"""One store on S3, for a person who has torch and one who has not."""

import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import texstore as tx
from tests.servers import s3_client

pytestmark = pytest.mark.deep

STORE, SPEC = "s3://lab/team.tex", "deep(model=resnet18.a1_in1k)"
CLASSES = ["brick", "grass", "gravel"]


@contextmanager
def without_the_extra():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "timm", None)  # SciPy fails if torch itself is hidden so
        yield


def deal_out(textures):
    """Of each class, Ada has five images. Bo has one under a name that she used, and one with no label."""
    for label in CLASSES:
        places = [f"biopsies/{label}/{number}.png" for number in range(5)]
        places += [f"march/{label}/0.png", f"unsorted/maybe_{label}.png"]
        for place, image in zip(places, sorted((textures / label).iterdir()), strict=False):
            Path(place).parent.mkdir(parents=True, exist_ok=True)
            image.rename(place)


@pytest.mark.usefixtures("s3_url")
def test_a_teammate_without_torch_uses_the_features(reader, textures, cli):
    s3_client().create_bucket(Bucket="lab")
    deal_out(textures)
    reader.follow(until="Bo uses the features")

    with without_the_extra():
        listed, scored, found, _ = reader.follow(until="Bo adds images")
        reader.follow(until="Ada catches up")
        refused = cli("evaluate", STORE, "tissue", "-d", SPEC)
        assert len(tx.open(STORE).dataset("tissue", version=1).to_dataframe(SPEC)) == 15
    assert SPEC in listed.out
    assert SPEC in scored.out
    assert refused.status == 2
    assert "missing for 3 of 18 tiles" in " ".join(refused.err.split())

    exported = pd.read_parquet("tissue.parquet")
    first = exported.iloc[0]
    described = tx.describe(np.array(Image.open(f"biopsies/{first['source']}")), SPEC)
    np.testing.assert_allclose(exported.filter(like=f"{SPEC}:").iloc[0], described, atol=1e-3)
    [nearest] = [line for line in found.out.splitlines() if "0.0000" in line]
    assert first["source"] in nearest

    assert tx.open(STORE)["tissue"].extract(SPEC, dry_run=True).to_do == 3
    reader.follow(until="Bo labels the new images")
    with without_the_extra():
        reader.follow()
    labels = pd.read_csv("labels.csv").set_index("source")["label"]
    assert labels.to_dict() == {f"maybe_{label}.png": label for label in CLASSES}
