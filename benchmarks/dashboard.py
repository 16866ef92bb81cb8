"""How long each view of the dashboard takes to open by its own address, on 1,000,000 tiles and on 10,000."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import texstore as tx
from benchmarks.measure import RUNS, Row, real_tiles
from tests.dashboard.browsing import CHROMIUM, chromium, served, watched_page
from tests.servers import wait_until

FEW, MANY, FOR_WARMING, CLASSES = 10_000, 1_000_000, 200, 10

# What is on the page once a view is complete.
SHOWN = {
    "Store": "text=Versions",
    "Tiles": ".overview figure",
    "Image": "canvas[aria-busy=false]",
    "Features": ".legend.classes",
    "Results": ".gallery figure",
    "Labels": ".gallery figure",
    "Run": "text=To compute",
}


def build(location: Path, count: int) -> Path:
    """The hard case: each tile is an image of its own, and each class lies in segments of its own."""
    for name, tiles in {"tiles": count, "warming": FOR_WARMING}.items():
        labels = np.char.add("class ", (np.arange(tiles) * CLASSES // tiles).astype(str))
        dataset = tx.open(location).ingest(name, real_tiles(tiles, size=32), labels=labels)
        dataset.evaluate("lbp", model="lda", folds=2, split="random")
    return location


def opening_seconds(browser, url: str, view: str, dataset: str) -> float:
    with watched_page(browser) as (page, faults):
        start = time.perf_counter()
        page.goto(f"{url}?view={view}&dataset={dataset}", wait_until="commit")
        # Playwright's own waits look only every half second, which is as long as a view takes.
        wait_until(page.locator(SHOWN[view]).first.is_visible, f"the {view} view")
        seconds = time.perf_counter() - start
        assert not faults, faults
        assert not page.locator(".error").count()
    return seconds


def first_visit_seconds(browser, location: Path, view: str) -> float:
    """On a new server. It shows another data set first, or its imports would flatter the ratio."""
    with served(location) as url:
        opening_seconds(browser, url, view, "warming")
        return opening_seconds(browser, url, view, "tiles")


def compare(few: Path, many: Path) -> Iterator[Row]:
    from texstore.dashboards.views import VIEWS

    with chromium() as browser:
        for view in VIEWS:
            runs = [[first_visit_seconds(browser, store, view) for store in (few, many)] for _ in range(RUNS)]
            quick, slow = np.median(runs, axis=0)
            name, detail = f"{view} view, {MANY:,} tiles", f"{slow:.2f} s against {quick:.2f} s"
            yield Row(name, slow / quick, f"× its time on {FEW:,}", at_most=3, detail=detail)


def rows() -> Iterator[Row]:
    if CHROMIUM is None:
        print("The dashboard's benchmark needs chromium on the PATH.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield from compare(*(build(Path(scratch, f"{count}.tex"), count) for count in (FEW, MANY)))
