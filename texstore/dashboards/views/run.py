"""Starting an extraction or an evaluation."""

from functools import partial
from typing import Any

import panel as pn
from markupsafe import Markup

from texstore import cluster, evaluate
from texstore.dashboards.address import Address
from texstore.dashboards.cached import cached_specs
from texstore.dashboards.cards import Html, button, card, cards, column, row
from texstore.dashboards.visit import Outcome, Visit
from texstore.dataset import Dataset
from texstore.descriptors import DEFAULT_SPECS, catalogue
from texstore.descriptors.registry import find, has_code
from texstore.descriptors.specs import terms
from texstore.errors import counted, listing
from texstore.report.markup import note, percent, render

_WIDE = {"sizing_mode": "stretch_width", "margin": (4, 8, 8, 0)}
_GRID = """
.bk-input-group { display: grid; grid-template-columns: repeat(auto-fill, minmax(170px, 1fr)); gap: 6px; }
.bk-input-group label { white-space: normal; overflow-wrap: anywhere; }
"""
_BOXES = _WIDE | {"stylesheets": [_GRID]}
_AUTOMATIC = "automatic"
_TO_THE_JOBS = "setTimeout(() => scrollTo({top: 0}), 600)"  # once a double click is over
_BETWEEN = ";"  # the descriptors or the models in an address


def run_view(visit: Visit) -> pn.viewable.Viewable:
    return RunView(visit).panel


class RunView:
    """The widgets start from the address and keep it up to date."""

    def __init__(self, visit: Visit) -> None:
        self._visit, address, dataset = visit, visit.address, visit.dataset
        offered = [*DEFAULT_SPECS, *dataset.default_specs, *(each.spec for each in catalogue())]
        known = list(dict.fromkeys([*offered, *cached_specs(dataset)]))
        chosen = self._specs()
        self._ticked = pn.widgets.CheckBoxGroup(options=known, value=_among(chosen, known), **_BOXES)
        self._typed = pn.widgets.TextInput(
            value=_BETWEEN.join(spec for spec in chosen if spec not in known),
            placeholder="Or type one, such as glcm(levels=32) or lbp(mapping=u2)+ltp",
            **_WIDE,
        )
        models = list(evaluate.MODELS)
        self._models = pn.widgets.CheckBoxGroup(
            options=models, value=_among(_split(address.model), models), **_BOXES
        )
        self._protocol = _protocol_widgets(address)
        self._plan = Html()
        self._buttons = [
            button(name, action, color="primary", width=110)
            for name, action in {"Extract": self._extract, "Evaluate": self._evaluate}.items()
        ]
        for each in self._buttons:
            each.js_on_click(code=_TO_THE_JOBS)
        self._typed.param.watch(self._on_typed, "value")
        self._ticked.param.watch(lambda event: self._note_specs(), "value")
        for widget in (self._models, *self._protocol.values()):
            widget.param.watch(lambda event: self._note_protocol(), "value")
        visit.follow(self._show_plan, "descriptor")
        visit.watch(self._show_plan)
        self.panel = self._arrange()

    def _arrange(self) -> pn.Row:
        extract, score = self._buttons
        descriptors = card("Descriptors", self._ticked, self._typed, row(self._plan, extract))
        hint = note("With none ticked, the size of the data set decides. Missing features are extracted.")
        models = card("Models", self._models, row(*self._protocol.values()), row(Html(hint), score))
        workers = Html()
        workers.draw(_workers)
        return cards(descriptors, column(models, card("Workers", workers), margin=0))

    def _on_typed(self, event: Any) -> None:
        if not event.old.strip() and event.new.strip():
            self._ticked.value = []  # it takes their place, and they can be ticked again
        self._note_specs()

    def _note_specs(self) -> None:
        self._visit.correct(descriptor=_BETWEEN.join([*self._ticked.value, *_split(self._typed.value)]))

    def _note_protocol(self) -> None:
        self._visit.correct(model=_BETWEEN.join(self._models.value) or None, **self._options())

    def _options(self) -> dict[str, Any]:
        """An empty box means the default."""
        return {
            name: getattr(Address, name) if widget.value in (None, _AUTOMATIC) else widget.value
            for name, widget in self._protocol.items()
        }

    def _specs(self) -> list[str]:
        chosen = self._visit.address.descriptor
        return list(self._visit.dataset.default_specs) if chosen is None else _split(chosen)

    def _show_plan(self) -> None:
        for each in self._buttons:
            each.disabled = not self._specs()
        self._plan.draw(lambda: _plan(self._visit.newest(), self._specs()))

    def _extract(self) -> None:
        if specs := self._specs():
            self._visit.start(f"extract {', '.join(specs)}", partial(_extract, specs))

    def _evaluate(self) -> None:
        options = self._options()
        changed = [f"{name} {value}" for name, value in options.items() if value != getattr(Address, name)]
        if specs := self._specs():
            models = list(self._models.value)
            title = f"evaluate {', '.join(specs)}" + (f" with {', '.join(models)}" if models else "")
            work = partial(_evaluate, specs, options | {"model": models or None})
            self._visit.start(title + (f" ({', '.join(changed)})" if changed else ""), work)


def _split(names: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (names or "").split(_BETWEEN)))))


def _among(names: list[str], known: list[str]) -> list[str]:
    return [name for name in names if name in known]


def _protocol_widgets(address: Address) -> dict[str, pn.widgets.Widget]:
    split = address.split if address.split in evaluate.SPLITS else _AUTOMATIC
    looks = _WIDE | {"min_width": 90}
    return {
        "split": pn.widgets.Select(
            label="Split", options=[_AUTOMATIC, *evaluate.SPLITS], value=split, **looks
        ),
        "folds": pn.widgets.IntInput(label="Folds", value=max(address.folds, 2), start=2, **looks),
        "repeats": pn.widgets.IntInput(label="Repeats", value=address.repeats or 1, start=1, **looks),
        "seed": pn.widgets.IntInput(label="Seed", value=address.seed, start=0, **looks),
    }


def _plan(dataset: Dataset, specs: list[str]) -> Markup:
    if not specs:
        return note("Choose at least one descriptor.")
    chosen = note(f"Chosen for version {dataset.version}: {listing(specs, most=len(specs))}.")
    names = [term.name for spec in specs for term in terms(spec)]
    if any(find(name).has_weights for name in names if has_code(name)):  # an address must not fetch one
        return chosen + note("What a network has left to do is known once its job starts.")
    return chosen + render("plan", plan=dataset.extract(*specs, dry_run=True))


def _extract(specs: list[str], dataset: Dataset) -> Outcome:
    job = dataset.extract(*specs)
    done = Markup("<p>The features of {:,} tiles were computed, and of {:,} were cached.{}</p>")
    sums = f" That counts each of the {counted(job.tiles, 'tile')} once for each descriptor."
    return Outcome(done.format(job.computed, job.cached, sums * (job.computed + job.cached > job.tiles)))


def _evaluate(specs: list[str], options: dict[str, Any], dataset: Dataset) -> Outcome:
    scores = dataset.evaluate(*specs, **options)
    accuracies = scores["accuracy"].to_series().sort_values(ascending=False)
    kept = scores.attrs.get("result")
    # A result that was not kept can be seen nowhere else, so all of it is given.
    shown = accuracies[:1] if kept else accuracies
    lines = [f"{percent(share)} for {spec} with {model}" for (spec, model), share in shown.items()]
    summary = Markup("<p>{}: {}.</p>").format("Best accuracy" if kept else "Accuracy", "; ".join(lines))
    summary += Markup().join(note(text, "warning") for text in scores.attrs["notes"])
    return Outcome(summary, address=Address("Results", dataset.name, result=kept) if kept else None)


def _workers() -> Markup:
    client, threads = cluster.active_client(), counted(cluster.worker_count(), "thread")
    if client is None:
        return Markup("Jobs run on this machine, on {}.").format(threads)
    where = Markup("Jobs run on a Dask cluster with {}.").format(threads)
    # A scheduler gives a link even when it was started without the pages behind it.
    if not client.run_on_scheduler(lambda dask_scheduler: bool(dask_scheduler.http_application.applications)):
        return where
    link = Markup(' <a href="{}" target="_blank" rel="noreferrer">Open Dask\'s dashboard</a>')
    return where + link.format(client.dashboard_link)
