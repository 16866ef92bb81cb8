"""Deciding from headers which pages join a data set, and dividing them into pieces and segments.

The plan depends on the images' sizes and order alone, so the same folder gives the same segments anywhere.
"""

import math
import warnings
from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import pandas as pd
from rich.filesize import decimal

from texstore.errors import InputError, StoreError, TexstoreWarning, counted, listing
from texstore.ingest.cutting.cuts import outlined_pieces
from texstore.inputs import channels_in_words
from texstore.storage import segments
from texstore.storage.objects import Objects
from texstore.storage.pieces import is_outlined
from texstore.storage.rule import Rule

MOST_TILE_BYTES = 512 << 20
_SEGMENTS_A_TASK = 2  # of outlined pieces, which it holds all at once to sort them by size


def pixel_bytes(pages: pd.DataFrame) -> np.ndarray:
    """What a pixel of each page takes in the store. They all have one type and number of channels."""
    grey = np.dtype(pages["dtype"].iloc[0]).itemsize * pages["channels"].iloc[0] if len(pages) else 1
    return np.where(pages["is_rgb"], 3 * grey, grey)


def pixel_loads(pages: pd.DataFrame) -> np.ndarray:
    """How many bytes a pixel of each page counts for, in filling a segment.

    A value range is sampled segment by segment. So RGB that needs one is shared out as its luma would be,
    and grey descriptors give the same bits whether or not the colour is stored.
    """
    needs_range = len(pages) and pages["dtype"].iloc[0] != "uint8"
    return pixel_bytes(pages.assign(is_rgb=False) if needs_range else pages)


def plan_pieces(pages: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """Blocks of `rows` × `columns` tiles of `height` × `width` at `top` and `left`. Each fits a segment."""
    if "cuts" in pages and len(pages):
        return outlined_pieces(pages)
    if not rule.tile or not rule.stride:
        whole = {"height": pages["page_height"], "width": pages["page_width"]}
        return pages.assign(top=0, left=0, rows=1, columns=1, divided=False, **whole)
    rows, columns = ((pages[side] - rule.tile) // rule.stride + 1 for side in ("page_height", "page_width"))
    pieces = pages.assign(top=0, left=0, rows=rows, columns=columns, height=rule.tile, width=rule.tile)
    tile_bytes = max(rule.tile, rule.stride) ** 2 * pixel_loads(pages)
    most = np.clip(segments.SEGMENT_BYTES // tile_bytes, 1, segments.SEGMENT_TILES)
    large = pieces["divided"] = rows * columns > most
    divided = zip(pieces[large].to_dict("records"), most[large].tolist(), strict=True)
    parts = [part for page, room in divided for part in _divide(page, room, rule.stride)]
    if parts:
        pieces = pd.concat([pieces[~large], pd.DataFrame(parts)])
    return pieces.sort_values(["file", "page", "top", "left"], ignore_index=True)


def _divide(page: dict[Any, Any], most: int, stride: int) -> Iterator[dict[Any, Any]]:
    # A power of two across keeps the pieces of a tiled file on its own blocks' edges.
    square = max(1 << (most.bit_length() // 2), most // page["rows"])
    across = min(page["columns"], most if page["banded"] else square)
    down = most // across
    for row in range(0, page["rows"], down):
        for column in range(0, page["columns"], across):
            size = {"rows": min(down, page["rows"] - row), "columns": min(across, page["columns"] - column)}
            yield page | size | {"top": row * stride, "left": column * stride}


def plan_tasks(pieces: pd.DataFrame, keep_order: bool = False) -> list[list[pd.DataFrame]]:
    """The pieces of each segment, of each task. A page that only decodes whole stays in one task."""
    is_rgb = pieces["is_rgb"].to_numpy()
    kinds = [pieces[~is_rgb], pieces[is_rgb]] if is_rgb.any() else [pieces]  # a segment is one or the other
    kinds = [kind for kind in kinds if len(kind)]
    if is_outlined(pieces):
        return [_segments(share) for kind in kinds for share in _shares_by_crop(kind)]
    return [task for kind in kinds for task in _tasks_of_one_kind(kind, keep_order)]


def _shares_by_crop(pieces: pd.DataFrame) -> list[pd.DataFrame]:
    """Outlined pieces for each task. Those of one crop stay together, unless they would overfill it."""
    pieces = pieces.sort_values(keys := ["file", "page", "crop"], kind="stable")
    tiles, size = pieces["columns"] / segments.SEGMENT_TILES, _pixels(pieces) * pixel_loads(pieces)
    load = np.maximum(tiles, size / segments.SEGMENT_BYTES) / _SEGMENTS_A_TASK
    crop = pieces.groupby(keys).ngroup()
    part = (load.groupby(crop).cumsum() - load) // 1
    before = (load.cumsum() - load).groupby([crop, part]).transform("first")
    return [share for _, share in pieces.groupby(before // 1)]


def _segments(pieces: pd.DataFrame) -> list[pd.DataFrame]:
    pieces = _like_sizes_together(pieces)
    sizes = zip(*(pieces[name].tolist() for name in ("columns", "height", "width")), repeat(False))
    starts = segments.segment_starts(sizes, int(pixel_loads(pieces[:1])[0]))
    return [pieces.iloc[start:stop] for start, stop in pairwise([*starts, len(pieces)])]


def _tasks_of_one_kind(pieces: pd.DataFrame, keep_order: bool) -> list[list[pd.DataFrame]]:
    pieces = pieces if keep_order else _like_sizes_together(pieces)
    follows = pieces.duplicated(["file", "page"]).to_numpy()
    continues = pieces["whole"].to_numpy() & follows
    opens_large = pieces.duplicated(["file", "page"], keep="last").to_numpy() & ~follows
    columns = (pieces["rows"] * pieces["columns"], pieces["height"], pieces["width"], opens_large)
    starts = segments.segment_starts(
        zip(*(each.tolist() for each in columns), strict=True), int(pixel_loads(pieces[:1])[0])
    )
    tasks: list[list[pd.DataFrame]] = []
    for start, stop in pairwise([*starts, len(pieces)]):
        if not continues[start]:
            tasks.append([])
        tasks[-1].append(pieces.iloc[start:stop])
    return tasks


def only(tasks: list[list[pd.DataFrame]], needed: pd.Series) -> list[list[pd.DataFrame]]:
    """The tasks without the pieces that are not needed."""
    if needed.all():
        return tasks
    reduced = ([batch[needed[batch.index]] for batch in task] for task in tasks)
    return [batches for task in reduced if (batches := [batch for batch in task if len(batch)])]


def _like_sizes_together(pieces: pd.DataFrame) -> pd.DataFrame:
    """Files keep their order unless padding them all to one size would waste much."""
    height, width = pieces["height"].to_numpy(float), pieces["width"].to_numpy(float)
    if height.max() * width.max() <= 1.3 * (height * width).mean():
        return pieces
    return pieces.iloc[np.lexsort((width, np.floor(np.log(height) / math.log(1.25))))]


_MUCH_SWELLING, _WORTH_ANNOUNCING = 16, 100_000_000


def require_one_kind(pieces: pd.DataFrame, names: str = "relative") -> None:
    """Pixels are never converted, so a data set holds one type and one number of channels."""
    kinds = pieces.drop_duplicates(["dtype", "channels"])
    if len(kinds) > 1:
        first, second = (
            f"{kind[names]} has {8 * np.dtype(kind['dtype']).itemsize}-bit pixels ({kind['dtype']}) "
            f"in {channels_in_words(kind['channels'])}"
            for kind in kinds.head(2).to_dict("records")
        )
        raise InputError(
            f"One data set holds one kind of pixel, but {first} and {second}. "
            "Ingest them into separate data sets, or convert the files."
        )


def usable_pages(pages: pd.DataFrame, rule: Rule, notes: list[str]) -> pd.DataFrame:
    require_one_kind(pages)
    usable = large_enough(pages, rule)
    if len(small := pages.drop(index=usable.index)):
        notes.append(
            f"Images left out because they are smaller than a tile of {rule.tile or 1} px: {len(small):,} "
            f"({listing(small['relative'].unique(), most=20)})."
        )
    return usable


def large_enough(pages: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    return pages[np.minimum(pages["page_height"], pages["page_width"]) >= (rule.tile or 1)]


def oversized(pages: pd.DataFrame, rule: Rule) -> dict[int, str]:
    """The error of each file of which one tile would be too large to store."""
    area = pages["page_height"] * pages["page_width"] if rule.tile is None else rule.tile**2
    if "cuts" in pages:
        area = pd.Series([each.largest for each in pages["cuts"]], pages.index, "int64")
    sample_bytes = pages["dtype"].map({name: np.dtype(name).itemsize for name in pages["dtype"].unique()})
    huge = pages[area * pages["channels"] * sample_bytes > MOST_TILE_BYTES]
    return {
        file: f"A tile of {name} would pass the limit of {MOST_TILE_BYTES >> 20} MiB. "
        "Cut large images into smaller tiles, as with `tile=256`."
        for file, name in zip(huge["file"].tolist(), huge["relative"], strict=True)
    }


def require_room(objects: Objects, tasks: list[list[pd.DataFrame]], pages: pd.DataFrame) -> None:
    """Refuse tiles that cannot fit, and announce those that take far more space than their images."""
    batches = [batch for task in tasks for batch in task]
    tiles = sum(int((batch["rows"].to_numpy() * batch["columns"].to_numpy()).sum()) for batch in batches)
    needed = sum(int(_pixels(batch) @ pixel_bytes(batch)) for batch in batches)
    swelling = needed / (pixel_bytes(pages) * pages["page_height"] * pages["page_width"]).sum()
    size = f"{counted(tiles, 'tile')} take {decimal(needed)}"
    if swelling >= _MUCH_SWELLING:
        size += f", {swelling:,.0f} times their images' pixels, because they overlap"
    if needed > (free := objects.free_bytes()):
        advice = "Use a larger stride" if swelling > 1 else "Free some space, or ingest fewer images"
        raise StoreError(f"These {size}, and {objects.location} has {decimal(int(free))} free. {advice}.")
    if swelling >= _MUCH_SWELLING and needed >= _WORTH_ANNOUNCING:
        warnings.warn(f"These {size}. A larger stride stores less.", TexstoreWarning, stacklevel=2)


def fits_easily(
    objects: Objects, pieces: pd.DataFrame, pages: pd.DataFrame, times: np.ndarray | int = 1
) -> bool:
    """Whether `require_room` would have nothing to say, even if each piece came so many times."""
    pixels, own = _pixels(pieces), (pages["page_height"] * pages["page_width"]).sum()
    needed = (times * pixels * pixel_bytes(pieces)).sum()
    return bool(pixels.sum() < _MUCH_SWELLING * own and needed <= objects.free_bytes())


def _pixels(pieces: pd.DataFrame) -> np.ndarray:
    return np.asarray(
        np.prod([pieces[side].to_numpy() for side in ("rows", "columns", "height", "width")], 0)
    )
