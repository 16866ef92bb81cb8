"""Results plotted in one call."""

from collections.abc import Callable

import pandas as pd
import xarray as xr
from markupsafe import Markup

from texstore.errors import UsageError, suggest
from texstore.report import charts
from texstore.report.markup import note
from texstore.report.output import Plot, as_text
from texstore.report.scores import choose, problems, protocol, ranked, require_scores, title

KINDS = ("ranking", "cmc", "confusion", "classes")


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
        lines += [name, as_text(table(scores))]
    remarks = [protocol(result), *result.attrs.get("notes", ())]
    return Plot(
        title(result), Markup().join([*html, *map(note, remarks)]), "\n".join(filter(None, lines + remarks))
    )


def _of_one(chosen: xr.Dataset, kind: str) -> Plot:
    heading = f"{chosen['descriptor'].item()} with {chosen['model'].item()}"
    if kind == "confusion":
        return Plot(heading, charts.confusion_chart(chosen), as_text(chosen["confusion"].to_pandas()))
    table = chosen[["precision", "recall", "f1"]].reset_coords(drop=True).to_dataframe()
    return Plot(heading, charts.classes_chart(chosen), as_text(table))


def _ranking_table(scores: xr.Dataset) -> pd.DataFrame:
    table = ranked(scores).drop(columns="spec", errors="ignore")
    return table.set_axis(table.index + 1)


def _cmc_table(scores: xr.Dataset) -> pd.DataFrame:
    return scores["cmc"].isel(rank=slice(10)).to_series().dropna().unstack("rank")
