"""Reading the results of `evaluate` and `reproduce`: who won, and which tiles were confused."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import UsageError, counted, suggest

_FIGURES = ("accuracy", "low", "high", "std", "balanced_accuracy", "macro_f1", "published")
_SPLITS = {
    "grouped": "Tiles of one group stay on one side of each split.",
    "random": "Tiles are split at random.",
    "given": "The split is the data set's own.",
}


class Confusion(NamedTuple):
    label: str
    predicted: str
    times: int  # summed over repeats


def require_scores(result: object) -> xr.Dataset:
    if not isinstance(result, xr.Dataset) or not {"accuracy", "std", "cmc"} <= set(result):
        raise UsageError("Expected the result of evaluate or reproduce, with its accuracy, std and cmc.")
    # `sel(model="svm")` leaves a scalar where the charts need a dimension.
    dropped = [
        name
        for name in ("problem", "descriptor", "model")
        if name in result.coords and name not in result.dims
    ]
    scored = [name for name in result if name not in ("truth", "tile_fold", "support", "baseline")]
    expanded = result[scored].expand_dims(dropped)
    # Comparing the two parts' coordinates would load the source of every tile.
    return result.drop_vars(scored).drop_vars(dropped).merge(expanded, compat="override")


def has_answers(scores: xr.Dataset) -> bool:
    """Whether it has every answer that its figures were counted from, and not a part or none."""
    if not {"prediction", "truth", "tile_fold", "support"} <= set(scores):
        return False
    folds = scores["tile_fold"]
    return folds.dims == ("repeat", "tile") and np.count_nonzero(folds.values >= 0) == scores["support"].sum()


def problems(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """The scores of each of a paper's problems. An evaluation is one problem without a name."""
    if "problem" not in result.dims:
        return {"": result}
    return {str(name): result.sel(problem=name, drop=True) for name in result["problem"].values}


def ranked(scores: xr.Dataset) -> pd.DataFrame:
    """A row for each descriptor and model that was run, best first."""
    table = scores[[name for name in _FIGURES if name in scores]].to_dataframe(("descriptor", "model"))
    table = table.reset_index().dropna(subset="accuracy")
    return table.sort_values("accuracy", ascending=False, kind="stable", ignore_index=True)


def choose(scores: xr.Dataset, descriptor: str | None = None, model: str | None = None) -> xr.Dataset:
    """The scores of one descriptor and model: the best of those that fit what is given."""
    if "confusion" not in scores:
        raise UsageError(
            "Only the results of evaluate have confusions. Those of reproduce have a ranking and cmc."
        )
    table = ranked(require_scores(scores))
    for name, wanted in {"descriptor": descriptor, "model": model}.items():
        if wanted is not None:
            if wanted not in set(table[name]):
                raise UsageError(
                    f"The result has no {name} {wanted!r}. {suggest(wanted, table[name].unique())}"
                )
            table = table[table[name] == wanted]
    return scores.sel({name: table[name].iloc[0] for name in ("descriptor", "model") if name in scores.dims})


def confused_pairs(
    scores: xr.Dataset, descriptor: str | None = None, model: str | None = None
) -> list[Confusion]:
    """The mistakes of a descriptor and model, by default the best, with the commonest first."""
    counts = choose(scores, descriptor, model)["confusion"].values
    labels = scores["label"].values.tolist()
    mistakes = [Confusion(labels[i], labels[j], int(counts[i, j])) for i, j in np.argwhere(counts) if i != j]
    return sorted(mistakes, key=lambda mistake: -mistake.times)


def confused_tiles(
    scores: xr.Dataset, label: str, predicted: str, descriptor: str | None = None, model: str | None = None
) -> np.ndarray:
    """Find the tiles in one cell of a confusion matrix, over all repeats.

    Args:
        scores: What `Dataset.evaluate` returned.
        label: The tiles' true class.
        predicted: The class that they were called.
        descriptor, model: Whose answers; by default the best's.

    Returns:
        Positions in the version or selection that was scored. `scores.sel(tile=...)` has their sources.

    Example:
        >>> from texstore.report import confused_tiles
        >>> confused_tiles(cloth.evaluate("lbp", folds=3), "brick", "brick")[:3].tolist()
        [0, 1, 2]
    """
    chosen, labels = choose(scores, descriptor, model), scores["label"].values.tolist()
    if "prediction" not in chosen:
        raise UsageError("This result lacks each tile's prediction. Read it with `tiles=True`.")
    for name in (label, predicted):
        if name not in labels:
            raise UsageError(f"The result has no class {name!r}. {suggest(name, labels)}")
    called = (chosen["prediction"].values == labels.index(predicted)).any(axis=0)
    return chosen["tile"].values[called & (chosen["truth"].values == labels.index(label))]


def title(result: xr.Dataset) -> str:
    about = result.attrs
    if "experiment" in about:
        return f"{about['experiment']}, beside the published figures"
    version = f" (version {about['version']})" if "version" in about else ""
    return f"Texture descriptors on {about.get('dataset', 'a data set')}{where_clause(about)}{version}"


def where_clause(about: dict[Any, Any]) -> str:
    return f" where {about['selection']}" if "selection" in about else ""


def protocol(result: xr.Dataset) -> str:
    """How the scores were measured, in a few sentences."""
    about = result.attrs
    repeats = about.get("repeats", 1)
    if "split" not in about:
        return f"The paper's protocol, averaged over {counted(repeats, 'seed')}."
    again = f", repeated {repeats} times" if repeats > 1 else ""
    sentences = [f"{_sizes(result)}{again}, with seed {about['seed']}.", _SPLITS[about["split"]]]
    if "tested_groups" in about:
        tested = about["tested_groups"]
        sentences.append(f"The 95% intervals rest on {tested:,} tested images, groups or regions.")
    return " ".join(sentences)


def _sizes(result: xr.Dataset) -> str:
    """What was trained on and what was tested, in one repeat."""
    about = result.attrs
    tiles, folds = about["tiles"], about["folds"]
    if not has_answers(result):
        return f"{counted(tiles, 'tile')}, " + (f"in {folds} folds" if folds > 1 else "with one test set")
    by_repeat = result["tile_fold"].values
    if folds == 1:
        trained, tested = (np.count_nonzero(side, axis=1) for side in (by_repeat == -1, by_repeat >= 0))
        return f"Trained on {_span(trained)} tiles and tested on {_span(tested)}"
    tested = np.concatenate([np.bincount(own[own >= 0]) for own in by_repeat])
    tested = tested[tested > 0]  # folds are numbered on through the repeats
    trained = f"at most {tiles - tested.min():,}" if "barred_tiles" in about else _span(tiles - tested)
    return f"{counted(tiles, 'tile')} in {folds} folds, each tested after training on {trained} others"


def _span(counts: np.ndarray) -> str:
    least, most = counts.min(), counts.max()
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"
