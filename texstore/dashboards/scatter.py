"""A projection's points, of which some can be selected."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import panel as pn
from bokeh.models import ColumnDataSource, HoverTool
from bokeh.plotting import figure

from texstore.report.markup import NO_LABEL, colour


class Scatter:
    def __init__(self, on_select: Callable[[np.ndarray], object]) -> None:
        self._points = ColumnDataSource(
            {name: [] for name in ("x", "y", "colour", "label", "position")}, name="points"
        )
        self._on_select = on_select
        self._points.selected.on_change("indices", self._selected)
        self._figure = figure(
            tools="lasso_select,box_select,tap,pan,wheel_zoom,reset",
            active_drag="lasso_select",
            height=390,
            sizing_mode="stretch_width",
            outline_line_color="#e3e8ee",
        )
        self._figure.add_tools(HoverTool(tooltips="@label", limit=1, visible=False))
        self._dots = self._figure.scatter(
            "x", "y", source=self._points, color="colour", alpha=0.75, line_width=0
        )
        self._style()
        self.layout = pn.pane.Bokeh(self._figure, sizing_mode="stretch_width", margin=0)

    def show(self, projection: pd.DataFrame, labels: pd.Categorical) -> None:
        order = np.random.default_rng(0).permutation(len(labels))  # or the last class would hide the others
        x, y = projection.to_numpy(np.float32)[order].T
        self._points.selected.indices = []
        self._points.data = {
            "x": x,
            "y": y,
            "colour": [colour(code) for code in labels.codes[order]],
            "label": [label or NO_LABEL for label in labels[order]],
            "position": projection.index.to_numpy(np.float64)[order],
        }
        self._dots.glyph.size = 7 if len(labels) < 1200 else 5
        self._figure.xaxis.axis_label, self._figure.yaxis.axis_label = projection.columns

    def select(self, positions: np.ndarray) -> None:
        self._points.selected.indices = np.flatnonzero(
            np.isin(self._points.data["position"], positions)
        ).tolist()

    def _selected(self, attribute: str, old: object, new: list[int]) -> None:
        self._on_select(np.sort(np.asarray(self._points.data["position"], np.int64)[list(new)]))

    def _style(self) -> None:
        self._figure.toolbar.logo = None
        self._figure.grid.grid_line_color = "#f0f3f7"
        for axis in self._figure.axis:
            axis.update(axis_line_color=None, major_tick_line_color=None, minor_tick_line_color=None)
            axis.update(major_label_text_font_size="0px", axis_label_text_font_style="normal")
            axis.update(
                axis_label_text_color="#627080", axis_label_text_font_size="11px", axis_label_standoff=0
            )
