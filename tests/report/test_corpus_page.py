import base64
import io

import numpy as np
import pyarrow as pa
import pytest
import soundfile
from helpers import RATE, write_audio

from roomear import Estimate
from roomear.corpus.results import SCHEMA
from roomear.limits import Limits
from roomear.report import clips, corpus_charts, corpus_tables, excerpts
from roomear.report.corpus_data import CorpusData
from roomear.report.timeline import TIMELINE_COLUMNS


def create_data(c50_db, snr_db, windows_per_file=1, **limits):
    """Rows of one minute each; a NaN C50 is a row without speech."""
    rows = [
        Estimate(
            file=f"{index // windows_per_file}.wav",
            start_s=60.0 * (index % windows_per_file),
            end_s=60.0 * (index % windows_per_file + 1),
            **{"status": "no_speech"}
            if np.isnan(c50)
            else {"status": "ok", "c50_db": c50, "snr_db": snr},
        ).as_dict()
        for index, (c50, snr) in enumerate(zip(c50_db, snr_db, strict=True))
    ]
    return CorpusData(pa.Table.from_pylist(rows, SCHEMA), Limits(**limits))


def test_joint_thresholds_match_a_direct_count():
    c50_db, snr_db = np.random.default_rng(0).normal([[15], [25]], 8, (2, 100)).round()
    c50_db[:5] = np.nan
    joint = corpus_tables.compute_joint_thresholds(create_data(c50_db, snr_db))
    expected = [
        [np.sum((c50_db >= c50) & (snr_db >= snr)) for c50 in [-99, *joint.c50_thresholds_db]]
        for snr in [-99, *joint.snr_thresholds_db]
    ]
    assert len(joint.c50_thresholds_db) > 3
    np.testing.assert_allclose(joint.durations, expected)


def test_boundary_lists_the_nearest_clips_that_this_limit_decides():
    data = create_data(
        [25, 20, 20.1, 19.9, 19.5, 3], [30, 30, 5, 5, 30, 30], min_c50=20, min_snr=10
    )
    by_c50, by_snr = clips.find_boundaries(data)
    assert by_c50.title == "C50 at least 20 dB"
    assert [clip.name for clip in by_c50.kept] == ["1.wav", "0.wav"]
    assert [clip.name for clip in by_c50.dropped] == ["4.wav", "5.wav"]
    assert [clip.name for clip in by_snr.dropped] == ["2.wav"]
    assert by_c50.dropped_duration == pytest.approx(3)


def test_windows_are_summarized_by_file():
    data = create_data([30, 20, np.nan, 4, 8, 12], [9, 11, 0, 40, 40, 40], 3, min_c50=10)
    summaries = [
        (x.name, x.mean_c50_db, x.min_snr_db, x.duration, round(x.kept_fraction, 2))
        for x in corpus_tables.summarize_recordings(data)
    ]
    assert summaries == [("1.wav", 8, 40, 3, 0.33), ("0.wav", 25, 9, 3, 0.67)]


def test_timelines_share_their_vertical_scales():
    data = create_data([50, 40, 4, 8], [9, 11, 60, 70], 2)
    recordings = [{x: data.get_values(x)[k : k + 2] for x in TIMELINE_COLUMNS} for k in (0, 2)]
    for figure in corpus_charts.plot_timelines(data, recordings, 4):
        assert [ax.get_ylim() for ax in figure.axes] == [(2, 52), (7, 72)]


def test_excerpt_is_the_middle_of_the_rows_span_and_channel(tmp_path):
    times_s = np.arange(30 * RATE) / RATE
    tone = np.sin(2 * np.pi * np.where(abs(times_s - 20) < 4, 1000, 300) * times_s) / 100
    path = write_audio(tmp_path / "a.wav", np.c_[np.sin(times_s * 2000) / 2, tone])
    row = Estimate(status="ok", file=str(path), channel=1, start_s=10, end_s=30)
    data_url = excerpts.encode_excerpts({0: row}, {0: 1})[0].data_url
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))
    power = np.abs(np.fft.rfft(samples)) ** 2
    is_tone = abs(np.fft.rfftfreq(len(samples), 1 / rate) - 1000) < 20
    assert len(samples) / rate == pytest.approx(8, abs=0.1)
    assert power[is_tone].sum() > 0.99 * power.sum()
    assert np.abs(samples).max() > 0.5
    most_clips = 9 * 2 * clips.CLIPS_PER_SIDE + 2 * clips.CLIPS_PER_EXTREME
    assert most_clips * len(data_url) < excerpts.MAX_TOTAL_BYTES


def test_excerpts_skip_missing_audio_and_stop_at_the_size_limit(tmp_path):
    path = str(write_audio(tmp_path / "a.wav", np.zeros(RATE)))
    rows = dict(enumerate(Estimate(status="ok", file=file) for file in (f"{path}x", path, path)))
    missing, embedded, excess = excerpts.encode_excerpts(rows, {0: 1, 1: 1, 2: 10_000}).values()
    assert "a.wavx" in missing.error
    assert embedded.data_url.startswith("data:audio/mpeg;base64,")
    assert (excess.data_url, excess.error) == (None, "the page is full")
