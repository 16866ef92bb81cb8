"""`evaluate` beside scikit-learn on the same features, and the default model beside `svm` and `lda`."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from PIL import Image
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import texstore as tx
from benchmarks.measure import RUNS, Row, photographs, real_tiles, seconds
from texstore.evaluate import MODELS, evaluate
from texstore.evaluate.models import estimators
from texstore.scales import Parts

SPEC = "lzmhpp"
STRIPS = 5


def strips_dataset(folder: Path, tiles: int, size: int = 32) -> tx.Dataset:
    """About that many tiles. Each photograph is a class, cut into strips that share no pixel."""
    strips = {
        folder / "strips" / f"{label:02}" / f"{number}.png": strip
        for label, photograph in enumerate(photographs())
        for number, strip in enumerate(np.array_split(photograph, STRIPS))
    }
    height, width = np.min([strip.shape for strip in strips.values()], axis=0)
    stride = max(
        (
            step
            for step in range(1, size + 1)
            if _count(height, size, step) * _count(width, size, step) * len(strips) >= tiles
        ),
        default=1,
    )
    columns = -(-tiles // (len(strips) * _count(height, size, stride)))
    for path, strip in strips.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(strip[:height, : size + (columns - 1) * stride]).save(path)
    return tx.open(folder / "store").ingest("strips", folder / "strips", tile=size, stride=stride)


def _count(side: int, size: int, stride: int) -> int:
    return (side - size) // stride + 1


def peer(model: str, values: np.ndarray):
    """The same model as scikit-learn users would write it, and the matrix that it takes."""
    if model == "knn":
        return KNeighborsClassifier(1, metric="precomputed"), -additive_chi2_kernel(values)
    own = {"svm": SVC(C=100), "lda": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)}
    estimator = own[model] if model in own else MODELS[model].build(Parts(("histogram",), (512,)), seed=0)
    return make_pipeline(FunctionTransformer(np.sqrt), estimator), values


def race(features, model: str, at_least: float) -> Row:
    """Both sides read the features from the store, use the same folds, and have warm worker processes."""
    ours = partial(evaluate, features, model=model, folds=STRIPS)
    scores = ours()
    folds = PredefinedSplit(scores["tile_fold"].values[0])

    def theirs() -> np.ndarray:
        estimator, matrix = peer(model, features[SPEC].values)
        return cross_val_score(estimator, matrix, scores["truth"].values, cv=folds, n_jobs=2)

    our_time = seconds(ours, RUNS)
    accuracy = theirs().mean()
    their_time = seconds(theirs, RUNS)
    detail = (
        f"{our_time:.2f} s, {scores['accuracy'].item():.1%}; scikit-learn {their_time:.2f} s, {accuracy:.1%}"
    )
    name = f"`{model}`, {features.sizes['tile']:,} tiles, {STRIPS} folds"
    return Row(name, their_time / our_time, "× `cross_val_score`", at_least=at_least, detail=detail)


def kth_dataset(folder: Path, images: Path, tiles: int) -> tx.Dataset:
    """About that many 40 px tiles, from random images of KTH-TIPS."""
    whole = tx.open(folder / "store").ingest("kth", images, tile=40)
    sources, counts = np.unique(whole.tiles()["source"].values, return_counts=True)
    order = np.random.default_rng(0).permutation(len(sources))
    return whole.where(source=sources[order][counts[order].cumsum() <= tiles].tolist())


def gaps_to_svm(dataset: tx.Dataset, title: str) -> Iterator[Row]:
    """`nystrom` was tuned on VisTex and Outex. Its settings must not be chosen by these rows."""
    for spec in ("mrelbp+letrist", SPEC):
        default = dataset.evaluate(spec, folds=STRIPS)
        # A whole kernel matrix takes over a gigabyte, and gives the same machine several times sooner.
        with patch.object(estimators, "_KERNEL_TILES", default.sizes["tile"]):
            svm = dataset.evaluate(spec, model="svm", folds=STRIPS)["accuracy"].item()
        ours = default["accuracy"].item()
        name = (
            f"`{default['model'].item()}` behind `svm`, {default.sizes['tile']:,} tiles of {title}, `{spec}`"
        )
        yield Row(name, 100 * (svm - ours), "points", at_most=0.3, detail=f"{ours:.2%} and {svm:.2%}")


def many_classes(folder: Path, classes: int = 5000) -> Row:
    """Each class is a crop of 64 px, cut into four tiles."""
    labels = [f"crop{number}" for number in range(classes)]
    crops = tx.open(folder / "store").ingest("crops", real_tiles(classes, 64), labels=labels, tile=32)
    features = crops.features(SPEC)
    lda, default = (
        seconds(partial(evaluate, features, model=model, folds=4), RUNS) for model in ("lda", None)
    )
    name = f"The default model, {classes:,} classes of 4 tiles"
    return Row(name, default / lda, "× `lda`'s time", at_most=10, detail=f"{default:.1f} s and {lda:.1f} s")


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        small, large = (
            strips_dataset(Path(scratch, str(tiles)), tiles, size).features(SPEC)
            for tiles, size in ((1500, 64), (100_000, 32))
        )
        for model in ("svm", "liblinear", "mlp", "knn", "lda"):
            yield race(small, model, at_least=1)
        yield race(large, "lda", at_least=3)
        yield many_classes(Path(scratch, "classes"))
        data = os.environ.get("TEXSTORE_TEST_DATA")
        strips = strips_dataset(Path(scratch, "strips"), 15_000)
        yield from gaps_to_svm(strips, "Brodatz" if data else "scikit-image's textures")
        if data:
            kth = kth_dataset(Path(scratch, "kth"), Path(data, "KTH_TIPS"), 15_000)
            yield from gaps_to_svm(kth, "KTH-TIPS")
