"""The 309 features of NIRA (P. Peso Parada et al., REVERB workshop 2014, section 2).

The paper only names the features. Frames, the pitch tracker, the noise estimate and the
speech detector are this project's choices; docs/papers.md lists them.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roomear.audio import SAMPLE_RATE, FloatArray, open_array, resample
from roomear.dsp.cepstra import append_deltas, build_dct_matrix
from roomear.dsp.lpc import compute_line_spectral_frequencies, compute_lpc_filters
from roomear.dsp.spectral import build_mel_matrix, frame_signal, get_hann_window
from roomear.errors import RoomearError

FRAME_LENGTH = 512
HOP_LENGTH = 256
N_FFT = 2 * FRAME_LENGTH  # so that autocorrelations do not wrap around
MIN_SAMPLE_COUNT = FRAME_LENGTH + 2 * HOP_LENGTH
LPC_ORDER = 10
CEPSTRUM_COUNT = 12
MEL_BAND_COUNT = 26
LONG_TERM_BAND_COUNT = 16
PITCH_LAGS = range(SAMPLE_RATE // 400, SAMPLE_RATE // 60)
ACTIVE_DB = -40  # relative to the loudest frame
NOISE_QUANTILE = 0.1
# ANSI S3.5's importance of the octaves from 250 Hz to 8 kHz.
OCTAVE_IMPORTANCE = np.array([0.0617, 0.1671, 0.2373, 0.2648, 0.2142, 0.0549], np.float32)
FREQUENCIES_HZ = np.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE)
SPEECH_BINS = FREQUENCIES_HZ >= 100

_FEATURES_WITH_RATES = (
    "pitch_period",
    "isnr",
    "zero_crossing_rate",
    "envelope_variance",
    "envelope_range",
    "speech_variance",
    "pld_centroid",
    "pld_flatness",
    *(f"lsf{k}" for k in range(1, LPC_ORDER + 1)),
)
_CEPSTRAL_FEATURES = tuple(
    f"mfcc{k}{kind}" for kind in ("", "_delta", "_delta2") for k in range(1, CEPSTRUM_COUNT + 1)
)
FRAME_FEATURES = (
    *_FEATURES_WITH_RATES,
    *(f"{name}_rate" for name in _FEATURES_WITH_RATES),
    "pld_dynamics",
    *_CEPSTRAL_FEATURES,
)
NIRA_FEATURE_NAMES = (
    *(
        f"{name}_{moment}"
        for moment in ("mean", "variance", "skewness", "kurtosis")
        for name in FRAME_FEATURES
    ),
    *(f"ltass_deviation{k}" for k in range(1, LONG_TERM_BAND_COUNT + 1)),
    "hilbert_slope",
)


def compute_ltass_db(hz: ArrayLike) -> NDArray[np.float64]:
    """Return ITU-T P.50's long-term average speech spectrum at `hz`, from 100 Hz to 8 kHz."""
    return np.asarray(np.polyval([16.7124, -157.745, 465.439, -376.44], np.log10(np.asarray(hz))))


def _convert_to_db(power: np.ndarray) -> FloatArray:
    return np.asarray(10 * np.log10(power + 1e-12), np.float32)


def _compute_analytic_signal(samples: FloatArray) -> NDArray[np.complex64]:
    size = -(-len(samples) // 8192) * 8192
    return np.asarray(
        2 * np.fft.ifft(np.fft.rfft(samples, size, norm="forward"), size)[: len(samples)] * size,
        np.complex64,
    )


def _compute_importance_weighted_snr(power: FloatArray) -> FloatArray:
    """Return each frame's SNR in dB. An octave's noise is a low quantile of its power."""
    octaves = np.add.reduceat(
        power, np.searchsorted(FREQUENCIES_HZ, 250 * 2 ** (np.arange(6) - 0.5)), axis=1
    )
    return np.asarray(
        (_convert_to_db(octaves) - _convert_to_db(np.quantile(octaves, NOISE_QUANTILE, axis=0)))
        @ OCTAVE_IMPORTANCE
    )


def _compute_pld_measures(power: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the centroid in Hz, flatness and dynamics of each frame's deviation from the LTASS."""
    deviation_db = _convert_to_db(power[:, SPEECH_BINS]) - compute_ltass_db(
        FREQUENCIES_HZ[SPEECH_BINS]
    ).astype(np.float32)
    deviation = np.exp(deviation_db * np.float32(np.log(10) / 10))
    centroid = deviation @ FREQUENCIES_HZ[SPEECH_BINS].astype(np.float32) / deviation.sum(1)
    flatness = 10 ** (deviation_db.mean(1) / 10) / deviation.mean(1)
    return (
        centroid,
        flatness,
        np.square(np.diff(deviation_db, axis=0, prepend=deviation_db[:1])).mean(1),
    )


def _compute_frame_features(
    samples: FloatArray, envelope: FloatArray, power: FloatArray
) -> np.ndarray:
    """Return FRAME_FEATURES, shape (frames, 73)."""
    frames = frame_signal(samples, FRAME_LENGTH, HOP_LENGTH)
    envelopes = frame_signal(envelope, FRAME_LENGTH, HOP_LENGTH)
    autocorrelation = np.fft.irfft(power.astype(np.complex64))
    lags = autocorrelation[:, PITCH_LAGS.start : PITCH_LAGS.stop].argmax(1) + PITCH_LAGS.start
    centroid, flatness, dynamics = _compute_pld_measures(power)
    lpc_filters = compute_lpc_filters(autocorrelation[:, : LPC_ORDER + 1].astype(float))
    features = np.column_stack([
        lags / SAMPLE_RATE,
        _compute_importance_weighted_snr(power),
        np.count_nonzero(np.diff(np.signbit(frames)), axis=1) / (FRAME_LENGTH - 1),
        _convert_to_db(envelopes.var(1)),
        _convert_to_db(envelopes.max(1) ** 2) - _convert_to_db(envelopes.min(1) ** 2),
        _convert_to_db(frames.var(1)),
        centroid,
        flatness,
        compute_line_spectral_frequencies(lpc_filters),
    ])  # fmt: skip
    cepstra = (
        np.log(power @ build_mel_matrix(N_FFT, MEL_BAND_COUNT) + 1e-12)
        @ build_dct_matrix(MEL_BAND_COUNT, CEPSTRUM_COUNT + 1)[:, 1:]
    )
    return np.column_stack(
        [
            features,
            np.diff(features, axis=0, prepend=features[:1]),
            dynamics,
            append_deltas(cepstra),
        ]
    )


def _compute_moments(values: np.ndarray) -> np.ndarray:
    mean = values.mean(0)
    variance = values.var(0)
    z = (values - mean) / np.sqrt(variance + 1e-30)
    square = z * z
    return np.concatenate([mean, variance, (square * z).mean(0), (square * square).mean(0)])


def nira_features(audio: ArrayLike, sample_rate: float = SAMPLE_RATE) -> NDArray[np.float64]:
    """Compute NIRA's features of one channel. They do not depend on gain or a DC offset.

    Args:
        audio: Samples, shape (samples,).
        sample_rate: The rate in Hz.

    Returns:
        The features in the order of `NIRA_FEATURE_NAMES`, shape (309,).

    Raises:
        RoomearError: If `audio` is invalid or shorter than three frames.
    """
    samples = resample(open_array(audio, sample_rate).read()[0], sample_rate)
    if len(samples) < MIN_SAMPLE_COUNT:
        raise RoomearError(
            f"NIRA's features need {MIN_SAMPLE_COUNT / SAMPLE_RATE} s of audio, "
            f"not {len(samples) / SAMPLE_RATE} s"
        )
    samples = (samples - samples.mean()) / (samples.std() + np.float32(1e-20))
    spectrum = np.fft.rfft(
        frame_signal(samples, FRAME_LENGTH, HOP_LENGTH) * get_hann_window(FRAME_LENGTH),
        N_FFT,
        norm="forward",
    )
    power = np.square(np.abs(spectrum)) * N_FFT
    analytic = _compute_analytic_signal(samples)
    level = power.sum(1)
    active = level >= level.max() * 10 ** (ACTIVE_DB / 10)
    deviation = _convert_to_db(power[active].mean(0)[SPEECH_BINS]) - compute_ltass_db(
        FREQUENCIES_HZ[SPEECH_BINS]
    )
    long_term = [
        band.mean() for band in np.array_split(deviation - deviation.mean(), LONG_TERM_BAND_COUNT)
    ]
    phase = np.cumsum(np.angle(analytic[1:] * analytic[:-1].conj()), dtype=float)
    times = (np.arange(len(phase)) - (len(phase) - 1) / 2) / SAMPLE_RATE
    slope_hz = np.sum(times * phase) / np.sum(times * times) / (2 * np.pi)
    return np.concatenate(
        [
            _compute_moments(_compute_frame_features(samples, np.abs(analytic), power)[active]),
            long_term,
            [slope_hz],
        ]
    )
