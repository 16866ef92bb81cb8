"""What the processes of the fault tests do."""

import asyncio
import logging
import os
import signal
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import dask
import numpy as np
from distributed import Worker

import texstore as tx
from texstore import extract
from texstore.ingest.files import decoding
from texstore.storage import root, segments
from texstore.storage.documents import digest
from texstore.storage.leases import BusyError

SPEC, SEGMENTS, THREADS = "ce_tdpm", 8, 2

tx.open, tx.describe(np.zeros((16, 16), np.uint8), SPEC)


def act(environment, target, *arguments):
    os.environ.update(environment)
    with dask.config.set(num_workers=THREADS):
        target(*arguments)


def after(barrier, target, *arguments):
    barrier.wait()
    target(*arguments)


def job(location, images):
    """Four images of 384 px fill a segment."""
    tx.open(location).ingest("t", images, tile=16, stride=9).extract(SPEC)


def outcome(location):
    dataset = tx.open(location)["t"]
    assert dataset.extract(SPEC, dry_run=True).to_do == 0
    features = dataset.features(SPEC).compute()
    return digest(
        features[SPEC].values.tobytes(),
        features["y"].values.tobytes(),
        "".join(features["source"].values).encode(),
    )


def keep_journal(journal):
    """Append a byte to the journal whenever a task begins real work."""

    def noting(function):
        def noted(*arguments):
            with Path(journal).open("ab") as file:
                file.write(b".")
            return function(*arguments)

        return noted

    decoding.store_segment, extract.Segment = noting(decoding.store_segment), noting(extract.Segment)


def tasks_begun(journal):
    return journal.stat().st_size if journal.exists() else 0


def journalled_job(journal, location, images):
    keep_journal(journal)
    job(location, images)


def journalled_extract(journal, location, segment_tiles):
    segments.SEGMENT_TILES = segment_tiles  # or on S3 a thread would take many small segments at once
    keep_journal(journal)
    tx.open(location)["t"].extract(SPEC)


def work(journal, scheduler):
    async def serve():
        async with Worker(scheduler, nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as worker:
            await worker.finished()

    keep_journal(journal)
    logging.disable()
    asyncio.run(serve())


def append(location, folders, name="t"):
    for folder in folders:
        tx.open(location).ingest(name, folder)


def halted_before(method, pattern, halt, target, location, *arguments):
    """Run `target`, and send this process a signal just before it first creates or deletes such a key."""
    backend = type(root.connect(location))
    original = getattr(backend, method)

    def halting(self, key, *parts, **options):
        if fnmatch(key, pattern):
            setattr(backend, method, original)
            signal.raise_signal(halt)
        return original(self, key, *parts, **options)

    setattr(backend, method, halting)
    target(location, *arguments)


def collect(location):
    tx.open(location).gc(grace=0, unreferenced=True)


def churn(location, name, images, rounds):
    """Make a data set, read it back and remove it, while others do so with the same pixels."""
    store, sums = tx.open(location), set()
    for _ in range(rounds):
        dataset = store.ingest(name, images)
        sums.add((int(dataset.tiles().sum()), float(dataset.features(SPEC)[SPEC].sum())))
        store.remove(name)
        time.sleep(0.2)
    assert len(sums) == 1


def collect_for_ever(location):
    while True:
        with suppress(BusyError):
            collect(location)
        time.sleep(0.02)


def compact(location):
    tx.open(location).compact("t")


def tidy(location):
    (done,) = tx.open(location).compact("t")
    if done.segments_after < done.segments_before:
        with suppress(tx.UsageError):  # someone else has removed more already
            tx.open(location).remove("t", before=done.version)
    collect(location)


def tidy_for_ever(location):
    while True:
        with suppress(BusyError):
            tidy(location)
        time.sleep(0.2)


def unite(location, name, *others):
    store = tx.open(location)
    store.ingest(name, *(store[other] for other in others))


def append_and_copy(location, name, images):
    for image in images:
        append(location, [image])
        time.sleep(0.2)  # `gc` needs a moment without jobs
    while True:
        try:
            return unite(location, name, "t")
        except tx.TexstoreError as error:
            if "removed" not in str(error):  # as the version that it opened may have been
                raise


def as_user(user, team, umask, location, images):
    with tempfile.TemporaryDirectory() as rehearsal:  # the user may not be able to read the libraries
        job(rehearsal, images)
    os.setgroups([team])
    os.setgid(user)
    os.setuid(user)
    os.umask(umask)
    job(location, images)
