"""What the steps of an ingest share, and what storing the pixels hands on."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import pandas as pd

from texstore.ingest.options import Options
from texstore.ingest.summary import Summary
from texstore.inputs.images import Band
from texstore.storage.facts import Facts
from texstore.storage.log import Version
from texstore.storage.objects import Objects
from texstore.storage.rule import Rule
from texstore.storage.table import Table


class Intake(NamedTuple):
    """What decides how sources become tiles, whether those are then stored or only labelled."""

    name: str
    facts: Facts
    """The name and the facts are those of the data set that the images must be like."""
    rule: Rule
    options: Options
    notes: list[str]
    store: str | None = None
    """Its location, where no image is looked for."""
    takes_stacks: bool = False
    """Whether files that hold all the bands will do, where the rule joins a file a band."""


class Attempt(NamedTuple):
    """One try at adding to one version of a data set."""

    version: Version
    table: Table
    """The pieces of that version."""
    rule: Rule
    options: Options
    summary: Summary
    leases: ExitStack
    """Takes the store's lease when it is first needed, and keeps it until the ingest ends."""
    receipts: set[str]
    """Those of the batches so far, which publishing makes needless."""

    @property
    def objects(self) -> Objects:
        return self.version.objects

    @property
    def intake(self) -> Intake:
        version, notes = self.version, self.summary.notes
        return Intake(version.name, version.facts, self.rule, self.options, notes, self.objects.location)


class Arrivals(NamedTuple):
    pieces: pd.DataFrame
    """`tables.ARRIVALS`: stored and labelled, but not yet named."""
    unread_places: Sequence[str] = ()
    """Of the files that were given and could not be read."""
    bands: Mapping[tuple[Band, ...], str] = {}
    """Each set of named bands among the arrays or the files that were surveyed, and one that has it."""
