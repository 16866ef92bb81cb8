"""The regions of images that are arrays. A task holds each of its images whole, with its label image."""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd

from texstore import cluster
from texstore.errors import UsageError
from texstore.ingest.arrays.crops import Crop, crop_of, one_for_each, pictures_of
from texstore.ingest.attempt import Intake
from texstore.ingest.cutting.content import fingerprint
from texstore.ingest.cutting.cuts import Cuts, by_crop, cut_out
from texstore.ingest.cutting.filling import Target, store_segment
from texstore.inputs import Page, Picture, Stack
from texstore.inputs.outlines.label_images import LabelImage
from texstore.storage.rule import Rule

WholeImages = dict[int, tuple[Crop, Any]]
"""Whole images, each with its label image, by `file`."""


def label_images(intake: Intake, arrays: Sequence[Any]) -> list[Any]:
    """For each array, its label image as it was given; None if there are to be no regions."""
    options = intake.options
    if options.annotations is not None or intake.facts.annotations:
        raise UsageError("`annotations=` is for files, and a data set that has them takes no arrays.")
    if not intake.rule.regions:
        return [None] * len(arrays)
    given = one_for_each(options.regions, arrays)
    if len(given) != len(arrays) or not all(hasattr(each, "ndim") for each in given):
        raise UsageError(f"Data set {intake.name} has regions: give `regions=` an array for each array.")
    return given


def images_of(table: pd.DataFrame, stacks: Sequence[Stack]) -> WholeImages:
    """Those of some pages or pieces."""
    images = {}
    for file, number, row in table[["file", "stack", "row"]].drop_duplicates().to_numpy().tolist():
        height, width = stacks[number].image_sizes()[row].tolist()
        image = crop_of(stacks[number], np.s_[row : row + 1, ..., :height, :width])
        images[file] = image, stacks[number].regions[row, :height, :width]
    return images


def cuts_of(pages: pd.DataFrame, stacks: Sequence[Stack], rule: Rule) -> pd.Series:
    kinds = pages[["channels", "dtype", "is_rgb"]].to_numpy().tolist()
    images = zip(images_of(pages, stacks).values(), kinds, strict=True)
    tasks = (dask.delayed(_cut)(rule, *image, *kind) for image, kind in images)
    return pd.Series(np.fromiter(cluster.compute(*tasks, title="Finding regions"), object), pages.index)


def _cut(rule: Rule, image: Crop, labels: np.ndarray, channels: int, dtype: str, is_rgb: bool) -> Cuts:
    height, width = labels.shape
    page = Page(height, width, channels, dtype, (height, width), is_rgb)
    content = fingerprint(next(pictures_of(image, rule)).pixels[None], divided=False, is_rgb=is_rgb)
    return Cuts.of(LabelImage.of_array(labels), page, rule, 0, content or 1)


def region_pictures(pieces: pd.DataFrame, images: WholeImages, rule: Rule) -> dict[int, Picture]:
    """The picture of each piece, by its index."""
    pictures: dict[int, Picture] = {}
    for neighbours in by_crop(pieces):
        image, labels = images[neighbours[0].file]
        whole = next(pictures_of(image, rule))
        pictures |= cut_out(neighbours, rule, whole.cropped, LabelImage.of_array(labels))
    return pictures


def store_regions(
    target: Target, batches: list[pd.DataFrame], images: WholeImages
) -> tuple[pd.DataFrame, int]:
    """As `store_segment`, for each segment of a task."""
    cluster.require_visible(target.objects)
    pictures = region_pictures(pd.concat(batches), images, target.rule)
    stored = [store_segment(target, batch, map(pictures.pop, batch.index.tolist())) for batch in batches]
    return pd.concat(pieces for pieces, _ in stored), sum(described for _, described in stored)
