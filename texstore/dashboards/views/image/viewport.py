"""A canvas to pan and zoom. It says what is in sight, and is sent pictures of that over the page's socket."""

from importlib.resources import files
from typing import ClassVar

import param
from panel.reactive import ReactiveHTML

_SHEET = """
.frame { position: relative; }
canvas { display: block; width: 100%; height: clamp(320px, 100vh - 270px, 1000px); border-radius: 4px;
  background: repeating-conic-gradient(#e6eaf0 0 25%, #f6f8fa 0 50%) 0 0 / 12px 12px;
  cursor: grab; touch-action: none; outline-offset: 1px; }
canvas:active { cursor: grabbing; }
.tools { position: absolute; top: 8px; right: 8px; display: flex; gap: 4px; }
button { min-width: 28px; height: 26px; font: 13px Helvetica, Arial, sans-serif; color: #1c2733;
  background: #fff; border: 1px solid #c9d3de; border-radius: 4px; cursor: pointer; }
"""


class Viewport(ReactiveHTML):
    """Boxes are top, left, height and width, in the image's pixels.

    The dictionaries name their `image`, so that what was on its way for the last is ignored.
    """

    aim = param.Dict({}, doc="The `box` to show, the image's `extent`, and the colour of its `ground`.")
    looked = param.Dict({}, doc="The `box` in sight, its `scale`, whether it was `by_user`, and a `count`.")
    pixels = param.Dict({}, doc="A picture's `url` and `box`, and the count that it `answers`.")
    colours = param.Dict({}, doc="Likewise, to lie over the pixels.")
    turn = param.Integer(doc="The `turn` of the pictures that are on their way.")
    mark = param.List(doc="The box of the chosen tile, or nothing.")
    clicked = param.List(doc="A pixel's y and x, and a count that makes each click a change.")

    _stylesheets: ClassVar = [_SHEET]
    _template = """
        <div id="frame" class="frame">
          <canvas id="screen" tabindex="0" role="img" aria-busy="true"
            aria-label="The image. Arrows pan, plus and minus zoom, and Enter opens the tile in the middle">
          </canvas>
          <div class="tools">
            <button id="farther" aria-label="Zoom out">−</button>
            <button id="zoom" title="Show at 100%">100%</button>
            <button id="nearer" aria-label="Zoom in">+</button>
            <button id="fit">Fit</button>
          </div>
        </div>"""
    _scripts: ClassVar = {
        "render": files(__package__).joinpath("viewport.js").read_text("utf-8"),
        "aim": "state.aim?.()",
        "mark": "state.draw?.()",
        "turn": "state.draw?.()",
        "pixels": "state.receive?.('pixels')",
        "colours": "state.receive?.('colours')",
    }
