"""Finding, in a data set's newest version, the tiles that someone chose in the version that they saw."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from texstore.errors import UsageError
from texstore.ingest.merging.identity import paired
from texstore.ingest.merging.twins import tile_table, twins
from texstore.storage.pieces import LABEL, among, is_dropped, whole_digests
from texstore.storage.table import Table, explaining_freed_table
from texstore.views import TileIndex
from texstore.views.codes import image_names
from texstore.views.grids import corners, cropped
from texstore.views.selection import whole


class Followed(NamedTuple):
    """Some files, as a later version has them."""

    pieces: pd.DataFrame
    """All of theirs, each with the number of its `file`."""
    files: pd.DataFrame
    """By number, those that are left: whether each `is_rewritten`, with other pixels, or `is_recut`, from
    other bytes, masks or outlines."""


class Files:
    """Some files of a version, which may move, be rewritten or be dropped in later ones."""

    def __init__(self, table: Table, sources: Any) -> None:
        pieces = table.files_with(source=sources)
        self.pieces = pieces.assign(file=pieces["source"].factorize()[0])
        self._table, self._files = table, _files(pieces)

    def within(self, table: Table) -> Followed:
        pieces = table.files_with(source=self._files["source"])
        now = _files(pieces)
        if not (stays := among(self._files["named_bytes"], now["named_bytes"])).all():
            pieces = table.files_with(source=self._files["source"], digest=self._files["bytes"][~stays])
            now = _files(pieces)
        sources = self._successors(now, self._files["bytes"][~stays]).dropna()
        pieces = pieces[among(pieces["source"], sources)].reset_index(drop=True)
        pieces["file"] = pieces["source"].map(pd.Series(sources.index, sources)).astype("int64")
        compared = ["content", "digest"]
        after = now.set_index("source").loc[sources, compared].set_axis(sources.index)
        differs = self._files.loc[sources.index, compared] != after
        return Followed(pieces, differs.set_axis(["is_rewritten", "is_recut"], axis=1))

    def _successors(self, now: pd.DataFrame, sought: pd.Series) -> pd.Series:
        """Each file's source from now on: where it was, where it moved to, or what is written over it."""
        with explaining_freed_table(self._table.version):
            copies = _files(self._table.files_with(digest=sought))
        moved = now[~among(now["named_bytes"], copies["named_bytes"])]  # an old copy is not the file itself
        sources = paired(self._files, now, ["named_bytes"])
        for others, key in ((moved, "bytes"), (now, "name")):
            free = others[~among(others["source"], sources.dropna())]
            sources = sources.fillna(paired(self._files[sources.isna()], free, [key]))
        return sources


def _files(pieces: pd.DataFrame) -> pd.DataFrame:
    content = pieces.groupby("source")["content"].transform("sum")
    files = pieces[["source", "digest"]].assign(content=content).drop_duplicates("source", ignore_index=True)
    digests = whole_digests(files)
    return files.assign(name=files["source"], bytes=digests, named_bytes=files["source"] + digests)


class Found(NamedTuple):
    """Chosen tiles, as a version has them."""

    pieces: pd.DataFrame
    """All those of their files, each with the number of its `file`."""
    tiles: pd.DataFrame
    """The `tile_table` of those, with the `seen` label of each chosen tile, which the others miss."""
    entire: pd.Index
    """The files that were chosen as a whole, and are the pictures that they were."""
    missing: pd.Series
    """For each image that has any, how many of its chosen tiles are gone or have other pixels."""


class Choice:
    """Tiles by what they are: their picture and their place in it. No later version keeps their positions."""

    def __init__(self, index: TileIndex, positions: Any, whole_images: bool) -> None:
        version = whole(index.version)
        self._rule, self.whole_images = version.facts.rule, whole_images
        self.stride = self._rule.stride or 0
        piece, rank = index.locate(_checked(positions, index))
        corner = corners(index.codes, self.stride, piece, rank)
        places = pd.MultiIndex.from_arrays([index.codes["order"].to_numpy()[piece], corner["y"], corner["x"]])
        with explaining_freed_table(version):
            named = index.rows(piece)
            self._files = Files(Table(version), named["source"].unique())
        pieces = self._files.pieces

        def is_chosen(piece: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
            if whole_images:
                return among(image_names(pieces), image_names(named))[piece]
            return pd.MultiIndex.from_arrays([pieces["order"].to_numpy()[piece], y, x]).isin(places)

        self._chosen = cropped(pieces, is_chosen, self.stride)

    def within(self, table: Table) -> Found:
        if replace(table.version.facts.rule, reading=self._rule.reading) != self._rule:
            raise UsageError(
                f"Data set {table.version.name} has been made anew with other tiles. Choose among those."
            )
        pieces, files = self._files.within(table)
        pieces = pieces[~is_dropped(pieces)].reset_index(drop=True)
        tiles, twin = tile_table(pieces, self.stride), pd.Series([], dtype="int64")
        rewritten = files.index[files["is_rewritten"]].to_series()
        if len(tiles):
            twin = twins(table.version.objects, self._chosen, pieces, rewritten, self.stride)
        lost = self._chosen["count"] - twin.value_counts().reindex(self._chosen.index, fill_value=0)
        is_one_tile = not (self.stride or self._rule.regions)
        is_entire = (
            ~pieces["file"].isin(rewritten) & (pieces["pages"] == 1) & (self.whole_images or is_one_tile)
        )
        # An image that was chosen whole includes the tiles that it has gained.
        gained = pieces[LABEL].where(is_entire).iloc[tiles["piece"]].set_axis(tiles.index)
        tiles["seen"] = self._chosen.loc[twin, LABEL].set_axis(twin.index).reindex(tiles.index).fillna(gained)
        entire = pd.Index(pieces.loc[is_entire, "file"].unique())
        return Found(pieces, tiles, entire, lost[lost > 0].groupby(image_names(self._chosen)).sum())


def position_in(other: TileIndex, seen: TileIndex, position: int) -> int | None:
    """Where another whole version has the same tile, or None if it is gone or has other pixels."""
    found = Choice(seen, [position], whole_images=False).within(Table(other.version))
    pieces = found.tiles["piece"].to_numpy()
    for row in np.flatnonzero(found.tiles["seen"].notna()):
        piece = other.codes["order"].to_numpy().searchsorted(found.pieces["order"].iloc[pieces[row]])
        return int(other.starts[piece]) + int(np.count_nonzero(pieces[:row] == pieces[row]))
    return None


def _checked(positions: Any, index: TileIndex) -> np.ndarray:
    given = np.asarray(positions).ravel()
    if not len(given):
        raise UsageError("`tiles=` names no tile.")
    if given.dtype.kind not in "iu":
        raise UsageError("`tiles=` takes positions, which are whole numbers. For a mask, use np.flatnonzero.")
    if given.min() < 0 or given.max() >= len(index):
        raise UsageError(f"Data set {index.version.name} has tiles 0 to {len(index) - 1}.")
    return np.unique(given).astype(np.int64)
