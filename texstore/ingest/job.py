"""One ingest: store the pixels, then publish one version that has them all."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from texstore.errors import InputError, UsageError
from texstore.ingest.files import FileIngest
from texstore.ingest.grey_scale import settle_range
from texstore.ingest.merging import Merge, merge
from texstore.ingest.options import Options, require_same_rule
from texstore.ingest.screening import require_one_kind
from texstore.ingest.stacks import ingest_arrays
from texstore.ingest.summary import BadFilesError, Summary
from texstore.storage import log, pieces, root, segments, staging
from texstore.storage.log import Facts, Version
from texstore.storage.objects import Objects
from texstore.storage.rule import Rule


def ingest(objects: Objects, name: str, sources: Sequence[Any], options: Options) -> tuple[Version, Summary]:
    log.log_prefix(name)
    root.is_store(objects)
    version, summary = log.newest(objects, name), Summary(name)
    rule, table = options.rule_for(version), pieces.read_pieces(version)
    arrivals, receipts = _store_pixels(version, table, rule, _flat(sources), options, summary)
    if summary.failed and not options.skip_bad:
        raise BadFilesError(_with_totals(summary, version))
    if arrivals.empty or not arrivals["count"].any():
        reasons = [*(failure["error"] for failure in summary.failed), *summary.notes]
        raise InputError(
            "\n".join(["There are no tiles to ingest.", *reasons, *_dropped_tiles(arrivals, rule)])
        )
    while not (published := _publish(version, table, rule, arrivals, options, summary)):
        version = log.newest(objects, name)  # someone else appended first, so merge with theirs
        table = pieces.read_pieces(version)
    if published is not version or summary.decoded:
        for receipt in receipts:
            staging.discard_receipt(objects, receipt)
    summary.notes += _dropped_tiles(arrivals, rule)
    return published, _with_totals(summary, published)


def _flat(sources: Sequence[Any]) -> list[Any]:
    return [item for source in sources for item in (source if isinstance(source, list | tuple) else [source])]


def _store_pixels(
    version: Version, table: pd.DataFrame, rule: Rule, sources: list[Any], options: Options, summary: Summary
) -> tuple[pd.DataFrame, list[str]]:
    if all(isinstance(source, str | os.PathLike) for source in sources):
        files = FileIngest(version, rule, options, summary)
        return files.run(sources, table), files.receipts
    if all(hasattr(source, "ndim") for source in sources):
        return ingest_arrays(version.objects, rule, options, summary, sources), []
    raise UsageError("Sources are all paths (folders, files, globs) or all arrays (NumPy, Dask, xarray).")


def _publish(
    version: Version,
    table: pd.DataFrame,
    rule: Rule,
    arrivals: pd.DataFrame,
    options: Options,
    summary: Summary,
) -> Version | None:
    """The version that holds the arrivals, or None if another writer took its number."""
    if version.entries:
        require_same_rule(version, rule)
    relabel = options.relabel or options.labels is not None or options.label_pattern is not None
    change = merge(table, arrivals, segments.condemned(version.objects), relabel, options.exact)
    facts, put = _facts(version, rule, change, options), change.put
    summary.added, summary.replaced = int(change.fresh["count"].sum()), change.replaced
    summary.dropped, summary.sizes = change.dropped.nunique(), _sizes(change, facts)
    if put.empty and change.dropped.empty and facts == version.facts:
        return version
    with root.writing(version.objects):
        return pieces.change(version, table, put, change.dropped, "ingest", facts)


def _facts(version: Version, rule: Rule, change: Merge, options: Options) -> Facts:
    facts = version.facts
    held = change.kept.head(1).assign(dtype=facts.dtype, channels=facts.channels)
    kinds = pieces.stack([held, change.fresh.drop_duplicates(["dtype", "channels"])])
    require_one_kind(kinds, names="source")
    if options.value_range is None:
        is_first = not version.entries or kinds["dtype"].iloc[0] != facts.dtype
        value_range = settle_range(version, change.fresh, is_first or (change.kept.empty and options.exact))
    else:
        value_range = (float(options.value_range[0]), float(options.value_range[1]))
    from_table = options.labels is not None and bool(
        (change.kept["digest"] != "").any() or _has_files(change)
    )
    return replace(
        facts,
        rule=rule,
        dtype=str(kinds["dtype"].iloc[0]),
        channels=int(kinds["channels"].iloc[0]),
        value_range=value_range,
        label_pattern=options.label_pattern or facts.label_pattern,
        label_table=from_table or facts.label_table,
        masks=facts.masks or (options.masks is not None and _has_files(change)),
    )


def _has_files(change: Merge) -> bool:
    return bool((change.fresh["digest"] != "").any())


def _sizes(change: Merge, facts: Facts) -> str:
    sides = pieces.stack(part[["height", "width"]] for part in (change.kept, change.fresh))
    least, most = (f"{extreme['height']} × {extreme['width']}" for extreme in (sides.min(), sides.max()))
    bands = f" in {facts.channels} channels" * (facts.channels > 1)
    return f"{least if least == most else f'{least} to {most}'} px, {facts.dtype}{bands}"


def _dropped_tiles(arrivals: pd.DataFrame, rule: Rule) -> list[str]:
    dropped = (arrivals["rows"] * arrivals["columns"] - arrivals["count"]).sum() if len(arrivals) else 0
    return (
        [f"Tiles left out for having under {rule.min_valid:.0%} valid pixels: {dropped:,}."]
        if dropped
        else []
    )


def _with_totals(summary: Summary, version: Version) -> Summary:
    facts = version.facts
    return replace(
        summary, version=version.number, images=facts.images, tiles=version.tiles, classes=facts.classes
    )
