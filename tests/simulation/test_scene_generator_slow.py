from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import RATE

from roomear.dsp.levels import compute_active_power
from roomear.simulation import batch_effects, pools
from roomear.simulation.scene_config import PAPER_SCENES, SceneConfig
from roomear.simulation.scene_generator import SceneGenerator
from roomear.simulation.source_data import SourceData

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    sizes = {"rir": 16, "noise": 3, "event": 2, "speech": 3, "coded": 1}
    monkeypatch.setattr(pools, "BLOCK_SIZES", sizes)
    torch.manual_seed(0)


def open_pools(config, device="cpu", worker_count=0):
    white_noise = np.random.default_rng(1).standard_normal(10 * RATE, np.float32)
    data = SourceData([white_noise], np.full((1, 3), 60, "f4"), 1)
    return pools.RecordPools(data, config, [0], torch.device(device), worker_count)


def test_labels_match_component_energies():
    with open_pools(PAPER_SCENES) as record_pools:
        audio, components, labels = (
            x.numpy() for x in SceneGenerator(record_pools).sample_batch(24, 192)
        )
    has_speech = np.isfinite(labels[:, 0])
    assert has_speech.sum() > 20
    assert np.abs(audio - components.sum(1)).max() < 1e-3 * np.abs(audio).max()
    c50_errors_db = []
    for (early, late, noise), label in zip(components[has_speech], labels[has_speech], strict=True):
        snr_db = 10 * np.log10(compute_active_power(early + late) / np.mean(noise**2))
        assert snr_db == pytest.approx(label[3], abs=0.01)
        c50_errors_db.append(10 * np.log10(np.sum(early**2) / np.sum(late**2)) - label[0])
    assert np.median(np.abs(c50_errors_db)) < 0.7


def test_processed_batch_is_finite_and_has_unlabeled_events():
    with open_pools(SceneConfig()) as record_pools:
        audio, components, labels = SceneGenerator(record_pools).sample_batch(61, 48)
    assert audio.shape == (61, 48 * 256)
    assert audio.isfinite().all()
    assert labels[-6:].isnan().all()
    assert not components[-6:, :2].any()
    assert labels[:6, 3].isnan().all()  # a denoiser or a gate leaves the SNR undefined


def test_batch_never_reads_device_values_on_host():
    with open_pools(SceneConfig(), "meta") as record_pools:
        assert SceneGenerator(record_pools).sample_batch(64, 48).audio.is_meta


def test_workers_sample_same_records():
    config = replace(PAPER_SCENES, noise_probabilities={"white": 1})
    with open_pools(config) as local, open_pools(config, worker_count=2) as remote:
        assert torch.equal(local["rir"].fields["labels"], remote["rir"].fields["labels"])


def test_gate_attenuates_only_quiet_part():
    tone = torch.sin(torch.arange(RATE).float())
    gated = batch_effects.apply_gate(torch.cat([tone, tone / 1e4]).expand(8, -1))
    torch.testing.assert_close(gated[:, :8000], tone[:8000].expand(8, -1))
    assert (gated[:, -1000:].abs() < 1e-4 / 2).all()
