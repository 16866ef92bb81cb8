"""Clients for the command line: of a running scheduler, or of worker processes on this machine."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import dask

from texstore.errors import TexstoreError, UsageError

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def connect(scheduler: str) -> Iterator["Client"]:
    """A client of the scheduler at an address, or of the one that wrote a scheduler file."""
    from distributed import Client

    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise UsageError(f"--scheduler {scheduler} is neither a file nor an address such as tcp://host:8786.")
    try:
        client = Client(json.loads(Path(scheduler).read_bytes())["address"] if is_file else scheduler)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise TexstoreError(
            f"Cannot connect to the Dask scheduler {scheduler}: {error.__cause__ or error}. Check that it "
            "runs, and for tls:// that Dask's settings name a certificate that it trusts."
        ) from None
    with client, _losses_explained():
        yield client


@contextmanager
def start_workers(count: int) -> Iterator["Client"]:
    """A client of `count` single-threaded worker processes, all on loopback."""
    from distributed import Client, LocalCluster

    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),  # no page would show it
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,  # a failed task is reported once, by its command
        ) as cluster,
        Client(cluster) as client,
        _losses_explained(),
    ):
        yield client


@contextmanager
def _losses_explained() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    again = "Run the job again; finished work is kept."
    try:
        yield
    except KilledWorker:
        raise TexstoreError(f"Workers kept dying on one task, most likely out of memory. {again}") from None
    except (CancelledError, CommClosedError):
        raise TexstoreError(f"The connection to the Dask cluster was lost. {again}") from None
