"""Reduced precision: 8-bit convolutions for speed, and 16-bit weights for size."""

import logging
import tempfile
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer

from roomear.model_file import import_onnxruntime


class _CalibrationReader:
    """Feeds inputs to onnxruntime's calibrator."""

    def __init__(self, inputs: Sequence[dict[str, np.ndarray]]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def store_half_precision(model: onnx.ModelProto, names: Container[str]) -> None:
    """Convert the initializers in `names` to float16. onnxruntime casts them back on loading."""
    graph, cast_names = model.graph, {}
    for tensor in graph.initializer:
        if tensor.name in names:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
            cast_names[tensor.name] = f"{tensor.name}.float32"
    for node in graph.node:
        node.input[:] = [cast_names.get(name, name) for name in node.input]
    for name, cast_name in cast_names.items():
        cast = onnx.helper.make_node("Cast", [name], [cast_name], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)


def _select_nodes(model: onnx.ModelProto) -> list[str]:
    """Return the names of the convolutions, and of the sums and activations that follow them."""
    names, tensors = [], set()
    for node in model.graph.node:
        if node.op_type == "Conv" or (node.op_type in ("Add", "Relu") and node.input[0] in tensors):
            names.append(node.name)
            tensors.update(node.output)
    return names


def quantize_graph(
    model: onnx.ModelProto, inputs: Sequence[dict[str, np.ndarray]]
) -> onnx.ModelProto:
    """Return `model` with integer convolutions, scaled to its activations' extremes on `inputs`.

    Weights have seven bits, which processors without VNNI multiply without overflow. onnxruntime's
    portable graph optimizations are applied here, so that loading the model can skip them.
    """
    onnxruntime = import_onnxruntime()
    from onnxruntime import quantization

    model = onnxscript.optimizer.optimize(model)
    logging.disable(logging.WARNING)  # the quantizer gives advice through the root logger
    try:
        with tempfile.TemporaryDirectory() as directory:
            quantization.quantize_static(
                model,
                path := Path(directory, "quantized.onnx"),
                _CalibrationReader(inputs),
                quantization.QuantFormat.QOperator,
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=_select_nodes(model),
            )
            options = onnxruntime.SessionOptions()
            options.optimized_model_filepath = str(Path(directory, "optimized.onnx"))
            options.log_severity_level = 3
            # NCHWc block sizes depend on the processor.
            onnxruntime.InferenceSession(
                path, options, ["CPUExecutionProvider"], disabled_optimizers=["NchwcTransformer"]
            )
            return onnx.load(options.optimized_model_filepath)
    finally:
        logging.disable(logging.NOTSET)
