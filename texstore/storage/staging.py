"""Finding pixels that the store already holds, so that no file is decoded twice.

Each decoding task leaves a *receipt*: a table of its pieces, which lasts until a data set has them.
"""

from contextlib import suppress

import pandas as pd

from texstore.errors import DamageError
from texstore.storage import log, segments
from texstore.storage.documents import digest, read_table, tables_under, write_table
from texstore.storage.objects import Objects
from texstore.storage.pieces import FILE, IDENTITY, STORED, among, empty_table, read_pieces
from texstore.storage.rule import Rule

STAGED = "staged"
_COLUMNS = [*IDENTITY, *STORED]


def task_prefix(rule: Rule, pieces: pd.DataFrame) -> str:
    """Where the task that decodes these pieces leaves its receipt."""
    places = pieces[["page", "top", "left"]].to_numpy("<i4").tobytes()
    return f"{STAGED}/{rule.key}/{digest(''.join(pieces['digest'].tolist()).encode(), places)}"


def write_receipt(objects: Objects, prefix: str, pieces: pd.DataFrame) -> str:
    return f"{prefix}/{write_table(objects, prefix, pieces[_COLUMNS], durable=False)}"


def discard_receipt(objects: Objects, receipt: str) -> None:
    objects.delete(receipt)
    objects.prune(receipt.rpartition("/")[0])


def staged_pieces(objects: Objects, prefix: str) -> pd.DataFrame:
    """The sound pieces of all receipts under a prefix, each with its `receipt`."""
    found = []
    for receipt in tables_under(objects, prefix):
        with suppress(DamageError):  # or just discarded by its ingest; decoding again is right either way
            found.append(read_table(objects, receipt).assign(receipt=receipt))
    return _sound(objects, found)


def stored_pieces(objects: Objects, rule: Rule, digests: pd.Series) -> pd.DataFrame:
    """Staged pieces, then those of these files in any data set of this rule, whose `receipt` is ""."""
    found = [staged_pieces(objects, f"{STAGED}/{rule.key}")]
    for name in log.log_names(objects):
        with suppress(DamageError):
            version = log.newest(objects, name)
            if version.facts.rule == rule:
                table = read_pieces(version, without=FILE.keys() - {"source"})
                found.append(table.loc[among(table["digest"], digests), _COLUMNS].assign(receipt=""))
    return _sound(objects, found)


def _sound(objects: Objects, tables: list[pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return empty_table().rename(columns={"source": "receipt"})[[*_COLUMNS, "receipt"]]
    table = pd.concat(tables, ignore_index=True)
    return table[~among(table["segment"], segments.condemned(objects))]
