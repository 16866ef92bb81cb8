"""Giving single tiles labels."""

import numpy as np
import pandas as pd

from texstore.errors import InputError, counted, listing
from texstore.ingest.merging.runs import cut_by_labels
from texstore.inputs.features.places import EXTENT, misfits
from texstore.inputs.labels.candidates import Images
from texstore.inputs.labels.tiles import TileRows, in_words, require_agreement
from texstore.storage.pieces import LABEL_PREFIX, has_records, is_outlined, label_columns
from texstore.views.codes import group_names
from texstore.views.grids import tiles_of


class TileLabels:
    """A table's rows, matched with the tiles of a data set's pieces."""

    def __init__(self, table: pd.DataFrame, rows: TileRows, images: Images, stride: int) -> None:
        self._rows, self._images, self._stride = rows, images, stride
        image = pd.Index([each.location for each in images.found]).get_indexer(table["source"])
        self._listed = np.flatnonzero(np.isin(image, rows.places["image"]))
        listed = table.iloc[self._listed]
        piece, y, x = tiles_of(listed, stride)
        self._piece = piece = self._listed[piece]
        self._tiles = pd.DataFrame(
            {"image": image[piece], "page": table["page"].to_numpy()[piece], "y": y, "x": x}
        )
        self._tiles = self._tiles.assign(
            **{name: table[name].to_numpy()[piece] for name in EXTENT if name in table}
        )
        if "region" in rows.places:
            self._tiles["region"] = table["outline"].array[piece]
        places = rows.places.assign(
            **{
                axis: pd.to_numeric(rows.places[axis], errors="coerce")
                for axis in "yx"
                if axis in rows.places
            }
        )
        # A number for each place, shared by its rows and its tile.
        both = pd.concat([places, self._tiles[places.columns]], ignore_index=True)
        numbers = both.groupby([*places], dropna=False, sort=False).ngroup().to_numpy()
        self._row_places, self._tile_places = np.split(numbers, [len(places)])
        self._is_stray = ~np.isin(self._row_places, self._tile_places)
        varies = listed[label_columns(table)].groupby(listed["source"]).nunique().gt(1).any(axis=None)
        self._files_are_uniform = not (is_outlined(table) or varies or has_records(listed).any())

    @property
    def are_about_files(self) -> bool:
        """Whether each image has one set of labels, before and after, so that the places say nothing.

        So it is with an export that has all the tiles of its images, and with whole images, whose `y` and `x`
        may be a stage's.
        """
        rows, is_tiled = self._rows, bool(self._stride)
        values = rows.cells.groupby(rows.places["image"]).nunique(dropna=not is_tiled)
        has_every_tile = rows.is_export and bool(np.isin(self._tile_places, self._row_places).all())
        return (
            not values.gt(1).any(axis=None) and self._files_are_uniform and (has_every_tile or not is_tiled)
        )

    def applied(self, table: pd.DataFrame) -> pd.DataFrame:
        """The same pieces, perhaps with other labels, with the rows' labels. The tiles keep their order."""
        self._check()
        given = self._rows.cells.groupby(self._row_places).first().reindex(self._tile_places)
        given = given.add_prefix(LABEL_PREFIX).reset_index(drop=True)
        if (
            group := f"{LABEL_PREFIX}group"
        ) in given:  # an export spells out the group that a tile has anyway
            given[group] = given[group].mask(given[group] == group_names(table).array[self._piece])
        table = table.assign(**{name: "" for name in given if name not in table})
        labels = given.fillna(table[given.columns].iloc[self._piece].reset_index(drop=True))
        pieces = cut_by_labels(table, self._tiles.assign(piece=self._piece), labels, self._stride)
        added = pieces["order"].duplicated().cumsum().to_numpy()
        return pieces.assign(order=pieces["order"].to_numpy() + added).reset_index(drop=True)

    def _check(self) -> None:
        rows, strays = self._rows, self._rows.places[self._is_stray]
        if len(strays):
            raise InputError(
                f"In {rows.title}, no tile is where {counted(len(strays), 'row')} would have one, such as "
                f"{in_words(strays, self._images)}. Name tiles as an export does, or rename the columns "
                "that are not their places."
            )
        is_shared = pd.Series(self._tile_places).duplicated() & np.isin(self._tile_places, self._row_places)
        if is_shared.any():
            place = in_words(self._tiles.loc[is_shared, rows.places.columns], self._images)
            raise InputError(f"In {rows.title}, several regions start at {place}. Add the column region.")
        self._require_same_tiles()
        require_agreement(rows, self._images)

    def _require_same_tiles(self) -> None:
        """A new segmentation gives old ids to other objects."""
        rows, (places, firsts) = self._rows, np.unique(self._tile_places, return_index=True)
        tiles = self._tiles.iloc[firsts[places.searchsorted(self._row_places)]]
        differs = misfits(rows.boxes, {name: tiles[name].to_numpy() for name in rows.boxes})
        if (is_stale := differs.any(axis=1).to_numpy()).any():
            first = int(is_stale.argmax())
            name = differs.columns[differs.iloc[first]][0]
            raise InputError(
                f"In {rows.title}, {counted(is_stale.sum(), 'row')} would label other tiles than they "
                f"describe: {in_words(rows.places[is_stale], self._images)} has the {name} "
                f"{tiles[name].iloc[first]}, and its row says {rows.boxes[name].iloc[first]:.0f}. Export the "
                f"data set again, or if the rows do name the right tiles, leave out {listing(rows.boxes, 5)}."
            )
