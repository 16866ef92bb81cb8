"""What the commands that train models share: their options, their ranking and their report."""

from typing import TYPE_CHECKING, Any

import texstore as tx
from texstore.cli.output import percent, say, show, table
from texstore.errors import counted

if TYPE_CHECKING:
    import xarray as xr

_MEASURES = {
    "accuracy": "accuracy",
    "low": "95% from",
    "high": "to",
    "std": "std",
    "balanced_accuracy": "balanced",
    "macro_f1": "macro F1",
}


def evaluation_options(arguments: dict[str, Any]) -> dict[str, Any]:
    protocol = {name: arguments[name] for name in ("model", "folds", "repeats", "seed", "split", "train")}
    if protocol["train"] is not None and protocol["train"].is_integer():
        protocol["train"] = int(protocol["train"])
    return protocol


def check_report(report: str | None) -> None:
    from texstore.export.drafts import PAGE_SUFFIXES, target_of

    if report:
        target_of(report, PAGE_SUFFIXES)


def show_scores(scores: "xr.Dataset", dataset: "tx.Dataset", report: str | None, as_json: bool) -> None:
    from texstore.evaluate import ranking
    from texstore.report.scores import protocol

    ranked, measures = ranking(scores), dict(_MEASURES)
    if scores.attrs["folds"] == 1:  # there are no folds to differ
        del measures["std"]
    lines = [
        (rank, row["descriptor"], row["model"], *(percent(row[name]) for name in measures))
        for rank, row in enumerate(ranked, start=1)
    ]
    baseline = f"Always answering the commonest class scores {percent(float(scores['baseline']))}."
    text = (
        f"{table(('#', 'descriptor', 'model', *measures.values()), lines)}\n\n{protocol(scores)} {baseline}"
    )
    show_result(scores, dataset, report, as_json, ranked, text)


def write_prediction(prediction: "xr.Dataset", output: str, per: str, as_json: bool) -> None:
    from texstore.evaluate import prediction_table
    from texstore.export import write_table

    rows = prediction_table(prediction, per)
    write_table(rows, output)
    counts = rows["label"].value_counts().to_dict()
    made = {"output": output, "model": prediction.attrs["model"], "rows": len(rows), "labels": counts}
    columns = {"label": [label or "(not described)" for label in counts], f"{per}s": [*counts.values()]}
    if "unknown" in rows:
        unknown = rows.loc[rows["unknown"], "label"].value_counts().to_dict()
        made |= {"unknown": sum(unknown.values()), "skipped": prediction.attrs.get("skipped", [])}
        columns["of them unknown"] = [unknown.get(label, 0) for label in counts]
    text = f"{table([*columns], zip(*columns.values(), strict=True))}\n\n"
    known = prediction["known_label"].values
    is_class = prediction.get_index("class").get_indexer(known) >= 0
    if prediction.sizes["class"] > 1 and (checked := int(is_class.sum())):
        right = int((prediction["label"].values == known)[is_class].sum())
        made |= {"known": checked, "right": right}
        share = percent(right / checked)
        text += f"Of {counted(checked, 'tile')} whose known label is one of the classes, {share} got it.\n"
    text += f"Wrote {len(rows):,} rows to {output}."
    show_result(prediction, None, None, as_json, made, text)


def show_result(
    result: "xr.Dataset",
    dataset: "tx.Dataset | None",
    report: str | None,
    as_json: bool,
    rows: Any,
    text: str,
) -> None:
    for note in result.attrs["notes"]:
        say(note)
    show(as_json, rows, text)
    if report:
        say(f"Wrote the report to {tx.write_report(result, report, dataset)}")
