"""Selections: versions that have only those tiles whose coordinates meet some conditions."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from texstore.errors import UsageError
from texstore.storage import results
from texstore.storage.documents import Json, digest_of
from texstore.storage.facts import Facts
from texstore.storage.log import Version
from texstore.storage.pieces import is_blank
from texstore.storage.totals import usage_of
from texstore.views.codes import CodedSpan, Codes, coded, image_names, joined, keeping
from texstore.views.conditions import AXES, Condition, sift
from texstore.views.grids import Places, at_places
from texstore.views.spans import Spans


@dataclass(frozen=True)
class Selection(Version):
    """It stands in for a version wherever one is read: `facts`, `segments` and `tiles` are of its tiles."""

    conditions: tuple[Condition, ...] = ()

    @cached_property
    def whole(self) -> Version:
        return Version(self.objects, self.name, self.number, self.entry)

    @property
    def is_cropped(self) -> bool:
        """Whether it may have only some tiles of a piece."""
        return any(condition.coordinate in AXES for condition in self.conditions)

    @cached_property
    def spans(self) -> Spans:
        """Those of the whole version."""
        return Spans(self.whole)

    @cached_property
    def codes(self) -> Codes:
        return joined(
            sift(self.spans, self.conditions, partial(_coded_at, self.whole.facts.rule.stride or 0))
        )

    @cached_property
    def facts(self) -> Facts:
        pieces = self.codes.pieces
        return replace(
            self.whole.facts,
            images=int(pieces["image"].max()) + 1,
            classes=len(set(pieces["label"].cat.categories) - {""}),
            smallest=int(min(pieces["height"].min(), pieces["width"].min())),
        )

    @cached_property
    def segments(self) -> dict[str, tuple[int, int]]:
        return usage_of(self.codes.pieces)

    @cached_property
    def tiles(self) -> int:
        return int(self.codes.pieces["count"].to_numpy().sum(dtype=np.int64))

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def select(version: Version, conditions: Iterable[Condition]) -> Version:
    """Those tiles of a version, or of a selection, that meet all the conditions. There must be some."""
    earlier = version.conditions if isinstance(version, Selection) else ()
    if not (every := (*earlier, *conditions)):
        return version
    selection = Selection(version.objects, version.name, version.number, version.entry, every)
    if not selection.tiles:
        raise UsageError(f"The selection is empty: no tile of data set {version.name} has {selection}.")
    return selection


def whole(version: Version) -> Version:
    return version.whole if isinstance(version, Selection) else version


def identity(version: Version) -> str:
    """Versions and selections with one identity have the same tiles and labels in the same order."""
    own = results.identity(version)
    return digest_of([own, version.conditions]) if isinstance(version, Selection) else own


def selection_attrs(version: Version) -> Json:
    """What features and results record of a selection: its words, and the conditions that make it again."""
    if not isinstance(version, Selection):
        return {}
    return {"selection": str(version), "conditions": json.dumps([c._asdict() for c in version.conditions])}


def as_recorded(version: Version, attrs: Json) -> Version:
    """The tiles of a whole version that something with these attributes is of."""
    return select(whole(version), (Condition(**each) for each in json.loads(attrs.get("conditions", "[]"))))


def indexed(version: Version) -> tuple[Spans, Codes]:
    """The table of a version or a selection, and the codes of its pieces that have tiles."""
    if isinstance(version, Selection):
        return version.spans, version.codes
    spans = Spans(version)
    return spans, joined(spans.reduce(coded))


def images_without_tiles(version: Version) -> list[str]:
    """The names of those in a version or a selection of which the rule kept no tile."""
    conditions = version.conditions if isinstance(version, Selection) else ()
    spans = version.spans if isinstance(version, Selection) else Spans(version)
    if not (names := set[str]().union(*sift(spans, conditions, _with_empty_pieces))):
        return []
    return sorted(names.difference(*spans.reduce(partial(_with_tiles_among, names))))


def _with_empty_pieces(pieces: pd.DataFrame, _: Places) -> set[str]:
    return set(image_names(pieces[pieces["count"] == 0]).tolist())


def _with_tiles_among(names: set[str], pieces: pd.DataFrame) -> set[str]:
    return names.intersection(image_names(pieces[pieces["count"] > 0]).tolist())


def selected_pieces(version: Version) -> pd.DataFrame:
    """The pieces of a version or a selection, in order and with all their columns, less dropped files.

    A piece of which only some tiles are selected becomes several, which share its `order`. The `content` of
    an image's pieces still adds up to that of the whole image, so that its copies are known.
    """
    conditions = version.conditions if isinstance(version, Selection) else ()
    spans = Spans(whole(version), without=(), at_once=True)
    pieces = sift(spans, conditions, partial(at_places, spans.version.facts.rule.stride or 0))[0]
    return keeping(pieces, ~is_blank(pieces).to_numpy())


def _coded_at(stride: int, pieces: pd.DataFrame, places: Places) -> CodedSpan:
    return coded(at_places(stride, pieces, places), pieces if places else None)
