"""Cutting an impulse response out of a recording that holds other sounds too."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from roomear.acoustics.detection import (
    BLOCK_S,
    DIRECT_CREST_FACTOR,
    HISTORY_BLOCKS,
    MAX_ECHO_DELAY_BLOCKS,
    SUSTAINED_RISE,
    Envelope,
    Event,
    Signal,
    find_late_swell,
    remove_baseline,
)
from roomear.acoustics.parameters import DIRECT_S, EARLY_S, ONSET_RATIO, RIR, find_onset
from roomear.audio import AudioError

LEAD_S = 0.02  # kept ahead of the onset, and faded in
MAX_RESPONSE_S = 60
MAX_RISE_S = 0.003  # of a direct sound, from the onset to half the peak amplitude
MAX_WEAK_LEAD_S = 0.045  # by which a weak direct sound may precede a strong reflection
MIN_NOISE_LEAD_S = 0.02
SILENT_GAP_RATIO = 3e-3  # an RMS amplitude this far below the peak is a gap between two sounds
MAX_LEAD_NOISE = 0.08  # RMS amplitude, relative to the peak
MIN_EXCITATION_DELAY_BLOCKS = 20  # an earlier arrival is always a reflection
MAX_OVERLAP = 3e-3  # the energy ratio to which a decay must have fallen when another sound starts
MAX_EARLIER_OVERLAP = 3e-2  # the same for an earlier decay, which goes on falling
MAX_COPY_DELAY_S = 1.5  # a later repetition shows as a rise in level
MIN_COPY_CORRELATION = 0.5
MIN_TEMPLATE_DENSITY = 50  # the effective number of samples; sparse reflections match by chance


@dataclass(frozen=True)
class IsolatedResponse:
    """An impulse response without the sounds around it.

    Attributes:
        samples: From just before the onset to the end of the decay, shape (samples,).
        start: The index of `samples[0]` in the recording.
        notes: What was removed.
    """

    samples: Signal
    start: int
    notes: tuple[str, ...]


def _compute_rms(samples: Signal) -> float:
    return float(np.sqrt(np.sum(samples**2) / max(1, len(samples))))


def _is_disturbance(lead: Signal, arrival_peak: float, quiet_rms: float, window: int) -> bool:
    """Return whether the samples between an onset and the first strong arrival are not the room's.

    Args:
        lead: Those samples, at least `window`.
        arrival_peak: The amplitude of the strong arrival.
        quiet_rms: Below this, a `window` is a gap between two sounds.
        window: The samples in `MAX_RISE_S`.
    """
    if np.convolve(lead**2, np.ones(window) / window, "valid").min() < quiet_rms**2:
        return True
    lower, higher = sorted(_compute_rms(half) for half in np.array_split(lead, 2))
    duration_s = len(lead) / window * MAX_RISE_S
    is_stationary = higher < 1.5 * lower and np.abs(lead).max() < 5 * higher
    is_abrupt = arrival_peak > DIRECT_CREST_FACTOR * _compute_rms(lead[-5 * window :])
    return (is_stationary and duration_s > MIN_NOISE_LEAD_S) or (
        is_abrupt and duration_s > MAX_WEAK_LEAD_S
    )


def _find_direct_sound(envelope: Envelope, response: Event) -> int:
    """Return the ISO 3382-1 onset of `response`, unless noise or a click has triggered it."""
    samples = envelope.samples
    origin = max(0, response.start - 1) * envelope.block_size
    magnitude = np.abs(samples[origin : response.end * envelope.block_size])
    peak = magnitude.max()
    rise = round(MAX_RISE_S * envelope.sample_rate)
    onset = origin + find_onset(magnitude)
    arrival = max(0, origin + int(np.argmax(magnitude >= peak / 2)) - rise)
    recent_rms = _compute_rms(samples[max(0, arrival - 5 * rise) : arrival])
    # Noise is as loud some way before the onset, unlike the pre-ringing of a band limit.
    earlier_rms = _compute_rms(samples[max(0, onset - 10 * rise) : max(0, onset - 5 * rise)])
    is_noisy = earlier_rms > max(ONSET_RATIO * peak / 5, recent_rms / 2)
    quiet_rms = max(SILENT_GAP_RATIO * peak, 1.5 * envelope.floor**0.5)
    arrival_peak = np.abs(samples[arrival : arrival + 2 * rise]).max()
    lead = samples[onset:arrival]
    if not (
        is_noisy or (len(lead) >= rise and _is_disturbance(lead, arrival_peak, quiet_rms, rise))
    ):
        return onset
    noise_rms = _compute_rms(samples[arrival - rise : arrival])
    if min(noise_rms, recent_rms) > MAX_LEAD_NOISE * peak:
        raise AudioError("the noise ahead of the direct sound is too loud to find the onset")
    threshold = np.clip(DIRECT_CREST_FACTOR * noise_rms, ONSET_RATIO * peak, peak / 2)
    return arrival + int(np.argmax(np.abs(samples[arrival : arrival + rise + 1]) >= threshold))


def _find_copy(samples: Signal, sample_rate: float) -> int | None:
    """Return the delay of a repetition of the early reflections, as from a second sweep."""
    start, end = round(DIRECT_S * sample_rate), round(EARLY_S * sample_rate)
    whitened = np.diff(samples[: round(MAX_COPY_DELAY_S * sample_rate)])
    template, later = whitened[start:end], whitened[start + end :]
    energy = np.sum(template**2)
    if len(later) < end or energy**2 <= MIN_TEMPLATE_DENSITY * np.sum(template**4):
        return None
    cumulative = np.r_[0, np.cumsum(later**2)]
    local = cumulative[len(template) :] - cumulative[: -len(template)] + 1e-6 * energy
    correlation = np.abs(signal.fftconvolve(later, template[::-1], "valid")) / np.sqrt(
        energy * local
    )
    # A resonance correlates at every delay, and a copy at one.
    is_copy = correlation > max(MIN_COPY_CORRELATION, 6 * _compute_rms(correlation))
    return end + int(is_copy.argmax()) if is_copy.any() else None


def _find_next_sound(envelope: Envelope, response: Event, onset: int) -> int | None:
    """Return the first block after `response` that belongs to another sound."""
    first = onset // envelope.block_size
    blocks = []
    for event in envelope.events:
        is_excitation = event.is_steady or (
            event.is_sustained and not envelope.has_slow_attack(event)
        )
        min_delay = MIN_EXCITATION_DELAY_BLOCKS if is_excitation else MAX_ECHO_DELAY_BLOCKS
        if event.start >= max(response.end, first + min_delay):
            blocks.append(event.start)
            break
    if (swell := find_late_swell(envelope.levels[response.peak :])) is not None:
        blocks.append(response.peak + swell)
    end = min(blocks, default=len(envelope.levels)) * envelope.block_size
    if delay := _find_copy(envelope.samples[onset:end], envelope.sample_rate):
        blocks.append((onset + delay) // envelope.block_size)
    return min(blocks, default=None)


def _check_overlap(envelope: Envelope, block: int, max_level: float) -> None:
    """Raise if the level just before `block` is above both `max_level` and the noise floor."""
    level = envelope.levels[max(0, block - 1 - HISTORY_BLOCKS) : max(1, block - 1)].mean()
    if level > max(max_level, SUSTAINED_RISE * envelope.floor):
        raise AudioError(
            f"a second impulse or sweep starts {block * BLOCK_S:.2f} s after the first sound, "
            "before the room is quiet again"
        )


def isolate_response(
    recording: RIR, sample_rate: float, *, may_be_speech: bool = True
) -> IsolatedResponse:
    """Remove a DC offset, sounds ahead of the direct sound, and sounds after the decay.

    Args:
        recording: One channel, shape (samples,).
        sample_rate: In Hz.
        may_be_speech: False for a deconvolved sweep, whose narrow band could pass for a vowel.

    Returns:
        The response, at the recording's gain.

    Raises:
        AudioError: The recording holds no impulse response, or another sound overlaps it.
    """
    if not recording.any():
        raise AudioError("it is silent")
    offset = int(np.argmax(recording != 0))
    original = np.trim_zeros(recording).astype(float)
    samples = remove_baseline(original)
    has_offset = np.abs(original - samples).max() > 1e-3 * np.abs(samples).max()
    notes = ["a DC offset was removed"] if has_offset else []
    envelope = Envelope(samples, sample_rate)
    response = envelope.find_response()
    if may_be_speech:
        envelope.check_not_speech(response)
    onset = _find_direct_sound(envelope, response)
    index = envelope.events.index(response)
    if index and (previous := envelope.events[index - 1]).is_sustained and not previous.is_steady:
        _check_overlap(envelope, response.start, MAX_EARLIER_OVERLAP * response.tail_level)
    end = onset + round(MAX_RESPONSE_S * sample_rate)
    if (block := _find_next_sound(envelope, response, onset)) is not None:
        _check_overlap(envelope, block, MAX_OVERLAP * response.tail_level)
        end = min(end, max(onset + 1, (block - 2) * envelope.block_size))
        notes.append(
            f"a second sound, {(end - onset) / sample_rate:.2f} s after the onset, was cut off"
        )
    threshold = ONSET_RATIO * np.abs(samples[onset:end]).max()
    if np.abs(samples[:onset]).max(initial=0) >= threshold:
        notes.append("noise or a click ahead of the direct sound was skipped")
    lead_length = min(onset, round(LEAD_S * sample_rate))
    isolated = samples[onset - lead_length : end].copy()
    lead = isolated[:lead_length]
    fade = np.sin(np.linspace(0, np.pi / 2, round(LEAD_S * sample_rate))) ** 2
    lead *= fade[len(fade) - lead_length :] * (np.abs(lead).max(initial=0) < threshold)
    return IsolatedResponse(isolated, offset + onset - lead_length, tuple(notes))
