"""Dividing images into pieces and segments, and finding those that the store has."""
