"""Linking the images whose signatures correlate, without comparing all pairs.

Each signature is sketched as the signs of 1,024 random projections, on which look-alikes mostly agree. In
each round the images are sorted by a few of those bits, and each is compared with those that follow it by a
*glimpse*, which is a quarter of a sketch. The most promising one is then checked by sketch and by signature.
Sums are of whole numbers, so every machine finds the same.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import hadamard

from texstore.descriptors.engine.planes import read_only
from texstore.evaluate.samples import portions
from texstore.evaluate.splits.lookalikes import loops
from texstore.evaluate.splits.lookalikes.loops import GLIMPSE_WORDS, KEY_BITS, LENGTH, SIDE, WORDS

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _IMAGES_A_NEIGHBOUR = 16, 256, 512
_SKETCH_SLACK, _GLIMPSE_SLACK = 45, 18  # bits: three standard deviations of its error, and nearly as many
_CHANCE = 0.01  # roughly, that any two of the images are alike by chance
_PORTION = 256  # images that are sketched at a time


@dataclass(frozen=True, eq=False)
class Block:
    """Some images, with a row for each in every array."""

    signatures: np.ndarray
    sketches: np.ndarray
    grains: np.ndarray
    leaders: np.ndarray  # the number of an image that it is known to be linked with; at first its own

    @classmethod
    def of(cls, signatures: np.ndarray, numbers: np.ndarray) -> "Block":
        grains = np.empty(len(signatures))
        loops.measure_grains(read_only(signatures), grains)
        return cls(signatures, _sketch(signatures), grains, numbers)

    def joined(self, *others: "Block") -> "Block":
        columns = zip(*(vars(block).values() for block in (self, *others)), strict=True)
        return Block(*map(np.concatenate, columns)) if others else self

    def led_by(self, leaders: np.ndarray) -> "Block":
        return replace(self, leaders=leaders)

    def halves(self, seed: int) -> tuple["Block", "Block"]:
        """Look-alikes tend to share a half, even if they are in different blocks that get the same seed."""
        order = _order(read_only(self.sketches), np.random.default_rng([seed, 1]))
        low, high = (
            Block(*(own[np.sort(rows)] for own in vars(self).values())) for rows in np.array_split(order, 2)
        )
        return low, high


def link(
    block: Block, correlation: float, among: int, rounds: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two rows of images' numbers, which link the look-alikes that were found; and the block's new leaders.

    `among` is the number of images in all. The more pairs there are, and the smoother an image is, the
    more evidence it needs: the square of how many standard deviations a match lies from chance.
    """
    signatures, sketches, leaders = read_only(block.signatures), read_only(block.sketches), block.leaders
    count, random = len(leaders), np.random.default_rng(seed)
    neighbours = min(max(among // _IMAGES_A_NEIGHBOUR, _FEWEST_NEIGHBOURS), _MOST_NEIGHBOURS)
    evidence = block.grains * (2 * math.log(among * among / 2 / _CHANCE))
    _, firsts, sets = np.unique(leaders, return_index=True, return_inverse=True)
    parents = firsts[sets]
    glimpses, roots, nearest = np.empty((GLIMPSE_WORDS, count), np.uint64), *np.empty((2, count), np.int64)
    differing = math.acos(correlation) / math.pi  # the share of bits
    in_glimpse = int(64 * GLIMPSE_WORDS * differing) + _GLIMPSE_SLACK
    in_sketch = int(LENGTH * differing) + _SKETCH_SLACK
    for _ in range(rounds):
        order, words = _order(sketches, random), random.choice(WORDS, GLIMPSE_WORDS, replace=False)
        loops.arrange(sketches, words, parents, order, glimpses, roots)
        loops.pick_nearest(glimpses, roots, neighbours, in_glimpse, nearest)
        loops.join(signatures, sketches, order, nearest, in_sketch, correlation, evidence, parents)
    while (parents != (above := parents[parents])).any():
        parents = above
    joined = firsts[parents[firsts] != firsts]
    return np.stack([leaders[joined], leaders[parents[joined]]]), leaders[parents]


def _sketch(signatures: np.ndarray) -> np.ndarray:
    """The signs of each signature after a random rotation, which is exact in float32, packed into words."""
    rotation = hadamard(SIDE, np.float32)
    flips = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), LENGTH)
    bits = np.empty((len(signatures), LENGTH // 8), np.uint8)
    for portion in portions(len(signatures), _PORTION):
        squares = (signatures[portion] * flips).reshape(-1, SIDE, SIDE)
        bits[portion] = np.packbits((rotation @ squares @ rotation > 0).reshape(-1, LENGTH), 1)
    return bits.view("<u8")


def _order(sketches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What sorts the images by some bits of their sketches."""
    keys = np.empty(len(sketches), np.uint64)
    loops.make_keys(sketches, random.choice(LENGTH, KEY_BITS, replace=False).astype(np.uint64), keys)
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys.view(np.int64)
