import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import texstore as tx
from tests.dashboard.pages import MARKUP, decoded, flip_a_bit, soup, tiles_in
from texstore.descriptors import Tiles
from texstore.report import Sample, TileBrowser, confused_pairs, confused_tiles
from texstore.report.pictures import tile_url


@pytest.fixture(scope="module")
def report(evaluated, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return soup(tx.write_report(evaluated.scores, path, evaluated.dataset).read_text("utf-8"))


def test_the_report_ranks_every_pair(report, evaluated):
    best_first = np.sort(evaluated.scores["accuracy"].values, axis=None)[::-1]
    assert [cell.text for cell in report.select(".ranking b")] == [f"{share:.1%}" for share in best_first]


def test_the_report_shows_the_confused_tiles(report, evaluated):
    descriptor, model = (cell.text for cell in report.select(".ranking tr")[1].select("td")[1:3])
    counts = evaluated.scores["confusion"].sel(descriptor=descriptor, model=model).values
    true, called = np.unravel_index((counts * (1 - np.eye(3))).argmax(), (3, 3))
    tiles = tiles_in(report.select_one(".mistake .gallery"))
    assert tiles
    assert set(tiles) <= set(evaluated.confused(true, called, descriptor, model))
    for position, pixels in tiles.items():
        np.testing.assert_array_equal(pixels, evaluated.pixels(position))


def test_the_report_needs_nothing_else_and_labels_stay_text(report):
    links = [tag.get("src") or tag["href"] for tag in report.select("[src], [href]")]
    assert {link[:5] for link in links} == {"data:"}
    assert not report.select("script, [onerror]")
    assert report.select_one(".overview .name b").text == MARKUP


def test_a_report_refuses_the_tiles_of_another_version(evaluated, copied, tmp_path):
    newer = copied["textures"].drop("brick/01.png")
    with pytest.raises(tx.UsageError, match=r"Pass store\.dataset\('textures', 1\)"):
        tx.write_report(evaluated.scores, tmp_path / "report.html", newer)
    assert not (tmp_path / "report.html").exists()


def test_a_reproduction_shows_published_figures_and_skips_cells_not_run(tmp_path):
    cell = ("problem", "descriptor", "model")
    figures = {"accuracy": [0.9, np.nan], "std": [0.01, np.nan], "published": [0.875, np.nan]}
    result = xr.Dataset(
        {name: (cell, [[values]]) for name, values in figures.items()}
        | {"cmc": ((*cell, "rank"), [[[[0.9, 1], [np.nan, np.nan]]]])},
        {
            "problem": ["TC10"],
            "descriptor": ["lbp"],
            "model": ["svm", "mlp"],
            "method": ("descriptor", ["LBP"]),
        },
        {"experiment": "outex", "repeats": 1, "notes": ["A smaller folder."]},
    )
    page = soup(tx.write_report(result, tmp_path / "outex.html").read_text("utf-8"))
    (row,) = page.select(".ranking tr[data-pick]")
    assert [cell.text for cell in row.select("td")[1:6]] == ["lbp", "LBP", "svm", "90.0% ± 1.0", "87.5%"]
    assert page.select_one(".warning").text == "A smaller folder."


@pytest.mark.slow
def test_the_demo_writes_its_report_without_the_dashboard_extra(tmp_path):
    without = "import sys; sys.modules.update(panel=None, bokeh=None)"
    code = f"{without}; from texstore.cli import main; main(['demo'])"
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "texstore-demo.html" in ended.stderr
    assert tiles_in(soup((tmp_path / "texstore-demo.html").read_text("utf-8")))


def test_plots_show_the_figures_as_html_and_as_text(evaluated):
    scores = evaluated.scores
    counts = [len(evaluated.confused(*cell, "lbp", "lda")) for cell in np.ndindex(3, 3)]
    matrix = soup(tx.plot(scores, "confusion", descriptor="lbp", model="lda")._repr_html_())
    assert [int(cell.text or 0) for cell in matrix.select("td")] == counts
    assert len(soup(tx.plot(scores.sel(model="lda"), "cmc")._repr_html_()).select("polyline")) == 2
    assert MARKUP in repr(tx.plot(scores, "classes"))
    assert f"{scores['accuracy'].max().item():.1%}" in repr(scores.texstore).splitlines()[2]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"kind": "confusions"}, "Did you mean confusion"),
        ({"kind": "confusion", "model": "svn"}, "Did you mean svm"),
        ({"model": "svm"}, "Narrow the result"),
    ],
)
def test_a_wrong_plot_says_what_to_do(evaluated, options, advice):
    with pytest.raises(tx.UsageError, match=advice):
        tx.plot(evaluated.scores, **options)


def test_confused_tiles_are_those_of_any_repeat(evaluated):
    labels = evaluated.scores["label"].values.tolist()
    pairs = confused_pairs(evaluated.scores, "lbp", "lda")
    assert pairs
    for label, predicted, _ in pairs:
        expected = evaluated.confused(labels.index(label), labels.index(predicted), "lbp", "lda")
        assert confused_tiles(evaluated.scores, label, predicted, "lbp", "lda").tolist() == expected


def test_stores_and_data_sets_show_themselves(evaluated, store, copied):
    assert "no data sets yet" in store._repr_html_()
    assert [chip.text for chip in soup(copied._repr_html_()).select(".chip")] == ["lbp", "lbp(mapping=riu2)"]
    position, pixels = tiles_in(soup(evaluated.dataset._repr_html_())).popitem()
    np.testing.assert_array_equal(pixels, evaluated.pixels(position))
    chunk = flip_a_bit(copied, "tiles/*/pixels/c.*")
    assert chunk.name in soup(copied["textures"]._repr_html_()).select_one(".error").text


def test_deep_pixels_are_stretched_and_invalid_ones_are_transparent():
    pixels = np.linspace(1000, 1001, 400).reshape(1, 1, 20, 20)
    pixels[0, 0, 5, 5] = np.nan
    grey, alpha = np.moveaxis(decoded(tile_url(Tiles(pixels), 128)), -1, 0)
    assert (grey[0, 0], grey[-1, -1]) == (0, 255)
    assert np.argwhere(alpha == 0).tolist() == [[5, 5]]


@pytest.mark.slow
def test_a_sample_has_rare_classes_and_leaves_most_blocks_unread(store):
    random = np.random.default_rng(0)
    for block in range(8):
        labels = ["rare" if block == 1 and tile < 3 else "common" for tile in range(30)]
        dataset = store.ingest("blocks", random.integers(0, 255, (30, 8, 8), np.uint8), labels=labels)
    features = dataset.features("lbp")["lbp"].values
    sample = Sample.of(TileBrowser(dataset), "lbp", most=20)
    assert sample.labels.value_counts().to_dict() == {"common": 17, "rare": 3}
    assert len(set(sample.positions // 30)) <= 5
    assert "20 of 240 tiles" in sample.note
    assert "5 of 8 stored blocks" in sample.note
    np.testing.assert_array_equal(sample.features, features[sample.positions])
    assert sample.nearest(features[sample.positions[-1]], 1)["index"].item() == sample.positions[-1]


def test_the_projection_is_the_pca_of_the_scaled_features(evaluated):
    rooted = np.sqrt(evaluated.dataset.features("lbp")["lbp"].values)
    left, sizes, _ = np.linalg.svd(rooted - rooted.mean(axis=0), full_matrices=False)
    projection = Sample.of(TileBrowser(evaluated.dataset), "lbp").project()
    np.testing.assert_allclose(np.abs(projection), np.abs(left * sizes)[:, :2], atol=1e-3)
