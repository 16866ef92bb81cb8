"""Freeing space: the debris of killed jobs at any time, and unreferenced data when the store is idle."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from texstore.errors import StoreError, UsageError
from texstore.storage import features, groups, log, root, segments, staging
from texstore.storage.objects import SCRATCH, Objects, Stat


@dataclass
class Collection:
    """What was freed, or in a dry run would be."""

    files: int
    bytes: int
    dry_run: bool


class _Garbage(NamedTuple):
    files: list[Stat]
    remove: Callable[[], None]


def collect(objects: Objects, grace_hours: float, unreferenced: bool, dry_run: bool) -> Collection:
    if not grace_hours >= 0:
        raise UsageError(f"--grace must be 0 or more hours, not {grace_hours!r}.")
    root.require_store(objects)
    cutoff = time.time() - grace_hours * 3600
    # A damaged log stops everything here, since it may be all that refers to some pixels.
    versions = [log.newest(objects, name) for name in log.log_names(objects)]
    used = {segment for version in versions for segment in version.readable_segments()}
    garbage = list(_debris(objects, cutoff, used))
    if unreferenced:
        _require_idle(objects, cutoff)
        garbage += [*_dead_logs(versions), *_unreferenced(objects, used)]
    for item in () if dry_run else garbage:
        item.remove()
    sizes = {file.key: file.size for item in garbage for file in item.files}
    return Collection(len(sizes), sum(sizes.values()), dry_run)


def _plain(objects: Objects, files: Iterable[Stat]) -> Iterator[_Garbage]:
    return (_Garbage([file], partial(objects.delete, file.key)) for file in files)


def _debris(objects: Objects, cutoff: float, used: set[str]) -> Iterator[_Garbage]:
    for prefix in (SCRATCH, staging.STAGED):
        yield from _plain(objects, (file for file in objects.walk(prefix) if file.modified < cutoff))
    yield _Garbage([], partial(objects.prune, staging.STAGED))
    needed = set(map(segments.segment_key, used))
    for key, announced in groups.announcements(objects).items():
        finished = key in needed or groups.is_published(objects, key)
        files = [] if finished else list(objects.walk(key))
        if all(file.modified < cutoff for file in [*announced, *files]):
            if not finished:
                yield _Garbage(files, partial(groups.discard, objects, key, files))
            yield from _plain(objects, announced)


def _require_idle(objects: Objects, cutoff: float) -> None:
    for prefix in (SCRATCH, groups.PENDING):
        if any(file.modified >= cutoff and "/." not in file.key for file in objects.walk(prefix)):
            raise StoreError(
                f"A job is writing to {objects.location}, or was killed lately, and may need data that "
                "nothing refers to yet. When nobody is writing, run this again with --grace 0."
            )


def _dead_logs(versions: list[log.Version]) -> Iterator[_Garbage]:
    """What precedes a data set's removal, oldest first, so that a killed run leaves a sound log."""
    for version in versions:
        first = version.number - len(version.entries)  # its removal stays while later entries need it
        live = {log.entry_key(version.name, number) for number in range(first, version.number + 1)}
        live = live.union(version.tables) if version.entries else set()
        files = version.objects.walk(prefix := log.log_prefix(version.name))
        yield from _plain(version.objects, sorted(file for file in files if file.key not in live))
        yield _Garbage([], partial(version.objects.prune, prefix))


def _unreferenced(objects: Objects, used: set[str]) -> Iterator[_Garbage]:
    yield from _plain(objects, objects.walk(staging.STAGED))  # first, as they point to segments
    keys = [
        features.features_key(recipe, segment)
        for recipe in features.recipes(objects)
        for segment in features.cached_segments(objects, recipe) - used
    ]
    keys += map(segments.segment_key, set(groups.published(objects, segments.TILES)) - used)
    yield from (_Garbage(list(objects.walk(key)), partial(groups.remove, objects, key)) for key in keys)
    marks = objects.walk(segments.DAMAGED)
    yield from _plain(objects, (mark for mark in marks if mark.key.rpartition("/")[2] not in used))
