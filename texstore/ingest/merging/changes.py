"""Telling the user all that an ingest inherited, moved, replaced, dropped and could not match."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from texstore.errors import listing
from texstore.ingest.cutting.finding import found_runs
from texstore.ingest.merging.merge import Merge
from texstore.ingest.summary import Summary
from texstore.storage.facts import Facts
from texstore.storage.pieces import (
    LABEL,
    among,
    is_dropped,
    is_left_out,
    is_outlined,
    label_columns,
    opens_image,
    whole_digests,
)
from texstore.storage.table import Table
from texstore.storage.totals import Totals
from texstore.views import contradictions

_NAMED = 3


class Changes:
    """What the merges of one ingest add up to. Of each list of files it keeps the count and a few names."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.tiles_lost = 0
        """Of those that the data set had."""
        self._read_again = False
        self._counts = Counter[str]()
        self._redrawn = Counter[str]()  # the tiles that files with other annotations had
        self._unlabelled = 0
        self._lists: dict[str, tuple[int, list[str]]] = {}
        self._contents: list[np.ndarray] = []

    def add(self, change: Merge) -> None:
        redrawn = _redrawn(change) if self._facts.annotations else change.files[:0]
        counts, lists = _changes(change, self._facts.label_table, redrawn)
        if len(redrawn):
            fresh = change.fresh[change.fresh["file"].isin(redrawn.index)]
            held = change.pieces[among(change.pieces["source"], redrawn["was"])]
            kept = int(found_runs(fresh, held, self._facts.rule.stride or 1)[0]["count"].sum())
            counts["added"] -= kept
            self._redrawn.update(kept=kept, dropped=int(held["count"].sum()) - kept)
        self._counts.update(counts)
        self._unlabelled += int(change.unlabelled.sum())
        self._read_again |= bool(change.outdated.any())
        self.tiles_lost += int(change.pieces["count"].sum() - change.kept["count"].sum())
        for what, names in lists.items():
            count, first = self._lists.get(what, (0, []))
            self._lists[what] = count + len(names), [*first, *names[:_NAMED]][:_NAMED]
        # One piece stands for its image, and twins are alike in that too.
        for pieces in (change.kept, change.fresh):
            is_first = (pieces["count"] > 0) & opens_image(pieces)
            self._contents.append(pieces.loc[is_first, "content"].to_numpy(np.uint64))

    def tell(self, summary: Summary, table: Table, totals: Totals) -> None:
        """`table` and `totals` are the data set's, after the ingest."""
        facts = table.version.facts
        for name, count in self._counts.items():
            setattr(summary, name, count)
        summary.sizes = _sizes(totals, facts)
        summary.notes += [_note(what, *listed) for what, listed in self._lists.items() if listed[0]]
        if self._redrawn:
            summary.notes.append(
                f"Of their tiles, {self._redrawn['kept']:,} stay with their features, and "
                f"{self._redrawn['dropped']:,} are dropped since nothing labels them."
            )
        if self._unlabelled:
            summary.notes.append(
                f"Tiles that lost labels of their own, since they are gone, changed or labelled anew: "
                f"{self._unlabelled:,}. Version {table.version.number - 1} has them."
            )
        revision = facts.rule.reading
        if older := sum(count for then, count in totals.readings.items() if int(then) < revision):
            # Finding them may read the whole table, which a daily addition should not pay for.
            names = table.sources_where(lambda rows: rows["reading"] < revision)
            first = [*islice(names, min(older, _NAMED) if self._read_again else 0)]
            what = "Files that remain under an older reading until they are ingested again"
            summary.notes.append(_note(what, older, first))
        summary.notes += _spellings(totals.labels)
        (contents := np.concatenate(self._contents)).sort()  # `np.unique` takes four times the memory
        if len(twins := contents[1:][contents[1:] == contents[:-1]]) and (
            sets := contradictions(table.version, table.files_with(content=twins))
        ):
            summary.notes.append(
                "Identical images under different labels, which are left out of training and scoring: "
                f"{listing((' = '.join(names) for names in sets), 10)}."
            )


def _note(what: str, count: int, first: list[str]) -> str:
    rest = f" and {count - len(first):,} more" * (count > len(first))
    return f"{what}: {count:,}" + f" ({', '.join(first)}{rest})" * bool(first) + "."


def _redrawn(change: Merge) -> pd.DataFrame:
    """The files that are held with the same pixels, and other annotations."""
    files, before = change.files, change.before
    if not is_outlined(change.fresh) or change.pieces.empty:
        return files[:0]
    differs = (files["digest"] != before["digest"]) & ~is_dropped(before)
    return files[differs & (whole_digests(files) == whole_digests(before))]


def _changes(
    change: Merge, from_table: bool, redrawn: pd.DataFrame
) -> tuple[dict[str, int], dict[str, pd.Series]]:
    """The counts for the summary, and the files to name under each heading."""
    files, before, held = change.files, change.before, change.held[~is_dropped(change.held)]
    fresh = change.fresh[~change.fresh["file"].isin(files.index[change.rejoined])]
    is_fresh = among(files["source"], fresh["source"])
    is_new, left_out = files["was"].isna(), is_dropped(before) & ~is_fresh
    known = ~is_new & ~left_out
    moved = known & ~files["copy"] & (files["place"] != before["place"])
    relabelled = known & change.relabelled
    ended = held[~among(held["source"], files["was"].dropna())]
    overwritten = ended[among(ended["source"], files["source"])]
    remade = files.loc[known & is_fresh & ~is_dropped(before) & ~files.index.isin(redrawn.index), "source"]
    dropped = ended.loc[among(ended["source"], change.gone), "source"]
    counts = {
        "added": int(fresh["count"].sum()),
        "replaced": len(overwritten) + len(remade),
        "dropped": len(dropped),
        "moved": int(moved.sum()),
        "relabelled": int(relabelled.sum()),
    }

    label, offered = change.labels[LABEL], files[LABEL]  # missing where tiles are offered their own
    renamed = files["was"].mask(files["was"] != files["source"], files["was"] + " to " + files["source"])
    lacks_tiles = among(files["source"], _lacking(change.kept, change.fresh))
    lacked_tiles = among(files["was"].fillna(files["source"]), _lacking(change.pieces))
    lists = {
        "Files read again for a newer revision of the reading, and replaced since they differ": files.loc[
            change.outdated & is_fresh, "source"
        ],
        "Files read again for a newer revision of the reading, and found the same": files.loc[
            change.outdated & ~is_fresh, "source"
        ],
        "Files that moved": renamed[moved],
        "Files whose labels changed": files.loc[relabelled, "source"],
        "Files with new content, which has none of the old content's labels": _disinherited(
            change, overwritten
        ),
        "Files that keep a label given earlier, and not their folder's": files.loc[
            known & (offered.fillna("") != "") & (label != offered), "source"
        ],
        "Files dropped, since they are not among these sources": dropped,
        "Files left out, since they were dropped; `restore=True` takes them back": files.loc[
            left_out, "source"
        ],
        "Dropped files that were taken back": files.loc[is_dropped(before) & is_fresh, "source"],
        "Files with dropped tiles, which stay out; `restore=True` takes them back": files.loc[
            lacks_tiles, "source"
        ],
        "Files whose dropped tiles are back": files.loc[lacked_tiles & is_fresh & ~lacks_tiles, "source"],
        "Copies of held files, which add nothing": files.loc[
            files["copy"] & ~files["is_array"] & ~is_fresh, "source"
        ],
        "Images added beside others of the same name; `exact=True` keeps only these": files.loc[
            is_new
            & ~among(files["source"], held["source"])
            & among(files["relative"], change.kept["relative"]),
            "source",
        ],
        "New images with no label, since this data set's labels come from a table": files.loc[
            is_new & (label == "") & offered.notna() & from_table, "source"
        ],
        "Files with tiles that lost labels of their own": change.unlabelled.index.to_series(),
        "Files whose annotations changed": redrawn["source"],
    }
    return counts, lists


def _lacking(*tables: pd.DataFrame) -> list[str]:
    """The sources of which single tiles were dropped."""
    return [source for table in tables for source in table["source"][is_left_out(table)].unique()]


def _disinherited(change: Merge, overwritten: pd.DataFrame) -> pd.Series:
    now = (
        change.labels.set_axis(change.files["source"])
        .reindex(overwritten["source"])
        .set_axis(overwritten.index)
    )
    old = overwritten[label_columns(overwritten)].fillna("")
    return overwritten.loc[((old != "") & (old != now[old.columns])).any(axis=1), "source"]


def _spellings(labels: Iterable[str]) -> Iterator[str]:
    spellings = defaultdict(set)
    for label in labels:
        spellings[" ".join(unicodedata.normalize("NFKC", label).casefold().split())].add(label)
    if alike := [" and ".join(map(repr, sorted(words))) for words in spellings.values() if len(words) > 1]:
        yield f"Labels that differ only in case or spacing are separate classes: {listing(sorted(alike))}."


def _sizes(totals: Totals, facts: Facts) -> str:
    if not totals.heights:
        return "no size"
    least, most = (f"{end(map(int, totals.heights))} × {end(map(int, totals.widths))}" for end in (min, max))
    bands = f" in {facts.channels} channels" * (facts.channels > 1)
    return f"{least if least == most else f'{least} to {most}'} px, {facts.dtype}{bands}"
