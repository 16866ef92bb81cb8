"""Taking back what one version did to labels or dropped, and keeping what others have done since.

The files that it changed are compared in three versions: `before` it, `after` it, and `now`.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from texstore.errors import TexstoreWarning, UsageError
from texstore.ingest.edits.choices import Files
from texstore.ingest.edits.tiles import Edit, replace_files
from texstore.ingest.merging.runs import cut_by_labels
from texstore.ingest.merging.twins import tile_table
from texstore.storage import log, pieces
from texstore.storage.log import Version
from texstore.storage.pieces import LEFT_OUT, is_dropped, is_left_out, label_columns
from texstore.storage.table import Table
from texstore.views.grids import content_first

UNDOABLE = ("relabel", "drop")
_Change = tuple[pd.DataFrame, int, int]  # the files' new pieces, the tiles that change, and those that cannot


def undo(made: Version, author: str | None) -> tuple[Version, Edit]:
    if (action := (made.entry or {})["action"]) not in UNDOABLE:
        raise UsageError(
            f"Version {made.number} of {made.name} was made by `{action}`. "
            "Only a `relabel` or a `drop` can be undone."
        )
    edit = Edit(0, 0, ())

    def attempt(version: Version) -> Version | None:
        nonlocal edit
        if made.number - 1 not in version.readable or not log.is_readable(made):
            raise UsageError(
                f"Version {made.number - 1} of {made.name} has been removed, and undoing needs it."
            )
        earlier, rule = version.at(made.number - 1), made.facts.rule
        before, files = _changed_files(Table(earlier), Table(made))
        now, states = files.within(table := Table(version))
        # Under another mask or other outlines, old tiles no longer fit, and ids may name other regions.
        unfit = states["is_rewritten"] | (states["is_recut"] & (action == "drop" or rule.regions))
        is_written_over = is_dropped(now) & (now["place"] == "")
        now = now[~now["file"].isin(states.index[unfit]) & ~is_written_over].reset_index(drop=True)
        change = _with_tiles_back if action == "drop" else _with_labels_back
        before, after, held = _alike(before, files.pieces, now)
        put, changed, missing = change(before, after, held, rule.stride or 0)
        note = f"Tiles left alone, since they have changed again after version {made.number}: {missing:,}."
        edit, facts = Edit(changed, missing, (note,) if missing else ()), version.facts
        if facts.label_pattern == made.facts.label_pattern:
            facts = replace(facts, label_pattern=earlier.facts.label_pattern)
        if put.empty and facts == version.facts:
            return version
        return replace_files(table, now, put).publish("undo", facts, author)

    version = log.edit(made.objects, made.name, attempt)
    for note in edit.notes:
        warnings.warn(note, TexstoreWarning, stacklevel=3)
    return version, edit


def _changed_files(earlier: Table, made: Table) -> tuple[pd.DataFrame, Files]:
    """Their pieces before the change, and the files after it. Both number them alike."""
    sources = made.written_since(earlier.version)[0]["source"].unique()
    before, after = (table.files_with(source=sources) for table in (earlier, made))
    both = pieces.stack([before, after]).drop(columns="order")
    hashes = pd.util.hash_pandas_object(both, index=False).to_numpy()
    sums = pd.Series(np.where(both.index < len(before), hashes, -hashes)).groupby(both["source"]).sum()
    files = Files(made, sums.index[sums != 0])
    numbers = files.pieces.groupby("source")["file"].first()
    before = before[pieces.among(before["source"], numbers.index)].reset_index(drop=True)
    return before.assign(file=before["source"].map(numbers).astype("int64")), files


def _alike(*tables: pd.DataFrame) -> list[pd.DataFrame]:
    """The tables, each with the columns of all."""
    names = {name for table in tables for name in table}
    blanks = (pd.DataFrame("", table.index, sorted(names - {*table}), dtype="str") for table in tables)
    return [table.join(blank) for table, blank in zip(tables, blanks, strict=True)]


def _places(table: pd.DataFrame, stride: int) -> pd.Series:
    """For each tile, in order and by its place, the row of its piece."""
    tiles = tile_table(table, stride)
    if pieces.has_regions(table):
        tiles["outline"] = table["outline"].array[tiles["piece"]]
    return tiles.set_index([name for name in tiles if name != "piece"])["piece"]


def _reverted(was: pd.DataFrame, made: pd.DataFrame, has: pd.DataFrame) -> pd.DataFrame:
    """Each value as it was, unless it has changed again."""
    was, made = was.reindex(has.index), made.reindex(has.index)
    return has.mask((has == made) & was.notna(), was)


def _of_files(table: pd.DataFrame) -> pd.DataFrame:
    labels = pieces.file_labels(table, "file", label_columns(table)).set_axis(table["file"])
    return labels[~labels.index.duplicated()].sort_index(axis=1)


def _with_labels_back(before: pd.DataFrame, after: pd.DataFrame, now: pd.DataFrame, stride: int) -> _Change:
    def of_tiles(table: pd.DataFrame) -> pd.DataFrame:
        places = _places(table, stride)
        return table[names].iloc[places].set_axis(places.index)

    now, names = now[~is_dropped(now)].reset_index(drop=True), sorted(label_columns(now))
    was, made, has = map(of_tiles, (before, after, now))
    labels = _reverted(was, made, has)
    was_changed = was != made.reindex(was.index)
    missing = (was_changed & (labels.reindex(was.index) != was)).any(axis=1).sum()
    changes = (labels != has).any(axis=1).to_numpy()
    if not changes.any():
        return now[:0], 0, int(missing)
    held = _of_files(now)
    of_images, tiles = _reverted(_of_files(before), _of_files(after), held), tile_table(now, stride)
    follows = (now[names] == held.loc[now["file"]].set_axis(now.index)) & (now[["count"]] == 0).to_numpy()
    now[names] = now[names].mask(follows, of_images.loc[now["file"]].set_axis(now.index))
    put = cut_by_labels(now, tiles, labels.reset_index(drop=True), stride)
    put = pieces.with_image_labels(put, of_images.loc[put["file"]].set_axis(put.index))
    return put[put["file"].isin(tiles.loc[changes, "file"])], int(changes.sum()), int(missing)


def _with_tiles_back(before: pd.DataFrame, after: pd.DataFrame, now: pd.DataFrame, stride: int) -> _Change:
    held = _places(before, stride)
    dropped = held.index.difference(_places(after, stride).index)
    is_back = is_dropped(now) & now["file"].isin(after.loc[is_dropped(after), "file"])
    parts = [_whole_files(before, after, now[is_back]), _single_tiles(before, dropped, now, stride)]
    put = pieces.stack(parts) if any(map(len, parts)) else now[:0]
    had, has = (dropped.isin(_places(table, stride).index) for table in (now, put))
    return put, int((has & ~had).sum()), int((~has & ~had).sum())


def _whole_files(before: pd.DataFrame, after: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The pieces of the files that these `rows` remember, which may have moved to another class's folder."""
    back = before[before["file"].isin(rows["file"])].reset_index(drop=True)
    if back.empty:
        return back
    names, where = sorted(label_columns(back)), ["source", "relative", "place", "order"]
    made, now = (
        table.drop_duplicates("file").set_index("file").loc[back["file"]].set_axis(back.index)
        for table in (after, rows)
    )
    differs = now[names] != made[names]
    of_images = pieces.file_labels(back, "file", names).mask(differs, now[names])
    back = back.assign(**now[where], **back[names].mask(differs, now[names]))
    return pieces.with_image_labels(back, of_images)


def _single_tiles(before: pd.DataFrame, dropped: pd.Index, now: pd.DataFrame, stride: int) -> pd.DataFrame:
    """The files that get tiles back. What stands for those is one of the pieces `before`, or a run of one."""
    out, held = now[is_left_out(now)], _places(before, stride)
    cells = _places(out.assign(count=out["rows"] * out["columns"], kept=""), stride)
    cells = cells[cells.index.isin(dropped)]
    if cells.empty:
        return now[:0]
    firsts = cells.drop_duplicates()
    numbers, rows = held.index.get_indexer(firsts.index), out.index[firsts]
    piece = held.to_numpy()[numbers]
    origin = before.iloc[piece].set_axis(rows)
    is_whole = (origin[["rows", "columns"]] == out.loc[rows, ["rows", "columns"]]).all(axis=1)
    stored = {
        "segment": origin["segment"],
        "start": origin["start"] + numbers - held.to_numpy().searchsorted(piece),
        "count": origin["count"].where(is_whole, out.loc[rows, "columns"]),
        "kept": origin["kept"].where(is_whole, ""),
        LEFT_OUT: "",
    }
    back = out.loc[rows].assign(**stored).astype(now.dtypes)
    put = pd.concat([now.drop(index=rows), back]).sort_index()
    put = put[put["file"].isin(back["file"])]
    return content_first(put) if pieces.is_outlined(put) else put
