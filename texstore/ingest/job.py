"""One ingest: store the pixels a batch at a time, then publish one version that has them all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from texstore import inputs
from texstore.descriptors.ranges import BYTE_RANGE, ValueRange, band_ranges, is_per_band
from texstore.errors import DamageError, InputError, StoreError, UsageError
from texstore.ingest import tables
from texstore.ingest.arrays.storing import ingest_arrays, with_own_channels
from texstore.ingest.attempt import Arrivals, Attempt
from texstore.ingest.cutting.plan import require_one_kind
from texstore.ingest.files.listing import list_files
from texstore.ingest.files.storing import ingest_files
from texstore.ingest.merging.changes import Changes
from texstore.ingest.merging.labels import require_free_names
from texstore.ingest.merging.merge import merges
from texstore.ingest.options import Options, require_same_rule
from texstore.ingest.summary import BadFilesError, Summary, left_out_note
from texstore.ingest.unions import joining
from texstore.ingest.unions.unfollowed import unfollowed_notes
from texstore.ingest.value_range import SAMPLED, given_range, range_notes, runs_of, settle_range
from texstore.inputs.images import Band
from texstore.storage import log, pieces, receipts, resolutions, root
from texstore.storage.band_names import joint_names
from texstore.storage.draft import Draft
from texstore.storage.facts import Facts
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.spill import Spill
from texstore.storage.table import Table
from texstore.views.index import TileIndex


@dataclass
class _Stored:
    """All that has arrived, with its pixels in the store."""

    datasets: Sequence[Version]
    """The sources, if they are data sets."""
    batches: Spill = field(default_factory=Spill)
    unread_places: list[str] = field(default_factory=list)
    bands: dict[tuple[Band, ...], str] = field(default_factory=dict)
    files: int = 0
    has_tiles: bool = False
    invalid_tiles: int = 0

    def add(self, arrivals: Arrivals) -> None:
        self.unread_places += arrivals.unread_places
        self.bands = {**arrivals.bands, **self.bands}
        if len(arrived := arrivals.pieces):
            self.batches.append(arrived.assign(file=arrived["file"] + self.files))
            self.files += int(arrived["file"].max()) + 1
            self.has_tiles |= bool(
                ((arrived["count"] > 0) | pieces.is_dropped(arrived) | pieces.is_left_out(arrived)).any()
            )
            if not self.datasets:
                lacking = arrived["rows"] * arrived["columns"] - arrived["count"]
                self.invalid_tiles += int(lacking[~pieces.is_left_out(arrived)].sum())


def ingest(objects: Objects, name: str, sources: Sequence[Any], options: Options) -> tuple[Version, Summary]:
    """Sources are all paths, all arrays, or all versions of data sets."""
    log.log_prefix(name)
    root.is_store(objects)
    datasets = sources if sources and all(isinstance(source, Version) for source in sources) else []
    given = options
    with ExitStack() as leases:
        while True:
            version = log.newest(objects, name)
            if datasets:
                options = joining.options_for(objects, version, datasets, given)
            elif not version.exists and all(map(inputs.is_array, sources)):
                options = with_own_channels(options, sources)
            attempt = Attempt(
                version, Table(version), options.rule_for(version), options, Summary(name), leases, set()
            )
            try:
                if published := _finish(attempt, _store(attempt, sources, datasets)):
                    return published, _with_totals(attempt.summary, published)
            except DamageError:  # until it has its lease, `gc` may free a version that was removed
                if not version.exists or log.is_readable(version):
                    raise


def _store(attempt: Attempt, sources: Sequence[Any], datasets: Sequence[Version]) -> _Stored:
    stored = _Stored(datasets)
    for arrivals in _store_pixels(attempt, sources, datasets):
        stored.add(arrivals)
    return stored


def _store_pixels(
    attempt: Attempt, sources: Sequence[Any], datasets: Sequence[Version]
) -> Iterator[Arrivals]:
    if datasets:
        attempt.leases.enter_context(root.writing(attempt.objects))  # or `gc` could take what they have
        yield Arrivals(joining.ingest_datasets(datasets, attempt.table, attempt.options.exact))
    elif all(isinstance(source, str | os.PathLike) for source in sources):
        yield from map(partial(ingest_files, attempt), list_files(attempt.intake, sources))
    elif all(map(inputs.is_array, sources)):
        if attempt.options.bands:
            raise UsageError("`bands=` joins files. An array has its bands along `channel_axis=`.")
        yield ingest_arrays(attempt, sources)
    else:
        raise UsageError("Sources are all paths (folders, files, globs), all arrays or all data sets.")


def _finish(attempt: Attempt, stored: _Stored) -> Version | None:
    """None if pixels that it counted on were removed meanwhile, and may have been freed."""
    summary, first = attempt.summary, attempt.version
    if stored.invalid_tiles:
        summary.notes.append(left_out_note(attempt.rule, stored.invalid_tiles))
    if summary.failed and not attempt.options.skip_bad:
        raise BadFilesError(_with_totals(summary, first))
    if not stored.has_tiles:
        reasons = [*(failure["error"] for failure in summary.failed), *summary.notes]
        raise InputError("\n".join(["There are no tiles to ingest.", *reasons]))
    published = None if summary.mended else _publish(attempt, stored)
    while not published:
        version = log.newest(attempt.objects, first.name)  # merge with what was appended meanwhile
        if first.exists and first.number < version.facts.oldest:
            return None
        attempt = attempt._replace(version=version, table=Table(version))
        published = _publish(attempt, stored)
    if published is not attempt.version or summary.decoded:
        attempt.objects.each(partial(receipts.discard_receipt, attempt.objects), attempt.receipts)
    return published


def _publish(attempt: Attempt, stored: _Stored) -> Version | None:
    """The version that holds the arrivals, or None if another writer took its number."""
    version, summary = attempt.version, attempt.summary
    if version.exists:
        require_same_rule(version, attempt.rule)
    facts = _labelled_facts(attempt, stored)
    draft, changes, matters, fresh = Draft(attempt.table), Changes(facts), False, []
    for change in merges(attempt, stored.batches, stored.unread_places, draft):
        changes.add(change)
        matters |= change.matters
        fresh.append(_as_needed(attempt, change.fresh))
    notes: list[str] = []
    facts = _with_pixels(attempt, stored, facts, new := pd.concat(fresh), changes, notes)
    matters |= replace(facts, rule=version.facts.rule) != version.facts
    published: Version | None = version
    if matters or draft or facts != version.facts:
        try:
            attempt.leases.enter_context(root.writing(version.objects))
            published = draft.publish("ingest", facts)
        except StoreError:
            if matters:  # else a read-only store serves as it is, and its files are checked again next time
                raise
    if published:
        changes.tell(summary, Table(published), draft.totals())
        notes += _resolution_notes(published)
        if stored.datasets and version.exists and not attempt.options.exact:
            notes += unfollowed_notes(Table(published), stored.datasets)
        summary.notes += notes + (
            range_notes(published, attempt.objects, new) if attempt.options.value_range else []
        )
    return published


def _resolution_notes(version: Version) -> list[str]:
    if not resolutions.are_mixed(stated := version.facts.resolutions):
        return []
    return [
        f"The images differ in resolution, from {resolutions.in_words(stated)}, and so do their textures. "
        + resolutions.remedy(stated)
    ]


def _as_needed(attempt: Attempt, fresh: pd.DataFrame) -> pd.DataFrame:
    """What the value range and the check of the pixels' kind need of new pieces. 8-bit ones have no range."""
    has_range = (
        attempt.options.value_range or attempt.version.facts.value_range or (fresh["dtype"] != "uint8").any()
    )
    needed = fresh[[*SAMPLED, "source"]]
    return runs_of(needed) if has_range else needed.drop_duplicates(["dtype", "channels"])


def _labelled_facts(attempt: Attempt, stored: _Stored) -> Facts:
    """What the data set is after the ingest, as far as that does not depend on the pixels."""
    options, facts, arrived = attempt.options, attempt.version.facts, stored.batches[0]
    require_free_names(arrived, attempt.rule)
    are_files = not arrived["is_array"].any()
    from_table = are_files and options.labels is not None and f"{tables.STATED_PREFIX}label" in arrived
    origins = [facts, *(dataset.facts for dataset in stored.datasets)]
    return replace(
        facts.with_patterns(options.patterns_for(attempt.version)),
        rule=attempt.rule,
        label_table=from_table or any(origin.label_table for origin in origins),
        masks=(are_files and options.masks is not None) or any(origin.masks for origin in origins),
        annotations=options.annotations is not None or any(origin.annotations for origin in origins),
    )


def _with_pixels(
    attempt: Attempt, stored: _Stored, facts: Facts, fresh: pd.DataFrame, changes: Changes, notes: list[str]
) -> Facts:
    """The facts with the pixels' type, channels and value range."""
    version, options = attempt.version, attempt.options
    held = {"source": f"data set {version.name}", "dtype": facts.dtype, "channels": facts.channels}
    keeps_tiles = version.tiles > changes.tiles_lost
    if keeps_tiles and (fresh["dtype"].ne(facts.dtype) | fresh["channels"].ne(facts.channels)).any():
        example = next(attempt.table.sources_where(lambda rows: rows["count"] > 0))
        held["source"] = f"{example} of data set {version.name}"
    kinds = pd.concat([pd.DataFrame([held] * keeps_tiles, columns=[*held]), fresh[[*held]]])
    band_names = _band_names(attempt, stored, keeps_tiles, notes)
    require_one_kind(kinds, names="source")
    dtype, channels = kinds[["dtype", "channels"]].iloc[0] if len(kinds) else (facts.dtype, facts.channels)
    is_first = not version.exists or dtype != facts.dtype
    is_first |= is_per_band(facts.value_range) and channels != facts.channels
    spectrum = inputs.Reading.of(facts.rule).spectrum(int(channels), is_colour=False)
    # A data set that has one range for its bands keeps to one, so that its recipes stay.
    per_band = spectrum.bands > 1 and not spectrum.is_rgb and (is_first or is_per_band(facts.value_range))
    settle = partial(
        settle_range, version, notes=notes, per_band=per_band, byte_bands=_byte_bands(facts, stored)
    )
    value_range: ValueRange | None
    if options.value_range is not None:
        value_range = given_range(options.value_range, spectrum)
    elif stored.datasets:
        own = [] if is_first or options.exact else [version]
        value_range = joining.joint_range([*own, *stored.datasets], notes, per_band or options.exact)
    elif options.afresh and (len(fresh) or changes.tiles_lost):
        batches = (arrived.assign(source="").sort_values(["segment", "start"]) for arrived in stored.batches)
        every = pd.concat(_as_needed(attempt, arrived) for arrived in batches)
        value_range = settle(every.sort_values(["segment", "start"]), is_first=True)
    else:
        value_range = settle(fresh, is_first=is_first)
    return replace(
        facts, dtype=str(dtype), channels=int(channels), value_range=value_range, band_names=band_names
    )


def _band_names(attempt: Attempt, stored: _Stored, keeps_tiles: bool, notes: list[str]) -> tuple[str, ...]:
    """A data set whose bands have no names gets none from what is added to it."""
    version = attempt.version
    versions = [*[version] * keeps_tiles, *stored.datasets]
    arriving = {tuple(band.name for band in bands): source for bands, source in stored.bands.items()}
    if not (any(arriving) or stored.datasets):
        return version.facts.band_names if keeps_tiles else ()
    named = {names: f"data set {each.name}" for each in versions for names in TileIndex(each).band_names()}
    named |= {names: source for names, source in arriving.items() if names not in named}
    names = joint_names(named, bool(attempt.rule.bands), notes)
    return () if keeps_tiles and not version.facts.band_names else names


def _byte_bands(facts: Facts, stored: _Stored) -> set[int]:
    """Those that were widened from 8 bits. If no file was surveyed, the range that they have tells."""
    if stored.bands and not stored.batches[0]["is_array"].any():
        return {at for bands in stored.bands for at, band in enumerate(bands) if band.is_8_bit}
    ranges = band_ranges(facts.value_range, facts.channels) if facts.rule.bands else []
    return {at for at, own in enumerate(ranges) if own == BYTE_RANGE}


def _with_totals(summary: Summary, version: Version) -> Summary:
    facts = version.facts
    return replace(
        summary, version=version.number, images=facts.images, tiles=version.tiles, classes=facts.classes
    )
