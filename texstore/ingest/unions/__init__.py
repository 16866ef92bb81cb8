"""Data sets as sources."""
