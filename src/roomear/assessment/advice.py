"""Choosing the one change that helps most, and wording it with its size and its physics."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from roomear.assessment.criteria import Criterion
from roomear.assessment.parameters import PARAMETERS, join_words
from roomear.assessment.physics import (
    compute_absorption_m2,
    predict_added_absorption,
    predict_closer_microphone,
)
from roomear.assessment.requirements import USE_PROFILES

type Action = Literal[
    "move_closer",
    "add_absorption",
    "reduce_noise",
    "lower_gain",
    "change_recorder",
    "record_more",
    "none",
]

DISTANCE_RATIOS = {
    2 / 3: "two thirds of",
    1 / 2: "half",
    1 / 3: "a third of",
    1 / 4: "a quarter of",
    1 / 6: "a sixth of",
    1 / 8: "an eighth of",
}
MAX_DRR_DB = 20.0  # about 15 cm from the mouth in a living room; closer is rarely practical
PANEL_ABSORPTION_COEFFICIENT = 0.8  # net of the surface that the panel covers
T60_RATIOS = (0.8, 0.7, 0.6, 0.5)  # tried when T60 passes and the placement does not
EXAMPLE_VOLUME_M3 = 10


@dataclass(frozen=True)
class Advice:
    """A change to make.

    Attributes:
        action: The kind of change.
        summary: What to do, and by how much.
        explanation: The predicted effect, and the physics behind it.
        predicted: The values after the change, by column name.
        distance_ratio: The new distance to the speaker over the present one.
        absorption_m2: The equivalent absorption area that the room lacks, if its volume is known.
        noise_reduction_db: How much quieter the noise has to become.
    """

    action: Action
    summary: str
    explanation: str
    predicted: Mapping[str, float] = field(default_factory=dict)
    distance_ratio: float | None = None
    absorption_m2: float | None = None
    noise_reduction_db: float | None = None


RECORD_MORE = Advice(
    "record_more",
    "Record about 30 seconds of one person speaking normally.",
    "Put the microphone where it will be in use, leave short pauses between sentences, and turn "
    "off noise suppression and voice isolation. A recording of a sweep needs --sweep instead.",
)
LOWER_GAIN = Advice(
    "lower_gain",
    "Lower the recording gain by 6 dB or more, and record again.",
    "The waveform is clipped, which distorts the speech and cannot be undone. Aim for peaks near "
    "-12 dBFS.",
)
CHANGE_RECORDER = Advice(
    "change_recorder",
    "Record the full bandwidth: at 44.1 or 48 kHz, with a wired or built-in microphone.",
    "The high frequencies are missing, as they are after a telephone call, a Bluetooth headset or "
    "strong compression.",
)
NO_CHANGE = Advice("none", "Nothing needs to change.", "Every judged value meets its limit.")
NO_CLEAR_CHANGE = Advice(
    "none",
    "Nothing clearly needs to change.",
    "Every value meets its limit, though not by more than its uncertainty.",
)


def _compute_shortfall_db(criterion: Criterion, value: float) -> float:
    """Return how far `value` misses the limit. T60 counts as reverberant energy, 10 log10 T60."""
    if criterion.parameter == "t60_s":
        return max(0.0, 10 * math.log10(value / criterion.limit))
    return max(0.0, criterion.limit - value)


def _describe_effect(values: Mapping[str, float], predicted: Mapping[str, float]) -> str:
    changes = [
        f"{parameter.label} from {parameter.format_number(values[name])} to "
        f"{parameter.format_value(predicted[name])}"
        for name, parameter in PARAMETERS.items()
        if name in predicted
    ]
    return f"That should take {join_words(changes)}."


def _propose_distances(values: Mapping[str, float], use: str) -> Iterator[Advice]:
    subject = "the listeners and the microphone" if use == "classroom" else "the microphone"
    for ratio, fraction in DISTANCE_RATIOS.items():
        predicted = predict_closer_microphone(values, ratio)
        if ratio < USE_PROFILES[use].min_distance_ratio or predicted["drr_db"] > MAX_DRR_DB:
            return
        yield Advice(
            "move_closer",
            f"Move {subject} closer to the person speaking, to {fraction} the present distance.",
            f"{_describe_effect(values, predicted)} Halving the distance adds 6 dB of direct "
            "sound, while reverberation and noise stay the same.",
            predicted,
            distance_ratio=round(ratio, 3),
        )


def _propose_absorption(
    values: Mapping[str, float], t60_s: float, volume_m3: float | None
) -> Advice:
    volume = volume_m3 or EXAMPLE_VOLUME_M3
    area_m2 = compute_absorption_m2(volume, t60_s) - compute_absorption_m2(volume, values["t60_s"])
    amount = (
        f"{area_m2:.1f} m² of absorption, or about {area_m2 / PANEL_ABSORPTION_COEFFICIENT:.1f} m² "
        "of porous panels at least 5 cm thick"
    )
    predicted = predict_added_absorption(values, t60_s)
    return Advice(
        "add_absorption",
        f"Add {amount}." if volume_m3 else f"For every {volume} m³ of room, add {amount}.",
        f"{_describe_effect(values, predicted)} By Sabine's formula, T60 = 0.161 V / A, the room "
        f"needs {values['t60_s'] / t60_s - 1:.0%} more absorption. Spread it over the ceiling and "
        "two adjacent walls; heavy curtains, sofas and thick rugs count too."
        + ("" if volume_m3 else " Give the room's volume (--volume) to get the total area."),
        predicted,
        absorption_m2=round(area_m2, 2) if volume_m3 else None,
    )


def _propose_noise_reduction(criterion: Criterion) -> Advice:
    reduction_db = math.ceil(criterion.limit - criterion.value)
    predicted = {"snr_db": criterion.value + reduction_db}
    return Advice(
        "reduce_noise",
        f"Lower the background noise by {reduction_db} dB.",
        f"{_describe_effect({'snr_db': criterion.value}, predicted)} Switch off fans, air "
        "conditioning and appliances, and close doors and windows. Each halving of the noise "
        "power gives 3 dB.",
        predicted,
        noise_reduction_db=reduction_db,
    )


def _propose_changes(
    criteria: Mapping[str, Criterion], use: str, volume_m3: float | None
) -> Iterator[Advice]:
    """Yield the practical changes, those that take the least effort first."""
    values = {name: criterion.value for name, criterion in criteria.items()}
    if (snr := criteria.get("snr_db")) and snr.value < snr.limit:
        yield _propose_noise_reduction(snr)
    distances = list(_propose_distances(values, use)) if "drr_db" in values else []
    yield from distances
    if (t60 := criteria.get("t60_s")) and t60.value > t60.limit:
        yield _propose_absorption(values, t60.limit, volume_m3)
    elif t60 and not distances:
        for ratio in T60_RATIOS:
            yield _propose_absorption(values, ratio * t60.value, volume_m3)


def choose_advice(criteria: Sequence[Criterion], use: str, volume_m3: float | None) -> Advice:
    """Return the change that removes the most dB of shortfall against the limits.

    Clipping comes first, because it also distorts the estimates. Criteria that fail count before
    those that are too close to call, and of two equally good changes the easier one wins.

    Args:
        criteria: Every judged parameter.
        use: A key of `USE_PROFILES`.
        volume_m3: The room's volume, if it is known.
    """
    by_name = {criterion.parameter: criterion for criterion in criteria}
    failed = [criterion.parameter for criterion in criteria if criterion.verdict == "fail"]
    if "clipped_share" in failed:
        return LOWER_GAIN
    if failed == ["bandwidth_hz"]:
        return CHANGE_RECORDER
    missed = [
        by_name[name]
        for name in ("t60_s", "c50_db", "drr_db", "snr_db")
        if name in by_name and _compute_shortfall_db(by_name[name], by_name[name].value)
    ]
    if not missed:
        is_certain = all(criterion.verdict == "pass" for criterion in criteria)
        return NO_CHANGE if is_certain else NO_CLEAR_CHANGE

    def get_shortfalls_db(advice: Advice) -> dict[str, float]:
        return {
            c.parameter: _compute_shortfall_db(c, advice.predicted.get(c.parameter, c.value))
            for c in missed
        }

    def sum_shortfalls_db(advice: Advice) -> float:
        shortfalls_db = get_shortfalls_db(advice)
        return sum(shortfalls_db.get(name, 0) for name in failed or shortfalls_db)

    without_prediction = Advice(
        "move_closer",
        "Move the microphone closer to the person speaking.",
        "This model does not estimate DRR, so the gain cannot be predicted.",
    )
    values = {name: criterion.value for name, criterion in by_name.items()}
    candidates = _propose_changes(by_name, use, volume_m3)
    best = min(candidates, key=sum_shortfalls_db, default=without_prediction)
    remaining = [name for name, shortfall_db in get_shortfalls_db(best).items() if shortfall_db]
    sentences = [best.explanation]
    if remaining:
        labels = join_words([PARAMETERS[name].label for name in remaining])
        sentences.append(f"{labels} would probably still miss the limit.")
    absorption_m2 = best.absorption_m2
    if "t60_s" in remaining:
        treatment = _propose_absorption(values, by_name["t60_s"].limit, volume_m3)
        sentences.append(
            f"For the room itself: {treatment.summary[0].lower()}{treatment.summary[1:]}"
        )
        absorption_m2 = treatment.absorption_m2
    return replace(
        best,
        explanation=" ".join(sentences),
        predicted={name: round(value, 2) for name, value in best.predicted.items()},
        absorption_m2=absorption_m2,
    )
