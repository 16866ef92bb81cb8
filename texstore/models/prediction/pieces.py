"""On a worker: cutting the pictures of some pieces into tiles, and labelling those."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from texstore.ingest.cutting import plan
from texstore.ingest.cutting.filling import Filling
from texstore.ingest.value_range import count_strays
from texstore.inputs import Picture
from texstore.models.labeller import Labeller, Verdicts
from texstore.storage.pieces import is_blank, kept_cells
from texstore.storage.rule import Rule


class Piece(NamedTuple):
    """A planned piece, out of its table."""

    number: int  # rises with its page, top and left
    file: int
    page: int
    top: int
    left: int
    rows: int
    columns: int
    height: int
    width: int
    is_rgb: bool
    outline: str | None = None
    outline_label: str = ""
    area: int = 0


class Labelled(NamedTuple):
    """Some tiles, with what the model makes of them."""

    places: dict[str, np.ndarray]  # for each tile: its `y` and `x`, and some fields of its `Piece`
    verdicts: Verdicts
    left_out: int  # the tiles that the rule did not keep
    strays: np.ndarray | int  # what `count_strays` gives, or 0

    @classmethod
    def joined(cls, parts: Sequence["Labelled"]) -> "Labelled":
        if len(parts) == 1:
            return parts[0]
        return cls(
            {name: np.concatenate([part.places[name] for part in parts]) for name in parts[0].places},
            Verdicts.joined([part.verdicts for part in parts]),
            sum(part.left_out for part in parts),
            sum(part.strays for part in parts),
        )

    def only(self, tiles: np.ndarray) -> "Labelled":
        places = {name: column[tiles] for name, column in self.places.items()}
        return self._replace(places=places, verdicts=Verdicts(*(each[tiles] for each in self.verdicts)))

    def in_order(self) -> "Labelled":
        return self.only(np.lexsort((self.places["number"], self.places["file"])))


def plan_tasks(pages: pd.DataFrame, rule: Rule, keep_order: bool = False) -> list[list[pd.DataFrame]]:
    """Each task's batches of pieces. A batch is what an ingest would make a segment of."""
    pieces = plan.plan_pieces(plan.large_enough(pages, rule), rule)
    if pieces.empty or (pieces := pieces[~is_blank(pieces)]).empty:
        return []
    pieces = pieces.sort_values(["file", "page", "top", "left"], ignore_index=True)
    return plan.plan_tasks(pieces, keep_order)


def pieces_of(batch: pd.DataFrame) -> list[Piece]:
    columns = (batch[name].tolist() for name in Piece._fields[1:] if name in batch)
    return [*map(Piece, batch.index.tolist(), *columns)]


def label_pieces(
    labeller: Labeller, rule: Rule, pieces: Sequence[Piece], pictures: Iterable[Picture | None]
) -> list[Labelled]:
    """One `Labelled` for a batch, or none if no piece has a picture."""
    facts, is_rgb = labeller.facts, pieces[0].is_rgb
    most = sum(piece.rows * piece.columns for piece in pieces)
    size = max(piece.height for piece in pieces), max(piece.width for piece in pieces)
    filling = Filling(rule, (most, 3 if is_rgb else facts.channels, *size), facts.dtype, is_rgb)
    cells = {
        piece: _cells(piece, filling.add(piece, picture)[2])
        for piece, picture in zip(pieces, pictures, strict=True)
        if picture is not None
    }
    if not cells:
        return []
    tiles, left_out = filling.finished(), sum(piece.rows * piece.columns for piece in cells) - filling.used
    strays = count_strays(tiles, facts.value_range) if labeller.needs_range else 0
    return [Labelled(_places(cells, rule), labeller.label(*labeller.rooted(tiles)), left_out, strays)]


def _cells(piece: Piece, kept: str) -> np.ndarray:
    return kept_cells(kept) if kept else np.arange(piece.rows * piece.columns)


def _places(cells: dict[Piece, np.ndarray], rule: Rule) -> dict[str, np.ndarray]:
    """From the cells that are kept of each piece's grid."""
    counts, fields = (
        [*map(len, cells.values())],
        dict(zip(Piece._fields, zip(*cells, strict=True), strict=True)),
    )

    def of_tiles(name: str, dtype: type = np.int32) -> np.ndarray:
        return np.array(fields[name], dtype).repeat(counts)

    row, column = np.divmod(np.concatenate([*cells.values()], dtype=np.int32), of_tiles("columns"))
    stride = rule.stride or 0
    places = {name: of_tiles(name) for name in ("number", "file", "page", "height", "width")}
    places |= {"y": of_tiles("top") + row * stride, "x": of_tiles("left") + column * stride}
    if fields["outline"][0] is not None:
        places["outline_label"] = of_tiles("outline_label", object)
    return places | ({"region": of_tiles("outline", object)} if rule.regions else {})
