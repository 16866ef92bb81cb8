"""Results plotted in one call."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xarray as xr
from markupsafe import Markup

from texstore.errors import UsageError, suggest

from . import charts
from .markup import for_notebook, note, percent
from .page import write_page
from .scores import choose, problems, protocol, ranked, require_scores, title

KINDS = ("ranking", "cmc", "confusion", "classes")


@dataclass(frozen=True)
class Plot:
    """A chart in Jupyter, and a table of its figures anywhere else."""

    title: str
    html: Markup
    text: str

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it as a web page."""
        return write_page(path, self.title, Markup("<section>{}</section>").format(self.html))

    def _repr_html_(self) -> str:
        return str(for_notebook(Markup("<h2>{}</h2>{}").format(self.title, self.html)))

    def __repr__(self) -> str:
        return f"{self.title}\n{self.text}"


def plot(
    result: xr.Dataset, kind: str = "ranking", *, descriptor: str | None = None, model: str | None = None
) -> Plot:
    """Chart the result of `evaluate` or `reproduce`.

    kind: `ranking` or `cmc` compare all descriptors and models. `confusion` and `classes` (precision and
        recall) show one pair: the best, or the best with the `descriptor` or `model` that is given.
    """
    if kind not in KINDS:
        raise UsageError(f"There is no plot {kind!r}. {suggest(kind, KINDS)}")
    result = require_scores(result)
    if kind in ("confusion", "classes"):
        return _of_one(choose(result, descriptor, model), kind)
    if descriptor or model:
        raise UsageError(
            f"The {kind} plot compares all descriptors and models. Narrow the result with .sel()."
        )
    if kind == "cmc":
        return _of_all(result, charts.cmc_chart, _cmc_table)
    return _of_all(result, charts.ranking_chart, _ranking_table)


def _of_all(
    result: xr.Dataset, chart: Callable[[xr.Dataset], Markup], table: Callable[[xr.Dataset], pd.DataFrame]
) -> Plot:
    html, lines = [], []
    for name, scores in problems(result).items():
        html.append((Markup("<h3>{}</h3>").format(name) if name else Markup()) + chart(scores))
        lines += [name, _text(table(scores))]
    remarks = [protocol(result), *result.attrs.get("notes", ())]
    return Plot(
        title(result), Markup().join([*html, *map(note, remarks)]), "\n".join(filter(None, lines + remarks))
    )


def _of_one(chosen: xr.Dataset, kind: str) -> Plot:
    heading = f"{chosen['descriptor'].item()} with {chosen['model'].item()}"
    if kind == "confusion":
        return Plot(heading, charts.confusion_chart(chosen), _text(chosen["confusion"].to_pandas()))
    table = chosen[["precision", "recall", "f1"]].reset_coords(drop=True).to_dataframe()
    return Plot(heading, charts.classes_chart(chosen), _text(table))


def _ranking_table(scores: xr.Dataset) -> pd.DataFrame:
    table = ranked(scores).drop(columns="spec", errors="ignore")
    return table.set_axis(table.index + 1)


def _cmc_table(scores: xr.Dataset) -> pd.DataFrame:
    return scores["cmc"].isel(rank=slice(10)).to_series().dropna().unstack("rank")


def _text(table: pd.DataFrame) -> str:
    text = table.to_string(float_format=percent, na_rep="–")
    # A terminal would obey the control characters of a label.
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
