"""From a plate's channels and label images to a table of cells, scores and classes."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.ndimage import gaussian_filter
from skimage.draw import ellipse
from skimage.measure import regionprops_table

WELLS = ["A01", "A02", "B01", "B02"]
SPECK = 300  # the number of an object that is too small to be a cell


def field(name, random):
    """Nine cells and a speck. The phenotypes have one shape and brightness, and differ in GFP's texture."""
    objects = np.zeros((120, 120), np.uint16)
    objects[:2, :3] = SPECK
    dapi, gfp = random.integers(500, 4000, (2, *objects.shape), np.uint16)
    phenotypes = {SPECK: "smooth"}
    for number, centre in zip(random.permutation(20) + 1, product((20, 60, 100), repeat=2), strict=False):
        inside = ellipse(*centre, *random.uniform(9, 16, 2))
        objects[inside] = number
        phenotypes[number] = "smooth" if len(phenotypes) % 2 else "speckled"
        if phenotypes[number] == "smooth":
            blobs = gaussian_filter(random.random(objects.shape), 2)[inside]
            gfp[inside] = np.sort(gfp[inside])[blobs.argsort().argsort()]
    files = {f"plate/{name}_DAPI.tif": dapi, f"plate/{name}_GFP.tif": gfp, f"masks/{name}.tif": objects}
    for path, image in files.items():
        Path(path).parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, image)
    properties = ["label", "num_pixels", "eccentricity", "solidity", "intensity_mean"]
    cells = pd.DataFrame(regionprops_table(objects, np.dstack([dapi, gfp]), properties))
    cells = cells.rename(columns={"label": "region"})
    return cells.assign(source=f"{name}.tif", truth=cells["region"].map(phenotypes))


def test_cells_are_described_joined_and_classified(reader):
    random = np.random.default_rng(0)
    mine = pd.concat([field(f"{well}_s{site}", random) for well in WELLS for site in (1, 2)])
    mine["phenotype"] = mine["truth"].where(mine["source"] != "B02_s2.tif")
    mine.to_csv("mine.csv", index=False)

    reader.follow()

    table = reader.names["table"]
    assert table.filter(like="radiomics:").shape == (len(mine), 2 * 97)
    assert table["area"].tolist() == table["num_pixels"].tolist()
    for number, band in enumerate(["DAPI", "GFP"]):
        means = table[f"radiomics:{band}_intensity_mean"]
        np.testing.assert_allclose(means, table[f"intensity_mean-{number}"], rtol=1e-6)

    stored = reader.names["cells"].to_dataframe("shape").astype({"region": int})
    stored = stored.merge(mine, on=["source", "region"])
    assert stored["label"].tolist() == stored["phenotype"].fillna("").tolist()
    np.testing.assert_allclose(stored["shape:eccentricity"], stored["eccentricity"], rtol=1e-6)

    scores = reader.names["scores"]
    accuracy = scores["accuracy"].squeeze("model").to_pandas()
    assert accuracy["radiomics"] > 0.95
    assert accuracy[["intensity", "shape"]].max() < 0.75
    assert scores.attrs["tested_groups"] == len(WELLS)
    assert str(SPECK) not in scores["region"].values

    answers = pd.read_csv("phenotypes.csv").merge(mine, on=["source", "region"])
    specks = answers["region"] == SPECK
    new = answers[answers["phenotype"].isna() & ~specks]
    assert len(new) == 9
    assert new["label"].tolist() == new["truth"].tolist()
    assert answers["unknown"][specks].all()
