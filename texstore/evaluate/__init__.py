"""Scoring descriptors with classifiers, and labelling new tiles."""

import lazy_loader

# Reading a stored result should not wait for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
