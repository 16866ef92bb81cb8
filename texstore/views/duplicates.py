"""Images that contradict each other: the same pixels and the same mask under different labels."""

from collections.abc import Callable

import dask
import numpy as np
import pandas as pd

from texstore.cluster import compute
from texstore.storage.documents import digest
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.pieces import LABEL
from texstore.storage.rows import runs_from
from texstore.storage.segments import Segment
from texstore.views.codes import GRID, hashed, image_names, with_tiles
from texstore.views.grids import tiles_of
from texstore.views.index import TileIndex

_IMAGE = ["source", "page"]
_STORED = [*GRID, "masked"]


def contradictions(version: Version, pieces: pd.DataFrame) -> list[list[str]]:
    """The names of each set of identical images that have more than one label, sorted.

    The table of pieces settles it, except for masked images with equal pixels, whose masks are read.
    """
    pieces = with_tiles(pieces[pieces[LABEL] != ""])
    images = pieces.groupby(_IMAGE)
    codes = pieces[_STORED].assign(
        image=images.ngroup(), content=images["content"].transform("sum"), label=pieces[LABEL]
    )
    return _contradictions(version, codes.reset_index(drop=True), lambda at: image_names(pieces.take(at)))


def contradictions_in(index: TileIndex) -> list[list[str]]:
    """Likewise for a data set or a selection. Only the names that are returned are read."""
    content = index.codes["content"].to_numpy()
    rising = np.sort(content)
    if not len(twins := rising[1:][rising[1:] == rising[:-1]]):
        return []
    repeated = np.flatnonzero(pd.Series(content).isin(twins))
    codes = index.codes[[*_STORED, "image", "content", "label"]].take(repeated)
    return _contradictions(index.version, codes[codes["label"] != ""], index.names)


def _contradictions(
    version: Version, codes: pd.DataFrame, names_of: Callable[[np.ndarray], pd.Series]
) -> list[list[str]]:
    """`names_of` takes values of the index of `codes`."""
    codes = codes[codes.groupby("content")["image"].transform("nunique") > 1]
    pieces = _disputed(codes.reset_index(names="piece"), ["content"])
    if pieces.empty:
        return []
    places = _place_sums(pieces, version.facts.rule.stride or 0)
    # The tiles of an image may differ in labels, so what is compared is which of them have which.
    sums = {"mask": _mask_sums(version.objects, pieces) + places, "label": places * hashed(pieces["label"])}
    pieces = pieces.assign(**pd.DataFrame(sums).groupby(pieces["image"]).transform("sum"))
    images = _disputed(pieces.drop_duplicates("image"), ["content", "mask"])
    if images.empty:
        return []
    names = names_of(images["piece"].to_numpy()).to_numpy(object)
    return sorted(sorted(names[members]) for members in images.groupby(["content", "mask"]).indices.values())


def _disputed(pieces: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The pieces that are equal in these columns to one with another label."""
    repeated = pieces[pieces.duplicated(by, keep=False)]
    return repeated[repeated.groupby(by)["label"].transform("nunique") > 1].reset_index(drop=True)


def _place_sums(pieces: pd.DataFrame, stride: int) -> np.ndarray:
    """Each piece's sum of a hash of its tiles' places, since masks may leave out whole tiles."""
    piece, y, x = tiles_of(pieces, stride)
    hashes = pd.util.hash_pandas_object(pd.DataFrame({"y": y, "x": x}), index=False)
    return hashes.groupby(piece).sum().to_numpy(np.uint64)


def _mask_sums(objects: Objects, pieces: pd.DataFrame) -> np.ndarray:
    """Each piece's sum of a hash of each masked tile. An image's total is the same however it is cut."""
    sums, masked = np.zeros(len(pieces), np.uint64), pieces[pieces["masked"]]
    if len(masked):
        parts = dict(iter(masked.groupby("segment")))
        tasks = [
            dask.delayed(_hash_masks)(objects, segment, part["start"].to_numpy(), part["count"].to_numpy())
            for segment, part in parts.items()
        ]
        for part, found in zip(parts.values(), compute(*tasks, title="Comparing masks"), strict=True):
            sums[part.index] = found
    return sums


def _hash_masks(objects: Objects, segment: str, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    rows = runs_from(starts, counts)
    tiles = Segment(objects, segment).read(rows).grey()
    hashes = np.zeros(len(rows), np.uint64)
    for at, (height, width) in enumerate(np.asarray(tiles.sizes)):
        if tiles.valid is not None and not (valid := tiles.valid[at, :height, :width]).all():
            # With the pixels, so that the same mask on another tile of the image counts as another.
            hashes[at] = int(digest(valid.tobytes(), tiles.pixels[at, :, :height, :width].tobytes())[:16], 16)
    return np.add.reduceat(hashes, np.cumsum(counts) - counts)
