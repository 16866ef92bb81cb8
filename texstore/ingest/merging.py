"""What arriving images change in one version of a data set."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.ingest.naming import assign_sources
from texstore.storage import pieces
from texstore.storage.pieces import among, label_columns, stack


class Merge(NamedTuple):
    fresh: pd.DataFrame
    """The pieces of images that are new, or have new pixels."""
    relabelled: pd.DataFrame
    dropped: pd.Series
    kept: pd.DataFrame
    """The pieces of the version whose pixels stay."""
    replaced: int

    @property
    def put(self) -> pd.DataFrame:
        table = stack([self.fresh, self.relabelled])
        return table[[*pieces.COLUMNS, *label_columns(table)]].astype(pieces.COLUMNS)


def merge(
    table: pd.DataFrame, arrivals: pd.DataFrame, damaged: list[str], relabel: bool, exact: bool
) -> Merge:
    """Unless `relabel`, held images only gain the labels they lack: someone may have corrected the rest."""
    files = arrivals.drop_duplicates("file").set_index("file")
    files["source"] = assign_sources(files, table)
    sound = table[~among(table["source"], table.loc[among(table["segment"], damaged), "source"])]
    held = sound[["source", "digest"]].drop_duplicates("source")
    same = files[["source", "digest"]].merge(held, how="left", indicator=True)["_merge"].to_numpy() == "both"

    fresh = arrivals[arrivals["file"].isin(files.index[~same])]
    fresh = _numbered(fresh.assign(source=files["source"].reindex(fresh["file"]).array), table)
    replaced = among(table["source"], files.loc[~same, "source"])
    absent = ~among(table["source"], files["source"]) if exact else np.zeros(len(table), bool)
    kept = table[~replaced & ~absent]
    relabelled = with_labels(kept, files[same])
    if not relabel:
        fresh, relabelled = (
            with_labels(fresh, table[replaced], blanks=False),
            with_labels(relabelled, kept, blanks=False),
        )
    relabelled = relabelled[labels_differ(relabelled, kept)]
    return Merge(
        fresh, relabelled, table.loc[absent, "source"], kept, table.loc[replaced, "source"].nunique()
    )


def with_labels(table: pd.DataFrame, others: pd.DataFrame, blanks: bool = True) -> pd.DataFrame:
    """The table, with the labels that `others` has for its sources. `blanks` copies the empty ones too."""
    if table.empty or others.empty:
        return table
    labels = others.drop_duplicates("source").set_index("source")[label_columns(others)]
    found = labels.reindex(table["source"]).set_axis(table.index)
    found = found if blanks else found.mask(found == "")
    return table.assign(**{name: found[name].fillna(table.get(name, "")) for name in found})


def labels_differ(table: pd.DataFrame, before: pd.DataFrame) -> pd.Series:
    names = label_columns(table)
    return (table[names] != before.reindex(columns=names, fill_value="")).any(axis=1)


def _numbered(fresh: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Files follow their segments, so that one read serves many. An array's images keep their order."""
    if len(fresh) and (fresh["digest"] != "").all():
        fresh = fresh.iloc[np.lexsort((fresh["start"], fresh["segment"].factorize()[0]))]
    return fresh.assign(order=table["order"].to_numpy().max(initial=-1) + 1 + np.arange(len(fresh)))
