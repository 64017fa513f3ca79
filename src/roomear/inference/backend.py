"""Running a model on chunks. No other module knows the tensors of a model file."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple, Protocol

import numpy as np

from roomear.audio import FloatArray
from roomear.dsp.spectral import compute_power_spectrogram
from roomear.inference.chunking import N_FFT, Chunk
from roomear.model_file import ModelFile

# Larger batches no longer fit in a core's cache, and run slower.
MAX_BATCH_FRAMES = 700


class ChunkOutput(NamedTuple):
    """A model's outputs for one chunk.

    Attributes:
        evidence: Additive statistics, shape (steps, n). A format 1 model gives a single step.
        parameters: The model's outputs for the whole chunk, shape (outputs,).
        speech_logits: Shape (logits,), from a model that detects speech.
        fractions: Log power fractions, shape (logits, 3, 16), from a model that gives them.
    """

    evidence: FloatArray
    parameters: FloatArray
    speech_logits: FloatArray | None = None
    fractions: FloatArray | None = None


class Backend(Protocol):
    """Runs `model` on some device.

    Attributes:
        evidence_size: The length n of an evidence vector.
        frames_per_step: Spectrogram frames per row of evidence, or None for one row per chunk.
        frames_per_logit: Spectrogram frames per speech logit.
    """

    model: ModelFile
    evidence_size: int
    frames_per_step: int | None
    frames_per_logit: int

    def run_batch(self, chunks: Sequence[Chunk]) -> list[ChunkOutput]:
        """Return the outputs for `chunks`, which may differ in length and source."""

    def predict_parameters(self, evidence: np.ndarray) -> FloatArray:
        """Map sums of evidence, shape (rows, n), to the model's outputs, shape (rows, outputs)."""


class OnnxBackend:
    """A `Backend` for model formats 1 and 2 on one CPU core. Thread-safe.

    Raises:
        RoomearError: If the graph of `model` does not match its metadata.
    """

    def __init__(self, model: ModelFile) -> None:
        self.model = model
        with model.wrap_load_errors():
            settings = model.description["features"]
            self._is_batched = model.description["format"] >= 2
            self._n_fft = {"power": settings.get("window"), "nira": None}[settings["kind"]]
            self._frame_multiple = int(settings["frame_multiple"])
            self.frames_per_step = int(settings["frames_per_step"]) if self._is_batched else None
            self.frames_per_logit = int(settings.get("frames_per_logit", 2))
            features, pooled = model.session.get_inputs()
            self.evidence_size = int(pooled.shape[1])
            self._output_names = [output.name for output in model.session.get_outputs()]
            # The graph requires both inputs, even where only one is of interest.
            self._unused_evidence = np.ones((1, self.evidence_size), np.float32)
            self._unused_features = np.ones(
                (1, settings["fewest_frames"], features.shape[-1]), np.float32
            )
            self.predict_parameters(self._unused_evidence).reshape(len(model.outputs))

    def _compute_features(self, chunk: Chunk) -> FloatArray:
        if self._n_fft is None:
            from roomear.dsp.nira import nira_features

            features = nira_features(chunk.hops.ravel())[None].astype(np.float32)
        elif self._n_fft == N_FFT:
            features = chunk.power
        else:
            features = compute_power_spectrogram(chunk.hops.ravel(), self._n_fft)
        return features[: len(features) // self._frame_multiple * self._frame_multiple]

    def _run_session(self, features: FloatArray, pooled: FloatArray) -> dict[str, FloatArray]:
        inputs = {"features": features if self._is_batched else features[0], "pooled": pooled}
        values = self.model.session.run(self._output_names, inputs)
        return dict(zip(self._output_names, values, strict=True))

    def run_batch(self, chunks: Sequence[Chunk]) -> list[ChunkOutput]:
        """Return the outputs for `chunks`. Chunks of equal length share a call to the model.

        Networks normalize over each chunk, so padding to a common length would change the result.
        """
        features = [self._compute_features(chunk) for chunk in chunks]
        indices_by_length = defaultdict(list)
        for index, frames in enumerate(features):
            indices_by_length[len(frames)].append(index)
        outputs = {}
        for length, indices in indices_by_length.items():
            batch_size = max(1, MAX_BATCH_FRAMES // length) if self._is_batched else 1
            for batch in batched(indices, batch_size, strict=False):
                rows = [features[index] for index in batch]
                stacked = np.stack(rows) if len(rows) > 1 else rows[0][None]
                tensors = self._run_session(stacked, self._unused_evidence)
                for row, index in enumerate(batch):
                    outputs[index] = ChunkOutput(
                        tensors["evidence"][row].reshape(-1, self.evidence_size),
                        tensors["figures"][row],
                        tensors["speech"][row] if "speech" in tensors else None,
                        tensors["fractions"][row] if "fractions" in tensors else None,
                    )
        return [outputs[index] for index in range(len(chunks))]

    def predict_parameters(self, evidence: np.ndarray) -> FloatArray:
        """Map sums of evidence, shape (rows, n), to the model's outputs, shape (rows, outputs)."""
        pooled = evidence.astype(np.float32, copy=False)
        if not len(pooled):
            return np.empty((0, len(self.model.outputs)), np.float32)
        batches = [pooled] if self._is_batched else pooled[:, None]
        return np.concatenate(
            [self._run_session(self._unused_features, batch)["figures"][1:] for batch in batches]
        )
