"""The labels that a result's held-out predictions speak against."""

from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import UsageError
from texstore.storage.log import Version
from texstore.storage.pieces import LABEL
from texstore.storage.table import Table
from texstore.views import TileIndex
from texstore.views.codes import hashed, image_names
from texstore.views.grids import corners, tiles_of
from texstore.views.spans import ONLY_FOR_INGESTS


def suspect_labels(scores: xr.Dataset) -> pd.DataFrame:
    """Rank the tiles whose label at least half of a result's held-out answers contradict.

    The most accurate row that disagrees suggests a class. The `evidence` is the log of how much likelier a
    tile's answers are for that class than for its label, by each row's confusion matrix. So a mistake that
    models make all the time counts for little, and one that they hardly ever make for much.

    Args:
        scores: What `Dataset.evaluate` or `Dataset.result` returned.

    Returns:
        The likeliest wrong label first: the `label`, the `suggested` one, the `evidence`, how many `answers`
        the tile got, and how many of them are `agreeing` with the suggestion. The index is the position in
        the version and selection that were scored, so take a tile's name from `scores["source"]`.

    Example:
        >>> from texstore.report import suspect_labels
        >>> scores = cloth.relabel("grass", tiles=[3]).evaluate("lbp", "glcm", folds=3)
        >>> suspect_labels(scores).loc[3, ["label", "suggested"]].tolist()
        ['grass', 'brick']
    """
    if "prediction" not in scores:
        raise UsageError("This result has no tiles: it was opened without them, or their data set is gone.")
    classes, truth = scores["label"].values, scores["truth"].values
    worst_first = scores["accuracy"].values.ravel().argsort(kind="stable")
    answers = scores["prediction"].values.reshape(len(worst_first), -1, len(truth))
    tested = (answers[0] >= 0).sum(axis=0, dtype=np.int32)
    against = ((answers >= 0) & (answers != truth)).sum(axis=(0, 1), dtype=np.int32)
    tiles = np.flatnonzero((against > 0) & (2 * against >= tested * len(answers)))
    answers, truth, tested = answers.take(tiles, axis=2), truth[tiles], tested[tiles]

    suggested, evidence = truth, np.zeros(len(tiles), np.float32)
    for row, repeat in product(worst_first, range(answers.shape[1])):
        answer = answers[row, repeat]
        suggested = np.where((answer >= 0) & (answer != truth), answer, suggested)
    confusions = scores["confusion"].values.reshape(-1, len(classes), len(classes))
    for own, confusion in zip(answers, confusions, strict=True):
        counts = confusion.astype(np.float32) / len(own) + 1 / len(classes)  # nothing is impossible
        chances = np.log(counts / counts.sum(axis=1, keepdims=True))
        for answer in own:
            evidence += (chances[suggested, answer] - chances[truth, answer]) * (answer >= 0)
    columns = {
        "label": pd.Categorical.from_codes(truth, classes),
        "suggested": pd.Categorical.from_codes(suggested, classes),
        "evidence": (evidence := evidence / tested.astype(np.float32)),
        "answers": tested * len(answers),
        "agreeing": (answers == suggested).sum(axis=(0, 1), dtype=np.int32),
    }
    return pd.DataFrame(columns, pd.Index(tiles, name="tile")).take(_falling(evidence))


def _falling(values: np.ndarray) -> np.ndarray:
    """A stable order. The values are few, and NumPy sorts small whole numbers in linear time."""
    ranks, distinct = pd.factorize(-values, sort=True)
    return np.argsort(ranks.astype(np.min_scalar_type(len(distinct))), kind="stable")


def are_unchanged(seen: TileIndex, tiles: np.ndarray, later: Version) -> np.ndarray:
    """Whether a later version has a tile of the same label at each one's place. It reads what has changed."""
    written, orders = Table(later, without=ONLY_FOR_INGESTS).written_since(seen.version)
    pieces, ranks = seen.locate(tiles)
    codes, stride = seen.codes.take(pieces), later.facts.rule.stride or 0
    held = written.assign(source=hashed(image_names(written)), label=written[LABEL])
    held = held[held["source"].isin(codes["source"])]
    wanted = _keys(codes, **corners(seen.codes, stride, pieces, ranks))
    rows, y, x = tiles_of(held, stride)
    is_held = np.asarray(wanted.isin(_keys(held.take(rows), y, x)))
    return is_held if orders is None else is_held | ~np.isin(codes["order"], orders)


def _keys(pieces: pd.DataFrame, y: np.ndarray, x: np.ndarray) -> pd.MultiIndex:
    own = pieces[["source", "height", "width", "label"]].astype({"label": object})
    return pd.MultiIndex.from_frame(own.assign(y=y, x=x))
