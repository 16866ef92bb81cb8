"""Ingesting images that are arrays, and not files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from texstore import cluster, inputs
from texstore.errors import InputError, UsageError
from texstore.ingest import tables
from texstore.ingest.arrays.crops import Crop, crop_of, one_for_each, pictures_of
from texstore.ingest.arrays.regions import (
    cuts_of,
    images_of,
    label_images,
    store_regions,
)
from texstore.ingest.attempt import Arrivals, Attempt, Intake
from texstore.ingest.cutting import cuts, plan
from texstore.ingest.cutting.filling import Target, store_segment
from texstore.ingest.cutting.finding import found_and_lacking
from texstore.ingest.cutting.plan import oversized, require_room, usable_pages
from texstore.ingest.files.outlining import notes_of
from texstore.ingest.options import Options
from texstore.ingest.tables import STATED_PREFIX
from texstore.inputs import History, Stack
from texstore.inputs.arrays.stack import stated_pages
from texstore.inputs.pixels.tissue import require_brightfield
from texstore.storage.documents import digest
from texstore.storage.pieces import LABEL_PREFIX, empty_table, grid_columns, is_outlined, stack
from texstore.storage.rule import Rule


def with_own_channels(options: Options, arrays: Sequence[Any]) -> Options:
    """A new data set of another's `tiles()` records that they are only the luma, or are kept apart."""
    held = {History.of(array).channels for array in arrays}
    if options.channels or held not in ({"luma"}, {"bands"}):
        return options
    return replace(options, channels="grey" if held == {"luma"} else "keep")


def ingest_arrays(attempt: Attempt, arrays: Sequence[Any]) -> Arrivals:
    objects, rule, options, summary = attempt.objects, attempt.rule, attempt.options, attempt.summary
    version = attempt.version
    if rule.channels == "colour" and (not version.exists or version.facts.is_rgb):
        History.of(*arrays).require_colour(f"Data set {version.name} keeps colour")
    rgb = _takes_rgb(attempt)
    stacks = [
        inputs.as_stack(array, mask, options.channel_axis, rgb=rgb, regions=regions)
        for array, mask, regions in masks_and_regions(arrays, attempt.intake)
    ]
    reading = inputs.Reading.of(rule)
    pages = pages_of(stacks, reading)
    stated = [page for each in zip(arrays, stacks, strict=True) for page in stated_pages(*each, reading)]
    pages = pages.assign(**tables.page_cells(stated))
    require_readable(stacks, rule)
    labels = _labels(options, len(pages))
    for name in ("group", "split"):  # what keeps the tiles of one image, or of the test set, on one side
        if f"{STATED_PREFIX}{name}" not in labels and any(own := _coordinate(name, stacks)):
            labels[f"{LABEL_PREFIX}{name}"] = pd.Series(
                inputs.checked_columns({name: own})[name], dtype="str"
            )
            summary.notes.append(f"The images keep their coordinate {name}.")
    if rule.regions:
        pages["cuts"] = cuts_of(pages, stacks, rule)
        summary.notes.extend(notes_of(pages["cuts"].tolist(), rule))
    named = pages.assign(relative="image " + pages.index.astype("str"))
    for error in oversized(named, rule).values():
        raise InputError(error)
    wanted = plan.plan_pieces(usable_pages(named, rule, summary.notes), rule)
    if wanted.empty:
        return Arrivals(tables.built(tables.ARRIVALS))
    blank, wanted = found_and_lacking(tables.conformed(tables.ARRAY_PLANNED, wanted), empty_table(), rule)
    planned = plan.plan_tasks(wanted, keep_order=True)
    require_room(objects, planned, pages)
    target = dask.delayed(Target.of(attempt, pages), traverse=False)
    opaque = partial(dask.delayed, traverse=False)
    tasks = [
        dask.delayed(store_regions)(target, opaque(task), images_of(pd.concat(task), stacks))
        if rule.regions
        else dask.delayed(_store)(target, opaque(task[0]), list(_crops(task[0], stacks, rule)))
        for task in planned
    ]
    attempt.leases.enter_context(cluster.writing(objects))
    segments = cluster.compute(*tasks, title="Storing tiles")
    stored = stack([blank, *(pieces for pieces, _ in segments)])
    stored = stored.sort_values("file", kind="stable", ignore_index=True)
    stored = cuts.with_contents(stored, pages) if rule.regions else stored
    summary.decoded += stored["file"].nunique()
    summary.described += sum(described for _, described in segments)
    bands = {
        named: f"array {number}" if len(stacks) > 1 else "the array"
        for number, each in enumerate(stacks)
        if (named := each.bands(reading))
    }
    arrived = tables.conformed(tables.ARRIVALS, _identified(stored).join(labels, on="file"))
    return Arrivals(arrived, bands=bands)


def _takes_rgb(attempt: Attempt) -> bool:
    """An array does not say that it is RGB. The option itself does, or a data set of grey or RGB images."""
    version, options = attempt.version, attempt.options
    if attempt.rule.channels == "keep":
        return False
    return bool(options.channels) or (version.exists and version.facts.channels == 1)


def masks_and_regions(arrays: Sequence[Any], intake: Intake) -> list[tuple[Any, Any, Any]]:
    """Each array with its mask and its label image, which may be None."""
    masks = one_for_each(intake.options.masks, arrays)
    if len(masks) != len(arrays):
        raise UsageError(f"There are {len(arrays)} arrays, and {len(masks)} masks.")
    return [*zip(arrays, masks, label_images(intake, arrays), strict=True)]


def pages_of(stacks: Sequence[Stack], reading: inputs.Reading) -> pd.DataFrame:
    counts = [len(each.pixels) for each in stacks]
    spectra = [each.spectrum(reading) for each in stacks]
    heights, widths = np.concatenate([each.image_sizes() for each in stacks]).T
    return tables.built(
        tables.ARRAY_PAGES,
        file=range(len(heights)),
        stack=np.repeat(range(len(stacks)), counts),
        row=np.concatenate([np.arange(count) for count in counts]),
        page=np.zeros_like(heights),
        pages=np.ones_like(heights),
        page_height=heights,
        page_width=widths,
        channels=np.repeat([each.bands for each in spectra], counts),
        is_rgb=np.repeat([each.has_luma for each in spectra], counts),
        dtype=np.repeat([each.dtype().name for each in stacks], counts),
        whole=np.zeros_like(heights),
        banded=np.zeros_like(heights),
    )


def require_readable(stacks: Sequence[Stack], rule: Rule) -> None:
    if rule.mpp:
        raise InputError("An array states no resolution in microns, which `mpp=` needs. Ingest its files.")

    def read(own: Stack, crop: tuple[slice, slice]) -> inputs.Picture:
        return inputs.Picture(np.asarray(own.pixels[0, :, *crop]))

    for own in stacks if rule.tissue else ():
        require_brightfield(partial(read, own), own.pixels.shape[2:])


def _coordinate(name: str, stacks: Sequence[Stack]) -> list[str]:
    """Each image's value of an xarray coordinate; "" where there is none."""
    values = []
    for each in stacks:
        own = each.coords.get(name)
        cells = own.values if own is not None and own.dims in ((), ("tile",)) else ""
        values += np.resize(np.asarray(cells, str), len(each.pixels)).tolist()
    return values


def _labels(options: Options, images: int) -> pd.DataFrame:
    """`labels` is one label an image, or columns of such values by name."""
    given = {} if options.labels is None else options.labels
    if isinstance(given, str) or options.label_pattern:
        raise UsageError("An array's images have no paths to match. Pass `labels=` with one label an image.")
    columns = given if isinstance(given, dict | pd.DataFrame) else {"label": given}
    for name, cells in columns.items():
        if np.shape(cells) != (images,):
            found = " × ".join(map(str, np.shape(cells))) or 1
            raise UsageError(f"There are {images:,} images, and {found} values of {name}. Give one an image.")
    stated = pd.DataFrame(inputs.checked_columns(dict(columns.items())), pd.RangeIndex(images), dtype="str")
    blank = {name: "" for name in ("label", "group", "split") if name not in stated}
    return stated.assign(**blank).add_prefix(LABEL_PREFIX).join(stated.add_prefix(STATED_PREFIX))


def _crops(batch: pd.DataFrame, stacks: Sequence[Stack], rule: Rule) -> Iterator[Crop]:
    return (crop_of(stacks[number], slices) for number, slices in slices_of(batch, rule))


def slices_of(batch: pd.DataFrame, rule: Rule) -> Iterator[tuple[int, Any]]:
    """Where a segment's pieces lie, in as few slices as there can be, each with the number of its stack."""
    place = batch[["stack", "top", "left", "rows", "columns", "height", "width"]]
    starts = np.flatnonzero((place != place.shift()).any(axis=1) | (batch["row"].diff() != 1))
    firsts: list[Any] = [*batch.iloc[starts].itertuples()]
    for first, images in zip(firsts, np.diff(starts, append=len(batch)).tolist(), strict=True):
        yield first.stack, (slice(first.row, first.row + images), ..., *cuts.crop_of(first, rule))


def _store(target: Target, batch: pd.DataFrame, crops: Sequence[Crop]) -> tuple[pd.DataFrame, int]:
    cluster.require_visible(target.objects)
    pictures = (picture for crop in crops for picture in pictures_of(crop, target.rule))
    return store_segment(target, batch, pictures)


def _identified(stored: pd.DataFrame) -> pd.DataFrame:
    """Arrays have no path, so they are named after their pixels, and placed by their masks too."""
    contents, names = stored["content"], stored["segment"].unique().tolist()
    if is_outlined(stored):  # its segments do not say where their tiles are from
        contents = contents[contents != 0]
        names.append(ascii(stored[["file", "content", *grid_columns(stored)]].to_numpy().tolist()))
    pixels, with_masks = digest(contents.to_numpy().tobytes()), digest(*(name.encode() for name in names))
    number = stored["file"].astype("str").str.zfill(len(str(stored["file"].max())))
    relative, place = (f"array-{name[:10]}/" + number for name in (pixels, with_masks))
    no_file = {"is_array": True, "root": "", "stamp": "", "mask_stamp": "", "unchanged_since": 1}
    return stored.assign(relative=relative, place=place, digest=with_masks, bare_digest=with_masks, **no_file)
