"""Where a union has each image from, so that joining a data set again is like ingesting a folder again."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from texstore.ingest.merging.identity import paired
from texstore.storage.documents import digest
from texstore.storage.pieces import JOINED_FROM, among, label_columns, whole_digests
from texstore.storage.table import Table

_MARK = "+["  # the stamp has no part of its own before the `+`, and so vouches for no pixel


class Origin(NamedTuple):
    """An image as its data set had it when it was joined. The union keeps this in the image's `stamp`."""

    dataset: str
    place: str
    labels: dict[str, str]


def stamps(files: pd.DataFrame) -> list[str]:
    names = label_columns(files)
    files = files.fillna(dict.fromkeys(names, ""))
    return [
        "+"
        + json.dumps(
            Origin(root, place, {name: cell for name, cell in zip(names, cells, strict=True) if cell})
        )
        for root, place, *cells in files[["root", "place", *names]].to_numpy().tolist()
    ]


def _origin(stamp: str, place: str = "") -> Origin:
    """An image that was ingested from its file has no data set."""
    return Origin(*json.loads(stamp[1:])) if stamp.startswith(_MARK) else Origin("", place, {})


def origins_of(pieces: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """The data set that each piece came from, and the labels that its image came with.

    For an image that was ingested from its file, they are "" and missing.
    """
    codes, distinct = pieces["stamp"].factorize()
    origins = [*map(_origin, distinct)]
    datasets = pd.Series(pd.array([origin.dataset for origin in origins], "str")[codes], pieces.index)
    labels = pd.DataFrame([origin.labels for origin in origins], columns=label_columns(pieces), dtype="str")
    labels = labels.fillna("").iloc[codes].set_axis(pieces.index).mask(datasets == "", axis=0)
    if JOINED_FROM in pieces:
        datasets = datasets.mask(pieces[JOINED_FROM] != "", pieces[JOINED_FROM])
    return datasets, labels


def is_joined(table: pd.DataFrame) -> pd.Series:
    """Whether each row came from another data set."""
    return table["stamp"].str.startswith(_MARK)


def newly_stated(stated: pd.DataFrame, files: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """The labels, less those that a data set gave last time too. The union may have changed them since."""
    if not (joined := is_joined(files) & before["stamp"].notna()).any():
        return stated
    _, earlier = origins_of(before.loc[joined, ["stamp"]].reindex(columns=["stamp", *stated]))
    earlier = earlier.fillna("")
    return stated.mask(stated == earlier.reindex(stated.index))


def placed(files: pd.DataFrame, target: Table, sources: Sequence[Table]) -> pd.DataFrame:
    """For each of the data sets' files, where it stands in the union.

    `place` is its place there, `held` the source of the union's image that it is or replaces, if any, and
    `vacated` that image's place if the file has moved away from it.
    """
    own = places_in_union(files)
    files = files.assign(digest=whole_digests(files))
    # Two versions of a data set may have different files at one place.
    own = own.mask(own.duplicated(), _places((own + files["digest"])[own.duplicated()]))
    rows = target.files_with(place=own, digest=files["digest"], content=files["content"]).drop_duplicates(
        "source"
    )
    origins = [_origin(*pair) for pair in rows[["stamp", "place"]].to_numpy().tolist()]
    held = rows.assign(
        digest=whole_digests,
        root=pd.array([origin.dataset for origin in origins], "str"),
        place=pd.array([origin.place for origin in origins], "str"),
    )

    place_of, found = rows.set_index("source")["place"], pd.Series(None, files.index, dtype="str")

    def pair(others: pd.DataFrame, *keys: str) -> pd.Series:
        """Of the files and the images that are still alone."""
        new = paired(files[found.isna()], others[~among(others["source"], found.dropna())], [*keys])
        found.update(new)
        return new.map(place_of).astype("str").reindex(files.index)

    adopted = pair(held, "place", "digest")  # the same file, perhaps through another data set
    departed = _departed(held[~among(held["source"], found.dropna())], sources)
    vacated = pair(departed, "root", "digest")
    pair(held, "root", "place")  # rewritten, or under a new mask
    vacated = vacated.fillna(pair(departed, "root", "content"))
    pair(held, "relative", "digest")  # a copy
    place = adopted.mask(among(adopted.fillna(""), own)).fillna(own)
    return pd.DataFrame({"place": place, "held": found, "vacated": vacated.fillna("")})


def places_in_union(files: pd.DataFrame) -> pd.Series:
    """For files of the data sets that `root` names."""
    return _places(files["root"] + "/" + files["place"])


def _places(texts: pd.Series) -> pd.Series:
    return pd.Series([digest(text.encode()) for text in texts.tolist()], texts.index, dtype="str")


def _departed(held: pd.DataFrame, sources: Sequence[Table]) -> pd.DataFrame:
    """The images whose data set has nothing at their place any more."""
    for source in sources:
        is_own = held["root"] == source.version.name
        present = source.files_with(place=held.loc[is_own, "place"])["place"]
        held = held[~(is_own & among(held["place"], present))]
    return held
