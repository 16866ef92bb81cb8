"""The compiled loops of signatures and sketches.

A kernel is compiled anew when any module that its own imports changes, so this one imports next to none.
"""

import math
from typing import Any

import numpy as np
from numba import types

from texstore.kernels.compiler import Array, helper, intrinsic, kernel, u

SIDE = 32
LENGTH = SIDE * SIDE
WORDS, GLIMPSE_WORDS = LENGTH // 64, 4
KEY_BITS = 20
_REACH = 4  # cells, over which a signature is taken to resemble itself


@kernel
def add_to_cells(
    pixels: Array, valid: Array, sizes: Array, places: Array, columns: Array, sums: Array, counts: Array
) -> None:
    """Add tiles to their images' cells. An image under 32 px has a cell a pixel, and the rest stay empty.

    `valid` may be one row that stands for all.
    """
    column_sums, column_counts = columns[0], columns[1]
    for place in places:
        tile, image, top, left = place[0], place[1], place[2], place[3]
        down, across = max(place[4], SIDE), max(place[5], SIDE)
        height, width = sizes[tile, 0], sizes[tile, 1]
        for row in range(top * SIDE // down, (top + height - 1) * SIDE // down + 1):
            for x in range(width):
                column_sums[x] = column_counts[x] = 0
            for y in range(max(_first(row, down) - top, 0), min(_first(row + 1, down) - top, height)):
                allowed = valid[tile % valid.shape[0], y % valid.shape[1]]
                for channel in range(pixels.shape[1]):
                    line = pixels[tile, channel, y]
                    for x in range(width):
                        value = np.float64(line[u(x)])
                        counted = np.isfinite(value) & allowed[u(x)]
                        column_sums[u(x)] += value if counted else 0.0
                        column_counts[u(x)] += counted
            for cell in range(left * SIDE // across, (left + width - 1) * SIDE // across + 1):
                total = count = 0.0
                for x in range(
                    max(_first(cell, across) - left, 0), min(_first(cell + 1, across) - left, width)
                ):
                    total += column_sums[u(x)]
                    count += column_counts[u(x)]
                sums[image, row, cell] += total
                counts[image, row, cell] += count


@helper
def _first(cell: int, side: int) -> int:
    """The first pixel of a cell, along a side of this length."""
    return (cell * side + SIDE - 1) // SIDE


@kernel
def measure_grains(signatures: Array, grains: Array) -> None:
    """How many cells of each signature vary as one: 1 for noise, and about 10 for a smooth image."""
    for image in range(len(grains)):
        cells = signatures[image]
        energy, grain = max(_product(cells, cells), 1), 1.0
        for step in (1, SIDE):
            length = 1.0
            for lag in range(step, (_REACH + 1) * step, step):
                length += 2 * (_product(cells[lag:], cells) / energy) ** 2
            grain *= length
        grains[image] = grain


@kernel
def make_keys(sketches: Array, bits: Array, keys: Array) -> None:
    """Those bits of each sketch, above the image's number."""
    for image in range(len(keys)):
        key = u(0)
        for place in range(KEY_BITS):
            key |= (sketches[image, bits[place] >> u(6)] >> (bits[place] & u(63)) & u(1)) << u(place)
        keys[image] = key << u(32) | u(image)


@kernel
def arrange(
    sketches: Array, words: Array, parents: Array, order: Array, glimpses: Array, roots: Array
) -> None:
    for at in range(len(order)):
        for word in range(GLIMPSE_WORDS):
            glimpses[word, at] = sketches[u(order[at]), u(words[word])]
    for at in range(len(order)):
        roots[at] = _root(parents, order[at])


@kernel
def pick_nearest(glimpses: Array, roots: Array, neighbours: int, most_bits: int, nearest: Array) -> None:
    """For each place in the order, that of the likest image in another set that follows it closely, or 0."""
    for at in range(len(roots)):
        best = nobody = most_bits << 32
        for other in range(at + 1, min(at + 1 + neighbours, len(roots))):
            differing = 0
            for word in range(GLIMPSE_WORDS):
                differing += _ones(glimpses[word, u(at)] ^ glimpses[word, u(other)])
            best = min(best, differing << 32 | other if roots[u(other)] != roots[u(at)] else nobody)
        nearest[at] = best & 0xFFFFFFFF


@kernel
def join(
    signatures: Array,
    sketches: Array,
    order: Array,
    nearest: Array,
    most_bits: int,
    correlation: float,
    evidence: Array,
    parents: Array,
) -> None:
    """One exact check an image bounds the cost, however many images are nearly alike."""
    for at in range(len(order)):
        if not nearest[at]:
            continue
        first, second, differing = order[at], order[nearest[at]], 0
        for word in range(WORDS):
            differing += _ones(sketches[u(first), word] ^ sketches[u(second), word])
        needed = math.sqrt(evidence[first] * evidence[second])
        if differing < most_bits and _alike(signatures[first], signatures[second], correlation, needed):
            parents[_root(parents, first)] = _root(parents, second)


@helper
def _alike(first: Array, second: Array, correlation: float, evidence: float) -> bool:
    """Whether they correlate, and in too many cells for chance. Tiny or mostly masked images have few."""
    product = float(_product(first, second))
    if product <= correlation * math.sqrt(float(_product(first, first)) * _product(second, second)):
        return False
    variance = 0
    for cell in range(LENGTH):
        variance += int(np.int64(first[cell]) * np.int64(second[cell])) ** 2
    return bool(product * product > evidence * variance)


@helper
def _product(first: Array, second: Array) -> int:
    total: Any = np.int32(0)  # it cannot overflow, and 32 bits vectorise better
    for cell in range(len(first)):
        total = np.int32(total + np.int32(first[cell]) * np.int32(second[cell]))
    return int(total)


@helper
def _root(parents: Array, image: int) -> int:
    while parents[image] != image:
        parents[image] = parents[parents[image]]
        image = parents[image]
    return image


@intrinsic
def _ones(typing_context: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])
