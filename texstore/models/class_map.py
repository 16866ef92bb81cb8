"""`Model.write_map`: a model's answer for each window that slides over a scene."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from texstore import inputs
from texstore.cluster import check_images, on_workers
from texstore.descriptors import Tiles
from texstore.descriptors.rgb import luma
from texstore.errors import InputError, UsageError
from texstore.ingest import Options
from texstore.ingest.cutting.filling import kept_tiles
from texstore.inputs.sources.bands import pattern_for
from texstore.maps.classes.files import SUFFIXES, write_classes
from texstore.maps.classes.layers import BLOCK, LAYERS, ClassMap, code_colours
from texstore.maps.delivery import checked_output
from texstore.maps.grid import Grid
from texstore.maps.scenes import Scene, open_scene
from texstore.maps.windows import batches
from texstore.models.labeller import Labeller
from texstore.models.prediction.arrays import channels_of
from texstore.models.prediction.job import rule_for
from texstore.storage.rule import Rule


def write_map(
    labeller: Labeller,
    scene: Any,
    output: str | os.PathLike[str],
    options: Options,
    mask: Any,
    page: int | None,
    colours: Mapping[str, str] | None,
) -> dict[str, Any]:
    labeller.require_code("A map")
    _require_tiles(labeller, options)
    rule, palette = rule_for(labeller, options), code_colours(labeller.classes, colours or {})
    grid, opened = Grid(rule.tile or 0, rule.stride or 0), _open(labeller, rule, scene, options, mask, page)
    files = opened.file.files if opened.file else ()
    name = inputs.printable(os.fspath(scene)) if files else "The scene"
    target = checked_output(output, SUFFIXES, files)
    notes = _require_fit(labeller, rule, opened, name)
    check_images(files)
    task = partial(_label_windows, rule, grid, opened.spectrum.has_luma)
    cells = opened.cells(task, grid, len(LAYERS), most_cells=BLOCK**2, labeller=on_workers(labeller))
    about = {"spec": labeller.spec, **{key: str(labeller.attrs[key]) for key in ("model", "trained_on")}}
    made = ClassMap(cells, labeller.classes, palette, opened, grid, about)
    title = posixpath.basename(name.rstrip("/")) if files else "Map of classes"
    return {"output": os.fspath(output), **write_classes(made, target, title), "notes": notes}


def _require_tiles(labeller: Labeller, options: Options) -> None:
    rule, name = labeller.rule, labeller.imagery.name
    if rule.regions:
        raise UsageError(
            f"The model learnt from the regions of data set {name}, and a map is of square windows. Label a "
            "scene's objects with `regions=` and no map, or train on a data set ingested with `tile=`."
        )
    if not rule.tile and not options.tile:
        least, most = labeller.imagery.sides
        remedy = "Pass their size," if least <= most else "They are not square, so ingest them in tiles, with"
        raise UsageError(
            f"The model learnt from the whole images of data set {name}, and a map needs a size of window. "
            f"{remedy} `tile={most}`{'' if least <= most else ' or less, and train again'}."
        )


def _open(labeller: Labeller, rule: Rule, scene: Any, options: Options, mask: Any, page: int | None) -> Scene:
    """RGB is read in colour, which an overlay shows, even if the model is given only its luma."""
    pattern = None
    if inputs.is_array(scene):
        rgb, axis = channels_of(labeller, rule, scene, options)
    elif not isinstance(scene, str | os.PathLike):
        raise UsageError(f"A map is of one image file or one array, and not of a {type(scene).__name__}.")
    elif options.channel_axis is not None:
        raise UsageError("`channel_axis=` is for arrays. A file says itself which axis holds its channels.")
    else:
        rgb, axis = False, None
        pattern = options.bands or pattern_for(scene, rule.bands, labeller.facts.band_names)
    reading = replace(inputs.Reading.of(rule), channels="keep" if rule.channels == "keep" else "colour")
    return open_scene(scene, mask, reading, axis, page, (), rgb=rgb, bands=pattern)


def _require_fit(labeller: Labeller, rule: Rule, scene: Scene, name: str) -> list[str]:
    """Gives notes on what is taken on trust."""
    kind, (height, width) = (scene.layers.dtype.name, scene.spectrum.bands), scene.size
    notes = labeller.imagery.require_image(name, *kind, scene.band_names, scene.resolution)
    if min(height, width) < (rule.tile or 0):
        raise InputError(
            f"{name} is {height} × {width} pixels, and the model's tiles are {rule.tile} a side."
        )
    if rule.tissue:
        scene.require_brightfield()
    return notes


def _label_windows(
    rule: Rule, grid: Grid, is_rgb: bool, layers: np.ndarray, labeller: Labeller
) -> np.ndarray:
    """From a scene's layers to a map's `LAYERS`. Windows and features are held a batch at a time."""
    pixels, valid = layers[:-1], layers[-1] != 0
    windows, masks = grid.windows(pixels), None if valid.all() else grid.windows(valid)
    is_luma = is_rgb and not labeller.in_colour
    given = grid.windows(luma(pixels[None])[0]) if is_luma else windows
    cells = np.empty((*windows.shape[:2], len(LAYERS)), np.float32)
    cells[:] = 0, np.nan, np.nan, 0
    for batch in batches(windows, max(labeller.parts.length, len(labeller.classes))):
        marks = None if masks is None else masks[batch]
        wanted = np.ones(cells[batch].shape[:2], bool) if marks is None else marks.any(axis=(2, 3))
        if (kept := kept_tiles(rule, windows[batch], marks, grid.window**2)) is not None:
            wanted &= kept
        if wanted.any():
            own = None if marks is None else marks[wanted]
            cells[batch][wanted] = _answers(
                labeller, Tiles(given[batch][wanted], own, is_rgb=is_rgb and not is_luma)
            )
    return cells


def _answers(labeller: Labeller, tiles: Tiles) -> np.ndarray:
    codes, scores, novelty, _ = labeller.label(*labeller.rooted(tiles))
    shown = np.where(labeller.novelty.unknown_tiles(novelty) & (codes >= 0), len(labeller.classes), codes)
    return np.column_stack([shown + 1, scores[np.arange(len(codes)), codes], novelty, codes + 1])
