"""The card with the details of one tile."""

from collections.abc import Callable, Sequence

import panel as pn
from markupsafe import Markup

from texstore.dashboards.cards import Html, button, card, pickable, select
from texstore.descriptors import catalogue
from texstore.report import TileBrowser
from texstore.report.markup import note
from texstore.report.profiles import enlargement, tile_details

# Where cards stack it would be out of sight, so it lies over the foot of the window while it has a tile.
_OVERLAY = """@media (max-width: 780px) { :host(.inspecting) { top: auto; bottom: 0; z-index: 5;
  max-height: 45vh; overflow-y: auto; box-shadow: 0 -4px 16px rgb(20 28 38 / 25%); } }"""


class Inspector:
    """One tile: its source and position, its code image and its features. A click enlarges it."""

    def __init__(
        self,
        browser: TileBrowser,
        specs: Sequence[str],
        fixed: bool = False,
        on_close: Callable[[], object] = lambda: None,
        on_locate: Callable[[TileBrowser, int], object] | None = None,
    ) -> None:
        self._browser, self._on_close, self._on_locate = browser, on_close, on_locate
        self.position: int | None = None
        self._body, self._enlargement = Html(css_classes=["inspector"]), Html()
        quick = (descriptor.spec for descriptor in catalogue() if not descriptor.has_weights)
        self.spec = select(list(dict.fromkeys([*specs, *quick])), self._draw, 150, visible=not fixed)
        self._close = pn.widgets.Button(label="×", width=32, margin=(0, 0, 0, 4), align="center")
        self._close.on_click(lambda event: self._put_away())
        self._locate = button("Show in its image", self._show_in_image)
        self._locate.param.update(align="start", margin=(0, 0, 8, 0))
        body = [pickable(part, self._pick) for part in (self._body, self._enlargement)]
        self.panel = card(
            "Tile", self._locate, *body, controls=[self.spec, self._close], width=310, sticky=True
        )
        self.panel.stylesheets = [*self.panel.stylesheets, _OVERLAY]
        self._draw()

    def show(self, position: int | None) -> None:
        if position != self.position:
            self.position = position
            self._draw()

    def _put_away(self) -> None:
        self.show(None)
        self._on_close()

    def _show_in_image(self) -> None:
        if self._on_locate and self.position is not None:
            self._on_locate(self._browser, self.position)

    def _pick(self, pick: str) -> None:
        if pick == "enlarge" and (position := self.position) is not None:
            with self.panel.param.update(loading=True):
                self._enlargement.draw(lambda: enlargement(self._browser, position))
        elif pick == "close":
            self._enlargement.put(Markup())

    def _draw(self) -> None:
        position = self.position
        self._close.visible = position is not None
        self._locate.visible = position is not None and self._on_locate is not None
        self.panel.css_classes = ["inspecting"] * (position is not None)
        if position is None:
            self._body.put(
                note("Click a tile to see where it came from, its codes and its features.", "empty")
            )
            return
        with self.panel.param.update(loading=True):
            self._body.draw(lambda: tile_details(self._browser, position, self.spec.value))
