"""Signatures: what is left of an image at 32 × 32 once its exposure and lighting are taken away.

They are cached beside features, in groups named `<segment>-<digest of how the images lie in their tiles>`.
"""

import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from texstore.descriptors.engine.planes import read_only
from texstore.errors import StoreError
from texstore.evaluate.samples import portions
from texstore.evaluate.splits.lookalikes import loops
from texstore.evaluate.splits.lookalikes.loops import LENGTH, SIDE
from texstore.storage import features, groups
from texstore.storage.chunks import Variable
from texstore.storage.documents import digest, digest_of, provenance
from texstore.storage.objects import Objects
from texstore.storage.segments import Segment
from texstore.views import TileIndex
from texstore.views.codes import GRID
from texstore.views.grids import corners

_DEFINITION = {"signature": {"revision": 1}}  # raise the revision whenever any value changes
RECIPE = digest_of(_DEFINITION)

_BLUR = np.exp(-0.5 * (np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) / 1.5) ** 2)
_LEAST_DETAIL = 1e-9  # below this, what is left of an image is rounding error
_PORTION = 32  # images that are worked on at a time, so that they stay in the CPU's cache

Places = dict[str, np.ndarray]
"""By segment, and in its order, each tile's (row, image, y, x, image height, image width)."""


class Album:
    """The images that start in one segment."""

    def __init__(self, pieces: pd.DataFrame, stride: int) -> None:
        self._stride, self.images = stride, int(pieces["image"].max()) + 1
        # The client and the scheduler hold every album, and most of its columns have one value.
        own = {name: pieces[name].cat.remove_unused_categories() for name in ("segment", "kept")}
        self._packed = zlib.compress(pickle.dumps(pieces.assign(**own).reset_index(drop=True)), 1)

    def signatures(self, objects: Objects, keep: bool) -> np.ndarray:
        """An int8 row for each image, from the cache or else from the pixels, and then kept if asked."""
        places = self._places()
        texts = (segment.encode() + own.astype("<i4").tobytes() for segment, own in places.items())
        name = f"{min(places)}-{digest(*texts)}"
        if features.is_cached(objects, RECIPE, name):
            return features.open_features(objects, RECIPE, name).read("values")
        sums, counts = self._shrunk(objects, places)
        values = np.concatenate([_detail(sums[own], counts[own]) for own in portions(self.images, _PORTION)])
        if keep:
            variables = {"values": Variable(("image", "cell"), values)}
            attrs = {"spec": "look-alike signature", "recipe": _DEFINITION, **provenance()}
            with suppress(StoreError):  # a full disk costs the next evaluation time, and nothing else
                key = features.features_key(RECIPE, name)
                groups.publish(objects, key, variables, attrs, durable=False)
        return values

    def _places(self) -> Places:
        table = pickle.loads(zlib.decompress(self._packed))
        counts, images = table["count"].to_numpy(), table["image"].to_numpy()
        pieces = np.repeat(np.arange(len(table)), counts)
        ranks = np.arange(len(pieces)) - (counts.cumsum() - counts)[pieces]
        start, image, extents = table["start"].to_numpy()[pieces], images[pieces], []
        for names in (("top", "rows", "height"), ("left", "columns", "width")):
            corner, count, side = (table[name].to_numpy() for name in names)
            extent = np.zeros(self.images, np.int32)
            np.maximum.at(extent, images, corner + (count - 1) * self._stride + side)
            extents.append(extent[image])
        y, x = corners(table, self._stride, pieces, ranks).values()
        places = np.stack([start + ranks, image, y, x, *extents], axis=1, dtype=np.int32)
        segment, names = pd.factorize(table["segment"])
        return {name: places[segment[pieces] == number] for number, name in enumerate(names)}

    def _shrunk(self, objects: Objects, by_segment: Places) -> tuple[np.ndarray, np.ndarray]:
        """For each cell of each image: the sum of its valid pixels, and how many they are."""
        sums, counts = np.zeros((2, self.images, SIDE, SIDE))
        for pixels, valid, sizes, places in self._chunks(objects, by_segment):
            loops.add_to_cells(pixels, valid, sizes, places, np.empty((2, pixels.shape[3])), sums, counts)
        return sums, counts

    def _chunks(self, objects: Objects, by_segment: Places) -> Iterator[tuple[np.ndarray, ...]]:
        for name, places in by_segment.items():
            segment = Segment(objects, name)
            for span in segment.spans():
                start, stop = places[:, 0].searchsorted([span.start, span.stop])
                if start == stop:
                    continue
                tiles = segment.read(span).grey()
                # Numba has no half floats, and compiles anew for read-only arrays.
                pixels = tiles.pixels.astype(np.float32) if tiles.pixels.dtype == np.float16 else tiles.pixels
                valid = np.ones((1, 1, pixels.shape[3]), bool) if tiles.valid is None else tiles.valid
                within = places[start:stop].astype(np.int64) - [span.start, 0, 0, 0, 0, 0]
                yield read_only(pixels), read_only(valid), np.asarray(tiles.sizes), within


class Albums:
    """A data set's images, shared out so that a task reads one segment, or those of one large image."""

    def __init__(self, index: TileIndex) -> None:
        self._index = index
        stride = index.version.facts.rule.stride or 0
        pieces = _with_left_out(index) if stride else index.codes
        image, start = pieces["image"].to_numpy(), pieces["start"].to_numpy()
        segment = _in_order(pieces["segment"].array.codes)
        first = np.diff(np.maximum.accumulate(image), prepend=-1) > 0  # images are numbered as they appear
        album = _in_order(segment[first])
        order = np.lexsort([start[first], album])
        counts, rank = np.bincount(album), np.empty(len(album), np.int32)
        rank[order] = np.arange(len(album)) - np.repeat(counts.cumsum() - counts, counts)
        self._album, self._rank = album[image], rank[image]
        order = np.lexsort([start, segment, self._album])
        members = np.split(order, np.bincount(self._album).cumsum()[:-1])
        self.all = [Album(pieces[GRID].take(own).assign(image=self._rank[own]), stride) for own in members]

    def locate(self, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For tiles of the data set: the album of each one's image, and its row there."""
        pieces = self._index.locate(tiles)[0]
        return self._album[pieces], self._rank[pieces]


def _with_left_out(index: TileIndex) -> pd.DataFrame:
    """The codes, and then pieces with no tiles for those that were dropped.

    Without them an image that lost its edge would be scaled otherwise, and no longer look like its others.
    """
    out, codes = index.left_out().drop(columns=["segment", "kept"]), index.codes
    if out.empty:
        return codes
    images = codes[["source", "image", "segment", "kept"]].drop_duplicates("source")
    return pd.concat([codes[[*GRID, "image"]], out.merge(images, on="source")[[*GRID, "image"]]])


def _in_order(codes: np.ndarray) -> np.ndarray:
    return np.asarray(pd.factorize(codes)[0], np.int32)


def _detail(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The cells' logarithms, less a blur and the rows' and columns' means, with outliers squashed.

    Empty cells are 0, and so is all of a flat image.
    """
    filled = (counts > 0).astype(float)

    def mean(values: np.ndarray, axis: int | tuple[int, int] = (1, 2)) -> np.ndarray:
        return np.asarray(values.sum(axis, keepdims=True) / np.maximum(filled.sum(axis, keepdims=True), 1))

    with np.errstate(all="ignore"):  # sums of the largest floats overflow
        light = sums / np.maximum(counts, 1)
        light = (light - light.min(axis=(1, 2), keepdims=True, initial=0)) * filled
        # The offset keeps black finite. It follows the image, so that the pixels' unit does not matter.
        logs = np.log(light / np.maximum(mean(light), 1e-300) + 1 / 64) * filled
        detail = (logs - _BLUR @ logs @ _BLUR / np.maximum(_BLUR @ filled @ _BLUR, 1e-300)) * filled
        for axis in (1, 2):
            detail -= mean(detail, axis) * filled
        squashed = np.tanh(detail / np.maximum(mean(np.abs(detail)), _LEAST_DETAIL))
        return np.asarray(np.rint(127 * squashed).astype(np.int8).reshape(-1, LENGTH))
