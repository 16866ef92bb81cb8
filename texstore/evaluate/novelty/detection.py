"""Scoring how well novelty tells good tiles and images from the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.metrics import roc_auc_score

from texstore.errors import InputError, UsageError, counted, listing, suggest
from texstore.evaluate.novelty.detector import Novelty
from texstore.evaluate.novelty.fingerprints import are_seen
from texstore.evaluate.splits.lookalikes import look_alike_finder
from texstore.evaluate.splits.units import ALIKE
from texstore.views import TileIndex

_PER = ["tile", "image"]


@dataclass(frozen=True, eq=False)
class Trial:
    """The labelled pieces of a data set that a model has not learnt from. It is settled before any work."""

    novelty: Novelty
    index: TileIndex
    good: list[str]
    is_seen: np.ndarray  # for each piece

    @classmethod
    def of(
        cls, novelty: Novelty, classes: Sequence[str], index: TileIndex, good: str | Sequence[str] | None
    ) -> "Trial":
        """By default the good labels are the model's `classes`."""
        name, labels = index.version.name, sorted(set(index.codes["label"].unique()) - {""})
        if not labels:
            raise InputError(f"Data set {name} has no labels. Label its good images, and those that are not.")
        if good is not None:
            classes = [str(label) for label in np.atleast_1d(np.asarray(good, object))]
            for label in sorted(set(classes) - set(labels)):
                raise UsageError(f"Data set {name} has no label {label!r}. {suggest(label, labels)}")
        if not set(classes) & set(labels):
            raise UsageError(f"Say with `good=` which labels of data set {name} are good: {listing(labels)}.")
        trial = cls(novelty, index, sorted(set(classes) & set(labels)), are_seen(index, novelty.seen))
        trial._require_both(trial._is_scored)
        return trial

    def score(self, tile_novelty: np.ndarray, tile_counted: np.ndarray) -> xr.Dataset:
        """From those of every tile of the data set. `Model.evaluate_novelty` describes the result."""
        codes = self.index.codes
        piece = np.repeat(np.arange(len(codes), dtype=np.int32), codes["count"].to_numpy())
        is_scored, is_described = self._is_scored[piece], ~np.isnan(tile_novelty)
        notes = self._notes(int((is_scored & ~is_described).sum()))
        piece, novelty, shares = (
            each[is_scored & is_described] for each in (piece, tile_novelty, tile_counted)
        )
        self._require_both(piece)
        tiles = pd.DataFrame({name: codes[name].array[piece] for name in ("label", "image")})
        tiles = tiles.assign(novelty=novelty, unknown=self.novelty.unknown_tiles(novelty))
        tiles["for_image"] = self.novelty.allowance.for_images(novelty, shares, tiles["image"].to_numpy())
        tiles["good"] = tiles["label"].isin(self.good)
        labels = sorted(set(tiles["label"].unique()) - set(self.good))
        measures = [_measures(rows, labels) for rows in (tiles, self._images(tiles))]
        return (
            xr.concat(measures, "per")
            .assign_coords(per=_PER, label=labels)
            .assign_attrs(dataset=self.index.version.name, good=self.good, notes=notes)
        )

    @property
    def _is_scored(self) -> np.ndarray:
        return np.asarray(~self.is_seen & (self.index.codes["label"] != ""))

    def _images(self, tiles: pd.DataFrame) -> pd.DataFrame:
        """An image is good if all its scored tiles are. If not, it has its commonest other label."""
        images = tiles.groupby("image").agg(
            novelty=("for_image", "max"), tiles=("good", "size"), good=("good", "all")
        )
        pairs = tiles[~tiles["good"]].groupby(["image", "label"], observed=True).size()
        commonest = pairs.sort_values(kind="stable").reset_index().drop_duplicates("image", keep="last")
        unknown = self.novelty.unknown_images(images["novelty"].to_numpy(), images["tiles"].to_numpy())
        return images.assign(label=commonest.set_index("image")["label"], unknown=unknown)

    def _require_both(self, pieces: np.ndarray) -> None:
        is_good = self.index.codes["label"].isin(self.good).to_numpy()[pieces]
        if is_good.any() and not is_good.all():
            return
        lack = f"no tile {'that is not' if is_good.any() else 'that is'} good ({listing(self.good)}) to score"
        advice = "Keep whole images of both kinds, with their groups, out of the training."
        reason = f"{self._seen_note()} {advice}" if self.is_seen.any() else "AUROC needs both kinds."
        raise InputError(f"Data set {self.index.version.name} has {lack}. {reason}")

    def _notes(self, undescribed: int) -> list[str]:
        codes = self.index.codes
        notes = [self._seen_note()] if self.is_seen.any() else []
        if unlabelled := codes["count"][~self.is_seen & ~self._is_scored].sum():
            notes.append(f"Left out {counted(unlabelled, 'tile')} with no label.")
        if undescribed:
            notes.append(
                f"Left out {counted(undescribed, 'tile')} with NaN features or almost no pixels counted."
            )
        if alike := self._look_alikes():
            notes.append(
                f"Scored {counted(alike, 'look-alike')} of images that the model learnt from, which flatters "
                "scores if they show the same object. Give each object a group."
            )
        return notes

    def _seen_note(self) -> str:
        images = counted(self.index.codes["image"][self.is_seen].nunique(), "image")
        return f"Left out {images}: those that the model learnt from, their copies and their groups."

    def _look_alikes(self) -> int:
        """How many scored images look like one of this data set that was left out."""
        firsts = np.flatnonzero(~self.index.codes["content"].duplicated() & (self._is_scored | self.is_seen))
        find, is_seen = look_alike_finder(self.index), self.is_seen[firsts]
        if not find or not is_seen.any() or is_seen.all():
            return 0
        sets = find(self.index.starts[firsts], ALIKE)
        return int(np.isin(sets[~is_seen], sets[is_seen]).sum())


def _measures(rows: pd.DataFrame, labels: list[str]) -> xr.Dataset:
    """Of tiles or images, from the columns `good`, `label`, `novelty` and `unknown`."""
    good, others = rows[rows["good"]], rows[~rows["good"]]
    each = [others[others["label"] == label] for label in labels]
    return xr.Dataset(
        {
            "auroc": _auroc(good, others),
            "false_alarms": good["unknown"].mean(),
            "detected": others["unknown"].mean(),
            "good_count": len(good),
            "label_auroc": ("label", [_auroc(good, own) for own in each]),
            "label_detected": ("label", [own["unknown"].mean() for own in each]),
            "label_count": ("label", [len(own) for own in each]),
        }
    )


def _auroc(good: pd.DataFrame, others: pd.DataFrame) -> float:
    if good.empty or others.empty:
        return np.nan
    is_other = np.repeat([False, True], [len(good), len(others)])
    return float(roc_auc_score(is_other, np.concatenate([good["novelty"], others["novelty"]])))
