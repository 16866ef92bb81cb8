"""The card that shows tiles in pages, wherever a view has some to show."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import panel as pn
from markupsafe import Markup

from texstore.dashboards.cards import Html, card, heading
from texstore.dashboards.widgets.selection import Selection
from texstore.errors import counted
from texstore.report import TileBrowser


class Pager:
    """Buttons that step through pages, which count from 1. `on_turn` hears only of the user's turns."""

    def __init__(self, on_turn: Callable[[int], object]) -> None:
        self._on_turn, self.page, self._pages = on_turn, 1, 1
        small: dict[str, Any] = {"margin": (0, 0, 0, 4), "align": "center"}
        self._back, self._forward = (pn.widgets.Button(label=arrow, width=32, **small) for arrow in "‹›")
        self._number = pn.widgets.IntInput(value=1, width=72, css_classes=["page"], **small)
        self._total = Html(sizing_mode=None, **small)
        self._back.on_click(lambda event: self._turn(self.page - 1))
        self._forward.on_click(lambda event: self._turn(self.page + 1))
        self._number.param.watch(lambda event: self._turn(event.new or 1), "value")
        self.panel = pn.Row(
            self._back, self._number, self._total, self._forward, align="center", visible=False
        )

    def open(self, items: int, size: int, page: int = 1) -> slice:
        """Go to a page of so many items, or to the nearest that there is. Returns its items."""
        self._pages = max(1, -(-items // size))
        self.panel.visible = self._pages > 1
        self._total.put(Markup('<small style="white-space: nowrap">of {:,}</small>').format(self._pages))
        self._show(page)
        return slice((self.page - 1) * size, self.page * size)

    def _show(self, page: int) -> None:
        self.page = min(max(page, 1), self._pages)  # first, or `_turn` would take it for the user's
        self._number.value = self.page
        self._back.disabled, self._forward.disabled = self.page == 1, self.page == self._pages

    def _turn(self, page: int) -> None:
        before = self.page
        if page != before:
            self._show(page)
        if self.page != before:
            self._on_turn(self.page)


class Gallery:
    """Any number of tiles, of which it reads one page.

    `on_pick` gets the position of a tile that is clicked, and `on_turn` the page that the user turns to.
    """

    def __init__(
        self,
        browser: TileBrowser,
        size: int,
        on_pick: Callable[[int], object],
        labelled: bool = False,
        on_turn: Callable[[int], object] = lambda page: None,
        controls: Sequence[Any] = (),
    ) -> None:
        self.browser, self._size, self._labelled, self._on_turn = browser, size, labelled, on_turn
        self.positions = np.empty(0, int)  # of all its pages
        self._captions: Sequence[str] | str | None = None
        self._drawn: tuple[list[int], object] | None = None
        self._title, self._tiles, self._pager = Html(), Html(css_classes=["tiles"]), Pager(self._turn)
        self.selection = Selection(self._tiles, on_pick)
        body = self.selection.bar, self.selection.ticks
        self.panel = card(self._title, *body, controls=[self._pager.panel, *controls], min_width=340)

    def show(
        self, title: str, positions: np.ndarray, page: int = 1, captions: Sequence[str] | str | None = None
    ) -> None:
        """`captions` has one for each position, or names the coordinate that gives them."""
        self.positions = positions
        self._captions = "label" if captions is None and self._labelled else captions
        self._title.put(heading(title, counted(len(positions), "tile")))
        self._draw(page)

    @property
    def page(self) -> int:
        """The one that is shown, which may be before the one that was asked for."""
        return self._pager.page

    def clear(self, title: str, message: Markup) -> None:
        self.positions, self._drawn = np.empty(0, int), None
        self._title.put(heading(title))
        self._tiles.put(message)
        self._pager.open(0, self._size)
        self.selection.show(self.positions, self.positions)

    def _turn(self, page: int) -> None:
        self._draw(page)
        self._on_turn(page)

    def _draw(self, page: int) -> None:
        shown = self._pager.open(len(self.positions), self._size, page)
        positions, captions = self.positions[shown], self._captions
        self.selection.show(self.positions, positions)
        if not (captions is None or isinstance(captions, str)):
            captions = list(captions[shown])
        if self._drawn != (drawn := (positions.tolist(), captions)):  # a turn comes back through the address
            self._drawn = drawn
            self._tiles.draw(lambda: self.browser.gallery(positions, captions))
