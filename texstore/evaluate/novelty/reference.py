"""Some training tiles, and how far other tiles lie from them.

A tile's *novelty* is its mean distance to the nearest reference tiles, over their *spacing*: their own mean
distance to theirs. So it is about 1 for a familiar tile, whether its class is tight or loose.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from texstore.evaluate.repeatability import repeatable
from texstore.evaluate.samples import portions
from texstore.scales import Parts, Scaling

NEIGHBOURS = 5
_AXES = 128
_LEAST_SPACING = 0.1  # of the usual one, so that a heap of equal tiles does not make all near it novel
_STEADY_CHANGE = 3  # standard deviations of an average feature
_ROUNDING = 1e-5
_STEP_TILES = 256


@dataclass(frozen=True, eq=False)
class Reference:
    """Tiles are scaled, and placed on the main axes of the reference tiles.

    What those axes miss of a tile is its *rest*, which is taken to be at right angles to every other tile's.
    A feature that never varied has no scale, so any change in it adds the same to the rest.
    """

    centre: np.ndarray  # (feature)
    weight: np.ndarray  # (feature); 0 for those that never varied
    axes: np.ndarray  # (feature, axis)
    places: np.ndarray  # (tile, axis)
    squares: np.ndarray  # (tile): the square of its distance from the centre, with its rest
    spacings: np.ndarray  # (tile)

    @classmethod
    @repeatable()
    def fit(cls, parts: Parts, rooted: np.ndarray) -> "Reference":
        centre = rooted.mean(axis=0, dtype=np.float64).astype(np.float32)
        weight = Scaling.fit(parts, rooted).weight.astype(np.float32)
        scaled = (rooted - centre) * weight
        if spread := np.sqrt(np.square(scaled).mean(dtype=np.float64)):
            weight /= np.float32(spread)
            scaled /= np.float32(spread)
        else:
            weight[:] = 0
        axes = np.ascontiguousarray(_main_axes(scaled), np.float32)
        unspaced = cls(
            centre, weight, axes, scaled @ axes, _squares(scaled), np.ones(len(rooted), np.float32)
        )
        return replace(unspaced, spacings=unspaced._own_spacings())

    @repeatable()
    def novelty(self, rooted: np.ndarray) -> np.ndarray:
        """For each tile, as float32."""
        novelty = np.empty(len(rooted), np.float32)
        for step in portions(len(rooted), _STEP_TILES):
            nearest, distances = self._nearest(*self._place(rooted[step]))
            novelty[step] = distances.mean(axis=1) / self.spacings[nearest].mean(axis=1)
        return novelty

    def _place(self, rooted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred, is_steady = np.asarray(rooted, np.float32) - self.centre, self.weight == 0
        changes = (np.abs(centred[:, is_steady]) > _ROUNDING * np.abs(self.centre[is_steady])).sum(axis=1)
        centred *= self.weight
        return centred @ self.axes, _squares(centred) + changes * _STEADY_CHANGE**2

    def _nearest(
        self, places: np.ndarray, squares: np.ndarray, selves: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(tile, neighbour): the nearest reference tiles other than `selves`, and how far they are."""
        rows = np.arange(len(places))
        farness = (-2 * places) @ self.places.T
        farness += self.squares.astype(np.float32)
        if selves is not None:
            farness[rows, selves] = np.inf
        nearest = np.empty((len(places), min(NEIGHBOURS, len(self.places) - (selves is not None))), np.intp)
        for column in nearest.T:  # a few passes are quicker than a partition
            column[:] = farness.argmin(axis=1)
            farness[rows, column] = np.inf
        # A difference of large squares is good enough to choose neighbours, but not to measure a short way.
        theirs = self.places[nearest]
        rests = _rests(places, squares)[:, None] + _rests(theirs, self.squares[nearest])
        return nearest, np.sqrt(_squares(theirs - places[:, None]) + rests)

    def _own_spacings(self) -> np.ndarray:
        if len(self.places) == 1:
            return self.spacings
        selves, spacings = np.arange(len(self.places)), np.empty_like(self.spacings)
        for step in portions(len(selves), _STEP_TILES):
            _, distances = self._nearest(self.places[step], self.squares[step], selves[step])
            spacings[step] = distances.mean(axis=1)
        apart = spacings[spacings > _ROUNDING]
        return np.maximum(spacings, _LEAST_SPACING * np.median(apart)) if len(apart) else self.spacings


def _main_axes(scaled: np.ndarray) -> np.ndarray:
    if scaled.shape[1] <= _AXES:
        return np.eye(scaled.shape[1])
    count = min(_AXES, len(scaled))
    axes = randomized_svd(scaled, count, n_iter=1, power_iteration_normalizer="QR", random_state=0)[2]
    return np.asarray(axes.T)


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...i,...i->...", vectors, vectors, dtype=np.float64))


def _rests(places: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The squares of the rests, without what rounding alone would give."""
    return np.maximum((1 - _ROUNDING) * squares - _squares(places), 0)
