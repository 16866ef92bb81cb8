"""A descriptor's features: a projection, the profile of each class, and the tiles most like a chosen one."""

import asyncio
from collections.abc import Sequence

import numpy as np
import panel as pn
import xarray as xr
from markupsafe import Markup

from texstore.report import Sample, TileBrowser
from texstore.report.features import profiles_chart, tile_features
from texstore.report.markup import note, render
from texstore.report.sampling import PROJECTIONS

from .cards import Html, card, column, failure, heading, pickable, row, select
from .inspector import Gallery, Inspector
from .scatter import Scatter

_SIMILAR, _SELECTED_A_PAGE = 11, 20


class FeaturesView:
    def __init__(self, browser: TileBrowser, cached: Sequence[str]) -> None:
        self._dataset, self._browser = browser.dataset, browser
        self._sample: Sample | None = None
        self._position = 0
        self._spec, self._method = (
            select(list(cached), self._load, 150),
            select(list(PROJECTIONS), self._load, 84),
        )
        self._scatter, self._note, self._profiles = (
            Scatter(self._selected),
            Html(css_classes=["sample"]),
            Html(),
        )
        self._gallery = Gallery(browser, _SELECTED_A_PAGE, self._inspect)
        self._inspector = Inspector(browser, cached, fixed=True)
        self._similar_title, self._similar = Html(), Html(css_classes=["similar"])
        self._search_all = pn.widgets.Button(
            name=f"Search all {len(self._dataset):,} tiles", margin=0, align="center"
        )
        self._search_all.on_click(self._search_everywhere)
        self.layout = self._arrange()
        self._load()

    def _arrange(self) -> pn.Row:
        labels = list(self._browser.counts)
        legend = pickable(
            Html(render("legend", labels=labels)),
            lambda pick: self._scatter.select(self._browser.positions(labels[int(pick)])),
        )
        self._projection = card(
            "Projection", self._scatter.layout, legend, self._note, controls=[self._spec, self._method]
        )
        similar = pickable(self._similar, lambda pick: self._inspect(int(pick)))
        self._similar_card = card(self._similar_title, similar, controls=[self._search_all], visible=False)
        cards = (
            row(self._projection, self._gallery.layout),
            self._similar_card,
            card("Class profiles", self._profiles),
        )
        return row(column(*cards), self._inspector.layout)

    def _load(self) -> None:
        self._inspector.spec.value = self._spec.value
        self._similar_card.visible = False
        with self._projection.param.update(loading=True):
            self._note.show(self._project)
        self._selected(np.empty(0, int))

    def _project(self) -> Markup:
        self._sample, self._scatter.layout.visible = None, False
        self._profiles.put(Markup())
        self._sample = sample = Sample.of(self._browser, self._spec.value)
        self._scatter.show(sample.project(self._method.value), sample.labels)
        self._scatter.layout.visible = True
        few = note("Profiles compare classes, and these tiles have fewer than two.", "empty")
        self._profiles.put(profiles_chart(sample) if len(sample.labels.unique()) > 1 else few)
        return note(sample.note)

    def _selected(self, positions: np.ndarray) -> None:
        if not len(positions):
            self._gallery.clear(
                "Selected", note("Draw around some points, or click one or a class.", "empty")
            )
            return
        self._gallery.show("Selected", positions)
        if len(positions) == 1:
            self._inspect(int(positions[0]))

    def _inspect(self, position: int) -> None:
        self._position = position
        self._inspector.show(position)
        if sample := self._sample:
            self._search_all.visible, self._similar_card.visible = not sample.is_whole, True
            self._name_search("" if sample.is_whole else f"among the sample of {len(sample.positions):,}")
            self._similar.show(lambda: self._hits(sample.nearest(self._query(), _SIMILAR + 1)))

    def _query(self) -> np.ndarray:
        return tile_features(self._dataset.read([self._position])[0], self._spec.value)

    async def _search_everywhere(self, event: object) -> None:
        """It scans every block on the workers, so it runs only when asked to."""
        asked = self._position, self._spec.value
        with self._similar_card.param.update(loading=True):
            try:
                found = self._hits(await asyncio.to_thread(self._dataset.similar, *asked, _SIMILAR + 1))
            except Exception as error:
                found = failure(error)
        if asked == (self._position, self._spec.value):
            self._name_search(f"among all {len(self._dataset):,}")
            self._similar.put(found)

    def _name_search(self, where: str) -> None:
        self._similar_title.put(heading(f"Most like tile {self._position}", where))

    def _hits(self, hits: xr.Dataset) -> Markup:
        positions, distances = hits["index"].values, hits["distance"].values
        others = np.flatnonzero(positions != self._position)[:_SIMILAR]
        labels = self._browser.labels[positions]
        return self._browser.gallery(positions[others], [f"{distances[n]:.2f} {labels[n]}" for n in others])
