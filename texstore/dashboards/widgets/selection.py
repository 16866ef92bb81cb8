"""Which of a gallery's tiles are selected, on all of its pages."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import panel as pn
import param
from markupsafe import Markup

from texstore.dashboards.cards import Html, Picker, row

_NONE = np.empty(0, np.int64)
_LINK = ".bk-btn { padding: 3px 0 3px 12px; color: #2563a8 !important; background: none !important; }"
_WATCH = """
const root = state.root = view.child_views[0].shadow_el
const boxes = () => [...root.querySelectorAll(".tick")]
root.addEventListener("keydown", (event) => event.target.matches(".tick") && event.stopPropagation())
root.addEventListener("click", (event) => {
  const box = event.target.closest("figure")?.querySelector(".tick")
  if (!box || !(event.target === box || event.shiftKey || event.ctrlKey || event.metaKey)) return
  event.stopPropagation()
  const all = boxes(), isOn = event.target === box ? box.checked : !box.checked
  const start = event.shiftKey && all.includes(state.last) ? state.last : box
  const ends = [all.indexOf(start), all.indexOf(box)]
  for (const each of all.slice(Math.min(...ends), Math.max(...ends) + 1)) each.checked = isOn
  state.last = box
  const tiles = (some) => some.map((each) => Number(each.value))
  state.marked = new Set(tiles(all.filter((each) => each.checked)))
  data.ticked = [tiles(all), [...state.marked], (data.ticked[2] ?? 0) + 1]
})
new MutationObserver(() => self.draw()).observe(root, {childList: true, subtree: true})
self.marked()
"""
_DRAW = """
for (const figure of data.is_offered ? state.root.querySelectorAll("figure[data-pick]") : []) {
  const value = figure.dataset.pick
  const own = {type: "checkbox", className: "tick", ariaLabel: `Select tile ${value}`}
  const box = figure.querySelector(".tick") ?? figure.appendChild(document.createElement("input"))
  Object.assign(box, own, {value, checked: state.marked.has(Number(value))})
}
"""


class Ticks(Picker):
    """Gives each tile a box. The browser ticks them itself, so that no picture is sent again."""

    is_offered = param.Boolean(default=False)
    marked = param.List(
        default=[[], 0], doc="The page's selected tiles, and a count that makes each a change."
    )
    ticked = param.List(doc="All the page's tiles, and the ticked ones: quick clicks may arrive as one.")

    _scripts: ClassVar = Picker._scripts | {
        "render": _WATCH,
        "marked": "state.marked = new Set(data.marked[0]); self.draw()",
        "draw": _DRAW,
    }


class Selection:
    """It holds only tiles that the gallery lists, so a new list starts with none."""

    def __init__(self, content: Html, on_pick: Callable[[int], object]) -> None:
        self.tiles = self._listed = self._shown = _NONE
        self._on_change: Callable[[], object] = lambda: None
        self.ticks = Ticks(content=content, sizing_mode="stretch_width", margin=0)
        self.ticks.param.watch(lambda event: on_pick(int(event.new[0])), "picked")
        self.ticks.param.watch(lambda event: self._tick(*event.new[:2]), "ticked")
        self._count = Html(align="center", min_width=90)
        self._page = _link("Select page", lambda: self.choose(np.union1d(self.tiles, self._shown)))
        self._all = _link("Select all", lambda: self.choose(self._listed))
        self._clear = _link("Clear", lambda: self.choose(_NONE))
        self.bar = row(self._count, self._clear, self._page, self._all, margin=(0, 0, 6, 0), visible=False)

    def offer(self, on_change: Callable[[], object]) -> None:
        """Show the boxes. Until then nothing can be selected."""
        self.ticks.is_offered, self._on_change = True, on_change
        self.choose(_NONE)

    def show(self, listed: np.ndarray, shown: np.ndarray) -> None:
        """Follow the gallery, which lists some tiles and shows a page of them."""
        is_same = np.array_equal(listed, self._listed)
        if not (is_same and np.array_equal(shown, self._shown)):
            self._listed, self._shown = listed, shown
            self.choose(self.tiles if is_same else _NONE)

    def choose(self, tiles: np.ndarray) -> None:
        self.ticks.marked = [self._shown[np.isin(self._shown, tiles)].tolist(), self.ticks.marked[1] + 1]
        self._hold(tiles)

    def _tick(self, shown: list[int], ticked: list[int]) -> None:
        listed = self._listed[
            np.isin(self._listed, ticked)
        ]  # the click may have crossed a new list on its way
        self._hold(np.concatenate([self.tiles[~np.isin(self.tiles, shown)], listed]))

    def _hold(self, tiles: np.ndarray) -> None:
        self.tiles = tiles
        count = Markup("<b>{:,} selected</b>").format(len(tiles))
        self._count.put(count if len(tiles) else Markup("<small>Tick tiles to label or drop them</small>"))
        self._all.label = f"Select all {len(self._listed):,}"
        self._page.visible, self._clear.visible = len(self._shown) < len(self._listed), len(tiles) > 0
        self.bar.visible = self.ticks.is_offered and len(self._listed) > 0
        self._on_change()


def _link(label: str, on_click: Callable[[], None]) -> pn.widgets.Button:
    link = pn.widgets.Button(label=label, stylesheets=[_LINK], margin=0, align="center")
    link.on_click(lambda event: on_click())
    return link
