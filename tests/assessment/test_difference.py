import math

import pytest
from hypothesis import given, settings, strategies as st

from roomear.assessment.difference import INDEPENDENT_ERRORS, Calibration, compute_difference
from roomear.assessment.parameters import Interval


def create_interval(value, half_width):
    return Interval(value, value - half_width, value + half_width)


def test_independent_errors_add_in_quadrature():
    difference = compute_difference(
        "c50_db", create_interval(10, 3), create_interval(16, 4), INDEPENDENT_ERRORS
    )
    assert (difference.change, difference.low, difference.high) == (6, 1, 11)
    assert difference.is_real
    assert difference.is_improvement


def test_t60_is_compared_as_a_ratio():
    before, after = Interval(1, 1 / 1.2, 1.2), Interval(0.5, 0.5, 0.5)
    difference = compute_difference("t60_s", before, after, INDEPENDENT_ERRORS)
    assert (difference.low, difference.high) == pytest.approx((0.5 / 1.2 - 1, -0.4), abs=1e-3)
    assert difference.is_improvement


def test_missing_intervals_give_no_verdict():
    difference = compute_difference("drr_db", Interval(1), Interval(9), INDEPENDENT_ERRORS)
    assert (difference.change, difference.low, difference.is_real) == (8, None, None)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    change=st.floats(-30, 30),
    half_width=st.floats(0.5, 8),
    calibration=st.builds(Calibration, st.floats(0.2, 1), st.floats(0, 0.9)),
)
def test_interval_is_consistent_with_its_verdict(change, half_width, calibration):
    before, after = create_interval(0, half_width), create_interval(change, half_width)
    forward = compute_difference("c50_db", before, after, calibration)
    backward = compute_difference("c50_db", after, before, calibration)
    assert forward.low <= forward.change <= forward.high
    assert forward.low * forward.high >= 0 if forward.is_real else forward.low <= 0 <= forward.high
    assert forward.high - forward.low <= 2 * math.hypot(half_width, half_width) + 0.002
    assert (forward.low, forward.high) == pytest.approx((-backward.high, -backward.low))
