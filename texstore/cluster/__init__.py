"""Running Dask graphs on the active client, or else on this machine's cores."""

from .running import Watcher, active_client, compute, run_each, watching, worker_count

__all__ = ["Watcher", "active_client", "compute", "run_each", "watching", "worker_count"]
