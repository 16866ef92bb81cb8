"""Where a command's tasks run, and its progress bars."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from texstore.errors import UsageError


@contextmanager
def working(scheduler: str | None, workers: int | None) -> Iterator[None]:
    from texstore import cluster

    if scheduler and workers:
        raise UsageError("Give --scheduler or --workers, not both.")
    with ExitStack() as stack:
        if scheduler:
            stack.enter_context(cluster.connect(scheduler))
        if workers:
            stack.enter_context(cluster.start_workers(workers))
        stack.enter_context(cluster.progress_bars())
        yield
