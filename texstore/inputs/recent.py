"""Keeping the last few results of slow work."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """As `lru_cache`, for work that needs more than its key, such as an open file."""

    def __init__(self, most: int) -> None:
        self._slot = lru_cache(most)(lambda key: list[Value]())

    def get(self, key: Hashable, make: Callable[[], Value], *, is_settled: bool = True) -> Value:
        """Nothing is kept unless the key `is_settled`, as that of a file which has no stamp yet is not."""
        slot = self._slot(key) if is_settled else []
        if not slot:
            slot.append(make())
        return slot[0]
