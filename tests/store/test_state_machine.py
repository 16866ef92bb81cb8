"""Several data sets in one store, driven at random against a dictionary of what each image should be.

`TEXSTORE_TEST_WALKS=500 pytest tests/store/test_state_machine.py` takes that many fresh walks.
"""

import os
import shutil
import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from PIL import Image

import texstore as tx
from texstore.ingest.files import listing
from texstore.storage import spill

pytestmark = pytest.mark.usefixtures("small_segments")

SIDE, TILE = 24, 12
# Each data set has its own way to read the one folder. The first two share pixels and features.
OPTIONS = {"whole": {}, "twin": {}, "cut": {"tile": TILE}, "masked": {"masks": "masks"}}
PATHS = [f"{label}/{number}.png" for label in ("ok", "defect") for number in range(4)]
LEVEL = {"above": 100}

names, paths, picks = st.sampled_from([*OPTIONS]), st.sampled_from(PATHS), st.integers(0, 99)
words = st.sampled_from(["foil", "felt"])


@tx.descriptor(bins=2)
def bright(image):
    return image > LEVEL["above"]


@cache
def photograph(number):
    """Every third is RGB."""
    shape = (SIDE, SIDE) if number % 3 else (SIDE, SIDE, 3)
    return Image.fromarray(np.random.default_rng(number).integers(0, 256, shape, np.uint8))


def picture(number, mode="L"):
    return np.asarray(photograph(number).convert(mode))


def mask(columns):
    return np.tile(np.arange(SIDE) < columns, (SIDE, 1))


def corners_in(name):
    return set(product(range(0, SIDE, OPTIONS[name].get("tile", SIDE)), repeat=2))


def places_of(tiles, names=("source", "top", "left")):
    return list(zip(*(tiles[name].values.tolist() for name in names), strict=True))


@dataclass(frozen=True)
class Held:
    """What a data set should know of one file."""

    picture: int
    columns: int = SIDE  # that its mask shows
    label: str = ""
    group: str = ""
    dropped: bool = False
    own: frozenset = frozenset()  # the corner and label of each tile that has another than the file's
    out: frozenset = frozenset()  # the corners of the tiles that were dropped singly

    def label_at(self, corner):
        return dict(self.own).get(corner, self.label)

    def labelled(self, label, own):
        return replace(self, label=label, own=frozenset(each for each in own.items() if each[1] != label))

    def gone(self):
        return replace(self, dropped=True, own=frozenset(), out=frozenset())


@dataclass
class Handle:
    """A `Dataset` that someone still has, and what it must go on showing."""

    dataset: tx.Dataset
    files: dict[str, Held]
    lazy: xr.DataArray | None = None

    def expected(self, tiles, mode="L"):
        """The file, pixels and mask of each tile that has these coordinates."""
        side = OPTIONS[self.dataset.name].get("tile", SIDE)
        places, live = (
            places_of(tiles),
            {source: file for source, file in self.files.items() if not file.dropped},
        )
        assert sorted(places) == sorted(
            (source, *corner)
            for source in live
            for corner in corners_in(self.dataset.name) - live[source].out
        )
        windows = [(self.files[source], np.s_[y : y + side, x : x + side]) for source, y, x in places]
        return [(file, picture(file.picture, mode)[at], mask(file.columns)[at]) for file, at in windows]

    def corners(self):
        """Some pixels of each tile, as features that tell it from all others."""
        return np.array([pixels[0, :8] for _, pixels, _ in self.expected(self.dataset.tiles())], np.float32)


def edited(file, saw, corners, word, whole, every):
    """What becomes of a file, when someone who `saw` it labels or drops some of its tiles."""
    own, present = dict(file.own), every - file.out
    is_entire = whole or len(every) == 1
    if not word:
        out = file.out | corners
        kept = {corner: label for corner, label in own.items() if corner not in out}
        return file.gone() if is_entire or out == every else replace(file.labelled(file.label, kept), out=out)
    if not is_entire:
        return file.labelled(file.label, own | dict.fromkeys(corners & present, word))
    since = {corner: own[corner] for corner in corners & {*own} if own[corner] != saw.label_at(corner)}
    is_done = all(file.label_at(corner) == word for corner in present - {*since})
    return file if is_done else file.labelled(word, since)


class Team(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home, self.folder = Path.cwd(), tempfile.mkdtemp()
        os.chdir(self.folder)
        self.store = tx.open("team.tex")
        self.disk: dict[str, Held] = {}
        self.newest: dict[str, dict[str, Held]] = {}
        self.handles: list[Handle] = []
        self.unchecked: list[Handle] = []
        self.results: dict[str, dict[str, Handle]] = {}
        self.from_table: set[str] = set()
        self.added: dict[tuple[str, int], Handle] = {}  # by their spec, and what was added to each value
        self.pictures, self.patch = 0, pytest.MonkeyPatch()

    def teardown(self):
        self.patch.undo()
        os.chdir(self.home)
        shutil.rmtree(self.folder)

    def published(self, dataset, files):
        self.newest[dataset.name] = files
        self.handles.append(handle := Handle(dataset, dict(files)))
        self.unchecked.append(handle)

    def any_handle(self, pick):
        return self.handles[pick % len(self.handles)]

    def live(self, name):
        return sorted(source for source, file in self.newest[name].items() if not file.dropped)

    # What happens to the folder

    @initialize(batch=st.sampled_from([2, 100]))
    def start(self, batch):
        self.patch.setattr(listing, "BATCH_FILES", batch)
        self.patch.setattr(spill, "MOST_ROWS", batch)
        for path in PATHS[:3] + PATHS[4:7]:
            self.photograph(path)
        for name in ("whole", "cut"):
            self.ingest(name, exact=False, restore=False, stated=None)

    @rule(path=paths)
    def photograph(self, path):
        self.pictures += 1
        self.disk[path] = Held(self.pictures)
        for folder, image in (("in", photograph(self.pictures)), ("masks", Image.fromarray(mask(SIDE)))):
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            image.save(Path(folder, path))

    @rule(pick=picks, to=paths)
    def move(self, pick, to):
        path = sorted(self.disk)[pick % len(self.disk)]
        for folder in ("in", "masks"):
            Path(folder, path).replace(Path(folder, to))
        self.disk[to] = self.disk.pop(path)

    @precondition(lambda self: len(self.disk) > 3)
    @rule(pick=picks)
    def delete(self, pick):
        del self.disk[path := sorted(self.disk)[pick % len(self.disk)]]
        Path("in", path).unlink()

    @rule(pick=picks, columns=st.sampled_from([10, 16]))
    def paint_mask(self, pick, columns):
        path = sorted(self.disk)[pick % len(self.disk)]
        self.disk[path] = replace(self.disk[path], columns=columns)
        Image.fromarray(mask(columns)).save(Path("masks", path))

    # What the team does to the store

    @rule(name=names, exact=st.booleans(), restore=st.booleans(), stated=st.none() | st.tuples(picks, words))
    def ingest(self, name, exact, restore, stated):
        held, options = self.newest.get(name, {}), OPTIONS[name] | {"exact": exact, "restore": restore}
        if stated:
            listed, word = sorted(self.disk)[stated[0] % len(self.disk)], stated[1]
            options["labels"] = pd.DataFrame({"path": [listed], "label": word, "group": f"{word} lot"})
            self.from_table.add(name)
        was = {file.picture: source for source, file in held.items()}
        arriving = {file.picture for file in self.disk.values()}
        files = {
            source: file
            for source, file in held.items()
            if file.picture not in arriving and (file.dropped or not exact)
        }
        files = {
            f"{source} {file.picture}" if file.dropped else source: file for source, file in files.items()
        }
        for path, file in self.disk.items():
            offered = "" if name in self.from_table else Path(path).parent.name
            files[path] = replace(file, label=offered, columns=file.columns if "masks" in options else SIDE)
            if source := was.get(file.picture):
                old, old_folder = held[source], Path(source).parent.name
                follows = old_folder != Path(path).parent.name and (offered or old.label == old_folder)
                kept = {"label": offered if follows else old.label, "group": old.group}
                files[path] = replace(files[path], **kept, dropped=old.dropped and not restore)
                files[path] = replace(files[path], own=old.own, out=frozenset() if restore else old.out)
        if stated:
            files[listed] = replace(files[listed], label=word, group=f"{word} lot")
        for path, file in self.disk.items():
            if file.picture in was and held[was[file.picture]].label != files[path].label:
                files[path] = replace(files[path], own=frozenset())
        self.published(self.store.ingest(name, "in", **options), files)

    @precondition(lambda self: self.handles)
    @rule(pick=picks, which=picks, word=words | st.none())
    def relabel_or_drop(self, pick, which, word):
        """Through any handle, however old: the change is to the newest version."""
        dataset = self.any_handle(pick).dataset
        if len(live := self.live(dataset.name)) > 1:
            files, source = dict(self.newest[dataset.name]), live[which % len(live)]
            files[source] = files[source].labelled(word, {}) if word else files[source].gone()
            with warnings.catch_warnings(
                action="ignore", category=tx.TexstoreWarning
            ):  # of tiles' own labels
                self.published(dataset.relabel({source: word}) if word else dataset.drop(source), files)

    @precondition(lambda self: self.handles)
    @rule(
        pick=picks,
        chosen=st.lists(picks, min_size=1, max_size=4),
        word=words | st.none(),
        whole=st.booleans(),
        regret=st.booleans(),
    )
    def edit_tiles(self, pick, chosen, word, whole, regret):
        """By their positions in any handle: the same tiles of the same pictures change in the newest."""
        cut = [handle for handle in self.handles if handle.dataset.name == "cut"]
        seen = cut[pick % len(cut)] if cut and pick % 3 else self.any_handle(pick)
        name, places = seen.dataset.name, places_of(seen.dataset.tiles())
        if len(self.live(name)) <= len(chosen) or not places:
            return
        before, positions = self.newest[name], [each % len(places) for each in chosen]
        files, missing = dict(before), 0
        now = {file.picture: source for source, file in files.items() if not file.dropped}
        for source in {places[at][0] for at in positions}:
            saw = seen.files[source]
            corners = {places[at][1:] for at in positions if places[at][0] == source}
            corners = corners_in(name) - saw.out if whole else corners
            if saw.picture in now:
                file = files[now[saw.picture]]
                missing += len(corners & file.out)
                files[now[saw.picture]] = edited(file, saw, corners, word, whole, corners_in(name))
            else:
                missing += len(corners)
        options = {"tiles": positions, "whole_images": whole, "author": "Ada"}
        version = self.store[name].version
        with warnings.catch_warnings(action="ignore", category=tx.TexstoreWarning):  # `edited` says the same
            made = seen.dataset.relabel(word, **options) if word else seen.dataset.drop(**options)
        assert (made.edited.missing, made.version > version) == (missing, files != before)
        self.published(made, files)
        if regret and files != before:
            if pick % 2:
                self.store.compact(name)
                self.store.gc(grace=0, unreferenced=True)
            self.published(made.undo(), before)

    @precondition(lambda self: self.handles)
    @rule(pick=picks, level=st.sampled_from([60, 100, 180]))
    def extract(self, pick, level):
        handle, LEVEL["above"] = self.any_handle(pick), level
        if len(handle.dataset):
            features = handle.dataset.features("lbp", bright)
            handle.lazy = features["lbp"]
            shares = [
                (pixels[valid] > level).mean() for _, pixels, valid in handle.expected(handle.dataset.tiles())
            ]
            np.testing.assert_allclose(features["bright"].values[:, 1], shares, rtol=1e-6)
            self.unchecked.append(handle)

    @precondition(lambda self: self.handles)
    @rule(pick=picks)
    def remove_features(self, pick):
        with suppress(tx.UsageError), warnings.catch_warnings():  # it may have none
            warnings.filterwarnings("ignore", ".* shares stored tiles")
            self.any_handle(pick).dataset.remove_features("lbp")
        self.unchecked += [handle for handle in self.handles if handle.lazy is not None][-2:]

    @precondition(lambda self: self.handles)
    @rule(pick=picks, offset=st.sampled_from([0, 0, 1000]))
    def add_features(self, pick, offset):
        handle = self.any_handle(pick)
        if len(handle.dataset):
            with warnings.catch_warnings(action="ignore", category=tx.TexstoreWarning):  # the name is shared
                self.added[handle.dataset.add_features("given", handle.corners() + offset), offset] = handle

    @invariant()
    def added_features_are_right_or_refused(self):
        """Whoever added them can read them for as long as their version stands."""
        for (spec, offset), handle in list(self.added.items())[-2:]:
            if any(handle is other for other in self.handles):
                np.testing.assert_array_equal(handle.dataset.features(spec)[spec], handle.corners() + offset)
        for handle in self.handles[-1:] if self.added else ():
            with suppress(tx.UsageError):  # it is missing for some tiles, or means several things
                offsets = handle.dataset.features("given")["given"].values - handle.corners()
                assert np.isin(offsets, [0, 1000]).all()

    @precondition(lambda self: self.handles)
    @rule(pick=picks)
    def evaluate(self, pick):
        handle = self.any_handle(pick)
        with suppress(tx.InputError):  # too few images are left
            scores = handle.dataset.evaluate("lbp", model="lda", folds=2)
            self.results.setdefault(handle.dataset.name, {})[scores.attrs["result"]] = handle
            confusion = scores["confusion"].squeeze().values
            assert scores["accuracy"].item() == pytest.approx(confusion.trace() / confusion.sum())
            folds = pd.Series(scores["tile_fold"].values[0])
            groups = handle.dataset.tiles()["group"].values[folds >= 0]
            is_cut_up = "regions" in " ".join(scores.attrs["notes"]).replace("groups or regions", "")
            assert is_cut_up or (folds[folds >= 0].groupby(groups).nunique() == 1).all()

    @precondition(lambda self: self.results)
    @rule(pick=picks)
    def open_results(self, pick):
        name = sorted(self.results)[pick % len(self.results)]
        for kept, handle in self.results[name].items():
            result = self.store[name].result(kept)
            truth = result["truth"].values
            places = places_of(result.isel(tile=truth >= 0), ("source", "y", "x"))
            assert [handle.files[source].label_at((y, x)) for source, y, x in places] == [
                *result["label"].values[truth[truth >= 0]]
            ]

    @precondition(lambda self: self.newest)
    @rule(pick=picks, whole=st.booleans())
    def remove(self, pick, whole):
        name = sorted(self.newest)[pick % len(self.newest)]
        version = self.store[name].version
        self.store.remove(name, before=None if whole else version)
        self.handles = [
            handle
            for handle in self.handles
            if handle.dataset.name != name or (not whole and handle.dataset.version == version)
        ]
        self.results.pop(name, None)
        if whole:
            del self.newest[name]
            self.from_table.discard(name)

    @precondition(lambda self: self.newest)
    @rule(pick=picks)
    def compact(self, pick):
        name = sorted(self.newest)[pick % len(self.newest)]
        cached = self.store[name].extract("lbp", dry_run=True).cached
        self.store.compact(name)
        assert self.store[name].extract("lbp", dry_run=True).cached >= cached
        self.published(self.store[name], self.newest[name])

    @precondition(lambda self: self.handles)
    @rule(pick=picks, other=picks)
    def join(self, pick, other):
        """A selection of one handle with all of another, which may be of the same images."""
        first, second = self.any_handle(pick), self.any_handle(other)
        chosen = [file for file in first.files.values() if not file.dropped][::2]
        sources = [source for source, file in first.files.items() if file in chosen]
        files = {*chosen, *(file for file in second.files.values() if not file.dropped)}
        try:
            union = self.store.ingest("union", first.dataset.where(source=sources), second.dataset)
        except tx.InputError:
            is_torn = len({file.picture for file in files}) < len(files)
            assert is_torn or (first.dataset.name == "cut") != (second.dataset.name == "cut")
            return
        tiles = union.tiles().compute()
        found = {(tile.values[:TILE, :TILE].tobytes(), tile["label"].item()) for tile in tiles}
        assert found == {
            (picture(file.picture)[y : y + TILE, x : x + TILE].tobytes(), file.label_at((y, x)))
            for file in files
            for y, x in corners_in(first.dataset.name) - file.out
        }
        self.store.remove("union")

    @rule(unreferenced=st.booleans(), pick=picks)
    def collect(self, unreferenced, pick):
        self.store.gc(grace=0, unreferenced=unreferenced)
        assert self.store.verify().ok
        self.unchecked += [Handle(self.store[name], files) for name, files in self.newest.items()]
        self.unchecked += [self.any_handle(pick)] if self.handles else []

    @precondition(lambda self: len(self.handles) > 1)
    @rule(pick=picks)
    def compute_together(self, pick):
        views = [handle.dataset.tiles() for handle in (self.handles[-1], self.any_handle(pick))]
        for view, values in zip(views, dask.compute(*(view.data for view in views)), strict=True):
            np.testing.assert_array_equal(values, view.values)

    @invariant()
    def handles_show_what_they_should(self):
        while self.unchecked:
            handle = self.unchecked.pop()
            tiles = handle.dataset.tiles().compute()
            if not (expected := handle.expected(tiles)):
                continue
            files, pixels, valid = zip(*expected, strict=True)
            assert tiles["label"].values.tolist() == [
                file.label_at(place[1:]) for file, place in zip(files, places_of(tiles), strict=True)
            ]
            sources = tiles["source"].values
            assert tiles["group"].values.tolist() == [
                file.group or own for file, own in zip(files, sources, strict=True)
            ]
            np.testing.assert_array_equal(tiles, pixels)
            np.testing.assert_array_equal(tiles.coords.get("valid", True), valid)
            mode = "RGB" if any(photograph(file.picture).mode == "RGB" for file in files) else "L"
            colours = np.stack([np.atleast_3d(tile) for _, tile, _ in handle.expected(tiles, mode)])
            right = tx.describe(colours, "colour", mask=np.stack(valid), channel_axis=-1)
            np.testing.assert_array_equal(handle.dataset.features("colour")["colour"], right)
            if handle.lazy is not None:
                right = tx.describe(np.stack(pixels)[:, None], "lbp", mask=np.stack(valid), channel_axis=1)
                np.testing.assert_array_equal(handle.lazy, right)


class Labellers(Team):
    """The same walks with fewer kinds of step, so that edits of tiles meet each other and ingests."""

    extract = remove_features = add_features = evaluate = open_results = remove = compute_together = None
    delete = paint_mask = None

    @rule(
        pick=picks,
        chosen=st.lists(picks, min_size=1, max_size=3),
        word=words | st.none(),
        exact=st.booleans(),
    )
    def edit_and_ingest(self, pick, chosen, word, exact):
        self.edit_tiles(pick, chosen, word, whole=False, regret=False)
        self.ingest("cut", exact, restore=False, stated=None)


_walks = int(os.environ.get("TEXSTORE_TEST_WALKS", "0"))
TestTeam = pytest.mark.slow(Team.TestCase)
TestTeam.settings = settings(
    max_examples=_walks or 8,
    stateful_step_count=50 if _walks else 30,
    derandomize=not _walks,
    phases=[Phase.generate],  # a walk is short enough to read, and shrinking one takes minutes
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
TestLabellers = pytest.mark.slow(Labellers.TestCase)
TestLabellers.settings = settings(TestTeam.settings, stateful_step_count=20)
