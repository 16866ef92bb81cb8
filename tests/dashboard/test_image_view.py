"""The Image view without a browser, which these tests stand in for."""

import asyncio

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("panel", reason="needs the dashboard extra")

import panel as pn

import texstore as tx
from tests.dashboard.pages import MARKUP, decoded, soup
from texstore.dashboards.address import Address
from texstore.dashboards.cards import Html
from texstore.dashboards.views.image import modelling, painter
from texstore.dashboards.views.image.viewport import Viewport
from texstore.report import TileBrowser
from texstore.report.profiles import tile_details
from texstore.storage import chunks


def opened(store, dataset, **fields):
    app = tx.dashboard(store)
    app.visit.move(Address("Image", dataset, **fields))
    return app


def shown(app):
    return soup("".join(pane.object for pane in app.panel.select(Html)))


def painted(viewport, act):
    """The last picture of the pixels that an action leads to."""

    async def run():
        act()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(run())
    return decoded(viewport.pixels["url"])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tile": 999}, "has tiles 0 to 323"),
        ({"colour": "lable"}, "Did you mean label?"),
        ({"colour": "feature", "descriptor": "glcm"}, "glcm is not cached"),
        ({"colour": "feature", "feature": "none"}, "has no feature 'none'"),
        ({"colour": "prediction", "result": "gone"}, "has no result gone"),
        ({"colour": "prediction", "model": "knn"}, "has no model 'knn'"),
        ({"colour": "novelty", "trained": "moss"}, "moss"),
        ({"colour": "novelty", "descriptor": "deep(model=other)"}, "is not on offer"),
        ({"colour": "novelty", "file": "no.model", "sight": "0,0,0,x", "bands": "9"}, "Press Label"),
    ],
)
def test_an_odd_address_gets_a_message_and_starts_nothing(evaluated, fields, words):
    app = opened(evaluated.store, "textures", **fields)
    (message,) = shown(app).select(".error, .warning")
    assert words in message.text
    assert "unexpectedly" not in message.text
    assert app.visit.jobs.all == []


def test_a_tile_of_an_older_selection_leads_to_the_same_tile(copied):
    selected = copied["textures"].where(label="grass", x=32)
    copied["textures"].drop("brick/00.png")
    app, place = opened(copied, "textures"), selected.features().isel(tile=7)
    app.visit.locate(app.visit.browser(selected), 7)
    assert (app.visit.address.image, app.visit.address.version) == (place["source"].item(), 1)
    assert app.panel.select(Viewport)[0].mark == [place["y"].item(), 32, 32, 32]


def test_a_look_reads_only_so_much_until_the_rest_is_asked_for(store, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1024)
    monkeypatch.setattr(painter, "MOST_BYTES", 2048)
    scene = np.random.default_rng(1).integers(0, 256, (64, 96), np.uint8)
    store.ingest("scene", scene, tile=16)
    app = opened(store, "scene")
    (viewport,) = app.panel.select(Viewport)
    (rest,) = (each for each in app.panel.select(pn.widgets.Button) if each.label == "Read the rest")
    look = {"image": viewport.aim["image"], "box": [0, 0, 64, 96], "scale": 1, "by_user": False, "count": 1}
    part = painted(viewport, lambda: viewport.param.update(looked=look))
    assert ((part[..., 3] == 255).sum(), rest.visible) == (2048, True)
    whole = painted(viewport, lambda: rest.param.trigger("clicks"))
    np.testing.assert_array_equal(whole[..., 0], scene)
    assert not rest.visible


def labelled_by(visit, source):
    modelling.ask(visit, source)
    job = visit.jobs.all[-1]
    assert job.ended.wait(120)
    assert job.error is None
    job.started = 0  # or asking again at once would be taken for a double click
    return modelling.answers_of(visit, source).names[:-1]


def test_a_model_file_that_is_saved_again_loses_its_answers(copied, location):
    dataset, source = copied["textures"], modelling.Saved(f"{location}.model")
    visit = opened(copied, "textures").visit
    for label in ("brick", "grass"):
        dataset.where(label=label).train("lbp(mapping=riu2)").save(source.path)
        assert modelling.answers_of(visit, source) is None
        assert labelled_by(visit, source) == [label]


def test_a_trained_model_loses_its_answers_when_its_spec_means_other_features(copied):
    dataset, visit = copied["textures"], opened(copied, "textures").visit
    source = modelling.Trained(dataset, "cnn", "brick")
    for seed in (0, 1):
        dataset.add_features("cnn", np.random.default_rng(seed).random((len(dataset), 3)))
        assert modelling.answers_of(visit, source) is None
        assert labelled_by(visit, source) == ["brick"]
        dataset.remove_features("cnn")


def test_prediction_starts_with_a_result_that_tested_the_image(copied):
    copied["textures"].where(label=["brick", MARKUP]).evaluate("lbp(mapping=riu2)", model="lda", folds=2)
    for image, place in [("brick/01.png", "2."), ("grass/01.png", "1.")]:
        app = opened(copied, "textures", image=image, colour="prediction")
        (menu,) = (each for each in app.panel.select(pn.widgets.Select) if each.label == "From")
        assert menu.value.startswith(place)
        assert "(not tested)" not in shown(app).text


def test_what_another_data_set_does_not_fill_in_is_plain_ground(store, tmp_path):
    scene = np.random.default_rng(1).integers(0, 256, (40, 40), np.uint8)
    Image.fromarray(scene).save(path := tmp_path / "scene.png")
    Image.fromarray((np.indices((40, 40))[0] >= 32).astype(np.uint8)).save(tmp_path / "classes.png")
    store.ingest("part", path, tile=8, annotations=tmp_path / "classes.png")
    store.ingest("whole", path, tile=16)
    app = opened(store, "part")
    assert "from data set whole" in shown(app).text
    assert app.panel.select(Viewport)[0].aim["ground"] != "transparent"


def test_the_tile_card_has_the_stored_names_and_values(store, tmp_path):
    (folder := tmp_path / "wells").mkdir()
    for band in (2, 5):
        pixels = np.random.default_rng(band).integers(0, 40 * band, (16, 16), np.uint8)
        Image.fromarray(pixels).save(folder / f"a-ch{band}.png")
    dataset = store.ingest("wells", folder, bands=r"-ch\d")
    stored = dataset.features("intensity")["intensity"][0].to_series()
    rows = soup(tile_details(TileBrowser(dataset), 0, "intensity")).select("tr")
    listed = dict([cell.text for cell in row.select("th, td")] for row in rows)
    assert "ch5_mean" in stored
    assert [float(listed[name].replace(",", "")) for name in stored.index] == pytest.approx(
        stored.tolist(), rel=1e-3
    )
