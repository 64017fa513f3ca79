"""The parameters of ISO 3382-1 in one frequency band, at the response's own sample rate."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import signal

from roomear.acoustics.bands import Band
from roomear.acoustics.detection import BLOCK_S
from roomear.acoustics.noise_floor import Decay, Energy, subtract_noise_floor
from roomear.acoustics.parameters import (
    DIRECT_S,
    RIR,
    compute_decay_curve,
    create_dither,
    design_octave_filter,
    fit_decay_time_s,
    sum_blocks,
)

type Result = float | str  # a value, or why there is none

UNIT_SUFFIXES = {
    "c50": "_db",
    "c80": "_db",
    "d50": "",
    "ts": "_s",
    "edt": "_s",
    "t20": "_s",
    "t30": "_s",
    "range": "_db",
}
CLARITY_SPLITS_S = {"c50": 0.05, "c80": 0.08}
# EDT starts just below 0 dB, where the curve is flat while the direct sound passes the filter.
DECAY_FIT_LEVELS_DB = {"edt": (-0.1, -10.1), "t20": (-5, -25), "t30": (-5, -35)}
HEADROOM_DB = 10  # between the lowest fitted level and the noise
MAX_RATIO_DB = 100
MIN_BAND_RANGE_DB = 12
MIN_TAIL_RANGE_DB = 3
RINGING_BANDWIDTH_PRODUCT = 8.8  # a filter falls 100 dB in this many seconds over its bandwidth
MIN_PADDING_S = 0.1  # the ringing of the 125 Hz octave
CURVE_RATE_HZ = 4000
FULL_BAND_WIDTH_HZ = 200  # effective: low frequencies often dominate the noise
MIN_JUDGED_FALL_DB = 10
MIN_HALF_FRACTION = 0.12  # of the fitted time, in which a curve makes either half of its fall
MIN_BANDWIDTH_TIME_PRODUCT = 7  # the filters' own decay time is 4.8 / bandwidth
NO_LATE_SOUND = "the late sound is missing, or under the noise"
FLAT_TAIL = "the reverberation falls by less than 10 dB before it ends or meets the noise"
STEPPED_CURVE = "the decay curve has a step where the line is fitted"
UNDER_NOISE = "the response is too close to the noise"


@cache
def get_column_name(parameter: str, band_key: str | None = None) -> str:
    """Return the column of a parameter: full-band, for a `Band.key`, or for "mid"."""
    return f"iso_{parameter}{f'_{band_key}' if band_key else ''}{UNIT_SUFFIXES[parameter]}"


@dataclass(frozen=True)
class BandResponse:
    """A filtered response. Its arrays start at the onset and hold energy per sample.

    Attributes:
        band: None for the unfiltered response.
        sample_rate: In Hz.
        energy: The whole response, without its noise floor.
        tail: What follows the direct sound, without the noise floor.
        range_db: How far the response falls before it meets the noise or ends.
        early_energies: For each of `CLARITY_SPLITS_S`, the energy before the split.
        late_energies: The same after the split, noise included.
    """

    band: Band | None
    sample_rate: float
    energy: Energy
    tail: Decay
    range_db: float
    early_energies: dict[str, float]
    late_energies: dict[str, float]

    @property
    def is_noise(self) -> bool:
        """Whether the band holds little but noise."""
        return bool(self.tail.end_level) and self.range_db < MIN_BAND_RANGE_DB


def _apply_filter(samples: RIR, band: Band | None, sample_rate: float) -> Energy:
    if band is None:
        return np.asarray(samples, float)
    sections = design_octave_filter(band.center_hz, sample_rate, band.octaves)
    return np.asarray(signal.sosfilt(sections, samples))


def filter_response(rir: RIR, sample_rate: float, band: Band | None) -> BandResponse:
    """Filter a response and subtract its noise floor.

    Energy ratios split first and filter second (ISO 3382-1, A.3.4). The filter is linear, so each
    part between two splits is filtered once, and the parts are added up.

    Args:
        rir: A response that starts at its onset, shape (samples,).
        sample_rate: In Hz.
        band: None for no filter.

    Returns:
        The band's energies. All octaves of one response give arrays of one length.
    """
    direct, *splits = (round(s * sample_rate) for s in (DIRECT_S, *CLARITY_SPLITS_S.values()))
    ringing_s = RINGING_BANDWIDTH_PRODUCT / band.width_hz if band else 0
    head_length = splits[-1] + round(ringing_s * sample_rate)
    length = max(len(rir), splits[-1]) + round(max(ringing_s, MIN_PADDING_S) * sample_rate)
    # One filter call takes the three heads, each with room to ring out, and then the whole.
    samples = create_dither(3 * head_length + length)
    for index, end in enumerate((direct, *splits, len(rir))):
        samples[index * head_length :][: min(end, len(rir))] += rir[:end]
    filtered = _apply_filter(samples, band, sample_rate)
    heads, whole = filtered[: 3 * head_length].reshape(3, -1), filtered[3 * head_length :]
    energy, head_energies, rest_energies = whole**2, heads**2, (whole[:head_length] - heads) ** 2
    late_energies = rest_energies[1:].sum(1) + energy[head_length:].sum()
    tail_energy = np.concatenate([rest_energies[0, direct:], energy[head_length:]])
    bandwidth_hz = band.width_hz if band else FULL_BAND_WIDTH_HZ
    tail = subtract_noise_floor(tail_energy, sample_rate, length - len(rir), bandwidth_hz)
    if tail.energy is not tail_energy:
        energy[direct:] += tail.energy - tail_energy
    block = round(BLOCK_S * sample_rate)
    direct_level = sum_blocks(head_energies[0], block).max() / block
    return BandResponse(
        band,
        sample_rate,
        energy,
        tail,
        tail.compute_range_db(direct_level),
        dict(zip(CLARITY_SPLITS_S, head_energies[1:].sum(1).tolist(), strict=True)),
        dict(zip(CLARITY_SPLITS_S, late_energies.tolist(), strict=True)),
    )


def correct_energy_ratio_db(ratio_db: float, tail: Decay, split: int) -> Result:
    """Take the noise out of an early-to-late ratio whose late part starts at `tail[split]`."""
    if ratio_db >= MAX_RATIO_DB or not tail.is_above_noise(split):
        return NO_LATE_SOUND
    if tail.is_flat:
        return FLAT_TAIL
    if (fraction := tail.compute_signal_fraction(split)) <= 0:
        return NO_LATE_SOUND
    return float(ratio_db - 10 * np.log10(fraction))


def _compute_center_time_s(energy: Energy, sample_rate: float) -> float:
    return float(energy @ np.arange(len(energy), dtype=float) / energy.sum() / sample_rate)


@lru_cache(256)
def _compute_filter_delay_s(band: Band | None, sample_rate: float) -> float:
    impulse = create_dither(round(3 * MIN_PADDING_S * sample_rate))
    impulse[0] = 1
    return _compute_center_time_s(_apply_filter(impulse, band, sample_rate) ** 2, sample_rate)


def fit_straight_decay_s(
    curve_db: Energy, curve_rate: float, top_db: float, bottom_db: float
) -> Result:
    """Return `fit_decay_time_s`, unless the line would be fitted to a plateau of the curve."""
    time_s = fit_decay_time_s(curve_db, curve_rate, top_db, bottom_db)
    if not time_s * (top_db - bottom_db) / 60 < len(curve_db) / curve_rate:
        return STEPPED_CURVE
    late = curve_db[round(CLARITY_SPLITS_S["c50"] * curve_rate) :]  # the direct sound is a step too
    fitted = late[(late <= top_db) & (late >= bottom_db)]
    if len(fitted) and fitted[0] - fitted[-1] > MIN_JUDGED_FALL_DB:
        upper_fraction = np.count_nonzero(fitted > (fitted[0] + fitted[-1]) / 2) / len(fitted)
        if min(upper_fraction, 1 - upper_fraction) < MIN_HALF_FRACTION:
            return STEPPED_CURVE
    return time_s


def _compute_decay_times_s(response: BandResponse) -> dict[str, Result]:
    hop = max(1, round(response.sample_rate / CURVE_RATE_HZ))
    curve_db, curve_rate = (
        compute_decay_curve(sum_blocks(response.energy, hop)),
        response.sample_rate / hop,
    )
    band = response.band
    min_time_s = MIN_BANDWIDTH_TIME_PRODUCT / band.width_hz if band else 0
    results: dict[str, Result] = {}
    for name, (top_db, bottom_db) in DECAY_FIT_LEVELS_DB.items():
        if response.range_db < (min_range_db := round(HEADROOM_DB - bottom_db)):
            results[name] = f"it needs a decay range of {min_range_db} dB"
            continue
        results[name] = result = fit_straight_decay_s(curve_db, curve_rate, top_db, bottom_db)
        if name != "edt" and isinstance(result, float) and result < min_time_s:
            results[name] = "the decay is about as short as the band filter's own"
    return results


def compute_iso_parameters(response: BandResponse) -> dict[str, Result]:
    """Return a value, or the reason for none, for each key of `UNIT_SUFFIXES`."""
    if response.is_noise:
        return dict.fromkeys(UNIT_SUFFIXES, UNDER_NOISE)
    sample_rate, tail = response.sample_rate, response.tail
    results: dict[str, Result] = {}
    for name, split_s in CLARITY_SPLITS_S.items():
        early, late = response.early_energies[name], response.late_energies[name]
        split = round((split_s - DIRECT_S) * sample_rate)
        results[name] = correct_energy_ratio_db(
            10 * np.log10(early / (late + 1e-20 * early)), tail, split
        )
        if name == "c50":
            results["d50"] = early / (early + late * max(0, tail.compute_signal_fraction(split)))
    delay_s = _compute_filter_delay_s(response.band, sample_rate)
    results["ts"] = max(0, _compute_center_time_s(response.energy, sample_rate) - delay_s)
    if tail.compute_range_db() < MIN_TAIL_RANGE_DB:  # all that decays is the filter
        return results | dict.fromkeys(("range", *DECAY_FIT_LEVELS_DB), NO_LATE_SOUND)
    return results | _compute_decay_times_s(response) | {"range": response.range_db}
