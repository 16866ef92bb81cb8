"""Refusing new images whose features cannot be compared with a data set's."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from texstore.errors import InputError, TexstoreWarning
from texstore.inputs import Page, channels_in_words
from texstore.inputs.metadata.resolutions import page_resolution
from texstore.storage import resolutions
from texstore.storage.band_names import Names, joint_names
from texstore.storage.facts import Facts
from texstore.views import TileIndex

_FAR_LARGER = 2  # times the side of any image that was learnt from
_ALL = slice(None)


@dataclass(frozen=True)
class Imagery:
    """What a data set's images are like, and how they became tiles. It needs no store."""

    name: str
    """The data set's."""
    facts: Facts
    sides: tuple[int, int]
    """The smallest square that some tile fits in, and the largest that fits in some tile."""

    @classmethod
    def of(cls, index: TileIndex, tiles: np.ndarray | None = None) -> "Imagery":
        """That of all the tiles, or of the images that have these."""
        pieces = _ALL if tiles is None else np.unique(index.locate(tiles)[0])
        sides, names = _sides(index)[pieces], index.band_names(pieces)
        bounds = (int(sides.max(axis=1).min()), int(sides.min(axis=1).max())) if len(sides) else (0, 0)
        facts = replace(
            index.version.facts,
            band_names=names[0] if len(names) == 1 else (),
            resolutions=resolutions.extremes(_resolutions(index, pieces)),
            label_pattern=None,  # which may spell a path
        )
        return cls(index.version.name, facts, bounds)

    def require_image(self, name: str, dtype: str, channels: int, bands: Names, resolution: str) -> list[str]:
        """Refuse an image of another type, other bands or another resolution.

        `channels` are those that a grey descriptor sees, so RGB has one. `bands` are their names, and
        `resolution` is as `storage.resolutions` spells it. Gives notes on what is taken on trust.
        """
        self._require_kind(name, dtype, channels)
        return self.require_bands(name, bands) + self.require_resolution(name, [resolution])

    def require_page(self, name: str, page: Page) -> list[str]:
        return self.require_image(name, page.dtype, page.channels, page.band_names, page_resolution(page))

    def require_dataset(self, new: TileIndex, in_colour: bool = False) -> list[str]:
        """Refuse new tiles that a model of the known ones, or of their colours, would misjudge.

        The stride and `min_valid` only choose tiles, and `channels` matters only if it changes what is
        described.
        """
        ours, theirs, name = self.facts, new.version.facts, new.version.name
        if ours.rule.regions and not theirs.rule.regions:
            self._require_single_objects(new)
        differing = {
            "channels": ours.channels != theirs.channels or (in_colour and theirs.is_luma_only),
            "tile": not self._is_cut_like(new),
            "nodata": True,
        }
        for option, matters in differing.items():
            wanted, found = getattr(ours.rule, option), getattr(theirs.rule, option)
            if matters and wanted != found:
                raise InputError(
                    f"Data set {name} was ingested with `{option}={found!r}`, and "
                    f"{self.name} with `{option}={wanted!r}`, so their features are not comparable. "
                    "Ingest the images of one into a new data set, as those of the other were."
                )
        notes = []
        for bands in new.band_names():
            notes += self.require_bands(f"data set {name}", bands, bool(theirs.rule.bands))
        self._require_kind(f"Data set {name}", theirs.dtype, theirs.channels)
        return notes + self.require_resolution(f"Data set {name}", _resolutions(new))

    def require_bands(self, name: str, bands: Names, are_matches: bool = False) -> list[str]:
        """Refuse bands of other names, or in another order."""
        notes: list[str] = []
        named = {self.facts.band_names: f"data set {self.name}", bands: re.sub("^The ", "the ", name)}
        joint_names(named, are_matches or bool(self.facts.rule.bands), notes)
        for note in notes:
            warnings.warn(note, TexstoreWarning, stacklevel=4)
        return notes

    def require_resolution(self, name: str, stated: Sequence[str]) -> list[str]:
        """Textures change with scale. What is not known, which is "", is not refused."""
        known, new = self.facts.resolutions, resolutions.extremes(stated)
        if not resolutions.covers(known, new):
            raise InputError(
                f"{name} has {resolutions.in_words(new)}, and data set {self.name} has "
                f"{resolutions.in_words(known)}, so their features are not comparable. "
                f"{resolutions.remedy([*known, *new])}"
            )
        if not known:
            return [f"The resolution was not checked: that of data set {self.name} is not known."] * bool(new)
        if all(resolutions.can_check(known, each) for each in stated):
            return []
        return [
            "The resolution was not checked where an image does not state the size of its pixels. Data set "
            f"{self.name} has {resolutions.in_words(known)}."
        ]

    def are_far_larger(self, heights: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """For each of some new tiles, whether it is far larger than all of these."""
        return np.asarray(np.minimum(heights, widths) >= _FAR_LARGER * self.sides[1])

    def _require_kind(self, name: str, dtype: str, channels: int) -> None:
        if (dtype, channels) != (self.facts.dtype, self.facts.channels):
            raise InputError(
                f"{name} has dtype {dtype} ({channels_in_words(channels)}), but data set {self.name} has "
                f"dtype {self.facts.dtype} ({channels_in_words(self.facts.channels)}). Use images of the "
                "same kind."
            )

    def _require_single_objects(self, new: TileIndex) -> None:
        """Their masks outline them. A small one may fill its image, and so have no invalid pixel."""
        facts, is_masked = new.version.facts, new.codes["masked"].to_numpy()
        has_fields = self.are_far_larger(*_sides(new)[~is_masked].T).any()
        if facts.rule.tile or has_fields or not (facts.masks or is_masked.any()):
            raise InputError(
                f"Data set {self.name} has objects, and {new.version.name} has "
                f"{'tiles' if facts.rule.tile else 'whole images'}, so their features are not comparable. "
                "Ingest its images with `regions=`, or with `masks=` if each shows one object."
            )

    def _is_cut_like(self, new: TileIndex) -> bool:
        """Whole images are as good as tiles where they have the tiles' size."""
        if tile := self.facts.rule.tile:
            return bool((_sides(new) == tile).all())
        new_tile = new.version.facts.rule.tile
        return not new_tile or self.sides[0] <= new_tile <= self.sides[1]


def _sides(index: TileIndex) -> np.ndarray:
    return index.codes[["height", "width"]].to_numpy()


def _resolutions(index: TileIndex, pieces: np.ndarray | slice = _ALL) -> Sequence[str]:
    """Some pieces may have fewer than their data set. Those that state none have ""."""
    facts = index.version.facts
    if not facts.resolutions or facts.rule.mpp:
        return facts.resolutions or [""]
    return index.distinct("resolution", pieces)
