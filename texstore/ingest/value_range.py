"""A data set's value range: fixed at its first ingest, and checked at each later one."""

from collections.abc import Collection
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from texstore import cluster
from texstore.descriptors import Spectrum, Tiles
from texstore.descriptors.ranges import (
    BYTE_RANGE,
    Range,
    ValueRange,
    band_ranges,
    checked_range,
    covering,
    in_floats,
    is_per_band,
    range_in_words,
)
from texstore.errors import InputError
from texstore.storage.facts import Facts
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.segments import Segment
from texstore.views.index import Block, blocks_of

SAMPLED = ("segment", "start", "count", "height", "width", "channels", "dtype")
"""The columns that it takes to sample some pieces' pixels."""

_SAMPLE = 4_000_000
_SAMPLE_A_BATCH = 10_000
_FAR_NARROWER = 1 / 8


class Known(Protocol):
    """A data set, or what a model keeps of one."""

    @property
    def name(self) -> str: ...
    @property
    def facts(self) -> Facts: ...


def given_range(value_range: Any, spectrum: Spectrum) -> ValueRange:
    """The option `value_range=` as a data set of such pixels holds it."""
    ends: ValueRange = in_floats(np.array(value_range, float))
    band_ranges(ends, 1 if spectrum.is_rgb else spectrum.bands)
    return ends


def settle_range(
    version: Version,
    fresh: pd.DataFrame,
    notes: list[str],
    is_first: bool,
    per_band: bool = False,
    byte_bands: Collection[int] = (),
) -> ValueRange | None:
    """The range once these pieces have joined. None stands for 0..255, which 8-bit pixels always have.

    With `per_band` a first range has a pair for each band. The `byte_bands` were widened from 8 bits.
    """
    own = None if is_first else version.facts.value_range
    fresh = fresh[fresh["count"] > 0]
    if fresh.empty or (own is None and fresh["dtype"].iloc[0] == "uint8"):
        return own
    if not (samples := _sample(version.objects, fresh, per_band if own is None else is_per_band(own))):
        return own
    found = [_own_range(values, band in byte_bands) for band, values in enumerate(samples)]
    if own is None:
        return checked_range(found)
    own = _unflattened(own, found, version, notes)
    if stray := _strays(version, own, _counts(samples, own)):
        wider = _as_typed(covering([own, checked_range(found)]))
        raise InputError(
            f"{stray}. To widen it pass `value_range={wider}`; "
            "features that depend on the grey scale are then computed again."
        )
    for band, ((low, high), ends) in enumerate(zip(found, band_ranges(own, len(found)), strict=True)):
        if high - low < _FAR_NARROWER * (ends[1] - ends[0]):
            notes.append(
                f"The new pixels{_of_band(version, band)} span only {low:g} to {high:g}, and the data set's "
                f"value range is {range_in_words(ends)}, so descriptors such as glcm see little of their "
                "texture. Check their scale."
            )
    return own


def range_notes(known: Known, objects: Objects, pieces: pd.DataFrame) -> list[str]:
    """A sentence if the data set's range clips much of these pieces, which lie in `objects`."""
    own, pieces = known.facts.value_range, pieces[pieces["count"] > 0]
    if own is None or pieces.empty:
        return []
    samples = _sample(objects, pieces.assign(channels=known.facts.channels), is_per_band(own))
    return stray_notes(known, _counts(samples, own)) if samples else []


def count_strays(tiles: Tiles, own: ValueRange | None) -> np.ndarray | int:
    """What `stray_notes` needs of some tiles. The counts of several batches add up."""
    if own is None or not len(tiles.pixels):
        return 0
    share = min(1.0, _SAMPLE_A_BATCH / (grey := tiles.grey()).pixels.size)
    return _counts(_sample_tiles(grey, share, is_per_band(own)), own) / share


def stray_notes(known: Known, counts: np.ndarray | int) -> list[str]:
    """As `range_notes`, for tiles that are not stored."""
    stray = isinstance(counts, np.ndarray) and _strays(known, known.facts.value_range, counts)
    return [f"{stray}. glcm counts them in its first and last levels."] if stray else []


def runs_of(pieces: pd.DataFrame) -> pd.DataFrame:
    """Pieces that follow one another in a segment, as one row with their `pixels`. It samples as they do."""
    pieces = pieces[(pieces["count"] > 0) | ~pieces.duplicated(["dtype", "channels"])]
    segments, starts, counts = (pieces[name].to_numpy() for name in ("segment", "start", "count"))
    is_first = counts == 0
    is_first[:1] = True
    is_first[1:] |= (segments[1:] != segments[:-1]) | (starts[1:] != (starts + counts)[:-1])
    sums = partial(np.add.reduceat, indices=np.flatnonzero(is_first))
    return pieces[is_first].assign(count=sums(counts), pixels=sums(_pixels(pieces).to_numpy()))


def _pixels(pieces: pd.DataFrame) -> pd.Series:
    if "pixels" in pieces:
        return pieces["pixels"]
    return pieces["count"].astype("int64") * pieces["height"] * pieces["width"]


def _unflattened(own: ValueRange, found: list[Range], version: Version, notes: list[str]) -> ValueRange:
    """Pixels of one value show no scale, so a flat range is fixed by the first that differ."""
    ranges = band_ranges(own, len(found))
    for band, (ends, new) in enumerate(zip(ranges, found, strict=True)):
        if ends[0] == ends[1] and new != ends:
            ranges[band] = covering([ends, new])
            notes.append(
                f"The value range{_of_band(version, band)} was only {ends[0]:g}, and becomes "
                f"{range_in_words(ranges[band])}. Features that depend on the grey scale are computed again "
                "when they are asked for."
            )
    return checked_range(ranges)


def _counts(samples: list[np.ndarray], own: ValueRange) -> np.ndarray:
    """(band, 2): how many of its samples lie outside its range, and how many it has."""
    bands = zip(samples, band_ranges(own, len(samples)), strict=True)
    return np.array(
        [(((values < low) | (values > high)).sum(), len(values)) for values, (low, high) in bands]
    )


def _strays(known: Known, own: ValueRange | None, counts: np.ndarray) -> str | None:
    """Of the band that has the most pixels outside this range of the data set, if they are many."""
    ranges, shares = band_ranges(own, len(counts)), counts[:, 0] / counts[:, 1].clip(1)
    if shares[band := int(np.argmax(shares))] <= 0.01:
        return None
    return (
        f"{shares[band]:.0%} of the new pixels{_of_band(known, band)} lie outside the value range of "
        f"data set {known.name}, {range_in_words(ranges[band])}"
    )


def _as_typed(ends: Any) -> str:
    return f"({', '.join(map(_as_typed, ends))})" if isinstance(ends, tuple) else f"{ends:g}"


def _of_band(known: Known, band: int) -> str:
    names = known.facts.band_names
    return f" of band {names[band] if names else band}" if is_per_band(known.facts.value_range) else ""


def _own_range(values: np.ndarray, was_8_bit: bool) -> Range:
    if was_8_bit and 0 <= values.min() <= values.max() <= 255:
        return BYTE_RANGE
    low, high = np.percentile(values, [0.1, 99.9], method="nearest")
    if low == high:  # nearly all pixels are background
        low, high = values.min(), values.max()
    return float(low), float(high)


def _sample(objects: Objects, pieces: pd.DataFrame, per_band: bool) -> list[np.ndarray]:
    """All the valid pixels, or a seeded sample of them: of each band, or of all as one. Empty if none is."""
    total = (_pixels(pieces) * pieces["channels"]).sum()
    cluster.check_store(objects)
    task = partial(_sample_block, objects, min(1.0, _SAMPLE / total), per_band)
    blocks = cluster.run_each(task, blocks_of(pieces), title="Measuring the value range")
    samples = [np.concatenate(band) for band in zip(*blocks, strict=True)]
    return samples if samples[0].size else []


def _sample_block(objects: Objects, share: float, per_band: bool, block: Block) -> list[np.ndarray]:
    return _sample_tiles(Segment(objects, block.segment).read(block.rows).grey(), share, per_band)


def _sample_tiles(tiles: Tiles, share: float, per_band: bool) -> list[np.ndarray]:
    """Bands that are sampled apart are sampled at the same places."""
    planes = np.split(tiles.pixels, tiles.pixels.shape[1] if per_band else 1, axis=1)
    size = planes[0].size
    picks = (
        np.arange(size) if share == 1 else np.random.default_rng(0).integers(size, size=round(share * size))
    )
    tile, channel, y, x = np.unravel_index(picks, planes[0].shape)
    heights, widths = np.asarray(tiles.sizes).T
    counts = (y < heights[tile]) & (x < widths[tile]) if tiles.valid is None else tiles.valid[tile, y, x]
    return [np.asarray(pixels[tile, channel, y, x][counts]) for pixels in planes]
