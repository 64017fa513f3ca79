"""Train the mask network of `roomear dereverb`, and export it to ONNX.

    uv run --extra train recipes/train_mask.py src/roomear/dereverberation/mask.onnx \
        --speech SPEECH... --rirs RIRS... --noise NOISE...

The network maps the mel power of reverberant speech to a gain for each frame and mel band. Its
target is the same speech with a short reverberation tail and attenuated noise.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dereverberation.mask import MEL_BAND_COUNT, N_FFT
from roomear.dsp.spectral import build_mel_matrix
from roomear.simulation.sources import load_noises, load_rirs, load_speakers
from roomear.training.optimizers import create_optimizers, step_optimizers

BANDS_PER_PATCH = 4
PATCH_COUNT = MEL_BAND_COUNT // BANDS_PER_PATCH
LOCAL_WIDTH = 24
BOTTLENECK_WIDTH = 12
TRUNK_WIDTH = 192
FRAME_COUNT = 176  # of one training clip, 2.8 s
CLIP_LENGTH = (FRAME_COUNT + 1) * N_FFT // 2
RIR_LENGTH = 20_000  # also rendered ahead of each clip, so that a clip can start inside a decay
EARLY_LENGTH = SAMPLE_RATE // 20
TARGET_HOLD_S = 0.02  # the target keeps this much of the RIR, and then decays with TARGET_T60_S
TARGET_T60_S = 0.2
TARGET_NOISE_GAIN = 0.25
LOSS_EXPONENT = 0.12  # compression of mel power
BATCH_SIZE = 8
WARMUP_STEPS = 40


class ResidualBlock(nn.Module):
    """Add a convolution that is dilated along time to its input."""

    def __init__(self, width: int, band_kernel_size: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            width,
            width,
            (band_kernel_size, 3),
            padding=(band_kernel_size // 2, dilation),
            dilation=(1, dilation),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, width, bands, frames) to the same shape."""
        return features + self.conv(features).relu_()


class MaskNetwork(nn.Module):
    """Local convolutions around a full-band temporal trunk that runs at half the frame rate."""

    def __init__(self) -> None:
        super().__init__()
        stride = (BANDS_PER_PATCH, 1)
        self.stem = nn.Conv2d(2, LOCAL_WIDTH, (2 * BANDS_PER_PATCH, 5), stride, (2, 2))
        self.out_position = nn.Parameter(torch.zeros(1, LOCAL_WIDTH, PATCH_COUNT, 1))
        self.encoder = nn.Sequential(*(ResidualBlock(LOCAL_WIDTH, 3, d) for d in (2, 4)))
        self.squeeze = nn.Conv2d(LOCAL_WIDTH, BOTTLENECK_WIDTH, (1, 2), (1, 2))
        self.merge = nn.Linear(PATCH_COUNT * BOTTLENECK_WIDTH, TRUNK_WIDTH)
        self.lower_trunk = nn.Sequential(*(ResidualBlock(TRUNK_WIDTH, 1, d) for d in (1, 3)))
        self.context = nn.Conv2d(TRUNK_WIDTH, TRUNK_WIDTH, 1)
        self.upper_trunk = nn.Sequential(*(ResidualBlock(TRUNK_WIDTH, 1, d) for d in (6, 2, 1)))
        self.split = nn.Linear(TRUNK_WIDTH, PATCH_COUNT * BOTTLENECK_WIDTH)
        self.expand = nn.ConvTranspose2d(BOTTLENECK_WIDTH, LOCAL_WIDTH, (1, 2), (1, 2))
        self.decoder = nn.Sequential(*(ResidualBlock(LOCAL_WIDTH, 3, d) for d in (3, 1)))
        self.out_gain = nn.Linear(LOCAL_WIDTH, BANDS_PER_PATCH)
        nn.init.normal_(self.out_gain.weight, std=0.02)

    def forward(self, mel_power: Tensor) -> Tensor:
        """Map (batch, frames, bands), frames even, to natural-log power gains of that shape."""
        batch_size = mel_power.shape[0]
        band_mean = mel_power.mean(1, keepdim=True) + 1e-30
        mean = band_mean.mean(2, keepdim=True)
        band_mean = band_mean + 1e-7 * mean
        level = (mel_power / band_mean + 1e-5).log()
        planes = torch.stack([level / 2 + 1, (level + (band_mean / mean).log()) / 4 + 1], 3)
        local = self.encoder((self.stem(planes.transpose(1, 3)) + self.out_position).relu_())
        trunk = self.merge(self.squeeze(local).transpose(1, 3).flatten(2))
        trunk = self.lower_trunk(trunk[:, :, None].transpose(1, 3))
        trunk = self.upper_trunk(trunk + self.context(trunk.mean(3, keepdim=True)))
        patches = self.split(trunk.transpose(1, 3))
        patches = patches.reshape(batch_size, -1, PATCH_COUNT, BOTTLENECK_WIDTH)
        local = self.decoder(local + self.expand(patches.transpose(1, 3)))
        return self.out_gain(local.transpose(1, 3)).flatten(2) - 1


def sample_uniform(low: float, high: float) -> Tensor:
    """Return one uniform draw for each clip, shape (BATCH_SIZE, 1)."""
    return low + (high - low) * torch.rand(BATCH_SIZE, 1)


def sample_excerpts(audio: Tensor, length: int) -> Tensor:
    """Return random excerpts of `audio`, shape (BATCH_SIZE, length)."""
    return audio.unfold(0, length, 1)[torch.randint(len(audio) - length, (BATCH_SIZE,))]


def align_rirs(rirs: Sequence[FloatArray]) -> Tensor:
    """Return the RIRs from 1 ms before their onsets, shape (count, RIR_LENGTH)."""
    aligned = torch.zeros(len(rirs), RIR_LENGTH)
    for row, rir in zip(aligned, rirs, strict=True):
        onset = int(np.argmax(np.abs(rir) > np.abs(rir).max() / 4))
        kept = rir[max(0, onset - 16) :][:RIR_LENGTH]
        row[: len(kept)] = torch.from_numpy(kept)
    return aligned


def sample_batch(speech: Tensor, rirs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mel power of mixtures and of their targets, each (batch, frames, bands)."""
    energy = rirs.square()
    c50_db = 10 * (energy[:, :EARLY_LENGTH].sum(1) / energy[:, EARLY_LENGTH:].sum(1)).log10()
    weights = 0.1 + torch.sigmoid((12 - c50_db) / 2) * torch.where(c50_db < -4, 0.3, 1)
    rir = rirs[torch.multinomial(weights, BATCH_SIZE, replacement=True)]
    time_s = torch.arange(RIR_LENGTH) / SAMPLE_RATE
    # Vary the source distance and the decay rate, so that few rooms give many RIRs.
    direct_gain_db = sample_uniform(-8, 4) * (time_s < 0.004)
    rir = rir * 10 ** ((direct_gain_db + sample_uniform(-12, 12) * time_s.clamp(max=0.5)) / 20)
    target_rir = rir * 10 ** (-3 * (time_s - TARGET_HOLD_S).relu() / TARGET_T60_S)
    n_fft = 1 << (RIR_LENGTH + CLIP_LENGTH).bit_length()
    dry = torch.fft.rfft(sample_excerpts(speech, RIR_LENGTH + CLIP_LENGTH), n_fft)
    wet = torch.fft.irfft(torch.fft.rfft(torch.stack([rir, target_rir]), n_fft) * dry)
    mixture, target = wet[..., RIR_LENGTH : RIR_LENGTH + CLIP_LENGTH]
    background = sample_excerpts(noise, CLIP_LENGTH)
    background *= mixture.std(1, keepdim=True) / (background.std(1, keepdim=True) + 1e-3)
    background *= 10 ** (-sample_uniform(8, 40) / 20)
    audio = torch.stack([mixture + background, target + TARGET_NOISE_GAIN * background])
    spectrum = torch.fft.rfft(audio.unfold(2, N_FFT, N_FFT // 2) * torch.hann_window(N_FFT))
    power = spectrum.real.square() + spectrum.imag.square()
    # One clip in eight is narrowband, as 8 kHz audio is.
    power[:, ::8, :, N_FFT // 4 :] *= 1e-9
    mel_power = power @ torch.from_numpy(build_mel_matrix(N_FFT, MEL_BAND_COUNT))
    return mel_power[0], mel_power[1]


def compute_loss(log_gain: Tensor, mixture: Tensor, target: Tensor) -> Tensor:
    """Return the squared error of compressed mel power, after partial spectral whitening."""
    band_mean = mixture.mean(1, keepdim=True)
    mean = band_mean.mean(2, keepdim=True) + 1e-20
    scale = ((band_mean + 1e-5 * mean) * mean).sqrt()
    mixture, target = ((power / scale + 1e-6).log() for power in (mixture, target))
    estimate = (LOSS_EXPONENT * (mixture + log_gain)).exp()
    return 100 * F.mse_loss(estimate, (LOSS_EXPONENT * target).exp())


def train_network(speech: Tensor, rirs: Tensor, noise: Tensor, step_count: int) -> MaskNetwork:
    """Return a network trained for `step_count` steps, with a linear learning rate decay."""
    torch.manual_seed(0)
    network = MaskNetwork()
    optimizers = create_optimizers(network, sgd=False)
    losses = []
    for step in range(1, step_count + 1):
        mixture, target = sample_batch(speech, rirs, noise)
        loss = compute_loss(network(mixture), mixture, target)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        step_optimizers(optimizers, 3 * min(step / WARMUP_STEPS, 1 - step / step_count))
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"step {step}: loss {np.mean(losses[-100:]):.4f}", flush=True)
    return network


def export_network(network: MaskNetwork, path: Path) -> None:
    """Write `network` as an ONNX graph that takes one clip of any even number of frames."""
    program = torch.onnx.export(
        network.eval(),
        (torch.rand(1, FRAME_COUNT, MEL_BAND_COUNT),),
        input_names=["mel_power"],
        output_names=["log_gain"],
        dynamic_shapes=[{1: 2 * torch.export.Dim("frame_pairs", min=2)}],
        verbose=False,
    )
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces with local paths
    program.save(path, external_data=False)


def main() -> None:
    """Parse the arguments, load the data, train and export."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", type=Path)
    for name in ("--speech", "--rirs", "--noise"):
        parser.add_argument(name, nargs="+", required=True)
    parser.add_argument("--steps", type=int, default=4000)
    arguments = parser.parse_args()
    speech = torch.from_numpy(np.concatenate(list(load_speakers(arguments.speech).values())))
    noise = torch.from_numpy(np.concatenate(list(load_noises(arguments.noise).values())))
    rirs = align_rirs([rir.h for rir in load_rirs(arguments.rirs)])
    export_network(train_network(speech, rirs, noise, arguments.steps), arguments.output)


if __name__ == "__main__":
    main()
