"""Pairing images with the files of their outlines, and opening those."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from texstore.inputs.files.folders import Each, in_turn
from texstore.inputs.images import Page
from texstore.inputs.outlines import vectors
from texstore.inputs.outlines.base import Outlines
from texstore.inputs.outlines.label_images import open_label_image
from texstore.inputs.reader.companions import stamp_with
from texstore.inputs.reader.opened import Openable
from texstore.inputs.sources.found import Found
from texstore.inputs.sources.partners import Partners, find_partners
from texstore.inputs.spills import Sorted

ENDING = re.compile(
    r"[-_. ](labels?|(cp_)?masks?|seg|regions|annotations?|classes)(?=\.[^./]*$)", re.IGNORECASE
)
"""What the name of a file of outlines may add to its image's."""


def find_outlines(
    found: Sorted[Found] | Sequence[Found], location: str | os.PathLike[str], each: Each = in_turn
) -> Iterator[Found | None]:
    """Each image's file of outlines, or None. They are matched as `find_masks` matches masks."""

    @lru_cache(maxsize=1)  # one file may serve every image
    def accompanied(file: Found) -> Found:
        parts = vectors.companions_of(file.location)
        return file._replace(stamp=stamp_with(file.stamp, parts), companions=file.companions + parts)

    files = find_partners(found, location, Partners("files of outlines", ENDING, vectors.SUFFIXES), each)
    return (file and accompanied(file) for file in files)


def open_outlines(source: Openable, page: Page, label_column: str | None = None, index: int = 0) -> Outlines:
    """The outlines of a page, which is number `index` of its file, in its pixels as they are read."""
    if not vectors.is_vector(source if isinstance(source, str) else source.location):
        return open_label_image(source, page, index)
    from texstore.inputs.outlines.polygons import Polygons

    return Polygons(vectors.read_layer(source), page, label_column)
