"""Kept results: the ranking, from a cell of a confusion matrix to its tiles, and from a row to a model."""

from typing import Any

import panel as pn
import xarray as xr
from markupsafe import Markup

from texstore import evaluate
from texstore.dashboards.cards import (
    GAP,
    Html,
    card,
    cards,
    column,
    failure,
    heading,
    message,
    row,
)
from texstore.dashboards.views.training import trained
from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.choices import Choices
from texstore.dashboards.widgets.gallery import Gallery
from texstore.dashboards.widgets.inspector import Inspector
from texstore.dashboards.widgets.labelling import allow_labelling
from texstore.dashboards.widgets.result_chooser import ResultChooser
from texstore.errors import TexstoreError, UsageError, suggest
from texstore.report import confused_tiles, plots
from texstore.report.browser import quick_parts
from texstore.report.confusion import Cell, Confusions
from texstore.report.markup import isolated, note
from texstore.report.scores import choose, protocol, ranked, where_clause

_TILES_A_PAGE = 20
_NO_CELL: dict[str, Any] = {"label": None, "predicted": None, "page": 1}


def results_view(visit: Visit) -> pn.Column:
    return ResultsView(visit).panel


class ResultsView:
    """The result that the address names, or else the newest, under a list of them all."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._chooser, self._body = visit, ResultChooser(visit), column()
        self._name: str | None = None
        self._opened: ResultView | None = None
        self.panel = column(self._chooser.panel, self._body)
        visit.follow(self._draw, "result", "descriptor", "model", "label", "predicted", "page", "tile")
        visit.watch(self._chooser.read)
        visit.watch(self._draw)

    def _draw(self) -> None:
        name, dataset = self._chooser.wanted, self._visit.dataset
        if name is None:
            advice = f"{dataset.name} has no results yet. Evaluate it under Run."
            self._body[:] = [message(note(advice, "empty"))]
        elif name != self._name:
            self._name, self._opened = name, None
            try:
                scores = dataset.result(name)
                if name not in self._chooser.names:  # it was made after this view
                    self._chooser.read()
                self._opened = ResultView(self._visit, scores, self._chooser.names.index(name) + 1)
            except Exception as error:
                self._body[:] = [message(failure(error))]
            else:
                self._opened.draw()  # first, so that the browser lays it out once
                self._body[:] = [self._opened.panel]
        elif self._opened:
            self._opened.draw()


class ResultView:
    """One result. Each part is drawn again only if what it shows has changed, so scroll and focus stay."""

    def __init__(self, visit: Visit, scores: xr.Dataset, number: int) -> None:
        self._visit, self._scores, self._number, self._rows = visit, scores, number, ranked(scores)
        self._place: int | None = None  # in the ranking
        self._cmc, self._matrix_title, self._to_train = Html(), Html(), Html()
        self._faults = Html(margin=(0, GAP // 2))
        self._ranking = Choices(self._pick_row)
        self._matrix, self._classes = Choices(self._pick_cell), Choices(self._pick_cell)
        top = cards(self._ranking_card(), card("Cumulative match", self._cmc, width=300))
        matrix = card(self._matrix_title, self._matrix, min_width=500)
        classes = card(Html(heading("Classes", "hardest first")), self._classes)
        self._gallery: Gallery | None = None
        self.panel: pn.viewable.Viewable
        try:
            browser = visit.scored_tiles(scores)
        except TexstoreError as error:  # the scores outlive a version that was removed
            self._training.visible = False
            self.panel = column(self._faults, top, cards(matrix, message(failure(error))), classes)
            return
        self._tiles, self._version = len(browser.dataset), browser.dataset.version
        self._specs = [*map(self._inspected, self._rows["descriptor"], self._rows["spec"])]
        self._inspector = Inspector(
            browser, self._specs, on_close=lambda: self._go(tile=None), on_locate=visit.locate
        )
        self._gallery = Gallery(
            browser, _TILES_A_PAGE, lambda tile: self._go(tile=tile), on_turn=lambda page: self._go(page=page)
        )
        if self._version < visit.dataset.version:
            remark = (
                f"These are the tiles and labels of version {self._version}, which was scored. "
                "Later changes show here once you evaluate again."
            )
            self._gallery.panel.insert(1, Html(note(remark)))
        allow_labelling(visit, self._gallery)
        main = column(self._faults, top, cards(matrix, self._gallery.panel), classes)
        self.panel = cards(main, self._inspector.panel)

    def _inspected(self, descriptor: str, spec: str) -> str:
        """Looking at one tile must not run a network on them all."""
        return spec if quick_parts(spec) else evaluate.stored_spec(self._scores, descriptor)

    def _ranking_card(self) -> pn.Column:
        about = self._scores.attrs
        self._ranking.put(plots.ranking_chart(self._scores, brief=True))
        notes = Html(Markup().join(map(note, [protocol(self._scores), *about["notes"]])))
        train = pn.widgets.Button(label="Train a model", color="primary", margin=0, align="center")
        train.on_click(lambda event: self._train())
        self._to_train.param.update(align="center", min_width=200)
        self._training = row(self._to_train, train, margin=(10, 0, 0, 0), styles={"gap": "6px"})
        title = Html(heading("Ranking", f"on {self._scored}, by {about['who']}"))
        return card(title, self._ranking, notes, self._training, min_width=520)

    @property
    def _scored(self) -> str:
        about = self._scores.attrs
        return f"version {about['version']}{where_clause(about)}"

    def _pair(self, place: int) -> dict[str, str]:
        return {name: self._rows[name][place] for name in ("descriptor", "model")}

    def _go(self, **changes: Any) -> None:
        """The address then names this result and row, even when a newer result has come."""
        self._visit.go(**{"result": self._scores.attrs["result"], **self._pair(self._place or 0), **changes})

    def _pick_row(self, pick: str) -> None:
        self._go(**self._pair(int(pick)), **_NO_CELL)

    def _pick_cell(self, pick: str) -> None:
        label, predicted = (self._confusions.labels[int(code)] for code in pick.split(","))
        self._go(label=label, predicted=predicted, page=1)

    def _train(self) -> None:
        name, pair = self._scores.attrs["result"], self._pair(self._place or 0)
        title = (
            f"Train {pair['model']} on {pair['descriptor']}, as in result {self._number}, of {self._scored}"
        )
        self._visit.start(title, lambda dataset: trained(dataset, name, **pair), self._version)

    def draw(self) -> None:
        """What the address names; for a row or a cell that the result lacks, a message and the default."""
        address, faults = self._visit.address, list[UsageError]()
        try:
            chosen = choose(self._scores, address.descriptor, address.model)
        except UsageError as error:
            chosen, faults = choose(self._scores), [error]
        place = self._draw_row(chosen)
        try:
            cell = self._cell(address.label, address.predicted)
        except UsageError as error:
            cell, faults = self._confusions.commonest_mistake(), [*faults, error]
        self._matrix.put(self._confusions.matrix(around=cell[0]))
        self._matrix.chosen = self._classes.chosen = "{},{}".format(*cell)
        if self._gallery:
            faults += self._draw_tiles(self._gallery, place, cell)
        self._faults.put(Markup().join(map(failure, faults)))

    def _draw_row(self, chosen: xr.Dataset) -> int:
        descriptor, model = chosen["descriptor"].item(), chosen["model"].item()
        place = int(((self._rows["descriptor"] == descriptor) & (self._rows["model"] == model)).argmax())
        if place != self._place:
            self._place, self._ranking.chosen, self._confusions = place, str(place), Confusions(chosen)
            self._cmc.put(plots.cmc_chart(self._scores, place))
            self._matrix_title.put(heading("Confusion", f"{descriptor} with {model}"))
            self._classes.put(self._confusions.classes())
            plan = Markup("<b>{}</b> on <code>{}</code>, from every labelled tile of {}")
            self._to_train.put(plan.format(model, descriptor, self._scored))
            if self._gallery:
                self._inspector.spec.value = self._specs[place]
        return place

    def _cell(self, label: str | None, predicted: str | None) -> Cell:
        if label is None:
            return self._confusions.commonest_mistake()
        labels, predicted = self._confusions.labels, label if predicted is None else predicted
        for name in (label, predicted):
            if name not in labels:
                raise UsageError(f"The result has no class {name!r}. {suggest(name, labels)}")
        return labels.index(label), labels.index(predicted)

    def _draw_tiles(self, gallery: Gallery, place: int, cell: Cell) -> list[UsageError]:
        page, tile = self._visit.address.page, self._visit.address.tile
        label, predicted = (self._confusions.labels[code] for code in cell)
        outcome = ", recognised" if label == predicted else f" taken for {isolated(predicted)}"
        tiles = confused_tiles(self._scores, label, predicted, **self._pair(place))
        gallery.show(isolated(label) + outcome, tiles, page)
        self._visit.correct(page=gallery.page)
        if tile is not None and tile >= self._tiles:
            self._inspector.show(None)
            return [UsageError(f"The result has tiles 0 to {self._tiles - 1}, and not {tile}.")]
        self._inspector.show(tile)
        return []
