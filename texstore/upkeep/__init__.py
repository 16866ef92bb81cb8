"""Living with a store: listing it, checking it, and freeing its space."""

from .collecting import Collection, collect
from .inventory import inventory
from .removing import remove_dataset, remove_features, remove_versions
from .verifying import Verification, verify

__all__ = [
    "Collection",
    "Verification",
    "collect",
    "inventory",
    "remove_dataset",
    "remove_features",
    "remove_versions",
    "verify",
]
