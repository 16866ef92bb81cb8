import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from tests.evaluation.made_up import blobs, clouds, dataset, predict, with_features
from texstore.errors import UsageError
from texstore.evaluate import MODELS, prediction_table


@pytest.fixture
def new():
    """Tiles like those of `blobs`: image b is mostly class2, a is class0, and c cannot be described."""
    values = clouds(["class1", "class2", "class2", "class0", "class0", "class0"], noise=0.1, seed=5)
    values[4:] = np.nan
    tiles = dataset([""] * 6, source=list("bbbaac"), content=[1, 1, 1, 0, 0, 2], x=[0, 32, 64, 0, 32, 0])
    return with_features(tiles, "stats", values, chunk=4)


@pytest.mark.parametrize("model", [None, *MODELS, RidgeClassifier()], ids=str)
def test_tiles_and_images_get_labels_and_scores(model, new):
    prediction = predict(blobs(noise=0.1), new, model=model, false_alarms=0.05)
    assert prediction["label"].values.tolist() == ["class1", "class2", "class2", "class0", "", ""]
    assert prediction["image_label"].to_series().to_dict() == {"a": "class0", "b": "class2", "c": ""}
    np.testing.assert_allclose(prediction["scores"].sum("class"), [1, 1, 1, 1, 0, 0], rtol=1e-5)
    assert (prediction["score"][:4] > 0.8).all()
    np.testing.assert_allclose(prediction["image_score"], [prediction["score"][3], 2 / 3, np.nan], atol=0.1)
    assert prediction["unknown"][4:].all()
    assert prediction["image_unknown"].sel(image="c")
    assert "2 new tiles" in " ".join(prediction.attrs["notes"])


def test_tables(new):
    prediction = predict(blobs(noise=0.1), new)
    tiles, images = prediction_table(prediction), prediction_table(prediction, per="image")
    assert " ".join(tiles).startswith("source y x label score image_label image_score score_class0")
    assert tiles.loc[3, ["source", "x", "label"]].tolist() == ["b", 32, "class2"]
    assert tiles.loc[2, ["label", "image_label"]].tolist() == ["class1", "class2"]
    assert tiles.loc[3, "score"] == tiles.loc[3, "score_class2"]
    assert images[["source", "label", "tiles"]].values.tolist()[:2] == [
        ["a", "class0", 1],
        ["b", "class2", 3],
    ]
    with pytest.raises(UsageError, match="tile or image"):
        prediction_table(prediction, per="file")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["svm", "lda"])
def test_a_cluster_predicts_the_same(model, new, request):
    here = predict(blobs(), new, model=model)
    request.getfixturevalue("client")
    assert predict(blobs(), new, model=model).identical(here)


def test_what_is_refused(new):
    with pytest.raises(UsageError, match="one model"):
        predict(blobs(), new, model=["svm", "lda"])
