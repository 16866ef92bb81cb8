"""Telling which held tile a new one is, after its file or its outlines have changed.

In the same picture, a tile is known by its place, and a region by its pixels, whatever its id. In a picture
that was rewritten, those pixels must also have the values that they had.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from texstore import cluster
from texstore.errors import DamageError
from texstore.storage.objects import Objects
from texstore.storage.pieces import has_regions
from texstore.storage.segments import Segment
from texstore.views.grids import tiles_of

_LEAST_SHARE = 0.75
"""Of the pixels that either of two regions has, both must have more. The half of a divided cell has not."""
_CANDIDATES = 4
_PLACE = ["file", "page", "y", "x"]
_COMPARED = ["y", "x", "height", "width", "segment", "row"]


def tile_table(pieces: pd.DataFrame, stride: int) -> pd.DataFrame:
    """For each tile, the position of its `piece`, its `file`, `page`, `y` and `x`."""
    piece, y, x = tiles_of(pieces, stride)
    own = {name: pieces[name].to_numpy()[piece] for name in ("file", "page")}
    return pd.DataFrame({"piece": piece, **own, "y": y, "x": x}, dtype="int64")


def twins(
    objects: Objects, held: pd.DataFrame, new: pd.DataFrame, rewritten: pd.Series, stride: int
) -> pd.Series:
    """By the number of each new tile that was held, the index of the piece that held it.

    Both tables number their files alike, and `rewritten` has those whose pixels have changed.
    """
    before, now = (_stored_tiles(pieces, stride) for pieces in (held, new))
    if has_regions(new):
        pairs = _near_pairs(before, now)
    else:
        pairs = before[["number", *_PLACE]].merge(now[["number", *_PLACE]], on=_PLACE)
        pairs = pairs[["number_x", "number_y"]].set_axis(["before", "now"], axis=1)
    one, other = (
        tiles.iloc[pairs[side]].set_axis(pairs.index) for side, tiles in [("before", before), ("now", now)]
    )
    is_rewritten = one["file"].isin(rewritten)
    compared = one[_COMPARED].join(other[_COMPARED].add_suffix("_now")).assign(is_rewritten=is_rewritten)
    is_same = (one["segment"] == other["segment"]) & (one["row"] == other["row"])
    is_sure = (is_same & (one[_PLACE] == other[_PLACE]).all(axis=1)) | ~(is_rewritten | has_regions(new))
    share = _shares(objects, compared[~is_sure]).reindex(pairs.index, fill_value=1.0)
    if has_regions(new):
        # Its stored pixels may be damaged, or under a new mask. And of equal regions, the id tells.
        alike = ["outline", "area", "y", "x", "height", "width"]
        is_namesake = (one[alike] == other[alike]).all(axis=1)
        share = share.mask(is_namesake & ~is_rewritten, share.clip(lower=np.nextafter(_LEAST_SHARE, 1)))
        share += is_namesake & (share == 1)
    pairs = _mutual_best(pairs.assign(share=share)[share > _LEAST_SHARE])
    return pd.Series(held.index[before["piece"].to_numpy()[pairs["before"]]], pairs["now"].to_numpy())


def _stored_tiles(pieces: pd.DataFrame, stride: int) -> pd.DataFrame:
    tiles = tile_table(pieces, stride).reset_index(names="number")
    names = ["height", "width", "segment", "start"] + ["outline", "area"] * has_regions(pieces)
    tiles = tiles.join(pieces[names].reset_index(drop=True), on="piece")
    return tiles.assign(row=tiles["start"] + tiles.groupby("piece").cumcount())


def _near_pairs(before: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """The numbers of regions whose boxes are near enough for them to be one."""
    from scipy.spatial import KDTree

    def boxes(tiles: pd.DataFrame) -> np.ndarray:
        corners = tiles[["y", "x"]].to_numpy()
        return np.hstack([corners, corners + tiles[["height", "width"]].to_numpy()])

    def points(tiles: pd.DataFrame) -> np.ndarray:  # other images lie further off than any region
        return np.hstack([boxes(tiles), tiles[["file", "page"]].to_numpy() * 2.0**34])

    _, nearest = KDTree(points(before)).query(points(now), _CANDIDATES, distance_upper_bound=2.0**33)
    pairs = pd.DataFrame({"before": np.ravel(nearest), "now": now["number"].to_numpy().repeat(_CANDIDATES)})
    pairs = pairs[pairs["before"] < len(before)]
    one, other = before.iloc[pairs["before"]], now.iloc[pairs["now"]]
    sides = np.minimum(boxes(one), boxes(other))[:, 2:] - np.maximum(boxes(one), boxes(other))[:, :2]
    areas = np.array([one["area"], other["area"]])
    most_shared = np.minimum(sides.clip(0).prod(axis=1), areas.min(axis=0))
    return pairs[most_shared > _LEAST_SHARE * areas.max(axis=0)]


def _mutual_best(pairs: pd.DataFrame) -> pd.DataFrame:
    """A tile with two equally good twins has none."""
    best = (pairs.groupby(side)["share"].transform("max") for side in ("before", "now"))
    pairs = pairs[(pairs["share"] == next(best)) & (pairs["share"] == next(best))]
    return pairs[~pairs["before"].duplicated(keep=False) & ~pairs["now"].duplicated(keep=False)]


def _shares(objects: Objects, pairs: pd.DataFrame) -> pd.Series:
    """For each pair, the share of their valid pixels that both tiles have."""
    shares = pd.Series(0.0, pairs.index)
    if tasks := [group for _, group in pairs.groupby(["segment", "segment_now"])]:
        found = cluster.run_each(partial(_compare, objects), tasks, title="Comparing labelled tiles")
        shares.loc[pd.concat(tasks).index] = np.concatenate(found)
    return shares


def _compare(objects: Objects, pairs: pd.DataFrame) -> list[float]:
    """All the pairs lie in the same two segments."""
    try:
        before = _read(objects, pairs["segment"], pairs["row"])
    except DamageError:
        return [0.0] * len(pairs)
    now = _read(objects, pairs["segment_now"], pairs["row_now"])
    return [_share(pair, before[pair.row], now[pair.row_now]) for pair in pairs.itertuples()]


def _read(objects: Objects, segments: pd.Series, rows: pd.Series) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
    """The pixels of some rows of one segment, and which are valid, without padding."""
    tiles = Segment(objects, segments.iloc[0]).read(wanted := np.unique(rows))
    valid = np.ones_like(tiles.pixels[:, 0], bool) if tiles.valid is None else tiles.valid
    each = zip(wanted.tolist(), tiles.pixels, valid, np.asarray(tiles.sizes).tolist(), strict=True)
    return {
        row: (pixels[:, :height, :width], own[:height, :width]) for row, pixels, own, (height, width) in each
    }


def _share(pair: Any, before: tuple[np.ndarray, np.ndarray], now: tuple[np.ndarray, np.ndarray]) -> float:
    top, left = max(pair.y, pair.y_now), max(pair.x, pair.x_now)
    bottom = min(pair.y + pair.height, pair.y_now + pair.height_now)
    right = min(pair.x + pair.width, pair.x_now + pair.width_now)
    (pixels, valid), (pixels_now, valid_now) = (
        [array[..., top - y : bottom - y, left - x : right - x] for array in tile]
        for tile, y, x in [(before, pair.y, pair.x), (now, pair.y_now, pair.x_now)]
    )
    both = valid & valid_now
    if pair.is_rewritten and pixels[:, both].tobytes() != pixels_now[:, both].tobytes():
        return 0.0
    return float(both.sum() / max(before[1].sum() + now[1].sum() - both.sum(), 1))
