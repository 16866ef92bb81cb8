"""Deciding, from headers alone, which pages can join a data set."""

import numpy as np
import pandas as pd

from texstore.errors import InputError, counted, listing
from texstore.ingest.planning import MOST_TILE_BYTES, pixel_bytes
from texstore.ingest.summary import Summary
from texstore.storage.rule import Rule


def require_one_kind(pieces: pd.DataFrame, names: str = "relative") -> None:
    """Pixels are never converted, so a data set holds one type and one number of channels."""
    kinds = pieces.drop_duplicates(["dtype", "channels"])
    if len(kinds) > 1:
        first, second = (
            f"{kind[names]} has {8 * np.dtype(kind['dtype']).itemsize}-bit pixels ({kind['dtype']}) "
            f"in {counted(kind['channels'], 'channel')}"
            for kind in kinds.head(2).to_dict("records")
        )
        raise InputError(
            f"One data set holds one kind of pixel, but {first} and {second}. "
            "Ingest them into separate data sets, or convert the files."
        )


def usable_pages(pages: pd.DataFrame, rule: Rule, summary: Summary) -> pd.DataFrame:
    require_one_kind(pages)
    small = (pages["height"] < (rule.tile or 1)) | (pages["width"] < (rule.tile or 1))
    if small.any():
        summary.notes.append(
            f"Images left out because they are smaller than a tile of {rule.tile or 1} px: {small.sum():,} "
            f"({listing(pages.loc[small, 'relative'].unique(), most=20)})."
        )
    pages = pages[~small]
    area = pages["height"] * pages["width"] if rule.tile is None else pd.Series(rule.tile**2, pages.index)
    if (huge := area * pixel_bytes(pages) > MOST_TILE_BYTES).any():
        raise InputError(
            f"A tile of {listing(pages.loc[huge, 'relative'].unique())} would pass the limit of "
            f"{MOST_TILE_BYTES >> 20} MiB. Cut large images into smaller tiles, as with --tile 256."
        )
    return pages
