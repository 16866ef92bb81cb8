"""The likeliest wrong labels, by a result's held-out predictions, and the changes that can be undone."""

from typing import Any

import pandas as pd
import panel as pn

from texstore.dashboards.cards import Html, card, cards, column, failure, heading, select
from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.gallery import Gallery
from texstore.dashboards.widgets.inspector import Inspector
from texstore.dashboards.widgets.labelling import allow_labelling, undo_form
from texstore.dashboards.widgets.result_chooser import ResultChooser
from texstore.errors import counted, listing
from texstore.inputs.ordering import natural_key
from texstore.report import suspect_labels
from texstore.report.browser import quick_parts
from texstore.report.markup import isolated, note
from texstore.report.suspects import are_unchanged

_TITLE = "Likeliest wrong labels"
_TILES_A_PAGE, _MOST = 48, 2000


def labels_view(visit: Visit) -> pn.viewable.Viewable:
    undoing = []
    if (form := undo_form(visit)) is not None:
        undoing = [card(Html(heading("Undo a change", "later changes stay")), form)]
    if not (chooser := ResultChooser(visit)).names:
        advice = f"Evaluate {visit.dataset.name} under Run, to see which labels its models contradict."
        return column(card(_TITLE, Html(note(advice, "empty"))), *undoing)
    body, shown = column(), dict[str, Suspects | None]()

    def draw() -> None:
        if (name := chooser.wanted or "") not in shown:
            shown.clear()
            try:
                shown[name] = suspects = Suspects(visit, name)
                body[:] = [suspects.panel]
            except Exception as error:
                shown[name], body[:] = None, [card(_TITLE, Html(failure(error)))]
        if opened := shown[name]:
            opened.draw()

    visit.follow(draw, "result", "predicted", "page", "tile")
    return column(chooser.panel, body, *undoing)


class Suspects:
    """Those of one result that the version on show has not mended. Positions are the result's."""

    def __init__(self, visit: Visit, result: str) -> None:
        self._visit, self._scores = visit, visit.dataset.result(result)
        self._ranked, self._browser = suspect_labels(self._scores), visit.scored_tiles(self._scores)
        self._listed: dict[str, pd.DataFrame] = {}
        classes = sorted(self._ranked["suggested"].unique(), key=natural_key)
        options = {"Like any class": ""} | {f"Like “{isolated(label)}”": label for label in classes}
        self._class, self._remarks = select(options, self._pick_class), Html()
        specs = [spec for spec in self._scores["spec"].values.tolist() if quick_parts(spec)]
        self._inspector = Inspector(
            self._browser, specs, on_close=lambda: self._go(tile=None), on_locate=visit.locate
        )
        self._gallery = Gallery(
            self._browser,
            _TILES_A_PAGE,
            lambda tile: self._go(tile=tile),
            on_turn=lambda page: self._go(page=page),
            controls=[self._class],
        )
        self._gallery.panel.insert(1, self._remarks)
        self._gallery.panel.styles = {"--least-tile": "112px"}
        self._form = allow_labelling(visit, self._gallery)
        self.panel = cards(self._gallery.panel, self._inspector.panel)

    def _go(self, **changes: Any) -> None:
        """The address then names this result, even when a newer one has come."""
        self._visit.go(result=self._scores.attrs["result"], **changes)

    def _pick_class(self) -> None:
        if self._class.value not in (None, self._visit.address.predicted or ""):
            self._go(predicted=self._class.value or None, page=1)

    def draw(self) -> None:
        address, suggested = self._visit.address, self._visit.address.predicted or ""
        if suggested not in self._listed:
            self._listed, self._form.suggested = {suggested: self._list(suggested)}, [suggested]
            self._class.value = suggested if suggested in self._class.values else None
        if len(listed := self._listed[suggested]):
            self._gallery.show(_TITLE, listed.index.to_numpy(), address.page, _captions(listed))
        else:
            self._gallery.clear(_TITLE, note("The models contradict no label that is left here.", "empty"))
        is_known = address.tile is not None and address.tile < len(self._browser.dataset)
        self._inspector.show(address.tile if is_known else None)

    def _list(self, suggested: str) -> pd.DataFrame:
        ranked, about = self._ranked, self._scores.attrs
        ranked = ranked[ranked["suggested"] == suggested] if suggested else ranked
        listed = ranked[:_MOST]
        if (seen := self._browser.dataset).version != self._visit.dataset.version:
            listed = listed[are_unchanged(seen._index, listed.index.to_numpy(), self._visit.dataset._version)]
        remarks = [
            f"Each tile of version {about['version']} was judged by models that had not trained on it. Under "
            "its label is the class that it looks like. Models err too, so look before you change one."
        ]
        if len(ranked) > _MOST:
            remarks.append(f"These are from the first {_MOST:,} of {len(ranked):,}.")
        if mended := min(len(ranked), _MOST) - len(listed):
            remarks.append(f"Not shown, since they differ in this version: {counted(mended, 'tile')}.")
        if copies := about.get("contradictory"):
            remarks.append(f"Not judged, for having copies under another label: {listing(copies, 3)}.")
        self._remarks.put(note(" ".join(remarks)))
        return listed


def _captions(suspects: pd.DataFrame) -> list[str]:
    return [
        f"{isolated(row.label)}\n→ {isolated(row.suggested)}"
        + f"\n{row.agreeing} of {row.answers} answers" * (row.answers > 1)
        for row in suspects.itertuples()
    ]
