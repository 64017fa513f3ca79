"""Recovering an impulse response from a recorded sweep."""

import numpy as np
from scipy import fft, signal, stats

from roomear.acoustics.bands import FrequencyRange, find_frequency_range
from roomear.acoustics.detection import Signal
from roomear.acoustics.parameters import RIR
from roomear.audio import AudioError

MIN_SWEEP_S = 0.01
SILENCE_RATIO = 1e-3  # of the peak amplitude
MIN_PAUSE_S = 0.1
MIN_REPETITION_CORRELATION = 0.25
BAND_EDGE_RATIO = 0.01  # where the sweep is this far under its pink or flat power, its band ends
PRE_ONSET_S = 0.25
MIN_TAIL_S = 0.1
ARRIVAL_BANDS_HZ = (400, 8000)
MIN_ARRIVAL_BAND_COUNT = 4
MIN_WINDOW_FRACTION = 0.01  # of a band's energy, that lies around the strongest arrival
MAX_ARRIVAL_SPREAD_S = 0.04
MAX_DISPERSION_S = 0.0015  # per octave; loudspeakers reach about 1 ms
MIN_SLOPE_TO_RESIDUAL = 6
MISMATCH = (
    "the sweep does not match the recording: its frequencies arrive at different times (give "
    "--sweep the file that was played, not another sweep or an inverse filter)"
)


def extract_single_sweep(channels: RIR, sample_rate: float) -> Signal:
    """Return one sweep from a file that may hold repetitions, timing beeps and silent channels.

    Args:
        channels: The file that was played, shape (channels, samples).
        sample_rate: In Hz.

    Returns:
        The longest sound of the loudest channel, or its first period, shape (samples,).

    Raises:
        AudioError: All channels are silent, or hold only a click.
    """
    if not channels.any():
        raise AudioError("it is silent")
    sweep = channels[np.square(channels, dtype=float).sum(1).argmax()].astype(float)
    audible = np.flatnonzero(np.abs(sweep) > SILENCE_RATIO * np.abs(sweep).max())
    pause = round(MIN_PAUSE_S * sample_rate)
    sounds = np.split(audible, np.flatnonzero(np.diff(audible) > pause) + 1)
    longest = max(sounds, key=len)
    sweep = sweep[longest[0] : longest[-1] + 1]
    if len(sweep) < MIN_SWEEP_S * sample_rate:
        raise AudioError(f"it lasts under {MIN_SWEEP_S} s, so it is no sweep")
    # Differencing whitens a pink sweep, so that only a repetition correlates at long lags.
    whitened = np.diff(sweep, prepend=0)
    correlation = np.abs(signal.correlate(whitened, whitened, method="fft")[len(sweep) - 1 :])
    if correlation[pause:].max(initial=0) > MIN_REPETITION_CORRELATION * correlation[0]:
        return np.asarray(sweep[: pause + int(correlation[pause:].argmax())])
    return np.asarray(sweep)


def _compute_band_edge(power: Signal) -> Signal:
    """Return, for each bin, the power below which a sweep's spectrum counts as outside its band."""
    bins = np.arange(1, len(power) + 1)
    return np.asarray(BAND_EDGE_RATIO * np.minimum(power.max(), (power * bins).max() / bins))


def _find_sweep_range(sweep: Signal, sample_rate: float) -> FrequencyRange:
    n_fft = fft.next_fast_len(len(sweep), real=True)
    power = np.abs(fft.rfft(sweep, n_fft)) ** 2
    is_covered = power >= 5 * _compute_band_edge(power)
    return find_frequency_range("the sweep", is_covered, fft.rfftfreq(n_fft, 1 / sample_rate))


def _measure_arrivals_s(rir: Signal, sample_rate: float, octaves: Signal) -> Signal:
    """Return the time of the first strong peak in half-octave bands at 2 ** `octaves` Hz."""
    n_fft = fft.next_fast_len(2 * len(rir))
    spectrum = fft.rfft(rir, n_fft)
    bin_octaves = np.log2(fft.rfftfreq(n_fft, 1 / sample_rate) + 1e-3)
    arrivals = []
    for octave in octaves:
        band = spectrum * np.exp(-0.5 * ((bin_octaves - octave) / 0.25) ** 2)
        envelope = np.abs(fft.ifft(band, n_fft)[: len(rir)])
        # A local maximum, unlike a threshold crossing, has no delay that varies by band.
        start = int(np.argmax(envelope >= envelope.max() / 3))
        arrivals.append(start + np.argmax(np.diff(envelope[start:], append=0) < 0))
    return np.array(arrivals) / sample_rate


def _compute_band_energies(rir: Signal, sample_rate: float, octaves: Signal) -> Signal:
    n_fft = fft.next_fast_len(len(rir), real=True)
    cumulative = np.cumsum(np.abs(fft.rfft(rir, n_fft)) ** 2) / n_fft
    edges_hz = 2 ** (octaves + np.array([[-0.25], [0.25]]))
    lower, upper = np.interp(edges_hz, fft.rfftfreq(n_fft, 1 / sample_rate), cumulative)
    return np.asarray(upper - lower)


def _is_dispersed(rir: Signal, peak: int, sample_rate: float, covered: FrequencyRange) -> bool:
    """Return whether the frequencies of a response arrive at different times.

    In a room, the direct sound of all frequencies arrives at once. Deconvolution with another
    sweep leaves a chirp instead.
    """
    high_hz = np.clip(covered.high_hz, 1, ARRIVAL_BANDS_HZ[1]) / 1.3
    low_hz = max(covered.low_hz * 1.3, min(ARRIVAL_BANDS_HZ[0], high_hz / 8))
    octaves = np.arange(np.log2(high_hz), np.log2(low_hz), -0.5)
    if len(octaves) < MIN_ARRIVAL_BAND_COUNT:
        return False
    lead = round(PRE_ONSET_S * sample_rate)
    window = rir[max(0, peak - 2 * lead) : peak + lead]
    inside, total = (_compute_band_energies(x, sample_rate, octaves) for x in (window, rir))
    noise_fraction = len(window) / len(rir)  # what a band that holds only noise would have
    if np.any(inside < min(MIN_WINDOW_FRACTION, noise_fraction / 4) * total):
        return True
    arrivals_s = _measure_arrivals_s(window, sample_rate, octaves)
    slope, intercept = stats.siegelslopes(arrivals_s, octaves)
    residual = np.median(np.abs(arrivals_s - slope * octaves - intercept))
    scale = max(1, ARRIVAL_BANDS_HZ[0] / low_hz)  # low bands resolve time less finely
    is_chirp = abs(slope) > max(MAX_DISPERSION_S * scale, MIN_SLOPE_TO_RESIDUAL * residual)
    return bool(is_chirp or residual > MAX_ARRIVAL_SPREAD_S)


def deconvolve(
    recording: RIR, sweep: Signal, sample_rate: float
) -> tuple[Signal, int, FrequencyRange]:
    """Divide the spectrum of a recording by that of its sweep, within the sweep's band.

    Args:
        recording: One channel that is not silent, shape (samples,).
        sweep: From `extract_single_sweep`, at the same sample rate.
        sample_rate: In Hz.

    Returns:
        The response, which harmonic distortion may precede; the index of its first sample on a time
        axis that all channels share; and the frequencies that it covers.

    Raises:
        AudioError: The sweep does not match the recording, or the recording ends too early.
    """
    n_fft = fft.next_fast_len(len(recording) + len(sweep), real=True)
    spectrum = fft.rfft(sweep, n_fft)
    power = np.abs(spectrum) ** 2
    inverse = spectrum.conj() * power / (power**2 + _compute_band_edge(power) ** 2)
    recorded = fft.rfft(recording - np.mean(recording, dtype=float), n_fft)
    # Index len(sweep) is the delay 0, and the whole sweep was recorded up to index len(recording).
    rir = np.roll(fft.irfft(recorded * inverse, n_fft), len(sweep))
    magnitude = np.abs(rir)
    peak = int(np.argmax(magnitude >= 0.8 * magnitude.max()))  # the first of equal repetitions
    lead = round(PRE_ONSET_S * sample_rate)
    missed = min(max(0, len(sweep) - peak), len(sweep) - 1)  # if the recording began too late
    covered = _find_sweep_range(sweep[missed:], sample_rate)
    if _is_dispersed(rir, peak, sample_rate, covered):
        raise AudioError(MISMATCH)
    if len(recording) - peak < MIN_TAIL_S * sample_rate:
        raise AudioError("the recording ends before the sweep does, so the decay is missing")
    start = max(0, peak - lead)
    return rir[start : len(recording)], start, covered
