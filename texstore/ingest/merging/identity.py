"""Telling which held file each arriving one is, and naming those that are new or have moved."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pandas as pd

from texstore import inputs
from texstore.ingest.tables import place_of
from texstore.inputs.sources.bands import images_below
from texstore.storage.pieces import among, is_dropped, whole_digests

_COPY = ["relative", "digest"]

InUse = Callable[[pd.Series], np.ndarray]
"""Which of some names the data set has already, whether or not their files are among those held here."""
IsThere = Callable[[str, str], bool]
"""Whether a folder still holds the image of some location."""


def recognise(
    files: pd.DataFrame, held: pd.DataFrame, exact: bool, in_use: InUse, bands: str | None = None
) -> pd.DataFrame:
    """The files with three more columns. Both tables have a row a file, and `content` sums its pieces'.

    `was` is the source of the held file that is the same picture, if there is one. `copy` says that the held
    one may still be where it was. `source` is the file's name from now on.
    """
    held = held.iloc[np.argsort(is_dropped(held), kind="stable")]  # of two twins, the one that was kept
    if held.empty:
        nothing = pd.Series(None, files.index, dtype="str")
        return files.assign(was=nothing, copy=False, source=new_names(files, in_use))
    digests = files["digest"]
    if (accompanied := digests != files["bare_digest"]).any():  # it may be held from before it had companions
        files = files.assign(
            digest=digests.mask(accompanied & ~among(digests, held["digest"]), files["bare_digest"])
        )
    files, held = (
        table.assign(own_stamp=_own_stamps(table), digest=whole_digests(table)) for table in (files, held)
    )
    here, is_there = paired(files, held, ["place"]), _looking_for(bands)
    places = pd.concat(files[name] for name in ("place", "vacated") if name in files)
    was = paired(files, held, ["place", "digest"])

    def unpaired() -> tuple[pd.DataFrame, pd.DataFrame]:
        return files[was.isna()], held[~among(held["source"], was.dropna())]

    # The same bytes count for more than the same pixels, under a new mask or saved again.
    for same in ("digest", "own_stamp", "content"):
        rest, free = unpaired()
        was = was.fillna(paired(rest[rest[same] != ""], free, ["place", same]))
        if same != "own_stamp":
            rest, free = unpaired()
            gone = free.loc[_have_left(free, rest, same, places, exact, is_there), "source"]
            for keys in (["relative", same], [same]):
                rest, free = unpaired()
                was = was.fillna(paired(rest, free[among(free["source"], gone)], keys))
    rest, free = unpaired()
    originals = paired(rest[here[rest.index].isna()], free[~among(free["source"], here.dropna())], _COPY)
    files = files.assign(was=was.fillna(originals), copy=files.index.isin(originals.dropna().index))
    return files.assign(source=_sources(files, held, here, in_use), digest=digests).drop(columns="own_stamp")


def _own_stamps(files: pd.DataFrame) -> pd.Series:
    """Without their companions', since an image with a new side file is still the same picture."""
    return files["stamp"].str.replace(r"\+.*", "", regex=True)


def paired(files: pd.DataFrame, held: pd.DataFrame, keys: list[str]) -> pd.Series:
    """For each file, the source of a held one that agrees with it in these columns. None serves twice."""
    if files.empty or held.empty:
        return pd.Series(None, files.index, dtype="str")
    ours, theirs = (
        table[keys].assign(turn=table.groupby(keys).cumcount() if table.duplicated(keys).any() else 0)
        for table in (files, held)
    )
    return ours.merge(theirs.assign(source=held["source"]), how="left")["source"].set_axis(files.index)


def _have_left(
    held: pd.DataFrame, files: pd.DataFrame, same: str, places: pd.Series, exact: bool, is_there: IsThere
) -> np.ndarray:
    """For each held file, whether one with the `same` arrives from elsewhere, and it has left its place."""
    arrives = held[same].isin(files[same]) if same == "content" else among(held[same], files[same])
    left = np.array(arrives & (exact | among(held["place"], places) | (held["place"] == "")))
    if (unsure := np.asarray(arrives) & ~left).any():
        pairs = held[unsure].merge(files.drop_duplicates(same), on=same, suffixes=("", "_now"))
        columns = pairs[["place", "relative", "stamp", "root", "relative_now", "stamp_now"]]
        left[unsure] = [_has_left(is_there, *pair) for pair in columns.to_numpy().tolist()]
    return left


def _has_left(
    is_there: IsThere, place: str, relative: str, stamp: str, root: str, relative_now: str, stamp_now: str
) -> bool:
    """A store knows no absolute path, but can tell the right one among the folders above the new file."""
    for folder in _folders_above(f"{root.rstrip('/')}/{relative_now}"):
        if place_of(location := f"{folder}/{relative}") == place:
            return not is_there(folder, location)
    return inputs.is_same_inode(stamp, stamp_now)


def _looking_for(bands: str | None) -> IsThere:
    """No file lies at the location of an image whose bands are files, so its folder is listed, once."""
    if bands is None:
        return lambda _, location: bool(inputs.file_entry(location) or inputs.is_zarr(location))
    listed = cache(partial(images_below, pattern=bands))
    return lambda folder, location: location in listed(folder)


def _folders_above(location: str) -> Iterator[str]:
    while "/" in location:
        yield (location := location.rpartition("/")[0])


def _sources(files: pd.DataFrame, held: pd.DataFrame, here: pd.Series, in_use: InUse) -> pd.Series:
    """A place keeps its name, and so does a file that keeps its relative path. Others get new names."""
    relative_before = files[["was"]].merge(held, "left", left_on="was", right_on="source")["relative"]
    stays = (files["relative"] == relative_before.set_axis(files.index)) & ~among(files["was"], here.dropna())
    sources = here.fillna(files["was"].where(stays))

    def is_taken(names: pd.Series) -> np.ndarray:
        return among(names, sources.dropna()) | in_use(names) & ~among(names, files["was"].dropna())

    return sources.fillna(new_names(files[sources.isna()], is_taken))


def new_names(files: pd.DataFrame, is_taken: InUse) -> pd.Series:
    """Relative paths, behind as few of their root's folders as make them distinct.

    The image of another data set comes with a `name`, and that data set for its root.
    """
    names = wanted = files.get("name", files["relative"])
    if files["is_array"].all():  # an array's place is a name too
        return names.mask(is_taken(names), files["place"])
    roots = {root: root.strip("/").split("/") for root in files["root"].unique()}
    for depth in range(1, max(map(len, roots.values())) + 1):
        if names.is_unique and not is_taken(names).any():
            return names
        prefixes = {root: "/".join([*folders[-depth:], ""]) for root, folders in roots.items()}
        names = files["root"].map(prefixes) + wanted
    clashing = names.duplicated(keep=False) | is_taken(names)
    return names.mask(clashing, files["place"] + "/" + names)
