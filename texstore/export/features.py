"""Exporting a features view. Rows pass through this process a batch at a time, so memory stays flat."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import xarray as xr

from texstore import cluster
from texstore.errors import UsageError
from texstore.export.tables import TABLES, table_path, write_tables
from texstore.outputs import consolidating, replacing, zarr_maker

_BATCH_BYTES = 64 << 20
_CHUNKS_IN_BATCH = 8
_MARK = "texstore export"


def check_destination(path: str | os.PathLike[str], specs: Sequence[object]) -> None:
    """Refuse at once what could otherwise only be refused after the extraction."""
    if not specs:
        raise UsageError("Name at least one descriptor to export.")
    target = table_path(path, (".zarr", *TABLES))
    if target.is_dir() and zarr_maker(target) != _MARK:
        raise UsageError(f"{target} exists and is not an export. Choose another output, or remove it.")


def export_features(features: xr.Dataset, path: str | os.PathLike[str]) -> None:
    target = table_path(path, (".zarr", *TABLES))
    row_bytes = sum(4 * variable.shape[1] for variable in features.values())
    chunk_rows = min(max(1, _BATCH_BYTES // _CHUNKS_IN_BATCH // row_bytes), 1 << 15)
    features, rows = features.drop_vars("content"), chunk_rows * _CHUNKS_IN_BATCH
    if target.suffix.lower() == ".zarr":
        _write_zarr(
            _batches(_listable(features), rows), target, min(chunk_rows, max(1, features.sizes["tile"]))
        )
    else:
        write_tables(map(_as_table, _batches(features, rows)), target)


def _batches(features: xr.Dataset, rows: int) -> Iterator[xr.Dataset]:
    starts = range(0, max(1, features.sizes["tile"]), rows)
    for start in cluster.steps(starts, label="Exporting"):
        yield features.isel(tile=slice(start, start + rows)).compute()


def _as_table(batch: xr.Dataset) -> pa.Table:
    columns = {
        str(name): pa.array(coordinate.values, pa.string() if coordinate.dtype == object else None)
        for name, coordinate in batch.coords.items()
        if coordinate.dims == ("tile",)
    }
    for spec, variable in batch.items():
        names = [f"{spec}:{name}" for name in variable[variable.dims[1]].values]
        columns |= zip(names, map(pa.array, np.ascontiguousarray(variable.values.T)), strict=True)
    return pa.table(columns, metadata={"texstore": json.dumps(batch.attrs)})


def _write_zarr(batches: Iterator[xr.Dataset], target: Path, chunk_rows: int) -> None:
    with replacing(target) as draft, consolidating():
        first = next(batches).assign_attrs(software=_MARK)
        chunks = {
            name: {"chunks": (chunk_rows, *variable.shape[1:])}
            for name, variable in first.variables.items()
            if "tile" in variable.dims
        }
        first.to_zarr(draft, mode="w-", zarr_format=3, encoding=chunks)
        for batch in batches:
            batch.assign_attrs(software=_MARK).to_zarr(draft, append_dim="tile")


def _listable(batch: xr.Dataset) -> xr.Dataset:
    """Zarr lists coordinates in one attribute, between spaces, so their names can have none."""
    return batch.rename(
        {name: str(name).replace(" ", "_") for name in batch.coords if name not in batch.dims}
    )
