"""The room report: measured parameters by band, with mean and spread over positions."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from roomear.acoustics.measurement import Measurement
from roomear.acoustics.summary import (
    MAIN_COLUMNS,
    format_band_rows,
    get_finest_bands,
    summarize_measurements,
)
from roomear.corpus.measurement import MeasurementConfig, measure_corpus
from roomear.corpus.path_lists import list_paths
from roomear.errors import RoomearError, require_extra
from roomear.io.filesystem import PathLike, get_canonical_path
from roomear.report.page import check_page_output, render_page, write_page

MAX_PLOTTED_POSITIONS = 12  # ISO 3382-2's precision method asks for as many
MAX_LISTED_ROWS = 500


def render_measurement_page(measurements: Sequence[Measurement], title: str) -> str:
    """Render the room report as one HTML document.

    Args:
        measurements: One for each position. Those with a `response` get its plots too.
        title: The page's heading.

    Raises:
        RoomearError: The [plot] extra is missing.
    """
    require_extra("plot")
    from roomear.report import measurement_plots as plots
    from roomear.report.plotting import render_svg

    measured = [row for row in measurements if row.status == "ok"]
    summary, bands = summarize_measurements(measured), get_finest_bands(measured)
    band_rows = format_band_rows(measured)
    plotted = [row for row in measured if row.response is not None][:MAX_PLOTTED_POSITIONS]
    return render_page(
        "measurement.html",
        title=title,
        measured_count=len(measured),
        main_columns=MAIN_COLUMNS,
        summary=summary,
        band_rows=band_rows,
        band_plots=[
            render_svg(plots.plot_bands(summary, bands, names, label), f"{label} by band")
            for label, names in plots.BAND_PLOTS.items()
            if band_rows
        ],
        rows=measurements[:MAX_LISTED_ROWS],
        omitted_count=max(0, len(measurements) - MAX_LISTED_ROWS),
        has_channels=any(row.channel for row in measurements),
        positions=[
            (
                row,
                render_svg(plots.plot_response(row), "The impulse response"),
                render_svg(plots.plot_decay_curves(row), "The decay curve of each octave"),
            )
            for row in plotted
        ],
    )


def write_room_report(
    source: MeasurementConfig | Sequence[Measurement],
    output: PathLike,
    *,
    title: str = "Room report",
    force: bool = False,
    on_progress: Callable[[int, int], object] | None = None,
) -> list[Measurement]:
    """Write the room report, a single HTML file. It needs the [plot] extra.

    Args:
        source: The measurements of one room, or a config for `measure_corpus` to make them.
        output: The file to write.
        title: The page's heading.
        force: Replace a file that roomear did not write; a config's `force` counts too.
        on_progress: Passed to `measure_corpus`.

    Returns:
        The measurements.

    Raises:
        RoomearError: As `measure_corpus`, or `output` may not or cannot be written.
    """
    if isinstance(source, MeasurementConfig):
        others = [path for path in (source.output, source.save_response) if path]
        if get_canonical_path(output) in map(get_canonical_path, others):
            raise RoomearError(f"{os.fspath(output)} is named as two different outputs")
        inputs = [*list_paths(source.inputs), *list_paths(source.sweep)]
        check_page_output(output, inputs, force=force or source.force)
        kept_count = max(source.kept_response_count, MAX_PLOTTED_POSITIONS)
        source = measure_corpus(replace(source, kept_response_count=kept_count), on_progress)
    else:
        check_page_output(output, [row.file for row in source if row.file], force=force)
    write_page(output, render_measurement_page(source, title))
    return list(source)
