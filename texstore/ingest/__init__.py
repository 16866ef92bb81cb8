"""From users' images to a new version of a data set."""

from .editing import drop_images, relabel
from .grey_scale import range_notes
from .job import ingest
from .options import Options, mirror_name
from .summary import BadFilesError, Summary

__all__ = [
    "BadFilesError",
    "Options",
    "Summary",
    "drop_images",
    "ingest",
    "mirror_name",
    "range_notes",
    "relabel",
]
