"""The dashboard's views without a browser, above all on stores that have little to show."""

import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import panel as pn
import pytest

import texstore as tx
from tests.dashboard.pages import flip_a_bit, soup, tiles_in
from tests.servers import free_port, wait_until_asleep
from texstore.dashboards.access import COOKIE, proof_of
from texstore.dashboards.cards import Html, Picker
from texstore.dashboards.views import VIEWS


def view(app, name=None):
    app.view.value = name or app.view.value
    inner = [picker.content for picker in app.panel.select(Picker)]
    return soup("".join(pane.object for pane in dict.fromkeys([*app.panel.select(Html), *inner])))


def noise(count, side=12):
    return np.random.default_rng(0).integers(0, 255, (count, side, side), np.uint8)


def test_every_view_of_a_sound_store_opens_and_writes_nothing(copied):
    before, app = copied.ls(), tx.dashboard(copied.location)
    for name, part in zip(
        VIEWS, (".chip", ".overview", ".key", ".profiles", ".confusion", ".gallery", ".note"), strict=True
    ):
        assert view(app, name).select(part)
        assert not view(app).select(".error, [onerror]")
    assert copied.ls() == before


def test_an_empty_store_gets_a_message_and_fills_on_refresh(store):
    app = tx.dashboard(store)
    assert all("There is no store at" in view(app, name).text for name in VIEWS)
    store.ingest("noise", noise(5))
    app.refresh()
    assert len(tiles_in(view(app, "Tiles"))) == 5


def test_an_unlabelled_data_set_gets_messages_and_starts_no_extraction(store):
    dataset = store.ingest("noise", noise(5))
    app = tx.dashboard(store)
    assert "(no label)" in view(app, "Tiles").text
    assert "No descriptor is cached" in view(app, "Features").text
    assert "no results yet" in view(app, "Results").text
    assert dataset.info()["descriptors"] == []
    dataset.extract("lbp")
    app.refresh()
    assert "fewer than two" in view(app, "Features").text


def test_partly_cached_features_are_not_completed_by_looking(copied):
    grown = copied.ingest("textures", noise(2, side=32), labels=["brick", "grass"])
    assert "No descriptor is cached for every tile" in view(tx.dashboard(copied), "Features").text
    assert grown.extract("lbp", dry_run=True).to_do == 2


def test_a_result_leads_to_the_tiles_of_its_own_version(copied, evaluated):
    copied["textures"].drop(evaluated.dataset.features()["source"].values[0])
    tiles = tiles_in(view(tx.dashboard(copied), "Results"))
    assert tiles
    for position, pixels in tiles.items():
        np.testing.assert_array_equal(pixels, evaluated.pixels(position))


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("Tiles", "tiles/*/pixels/c.*"),
        ("Results", "tiles/*/pixels/c.*"),
        ("Results", "results/*/*/confusion/c.*"),
        ("Features", "features/{recipe}/*/values/c.*"),
        ("Store", "datasets/*/*.json"),
    ],
)
def test_damage_is_named(copied, name, files):
    chunk = flip_a_bit(copied, files.format(recipe=copied.ls()[0]["descriptors"][0]["recipe"]))
    assert chunk.name in view(tx.dashboard(copied), name).select_one(".error").text


def test_a_misspelt_descriptor_gets_advice(evaluated):
    app = tx.dashboard(evaluated.store)
    view(app, "Run")
    app.panel.select(pn.widgets.TextInput)[0].value = "glmc"
    assert "Did you mean glcm" in view(app).select_one(".error").text


@pytest.mark.slow
@pytest.mark.parametrize("pages", [True, False])
def test_dasks_dashboard_is_linked_when_there_is_one(evaluated, pages):
    from distributed import Client

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": pages},
    }
    with Client(n_workers=1, processes=False, protocol="tcp", **options) as client:
        shown = view(tx.dashboard(evaluated.store), "Run")
        assert "on a Dask cluster" in shown.text
        assert [link["href"] for link in shown.select("a")] == [client.dashboard_link] * pages


@pytest.mark.slow
def test_the_server_says_where_it_is_and_ends_quietly_on_ctrl_c(evaluated):
    port = free_port()
    command = [sys.executable, "-m", "texstore", "dashboard", evaluated.store.location, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            token = re.search(rf"http://127.0.0.1:{port}/\?token=(\w{{48}}) ", server.stderr.readline())[1]
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/", headers={"Cookie": f"{COOKIE}={proof_of(token)}"})
                response = connection.getresponse()
                assert (response.status, b"texstore" in response.read()) == (200, True)
            wait_until_asleep(server.pid)
            server.send_signal(signal.SIGINT)
            assert (server.wait(60), server.stderr.read()) == (130, "")
        finally:
            server.kill()


def test_a_busy_port_says_what_to_do(cli, evaluated):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = cli("dashboard", evaluated.store.location, "--port", taken.getsockname()[1])
    assert ended.status == 1
    assert "--port" in ended.err


def test_a_missing_extra_says_what_to_install(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "panel", None)
    with pytest.raises(tx.TexstoreError, match=r"pip install '\.\[dashboard\]'"):
        tx.dashboard(store)


def test_a_data_set_made_again_is_not_shown_with_its_predecessors_tiles(store):
    store.ingest("d", noise(4))
    app = tx.dashboard(store)
    app.visit.browser(store["d"])
    shutil.rmtree(store.location)
    assert store.ingest("d", noise(4)[:, ::-1]).version == 1
    np.testing.assert_array_equal(list(tiles_in(view(app, "Tiles")).values()), noise(4)[:, ::-1])
