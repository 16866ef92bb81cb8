"""Finding tiles by the name of their file, by any coordinate and by class."""

from collections.abc import Iterable

import numpy as np
import panel as pn

from texstore.dashboards.cards import row, select
from texstore.dashboards.visit import Visit
from texstore.dataset import Dataset
from texstore.errors import UsageError, suggest
from texstore.report.markup import NO_LABEL
from texstore.views.phrases import glob_containing, parse_condition, split_conditions

_LABEL = "label { color: #627080; font-size: 12px; white-space: normal; }"
_ALL = -1
_ALL_CLASSES = "All classes"


class Finder:
    """The controls for `search`, `where` and `label` in the address, and the tiles that those ask for."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._browser = visit, visit.browser()
        self._labels = list(self._browser.counts)
        self._found: tuple[tuple[str | None, str | None], np.ndarray] | None = None
        self._search = self._field("search", "File name", "Any part of it, then Enter", 1)
        coordinates = ", ".join(self._browser.selectable)
        self._where = self._field("where", f"Filter by {coordinates}", "Such as y=0:512 and label=oak,elm", 2)
        self._class = select(_class_choices(self._labels), self._choose_class, label="Class")
        self._class.param.update(_sharing(1))
        self.panel = row(self._search, self._where, self._class)
        visit.follow(self._show_address, "search", "where", "label")

    def positions(self) -> np.ndarray | None:
        """In the whole data set, rising. None if the address asks for no tiles in particular."""
        address, browser = self._visit.address, self._browser
        found = self._selected() if address.search or address.where else None
        if (label := address.label) is None:
            return found
        if label not in browser.counts:
            name = browser.dataset.name
            raise UsageError(f"Data set {name} has no class {label!r}. {suggest(label, self._labels)}")
        return browser.positions(label) if found is None else found[browser.labels[found] == label]

    def _selected(self) -> np.ndarray:
        """Kept, since turning a page must not read the table again."""
        asked = self._visit.address.search, self._visit.address.where
        if self._found is None or self._found[0] != asked:
            self._found = asked, self._browser.positions_of(selection(self._visit.dataset, *asked))
        return self._found[1]

    def _field(self, name: str, label: str, placeholder: str, share: int) -> pn.widgets.TextInput:
        def go(text: str) -> None:
            if text != (getattr(self._visit.address, name) or ""):
                self._visit.go(**{name: text.strip() or None}, page=1)

        field = pn.widgets.TextInput(label=label, placeholder=placeholder, **_sharing(share))
        field.param.watch(lambda event: go(event.new), "value")
        return field

    def _choose_class(self) -> None:
        if self._class.value != self._class_number():
            self._visit.go(
                label=None if self._class.value == _ALL else self._labels[self._class.value], page=1
            )

    def _class_number(self) -> int:
        label = self._visit.address.label
        return self._labels.index(label) if label in self._browser.counts else _ALL

    def _show_address(self) -> None:
        address = self._visit.address
        self._search.value, self._where.value = address.search or "", address.where or ""
        self._class.value = self._class_number()


def selection(dataset: Dataset, search: str | None, where: str | None) -> Dataset:
    """The tiles that meet the conditions in `where`, and whose source has `search` in it."""
    for condition in split_conditions(where or ""):
        dataset = dataset.where(**parse_condition(condition))
    try:
        return dataset.where(source=glob_containing(search)) if search else dataset
    except UsageError:  # which would spell a glob that nobody typed
        among = f" where {dataset.selection}" if dataset.selection else ""
        raise UsageError(f"No file name of data set {dataset.name}{among} has {search!r} in it.") from None


def _class_choices(labels: Iterable[str]) -> dict[str, int]:
    """A class that is named like one of the other entries is in quotes."""
    names = (repr(label) if label in (_ALL_CLASSES, NO_LABEL) else label or NO_LABEL for label in labels)
    return {_ALL_CLASSES: _ALL} | {name: number for number, name in enumerate(names)}


def _sharing(share: int) -> dict[str, object]:
    """For controls that share a line by these parts, and wrap before one gets too narrow."""
    rule = f":host {{ flex: {share} 1 {share * 140}px !important; min-width: 0; }}"
    return {"margin": (2, 6, 4, 6), "align": "end", "stylesheets": [rule, _LABEL]}
