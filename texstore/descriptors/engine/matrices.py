"""Descriptors that pair levels: co-occurrence matrices, and their statistics."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from texstore import kernels
from texstore.descriptors.base import Footprint, Kind
from texstore.descriptors.engine import scratch
from texstore.descriptors.engine.compiled import Batch, CompiledDescriptor
from texstore.descriptors.engine.histograms import count
from texstore.descriptors.engine.sheets import Offset, Sheet
from texstore.descriptors.parameters import number, parameter, several

DIRECTIONS = {0: (0, 1), 45: (1, 1), 90: (1, 0), 135: (1, -1)}
HARALICK = (
    *("energy", "contrast", "correlation", "variance", "homogeneity", "sum_average", "sum_variance"),
    *(
        "sum_entropy",
        "entropy",
        "difference_variance",
        "difference_entropy",
        "information_1",
        "information_2",
    ),
)
FURTHER_MOMENTS = (
    *("joint_maximum", "dissimilarity", "inverse_difference", "normalised_inverse_difference"),
    *("normalised_inverse_difference_moment", "inverse_variance", "autocorrelation"),
    *("cluster_shade", "cluster_prominence"),
)
FOUR_STATISTICS = ("contrast", "correlation", "energy", "homogeneity")


def distances_parameter(*default: int) -> Any:
    return parameter(default, several(number(1, 1024, whole=True)))


def offsets_by_name(distances: Sequence[int]) -> dict[str, Offset]:
    return {f"d{d}_{angle}": (d * y, d * x) for d in distances for angle, (y, x) in DIRECTIONS.items()}


class Pairing(NamedTuple):
    """Each level of one plane with the level at `offset` in another, or in the same."""

    firsts: np.ndarray
    seconds: np.ndarray
    offset: Offset


class Matrices:
    """Symmetric matrices whose level i stands for `values[i]`, in the form of `kernels.pairs`."""

    def __init__(self, values: Sequence[int], footprint: Footprint) -> None:
        self.values, self.footprint = np.array(values, np.int64), footprint
        self.shift = (len(values) - 1).bit_length()
        self.size = len(values) << self.shift

    def cell(self, i: int, j: int) -> int:
        return abs(i - j) << self.shift | min(i, j)

    def counts(self, sheet: Sheet, pairing: Pairing) -> np.ndarray:
        """The count of every cell, as (tile, cell)."""
        boxes = sheet.layout.boxes(self.footprint.margin, pairing.offset)
        return count(sheet, self._cells(sheet, pairing), self.size, boxes, None)

    def statistics(
        self,
        batch: Batch,
        pairings: Callable[[Sheet], list[Pairing]],
        names: Sequence[str],
        features: np.ndarray,
    ) -> np.ndarray:
        """Write the named statistics of each matrix to `features`; return the numbers of counted pixels."""
        pixels, matrices = self.entries(batch, pairings)
        columns = slice(None) if names == HARALICK else [HARALICK.index(name) for name in names]
        for place, (entries, ends) in enumerate(matrices):
            result = self.haralick(entries, ends, "entropy" in names)
            features[:, place * len(names) : (place + 1) * len(names)] = result[:, columns]
        return pixels

    def entries(
        self, batch: Batch, pairings: Callable[[Sheet], list[Pairing]]
    ) -> tuple[np.ndarray, Iterator]:
        """The numbers of counted pixels, and the entries and ends of each pairing, valid until the next."""
        if sheet := batch.whole:
            return sheet.pixel_count(self.footprint), self._of_whole_tiles(sheet, pairings(sheet))
        return self._of_crops(batch, pairings)

    def haralick(self, entries: np.ndarray, ends: np.ndarray, with_entropies: bool = True) -> np.ndarray:
        """A row of `HARALICK` for each tile."""
        result = scratch.table(len(ends), len(HARALICK), np.float32)
        kernels.moments(entries, ends, self.shift, self.values, self._closeness, result)
        if with_entropies:
            kernels.entropies(entries, ends, self.shift, self._empty_histograms(), result)
        return result

    def further_moments(self, entries: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """A row of `FURTHER_MOMENTS` for each tile, if the values are 1, 2, 3 and so on."""
        result = scratch.table(len(ends), len(FURTHER_MOMENTS), np.float64)
        kernels.further_moments(entries, ends, self.shift, len(self.values), self._empty_histograms(), result)
        return result

    def _empty_histograms(self) -> np.ndarray:
        return np.zeros((3, 2 << self.shift), np.int64)

    def _of_whole_tiles(
        self, sheet: Sheet, pairings: list[Pairing]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        tiles = len(sheet.layout.sizes)
        if len(sheet.pixels) > tiles * self.size:
            yield from (self._entries(self.counts(sheet, pairing)) for pairing in pairings)
            return
        zeros, entries = np.zeros(self.size, np.uint32), scratch.table(len(sheet.pixels) + 1, 2, np.uint32)
        for pairing in pairings:
            boxes, ends = sheet.layout.boxes(self.footprint.margin, pairing.offset), np.empty(tiles, np.int64)
            kernels.count_sparsely(self._cells(sheet, pairing), boxes, sheet.width, zeros, entries, ends)
            yield entries, ends

    def _of_crops(
        self, batch: Batch, pairings: Callable[[Sheet], list[Pairing]]
    ) -> tuple[np.ndarray, Iterator]:
        pixels, *counts = batch.total(
            lambda sheet: [
                sheet.pixel_count(self.footprint),
                *(self.counts(sheet, each) for each in pairings(sheet)),
            ]
        )
        return pixels, map(self._entries, counts)

    def _cells(self, sheet: Sheet, pairing: Pairing) -> np.ndarray:
        cells, [step] = sheet.plane(np.min_scalar_type(self.size - 1)), sheet.steps([pairing.offset])
        counted = sheet.counted(self.footprint)
        kernels.pair_cells(pairing.firsts, pairing.seconds, step, counted, self.shift, self.size - 1, cells)
        return cells

    @staticmethod
    def _entries(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        entries, ends = scratch.table(counts.size, 2, np.uint32), np.empty(len(counts), np.int64)
        kernels.drop_zeros(counts, entries, ends)
        return entries, ends

    @cached_property
    def _closeness(self) -> np.ndarray:
        return 1 / (1 + np.arange(self.values.max() + 1) ** 2)


class MatrixDescriptor(CompiledDescriptor):
    """Statistics of a plane of levels paired with itself, in four directions at each distance."""

    kind: ClassVar[Kind] = "statistics"
    statistics: ClassVar[Sequence[str]] = FOUR_STATISTICS
    distances: tuple[int, ...]

    @property
    @abstractmethod
    def matrices(self) -> Matrices:
        """What its levels stand for."""

    @abstractmethod
    def level_plane(self, sheet: Sheet) -> np.ndarray:
        """The level of each pixel."""

    @property
    def pair_distance(self) -> int:
        return max(self.distances)

    @property
    def counters(self) -> int:
        return 64  # small tiles are counted sparsely

    def names(self) -> list[str]:
        return [
            f"{statistic}_{name}" for name in offsets_by_name(self.distances) for statistic in self.statistics
        ]

    def pairings(self, sheet: Sheet) -> list[Pairing]:
        levels = self.level_plane(sheet)
        return [Pairing(levels, levels, offset) for offset in offsets_by_name(self.distances).values()]

    def codes(self, sheet: Sheet) -> np.ndarray:
        return self.matrices.values.take(self.level_plane(sheet), mode="clip")

    def describe(self, batch: Batch, normalize: bool, features: np.ndarray) -> np.ndarray:
        return self.matrices.statistics(batch, self.pairings, self.statistics, features)
