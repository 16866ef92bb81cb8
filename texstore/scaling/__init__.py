"""Putting features on the scale that models and searches need."""

from .scale import Layout, Scaling

__all__ = ["Layout", "Scaling"]
