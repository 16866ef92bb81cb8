"""Opening an image's files, surveying them, and reading a page or a crop."""
