"""A data set's pixels: all of them lazily, or a few at once."""

import warnings
from collections.abc import Sequence
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from texstore.descriptors import Tiles
from texstore.errors import TexstoreWarning, UsageError, listing
from texstore.inputs import PADDING_COORDINATES, History
from texstore.storage.facts import Facts
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.segments import SEGMENT_BYTES, Segment
from texstore.views.coordinates import tile_coordinates
from texstore.views.index import Block, TileIndex
from texstore.views.removals import explaining_freed_pixels


def tiles_view(index: TileIndex, colour: bool = False) -> xr.DataArray:
    """Every tile, padded with zeros to the size of the largest. Coordinates mark masks and padding."""
    facts, objects = index.version.facts, index.version.objects
    if colour:
        warn_of_lost_colour(index.version, ["`colour=True`"])
    has_luma = facts.spectrum.has_luma
    as_rgb = colour and has_luma
    channels = 3 if as_rgb else facts.channels
    sizes = index.codes.loc[index.codes["count"] > 0, ["height", "width"]].to_numpy()
    size = tuple(sizes.max(axis=0, initial=0).tolist())
    # Small tiles swell when padded, so their blocks are cut shorter.
    step = max(1, SEGMENT_BYTES // max(1, size[0] * size[1] * facts.pixel_bytes * (3 if has_luma else 1)))
    blocks = [
        Block(segment, rows[start : start + step])
        for segment, rows in index.blocks
        for start in range(0, len(rows), step)
    ]
    # `y` and `x` are dimensions here.
    coordinates = {
        {"y": "top", "x": "left"}.get(name, name): item for name, item in tile_coordinates(index).items()
    }
    if index.codes["masked"].any() or facts.rule.nodata is not None:
        valid = index.lazy(["valid"], partial(_valid, objects, size), size, bool, blocks)
        coordinates["valid"] = xr.Variable(("tile", "y", "x"), valid)
    if (sizes != size).any():
        coordinates |= _padding(index, size, tuple(len(block.rows) for block in blocks))
    if len(facts.band_names) == channels > 1:
        coordinates["channel"] = xr.Variable("channel", np.array(facts.band_names, object))
    read = partial(_pixels, objects, size, as_rgb)
    pixels = index.lazy(["pixels"], read, (channels, *size), facts.dtype, blocks)
    attrs = _history(facts, as_rgb).attrs()
    view = xr.DataArray(pixels, coordinates, ("tile", "channel", "y", "x"), "pixels", attrs)
    return view.squeeze("channel") if channels == 1 else view


def _history(facts: Facts, as_rgb: bool) -> History:
    if facts.spectrum.has_luma:
        return History("rgb" if as_rgb else "luma", facts.rule.nodata)
    return History("bands" if facts.channels == 3 and not facts.is_rgb else None, facts.rule.nodata)


def colour_notes(version: Version, wanted_by: Sequence[str]) -> list[str]:
    """What to tell those who ask for colour of a data set that did not keep it."""
    if not (wanted_by and version.facts.is_luma_only):
        return []
    return [
        f"Colour was not available: data set {version.name} was ingested with `channels='grey'`, so "
        f"{listing(wanted_by)} sees only grey. If its images have colour, ingest them into a new data set "
        "with `channels='colour'`."
    ]


def warn_of_lost_colour(version: Version, wanted_by: Sequence[str]) -> None:
    for note in colour_notes(version, wanted_by):
        warnings.warn(note, TexstoreWarning, stacklevel=4)


def _padding(index: TileIndex, size: tuple[int, ...], chunks: tuple[int, ...]) -> dict[str, xr.Variable]:
    """True on the rows, and on the columns, that lie beyond each tile. Working them out reads no pixel."""
    coordinates = {}
    for name, dim, side, most in zip(PADDING_COORDINATES, "yx", ("height", "width"), size, strict=True):
        lengths = da.from_array(np.repeat(*index.codes[[side, "count"]].to_numpy().T), (chunks,))
        coordinates[name] = xr.Variable(("tile", dim), lengths[:, None] <= np.arange(most))
    return coordinates


def read_block(objects: Objects, block: Block) -> Tiles:
    with explaining_freed_pixels(objects, block.segment):
        return Segment(objects, block.segment).read(block.rows)


def _pixels(objects: Objects, size: tuple[int, ...], as_rgb: bool, block: Block) -> np.ndarray:
    tiles = read_block(objects, block)
    return _fitted((tiles.rgb() if as_rgb else tiles.grey()).pixels, size)


def _valid(objects: Objects, size: tuple[int, ...], block: Block) -> np.ndarray:
    tiles = read_block(objects, block)
    heights, widths = np.asarray(tiles.sizes).T[:, :, None, None]
    inside = np.asarray((np.arange(size[0])[:, None] < heights) & (np.arange(size[1]) < widths))
    return inside if tiles.valid is None else inside & _fitted(tiles.valid, size)


def _fitted(stack: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    stack = stack[..., : size[0], : size[1]]
    fitted = np.zeros((*stack.shape[:-2], *size), stack.dtype)
    fitted[..., : stack.shape[-2], : stack.shape[-1]] = stack
    return fitted


def read_tiles(index: TileIndex, positions: Sequence[int] | np.ndarray, colour: bool = False) -> list[Tiles]:
    """Some tiles, each alone and at its true size, from no more chunks than hold them."""
    tiles = np.asarray(positions, np.int64).ravel()
    if ((tiles < 0) | (tiles >= len(index))).any():
        raise UsageError(f"Data set {index.version.name} has tiles 0 to {len(index) - 1}.")
    numbers, ranks = index.locate(tiles)
    pieces = index.codes.iloc[numbers]
    rows, found = pieces["start"].to_numpy() + ranks, {}
    for segment, members in pd.Series(rows).groupby(pieces["segment"].to_numpy()).indices.items():
        batch = read_block(index.version.objects, Block(str(segment), rows[members]))
        for at, (height, width) in enumerate(np.asarray(batch.sizes)):
            crop = np.s_[at : at + 1, ..., :height, :width]
            valid = None if batch.valid is None else batch.valid[crop]
            tile = Tiles(batch.pixels[crop], valid, None, index.version.facts.value_range, batch.is_rgb)
            found[members[at]] = tile if colour else tile.grey()
    return [found[member] for member in range(len(tiles))]
