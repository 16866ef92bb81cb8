"""Putting the bands of an image together, once each of their files has been read as any file is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from texstore.errors import InputError, counted
from texstore.inputs import limits
from texstore.inputs.files import printable
from texstore.inputs.images import Band, Page, require_placed_alike
from texstore.inputs.pixels.conversion import Reading
from texstore.inputs.reader.companions import Banded


def stacked_pages(image: Banded, pages: Sequence[Sequence[Page]]) -> tuple[Page, ...]:
    """From the pages of each band's file. Files of several pages are joined page by page."""
    paths = [printable(file.location) for file in image.files]
    for path, own in zip(paths, pages, strict=True):
        if len(own) != len(pages[0]):
            raise InputError(
                f"The band {path} has {counted(len(own), 'page')}, and {paths[0]} has {len(pages[0])}. "
                "The bands of an image must have the same number."
            )
    return tuple(_stacked_page(image.names, paths, bands) for bands in zip(*pages, strict=True))


def _stacked_page(names: Sequence[str], paths: Sequence[str], pages: Sequence[Page]) -> Page:
    files = dict(zip(paths, pages, strict=True))
    model_path = next((path for path, page in files.items() if page.position.transform), paths[0])
    for path in paths:
        _require_same_grid(path, files[path], model_path, files[model_path])
    dtype, channels = _widened(files), sum(page.channels for page in pages)
    rows, columns = map(max, zip(*(page.block for page in pages), strict=True))
    try:
        limits.check_at_once(rows, columns, channels * dtype.itemsize, "Save them as tiled TIFFs.")
    except InputError as error:
        raise InputError(f"Cannot read {paths[0]} with its other bands: {error}") from None
    bands = tuple(
        Band(f"{name}.{channel}" if page.channels > 1 else name, page.dtype == "uint8")
        for name, page in zip(names, pages, strict=True)
        for channel in range(page.channels)
    )
    spacing = next((page.spacing for page in pages if page.spacing), None)
    kind = {"channels": channels, "dtype": dtype.name, "bands": bands}
    return files[model_path]._replace(block=(rows, columns), spacing=spacing, **kind)  # type: ignore[arg-type]


def _require_same_grid(path: str, page: Page, model_path: str, model: Page) -> None:
    for own, wanted in ((page.full_size, model.full_size), (page[:2], model[:2])):
        if own != wanted:
            raise InputError(
                f"The band {path} is {own[0]} × {own[1]} pixels, and {model_path} is {wanted[0]} × "
                f"{wanted[1]}. Resample the bands to one grid, or ingest only those of one size."
            )
    try:
        require_placed_alike(model.position, page.position, page[:2], "band")
    except InputError as error:
        raise InputError(f"Cannot read {path} with {model_path}: {error}") from None


def _widened(files: dict[str, Page]) -> np.dtype:
    """The narrowest type that holds every value of each. NumPy would round 64-bit integers to floats."""
    types = {np.dtype(page.dtype): path for path, page in files.items()}
    for own in types:
        for other in types:
            if own.kind != "f" and own.itemsize == 8 and np.result_type(own, other).kind == "f":
                raise InputError(
                    f"The band {types[own]} is {own} and {types[other]} is {other}, and no type holds both "
                    "without loss. Convert one of them."
                )
    return np.result_type(*types)


def with_mask(source: Banded, mask: Any) -> Iterator[tuple[Any, Any]]:
    if source.fault:
        raise InputError(source.fault)
    return zip_longest(source.files, [mask])


def as_bands(reading: Reading) -> Reading:
    return replace(reading, channels="keep")
