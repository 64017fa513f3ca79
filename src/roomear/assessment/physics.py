"""Diffuse-field predictions of what a closer microphone or more absorption does.

The sound at the microphone is the direct sound, which follows the inverse-square law, plus a
reverberant field that is the same everywhere and whose energy is proportional to T60. Values are
mappings from column name to value; a prediction holds only the columns that it can derive.
"""

import math
from collections.abc import Mapping

SABINE_S_PER_M = 0.161
EARLY_TIME_S = 0.05


def _to_power(level_db: float) -> float:
    return math.pow(10, level_db / 10)


def _to_db(power: float) -> float:
    return 10 * math.log10(power)


def compute_absorption_m2(volume_m3: float, t60_s: float) -> float:
    """Return a room's equivalent absorption area by Sabine's formula, A = 0.161 V / T60."""
    return SABINE_S_PER_M * volume_m3 / t60_s


def predict_closer_microphone(
    values: Mapping[str, float], distance_ratio: float
) -> dict[str, float]:
    """Predict DRR, C50 and SNR at `distance_ratio` times the present distance.

    Late reverberation and noise stay as they are, so C50 and SNR gain what the total energy does.

    Args:
        values: Must hold `drr_db`.
        distance_ratio: Below 1 for a closer microphone.
    """
    direct = _to_power(values["drr_db"])
    new_direct = direct / distance_ratio**2
    total_gain = (1 + new_direct) / (1 + direct)
    predicted = {"drr_db": _to_db(new_direct)}
    if "c50_db" in values:
        predicted["c50_db"] = _to_db((1 + _to_power(values["c50_db"])) * total_gain - 1)
    if "snr_db" in values:
        predicted["snr_db"] = values["snr_db"] + _to_db(total_gain)
    return predicted


def predict_added_absorption(values: Mapping[str, float], t60_s: float) -> dict[str, float]:
    """Predict DRR and C50 once absorption has shortened the reverberation time to `t60_s`.

    Args:
        values: Must hold `t60_s`, the present reverberation time.
        t60_s: The new reverberation time.
    """
    predicted = {"t60_s": t60_s}
    if "drr_db" not in values:
        return predicted
    reverberant_gain = t60_s / values["t60_s"]
    predicted["drr_db"] = values["drr_db"] - _to_db(reverberant_gain)
    if "c50_db" in values:
        direct = _to_power(values["drr_db"])
        total_gain = (direct + reverberant_gain) / (direct + 1)
        extra_decay_db = 60 * EARLY_TIME_S * (1 / t60_s - 1 / values["t60_s"])
        late_gain = reverberant_gain * _to_power(-extra_decay_db)
        predicted["c50_db"] = _to_db((1 + _to_power(values["c50_db"])) * total_gain / late_gain - 1)
    return predicted
