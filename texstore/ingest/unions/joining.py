"""Data sets as sources. Their pieces are listed again, so no pixel is copied and no feature computed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from texstore.descriptors.ranges import BYTE_RANGE, ValueRange, covering, is_per_band, range_in_words
from texstore.errors import InputError, UsageError
from texstore.ingest import tables
from texstore.ingest.merging import origins
from texstore.ingest.merging.labels import by_file
from texstore.ingest.merging.own_labels import as_joined
from texstore.ingest.options import Options
from texstore.ingest.unions.rejoining import (
    followed,
    held_parts,
    renewed,
    require_agreement,
    require_same_labels,
    tile_places,
)
from texstore.storage import log, resolutions, segments
from texstore.storage.documents import digest_of
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.pieces import (
    FILE,
    IMAGE_LABELS,
    JOINED_FROM,
    JOINED_LABELS,
    LABEL_PREFIX,
    LEFT_OUT,
    among,
    is_left_out,
    is_outlined,
    label_columns,
    outline_columns,
    record_columns,
    stack,
    whole_digests,
)
from texstore.storage.rule import Rule
from texstore.storage.table import Table
from texstore.views.codes import keeping
from texstore.views.grids import cropped, tiles_of
from texstore.views.selection import selected_pieces

_OF_FILES = ("labels", "label_pattern", "masks", "regions", "annotations", "channel_axis", "reread")


def options_for(objects: Objects, target: Version, sources: Sequence[Version], options: Options) -> Options:
    """The options, with the sources' own rule. Raises if they differ from one another or from the target."""
    for name in _OF_FILES:
        if getattr(options, name) is not None and getattr(options, name) is not False:
            raise UsageError(
                f"`{name}=` is for files and arrays. Data sets come with their own labels and pixels."
            )
    for source in sources:
        if source.objects.location != objects.location:
            raise UsageError(f"Data set {source.name} is in another store. Ingest its images instead.")
        if not log.is_readable(source):
            raise UsageError(f"Version {source.number} of data set {source.name} has been removed.")
    first, *others = [*([target] if target.exists else []), *sources]
    deciding = [target] if target.exists else sources
    as_grey = "grey" in {each.facts.rule.channels for each in deciding}
    as_grey |= options.channels == "grey" and not target.exists
    rule = _rule(first, as_grey)
    for other in others:
        ours, theirs = _kind(first, rule), _kind(other, _rule(other, as_grey))
        for name, own in ours.items():
            if theirs[name] != own:
                raise InputError(
                    f"Data sets {first.name} and {other.name} cannot be joined: they differ in {name}, "
                    f"{own} against {theirs[name]}."
                )
    for one, other in combinations([first, *others], 2):
        _require_like_resolutions(one, other)
    for name, asked in options.rule_parts().items():
        if asked != rule[name]:
            raise UsageError(
                f"Data set {first.name} has `{name}={rule[name]!r}`, and its tiles are not cut again."
            )
    rule["regions"] = rule["regions"] or None
    return replace(options, **rule)


def _require_like_resolutions(one: Version, other: Version) -> None:
    ours, theirs = one.facts.resolutions, other.facts.resolutions
    if not (resolutions.covers(ours, theirs) or resolutions.covers(theirs, ours)):
        raise InputError(
            f"Data sets {one.name} and {other.name} cannot be joined: they have {resolutions.in_words(ours)} "
            f"and {resolutions.in_words(theirs)}. {resolutions.remedy([*ours, *theirs])}"
        )


def _rule(version: Version, as_grey: bool) -> dict[str, Any]:
    """Tiles without colour are also those of the grey rule. The reverse may not hold: they may be lumas."""
    rule = version.facts.rule
    if as_grey and rule.channels == "colour" and not any(map(segments.is_rgb, version.segments)):
        rule = rule.sibling()
    return {name: value for name, value in asdict(rule).items() if name != "reading"}


def _kind(version: Version, rule: dict[str, Any]) -> dict[str, object]:
    options = {f"`{name}=`": value for name, value in rule.items()}
    return {"pixel type": version.facts.dtype, "the number of channels": version.facts.channels, **options}


def joint_range(versions: Sequence[Version], notes: list[str], per_band: bool) -> ValueRange | None:
    """The value range that covers all of theirs: with `per_band`, for each band if any of theirs is."""
    ranges = {version.facts.value_range for version in versions}
    if not per_band:
        ranges = {covering(own) if is_per_band(own) else own for own in ranges}
    if len(ranges) == 1:
        return ranges.pop()
    joint = covering([own or BYTE_RANGE for own in ranges])
    notes.append(
        f"The data sets' value ranges differ, so the union has {range_in_words(joint)}. Features "
        "that depend on the grey scale are computed again when they are asked for."
    )
    return joint


def ingest_datasets(sources: Sequence[Version], target: Table, exact: bool) -> pd.DataFrame:
    """`tables.ARRIVALS`, with each image's `name` in its data set, its `reading`, and any place it `vacated`.

    Where `target` has other tiles of an image, they arrive with it and so stay, unless the join is `exact`.
    """
    wholes = [Table(log.logged(source.objects, source.name, source.number)) for source in sources]
    pieces = stack(
        _pieces(*pair).assign(turn=turn) for turn, pair in enumerate(zip(sources, wholes, strict=True))
    )
    if pieces.empty:
        return tables.built(tables.ARRIVALS)
    facts, stride = sources[0].facts, sources[0].facts.rule.stride or 0
    if is_outlined(pieces) and not exact:
        pieces = stack([pieces, *followed(pieces, wholes, target)])
    pieces, files = _by_file(pieces, stride)
    placed = origins.placed(files, target, wholes).assign(stamp=origins.stamps(files))
    held = held_parts(placed["held"][:0] if exact else placed["held"].dropna(), target, pieces)
    require_agreement(held, pieces, files, target.version.name, stride)
    if JOINED_LABELS in held:  # tiles that no source brings keep the labels that they came with
        files["varies"] |= files.index.isin(held.loc[held[JOINED_LABELS] != "", "file"]) & ~files["is_whole"]
    pieces = pieces[pieces["serves"]]
    if len(partial := files[~files["is_whole"]]):
        is_part = pieces["file"].isin(partial.index)
        held = renewed(held[held["file"].isin(partial.index)], pieces[is_part], partial, wholes)
        pieces = stack([pieces[~is_part], _joined(pieces[is_part], held, partial, target, facts.rule)])
    pieces = _with_records(pieces.sort_values("file", kind="stable", ignore_index=True), files)
    arrived = pieces.assign(
        **{name: pieces["file"].map(placed[name]) for name in ("place", "stamp", "vacated")},
        mask_stamp="",
        is_array=False,
        dtype=facts.dtype,
        channels=facts.channels,
        bare_digest=pieces["digest"],
        unchanged_since=pieces["reading"],
        **{
            tables.STATED_PREFIX + name.removeprefix(LABEL_PREFIX): pieces[name]
            for name in label_columns(pieces)
        },
    )
    return tables.conformed(tables.ARRIVALS, arrived).assign(
        name=arrived["source"], **arrived[["reading", "vacated", *record_columns(arrived)]]
    )


def _pieces(source: Version, whole: Table) -> pd.DataFrame:
    """`total` is the tiles of the piece's file, even dropped ones, and `is_mixed` whether they vary."""
    pieces = selected_pieces(source)
    pieces = keeping(pieces, ~is_left_out(pieces))
    every = whole.files_with(source=pieces["source"])
    counts = every["count"].mask(is_left_out(every), every["rows"] * every["columns"])
    totals, files = counts.groupby(every["source"]).sum(), by_file(every, "source")
    is_mixed = among(pieces["source"], files.loc[files["varies"], "source"])
    names = dict.fromkeys(["root", JOINED_FROM], source.name)
    return pieces.assign(**names, total=pieces["source"].map(totals), is_mixed=is_mixed)


def _with_records(pieces: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """Pieces arrive with their files' labels. Those of files that vary say what else they come with."""
    pieces = pieces.drop(columns=[IMAGE_LABELS, JOINED_LABELS, LEFT_OUT], errors="ignore")
    only_held = [name for name in label_columns(pieces) if name not in files]
    if not (varies := pieces["file"].map(files["varies"])).any():
        return pieces.drop(columns=[JOINED_FROM, *only_held])
    of_images = files[label_columns(files)].fillna("").loc[pieces["file"]].set_axis(pieces.index)
    of_images = of_images.assign(**dict.fromkeys(only_held, ""))
    pieces = as_joined(pieces, of_images).drop(columns=only_held)
    return pieces.assign(**{JOINED_FROM: pieces[JOINED_FROM].where(varies, "")})


def _by_file(pieces: pd.DataFrame, stride: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pieces with a number for their `file`, which is one however many sources have it; and a row a file.

    Of the copies of a file, one that `is_whole` `serves` alone. A file `varies` if its tiles may have other
    labels than it has.
    """
    copy = pieces.groupby(["turn", "source"], sort=False).ngroup()
    copies = by_file(pieces.assign(copy=copy), "copy").drop(columns="copy")
    copies = copies.assign(content=pieces["content"], varies=copies["is_mixed"]).reset_index(drop=True)
    is_whole = pieces["count"].groupby(copy).sum() == copies["total"]
    copies["is_whole"] = is_whole & (copies["digest"] == whole_digests(copies))
    copies["file"] = _first_of_each(copies.assign(file=copies.index, digest=whole_digests))
    files = copies.sort_values("is_whole", ascending=False, kind="stable").drop_duplicates("file")
    files["varies"] = files["file"].isin(copies.loc[copies["varies"], "file"])
    pieces = pieces.assign(file=copy.map(copies["file"]))
    repeated = copies.loc[copies["file"].duplicated(), "file"]
    _require_same_tile_labels(
        pieces[pieces["file"].isin({*repeated} & {*files.loc[files["varies"], "file"]})], stride
    )
    serves = copy.isin(files.index) | pieces["file"].isin(files.loc[~files["is_whole"], "file"])
    return pieces.assign(serves=serves), files.set_index("file").sort_index()


def _require_same_tile_labels(pieces: pd.DataFrame, stride: int) -> None:
    if pieces.empty:
        return
    piece, y, x = tiles_of(pieces, stride)
    first = pd.Series(piece).groupby(tile_places(pieces, piece, y, x).factorize()[0]).transform("first")
    ours, theirs = (pieces.iloc[at].reset_index(drop=True) for at in np.unique([first, piece], axis=1))
    require_same_labels(ours, theirs, ours["turn"] != theirs["turn"], "tiles of ")


def _joined(
    parts: pd.DataFrame, held: pd.DataFrame, files: pd.DataFrame, target: Table, rule: Rule
) -> pd.DataFrame:
    """The pieces of files that no source has whole, with each tile that any has, or that is `held`."""
    # Damaged tiles come last, so that a source's sound ones take their place.
    is_damaged = among(held["segment"], segments.condemned(target.version.objects))
    intact = held.loc[
        (held["digest"] == whole_digests(held)) & ~held["source"].isin(held["source"][is_damaged])
    ]
    is_older = held["file"].isin(files.index[files["varies"]])  # newer labels win
    ranked = [held[~is_damaged & ~is_older], parts, held[~is_damaged & is_older], held[is_damaged]]
    joined = _each_tile_once(stack(ranked), rule.stride or 0)
    parts = stack([joined, parts[~parts["file"].isin(joined["file"])]])  # a file with no tile left is blank
    varies = parts["file"].map(files["varies"])
    own = {name: parts[name].where(varies, parts["file"].map(files[name])) for name in label_columns(files)}
    parts = parts.assign(
        **own, **{name: parts["file"].map(files[name]) for name in (*FILE, "digest", "root")}
    )
    return _with_own_digests(parts, intact.get("file", []))


def _each_tile_once(pieces: pd.DataFrame, stride: int) -> pd.DataFrame:
    images = pieces.groupby(["file", "page"])

    def is_new(*tiles: np.ndarray) -> np.ndarray:
        return ~tile_places(pieces, *tiles).duplicated()

    # Each copy's pieces add up to the image's content, which must count once.
    is_first = (pieces[["turn", "source"]] == images[["turn", "source"]].transform("first")).all(axis=1)
    joined = cropped(
        pieces.assign(source=pieces["file"], content=pieces["content"].where(is_first, 0)), is_new, stride
    )
    return joined.sort_values(["file", "page", "top", "left"], ignore_index=True)


def _with_own_digests(parts: pd.DataFrame, intact: Iterable[int]) -> pd.DataFrame:
    """A file that is not `intact` gets a longer digest, so that no ingest takes its pieces for the file's.

    That holds even if its parts add up to all its tiles, since they are cut otherwise.
    """
    whole, lacking = whole_digests(parts), parts[~parts["file"].isin(intact)]
    grids = defaultdict(list)
    names = ["file", "page", "top", "left", "count", "kept", *outline_columns(parts)]
    for file, *grid in lacking[names].to_numpy().tolist():
        grids[file].append(grid)
    endings = {file: f"/{digest_of(own)}" for file, own in grids.items()}
    return parts.assign(digest=whole + [endings.get(file, "") for file in parts["file"].tolist()])


def _first_of_each(files: pd.DataFrame) -> pd.Series:
    """For each file, the earliest source's that is from the same place, or a copy."""
    earliest = files["file"]
    for keys in (["place", "digest"], ["relative", "digest"]):
        alike = files.groupby(keys)
        first = alike[["file", "turn", "root", *label_columns(files)]].transform("first")
        again = files["turn"] != first["turn"]
        require_same_labels(first, files, again & ~alike["varies"].transform("any"))
        earliest = earliest.mask(again & (first["file"] < earliest), first["file"])
    while not earliest.equals(further := earliest.map(earliest)):
        earliest = further
    return earliest
