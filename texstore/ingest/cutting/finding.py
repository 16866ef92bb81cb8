"""Telling the wanted pieces that the store has from those that it lacks."""

import numpy as np
import pandas as pd

from texstore.storage import receipts
from texstore.storage.pieces import is_blank, is_outlined, whole_digests
from texstore.storage.rule import Rule

_GRID = ["digest", "page", "top", "left", "rows", "columns"]
_NO_TILES = {"segment": "", "start": 0, "count": 0, "kept": "", "masked": False, "content": np.uint64(0)}


def are_runs(wanted: pd.DataFrame, rule: Rule) -> bool:
    """Whether the pieces are annotated tiles, which the store may have in pieces of any other shape."""
    return is_outlined(wanted) and not rule.regions


def found_and_lacking(
    wanted: pd.DataFrame, known: pd.DataFrame, rule: Rule
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those that are known, with where they lie, and the rest. Only runs are divided between the two."""
    blank, wanted = wanted[is_blank(wanted)].assign(**_NO_TILES), wanted[~is_blank(wanted)]
    if are_runs(wanted, rule):
        since = wanted["unchanged_since"].groupby(whole_digests(wanted)).max()
        is_right = known["reading"].to_numpy() >= since.reindex(whole_digests(known)).to_numpy()
        found, lacking = found_runs(wanted, known[is_right], rule.stride or 1)
    else:
        found = receipts.still_right(wanted, known)
        lacking = wanted.drop(index=found.index)
    if len(blank):
        found = pd.concat([found, blank]) if len(found) else blank
    return found, lacking


def found_runs(wanted: pd.DataFrame, known: pd.DataFrame, stride: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Divide runs into the parts that lie in one row of a known piece, and the parts that lie in none.

    The rows of all pages are laid end to end, so that each run and each known row is a span of numbers.
    """
    wanted, known = wanted[wanted["columns"] > 0], known[known["columns"] > 0]
    if wanted.empty or known.empty:
        return wanted[:0].assign(**_NO_TILES), wanted
    corners, width = _numbered_corners(pd.concat([each[_GRID] for each in (wanted, known)]), stride)
    piece, row = _counted_out(known["rows"].to_numpy())
    columns = known["columns"].to_numpy(np.int64)[piece]
    starts = corners[len(wanted) :][piece] + row * width
    rising = np.argsort(starts, kind="stable")
    piece, first_cell, starts = piece[rising], (row * columns)[rising], starts[rising]
    reach = np.maximum.accumulate(starts + columns[rising])
    own = np.maximum(starts, np.append(0, reach[:-1]))  # where known rows overlap, the first serves

    first, edges = corners[: len(wanted)], np.unique([own, reach])
    last = first + wanted["columns"].to_numpy()
    low = edges.searchsorted(first, "right")
    run, rank = _counted_out(edges.searchsorted(last) - low + 1)
    edges = np.concatenate([[0], edges, [last.max()]])
    begin, end = (
        np.maximum(first[run], edges[low[run] + rank]),
        np.minimum(last[run], edges[low[run] + rank + 1]),
    )
    parts = wanted.iloc[run].reset_index(drop=True)
    parts = parts.assign(left=parts["left"] + (begin - first[run]) * stride, columns=end - begin)

    holder = np.minimum(reach.searchsorted(begin, "right"), len(reach) - 1)
    has = (own[holder] <= begin) & (begin < reach[holder])
    cells = (first_cell[holder] + begin - starts[holder])[has]
    return _within(parts[has], known.iloc[piece[holder[has]]], cells), parts[~has]


def cut_alike(pieces: pd.DataFrame, others: pd.DataFrame, stride: int) -> pd.DataFrame:
    """Stored pieces, cut wherever labels or annotations have cut other pieces of the same files."""
    pieces, others = pieces.reset_index(drop=True), others.assign(digest=whole_digests)
    grids = (pd.MultiIndex.from_frame(each.assign(digest=whole_digests)[_GRID]) for each in (pieces, others))
    is_unlike = ~next(grids).isin(next(grids)) & (pieces["columns"] > 0)
    if (unlike := pieces[is_unlike]).empty:
        return pieces
    piece, row = _counted_out(unlike["rows"].to_numpy())
    rows = unlike.iloc[piece].reset_index(names="piece")
    rows = rows.assign(top=rows["top"] + row * stride, rows=1)
    parts = pd.concat(found_runs(rows, others, stride))[rows.columns].sort_values(["piece", "top", "left"])
    whole = pieces.loc[parts["piece"]].set_axis(parts.index)
    down, across = ((parts[name].to_numpy() - whole[name].to_numpy()) // stride for name in ("top", "left"))
    cells = down * whole["columns"].to_numpy() + across
    runs = _within(parts, whole, cells).assign(content=whole["content"].to_numpy() * (cells == 0))
    return pd.concat([pieces[~is_unlike], runs.drop(columns="piece")], ignore_index=True)


def _numbered_corners(pieces: pd.DataFrame, stride: int) -> tuple[np.ndarray, int]:
    """The number of each piece's first tile, and by how much the numbers grow from one row to the next."""
    page = pieces.assign(digest=whole_digests).groupby(["digest", "page"]).ngroup().to_numpy(np.int64)
    row, column = (pieces[name].to_numpy(np.int64) // stride for name in ("top", "left"))
    height, width = (row + pieces["rows"]).max(), (column + pieces["columns"]).max()
    return (page * height + row) * width + column, int(width)


def _counted_out(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For things that have so many members each: every member's thing, and its rank there."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _within(runs: pd.DataFrame, holders: pd.DataFrame, cells: np.ndarray) -> pd.DataFrame:
    """The runs, with where they lie, given the piece that holds each and its first cell in that grid."""
    skipped, count, kept = cells.copy(), runs["columns"].to_numpy().copy(), [""] * len(runs)
    for at, text in enumerate(holders["kept"].tolist()):
        if text:
            bits = np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8))
            own = bits[cells[at] : cells[at] + count[at]]
            skipped[at], count[at] = bits[: cells[at]].sum(), own.sum()
            kept[at] = np.packbits(own).tobytes().hex()
    return runs.assign(
        segment=pd.array(np.where(count > 0, holders["segment"], ""), "str"),
        start=holders["start"].to_numpy() + skipped,
        count=count,
        kept=pd.array(kept, "str"),
        masked=holders["masked"].to_numpy(),
        content=np.uint64(0),
    )
