import numpy as np
import pytest
import torch
from helpers import DATA, RATE, load_example

from roomear.dsp.spectral import compute_power_spectrogram
from roomear.inference.backend import OnnxBackend
from roomear.inference.chunking import Chunk
from roomear.model_file import GAMPER_MODELS, ModelFile, list_bundled_models
from roomear.networks import head
from roomear.networks.gamper import compute_a_weighting
from roomear.networks.spectral import compute_istft, compute_stft
from roomear.training.optimizers import orthogonalize
from roomear.training.registry import ARCHITECTURES, load_network

pytestmark = pytest.mark.slow

# Gamper 2020, Table IV: the input and each layer's output, for one second.
TABLE_IV = {
    "stft64": "33x501 8x125 8x63 8x32 8x32 8x32 3x15",
    "mel64": "16x501 7x125 7x63 7x32 7x32 7x32 3x15",
    "stft128": "65x251 16x62 8x62 8x31 8x31 8x31 3x15",
    "mel128": "32x251 15x62 8x62 8x31 8x31 8x31 3x15",
    "stft256": "129x126 32x31 16x31 8x31 8x31 8x31 3x15",
    "mel256": "64x126 31x31 16x31 8x31 8x31 8x31 3x15",
    "stft512": "257x63 64x31 32x31 16x31 8x31 8x31 3x15",
    "mel512": "128x63 63x31 32x31 16x31 8x31 8x31 3x15",
}


def load_clips(sample_count):
    return torch.tensor(
        np.stack([load_example(name)[:sample_count] for name in ("hall", "office")])
    )


@pytest.mark.parametrize("arch", GAMPER_MODELS)
def test_gamper_layer_shapes_and_parameter_count_match_paper(arch):
    network = ARCHITECTURES[arch].create_network()
    activations = [network.compute_features(load_clips(RATE)).transpose(1, 2)[:, None]]
    for layer in network.cnn:
        activations.append(layer(activations[-1]))
    assert " ".join("{}x{}".format(*x.shape[2:]) for x in activations) == TABLE_IV[arch]
    assert round(sum(parameter.numel() for parameter in network.parameters()), -3) == 74_000


def test_a_weighting_matches_iec_61672():
    gain_db = 10 * np.log10(compute_a_weighting(np.array([100, 1000, 3981])))
    assert gain_db == pytest.approx([-19.1, 0, 1], abs=0.06)


@pytest.mark.parametrize("arch", ["roomear", "stft64"])
def test_torch_spectrogram_matches_numpy(arch):
    network, clips = ARCHITECTURES[arch].create_network(), load_clips(RATE)
    power = network.compute_model_input(clips)[0].numpy()
    expected = compute_power_spectrogram(clips[0].numpy(), network.n_fft)[: len(power)]
    np.testing.assert_allclose(power, expected, atol=1e-5 * expected.max())


def test_istft_inverts_stft():
    clips = load_clips(16_384)
    restored = compute_istft(compute_stft(clips, 512, 128))
    torch.testing.assert_close(restored[:, 256:-256], clips[:, 256:-256], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("source", "tolerance_db"),
    [
        ("default", 0.3),
        ("large", 0.01),
        ("mel128", 0.01),
        ("stft512", 0.01),
        (DATA / "format-1/tuned.onnx", 0.5),
    ],
)
def test_loaded_network_matches_model_file(source, tolerance_db):
    model, clips = ModelFile(source), load_clips(320 * 256)
    with torch.no_grad():
        outputs = load_network(model).eval()(clips)
    expected = OnnxBackend(model).run_batch([Chunk.from_samples(x) for x in clips.numpy()])
    assert outputs[:, 0].tolist() == pytest.approx(
        [output.parameters[0] for output in expected], abs=tolerance_db
    )


def test_label_normalization_inverts_output_scaling():
    layer = head.ParameterHead(4, 8)
    outputs = torch.randn(5, len(head.OUTPUTS), generator=torch.Generator().manual_seed(0))
    labels = layer.denormalize_outputs(outputs)[:, : len(head.SCALINGS)]
    torch.testing.assert_close(layer.normalize_labels(labels), outputs[:, : len(head.SCALINGS)])


def test_bundled_models_contain_no_source_paths():
    for name in list_bundled_models():
        content = ModelFile(name).content
        assert b".py" not in content[:20_000]
        assert b"site-packages" not in content


def test_orthogonalize_equalizes_singular_values():
    matrices = torch.randn(2, 16, 64, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalize(matrices * torch.linspace(0.2, 3, 16)[:, None]))
    assert 0.6 < values.min() < values.max() < 1.3
