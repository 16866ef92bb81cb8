"""The charts of a result, and plotting them in one call."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from markupsafe import Markup

from texstore.errors import UsageError, suggest
from texstore.report.confusion import Confusions
from texstore.report.markup import Plot, as_text, note, render
from texstore.report.scores import choose, problems, protocol, ranked, require_scores, title

_MOST_CURVES, _MOST_RANKS = 12, 20


class Axis(NamedTuple):
    """Shares from a round figure up to 100%."""

    ticks: list[float]

    @classmethod
    def down_to(cls, least: float) -> "Axis":
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.25) if least >= 1 - 4 * step)
        steps = max(1, int(np.ceil((1 - least) / step - 1e-9)))
        return cls([1 - step * number for number in range(steps, -1, -1)])

    def at(self, share: float) -> float:
        """Where a share lies, on 0..100."""
        return round(float(np.clip((share - self.ticks[0]) / (1 - self.ticks[0]), 0, 1)) * 100, 2)


def ranking_chart(scores: xr.Dataset, brief: bool = False) -> Markup:
    """Descriptors and models, best first, with their intervals, folds and any published figures."""
    rows = ranked(scores).to_dict("records")
    has_folds = "fold_accuracy" in scores and scores.sizes.get("fold", 1) > 1
    for row in rows:
        row["folds"] = _own(scores, "fold_accuracy", row).tolist() if has_folds else []
        spread = row["std"] if "published" in row else 0
        row["band"] = row.get("low", row["accuracy"] - spread), row.get("high", row["accuracy"] + spread)
    shown = [[row["band"][0], row.get("published", 1), *row["folds"]] for row in rows]
    axis = Axis.down_to(max(0, np.nanmin(np.concatenate(shown))))
    dots = "repeats" if scores.attrs.get("folds") == 1 else "folds"
    return render("ranking", rows=rows, axis=axis, brief=brief, dots=dots)


def cmc_chart(scores: xr.Dataset, chosen: int | None = None) -> Markup:
    """For the best few: how often the true class is among a model's first k guesses."""
    rows = ranked(scores).to_dict("records")
    curves = [
        row | {"place": place, "shares": _own(scores, "cmc", row)[:_MOST_RANKS].tolist()}
        for place, row in enumerate(rows)
        if place < _MOST_CURVES or place == chosen
    ]
    axis = Axis.down_to(min(curve["shares"][0] for curve in curves))
    return render("cmc", curves=curves, axis=axis, chosen=chosen, others=len(rows) - len(curves))


def _own(scores: xr.Dataset, name: str, row: dict[str, Any]) -> np.ndarray:
    values = scores[name].sel(descriptor=row["descriptor"], model=row["model"]).values
    return np.asarray(values[~np.isnan(values)])


KINDS = ("ranking", "cmc", "confusion", "classes")


def plot(
    result: xr.Dataset, kind: str = "ranking", *, descriptor: str | None = None, model: str | None = None
) -> Plot:
    """Draw a result.

    Args:
        result: What `Dataset.evaluate` or `tx.reproduce` returned.
        kind: "ranking" and "cmc" compare all descriptors and models; "confusion" and "classes" show one.
        descriptor, model: Which one. Whatever is left open is the best.

    Returns:
        A chart, which shows itself in Jupyter and prints as a table.

    Example:
        >>> chart = tx.plot(cloth.evaluate("lbp", folds=3), "confusion")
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
        return _of_all(result, cmc_chart, _cmc_table)
    return _of_all(result, ranking_chart, _ranking_table)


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
    confusions = Confusions(chosen)
    if kind == "confusion":
        return Plot(heading, confusions.matrix(), confusions.matrix_text())
    return Plot(heading, confusions.classes(), confusions.classes_text())


def _ranking_table(scores: xr.Dataset) -> pd.DataFrame:
    is_one_test = scores.attrs.get("folds") == 1  # so that there are no folds to differ
    table = ranked(scores).drop(columns=["spec", *["std"] * is_one_test], errors="ignore")
    return table.set_axis(table.index + 1)


def _cmc_table(scores: xr.Dataset) -> pd.DataFrame:
    return scores["cmc"].isel(rank=slice(10)).to_series().dropna().unstack("rank")
