"""The Image view: a viewport, the painter that fills it, and what its tiles are coloured by."""
