"""HTML in which one element is the chosen one."""

from collections.abc import Callable
from typing import ClassVar

import param

from texstore.dashboards.cards import Html, Picker

_WATCH = """
const root = state.root = view.child_views[0].shadow_el
const remember = ({target}) => { state.scrolled = [target.scrollLeft, target.scrollTop] }
root.addEventListener("scroll", remember, true)
new MutationObserver(() => {
  if (state.scrolled) root.querySelector(".scroll")?.scrollTo(...state.scrolled)
  self.chosen()
}).observe(root, {childList: true, subtree: true})
new ResizeObserver(() => state.is_hidden && self.chosen()).observe(box)
self.chosen()
"""
# scrollIntoView would move the page too. Headings stick to the pane's edges, and cover what is there.
_MARK = """
state.root.querySelector(".chosen")?.classList.remove("chosen")
const element = state.root.querySelector(`[data-pick="${data.chosen}"]`)
element?.classList.add("chosen")
const pane = element?.closest(".scroll")
state.is_hidden = !pane || getComputedStyle(pane).overflowY !== "auto" || !pane.clientHeight
if (!state.is_hidden) {
  const own = element.getBoundingClientRect(), seen = pane.getBoundingClientRect()
  const corner = pane.querySelector(".corner")?.getBoundingClientRect()
  const shift = (start, end, first, last) =>
    end <= first || start >= last ? (start + end - first - last) / 2 : 0
  pane.scrollBy(
    shift(own.left, own.right, corner?.right ?? seen.left, seen.right),
    shift(own.top, own.bottom, corner?.bottom ?? seen.top, seen.bottom),
  )
}
"""


class Choices(Picker):
    """The browser marks the chosen element itself, since drawing them all again would lose the focus."""

    chosen = param.String(doc="Its `data-pick`.")

    _scripts: ClassVar = Picker._scripts | {"render": _WATCH, "chosen": _MARK}

    def __init__(self, on_pick: Callable[[str], object]) -> None:
        super().__init__(content=(content := Html()), sizing_mode="stretch_width", margin=0)
        self.param.watch(lambda event: on_pick(event.new[0]), "picked")
        self.put = content.put
