"""The command line: parse, call, show. Commands import what they need when they run, so help is quick."""

import atexit
import gc
import sys
import warnings
from importlib import import_module

from texstore.cli.application import app
from texstore.cli.commands import COMMANDS
from texstore.cli.output import flush, say, suit_terminal
from texstore.errors import TexstoreError, TexstoreWarning, UsageError

_OBJECTS_BETWEEN_COLLECTIONS = 30_000

for name in COMMANDS:
    app.command(name)(import_module(f"texstore.cli.commands.{name.replace('-', '_')}").command)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        _collect_less()
    suit_terminal()
    with warnings.catch_warnings():
        warnings.simplefilter("default", TexstoreWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            app(arguments, prog_name="texstore")
        except TexstoreError as error:
            say(f"Error: {error}")
            sys.exit(2 if isinstance(error, UsageError) else 1)
        finally:
            flush()


def _collect_less() -> None:
    """Python's collector would walk the libraries' objects again and again as they load, and at exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
