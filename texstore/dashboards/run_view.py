"""Starting an extraction or an evaluation, and following it."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

import panel as pn
from markupsafe import Markup

from texstore import cluster, evaluate
from texstore.dataset import Dataset
from texstore.descriptors import DEFAULT_SPECS, catalogue
from texstore.errors import UsageError
from texstore.report.charts import ranking_chart
from texstore.report.markup import counted, note, render

from .cards import Html, card, column, row

_WIDE = {"sizing_mode": "stretch_width", "margin": (4, 8, 4, 0)}


class RunView:
    def __init__(self, dataset: Dataset, cached: Sequence[str], on_finish: Callable[[], object]) -> None:
        self._dataset, self._on_finish = dataset, on_finish
        self._progress = ("", 0, 0)
        known = list(dict.fromkeys([*DEFAULT_SPECS, *cached, *(each.spec for each in catalogue())]))
        self._specs = pn.widgets.MultiChoice(
            name="Descriptors", options=known, value=[*DEFAULT_SPECS], **_WIDE
        )
        example = "glcm(levels=32) or lbp(mapping=u2)+ltp"
        self._typed = pn.widgets.TextInput(name="And one of your own spelling", placeholder=example, **_WIDE)
        self._options = _evaluation_options()
        self._plan, self._outcome = Html(css_classes=["plan"]), Html(note("No job has run yet.", "empty"))
        self._bar = pn.indicators.Progress(value=0, visible=False, bar_color="primary", height=10, **_WIDE)
        self._buttons = [self._button("Extract", self._extract), self._button("Evaluate", self._evaluate)]
        for widget in (self._specs, self._typed):
            widget.param.watch(lambda event: self._plan.show(self._describe_plan), "value")
        self._plan.show(self._describe_plan)
        model, *others = self._options.values()
        form = card(
            f"Run on {dataset.name}",
            self._specs,
            self._typed,
            model,
            row(*others),
            self._plan,
            row(*self._buttons),
        )
        self.layout = row(
            form, column(card("Progress", self._bar, self._outcome), card("Workers", Html(_workers())))
        )

    def _button(self, name: str, job: Callable[[], Markup]) -> pn.widgets.Button:
        button = pn.widgets.Button(name=name, button_type="primary", width=110, margin=(12, 8, 0, 0))
        button.on_click(partial(self._run, job))
        return button

    def _chosen(self) -> list[str]:
        specs = list(dict.fromkeys(filter(None, [*self._specs.value, self._typed.value.strip()])))
        if not specs:
            raise UsageError("Choose at least one descriptor.")
        return specs

    def _describe_plan(self) -> Markup:
        return render("plan", plan=self._dataset.extract(*self._chosen(), dry_run=True))

    def _extract(self) -> Markup:
        job = self._dataset.extract(*self._chosen())
        return Markup("<p>Done: features of {:,} tiles computed, and of {:,} cached.</p>").format(
            job.computed, job.cached
        )

    def _evaluate(self) -> Markup:
        options = {name: widget.value for name, widget in self._options.items()}
        scores = self._dataset.evaluate(*self._chosen(), **options | {"model": options["model"] or None})
        notes = Markup().join(map(note, scores.attrs["notes"]))
        return (
            Markup("<p>Done. The confused tiles are under Results.</p>")
            + ranking_chart(scores, brief=True)
            + notes
        )

    async def _run(self, job: Callable[[], Markup], event: object) -> None:
        """The job has a thread of its own, so the page stays alive."""
        self._set_busy(True)
        self._progress = ("Starting", 0, 0)
        with cluster.watching(lambda *progress: setattr(self, "_progress", progress)):
            running = asyncio.ensure_future(asyncio.to_thread(job))
        while not running.done():
            self._show_progress(*self._progress)
            await asyncio.wait([running], timeout=0.25)
        self._outcome.show(running.result)
        self._plan.show(self._describe_plan)
        self._set_busy(False)
        self._on_finish()

    def _set_busy(self, busy: bool) -> None:
        self._bar.visible = busy
        for widget in (*self._buttons, self._specs, self._typed, *self._options.values()):
            widget.disabled = busy

    def _show_progress(self, label: str, done: int, total: int) -> None:
        self._bar.value = 100 * done // total if total else -1
        self._outcome.put(note(f"{label}: {done:,} of {counted(total, 'task')}" if total else f"{label}…"))


def _evaluation_options() -> dict[str, pn.widgets.Widget]:
    models, splits = list(evaluate.MODELS), {"automatic": None} | {name: name for name in evaluate.SPLITS}
    return {
        "model": pn.widgets.MultiChoice(name="Models", options=models, placeholder="Chosen by size", **_WIDE),
        "split": pn.widgets.Select(name="Split", options=splits, **_WIDE),
        "folds": pn.widgets.IntInput(name="Folds", value=10, start=2, **_WIDE),
        "repeats": pn.widgets.IntInput(name="Repeats", value=1, start=1, **_WIDE),
        "seed": pn.widgets.IntInput(name="Seed", value=0, start=0, **_WIDE),
    }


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
