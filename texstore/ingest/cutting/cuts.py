"""The pieces that outlines make of a page: one for each region, or for each run of labelled tiles in a row.

Neighbouring pieces share a `crop` of their page, which is read once for them all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from texstore.ingest.cutting.content import fingerprint
from texstore.inputs import Page, Picture
from texstore.inputs.images import Crop, both
from texstore.inputs.outlines.base import Outlines, within
from texstore.storage import segments
from texstore.storage.documents import digest
from texstore.storage.rule import Rule

CROP_SIDE = 2048
MOST_COMPARED_BYTES = 128 << 20
"""A larger page is known by its file's bytes, since outlines may ask for very little of its pixels."""

_TEXTS = ("outline", "outline_label")


@dataclass(frozen=True)
class Cuts:
    """Those of one page. With no tiles, it has one blank piece."""

    pieces: dict[str, np.ndarray]
    content: int
    notes: tuple[str, ...]
    miss: str = ""
    """If its polygons all lie elsewhere, the error that says so."""

    @classmethod
    def of(cls, outlines: Outlines | None, page: Page, rule: Rule, cover: float, content: int) -> "Cuts":
        pieces = {}
        if outlines and rule.regions:
            pieces = _regions(outlines.regions())
        elif outlines and rule.tile and min(page.height, page.width) >= rule.tile:
            pieces = _runs(outlines.tiles(rule.tile, rule.stride or rule.tile, cover), page, rule)
        if not len(pieces.get("top", ())):
            pieces = _blank(rule)
        return cls(
            pieces | {"crop": _crop_numbers(pieces, page)}, content, (*outlines.notes,) if outlines else ()
        )

    def __len__(self) -> int:
        return len(self.pieces["top"])

    @property
    def largest(self) -> int:
        """The pixels of the largest tile."""
        return int((self.pieces["height"] * self.pieces["width"]).max())

    @property
    def digest(self) -> bytes:
        return digest(*(ascii(column.tolist()).encode() for column in self.pieces.values())).encode()


def page_content(page: Page, read: Callable[[], Picture], name: bytes) -> int:
    """The same under any outlines, and never 0. `name` tells the page from all others by its file."""
    if page.height * page.width * _pixel_bytes(page) > MOST_COMPARED_BYTES:
        return int(digest(name)[:16], 16) or 1
    return fingerprint(read().pixels[None], divided=False, is_rgb=page.is_rgb) or 1


def _pixel_bytes(page: Page) -> int:
    return np.dtype(page.dtype).itemsize * (3 if page.is_rgb else page.channels)


def _regions(regions: pd.DataFrame) -> dict[str, np.ndarray]:
    numbers = {name: regions[name].to_numpy(np.int64) for name in ("top", "left", "height", "width", "area")}
    texts = {
        "outline": regions["region"].to_numpy(object),
        "outline_label": regions["label"].to_numpy(object),
    }
    return numbers | texts | {"columns": np.ones(len(regions), np.int64)}


def _runs(tiles: pd.DataFrame, page: Page, rule: Rule) -> dict[str, np.ndarray]:
    """A run ends with its polygon, and before it would leave its crop or overfill a segment."""
    side, stride = rule.tile or 1, rule.stride or 1
    most = np.clip(
        segments.SEGMENT_BYTES // (max(side, stride) ** 2 * _pixel_bytes(page)), 1, segments.SEGMENT_TILES
    )
    y, x, group = tiles["y"].to_numpy(np.int64), tiles["x"].to_numpy(np.int64), tiles["group"].factorize()[0]
    is_first = np.ones(len(tiles), bool)
    is_first[1:] = np.diff(x) != stride
    for shared in (y, group, x // _crop_size(page)[1], x // (stride * most)):
        is_first[1:] |= shared[1:] != shared[:-1]
    starts = np.flatnonzero(is_first)
    return {
        "top": y[starts],
        "left": x[starts],
        "columns": np.diff(starts, append=len(tiles)),
        **dict.fromkeys(("height", "width"), np.full(len(starts), side)),
        "outline": tiles["group"].iloc[starts].to_numpy(object),
        "outline_label": tiles["label"].iloc[starts].to_numpy(object),
    }


def _blank(rule: Rule) -> dict[str, np.ndarray]:
    cells = {"top": 0, "left": 0, "columns": 0, "height": rule.tile or 1, "width": rule.tile or 1}
    cells |= {"area": 0} if rule.regions else {}
    texts = dict.fromkeys(_TEXTS, np.array([""], object))
    return {name: np.array([cell]) for name, cell in cells.items()} | texts


def _crop_size(page: Page) -> tuple[int, int]:
    """Whole blocks of the file, so that few are decoded twice."""
    rows, columns = page.block
    columns *= max(CROP_SIDE // columns, 1)
    return rows * max(CROP_SIDE**2 // columns // rows, 1), columns


def _crop_numbers(pieces: dict[str, np.ndarray], page: Page) -> np.ndarray:
    """Pieces share a crop if their corners do, but for a region so large that it would swell the crop."""
    rows, columns = _crop_size(page)
    shared = pieces["top"] // rows * -(-page.width // columns) + pieces["left"] // columns
    is_large = (pieces["height"] > max(rows, CROP_SIDE**2 // columns)) | (pieces["width"] > columns)
    return np.where(is_large, -1 - np.arange(len(shared)), shared)


def outlined_pieces(pages: pd.DataFrame) -> pd.DataFrame:
    """The planned pieces of pages that have their `cuts`."""
    cuts: list[Cuts] = pages["cuts"].tolist()
    own: dict[str, Any] = {
        name: np.concatenate([each.pieces[name] for each in cuts]) for name in cuts[0].pieces
    }
    own |= {name: pd.array(own[name], "str") for name in _TEXTS}
    pieces = pages.drop(columns="cuts").iloc[np.repeat(np.arange(len(cuts)), [*map(len, cuts)])]
    return pieces.reset_index(drop=True).assign(rows=1, divided=False, **own)


def with_contents(stored: pd.DataFrame, pages: pd.DataFrame) -> pd.DataFrame:
    """Stored pieces, of which the first of each of these pages has all its content."""
    keys = ["file", "page"]
    at = pd.MultiIndex.from_frame(pages[keys]).get_indexer(pd.MultiIndex.from_frame(stored[keys]))
    contents = np.array([each.content for each in pages["cuts"]], np.uint64)
    return stored.assign(content=contents[at] * ~stored.duplicated(keys).to_numpy())


def crop_of(piece: Any, rule: Rule) -> tuple[slice, slice]:
    """The rows and columns of its page that a piece covers."""
    stride = rule.stride or 0
    return (
        slice(piece.top, piece.top + (piece.rows - 1) * stride + piece.height),
        slice(piece.left, piece.left + (piece.columns - 1) * stride + piece.width),
    )


def by_crop(pieces: pd.DataFrame) -> Iterator[list[Any]]:
    """The pieces that each crop serves, as named tuples, in the order of the files."""
    names = ["file", "page", "crop", "top", "left", "rows", "columns", "height", "width", "outline"]
    rows = list(pieces[names].itertuples())
    for members in pieces.groupby(names[:3]).indices.values():
        yield [rows[at] for at in members.tolist()]


def cut_out(
    pieces: list[Any], rule: Rule, read: Callable[[Crop], Picture], regions: Outlines | None
) -> dict[int, Picture]:
    """The picture of each piece of one crop, by its index. They are copies, so that the crop can be freed."""
    boxes = [crop_of(piece, rule) for piece in pieces]
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*boxes, strict=True)
    )
    pixels, valid = read(crop := (rows, columns))
    insides = (
        regions.insides([piece.outline for piece in pieces], boxes, crop) if regions else [None] * len(boxes)
    )
    pictures = {}
    for piece, box, inside in zip(pieces, boxes, insides, strict=True):
        own = within(box, crop)
        pictures[piece.Index] = Picture(
            pixels[:, *own].copy(), inside if valid is None else both(valid[own].copy(), inside)
        )
    return pictures
