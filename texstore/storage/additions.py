"""Added features: each call of `add_features` is one immutable group, with a row for each of its tiles.

They cannot be computed again, so they are tied to no segment. A row is found by its tile's *key*, which
stays the same through drops, unions and compaction.
"""

import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import chain

import numpy as np

from texstore.errors import DamageError, StoreError
from texstore.storage import chunks, groups, root
from texstore.storage.chunks import Variable
from texstore.storage.documents import Json, digest, digest_of, provenance
from texstore.storage.groups import Group
from texstore.storage.objects import Objects

ADDED = "added"

# A block of a data set may need only a few rows of a chunk, so chunks are smaller than those of segments.
CHUNK_BYTES = 2 << 20

_FOLDER = re.compile(r"(\w+)-[0-9a-f]{8}")


@dataclass(frozen=True)
class Lineage:
    """What tells whether two additions were made alike. It needs no store, so a model can keep it."""

    key: str  # of its group, which starts with its name and then the time
    recipe: str
    who: str
    agreeing: Sequence[str]  # the recipes of earlier additions
    differing: Sequence[str]

    def agrees_with(self, other: "Lineage") -> bool:
        """Whether they are known to have the same values, up to rounding, for the tiles that both have."""
        return any(one.recipe in (two.recipe, *two.agreeing) for one, two in ((self, other), (other, self)))

    def differs_from(self, other: "Lineage") -> bool:
        """Whether they are known to give other values to some tile, of whichever data set."""
        is_known = self.recipe in other.differing or other.recipe in self.differing
        return is_known and not self.agrees_with(other)


@dataclass(frozen=True, eq=False)
class Addition:
    """One published group of added features."""

    group: Group = field(repr=False)

    @property
    def attrs(self) -> Json:
        return self.group.attrs

    @cached_property
    def recipe(self) -> str:
        """Additions that share it have the same values for the same tiles."""
        return digest_of(self.attrs["recipe"])

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.group.read("feature"))

    @cached_property
    def blank(self) -> np.ndarray | None:
        """Whether each row is all NaN, which says that its tile has no features. None if no row is."""
        return self.group.read("blank") if "blank" in self.group.arrays else None

    def is_like(self, other: "Addition") -> bool:
        """Whether their rows can stand in one table."""
        return (self.attrs["kind"], self.feature_names) == (other.attrs["kind"], other.feature_names)

    @cached_property
    def lineage(self) -> Lineage:
        known = (tuple(self.attrs[name]) for name in ("agrees_with", "differs_from"))
        return Lineage(self.group.key, self.recipe, self.attrs["who"], *known)


def blank_rows(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.isnan(values).all(axis=1))


def _folder(name: str) -> str:
    """The digest keeps `cnn` and `CNN` apart on a disk that cannot."""
    return f"{ADDED}/{name}-{digest(name.encode())[:8]}"


def name_in(key: str) -> str:
    """The name of the features that a group holds, even if it cannot be read."""
    return key.split("/")[1].rpartition("-")[0]


def group_keys(objects: Objects, name: str | None = None) -> list[str]:
    """Of the additions of one name, or of all names. Each name's oldest is first."""
    if name is None:
        folders = [f"{ADDED}/{folder}" for folder in objects.children(ADDED) if _FOLDER.fullmatch(folder)]
    else:
        folders = [_folder(name)]
    listed = objects.each(partial(groups.published, objects), folders)
    return [f"{folder}/{group}" for folder, names in zip(folders, listed, strict=True) for group in names]


def additions(objects: Objects, name: str | None = None) -> list[Addition]:
    opened = objects.each(partial(groups.open_unless_removed, objects), group_keys(objects, name))
    return [Addition(group) for group in opened if group]


class Draft:
    """An addition that is being written, a few rows at a time. No reader sees it before `publish`."""

    def __init__(self, objects: Objects, name: str, shape: tuple[int, int]) -> None:
        self._objects, self._name = objects, name
        self.key = f"{_folder(name)}/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:6]}"
        blank = Variable(("tile", "feature"), np.broadcast_to(np.float32(0), shape))
        self._array = chunks.metadata(blank, CHUNK_BYTES)
        self._spans, self._written = chunks.chunk_rows(self._array), dict[str, str]()
        self._waiting = np.empty((0, shape[1]), np.float32)
        self._blank: list[np.ndarray] = []

    def append(self, values: np.ndarray) -> None:
        """Take the next float32 rows, and write the chunks that they complete."""
        self._blank.append(blank_rows(values))
        values = np.concatenate([self._waiting, values]) if len(self._waiting) else values
        first, step = len(self._written), len(self._spans[0])
        is_last = first * step + len(values) == self._spans[-1].stop
        starts = range(0, len(values) if is_last else len(values) - step + 1, step)

        def write(start: int) -> tuple[str, str]:
            name = f"values/{chunks.chunk_name(self._array, first + start // step)}"
            data = chunks.encode_chunk(self._array, values[start : start + step])
            self._objects.create(f"{self.key}/{name}", data, checksum := chunks.checksum(data))
            return name, checksum.hex()

        self._written.update(self._objects.each(write, starts))
        self._waiting = values[len(starts) * step :].copy()

    def publish(self, keys: np.ndarray, names: Collection[str], attrs: Json) -> None:
        variables = {
            "key": Variable(("tile",), keys),
            "feature": Variable(("feature",), np.array(names, object)),
        }
        if (blank := np.concatenate(self._blank)).any():
            variables["blank"] = Variable(("tile",), blank)
        attrs = {"spec": self._name, "coordinates": "key", **provenance(), **attrs}
        self._require_whole()
        groups.publish(
            self._objects, self.key, variables, attrs, written=({"values": self._array}, self._written)
        )
        self._require_whole()

    def _require_whole(self) -> None:
        found = {file.key.removeprefix(f"{self.key}/") for file in self._objects.walk(self.key)}
        if self._written.keys() - found:
            raise StoreError(
                f"This job was suspended or cut off for minutes, and `gc` freed what it had written to "
                f"{self._objects.location}. Nothing was added. Run it again."
            )


@contextmanager
def drafting(objects: Objects, name: str, shape: tuple[int, int]) -> Iterator[Draft]:
    """A draft that leaves nothing behind unless it is published."""
    draft = Draft(objects, name, shape)
    with root.writing(objects), groups.drafted(objects, draft.key):
        yield draft


def salvage(objects: Objects, key: str) -> str:
    """Put the sound rows of a damaged addition in its place. Returns a sentence on what is lost."""
    name, again = name_in(key), "They cannot be computed: add them again."
    try:
        group = Group.open(objects, key)
        keys, names = group.read("key"), group.read("feature")
    except DamageError:
        with root.leased(objects):
            groups.remove(objects, key)
        return f"The added features {name} that it held are lost. {again}"
    sound = [span for span in chunks.chunk_rows(group.arrays["values"]) if _is_sound(group, span)]
    kept = keys[np.fromiter(chain(*sound), np.int64)]
    with root.leased(objects):
        if sound:
            with drafting(objects, name, (len(kept), len(names))) as draft:
                for span in sound:
                    draft.append(group.read("values", span))
                draft.publish(kept, names, group.attrs)
        groups.remove(objects, key)
    return (
        f"The added features {name} of data set {group.attrs['dataset']} are lost for "
        f"{len(keys) - len(kept):,} of {len(keys):,} tiles. " + again * (len(kept) < len(keys))
    ).strip()


def _is_sound(group: Group, span: range) -> bool:
    try:
        group.read("values", span)
    except DamageError:
        return False
    return True
