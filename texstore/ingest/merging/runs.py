"""A piece has one set of labels, so it is cut into runs where its tiles come to differ."""

import numpy as np
import pandas as pd


def cut_by_labels(
    table: pd.DataFrame, tiles: pd.DataFrame, labels: pd.DataFrame, stride: int
) -> pd.DataFrame:
    """The pieces, with these labels for all the tiles of some. The tiles keep their order.

    `tiles` has each one's `y` and `x`, and the position of its `piece` in the table.
    """
    table = table.reset_index(drop=True)
    piece, y, x = (tiles[name].to_numpy() for name in ("piece", "y", "x"))
    is_first = np.diff(piece, prepend=-1) != 0
    differs = (labels != labels.shift()).any(axis=1).to_numpy() & ~is_first
    is_cut = np.isin(piece, piece[differs])
    is_apart = (np.diff(y, prepend=0) != 0) | (np.diff(x, prepend=0) != stride)
    starts = np.flatnonzero(is_first | differs | (is_cut & is_apart))
    runs = table.iloc[piece[starts]].reset_index(drop=True)
    runs = runs.assign(**labels.iloc[starts].reset_index(drop=True))
    lengths, ranks = np.diff(starts, append=len(y)), starts - piece.searchsorted(piece[starts])
    cut = {"top": y[starts], "left": x[starts], "rows": 1, "columns": lengths, "count": lengths, "kept": ""}
    # An image is counted by the piece at its corner, even if the tile there was not kept.
    is_indented = (runs["top"] != y[starts]) | (runs["left"] != x[starts])
    corners = runs.set_axis(piece[starts])[np.asarray(is_cut[starts] & (ranks == 0) & is_indented)]
    corners = corners.assign(rows=1, columns=1, count=0, start=0, kept="00", segment="", content=0)
    for name, values in (cut | {"start": runs["start"] + ranks}).items():
        runs[name] = pd.Series(values, runs.index, runs[name].dtype).where(is_cut[starts], runs[name])
    runs["content"] = np.where(ranks == 0, runs["content"], np.uint64(0))
    parts = [table.drop(index=np.unique(piece)), corners.astype(runs.dtypes), runs.set_axis(piece[starts])]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
