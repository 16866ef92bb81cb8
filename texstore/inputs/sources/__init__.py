"""From what the user names (folders, files, globs, S3 prefixes) to the images that they mean."""
