"""Answering each look through a viewport with pictures, which fill in as the store is read."""

import asyncio
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, count
from typing import Any

import panel as pn
from markupsafe import Markup

from texstore.dashboards.cards import Html, button, failure, row
from texstore.dashboards.views.image.viewport import Viewport
from texstore.report.colourings import Colouring
from texstore.report.images import Box, TiledImage
from texstore.report.markup import note
from texstore.report.mosaic import Display, Mosaic, Sight
from texstore.report.pictures import picture_url

MOST_BYTES = 1 << 30
"""What one look reads unasked, however large the image."""

_ROUND_SECONDS = 0.4  # of reading, between two pictures


@dataclass(eq=False)
class Subject:
    """An image in some of its bands."""

    image: TiledImage
    bands: tuple[int, ...]

    @cached_property
    def display(self) -> Display:
        return Display.of(self.image, self.bands)

    @cached_property
    def extent(self) -> Box:
        own, around = self.image.extent, (self.image.surroundings or self.image).extent
        return Box(*map(max, own, around))

    @property
    def ground(self) -> str:
        """What lies between the parts that were kept: pale as glass, or dark as bands without signal."""
        if not self.image.kept:
            return "transparent"
        return "#f4f3f4" if self.image.is_rgb else "#20252c"


class Painter:
    def __init__(self) -> None:
        self.viewport = Viewport(sizing_mode="stretch_width", margin=0)
        self._subject: Subject | None = None
        self._colouring, self._opacity = Colouring(), 0.0
        self._serial = count()
        self._turn = self._key = -1  # the serial numbers of the newest painting, and of the subject
        self._status = Html(css_classes=["reading"])
        self._rest = button("Read the rest", lambda: self._repaint(math.inf))
        self._rest.visible = False
        self.viewport.param.watch(lambda event: self._repaint(), "looked")
        self.status = row(self._status, self._rest, margin=0)

    def show(self, subject: Subject, box: Box | None) -> None:
        """Aim at a box, or at the whole image. The browser then says what is in sight."""
        if subject is not self._subject:
            self._subject, self._key, self._colouring = subject, next(self._serial), Colouring()
        self._turn = next(self._serial)
        aim = {"box": list(box or subject.extent), "extent": list(subject.extent), "turn": self._turn}
        self.viewport.aim = aim | {"image": self._key, "ground": subject.ground}

    def colour(self, colouring: Colouring, opacity: float) -> None:
        self._colouring, self._opacity = colouring, opacity
        self._repaint()

    @property
    def is_current(self) -> bool:
        """Whether the browser's last look was at the subject."""
        return bool(self.viewport.looked.get("image") == self._key)

    def _repaint(self, most: float | None = None) -> None:
        if self._subject and self.is_current:
            self._turn = self.viewport.turn = next(self._serial)
            pn.state.execute(partial(self._paint, self._subject, self._turn, most or MOST_BYTES))

    async def _paint(self, subject: Subject, turn: int, most: float) -> None:
        looked = self.viewport.looked
        stamp = {"image": looked["image"], "answers": looked["count"], "turn": turn}
        rounds = _rounds(subject, looked, self._colouring, self._opacity, most)
        self._rest.visible = False
        try:
            while turn == self._turn and (done := await asyncio.to_thread(next, rounds, None)):
                if turn == self._turn:  # or it is of what the user has left
                    pixels, colours, status = done
                    self.viewport.param.update(pixels=pixels | stamp, colours=colours | stamp)
                    self._status.put(note(status) if status else Markup())
                    self._rest.visible = colours["is_last"] and not pixels["is_complete"]
        except Exception as error:
            if turn == self._turn:
                self._status.put(failure(error))


def _rounds(
    subject: Subject, looked: dict[str, Any], colouring: Colouring, opacity: float, most: float
) -> Iterator[tuple[dict[str, Any], dict[str, Any], str]]:
    """The pixels, the colours and a word on what they lack, each time with more of the store read."""
    top, left, height, width = looked["box"]
    box = Box(math.floor(top), math.floor(left), math.ceil(height) + 1, math.ceil(width) + 1)
    sight = Sight.of(box, subject.extent, looked["scale"])
    mosaic = Mosaic(subject.image, sight, subject.display)
    is_whole = sight.box.height >= subject.extent.height and sight.box.width >= subject.extent.width

    def pictures(read: int, is_complete: bool) -> tuple[dict[str, Any], dict[str, Any], str]:
        overlay, place = mosaic.overlay(colouring.colours, opacity, looked["scale"]), list(sight.box)
        pixels = {"url": picture_url(mosaic.picture()), "is_whole": is_whole, "is_complete": is_complete}
        colours = {"url": picture_url(overlay), "is_last": is_complete or read >= most}
        status = f"Reading the store: {read >> 20:,} MiB so far."
        if read >= most:
            status = f"This is {read >> 20:,} MiB of what is in sight. Zoom in to see other parts."
        return pixels | {"box": place}, colours | {"box": place}, "" if is_complete else status

    read, due = 0, time.monotonic() + _ROUND_SECONDS
    for cost in chain(colouring.load(mosaic.numbers), mosaic.fill()):
        read += cost
        if read >= most:
            yield pictures(read, False)
            return
        if time.monotonic() > due:
            yield pictures(read, False)
            due = time.monotonic() + _ROUND_SECONDS
    yield pictures(read, True)
