"""One prediction: telling what the sources are, and by which rule they are cut."""

import os
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import xarray as xr

from texstore import inputs
from texstore.errors import UsageError, listing
from texstore.ingest import Options
from texstore.ingest.attempt import Intake
from texstore.models.labeller import Labeller
from texstore.models.prediction.arrays import label_arrays
from texstore.models.prediction.datasets import label_dataset
from texstore.models.prediction.files import label_files
from texstore.storage.rule import Rule
from texstore.views import TileIndex


def predict(labeller: Labeller, sources: Sequence[Any], options: Options) -> xr.Dataset:
    """Sources are all paths, all arrays, or one data set."""
    if not sources:
        raise UsageError("There is nothing to label. Give folders, files, globs, arrays or a data set.")
    if len(sources) == 1 and isinstance(index := getattr(sources[0], "_index", None), TileIndex):
        _require_no_cutting(options)
        return _noting_sizes(labeller, label_dataset(labeller, index))
    label: Callable[[Labeller, Intake, Sequence[Any]], xr.Dataset]
    if all(isinstance(source, str | os.PathLike) for source in sources):
        label = label_files
    elif all(map(inputs.is_array, sources)):
        label = label_arrays
    else:
        raise UsageError("Sources are all paths (folders, files, globs), all arrays, or one data set.")
    labeller.require_code("Labelling images that are not in a data set")
    # Masks and annotations chose the pixels to learn from, and new images need none.
    facts = replace(labeller.facts, masks=False, annotations=False, label_table=False, label_pattern=None)
    rule = rule_for(labeller, options)
    intake = Intake(labeller.imagery.name, facts, rule, options, [], takes_stacks=not options.bands)
    return _noting_sizes(labeller, label(labeller, intake, sources))


def _noting_sizes(labeller: Labeller, prediction: xr.Dataset) -> xr.Dataset:
    """An image that is not cut gets one label, however much it shows."""
    if labeller.rule.tile or "region" in prediction.coords:
        return prediction
    imagery, (least, most) = labeller.imagery, labeller.imagery.sides
    heights, widths = (prediction.variables[side].values for side in ("height", "width"))
    if (are_large := imagery.are_far_larger(heights, widths)).any():
        if labeller.rule.regions:
            remedy = "If they show several objects, outline those with `regions=`."
        elif least <= most:
            remedy = f"To label their parts, cut them with `tile={most}`."
        else:
            remedy = f"To label their parts, train on a data set with `tile={most}` or less."
        large = prediction["source"].values[are_large]
        prediction.attrs["notes"].append(
            "Images that are far larger than any that the model learnt from, and got one label each: "
            f"{len(large):,} ({listing(large, 3)}). {remedy}"
        )
    return prediction


def _require_no_cutting(options: Options) -> None:
    for field in fields(options):
        if field.name != "skip_bad" and getattr(options, field.name) is not field.default:
            raise UsageError(
                f"`{field.name}=` is for files and arrays. A data set's tiles are labelled as they are: "
                "choose among them with its method `where`."
            )


def rule_for(labeller: Labeller, options: Options) -> Rule:
    """The model's, but for the options that choose tiles without changing what a tile is."""
    rule = replace(labeller.rule, reading=inputs.READING_REVISION, **options.rule_parts())
    if rule.tile != labeller.rule.tile:
        _require_fitting_tile(labeller, rule.tile or 0)
        rule = replace(rule, stride=rule.stride or rule.tile)
    if rule.regions and rule.tile:
        raise UsageError(
            f"The model labels tiles of {rule.tile} px, and not objects. For the tiles within polygons, "
            "pass `annotations=` in place of `regions=`."
        )
    for name in ("stride", "annotations"):
        if getattr(options, name) is not None and not rule.tile:
            raise UsageError(f"The model learnt from images that were not cut, so `{name}=` needs `tile=`.")
    return rule


def _require_fitting_tile(labeller: Labeller, tile: int) -> None:
    """A model of whole images can label tiles of their size."""
    own, (least, most) = labeller.rule.tile, labeller.imagery.sides
    if labeller.rule.regions:
        raise UsageError("The model labels objects, and not tiles. Pass `regions=` in place of `tile=`.")
    if own or not least <= tile <= most:
        sizes = (
            f"{own or least} px" if own or least == most else f"{min(least, most)} to {max(least, most)} px"
        )
        raise UsageError(
            f"The model learnt from {'tiles' if own else 'images'} of {sizes}, so it cannot label those of "
            f"`tile={tile}`. Train one on tiles of that size."
        )
