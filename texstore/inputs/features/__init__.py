"""Features that were made elsewhere, and the tiles that their rows belong to."""
