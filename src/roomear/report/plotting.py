"""The style that all plots share, and their export to a page or a file."""

import io
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatterMathtext, NullFormatter

from roomear.io.filesystem import PathLike, write_atomically
from roomear.io.signatures import SOFTWARE_TAG

BLUE = "#2563a8"
ORANGE = "#d9730d"
GREEN = "#1a7f4b"
RED = "#c0362c"
GREY = "#8a8f98"
LIMIT_STYLE: dict[str, Any] = {"color": RED, "linestyle": "--", "linewidth": 1}
PAGE_WIDTH_IN = 9.6  # fills the page
COLUMN_WIDTH_IN = 4.2  # fills a phone's screen, or one cell of a `grid`
PNG_DPI = 110


def create_figure(
    width: float, height: float, rows: int = 1, columns: int = 1, **subplot_options: Any
) -> tuple[Figure, Any]:
    """Create a figure without pyplot or any other global state.

    Args:
        width: In inches.
        height: In inches.
        rows: Number of rows of axes.
        columns: Number of columns of axes.
        subplot_options: Passed to `Figure.subplots`, such as `sharex`.

    Returns:
        The figure, and a flat array of its axes.
    """
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **subplot_options).ravel()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _export_figure(figure: Figure, file: Any, hash_salt: str = "", **options: Any) -> None:
    """Save `figure` with math parsing off, because labels may hold user text with `$`."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(NullFormatter())
    with mpl.rc_context(
        {
            "text.parse_math": False,
            "axes.formatter.use_mathtext": False,
            "svg.fonttype": "none",
            "svg.image_inline": True,
            "svg.hashsalt": hash_salt,
        }
    ):
        figure.savefig(file, **options)


def _render_layout(figure: Figure, css_class: str) -> Markup:
    buffer = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    # A salt for each class keeps a visible SVG from using the clip path of a hidden one.
    _export_figure(figure, buffer, css_class, format="svg", metadata=metadata)
    return Markup(f'<svg class="{css_class}"' + buffer.getvalue().partition("<svg")[2])


def render_svg(figure: Figure, description: str = "") -> Markup:
    """Render `figure` as an inline element of a page.

    A figure wider than `COLUMN_WIDTH_IN` is laid out a second time at that width, and the page's
    style shows that layout on phones. Give such a figure one column of axes.

    Args:
        figure: From `create_figure`.
        description: The text alternative for screen readers.

    Returns:
        Markup that a template inserts without escaping.
    """
    width = figure.get_figwidth()
    if width <= COLUMN_WIDTH_IN:
        layouts = _render_layout(figure, "column")
    else:
        layouts = _render_layout(figure, "wide")
        figure.set_figwidth(COLUMN_WIDTH_IN)
        layouts += _render_layout(figure, "narrow")
        figure.set_figwidth(width)
    return Markup('<figure role="img" aria-label="{}">{}</figure>').format(description, layouts)


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write `figure` to `path` as PNG, atomically."""
    with write_atomically(path) as temporary_path:
        metadata = {"Software": SOFTWARE_TAG}
        _export_figure(figure, temporary_path, format="png", dpi=PNG_DPI, metadata=metadata)
