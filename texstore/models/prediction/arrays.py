"""Labelling images that are arrays. A few that are in memory are labelled at once, without Dask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from texstore import cluster, inputs
from texstore.errors import InputError, UsageError
from texstore.ingest import Options, tables
from texstore.ingest.arrays.crops import Crop, crop_of, pictures_of
from texstore.ingest.arrays.regions import WholeImages, cuts_of, images_of, region_pictures
from texstore.ingest.arrays.storing import masks_and_regions, pages_of, require_readable, slices_of
from texstore.ingest.attempt import Intake
from texstore.ingest.cutting import plan
from texstore.ingest.files.outlining import notes_of
from texstore.inputs import History, Page, Picture, Reading, Stack
from texstore.inputs.arrays.stack import stated_pages
from texstore.models.labeller import Labeller
from texstore.models.prediction.pieces import Labelled, Piece, label_pieces, pieces_of, plan_tasks
from texstore.models.prediction.result import Images, image_keys, prediction_of
from texstore.storage.rule import Rule

_MOST_COLOURS = 4  # with alpha

_Batch = tuple[list[Piece], list[tuple[int, Any]]]
"""Pieces, and the slices of the stacks that hold their pixels."""


def label_arrays(labeller: Labeller, intake: Intake, arrays: Sequence[Any]) -> xr.Dataset:
    if _are_objects(intake, arrays):
        intake = intake._replace(rule=replace(intake.rule, regions=False, min_valid=0))
    stacks = [_stack(labeller, intake, *each) for each in masks_and_regions(arrays, intake)]
    intake = intake._replace(rule=_rule(intake, stacks))
    images = _checked_images(labeller, intake, arrays, stacks)
    if intake.rule.regions:
        parts = _label_regions(labeller, intake, stacks)
    else:
        are_boxes = all("valid" in getattr(each, "coords", ()) for each in arrays)  # as `tiles()` are
        trim = labeller.rule.regions and not (are_boxes and intake.options.masks is None)
        parts = _label_grids(labeller, intake, stacks, trim)
    return prediction_of(labeller, intake, images, [Labelled.joined(parts).in_order()] if parts else [])


def _stack(labeller: Labeller, intake: Intake, array: Any, mask: Any, regions: Any) -> Stack:
    rgb, axis = channels_of(labeller, intake.rule, array, intake.options)
    return inputs.as_stack(array, mask, axis, rgb=rgb, regions=regions)


def channels_of(labeller: Labeller, rule: Rule, array: Any, options: Options) -> tuple[bool, int | None]:
    """Whether three channels are RGB, and their axis if it was given or the model tells it."""
    bands, axis = labeller.facts.channels, options.channel_axis
    if options.bands:
        raise UsageError("`bands=` joins files. An array has its bands along `channel_axis=`.")
    if labeller.facts.is_rgb and labeller.in_colour:
        History.of(array).require_colour("The model goes by colour")
    if axis is None and not hasattr(array, "dims"):
        axis = _likely_axis(getattr(array, "shape", ()), bands)
    return inputs.takes_rgb(Reading.of(rule), bands) and not rule.bands, axis


def _likely_axis(shape: tuple[int, ...], bands: int) -> int | None:
    """A short last axis holds channels even if they are not the model's, so that the error can say so."""
    if len(shape) < 3:
        return None
    if shape[-1] != shape[-2] and (shape[-1] == bands or shape[-1] <= _MOST_COLOURS):
        return -1
    return -3 if shape[-3] == bands > 1 else None


def _are_objects(intake: Intake, arrays: Sequence[Any]) -> bool:
    """Whether each image is one region already, as those of `tiles()` are: its mask is then its outline."""
    are_masked = intake.options.masks is not None or all(
        "valid" in getattr(each, "coords", ()) or np.ma.isMaskedArray(each) for each in arrays
    )
    return intake.rule.regions and intake.options.regions is None and are_masked


def _rule(intake: Intake, stacks: Sequence[Stack]) -> Rule:
    """What is left to do. A data set's `tiles()` have been through its rule."""
    rule = intake.rule
    if rule.mpp:
        intake.notes.append(f"Arrays state no resolution, and are taken to have {rule.mpp:g} µm a pixel.")
    if rule.tissue and all(stack.history.channels == "luma" for stack in stacks):
        rule = replace(rule, tissue=False)
    return replace(rule, mpp=None)


def _checked_images(
    labeller: Labeller, intake: Intake, arrays: Sequence[Any], stacks: Sequence[Stack]
) -> Images:
    """They are named by their numbers, with zeros in front so that they sort as they came."""
    reading = Reading.of(intake.rule)
    if not (count := sum(len(stack.pixels) for stack in stacks)):
        raise InputError("The array holds no images.")
    pages: list[Page] = []
    spacing = (mpp, mpp) if (mpp := labeller.rule.mpp) else None  # as `_rule` notes
    for number, (array, stack) in enumerate(zip(arrays, stacks, strict=True)):
        pages += (own := stated_pages(array, stack, reading))
        name = f"Array {number}" if len(stacks) > 1 else "The array"
        for page in own[:1]:
            assumed = page._replace(spacing=None if page.position.crs else spacing)
            intake.notes.extend(labeller.imagery.require_page(name, assumed))
    cells = tables.page_cells(pages)
    require_readable(stacks, intake.rule)
    digits, blank = len(str(count - 1)), [""] * count
    return Images(
        image_keys(np.arange(count), 0),
        np.array([str(number).zfill(digits) for number in range(count)], object),
        np.array(blank, object),
        np.array([page.is_rgb for page in pages]),
        *(np.array(cells.get(name, blank), object) for name in ("position", "crs")),
    )


def _label_grids(labeller: Labeller, intake: Intake, stacks: Sequence[Stack], trim: bool) -> list[Labelled]:
    rule, first = intake.rule, stacks[0]
    if len(stacks) == len(first.pixels) == 1:
        batches, notes = _frame_batches(
            rule, first.pixels.shape, first.dtype(), first.is_colour, first.history
        )
    else:
        batches, notes = _batches(rule, stacks)
    intake.notes.extend(notes)
    cropped = [(pieces, [crop_of(stacks[at], own) for at, own in slices]) for pieces, slices in batches]
    if len(cropped) == 1 and all(stack.is_in_memory for stack in stacks):
        return _label_crops(labeller, rule, *cropped[0], trim)
    shared, label = _opaque(labeller), dask.delayed(partial(_label_crops, trim=trim))
    return _computed([label(shared, _opaque(rule), _opaque(pieces), crops) for pieces, crops in cropped])


def _batches(rule: Rule, stacks: Sequence[Stack]) -> tuple[list[_Batch], list[str]]:
    """With notes on the images that are left out."""
    notes: list[str] = []
    planned = plan_tasks(_usable(pages_of(stacks, Reading.of(rule)), rule, notes), rule, keep_order=True)
    return [(pieces_of(batch), [*slices_of(batch, rule)]) for batch in chain(*planned)], notes


@lru_cache(maxsize=16)
def _frame_batches(
    rule: Rule, shape: tuple[int, ...], dtype: np.dtype, is_colour: bool, history: History
) -> tuple[list[_Batch], list[str]]:
    """A camera's frames have one size, and planning one takes longer than labelling it."""
    return _batches(
        rule, [Stack(np.broadcast_to(dtype.type(0), shape), is_colour=is_colour, history=history)]
    )


def _usable(pages: pd.DataFrame, rule: Rule, notes: list[str]) -> pd.DataFrame:
    named = pages.assign(relative="image " + pages.index.astype("str"))
    for error in plan.oversized(named, rule).values():
        raise InputError(error)
    return plan.usable_pages(named, rule, notes)


def _label_crops(
    labeller: Labeller, rule: Rule, pieces: list[Piece], crops: list[Crop], trim: bool
) -> list[Labelled]:
    pictures = (each for crop in crops for each in pictures_of(crop, rule))
    if not trim:
        return label_pieces(labeller, rule, pieces, pictures)
    return label_pieces(labeller, rule, *zip(*map(_trimmed, pieces, pictures), strict=True))


def _trimmed(piece: Piece, picture: Picture) -> tuple[Piece, Picture]:
    """An object in its bounding box, as the model's were. A wider border would pass for a partial tile."""
    if picture.valid is None or not picture.valid.any():
        return piece, picture
    rows, columns = (np.flatnonzero(picture.valid.any(axis=axis)).tolist() for axis in (1, 0))
    box = picture.cropped((slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)))
    height, width = box.pixels.shape[1:]
    return piece._replace(top=rows[0], left=columns[0], height=height, width=width), box


def _label_regions(labeller: Labeller, intake: Intake, stacks: Sequence[Stack]) -> list[Labelled]:
    rule = intake.rule
    pages = pages_of(stacks, Reading.of(rule))
    pages["cuts"] = cuts_of(pages, stacks, rule)
    intake.notes.extend(notes_of(pages["cuts"].tolist(), rule))
    label = partial(dask.delayed(_label_objects), _opaque(labeller), _opaque(rule))
    return _computed([
        label(_opaque(task), images_of(pd.concat(task), stacks))
        for task in plan_tasks(_usable(pages, rule, intake.notes), rule)
    ])  # fmt: skip


def _label_objects(
    labeller: Labeller, rule: Rule, batches: list[pd.DataFrame], images: WholeImages
) -> list[Labelled]:
    pictures = region_pictures(pd.concat(batches), images, rule)
    return [
        labelled
        for batch in batches
        for labelled in label_pieces(
            labeller, rule, pieces_of(batch), map(pictures.pop, batch.index.tolist())
        )
    ]


def _opaque(value: Any) -> Any:
    return dask.delayed(value, traverse=False)


def _computed(tasks: list[Any]) -> list[Labelled]:
    cluster.check_images(())  # none, but the workers' texstore
    return [*chain(*cluster.compute(*tasks, title="Labelling tiles"))]
