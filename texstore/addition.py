"""`add_features`: checking values that were made elsewhere, and storing them under their tiles' keys."""

import keyword
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, get_args

import numpy as np
import pandas as pd
from blake3 import blake3

from texstore.descriptors.base import Kind
from texstore.descriptors.engine.mappings import numbered
from texstore.descriptors.registry import has_code
from texstore.errors import DamageError, InputError, StoreError, TexstoreWarning, UsageError, listing, suggest
from texstore.inputs.features.matrices import Matrix, open_matrix
from texstore.inputs.features.places import COORDINATES
from texstore.storage import additions, log, root
from texstore.storage.documents import Json, digest, digest_of
from texstore.storage.log import Version
from texstore.storage.pieces import whole_digests
from texstore.storage.table import read_pieces
from texstore.views import Names, TileIndex
from texstore.views.added import Found, TileKeys
from texstore.views.coordinates import tile_coordinates
from texstore.views.selection import whole

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")

# A few columns are measurements, each on its own scale, which unit length would mix up.
_SHORTEST_EMBEDDING = 32

# Another batch size or GPU moves a network's outputs by less than this share of the largest.
_ROUNDING = 1e-3


def add_features(
    keys: TileKeys, name: str, values: Any, names: Sequence[str] | None, kind: str | None
) -> str:
    """Publish all the values or none. Returns the spec that names exactly these."""
    version, coordinates = keys.version, tile_coordinates(index := keys.index)
    _check_name(name, [*coordinates])
    if kind not in (None, *get_args(Kind)):
        raise UsageError(f"`kind=` cannot be {kind!r}. {suggest(str(kind), get_args(Kind))}")
    if not len(index):
        raise UsageError(f"Data set {version.name} has no tiles to add features for.")
    with open_matrix(values, coordinates) as given:
        matrix = given.for_tiles(coordinates, f"data set {version.name}")
        _require_same_files(index, matrix)
        names = _feature_names(matrix, names)
        kind = kind or ("embedding" if len(names) >= _SHORTEST_EMBEDDING else "statistics")
        with root.writing(version.objects):
            if not log.is_readable(version):
                raise StoreError(f"This version of {version.name} has been removed since it was opened.")
            recipe = _write(keys, name, matrix, names, kind)
    return _announced(Names(version, keys), version.name, name, recipe)


def _check_name(name: str, coordinates: Sequence[str]) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name) or keyword.iskeyword(name):
        raise UsageError(
            f"{name!r} cannot name features. Use up to 64 ASCII letters, digits and underscores, start with "
            "a letter, and avoid Python's keywords."
        )
    if has_code(name):
        raise UsageError(f"{name} is the name of a descriptor. Add the features under another name.")
    if name in (*COORDINATES, *coordinates):
        raise UsageError(f"{name} is the name of a coordinate of tiles. Add the features under another name.")


def _require_same_files(index: TileIndex, matrix: Matrix) -> None:
    """An export says which version it is of. While the store has that, rewritten files can be told."""
    version, dataset, number = index.version, matrix.about.get("dataset"), matrix.about.get("version", 0)
    if (dataset, number) == (version.name, version.number) or "texstore" not in matrix.about:
        return
    if dataset not in log.log_names(version.objects):
        return
    if not (newest := log.newest(version.objects, str(dataset))).exists or number not in newest.readable:
        return
    then, now = _digests(newest.at(number)).align(_digests(whole(version)), join="inner")
    if len(changed := now.index[(then != now) & now.index.isin(index.pieces["source"])]):
        raise InputError(
            f"{matrix.title} are of version {number} of data set {dataset}, which had other content for "
            f"{listing(changed, 3)}. Make them again, or add them to a selection without these."
        )


def _digests(version: Version) -> "pd.Series[str]":
    files = read_pieces(version).drop_duplicates("source")
    return whole_digests(files).set_axis(files["source"].tolist())


def _feature_names(matrix: Matrix, given: Sequence[str] | None) -> list[str]:
    length, names = matrix.shape[1], matrix.names if given is None else given
    if names is None:
        return numbered("feature", length)
    texts = [names] if isinstance(names, str) else [str(name) for name in names]
    if not len(texts) == len(set(texts)) == length:
        raise UsageError(
            f"The {length:,} features need as many different names, and got {len(texts):,} of which "
            f"{len(set(texts)):,} differ. Give them as `feature_names=`."
        )
    return texts


def _write(keys: TileKeys, name: str, matrix: Matrix, names: list[str], kind: str) -> str:
    """Returns the key of the recipe. What the data set was given before is not stored again."""
    version, earlier = keys.version, _earlier(keys, name, names, kind)
    verdicts: list[set[bool]] = [set() for _ in earlier]
    is_copy = pd.Series(keys.of_content).duplicated(keep=False).to_numpy()
    hasher, of_copies = blake3(), list[str]()
    with additions.drafting(version.objects, name, matrix.shape) as draft:
        for tiles, values in matrix.batches():
            draft.append(values)
            hasher.update(values.reshape(-1).view(np.uint8).data)
            of_copies += [digest(row.tobytes()) for row in values[is_copy[tiles]]]
            for each, seen in zip(earlier, verdicts, strict=True):
                if False not in seen:
                    seen.update(_agreements(each, tiles, values, kind))
        judged = {each.addition.recipe: seen for each, seen in zip(earlier, verdicts, strict=True)}
        stored = _told_apart(keys, np.flatnonzero(is_copy), of_copies)
        content = digest_of([hasher.hexdigest(), digest(stored.astype("<u8").tobytes()), names, kind])
        descriptor = {"name": name, "revision": 1, "parameters": {}}
        definition = {"descriptor": descriptor, "value_range": None, "added": [content]}
        attrs: Json = {
            "kind": kind,
            "recipe": definition,
            "dataset": version.name,
            "agrees_with": sorted(recipe for recipe, seen in judged.items() if seen == {True}),
            "differs_from": sorted(recipe for recipe, seen in judged.items() if False in seen),
            "copies_differ": not np.array_equal(stored, keys.of_content),
        }
        sound = [each for each, seen in zip(earlier, verdicts, strict=True) if False not in seen]
        complete = [each.addition.attrs for each in sound if len(each.tiles) == version.tiles]
        if not any((own["recipe"], own["dataset"]) == (definition, version.name) for own in complete):
            draft.publish(stored, names, attrs)
    return digest_of(definition)


def _earlier(keys: TileKeys, name: str, names: list[str], kind: str) -> list[Found]:
    """The additions that may have the same values for some of these tiles."""
    added = additions.additions(keys.version.objects, name)
    return keys.find([one for one in added if (one.attrs["kind"], [*one.feature_names]) == (kind, names)])


def _agreements(earlier: Found, tiles: slice, values: np.ndarray, kind: str) -> set[bool]:
    """Whether the rows of these tiles agree. Blank rows say nothing, so there may be no answer."""
    near = earlier.between(tiles.start, tiles.stop).filled
    ours = values[near.tiles - tiles.start]
    if not (is_filled := ~additions.blank_rows(ours)).any():
        return set()
    with suppress(DamageError):
        ours, theirs = ours[is_filled], earlier.addition.group.read("values", near.rows[is_filled])
        # Each statistic has a scale of its own.
        scale = np.abs(ours) if kind == "statistics" else np.fmax.reduce(np.abs(ours), axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            is_near = np.abs(ours - theirs) <= _ROUNDING * scale
        return {bool((is_near | (np.isnan(ours) & np.isnan(theirs))).all())}
    return {False}


def _told_apart(keys: TileKeys, copies: np.ndarray, digests: list[str]) -> np.ndarray:
    """The tiles' keys. Copies of a file that were given different values are known by their sources too."""
    stored = keys.of_content.copy()
    variants = pd.Series(digests, dtype="str").groupby(stored[copies]).transform("nunique")
    if len(differing := copies[variants.to_numpy() > 1]):
        stored[differing] = keys.with_sources(differing)
        if len(np.unique(stored[differing])) < len(differing):
            raise InputError("One tile is in the data set twice, and was given two different rows of values.")
    return stored


def _announced(names: Names, dataset: str, name: str, recipe: str) -> str:
    held = names.added(name)
    own = next((each for each in names.singles(name) if each.key == recipe), None)
    if own is None:
        raise StoreError(f"Someone removed the features {name} as soon as they were added.")
    if len(held) > 1:
        warnings.warn(
            f"{names.several(name, held)}\nSay which is meant by its tag, or remove the others.",
            TexstoreWarning,
            stacklevel=4,
        )
    elif held and held[0].caveat:
        warnings.warn(held[0].note(dataset, held[0].tagged()), TexstoreWarning, stacklevel=4)
    return own.tagged(names.singles(name))
