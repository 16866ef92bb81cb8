"""Local worker processes, for the models that hold the GIL. Loky's need no port and no `__main__` guard."""

from functools import cache
from typing import Any

import dask
from joblib.externals.loky import ProcessPoolExecutor

from texstore.cluster import active_client, compute, worker_count

_IDLE_SECONDS = 60


def compute_on_processes(*tasks: Any, label: str) -> tuple[Any, ...]:
    """Like `compute`, with processes in place of threads unless the user has chosen a scheduler."""
    if active_client() or dask.config.get("scheduler", None) or worker_count() == 1:
        return compute(*tasks, label=label)
    pool = _pool(worker_count())
    try:
        return compute(*tasks, label=label, scheduler=pool, chunksize=1)
    except BaseException:
        # Fits that are under way must not outlive an error or Ctrl-C, and the pool may be broken.
        _pool.cache_clear()
        pool.shutdown(kill_workers=True)
        raise


@cache
def _pool(workers: int) -> ProcessPoolExecutor:
    # Not loky's shared executor: joblib fails when it finds one there that it did not make.
    return ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS)
