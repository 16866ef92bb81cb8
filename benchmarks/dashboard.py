"""How long each view of the dashboard takes to open in Chromium, on 1,000,000 tiles and on 10,000."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import texstore as tx
from benchmarks.measure import Row, real_tiles
from tests.dashboard.browsing import CHROMIUM, chromium, open_view, served, watched_page
from tests.servers import wait_until

FEW, MANY, CLASSES, VISITS = 10_000, 1_000_000, 10, 3

# What is on the page once a view is complete.
SHOWN = {
    "Store": "text=Cached descriptors",
    "Tiles": ".overview figure",
    "Features": ".legend.classes",
    "Results": ".gallery figure",
    "Run": "text=No job has run yet",
}


def build(location: Path, count: int) -> Path:
    """The hard case: each tile is an image of its own, and each class lies in segments of its own."""
    tiles = real_tiles(count, size=32)
    labels = np.char.add("class ", (np.arange(count) * CLASSES // count).astype(str))
    tx.open(location).ingest("tiles", tiles, labels=labels).evaluate("lbp", model="lda", folds=2)
    return location


def wait_for_view(page, view: str) -> None:
    """Playwright's own waits look only every half second, which is as long as a view takes."""
    wait_until(page.locator(SHOWN[view]).first.is_visible, f"the {view} view")


def opening_seconds(browser, url: str, view: str) -> float:
    """From the click on its tab, in a new visit, as soon as Store has opened. For Store, from the URL."""
    with watched_page(browser) as (page, faults):
        start = time.perf_counter()
        page.goto(url)
        wait_for_view(page, "Store")
        if view != "Store":
            start = time.perf_counter()
            open_view(page, view)
            wait_for_view(page, view)
        seconds = time.perf_counter() - start
        assert not faults, faults
    return seconds


def compare(few: Path, many: Path) -> Iterator[Row]:
    with chromium() as browser, served(few) as small, served(many) as large:
        for view in SHOWN:
            visits = [[opening_seconds(browser, url, view) for url in (small, large)] for _ in range(VISITS)]
            quick, slow = np.min(visits, axis=0)
            name, detail = f"{view} view, {MANY:,} tiles", f"{slow:.2f} s against {quick:.2f} s"
            yield Row(name, slow / quick, f"× its time on {FEW:,}", at_most=3, detail=detail)


def rows() -> Iterator[Row]:
    if CHROMIUM is None:
        print("The dashboard's benchmark needs chromium on the PATH.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield from compare(*(build(Path(scratch, f"{count}.tex"), count) for count in (FEW, MANY)))
