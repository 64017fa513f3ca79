import numpy as np
import pytest
import soxr
from helpers import RATE, load_example
from hypothesis import given, settings, strategies as st

import roomear
from roomear.audio import arrays, open_array
from roomear.inference.estimator import get_default_estimator
from roomear.inference.windows import Span, Windows, iterate_track_chunks

ESTIMATOR = get_default_estimator()


def list_windows(duration_s, span, sample_rate=4000):
    reader = open_array(np.zeros(round(duration_s * sample_rate), np.float32), sample_rate)
    chunkers = [t.chunker for t, _ in iterate_track_chunks(reader, [span]) if t.is_finished]
    return [(c.start_s, round(c.start_s + c.statistics.duration_s, 6)) for c in chunkers]


@pytest.mark.parametrize(
    ("duration_s", "window", "hop", "expected"),
    [
        (10, 5, None, [(0, 5), (5, 10)]),
        (10, 30, 1, [(0, 10)]),
        (20, 10, 5, [(0, 10), (5, 15), (10, 20)]),
        (24, 10, None, [(0, 10), (10, 20), (20, 24)]),
        (2.6, 2, None, [(0, 2.6)]),
        (22, 10, None, [(0, 10), (10, 22)]),
        (20.5, 2, 10, [(0, 2), (10, 12)]),
    ],
)
def test_last_window_is_no_fragment(duration_s, window, hop, expected):
    assert list_windows(duration_s, Span(windows=Windows.from_options(window, hop))) == expected


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(5, 150), st.integers(5, 60), st.integers(3, 60), st.integers(2000, 30_000))
def test_windows_cover_span_whatever_block_size(end, length, hop, block_size):
    end_s, windows = 1 + end / 10, Windows(length / 10, min(hop, length) / 10)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "BLOCK_SIZE", block_size)
        result = list_windows(end_s, Span(1, windows=windows))
    assert result == list_windows(end_s + 5, Span(1, end_s, windows=windows))
    starts, ends = np.transpose(result)
    assert starts == pytest.approx(1 + windows.hop_s * np.arange(len(result)))
    assert ends == pytest.approx([*(starts[:-1] + windows.length_s), end_s])
    assert ends[-1] - starts[-1] >= min(0.75 * windows.length_s, 3, end / 10) - 1e-6


def test_window_equals_slice_at_other_sample_rate():
    samples = soxr.resample(load_example()[: 8 * RATE], RATE, 22_050)
    row = ESTIMATOR.rows(samples, 22_050, window=3, hop=0.7)[3]
    expected = roomear.estimate(samples[round(2.1 * 22_050) : round(5.1 * 22_050)], 22_050)
    assert (row.start_s, row.end_s) == (2.1, 5.1)
    assert row.c50_db == pytest.approx(expected.c50_db, abs=0.05)


def test_spans_in_any_order_and_past_the_end():
    spans = [Span(10, 14), Span(1, 12), Span(18, 25), Span(30, 31)]
    results = ESTIMATOR.estimate_spans(load_example(), spans, RATE)
    late, early, overrun, missing = (row for (row,) in results)
    assert late.c50_db == roomear.estimate(load_example()[10 * RATE : 14 * RATE], RATE).c50_db
    assert early.c50_db == roomear.estimate(load_example()[RATE : 12 * RATE], RATE).c50_db
    assert (overrun.status, overrun.end_s) == ("ok", 20)
    assert (missing.status, missing.start_s) == ("error", 30)
    assert overrun.message == missing.message == "the audio ends at 20.00 s"


@pytest.mark.parametrize(("window", "hop"), [(0.4, None), (None, 1), (5, 0), (np.nan, None)])
def test_invalid_window_raises(window, hop):
    with pytest.raises(roomear.RoomearError, match="window"):
        Windows.from_options(window, hop)
