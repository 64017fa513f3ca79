import math

import numpy as np
import pytest
import soundfile
from helpers import RATE, compute_clarity_db, generate_decay
from hypothesis import example, given, settings, strategies as st
from scipy import signal

from roomear import RoomearError, measure
from roomear.acoustics.sti import MODULATION_HZ, compute_sti
from roomear.acoustics.summary import summarize_measurements
from roomear.simulation.labels import LABEL_NAMES, compute_rir_labels
from roomear.simulation.rooms import sample_statistical_rir

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_exponential_sti(t60_s):
    transfer = 1 / np.hypot(1, 2 * np.pi * np.array(MODULATION_HZ) * t60_s / np.log(1e6))
    return np.mean(np.log10(transfer / (1 - transfer)).clip(-1.5, 1.5) / 3 + 0.5)


@pytest.mark.parametrize(("t60_s", "sample_rate"), [(0.4, 16_000), (1.0, 44_100), (1.3, 48_000)])
def test_exponential_decay_matches_closed_forms(t60_s, sample_rate):
    rir = generate_decay(t60_s, sample_rate)
    row = measure(rir, sample_rate)
    assert row.iso_c50_db == pytest.approx(compute_clarity_db(t60_s), abs=0.02)
    assert row.iso_c80_db == pytest.approx(compute_clarity_db(t60_s, 0.08), abs=0.02)
    assert row.iso_d50 == pytest.approx(1 - 10 ** (-0.3 / t60_s), abs=0.002)
    assert row.iso_ts_s == pytest.approx(t60_s / np.log(1e6), rel=0.01)
    assert [row.iso_edt_s, row.iso_t20_s, row.iso_t30_s] == pytest.approx([t60_s] * 3, rel=0.01)
    assert [row.t60_s, row.iso_t30_mid_s] == pytest.approx([t60_s] * 2, rel=0.12)
    assert row.c50_db == pytest.approx(compute_clarity_db(t60_s), abs=0.5)
    assert row.drr_db == pytest.approx(compute_clarity_db(t60_s, 0.005), abs=1)
    assert row.sti == pytest.approx(compute_exponential_sti(t60_s), abs=0.025)
    assert compute_sti(rir, sample_rate) == pytest.approx(row.sti, abs=1e-3)


@pytest.mark.slow
def test_double_slope_decay_matches_pyrato():
    import pyfar
    import pyrato

    rir = generate_decay(0.3, 48_000, 2) + 0.15 * generate_decay(1.1, 48_000, 2, seed=1)
    row, response = measure(rir, 48_000), pyfar.Signal(rir, 48_000)
    curve = pyfar.dsp.normalize(pyrato.edc.schroeder_integration(response))
    reference = pyrato.parameters
    assert row.iso_c50_db == pytest.approx(reference.clarity(curve, 50).item(), abs=0.02)
    assert row.iso_c80_db == pytest.approx(reference.clarity(curve).item(), abs=0.02)
    for name in ("T20", "T30"):
        expected = reference.reverberation_time_linear_regression(curve, name).item()
        assert getattr(row, f"iso_{name.lower()}_s") == pytest.approx(expected, rel=0.01)
    expected = np.squeeze(reference.speech_transmission_index_indirect(response))
    assert row.sti == pytest.approx(expected, abs=0.02)


def test_third_octaves_resolve_decay_times_within_one_octave():
    times_s = np.arange(2 * RATE) / RATE
    modes = ((794, 1.0), (1260, 0.8))
    rir = sum(np.cos(2 * np.pi * hz * times_s) * 10 ** (-3 * times_s / t) for hz, t in modes)
    row = measure(rir, RATE, bands="third")
    assert (row.iso_t30_third_800_s, row.iso_t30_third_1250_s) == pytest.approx((1, 0.8), rel=0.02)
    assert row.iso_t30_third_10000_s is None
    assert "iso_t30_third_800_s" not in measure(rir, RATE).as_dict()
    with pytest.raises(RoomearError, match="bands must be"):
        measure(rir, RATE, bands="sixth")


@pytest.mark.parametrize("seed", range(3))
def test_gain_silence_and_noise_floor_do_not_change_parameters(seed):
    rng = np.random.default_rng(seed)
    sample_rate, t60_s = int(rng.choice([16_000, 48_000])), rng.uniform(0.25, 1.5)
    rir = generate_decay(t60_s, sample_rate, seed=seed)
    rir *= rng.standard_normal(len(rir))
    padded = np.pad(rir, rng.integers(100, sample_rate, 2)) * 10 ** rng.uniform(-4, 4)
    noisy = padded + rng.standard_normal(len(padded)) * np.abs(padded).max() * 10 ** (-50 / 20)
    expected = measure(rir, sample_rate)
    for variant in (-padded, np.pad(noisy, (0, sample_rate))):
        row = measure(variant, sample_rate)
        assert row.c50_db == pytest.approx(expected.c50_db, abs=0.2)
        assert row.iso_c50_db == pytest.approx(expected.iso_c50_db, abs=0.2)
        assert row.t60_s == pytest.approx(expected.t60_s, rel=0.1)


def test_long_noise_tail_does_not_change_parameters():
    rir = generate_decay(0.3, seconds=8)
    row = measure(rir + np.random.default_rng(1).normal(0, 1e-3, len(rir)), RATE)
    assert row.iso_t30_s == pytest.approx(0.3, rel=0.02)
    assert row.iso_range_db == pytest.approx(60, abs=1.5)


def test_truncated_decay_is_extrapolated_or_null():
    rir = generate_decay(2.0)
    assert measure(rir[: int(0.8 * RATE)], RATE).t60_s == pytest.approx(2, rel=0.1)
    row = measure(np.r_[10, rir[: RATE // 5]], RATE)
    assert (row.c50_db, row.drr_db, row.t60_s, row.sti) == (None,) * 4


def test_c50_counts_only_the_speech_band():
    rir = generate_decay(0.3, 48_000, 1.5)
    times_s = np.arange(len(rir)) / 48_000
    tones = np.sin(2 * np.pi * 30 * times_s) + np.sin(2 * np.pi * 14_000 * times_s)
    expected = measure(rir, 48_000)
    row = measure(rir + 0.3 * tones * times_s * np.exp(2 - 8 * times_s), 48_000)
    assert row.c50_db == pytest.approx(expected.c50_db, abs=0.1)
    assert row.iso_c50_db < expected.iso_c50_db - 2


@pytest.mark.parametrize("sample_rate", [16_000, 48_000])
def test_single_impulse_has_no_reverberation_parameters(sample_rate):
    row = measure(signal.unit_impulse(sample_rate, 100), sample_rate)
    assert (row.status, row.t60_s, row.c50_db, row.iso_t30_125_s) == ("ok", None, None, None)
    assert row.sti == pytest.approx(1, abs=0.001)
    assert "no T60" in row.message


def test_small_decay_range_gives_t20_but_no_t30():
    rir = generate_decay(0.5, seconds=2)
    row = measure(rir + np.random.default_rng(1).normal(0, 10 ** (-40 / 20), len(rir)), RATE)
    assert row.iso_range_db == pytest.approx(40, abs=1.5)
    assert row.iso_t20_s == pytest.approx(0.5, rel=0.03)
    assert row.iso_t30_s is None
    assert "no T30 for the full band" in row.message


def test_training_labels_equal_measured_parameters():
    rng, compared_count = np.random.default_rng(0), 0
    for rir in (sample_statistical_rir(rng) for _ in range(12)):
        row = measure(rir, RATE)
        if row.iso_t30_mid_s and row.c50_db < 40:
            labels = dict(zip(LABEL_NAMES, compute_rir_labels(rir), strict=True))
            for name in ("c50_db", "drr_db", "c50_1000_db", "t60_s", "sti"):
                tolerance = 0.05 if name.endswith("_db") else 0.01
                assert getattr(row, name) == pytest.approx(labels[name], abs=tolerance)
            compared_count += 1
    assert compared_count >= 8


def test_default_channel_is_the_first_that_is_not_silent():
    rir = generate_decay(0.3)
    assert measure(np.c_[1e-3 * rir[::-1], rir], RATE).channel == 1
    assert measure(np.c_[0 * rir, rir], RATE, channel=0).message == "it is silent"


def test_summary_has_mean_and_sample_deviation():
    rows = [measure(generate_decay(t60_s), RATE) for t60_s in (0.4, 0.5, 0.6)]
    summary = summarize_measurements([*rows, measure(np.zeros(9), RATE)])["iso_t30_s"]
    assert (summary.mean, summary.deviation, summary.count) == pytest.approx(
        (0.5, 0.1, 3), rel=0.01
    )


def test_save_response_keeps_foreign_files(tmp_path):
    row = measure(generate_decay(0.3), RATE)
    soundfile.write(path := tmp_path / "take.wav", np.ones(9), RATE)
    with pytest.raises(RoomearError, match="--force"):
        row.save_response(path)
    row.save_response(path, force=True)
    row.save_response(path)
    assert measure(path).c50_db == pytest.approx(row.c50_db, abs=0.001)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.3, 1.2), st.floats(0, 20))
@example(1, 19)
def test_attenuating_the_late_part_raises_c50_equally(t60_s, attenuation_db):
    rir = generate_decay(t60_s)
    rir[RATE // 20 :] *= 10 ** (-attenuation_db / 20)
    row = measure(rir, RATE)
    assert row.iso_c50_db == pytest.approx(compute_clarity_db(t60_s) + attenuation_db, abs=0.05)
    assert row.iso_d50 == pytest.approx(1 / (1 + 10 ** (-row.iso_c50_db / 10)), abs=1e-3)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 6),
    st.floats(0, 4.3),
    st.sampled_from([4000, 8000, 11_025, 16_000, 44_100]),
    st.floats(-30, 10),
    st.booleans(),
)
def test_any_array_gives_finite_values_or_a_reason(
    shape, log_size, sample_rate, log_gain, is_sweep
):
    indices = np.arange(size := int(10**log_size))
    rng = np.random.default_rng(size)
    samples = (
        rng.standard_normal(size),
        np.ones(size),
        np.sin(indices / 3),
        indices / size,
        (rng.random(size) < 0.001) * 1.0,
        np.exp(-indices / 20),
        rng.standard_normal(size) * np.exp(-indices / 300),
    )[shape] * 10**log_gain
    sweep = np.cos(np.arange(size // 4 + 500) ** 2 / (size + 500)) if is_sweep else None
    row = measure(samples, sample_rate, sweep=sweep)
    assert all(map(math.isfinite, row.parameters.values()))
    assert row.message or None not in (row.c50_db, row.t60_s, row.sti)
