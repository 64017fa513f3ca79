import numpy as np
import pytest
from helpers import RATE, compute_clarity_db, generate_decay
from hypothesis import given, settings, strategies as st

from roomear import Estimate, RoomearError
from roomear.assessment.analysis import convert_estimate
from roomear.assessment.check import judge_room
from roomear.assessment.physics import predict_added_absorption, predict_closer_microphone
from roomear.assessment.requirements import OWN_SOURCE, USE_PROFILES, get_requirements


def judge(use="podcast", volume_m3=None, *, t60=0.25, c50=30, drr=16, snr=45, **fields):
    """Judge values whose intervals reach 10% for T60 and 2 dB for the others."""
    estimate = Estimate(
        status="ok",
        **{"t60_s": t60, "t60_low_s": t60 / 1.1, "t60_high_s": t60 * 1.1}
        | {
            f"{name}{suffix}_db": value + offset
            for name, value in {"c50": c50, "drr": drr, "snr": snr}.items()
            for suffix, offset in {"": 0, "_low": -2, "_high": 2}.items()
        }
        | {"speech_s": 20, "clipped_share": 0, "bandwidth_hz": 8000}
        | fields,
    )
    return judge_room(convert_estimate(estimate), use, volume_m3)


def compute_ratios_db(direct_energy, reverberation, noise_energy=1e-3):
    energy, late = np.sum(reverberation**2), np.sum(reverberation[RATE // 20 :] ** 2)
    ratios = {
        "drr_db": direct_energy / energy,
        "c50_db": (direct_energy + energy - late) / late,
        "snr_db": (direct_energy + energy) / noise_energy,
    }
    return {name: 10 * np.log10(ratio) for name, ratio in ratios.items()}


@pytest.mark.parametrize("direct_energy", [10, 500, 20_000])
def test_closer_microphone_matches_a_scaled_direct_sound(direct_energy):
    reverberation = generate_decay(0.6)
    predicted = predict_closer_microphone(compute_ratios_db(direct_energy, reverberation), 1 / 3)
    assert predicted == pytest.approx(compute_ratios_db(9 * direct_energy, reverberation))


@pytest.mark.parametrize("direct_energy", [1e-6, 500, 20_000])
def test_added_absorption_matches_a_faster_decay(direct_energy):
    before = compute_ratios_db(direct_energy, generate_decay(0.8)) | {"t60_s": 0.8}
    expected = compute_ratios_db(direct_energy, generate_decay(0.4))
    predicted = predict_added_absorption(before, 0.4)
    assert predicted["drr_db"] == pytest.approx(expected["drr_db"], abs=0.02)
    assert predicted["c50_db"] == pytest.approx(expected["c50_db"], abs=0.02)
    assert predicted["c50_db"] >= compute_clarity_db(0.4) - 0.02


@pytest.mark.parametrize(
    ("use", "volume_m3", "expected_s", "source"),
    [
        ("classroom", None, 0.6, "ANSI S12.60"),
        ("classroom", 283, 0.6, "ANSI S12.60"),
        ("classroom", 400, 0.7, "ANSI S12.60"),
        ("classroom", 1000, 0.95, "DIN 18041"),
        ("classroom", 10_000, 1.33, OWN_SOURCE),
        ("meeting", 200, 0.68, "DIN 18041"),
        ("meeting", 10, 0.36, OWN_SOURCE),
        ("meeting", None, 0.6, OWN_SOURCE),
        ("podcast", 200, 0.4, OWN_SOURCE),
    ],
)
def test_t60_limit_names_a_standard_only_within_its_scope(use, volume_m3, expected_s, source):
    requirement = get_requirements(use, volume_m3)["t60_s"]
    assert (requirement.value, requirement.source) == (expected_s, source)


@pytest.mark.parametrize("volume_m3", [0, -40, float("nan"), float("inf")])
def test_impossible_volume_is_rejected(volume_m3):
    with pytest.raises(RoomearError, match="volume must be"):
        get_requirements("podcast", volume_m3)


@pytest.mark.parametrize(
    ("t60", "expected"),
    [(0.35, "pass"), (0.39, "too close to call"), (0.43, "too close to call"), (0.45, "fail")],
)
def test_verdict_depends_on_the_whole_interval(t60, expected):
    check = judge(t60=t60)
    assert check.room.verdict == check.verdict == expected


def test_close_microphone_does_not_excuse_the_room():
    check = judge(volume_m3=40, t60=0.7, c50=24, drr=17)
    assert [x.verdict for x in check.aspects.values()] == ["fail", "pass", "pass"]
    assert check.summary == "Not yet good for a podcast: the room fails."
    assert check.advice.action == "add_absorption"
    assert check.advice.absorption_m2 == pytest.approx(0.161 * 40 * (1 / 0.4 - 1 / 0.7), abs=0.01)


def test_absorption_without_a_volume_is_per_cubic_meter():
    advice = judge(t60=0.8).advice
    assert advice.absorption_m2 is None
    assert advice.summary.startswith("For every 10 m³ of room, add 2.0 m²")
    assert "100% more absorption" in advice.explanation


def test_distant_microphone_moves_only_as_far_as_needed():
    advice = judge(c50=17, drr=5).advice
    assert (advice.action, advice.distance_ratio) == ("move_closer", 0.5)
    assert advice.predicted["drr_db"] == pytest.approx(11.02, abs=0.01)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, "none"),
        ({"t60": 0.39}, "none"),
        ({"snr": 18}, "reduce_noise"),
        ({"snr": 24, "c50": 17, "drr": 5}, "move_closer"),
        ({"c50": 17, "drr": 19}, "add_absorption"),
        ({"clipped_share": 0.02, "t60": 1}, "lower_gain"),
        ({"bandwidth_hz": 3600}, "change_recorder"),
        ({"speech_s": 2}, "record_more"),
        ({"use": "classroom", "t60": 1.2, "c50": -1, "drr": -8}, "add_absorption"),
    ],
)
def test_advice_addresses_the_cause(values, expected):
    assert judge(**values).advice.action == expected


def test_summary_names_what_a_model_cannot_judge():
    check = judge(t60_s=None, snr_db=None)
    assert (check.room.verdict, check.noise.verdict) == (None, None)
    assert check.summary.endswith("but the room and the noise could not be judged.")


def test_summary_lists_every_failing_aspect():
    summary = judge(t60=1.2, c50=2, drr=-2, snr=15).summary
    assert summary.endswith(": the room, the placement and the noise fail.")


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    use=st.sampled_from(list(USE_PROFILES)),
    t60=st.floats(0.05, 8),
    c50=st.floats(-15, 60),
    drr=st.floats(-25, 50),
    snr=st.floats(-10, 80),
)
def test_advice_improves_a_missed_limit_and_worsens_nothing(use, t60, c50, drr, snr):
    check = judge(use, 100, t60=t60, c50=c50, drr=drr, snr=snr)
    criteria = [x for aspect in check.aspects.values() for x in aspect.criteria]
    gains = {
        x.parameter: (check.advice.predicted[x.parameter] - x.value) * (1 if x.is_minimum else -1)
        for x in criteria
        if x.parameter in check.advice.predicted
    }
    assert all(gain > -0.01 for gain in gains.values())
    if failed := [x.parameter for x in criteria if x.verdict == "fail"]:
        assert any(gains.get(name, 0) > 0 for name in failed)
