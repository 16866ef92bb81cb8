"""Merging what has arrived with a data set's table: which file is which, and what labels it keeps."""
