"""Training the network: with cross-entropy first, then with lattice-free MMI too."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from roomear.asr.neural.dataset import (
    BATCH_SIZE,
    EXCERPT_FRAMES,
    Batch,
    ExcerptSampler,
    TrainingClip,
)
from roomear.asr.neural.lfmmi import StateBigram
from roomear.asr.neural.network import STRIDE, ConvolutionalNetwork, use_torch_threads
from roomear.training.optimizers import create_optimizers, step_optimizers

EPOCHS = 20  # an epoch has as many frames as the clean corpus
MIN_STEPS = 40
PEAK_LEARNING_RATE_FACTOR = 2.5
WARMUP_STEPS = 20
DECAY_FRACTION = 0.8  # of the steps, at the end
LFMMI_FRACTION = 0.28  # of the steps, at the end
CROSS_ENTROPY_WEIGHT = 0.2  # while LF-MMI is on
CLEAN_FEATURE_WEIGHT = 0.22


def _compute_loss(
    network: ConvolutionalNetwork, batch: Batch, bigram: StateBigram | None
) -> Tensor:
    log_posteriors, hidden = network(batch.log_mel, batch.c50)
    is_known = batch.states >= 0
    target_scores = log_posteriors.gather(2, batch.states.clamp(min=0)) * is_known
    loss: Tensor = -target_scores.sum() / (is_known.sum() + 1)
    if bigram:
        gradient = bigram.compute_gradient(log_posteriors.detach().numpy(), batch.states.numpy())
        lfmmi_surrogate = (torch.from_numpy(gradient) * log_posteriors).sum(2).mean()
        loss = CROSS_ENTROPY_WEIGHT * loss + lfmmi_surrogate
    clean_loss = F.mse_loss(network.out_clean(hidden.float()), batch.clean_log_mel)
    return loss + CLEAN_FEATURE_WEIGHT * clean_loss


def train_network(
    clean: Sequence[TrainingClip],
    reverberant: Sequence[TrainingClip],
    state_count: int,
    *,
    uses_c50: bool = True,
    seed: int = 0,
    thread_count: int = 1,
) -> ConvolutionalNetwork:
    """Train a network for a number of steps that is proportional to the clean speech.

    Args:
        clean: One unprocessed clip of each utterance.
        reverberant: Their renderings.
        state_count: The number of tied states.
        uses_c50: False for the control, which ignores C50.
        seed: Selects the initial weights and the excerpts.
        thread_count: The number of CPU threads.

    Returns:
        The network, whose acoustic scale is not tuned yet.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = ConvolutionalNetwork(state_count, uses_c50=uses_c50)
    network.to(memory_format=torch.channels_last)
    states = np.concatenate([clip.states for clip in clean])
    counts = np.bincount(states[states >= 0], minlength=state_count) + 1
    bigram = StateBigram(states, (counts / counts.sum()).astype(np.float32), STRIDE)
    network.log_priors.copy_(torch.tensor(bigram.priors).log())
    sampler = ExcerptSampler(clean, reverberant, seed)
    optimizers = create_optimizers(network, sgd=False)
    step_count = max(MIN_STEPS, EPOCHS * len(states) // (EXCERPT_FRAMES * BATCH_SIZE))
    with use_torch_threads(thread_count):
        for step in range(step_count):
            remaining_fraction = 1 - step / step_count
            uses_lfmmi = remaining_fraction < LFMMI_FRACTION
            network.zero_grad()
            loss = _compute_loss(network, sampler.sample_batch(), bigram if uses_lfmmi else None)
            torch.autograd.backward(loss)
            schedule = min(1, (step + 1) / WARMUP_STEPS, remaining_fraction / DECAY_FRACTION)
            step_optimizers(optimizers, PEAK_LEARNING_RATE_FACTOR * schedule)
    return network
