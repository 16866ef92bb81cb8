"""How a data set turns images into tiles. It is fixed at the first ingest."""

from dataclasses import asdict, dataclass
from typing import Literal

from texstore.storage.documents import digest_of


@dataclass(frozen=True)
class Rule:
    tile: int | None = None
    """The side of a tile, or None for whole images."""
    stride: int | None = None
    channels: Literal["grey", "keep"] = "grey"
    nodata: float | None = None
    min_valid: float = 0.0
    """Tiles with a smaller share of valid pixels are dropped."""
    reading: int = 1
    """The revision of the rule for colour, alpha, orientation and nodata."""

    @property
    def key(self) -> str:
        return digest_of(asdict(self))
