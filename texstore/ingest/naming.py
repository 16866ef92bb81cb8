"""Telling which of the images given a data set already has, and naming the others."""

import pandas as pd

from texstore.storage.pieces import among


def assign_sources(files: pd.DataFrame, table: pd.DataFrame) -> pd.Series:
    """The source of each file: that of the file at the same place, that of its original, or a new one."""
    held = table.drop_duplicates("source")
    by_place = files[["place"]].merge(held[["place", "source"]], how="left")
    sources = pd.Series(by_place["source"].array, files.index)
    sources = sources.fillna(
        _originals(files[sources.isna()], held[~among(held["source"], sources.dropna())])
    )
    return sources.fillna(_new_names(files[sources.isna()], held["source"]))


def _originals(files: pd.DataFrame, held: pd.DataFrame) -> pd.Series:
    """A file with the relative path and the bytes of one held is a copy of it."""
    keys = ["relative", "digest"]
    copies = files[keys].drop_duplicates().reset_index(names="at").merge(held.drop_duplicates(keys), on=keys)
    return copies.set_index("at")["source"]


def _new_names(files: pd.DataFrame, taken: pd.Series) -> pd.Series:
    """Relative paths, behind as few of their root's folders as make them distinct."""
    roots = {root: root.strip("/").split("/") for root in files["root"].unique()}
    names = files["relative"]
    for depth in range(1, max(map(len, roots.values()), default=0) + 1):
        if names.is_unique and not among(names, taken).any():
            return names
        prefixes = {root: "/".join([*folders[-depth:], ""]) for root, folders in roots.items()}
        names = files["root"].map(prefixes) + files["relative"]
    clashing = names.duplicated(keep=False) | among(names, taken)
    return names.mask(clashing, files["place"] + "/" + names)
