"""Which label wins: one stated now, then one from a move, then one that is held, then one from the path.

These are the labels of whole files. `own_labels` says how those of their tiles follow.
"""

import pandas as pd

from texstore import inputs
from texstore.errors import UsageError
from texstore.ingest.merging.origins import newly_stated
from texstore.ingest.tables import STATED_PREFIX, is_coordinate
from texstore.storage.pieces import (
    LABEL,
    LABEL_PREFIX,
    REGION_COLUMNS,
    file_labels,
    has_records,
    is_outlined,
    label_columns,
)
from texstore.storage.rule import Rule


def by_file(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """A row a file, with its pieces' summed `content`. It `varies` if they have labels of their own."""
    if table[key].is_unique and not is_outlined(table) and not has_records(table).any():
        return table.assign(varies=False)
    names = [*filter(is_coordinate, table.columns)]
    shared = file_labels(table, key, names)
    varies = (shared.isna() & table[names].notna()).any(axis=1) | is_outlined(table)
    varies |= has_records(table).groupby(table[key]).transform("any")
    content = table.groupby(key)["content"].transform("sum")
    return table.assign(**shared, content=content, varies=varies).drop_duplicates(key)


def settle_labels(
    files: pd.DataFrame, before: pd.DataFrame, patterns: list[str], afresh: bool
) -> pd.DataFrame:
    """The label columns of each file. `before` has the held file that it is, or missing values."""
    names = list(dict.fromkeys([*label_columns(before), *label_columns(files)]))
    offered, held = (table.reindex(columns=names).astype("str") for table in (files, before))
    if afresh:
        return offered.fillna("")
    kept = held.replace("", None)
    # A file in a folder that has no label had it taken away.
    kept[LABEL] = kept[LABEL].mask(before["relative"].str.contains("/", regex=False), held[LABEL])
    stated = files.filter(regex=f"^{STATED_PREFIX}").rename(columns=_unstated).reindex(columns=names)
    moved = _moved_labels(files, before, offered, held, patterns)
    return (
        newly_stated(stated.astype("str"), files, before)
        .fillna(moved)
        .fillna(kept)
        .fillna(offered)
        .fillna("")
    )


def _unstated(name: str) -> str:
    return LABEL_PREFIX + name.removeprefix(STATED_PREFIX)


def _moved_labels(
    files: pd.DataFrame, before: pd.DataFrame, offered: pd.DataFrame, held: pd.DataFrame, patterns: list[str]
) -> pd.DataFrame:
    """Moving a file says what its new path says and its old one did not, and unsays what only that said."""
    moved = before["place"].notna() & (files["place"] != before["place"])
    moved &= files["relative"] != before["relative"]
    if not moved.any():
        return offered[:0]
    paths = [*before.loc[moved, "relative"], *files["relative"]]
    found = [inputs.Found(path, path, "", "", 0) for path in paths]
    says = inputs.label_images(found, remembered=patterns).columns.add_prefix(LABEL_PREFIX)
    says = says.reindex(columns=offered.columns, fill_value="")
    old, new = (
        says[: moved.sum()].set_axis(files.index[moved]),
        says[moved.sum() :].set_axis(files.index)[moved],
    )
    offered = offered[moved].fillna("")
    return offered.where((old != new) & ((offered != "") | (held[moved] == old)))


def updated(table: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The table, with the values that `others` has for its sources wherever those are not missing."""
    if table.empty or others.empty or others.shape[1] == 1:
        return table
    found = (
        others.drop_duplicates("source").set_index("source").reindex(table["source"]).set_axis(table.index)
    )
    return table.assign(**{name: found[name].fillna(table.get(name, "")) for name in found})


def labels_differ(table: pd.DataFrame, before: pd.DataFrame) -> pd.Series:
    names = label_columns(table)
    return (table[names] != before.reindex(columns=names, fill_value="").fillna("")).any(axis=1)


def require_free_names(table: pd.DataFrame, rule: Rule) -> None:
    """Refuse a user's coordinate that those of regions would hide."""
    for name in REGION_COLUMNS if rule.regions else ():
        if f"{LABEL_PREFIX}{name}" in table:
            raise UsageError(f"Regions have a coordinate {name} of their own. Give yours another name.")
