"""Small files are read once: one task surveys a *lot* of them, and decodes the bytes that it hashed.

A sample of the files tells how many make a lot that fills a few segments. A lot's pieces are packed among
themselves, whether by its task or later by the client, so the segments are the same either way.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.ingest import tables
from texstore.ingest.cutting import plan
from texstore.ingest.cutting.filling import Target
from texstore.ingest.cutting.finding import found_and_lacking
from texstore.ingest.files.decoding import Decoded, decode_files
from texstore.ingest.files.outlining import Outlining
from texstore.ingest.files.survey import Surveyed, survey_files
from texstore.inputs.files.base import SMALL_FILE_BYTES
from texstore.inputs.reader.companions import Banded
from texstore.inputs.reader.surveys import MOST_BYTES_HELD
from texstore.storage import receipts, segments

SAMPLE_FILES = 16
_MOST_SEGMENTS = 4  # of a lot, over which its task spreads its fixed costs
_ENOUGH_LOTS = 8  # a smaller job has smaller lots, to keep more cores busy
_LOT_BYTES = 96 << 20  # of its files
_ROOM = 2 * _LOT_BYTES  # masks count too, and their sizes are not listed
_FAR_TOO_MANY_SEGMENTS = 4 * _MOST_SEGMENTS


class Taken(NamedTuple):
    """What became of a lot. Unless it is `settled`, it is only surveyed, and the rest is for the client."""

    surveyed: Surveyed
    settled: bool = False
    found: pd.DataFrame | None = None
    decoded: tuple[Decoded, ...] = ()


def small_files(files: pd.DataFrame) -> pd.DataFrame:
    """Those of `tables.FILES` that one request brings whole, or one for each band."""
    alone = np.ones(len(files), bool)
    for name in ("image", "mask", "outlines"):
        alone &= np.array([not (file and file.companions) for file in files[name].tolist()], bool)
    bands = np.array([len(image.files) if isinstance(image, Banded) else 1 for image in files["image"]], int)
    most = np.minimum(bands * SMALL_FILE_BYTES, MOST_BYTES_HELD)
    return files[alone & files["size"].between(1, most).to_numpy()]


def sample_of(small: pd.DataFrame) -> pd.DataFrame:
    return small.iloc[np.linspace(0, len(small) - 1, min(len(small), SAMPLE_FILES), dtype=int)]


def lots_of(sizes: pd.Series, sampled: pd.DataFrame) -> pd.Series:
    """The lot of each small file, from their sizes in bytes and the planned pieces of the sample."""
    tiles = sampled["rows"] * sampled["columns"]
    pixels = tiles * sampled["height"] * sampled["width"]
    files = pd.DataFrame({"tiles": tiles, "bytes": pixels * plan.pixel_loads(sampled)}).groupby(
        sampled["file"]
    )
    loads = (files.sum() / [segments.SEGMENT_TILES, segments.SEGMENT_BYTES]).max(axis=1)  # in segments
    if loads.nunique() == 1:  # files of one shape fill whole segments
        filling = max(1, int(1 / loads.iloc[0] + 1e-9))
        most_files = max(1, int(_LOT_BYTES / sizes.mean()))
        wanted = min(len(sizes) // (filling * _ENOUGH_LOTS), _MOST_SEGMENTS, most_files // filling)
        numbers = np.arange(len(sizes)) // min(filling * max(1, wanted), most_files)
        return pd.Series(numbers, sizes.index)
    # Each lot ends in a segment that is part empty, so here lots are as large as they may be.
    load = np.maximum(sizes * loads.sum() / sizes[loads.index].sum(), 1 / segments.SEGMENT_TILES)
    cost = np.maximum(load / (_MOST_SEGMENTS - 0.5), sizes / _LOT_BYTES)
    lots: pd.Series = ((cost.cumsum() - cost) * math.ceil(cost.sum()) / cost.sum()).astype("int64")
    return lots


def plan_lots(wanted: pd.DataFrame, lacking: pd.DataFrame) -> list[list[pd.DataFrame]]:
    """The tasks for the pieces that the store lacks. The few that remain of a lot join the loose ones."""
    lots = lacking["lot"]
    lots = lots.mask(
        _are_few(lots.map(lots.value_counts()), lots.map(wanted["lot"].value_counts())), tables.LOOSE
    )
    return [task for _, pieces in lacking.groupby(lots) for task in plan.plan_tasks(pieces)]


def _are_few(lacking: int | pd.Series, wanted: int | pd.Series) -> bool | pd.Series:
    return 2 * lacking < wanted


def take_in(
    target: Target, outlining: Outlining | None, kind: tuple[str, int], lot: tuple[pd.DataFrame, Surveyed]
) -> Taken:
    """Survey a lot, and find or decode its pieces, unless it holds a surprise. The client holds the lease.

    A lot comes as its files that are yet to be surveyed, and the survey of those in the sample.
    """
    (objects, rule, _), (files, sampled) = target, lot
    surveyed = Surveyed.joined([sampled, survey_files(rule, outlining, files, _ROOM)])
    unsettled = Taken(surveyed._replace(files={at: file.released() for at, file in surveyed.files.items()}))
    pages = plan.large_enough(surveyed.pages, rule)
    if (
        pages.empty
        or (pages[["dtype", "channels"]] != [*kind]).any(axis=None)
        or plan.oversized(pages, rule)
        or not all(file.is_in_memory for file in surveyed.files.values())
    ):
        return unsettled
    wanted = plan.plan_pieces(pages, rule)
    found, lacking = found_and_lacking(wanted, receipts.published_pieces(objects, rule, wanted), rule)
    planned = plan.plan_tasks(lacking)
    if planned and (
        _are_few(len(lacking), len(wanted))
        or len(planned) > _FAR_TOO_MANY_SEGMENTS
        or not plan.fits_easily(objects, lacking, pages)
    ):
        return unsettled
    decoded = tuple(decode_files(target, (task, surveyed.files)) for task in planned)
    return unsettled._replace(settled=True, found=found, decoded=decoded)
