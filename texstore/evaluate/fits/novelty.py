"""The Dask graph that fits a `Novelty`, in memory that does not grow with the features of all tiles.

A sample of the training tiles is the reference. For the thresholds, each fold is scored against a reference
that is fitted anew without it, scaling and all.
"""

from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from texstore.evaluate.batches import FeatureTable, task_runs
from texstore.evaluate.fits.stream import Share
from texstore.evaluate.models.nystrom import choose_pool
from texstore.evaluate.novelty.allowance import Allowance
from texstore.evaluate.novelty.detector import Novelty
from texstore.evaluate.novelty.fingerprints import fingerprints_of
from texstore.evaluate.novelty.held_out import HeldOut
from texstore.evaluate.novelty.reference import NEIGHBOURS, Reference
from texstore.evaluate.novelty.thresholds import Thresholds
from texstore.evaluate.samples import Samples
from texstore.evaluate.screening import counted_shares
from texstore.evaluate.splits.lookalikes import look_alike_finder
from texstore.scales import Parts
from texstore.views import TileIndex

REFERENCE_TILES = 3000
"""The most that a model keeps. With so many classes that each would lack neighbours, it keeps more."""


def plan_novelty(
    table: FeatureTable, samples: Samples, index: TileIndex | None, false_alarms: float, seed: int
) -> tuple[Any, list[str]]:
    """A delayed `Novelty`, and notes on its thresholds."""
    held = HeldOut.of(samples, look_alike_finder(index), false_alarms, seed)
    size = max(REFERENCE_TILES, 2 * NEIGHBOURS * len(samples.classes))
    pool = samples.tiles[choose_pool(samples.truth[samples.tiles], table.parts.length, seed)[:size]]
    rooted, unit = table.gather(pool), held.samples.spread(held.unit, -1)[pool]
    fit = dask.delayed(partial(_fit_reference, table.parts, unit))
    references = [fit(rooted, _outside(held, number, pool)) for number in range(int(held.fold.max()) + 1)]
    scored = [
        dask.delayed(_score_share)(
            Share(table.parts, table.batches[run], samples.truth, held.fold), references
        )
        for run in task_runs(table.batches)
    ]
    order = np.argsort(held.samples.starts)
    stretches = (held.samples.sizes[order], held.image[order], held.unit[order])
    counted = counted_shares(samples.features)
    allowance = Allowance.fit(table.parts, counted[samples.truth >= 0], _are_masked(samples, index))
    fit_thresholds = dask.delayed(partial(_fit_thresholds, allowance, false_alarms))
    thresholds = fit_thresholds(scored, counted[held.fold >= 0], *stretches)
    reference = fit(rooted, np.ones(len(pool), bool))
    return dask.delayed(Novelty)(
        reference, thresholds, allowance, fingerprints_of(samples, index)
    ), held.notes


def _are_masked(samples: Samples, index: TileIndex | None) -> bool:
    """The outline of a region hides nothing of it."""
    return index is not None and not samples.pieces.are_regions and bool(samples.column("masked").any())


def _outside(held: HeldOut, number: int, pool: np.ndarray) -> np.ndarray:
    """Which of the pool a fold is compared with. Overlapping tiles only count where there are no others."""
    others = held.fold[pool] != number
    apart = others & ~np.isin(pool, held.barred[number]) if held.barred else others
    return next(chosen for chosen in (apart, others, np.ones_like(others)) if chosen.any())


def _fit_reference(parts: Parts, unit: np.ndarray, rooted: np.ndarray, chosen: np.ndarray) -> Reference:
    """Copies within a unit count once: they say nothing of how near a new tile will come."""
    rows = np.flatnonzero(chosen)
    is_copy = pd.Index([(unit[row], rooted[row].tobytes()) for row in rows], tupleize_cols=False).duplicated()
    return Reference.fit(parts, rooted[rows[~is_copy]])


def _score_share(share: Share, references: list[Reference]) -> np.ndarray:
    """The novelty of the held-out tiles, in the data set's order."""
    scored = [np.empty(0, np.float32)]
    for _, rooted, _, fold in share.read(least_fold=0):
        scored.append(np.empty(len(fold), np.float32))
        for number in np.unique(fold).tolist():
            scored[-1][fold == number] = references[number].novelty(rooted[fold == number])
    return np.concatenate(scored)


def _fit_thresholds(
    allowance: Allowance,
    false_alarms: float,
    scored: list[np.ndarray],
    counted: np.ndarray,
    sizes: np.ndarray,
    image: np.ndarray,
    unit: np.ndarray,
) -> Thresholds:
    novelty, image = allowance.applied(np.concatenate(scored), counted), image.repeat(sizes)
    for_image = allowance.for_images(novelty, counted, image)
    return Thresholds.fit(novelty, for_image, image, unit.repeat(sizes), false_alarms)
