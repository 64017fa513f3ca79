"""The eight CNN-LSTMs of H. Gamper, "Blind C50 estimation ... using a CNN", MMSP 2020."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from roomear.audio import SAMPLE_RATE
from roomear.dsp.spectral import build_mel_matrix
from roomear.networks.base import COMPONENT_COUNT, GROUP_COUNT, Encoding, Network, autocast_training

# Table II: kernel size and channel count. The first and last layers are pooled.
LAYERS = ((5, 16), (5, 16), (3, 24), (3, 24), (3, 32), (3, 32))
# Table III: strides (frequency, time) of the first four layers.
STRIDES = {
    "stft64": ((2, 2), (1, 2), (1, 2), (1, 1)),
    "mel64": ((1, 2), (1, 2), (1, 2), (1, 1)),
    "stft128": ((2, 2), (2, 1), (1, 2), (1, 1)),
    "mel128": ((1, 2), (2, 1), (1, 2), (1, 1)),
    "stft256": ((2, 2), (2, 1), (2, 1), (1, 1)),
    "mel256": ((1, 2), (2, 1), (2, 1), (1, 1)),
    "stft512": ((2, 1), (2, 1), (2, 1), (2, 1)),
    "mel512": ((1, 1), (2, 1), (2, 1), (2, 1)),
}
LSTM_CELLS = 64
POWER_FLOOR = 1e-8  # relative to the A-weighted level
C50_OFFSET_DB = 13.0
C50_SCALE_DB = 10.0


def compute_a_weighting(frequency_hz: np.ndarray) -> np.ndarray:
    """Return the power response of IEC 61672's A-weighting, which is one at 1 kHz."""
    f2 = np.square(frequency_hz, dtype=float)
    poles = (f2 + 20.6**2) ** 2 * (f2 + 107.7**2) * (f2 + 737.9**2) * (f2 + 12_194**2) ** 2
    return np.asarray(10**0.2 * 12_194.0**4 * f2**4 / poles)


class GamperNetwork(Network):
    """Six convolutions, 64 LSTM cells and a linear output. `arch` is a key of STRIDES."""

    outputs = ("c50_db",)
    weighting: Tensor
    offset: Tensor
    gain: Tensor

    def __init__(self, arch: str) -> None:
        super().__init__()
        self.arch = arch
        self.n_fft = int(arch.lstrip("stfmel"))
        self.min_frames = SAMPLE_RATE // self.n_fft  # half a second
        weighting = compute_a_weighting(np.fft.rfftfreq(self.n_fft, 1 / SAMPLE_RATE))
        self.register_buffer("mel_matrix", None, persistent=False)
        if arch.startswith("mel"):
            mel_matrix = build_mel_matrix(self.n_fft, self.n_fft // 4)
            weighting = weighting @ mel_matrix / mel_matrix.sum(0)
            self.mel_matrix = torch.tensor(mel_matrix)
        self.register_buffer("weighting", torch.tensor(weighting).float(), persistent=False)
        self.register_buffer("offset", torch.zeros(len(weighting)))
        self.register_buffer("gain", torch.ones(len(weighting)))
        self.cnn = nn.Sequential()
        in_channels = 1
        strides = (*STRIDES[arch], (1, 1), (1, 1))
        for index, ((kernel_size, channels), stride) in enumerate(
            zip(LAYERS, strides, strict=True)
        ):
            pool = nn.MaxPool2d(3, 2) if index in (0, len(LAYERS) - 1) else nn.Identity()
            conv = nn.Conv2d(in_channels, channels, kernel_size, stride, kernel_size // 2)
            self.cnn.append(nn.Sequential(conv, pool, nn.ReLU(), nn.BatchNorm2d(channels)))
            in_channels = channels
        self.lstm = nn.LSTM(3 * in_channels, LSTM_CELLS, batch_first=True)
        self.out_c50 = nn.Linear(LSTM_CELLS, 1)
        self.out_fractions: nn.Linear | None = None
        # Gate biases for time constants of 1 to 40 steps; otherwise only the clip's end counts.
        with torch.no_grad():
            bias = torch.linspace(1, 40, LSTM_CELLS).log()
            self.get_parameter("lstm.bias_ih_l0")[: 2 * LSTM_CELLS] = torch.cat([-bias, bias])

    def compute_levels_db(self, features: Tensor) -> Tensor:
        """Return band power, (batch, frames, bands), in dB relative to the A-weighted level."""
        level = (features.mean(1, keepdim=True) * self.weighting).sum(2, keepdim=True) + 1e-30
        return (features / level + POWER_FLOOR).log() * float(10 / np.log(10))

    def fit_normalization(self, features: Iterable[Tensor]) -> None:
        """Set each band's offset and gain for zero mean and unit variance over `features`."""
        levels_db = [self.compute_levels_db(batch) for batch in features]
        self.offset = torch.stack([x.mean((0, 1)) for x in levels_db]).mean(0)
        variances = [(x - self.offset).square().mean((0, 1)) for x in levels_db]
        self.gain = torch.stack(variances).mean(0).rsqrt()

    def add_auxiliary_head(self) -> None:
        """Add a layer that predicts the components' power fractions. It is not exported."""
        self.out_fractions = nn.Linear(self.lstm.input_size, 2 * COMPONENT_COUNT * GROUP_COUNT)

    def predict_steps(self, levels_db: Tensor) -> tuple[Tensor, Tensor]:
        """Return C50 in dB after each 64 ms step, (batch, steps), and the LSTM's input."""
        x = ((levels_db - self.offset) * self.gain).transpose(1, 2)[:, None]
        with autocast_training(x):
            x = self.cnn(x)
        x = x.float().permute(0, 3, 1, 2).flatten(2)
        return self.out_c50(self.lstm(x)[0])[:, :, 0] * C50_SCALE_DB + C50_OFFSET_DB, x

    def encode_features(self, features: Tensor) -> Encoding:
        """Return one step of evidence: the estimate times the frame count, and that count."""
        frame_count = torch.ones_like(features[:, :, 0]).sum(1, keepdim=True)
        c50_db = self.predict_steps(self.compute_levels_db(features))[0][:, -1:]
        return Encoding(torch.cat([c50_db * frame_count, frame_count], 1)[:, None])

    def predict_parameters(self, evidence: Tensor) -> Tensor:
        """Return the frame-weighted mean of the chunks' estimates, (rows, 1)."""
        return evidence[:, :1] / evidence[:, 1:].clamp(min=1)
