"""`texstore reproduce`."""

from typing import Annotated

from typer import Argument, Option

import texstore as tx
from texstore.cli import options as o
from texstore.cli.output import percent, table
from texstore.cli.results import check_report, show_result
from texstore.cli.workers import working

_RANKS = (2, 3, 5)


def command(
    name: Annotated[str, Argument(metavar="SET", help="kth-tips, curet, brodatz, uiuc, outex or vistex.")],
    path: Annotated[str, Argument(metavar="PATH", help="The set's folder, as its publisher lays it out.")],
    specs: o.OptionalSpecs = None,
    model: o.Models = None,
    repeats: Annotated[int | None, Option(metavar="N", help="Seeds to average; by default 10.")] = None,
    store: Annotated[str | None, Option(metavar="STORE", help="Keep pixels and features here.")] = None,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Run a paper's experiment, and print its published figures beside ours."""
    from texstore import experiments

    check_report(report)
    with working(scheduler, workers):
        result = tx.reproduce(name, path, descriptors=specs, models=model, store=store, repeats=repeats)
    rows = experiments.rows(result)
    lines = [
        (
            *(row.get(key, "") for key in ("problem", "method", "descriptor", "model")),
            *(percent(row.get(key)) for key in ("published", "accuracy", "std")),
            *(percent(row["cmc"][min(rank, len(row["cmc"])) - 1]) for rank in _RANKS),
        )
        for row in rows
    ]
    header = ["problem", "paper's name", "descriptor", "model", "published", "ours", "std"]
    header += [f"top {rank}" for rank in _RANKS]
    lengths = [
        (row["method"], row["descriptor"], row["published"], row["length"])
        for row in experiments.length_rows(result)
    ]
    tables = [
        table(header, lines),
        table(("paper's name", "descriptor", "published length", "ours"), lengths),
    ]
    show_result(result, None, report, as_json, rows, "\n\n".join(tables if lengths else tables[:1]))
