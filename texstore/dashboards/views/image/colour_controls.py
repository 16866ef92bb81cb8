"""The controls for what tiles are coloured by, and the colouring that the address asks for."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import panel as pn

from texstore.dashboards.cached import tagged_specs
from texstore.dashboards.cards import button, row
from texstore.dashboards.views.image.modelling import Saved, Trained, answers_of, ask
from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.result_chooser import numbered_results
from texstore.errors import TexstoreError, UsageError, suggest
from texstore.report import colourings
from texstore.report.colourings import Colouring
from texstore.report.images import TiledImage
from texstore.report.scores import choose, ranked

_SOURCE_FIELDS = ("result", "trained", "file", "descriptor", "model", "feature", "label")
FIELDS = ("colour", *_SOURCE_FIELDS)
"""Those of the address that decide a colouring."""

_KINDS = {
    "Label": "label",
    "Prediction": "prediction",
    "Novelty": "novelty",
    "Feature": "feature",
    "Nothing": "nothing",
}
_NO_SOURCE = dict.fromkeys(_SOURCE_FIELDS)
_RESULTS_TRIED = 5

Changes = Mapping[str, Any]


class Wanting(Exception):
    """Nothing is wrong, but there are no colours until the user does what this says."""


def sized(width: int) -> dict[str, Any]:
    """For a control that shares a line with others, and grows to twice its width at most."""
    rule = f":host {{ flex: 1 1 {width}px !important; min-width: 0; max-width: {2 * width}px; }}"
    return {"width": None, "margin": (0, 8, 6, 0), "align": "end", "stylesheets": [rule, _QUIET_LABEL]}


_QUIET_LABEL = "label { color: #627080; }"


class Menu:
    """A list whose entries each stand for some changes to the address."""

    def __init__(self, visit: Visit, label: str, width: int) -> None:
        self._visit, self._chosen = visit, ""
        self._entries: Mapping[str, Changes] = {}
        self.panel = pn.widgets.Select(label=label, **sized(width))
        self.panel.param.watch(self._choose, "value")

    def offer(self, entries: Mapping[str, Changes], chosen: Changes) -> None:
        """It shows the entry that agrees with `chosen`, or else a dash."""
        self._entries = entries
        self._chosen = next((name for name, own in entries.items() if chosen.items() <= own.items()), "–")
        self.panel.param.update(options=list({**entries, self._chosen: None}), value=self._chosen)

    def _choose(self, event: Any) -> None:
        if event.new != self._chosen and event.new in self._entries:
            self._visit.go(**self._entries[event.new])


class ColourControls:
    def __init__(self, visit: Visit) -> None:
        self._visit, self._browser = visit, visit.browser()
        widths = {"Colour by": 105, "From": 200, "Descriptor": 130, "Feature": 150, "Learn from": 120}
        self._menus = {name: Menu(visit, name, width) for name, width in widths.items()}
        self._file = pn.widgets.TextInput(
            label="Model file", placeholder="Its path on the server", **sized(190)
        )
        self._file.param.watch(lambda event: self._name_file(event.new), "value")
        self._run = button("Label", self._start)
        self._run.param.update(color="primary", align="end", margin=(0, 8, 6, 0))
        self._opacity = pn.widgets.IntSlider(label="Opacity", end=100, step=5, **sized(90))
        self._opacity.param.watch(lambda event: visit.correct(opacity=event.new), "value_throttled")
        self._widgets = [*(menu.panel for menu in self._menus.values()), self._file, self._run, self._opacity]
        self._used: list[Any] = []
        self.panel = row(*self._widgets, margin=0)
        visit.follow(lambda: self._opacity.param.update(value=min(visit.address.opacity, 100)), "opacity")

    def colouring(self, image: TiledImage) -> Colouring:
        """What the address asks for. The controls that had a say in it are shown, even if it fails."""
        kinds: dict[str, Callable[[TiledImage], Colouring]] = {
            "label": lambda image: colourings.labels(image, self._browser),
            "prediction": self._predicted,
            "novelty": self._predicted,
            "feature": self._feature,
            "nothing": lambda image: Colouring(),
        }
        address = self._visit.address
        self._used = [self._opacity] * (address.colour != "nothing")
        has_model = address.trained is not None or address.file is not None
        keeps_model = {"prediction", "novelty"} if has_model else ()
        entries = {
            name: ({} if kind in keeps_model else _NO_SOURCE) | {"colour": kind}
            for name, kind in _KINDS.items()
        }
        try:
            self._offer("Colour by", entries, colour=address.colour)
            if address.colour not in kinds:
                raise UsageError(f"Tiles have no colour {address.colour!r}. {suggest(address.colour, kinds)}")
            return kinds[address.colour](image)
        finally:
            for widget in self._widgets:
                widget.visible = widget in self._used

    def _offer(self, menu: str, entries: Mapping[str, Changes], **chosen: Any) -> None:
        self._menus[menu].offer(entries, chosen)
        self._used.append(self._menus[menu].panel)

    def _descriptor(self, specs: list[str], lack: str) -> str:
        """Only one that is offered will do: the text of an address must not fetch a network."""
        spec = self._visit.address.descriptor or specs[0]
        self._offer(
            "Descriptor", {own: {"descriptor": own, "feature": None} for own in specs}, descriptor=spec
        )
        if spec not in specs:
            raise UsageError(f"{spec} {lack}. {suggest(spec, specs)}")
        return spec

    @cached_property
    def cached(self) -> dict[str, str]:
        return tagged_specs(self._visit.dataset)

    def _feature(self, image: TiledImage) -> Colouring:
        dataset = self._visit.dataset
        if not (specs := [spec for spec in self.cached if "+" not in spec]):
            raise Wanting(f"No descriptor is cached for every tile of {dataset.name}. Extract one under Run.")
        spec = self._descriptor(specs, "is not cached for every tile")
        features = self._browser.lazy_features(self.cached[spec])
        names = features[features.dims[1]].values.tolist()
        name = self._visit.address.feature or names[0]
        self._offer("Feature", {own: {"descriptor": spec, "feature": own} for own in names}, feature=name)
        return colourings.Feature(image, features.rename(spec), name)

    def _predicted(self, image: TiledImage) -> Colouring:
        address, dataset = self._visit.address, self._visit.dataset
        results = numbered_results(dataset) if address.colour == "prediction" else {}
        entries = {
            **{caption: {"result": name} for caption, name in results.items()},
            **{f"A model of {name}": {"trained": name} for name in self._visit.store},
            "A model file": {"file": address.file or ""},
        }
        given = {name: getattr(address, name) for name in ("file", "trained", "result")}
        given = {name: value for name, value in given.items() if value is not None}
        if results and not given:
            given = {"result": self._usual_result(image, [*results.values()])}
        field, value = next(iter((given or {"trained": dataset.name}).items()))
        self._offer("From", {name: _NO_SOURCE | own for name, own in entries.items()}, **{field: value})
        if field == "result":
            return self._held_out(image, value)
        self._source = self._saved(value) if field == "file" else self._trained(value)
        answers = answers_of(self._visit, self._source)
        if answers is None or field == "file":  # which may have been saved again
            self._run.label = "Label" if field == "file" else "Train and label"
            self._used.append(self._run)
        if answers is None:
            raise Wanting(f"Press {self._run.label} to start the job that gives these colours.")
        return (
            answers.novelties(image) if address.colour == "novelty" else answers.classes(image, self._browser)
        )

    def _usual_result(self, image: TiledImage, newest_first: list[str]) -> str:
        """The newest that tested some of the image, among the last few; or else the newest."""
        visit, address = self._visit, self._visit.address
        for name in newest_first[:_RESULTS_TRIED] if len(newest_first) > 1 else ():
            with suppress(TexstoreError):  # its version is gone, or it lacks the address's descriptor
                scores = visit.dataset.result(name, tiles=False)
                chosen = choose(scores, address.descriptor, address.model)
                if not colourings.held_out(image, self._browser, chosen, visit.scored_tiles(scores)).is_clear:
                    return name
        return newest_first[0]

    def _held_out(self, image: TiledImage, name: str) -> Colouring:
        address = self._visit.address
        if address.colour == "novelty":
            raise UsageError("A result has no novelty. Choose a model.")
        scores = self._visit.dataset.result(name, tiles=False)
        entries = {
            f"{own.descriptor}, {own.model}": {
                "result": name,
                "descriptor": own.descriptor,
                "model": own.model,
            }
            for own in ranked(scores).itertuples()
        }
        asked = {field: value for field in ("descriptor", "model") if (value := getattr(address, field))}
        self._offer("Descriptor", entries, **asked)
        chosen = choose(scores, address.descriptor, address.model)
        return colourings.held_out(image, self._browser, chosen, self._visit.scored_tiles(scores))

    def _trained(self, name: str) -> Trained:
        visit = self._visit
        dataset = visit.dataset if name == visit.dataset.name else visit.store[name]
        cached = self.cached if dataset is visit.dataset else tagged_specs(dataset)
        spec = self._descriptor(list(dict.fromkeys([*cached, *dataset.default_specs])), "is not on offer")
        entries = {f"Only {label}": {"label": label} for label in visit.browser(dataset).counts if label}
        self._offer("Learn from", {"All classes": {"label": None}, **entries}, label=visit.address.label)
        return Trained(dataset, spec, visit.address.label)

    def _saved(self, path: str) -> Saved:
        self._file.value = path
        self._used.append(self._file)
        if not path:
            raise Wanting("Name the file of a saved model, and press Enter.")
        return Saved(path)

    def _name_file(self, path: str) -> None:
        if path != self._visit.address.file:
            self._visit.go(file=path.strip())

    def _start(self) -> None:
        """Like every job it is of the newest version, unless the address names one."""
        visit = self._visit
        if visit.address.version is None and visit.newest().identity != visit.dataset.identity:
            visit.refresh()
        source = self._source
        if isinstance(source, Trained):
            name = source.dataset.name
            source = source._replace(
                dataset=visit.dataset if name == visit.dataset.name else visit.store[name]
            )
        ask(visit, source)
