"""Tying triphone states with phonetic decision trees.

A tying is an array of tied-state indices, shape (phone, HMM state, left phone, right phone).
Phone 0 is the utterance boundary, and phone 1 is silence.
"""

import heapq
from itertools import count

import numpy as np
from scipy.cluster import hierarchy

from roomear.asr.gmm import compute_moments
from roomear.audio import FloatArray

STATES_PER_PHONE = 3
MIN_LEAF_FRAMES = 100
LEFT_AXIS = 2
RIGHT_AXIS = 3


def count_tied_states(tying: np.ndarray) -> int:
    """Return the number of tied states in `tying`."""
    return int(tying.max()) + 1


def build_monophone_tying(phone_count: int) -> np.ndarray:
    """Return the context-independent tying of `phone_count` phones, including phone 0."""
    states = np.arange(-STATES_PER_PHONE, STATES_PER_PHONE * (phone_count - 1), dtype=np.int16)
    return np.tile(states.clip(0).reshape(phone_count, -1, 1, 1), (1, 1, phone_count, phone_count))


def extract_contexts(monophone_states: np.ndarray) -> np.ndarray:
    """Return each frame's (phone, HMM state, left phone, right phone), shape (frames, 4)."""
    phones = monophone_states // STATES_PER_PHONE + 1
    hmm_states = monophone_states % STATES_PER_PHONE
    is_phone_start = np.r_[True, (hmm_states[1:] == 0) & (hmm_states[:-1] > 0)]
    sequence, positions = np.r_[0, phones[is_phone_start], 0], is_phone_start.cumsum()
    columns = [phones, hmm_states, sequence[positions - 1], sequence[positions + 1]]
    return np.column_stack(columns).astype(np.int16)


def _compute_log_likelihood(sums: np.ndarray) -> np.ndarray:
    """Score frames under their own diagonal Gaussian, up to a constant, from summed moments."""
    squares, means = np.split(sums[..., :-1] / np.maximum(sums[..., -1:], 1), 2, axis=-1)
    return np.asarray(-0.5 * sums[..., -1] * np.log(np.maximum(squares - means**2, 1e-4)).sum(-1))


def _build_questions(contexts: np.ndarray, sums: np.ndarray, phone_count: int) -> np.ndarray:
    """Return every node of an acoustic clustering of phones, shape (questions, phone_count)."""
    singletons = np.eye(phone_count, dtype=bool)
    questions = [singletons]
    for hmm_state in range(STATES_PER_PHONE):
        mask = contexts[:, 1] == hmm_state
        totals = np.zeros((phone_count, sums.shape[1]))
        np.add.at(totals, contexts[mask, 0], sums[mask])
        totals[0] = totals[1]  # the utterance boundary is clustered as silence
        means = totals[:, sums.shape[1] // 2 : -1] / np.maximum(totals[:, -1:], 1)
        nodes = list(singletons)
        for left, right in hierarchy.linkage(means, "ward")[:-1, :2].astype(int):
            nodes.append(nodes[left] | nodes[right])
        questions.append(np.array(nodes))
    return np.unique(np.concatenate(questions), axis=0)


def tie_states(
    frame_contexts: np.ndarray, frames: FloatArray, phone_count: int, max_leaves: int
) -> np.ndarray:
    """Split monophone states by their neighbors, greedily by likelihood gain.

    Args:
        frame_contexts: From `extract_contexts`, shape (frames, 4).
        frames: The features, shape (frames, dimensions).
        phone_count: The number of phones, including phone 0.
        max_leaves: The number of tied states at which splitting stops.

    Returns:
        The tying.
    """
    tying = build_monophone_tying(phone_count)
    flat_indices = np.ravel_multi_index(tuple(frame_contexts.T), tying.shape)
    unique_indices, inverse = np.unique(flat_indices, return_inverse=True)
    contexts = np.column_stack(np.unravel_index(unique_indices, tying.shape))
    sums = np.column_stack([np.bincount(inverse, column) for column in compute_moments(frames).T])
    questions = _build_questions(contexts, sums, phone_count)
    splits: list[tuple[float, int, int, np.ndarray, int, int]] = []
    tiebreaker = count()

    def push_best_split(leaf: int, members: np.ndarray) -> None:
        total, candidates = sums[members].sum(0), []
        for axis in (LEFT_AXIS, RIGHT_AXIS):
            yes = questions[:, contexts[members, axis]] @ sums[members]
            gains = _compute_log_likelihood(yes) + _compute_log_likelihood(total - yes)
            gains -= _compute_log_likelihood(total)
            gains[np.minimum(yes[:, -1], total[-1] - yes[:, -1]) < MIN_LEAF_FRAMES] = 0
            candidates.append((float(gains.max()), axis, int(gains.argmax())))
        gain, axis, question_index = max(candidates)
        if gain > 0:
            heapq.heappush(splits, (-gain, next(tiebreaker), leaf, members, axis, question_index))

    roots = tying[tuple(contexts.T)]
    for root in np.unique(roots[roots >= STATES_PER_PHONE]):  # silence is never split
        push_best_split(int(root), np.flatnonzero(roots == root))
    for new_leaf in range(count_tied_states(tying), max_leaves):
        if not splits:
            break
        _, _, leaf, members, axis, question_index = heapq.heappop(splits)
        question = questions[question_index]
        table = tying[contexts[members[0], 0], contexts[members[0], 1]]
        table[(table == leaf) & (question[:, None] if axis == LEFT_AXIS else question)] = new_leaf
        is_moved = question[contexts[members, axis]]
        push_best_split(new_leaf, members[is_moved])
        push_best_split(leaf, members[~is_moved])
    return tying
