"""Finding the impulse response among the sound events of a recording. It needs only NumPy."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from roomear.audio import AudioError

type Signal = NDArray[np.float64]

# Levels and their ratios are energies per block, unless stated otherwise.
BLOCK_S = 0.005
HISTORY_BLOCKS = 5
TAIL_BLOCKS = 10
ABRUPT_RISE = 30.0  # over the history's maximum: a new event
SUSTAINED_RISE = 4.0  # over the history: an event that brings its own reverberation
MIN_EVENT_LEVEL = 1e-7  # relative to the strongest block
MIN_RESPONSE_LEVEL = 1e-3  # the same, for a response beside a stronger click or noise burst
MIN_SWELL_DEPTH = 300.0  # of a decay, below which a weak rise counts as another sound
MIN_DYNAMIC_RANGE = 30.0  # of a response, over the noise floor
MAX_REFLECTION_GAP_BLOCKS = 9  # an arrival within this delay belongs to the event before it
MAX_PREDELAY_BLOCKS = 40  # the same, for reverberation without a direct sound
MAX_ECHO_DELAY_BLOCKS = 100  # a path difference of 170 m
MAX_ATTACK_BLOCKS = 4
DIRECT_CREST_FACTOR = 6.0  # peak over RMS amplitude; Gaussian noise stays below it
MAX_HALF_ENERGY_TIME = 0.43  # over the time to 99% of the energy: 0.15 for a decay, 0.5 for noise
MAX_SYLLABLES = 50  # that are tested for voicing
MIN_PERIODICITY = 0.3
PITCH_PERIODS_S = (0.0025, 0.015)
BASELINE_BLOCK_COUNT = 32
MIN_BASELINE_SMOOTHNESS = 3  # the local means over their differences; 0.7 for noise


@dataclass(frozen=True)
class Event:
    """A run of blocks that starts with a rise in level.

    Attributes:
        start: The index of its first block.
        end: The index after its last block.
        peak: The index of its strongest block.
        tail_level: The median energy 10 to 50 ms after `peak`.
        is_sustained: Whether `tail_level` exceeds the level before the event, unlike a click's.
        is_steady: Whether the level holds until it ends, as with a noise burst.
    """

    start: int
    end: int
    peak: int
    tail_level: float
    is_sustained: bool
    is_steady: bool


def remove_baseline(samples: Signal) -> Signal:
    """Subtract a DC offset or slow drift, if the local means of the second half show one."""
    size = len(samples) // BASELINE_BLOCK_COUNT
    if size < BASELINE_BLOCK_COUNT:
        return samples
    blocks = samples[: size * BASELINE_BLOCK_COUNT].reshape(BASELINE_BLOCK_COUNT, size)
    means = blocks.mean(1)
    last_half = means[BASELINE_BLOCK_COUNT // 2 :]
    if np.abs(last_half).sum() <= MIN_BASELINE_SMOOTHNESS * np.abs(np.diff(last_half)).sum():
        return samples
    centers = (np.arange(BASELINE_BLOCK_COUNT) + 0.5) * size - 0.5
    weights = 1 / (blocks.std(1) + 1e-6 * np.abs(samples).max())
    baseline = np.polynomial.Polynomial.fit(centers, means, 3, w=weights)
    return np.asarray(samples - baseline(np.arange(len(samples))))


def find_late_swell(levels: Signal, weak_rise: float = ABRUPT_RISE) -> int | None:
    """Find where a decay rises again, too late for an echo.

    Args:
        levels: The energy per block, from the start of the decay on.
        weak_rise: The energy ratio that counts as a rise once the decay has fallen by
            `MIN_SWELL_DEPTH`. Before that, it takes `ABRUPT_RISE`.

    Returns:
        The block at which the rise starts, or None.
    """
    if len(levels) <= MAX_ECHO_DELAY_BLOCKS:
        return None
    smoothed = np.convolve(levels, np.ones(TAIL_BLOCKS) / TAIL_BLOCKS, "valid")
    late = smoothed[(first := MAX_ECHO_DELAY_BLOCKS - TAIL_BLOCKS) :]
    minimum = np.maximum(np.minimum.accumulate(late), MIN_EVENT_LEVEL * levels.max())
    rise = np.where(minimum * MIN_SWELL_DEPTH < smoothed.max(), weak_rise, ABRUPT_RISE)
    if not (is_swell := late > rise * minimum).any():
        return None
    end = int(is_swell.argmax())
    return first + int(np.flatnonzero(late[:end] <= 2 * minimum[:end])[-1])


def _is_steady(levels: Signal) -> bool:
    """Return whether the energy of a sound's audible blocks is spread evenly, unlike a decay's."""
    cumulative = np.cumsum(levels)
    half, whole = np.searchsorted(cumulative, np.array([0.5, 0.99]) * levels.sum()) + 1
    is_early_reflections = whole <= 2 * TAIL_BLOCKS and len(levels) > 1.5 * whole
    if whole <= HISTORY_BLOCKS or is_early_reflections:
        return False
    # A sweep or a noise that a room prolongs needs the wider limit.
    limit = MAX_HALF_ENERGY_TIME if half < MAX_ECHO_DELAY_BLOCKS else MAX_HALF_ENERGY_TIME / 2
    return bool(half > limit * whole)


class Envelope:
    """A recording's energy per block, and its sound events.

    Args:
        samples: One channel without a DC offset, shape (samples,).
        sample_rate: In Hz.

    Attributes:
        block_size: Samples per block.
        levels: The variance of each block, which ignores rumble below about 100 Hz.
        smoothed: The mean of `levels` over the 50 ms from each block on.
        floor: The level of the background noise, or of the end of a decay that has none.
        events: In time order.
    """

    def __init__(self, samples: Signal, sample_rate: float) -> None:
        self.sample_rate = sample_rate
        self.block_size = round(BLOCK_S * sample_rate)
        self.samples = np.pad(samples, (0, -len(samples) % self.block_size))
        self.levels = self.samples.reshape(-1, self.block_size).var(1)
        padded = np.pad(self.levels, (HISTORY_BLOCKS + 1, TAIL_BLOCKS))
        count = len(self.levels)
        # The history skips one block, because a rise may straddle two.
        self._history = sliding_window_view(padded, HISTORY_BLOCKS)[:count]
        following = sliding_window_view(padded[HISTORY_BLOCKS + 1 :], TAIL_BLOCKS)[:count]
        self._tail_levels = np.median(following[:, 2:], axis=1)
        self.smoothed = following.mean(1)
        self.floor = float(np.quantile(self.smoothed, 0.1)) if count > MAX_ATTACK_BLOCKS else 0.0
        bounds = pairwise([*self._find_event_starts(), count])
        self.events = [self._describe_event(start, end) for start, end in bounds]

    def get_samples(self, start: int, block_count: int) -> Signal:
        """Return the samples of `block_count` blocks from the block `start` on."""
        return self.samples[start * self.block_size : (start + block_count) * self.block_size]

    def _has_direct_sound(self, start: int) -> bool:
        peak = np.abs(self.get_samples(start, 2)).max()
        return bool(peak**2 > DIRECT_CREST_FACTOR**2 * self._tail_levels[start])

    def _is_reflection(self, index: int, event_start: int) -> bool:
        """Return whether the abrupt rise at block `index` continues the event before it."""
        if (delay := index - event_start) < 2:
            return True
        level = self.levels[index : index + 2].max()
        earlier_peak = self.levels[event_start : index - 1].max()
        if delay <= MAX_REFLECTION_GAP_BLOCKS:
            return bool(level < ABRUPT_RISE * earlier_peak)
        return bool(level < earlier_peak) and not self._has_direct_sound(index)

    def _find_event_starts(self) -> list[int]:
        before = np.maximum(self._history.max(1), MIN_EVENT_LEVEL * self.levels.max())
        is_abrupt = self.levels > ABRUPT_RISE * before
        is_step = np.minimum(self.levels, self._tail_levels) > SUSTAINED_RISE * before
        starts = [0]
        for index in np.flatnonzero(is_abrupt | is_step).tolist():
            is_late = index - starts[-1] > MAX_PREDELAY_BLOCKS
            if is_late or (is_abrupt[index] and not self._is_reflection(index, starts[-1])):
                starts.append(index)
        return starts

    def _describe_event(self, start: int, end: int) -> Event:
        magnitude = np.abs(self.get_samples(start, end - start))
        loudest = start + int(magnitude.argmax()) // self.block_size
        # A direct sound that stands out from a noise marks where the decay starts.
        is_direct = magnitude.max() ** 2 > DIRECT_CREST_FACTOR**2 * self._history[loudest].mean()
        first = max(start, loudest - 1) if is_direct else start
        levels = self.levels[first:end]
        peak = first + int(levels.argmax())
        tail_level = float(self._tail_levels[peak]) if end - peak > TAIL_BLOCKS // 2 else 0.0
        before = max(self._history[start].mean(), self.floor, 1e-9 * levels.max())
        is_steady = _is_steady(levels[levels >= max(levels.max() / 1000, 2 * self.floor)])
        is_sustained = tail_level > SUSTAINED_RISE * before
        return Event(start, end, peak, tail_level, bool(is_sustained), is_steady)

    def _is_voiced(self, event: Event) -> bool:
        """Return whether the 40 ms from the peak of `event` on are periodic, like a vowel."""
        frame = np.diff(self.get_samples(event.peak, 8))
        correlation = np.fft.irfft(np.abs(np.fft.rfft(frame, 2 * len(frame))) ** 2)
        shortest, longest = (round(period * self.sample_rate) for period in PITCH_PERIODS_S)
        return bool(correlation[shortest:longest].max(initial=0) > MIN_PERIODICITY * correlation[0])

    def has_slow_attack(self, event: Event) -> bool:
        """Return whether `event` takes over 20 ms for the last 15 dB of its rise."""
        attack = self.levels[event.start : event.peak + 1] >= self.levels[event.peak] / ABRUPT_RISE
        return bool(attack.sum() > MAX_ATTACK_BLOCKS)

    def check_not_speech(self, response: Event) -> None:
        """Raise `AudioError` if `response` has two cues of speech. Some real rooms show one."""
        decay = self.smoothed[response.peak : response.end]
        is_swell = decay > SUSTAINED_RISE * np.minimum.accumulate(decay)
        cue_count = self.has_slow_attack(response) + int(
            is_swell[decay > decay.max() / ABRUPT_RISE].any()
        )
        audible = self.levels[response.peak] * MIN_RESPONSE_LEVEL
        syllables = [event for event in self.events if self.levels[event.peak] > audible]
        if cue_count + sum(map(self._is_voiced, syllables[:MAX_SYLLABLES])) >= 2:
            raise AudioError("it is no impulse response: it resembles speech or music")

    def find_response(self) -> Event:
        """Return the strongest event that decays like a room, or else the strongest click.

        Of events within 3 dB of the strongest, the first is chosen.

        Raises:
            AudioError: No event can be an impulse response.
        """
        strongest = self.levels.max()
        candidates = [
            event
            for event in self.events
            if not event.is_steady
            and self.levels[event.peak] >= MIN_RESPONSE_LEVEL * strongest
            and self.levels[event.peak] > MIN_DYNAMIC_RANGE * self.floor
        ]
        if not candidates:
            raise AudioError(
                "it is no impulse response: its level does not decay after an onset (a recorded "
                "sweep needs --sweep)"
            )
        candidates = [event for event in candidates if event.is_sustained] or candidates
        limit = max(self.levels[event.peak] for event in candidates) / 2
        return next(event for event in candidates if self.levels[event.peak] >= limit)


def is_impulse_response(samples: ArrayLike, sample_rate: float) -> bool:
    """Return whether audio is an impulse response, rather than speech, a sweep, noise or silence.

    Args:
        samples: One channel, shape (samples,).
        sample_rate: In Hz.
    """
    signal = np.trim_zeros(np.asarray(samples, float))
    if not len(signal):
        return False
    envelope = Envelope(remove_baseline(signal), sample_rate)
    try:
        envelope.check_not_speech(envelope.find_response())
    except AudioError:
        return False
    return True
