"""The Numba loops that all descriptors share: gather, compare, sample, filter, count and co-occur.

A *plane* is a flat array that holds rows of one width, so a neighbour is a fixed *step* away and every
loop vectorises. Loops run over row ends and tile borders alike; what they make there is never counted.
A *box* is a row of (first index, rows, columns): the part of a plane that counts for one tile.
"""

import lazy_loader

# Numba loads when something is first computed, not when a spec is parsed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
