"""What specs mean for a data set: the code of that name, or else the features that the store has under it."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from texstore.descriptors import Custom, Descriptor, StandIn
from texstore.descriptors.registry import has_code, known_names
from texstore.descriptors.specs import Term, configured, require_different, terms
from texstore.errors import TexstoreError, TexstoreWarning, UsageError, counted, listing, suggest
from texstore.storage import additions, features
from texstore.storage.additions import Lineage
from texstore.storage.documents import Json, provenance
from texstore.storage.features import Recipe, Recipes
from texstore.storage.log import Version
from texstore.views.added import Found, TileKeys
from texstore.views.holdings import (
    Holding,
    added_holdings,
    cached_holdings,
    contradict,
    doubt,
    joined,
    lineages,
)
from texstore.views.selection import whole

ADDED = "Its features were made elsewhere, and added to the store."
_TAGGED = "A tag means stored features alone: leave it out to use the code that is here."
_NOT_HERE = "The store has only its features: import the module that defines it."


@dataclass(frozen=True)
class StoredRecipe(Recipe):
    """A recipe as the store states it, with a stand-in for its descriptor."""

    stored: Json = field(default_factory=dict)
    tagged: str = ""  # a spec that names it and no other
    found: Sequence[Found] = field(default=(), compare=False)  # its tiles' rows, if it was added
    lineages: Sequence[Lineage] = ()  # of the additions that have those rows
    note: str = ""  # for results, if the features are not simply the data set's own

    def definition(self) -> Json:
        return self.stored


class Names:
    """The meanings of specs at one moment. It asks the store nothing about the built-in descriptors.

    A name means in a selection what it means in the whole data set.
    """

    def __init__(self, version: Version, keys: TileKeys | None = None) -> None:
        self._version, self._whole, self._keys = version, whole(version), keys or TileKeys(version)
        self._added_by_name: dict[str, list[Holding]] = {}
        self._found_by_name: dict[str, list[Found]] = {}

    def recipes(self, specs: Iterable[str | Descriptor]) -> Recipes:
        """The recipes of each spec's parts. The store has those without code for every tile."""
        recipes = features.by_spec(specs, self._parts)
        self._warn_of_namesakes(recipes)
        return recipes

    def counterpart(self, recipe: Recipe) -> Recipe:
        """What gives this data set the features that a recipe gave another, so that they can be compared."""
        if not isinstance(recipe, StoredRecipe):
            return Recipe.of(recipe.descriptor, recipe.value_range, recipe.is_rgb)
        theirs, dataset = recipe.descriptor, self._version.name
        assert isinstance(theirs, StandIn)
        if not recipe.lineages:
            same = [each for each in self._cached if each.key == recipe.key]
        else:
            same = self.added_as(terms(theirs.spec)[0]) or self.added(theirs.name)
        if not same:
            advice = "Add them to it too." if recipe.lineages else f"{theirs.why_not} {_ask_author(dataset)}"
            raise UsageError(f"Data set {dataset} has no features of {recipe.tagged}. {advice}")
        if len(same) > 1:
            raise UsageError(f"{self.several(theirs.name, same)}\nRemove those that are not meant.")
        ours = self._stored(same[0], theirs.spec, theirs.why_not)
        if (ours.descriptor.kind, ours.descriptor.feature_names()) != (theirs.kind, theirs.feature_names()):
            raise UsageError(
                f"The features {theirs.name} of data set {dataset} differ from the other's in their number, "
                f"names or kind: {ours.descriptor.length():,} of kind {ours.descriptor.kind} against "
                f"{theirs.length():,} of kind {theirs.kind}. Add them alike to both."
            )
        if recipe.lineages and ours.key != recipe.key:
            self._require_made_alike(recipe, same[0], ours.tagged)
        return ours

    def _require_made_alike(self, theirs: StoredRecipe, ours: Holding, tagged: str) -> None:
        pair = f"{theirs.tagged} with {tagged} of data set {self._version.name}"
        shared = [
            each for each in self._found(ours.name) if each.addition.recipe == theirs.lineages[-1].recipe
        ]
        reason = doubt(theirs.lineages, lineages(ours.found))
        if any(contradict(each, ours.found[-1]) for each in shared):  # racing additions record no difference
            reason = "differ for the same tiles"
        if reason or ours.caveat:
            why = f"they {reason}" if reason else f"the latter {ours.caveat}"
            raise UsageError(
                f"Cannot compare {pair}: {why}. If they were made alike, add both under a new name."
            )
        if theirs.descriptor.spec != ours.spec:
            warnings.warn(
                f"This compares {pair}. The name may stand for more than one set of values, so make sure "
                "that these two were made alike.",
                TexstoreWarning,
                stacklevel=4,
            )

    def holdings(self, name: str) -> list[Holding]:
        """What the data set has under a name, with any parameters."""
        return [*(each for each in self._cached if each.name == name), *self.added(name)]

    def added(self, name: str) -> list[Holding]:
        if name not in self._added_by_name:
            self._added_by_name[name] = added_holdings(self._whole.name, self._found(name))
        return self._added_by_name[name]

    def singles(self, name: str) -> list[Holding]:
        """Each addition of a name that has some of the data set's tiles, whoever it was added to."""
        return [joined([[each]]) for each in self._found(name)]

    def added_as(self, term: Term) -> list[Holding]:
        """A tag also reaches additions that the bare name does not."""
        held = [*(self.singles(term.name) if term.tag else ()), *self.added(term.name)]
        return [each for each in {each.key: each for each in held}.values() if each.is_named_by(term)]

    def named_by(self, term: Term) -> list[Holding]:
        """All that a term may mean, without code."""
        held = [*(each for each in self._cached if each.is_named_by(term)), *self.added_as(term)]
        return [each for each in held if term.tag or not each.caveat]

    def _warn_of_namesakes(self, recipes: Recipes) -> None:
        """Say so where the caller's code is not that of a teammate's features of the same spec.

        The caller's own earlier edits are no news, and other descriptors mean the same to everyone.
        """
        for recipe in features.distinct(recipes):
            own, me = recipe.descriptor, provenance()["who"]
            if not (isinstance(own, Custom) or own.has_weights):
                continue
            with suppress(TexstoreError):  # damage elsewhere is no reason to stop
                held = [each for each in self.holdings(own.name) if each.spec == own.spec]
                others = [each for each in held if each.key != recipe.key and (each.found or not each.caveat)]
                if theirs := [each for each in others if each.found or each.group.attrs["who"] != me]:
                    warnings.warn(
                        f"{own.spec} means the code that is here. Data set {self._version.name} has other "
                        f"features of that name, which their tag selects:\n{self._lines(theirs, held)}",
                        TexstoreWarning,
                        stacklevel=5,
                    )

    @cached_property
    def _cached(self) -> list[Holding]:
        return cached_holdings(self._whole, features.coverage(self._whole.objects))

    def _found(self, name: str) -> list[Found]:
        if name not in self._found_by_name:
            self._found_by_name[name] = self._keys.whole.find(additions.additions(self._whole.objects, name))
        return self._found_by_name[name]

    def _parts(self, spec: str | Descriptor) -> list[Recipe]:
        if isinstance(spec, Descriptor):
            return [self._of_code(spec)]
        parts = [self._meaning(term) for term in terms(spec)]
        require_different(spec, [part.descriptor for part in parts])
        return parts

    def _of_code(self, code: Descriptor) -> Recipe:
        return Recipe.of(code, self._version.facts.value_range, self._version.facts.is_rgb)

    def _meaning(self, term: Term) -> Recipe:
        if term.tag or not has_code(term.name):
            return self._only(term, _TAGGED if term.tag and has_code(term.name) else _NOT_HERE)
        recipe = self._of_code(configured(term))
        if (code := recipe.descriptor).has_weights:
            try:
                code.identity()
            except TexstoreError as error:  # torch or the weights are out of reach
                if not self.holdings(code.name):
                    raise
                return self._only(terms(code.spec)[0], f"{str(error).rstrip('.')}.")
        return recipe

    def _only(self, term: Term, why_not: str) -> StoredRecipe:
        if not (held := self.named_by(term)):
            is_out_of_reach = has_code(term.name) and not term.tag
            raise UsageError(f"{why_not} " * is_out_of_reach + self._unknown(term))
        if len(held) > 1:
            example = held[-1].tagged(held)
            raise UsageError(f"{self.several(str(term), held)}\nSay which is meant, as in {example}.")
        (holding,) = held
        spelling = f"{holding.spec}@{term.tag}" if term.tag else holding.spec
        return self._stored(holding, spelling, ADDED if holding.found else why_not)

    def _stored(self, holding: Holding, spelling: str, why_not: str) -> StoredRecipe:
        version, selected = self._version, holding.within(self._keys)
        missing = version.tiles - selected.tiles_of(version)
        advice = "Add them for these too." if holding.found else f"{why_not} {_ask_author(version.name)}"
        if missing:
            raise UsageError(
                f"The features {spelling} are missing for {missing:,} of {counted(version.tiles, 'tile')} "
                f"of data set {version.name}. {advice} A selection of tiles that have them works as it is."
            )
        attrs, revision = holding.group.attrs, holding.definition["descriptor"]["revision"]
        names = tuple(holding.group.read("feature"))
        stand_in = StandIn(
            name=holding.name,
            kind=attrs["kind"],
            revision=revision,
            spelling=spelling,
            names=names,
            why_not=why_not,
        )
        tagged = holding.tagged(self.holdings(holding.name))
        note = holding.note(version.name, tagged)
        return StoredRecipe(
            stand_in,
            None,
            stored=holding.definition,
            tagged=tagged,
            found=selected.found,
            lineages=lineages(selected.found),
            note=note,
        )

    def _unknown(self, term: Term) -> str:
        dataset = self._version.name
        if held := self.holdings(term.name):
            needs_tag = any(each.is_named_by(term) for each in held)
            wanted = f"that {term} names without a tag" if needs_tag else f"of {term}"
            return f"Data set {dataset} has no features {wanted}. It has:\n{self._lines(held, held)}"
        if elsewhere := {
            each.attrs["dataset"] for each in additions.additions(self._whole.objects, term.name)
        }:
            return (
                f"No tile of data set {dataset} has the features {term.name}, which were added to "
                f"{listing(sorted(elsewhere))}. Add them for its tiles too."
            )
        if term.tag:
            return f"Data set {dataset} has no features of {term}."
        added = map(additions.name_in, additions.group_keys(self._whole.objects))
        known = dict.fromkeys([*known_names(), *(each.name for each in self._cached), *added])
        return (
            f"There is no descriptor {term.name!r}, and data set {dataset} has no features of that name. "
            f"{suggest(term.name, known)}"
        )

    def several(self, name: str, held: Sequence[Holding]) -> str:
        return (
            f"Data set {self._version.name} has {len(held)} different sets of features named {name}:\n"
            f"{self._lines(held, held)}"
        )

    def _lines(self, listed: Sequence[Holding], held: Sequence[Holding]) -> str:
        def line(holding: Holding) -> str:
            return (
                f"  {holding.tagged(held)}: {holding.origin} at {holding.group.attrs['when']}, for "
                f"{holding.filled_tiles_of(self._whole):,} of {counted(self._whole.tiles, 'tile')}"
            ) + f". It {holding.caveat}, so only its tag names it." * bool(holding.caveat)

        return "\n".join(map(line, sorted(listed, key=lambda holding: holding.group.attrs["when"])))


def _ask_author(dataset: str) -> str:
    return f"Or have someone who can compute them extract them for {dataset}."


def exact_spec(parts: Sequence[Recipe]) -> str:
    """A spec that goes on meaning these features when others take their name."""
    return "+".join(part.tagged if isinstance(part, StoredRecipe) else part.descriptor.spec for part in parts)


def require_code(recipes: Recipes, job: str) -> None:
    for recipe in features.distinct(recipes):
        if isinstance(recipe.descriptor, StandIn):
            recipe.descriptor.refuse(job)
