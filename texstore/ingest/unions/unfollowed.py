"""Notes on what a union keeps after a join, though its data sets have since corrected or dropped it."""

from collections.abc import Iterator, Sequence

import pandas as pd

from texstore.errors import listing
from texstore.ingest.merging import origins
from texstore.ingest.unions.rejoining import tile_places
from texstore.storage import log
from texstore.storage.log import Version
from texstore.storage.pieces import file_labels, is_dropped, is_left_out, label_columns
from texstore.storage.table import Table
from texstore.views.grids import tiles_of

_REMEDY = "With `exact=True`, the union has only what you join."


def unfollowed_notes(union: Table, sources: Sequence[Version]) -> Iterator[str]:
    for name, source in {source.name: source for source in sources}.items():
        theirs = Table(log.logged(source.objects, name, source.number)).read()
        theirs = theirs.assign(file=origins.places_in_union(theirs.assign(root=name)))
        ours = union.files_with(place=theirs["file"])
        ours = ours[ours["count"] > 0].assign(file=lambda pieces: pieces["place"])
        if ours.empty:
            continue
        if len(images := _relabelled(ours, theirs[~is_dropped(theirs)])):
            yield (
                f"Images that have other labels in {name} now, but keep theirs since they were not selected "
                f"again: {len(images):,} ({listing(images, 3)}). {_REMEDY}"
            )
        if len(tiles := _dropped(ours, theirs, source.facts.rule.stride or 0)):
            yield (
                f"Tiles that {name} has dropped, but the union keeps: "
                f"{len(tiles):,} ({listing(tiles.unique(), 3)}). {_REMEDY}"
            )


def _relabelled(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.Series:
    """The sources of the images whose labels there are neither those that they came with nor have here."""
    names = label_columns(theirs)
    ours = ours.assign(**{name: "" for name in names if name not in ours})
    now = file_labels(theirs, "file", names).groupby(theirs["file"]).first()
    now = now.reindex(ours["file"]).set_axis(ours.index)
    joined, present = origins.origins_of(ours)[1][names], file_labels(ours, "file", names)
    differs = now.notna() & joined.notna() & (now != joined) & (now != present)
    return ours.loc[differs.any(axis=1), "source"].drop_duplicates()


def _dropped(ours: pd.DataFrame, theirs: pd.DataFrame, stride: int) -> pd.Series:
    """For each of our tiles that they have dropped, its source."""
    thinned = theirs.loc[is_dropped(theirs) | is_left_out(theirs), "file"]
    ours, theirs = (each[each["file"].isin(thinned) & (each["count"] > 0)] for each in (ours, theirs))
    if ours.empty:
        return ours["source"]
    piece, y, x = tiles_of(ours, stride)
    sources = ours["source"].iloc[piece]
    if theirs.empty:
        return sources
    return sources[~tile_places(ours, piece, y, x).isin(tile_places(theirs, *tiles_of(theirs, stride)))]
