"""Arrays as sources."""
