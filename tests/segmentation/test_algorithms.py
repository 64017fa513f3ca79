from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from roomear.segmentation.changes import partition_optimally
from roomear.segmentation.clips import is_duplicate_channel
from roomear.segmentation.phrases import NO_CUT, EdgePauses, find_phrases
from roomear.segmentation.planning import select_best_intervals
from roomear.segmentation.timeline import Timeline

seeded = settings(derandomize=True, max_examples=40, database=None, deadline=None)


def iterate_subsets(items):
    return (subset for size in range(len(items) + 1) for subset in combinations(items, size))


def create_timeline(pattern):
    """One frame per character: `#` is speech, `.` a pause, and `m` music as loud as speech."""
    frames = np.array(list(pattern))
    is_speech = frames == "#"
    noise_power = np.where(frames == "m", 1, 1e-4)
    return Timeline(np.where(is_speech, 5, -5), 1.0 * is_speech, noise_power, None, None)


@seeded
@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3), st.integers(-2, 9)), max_size=7))
def test_select_best_intervals_matches_exhaustive_search(specs):
    intervals = sorted((first + length, first, score) for first, length, score in specs)
    lasts, firsts, scores = np.array(intervals, int).reshape(-1, 3).T

    def is_disjoint(indices):
        return all(lasts[left] < firsts[right] for left, right in pairwise(indices))

    selected = select_best_intervals(firsts, lasts, scores)
    assert is_disjoint(selected)
    subsets = filter(is_disjoint, iterate_subsets(range(len(intervals))))
    assert scores[selected].sum() == max(scores[list(subset)].sum() for subset in subsets)


@seeded
@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 3)), min_size=1, max_size=6))
def test_partition_optimally_matches_exhaustive_search(items):
    values, weights = np.array(items, float).T

    def compute_cost(boundaries):
        sections = zip(np.split(values, boundaries), np.split(weights, boundaries), strict=True)
        return sum(4 + w @ (v - np.average(v, weights=w)) ** 2 for v, w in sections)

    sections = partition_optimally(values[:, None], weights, 4)
    expected = min(map(compute_cost, iterate_subsets(range(1, len(values)))))
    assert compute_cost(np.flatnonzero(np.diff(sections)) + 1) == pytest.approx(expected)


def test_stop_closure_is_not_a_pause():
    phrases = find_phrases(create_timeline("....###.....#......###...."), EdgePauses(0, 0))
    assert (phrases.starts.tolist(), phrases.stops.tolist()) == ([4, 19], [13, 22])
    assert (phrases.start_cuts.tolist(), phrases.stop_cuts.tolist()) == ([0, 16], [16, 26])


@pytest.mark.parametrize(
    ("pattern", "edge_pause"), [("######", 0), ("mmmmmmmmm###mmmmmmmmm", 0), ("..###..", 3)]
)
def test_phrase_has_no_cut_in_speech_music_or_a_short_edge(pattern, edge_pause):
    phrases = find_phrases(create_timeline(pattern), EdgePauses(edge_pause, edge_pause))
    assert phrases.start_cuts.tolist() == phrases.stop_cuts.tolist() == [NO_CUT]


@pytest.mark.parametrize(
    ("mixing", "expected"),
    [
        ([[1, 0], [1, 0]], [False, True]),
        ([[1, 0], [-1.5, 0.1]], [False, True]),
        ([[0.1, 0], [1, 0]], [True, False]),
        ([[1, 0.3], [0.3, 1]], [False, False]),
        ([[0, 0], [1, 0]], [False, False]),
    ],
)
def test_one_of_two_equal_channels_is_a_duplicate(mixing, expected):
    samples = np.array(mixing) @ np.random.default_rng(0).normal(size=(2, 8000))
    assert [is_duplicate_channel(samples, index) for index in (0, 1)] == expected
