"""A descriptor's features: a projection, the profile of each class, and the tiles most like a chosen one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import panel as pn
import xarray as xr
from markupsafe import Markup

from texstore.dashboards.background import finished
from texstore.dashboards.cached import tagged_specs
from texstore.dashboards.cards import (
    Html,
    card,
    cards,
    column,
    failure,
    heading,
    message,
    pickable,
    select,
)
from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.gallery import Gallery
from texstore.dashboards.widgets.inspector import Inspector
from texstore.dashboards.widgets.labelling import allow_labelling
from texstore.dashboards.widgets.scatter import Scatter
from texstore.errors import UsageError
from texstore.report import Sample, TileBrowser
from texstore.report.markup import NO_LABEL, isolated, note, render
from texstore.report.profiles import profiles_chart
from texstore.report.sample import PROJECTIONS

_SIMILAR, _SELECTED_A_PAGE = 12, 20
_NO_TILES = np.empty(0, int)


def features_view(visit: Visit) -> pn.viewable.Viewable:
    if not (specs := tagged_specs(visit.dataset)):
        advice = f"No descriptor is cached for every tile of {visit.dataset.name}. Extract one under Run."
        return message(note(advice, "empty"))
    return FeaturesView(visit, specs).panel


class FeaturesView:
    """The address has all that it shows but the points that were drawn around."""

    def __init__(self, visit: Visit, specs: Mapping[str, str]) -> None:
        self._visit, self._specs = visit, specs
        self._browser = browser = visit.browser()
        self._asked: tuple[str, str] | None = None
        self._plotted: tuple[Sample, Scatter] | None = None
        self._lassoed = _NO_TILES
        self._spec = select(list(specs), lambda: self._choose("descriptor", self._spec.value), 170)
        self._method = select(list(PROJECTIONS), lambda: self._choose("projection", self._method.value), 84)
        self._plot, self._profiles = column(), Html()
        self._projection = card("Projection", self._plot, controls=[self._spec, self._method], min_width=380)
        inspect, turn = (lambda tile: self._go(tile=tile)), (lambda page: self._go(page=page))
        self._gallery = Gallery(browser, _SELECTED_A_PAGE, inspect, labelled=True, on_turn=turn)
        allow_labelling(visit, self._gallery)
        self._inspector = Inspector(
            browser, list(specs), fixed=True, on_close=lambda: inspect(None), on_locate=visit.locate
        )
        self._similar = SimilarTiles(browser, inspect)
        top, profiles = cards(self._projection, self._gallery.panel), card("Class profiles", self._profiles)
        self.panel = cards(column(top, self._similar.panel, profiles), self._inspector.panel)
        visit.follow(self._load, "descriptor", "projection")
        visit.follow(self._follow_selected, "label", "page")
        visit.follow(self._draw_tile, "tile")

    @property
    def _wanted(self) -> tuple[str, str]:
        address = self._visit.address
        return address.descriptor or next(iter(self._specs)), address.projection or PROJECTIONS[0]

    def _go(self, **changes: Any) -> None:
        """The address then names this descriptor, even when another has become the default."""
        self._visit.go(**{"descriptor": self._wanted[0], **changes})

    def _choose(self, field: str, value: str | None) -> None:
        if value not in (None, *self._wanted):  # or the widget only follows the address
            self._go(**{field: value})

    def _load(self) -> None:
        if (asked := self._wanted) == self._asked:
            return
        is_quick = self._asked is None and asked[1] != "t-SNE"
        self._asked, self._plotted, self._lassoed = asked, None, _NO_TILES
        for widget, value in zip((self._spec, self._method), asked, strict=True):
            widget.value = value if value in widget.options else None
        if is_quick:
            self._present(partial(self._project, *asked))
        else:
            self._projection.loading = True
            pn.state.execute(partial(self._load_meanwhile, asked))

    async def _load_meanwhile(self, asked: tuple[str, str]) -> None:
        outcome = await finished(partial(self._project, *asked))
        if asked == self._asked:  # or a later choice will show its own
            self._present(outcome)
            self._draw_selected()
            self._draw_tile()
            self._projection.loading = False

    def _project(self, spec: str, method: str) -> tuple[Sample, pd.DataFrame]:
        try:
            if spec in self._specs:
                sample = Sample.of(self._browser, self._specs[spec])
                return sample, sample.project(method)
        except UsageError:
            if spec in tagged_specs(self._visit.dataset):
                raise
        dataset = self._visit.dataset.name
        raise UsageError(f"{spec} is not cached for every tile of {dataset}. Extract it under Run.")

    def _present(self, project: Callable[[], tuple[Sample, pd.DataFrame]]) -> None:
        try:
            sample, projection = project()
        except Exception as error:
            self._plot[:] = [Html(failure(error))]
            self._profiles.put(Markup())
            return
        colours, labels = self._browser.colours, list(sample.labels.categories)
        scatter = Scatter(projection, sample.labels, colours, self._lasso)
        legend = Html(render("legend", labels=labels, colours=colours))
        classes = pickable(legend, lambda pick: self._pick_class(labels[int(pick)]))
        self._plot[:] = [scatter.panel, classes, Html(note(sample.note))]
        self._profiles.put(profiles_chart(sample, colours))
        self._plotted, self._inspector.spec.value = (sample, scatter), self._wanted[0]

    def _pick_class(self, label: str) -> None:
        self._lassoed = _NO_TILES
        self._go(label=label, page=1)

    def _lasso(self, positions: np.ndarray) -> None:
        self._lassoed = positions
        self._go(label=None, page=1, **{"tile": int(positions[0])} if len(positions) == 1 else {})
        self._draw_selected()  # since the address may be as it was
        self._gallery.selection.choose(positions)

    def _follow_selected(self) -> None:
        self._draw_selected()
        if self._plotted:
            self._visit.correct(page=self._gallery.page)

    def _draw_selected(self) -> None:
        label, title, positions = self._visit.address.label, "Selected", self._lassoed
        advice = "Draw around some points, or click one or a class."
        if self._plotted:
            sample, scatter = self._plotted
            if label is not None:
                title = isolated(label or NO_LABEL) + ", in the sample" * (not sample.is_whole)
                positions = sample.positions[np.asarray(sample.labels == label)]
                advice = "No point is of this class."
            scatter.mark(positions)
        if len(positions):
            self._gallery.show(title, positions, self._visit.address.page)
        else:
            self._gallery.clear(title, note(advice, "empty"))

    def _draw_tile(self) -> None:
        tile = self._visit.address.tile
        self._inspector.show(tile)
        if self._plotted and tile is not None and tile < len(self._browser.dataset):
            self._similar.show(self._plotted[0], tile)
        else:
            self._similar.panel.visible = False


class SimilarTiles:
    """Searches the sample at once. Searching every tile scans all features, so it waits to be asked."""

    def __init__(self, browser: TileBrowser, on_pick: Callable[[int], object]) -> None:
        self._browser, self._title, self._tiles = browser, Html(), Html(css_classes=["similar"])
        self._everywhere = pn.widgets.Button(label=f"Search all {len(browser.dataset):,} tiles", margin=0)
        self._everywhere.on_click(self._search_everywhere)
        tiles = pickable(self._tiles, lambda pick: on_pick(int(pick)))
        self.panel = card(self._title, tiles, controls=[self._everywhere], visible=False)

    def show(self, sample: Sample, position: int) -> None:
        self._query = position, str(sample.features.name)
        self.panel.visible, self._everywhere.visible = True, not sample.is_whole
        among = "" if sample.is_whole else f"in the sample of {len(sample.positions):,}"
        self._present(among, lambda: sample.nearest(self._browser.features(*self._query), _SIMILAR + 1))

    async def _search_everywhere(self, event: object) -> None:
        if self.panel.loading:  # the second click of two
            return
        query, dataset = self._query, self._browser.dataset
        with self.panel.param.update(loading=True):
            outcome = await finished(lambda: dataset.similar(*query, _SIMILAR + 1))
        if query == self._query:
            self._present(f"among all {len(dataset):,}", outcome)

    def _present(self, among: str, search: Callable[[], xr.Dataset]) -> None:
        self._title.put(heading(f"Most like tile {self._query[0]}", among))
        self._tiles.draw(lambda: self._gallery(search()))

    def _gallery(self, hits: xr.Dataset) -> Markup:
        hits = hits.isel(tile=np.flatnonzero(hits["index"] != self._query[0])[:_SIMILAR])
        positions = hits["index"].values
        found = zip(self._browser.labels[positions], hits["distance"].values, strict=True)
        return self._browser.gallery(positions, [f"{label or NO_LABEL}\n{far:.3g}" for label, far in found])
