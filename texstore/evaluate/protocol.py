"""The options of an evaluation, and their checks."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from texstore.errors import UsageError, suggest

SPLITS = ("grouped", "image", "random", "given")


@dataclass(frozen=True)
class Protocol:
    """The user's choice of split."""

    split: str | None = None
    folds: int = 10
    train: float | None = None
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.split is not None and self.split not in SPLITS:
            raise UsageError(f"There is no split {self.split!r}. {suggest(str(self.split), SPLITS)}")
        require_whole("folds", self.folds, least=2)
        require_whole("repeats", self.repeats, least=1)
        require_seed(self.seed)
        if self.train is None:
            return
        if self.split == "given":
            raise UsageError("A given split already says which tiles train. Leave out `train=`.")
        is_count = isinstance(self.train, Integral) and self.train >= 1
        if not is_count and not (isinstance(self.train, Real) and 0 < self.train < 1):
            raise UsageError(
                f"`train=` must be a fraction below 1 or a whole number of tiles a class, not {self.train!r}."
            )

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.repeats)


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"`{name}=` must be a whole number of at least {least}, not {value!r}.")


def require_seed(seed: int) -> None:
    require_whole("seed", seed, least=0)
    if seed >= 2**31:
        raise UsageError(f"`seed=` must be below {2**31:,}, not {seed:,}.")


def check_options(model: Any = None, **options: Any) -> None:
    """Refuse what `evaluate` would refuse of these options, before any image is read or described."""
    if model is not None:
        from texstore.evaluate.models.catalogue import parse_models  # it loads scikit-learn

        parse_models(model)
    Protocol(**options)
