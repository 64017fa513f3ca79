"""Batched convolution of dry speech with impulse responses, on any device."""

import math

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor

from roomear.acoustics.parameters import DIRECT_S, EARLY_S
from roomear.audio import SAMPLE_RATE
from roomear.simulation.batch_effects import convert_db_to_amplitude, sample_uniform
from roomear.simulation.sampling import RIPPLE_CYCLES_PER_OCTAVE

LEAD_LENGTH = 16_384  # samples rendered ahead of a clip, so that it can start inside a decay
MOVING_ROWS = slice(0, None, 4)


def _sample_equalizer(audio: Tensor, n_fft: int) -> Tensor:
    """Return a smooth random magnitude response for each row of `audio`; 30% are flat."""
    grid = torch.linspace(-3, 6, 256, device=audio.device)  # octaves above 125 Hz
    curve = torch.randn(len(audio), 1, device=audio.device) * (grid.clamp(min=-2) - 3) / 3
    for cycles in RIPPLE_CYCLES_PER_OCTAVE:
        ripple = torch.cos(2 * math.pi * (cycles * grid + sample_uniform(audio)))
        curve = curve + 0.6 * torch.randn_like(curve[:, :1]) * ripple
    gain = convert_db_to_amplitude(curve * sample_uniform(audio, -1.5, 3.5).relu())
    bin_hz = torch.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE, device=audio.device)
    position = ((torch.log2((bin_hz + 1) / 125) + 3) / 9 * 255).clamp(0, 254.999)
    below, above = (gain.index_select(1, position.long() + offset) for offset in (0, 1))
    return torch.lerp(below, above, position.frac())


def reverberate(dry: Tensor, rirs: Tensor, onsets: Tensor) -> Tensor:
    """Convolve speech, with a random timbre, with the early and the late part of each response.

    A quarter of the speakers move: the phase of their reflections drifts against the direct
    path, at constant energy.

    Args:
        dry: Speech, (batch, LEAD_LENGTH + samples).
        rirs: Zero-padded impulse responses, (batch, taps).
        onsets: The index of each response's direct sound, (batch,).

    Returns:
        Early and late speech, (batch, 2, samples).
    """
    total_length, tap_count = dry.shape[1], rirs.shape[1]
    block_count = math.ceil((total_length - LEAD_LENGTH + tap_count) / 1024)
    n_fft = 1024 * next_fast_len(block_count, real=True)

    def synthesize(spectrum: Tensor) -> Tensor:
        audio: Tensor = torch.fft.irfft(spectrum, n_fft)
        return audio[..., LEAD_LENGTH:total_length]

    spectrum = torch.fft.rfft(dry, n_fft) * _sample_equalizer(dry, n_fft)
    lags = torch.arange(tap_count, device=dry.device) - onsets[:, None]
    early = rirs * (lags < round(EARLY_S * SAMPLE_RATE))
    paths = torch.fft.rfft(torch.stack([early, rirs - early], 1), n_fft) * spectrum[:, None]
    speech = synthesize(paths)
    direct = rirs[MOVING_ROWS] * (lags[MOVING_ROWS] < round(DIRECT_S * SAMPLE_RATE))
    reflections = paths[MOVING_ROWS]
    reflections[:, 0] -= torch.fft.rfft(direct, n_fft) * spectrum[MOVING_ROWS]
    knots = torch.randn(len(direct), 1, speech.shape[2] // 12_000 + 2, device=dry.device)
    knots = knots * sample_uniform(direct, 0, 1.2)[..., None]
    angle = F.interpolate(knots, speech.shape[2], mode="linear", align_corners=True)
    in_phase, quadrature = synthesize(reflections), synthesize(reflections * 1j)
    speech[MOVING_ROWS] += in_phase * (angle.cos() - 1) + quadrature * angle.sin()
    return speech
