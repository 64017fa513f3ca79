"""Separating the decay of an impulse response from its measurement noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from roomear.acoustics.detection import BLOCK_S, MAX_ECHO_DELAY_BLOCKS, TAIL_BLOCKS, find_late_swell
from roomear.acoustics.parameters import sum_blocks

type Energy = NDArray[np.float64]

MIN_BLOCK_COUNT = 8
BIN_GROWTH = 1.07  # the fit averages blocks in bins whose edges grow by this ratio
SLOPE_RATIO = 1.15  # between the decay rates of neighboring exponentials
FIT_ITERATIONS = 2
SIGNIFICANT_RATIO = 4
CROSSFADE_RATIO = 0.2  # at this ratio of decay to noise, the fit and the recording weigh equally
ECHO_RATIO = 20  # a block with this many times the fitted energy is an echo, not noise
SWELL_DEVIATIONS = 7  # of the log level of steady noise; a larger rise is another sound
MIN_SWELL_RISE = 2.5
FADE_FRACTION = 0.05  # the end is often faded out, so the fit skips it
MAX_TRUNCATED_RANGE = 300  # a decay that ends before it has fallen by this ratio is extrapolated
MIN_DECAY_RATIO = 10
MIN_SIGNAL_FRACTION = 0.75  # a decay less than 5 dB above the noise gives no energy ratio


@dataclass(frozen=True)
class Decay:
    """The energy decay of one band without its noise floor.

    Attributes:
        recorded: The energy per sample, noise included.
        energy: The same without the noise. Values may be negative; only sums are meaningful.
        start_level: The fitted energy per sample at the start of the decay.
        end_level: The same at its end, noise included; 0 if the decay is too short to fit.
        signal_fractions: Of each sample's energy; None if there is no noise floor.
    """

    recorded: Energy
    energy: Energy
    start_level: float = 0.0
    end_level: float = 0.0
    signal_fractions: Energy | None = None

    def compute_range_db(self, direct_level: float = 0.0) -> float:
        """Return the fall to the noise floor or the end, from the start or `direct_level`."""
        if not self.end_level:
            return 0.0
        return float(10 * np.log10(max(self.start_level, direct_level) / self.end_level))

    @property
    def is_flat(self) -> bool:
        """Whether the decay falls too little to be told from noise."""
        return self.start_level < MIN_DECAY_RATIO * self.end_level

    def compute_signal_fraction(self, index: int) -> float:
        """Return the decay's energy from sample `index` on, over the recorded energy."""
        if self.energy is self.recorded or not (total := self.recorded[index:].sum()):
            return 1.0
        return float(self.energy[index:].sum() / total)

    def is_above_noise(self, index: int) -> bool:
        """Return whether the decay at sample `index` is far enough above the noise to measure."""
        fraction = self.signal_fractions
        return fraction is None or bool(fraction[index : index + 1].sum() > MIN_SIGNAL_FRACTION)


@dataclass(frozen=True)
class _FitGrid:
    """Bins of blocks that widen with time, and the functions that are fitted to their levels.

    Attributes:
        starts: The first block of each bin.
        widths: The number of blocks in each bin.
        basis: Each bin's mean of exponentials from slow to fast, then of a constant, as columns.
    """

    starts: NDArray[np.intp]
    widths: NDArray[np.intp]
    basis: Energy


@lru_cache(1024)
def _build_grid(block_count: int) -> _FitGrid:
    """Return a grid whose exponentials fall 20 dB in anything from all blocks to one block."""
    exponents = np.linspace(0, 1, int(np.log(block_count) / np.log(BIN_GROWTH)))
    edges = np.unique(((block_count + 1) ** exponents - 0.5).astype(np.intp))
    slope_count = int(np.log(block_count) / np.log(SLOPE_RATIO)) + 1
    slopes = np.log(100) * SLOPE_RATIO ** np.arange(-slope_count, 1.0)
    starts, widths = edges[:-1], np.diff(edges)
    spans = np.outer(widths, slopes)
    basis = np.ones((len(starts), len(slopes) + 1))
    basis[:, :-1] = np.exp(-np.outer(starts, slopes).clip(max=100)) * -np.expm1(-spans) / spans
    return _FitGrid(starts, widths, basis)


def _fit_gains(levels: Energy, basis: Energy, weights: Energy) -> Energy:
    """Return the gain of each column of `basis`, by weighted non-negative least squares."""
    design = basis * weights[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", design, design))
    return np.asarray(optimize.nnls(design / norms, levels * weights, maxiter=10_000)[0] / norms)


def _fit_decay(levels: Energy, grid: _FitGrid) -> tuple[Energy, float]:
    """Return the decaying and the constant part of a fit whose errors are relative to itself."""
    basis, root_widths = grid.basis, np.sqrt(grid.widths)
    expected = np.maximum.accumulate(levels[::-1])[::-1]
    for _ in range(FIT_ITERATIONS):
        gains = _fit_gains(levels, basis, root_widths / expected)
        expected = basis @ gains + 1e-20
    # Slow exponentials that never stand out from the final level are fluctuations of the noise.
    is_significant = np.cumsum(gains[:-1]) > SIGNIFICANT_RATIO * expected[-1]
    if gains[: (slowest := int(is_significant.argmax()))].any():
        basis = basis[:, max(0, slowest - 1) :]
        gains = _fit_gains(levels, basis, root_widths / expected)
    return basis[:, :-1] @ gains[:-1] + 1e-30, float(gains[-1])


def _extrapolate_decay(energy: Energy, end: int, decay: Energy, centers: Energy) -> Energy:
    """Continue a truncated decay from sample `end` on, at the slope of its last three quarters.

    The last sample receives all energy that would follow it.
    """
    first = int(np.searchsorted(centers, centers[-1] / 4))
    first = min(first, len(decay) - 2)
    slope = np.log(decay[first] / decay[-1]) / (centers[-1] - centers[first])
    if slope * end < 1:
        return energy
    extended = energy.copy()
    extended[end - 1 :] = decay[-1] * np.exp(
        -slope * (np.arange(end - 1, len(energy)) - centers[-1])
    )
    extended[-1] /= slope
    return extended


def subtract_noise_floor(
    energy: Energy, sample_rate: float, padding: int = 0, bandwidth_hz: float = 0
) -> Decay:
    """Fit decaying exponentials and a constant to `energy`, and subtract the constant.

    Where the decay lies under the noise, the fit replaces it, so the tail is not truncated.

    Args:
        energy: The squared response after its direct sound, shape (samples,).
        sample_rate: In Hz.
        padding: The number of final samples that hold only a filter's ringing.
        bandwidth_hz: Of the filter, which sets how much steady noise fluctuates; 0 if unknown.

    Returns:
        The decay, as long as `energy`.
    """
    size = round(BLOCK_S * sample_rate)
    count = int((len(energy) - padding) * (1 - FADE_FRACTION)) // size
    if count < MIN_BLOCK_COUNT:
        return Decay(energy, energy)
    blocks = sum_blocks(energy, size) / size
    if (peak := float(blocks[:count].max())) <= 1e-12 * blocks.max():  # silent up to a final echo
        return Decay(energy, energy)
    recorded = energy
    weak_rise = np.exp(SWELL_DEVIATIONS / np.sqrt(max(4, bandwidth_hz * TAIL_BLOCKS * BLOCK_S)))
    if (swell := find_late_swell(blocks[:count], max(MIN_SWELL_RISE, weak_rise))) is not None:
        count, padding = swell, len(energy) - swell * size
        energy = np.pad(energy[: swell * size], (0, padding))
        blocks[swell:] = 0
    first = min(int(blocks[:count].argmax()), count - MIN_BLOCK_COUNT)
    grid = _build_grid(count - first)
    levels = np.add.reduceat(blocks[first:count], grid.starts) / grid.widths / peak + 1e-20
    decay, floor = _fit_decay(levels, grid)
    decay, floor = decay * peak, floor * peak
    centers = first + grid.starts + (grid.widths - 1) / 2
    start_level, end_level = decay[0] + floor, decay[-1] + floor + 1e-20 * peak
    fitted = np.exp(np.interp(np.arange(len(blocks)), centers, np.log(decay)))
    # A noise floor counts only if it dominates the last tenth at least.
    if floor <= 2 * fitted[count - (count - first) // 10 - 1]:
        if start_level > MAX_TRUNCATED_RANGE * end_level:
            return Decay(recorded, energy, start_level, end_level)
        extended = _extrapolate_decay(energy, len(energy) - padding, decay, (centers + 0.5) * size)
        return Decay(recorded, extended, start_level, end_level)
    is_echo = blocks > ECHO_RATIO * (fitted + floor)
    is_echo[MAX_ECHO_DELAY_BLOCKS:] = False
    fitted = np.where(is_echo, blocks, fitted)
    weight = fitted / (fitted + CROSSFADE_RATIO * floor)
    gain, offset, fraction = (
        np.repeat(values, size)[: len(energy)]
        for values in (weight, (1 - weight) * fitted - weight * floor, fitted / (fitted + floor))
    )
    return Decay(recorded, gain * energy + offset, start_level, end_level, fraction)
