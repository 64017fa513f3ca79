"""The neural acoustic model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from roomear.asr.acoustic_model import NamedArrays
from roomear.asr.features import N_MELS, normalize_c50
from roomear.audio import FloatArray
from roomear.networks.base import autocast_training

STRIDE = 3  # frames per output step
HIDDEN_SIZE = 256
FRONTEND_CHANNELS = 32
LOG_MEL_SCALE = 3  # brings the input to about unit variance


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set torch's number of threads inside the block."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


class AcousticNetwork(nn.Module):
    """Residual dilated convolutions over time, each with a bias that depends on C50.

    Args:
        state_count: The number of tied states.
        uses_c50: False for the control, which ignores its C50 input.
    """

    DILATIONS: ClassVar[tuple[int, ...]]
    # Each attribute's name in a recognizer file. The values must never change.
    STORED_NAMES: ClassVar[Mapping[str, str]] = {
        "log_priors": "log_priors",
        "c50_gate": "hears_c50",
        "layers": "layers",
        "out_biases": "out_shifts",
        "out_states": "out_states",
    }

    log_priors: Tensor
    c50_gate: Tensor

    def __init__(self, state_count: int, *, uses_c50: bool = True) -> None:
        super().__init__()
        self.acoustic_scale = 1.0
        self.register_buffer("log_priors", torch.zeros(state_count))
        self.register_buffer("c50_gate", torch.tensor(float(uses_c50)))
        self.layers = nn.ModuleList(
            nn.Conv2d(HIDDEN_SIZE, HIDDEN_SIZE, (1, 3), padding=(0, step), dilation=(1, step))
            for step in self.DILATIONS
        )
        self.out_biases = nn.Linear(3, HIDDEN_SIZE * len(self.DILATIONS))
        self.out_states = nn.Linear(HIDDEN_SIZE, state_count)

    def _encode_features(self, log_mel: Tensor, biases: list[Tensor]) -> Tensor:
        """Map (batch, frames, 40) to (batch, HIDDEN_SIZE, 1, steps), with one bias per layer."""
        raise NotImplementedError

    def forward(self, log_mel: Tensor, c50: Tensor) -> tuple[Tensor, Tensor]:
        """Run on `log_mel`, shape (batch, frames, 40), and normalized `c50`, shape (batch,).

        Returns:
            log_posteriors: Shape (batch, frames / STRIDE, states).
            hidden: The last layer's activations, shape (batch, frames / STRIDE, HIDDEN_SIZE).
        """
        conditioning = torch.stack([c50, c50.abs(), (c50 - 1).relu()], 1) * self.c50_gate
        with autocast_training(log_mel):
            biases = self.out_biases(conditioning)[:, :, None, None].split(HIDDEN_SIZE, 1)
            encoded = self._encode_features(log_mel / LOG_MEL_SCALE, biases)
            hidden = F.layer_norm(encoded[:, :, 0].transpose(1, 2), [HIDDEN_SIZE])
            logits: Tensor = self.out_states(hidden)
        return logits.float().log_softmax(2), hidden

    def compute_scores(self, log_mel: np.ndarray, c50_db: float) -> FloatArray:
        """Return log posteriors minus log priors, shape (frames, states)."""
        padded = np.pad(log_mel.astype(np.float32), ((0, -len(log_mel) % STRIDE), (0, 0)), "edge")
        c50 = normalize_c50(np.array([c50_db]))
        # Decoding runs in parallel processes, and a forked one has none of torch's threads.
        with torch.no_grad(), use_torch_threads(1):
            log_posteriors, _ = self(torch.from_numpy(padded)[None], torch.from_numpy(c50))
            scores = np.asarray(log_posteriors[0] - self.log_priors)
        return np.repeat(scores, STRIDE, 0)[: len(log_mel)]

    @classmethod
    def _get_stored_name(cls, key: str) -> str:
        attribute, separator, remainder = key.partition(".")
        return cls.STORED_NAMES[attribute] + separator + remainder

    def to_arrays(self) -> NamedArrays:
        """Return the parameters under the names that they have in a recognizer file."""
        state = self.state_dict()
        arrays = {self._get_stored_name(key): tensor.numpy() for key, tensor in state.items()}
        return arrays | {"scale": np.asarray(self.acoustic_scale)}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Invert `to_arrays`."""
        network = cls(len(arrays["log_priors"]))
        network.acoustic_scale = float(arrays["scale"])
        network.load_state_dict(
            {key: torch.tensor(arrays[cls._get_stored_name(key)]) for key in network.state_dict()}
        )
        return network.to(memory_format=torch.channels_last)


class ConvolutionalNetwork(AcousticNetwork):
    """The current architecture. Its front end also convolves over frequency."""

    DILATIONS = (1, 2, 3, 1, 5, 1)
    STORED_NAMES: ClassVar[Mapping[str, str]] = {
        **AcousticNetwork.STORED_NAMES,
        "frontend": "front",
        "global_context": "summary",
        "out_clean": "out_clean",
    }

    def __init__(self, state_count: int, *, uses_c50: bool = True) -> None:
        super().__init__(state_count, uses_c50=uses_c50)
        self.frontend = nn.Sequential(
            nn.Conv2d(1, FRONTEND_CHANNELS, 5, (2, STRIDE), (2, 1)),
            nn.ReLU(inplace=True),
            nn.Conv2d(FRONTEND_CHANNELS, FRONTEND_CHANNELS, 3, (2, 1), 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(FRONTEND_CHANNELS, HIDDEN_SIZE, (N_MELS // 4, 1)),
            nn.ReLU(inplace=True),
        )
        self.global_context = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.out_clean = nn.Linear(HIDDEN_SIZE, N_MELS)  # an auxiliary head: the clean log mel

    def _encode_features(self, log_mel: Tensor, biases: list[Tensor]) -> Tensor:
        image = log_mel.transpose(1, 2)[:, None].contiguous(memory_format=torch.channels_last)
        hidden: Tensor = self.frontend(image)
        for index, (layer, bias) in enumerate(zip(self.layers, biases, strict=True)):
            if index == 1:  # the mean over time represents the speaker and the noise
                hidden = hidden + self.global_context(hidden.mean((2, 3)))[:, :, None, None]
            normalized = F.layer_norm(hidden.permute(0, 2, 3, 1), [HIDDEN_SIZE]).permute(0, 3, 1, 2)
            hidden = hidden + (layer(normalized) + bias).relu()
        return hidden
