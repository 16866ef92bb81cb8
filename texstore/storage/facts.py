"""What holds for a whole version of a data set, as each entry of its log states it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from texstore.descriptors import Spectrum
from texstore.descriptors.ranges import ValueRange, in_floats, is_per_band
from texstore.storage.documents import Json
from texstore.storage.rule import Rule
from texstore.storage.segments import is_rgb

_OPTIONAL = ("annotations", "band_names", "resolutions", "is_placed")


@dataclass(frozen=True)
class Facts:
    rule: Rule = field(default_factory=Rule)
    dtype: str = "uint8"
    channels: int = 1
    """How many a grey descriptor sees. An RGB image has one, its luma."""
    is_rgb: bool = False
    """Whether descriptors that see colour are given RGB. It follows from the rule and the segments."""
    value_range: ValueRange | None = None
    band_names: tuple[str, ...] = ()
    """One for each channel, or none."""
    images: int = 0
    classes: int = 0
    smallest: int = 0
    """The shortest side of any tile."""
    label_pattern: str | None = None
    """All its `label_patterns`, joined by NUL."""
    label_table: bool = False
    masks: bool = False
    annotations: bool = False
    """Whether it holds only the tiles that outlines label."""
    resolutions: tuple[str, ...] = ()
    """The finest and the coarsest that its images state, as `resolutions.extremes` gives them."""
    is_placed: bool = False
    """Whether any image has a position on the ground."""
    oldest: int = 1
    """Earlier versions have been removed."""

    @classmethod
    def of(cls, stored: Json) -> "Facts":
        converted: Json = {
            "rule": Rule(**_known(Rule, stored["rule"])),
            "value_range": in_floats(stored["value_range"]),
            "band_names": tuple(stored.get("band_names", ())),
            "resolutions": tuple(stored.get("resolutions", ())),
        }
        return cls(**_known(cls, stored) | converted)

    @property
    def features(self) -> list[str]:
        """What a reader must know of, for the entry's `requires`."""
        return (
            self.rule.features
            + ["annotations"] * self.annotations
            + ["band_ranges"] * is_per_band(self.value_range)
        )

    @property
    def stated(self) -> Json:
        """As they are stored: with no word of the features that are not used."""
        stated = asdict(self) | {"rule": self.rule.stated}
        return {name: value for name, value in stated.items() if value or name not in _OPTIONAL}

    @property
    def label_patterns(self) -> list[str]:
        return self.label_pattern.split("\0") if self.label_pattern else []

    def with_patterns(self, patterns: list[str]) -> "Facts":
        return replace(self, label_pattern="\0".join(patterns) or None)

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.channels, self.is_rgb)

    @property
    def is_luma_only(self) -> bool:
        """Whether the colour of any RGB image was thrown away."""
        return self.rule.channels == "grey" and self.channels == 1

    @property
    def pixel_bytes(self) -> int:
        """As a grey descriptor sees a pixel. `Version.pixel_bytes` is as it is stored."""
        return np.dtype(self.dtype).itemsize * self.channels

    def with_segments(self, names: Iterable[str]) -> "Facts":
        has_three = self.rule.channels == "colour" and self.channels == 3
        return replace(self, is_rgb=has_three or any(map(is_rgb, names)))


def _known(kind: Any, stored: Json) -> Json:
    """A later release may state more. What this one must not overlook is in the entry's `requires`."""
    return {field.name: stored[field.name] for field in fields(kind) if field.name in stored}
