"""Users' own descriptors: a function of one grey tile, under a decorator."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import make_dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from texstore.errors import UsageError

from .base import Described, Descriptor
from .layout import Window
from .mappings import numbered
from .parameters import number, parameter, plain, spell
from .planes import valid_pixels
from .registry import register
from .tiles import Tiles


def descriptor(
    *, bins: int | None = None, features: Sequence[str] | None = None, margin: int = 0, revision: int = 1
) -> Callable[[Callable[..., Any]], Descriptor]:
    """Make a descriptor of a function, to be cached and distributed like texstore's own.

    The function gets one channel of one tile as a float64 array, with NaN for invalid pixels. Its other
    arguments need defaults, and become the descriptor's parameters.

    Args:
        bins: The function returns an image of codes below this, and the features are their histogram.
        features: Or it returns one item for each of these names: a number, or an image to average.
        margin: How far from a pixel it reads. Pixels nearer than this to an edge or to an invalid pixel are
            not counted, and the images that it returns may leave out this border.
        revision: Raise it to compute stored features anew after a change that texstore cannot see.

    Example:
        >>> @descriptor(bins=2, margin=1)
        ... def rising(image, step=0):
        ...     return image[1:-1, 2:] > image[1:-1, 1:-1] + step
    """
    if (bins is None) == (features is None):
        raise UsageError("@descriptor needs either bins= (for an image of codes) or features= (their names).")
    if features is None:
        names = numbered("code", _checked("bins", number(1, 65536, whole=True), bins))
    else:
        names = _checked("features", _distinct_names, features)
    settings = {
        "kind": "histogram" if features is None else "statistics",
        "names": names,
        "window": Window(*[_checked("margin", number(0, 1024, whole=True), margin)] * 2),
        "revision": _checked("revision", number(0, 2**31, whole=True), revision),
    }
    return lambda function: _define(function, settings)


def _checked(name: str, check: Callable[[Any], Any], value: Any) -> Any:
    try:
        return check(value)
    except ValueError as error:
        raise UsageError(f"In @descriptor, {name} must be {error}") from None


def _distinct_names(names: Sequence[str]) -> list[str]:
    if isinstance(names, list | tuple) and 0 < len(names) == len(
        {each for each in names if isinstance(each, str)}
    ):
        return list(names)
    raise ValueError(f"a list of different names, not {names!r}.")


def _define(function: Callable[..., Any], settings: dict[str, Any]) -> Descriptor:
    name, arguments = function.__name__, list(inspect.signature(function).parameters.values())[1:]
    if not name.isidentifier():
        raise UsageError("A descriptor is known by its function's name. Use def, not lambda.")
    for argument in arguments:
        if argument.default is argument.empty:
            raise UsageError(f"In {name}, the parameter {argument.name} needs a default value.")
        if hasattr(Custom, argument.name) or argument.name in ("name", "function", "source", *settings):
            raise UsageError(f"In {name}, rename the parameter {argument.name}: descriptors use that word.")
    fields = [
        (each.name, Any, parameter(_checked(each.name, plain, each.default), plain)) for each in arguments
    ]
    own = {"name": name, "function": staticmethod(function), "source": _source(function)}
    kind = make_dataclass(name, fields, bases=(Custom,), namespace=settings | own, frozen=True)
    kind.__doc__ = function.__doc__ or "A descriptor of your own."
    register(defined := kind())
    return defined


def _source(function: Callable[..., Any]) -> str:
    """Its text or, where Python keeps none, its instructions."""
    try:
        return inspect.getsource(function)
    except OSError:
        return _instructions(inspect.unwrap(function).__code__)


def _instructions(code: Any) -> str:
    if isinstance(code, frozenset):
        return repr(sorted(map(repr, code)))
    return repr(
        (code.co_code, code.co_names, *map(_instructions, code.co_consts)) if inspect.iscode(code) else code
    )


def _outside_values(function: Callable[..., Any]) -> list[str]:
    """The plain constants that it, or a helper beside it, reads from outside itself."""
    values, pending, seen = [], [inspect.unwrap(function)], set()
    while pending:
        seen.add(current := pending.pop())
        found = inspect.getclosurevars(current)
        for name, value in sorted({**found.globals, **found.nonlocals}.items()):
            if inspect.isfunction(value) and value.__module__ == current.__module__ and value not in seen:
                pending.append(value)
            with contextlib.suppress(ValueError):
                values.append(f"{name}={spell(plain(value))}")
    return values


def _probe(side: int) -> Tiles:
    """A fixed tile with noise, ties and a flat patch; whole, and with a masked corner."""
    noise = np.frombuffer(hashlib.shake_128(b"texstore probe").digest(side * side), np.uint8).reshape(
        side, side
    )
    image = np.where(np.arange(side) < side // 2, noise, 100 + noise % 4)
    image[-side // 4 :, : side // 4] = 100
    valid = np.ones((2, side, side), bool)
    valid[1, :2, :2] = False
    return Tiles(np.stack([image, image])[:, None], valid)


class Custom(Descriptor):
    """Runs a user's function on one tile at a time."""

    function: ClassVar[Callable[..., Any]]
    source: ClassVar[str]
    names: ClassVar[list[str]]

    def labels(self) -> list[str]:
        return self.names

    def identity(self) -> dict[str, Any]:
        text = repr(
            [self.source, _outside_values(type(self).function), self.kind, self.names, self.window.margin]
        )
        probed = self.compute(_probe(64 + 2 * self.window.margin)).values
        output = np.where(np.isnan(probed), np.float32("nan"), probed).astype("<f4").tobytes()
        digests = {"source": hashlib.sha256(text.encode()), "probe": hashlib.sha256(output)}
        return super().identity() | {key: digest.hexdigest() for key, digest in digests.items()}

    def fill(
        self, tiles: Tiles, value_range: tuple[float, float] | None, normalize: bool, rows: Described
    ) -> None:
        count, channels, *shape = tiles.pixels.shape
        valid = valid_pixels(tiles)
        for row, (tile, channel) in enumerate(np.ndindex(count, channels)):
            height, width = shape if tiles.sizes is None else tiles.sizes[tile]
            rows.counted[row], part = np.nan, np.s_[tile, channel, :height, :width]
            if min(height, width) >= self.min_size and (counted := self._counted(valid[part])).any():
                rows.values[row] = self._features(
                    self._run(tiles.pixels[part], valid[part]), counted, normalize
                )
                rows.counted[row] = counted.mean()

    def code_image(
        self, image: np.ndarray, value_range: tuple[float, float] | None = None
    ) -> np.ndarray | None:
        if self.kind != "histogram" or min(image.shape) < self.min_size:
            return None
        picture, counted = np.zeros(image.shape, np.int32), self._counted(np.isfinite(image))
        picture[counted] = self._at(self._run(image, np.isfinite(image)), counted)
        return picture

    def _run(self, pixels: np.ndarray, valid: np.ndarray) -> Any:
        image = pixels.astype(np.float64, order="C")
        image[~valid] = np.nan
        return type(self).function(image, **self.parameters)

    def _counted(self, valid: np.ndarray) -> np.ndarray:
        from scipy.ndimage import minimum_filter  # slow to import, and parsing a spec should not wait for it

        margin = self.window.margin
        if not valid.all():
            return minimum_filter(valid, 2 * margin + 1, mode="constant", cval=False)
        counted = np.zeros(valid.shape, bool)
        _inner(counted, margin)[:] = True
        return counted

    def _features(self, result: Any, counted: np.ndarray, normalize: bool) -> Any:
        if self.kind == "statistics":
            items = result if isinstance(result, list | tuple) or np.ndim(result) in (1, 3) else [result]
            if len(items) != len(self.names):
                self._refuse(f"{len(self.names)} items, one for each of its features, not {len(items)}")
            return [self._at(item, counted).mean() if np.ndim(item) else item for item in items]
        codes = self._at(result, counted)
        if (wrong := ~((codes >= 0) & (codes < len(self.names)) & (codes == codes.astype(np.intp)))).any():
            self._refuse(f"whole codes from 0 to {len(self.names) - 1}, not {codes[wrong][0]}")
        return np.bincount(codes.astype(np.intp), minlength=len(self.names)) / (
            len(codes) if normalize else 1
        )

    def _at(self, image: Any, counted: np.ndarray) -> np.ndarray:
        """The counted pixels of an image that the function returned."""
        inner = _inner(counted, self.window.margin)
        if np.shape(image) not in (counted.shape, inner.shape):
            self._refuse(
                f"images of the tile's shape {counted.shape}, or that less its margin, not {np.shape(image)}"
            )
        return np.asarray(image)[counted if np.shape(image) == counted.shape else inner]

    def _refuse(self, wanted: str) -> NoReturn:
        raise UsageError(f"The descriptor {self.spec} must return {wanted}.")


def _inner(image: np.ndarray, margin: int) -> np.ndarray:
    return image[margin : image.shape[0] - margin, margin : image.shape[1] - margin]
