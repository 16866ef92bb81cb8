"""What arriving images change in one version of a data set."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.ingest.attempt import Attempt
from texstore.ingest.cutting.finding import cut_alike
from texstore.ingest.cutting.repair import read_alike
from texstore.ingest.merging.identity import InUse, recognise
from texstore.ingest.merging.labels import by_file, labels_differ, settle_labels, updated
from texstore.ingest.merging.left_out import left_out_again
from texstore.ingest.merging.origins import is_joined
from texstore.ingest.merging.own_labels import OwnLabels, joined_otherwise
from texstore.ingest.options import Options
from texstore.storage import pieces, segments
from texstore.storage.draft import Draft
from texstore.storage.layers import hashes
from texstore.storage.pieces import (
    among,
    is_dropped,
    is_left_out,
    is_outlined,
    label_columns,
    optional_columns,
    record_columns,
    stack,
)
from texstore.storage.spill import Spill
from texstore.storage.table import Table
from texstore.views.grids import content_first


class Merge(NamedTuple):
    """What some of the arriving files change."""

    pieces: pd.DataFrame
    """Of the held files that they could bear on."""
    held: pd.DataFrame
    """A row for each of those files, which the version has or remembers as dropped."""
    files: pd.DataFrame
    """A row for each arriving file, as `recognise` gives it, with the labels that it is offered."""
    before: pd.DataFrame
    """For each of those, the held file that it is; missing values for a new picture."""
    labels: pd.DataFrame
    """For each of those, its labels from now on, where its pieces have none of their own."""
    relabelled: pd.Series
    """For each of those, whether its labels change, or those of a piece that it had."""
    fresh: pd.DataFrame
    """The pieces of images that are new, or have new pixels or masks."""
    kept: pd.DataFrame
    """The pieces of the version whose pixels stay, under their names and labels from now on."""
    amended: pd.DataFrame
    """Those of them whose name, labels, place, stamp or revision of the reading change."""
    gone: pd.Series
    """The sources that name nothing any more."""
    outdated: pd.Series
    """For each arriving file, whether it was held from a reading that may give it other pixels."""
    rejoined: pd.Series
    """For each arriving file, whether it has fresh pieces only because another data set labels its tiles."""
    unlabelled: pd.Series
    """For each held source that has any, how many tiles lose a label of their own."""
    matters: bool
    """Whether there is more to publish than a newer reading of some files, or their newer origin."""

    @property
    def put(self) -> pd.DataFrame:
        return _as_stored([self.fresh, self.amended])

    def apply(self, draft: Draft) -> None:
        put = self.put
        sources = self.pieces["source"]
        is_leaving = among(sources, put["source"]) | among(sources, self.gone)
        draft.change(self.pieces[is_leaving], put)


def _as_stored(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = stack(
        part[[*pieces.COLUMNS, *label_columns(part), *optional_columns(part)]] for part in parts if len(part)
    )
    return table.astype(pieces.COLUMNS)


def merges(attempt: Attempt, arrivals: Spill, unread: Collection[str], draft: Draft) -> Iterator[Merge]:
    """Apply the batches of arriving pieces to a draft, a bounded number at a time, as if they came at once.

    A file that is held as it is, or is like none held, can be settled alone. The others may have moved or
    been swapped with a file of any batch, so they wait for the last.
    """
    table, names = attempt.table, _Names(attempt.table)
    seen, waiting = [np.empty(0, np.int64)], []  # the orders of the held pieces that are settled

    def settle(arrived: pd.DataFrame, held: pd.DataFrame) -> Merge:
        change = _merge(attempt, arrived, held, unread, names, draft.next_order)
        change.apply(draft)
        names.give(change.files["source"])
        seen.append(held["order"].to_numpy())
        return change

    for number, arrived in enumerate(arrivals, start=1):
        if number == len(arrivals):
            waiting.append(arrived)
            break
        held = _like(table, arrived)
        same = held[among(held["place"] + held["digest"], arrived["place"] + arrived["digest"])]
        alike = among(arrived["place"], held["place"]) | among(arrived["digest"], held["digest"])
        alike |= (
            among(arrived["bare_digest"], held["digest"])
            | arrived["content"].isin(_contents(held)).to_numpy()
        )
        waits = arrived["file"].isin(arrived.loc[alike & ~among(arrived["place"], same["place"]), "file"])
        waiting.append(arrived[waits])
        if not waits.all():
            yield settle(arrived[~waits], same)
    arrived = pd.concat(waiting, ignore_index=True) if len(waiting) > 1 else waiting[0]
    held = _like(table, arrived)
    yield settle(arrived, held[~np.isin(held["order"], np.concatenate(seen))])
    if attempt.options.exact:
        settled = np.concatenate(seen)
        for span in table.spans():
            pieces = table.read(span)
            if len(absent := pieces.loc[~np.isin(pieces["order"], settled), "source"]):
                yield settle(arrived[:0], held := table.files_with(source=absent))
                settled = np.concatenate([settled, held["order"].to_numpy()])


def _like(table: Table, arrived: pd.DataFrame) -> pd.DataFrame:
    """The held files that share a place, bytes, pixels or a relative path with one that arrives."""
    digests = pd.concat([arrived["digest"], arrived["bare_digest"]])
    return table.files_with(
        digest=digests, content=_contents(arrived), place=arrived["place"], relative=arrived["relative"]
    )


def _contents(table: pd.DataFrame) -> pd.Series:
    """Without those of the pieces that leave their image's content to another."""
    return table.loc[table["content"] != 0, "content"]


class _Names:
    """The sources of a table, and those that earlier batches were given."""

    def __init__(self, table: Table) -> None:
        self._table, self._given = table, list[pd.Series]()
        self._hashes = np.empty(0, np.int64)

    def give(self, names: pd.Series) -> None:
        self._given.append(names)

    def __call__(self, names: pd.Series) -> np.ndarray:
        in_use = among(names, self._table.files_with(source=names)["source"])
        if self._given:  # a hash takes far less memory than a name
            self._hashes = np.concatenate([self._hashes, *map(hashes, self._given)])
            self._hashes.sort(kind="stable")
            self._given.clear()
        if len(self._hashes):
            wanted = hashes(names.tolist())
            in_use = in_use | (self._hashes.searchsorted(wanted) < self._hashes.searchsorted(wanted, "right"))
        return in_use


def _merge(
    attempt: Attempt,
    arrived: pd.DataFrame,
    table: pd.DataFrame,
    unread: Collection[str],
    in_use: InUse,
    next_order: int,
) -> Merge:
    """`table` has the pieces of all the held files that those arriving could be, or replace."""
    options, held = attempt.options, by_file(table, "source")
    if "reading" not in arrived:
        arrived = arrived.assign(reading=attempt.rule.reading)
    files = recognise(
        by_file(arrived, "file").set_index("file"), held, options.exact, in_use, attempt.rule.bands
    )
    before = held.set_index("source", drop=False).reindex(files["was"]).set_axis(files.index)
    patterns = options.patterns_for(attempt.version)
    labels = settle_labels(files, before, patterns, options.afresh)
    if attempt.rule.stride and (is_cut := before["varies"].eq(True)).any():
        arrived = _cut_as_held(arrived, table, files[is_cut], attempt.rule.stride)
    out = table[is_left_out(table)]
    if len(out) and not options.restores:
        held_out = _of_files(out, _numbers(files["was"].dropna()))
        arrived = left_out_again(arrived, held_out, attempt.rule.stride or 0)
    outdated = (before["reading"] < files["unchanged_since"]) & ~is_dropped(before)
    stays = _keep_their_pieces(attempt, table, arrived, files, before, outdated)
    if len(out) and options.restores:
        stays &= ~among(files["was"], out["source"])
    varies = files["varies"] | before["varies"].eq(True)
    rejoined = _rejoined(
        arrived, table, files, stays & varies & ~is_dropped(before), attempt.rule.stride or 0
    )
    stays &= ~rejoined

    fresh = arrived[arrived["file"].isin(files.index[~stays])].drop(columns=label_columns(arrived))
    fresh = fresh.join(labels.assign(source=files["source"]), on="file")
    fresh = fresh[~is_dropped(fresh)]  # remembered by a version that has since been superseded
    leaves = _leaving(held, files, options, unread)
    leaves = leaves & ~among(held["source"], files.loc[stays, "was"])
    unchanged = table[~among(table["source"], held.loc[leaves, "source"])]
    kept = _carried_on(unchanged, files[stays], labels[stays])
    relabelled, unlabelled = labels_differ(labels, before), pd.Series([], dtype="int64")
    if varies.any() or held["varies"].any():
        own = OwnLabels(attempt, _taken_over(table, files), files, labels)
        staying = kept[among(kept["source"], files.loc[stays & varies, "source"])]
        settled = own.of_kept(staying), own.of_fresh(fresh, rejoined)
        kept, fresh = _with_rows(kept, settled[0].pieces), settled[1].pieces
        # A file whose polygons label all its tiles does not show its own label.
        relabelled = labels_differ(labels, before.fillna(labels).where(varies, before, axis=0)) & ~(
            stays & varies
        )
        relabelled |= files.index.isin(pd.concat(each.relabelled for each in settled))
        unlabelled = own.lost(*settled)
    fresh = _numbered(fresh, next_order)
    kept, is_placed_anew = _placed_anew(kept, arrived, files[stays])
    aside = _set_aside(table, files)
    names = pd.concat([kept["source"], fresh["source"]])
    gone = held.loc[~among(held["source"], names), "source"]
    # New stamps alone are not worth a version.
    changed = labels_differ(kept, unchanged) | _differ(kept, unchanged, "source", "place") | is_placed_anew
    records = record_columns(kept)
    changed |= _differ(kept, unchanged.reindex(columns=records, fill_value=""), *records)
    matters = bool(len(fresh) or len(gone) or len(aside) or changed.any())
    changed |= _differ(kept, unchanged, "reading") | (is_joined(kept) & _differ(kept, unchanged, "stamp"))
    if matters or changed.any():
        changed |= _differ(kept, unchanged, "stamp", "mask_stamp", "digest")
    return Merge(
        table,
        held,
        files,
        before,
        labels,
        relabelled,
        fresh,
        kept,
        stack([kept[changed], aside]),
        gone,
        outdated,
        rejoined,
        unlabelled,
        matters,
    )


def _differ(table: pd.DataFrame, before: pd.DataFrame, *names: str) -> pd.Series:
    return (table[[*names]] != before[[*names]]).any(axis=1)


def _set_aside(table: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """Dropped files whose names go to others. Each gets a name of its own, and no place."""
    dropped = table[is_dropped(table)]
    dropped = dropped[
        among(dropped["source"], files["source"]) & ~among(dropped["source"], files["was"].dropna())
    ]
    return dropped.assign(source=dropped["source"] + " " + dropped["digest"], place="")


def _numbers(sources: pd.Series) -> pd.Series:
    return pd.Series(sources.index, sources)


def _of_files(table: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    """The pieces of some sources, each with the number of its arriving `file`."""
    own = table[among(table["source"], numbers.index)]
    return own.assign(file=own["source"].map(numbers).astype("int64"))


def _cut_as_held(
    arrived: pd.DataFrame, table: pd.DataFrame, files: pd.DataFrame, stride: int
) -> pd.DataFrame:
    """The pieces, with those of these files cut as they are held, so that their tiles keep their labels."""
    held = _of_files(table, _numbers(files["was"]))
    digests = held["file"].map(files["digest"])
    held = held[held["digest"] == digests] if is_outlined(arrived) else held.assign(digest=digests)
    is_own = arrived["file"].isin(held["file"])
    pieces = pd.concat([arrived[~is_own], cut_alike(arrived[is_own], held, stride)])
    return pieces.sort_values(["file", "page", "top", "left"], ignore_index=True)


def _rejoined(
    arrived: pd.DataFrame, table: pd.DataFrame, files: pd.DataFrame, may_be: pd.Series, stride: int
) -> pd.Series:
    """Whether each file, which may be held as it is, comes from a data set that labels its tiles anew."""
    if not may_be.any() or (was := files.loc[may_be & is_joined(files), "was"]).empty:
        return pd.Series(False, files.index)
    numbers = joined_otherwise(
        arrived[arrived["file"].isin(was.index)], _of_files(table, _numbers(was)), stride
    )
    return pd.Series(files.index.isin(numbers), files.index)


def _taken_over(table: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """The held pieces, with the `file` that is their picture, or else has been written over it."""
    was = files["was"].dropna()
    overwriting = files.loc[~among(files["source"], was), "source"]
    return _of_files(table, _numbers(pd.concat([was, overwriting])))


def _with_rows(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The table, with these rows for those of the same index."""
    table = table.assign(**{name: "" for name in rows if name not in table})
    return pd.concat([table.drop(index=rows.index), rows]).loc[table.index] if len(rows) else table


def _keep_their_pieces(
    attempt: Attempt,
    table: pd.DataFrame,
    arrived: pd.DataFrame,
    files: pd.DataFrame,
    before: pd.DataFrame,
    outdated: pd.Series,
) -> pd.Series:
    """Whether each file is held as it is now, or was dropped and stays so."""
    facts, condemned = attempt.version.facts, segments.condemned(attempt.objects) if len(table) else []
    damaged = table.loc[among(table["segment"], condemned), "source"]
    is_sound = ~among(files["was"], damaged)
    is_held = (files["digest"] == before["digest"]) & is_sound & ~outdated
    same_kind = (files["dtype"] == facts.dtype) & (files["channels"] == facts.channels)
    if len(doubtful := files.loc[outdated & is_sound & same_kind, "was"]):
        read = arrived.join(doubtful.rename("source"), on="file", how="inner")
        is_held |= among(
            files["was"], read_alike(attempt.objects, table[among(table["source"], doubtful)], read)
        )
    return is_held.mask(is_dropped(before), not attempt.options.restores)


def _leaving(
    held: pd.DataFrame, files: pd.DataFrame, options: Options, unread: Collection[str]
) -> np.ndarray:
    """The held files that an arriving one stands in for, and those that an exact ingest lacks."""
    superseded = among(held["source"], files["source"]) | among(held["source"], files["was"].dropna())
    if not options.exact:
        return superseded
    return superseded | options.afresh | ~(is_dropped(held).to_numpy() | among(held["place"], unread))


def _carried_on(table: pd.DataFrame, files: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The pieces, with what their files are now. A copy leaves the original's place alone."""
    now = (
        files[["place", "stamp", "mask_stamp"]]
        .replace({"mask_stamp": {"": None}})
        .mask(files["copy"], axis=0)
    )
    now["relative"] = files["relative"].where(files["source"] != files["was"])
    now["digest"] = files["digest"]  # it may change for a dropped file, or one that is read again
    now["reading"] = files["reading"]
    table = updated(table, labels.join(now).assign(source=files["was"], name=files["source"]))
    if "name" not in table:
        return table
    return table.assign(source=table["name"].mask(table["name"] == "", table["source"])).drop(columns="name")


def _placed_anew(
    kept: pd.DataFrame, arrived: pd.DataFrame, files: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray]:
    """The pieces with the position and resolution that their pages state now, and whose files that changes.

    A world file, or an array's coordinates, may change while the pixels stay.
    """
    names, keys = [name for name in pieces.OF_PAGE if name in kept or name in arrived], ["source", "page"]
    if not names or kept.empty:
        return kept, np.zeros(len(kept), bool)
    pages = (
        arrived.reindex(columns=["file", "page", *names], fill_value="")
        .fillna("")
        .drop_duplicates(["file", "page"])
    )
    pages = pages.join(files.loc[~files["copy"], "source"], on="file", how="inner")
    before = kept.reindex(columns=names, fill_value="")
    now = kept[keys].merge(pages, "left", keys)[names].set_axis(kept.index).fillna(before).astype("str")
    return kept.assign(**now), among(kept["source"], kept.loc[(now != before).any(axis=1), "source"])


def _numbered(fresh: pd.DataFrame, next_order: int) -> pd.DataFrame:
    """Files follow their segments, so that one read serves many. So do all outlined pieces.

    Other images keep their order.
    """
    if len(fresh) and (is_outlined(fresh) or not (fresh["is_array"].any() or "name" in fresh)):
        fresh = fresh.iloc[np.lexsort((fresh["start"], fresh["segment"].factorize()[0]))]
    if is_outlined(fresh):
        fresh = content_first(fresh)
    return fresh.assign(order=next_order + np.arange(len(fresh)))
