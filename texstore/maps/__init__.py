"""Dense texture maps: a descriptor for each sliding window over an image of any size."""

from .lazy import texture_map
from .writing import write_map

__all__ = ["texture_map", "write_map"]
