"""The list from which one of a data set's kept results is chosen."""

from texstore.dashboards.cards import GAP, select
from texstore.dashboards.visit import Visit
from texstore.dataset import Dataset

_NO_WIDER = ":host { contain: inline-size; }"  # than the page, however long its options


def numbered_results(dataset: Dataset) -> dict[str, str]:
    """Their names by their captions, newest first. The oldest is number 1."""
    titles = enumerate(dataset.result_titles().items(), 1)
    return {f"{number}. {title}": name for number, (name, title) in reversed([*titles])}


class ResultChooser:
    """A choice opens the view anew, with nothing of the last result in its address."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self.names = visit, list[str]()
        self.panel = select({}, self._pick, css_classes=["results"], stylesheets=[_NO_WIDER])
        self.panel.param.update(width=None, sizing_mode="stretch_width", margin=GAP // 2)
        self.read()
        visit.follow(lambda: self.panel.param.update(value=self._listed), "result")

    @property
    def wanted(self) -> str | None:
        """The result that the address names, or else the newest."""
        return self._visit.address.result or max(self.names, default=None)

    @property
    def _listed(self) -> str | None:
        return self.wanted if self.wanted in self.names else None

    def read(self) -> None:
        """List the results that there are now. `names` has the oldest first."""
        options = numbered_results(self._visit.dataset)
        self.names = [*reversed(options.values())]
        self.panel.param.update(options=options, value=self._listed, visible=bool(options))

    def _pick(self) -> None:
        if self.panel.value not in (None, self.wanted):
            self._visit.open(self._visit.address.view, result=self.panel.value)
