"""The tiles that a union holds already: following their own data set, and refusing another that differs."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from texstore.errors import InputError, listing
from texstore.ingest.cutting.finding import are_runs
from texstore.ingest.merging import origins
from texstore.ingest.merging.own_labels import given_labels
from texstore.ingest.merging.twins import tile_table
from texstore.storage.pieces import (
    IMAGE_LABELS,
    JOINED_FROM,
    JOINED_LABELS,
    LABEL,
    LABEL_PREFIX,
    among,
    file_labels,
    has_records,
    has_regions,
    is_dropped,
    label_columns,
    labels_in,
    stack,
    whole_digests,
)
from texstore.storage.table import Table
from texstore.views.codes import keeping
from texstore.views.grids import cropped, tiles_of

_PRESENT = "present "


def followed(selected: pd.DataFrame, wholes: Sequence[Table], target: Table) -> Iterator[pd.DataFrame]:
    """Blank pieces for the outlined files that the union has, and of which no tile is selected any more."""
    for root, turn in {whole.version.name: turn for turn, whole in enumerate(wholes)}.items():
        pieces = wholes[turn].read().assign(root=root)
        is_selected = among(pieces["place"], selected.loc[selected["root"] == root, "place"])
        pieces = pieces[~is_selected & ~is_dropped(pieces)]
        pages = pieces.assign(content=pieces.groupby(["source", "page"])["content"].transform("sum"))
        pages = pages.drop_duplicates(["source", "page"])
        held = target.files_with(place=(places := origins.places_in_union(pages)))
        pages = pages[among(places, held.loc[~is_dropped(held), "place"])]
        yield _blank(pages).assign(turn=turn, total=-1, is_mixed=True, **{JOINED_FROM: root})


def _blank(pieces: pd.DataFrame) -> pd.DataFrame:
    """Pieces with no tiles, which keep the others' files' labels."""
    nothing = dict.fromkeys(["top", "left", "columns", "start", "count"], 0)
    of_images = labels_in(pieces, IMAGE_LABELS, label_columns(pieces)).fillna(pieces[label_columns(pieces)])
    of_images[LABEL] = of_images[LABEL].where(pieces["outline_label"] == "", "")
    return pieces.assign(**nothing, **of_images, segment="", kept="", outline="", outline_label="")


def held_parts(sources: pd.Series, target: Table, arriving: pd.DataFrame) -> pd.DataFrame:
    """The target's pieces of the files that have these sources there, as if from a source before all.

    They have the labels that they came with, and under `_PRESENT` those that they have. `is_followed` says
    that their data set brings their file again.
    """
    held = target.files_with(source=sources)
    held = held[~is_dropped(held)].reset_index(drop=True)
    names = label_columns(arriving)
    others = [name for name in label_columns(held) if name not in names]
    held = held.assign(**{name: "" for name in names if name not in held})
    roots, of_images = origins.origins_of(held)
    given = given_labels(held, of_images.fillna(file_labels(held, "source", names)).fillna(""))
    file = held["source"].map(pd.Series(sources.index, sources)).astype("int64")
    is_followed = pd.MultiIndex.from_arrays([file, roots]).isin(
        pd.MultiIndex.from_frame(arriving[["file", "root"]])
    )
    # In a column that no source has, images keep their labels anyway, so only those of tiles must come along.
    given[others] = labels_in(held, JOINED_LABELS, others).fillna("")
    present = held[names + others].add_prefix(_PRESENT)
    return held.assign(**present, **given, file=file, turn=-1, root=roots, is_followed=is_followed)


def require_agreement(
    held: pd.DataFrame, arriving: pd.DataFrame, files: pd.DataFrame, union: str, stride: int
) -> None:
    """A data set may change the labels that it gave, and none that the union has from elsewhere."""
    is_same = whole_digests(held) == held["file"].map(whole_digests(files)).astype("str")
    if (held := held[is_same & ~held["is_followed"]]).empty:
        return
    arriving = arriving[arriving["file"].isin(held["file"])]
    arriving = arriving.assign(**{name: "" for name in label_columns(held) if name not in arriving})
    varying = [*files.index[files["varies"]], *held.loc[has_records(held), "file"]]
    for by_tile in (False, True):
        both = [each[each["file"].isin(varying) == by_tile] for each in (held, arriving)]
        if both[0].empty:
            continue
        keys = ["file", "page", "y", "x"] + ["outline"] * has_regions(held) if by_tile else ["file"]
        places = (_tile_frame(each, stride) if by_tile else _file_frame(each) for each in both)
        pairs = next(places).merge(next(places), on=keys)[["piece_x", "piece_y"]].drop_duplicates()
        ours, theirs = (
            each.iloc[pairs[at]].reset_index(drop=True) for each, at in zip(both, pairs, strict=True)
        )
        for name in label_columns(theirs):
            # The union may have been given another label since, and a folder's images lack what none gave.
            is_settled = (ours[name] == theirs[name]) | ((ours["root"] == "") & (theirs[name] == ""))
            ours[name] = ours[_PRESENT + name].mask(is_settled, theirs[name])
        require_same_labels(ours.assign(root=union), theirs, ours["file"] >= 0, "tiles of " * by_tile)


def _tile_frame(pieces: pd.DataFrame, stride: int) -> pd.DataFrame:
    tiles = tile_table(pieces, stride)
    return tiles.assign(outline=pieces["outline"].array[tiles["piece"]]) if has_regions(pieces) else tiles


def _file_frame(pieces: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"file": pieces["file"].array, "piece": range(len(pieces))}).drop_duplicates("file")


def renewed(
    held: pd.DataFrame, parts: pd.DataFrame, files: pd.DataFrame, wholes: Sequence[Table]
) -> pd.DataFrame:
    """The held pieces, behind those that their data sets now have at the same places.

    Those of a file that has changed are left out, as are annotated tiles that their data set has lost.
    """
    if held.empty:
        return held
    held = held.assign(**{JOINED_FROM: held["root"]})
    rule = wholes[0].version.facts.rule
    is_stale = whole_digests(held) != held["file"].map(whole_digests(files))
    is_due = held["is_followed"] & held["file"].map(files["varies"])
    due = held.assign(root=held["root"].where(is_due, held["file"].map(files["root"])))[is_stale | is_due]

    def take_anew(turn: Any, copies: pd.DataFrame) -> pd.DataFrame:
        own = due[(due["root"] == (root := copies["root"].iloc[0])) & due["file"].isin(copies["file"])]
        wanted = tile_places(own, *tiles_of(own, rule.stride or 0))
        copies = copies[copies["file"].isin(own["file"])].drop_duplicates("source")
        now = wholes[turn].files_with(source=copies["source"])
        if now.empty:
            return now
        now = now.assign(file=now["source"].map(copies.set_index("source")["file"]), turn=-2 - turn)
        anew = cropped(now, lambda *tiles: tile_places(now, *tiles).isin(wanted), rule.stride or 0)
        return anew.assign(digest=whole_digests(anew) + "/", **{JOINED_FROM: root})

    is_gone = is_stale | (is_due & are_runs(held, rule))
    pieces = stack([*starmap(take_anew, parts.groupby("turn")), keeping(held, ~is_gone.to_numpy())])
    return pieces if len(pieces) else held[:0]


def tile_places(pieces: pd.DataFrame, piece: np.ndarray, y: np.ndarray, x: np.ndarray) -> pd.MultiIndex:
    names = ["file", "page"] + ["outline"] * has_regions(pieces)
    return pd.MultiIndex.from_arrays([*(pieces[name].to_numpy()[piece] for name in names), y, x])


def require_same_labels(ours: pd.DataFrame, theirs: pd.DataFrame, meet: pd.Series, what: str = "") -> None:
    for name in label_columns(theirs):
        if (differs := meet & (ours[name] != theirs[name])).any():
            one, other = ours[differs].iloc[0], theirs[differs].iloc[0]
            sources = listing(theirs["source"][differs].unique(), 3)
            raise InputError(
                f"Both {one['root']} and {other['root']} have {what}{sources}, "
                f"with the {name.removeprefix(LABEL_PREFIX)} {one[name]!r} and {other[name]!r}. "
                "Relabel one, or leave it out."
            )
