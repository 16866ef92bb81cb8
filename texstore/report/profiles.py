"""Pictures of features: those of one tile, and the profiles of classes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from markupsafe import Markup

from texstore.descriptors import Descriptor, Tiles
from texstore.descriptors.base import with_band_names
from texstore.export.palette import shown_bands
from texstore.report.browser import TileBrowser, quick_parts
from texstore.report.levels import BYTE_LEVELS
from texstore.report.markup import note, render
from texstore.report.pictures import codes_url, strip_url, tile_url
from texstore.report.sample import Sample
from texstore.scales import Parts
from texstore.views.features import feature_bands

_SIDE, _ENLARGED_SIDE = 320, 4096
_LARGEST_BINS, _MOST_STATISTICS = 3, 400
_TAG = re.compile(r"@[0-9a-f]+(?=:)")  # of a part, in the name of one of its features


def tile_details(browser: TileBrowser, position: int, spec: str | Descriptor) -> Markup:
    """Where a tile came from, its code image and its features."""
    (tile,) = browser.dataset.read([position], colour=True)
    place = browser.places([position]).iloc[0].to_dict()
    quick = quick_parts(spec)
    given, bands = (
        browser.dataset._spectrum.tiles_for(quick, tile),
        feature_bands(browser.dataset._index),
    )
    parts = [_computed(part, own, bands) for part, own in zip(quick, given, strict=True)]
    parts = parts or _stored(browser.lazy_features(spec)[position].compute())
    pictures = {
        "url": tile_url(tile, _SIDE, browser.levels),
        "stretched": None if browser.levels is BYTE_LEVELS else tile_url(tile, _SIDE),
        "bands": _bands_in_words(tile, browser.dataset._index.version.facts.band_names),
    }
    return render("tile", position=position, place=place, parts=parts, **pictures)


def _bands_in_words(tile: Tiles, names: Sequence[str]) -> str:
    if tile.is_rgb or (count := tile.pixels.shape[1]) == 1:
        return ""
    shown = [names[band] if len(names) == count else f"band {band + 1}" for band in shown_bands(count)]
    return f"{', '.join(shown)} as {'grey' if len(shown) == 1 else 'red, green, blue'}"


def enlargement(browser: TileBrowser, position: int) -> Markup:
    """A dialog that fills the window with one tile."""
    (tile,) = browser.dataset.read([position], colour=True)
    place = browser.places([position]).iloc[0].to_dict()
    sides = {"longest": max(place["height"], place["width"]), "most": _ENLARGED_SIDE}
    return render("enlargement", place=place, url=tile_url(tile, _ENLARGED_SIDE, browser.levels), **sides)


def _computed(descriptor: Descriptor, tile: Tiles, bands: Sequence[str]) -> dict[str, Any]:
    values, names = descriptor.compute(tile).values[0], descriptor.feature_names(tile.channels)
    part = _part(descriptor.spec, descriptor.kind, values, with_band_names(names, bands))
    if np.isnan(values).all():
        return part
    grey = tile.grey().pixels[0, 0]
    if tile.valid is not None and not tile.valid.all():
        grey = np.where(tile.valid[0], grey, np.nan)
    codes = descriptor.code_image(grey, tile.grey_scale(descriptor.spec) if descriptor.needs_range else None)
    return part | {"codes": None if codes is None else codes_url(codes, _SIDE)}


def _stored(features: xr.DataArray) -> list[dict[str, Any]]:
    names, parts = features[features.dims[0]].values, Parts.of(features.attrs)
    return [
        _part(spec, kind, features.values[own], [name.removeprefix(f"{spec}:") for name in names[own]])
        for spec, (kind, own) in zip(features.attrs["parts"], parts.slices(), strict=True)
    ]


def _part(spec: str, kind: str, values: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    part = {"spec": spec, "length": len(values), "codes": None, "bars": None, "values": []}
    if np.isnan(values).all():
        return part
    listed = np.arange(len(values))[:_MOST_STATISTICS]
    if kind == "histogram":
        heights = np.sqrt(np.abs(np.nan_to_num(values)))
        part["bars"] = np.round(100 * heights / (heights.max() or 1)).astype(int).tolist()
        listed = np.argsort(-values, kind="stable")[:_LARGEST_BINS]
    return part | {"values": [(names[number], values[number]) for number in listed]}


def profiles_chart(sample: Sample, colours: Mapping[str, str]) -> Markup:
    """A strip for each class, red where its features are above the others' and blue where below."""
    profiles = sample.profiles().rename(columns=lambda name: _TAG.sub("", name))
    if len(profiles) < 2:
        return note("Profiles compare classes, and these tiles have fewer than two.", "empty")
    rows = [
        {
            "label": label,
            "colour": colours[str(label)],
            "url": strip_url(profile.to_numpy()),
            "feature": (peak := profile.abs().idxmax()),
            "deviation": profile[peak],
        }
        for label, profile in profiles.iterrows()
    ]
    return render("profiles", rows=rows, names=profiles.columns.tolist())
