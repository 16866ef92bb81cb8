"""A map of classes as a picture to look at: the scene, the classes over it, and a legend.

Workers shrink the scene and the map a block at a time, so its size does not follow the scene's.
"""

import json
from functools import partial

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from texstore.export import drafts
from texstore.export.drafts import Target
from texstore.export.palette import shown_bands
from texstore.maps import delivery
from texstore.maps.classes.figure import figure
from texstore.maps.classes.layers import BLOCK, ClassMap, code_counts
from texstore.maps.delivery import MARK, Blocks
from texstore.maps.scenes import Scene

_MOST_SIDE, _LEAST_SIDE = 1200, 640  # the longer side of a panel
_BLOCKS_AT_ONCE = 4096
_OPACITY = 0.68
_STRETCH = (1, 99)  # percentiles

Patch = tuple[tuple[slice, slice], np.ndarray]
"""Some rows and columns of a panel, and their values."""


def write_overlay(made: ClassMap, target: Target, title: str) -> np.ndarray:
    """Gives the number of cells with each code."""
    size = _panel_size(made.scene.size)
    codes, counts = _codes(made, size)
    bands = shown_bands(made.scene.spectrum.planes)
    scene = _picture(made.scene, bands, size)
    caption = "Scene" if made.scene.spectrum.planes == 1 or made.scene.spectrum.is_rgb else _in_words(bands)
    about = PngInfo()
    about.add_text("Software", MARK)
    about.add_itxt("Classes", json.dumps(made.names, ensure_ascii=False))
    page = figure(made, title, {caption: scene, "Classes": _tinted(scene, codes, made.colours)}, counts)
    with drafts.writing(target) as file:
        page.save(file, "PNG", pnginfo=about, compress_level=2)  # the default takes longer than a small map
    return counts


def _panel_size(size: tuple[int, int]) -> tuple[int, int]:
    """A small scene is enlarged by a whole factor, so that its pixels stay square."""
    longest = max(size)
    scale = min(-(-_LEAST_SIDE // longest), _MOST_SIDE / longest)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _codes(made: ClassMap, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The code of the cell at each pixel of a panel, and how many of the map's cells have each."""
    window, stride = made.grid.window, made.grid.stride
    cells_at = [
        np.floor(((np.arange(own) + 0.5) * side / own - (window - stride) / 2) / stride).astype(np.intp)
        for own, side in zip(size, made.scene.size, strict=True)
    ]
    codes, counts = np.zeros(size, made.types[0]), np.zeros(len(made.names) + 1, np.int64)
    task = partial(_sampled, cells_at, len(counts))
    for (place, patch), own in delivery.in_turn(task, [made.cells], (BLOCK, BLOCK), _BLOCKS_AT_ONCE):
        codes[place] = patch
        counts += own
    return codes, counts


def _sampled(
    cells_at: list[np.ndarray], codes: int, blocks: Blocks, corner: tuple[int, int]
) -> tuple[Patch, np.ndarray]:
    block = blocks[0][..., 0]
    rows, columns = (
        slice(*np.searchsorted(cells, [start, start + side]))
        for cells, start, side in zip(cells_at, corner, block.shape, strict=True)
    )
    patch = block[np.ix_(cells_at[0][rows] - corner[0], cells_at[1][columns] - corner[1])]
    return ((rows, columns), patch), code_counts(codes, [block])


def _in_words(bands: list[int]) -> str:
    return f"Scene, band{'s' * (len(bands) > 1)} {', '.join(str(band + 1) for band in bands)}"


def _picture(scene: Scene, bands: list[int], size: tuple[int, int]) -> Image.Image:
    """The mean of the valid pixels under each of a panel's, and white where there are none."""
    height, width = np.minimum(size, scene.size).tolist()
    sums, layers = np.zeros((height, width, len(bands) + 1)), scene.layers.transpose(1, 2, 0)
    task = partial(_shrunk, bands, (height / scene.size[0], width / scene.size[1]))
    for place, patch in delivery.in_turn(task, [layers], layers.chunksize[:2], _BLOCKS_AT_ONCE, "Drawing"):
        sums[place] += patch
    valid, shown = sums[..., -1] > 0, np.full((height, width, 3), 255, np.uint8)
    means = sums[valid, :-1] / sums[valid, -1:]
    if valid.any() and (layers.dtype != np.uint8 or scene.spectrum.bands > 1):
        low, high = np.percentile(means, _STRETCH, axis=0)
        means = 255 * ((means - low) / np.where(high > low, high - low, 1)).clip(0, 1) ** 0.8
    shown[valid] = means.round()
    return Image.fromarray(shown).resize(size[::-1], Image.Resampling.NEAREST)


def _shrunk(bands: list[int], scales: tuple[float, float], blocks: Blocks, corner: tuple[int, int]) -> Patch:
    """The sums of the bands' valid pixels, and then their number."""
    layers, valid = blocks[0], blocks[0][..., -1] != 0
    rows, columns = (
        ((np.arange(side) + start + 0.5) * scale).astype(np.intp)
        for side, start, scale in zip(valid.shape, corner, scales, strict=True)
    )
    tops, lefts = (np.unique(own, return_index=True)[1] for own in (rows, columns))
    planes = (np.where(valid, layers[..., band], 0) for band in (*bands, -1))
    sums = [np.add.reduceat(np.add.reduceat(plane, lefts, 1, float), tops) for plane in planes]
    return (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)), np.stack(sums, -1)


def _tinted(scene: Image.Image, codes: np.ndarray, colours: np.ndarray) -> Image.Image:
    """Over the scene in grey, so that every colour is a class's. Cells without data are left pale."""
    grey = np.asarray(scene.convert("L"), np.float32)[..., None]
    mixed = _OPACITY * colours[codes] + (1 - _OPACITY) * grey
    return Image.fromarray(np.where(codes[..., None] > 0, mixed, (grey + 255) / 2).round().astype(np.uint8))
