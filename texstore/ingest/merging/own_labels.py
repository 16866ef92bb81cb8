"""The labels that a person gave to single tiles or regions, and what they survive.

A tile is *given* labels by its image, then by its polygon, then by the data set that it was joined from. Any
that differs from those is its *own*. It stays while the tile is there, and is given what it was before.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.ingest.attempt import Attempt
from texstore.ingest.merging.origins import is_joined
from texstore.ingest.merging.runs import cut_by_labels
from texstore.ingest.merging.twins import tile_table, twins
from texstore.storage.pieces import (
    JOINED,
    JOINED_LABELS,
    LABEL,
    as_json,
    file_labels,
    is_outlined,
    label_columns,
    labels_in,
    with_image_labels,
)


def given_labels(pieces: pd.DataFrame, of_images: pd.DataFrame) -> pd.DataFrame:
    """Those of each piece, from its image's."""
    return labels_in(pieces, JOINED_LABELS, [*of_images]).fillna(_as_drawn(pieces, of_images))


def as_joined(pieces: pd.DataFrame, of_images: pd.DataFrame) -> pd.DataFrame:
    """The pieces with their images' labels, and a record of the others that they come with."""
    labels = pieces[[*of_images]]
    others = as_json(labels.where(labels != _as_drawn(pieces, of_images)))
    return pieces.assign(**of_images, **{JOINED_LABELS: others})


def _as_drawn(pieces: pd.DataFrame, of_images: pd.DataFrame) -> pd.DataFrame:
    if not is_outlined(pieces):
        return of_images
    drawn = pieces["outline_label"]
    return of_images.assign(**{LABEL: drawn.where(drawn != "", of_images[LABEL])})


def has_own_labels(pieces: pd.DataFrame) -> pd.Series:
    """For each piece of some whole files."""
    names = label_columns(pieces)
    return (pieces[names] != given_labels(pieces, file_labels(pieces, "source", names))).any(axis=1)


def joined_otherwise(arrived: pd.DataFrame, held: pd.DataFrame, stride: int) -> pd.Index:
    """The files of which a tile comes from another data set than it did, or with other labels."""

    def summed(pieces: pd.DataFrame) -> pd.Series:
        texts = pieces.reindex(columns=[*JOINED, "outline"], fill_value="").astype("str")
        tiles = tile_table(pieces, stride)
        marks = pd.util.hash_pandas_object(texts, index=False).to_numpy()[tiles.pop("piece")]
        return pd.util.hash_pandas_object(tiles.assign(mark=marks), index=False).groupby(tiles["file"]).sum()

    now = summed(arrived)
    return now.index[now != summed(held).reindex(now.index, fill_value=0)]


class Settled(NamedTuple):
    """Pieces with their labels from now on."""

    pieces: pd.DataFrame
    relabelled: pd.Series
    """The `file` of each piece or tile that stays and has other labels."""
    carried: pd.Series
    """For each held piece, how many of its tiles keep all their own labels."""


class OwnLabels:
    """Those of the held pieces that arriving files take over. `file` says which file takes each."""

    def __init__(
        self, attempt: Attempt, held: pd.DataFrame, files: pd.DataFrame, labels: pd.DataFrame
    ) -> None:
        """`labels` are those of each of the `files` from now on."""
        self._attempt, self._files, self._labels = attempt, files, labels
        names = [*labels]
        # What came from a data set becomes the tile's own once its image comes from a folder.
        is_joined_again = held["file"].isin(files.index[is_joined(files)])
        held = held.assign(**{name: held[name].where(is_joined_again, "") for name in JOINED if name in held})
        self._held = held = held.assign(**{name: "" for name in names if name not in held})
        self._given = given_labels(held, file_labels(held, "source", names))
        self._is_own = (held[names] != self._given) & (not attempt.options.afresh)

    def of_kept(self, kept: pd.DataFrame) -> Settled:
        """For some of the held pieces themselves, which have the same index."""
        held = self._held.loc[kept.index]
        of_images = self._of_images(held)
        labels, is_carried = self._carried(held.index, given_labels(held, of_images), self._given)
        pieces = kept.assign(**labels, **{name: held[name] for name in JOINED if name in held})
        relabelled = held.loc[(labels != held[[*labels]]).any(axis=1), "file"]
        return Settled(with_image_labels(pieces, of_images), relabelled, held["count"] * is_carried)

    def of_fresh(self, fresh: pd.DataFrame, rejoined: pd.Series) -> Settled:
        """For the pieces that take the place of held ones. They are cut where their tiles come to differ."""
        fresh = fresh.assign(**given_labels(fresh, self._of_images(fresh))).reset_index(drop=True)
        files = self._held.loc[self._is_own.any(axis=1), "file"]
        listed = np.flatnonzero(fresh["file"].isin(files) | fresh["file"].map(rejoined))
        relabelled, carried = fresh["file"][:0], fresh["count"][:0]
        if len(listed):
            fresh, relabelled, carried = self._with_those_of_twins(fresh, listed)
        return Settled(with_image_labels(fresh, self._of_images(fresh)), relabelled, carried)

    def lost(self, *settled: Settled) -> pd.Series:
        """For each held source that has any, how many tiles lose a label of their own."""
        own = self._held[self._is_own.any(axis=1)]
        lost = own["count"] - sum(each.carried.reindex(own.index, fill_value=0) for each in settled)
        return lost[lost > 0].groupby(own["source"]).sum()

    def _with_those_of_twins(
        self, fresh: pd.DataFrame, listed: np.ndarray
    ) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
        stride, new, names = self._attempt.rule.stride or 0, fresh.iloc[listed], [*self._labels]
        held = self._held[self._held["file"].isin(new["file"])]
        was = held["file"].map(self._files["was"])
        is_rewritten = was.isna()
        held = held[is_rewritten | (was == held["source"])]  # not what a file that moved has replaced
        is_rewritten = is_rewritten[held.index]
        tiles = tile_table(new, stride)
        twin = twins(self._attempt.objects, held, new, held.loc[is_rewritten, "file"], stride)
        labels = new[names].iloc[tiles["piece"]].reset_index(drop=True)
        # A rewritten image inherits no label, which says nothing against those of its unchanged tiles.
        before = self._given.loc[held.index].mask(
            is_rewritten, given_labels(held, self._of_images(held)), axis=0
        )
        inherited, is_carried = self._carried(pd.Index(twin), labels.loc[twin.index], before)
        labels.loc[twin.index] = inherited
        differs = (inherited != held.loc[twin, names].set_axis(twin.index)).any(axis=1)
        pieces = cut_by_labels(fresh, tiles.assign(piece=listed[tiles["piece"]]), labels, stride)
        return pieces, tiles.loc[twin.index[differs], "file"], is_carried.groupby(twin).sum()

    def _carried(
        self, held: pd.Index, given: pd.DataFrame, given_before: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.Series]:
        """The labels of tiles that were in these held pieces, and whether each keeps all of its own."""
        had, is_own, before = (
            table.loc[held, [*given]].set_axis(given.index)
            for table in (self._held, self._is_own, given_before)
        )
        labels = had.where(is_own & (before.fillna(given) == given), given)
        return labels, ~(is_own & (labels != had)).any(axis=1)

    def _of_images(self, pieces: pd.DataFrame) -> pd.DataFrame:
        return self._labels.loc[pieces["file"]].set_axis(pieces.index)
