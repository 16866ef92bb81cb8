"""Conditions on coordinates, and which pieces of a span meet them."""

import fnmatch
import glob
import os
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from texstore.errors import UsageError, listing, suggest
from texstore.storage.pieces import (
    LABEL_PREFIX,
    REGION_COLUMNS,
    among,
    has_regions,
    is_dropped,
    is_outlined,
    label_columns,
)
from texstore.views.codes import group_names, image_names
from texstore.views.grids import Places
from texstore.views.spans import Spans

Result = TypeVar("Result")

AXES = ("y", "x")
_SIDES = ("height", "width")
_MOST_CHOICES = 40  # that an error lists


class Condition(NamedTuple):
    """A coordinate is one of some `values`, or else a number within `bounds`: a start, a stop and a step."""

    coordinate: str
    values: Sequence[str | float] = ()
    bounds: Sequence[float | None] | None = None

    @classmethod
    def of(cls, coordinate: str, wanted: Any) -> "Condition":
        if isinstance(wanted, range):
            rising = wanted if wanted.step > 0 else wanted[::-1]
            return cls(coordinate, bounds=[rising.start, rising.stop, rising.step])
        if isinstance(wanted, slice):
            bounds = [wanted.start, wanted.stop, wanted.step]
            if not all(end is None or isinstance(end, Real) for end in bounds) or (wanted.step or 1) < 0:
                raise UsageError(f"A slice of {coordinate} takes rising numbers, and not {wanted}.")
            return cls(coordinate, bounds=[np.asarray(end).item() for end in bounds])
        wanted = np.asarray(wanted).tolist() if hasattr(wanted, "__array__") else wanted
        is_one = isinstance(wanted, str | bytes) or not isinstance(wanted, Iterable)
        values = [_plain(coordinate, value) for value in ([wanted] if is_one else wanted)]
        return cls(coordinate, sorted(set(values), key=str))

    def __str__(self) -> str:
        if self.bounds is None:
            return f"{self.coordinate}={listing(self.values, most=8)}"
        start, stop, step = ("" if end is None else end for end in self.bounds)
        return f"{self.coordinate}={start}:{stop}" + f":{step}" * (step not in ("", 1))


def _plain(coordinate: str, value: Any) -> str | float:
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, str | bool | os.PathLike):
        return str(value)
    if value is None or isinstance(value, int | float):
        return "" if value is None or pd.isna(value) else value
    raise UsageError(f"Select {coordinate} by a text, a number, a list, a range or a slice, not {value!r}.")


class _Sieve(NamedTuple):
    conditions: Sequence[Condition]
    stride: int
    names: frozenset[str] = frozenset()  # wanted sources that look like globs, and that an image has


class _Sighting(NamedTuple):
    """What one span has of that which was asked for. Only all the spans together can show a mistake."""

    coordinates: list[str]
    found: list[np.ndarray]  # for each condition: which of its values, or for bounds whether any number
    names: frozenset[str]  # as in `_Sieve`
    is_empty: bool


def sift(
    spans: Spans, conditions: Sequence[Condition], finish: Callable[[pd.DataFrame, Places], Result]
) -> list[Result]:
    """What `finish` makes, in each span, of the pieces that meet the conditions and the places that do."""
    if any(each.coordinate == "source" and each.bounds is not None for each in conditions):
        raise UsageError("Select source by names or globs, such as 2026/*, and not by a range.")
    sieve = _Sieve(conditions, spans.version.facts.rule.stride or 0)
    sifted = spans.reduce(partial(_sifted, sieve, finish))
    if len(names := {sighting.names for _, sighting in sifted}) > 1:  # a span took a name for a glob
        sifted = spans.reduce(partial(_sifted, sieve._replace(names=frozenset().union(*names)), finish))
    _require_found(spans, sieve, [sighting for _, sighting in sifted])
    return [result for result, _ in sifted]


def _sifted(
    sieve: _Sieve, finish: Callable[[pd.DataFrame, Places], Result], table: pd.DataFrame
) -> tuple[Result, _Sighting]:
    table = _without_dropped(table)
    chosen, places, found, names = np.ones(len(table), bool), [], [], sieve.names
    for condition in sieve.conditions:
        if condition.coordinate == "source":
            met, seen, names = _sources_meeting(table, condition, names)
            chosen &= met
        else:
            codes, distinct = _values(table, condition.coordinate, sieve.stride).factorize()
            met, seen = _meeting(distinct, condition)
            if condition.coordinate in AXES:
                places.append((condition.coordinate, distinct.to_numpy()[met]))
            else:
                chosen &= met[codes]
        found.append(seen)
    own = [column.removeprefix(LABEL_PREFIX) for column in label_columns(table)]
    own += [*REGION_COLUMNS] * has_regions(table)
    return finish(_chosen(table, chosen), places), _Sighting(own, found, names, table.empty)


def _chosen(table: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    """Others stay as blank pieces where they may have some of the `content` of a chosen piece's image."""
    may_share = is_outlined(table) or table["source"].duplicated(keep=False).to_numpy()
    if (blank := ~chosen & may_share & (table["content"].to_numpy() != 0)).any():
        table = table.assign(**{name: table[name].mask(blank, 0) for name in ("columns", "count")})
    return table[chosen | blank].reset_index(drop=True)


def _without_dropped(table: pd.DataFrame) -> pd.DataFrame:
    return table[~dropped] if (dropped := is_dropped(table)).any() else table


def _values(table: pd.DataFrame, coordinate: str, stride: int) -> pd.Series:
    """A coordinate of each piece; but for `source`, `y` and `x`, all that can be asked for."""
    if coordinate == "source":
        return pd.concat([table["source"], image_names(table)]).drop_duplicates()
    if coordinate in AXES:
        grids = table[["top", "rows"] if coordinate == "y" else ["left", "columns"]].drop_duplicates()
        lines = (corner + stride * np.arange(count) for corner, count in grids.to_numpy())
        return pd.Series(np.unique(np.concatenate([np.empty(0, int), *lines])))
    if coordinate == "group":
        return group_names(table)
    if has_regions(table) and coordinate in REGION_COLUMNS:
        return table[REGION_COLUMNS[coordinate]]
    column = coordinate if coordinate in _SIDES else f"{LABEL_PREFIX}{coordinate}"
    return table[column] if column in table else pd.Series("", table.index, "str")


def _sources_meeting(
    table: pd.DataFrame, condition: Condition, names: frozenset[str]
) -> tuple[np.ndarray, np.ndarray, frozenset[str]]:
    """A file stands for all its pages. A name is a glob only if no image has that very name."""
    known, wanted = _values(table, "source", 0), pd.Series(condition.values, dtype="str")
    found = among(wanted, known).copy()
    matches = wanted[found].tolist()
    names |= {name for name in matches if glob.has_magic(name)}
    for at, pattern in enumerate(wanted.tolist()):
        if glob.has_magic(pattern) and pattern not in names:
            matches += (own := fnmatch.filter(known.tolist(), pattern))
            found[at] = bool(own)
    return among(table["source"], matches) | among(image_names(table), matches), found, names


def _meeting(distinct: pd.Index, condition: Condition) -> tuple[np.ndarray, np.ndarray]:
    """Which of a coordinate's distinct values meet a condition, and what of the condition they have.

    A text matches that very text. A number matches each value that is the same number, however it is spelt.
    """
    if condition.bounds is not None:
        floats = np.asarray(pd.to_numeric(distinct, errors="coerce"), float)
        return _within(floats, *condition.bounds), np.array([not np.isnan(floats).all()])
    is_text = distinct.dtype.kind not in "iu"
    wanted = [each if is_text and isinstance(each, str) else _number(each) for each in condition.values]
    texts = {each for each in wanted if isinstance(each, str)}
    numbers = {each for each in wanted if isinstance(each, Decimal)}
    met = among(pd.Series(distinct), texts).copy() if texts else np.zeros(len(distinct), bool)
    seen: set[object] = set(distinct[met].tolist())
    for at, number in enumerate(map(_number, distinct.tolist() if numbers else ())):
        if number in numbers:
            met[at] = True
            seen.add(number)
    return met, np.array([each in seen for each in wanted], bool)


def _number(value: object) -> Decimal | None:
    """Exact, since floats would take long serial numbers for one another."""
    try:
        number = Decimal(text := str(value))
    except InvalidOperation:
        return None
    return None if number.is_nan() or "_" in text else number


def _within(numbers: np.ndarray, start: float | None, stop: float | None, step: float | None) -> np.ndarray:
    met = (numbers >= (-np.inf if start is None else start)) & (numbers < (np.inf if stop is None else stop))
    return np.asarray(met & ((numbers - (start or 0)) % step == 0) if step else met)


def _require_found(spans: Spans, sieve: _Sieve, sightings: list[_Sighting]) -> None:
    own = dict.fromkeys(chain.from_iterable(sighting.coordinates for sighting in sightings))
    known, dataset = ["source", *own, *AXES, *_SIDES], spans.version.name
    for number, condition in enumerate(sieve.conditions):
        if (name := condition.coordinate) not in known:
            raise UsageError(f"Data set {dataset} has no coordinate {name}. {suggest(name, known)}")
        found = np.any([sighting.found[number] for sighting in sightings], axis=0)
        if found.all() or (condition.bounds is not None and all(each.is_empty for each in sightings)):
            continue
        value = "" if condition.bounds is not None else condition.values[found.argmin()]
        offers = spans.reduce(partial(_offers, name, sieve.stride, value))
        choices = list(dict.fromkeys(chain.from_iterable(offers)))
        if condition.bounds is not None:
            examples = ", ".join(choices[:5])
            raise UsageError(f"A range selects numbers, and {name} of data set {dataset} has {examples}.")
        if name == "source":
            raise UsageError(f"No source of data set {dataset} matches {value}. {_advice(value, choices)}")
        raise UsageError(f"No tile of data set {dataset} has the {name} {value!r}. {_advice(value, choices)}")


def _offers(coordinate: str, stride: int, value: str | float, table: pd.DataFrame) -> list[Any]:
    """The values of a span that an error may name in place of a wrong one."""
    distinct = _values(_without_dropped(table), coordinate, stride).unique().tolist()
    return [*distinct[: _MOST_CHOICES + 1], *_nearest(value, distinct)]


def _nearest(value: str | float, choices: list[Any]) -> list[Any]:
    if not choices or isinstance(choices[0], str):
        return get_close_matches(str(value).lower(), choices)
    number = float(_number(value) or 0)
    return sorted(sorted(choices, key=lambda choice: (abs(choice - number), choice))[:3])


def _advice(value: str | float, choices: list[Any]) -> str:
    nearest = _nearest(value, choices)
    if nearest and not isinstance(nearest[0], str):
        return f"The nearest are {listing(nearest)}."
    if nearest or len(choices) <= _MOST_CHOICES:
        return suggest(str(value), choices)
    return f"It has {listing(choices[:5])} and many more."
