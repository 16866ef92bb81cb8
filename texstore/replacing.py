"""Output files that appear only once they are complete."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from texstore.errors import TexstoreError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A place to write a file or folder, which takes the target's name if the block ends well."""
    scratch = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        scratch.mkdir(parents=True)
        yield scratch / "new"
        if target.is_dir() and (scratch / "new").is_dir():  # a folder cannot be replaced in one step
            target.rename(scratch / "old")
        (scratch / "new").replace(target)
    except OSError as error:
        raise TexstoreError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
