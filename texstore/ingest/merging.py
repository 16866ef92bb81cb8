"""What arriving images change in one version of a data set."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.ingest.labelling import kept_labels, labels_differ, stated_labels, updated
from texstore.ingest.naming import assign_sources
from texstore.ingest.options import Options
from texstore.storage import pieces
from texstore.storage.pieces import among, label_columns, stack


class Merge(NamedTuple):
    fresh: pd.DataFrame
    """The pieces of images that are new, or have new pixels."""
    kept: pd.DataFrame
    """The pieces of the version whose pixels stay."""
    amended: pd.DataFrame
    """Those of them whose labels, place or stamp change."""
    dropped: pd.Series
    replaced: int

    @property
    def put(self) -> pd.DataFrame:
        table = stack([self.fresh, self.amended])
        return table[[*pieces.COLUMNS, *label_columns(table)]].astype(pieces.COLUMNS)


def merge(table: pd.DataFrame, arrivals: pd.DataFrame, damaged: list[str], options: Options) -> Merge:
    files = arrivals.drop_duplicates("file").set_index("file")
    files["source"] = assign_sources(files, table)
    same = _is_held(files, table, damaged)
    replaced = among(table["source"], files.loc[~same, "source"])
    absent = ~among(table["source"], files["source"]) if options.exact else np.zeros(len(table), bool)

    labels = files[["source", *label_columns(files)]]
    if not options.afresh:
        labels = updated(updated(labels, kept_labels(table)), stated_labels(files))
    fresh = arrivals[arrivals["file"].isin(files.index[~same])]
    fresh = updated(fresh.assign(source=files["source"].reindex(fresh["file"]).array), labels)
    kept = table[~replaced & ~absent]
    amended = _amended(kept, updated(kept, labels[same]), files[same], options.exact, len(fresh) > 0)
    dropped = table.loc[absent, "source"]
    return Merge(_numbered(fresh, table), kept, amended, dropped, table.loc[replaced, "source"].nunique())


def _is_held(files: pd.DataFrame, table: pd.DataFrame, damaged: list[str]) -> np.ndarray:
    sound = table[~among(table["source"], table.loc[among(table["segment"], damaged), "source"])]
    held = sound[["source", "digest"]].drop_duplicates("source")
    found = files[["source", "digest"]].merge(held, how="left", indicator=True)
    return np.asarray(found["_merge"] == "both")


def _amended(
    kept: pd.DataFrame, relabelled: pd.DataFrame, files: pd.DataFrame, exact: bool, publishes: bool
) -> pd.DataFrame:
    """Only an exact ingest moves a file to its copy's place. New stamps alone are not worth a version."""
    here = files if exact else files[among(files["place"], kept["place"])]
    amended = updated(
        relabelled, here[["source", "place", "stamp"]].assign(mask_stamp=here["mask_stamp"].replace("", None))
    )
    changed = labels_differ(amended, kept) | (amended["place"] != kept["place"])
    if publishes or changed.any():
        changed |= (amended["stamp"] != kept["stamp"]) | (amended["mask_stamp"] != kept["mask_stamp"])
    return amended[changed]


def _numbered(fresh: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Files follow their segments, so that one read serves many. An array's images keep their order."""
    if len(fresh) and (fresh["root"] != "").all():
        fresh = fresh.iloc[np.lexsort((fresh["start"], fresh["segment"].factorize()[0]))]
    return fresh.assign(order=table["order"].to_numpy().max(initial=-1) + 1 + np.arange(len(fresh)))
