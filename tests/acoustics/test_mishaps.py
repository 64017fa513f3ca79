"""Each measurement mishap gives the undisturbed parameters, or null with the cause."""

from functools import cache

import numpy as np
import pytest
import soxr
from helpers import RATE, load_example
from scipy import signal

from roomear import measure
from roomear.acoustics.detection import is_impulse_response
from roomear.acoustics.measurement import load_sweep, measure_channel
from roomear.acoustics.sweep import SweepConfig, generate_sweep

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def generate_noise(duration_s, rms, seed=1):
    return np.random.default_rng(seed).normal(0, rms, round(duration_s * RATE))


def generate_silence(duration_s):
    return np.zeros(round(duration_s * RATE))


def generate_room(t60_s=0.4, tail_rms=0.05, seed=0):
    rir = generate_noise(1, tail_rms, seed) * 10 ** (-3 * np.arange(RATE) / RATE / t60_s)
    rir[0] = 1
    return rir


def create_sweep(**options):
    options = {"duration_s": 1, "tail_s": 0, "sample_rate": RATE} | options
    return np.trim_zeros(generate_sweep(SweepConfig(**options)))


def add_delayed(first, second, delay_s):
    second = np.r_[generate_silence(delay_s), second]
    length = max(len(first), len(second))
    return np.pad(first, (0, length - len(first))) + np.pad(second, (0, length - len(second)))


def record(excitation):
    recording = np.r_[generate_silence(0.1), signal.fftconvolve(excitation, ROOM)]
    return recording / np.abs(recording).max() + generate_noise(len(recording) / RATE, 1e-4)


ROOM = generate_room()
SWEEP = create_sweep()
BEEP = np.sin(np.arange(800.0)) / 2


@cache
def measure_reference():
    return measure(ROOM, RATE)


def assert_undisturbed(row):
    expected = measure_reference()
    assert (row.c50_db, row.drr_db) == pytest.approx((expected.c50_db, expected.drr_db), abs=0.3)
    assert row.t60_s == pytest.approx(expected.t60_s, rel=0.05)
    assert row.sti == pytest.approx(expected.sti, abs=0.01)


DISTURBED_RESPONSES = {
    "click ahead": (np.r_[0.15, generate_silence(0.1), ROOM], "ahead"),
    "click just ahead": (np.r_[0.2, generate_silence(0.012), ROOM], "ahead"),
    "loud click ahead": (np.r_[2, generate_silence(0.2), ROOM], "ahead"),
    "noise burst ahead": (np.r_[generate_noise(0.2, 0.15), generate_silence(0.1), ROOM], "ahead"),
    "noise up to the onset": (np.r_[generate_noise(0.3, 0.05), ROOM], "ahead"),
    "weak impulse ahead": (add_delayed(0.3 * generate_room(seed=2), ROOM, 0.6), "ahead"),
    "offset": (np.r_[generate_silence(0.01), ROOM] + 0.02, "DC offset"),
    "large offset, padded": (np.pad(np.r_[generate_silence(0.1), ROOM] - 0.3, 500), "DC offset"),
    "drift": (ROOM + np.linspace(0.03, -0.02, RATE), "DC offset"),
    "second impulse": (add_delayed(ROOM, 0.3 * ROOM, 2), "second sound"),
    "equal second impulse": (add_delayed(ROOM, generate_room(seed=2), 0.4), "second sound"),
    "late click": (add_delayed(ROOM, [1.5], 0.7), "second sound"),
    "late noise": (add_delayed(ROOM, generate_noise(0.4, 0.03) * np.hanning(6400), 0.6), "second"),
}


@pytest.mark.parametrize("name", DISTURBED_RESPONSES)
def test_disturbance_is_removed_and_named(name):
    samples, note = DISTURBED_RESPONSES[name]
    row = measure(samples, RATE)
    assert_undisturbed(row)
    assert note in row.message
    assert is_impulse_response(samples, RATE)


@pytest.mark.parametrize(("gain", "delay_s"), [(1, 0.15), (0.2, 0.12)])
def test_overlapping_second_impulse_is_an_error(gain, delay_s):
    row = measure(add_delayed(ROOM, gain * ROOM, delay_s), RATE)
    assert (row.status, row.c50_db) == ("error", None)


def test_late_swell_in_one_band_does_not_lengthen_its_decay():
    swell = 2e-3 * np.sin(np.arange(RATE) * np.pi / 2) * np.hanning(RATE)
    noisy = add_delayed(ROOM, swell, 0.8) + generate_noise(1.8, 3e-4)
    expected_s = measure_reference().iso_t30_4000_s
    assert measure(noisy, RATE).iso_t30_4000_s == pytest.approx(expected_s, rel=0.1)


UNUSUAL_ROOMS = {
    "echo": add_delayed(ROOM, [0.4], 0.15),
    "reflection stronger than the direct sound": add_delayed(0.3 * ROOM, [1], 0.02),
    "gap before the reverberation": np.r_[1, generate_silence(0.07), ROOM[1:]],
    "direct sound and one echo": add_delayed([1], [0.3], 0.1),
    "slow attack": ROOM[1:] * np.minimum(1, np.arange(RATE - 1) / 1600),
}


@pytest.mark.parametrize("name", UNUSUAL_ROOMS)
def test_unusual_room_keeps_the_iso_onset_and_all_its_energy(name):
    rir = UNUSUAL_ROOMS[name]
    energy = rir[np.argmax(np.abs(rir) >= np.abs(rir).max() / 10) :] ** 2
    expected_db = 10 * np.log10(energy[:800].sum() / energy[800:].sum())
    assert measure(rir, RATE).iso_c50_db == pytest.approx(expected_db, abs=0.05)


OTHER_SOUNDS = {
    "white noise": generate_noise(2, 0.1),
    "faded noise": generate_noise(0.5, 0.1) * signal.windows.tukey(RATE // 2, 0.2),
    "noise burst": np.pad(generate_noise(0.2, 0.1), 8000) + generate_noise(1.2, 1e-4),
    **{
        f"rumble {k}": signal.lfilter([1], [1, -0.995], generate_noise(0.5, 1, k)) for k in range(4)
    },
    "tone": np.sin(np.arange(RATE) / 5),
    "sweep": record(SWEEP),
    **{name: load_example(name) for name in ("hall", "office", "voice")},
}


@pytest.mark.parametrize("name", OTHER_SOUNDS)
def test_other_sound_is_no_impulse_response(name):
    row = measure(OTHER_SOUNDS[name], RATE)
    assert (row.status, row.parameters) == ("error", {})
    assert "no impulse response" in row.message
    assert not is_impulse_response(OTHER_SOUNDS[name], RATE)


REPEATED = np.tile(np.r_[SWEEP, generate_silence(0.7)], 3)
SWEEP_SETUPS = {  # what was played, and the reference
    "plain": (SWEEP, SWEEP),
    "played twice": (np.r_[SWEEP, generate_silence(0.5), 0.5 * SWEEP], SWEEP),
    "repeated reference": (REPEATED, REPEATED),
    "repeated without a pause": (np.tile(SWEEP, 2), np.tile(SWEEP, 2)),
    "repeated reference, played once": (SWEEP, REPEATED),
    "right channel": (SWEEP, np.c_[0 * SWEEP, SWEEP]),
    "timing beep": (np.r_[BEEP, generate_silence(1), SWEEP],) * 2,
}


@pytest.mark.parametrize("name", SWEEP_SETUPS)
def test_deconvolution_recovers_the_room(name):
    played, reference = SWEEP_SETUPS[name]
    assert_undisturbed(measure(record(played), RATE, sweep=reference))


def test_sweep_from_a_player_with_another_clock_and_sample_rate_is_accepted():
    sweep = create_sweep(sample_rate=48_000, duration_s=2)
    recording = record(soxr.resample(sweep, 48_000, RATE * (1 + 1e-4)))
    assert_undisturbed(measure_channel(recording, RATE, sweep=load_sweep(sweep, 48_000)))


WRONG_SWEEPS = {
    "start frequency": create_sweep(low_hz=60),
    "end frequency": create_sweep(high_hz=6000),
    "duration": create_sweep(duration_s=1.1),
    "linear": signal.chirp(np.arange(RATE) / RATE, 40, 1, 7900),
    "inverse filter": SWEEP[::-1] * np.geomspace(1, 40 / 7920, len(SWEEP)),
}


@pytest.mark.parametrize("name", WRONG_SWEEPS)
def test_wrong_sweep_is_an_error(name):
    row = measure(record(SWEEP), RATE, sweep=WRONG_SWEEPS[name])
    assert row.status == "error"
    assert "the file that was played" in row.message


def test_partial_sweep_gives_only_the_bands_that_it_covers(tmp_path):
    sweep = create_sweep(low_hz=20, high_hz=380)
    row = measure(record(sweep), RATE, sweep=sweep)
    assert row.iso_t20_250_s == pytest.approx(measure_reference().iso_t20_250_s, rel=0.05)
    assert (row.c50_db, row.t60_s, row.sti, row.iso_t20_s, row.iso_t20_500_s) == (None,) * 5
    assert "the sweep covers only" in row.message
    row.save_response(tmp_path / "response.wav")
    assert measure(tmp_path / "response.wav").sti is None


def test_recording_that_misses_the_start_of_the_sweep_lacks_the_low_bands():
    row = measure(record(SWEEP)[RATE // 2 :], RATE, sweep=SWEEP)
    assert (row.iso_t20_250_s, row.sti) == (None, None)
    assert row.t60_s == pytest.approx(measure_reference().t60_s, rel=0.05)


def test_recording_that_stops_with_the_sweep_is_an_error():
    assert "decay is missing" in measure(record(SWEEP)[: len(SWEEP)], RATE, sweep=SWEEP).message
