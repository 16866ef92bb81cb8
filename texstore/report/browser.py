"""Finding a data set's tiles by class, and showing a few of them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd
import xarray as xr
from markupsafe import Markup

from texstore.descriptors import Descriptor, Spectrum, Tiles, describe_tiles, parse
from texstore.errors import UsageError, counted
from texstore.export.palette import colour
from texstore.inputs.ordering import natural_key
from texstore.report.levels import BYTE_LEVELS, Levels
from texstore.report.markup import Plot, as_text, render
from texstore.report.pictures import tile_url
from texstore.views import TileIndex
from texstore.views.coordinates import ground_names, tile_coordinates

Positions = Sequence[int] | np.ndarray

_THUMBNAIL = 128
_WIDEST, _TALLEST = 8, 3  # of a gallery's cells, as one side over the other
_PIXELS_AT_ONCE = 1 << 25
_MOST_SHOWN = 100
_RUN = 1000  # neighbouring tiles, which lie in few chunks
_LEVEL_RUNS, _MOST_LEVEL_TILES, _LEVEL_PIXELS = 4, 256, 1 << 22


class DatasetLike(Protocol):
    """What is needed of a `Dataset`."""

    name: str
    version: int

    @property
    def identity(self) -> str: ...
    @property
    def _spectrum(self) -> Spectrum: ...
    @property
    def _index(self) -> TileIndex: ...
    def info(self) -> dict[str, Any]: ...
    def selection_of(self, result: xr.Dataset) -> "DatasetLike": ...
    def read(self, positions: Positions, colour: bool = ...) -> list[Tiles]: ...
    def features(self, *specs: Any) -> xr.Dataset: ...
    def similar(self, image: Any, spec: Any, k: int = ...) -> xr.Dataset: ...
    def __len__(self) -> int: ...


def require_scored(dataset: DatasetLike, result: xr.Dataset) -> DatasetLike:
    """The data set or its selection that a result is of. Tiles are found by position, so no other will do."""
    if result.attrs.get("identity") == dataset.identity:
        return dataset
    with suppress(UsageError):
        if (selection := dataset.selection_of(result)).version == dataset.version:
            return selection
    name, version = result.attrs.get("dataset"), result.attrs.get("version")
    if name is None:
        raise UsageError(
            "This result is not of one data set, so it has no tiles to show. Leave out `dataset=`."
        )
    if (name, version) != (dataset.name, dataset.version):
        raise UsageError(
            f"The result is of {name}, version {version}, not of {dataset.name}, version {dataset.version}. "
            f"Pass store.dataset({name!r}, {version}), or if that has been removed, no data set."
        )
    raise UsageError(
        f"The result is not known to be of these tiles: its {name} may be in another store, or have been "
        "removed since. Use a result that this data set's evaluate() or result() gives."
    )


def quick_parts(spec: str | Descriptor) -> tuple[Descriptor, ...]:
    """The descriptors of a spec; none if the code of one is not here, or it runs a network."""
    try:
        parts = parse(spec)
    except UsageError:
        return ()
    return () if any(part.has_weights for part in parts) else parts


class TileBrowser:
    """The tiles of a data set by class. It reads the pixels of only those that it shows.

    Args:
        dataset: The data set.

    Example:
        >>> from texstore.report import TileBrowser
        >>> TileBrowser(cloth).counts
        {'brick': 12, 'grass': 12, 'gravel': 12}
    """

    def __init__(self, dataset: DatasetLike) -> None:
        self.dataset = dataset
        self._index = dataset._index

    @cached_property
    def labels(self) -> pd.Categorical:
        """Each tile's label. The categories are in natural order, and "" is no label."""
        pieces = self._index.codes
        labels = pieces["label"].array.remove_unused_categories()
        labels = labels.reorder_categories(sorted(labels.categories, key=natural_key))
        return cast(pd.Categorical, labels.repeat(pieces["count"].to_numpy()))

    @cached_property
    def colours(self) -> dict[str, str]:
        """Each class's. They go by plain sorted order, as those of a model's maps do."""
        return {label: colour(number) for number, label in enumerate(sorted(self.labels.categories))}

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of tiles of each class."""
        return dict(zip(self.labels.categories, np.bincount(self.labels.codes).tolist(), strict=True))

    @cached_property
    def levels(self) -> Levels:
        """One for all tiles, so that they can be compared by eye. A few from all over the data set set it."""
        if self._index.version.facts.dtype == "uint8":
            return BYTE_LEVELS
        total, codes = len(self._index), self._index.codes
        largest = int(codes["height"].max()) * int(codes["width"].max())
        count = min(max(_LEVEL_PIXELS // largest, _LEVEL_RUNS), _MOST_LEVEL_TILES)
        starts = np.arange(_LEVEL_RUNS) * total // _LEVEL_RUNS
        runs = (starts[:, None] + np.arange(min(-(-total // _LEVEL_RUNS), _RUN))).ravel()
        return Levels.of_tiles(self.dataset.read(spread(np.unique(runs[runs < total]), count), colour=True))

    def positions(self, label: str) -> np.ndarray:
        return np.flatnonzero(self.labels == label)

    def positions_of(self, selection: DatasetLike) -> np.ndarray:
        """The positions here of the tiles that `Dataset.where` selected from this data set."""
        return self._index.positions_of(selection._index)

    @property
    def selectable(self) -> list[str]:
        """The coordinates that `Dataset.where` takes."""
        coordinates = tile_coordinates(self._index)
        return [name for name in coordinates if name not in ("content", *ground_names(coordinates))]

    def examples(self, label: str, count: int) -> np.ndarray:
        """A few tiles of a class, spread over its first run."""
        return spread(self.positions(label)[:_RUN], count)

    def places(self, positions: Positions) -> pd.DataFrame:
        """A row for each tile: its `source`, `y`, `x`, `height`, `width`, `label` and other columns."""
        index, tiles = self._index.excerpt(np.asarray(positions, np.int64))
        columns = {name: column[tiles].values for name, column in tile_coordinates(index).items()}
        return pd.DataFrame(columns, index=positions).drop(columns="content")

    def features(self, position: int, spec: str | Descriptor) -> np.ndarray:
        """One tile's features: computed from its pixels if that is quick, and else read from the store."""
        if not (parts := quick_parts(spec)):
            return self.lazy_features(spec)[position].values
        (tile,) = self.dataset.read([position], colour=True)
        return np.asarray(describe_tiles(parts, tile, spectrum=self.dataset._spectrum).values[0])

    def lazy_features(self, spec: str | Descriptor) -> xr.DataArray:
        """(tile, feature), without the tiles' coordinates."""
        (features,) = self.dataset.features(spec).reset_coords(drop=True).values()
        return features

    def show(self, positions: Positions) -> Plot:
        """Show some tiles with their labels; of more than a hundred, an even spread.

        Args:
            positions: Their places in the data set.

        Returns:
            A gallery, which shows itself in Jupyter and prints as a table.

        Example:
            >>> from texstore.report import TileBrowser
            >>> gallery = TileBrowser(cloth).show([0, 12, 24])
        """
        shown = spread(np.asarray(positions, np.int64), _MOST_SHOWN)
        title = counted(len(positions), "tile") + f", {len(shown)} shown" * (len(shown) < len(positions))
        places = self.places(shown)
        return Plot(title, self.gallery(shown, "label"), as_text(places))

    def gallery(self, positions: Positions, captions: Sequence[str] | str | None = None) -> Markup:
        """`captions` has one for each tile, or names the coordinate that gives them."""
        tiles = self._thumbnails(positions, captions)
        return render("gallery", tiles=tiles, shape=_cell_shape(tiles))

    def overview(self, across: int, classes: int, start: int = 0, captions: str | None = None) -> Markup:
        """A row of examples for each of some classes."""
        labels = list(self.counts)[start : start + classes]
        examples = [self.examples(label, across) for label in labels]
        thumbnails = iter(self._thumbnails(np.concatenate([np.empty(0, int), *examples]), captions))
        rows = [
            {"label": label, "count": self.counts[label], "colour": self.colours[label]}
            | {"tiles": (tiles := [next(thumbnails) for _ in positions]), "shape": _cell_shape(tiles)}
            for label, positions in zip(labels, examples, strict=True)
        ]
        return render("overview", rows=rows, start=start, across=across, classes=len(self.counts))

    def _thumbnails(
        self, positions: Positions, captions: Sequence[str] | str | None = None
    ) -> list[dict[str, Any]]:
        places = self.places(positions)
        areas = places["height"].to_numpy(np.int64) * places["width"].to_numpy(np.int64)
        # A page of whole photographs would not fit in memory.
        step = max(1, _PIXELS_AT_ONCE // areas.max(initial=1))
        urls = [
            tile_url(tile, _thumbnail_side(*tile.pixels.shape[-2:]), self.levels)
            for start in range(0, len(places), step)
            for tile in self.dataset.read(positions[start : start + step], colour=True)
        ]
        if isinstance(captions, str):
            captions = places[captions].tolist()
        captions = [""] * len(places) if captions is None else captions
        return places.assign(position=places.index, url=urls, caption=captions).to_dict("records")


def _thumbnail_side(height: int, width: int) -> int:
    """A long tile gets as many pixels as a square one."""
    return round(_THUMBNAIL * min(max(height / width, width / height), _WIDEST) ** 0.5)


def _cell_shape(tiles: Sequence[dict[str, Any]]) -> float:
    """The width over the height of cells that suit most of these tiles."""
    shapes = [tile["width"] / tile["height"] for tile in tiles] or [1]
    return round(float(np.clip(np.median(shapes), 1 / _TALLEST, _WIDEST)), 4)


def spread(positions: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the positions, evenly apart."""
    return positions[np.linspace(0, len(positions) - 1, min(count, len(positions)), dtype=int)]
