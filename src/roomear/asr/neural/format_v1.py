"""The architecture in recognizer files of format 1, which is loaded but no longer trained."""

from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor, nn

from roomear.asr.features import N_MELS
from roomear.asr.neural.network import STRIDE, AcousticNetwork


class FormatV1Network(AcousticNetwork):
    """A plain time-delay network."""

    DILATIONS = (1, 1, 2, 3, 1)
    STORED_NAMES: ClassVar[Mapping[str, str]] = {**AcousticNetwork.STORED_NAMES, "frontend": "stem"}

    def __init__(self, state_count: int) -> None:
        super().__init__(state_count)
        hidden_size = self.out_states.in_features
        self.frontend = nn.Conv2d(N_MELS, hidden_size, (1, 3 * STRIDE), (1, STRIDE), (0, STRIDE))

    def _encode_features(self, log_mel: Tensor, biases: list[Tensor]) -> Tensor:
        hidden: Tensor = self.frontend(log_mel[:, None].permute(0, 3, 1, 2)).relu()
        for layer, bias in zip(self.layers, biases, strict=True):
            hidden = hidden + (layer(hidden) + bias).relu()
        return hidden
