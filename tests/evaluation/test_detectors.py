"""Models as detectors of defects and of new classes, and their scores by AUROC."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import texstore as tx
from texstore.errors import InputError, UsageError
from texstore.views.codes import hashed

SPEC = "lbp(mapping=u2)"


def odd_frames(side):
    random = np.random.default_rng(0)
    blank = [np.full((side, side), grey) for grey in (0, 128, 255)]
    noise = [random.integers(0, 256, (side, side)), random.normal(128, 5, (side, side))]
    return np.array(blank + noise).astype(np.uint8)


@pytest.fixture
def cloth(store, textures):
    return store.ingest("cloth", textures, tile=48)


@pytest.fixture
def detector(cloth):
    return cloth.where(source="grass/0[0-7].png").train(SPEC)


def test_good_parts_without_labels_make_a_detector_that_one_bad_tile_alarms(store, textures, tmp_path):
    parts = np.stack([Image.open(path) for path in sorted(textures.glob("grass/*"))])
    model = store.ingest("good", parts[:11], tile=48).train(SPEC)
    parts[11, :48, 48:] = np.asarray(Image.open(textures / "brick/00.png"))[:48, :48]
    result = model.predict(parts[[0, 11]])
    assert model.classes == ("good",)
    assert result["image_unknown"].values.tolist() == [False, True]
    assert result["novelty"].argmax("tile") == 5
    assert model.predict(odd_frames(96))["unknown"].all()


def test_the_score_is_that_of_the_images_that_were_not_learnt_from(cloth, detector):
    scores = detector.evaluate_novelty(cloth)
    rest = detector.predict(cloth.where(source=["brick/*", "gravel/*", "grass/0[89].png", "grass/1*"]))
    labels = {
        "tile": rest["known_label"].values,
        "image": [name.split("/")[0] for name in rest["image"].values],
    }
    for per, prefix in {"tile": "", "image": "image_"}.items():
        own, label = scores.sel(per=per), np.asarray(labels[per])
        novelty, unknown = (rest[prefix + name].values for name in ("novelty", "unknown"))
        assert own["auroc"] == pytest.approx(roc_auc_score(label != "grass", novelty))
        gravel = roc_auc_score(label[label != "brick"] == "gravel", novelty[label != "brick"])
        assert own["label_auroc"].sel(label="gravel") == pytest.approx(gravel)
        assert own["false_alarms"] == unknown[label == "grass"].mean()
        assert own["detected"] == unknown[label != "grass"].mean()
    assert scores["good_count"].values.tolist() == [16, 4]
    assert scores["label_count"].values.tolist() == [[48, 48], [12, 12]]
    assert "Left out 8 images" in scores.attrs["notes"][0]


@pytest.mark.slow
def test_copies_other_tilings_and_groups_of_the_training_images_are_left_out(store, textures, tmp_path):
    def ingest(name, groups, **options):
        rows = [f"{path},{path.split('/')[0]},{group}\n" for path, group in groups.items()]
        (tmp_path / f"{name}.csv").write_text("".join(["path,label,group\n", *rows]))
        return store.ingest(name, textures, labels=tmp_path / f"{name}.csv", tile=48, **options)

    model = ingest("known", {"grass/00.png": "part", "grass/01.png": "", "grass/02.png": ""}).train(SPEC)
    Image.open(textures / "grass/01.png").save(textures / "grass/copy.bmp")
    others = {"grass/05.png": "", "brick/05.png": ""}
    copied = ingest("copied", others | {"grass/copy.bmp": "", "brick/00.png": "part"})
    recut = ingest("recut", others | {"grass/02.png": ""}, stride=24)
    for tested in (copied, recut):
        scores = model.evaluate_novelty(tested).sel(per="image")
        assert (scores["good_count"], scores["label_count"].item()) == (1, 1)


@pytest.mark.slow
def test_copies_with_another_stride_and_no_colour_are_left_out_but_not_what_shares_a_caption(store):
    parts = np.random.default_rng(0).integers(0, 256, (8, 48, 48, 3), np.uint8)
    captioned = parts.copy()
    captioned[:, :16, :16] = parts[0, :16, :16]
    for name, images in {"plain": parts, "captioned": captioned}.items():
        options = {"tile": 16, "channel_axis": -1}
        model = store.ingest(name, images[:4], channels="colour", **options).train(SPEC)
        labels = ["good"] * 6 + ["bad"] * 2
        tested = store.ingest(f"{name}-recut", images, labels=labels, stride=8, channels="grey", **options)
        scores = model.evaluate_novelty(tested)
        assert scores["good_count"].sel(per="image") == 2
        assert "Left out 4 images" in scores.attrs["notes"][0]


def grain(count, size=1, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(count, 128, 128)), (0, size, size))
    return np.clip(128 + 150 * size * noise, 0, 255).astype(np.uint8)


DISC = np.hypot(*(np.indices((128, 128)) - 64)) < 56


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "finds_it_at_the_edge"), [("lbp", True), ("intensity", False)])
def test_masks_raise_no_alarms_and_hide_no_defect(store, spec, finds_it_at_the_edge):
    model, parts = store.ingest("good", grain(40), tile=32).train(spec), grain(42, seed=1)
    parts[0, 32:64, 32:64] = parts[1, :32, 32:64] = grain(1, size=3)[0, :32, :32] // 2
    result = model.predict(parts, masks=DISC)
    assert result["image_unknown"][2:].mean() <= 0.15
    assert result["image_unknown"].values[:2].tolist() == [True, finds_it_at_the_edge]
    assert result["unknown"][16 + 1]
    at_the_edge = int((result["label"] != "").sum()) - 42 * 4
    assert f"as at a mask's edge: {at_the_edge}." in " ".join(result.attrs["notes"])
    tested = store.ingest("new", parts, masks=DISC, tile=32, labels=["bad"] * 2 + ["good"] * 40)
    np.testing.assert_allclose(model.predict(tested)["image_novelty"], result["image_novelty"], rtol=1e-3)
    assert model.evaluate_novelty(tested)["false_alarms"][1] == result["image_unknown"][2:].mean()


def test_partial_training_tiles_do_not_blunt_a_detector(store):
    whole, masked = (
        store.ingest(name, grain(30), tile=32, masks=mask).train("lbp")
        for name, mask in {"whole": None, "masked": np.hypot(*np.indices((128, 128))) > 35}.items()
    )
    limits = [each._labeller.novelty.thresholds.for_images(16) for each in (whole, masked)]
    assert limits[1] < 1.2 * limits[0]
    assert masked.predict(odd_frames(128), masks=DISC)["image_unknown"].all()


def test_an_image_with_one_bad_tile_is_not_good(cloth, detector, tmp_path):
    (tmp_path / "tiles.csv").write_text("source,y,x,label\ngrass/11.png,0,48,stain\n")
    scores = detector.evaluate_novelty(cloth.relabel(tmp_path / "tiles.csv"), good=["grass", "gravel"])
    assert scores["good_count"].values.tolist() == [63, 15]
    assert scores["label_count"].sel(label="stain").values.tolist() == [1, 1]


def test_what_cannot_be_scored_is_refused(store, cloth, detector, textures):
    with pytest.raises(InputError, match=r"no tile that is good \(grass\).*Left out 12 images"):
        cloth.where(label="grass").train(SPEC).evaluate_novelty(cloth)
    with pytest.raises(InputError, match="no tile that is not good"):
        detector.evaluate_novelty(cloth.where(label="grass"))
    with pytest.raises(UsageError, match="Say with `good=`"):
        detector.evaluate_novelty(cloth.where(label=["brick", "gravel"]))
    with pytest.raises(UsageError, match="Did you mean grass"):
        detector.evaluate_novelty(cloth, good="gras")
    with pytest.raises(InputError, match="has no labels"):
        detector.evaluate_novelty(store.ingest("bare", odd_frames(48), tile=48))
    with pytest.raises(UsageError, match="Ingest the images"):
        detector.evaluate_novelty(textures)


def test_a_saved_detector_is_scored_on_the_command_line(cloth, detector, cli, tmp_path):
    detector.save(tmp_path / "grass.model")
    arguments = ("evaluate-novelty", tmp_path / "grass.model", tmp_path / "team.tex", "cloth")
    shown = cli(*arguments, "--good", "grass", "--json").json
    assert [shown[per]["auroc"] for per in ("tile", "image")] == [
        *detector.evaluate_novelty(cloth)["auroc"].values
    ]
    assert shown["image"]["labels"]["brick"] == {"auroc": 1, "detected": 1, "count": 12}
    printed = cli(*arguments)
    assert "AUROC" in printed.out
    assert "Left out 8 images" in printed.err


@pytest.mark.slow
def test_a_cluster_gives_the_same_detector(cloth, detector, request):
    expected = detector.evaluate_novelty(cloth)
    request.getfixturevalue("client")
    assert cloth.where(source="grass/0[0-7].png").train(SPEC).evaluate_novelty(cloth).identical(expected)


@pytest.mark.slow
def test_each_class_of_kth_tips_is_unknown_to_a_model_of_the_others(test_data, tmp_path):
    kth, spec = tx.open(tmp_path / "kth.tex").ingest("kth", test_data / "KTH_TIPS"), "mrelbp+letrist"
    folds = kth.evaluate(spec, folds=5)
    source, fold, truth = folds["source"].values, folds["tile_fold"].values[0], folds["truth"].values
    scores = []
    for new in range(10):
        model = kth.where(source=list(source[(truth != new) & (fold != new % 5)])).train(spec)
        scores.append(model.evaluate_novelty(kth).sel(per="image"))
        assert model.predict(odd_frames(200))["unknown"].all()
    auroc, false_alarms, detected = (
        np.array([own[name].item() for own in scores]) for name in ("auroc", "false_alarms", "detected")
    )
    assert auroc.mean() >= 0.96, auroc
    assert 0.025 <= false_alarms.mean() <= 0.075, false_alarms
    assert detected.mean() > 0.5, detected


def test_fingerprints_keep_their_values_since_model_files_hold_them():
    assert hashed(["part"]).tolist() == [15227416281862323547]
