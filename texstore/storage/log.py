"""Data sets, as ordered logs. Writers race for the next number, and each entry is one version.

An entry names the layers of its version's table, and needs no other entry. One of format 1 states only a
change, so such a version is read from all the entries back to the data set's start.
"""

import json
import re
import unicodedata
import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress, islice

from texstore.errors import DamageError, StoreError, UnknownDatasetError, UsageError, suggest
from texstore.storage import groups, root
from texstore.storage.documents import BLANK_SEAL, Json, provenance, read_sealed, seal
from texstore.storage.facts import Facts
from texstore.storage.layers import Layer
from texstore.storage.objects import Objects
from texstore.storage.segments import condemn, is_rgb, segment_key
from texstore.storage.totals import summed_usage

DATASETS = "datasets"
_NAME = re.compile(r"(?!.*\.\.)\w([\w.+ -]{0,62}\w)?")
_ENTRY = re.compile(r"\d{8}\.json")


@dataclass(frozen=True)
class Version:
    """A data set as one entry of its log left it."""

    objects: Objects
    name: str
    number: int = 0
    entry: Json | None = field(default=None, repr=False)
    """None if the data set is removed, or not yet made."""

    @property
    def exists(self) -> bool:
        return self.entry is not None

    @cached_property
    def facts(self) -> Facts:
        return Facts.of(self.entry["facts"]) if self.entry else Facts(oldest=self.number + 1)

    @property
    def is_format_1(self) -> bool:
        return self.entry is not None and "layers" not in self.entry

    @cached_property
    def changes(self) -> list[Json]:
        """The entries that a version of format 1 is made of, oldest first."""
        earlier = (entry_key(self.name, number) for number in range(self.number - 1, 0, -1))
        entries = [self.entry or {}]
        for batch in iter(lambda: list(islice(earlier, 64)), []):
            for entry in self.objects.each(partial(_read_or_fault, self.objects), batch):
                if isinstance(entry, DamageError):
                    raise entry
                if entry["facts"] is None:
                    return entries[::-1]
                entries.append(entry)
        return entries[::-1]

    @cached_property
    def layers(self) -> list[Layer]:
        """Those of its table, oldest first."""
        read = partial(Layer.read, self.objects, tables_prefix(self.name))
        return self.objects.each(read, (self.entry or {}).get("layers", ()))

    @cached_property
    def segments(self) -> dict[str, tuple[int, int]]:
        """How many tiles and pixels the version uses of each of its segments."""
        if self.is_format_1:
            return summed_usage(entry["segments"] for entry in self.changes)
        return summed_usage(layer.totals.segments for layer in self.layers)

    @cached_property
    def tiles(self) -> int:
        if self.is_format_1:
            return sum(tiles for tiles, _ in self.segments.values())
        return int(self.entry["tiles"]) if self.entry else 0

    def pixel_bytes(self, segment: str) -> int:
        return self.facts.pixel_bytes * (3 if is_rgb(segment) else 1)

    @property
    def table_names(self) -> list[str]:
        """The files from which its table is read, or which name those. Each is named by its digest."""
        if not self.is_format_1:
            return list((self.entry or {}).get("layers", ()))
        last_whole = max((at for at, entry in enumerate(self.changes) if entry["whole"]), default=0)
        return [entry["table"] for entry in self.changes[last_whole:] if entry["table"]]

    @property
    def readable(self) -> range:
        """The numbers of this version and the earlier ones that have not been removed."""
        return range(self.facts.oldest, self.number + 1)

    def history(self) -> list["Version"]:
        """The readable versions, oldest first. It reads an entry for each."""
        earlier = self.objects.each(partial(logged, self.objects, self.name), self.readable[:-1])
        return [*earlier, self] if self.exists else []

    def readable_segments(self) -> set[str]:
        return segments_of(self.history())

    def at(self, number: int) -> "Version":
        if number not in self.readable:
            raise UsageError(
                f"Data set {self.name} has versions {self.facts.oldest} to {self.number}, and not {number}."
            )
        return self if number == self.number else logged(self.objects, self.name, number)

    def append(
        self,
        action: str,
        facts: Facts,
        layers: list[Layer],
        gained: Collection[str],
        written: Collection[str],
        author: str | None = None,
    ) -> "Version | None":
        """Publish the next version, or return None if someone else did first.

        `gained` are the segments that this version lacks, and `written` the new files of the table. Raises
        StoreError rather than publish a version whose pixels or table `gc` has freed, or might.
        """
        tiles = sum(tiles for layer in layers for tiles, _ in layer.totals.segments.values())
        body = {
            "requires": facts.features,
            "layers": [layer.name for layer in layers],
            "tiles": tiles,
            "gained": [*gained],
        }
        tables = [f"{tables_prefix(self.name)}/{name}" for name in written]
        return self._publish(action, facts, body, gained, tables, author)

    def restate(self, action: str, facts: Facts) -> "Version | None":
        """Publish a version with the same table and other facts. That takes next to no room on a disk."""
        if self.is_format_1:
            return self._publish(action, facts, {"table": None, "whole": False, "segments": {}})
        same = {key: (self.entry or {})[key] for key in ("requires", "layers", "tiles")}
        return self._publish(action, facts, same | {"gained": []})

    def remove(self) -> "Version | None":
        return self._publish("remove", None, {})

    def _publish(
        self,
        action: str,
        facts: Facts | None,
        body: Json,
        gained: Collection[str] = (),
        tables: Collection[str] = (),
        author: str | None = None,
    ) -> "Version | None":
        number, key = self.number + 1, entry_key(self.name, self.number + 1)
        entry = {"seal": BLANK_SEAL, "version": number, "action": action, **provenance(author)}
        # The token is how a writer whose reply was lost knows its own entry.
        entry |= {"token": uuid.uuid4().hex, "facts": facts and facts.stated, **body}
        objects, needed = self.objects, [*map(segment_key, gained), *tables]
        with root.leased(objects) as lease, lease.pinning(key, needed) as pin:
            # What is seen here stays true, if the lease has been held from before until after the pin.
            _, latest, gone = objects.together(
                pin, partial(newest, objects, self.name), partial(_missing, objects, gained, tables)
            )
            if not lease.is_held():
                raise StoreError(
                    f"This job was suspended or cut off for minutes, and `gc` may have freed what it had "
                    f"written to {objects.location}. Nothing was published. Run it again."
                )
            # `gc` frees old entries, so a number that is free need not be the next.
            if (latest.number, latest.entry) != (self.number, self.entry):
                return None
            self._refuse_missing(gone)
            if not objects.create(key, sealed := seal(key, entry)):
                return None
            if not lease.is_held() and _is_superseded(newest(objects, self.name), number):
                raise StoreError(
                    f"Data set {self.name}, or this version of it, was removed while this job was suspended."
                )
        return Version(objects, self.name, number, json.loads(sealed) if facts else None)

    def _refuse_missing(self, gone: dict[str, str | None]) -> None:
        for segment in filter(None, gone.values()):
            condemn(self.objects, segment)  # so that the next ingest trusts no receipt for it
        if gone:
            raise StoreError(
                f"{self.objects.name(next(iter(gone)))} was deleted before data set {self.name} could use "
                "it. Nothing was published. Run the job again."
            )


def _missing(objects: Objects, segments: Collection[str], tables: Collection[str]) -> dict[str, str | None]:
    """The keys of those that are gone, each with the name of its segment if it is one's manifest.

    They may have been found before the job took its lease, or through a dead job's receipt.
    """
    manifests = {f"{segment_key(segment)}/{groups.MANIFEST}": segment for segment in segments}
    keys = [*manifests, *tables]
    found = objects.each(objects.exists, keys)
    return {key: manifests.get(key) for key, is_there in zip(keys, found, strict=True) if not is_there}


def _is_superseded(latest: Version, number: int) -> bool:
    """Whether `gc` may have freed an entry of this number, so that creating one proved nothing."""
    return number < min(latest.number, latest.facts.oldest)


def log_prefix(name: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a data set. Use up to 64 letters, digits, spaces and . + - _, "
            "and start and end with a letter or digit."
        )
    return f"{DATASETS}/{name}"


def entry_key(name: str, number: int) -> str:
    return f"{log_prefix(name)}/{number:08d}.json"


def tables_prefix(name: str) -> str:
    return f"{log_prefix(name)}/tables"


def log_names(objects: Objects) -> list[str]:
    """Every name that has a log, even one that ends in its removal."""
    # Some disks list an accented letter as two characters.
    names = (n if _NAME.fullmatch(n) else unicodedata.normalize("NFC", n) for n in objects.children(DATASETS))
    return [name for name in names if _NAME.fullmatch(name)]


def entry_numbers(objects: Objects, name: str) -> list[int]:
    return [int(file[:8]) for file in objects.children(log_prefix(name)) if _ENTRY.fullmatch(file)]


def newest(objects: Objects, name: str) -> Version:
    while True:
        files = objects.children(log_prefix(name))
        last = next((int(file[:8]) for file in reversed(files) if _ENTRY.fullmatch(file)), 0)
        try:
            version = logged(objects, name, last) if last else Version(objects, name)
        except DamageError:
            _require_own_folder(objects, name)
            if last == max(entry_numbers(objects, name), default=0):  # or else it was removed meanwhile
                raise
        else:
            if files and not last:
                _require_own_folder(objects, name)
            return version


def _require_own_folder(objects: Objects, name: str) -> None:
    """Many disks take names that differ in case, or in how an accent is encoded, for the same."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFKD", text.upper().casefold())

    if name not in (names := log_names(objects)):
        for other in names:
            if folded(other) == folded(name):
                raise UsageError(
                    f"{objects.location} has or had a data set named {other}, and its disk cannot tell that "
                    f"from {name}: they differ only in case or Unicode form. Use {other}, or another name."
                )


def logged(objects: Objects, name: str, number: int) -> Version:
    """The version of this number, even a removed one, for as long as its entry is there."""
    entry = read_sealed(objects, key := entry_key(name, number))
    root.require_understood(objects, key, entry.get("requires", ()))
    return Version(objects, name, number, entry if entry["facts"] else None)


def is_readable(version: Version) -> bool:
    """False once the version, or its data set, has been removed."""
    latest = newest(version.objects, version.name)
    return version.number in latest.readable and latest.at(version.number).entry == version.entry


def files_of(versions: Sequence[Version]) -> set[str]:
    """The keys of all that these versions of one data set need of its log."""
    keys, layer_names = set[str](), set[str]()
    for version in sorted(versions, key=lambda version: -version.number):
        objects, name, prefix = version.objects, version.name, tables_prefix(version.name)
        if not version.is_format_1:
            keys.add(entry_key(name, version.number))
            layer_names.update(version.table_names)
        elif entry_key(name, version.number) not in keys:
            first = max(1, version.number - len(version.changes))  # the removal before them ends its entries
            keys.update(entry_key(name, number) for number in range(first, version.number + 1))
            keys.update(f"{prefix}/{entry['table']}" for entry in version.changes if entry["table"])
    layers = objects.each(partial(Layer.read, objects, prefix), layer_names) if versions else []
    return keys.union(f"{prefix}/{file}" for layer in layers for file in layer.files)


def segments_of(history: Sequence[Version]) -> set[str]:
    """The segments that any of these consecutive versions uses."""
    entries = [version.entry or {} for version in history[1:]]
    gains = (entry["gained" if "gained" in entry else "segments"] for entry in entries)
    return set(history[0].segments).union(*gains) if history else set()


def _read_or_fault(objects: Objects, key: str) -> Json | DamageError:
    """Entries are read ahead, and those before a removal may be gone."""
    try:
        return read_sealed(objects, key)
    except DamageError as error:
        return error


def edit(objects: Objects, name: str, append: Callable[[Version], Version | None]) -> Version:
    """Call `append` with the newest version of a data set until it wins the race for the next."""

    def race() -> Version:
        with root.leased(objects):
            while True:
                if published := append(existing(objects, name)):
                    return published

    root.require_store(objects)
    return root.with_reserve(objects, race)


def _is_live(objects: Objects, name: str) -> bool:
    with suppress(DamageError):
        last = max(entry_numbers(objects, name), default=0)
        return bool(last and read_sealed(objects, entry_key(name, last))["facts"])
    return True


def existing(objects: Objects, name: str) -> Version:
    version = newest(objects, name)
    if not version.exists:
        names = [other for other in log_names(objects) if other != name]
        others = list(compress(names, objects.each(partial(_is_live, objects), names)))
        advice = suggest(name, others) if others else "It has none yet: ingest some images first."
        raise UnknownDatasetError(f"{objects.location} has no data set named {name}. {advice}")
    return version
