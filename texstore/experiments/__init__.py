"""The experiments of the two papers, on the image sets as their publishers lay them out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
