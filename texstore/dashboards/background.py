"""Slow work, kept off the thread that answers the page."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


async def finished(
    work: Callable[[], Result], meanwhile: Callable[[], object] = lambda: None
) -> Callable[[], Result]:
    """Wait for the work. What this returns gives its result, or raises its error."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor's thread would make Ctrl+C wait for the end of the job.
    Thread(target=copy_context().run, args=[run], daemon=True).start()
    while not outcome.done():
        meanwhile()
        await asyncio.sleep(0.1)
    return outcome.result
