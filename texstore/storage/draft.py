"""Changing a data set's table: the rows that differ become a new layer, and that a new version."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from texstore.errors import DamageError
from texstore.storage import holders, layers, log, root
from texstore.storage.facts import Facts
from texstore.storage.layers import Layer, Part
from texstore.storage.log import Version
from texstore.storage.pieces import among, stack
from texstore.storage.resolutions import extremes
from texstore.storage.spill import Spill
from texstore.storage.table import REMOVED, Table, parts_in, spans_of, topmost, within
from texstore.storage.totals import Totals


def put_files(
    version: Version, put: pd.DataFrame, action: str, facts: Facts, author: str | None = None
) -> Version | None:
    """Publish a version in which `put` replaces all the pieces of its sources, as `Draft.publish` does."""
    draft = Draft(table := Table(version))
    draft.change(table.files_with(source=put["source"].unique()), put)
    return draft.publish(action, facts, author)


class Draft:
    """Changes to a table that become one version. They are gathered on disk if they are many."""

    def __init__(self, base: Table) -> None:
        self.base = base
        self.next_order = base.next_order
        self._rows, self._arrived = Spill(), Spill()
        self._spans: list[list[Part]] = []  # of each table of rows, as if it were stored
        self._totals: list[Totals] = []
        self._images = base.version.facts.images

    def __bool__(self) -> bool:
        return len(self._rows) > 0

    def change(self, leaving: pd.DataFrame, put: pd.DataFrame) -> None:
        """Take out some rows of the base, each at most once, and put others in. Both have whole pages."""
        removed = leaving[~np.isin(leaving["order"], put["order"])]
        rows = stack([put.assign(**{REMOVED: False}), removed.assign(**{REMOVED: True})])
        if rows.empty:
            return
        self._rows.append(rows := rows.sort_values("order", ignore_index=True))
        self._arrived.append(put.loc[~among(put["digest"], leaving["digest"]), ["digest"]])
        runs = np.split(rows["order"].to_numpy(), range(layers.PART_ROWS, len(rows), layers.PART_ROWS))
        self._spans.append([Part("", len(run), int(run[0]), int(run[-1])) for run in runs])
        self._totals += [Totals.of(put), Totals.of(leaving, -1)]
        self._images += _count_images(put) - _count_images(leaving)
        self.next_order = max(self.next_order, int(runs[-1][-1]) + 1)

    def totals(self) -> Totals:
        """Of the table with the changes so far."""
        return Totals.sum([self.base.totals, *self._totals])

    def publish(self, action: str, facts: Facts, author: str | None = None) -> Version | None:
        """None if someone else published a version first."""
        version, totals = self.base.version, self.totals()
        facts = replace(
            facts.with_segments(totals.segments),
            images=self._images,
            classes=len(totals.labels.keys() - {""}),
            smallest=min(map(int, [*totals.heights, *totals.widths]), default=0),
            resolutions=extremes(totals.resolutions),
            is_placed=bool(totals.projections),
        )
        with root.leased(version.objects):
            if root.format_of(version.objects) != root.FORMAT:
                _upgrade(version)
            stacked, _ = version.objects.together(self._write, self._record)
            gained = [segment for segment in totals.segments if segment not in version.segments]
            written = [name for layer in stacked if layer not in version.layers for name in layer.files]
            return version.append(action, facts, stacked, gained, written, author)

    def _record(self) -> None:
        for table in self._arrived:
            holders.record(self.base.version.objects, self.base.version.name, table["digest"])

    def _write(self) -> list[Layer]:
        """The layers of the new version: those of the base that stay, and one of all the rest."""
        base, version, own = self.base, self.base.version, [*chain(*self._spans)]
        if version.is_format_1:
            below, merging, totals = [], [], self.totals()
            own.append(Part("", 0, 0, base.next_order))
        elif own:
            first = layers.first_to_merge(
                [*(layer.rows for layer in version.layers), sum(part.rows for part in own)]
            )
            below, merging = version.layers[:first], version.layers[first:]
            totals = Totals.sum([*(layer.totals for layer in merging), *self._totals])
        else:
            return version.layers

        def merged(span: range) -> pd.DataFrame:
            held = (
                base.read(span).assign(**{REMOVED: False})
                if version.is_format_1
                else base.stacked(merging, span)
            )
            near = (at for at, parts in enumerate(self._spans) if parts_in(parts, span))
            table = topmost([held, *(within(self._rows[at], span) for at in near)])
            return table if below or table.empty else table[~table[REMOVED]]

        spans = spans_of([*own, *(part for layer in merging for part in layer.parts)])
        return [
            *below,
            Layer.write(version.objects, log.tables_prefix(version.name), map(merged, spans), totals),
        ]


def _upgrade(version: Version) -> None:
    """A store of format 1 has no record of which data sets hold a file."""
    objects = version.objects
    for name in log.log_names(objects):
        with suppress(DamageError):  # then its pixels are decoded again
            holders.record(objects, name, Table(log.newest(objects, name)).read()["digest"])
    root.upgrade(objects)


def _count_images(pieces: pd.DataFrame) -> int:
    return int((~pieces.loc[pieces["count"] > 0, ["source", "page"]].duplicated()).sum())
