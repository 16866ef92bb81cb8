"""Which label wins: one stated now, then one that the data set has, then one from the folders."""

import pandas as pd

from texstore.storage.pieces import LABEL_PREFIX, label_columns

# Marks the columns that a table or a pattern gave to this ingest. They are missing where it was silent.
STATED_PREFIX = "stated:"


def updated(table: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The table, with the values that `others` has for its sources wherever those are not missing."""
    if table.empty or others.empty or others.shape[1] == 1:
        return table
    found = (
        others.drop_duplicates("source").set_index("source").reindex(table["source"]).set_axis(table.index)
    )
    return table.assign(**{name: found[name].fillna(table.get(name, "")) for name in found})


def stated_labels(files: pd.DataFrame) -> pd.DataFrame:
    names = {
        name: LABEL_PREFIX + name.removeprefix(STATED_PREFIX)
        for name in files
        if name.startswith(STATED_PREFIX)
    }
    return files[["source", *names]].rename(columns=names)


def kept_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The labels that folders do not override. A file in a folder that has no label had it taken away."""
    kept = table[label_columns(table)].replace("", None).assign(source=table["source"])
    label = f"{LABEL_PREFIX}label"
    return kept.assign(
        **{label: kept[label].mask(table["relative"].str.contains("/", regex=False), table[label])}
    )


def labels_differ(table: pd.DataFrame, before: pd.DataFrame) -> pd.Series:
    names = label_columns(table)
    return (table[names] != before.reindex(columns=names, fill_value="")).any(axis=1)
