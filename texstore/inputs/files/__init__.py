"""Files and folders as bytes and names, on a disk or on S3."""

from texstore.inputs.files.base import File, printable

__all__ = ["File", "printable"]
