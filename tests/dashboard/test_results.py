"""What is said of a result, in the report, on the command line and in the dashboard."""

import numpy as np
import pytest
from scipy.stats import binomtest

import texstore as tx
from tests.dashboard.pages import soup
from texstore.dashboards.cards import Html
from texstore.dashboards.views.training import trained
from texstore.evaluate.intervals import interval
from texstore.report import confused_tiles
from texstore.report.confusion import Confusions
from texstore.report.scores import choose, protocol
from texstore.views import spans


@pytest.mark.parametrize(("right", "tested"), [(0, 7), (7, 7), (1, 2), (59, 60), (400, 1000)])
def test_the_interval_of_single_tiles_is_the_exact_one(right, tested):
    limits = interval((np.arange(tested) < right) * 1.0, np.ones(tested))
    np.testing.assert_allclose(limits, binomtest(right, tested).proportion_ci(), atol=1e-9)


@pytest.mark.parametrize("groups", [5, 40])
def test_the_interval_holds_where_a_groups_tiles_fail_together(groups):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        sizes = random.integers(20, 200, groups)
        low, high = interval(random.binomial(sizes, random.beta(0.9, 0.1, groups)) * 1.0, sizes * 1.0)
        held.append(low <= 0.9 <= high)
    assert np.mean(held) >= 0.95


def test_a_results_interval_counts_images_once_however_often_they_were_tested(evaluated):
    scores = evaluated.dataset.result()
    chosen = scores.sel(descriptor="lbp", model="lda")
    right = (chosen["prediction"] == chosen["truth"]).mean("repeat").groupby("source")
    assert scores.attrs["tested_groups"] == len(right) == 36
    expected = interval(right.sum().values, right.count().values * 1.0)
    np.testing.assert_allclose([chosen["low"], chosen["high"]], expected)
    assert chosen["low"] < chosen["accuracy"] < chosen["high"]


def test_a_random_split_still_counts_images(copied):
    assert copied["textures"].evaluate("lbp", model="lda", split="random").attrs["tested_groups"] == 36


def test_a_hold_out_is_told_alike_everywhere(copied, cli, tmp_path):
    report = tmp_path / "report.html"
    options = ["-d", "lbp", "--model", "lda", "--train", "0.5", "--report", report]
    printed = " ".join(cli("evaluate", copied.location, "textures", *options).out.split())
    scores = copied["textures"].result()
    trains, tests = (int((scores["tile_fold"] == side).sum()) for side in (-1, 0))
    assert trains + tests == 324
    for text in (printed, soup(report.read_text("utf-8")).main.text, repr(tx.plot(scores))):
        assert f"Trained on {trains} tiles and tested on {tests}," in text
        assert f"rest on {tests // 9} tested images" in text
        for limit in (scores["low"].item(), scores["high"].item()):
            assert f"{limit:.1%}" in text or f"{limit:.2%}" in text
        assert not any(word in text for word in ("±", "folds", "std"))


def test_a_given_split_says_what_trained(store):
    pixels = np.random.default_rng(0).integers(0, 255, (30, 12, 12), np.uint8)
    labels = {"label": ["a", "b"] * 15, "split": ["train"] * 20 + ["test"] * 10}
    scores = store.ingest("given", pixels, labels=labels).evaluate("lbp", model="lda")
    assert protocol(scores).startswith("Trained on 20 tiles and tested on 10,")
    assert scores.attrs["tested_groups"] == 10


def test_a_cell_counts_the_tiles_that_it_opens(evaluated):
    labels = evaluated.scores["label"].values.tolist()
    matrix = soup(tx.plot(evaluated.scores, "confusion", descriptor="lbp", model="lda").html)
    counts = {cell["data-pick"]: int(cell.text) for cell in matrix.select("td[data-pick]")}
    for cell, count in counts.items():
        assert count == len(evaluated.confused(*map(int, cell.split(",")), "lbp", "lda"))
    assert counts["1,1"] == len(confused_tiles(evaluated.scores, labels[1], labels[1], "lbp", "lda"))
    assert "any of the 2 repeats" in matrix.text


def test_of_very_many_classes_each_has_its_page_of_the_matrix(store):
    pixels = np.random.default_rng(0).integers(0, 255, (520, 8, 8), np.uint8)
    dataset = store.ingest("many", pixels, labels=[f"c{tile // 4}" for tile in range(520)])
    confusions = Confusions(choose(dataset.evaluate("lbp(mapping=riu2)", model="lda", folds=2)))
    assert len(soup(confusions.classes()).select("td:first-child")) == 130
    last = soup(confusions.matrix(around=confusions.labels.index("c129")))
    assert [name.text for name in last.select("th[scope=row]")] == ["c128", "c129"]
    assert sum(int(cell.text) for cell in last.select("td[data-pick]")) == 8


def test_results_of_one_minute_have_titles_that_differ(copied):
    copied["textures"].drop("brick/01.png").where(x=0).evaluate("lbp", model="knn", train=0.5)
    assert [title.split(" · ")[:4] for title in copied["textures"].result_titles().values()] == [
        ["Version 1", "lbp, lbp(mapping=riu2)", "lda, svm", "3 grouped folds × 2"],
        ["Version 2 where x=0", "lbp", "knn", "grouped hold-out"],
    ]


def test_a_result_reads_no_table_until_its_places_are_used(evaluated, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(spans.Spans, "reduce")
        scores = evaluated.store["textures"].result()
        assert len(confused_tiles(scores, "brick", "brick"))
    assert scores["x"].equals(evaluated.scores["x"])


def test_a_model_from_a_row_learns_what_the_result_scored(copied, tmp_path):
    selection = copied["textures"].where(label=["brick", "grass"])
    name = selection.evaluate("lbp", "lbp(mapping=riu2)", model=["knn", "lda"], folds=2, seed=3).attrs[
        "result"
    ]
    newer = copied["textures"].drop("brick/01.png")
    file, content = trained(newer, name, "lbp(mapping=riu2)", "knn").file
    assert file == "textures-v1-lbp-mapping-riu2-knn.model"
    (tmp_path / file).write_bytes(content)
    ours, theirs = tx.load_model(tmp_path / file), selection.train("lbp(mapping=riu2)", model="knn", seed=3)
    assert (ours.classes, ours.info()["tiles"]) == (theirs.classes, len(selection))
    assert ours.predict(newer).equals(theirs.predict(newer))


def test_a_row_of_ones_own_estimator_says_how_to_train_it(copied):
    from sklearn.naive_bayes import GaussianNB

    scores = copied["textures"].evaluate("lbp", model=GaussianNB(), folds=2)
    with pytest.raises(tx.UsageError, match=r"GaussianNB.*Pass it to `Dataset.train`"):
        copied["textures"].train_from(scores)


def test_all_who_computed_a_part_are_credited(store, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 255, (2, 4, 12, 12), np.uint8)
    for who, part in zip(("first", "second"), pixels, strict=True):
        monkeypatch.setenv("LOGNAME", who)
        store.ingest("shared", part).extract("lbp")
    assert [row["who"] for row in store["shared"].info()["descriptors"]] == ["first, second"]
    store.compact("shared")
    about = store["shared"].info()
    assert (about["segments"], about["descriptors"][0]["who"]) == (1, "first, second")


@pytest.mark.parametrize(
    ("view", "fields", "words"),
    [
        ("Results", {"result": "lost"}, "has no result lost"),
        ("Results", {"model": "svn"}, "Did you mean svm"),
        ("Results", {"label": "brick", "predicted": "gras"}, "Did you mean grass"),
        ("Results", {"tile": 324}, "tiles 0 to 323"),
        ("Features", {"descriptor": "glcm"}, "glcm is not cached"),
        ("Features", {"projection": "PAC"}, "no projection 'PAC'"),
    ],
)
def test_an_address_that_names_what_is_not_there_gets_a_message(evaluated, view, fields, words):
    app = tx.dashboard(evaluated.store)
    app.visit.open(view, **fields)
    shown = soup("".join(pane.object for pane in app.panel.select(Html)))
    assert words in shown.select_one(".error").text


def test_a_result_that_a_job_has_made_joins_the_open_view(copied):
    app = tx.dashboard(copied)
    app.visit.open("Results")
    copied["textures"].evaluate("lbp", model="knn", folds=2)
    app.visit.tell_watchers()
    assert any("lbp with knn" in pane.object for pane in app.panel.select(Html))
    assert app.visit.address.result is None
