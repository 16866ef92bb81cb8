"""Removing data sets, old versions and cached features. Pixels stay until `gc` frees them."""

from contextlib import suppress
from dataclasses import replace

from texstore.descriptors import Descriptor, parse
from texstore.errors import UsageError, listing
from texstore.storage import features, groups, log, results, root
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.upkeep.inventory import inventory


def remove_dataset(objects: Objects, name: str) -> None:
    log.edit(objects, name, lambda version: version.append("remove", None))
    for result in results.result_names(objects, name):
        groups.remove(objects, results.result_key(name, result))


def remove_versions(objects: Objects, name: str, before: int) -> Version:
    def forget(version: Version) -> Version | None:
        return version.append("remove versions", replace(version.facts, oldest=version.at(before).number))

    return log.edit(objects, name, forget)


def remove_features(version: Version, spec: str | Descriptor) -> int:
    """Drop a descriptor's features of a version's tiles, at every revision. Returns the bytes freed.

    `spec` may also be a recipe as `ls` lists it, or the name of a descriptor that is not installed here.
    """
    names = {spec}
    with suppress(UsageError):
        names |= {part.spec for part in parse(spec)}
    cached = inventory([version])[0]["descriptors"]
    chosen = [row for row in cached if names & {row["spec"], row["recipe"]}]
    if not chosen:
        held = listing(sorted({row["spec"] for row in cached}), most=40) or "none"
        raise UsageError(f"Data set {version.name} has no cached features of {spec}. It has: {held}.")
    with root.writing(version.objects):
        for row in chosen:
            for segment in features.cached_segments(version.objects, row["recipe"]) & version.segments.keys():
                groups.remove(version.objects, features.features_key(row["recipe"], segment))
    return sum(row["bytes"] for row in chosen)
