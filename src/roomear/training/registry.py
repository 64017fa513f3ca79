"""The trainable architectures: how each is created, trained and restored from a model file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import onnx
import torch
from torch import Tensor

from roomear.errors import RoomearError
from roomear.model_file import SIGMA_OUTPUTS, ModelFile
from roomear.networks import head
from roomear.networks.base import Network
from roomear.networks.default import RoomNetwork
from roomear.networks.gamper import STRIDES, GamperNetwork
from roomear.networks.large import LargeNetwork
from roomear.simulation.scene_config import PAPER_SCENES, SceneConfig
from roomear.training.losses import Loss, Targets, compute_gamper_loss, compute_room_loss

WEIGHT_PREFIX = "network."  # of the initializers that training continues from
# The default network's head, as model format 1 names its layers.
FORMAT_1_HEAD_LAYERS = {"hidden": "hidden", "deeper": "residual", "out_figures": "out_parameters"}


@dataclass(frozen=True)
class Architecture:
    """What the trainer and the exporter need to know about an architecture.

    Attributes:
        create_network: Returns an untrained network.
        scenes: The distribution that it is trained on.
        compute_loss: Returns its loss on a batch.
        precision: How its model file stores the weights. With "int8", the convolutions also compute
            in 8 bits.
        is_teacher: Whether other networks in the same run also learn from its outputs.
    """

    create_network: Callable[[], Network]
    scenes: SceneConfig
    compute_loss: Callable[[Any, Targets], Loss]
    precision: Literal["float32", "float16", "int8"] = "float32"
    is_teacher: bool = False


ARCHITECTURES = {
    LargeNetwork.arch: Architecture(
        LargeNetwork, SceneConfig(), compute_room_loss, precision="float16", is_teacher=True
    ),
    RoomNetwork.arch: Architecture(RoomNetwork, SceneConfig(), compute_room_loss, precision="int8"),
    **{
        arch: Architecture(partial(GamperNetwork, arch), PAPER_SCENES, compute_gamper_loss)
        for arch in STRIDES
    },
}


def migrate_format_1_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert the default network's weights from model format 1.

    Its kernels span (band, time), and its head lacks the outputs that start from C50's here.
    """
    migrated = {}
    parameter_count = len(head.SCALINGS) - 1  # all but STI
    sigma_rows = [parameter_count] * len(SIGMA_OUTPUTS)
    rows = [*range(parameter_count), 0, *sigma_rows, parameter_count + 1]
    for name, tensor in weights.items():
        layer, _, kind = name.partition(".")
        if layer in FORMAT_1_HEAD_LAYERS:
            name = f"head.{FORMAT_1_HEAD_LAYERS[layer]}.{kind}"
        if name == "stem.weight":  # (out, frame * 4 + band, patch, frame pair)
            tensor = tensor.reshape(-1, 2, 4, 3, 3).permute(0, 2, 4, 1, 3).reshape(-1, 4, 6, 3)
        elif tensor.ndim == 4:
            tensor = tensor.transpose(2, 3)
        migrated[name] = tensor[rows] if layer == "out_figures" else tensor
    return migrated


def load_network(model: ModelFile) -> Network:
    """Return the network of `model` with its stored weights.

    Raises:
        RoomearError: The model has no trainable architecture, or a weight is missing.
    """
    if model.arch not in ARCHITECTURES:
        raise RoomearError(f"{model.name} has the architecture {model.arch}, which is no network")
    network = ARCHITECTURES[model.arch].create_network()
    weights = {
        tensor.name.removeprefix(WEIGHT_PREFIX): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(model.content).graph.initializer
        if tensor.name.startswith(WEIGHT_PREFIX)
    }
    if "out_figures.weight" in weights:
        weights = migrate_format_1_weights(weights)
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if name not in weights or weights[name].shape != tensor.shape:
            raise RoomearError(
                f"{model.name} cannot be trained: it has no {name} of shape {tuple(tensor.shape)}"
            )
        tensor.copy_(weights[name])
    return network
