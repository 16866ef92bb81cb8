import json
import subprocess
import sys
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC

from tests.evaluation.made_up import blobs, classes, clouds, dataset, histograms, predict, with_features
from texstore.errors import UsageError
from texstore.evaluate import MODELS, evaluate, ranking
from texstore.evaluate.fits import stream
from texstore.evaluate.models import catalogue, estimators, nystrom
from texstore.evaluate.models.sums import Sums
from texstore.evaluate.scores import _WORTH_PROCESSES

UNEVEN = np.repeat(["a", "b", "c", "d"], [60, 40, 30, 20])


def uneven(kind):
    values = clouds(UNEVEN, noise=1.5) if kind == "statistics" else histograms(UNEVEN, pixels=15) + 1e-3
    values *= np.random.default_rng(0).uniform(0.99, 1.01, values.shape)  # no two distances tie
    return with_features(dataset(UNEVEN), "d", values, [kind])


def joined(labels):
    values = np.hstack([histograms(labels), clouds(labels)])
    return with_features(dataset(labels), "d", values, ["histogram", "statistics"], [16, 6])


def by_scikit_learn(features, scores, estimator, method="predict"):
    """Out-of-fold answers on the same folds, with the scaling spelt out."""
    scaler = (
        StandardScaler() if features["d"].attrs["kinds"] == ["statistics"] else FunctionTransformer(np.sqrt)
    )
    folds = PredefinedSplit(scores["tile_fold"].values.ravel())
    values, truth = features["d"].values.astype(float), scores["truth"].values
    return cross_val_predict(make_pipeline(scaler, estimator), values, truth, cv=folds, method=method)


def chi_square(roots, others):
    return ((roots**2 - others**2) ** 2 / (roots**2 + others**2)).sum()


@pytest.mark.parametrize(
    ("model", "kind", "reference"),
    [
        ("lda", "statistics", LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)),
        ("lda", "histogram", LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)),
        ("liblinear", "histogram", LinearSVC(C=100, dual=False)),
        ("liblinear", "statistics", LinearSVC(C=10, dual=False)),
        ("knn", "statistics", KNeighborsClassifier(1)),
        ("knn", "histogram", KNeighborsClassifier(1, metric=chi_square, algorithm="brute")),
    ],
)
def test_predictions_equal_scikit_learns(model, kind, reference):
    features = uneven(kind)
    scores = evaluate(features, model=model, folds=4)
    assert 0.5 < scores["accuracy"] < 0.95
    np.testing.assert_array_equal(
        scores["prediction"].squeeze(), by_scikit_learn(features, scores, reference)
    )


@pytest.mark.parametrize("kernel_tiles", [0, 1000])
@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("kind", ["statistics", "histogram"])
def test_svm_votes_as_scikit_learn_does(kind, count, kernel_tiles, monkeypatch):
    monkeypatch.setattr(estimators, "_KERNEL_TILES", kernel_tiles)
    features = uneven(kind).isel(tile=slice(100 if count == 2 else None))
    scores = evaluate(features, model="svm", folds=4)
    ours, votes = (
        scores["prediction"].values.ravel(),
        by_scikit_learn(features, scores, SVC(C=100), "decision_function"),
    )
    if count == 2:
        np.testing.assert_array_equal(ours, votes > 0)
    else:
        np.testing.assert_array_equal(votes.round()[np.arange(len(ours)), ours], votes.round().max(axis=1))


def test_streamed_lda_scales_joined_parts_as_in_memory_models_do(monkeypatch):
    monkeypatch.setattr(stream, "_ROUND_BYTES", 2 * Sums.bytes_for(4, 22))  # two folds a round
    monkeypatch.setattr(stream, "_STEP_TILES", 20)
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
    ours, theirs = evaluate(joined(UNEVEN), model=["lda", reference], folds=5)["prediction"][0]
    np.testing.assert_array_equal(ours, theirs)


def test_measures_equal_scikit_learns():
    features, model = uneven("statistics"), LogisticRegression()
    scores = evaluate(features, model=model, folds=4).squeeze()
    truth, predicted, fold = (scores[name].values for name in ("truth", "prediction", "tile_fold"))
    margins = by_scikit_learn(features, scores, model, "decision_function")
    per_fold = [(truth == predicted)[fold == number].mean() for number in range(4)]
    precision, recall, f1, support = metrics.precision_recall_fscore_support(truth, predicted, average=None)
    expected = {
        "fold_accuracy": per_fold,
        "accuracy": metrics.accuracy_score(truth, predicted),
        "std": np.std(per_fold),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "support": support,
        "confusion": metrics.confusion_matrix(truth, predicted),
        "cmc": [*(metrics.top_k_accuracy_score(truth, margins, k=k) for k in (1, 2, 3)), 1],
        "baseline": evaluate(features, model=DummyClassifier(), folds=4)["accuracy"].item(),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(scores[name], value, err_msg=name)


def test_the_result_is_plain_data_and_ranks_best_first():
    features = with_features(blobs(), "noise", np.random.default_rng(0).random((120, 3)))
    scores = evaluate(features[["noise", "stats"]], model=[SVC(), SVC(), "lda"], folds=3)
    assert scores["model"].values.tolist() == ["SVC()", "SVC() #2", "lda"]
    assert {variable.dtype.kind for variable in scores.variables.values()} <= set("ifU")
    assert json.loads(json.dumps(scores.attrs)) == scores.attrs
    rows = json.loads(json.dumps(ranking(scores), allow_nan=False))
    assert [row["descriptor"] for row in rows] == ["stats"] * 3 + ["noise"] * 3
    assert rows[0]["accuracy"] == scores["accuracy"].max()
    assert rows[0]["std"] == scores["std"].sel(descriptor="stats", model=rows[0]["model"])


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_a_test_tile_changes_no_other_prediction_of_its_fold(model, monkeypatch):
    monkeypatch.setattr(stream, "POOL", 10)  # so that one round serves several folds
    features = joined(classes(3, 20))
    before = evaluate(features, model=model, folds=3).squeeze()
    fold = before["tile_fold"].values
    for number in (0, 2):
        outliers = (fold == number) & (np.arange(len(fold)) % 2 == 0)
        values = features["d"].values * np.where(outliers[:, None], np.arange(22) ** 3, 1)
        spoilt = features.assign(d=features["d"].copy(data=values.astype(np.float32)))
        after = evaluate(spoilt, model=model, folds=3).squeeze()
        others = (fold == number) & ~outliers
        np.testing.assert_array_equal(after["prediction"][others], before["prediction"][others])


def test_nystrom_separates_rings_that_lda_cannot(monkeypatch):
    monkeypatch.setattr(nystrom, "LANDMARKS", 60)
    monkeypatch.setattr(stream, "POOL", 240)
    random, labels = np.random.default_rng(0), classes(3, 200)
    points = np.exp(2j * np.pi * random.random(600)) * (
        np.repeat([1, 2, 3], 200) + random.normal(0, 0.2, 600)
    )
    features = with_features(dataset(labels), "d", np.c_[points.real, points.imag])
    lda, svm, kernel = evaluate(features, model=["lda", "svm", "nystrom"], folds=5)["accuracy"].values[0]
    assert lda < 0.5
    assert kernel > svm - 0.01 > 0.95


@pytest.mark.parametrize("model", MODELS)
def test_constant_features_are_harmless(model):
    labels = classes(2, 6)
    features = with_features(dataset(labels), "flat", np.full((12, 3), 0.1))
    features = with_features(features, "exact", np.c_[labels == "class0", np.full(12, 1e7)])
    assert evaluate(features, model=model, folds=2)["accuracy"].values.ravel().tolist() == [0.5, 1]


def test_a_fit_that_stops_early_is_noted_and_does_not_warn():
    scores = evaluate(blobs(), model=LogisticRegression(max_iter=1), folds=4)
    assert scores.attrs["notes"] == [
        "LogisticRegression(max_iter=1) stopped at its iteration limit on stats."
    ]


def test_the_default_model_suits_the_size(monkeypatch):
    monkeypatch.setattr(catalogue, "SVM_BY_DEFAULT", 50)
    assert evaluate(blobs(2, 50), folds=2)["model"].item() == "svm"
    assert evaluate(blobs(2, 51), folds=2)["model"].item() == "nystrom"


def test_the_default_model_suits_the_number_of_classes(monkeypatch):
    monkeypatch.setattr(catalogue, "SVM_CLASSES_BY_DEFAULT", 5)
    for count, name in ((5, "svm"), (6, "nystrom")):
        features = blobs(count, 4)
        assert evaluate(features, folds=2)["model"].item() == name
        assert predict(features, features).attrs["model"] == name


def test_a_model_that_cannot_finish_is_refused(monkeypatch):
    labels = classes(2, 60_000)
    features = with_features(dataset(labels), "d", np.zeros((len(labels), 1)), chunk=60_000)
    with pytest.raises(UsageError, match=r"svm .* limited to 100,000.*nystrom"):
        evaluate(features, model="svm")
    assert evaluate(features, model="svm", train=5)["support"].sum() == 119_990
    monkeypatch.setattr(catalogue, "_memory_per_task", lambda: 1000)
    monkeypatch.setattr(catalogue, "_SURELY_FITS", 0)
    with pytest.raises(UsageError, match=r"mlp needs about .*nystrom"):
        evaluate(blobs(), model="mlp")


def test_streamed_models_never_hold_all_the_blocks():
    features, alive, most = blobs(4, 500), [], []

    def read(block):
        block = block.copy()
        alive.append(weakref.ref(block))
        most.append(sum(reference() is not None for reference in alive))
        return block

    watched = da.map_blocks(read, features["stats"].data, meta=np.empty((0, 0), np.float32))
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        patch.setattr("texstore.evaluate.batches._BATCH_TILES", 100)
        evaluate(features.assign(stats=features["stats"].copy(data=watched)), model="lda", folds=2)
    assert max(most) <= 4 < watched.npartitions


@pytest.mark.slow
def test_threads_and_cluster_give_the_same_scores(request):
    features = joined(classes(3, 30))
    chosen = [*MODELS, LinearSVC(dual=True, max_iter=20), RandomForestClassifier(3)]
    on_threads = evaluate(features, model=chosen, folds=2, seed=3)
    request.getfixturevalue("client")
    assert evaluate(features, model=chosen, folds=2, seed=3).identical(on_threads)


def test_liblinears_shared_generator_does_not_spoil_threads():
    labels = classes(8, 100)
    features = with_features(dataset(labels), "d", clouds(labels, length=40, noise=4), chunk=800)
    options = {"model": [LinearSVC(dual=True, max_iter=15), "liblinear"], "folds": 4}
    with dask.config.set(scheduler="sync"):
        in_turn = evaluate(features, **options)
    with dask.config.set(num_workers=4):
        assert evaluate(features, **options).identical(in_turn)


@pytest.mark.slow
def test_local_processes_need_no_main_guard_and_give_the_same_scores(tmp_path, pytestconfig):
    script = tmp_path / "unguarded.py"
    script.write_text(
        f"import sys; sys.path.insert(0, {str(pytestconfig.rootpath)!r})\n"
        "from tests.evaluation.made_up import blobs\n"
        "from texstore.evaluate import evaluate, scores\n"
        "scores._WORTH_PROCESSES = 0\n"
        "print(evaluate(blobs(), model='mlp', folds=2)['prediction'].values.tolist())\n"
        "import joblib\n"
        "assert joblib.Parallel(2)([joblib.delayed(abs)(-1)]) == [1]\n"
    )
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert _WORTH_PROCESSES > 10_000
    assert json.loads(run.stdout) == evaluate(blobs(), model="mlp", folds=2)["prediction"].values.tolist()
    assert not run.stderr


@pytest.mark.slow
def test_local_processes_recover_from_a_failed_fit(monkeypatch):
    monkeypatch.setattr("texstore.evaluate.scores._WORTH_PROCESSES", 0)
    with pytest.raises(ValueError, match="'C' parameter"):
        evaluate(blobs(), model=SVC(C=-1), folds=2)
    assert evaluate(blobs(noise=0.1), model=SVC(), folds=2)["accuracy"] == 1
