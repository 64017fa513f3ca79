"""Writing networks as model files. docs/formats.md describes the file."""

import json
import logging
import warnings
from collections.abc import Iterable, Mapping
from itertools import chain

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from roomear.audio import SAMPLE_RATE
from roomear.io.filesystem import PathLike, write_atomically
from roomear.model_file import METADATA_KEY, MODEL_FORMAT, import_onnxruntime
from roomear.networks.base import Network
from roomear.networks.default import PoolingNetwork
from roomear.training.quantization import quantize_graph, store_half_precision
from roomear.training.registry import ARCHITECTURES, WEIGHT_PREFIX

MEL_BLOCK_COUNT = 4


class _ChunkGraph(nn.Module):
    """Model format 1: one chunk in, its total evidence out."""

    output_names: tuple[str, ...] = ("evidence", "figures")

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        # The mel matrix is mostly zeros, so each block of bands multiplies only its own bins.
        self.mel_blocks = []
        if network.mel_matrix is not None:
            for block in network.mel_matrix.tensor_split(MEL_BLOCK_COUNT, 1):
                used_bins = block.any(1).nonzero()
                bins = slice(int(used_bins[0]), int(used_bins[-1]) + 1)
                self.mel_blocks.append((bins, block[bins].contiguous()))

    def _apply_mel_matrix(self, power: Tensor) -> Tensor:
        products = [power[..., bins] @ block for bins, block in self.mel_blocks]
        return torch.cat(products, -1) if products else power

    def forward(self, features: Tensor, pooled: Tensor) -> tuple[Tensor | None, ...]:
        evidence = self.network.encode_features(self._apply_mel_matrix(features)[None])[0][:, 0]
        return evidence, self.network.predict_parameters(torch.cat([evidence, pooled]))


class _BatchGraph(_ChunkGraph):
    """Model format 2: a batch of chunks in, the evidence of each step out."""

    output_names = ("evidence", "figures", "speech", "fractions")

    def forward(self, features: Tensor, pooled: Tensor) -> tuple[Tensor | None, ...]:
        evidence, *frame_outputs = self.network.encode_features(self._apply_mel_matrix(features))
        assert evidence is not None
        totals = (torch.ones_like(evidence[:, None, :, 0]) @ evidence)[:, 0]
        return (
            evidence,
            self.network.predict_parameters(torch.cat([totals, pooled])),
            *frame_outputs,
        )


def write_model(model: onnx.ModelProto, description: Mapping[str, object], path: PathLike) -> None:
    """Write `model` with `description` as its metadata, without the exporter's source paths."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description)})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _trace_graph(graph: _ChunkGraph, features: Tensor, pooled: Tensor) -> onnx.ModelProto:
    """Convert `graph` to ONNX, folding constants but keeping the weights under their names."""
    dynamic, multiple = torch.export.Dim.DYNAMIC, graph.network.frame_multiple
    frames = multiple * torch.export.Dim("steps", min=2) if multiple > 1 else dynamic
    is_batched = isinstance(graph, _BatchGraph)
    shapes = ({0: dynamic, 1: frames}, {0: dynamic}) if is_batched else ({0: frames}, None)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph.eval(),
            (features, pooled) if is_batched else (features[0], pooled[:1]),
            input_names=["features", "pooled"],
            output_names=graph.output_names,
            dynamic_shapes=shapes,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    weight_names = set(graph.network.state_dict(prefix=WEIGHT_PREFIX))
    onnxscript.optimizer.fold_constants(
        program.model,
        should_fold=lambda node: (
            False if any(value and value.name in weight_names for value in node.inputs) else None
        ),
    )
    onnxscript.optimizer.remove_unused_nodes(program.model)
    return program.model_proto


@torch.no_grad()
def export_network(
    network: Network,
    path: PathLike,
    calibration_audio: Iterable[Tensor],
    description: Mapping[str, object],
) -> None:
    """Write `network` as a model file from which training can continue.

    Args:
        network: The network, which is moved to the CPU.
        path: The model file.
        calibration_audio: Typical batches, (batch, samples), that scale any 8-bit layers.
        description: Metadata, with at least the model's `name`.
    """
    import_onnxruntime()
    network = network.cpu().eval().to(memory_format=torch.contiguous_format)
    audio = torch.rand(3, 16 * SAMPLE_RATE)
    pooled = network.encode_features(network.compute_features(audio[:2])).evidence.sum(1)
    features: dict[str, object] = {
        "kind": "power",
        "window": network.n_fft,
        "frame_multiple": network.frame_multiple,
        "fewest_frames": network.min_frames,
    }
    graph, model_format = _ChunkGraph(network), 1
    if isinstance(network, PoolingNetwork):
        graph, model_format = _BatchGraph(network), MODEL_FORMAT
        features |= {
            "frames_per_step": network.frame_multiple,
            "frames_per_logit": network.frame_multiple // 2,
            "evidence_energy": network.head.energy_columns,
        }
    model = _trace_graph(graph, network.compute_model_input(audio).contiguous(), pooled)
    precision = ARCHITECTURES[network.arch].precision
    if precision == "float16":
        store_half_precision(model, network.state_dict(prefix=WEIGHT_PREFIX))
    elif precision == "int8":
        description = {**description, "optimized": True}
        inputs = chain.from_iterable(map(network.compute_model_input, calibration_audio))
        model = quantize_graph(
            model, [{"features": x[None].numpy(), "pooled": pooled.numpy()} for x in inputs]
        )
        # The graph no longer reads these weights, but fine-tuning does.
        stored_names = {tensor.name for tensor in model.graph.initializer}
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(tensor.half().numpy(), name)
            for name, tensor in network.state_dict(prefix=WEIGHT_PREFIX).items()
            if name not in stored_names
        )
    settings = {"format": model_format, "arch": network.arch, "features": features}
    write_model(model, {**settings, "outputs": network.outputs, **description}, path)
