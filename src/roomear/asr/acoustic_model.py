"""The interface between an acoustic model, the decoder and the recognizer file."""

from typing import Protocol

import numpy as np

from roomear.audio import FloatArray

type NamedArrays = dict[str, np.ndarray]


class AcousticModel(Protocol):
    """Scores the tied states of an utterance.

    Attributes:
        acoustic_scale: The weight of the scores relative to the language model.
    """

    acoustic_scale: float

    def compute_scores(self, log_mel: np.ndarray, c50_db: float) -> FloatArray:
        """Return log likelihoods, shape (frames, states), for `log_mel`, shape (frames, 40)."""

    def to_arrays(self) -> NamedArrays:
        """Return the parameters under the names that they have in a recognizer file."""
