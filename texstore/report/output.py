"""Where markup ends up: in a notebook or a file, or as text where neither will do."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from texstore.errors import UsageError
from texstore.outputs import replacing
from texstore.report.markup import for_notebook, percent, render


@dataclass(frozen=True)
class Plot:
    """A chart in Jupyter, and a table of its figures anywhere else."""

    title: str
    html: Markup
    text: str

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it as a web page."""
        return write_page(path, self.title, Markup("<section>{}</section>").format(self.html))

    def _repr_html_(self) -> str:
        return str(for_notebook(Markup("<h2>{}</h2>{}").format(self.title, self.html)))

    def __repr__(self) -> str:
        return f"{self.title}\n{self.text}"


def write_page(path: str | os.PathLike[str], heading: str, body: Markup) -> Path:
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"This writes a web page, so {target} must end in .html.")
    with replacing(target) as scratch:
        scratch.write_text(render("page", title=heading, body=body), "utf-8")
    return target


def as_text(table: pd.DataFrame) -> str:
    text = table.to_string(float_format=percent, na_rep="–")
    # A terminal would obey the control characters of a label.
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
