"""What a version counts of its pieces. Each layer states its change to that, so no row need be read."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
import pandas as pd

from texstore.storage.pieces import LABEL, OF_PAGE, opens_image, page_columns


@dataclass
class Totals:
    segments: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The tiles and pixels used of each."""
    labels: dict[str, int] = field(default_factory=dict)
    """The pieces that have each; and likewise below."""
    heights: dict[str, int] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)
    readings: dict[str, int] = field(default_factory=dict)
    """The files that were last read under each revision."""
    resolutions: dict[str, int] = field(default_factory=dict)
    """The pieces that state each."""
    projections: dict[str, int] = field(default_factory=dict)
    """The pieces that have a position in each; "" where that is not known."""

    @classmethod
    def of(cls, pieces: pd.DataFrame, sign: int = 1) -> Self:
        """Of the pieces that have tiles. With the sign -1, the change that taking them out makes."""
        if (pieces := pieces[pieces["count"] > 0]).empty:
            return cls()

        def counts(column: pd.Series) -> dict[str, int]:
            return {str(value): sign * count for value, count in column.value_counts(sort=False).items()}

        # An array's images are not counted by reading, since they have no file to read again.
        opens_file = opens_image(pieces) & (pieces["page"] == 0) & ~pieces["place"].str.startswith("array-")
        totals = cls(
            segments=usage_of(pieces, sign),
            labels=counts(pieces[LABEL]),
            heights=counts(pieces["height"]),
            widths=counts(pieces["width"]),
            readings=counts(pieces["reading"][opens_file]),
        )
        if page_columns(pieces):
            stated = pieces.reindex(columns=[*OF_PAGE], fill_value="")
            totals.resolutions = counts(stated.loc[stated["resolution"] != "", "resolution"])
            totals.projections = counts(stated.loc[stated["position"] != "", "crs"])
        return totals

    @classmethod
    def sum(cls, changes: Sequence[Self]) -> Self:
        counts = (_summed(getattr(change, each.name) for change in changes) for each in fields(cls)[1:])
        return cls(summed_usage(change.segments for change in changes), *counts)


def usage_of(pieces: pd.DataFrame, sign: int = 1) -> dict[str, tuple[int, int]]:
    """How many tiles and pixels these pieces use of each segment, in the order of its first use."""
    codes, segments = pieces["segment"].factorize()
    tiles, usage = sign * pieces["count"].to_numpy(np.int64), np.zeros((2, len(segments)), np.int64)
    np.add.at(usage[0], codes, tiles)
    np.add.at(usage[1], codes, tiles * pieces["height"].to_numpy() * pieces["width"].to_numpy())
    return dict(zip(segments.tolist(), zip(*usage.tolist(), strict=True), strict=True))


def summed_usage(changes: Iterable[Mapping[str, Sequence[int]]]) -> dict[str, tuple[int, int]]:
    totals: dict[str, tuple[int, int]] = {}
    for change in changes:
        for segment, (tiles, pixels) in change.items():
            tiles_before, pixels_before = totals.get(segment, (0, 0))
            totals[segment] = (tiles_before + tiles, pixels_before + pixels)
    return {segment: total for segment, total in totals.items() if any(total)}


def _summed(changes: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for change in changes:
        total.update(change)
    return {key: count for key, count in total.items() if count}
