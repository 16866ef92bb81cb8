"""Merging a data set's small segments, with their cached features. Nothing is decoded or computed.

The merged segments are written first, and one new version then points to them. So a killed run loses nothing,
the next finds its work done, and what others publish meanwhile stands.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, repeat

import numpy as np
import pandas as pd

from texstore import cluster
from texstore.descriptors import Tiles
from texstore.errors import DamageError
from texstore.storage import features, groups, log, segments
from texstore.storage.chunks import Variable
from texstore.storage.draft import Draft
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.pieces import FILE, among, stack
from texstore.storage.rows import runs_from
from texstore.storage.table import Table

# A segment is small if a data set uses less than this share of what a segment can hold.
_SMALL = 1 / 4
_WORTH_SAYING = 16  # segments
_PLACE = ["segment", "start", "count"]

Coverage = Mapping[str, Collection[str]]
"""For each recipe, the segments that have its features."""


@dataclass(frozen=True)
class Compaction:
    """What `compact` did to one data set."""

    dataset: str
    version: int
    segments_before: int
    segments_after: int


def compact(objects: Objects, name: str) -> Compaction:
    before = log.existing(objects, name)
    with suppress(DamageError):  # `gc` may have freed this version; true damage shows again below
        if not _mergeable(before, features.coverage(objects)):
            return Compaction(name, before.number, len(before.segments), len(before.segments))
    with cluster.writing(objects):
        before = log.existing(objects, name)  # as `gc` may have run until now
        tasks = list(_plan(before))
        merged = cluster.run_each(partial(_merge, objects), tasks, title="Merging segments")
        after = log.edit(objects, name, partial(_point_to, pd.concat(merged))) if merged else before
        return Compaction(name, after.number, len(before.segments), len(after.segments))


def would_help(version: Version, coverage: Coverage) -> bool:
    """Whether compacting would leave far fewer segments."""
    fewer = sum(
        len(small) - math.ceil(sum(_fullness(version, segment) for segment in small))
        for small in _mergeable(version, coverage).values()
    )
    return fewer >= max(_WORTH_SAYING, len(version.segments) / 4)


def _fullness(version: Version, segment: str) -> float:
    tiles, pixels = version.segments[segment]
    return max(tiles / segments.SEGMENT_TILES, pixels * version.pixel_bytes(segment) / segments.SEGMENT_BYTES)


def _mergeable(version: Version, coverage: Coverage) -> dict[tuple[bool, tuple[str, ...]], list[str]]:
    """The small segments, by whether they are RGB and by their recipes: unlike ones would lose features."""
    alike = defaultdict(list)
    for segment in version.segments:
        if _fullness(version, segment) < _SMALL:
            recipes = tuple(recipe for recipe, has in coverage.items() if segment in has)
            alike[segments.is_rgb(segment), recipes].append(segment)
    return {kind: small for kind, small in alike.items() if len(small) > 1}


def _plan(version: Version) -> Iterator[tuple[pd.DataFrame, tuple[str, ...]]]:
    """For each new segment: its pieces, in the data set's order, and the recipes that they all have."""
    objects, table = version.objects, Table(version, without=FILE.keys() - {"source"})
    damaged = set(segments.condemned(objects))
    alike = _mergeable(version, features.coverage(objects))
    sound = {segment for small in alike.values() for segment in small} - damaged
    parts = (table.read(span)[[*_PLACE, "height", "width"]] for span in table.spans())
    pieces = stack(part[among(part["segment"], sound)] for part in parts).drop_duplicates(_PLACE)
    for (_, recipes), small in alike.items():
        own = pieces[among(pieces["segment"], small)]
        sizes = zip(*(own[name].tolist() for name in ("count", "height", "width")), repeat(False))
        starts = segments.segment_starts(sizes, version.pixel_bytes(small[0]))
        for start, stop in pairwise([*starts, len(own)]):
            if own["segment"].iloc[start:stop].nunique() > 1:
                yield own.iloc[start:stop], recipes


def _merge(objects: Objects, task: tuple[pd.DataFrame, tuple[str, ...]]) -> pd.DataFrame:
    """Write one segment and its features. Returns the pieces with their `new_segment` and `new_start`."""
    pieces, recipes = task
    cluster.require_visible(objects)
    counts = pieces["count"].to_numpy()
    starts = counts.cumsum() - counts
    old_rows = runs_from(pieces["start"].to_numpy(), counts)
    tiles_of = pd.Series(old_rows).groupby(np.repeat(pieces["segment"].to_numpy(), counts)).indices
    moves = [(str(segment), old_rows[at], at) for segment, at in tiles_of.items()]
    sizes = np.repeat(pieces[["height", "width"]].to_numpy(), counts, axis=0)
    merged = _merge_pixels(objects, moves, sizes)
    cached = objects.each(lambda recipe: features.is_cached(objects, recipe, merged), recipes)
    for recipe, is_cached in zip(recipes, cached, strict=True):
        if not is_cached:
            with suppress(DamageError):  # removed meanwhile or damaged; they are computed when next needed
                _merge_features(objects, recipe, moves, merged)
    return pieces[_PLACE].assign(new_segment=merged, new_start=starts)


Move = tuple[str, np.ndarray, np.ndarray]
"""A segment, some of its rows, and their rows in the merged one."""


def _merge_pixels(objects: Objects, moves: list[Move], sizes: np.ndarray) -> str:
    height, width = sizes.max(axis=0)
    read = objects.each(lambda move: _cropped(objects, move, height, width), moves)
    pixels = np.zeros((len(sizes), read[0][0].shape[1], height, width), read[0][0].dtype)
    inside = (np.arange(height)[:, None] < sizes[:, :1, None]) & (np.arange(width) < sizes[:, 1:, None])
    valid = inside.copy()
    for (*_, rows), (own, mask) in zip(moves, read, strict=True):
        pixels[rows, :, : own.shape[2], : own.shape[3]] = own
        if mask is not None:
            valid[rows, : own.shape[2], : own.shape[3]] = mask
    masks = None if np.array_equal(valid, inside) else valid
    return segments.write_segment(objects, Tiles(pixels, masks, sizes, is_rgb=segments.is_rgb(moves[0][0])))


def _cropped(objects: Objects, move: Move, height: int, width: int) -> tuple[np.ndarray, np.ndarray | None]:
    tiles, crop = segments.Segment(objects, move[0]).read(move[1]), np.s_[..., :height, :width]
    return tiles.pixels[crop], None if tiles.valid is None else tiles.valid[crop]


def _merge_features(objects: Objects, recipe: str, moves: list[Move], merged: str) -> None:
    def read(move: Move) -> tuple[groups.Group, np.ndarray, np.ndarray]:
        group = features.open_features(objects, recipe, move[0])
        values, counted = objects.each(partial(group.read, rows=move[1]), ("values", "counted"))
        return group, values, counted

    opened, values, counted = zip(*objects.each(read, moves), strict=True)
    order = np.argsort(np.concatenate([rows for *_, rows in moves]))
    newest = max(opened, key=lambda group: group.attrs["when"])
    variables = {
        "values": Variable(("tile", "feature"), np.concatenate(values)[order]),
        "counted": Variable(("tile",), np.concatenate(counted)[order]),
        "feature": Variable(("feature",), newest.read("feature")),
    }
    makers = sorted({maker for group in opened for maker in features.makers(group)})
    attrs = newest.attrs | {"makers": makers} if len(makers) > 1 else newest.attrs
    groups.publish(objects, features.features_key(recipe, merged), variables, attrs, adopt=True)


def _point_to(merged: pd.DataFrame, version: Version) -> Version | None:
    """The newest version, with each piece that it still has at its new place."""
    draft = Draft(table := Table(version))
    for span in table.spans():
        put = table.read(span).merge(merged, on=_PLACE)
        new_places = {
            "segment": put.pop("new_segment"),
            "start": put.pop("new_start").astype(put["start"].dtype),
        }
        draft.change(put, put.assign(**new_places))
    return draft.publish("compact", version.facts) if draft else version
