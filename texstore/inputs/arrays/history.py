"""What a data set's `tiles()` say of how they were read, so that they are not read twice, or otherwise."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

from texstore.errors import InputError
from texstore.inputs.pixels.conversion import Reading

_PREFIX = "texstore_"


class History(NamedTuple):
    """It travels in an xarray's attributes. Any other array has an empty one."""

    channels: Literal["rgb", "luma", "bands"] | None = None
    """A data set's RGB, only the luma of that, or the bands of one that keeps its channels apart."""
    nodata: float | None = None
    """Pixels that had this value are marked in the coordinate `valid`. A valid colour's luma may have it."""

    @classmethod
    def of(cls, *images: Any) -> Self:
        """What holds for all these arrays. One luma among them is enough to lose colour."""
        channels = {_said(one, "channels") for one in images}
        nodata = {_said(one, "nodata") if "valid" in getattr(one, "coords", ()) else None for one in images}
        return cls("luma" if "luma" in channels else _shared(channels), _shared(nodata))

    def attrs(self) -> dict[str, Any]:
        return {_PREFIX + name: value for name, value in self._asdict().items() if value is not None}

    def rest_of(self, reading: Reading) -> Reading:
        """The reading, less what has been done."""
        return replace(reading, nodata=None) if reading.nodata == self.nodata else reading

    def require_colour(self, reason: str) -> None:
        if self.channels == "luma":
            raise InputError(f"{reason}, and these tiles are only the luma of RGB. Use tiles(colour=True).")


def _said(image: Any, name: str) -> Any:
    return getattr(image, "attrs", {}).get(_PREFIX + name)


def _shared(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None
