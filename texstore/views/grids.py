"""The tiles in pieces' grids: where each lies, and cutting pieces down to some of them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from texstore.storage.pieces import kept_cells
from texstore.views.codes import with_tiles

Places = list[tuple[str, np.ndarray]]
"""For each condition on `y` or `x`: that axis, and its values that meet the condition."""
Chooser = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Whether to keep each tile, given what `tiles_of` returns."""

_IMAGE = ["source", "page"]
_CROPPED_TILES = 2**18  # at a time, since each takes several wide numbers


def corners(table: pd.DataFrame, stride: int, pieces: np.ndarray, ranks: np.ndarray) -> dict[str, np.ndarray]:
    """The `y` and `x` of tiles, from their pieces in the table and their ranks within those."""
    cells = ranks.copy()
    kept = table["kept"].array
    if len(sparse := np.flatnonzero(kept[pieces] != "")):
        for piece, members in pd.Series(sparse).groupby(pieces[sparse]).indices.items():
            cells[sparse[members]] = kept_cells(kept[piece])[ranks[sparse[members]]]
    row, column = np.divmod(cells, table["columns"].to_numpy()[pieces])
    top, left = (table[corner].to_numpy()[pieces] for corner in ("top", "left"))
    return {"y": top + row * stride, "x": left + column * stride}


def tiles_of(table: pd.DataFrame, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every tile of a table: its piece's row, its `y` and its `x`."""
    counts = table["count"].to_numpy(np.int64)
    pieces = np.repeat(np.arange(len(table)), counts)
    corner = corners(table, stride, pieces, np.arange(len(pieces)) - (np.cumsum(counts) - counts)[pieces])
    return pieces, corner["y"], corner["x"]


def cropped(pieces: pd.DataFrame, choose: Chooser, stride: int) -> pd.DataFrame:
    """The chosen tiles. A piece that loses some becomes one for each run of neighbours in a row."""
    return _counted_once(_runs(_with_totals(pieces), choose, stride))


def at_places(stride: int, pieces: pd.DataFrame, places: Places) -> pd.DataFrame:
    """The pieces, `cropped` to the tiles that lie at these places."""

    def choose(_: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.all([np.isin(y if axis == "y" else x, values) for axis, values in places], axis=0)

    if not places:
        return pieces
    pieces = _with_totals(with_tiles(pieces))
    portion = pieces["count"].to_numpy().cumsum(dtype=np.int64) // _CROPPED_TILES
    portions = np.split(np.arange(len(pieces)), np.flatnonzero(np.diff(portion)) + 1)
    runs = [_runs(pieces.take(own), choose, stride) for own in portions]
    return _counted_once(pd.concat(runs, ignore_index=True))


def content_first(pieces: pd.DataFrame) -> pd.DataFrame:
    """The pieces, with all the content of each outlined image in the first of its pieces that has tiles."""
    ranked = pieces.iloc[np.argsort(pieces["count"].to_numpy() == 0, kind="stable")]
    is_drawn = (ranked["outline"] != "").groupby([ranked[name] for name in _IMAGE]).transform("any")
    moved = _counted_once(_with_totals(ranked))["content"]
    return pieces.assign(content=moved.where(is_drawn, ranked["content"]))


def _with_totals(pieces: pd.DataFrame) -> pd.DataFrame:
    return pieces.assign(content=pieces.groupby(_IMAGE)["content"].transform("sum").to_numpy(np.uint64))


def _counted_once(runs: pd.DataFrame) -> pd.DataFrame:
    """From runs that each have their image's content, to runs that add up to it."""
    return runs.assign(content=np.where(runs.duplicated(_IMAGE), np.uint64(0), runs["content"]))


def _runs(pieces: pd.DataFrame, choose: Chooser, stride: int) -> pd.DataFrame:
    piece, y, x = tiles_of(pieces, stride)
    chosen = choose(piece, y, x)
    is_whole = (np.bincount(piece[chosen], minlength=len(pieces)) == pieces["count"].to_numpy())[piece]
    is_beside = (y == np.roll(y, 1)) & (x == np.roll(x, 1) + stride)
    follows = (np.diff(piece, prepend=-1) == 0) & np.roll(chosen, 1) & (is_whole | is_beside)
    starts = np.flatnonzero(chosen & ~follows)
    lengths = np.diff(np.cumsum(chosen)[starts] - 1, append=chosen.sum())
    ranks = starts - piece.searchsorted(piece[starts])
    runs = pieces.iloc[piece[starts]].reset_index(drop=True)
    cut = {"top": y[starts], "left": x[starts], "rows": 1, "columns": lengths, "count": lengths, "kept": ""}
    for name, values in (cut | {"start": runs["start"] + ranks}).items():
        runs[name] = pd.Series(values, runs.index, runs[name].dtype).mask(is_whole[starts], runs[name])
    return runs
