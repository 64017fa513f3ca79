"""Mixing an utterance, a room and a noise: the rendering that corpora and experiments share."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import signal

from roomear.acoustics.parameters import compute_full_band_c50_db, find_onset
from roomear.audio import FloatArray
from roomear.dsp.levels import scale_to_snr
from roomear.simulation import noises
from roomear.simulation.labels import LABEL_NAMES, compute_rir_labels
from roomear.simulation.rooms import sample_rir
from roomear.simulation.sampling import choose_item, sample_loop
from roomear.simulation.sources import MeasuredRIR

type NoiseKind = Literal["none", "white", "recorded", "shaped", "babble"]

FAN_NOISE_LENGTH = 1 << 16


class LabeledRIR(NamedTuple):
    """An impulse response `h` at 16 kHz, with its file, its room and its true parameters."""

    file: str
    room: str
    h: FloatArray
    truth: dict[str, float]

    @property
    def c50_db(self) -> float:
        """The true C50."""
        return self.truth["c50_db"]


def label_rir(file: str, room: str, rir: FloatArray) -> LabeledRIR:
    """Compute the training labels and the full-band C50 of a noise-free response at 16 kHz."""
    labels = dict(zip(LABEL_NAMES, compute_rir_labels(rir).tolist(), strict=True))
    labels["c50_full_db"] = compute_full_band_c50_db(rir)
    del labels["snr_db"]
    return LabeledRIR(file, room, rir, {name: round(value, 3) for name, value in labels.items()})


def label_rirs(
    responses: Sequence[MeasuredRIR], synthetic_count: int, seed: Sequence[int]
) -> list[LabeledRIR]:
    """Label `responses` or, if there are none, `synthetic_count` responses drawn with `seed`."""
    if responses:
        return [label_rir(*response) for response in responses]
    rng = np.random.default_rng(seed)
    names = (f"synthetic-{index}" for index in range(synthetic_count))
    return [label_rir(name, name, sample_rir(rng)) for name in names]


def generate_noise(
    rng: Generator,
    kind: NoiseKind,
    length: int,
    recordings: Sequence[FloatArray],
    speech: Sequence[FloatArray] = (),
) -> FloatArray:
    """Generate one of the papers' kinds of noise at 16 kHz.

    Args:
        rng: The source of randomness.
        kind: "none" gives white noise, which an infinite SNR silences.
        length: In samples.
        recordings: For "recorded" and "shaped"; without them, synthetic fan noise is used.
        speech: The utterances for "babble".

    Returns:
        Noise at an arbitrary level, shape (length,).
    """
    if kind == "babble":
        return noises.generate_babble(rng, length, speech)
    if kind in ("white", "none"):
        return noises.generate_white_noise(rng, length)
    recording = choose_item(rng, recordings or [noises.generate_fan_noise(rng, FAN_NOISE_LENGTH)])
    if kind == "shaped":
        noise = noises.generate_shaped_noise(rng, length, recording)
    else:
        noise = sample_loop(rng, recording, length)
    # An excerpt of digital silence cannot be scaled to any SNR.
    return noise if noise.any() else np.resize(recording[np.abs(recording).argmax() :], length)


def mix_scene(dry: FloatArray, rir: FloatArray, noise: FloatArray, snr_db: float) -> FloatArray:
    """Return `dry` convolved with `rir`, plus `noise` at `snr_db`, on the time axis of `dry`."""
    onset = find_onset(rir)
    wet = signal.fftconvolve(dry, rir)[onset : onset + len(dry)]
    return np.asarray(wet + scale_to_snr(noise, wet, snr_db), np.float32)
