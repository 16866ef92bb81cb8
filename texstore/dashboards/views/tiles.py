"""A data set's tiles: examples of each class, or those that a search, a filter or a class finds."""

import numpy as np
import panel as pn

from texstore.dashboards.cached import cached_specs
from texstore.dashboards.cards import Html, card, cards, column, failure, heading, pickable
from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.finder import Finder
from texstore.dashboards.widgets.gallery import Gallery, Pager
from texstore.dashboards.widgets.inspector import Inspector
from texstore.dashboards.widgets.labelling import allow_labelling
from texstore.errors import counted
from texstore.report.markup import NO_LABEL, note

_CLASSES_A_PAGE, _EXAMPLES, _TILES_A_PAGE = 10, 10, 72


def tiles_view(visit: Visit) -> pn.viewable.Viewable:
    return TilesView(visit).panel


class TilesView:
    """The address's `tile` is a position in the whole data set, whatever is searched for."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._browser, self._finder = visit, visit.browser(), Finder(visit)
        self._labels = list(self._browser.counts)
        inspector = Inspector(
            self._browser,
            cached_specs(visit.dataset),
            on_close=lambda: self._inspect(None),
            on_locate=visit.locate,
        )
        self._gallery = Gallery(self._browser, _TILES_A_PAGE, self._inspect, on_turn=self._turn)
        allow_labelling(visit, self._gallery)
        totals = f"{counted(len(self._labels), 'class')}, {counted(len(visit.dataset), 'tile')}"
        self._examples, self._pager = Html(css_classes=["tiles"]), Pager(self._turn)
        title = Html(heading("Examples of each class", totals))
        self._overview = card(title, pickable(self._examples, self._pick), controls=[self._pager.panel])
        self._main = column()
        self.panel = cards(column(self._finder.panel, self._main), inspector.panel)
        visit.follow(self._draw, "search", "where", "label", "page")
        visit.follow(lambda: inspector.show(visit.address.tile), "tile")

    def _draw(self) -> None:
        with self._main.param.update(loading=True):
            try:
                page = self._draw_page()
            except Exception as error:
                self._gallery.clear("No tiles", failure(error))
                self._main[:], page = [self._gallery.panel], 1
        if page != self._visit.address.page:
            self._visit.correct(page=page)

    def _draw_page(self) -> int:
        """Returns the page that is shown, which is the nearest to that of the address."""
        address, positions = self._visit.address, self._finder.positions()
        if positions is None and len(self._labels) > 1:
            start = self._pager.open(len(self._labels), _CLASSES_A_PAGE, address.page).start
            self._examples.draw(lambda: self._browser.overview(_EXAMPLES, _CLASSES_A_PAGE, start))
            self._main[:] = [self._overview]
            return self._pager.page
        if positions is None:
            title, positions = self._labels[0] or NO_LABEL, np.arange(len(self._visit.dataset))
        else:
            title = "Found" if address.label is None else address.label or NO_LABEL
        if len(positions):
            self._gallery.show(title, positions, address.page, self._captions())
        else:
            self._gallery.clear(title, note("None of the tiles that were found is of this class.", "empty"))
        self._main[:] = [self._gallery.panel]
        return self._gallery.page

    def _captions(self) -> str | None:
        """The coordinate that tells the tiles apart."""
        address = self._visit.address
        return "source" if address.search else "label" if address.where and address.label is None else None

    def _turn(self, page: int) -> None:
        self._visit.go(page=page)

    def _inspect(self, position: int | None) -> None:
        self._visit.go(tile=position)

    def _pick(self, pick: str) -> None:
        if pick.startswith("class "):
            self._visit.go(label=self._labels[int(pick.removeprefix("class "))], page=1)
        else:
            self._inspect(int(pick))
