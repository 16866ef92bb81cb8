"""The views, in the order of their tabs. Each is a function from a `Visit` to what it shows."""

from collections.abc import Callable

import panel as pn

from texstore.dashboards.views.features import features_view
from texstore.dashboards.views.image.view import image_view
from texstore.dashboards.views.labels import labels_view
from texstore.dashboards.views.results import results_view
from texstore.dashboards.views.run import run_view
from texstore.dashboards.views.store import store_view
from texstore.dashboards.views.tiles import tiles_view
from texstore.dashboards.visit import Visit

VIEWS: dict[str, Callable[[Visit], pn.viewable.Viewable]] = {
    "Store": store_view,
    "Tiles": tiles_view,
    "Image": image_view,
    "Features": features_view,
    "Results": results_view,
    "Labels": labels_view,
    "Run": run_view,
}
FOR_NO_TILES = ("Store", "Results", "Labels")  # the others are built only for a data set that has some
