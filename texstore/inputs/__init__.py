"""Users' files, turned into pixels and labels. Nothing here builds a Dask graph or knows of stores."""

from .axes import CHANNEL_NAMES, find_axes
from .discovery import Found, discover
from .labels import Labelling, label_images
from .masks import find_masks
from .reading import Page, Survey, read, read_geo_tags, read_pages, survey
from .rule import READING_REVISION, Reading, from_array
from .stored import Picture

__all__ = [
    "CHANNEL_NAMES",
    "READING_REVISION",
    "Found",
    "Labelling",
    "Page",
    "Picture",
    "Reading",
    "Survey",
    "discover",
    "find_axes",
    "find_masks",
    "from_array",
    "label_images",
    "read",
    "read_geo_tags",
    "read_pages",
    "survey",
]
