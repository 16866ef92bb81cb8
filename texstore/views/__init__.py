"""Lazy xarray views of a data set, built from its log without opening a segment."""

from texstore.views.added import TileKeys
from texstore.views.conditions import Condition
from texstore.views.duplicates import contradictions, contradictions_in
from texstore.views.features import features_view
from texstore.views.index import TileIndex
from texstore.views.pixels import colour_notes, read_tiles, tiles_view
from texstore.views.recipes import Names, exact_spec, require_code
from texstore.views.selection import (
    Selection,
    as_recorded,
    identity,
    images_without_tiles,
    select,
    selected_pieces,
    selection_attrs,
)

__all__ = [
    "Condition",
    "Names",
    "Selection",
    "TileIndex",
    "TileKeys",
    "as_recorded",
    "colour_notes",
    "contradictions",
    "contradictions_in",
    "exact_spec",
    "features_view",
    "identity",
    "images_without_tiles",
    "read_tiles",
    "require_code",
    "select",
    "selected_pieces",
    "selection_attrs",
    "tiles_view",
]
