"""The features that a store holds for a data set, cached or added, as their groups describe them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product, starmap

import numpy as np

from texstore.descriptors.ranges import ValueRange, in_floats, range_in_words
from texstore.descriptors.specs import SHORTEST_TAG, Term
from texstore.errors import DamageError, listing
from texstore.storage import features, groups
from texstore.storage.additions import Lineage
from texstore.storage.documents import Json, digest_of
from texstore.storage.facts import Facts
from texstore.storage.groups import Group
from texstore.storage.log import Version
from texstore.views.added import Found, TileKeys

_TRIES = 3  # groups of a recipe, of which any says what all hold
_MOST_CREDITS = 32  # groups that are opened to find who made a recipe's features


@dataclass(frozen=True, eq=False)
class Holding:
    """One recipe's features of some of a data set's tiles."""

    definition: Json
    group: Group  # one that describes them
    segments: Sequence[str] = ()  # of the data set that have them, if they are cached
    found: Sequence[Found] = ()  # where they are, oldest first, if they were added
    caveat: str = ""  # why only its tag names it, in words that follow the tag

    @property
    def key(self) -> str:
        return digest_of(self.definition)

    @property
    def name(self) -> str:
        return str(self.definition["descriptor"]["name"])

    @property
    def spec(self) -> str:
        return str(self.group.attrs["spec"])

    @property
    def length(self) -> int:
        return int(self.group.arrays["values"]["shape"][1])

    @property
    def added_to(self) -> list[str]:
        """The names of the data sets that they were added to."""
        return sorted({each.addition.attrs["dataset"] for each in self.found})

    @property
    def who(self) -> str:
        """Who made them. Of many cached segments, it asks some from the first to the last."""
        if self.found:
            return ", ".join(sorted(_makers(lineages(self.found))))
        objects = self.group.objects

        def makers(segment: str) -> list[str]:
            with suppress(DamageError):  # reading its features would say so
                return features.makers(features.open_features(objects, self.key, segment))
            return []

        asked = np.linspace(0, len(self.segments) - 1, min(len(self.segments), _MOST_CREDITS), dtype=int)
        named = objects.each(makers, [self.segments[at] for at in asked])
        return ", ".join(sorted(set(features.makers(self.group)).union(*named)))

    @property
    def origin(self) -> str:
        if not self.found:
            return f"computed by {self.who}"
        pairs = {(each.addition.attrs["dataset"], each.addition.attrs["who"]) for each in self.found}
        return f"added {listing(f'to {dataset} by {who}' for dataset, who in sorted(pairs))}"

    def note(self, dataset: str, tagged: str) -> str:
        """What its users must be told, if it is not simply the data set's own."""
        if self.caveat:
            return f"Only its tag names {tagged}, which {self.caveat}."
        if self.found and self.added_to != [dataset]:
            verb = "joins" if len(self.added_to) > 1 else "borrows"
            return f"For data set {dataset}, {tagged} {verb} the values that were {self.origin}."
        return ""

    def is_named_by(self, term: Term) -> bool:
        parameters = self.definition["descriptor"]["parameters"]
        return self.name == term.name and self.key.startswith(term.tag) and term.fits(self.spec, parameters)

    def within(self, keys: TileKeys) -> "Holding":
        """With `found` for the tiles of a selection. Who added them, and to what, is for the whole to say."""
        return replace(self, found=keys.selected(self.found)) if self.found else self

    def tiles_of(self, version: Version) -> int:
        """How many tiles it has of the data set, or of the selection that it is `within`."""
        if self.found:
            return _tiles_in(self.found, version)
        return sum(version.segments.get(segment, (0, 0))[0] for segment in self.segments)

    def filled_tiles_of(self, version: Version) -> int:
        """As `tiles_of`, less the tiles that were only given blank rows."""
        return (
            _tiles_in([each.filled for each in self.found], version) if self.found else self.tiles_of(version)
        )

    def tagged(self, others: Collection["Holding"] = ()) -> str:
        """Its spec, with enough of its key to tell it from the others."""
        keys, length = {other.key for other in others} - {self.key}, SHORTEST_TAG
        while any(key.startswith(self.key[:length]) for key in keys):
            length += 1
        return f"{self.spec}@{self.key[:length]}"


def cached_holdings(version: Version, coverage: Mapping[str, Collection[str]]) -> list[Holding]:
    """It opens one group of each recipe that has some of the version's segments."""

    def holding(recipe: str) -> Holding | None:
        covered = [segment for segment in version.segments if segment in coverage[recipe]]
        if not (group := _any_group(version, recipe, covered)):
            return None
        caveat = _misfit(group.attrs, version.facts)
        return Holding(group.attrs["recipe"], group, segments=covered, caveat=caveat)

    used = [recipe for recipe, has in coverage.items() if not version.segments.keys().isdisjoint(has)]
    return list(filter(None, version.objects.each(holding, used)))


def _misfit(attrs: Json, facts: Facts) -> str:
    """How a group's recipe differs from the one that its code has for a data set with these facts."""
    ends, is_rgb = attrs["recipe"]["value_range"], "rgb" in attrs["recipe"]
    differences = []
    if attrs.get("needs_range", bool(ends)) and in_floats(ends) != facts.value_range:
        differences.append(f"with {_worded(ends)}, while the data set has {_worded(facts.value_range)}")
    if attrs.get("sees_colour", is_rgb) and is_rgb != facts.is_rgb:
        made, own = ("colour", "grey") if is_rgb else ("grey", "colour")
        differences.append(f"in {made}, while the data set is in {own}")
    return f"was made {', and '.join(differences)}" if differences else ""


def _worded(ends: ValueRange | None) -> str:
    return f"the value range {range_in_words(ends, 10)}" if ends else "no value range"


def _any_group(version: Version, recipe: str, segments: Sequence[str]) -> Group | None:
    damage = None
    for segment in segments[: -_TRIES - 1 : -1]:
        try:
            if group := groups.open_unless_removed(version.objects, features.features_key(recipe, segment)):
                return group
        except DamageError as error:
            damage = error
    if damage:
        raise damage
    return None


def added_holdings(dataset: str, found: Sequence[Found]) -> list[Holding]:
    """What the names of added features stand for in a data set.

    Features that were added to the data set itself hide those that it shares with others. Additions of one
    name are joined if none contradicts another, as those of the halves of a union are. If there is
    doubt that they were made alike, only a tag names them together.
    """
    named = defaultdict(list)
    for each in found:
        named[each.addition.attrs["spec"]].append(each)
    holdings = []
    for alike in named.values():
        families = _families([each for each in alike if each.addition.attrs["dataset"] == dataset] or alike)
        if any(contradict(one[-1], other[-1]) for one, other in combinations(families, 2)):
            holdings += [joined([family]) for family in families]
        else:
            reason = next(filter(None, starmap(doubt, combinations(map(lineages, families), 2))), "")
            holdings.append(replace(joined(families), caveat=reason and f"joins values that {reason}"))
    return holdings


def _families(found: Sequence[Found]) -> list[list[Found]]:
    """Each addition, after the earlier ones that it only repeats. The newest is last."""
    families: list[list[Found]] = []
    for each in reversed(found):
        for family in families:
            if _repeats(family[-1], each):
                family.insert(0, each)
                break
        else:
            families.append([each])
    return families[::-1]


def _repeats(later: Found, earlier: Found) -> bool:
    return later.addition.lineage.agrees_with(earlier.addition.lineage) and bool(
        later.has(earlier.tiles).all() and later.filled.has(earlier.filled.tiles).all()
    )


def _tiles_in(found: Sequence[Found], version: Version) -> int:
    is_held = np.zeros(version.tiles, bool)
    for each in found:
        is_held[each.tiles] = True
    return int(np.count_nonzero(is_held))


def lineages(found: Sequence[Found]) -> tuple[Lineage, ...]:
    return tuple(each.addition.lineage for each in found)


def contradict(one: Found, other: Found) -> bool:
    ours, theirs = lineages([one, other])
    if not one.addition.is_like(other.addition) or ours.differs_from(theirs):
        return True
    if one.tiles[-1] < other.tiles[0] or other.tiles[-1] < one.tiles[0] or ours.agrees_with(theirs):
        return False
    return bool(one.filled.has(other.filled.tiles).any())


def doubt(ours: Sequence[Lineage], theirs: Sequence[Lineage]) -> str:
    """What speaks against two lots of additions being made alike, in words that follow "they"."""
    if any(one.differs_from(other) for one, other in product(ours, theirs)):
        return "differ for the same tiles"
    if any(one.agrees_with(other) for one, other in product(ours, theirs)):
        return ""
    if _makers(ours).isdisjoint(_makers(theirs)):
        return f"were added by different people ({listing(sorted(_makers([*ours, *theirs])))})"
    if _predate_change(ours, theirs) or _predate_change(theirs, ours):
        return "were added before and after their name was given other values"
    return ""


def _makers(added: Sequence[Lineage]) -> set[str]:
    return {each.who for each in added}


def _predate_change(ours: Sequence[Lineage], theirs: Sequence[Lineage]) -> bool:
    """Whether theirs brought other values under the name after ours were added, and ours never did."""
    our_changes, their_changes = ([each.key for each in lot if each.differing] for lot in (ours, theirs))
    newest = max(each.key for each in ours)
    return not our_changes and any(key > newest for key in their_changes)


def joined(families: Sequence[Sequence[Found]]) -> Holding:
    """Several additions as one recipe. One that was repeated since has no say in its key."""
    heads = [family[-1] for family in families]
    newest = heads[-1].addition
    definition = newest.attrs["recipe"]
    if len(heads) > 1:
        definition = definition | {"added": sorted(head.addition.recipe for head in heads)}
    repeated = [each for family in families for each in family[:-1]]
    return Holding(definition, newest.group, found=[*repeated, *heads])
