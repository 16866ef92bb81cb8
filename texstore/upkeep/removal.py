"""Removing data sets, old versions and cached features. Pixels stay until `gc`, or a full disk."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress

from texstore.descriptors import Descriptor, parse
from texstore.descriptors.specs import Term, terms
from texstore.errors import DamageError, StoreError, TexstoreWarning, UsageError, listing
from texstore.storage import additions, features, groups, log, results, root
from texstore.storage.additions import Addition
from texstore.storage.documents import named_under
from texstore.storage.leases import BusyError
from texstore.storage.log import Version
from texstore.storage.objects import FullError, Objects
from texstore.upkeep.garbage import collect_segments
from texstore.upkeep.inventory import inventory
from texstore.views import Names
from texstore.views.holdings import cached_holdings

_LITTLE_ROOM = 1 << 20
_RECIPE = re.compile("[0-9a-f]{32}")


def remove_dataset(objects: Objects, name: str) -> None:
    def remove(version: Version) -> Version | None:
        try:
            return version.remove()
        except FullError:
            if objects.children(root.RESERVE):
                raise
        # With no reserve, the only room to be had is that of what is being removed.
        for table in named_under(objects, log.tables_prefix(name)):
            objects.delete(table)
        return version.remove()

    with _freeing_if_full(objects, name):
        kept = results.result_names(objects, name)  # later ones may be of a new data set of this name
        log.edit(objects, name, remove)
        remove_groups(objects, [results.result_key(name, result) for result in kept])


def remove_versions(objects: Objects, name: str, before: int) -> Version:
    def forget(version: Version) -> Version | None:
        facts = replace(version.facts, oldest=version.at(before).number)
        return version if facts == version.facts else version.restate("remove versions", facts)

    with _freeing_if_full(objects, name):
        return log.edit(objects, name, forget)


@contextmanager
def _freeing_if_full(objects: Objects, name: str) -> Iterator[None]:
    """If a removal finds the disk full, the pixels that it leaves unused do not wait for `gc`."""
    root.require_store(objects)
    held = log.existing(objects, name).readable_segments()
    yield
    if objects.free_bytes() < _LITTLE_ROOM or not root.fill_reserve(objects):  # a quota shows only when hit
        with suppress(BusyError, DamageError, FullError):  # the removal stands, and `gc` will say why
            collect_segments(objects, held)


def remove_groups(objects: Objects, keys: list[str]) -> None:
    def remove() -> None:
        with root.leased(objects):
            for key in keys:
                groups.remove(objects, key)

    if keys:
        root.with_reserve(objects, remove)


def remove_features(version: Version, spec: str | Descriptor) -> int:
    """Drop all the features of a version's tiles that a spec may mean. Returns the bytes freed.

    `spec` may also be a recipe as `ls` lists it. No code is needed.
    """
    objects = version.objects
    cached = cached_holdings(version, features.coverage(objects))
    chosen = {each.key: each for each in cached if spec == each.key}
    added: dict[str, Addition] = {}
    for term in () if chosen else _terms(version, spec):
        chosen |= {each.key: each for each in cached if each.is_named_by(term)}
        added |= _added(version, term)
    if not chosen and not added:
        held = listing(sorted({row["spec"] for row in inventory([version])[0]["descriptors"]}), most=40)
        raise UsageError(
            f"Data set {version.name} has no cached features of {spec}. It has: {held or 'none'}."
        )
    keys = [features.features_key(key, segment) for key, each in chosen.items() for segment in each.segments]
    remove_groups(objects, [*keys, *added])
    _warn_of_sharers(version, {segment for each in chosen.values() for segment in each.segments})
    _warn_of_heirs(version, {each.attrs["spec"] for each in added.values()})
    shapes = [(each.tiles_of(version), each.length) for each in chosen.values()]
    shapes += [each.group.arrays["values"]["shape"] for each in added.values()]
    return sum(tiles * (length + 1) * 4 for tiles, length in shapes)


def _terms(version: Version, spec: str | Descriptor) -> list[Term]:
    """As it was written, and as its code spells it."""
    for row in inventory([version])[0]["descriptors"] if _RECIPE.fullmatch(str(spec)) else ():
        if row["recipe"] == spec:
            return [Term(row["spec"], tag=row["recipe"])]
    found: list[Term] = []
    with suppress(UsageError):
        found += terms(str(spec))
        found += [terms(part.spec)[0] for part in parse(spec)]
    return found


def _added(version: Version, term: Term) -> dict[str, Addition]:
    """The additions to remove, by their groups' keys. Those of another data set are its own to remove."""
    if term.values or term.keywords:
        return {}
    held = (names := Names(version)).added_as(term)
    named = [each.addition for holding in held for each in holding.found]
    if not term.tag:  # also those of tiles that it has lost since
        every = additions.additions(version.objects, term.name)
        named = [each for each in every if each.attrs["dataset"] == version.name] or named
    owners = {each.attrs["dataset"] for each in named}
    others = [name for name in sorted(owners - {version.name}) if log.newest(version.objects, name).exists]
    if not (own := [each for each in named if each.attrs["dataset"] not in others]) and others:
        raise UsageError(
            f"The features {term} were added to data set {listing(others)}, and cannot be computed again. "
            f"{version.name} only shares them: remove them there."
        )
    chosen = {each.group.key: each for each in own}
    hit = [holding for holding in held if any(each.addition.group.key in chosen for each in holding.found)]
    if not term.tag and len(hit) == 1 and hit[0].caveat:
        hit = names.singles(term.name)
    if len(hit) > 1:
        raise UsageError(
            f"{names.several(term.name, hit)}\nThey cannot be computed again, so say which to remove, as in "
            f"{hit[-1].tagged(hit)}."
        )
    return chosen


def _warn_of_sharers(version: Version, segments: set[str]) -> None:
    """Features are cached by segment, so all who use one lose them, for all its tiles."""
    objects = version.objects

    def shares(name: str) -> bool:
        with suppress(StoreError):  # another data set's damage is not this one's
            return name != version.name and not segments.isdisjoint(log.newest(objects, name).segments)
        return False

    names = log.log_names(objects) if segments else []
    if sharers := [*compress(names, objects.each(shares, names))]:
        warnings.warn(
            f"Data set {listing(sharers)} shares stored tiles with {version.name}, and has lost these "
            "features too, also for the tiles that are stored beside them. Extract them again there.",
            TexstoreWarning,
            stacklevel=4,
        )


def _warn_of_heirs(version: Version, removed: set[str]) -> None:
    """A name whose own additions are gone means what other data sets were given for the same tiles."""
    for name in sorted(removed):
        held = Names(version).added(name)
        for holding in held:
            if version.name not in holding.added_to:
                warnings.warn(holding.note(version.name, holding.tagged(held)), TexstoreWarning, stacklevel=4)
