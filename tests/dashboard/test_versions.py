"""What an address and a result show once the data set has moved on."""

import numpy as np
import panel as pn
import pytest
from PIL import Image

from tests.dashboard.pages import soup
from texstore.dashboards.address import Address
from texstore.dashboards.app import Dashboard
from texstore.dashboards.cards import Html
from texstore.ingest.edits.choices import position_in


def shown(app):
    return soup("".join(pane.object for pane in app.panel.select(Html)))


def places(dataset):
    return list(dataset.to_dataframe()[["source", "y", "x"]].itertuples(index=False))


def test_a_tile_is_found_in_later_and_earlier_versions(copied):
    first = copied["textures"]
    later = first.drop(tiles=[0, 1, 22]).relabel("moss", tiles=[20])
    for seen, other in ((first, later), (later, first)):
        before, after = places(seen), places(other)
        for tile in (1, 20, 22, 23, 26, 320):
            expected = after.index(before[tile]) if before[tile] in after else None
            assert position_in(other._index, seen._index, tile) == expected


def test_a_tile_with_other_pixels_is_not_the_same(store, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    first = store.ingest("d", path, tile=8)
    pixels[:8, :8] = 0
    Image.fromarray(pixels).save(path)
    later = store.ingest("d", path, tile=8)
    assert [position_in(later._index, first._index, tile) for tile in (0, 3)] == [None, 3]


@pytest.mark.slow
@pytest.mark.parametrize("view", ["Tiles", "Image"])
def test_refresh_back_and_a_sent_address_keep_the_tile(copied, view):
    app = Dashboard(copied, Address(view, tile=30))
    sent, place = Address.parse(app.visit.address.query), places(copied["textures"])[30]
    copied["textures"].drop(tiles=[0, 1, 2])
    app.refresh()
    assert (app.visit.address.tile, app.visit.address.tile_version) == (27, 2)
    assert places(app.visit.dataset)[27] == place
    app.visit.go(tile=5)
    app.visit.move(sent, is_step=False)
    assert app.visit.address.tile == Dashboard(copied, sent).visit.address.tile == 27
    copied["textures"].drop(tiles=[27])
    app.refresh()
    assert (app.visit.address.tile, app.visit.address.tile_version) == (None, None)


def test_a_result_keeps_its_own_tiles_and_says_so(copied):
    app = Dashboard(copied, Address("Results", tile=30))
    assert "which was scored" not in shown(app).text
    copied["textures"].drop(tiles=[0])
    app.refresh()
    assert app.visit.address.tile == 30
    assert "labels of version 1, which was scored" in shown(app).text


def test_a_removed_version_is_explained_and_offers_nothing(copied):
    copied.remove("textures", before=copied["textures"].drop(tiles=[0]).version)
    app = Dashboard(copied, Address("Tiles", tile=30, tile_version=1))
    assert app.visit.address.tile is None
    for view in ("Labels", "Results"):
        app.visit.open(view)
        assert "which this result scored, has been removed" in shown(app).select_one(".error").text
    rows = [row for row in app.panel.select(pn.layout.ListLike) if row.visible]
    assert "Train a model" not in [getattr(part, "label", None) for row in rows for part in row]
