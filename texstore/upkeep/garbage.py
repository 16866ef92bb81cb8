"""Freeing space: the debris of killed jobs, and data that nothing refers to.

What a job could come to use is deleted only under the lease of `gc`, which no job shares.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from texstore.errors import DamageError, UsageError
from texstore.storage import additions, features, groups, leases, log, receipts, results, root, segments
from texstore.storage.leases import BusyError, Lease
from texstore.storage.objects import SCRATCH, Objects, Stat
from texstore.views import TileKeys

_GROUPS_AT_ONCE = 128


@dataclass
class Collection:
    """What was freed, or in a dry run would be."""

    files: int
    bytes: int
    dry_run: bool
    busy: bool = False
    """Others were at work, so unfinished groups, which they may complete, were left."""


class _Garbage(NamedTuple):
    files: list[Stat]
    remove: Callable[[Lease], None]


_Stages = Iterator[Iterable[_Garbage]]
"""One stage is removed after another, and the items of each in any order or at once."""


class _Use(NamedTuple):
    """What must stay."""

    versions: list[log.Version]
    keys: set[str]
    """Of segments, and of the files of logs."""

    def has(self, segment: str) -> bool:
        return segments.segment_key(segment) in self.keys


def collect(objects: Objects, grace_hours: float, unreferenced: bool, dry_run: bool) -> Collection:
    if not grace_hours >= 0:
        raise UsageError(f"`grace=` must be 0 or more hours, not {grace_hours!r}.")
    root.require_store(objects)
    cutoff = time.time() - grace_hours * 3600 if grace_hours else math.inf

    def garbage(use: _Use) -> _Stages:
        yield _unfinished(objects, cutoff, use)
        if unreferenced:
            _require_no_job_without_lease(objects, cutoff)
            yield from _receipts(objects)
            yield from _dead_logs(objects, use)
            yield _unused_groups(objects, use)

    freed, busy = {file.key: file.size for file in _sweep(objects, cutoff, dry_run)}, False
    try:
        if dry_run:
            if leases.running(objects, revoke=False):
                raise leases.busy(objects)
            items = chain.from_iterable(garbage(_use(objects, dry_run)))
            freed |= {file.key: file.size for item in items for file in item.files}
        else:
            root.with_reserve(objects, partial(_remove, objects, garbage, freed))
            root.fill_reserve(objects)
    except BusyError:
        if unreferenced:
            raise
        busy = True
    return Collection(len(freed), sum(freed.values()), dry_run, busy)


def collect_segments(objects: Objects, names: set[str]) -> None:
    """Free those of these segments that nothing uses, and their features."""

    def garbage(use: _Use) -> _Stages:
        _require_no_job_without_lease(objects, time.time() - 24 * 3600)
        yield from _receipts(objects)
        yield _segments(objects, lambda segment: segment in names and not use.has(segment))

    root.with_reserve(objects, partial(_remove, objects, garbage, {}))
    root.fill_reserve(objects)


def _remove(objects: Objects, garbage: Callable[[_Use], _Stages], freed: dict[str, int]) -> None:
    """Also notes in `freed` the size of each file that it has deleted."""

    def planned(item: _Garbage) -> _Garbage:
        lease.give_way()
        return item

    def remove(item: _Garbage) -> None:
        lease.give_way()
        item.remove(lease)
        freed.update({file.key: file.size for file in item.files})

    with leases.alone(objects) as lease:
        stages = [list(map(planned, stage)) for stage in garbage(_use(objects, dry_run=False))]
        lease.require_held()  # or the plan may hold a job's files
        for stage in stages:
            objects.each(remove, stage)


def _use(objects: Objects, dry_run: bool) -> _Use:
    keys = leases.pinned(objects, tidy=not dry_run)
    # A damaged log stops everything here, since it may be all that refers to some pixels.
    versions = objects.each(partial(log.newest, objects), log.log_names(objects))
    return _Use(versions, keys.union(*objects.each(_needed_by, versions)))


def _needed_by(version: log.Version) -> set[str]:
    objects, history = version.objects, version.history()
    keys = log.files_of(history).union(map(segments.segment_key, log.segments_of(history)))
    # A kept result finds the sources of its tiles in the table of the version that it scored.
    for number in results.scored_versions(objects, version.name) if version.exists else ():
        if number < version.facts.oldest:
            with suppress(DamageError):  # it was freed before the result was kept
                keys |= log.files_of([log.logged(objects, version.name, number)])
    return keys


def _sweep(objects: Objects, cutoff: float, dry_run: bool) -> list[Stat]:
    """Delete drafts and receipts from before any running job began. No version can depend on them."""
    files = [file for prefix in (SCRATCH, receipts.STAGED) for file in objects.walk(prefix)]
    cutoff = min([cutoff, *(lease.modified for lease in leases.running(objects, revoke=not dry_run))])
    files = [file for file in files if file.modified < cutoff and not leases.is_note(file.key)]
    if not dry_run:
        objects.each(objects.delete, (file.key for file in files))
        objects.prune(receipts.STAGED)
    return files


def _require_no_job_without_lease(objects: Objects, cutoff: float) -> None:
    """An older texstore shows only a probe while it writes."""
    if any(f"{SCRATCH}/probe-" in file.key and file.modified >= cutoff for file in objects.walk(SCRATCH)):
        raise BusyError(
            f"A job of an older texstore is writing to {objects.location}, or was killed lately. When it has "
            "ended, run this again with `grace=0`."
        )


def _disposable(files: Iterable[Stat]) -> Iterator[_Garbage]:
    """Files that no later job will need, so that it does no harm if a deletion comes late."""

    def remove(key: str, lease: Lease) -> None:
        lease.objects.delete(key)

    return (_Garbage([file], partial(remove, file.key)) for file in files)


def _reusable(files: Iterable[Stat]) -> Iterator[_Garbage]:
    """Files that a later job may find in place and rely on."""

    def remove(key: str, lease: Lease) -> None:
        with lease.objects.holding(key) as read:
            lease.require_held()
            if read:
                lease.objects.delete(key)
                if not lease.is_held():
                    lease.objects.create(key, read())
                    lease.require_held()

    return (_Garbage([file], partial(remove, file.key)) for file in files)


def _folders(prefix: str) -> _Garbage:
    return _Garbage([], lambda lease: lease.objects.prune(prefix))


def _groups(objects: Objects, keys: Iterable[str]) -> Iterator[_Garbage]:
    keys = list(keys)
    for start in range(0, len(keys), _GROUPS_AT_ONCE):
        listed = objects.each(lambda key: (key, [*objects.walk(key)]), keys[start : start + _GROUPS_AT_ONCE])
        yield from (_Garbage(files, partial(groups.collect, key=key, files=files)) for key, files in listed)


def _unfinished(objects: Objects, cutoff: float, use: _Use) -> Iterator[_Garbage]:
    def discard(key: str, files: list[Stat] | None, announced: list[Stat], lease: Lease) -> None:
        if files is not None:
            lease.require_held()
            groups.discard(objects, key, files)
        for announcement in announced:  # last, or the debris would pass for damage
            objects.delete(announcement.key)

    def debris(key: str) -> list[Stat] | None:
        return None if key in use.keys or groups.is_published(objects, key) else list(objects.walk(key))

    pending = groups.announcements(objects)
    for (key, announced), files in zip(pending.items(), objects.each(debris, pending), strict=True):
        if all(file.modified < cutoff for file in [*announced, *(files or ())]):
            yield _Garbage([*announced, *(files or ())], partial(discard, key, files, announced))


def _receipts(objects: Objects) -> _Stages:
    """They go before the segments that they point to."""
    yield _disposable(objects.walk(receipts.STAGED))
    yield [_folders(receipts.STAGED)]


def _dead_logs(objects: Objects, use: _Use) -> _Stages:
    """The entries of removed versions, and then unused tables.

    The last entry always stays, so that a version's number is never given twice.
    """

    def unused(version: log.Version) -> tuple[list[Stat], list[Stat]]:
        kept_from = log.entry_key(version.name, min(version.facts.oldest, version.number))
        files = [file for file in objects.walk(log.log_prefix(version.name)) if file.key not in use.keys]
        tables = [file for file in files if file.key.startswith(log.tables_prefix(version.name))]
        return [file for file in files if file.key < kept_from], tables

    found = objects.each(unused, use.versions)
    yield _disposable(file for entries, _ in found for file in entries)
    yield _reusable(file for _, tables in found for file in tables)
    yield [_folders(log.log_prefix(version.name)) for version in use.versions]


def _unused_groups(objects: Objects, use: _Use) -> Iterator[_Garbage]:
    removed = {version.name for version in use.versions if not version.exists}
    for name in removed.intersection(results.result_datasets(objects)):  # as an evaluation ended after `rm`
        kept = results.result_names(objects, name)
        yield from _groups(objects, (results.result_key(name, result) for result in kept))
    yield from _segments(objects, lambda segment: not use.has(segment))
    yield from _groups(objects, _orphaned_additions(objects, use))


def _orphaned_additions(objects: Objects, use: _Use) -> list[str]:
    """Added features whose data set is removed, and none of whose tiles any readable version has."""
    live = {version.name: version for version in use.versions if version.exists}
    try:
        orphans = [each for each in additions.additions(objects) if each.attrs["dataset"] not in live]
        for version in chain(live.values(), (old for each in live.values() for old in each.history()[:-1])):
            if not orphans:
                break
            used = [each.addition for each in TileKeys(version).find(orphans)]
            orphans = [each for each in orphans if each not in used]
    except DamageError:  # they cannot be made again, so in doubt they stay
        return []
    return [each.group.key for each in orphans]


def _segments(objects: Objects, chosen: Callable[[str], bool]) -> Iterator[_Garbage]:
    """Some segments, with their features and marks of damage."""
    for recipe in features.recipes(objects):
        # Look-alike signatures are named after their segment, and then the images in it.
        cached = (
            name for name in features.cached_segments(objects, recipe) if chosen(name.partition("-")[0])
        )
        yield from _groups(objects, map(partial(features.features_key, recipe), cached))
    stored = filter(chosen, groups.published(objects, segments.TILES))
    yield from _groups(objects, map(segments.segment_key, stored))
    marks = objects.walk(segments.DAMAGED)
    yield from _reusable(mark for mark in marks if chosen(mark.key.rpartition("/")[2]))
