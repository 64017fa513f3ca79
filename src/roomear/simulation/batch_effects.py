"""Random signal processing on batches of 16 kHz audio, shape (batch, samples), on any device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from roomear.audio import SAMPLE_RATE
from roomear.networks.spectral import compute_istft, compute_power, compute_stft

ENVELOPE_HOP = 64  # samples per value of a gain curve


def sample_uniform(batch: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Return one uniform draw for each row of `batch`, shape (rows, 1), on its device."""
    return low + (high - low) * torch.rand(len(batch), 1, device=batch.device)


def _sample_log_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    return sample_uniform(batch, math.log(low), math.log(high)).exp()


def convert_db_to_amplitude(level_db: Tensor) -> Tensor:
    """Convert levels in dB to amplitude factors."""
    return torch.exp(level_db * (math.log(10) / 20))


def _compute_envelope_db(audio: Tensor, release_s: Tensor) -> Tensor:
    """Return the level per ENVELOPE_HOP in dB below its peak, with instant attack."""
    level = audio.reshape(len(audio), -1, ENVELOPE_HOP).square().mean(2).add(1e-20).log()
    times_s = torch.arange(level.shape[1], device=audio.device) * (ENVELOPE_HOP / SAMPLE_RATE)
    ramp = 2 * times_s / release_s
    level = (level + ramp).cummax(1).values - ramp
    return (level - level.amax(1, keepdim=True)) * (10 / math.log(10))


def _apply_gain_curve(audio: Tensor, gain_db: Tensor) -> Tensor:
    gain = convert_db_to_amplitude(gain_db)[:, None]
    return audio * F.interpolate(gain, audio.shape[1], mode="linear")[:, 0]


def suppress_noise(audio: Tensor, speech: Tensor, n_fft: int) -> Tensor:
    """Apply spectral subtraction or, like a neural denoiser, a smoothed ideal mask for `speech`."""
    spectrum = compute_stft(audio, n_fft, n_fft // 4)
    speech_power = compute_power(compute_stft(speech, n_fft, n_fft // 4))
    powers = torch.stack([compute_power(spectrum), speech_power], 1) + 1e-20
    narrow, wide = (
        F.avg_pool2d(powers, size, 1, size // 2, count_include_pad=False) for size in (3, 7)
    )
    smoothing = sample_uniform(audio, -1, 1).relu()[..., None, None]
    power, speech_power = torch.lerp(narrow, wide, smoothing).unbind(1)
    noise_floor = power[:, ::2].sort(1).values[:, power.shape[1] * 3 // 40, None]
    # A denoiser that assumes a fixed noise level treats weak reverberation as noise.
    fixed_level = convert_db_to_amplitude(sample_uniform(audio, -60, -15))[..., None] ** 2
    fixed_floor = fixed_level * power.mean((1, 2), keepdim=True) * 10
    kind = sample_uniform(audio)[..., None]
    noise_floor = torch.where(kind < 0.2, fixed_floor, noise_floor)
    subtraction = 1 - _sample_log_uniform(audio, 1, 8)[..., None] * noise_floor / power
    ideal_mask = (speech_power / power).clamp(max=1) ** sample_uniform(audio, 0.5, 2)[..., None]
    min_gain = convert_db_to_amplitude(sample_uniform(audio, -40, -6))[..., None]
    gain = torch.where(kind < 0.68, subtraction, ideal_mask)
    return compute_istft(spectrum * torch.maximum(gain, min_gain))


def apply_gate(audio: Tensor) -> Tensor:
    """Apply a downward expander, from a gentle ratio to a hard gate."""
    level_db = _compute_envelope_db(audio, _sample_log_uniform(audio, 0.008, 0.2))
    deficit_db = (level_db - sample_uniform(audio, -42, -10)).clamp(max=0)
    gain_db = deficit_db * _sample_log_uniform(audio, 0.4, 50)
    return _apply_gain_curve(audio, torch.maximum(gain_db, sample_uniform(audio, -70, -12)))


def apply_compressor(audio: Tensor) -> Tensor:
    """Apply a compressor, or slow automatic gain control."""
    release_s = _sample_log_uniform(audio, 0.04, 3)
    ratio = torch.where(release_s > 0.4, 50, sample_uniform(audio, 2, 8))
    excess_db = (_compute_envelope_db(audio, release_s) - sample_uniform(audio, -28, -10)).relu()
    return _apply_gain_curve(audio, excess_db * (1 / ratio - 1))


def apply_clipping(audio: Tensor) -> Tensor:
    """Clip at 20 to 70% of the peak."""
    limit = audio.abs().amax(1, keepdim=True) * sample_uniform(audio, 0.2, 0.7)
    return audio.clamp(-limit, limit)


def apply_band_limit(audio: Tensor) -> Tensor:
    """Apply a telephone band, a lower sample rate, or the edge that a resampler leaves."""
    n_fft = audio.shape[1] + 2048
    kind = sample_uniform(audio)
    cutoff_hz = torch.where(kind < 0.55, sample_uniform(audio, 5000, 7200), 7750)
    cutoff_hz = torch.where(kind < 0.42, 3900, cutoff_hz)
    bin_hz = torch.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE, device=audio.device) + 1
    gain = torch.sigmoid((cutoff_hz - bin_hz) / sample_uniform(audio, 10, 40))
    high_pass = 1 + (sample_uniform(audio, 150, 320) / bin_hz) ** 8
    gain = gain * torch.where(kind < 0.27, (high_pass * (1 + (bin_hz / 3400) ** 8)).rsqrt(), 1)
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(audio, n_fft) * gain)
    return filtered[:, : audio.shape[1]]


def sample_mute_gain(audio: Tensor) -> Tensor:
    """Return gains that nearly mute up to 30% of each clip, mostly at its ends, as padding does."""
    position = torch.linspace(0, 0.9999, audio.shape[1], device=audio.device)
    width = sample_uniform(audio, 0.03, 0.3)
    edge_start = -width * sample_uniform(audio, -0.5, 1.5).clamp(0, 1)
    start = torch.where(sample_uniform(audio) < 0.75, edge_start, sample_uniform(audio))
    is_muted = torch.remainder(position - start, 1) < width
    return torch.where(is_muted, convert_db_to_amplitude(sample_uniform(audio, -100, -30)), 1)


def add_dither(audio: Tensor) -> Tensor:
    """Add white noise 120 to 74 dB below the peak."""
    level = audio.abs().amax(1, keepdim=True) * _sample_log_uniform(audio, 1e-6, 2e-4)
    return audio + level * (12**0.5 * torch.rand_like(audio) - 3**0.5)
