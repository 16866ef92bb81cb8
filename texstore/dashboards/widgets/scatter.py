"""A projection's points, of which some can be selected."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import panel as pn
from bokeh.models import ColumnDataSource, HoverTool, LassoSelectTool, Plot
from bokeh.plotting import figure

from texstore.report.markup import NO_LABEL


class Scatter:
    """`on_select` gets the positions of the selected tiles."""

    def __init__(
        self,
        projection: pd.DataFrame,
        labels: pd.Categorical,
        colours: Mapping[str, str],
        on_select: Callable[[np.ndarray], object],
    ) -> None:
        order = np.random.default_rng(0).permutation(len(labels))  # or the last class would hide the others
        self._positions = projection.index.to_numpy()[order]
        x, y = projection.to_numpy(np.float32)[order].T
        fills = [colours[label] for label in labels[order]]
        names = [label or NO_LABEL for label in labels[order]]
        columns = {"x": x, "y": y, "colour": fills, "label": names, "tile": self._positions.tolist()}
        self._points = ColumnDataSource(columns)
        self._on_select, self._reported = on_select, list[int]()
        self._points.selected.on_change("indices", lambda attribute, old, new: self._report(sorted(new)))
        plot = _plot(self._points, size=7 if len(labels) < 1200 else 5)
        plot.xaxis.axis_label, plot.yaxis.axis_label = projection.columns
        self.panel = pn.pane.Bokeh(plot, sizing_mode="stretch_width", margin=0)

    def mark(self, positions: np.ndarray) -> None:
        """Show these tiles as selected, without telling `on_select`."""
        if (points := np.flatnonzero(np.isin(self._positions, positions)).tolist()) != self._reported:
            self._reported = points
            self._points.selected.indices = points

    def _report(self, points: list[int]) -> None:
        if points != self._reported:
            self._reported = points
            self._on_select(self._positions[points])


def _plot(points: ColumnDataSource, size: int) -> Plot:
    lasso = LassoSelectTool(continuous=False)  # or every step of the mouse would read tiles
    plot = figure(
        name="projection",
        tools=[lasso, "box_select", "tap", "pan", "wheel_zoom", "reset"],
        active_drag=lasso,
        height=380,
        sizing_mode="stretch_width",
        outline_line_color="#e3e8ee",
    )
    plot.add_tools(HoverTool(tooltips="@label, tile @tile", limit=1, visible=False))
    dots: dict[str, Any] = {
        "color": "colour",
        "size": size,
        "line_width": 0,
        "alpha": 0.8,
        "nonselection_alpha": 0.2,
    }
    plot.scatter("x", "y", source=points, **dots)
    plot.toolbar.logo = None
    plot.grid.grid_line_color = "#f0f3f7"
    for axis in plot.axis:  # the figures on a projection's axes mean nothing
        axis.update(axis_line_color=None, major_tick_line_color=None, minor_tick_line_color=None)
        axis.update(major_label_text_font_size="0px", axis_label_text_font_style="normal")
        axis.update(axis_label_text_color="#627080", axis_label_text_font_size="11px", axis_label_standoff=0)
    return plot
