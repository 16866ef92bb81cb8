"""Features that were made elsewhere, as arrays, tables or files, read a batch of rows at a time."""

import json
import os
import tempfile
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import InputError, TexstoreWarning, counted, listing
from texstore.inputs.features.places import (
    COORDINATES,
    EXTENT,
    Coordinates,
    find_places,
    is_text,
    may_place,
    misfits,
)

_BATCH_BYTES = 16 << 20
_BOX = ("y", "x", "height", "width")
_SIGNS = ("content", *EXTENT)  # these do not find a row's tile, but show whether it has changed


@dataclass(frozen=True)
class Matrix:
    """Values on (tile, feature) that have not been read yet."""

    values: Any  # an array of any library that takes slices, or a data frame
    title: str = "The values"
    names: Sequence[str] | None = None
    places: pd.DataFrame = field(default_factory=pd.DataFrame)  # the coordinates that rows give their tiles
    about: Mapping[Hashable, Any] = field(default_factory=dict)  # attributes, such as an export's
    order: np.ndarray | None = None  # each tile's row, unless that is its position

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0] if self.order is None else len(self.order)), int(self.values.shape[1])

    def for_tiles(self, coordinates: Coordinates, owner: str) -> "Matrix":
        """With a row for each of these tiles: by its place if rows say theirs, and else by its position."""
        shape, tiles = tuple(self.values.shape), coordinates["source"].size
        if len(shape) != 2 or not shape[1] or (self.places.empty and shape[0] != tiles):
            raise InputError(
                f"{self.title} have the shape {shape}, and {owner} needs ({tiles}, features): a row for each "
                "tile, in the order of `tiles()`."
            )
        if self.places.empty:
            return self
        order = self._order(coordinates, owner)
        self._require_same_tiles(
            self.places if order is None else self.places.iloc[order], coordinates, owner
        )
        if order is not None and isinstance(self.values, da.Array):
            return replace(self, values=self.values[order])
        return replace(self, order=order)

    def _require_same_tiles(self, rows: pd.DataFrame, coordinates: Coordinates, owner: str) -> None:
        signs = [name for name in _SIGNS if name in rows]
        differs = misfits(rows[signs], {name: coordinates[name].values for name in signs})
        for name in differs.columns[differs.any()]:
            sources = pd.unique(coordinates["source"].values[differs[name].to_numpy()])
            raise InputError(
                f"{self.title} are of other pixels than {owner} has, as their `{name}` shows, in "
                f"{listing(sources, 3)}. Make them again."
            )

    def _order(self, coordinates: Coordinates, owner: str) -> np.ndarray | None:
        places = self.places.drop(columns=[*_SIGNS], errors="ignore")
        given = pd.MultiIndex.from_frame(places)
        wanted = pd.MultiIndex.from_arrays([coordinates[name].values for name in places])
        if given.equals(wanted):
            return None
        if not (given.is_unique and wanted.is_unique):
            raise InputError(
                f"{self.title} are not in the order of the tiles of {owner}, and cannot be matched by "
                f"{listing(places)}, since several rows or tiles are alike in that. Give each tile one row, "
                "with its source, y and x."
            )
        order = given.get_indexer(wanted)
        if len(lacking := coordinates["source"].values[order < 0]):
            raise InputError(
                f"{self.title} have no row for {len(lacking):,} of the {counted(len(wanted), 'tile')} of "
                f"{owner}, in {listing(pd.unique(lacking), 3)}. Rows are matched by their {listing(places)}."
            )
        if extra := len(given) - len(wanted):
            message = f"{self.title} have {counted(extra, 'row')} of no tile of {owner}, left out."
            warnings.warn(message, TexstoreWarning, stacklevel=5)
        return np.asarray(order)

    def batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive tiles and their float32 values, which are finite or NaN."""
        for start, stop in pairwise(self._edges()):
            rows = slice(start, stop) if self.order is None else self.order[start:stop]
            batch = self._numbers(getattr(self.values, "iloc", self.values)[rows])
            if len(infinite := np.argwhere(np.isinf(batch))):
                raise InputError(
                    f"{self.title} are infinite, or too large for float32, at tile {start + infinite[0, 0]}, "
                    f"feature {infinite[0, 1]}. Give finite numbers, or NaN for a tile that has no features."
                )
            yield slice(start, stop), batch

    def _edges(self) -> list[int]:
        """A Dask array is cut only between its blocks, so that none is computed twice."""
        count, length = self.shape
        step = max(1, _BATCH_BYTES // (4 * length))
        if not isinstance(self.values, da.Array):
            return [*range(0, count, step), count]
        edges = [0]
        for end in np.cumsum(self.values.chunks[0]).tolist():
            if step <= end - edges[-1] and end < count:
                edges.append(end)
        return [*edges, count]

    def _numbers(self, rows: Any) -> np.ndarray:
        if isinstance(rows, pd.DataFrame):
            rows = rows.to_numpy(np.float64, na_value=np.nan)
        elif isinstance(rows, da.Array):
            rows = rows.compute()
        try:
            array = np.asarray(rows.detach().cpu().float() if hasattr(rows, "detach") else rows)
        except TypeError as error:
            raise InputError(f"{self.title} cannot be read as a NumPy array: {error}") from None
        if array.dtype.kind not in "biuf":
            raise InputError(f"{self.title} must be real numbers, and are of type {array.dtype}.")
        with np.errstate(over="ignore"):
            array = np.ascontiguousarray(array, np.float32)
        return np.where(rows.mask, np.float32("nan"), array) if np.ma.is_masked(rows) else array


@contextmanager
def open_matrix(values: Any, coordinates: Coordinates) -> Iterator[Matrix]:
    """In a table whose rows name their tiles, as an export's do, `coordinates` are no features."""
    with ExitStack() as files:
        if isinstance(values, str | os.PathLike):
            yield _of_file(Path(values), coordinates, files)
        elif isinstance(values, pd.DataFrame):
            columns, places = _columns_and_places(values, values, coordinates, "The values")
            yield Matrix(values[columns], names=_unprefixed(columns), places=places, about=values.attrs)
        elif isinstance(values, xr.Dataset | xr.DataArray):
            yield replace(_of_xarray(values, coordinates), about=values.attrs)
        else:
            yield Matrix(_sliceable(values))


def _sliceable(values: Any) -> Any:
    if isinstance(values, da.Array) and np.isnan(values.shape).any():
        return values.copy().compute_chunk_sizes()
    try:
        return values if hasattr(values, "shape") else np.asarray(values)
    except ValueError:
        raise InputError("The values must have the same number of features for every tile.") from None


def _of_xarray(values: xr.Dataset | xr.DataArray, coordinates: Coordinates) -> Matrix:
    if isinstance(values, xr.Dataset):
        if len(values.data_vars) != 1:
            raise InputError(f"Give one variable of the xarray Dataset, which has {len(values.data_vars)}.")
        (values,) = values.values()
    if values.ndim != 2:
        return Matrix(values.variable)
    values = values.transpose("tile", ...) if "tile" in values.dims else values
    tile, feature = values.dims
    index = values.get_index(tile)
    on_tiles = {
        name: each.values
        for name, each in values.coords.items()
        if each.dims == (tile,) and name not in (tile, *index.names) and may_place(name, each)
    }
    return Matrix(
        _sliceable(values.data) if values.chunks else values.variable,
        names=values[feature].values.tolist() if feature in values.coords else None,
        places=find_places(pd.DataFrame(on_tiles), index, coordinates, "The values")[0],
    )


def _of_file(path: Path, coordinates: Coordinates, files: ExitStack) -> Matrix:
    title, suffix = f"The values in {path}", path.suffix.lower()
    if suffix not in (".npy", ".parquet"):
        raise InputError(f"Cannot read features from {path}. Give a .npy or a .parquet file.")
    try:
        if suffix == ".npy":
            return Matrix(np.lib.format.open_memmap(path, mode="r"), title)
        return _of_parquet(path, title, coordinates, files.enter_context(tempfile.TemporaryFile()))
    except InputError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read features from {path}: {error}") from None


def _of_parquet(path: Path, title: str, coordinates: Coordinates, spool: IO[bytes]) -> Matrix:
    """Its values are copied to `spool`, from which rows can be had in any order."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        levels = [
            name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in schema.names
        ]
        heading = schema.empty_table().to_pandas(ignore_metadata=True).drop(columns=levels)
        placing = [name for name, cells in heading.items() if may_place(name, cells)]
        rows = file.read(placing, use_pandas_metadata=True).to_pandas()
        columns, places = _columns_and_places(heading, rows, coordinates, title)
        if not (shape := (file.metadata.num_rows, len(columns)))[0] or not columns:
            raise InputError(f"{path} has no rows, or no columns of features.")
        for batch in file.iter_batches(max(1, _BATCH_BYTES // (8 * len(columns))), columns=columns):
            with np.errstate(over="ignore"):
                spool.write(batch.to_pandas(ignore_metadata=True).to_numpy(np.float32).tobytes())
    spool.flush()
    metadata = schema.metadata or {}
    about = json.loads(metadata.get(b"texstore") or metadata.get(b"PANDAS_ATTRS") or "{}")
    return Matrix(np.memmap(spool, np.float32, "r", shape=shape), title, _unprefixed(columns), places, about)


def _columns_and_places(
    heading: pd.DataFrame, rows: pd.DataFrame, coordinates: Coordinates, title: str
) -> tuple[list[Any], pd.DataFrame]:
    """The columns of features, and the rows' places. `rows` need only have the columns that `may_place`."""
    if not heading.columns.is_unique:
        raise InputError(f"{title} have several columns of one name.")
    placing = rows[[name for name, cells in rows.items() if may_place(name, cells)]]
    places, used = find_places(placing, rows.index, coordinates, title)
    columns = [name for name in heading.columns if name not in used]
    if not places.empty:
        others = {*COORDINATES, *coordinates}
        if not ({*_BOX} <= {*heading.columns} or any(":" in str(name) for name in columns)):
            others -= {*EXTENT}  # outside an export, these are the user's own measurements
        columns = [name for name in columns if name not in others and not _is_counted(str(name), columns)]
    if words := [name for name in columns if is_text(heading[name])]:
        raise InputError(f"{title} must be real numbers, and these columns are not: {listing(words)}.")
    return columns, places


def _is_counted(name: str, columns: Sequence[Any]) -> bool:
    """Whether it is the column that an export has beside those of a spec's features."""
    prefix = f"{name.removesuffix('_counted')}:"
    return name.endswith("_counted") and (
        ":" not in name or any(str(column).startswith(prefix) for column in columns)
    )


def _unprefixed(columns: Sequence[Any]) -> list[str] | None:
    """The features' names, less the spec that an export puts before them. Numbers are no names."""
    names = [str(column) for column in columns]
    if names == [str(number) for number in range(len(names))]:
        return None
    specs, _, own = zip(*(name.partition(":") for name in names), strict=True)
    return list(own) if len(set(specs)) == 1 and all(own) else names
