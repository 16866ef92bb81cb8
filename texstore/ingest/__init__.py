"""From users' images to a new version of a data set."""

from texstore.ingest.edits.choices import Choice
from texstore.ingest.edits.images import drop_images, relabel
from texstore.ingest.edits.tiles import Edit, drop_tiles, label_tiles
from texstore.ingest.edits.undoing import UNDOABLE, undo
from texstore.ingest.job import ingest
from texstore.ingest.options import Options, flat, mirror_name
from texstore.ingest.summary import BadFilesError, Summary
from texstore.ingest.value_range import range_notes

__all__ = [
    "UNDOABLE",
    "BadFilesError",
    "Choice",
    "Edit",
    "Options",
    "Summary",
    "drop_images",
    "drop_tiles",
    "flat",
    "ingest",
    "label_tiles",
    "mirror_name",
    "range_notes",
    "relabel",
    "undo",
]
