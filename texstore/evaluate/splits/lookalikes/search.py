"""Finding a data set's look-alikes, in tasks that each hold two blocks of images at most.

Where there are more blocks, they meet in pairs, as the corners of a hypercube do along one axis after
another. Each pair is searched, and then halved anew by a few bits of its sketches. Look-alikes mostly agree
on those, so they keep ending up in one pair, and the number of meetings need not grow with the blocks.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from texstore import cluster
from texstore.errors import StoreError
from texstore.evaluate.splits.lookalikes.loops import LENGTH
from texstore.evaluate.splits.lookalikes.signatures import Album, Albums
from texstore.evaluate.splits.lookalikes.sketches import Block, link
from texstore.evaluate.splits.units import components
from texstore.storage.objects import Objects
from texstore.views import TileIndex

_BLOCK = 1 << 17  # images, at 1.2 kB each
_ROUNDS = 384  # that every image takes part in
_TASKS = 4  # that share the rounds, where all images fit in one
_MEETINGS = 32  # that share them otherwise


def find(index: TileIndex, tiles: np.ndarray, correlation: float) -> np.ndarray:
    """For a tile of each of some images: a number, shared by the images that a chain of look-alikes links."""
    index, tiles = index.whole_images(tiles)  # a selection may have only a part of an image
    albums = Albums(index)
    album, row = albums.locate(tiles)
    with ExitStack() as job:
        keep = False
        with suppress(StoreError):  # a read-only store is searched without keeping the signatures
            job.enter_context(cluster.writing(index.version.objects))
            keep = True
        read = [dask.delayed(partial(_read, index.version.objects, own, keep))() for own in albums.all]

        def signatures(images: np.ndarray) -> Any:
            members: dict[Any, Any] = pd.Series(images).groupby(album[images]).indices
            parts = [read[number][row[images[own]]] for number, own in members.items()]
            positions = [own.astype(np.int32) for own in members.values()]
            return dask.delayed(partial(_gathered, positions))(*parts)

        return sets_of(signatures, len(tiles), correlation)


def sets_of(signatures: Callable[[np.ndarray], Any], count: int, correlation: float) -> np.ndarray:
    """The set of each of `count` images. `signatures` gives those of some of them, perhaps delayed."""
    axes = math.ceil(math.log2(max(count / _BLOCK, 1)))
    shares = (np.arange(first, count, 2**axes, dtype=np.int32) for first in range(2**axes))
    blocks = [dask.delayed(Block.of)(signatures(images), images) for images in shares]
    linker = partial(link, correlation=correlation, among=count)
    tasks = _at_once(blocks, linker) if axes < 2 else _in_meetings(blocks, axes, linker)
    links = cluster.compute(*tasks, title="Finding look-alikes")
    return components(count, *np.concatenate(links, axis=1))


def _at_once(blocks: list[Any], linker: Callable[..., Any]) -> Iterator[Any]:
    joined = dask.delayed(Block.joined)(*blocks)
    for seed in range(_TASKS):
        yield dask.delayed(partial(linker, rounds=_ROUNDS // _TASKS, seed=seed))(joined)[0]


def _in_meetings(blocks: list[Any], axes: int, linker: Callable[..., Any]) -> Iterator[Any]:
    for meeting in range(_MEETINGS + axes - 1):  # it takes the first few to bring look-alikes together
        meet = dask.delayed(partial(_meet, linker, meeting, is_searched=meeting >= axes - 1), nout=3)
        step = 1 << meeting % axes
        for first in (number for number in range(len(blocks)) if not number & step):
            links, blocks[first], blocks[first + step] = meet(blocks[first], blocks[first + step])
            yield links


def _meet(
    linker: Callable[..., Any], seed: int, *blocks: Block, is_searched: bool
) -> tuple[np.ndarray, Block, Block]:
    joined = Block.joined(*blocks)
    links, leaders = linker(joined, rounds=_ROUNDS // _MEETINGS * is_searched, seed=seed)
    return links, *joined.led_by(leaders).halves(seed)


def _read(objects: Objects, album: Album, keep: bool) -> np.ndarray:
    cluster.require_visible(objects)
    return album.signatures(objects, keep)


def _gathered(positions: list[np.ndarray], *parts: np.ndarray) -> np.ndarray:
    signatures = np.empty((sum(map(len, parts)), LENGTH), np.int8)
    for own, part in zip(positions, parts, strict=True):
        signatures[own] = part
    return signatures
