"""`texstore run`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Annotated

from typer import Option

import texstore as tx
from texstore.cli import options as o
from texstore.cli.output import say
from texstore.cli.results import check_report, evaluation_options, show_scores
from texstore.cli.workers import working


def command(
    sources: o.Sources,
    store: Annotated[
        str, Option(metavar="STORE", help="Where pixels and features are cached.")
    ] = "texstore.tex",
    specs: o.OptionalSpecs = None,
    tile: o.Tile = None,
    stride: o.Stride = None,
    labels: o.Labels = None,
    path_column: o.PathColumn = None,
    label_column: o.LabelColumn = None,
    label_pattern: o.LabelPattern = None,
    masks: o.Masks = None,
    bands: o.Bands = None,
    regions: o.Regions = None,
    annotations: o.Annotations = None,
    cover: o.Cover = None,
    mpp: o.Mpp = None,
    tissue: o.Tissue = None,
    nodata: o.Nodata = None,
    channels: o.Channels = None,
    value_range: o.Range = None,
    min_valid: o.MinValid = None,
    skip_bad: o.SkipBad = False,
    model: o.Models = None,
    folds: o.Folds = 10,
    repeats: o.Repeats = 1,
    seed: o.Seed = 0,
    split: o.Split = None,
    train: o.Train = None,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Ingest, extract and score exactly these sources, and rank the descriptors."""
    arguments = locals() | {"value_range": o.range_of(value_range)}
    from texstore.descriptors.defaults import foreseen_specs
    from texstore.evaluate import check_options
    from texstore.ingest import Options

    check_options(**evaluation_options(arguments))
    check_report(report)
    extract = specs or foreseen_specs(tile, regions is not None)
    with working(scheduler, workers):
        opened = tx.open(store)
        # A descriptor that is named may import anything, and threads that import one library can deadlock.
        with nullcontext() if specs else _loading_classifiers():
            dataset = opened.mirror(*sources, **Options.among(arguments), extract=extract)
        say(dataset.ingested)
        say(f"Its pixels and features are cached in {store}.")
        scores = dataset.evaluate(*specs or (), **evaluation_options(arguments))
    show_scores(scores, dataset, report, as_json)


@contextmanager
def _loading_classifiers() -> Iterator[None]:
    """An import keeps one core busy, and kernels need no GIL, so the others can describe meanwhile."""
    for shared in ("linalg", "sparse.linalg", "spatial"):  # Numba and scikit-image enter these by submodules
        import_module(f"scipy.{shared}")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(import_module, "sklearn.svm")  # a failure recurs when the evaluation imports it
        yield
