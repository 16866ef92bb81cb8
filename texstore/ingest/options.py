"""The options of an ingest, and how they meet those that a data set already has."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from texstore.descriptors.ranges import ValueRange, checked_range, is_per_band
from texstore.errors import UsageError
from texstore.inputs import CHANNEL_CHOICES, READING_REVISION, with_pattern
from texstore.inputs.sources.bands import band_pattern
from texstore.storage.documents import digest_of
from texstore.storage.log import Version
from texstore.storage.rule import Rule


@dataclass(frozen=True)
class Options:
    """`Store.ingest` describes them. An option left as None is the data set's own."""

    tile: int | None = None
    stride: int | None = None
    labels: Any = None
    path_column: str | None = None
    label_column: str | None = None
    label_pattern: str | None = None
    masks: Any = None
    bands: str | None = None
    regions: Any = None
    annotations: Any = None
    cover: float | None = None
    mpp: float | None = None
    tissue: bool | None = None
    nodata: float | None = None
    channels: Literal["colour", "grey", "keep"] | None = None
    channel_axis: int | None = None
    value_range: ValueRange | None = None
    min_valid: float | None = None
    skip_bad: bool = False
    exact: bool = False
    restore: bool = False
    reread: bool = False
    afresh: bool = False
    extract: Sequence[Any] = ()

    @property
    def restores(self) -> bool:
        return self.restore or self.afresh

    @property
    def outlines(self) -> Any:
        """Where the outlines are that decide the images' tiles, if any do."""
        return self.annotations if self.regions is None else self.regions

    @property
    def outlines_option(self) -> str:
        return "annotations" if self.regions is None else "regions"

    @property
    def is_label_column_of_table(self) -> bool:
        """Or else of the polygons, which is always so where they label the tiles."""
        return self.labels is not None and self.annotations is None

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """Those of the arguments that are options of an ingest."""
        return {field.name: arguments[field.name] for field in fields(cls) if field.name in arguments}

    def __post_init__(self) -> None:
        for name in ("tile", "stride"):
            value = getattr(self, name)
            _require(
                value is None or (isinstance(value, Integral) and int(value) >= 1),
                name,
                "1 or more pixels",
                value,
            )
        _require(self.channels in (None, *CHANNEL_CHOICES), "channels", "colour, grey or keep", self.channels)
        _require(self.nodata is None or isinstance(self.nodata, Real), "nodata", "a number", self.nodata)
        if self.labels is None and (self.path_column or (self.label_column and self.outlines is None)):
            raise UsageError(
                "`path_column=` and `label_column=` name columns of a table, so they need `labels=`."
            )
        if self.bands is not None:
            band_pattern(self.bands)
            _require(self.channels in (None, "keep"), "channels", "keep, with `bands=`", self.channels)
        mpp, cover = self.mpp, self.cover
        _require(mpp is None or (isinstance(mpp, Real) and 0 < mpp < math.inf), "mpp", "above 0", mpp)
        _require(cover is None or (isinstance(cover, Real) and 0 <= cover <= 1), "cover", "0 to 1", cover)
        if cover is not None and self.annotations is None:
            raise UsageError(
                "`cover=` is the share of a tile that a class covers, so it needs `annotations=`."
            )
        if self.regions is not None and (self.tile or self.annotations is not None):
            other = "tile" if self.tile else "annotations"
            raise UsageError(
                f"`regions=` makes a tile of each object, and cannot go with `{other}=`. "
                "Regions that are polygons bring their own classes; for the tiles within polygons, use "
                "`annotations=` with `tile=`."
            )
        share = self.min_valid
        _require(share is None or (isinstance(share, Real) and 0 <= share <= 1), "min_valid", "0 to 1", share)
        if self.value_range is not None:
            _require(
                _is_range(self.value_range),
                "value_range",
                "two numbers, low then high, or such a pair for each band",
                self.value_range,
            )

    def patterns_for(self, version: Version) -> list[str]:
        """The label patterns that the data set has after this ingest."""
        return with_pattern([] if self.afresh else version.facts.label_patterns, self.label_pattern)

    def rule_for(self, version: Version) -> Rule:
        """The rule to ingest by. A data set's own cannot change, since its tiles would not be comparable."""
        given = self.rule_parts()
        if self.annotations is not None and not given.get("tile", version.facts.rule.tile):
            raise UsageError(
                "`annotations=` labels tiles, so it needs `tile=`. For a tile a polygon, use `regions=`."
            )
        if not version.exists:
            if "stride" in given and "tile" not in given:
                raise UsageError("`stride=` is the step between tiles, so it needs `tile=`.")
            return replace(Rule(stride=given.get("tile"), reading=READING_REVISION), **given)
        rule = replace(version.facts.rule, reading=READING_REVISION, **given)
        require_same_rule(version, rule)
        return rule

    def rule_parts(self) -> dict[str, Any]:
        kinds = {"tile": int, "stride": int, "channels": str, "nodata": float, "min_valid": float}
        kinds |= {"bands": str, "mpp": float, "tissue": bool}
        given = {
            name: kind(getattr(self, name)) for name, kind in kinds.items() if getattr(self, name) is not None
        }
        if self.bands:
            given["channels"] = "keep"  # bands are never RGB, even if there are three
        if not math.isfinite(given.get("nodata", 0)):
            del given["nodata"]  # NaN and infinities are invalid anyway
        return given if self.regions is None else given | {"regions": True}


def flat(sources: Sequence[Any]) -> list[Any]:
    """Sources given one by one, or in a list."""
    return [item for source in sources for item in (source if isinstance(source, list | tuple) else [source])]


def mirror_name(sources: Sequence[str | os.PathLike[str]], options: Options) -> str:
    """A data set's name that only these sources, read in this way, ever get."""
    paths = [os.fspath(source) for source in flat(sources)]
    places = sorted(path.rstrip("/") if "://" in path else os.path.realpath(path) for path in paths)
    given = [
        options.labels is not None,
        options.masks is not None,
        options.label_pattern,
        options.value_range,
    ]
    given += ["annotations"] * (options.annotations is not None)
    shared = os.path.commonprefix([place.split("/") for place in places])  # noqa: RUF071 (whole folders)
    folder = re.sub(r"\W+", "_", shared[-1] if shared else "")
    return f"{folder[:40] or 'images'}-{digest_of([places, options.rule_parts(), given])[:6]}"


def require_same_rule(version: Version, wanted: Rule) -> None:
    """The same, that is, but for a newer reading."""
    if version.facts.rule.reading > wanted.reading:
        raise UsageError(
            f"Data set {version.name} has revision {version.facts.rule.reading} of the reading, and this "
            f"texstore only {wanted.reading}. Upgrade texstore, or ingest into another data set."
        )
    for field in fields(Rule):
        own, asked = getattr(version.facts.rule, field.name), getattr(wanted, field.name)
        if own != asked and field.name != "reading":
            raise UsageError(
                f"Data set {version.name} was ingested with {_option(field.name, own)}, and this ingest has "
                f"{_option(field.name, asked)}. Leave the option out, or ingest into another data set."
            )


def _option(name: str, value: object) -> str:
    if name == "regions" and value:
        return "`regions=`"
    return f"no `{name}=`" if value is None or value is False else f"`{name}={value!r}`"


def _is_range(value: Any) -> bool:
    """One band among several may be flat."""
    try:
        ends = checked_range(np.array(value, float).tolist())
    except (TypeError, ValueError, UsageError):
        return False
    return is_per_band(ends) or ends[0] != ends[1]


def _require(holds: bool, option: str, allowed: str, value: object) -> None:
    if not holds:
        raise UsageError(f"`{option}=` must be {allowed}, not {value!r}.")
