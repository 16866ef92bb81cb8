"""Comparing the pixels that a store holds for a file with those just read from it, and mending them."""

from functools import partial

import numpy as np
import pandas as pd

from texstore import cluster
from texstore.errors import DamageError, listing
from texstore.ingest.cutting.finding import cut_alike
from texstore.ingest.summary import Summary
from texstore.storage import log, receipts
from texstore.storage.draft import put_files
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.pieces import (
    GEOMETRY,
    IDENTITY,
    STORED,
    among,
    grid_columns,
    has_regions,
    is_left_out,
    is_outlined,
    whole_digests,
)
from texstore.storage.rule import Rule
from texstore.storage.segments import Segment
from texstore.storage.table import Table

_FOUND = [*GEOMETRY, *STORED]
_READ = {name: f"read {name}" for name in _FOUND}


def mend(objects: Objects, rule: Rule, decoded: pd.DataFrame, summary: Summary) -> None:
    """Put the pieces just decoded in place of those that differ, in every data set that has their files."""
    if decoded.empty:
        return
    decoded = decoded.assign(digest=whole_digests).drop_duplicates(["digest", *grid_columns(decoded)])

    def edit(version: Version) -> Version | None:
        if (table := Table(version).files_with(digest=decoded["digest"])).empty:
            return version
        pairs, truth, keys = table, decoded, [*IDENTITY]
        if is_cut := is_outlined(decoded) or _has_more_pieces(table, decoded):
            pairs, keys = table.assign(digest=whole_digests), ["digest", *grid_columns(decoded)]
            if rule.stride:
                truth = cut_alike(decoded[among(decoded["digest"], pairs["digest"])], table, rule.stride)
        truth = truth[[*keys, "unchanged_since"]].join(truth[_FOUND].rename(columns=_READ))
        pairs = pairs.reset_index(names="piece").merge(truth, on=keys).set_index("piece")
        mended = [name for name in _FOUND if name != "content" or not is_cut]
        # Pixels of an older reading are not wrong. They change only with an ingest into their own data set.
        pairs = pairs[(pairs["reading"] >= pairs["unchanged_since"]) & ~is_left_out(pairs)]
        if (wrong := pairs[~_are_equal(objects, pairs, is_cut)]).empty:
            return version
        put = table[among(table["source"], wrong["source"])].copy()
        for name in mended:
            put.loc[wrong.index, name] = wrong[_READ[name]].astype(put[name].dtype)
        if published := put_files(version, put, "mend", version.facts):
            sources = wrong["source"].unique()
            summary.mended += len(sources)
            summary.notes.append(f"Mended in data set {version.name}: {listing(sources, 3)}.")
        return published

    for version in receipts.versions_with(objects, [rule], decoded["digest"]):
        log.edit(objects, version.name, edit)


def _has_more_pieces(held: pd.DataFrame, read: pd.DataFrame) -> bool:
    """Whether labels of single tiles have cut some file's pieces into runs."""
    counts = held.drop_duplicates([*IDENTITY])["digest"].value_counts()
    return bool((counts > read["digest"].value_counts().reindex(counts.index)).any())


def read_alike(objects: Objects, held: pd.DataFrame, read: pd.DataFrame) -> pd.Series:
    """The sources whose pieces have the same tiles and masks in both tables."""
    corner = ["source", "page", "top", "left"] + ["outline"] * (has_regions(held) and has_regions(read))
    pairs = held[[*corner, *_FOUND]].merge(read[[*corner, *_FOUND]].rename(columns=_READ), on=corner)
    equal = pairs.loc[_are_equal(objects, pairs, is_outlined(read)), "source"].value_counts()
    ours, theirs = (table["source"].value_counts().reindex(equal.index) for table in (held, read))
    return equal.index[(equal == ours) & (equal == theirs)].to_series()


def _are_equal(objects: Objects, pairs: pd.DataFrame, is_cut: bool) -> pd.Series:
    """For each piece held, whether it has the tiles and masks of the one read."""

    def agree(*names: str) -> pd.Series:
        return pd.concat([pairs[name] == pairs[_READ[name]] for name in names], axis=1).all(axis=1)

    equal = agree("count", "pages", "rows", "columns", "height", "width")
    if is_cut:  # a run may be part of a piece that was stored, and have its marks but not its content
        equal &= agree("kept") | (pairs["count"] == pairs["columns"])
    else:
        equal &= agree("kept", "masked")
        equal &= agree("content") | (pairs["kept"] != "")  # in format 1, it is of the kept tiles alone
    doubtful = pairs[equal & (pairs["count"] > 0) & ~agree("segment", "start")]
    tasks = [group for _, group in doubtful.groupby(["segment", _READ["segment"]])]
    results = cluster.run_each(partial(_compare, objects), tasks, title="Comparing pixels")
    for task, same in zip(tasks, results, strict=True):
        equal[task.index] = same
    return equal


def _compare(objects: Objects, pairs: pd.DataFrame) -> list[bool]:
    """All the pairs lie in the same two segments."""
    read = _tiles(objects, pairs, _READ["segment"], _READ["start"])
    try:
        held = _tiles(objects, pairs, "segment", "start")
    except DamageError:
        return [False] * len(pairs)
    return [
        one.tobytes() == other.tobytes() and np.array_equal(mask, other_mask)
        for (one, mask), (other, other_mask) in zip(held, read, strict=True)
    ]


def _tiles(
    objects: Objects, pairs: pd.DataFrame, segment: str, start: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each piece's pixels and mask, without padding."""
    stored = Segment(objects, pairs[segment].iloc[0])
    tiles = stored.read(np.arange(len(stored)))
    valid = np.ones_like(tiles.pixels[:, 0], bool) if tiles.valid is None else tiles.valid
    places = (
        np.s_[first : first + count, ..., :height, :width]
        for first, count, height, width in pairs[[start, "count", "height", "width"]].to_numpy().tolist()
    )
    return [(tiles.pixels[place], valid[place]) for place in places]
