"""What every view is given: the address to follow, the data set that it names, and the store's jobs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import xarray as xr
from markupsafe import Markup

from texstore.cluster.jobs import Job, Jobs
from texstore.dashboards.address import Address
from texstore.dashboards.edits import Edits
from texstore.dataset import Dataset
from texstore.errors import TexstoreError, UsageError
from texstore.ingest.edits.choices import position_in
from texstore.report import TileBrowser
from texstore.report.browser import DatasetLike, require_scored
from texstore.store import Store

_OF_A_RESULT = ("Results", "Labels")  # their `tile` is among those that `result` scored, which never move
_JOBS: dict[str, Jobs["Outcome"]] = {}


@dataclass(frozen=True)
class Outcome:
    """What every page shows of a job that is done.

    `file` is a name and its content, to download. `address` is where to see what the job made.
    """

    summary: Markup
    file: tuple[str, bytes] | None = None
    address: Address | None = None


class Visit:
    """One person's way through a store.

    The address is the only state of a page. A widget calls `go`, and a view draws in what it gave
    to `follow`, so a click, Back and a shared address all take one path. A view is built anew
    when `view`, `dataset` or `version` changes, and on `refresh`.
    """

    def __init__(self, store: Store, address: Address, on_move: Callable[[bool, bool], object]) -> None:
        """`on_move(rebuild, is_step)` is the frame's. Back undoes a move that is a step."""
        self.store, self.address, self._on_move = store, address, on_move
        self.jobs = _JOBS.setdefault(store.location, Jobs())
        self.edits = Edits(self._show_edited)
        self._followers: list[tuple[Callable[[], object], set[str]]] = []
        self._watchers: list[Callable[[], object]] = []
        self._browsers: dict[tuple[str, str], TileBrowser] = {}
        self._dataset: Dataset | None = None

    def follow(self, draw: Callable[[], object], *names: str) -> None:
        """Call `draw` at once, and whenever one of these fields changes while the view is open."""
        self._followers.append((draw, set(names)))
        draw()

    def watch(self, draw: Callable[[], object]) -> None:
        """Call `draw` whenever a job ends or a newer version appears while the view is open."""
        self._watchers.append(draw)

    def tell_watchers(self) -> None:
        for draw in list(self._watchers):
            draw()

    def go(self, **changes: Any) -> None:
        """Change some fields of the address, as a step that Back undoes."""
        self.move(replace(self.address, **changes))

    def correct(self, **changes: Any) -> None:
        """Like `go`, but with no step for Back: to turn page 99 into the last page, or to follow a pan."""
        self.move(replace(self.address, **changes), is_step=False)

    def open(self, view: str, **fields: Any) -> None:
        """Go to a view of the same data set and version, with only these other fields."""
        same: dict[str, Any] = {"dataset": self.address.dataset, "version": self.address.version}
        self.move(Address(view, **same | fields))

    def locate(self, browser: TileBrowser, position: int) -> None:
        """Go to the image of a tile, which may be of another version or a selection, and mark it there."""
        whole = self.store.dataset(self._name, browser.dataset.version)
        if browser.dataset.identity != whole.identity:
            position = int(self.browser(whole).positions_of(browser.dataset)[position])
        version = None if whole.version == self.newest().version else whole.version
        self.open("Image", tile=position, tile_version=whole.version, version=version)

    def enter(self, address: Address) -> None:
        """Go there as a step, and build the view anew even if it is the one that is open."""
        is_step, self.address = address != self.address, address
        self._rebuild(is_step)

    def move(self, address: Address, is_step: bool = True) -> None:
        before, self.address = self.address, address
        if address.differences(before) & {"view", "dataset", "version"}:
            self._rebuild(is_step)
            return
        self.keep_tile()
        if changed := self.address.differences(before):
            self._on_move(False, is_step)
            followers = self._followers
            for draw, names in list(followers):
                if names & changed and followers is self._followers:  # or one of them has left the view
                    draw()

    def refresh(self, **changes: Any) -> None:
        """Build the view anew, on the newest version unless the address names one. Call it after an edit."""
        self.address = replace(self.address, **changes)
        self._rebuild(is_step=False)

    def keep_tile(self) -> None:
        """Make `tile` a position in the version that is shown: the same tile's, or None if that is gone."""
        tile, seen = self.address.tile, self.address.tile_version
        if tile is None or self.address.view in _OF_A_RESULT:
            self.address = replace(self.address, tile_version=None)
            return
        with suppress(TexstoreError):  # the view meets the same error, and shows it
            shown = self.dataset
            if seen not in (None, shown.version):
                try:
                    tile = position_in(shown._index, self.store.dataset(shown.name, seen)._index, tile)
                except TexstoreError:  # such as a version that was removed
                    tile = None
            self.address = replace(
                self.address, tile=tile, tile_version=None if tile is None else shown.version
            )

    def _show_edited(self, name: str) -> None:
        if name == self.address.dataset:
            self.refresh(version=None, tile=None)

    def _rebuild(self, is_step: bool) -> None:
        self._followers, self._watchers, self._dataset = [], [], None
        self._on_move(True, is_step)

    @property
    def dataset(self) -> Dataset:
        """The version that the view shows, which stays the same until the view is built anew."""
        if self._dataset is None:
            self._dataset = self.store.dataset(self._name, self.address.version)
        return self._dataset

    def newest(self) -> Dataset:
        """The data set as it is at this moment, with what teammates have changed."""
        return self.store[self._name]

    @property
    def _name(self) -> str:
        if self.address.dataset is None:
            raise UsageError("This store has no data sets yet.")
        return self.address.dataset

    def start(
        self, title: str, work: Callable[[Dataset], Outcome], version: int | None = None
    ) -> Job[Outcome]:
        """Run `work` on the newest version, or on this one, as a job that shows on every page.

        The title must tell one job from another, since a job is not started while its like is running.
        `work` runs on another thread, so it must touch no widget.
        """
        opened = partial(self.store.dataset, self._name, version)
        try:
            dataset = opened()
        except TexstoreError:  # the job meets the same error, and keeps it
            return self.jobs.start(f"{self._name}: {title}", lambda: work(opened()))
        return self.jobs.start(f"{dataset.name}, version {dataset.version}: {title}", lambda: work(dataset))

    def browser(self, dataset: DatasetLike | None = None) -> TileBrowser:
        """The tiles of the version that is shown, or of another or a selection. Each is indexed once."""
        dataset = self.dataset if dataset is None else dataset
        key = dataset.name, dataset.identity  # a version's number is used again after a removal and `gc`
        if key not in self._browsers:
            self._browsers[key] = _indexed(dataset)
        return self._browsers[key]

    def scored_tiles(self, scores: xr.Dataset) -> TileBrowser:
        """The tiles that a result scored, which may be another version's, or a selection."""
        dataset = self.dataset
        if scores.attrs.get("identity") != dataset.identity:
            if (version := scores.attrs["version"]) < self.newest()._version.facts.oldest:
                raise UsageError(
                    f"Version {version} of {dataset.name}, which this result scored, has been removed. To "
                    "see tiles or train a model, evaluate again under Run."
                )
            dataset = self.store.dataset(dataset.name, version)
        return self.browser(require_scored(dataset, scores))


def _indexed(dataset: DatasetLike) -> TileBrowser:
    browser = TileBrowser(dataset)
    browser.counts  # noqa: B018 (computed now, and kept)
    return browser
