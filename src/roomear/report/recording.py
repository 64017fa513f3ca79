"""The pages of `check` and `compare`."""

import numpy as np
from markupsafe import Markup

from roomear.assessment.analysis import RoomAnalysis
from roomear.assessment.check import RoomCheck
from roomear.assessment.compare import RoomComparison
from roomear.assessment.parameters import PARAMETERS
from roomear.audio import AudioSource, open_audio, prefix_audio_errors
from roomear.inference.estimator import Estimator, get_default_estimator
from roomear.report.page import render_page
from roomear.report.plotting import render_svg
from roomear.report.recording_charts import plot_octaves, plot_recording
from roomear.report.spectrogram import compute_spectrogram
from roomear.report.timeline import TIMELINE_COLUMNS

MIN_WINDOW_S = 4.0
MIN_HOP_S = 1.0
MAX_WINDOW_COUNT = 150
# The least extent of each parameter's scale; it grows to hold the interval and the limit.
GAUGE_RANGES = {"t60_s": (0, 1), "c50_db": (0, 30), "drr_db": (-10, 20), "snr_db": (0, 50)}


def _render_octaves(analyses: dict[str, RoomAnalysis]) -> Markup | None:
    series = {label: analysis.octave_c50_db for label, analysis in analyses.items()}
    return render_svg(plot_octaves(series), "C50 by octave band") if all(series.values()) else None


def _choose_windows(duration_s: float) -> tuple[float, float]:
    """Return the timeline's window and hop in seconds; they overlap only in short recordings."""
    hop_s = max(MIN_HOP_S, duration_s / MAX_WINDOW_COUNT)
    return max(MIN_WINDOW_S, hop_s), hop_s


def _render_recording(
    check: RoomCheck, audio: AudioSource, sample_rate: float | None, estimator: Estimator
) -> tuple[Markup, float] | None:
    """Return the plot of a speech recording over time, and the length of its windows in seconds."""
    estimate, channel = check.analysis.estimate, check.analysis.channel
    if estimate is None or estimate.status == "too_short" or not estimate.end_s:
        return None
    window_s, hop_s = _choose_windows(estimate.end_s)
    with (
        prefix_audio_errors(estimate.file or "the audio"),
        open_audio(audio, sample_rate) as reader,
    ):
        spectrogram = compute_spectrogram(reader, channel, estimate.end_s)
    rows = []
    if check.verdict:
        rows = estimator.rows(audio, sample_rate, channel=channel, window=window_s, hop=hop_s)
    windows = {
        column: np.array([getattr(row, column) for row in rows], float)
        for column in TIMELINE_COLUMNS
    }
    limits = {x.parameter: x.limit for x in check.placement.criteria + check.noise.criteria}
    figure = plot_recording(spectrogram, estimate.end_s, estimate.segments, windows, limits)
    return render_svg(figure, "Speech, spectrogram, C50 and SNR over time"), window_s


def _render_response(analysis: RoomAnalysis) -> list[Markup]:
    if analysis.measurement is None:
        return []
    from roomear.report.measurement_plots import plot_decay_curves, plot_response  # imports SciPy

    return [
        render_svg(plot_response(analysis.measurement), "The impulse response"),
        render_svg(plot_decay_curves(analysis.measurement), "The decay curve of each octave"),
    ]


def render_check_page(
    check: RoomCheck,
    audio: AudioSource | None = None,
    sample_rate: float | None = None,
    *,
    estimator: Estimator | None = None,
) -> str:
    """Render the verdict on one recording as an HTML page.

    Args:
        check: From `check_room`.
        audio: What was checked. With it, the page shows speech, spectrogram, C50 and SNR over time.
        sample_rate: In Hz, for an array.
        estimator: The one that made `check`, if it is not the default.

    Raises:
        RoomearError: If `audio` cannot be read.
    """
    estimator = estimator or get_default_estimator()
    return render_page(
        "check.html",
        title=check.analysis.file or "room check",
        check=check,
        parameters=PARAMETERS,
        gauge_ranges=GAUGE_RANGES,
        recording=None
        if audio is None
        else _render_recording(check, audio, sample_rate, estimator),
        response_figures=_render_response(check.analysis),
        octave_figure=_render_octaves({"C50": check.analysis}),
    )


def render_comparison_page(comparison: RoomComparison) -> str:
    """Render the result of `compare_rooms` as an HTML page."""
    before, after = comparison.before, comparison.after
    return render_page(
        "compare.html",
        title=f"{before.file or 'before'} and {after.file or 'after'}",
        comparison=comparison,
        parameters=PARAMETERS,
        octave_figure=_render_octaves({"before": before, "after": after}),
    )
