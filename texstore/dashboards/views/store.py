"""What a store holds, and who made it."""

import panel as pn

from texstore.dashboards.cards import Html, card, cards, column, heading, pickable
from texstore.dashboards.visit import Visit
from texstore.report.markup import render


def store_view(visit: Visit) -> pn.Column:
    store, chosen = visit.store, visit.address.dataset
    listing = store.ls() if any(store) else []  # a store that no ingest has made yet cannot be listed
    datasets = Html(render("datasets", listing=listing, chosen=chosen))
    view = column(
        card(
            Html(heading("Data sets", store.location)),
            pickable(datasets, lambda name: visit.open("Store", dataset=name, version=None)),
        )
    )
    for info in listing:
        if info["name"] == chosen:
            cached, versions = (Html(render(name, info=info)) for name in ("cached", "versions"))
            view.append(
                cards(
                    card("Cached descriptors", cached, min_width=600), card("Versions", versions, width=500)
                )
            )
    return view
