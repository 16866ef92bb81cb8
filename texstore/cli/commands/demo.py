"""`texstore demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

import texstore as tx
from texstore.cli import options as o
from texstore.cli.output import say
from texstore.cli.results import check_report, show_scores
from texstore.cli.workers import working


def command(
    store: Annotated[str | None, Option(metavar="STORE", help="Keep the store here, to explore it.")] = None,
    report: o.Report = "texstore-demo.html",
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Run the whole job on textures that scikit-image ships."""
    from texstore.demo import write_textures

    check_report(report)
    say("Comparing descriptors on six real textures. The first run also compiles their kernels.")
    with tempfile.TemporaryDirectory() as scratch:
        images = write_textures(Path(scratch, "textures"))
        with working(None, workers):
            dataset = tx.open(store or Path(scratch, "demo.tex")).ingest("demo", images, tile=64)
            scores = dataset.evaluate(folds=4, split="image")  # no two patches show the same place
        say(dataset.ingested)
        show_scores(scores, dataset, report, as_json)
