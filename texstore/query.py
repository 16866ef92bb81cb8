"""Holding new pixels to a data set's type, channels and grey scale, so that their features are comparable."""

import os
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from texstore import inputs
from texstore.arrays import as_images, describe
from texstore.descriptors import Descriptor
from texstore.errors import InputError, UsageError
from texstore.storage.log import Version


def require_alike(known: Version, new: Version) -> None:
    _require_kind(known, f"Data set {new.name}", new.facts.dtype, new.facts.channels)


def vector(
    version: Version,
    features: xr.Dataset,
    image: Any,
    spec: str | Descriptor,
    mask: Any = None,
    channel_axis: int | None = None,
) -> np.ndarray:
    """The features of an array, of an image file, or of the stored tile at a position."""
    if isinstance(image, Integral):
        if not 0 <= int(image) < version.tiles:
            raise UsageError(f"Data set {version.name} has tiles 0 to {version.tiles - 1}, and not {image}.")
        return next(iter(features.values())).variable[int(image)].to_numpy()
    facts = version.facts
    reading = inputs.Reading(facts.rule.channels, facts.rule.nodata)
    if isinstance(image, str | os.PathLike):
        if (pages := len(inputs.read_pages(name := os.fspath(image), reading))) > 1:
            raise UsageError(f"{name} holds {pages} images. Search with one.")
        picture = inputs.read(name, reading, mask=mask)
    else:
        if len(images := as_images(image, mask, channel_axis)) != 1:
            raise UsageError(f"Search with one image, not a stack of {len(images)}.")
        pixels, valid = np.ma.getdata(images[0]), ~np.ma.getmaskarray(images[0])[0]
        name, picture = "The image", inputs.from_array(pixels, reading, valid)
    _require_kind(version, name, picture.pixels.dtype.name, len(picture.pixels))
    found = describe(picture.pixels, spec, mask=picture.valid, value_range=facts.value_range, channel_axis=0)
    return found.to_numpy()


def _require_kind(known: Version, name: str, dtype: str, channels: int) -> None:
    if (dtype, channels) != (known.facts.dtype, known.facts.channels):
        raise InputError(
            f"{name} has dtype {dtype} and {channels} channels, but data set {known.name} has dtype "
            f"{known.facts.dtype} and {known.facts.channels} channels. Use images of the same kind."
        )
