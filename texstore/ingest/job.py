"""One ingest: store the pixels, then publish one version that has them all."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from texstore.errors import InputError, UsageError, listing
from texstore.ingest.files import FileIngest
from texstore.ingest.grey_scale import range_notes, settle_range
from texstore.ingest.labelling import STATED_PREFIX
from texstore.ingest.merging import Merge, merge
from texstore.ingest.options import Options, flat, require_same_rule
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
    arrivals, receipts = _store_pixels(version, table, rule, flat(sources), options, summary)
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
    change = merge(table, arrivals, segments.condemned(version.objects), options)
    facts, put = _facts(version, rule, change, arrivals, options), change.put
    summary.added, summary.replaced = int(change.fresh["count"].sum()), change.replaced
    summary.dropped, summary.sizes = change.dropped.nunique(), _sizes(change, facts)
    if put.empty and change.dropped.empty and facts == version.facts:
        return version
    with root.writing(version.objects):
        published = pieces.change(version, table, put, change.dropped, "ingest", facts)
    if published:
        summary.notes += _namesakes(change, table)
        summary.notes += range_notes(published, change.fresh) if options.value_range else []
    return published


def _facts(version: Version, rule: Rule, change: Merge, arrivals: pd.DataFrame, options: Options) -> Facts:
    facts, are_files = version.facts, arrivals["root"].iloc[0] != ""
    held = change.kept.head(1).assign(dtype=facts.dtype, channels=facts.channels)
    kinds = pieces.stack([held, change.fresh.drop_duplicates(["dtype", "channels"])])
    require_one_kind(kinds, names="source")
    dtype, channels = kinds[["dtype", "channels"]].iloc[0]
    if options.value_range is not None:
        value_range: tuple[float, float] | None = (
            float(options.value_range[0]),
            float(options.value_range[1]),
        )
    elif options.afresh and (len(change.fresh) or len(change.dropped)):
        value_range = settle_range(version, arrivals.sort_values(["segment", "start"]), is_first=True)
    else:
        value_range = settle_range(
            version, change.fresh, is_first=not version.entries or dtype != facts.dtype
        )
    from_table = are_files and options.labels is not None and f"{STATED_PREFIX}label" in arrivals
    return replace(
        facts,
        rule=rule,
        dtype=str(dtype),
        channels=int(channels),
        value_range=value_range,
        label_pattern=options.label_pattern or facts.label_pattern,
        label_table=facts.label_table or from_table,
        masks=facts.masks or (are_files and options.masks is not None),
    )


def _namesakes(change: Merge, table: pd.DataFrame) -> list[str]:
    new = change.fresh[~pieces.among(change.fresh["source"], table["source"])]
    if not len(twins := new.loc[pieces.among(new["relative"], change.kept["relative"]), "source"].unique()):
        return []
    return [
        f"Kept beside images of the same name from another place: {listing(twins, 3)}. "
        "If the folder has moved, ingest it with --exact to keep only its files."
    ]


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
