"""One image whole, to pan and zoom, with its tiles coloured."""

import re
from contextlib import suppress
from typing import Any

import panel as pn
from markupsafe import Markup

from texstore.dashboards.cards import Html, card, cards, failure, heading, pickable, row
from texstore.dashboards.views.image.colour_controls import FIELDS, ColourControls, Menu, Wanting
from texstore.dashboards.views.image.painter import Painter, Subject
from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.finder import selection
from texstore.dashboards.widgets.gallery import Pager
from texstore.dashboards.widgets.inspector import Inspector
from texstore.errors import TexstoreError, UsageError, counted
from texstore.export.palette import shown_bands
from texstore.report.colourings import Colouring
from texstore.report.images import Box, Images, TiledImage
from texstore.report.markup import note, render

_MOST_NAMES = 60
_TILES_AROUND, _PIXELS_AROUND = 6, 96  # the least that is shown on each side of a tile that led here
_SIGHT = re.compile(r"(-?\d{1,9}),(-?\d{1,9}),([1-9]\d{0,9}),([1-9]\d{0,9})")


def image_view(visit: Visit) -> pn.viewable.Viewable:
    return ImageView(visit).panel


class ImageView:
    """An address that has a `tile` and no `image` leads to that tile's image, and its place there."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._images = visit, Images(visit.browser().dataset._index)
        self._subject: Subject | None = None
        self._steered: str | None = None  # the sight that the user's last pan gave the address
        self._colouring, self._names = Colouring(), list[str]()
        self._painter, self._controls = Painter(), ColourControls(visit)
        self._viewport = self._painter.viewport
        self._viewport.param.watch(lambda event: self._follow_pan(event.new), "looked")
        self._viewport.param.watch(lambda event: self._open_tile(*event.new[:2]), "clicked")
        self._title, self._found, self._about = Html(), Html(), Html()
        self._problem, self._trouble = Html(), Html()  # with the image, and with its colours
        self._legend, self._reading = Html(css_classes=["colours"]), Html(css_classes=["chosen-tile"])
        self._pager = Pager(lambda page: self._go_to(self._images[page - 1].name))
        self._search = pn.widgets.TextInput(placeholder="Find by name", width=150, margin=0, align="center")
        self._search.param.watch(lambda event: self._find(event.new.strip()), "value")
        self._bands = [Menu(visit, name, 110) for name in ("Red", "Green", "Blue")]
        self._band_row = row(*(menu.panel for menu in self._bands), margin=(8, 0, 0, 0))
        self._inspector = Inspector(
            visit.browser(), list(self._controls.cached), on_close=lambda: visit.go(tile=None)
        )
        self._picture = pn.Column(
            *(self._controls.panel, self._trouble, self._viewport, self._painter.status),
            *(self._legend, self._reading, self._about, self._band_row),
            sizing_mode="stretch_width",
        )
        found = pickable(
            self._found, lambda pick: self._go_to(self._names[int(pick)], self._visit.address.search)
        )
        controls = [self._search, self._pager.panel]
        main = card(self._title, found, self._problem, self._picture, controls=controls)
        self._title.min_width = 260  # or a long name would be squeezed beside the controls
        self.panel = cards(main, self._inspector.panel)
        self._drawn = visit.address
        visit.follow(self._draw, "image", "bands", "sight", "tile", "opacity", *FIELDS)
        visit.follow(self._list_found, "search")
        visit.watch(self._colour)

    def _draw(self) -> None:
        """Only what has changed since the last time."""
        address, subject = self._visit.address, self._subject
        changed, self._drawn = address.differences(self._drawn), address
        try:
            if address.image is None and address.tile is not None:
                image = self._images.holding(address.tile)
                self._visit.correct(image=image.name, sight=_spelt(_around(image, address.tile)))
                return  # that move has drawn it
            is_named = subject and subject.image.name == address.image  # the first is open without a name
            if not self._subject or "bands" in changed or ("image" in changed and not is_named):
                self._subject = self._open()
        except Exception as error:
            self._subject, self._picture.visible = None, False
            self._title.put(heading("Image"))
            self._problem.put(failure(error))
            self._pager.open(len(self._images), 1)
            return
        is_new = self._subject is not subject
        is_steered = address.sight is not None and address.sight == self._steered
        if is_new or ("sight" in changed and not is_steered):
            self._steered = None
            self._painter.show(self._subject, _box(address.sight))
        if is_new or changed & {*FIELDS}:
            self._colour()
        elif "opacity" in changed:
            self._tint()
        if is_new or "tile" in changed:
            self._inspector.show(address.tile)
            self._mark()

    def _open(self) -> Subject:
        name, dataset = self._visit.address.image, self._visit.dataset
        if (image := self._images[0] if name is None else self._images.named(name)) is None:
            raise UsageError(f"Version {dataset.version} of {dataset.name} has no image {name!r} with tiles.")
        subject = Subject(image, self._choose_bands(image))
        _, _, height, width = subject.extent
        tiles = counted(len(image), "region" if image.rule.regions else "tile")
        self._title.put(heading(image.name, f"{tiles} over {height:,} × {width:,} px"))
        self._pager.open(len(self._images), 1, image.place + 1)
        self._about.put(_what_is_stored(image))
        self._problem.put(Markup())
        self._picture.visible = True
        return subject

    def _choose_bands(self, image: TiledImage) -> tuple[int, ...]:
        facts = image.version.facts
        count = 3 if image.is_rgb else facts.channels
        names = facts.band_names if len(facts.band_names) == count else ()
        bands = (shown_bands(count) * 3)[:3]
        self._band_row.visible = facts.channels > 1
        if facts.channels == 1:
            return tuple(shown_bands(count))
        with suppress(ValueError):
            asked = [int(number) - 1 for number in (self._visit.address.bands or "").split(",")]
            bands = asked if len(asked) == 3 and all(0 <= band < count for band in asked) else bands

        def changes(at: int, band: int) -> dict[str, str]:
            return {"bands": ",".join(str(each + 1) for each in (*bands[:at], band, *bands[at + 1 :]))}

        for at, menu in enumerate(self._bands):
            titles = (f"{band + 1}: {names[band]}" if names else f"Band {band + 1}" for band in range(count))
            menu.offer(
                {title: changes(at, band) for band, title in enumerate(titles)}, changes(at, bands[at])
            )
        return tuple(bands)

    def _colour(self) -> None:
        if self._subject is None:
            return
        self._colouring, trouble = Colouring(), Markup()
        try:
            self._colouring = self._controls.colouring(self._subject.image)
        except Wanting as advice:
            trouble = note(advice, "warning")
        except Exception as error:
            trouble = failure(error)
        self._tint()
        self._trouble.put(trouble)
        self._legend.put(self._colouring.legend())
        self._mark()

    def _tint(self) -> None:
        self._painter.colour(self._colouring, min(self._visit.address.opacity, 100) / 100)

    def _mark(self) -> None:
        assert self._subject
        image, position = self._subject.image, self._visit.address.tile
        number = image.number_of(position)
        self._viewport.mark = [] if number is None else list(image.box(number))

        def reading() -> Markup:
            words = "" if number is None else self._colouring.words(number)
            return (
                Markup('<p class="note">Tile {}: <b><bdi>{}</bdi></b></p>').format(position, words)
                if words
                else Markup()
            )

        self._reading.draw(reading)

    def _follow_pan(self, looked: dict[str, Any]) -> None:
        if looked["by_user"] and self._painter.is_current and self._subject:
            top, left, height, width = map(round, looked["box"])
            self._steered = _spelt(Box(top, left, max(height, 1), max(width, 1)))
            self._visit.correct(image=self._subject.image.name, sight=self._steered)

    def _open_tile(self, y: int, x: int) -> None:
        if self._subject:
            image = self._subject.image
            try:
                if (number := image.tile_at(y, x)) is not None:
                    self._visit.go(image=image.name, tile=int(image.positions[number]))
            except TexstoreError as error:
                self._reading.put(failure(error))

    def _go_to(self, name: str, search: str | None = None) -> None:
        self._visit.go(image=name, sight=None, tile=None, search=search)

    def _find(self, text: str) -> None:
        if text != (self._visit.address.search or ""):
            self._visit.go(search=text or None)
            if self._names:
                best = text if self._images.named(text) else self._names[0]
                self._visit.correct(image=best, sight=None, tile=None)

    def _list_found(self) -> None:
        text, self._names = self._visit.address.search or "", []
        self._search.value = text

        def listed() -> Markup:
            found = Images(selection(self._visit.dataset, text, None)._index)
            self._names = found.names(_MOST_NAMES)
            return render("image_names", names=self._names, total=len(found))

        self._found.draw(listed if text else Markup)


def _box(sight: str | None) -> Box | None:
    return Box(*map(int, found.groups())) if (found := _SIGHT.fullmatch(sight or "")) else None


def _spelt(box: Box | None) -> str | None:
    return box and ",".join(map(str, box))


def _around(image: TiledImage, position: int) -> Box | None:
    """A tile with its neighbours; or None, if they are the whole image."""
    top, left, height, width = image.box(image.number_of(position) or 0)
    margin = max(_TILES_AROUND * max(height, width), _PIXELS_AROUND)
    if 3 * margin >= max(image.extent):
        return None
    height, width = min(height + 2 * margin, image.extent.height), min(width + 2 * margin, image.extent.width)
    top = min(max(top - margin, 0), image.extent.height - height)
    return Box(top, min(max(left - margin, 0), image.extent.width - width), height, width)


def _what_is_stored(image: TiledImage) -> Markup:
    if not image.kept:
        return Markup()
    own = f"This data set holds only the {image.kept} of the image."
    if image.surroundings:
        return note(f"{own} What lies around is from data set {image.surroundings.version.name}.")
    how = "as one tile" if image.rule.regions else "whole"
    return note(f"{own} To see what lies around, ingest its file {how} into any data set of this store.")
