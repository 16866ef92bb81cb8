"""A sample of a data set's cached features that stays small however many tiles there are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from texstore import search
from texstore.cluster import compute
from texstore.errors import InputError, UsageError, suggest
from texstore.report.browser import TileBrowser, spread
from texstore.scales import Parts, Scaling

MOST_TILES = 4000
PROJECTIONS = ("PCA", "t-SNE")
_BLOCKS_FOR_VARIETY, _MOST_BLOCKS = 4, 64


@dataclass(frozen=True, eq=False)
class Sample:
    """Some tiles and their features for one descriptor, in memory. `Sample.of` draws one.

    Example:
        >>> from texstore.report import Sample, TileBrowser
        >>> Sample.of(TileBrowser(cloth), "lbp").note
        'All 36 tiles.'
    """

    features: xr.DataArray  # (tile, feature)
    positions: np.ndarray  # in the data set, ascending
    labels: pd.Categorical  # with all the data set's classes as its categories
    note: str  # how it was drawn, and what it lacks
    is_whole: bool

    @classmethod
    def of(cls, browser: TileBrowser, spec: Any, most: int = MOST_TILES, seed: int = 0) -> "Sample":
        """Draw a sample, shared evenly among the classes and read from few blocks.

        Args:
            browser: The data set's `TileBrowser`.
            spec: The descriptor.
            most: How many tiles to take. A smaller data set is taken whole.
            seed: Settles which.

        Returns:
            The sample. Its `note` says how it was drawn.

        Example:
            >>> from texstore.report import Sample, TileBrowser
            >>> len(Sample.of(TileBrowser(cloth), "lbp", most=9).positions)
            9
        """
        lazy = browser.lazy_features(spec)
        total, blocks = len(lazy), lazy.chunksizes["tile"]
        if total <= most:
            positions, note = np.arange(total), f"All {total:,} tiles."
        else:
            positions, note = _draw(browser, blocks, most, np.random.default_rng(seed))
        (features,) = compute(lazy.isel(tile=positions), title="Sampling features")
        finite = np.isfinite(features.values).all(axis=1)
        if finite.sum() < 3:
            raise InputError(
                f"Fewer than three tiles have {lazy.name} features, so there is nothing to compare."
            )
        if not finite.all():
            note += f" {(~finite).sum():,} with NaN features are left out."
        return cls(
            features[finite], positions[finite], browser.labels[positions[finite]], note, total <= most
        )

    @cached_property
    def scaled(self) -> np.ndarray:
        """The features as the models see them."""
        parts = Parts.of(self.features.attrs)
        rooted = parts.rooted(self.features.values)
        return Scaling.fit(parts, rooted).apply(rooted)

    def project(self, method: str = "PCA") -> pd.DataFrame:
        """Place the tiles on a plane, so that like ones lie together.

        Args:
            method: "PCA" or "t-SNE".

        Returns:
            Two columns, named as axes, for each tile's position.

        Example:
            >>> from texstore.report import Sample, TileBrowser
            >>> Sample.of(TileBrowser(cloth), "lbp").project().shape
            (36, 2)
        """
        if method not in PROJECTIONS:
            raise UsageError(f"There is no projection {method!r}. {suggest(method, PROJECTIONS)}")
        scores, shares = _principal_components(self.scaled, 2 if method == "PCA" else 30)
        names = [f"Component {number}: {share:.0%} of the variance" for number, share in enumerate(shares, 1)]
        if method == "t-SNE":
            scores, names = _embedded(scores), ["t-SNE 1", "t-SNE 2"]
        return pd.DataFrame(scores, self.positions, names)

    def profiles(self) -> pd.DataFrame:
        """Show which features set each class apart.

        Returns:
            Each class's mean of each feature, as a standard score within the sample.

        Example:
            >>> from texstore.report import Sample, TileBrowser
            >>> Sample.of(TileBrowser(cloth), "lbp").profiles().index.tolist()
            ['brick', 'grass', 'gravel']
        """
        deviation = self.scaled.std(axis=0)
        scores = (self.scaled - self.scaled.mean(axis=0)) / np.where(deviation > 1e-6, deviation, np.inf)
        names = self.features[self.features.dims[1]].values
        return pd.DataFrame(scores, columns=names).groupby(self.labels, observed=True).mean()

    def nearest(self, query: np.ndarray, k: int) -> xr.Dataset:
        """As `Dataset.similar`, among the sample alone."""
        hits = search.similar(self.features.to_dataset(), query, k)
        return hits.assign(index=("tile", self.positions[hits["index"].values]))


def _draw(
    browser: TileBrowser, blocks: tuple[int, ...], most: int, random: np.random.Generator
) -> tuple[np.ndarray, str]:
    codes, classes = browser.labels.codes, len(browser.counts)
    edges = np.cumsum([0, *blocks])
    chosen = sorted(islice(_blocks_to_read(codes, edges), _MOST_BLOCKS))
    pool = random.permutation(np.concatenate([np.arange(edges[block], edges[block + 1]) for block in chosen]))
    turn = pd.Series(pool).groupby(codes[pool]).cumcount().to_numpy()  # the classes take turns
    positions = np.sort(pool[np.argsort(turn, kind="stable")[:most]])
    note = f"A sample of {len(positions):,} of {len(codes):,} tiles, shared evenly among the classes"
    if len(chosen) < len(blocks):
        note += f", from {len(chosen)} of {len(blocks):,} stored blocks"
    missed = classes - len(np.unique(codes[positions]))
    return positions, f"{note}." + f" It misses {missed:,} of {classes:,} classes." * bool(missed)


def _blocks_to_read(codes: np.ndarray, edges: np.ndarray) -> Iterator[int]:
    """A few blocks from all over the data set, then the richest one for each class that those lack."""
    chosen = spread(np.arange(len(edges) - 1), _BLOCKS_FOR_VARIETY).tolist()
    yield from chosen
    seen = {code for block in chosen for code in np.unique(codes[edges[block] : edges[block + 1]]).tolist()}
    for code in range(int(codes.max()) + 1):
        if code not in seen:
            block = int(np.diff(np.searchsorted(np.flatnonzero(codes == code), edges)).argmax())
            seen.update(np.unique(codes[edges[block] : edges[block + 1]]).tolist())
            yield block


def _principal_components(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores on the first components, zero where there are not as many, and their shares of the variance."""
    import sklearn.base  # noqa: F401 (threads that enter scikit-learn by different modules can deadlock)
    from sklearn.utils.extmath import randomized_svd

    centred = values - values.mean(axis=0)
    left, sizes, _ = randomized_svd(centred, count, random_state=0)
    scores = np.pad(left * sizes, [(0, 0), (0, count - len(sizes))])
    return scores, (scores**2).sum(axis=0) / ((centred**2).sum() or 1)


def _embedded(scores: np.ndarray) -> np.ndarray:
    import sklearn.base  # noqa: F401 (as above)
    from sklearn.manifold import TSNE

    if not scores.any():  # t-SNE divides by their spread
        return scores[:, :2]
    tsne = TSNE(perplexity=min(30, (len(scores) - 1) / 3), max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(scores))
