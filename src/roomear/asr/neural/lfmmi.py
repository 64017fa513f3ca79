"""Lattice-free maximum mutual information, with a bigram of tied states as the denominator.

The numerator tolerates one step of misalignment, because reverberation blurs onsets. Internal
arrays have the shape (steps, states, batch), so that one sparse product advances the whole batch.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from roomear.audio import FloatArray

SMOOTHING_COUNT = 0.02  # added to every pair of states
ACOUSTIC_SCALE = 0.7
MIN_RELATIVE_SCORE = -15

type Transition = Callable[[FloatArray, int], FloatArray]  # between a step and the next


def _run_forward_backward(
    likelihoods: FloatArray, initial: FloatArray, forward: Transition, backward: Transition
) -> FloatArray:
    """Return the posterior occupancy of each state at each step."""
    occupancies, alpha = np.empty_like(likelihoods), initial
    for step, likelihood in enumerate(likelihoods):
        alpha = (forward(alpha, step - 1) if step else alpha) * likelihood
        occupancies[step] = alpha = alpha / alpha.sum(0)
    beta = np.ones_like(alpha)
    for step in reversed(range(len(likelihoods) - 1)):
        beta = backward(beta * likelihoods[step + 1], step)
        beta /= beta.sum(0)
        occupancies[step] *= beta
    occupancies /= occupancies.sum(1, keepdims=True)
    return occupancies


class StateBigram:
    """The transition probabilities between the tied states of consecutive steps.

    Args:
        states: The aligned state of each training frame, or -1 where it is unknown.
        priors: The probability of each state.
        stride: Frames per step.
    """

    def __init__(self, states: np.ndarray, priors: FloatArray, stride: int) -> None:
        counts = np.zeros((len(priors), len(priors)), np.float32)
        for lag in (stride - 1, stride, stride, stride + 1):  # excerpts are stretched in time
            is_known = (states[:-lag] >= 0) & (states[lag:] >= 0)
            np.add.at(counts, (states[:-lag][is_known], states[lag:][is_known]), 1)
        totals = (counts + SMOOTHING_COUNT).sum(1, keepdims=True)
        self.priors = priors
        self.transitions = (counts + SMOOTHING_COUNT) / totals
        self._observed = sparse.csr_array(counts / totals)
        self._observed_transposed = self._observed.T.tocsr()
        self._smoothing = SMOOTHING_COUNT / totals

    def _compute_denominator(self, likelihoods: FloatArray) -> FloatArray:
        return _run_forward_backward(
            likelihoods,
            self.priors[:, None],
            lambda alpha, _: self._observed_transposed @ alpha + self._smoothing.T @ alpha,
            lambda beta, _: self._observed @ beta + self._smoothing * beta.sum(0),
        )

    def _compute_numerator(self, likelihoods: FloatArray, allowed: np.ndarray) -> FloatArray:
        """Return the occupancies of `allowed`, shape (steps, choices, batch), which may repeat."""
        multiplicities = (allowed[:, None] == allowed[:, :, None]).sum(1, dtype=np.float32)
        transitions = self.transitions[allowed[:-1, :, None], allowed[1:, None]]
        return _run_forward_backward(
            np.take_along_axis(likelihoods, allowed, 1) / multiplicities,
            self.priors[allowed[0]],
            lambda alpha, step: (transitions[step] * alpha[:, None]).sum(0),
            lambda beta, step: (transitions[step] * beta).sum(1),
        )

    def compute_gradient(self, log_posteriors: FloatArray, states: np.ndarray) -> FloatArray:
        """Return the gradient of the loss in the scaled scores, shape (batch, steps, states).

        Args:
            log_posteriors: The network's output, shape (batch, steps, states).
            states: The aligned states, shape (batch, steps, stride); -1 where unknown.
        """
        scores = ACOUSTIC_SCALE * (log_posteriors - np.log(self.priors))
        scores -= scores.max(2, keepdims=True)
        likelihoods = np.ascontiguousarray(
            np.exp(scores.clip(MIN_RELATIVE_SCORE)).transpose(1, 2, 0)
        )
        padded = np.pad(states.clip(0).transpose(1, 2, 0), ((1, 1), (0, 0), (0, 0)), "edge")
        allowed = np.concatenate([padded[:-2], padded[1:-1], padded[2:]], 1)
        gradient = self._compute_denominator(likelihoods)
        indices = np.arange(len(allowed))[:, None, None], allowed, np.arange(len(states))
        np.subtract.at(gradient, indices, self._compute_numerator(likelihoods, allowed))
        return np.asarray(gradient.transpose(2, 0, 1) * (states >= 0).all(2, keepdims=True))
