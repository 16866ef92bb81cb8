"""Single tiles that were dropped. Their pieces stay in the table with no tiles, so that they stay dropped."""

import numpy as np
import pandas as pd

from texstore.ingest.merging.runs import cut_by_labels
from texstore.ingest.merging.twins import tile_table
from texstore.storage.pieces import LEFT_OUT, has_regions, is_left_out

_MARK, _LEAVING = "yes", "leaving"


def leave_out(table: pd.DataFrame, tiles: pd.DataFrame, leaves: np.ndarray, stride: int) -> pd.DataFrame:
    """The pieces without some tiles. `tiles` is their `tile_table`, and `leaves` has a flag for each."""
    if not leaves.any():
        return table
    is_touched = np.isin(tiles["piece"], tiles["piece"][leaves])
    marks = pd.DataFrame({LEFT_OUT: np.where(leaves[is_touched], _LEAVING, "")}, dtype="str")
    table = table.assign(**{LEFT_OUT: np.where(is_left_out(table), _MARK, "")}).astype({LEFT_OUT: "str"})
    table = cut_by_labels(table, tiles[is_touched], marks, stride)
    is_out = (table[LEFT_OUT] == _LEAVING) & (table["count"] > 0)
    table[LEFT_OUT] = table[LEFT_OUT].replace(_LEAVING, "").mask(is_out, _MARK)
    cells = (table["rows"] * table["columns"])[is_out].tolist()
    table.loc[is_out, "kept"] = ["00" * -(-count // 8) for count in cells]
    table.loc[is_out, ["start", "count"]] = 0
    table.loc[is_out, "segment"] = ""
    return table


def left_out_again(arrived: pd.DataFrame, out: pd.DataFrame, stride: int) -> pd.DataFrame:
    """Arriving pieces, less the tiles of the held pieces that are `out`. Both number their files alike."""
    grids = out.assign(count=out["rows"] * out["columns"], kept="")
    is_own = arrived["file"].isin(out["file"])
    own = arrived[is_own]
    tiles = tile_table(own, stride)
    leaves = _places(own, tiles).isin(_places(grids, tile_table(grids, stride)))
    if not leaves.any():
        return arrived
    pieces = pd.concat([arrived[~is_own], leave_out(own, tiles, leaves, stride)], ignore_index=True)
    return pieces.fillna({LEFT_OUT: ""}).sort_values("file", kind="stable", ignore_index=True)


def _places(pieces: pd.DataFrame, tiles: pd.DataFrame) -> pd.MultiIndex:
    """A new segmentation gives other ids, so a region is known by its box and its area."""
    extent = ["height", "width", "area"] * has_regions(pieces)
    sizes = {name: pieces[name].to_numpy()[tiles["piece"]] for name in extent}
    return pd.MultiIndex.from_frame(tiles.drop(columns="piece").assign(**sizes))
