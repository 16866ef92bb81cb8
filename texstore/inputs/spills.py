"""Collections with a record for each file, which move to a temporary file once they are large."""

import heapq
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, islice, repeat
from typing import Any, Generic, TypeVar

import numpy as np

from texstore.shelf import Bins, Shelf

Item = TypeVar("Item")

MOST_HELD = 25_000  # records that one collection keeps in memory
_BLOCK = 200  # records that are read back together
_POSITION = 2**32 - 1  # the bits of an index's entry that hold it

NONE, SEVERAL = -1, -2
"""In place of a position."""


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


class Column:
    """Texts that are read in order, as often as needed. Many columns may share one shelf."""

    def __init__(self, texts: Iterable[str] = (), shelf: Shelf | None = None) -> None:
        self._shelf, self._count = shelf or Shelf(), 0
        self._blocks: list[int] = []
        for block in chunks(texts, MOST_HELD):
            self.extend(block)

    def extend(self, block: list[str]) -> None:
        self._blocks += self._shelf.extend([block])
        self._count += len(block)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._shelf.__getitem__, self._blocks))


class Sorted(Generic[Item]):
    """Records, added in any order and read in order, as often as needed. `make` turns each into an item."""

    def __init__(self, make: Callable[[Any], Item] | None = None) -> None:
        self._make, self._spilt = make, 0
        self._held: list[Any] = []
        self._runs: list[tuple[Shelf, range]] = []

    def add(self, record: Any) -> None:
        self._held.append(record)
        if len(self._held) >= MOST_HELD:
            shelf = self._runs[0][0] if self._runs else Shelf()
            self._runs.append((shelf, shelf.extend(chunks(sorted(self._held), _BLOCK))))
            self._spilt, self._held = self._spilt + len(self._held), []

    def __len__(self) -> int:
        return self._spilt + len(self._held)

    def __iter__(self) -> Iterator[Item]:
        def read(shelf: Shelf, blocks: range) -> Iterator[Any]:
            for block in blocks:
                yield from shelf[block]

        self._held.sort()
        records = heapq.merge(self._held, *(read(*run) for run in self._runs)) if self._runs else self._held
        return map(self._make, records) if self._make else iter(records)


class Numbered(Sequence[Item]):
    """Named tuples by their position. Beyond the first, each takes 8 bytes of memory."""

    def __init__(self, items: Iterable[Any], make: Callable[[Any], Item]) -> None:
        rest = iter(items)
        self._held: list[Item] = list(islice(rest, MOST_HELD))
        self._make, self._count, self._shelf = make, len(self._held), Shelf()
        for chunk in chunks(map(tuple, rest), MOST_HELD):
            self._count += len(self._shelf.extend(chunk))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: Any) -> Any:
        number = range(self._count)[number]
        held = len(self._held)
        return self._held[number] if number < held else self._make(self._shelf[number - held])


class Index(Generic[Item]):
    """Finds items by one key at a time. Of each it keeps 8 bytes: half a hash, and the item's position."""

    def __init__(self, items: Sequence[Item], keys_of: Callable[[Item], Iterable[str]]) -> None:
        self._items, self._keys_of = items, keys_of
        entries = (hash(key) & ~_POSITION | at for at, item in enumerate(items) for key in keys_of(item))
        self._entries = array("q", entries)
        np.asarray(self._entries).sort()

    def find(self, key: str) -> Iterator[tuple[int, Item]]:
        """The items with this key, in order, each after its position."""
        at, last = bisect_left(self._entries, wanted := hash(key) & ~_POSITION), NONE
        while at < len(self._entries) and (position := self._entries[at] - wanted) <= _POSITION:
            # Two keys of one item may have the same half of a hash.
            if position != last and key in self._keys_of(item := self._items[position]):
                yield position, item
            at, last = at + 1, position


class Lookup:
    """Finds the positions of many keys at once. Keys of one hash meet in one bin, so only a bin is held."""

    def __init__(self, keys: Iterable[str], count: int) -> None:
        self._bins = min(count // MOST_HELD + 1, Bins.MOST)
        self._keys, _ = self._dealt(keys)

    def find(self, wanted: Iterable[str]) -> np.ndarray:
        """For each of these, its position among the keys, `NONE` or `SEVERAL`."""
        asked, count = self._dealt(wanted)
        found = np.empty(count, np.int32)
        for number in range(self._bins):
            known: dict[str, int] = {}
            for positions, keys in self._keys.shares(number):
                for position, key in zip(positions.tolist(), keys.tolist(), strict=True):
                    known[key] = SEVERAL if key in known else position
            for positions, keys in asked.shares(number):
                found[positions] = [*map(known.get, keys.tolist(), repeat(NONE))]
        return found

    def _dealt(self, keys: Iterable[str]) -> tuple[Bins, int]:
        return dealt(keys, lambda _, some: np.fromiter(map(hash, some), np.int64, len(some)) % self._bins)


def dealt(texts: Iterable[str], bins_of: Callable[[np.ndarray, list[str]], np.ndarray]) -> tuple[Bins, int]:
    """The texts in bins, each after its position, and their count. `bins_of` is given both likewise."""
    bins, count = Bins(), 0
    for some in chunks(texts, MOST_HELD):
        positions = np.arange(count, count := count + len(some))
        bins.add(bins_of(positions, some), positions, np.array(some, object))
    return bins, count


def chosen(texts: Iterable[str], is_chosen: np.ndarray) -> Iterator[str]:
    return compress(texts, is_chosen.data) if is_chosen.any() else iter(())
