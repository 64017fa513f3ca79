"""Optimizers: Muon on a network's inner matrices with Adam on the rest, or plain SGD."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from roomear.networks.base import select_compute_dtype

MUON_LEARNING_RATE = 0.003
ADAM_LEARNING_RATE = 0.001
SGD_LEARNING_RATE = 0.01
MUON_MOMENTUM = 0.95
WEIGHT_DECAY = 0.03


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices`, (count, rows, columns), near one (Newton-Schulz)."""
    row_count, column_count = matrices.shape[1:]
    is_tall = row_count > column_count
    x = matrices.mT if is_tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(select_compute_dtype(x))
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return (x.mT * (row_count / column_count) ** 0.5 if is_tall else x).float()


class Muon(torch.optim.Optimizer):
    """Orthogonalized momentum. Unlike `torch.optim.Muon`, it accepts convolution kernels."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the parameters from their gradients, one batch per shape."""
        for group in self.param_groups:
            parameters = group["params"]
            gradients = torch.stack([parameter.grad.flatten(1) for parameter in parameters])
            state = self.state[parameters[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - MUON_MOMENTUM)
            updates = orthogonalize(gradients.lerp(momentum, MUON_MOMENTUM))
            for parameter, update in zip(parameters, updates, strict=True):
                update = update.reshape(parameter.shape).add(parameter, alpha=WEIGHT_DECAY)
                parameter.addcmul_(update, group["lr"], value=-1)


def create_optimizers(network: nn.Module, *, sgd: bool) -> list[torch.optim.Optimizer]:
    """Return optimizers that cover the parameters of `network`, on its device.

    Muon takes the weight matrices, except those of output layers, whose names start with `out_`.
    """
    device = next(network.parameters()).device
    optimizers: list[torch.optim.Optimizer]
    if sgd:
        optimizers = [torch.optim.SGD(network.parameters(), SGD_LEARNING_RATE, fused=True)]
    else:
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in network.named_parameters():
            is_matrix = parameter.ndim > 1 and "weight" in name and ".out_" not in f".{name}"
            (matrices if is_matrix else others).append(parameter)
        optimizers = [
            Muon(matrices, MUON_LEARNING_RATE),
            torch.optim.Adam(
                others,
                ADAM_LEARNING_RATE,
                (0.9, 0.98),
                fused=True,
                capturable=device.type == "cuda",
            ),
        ]
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        group["lr"] = torch.tensor(group["lr"], device=device)
    return optimizers


def step_optimizers(
    optimizers: Iterable[torch.optim.Optimizer], learning_rate_factor: float | Tensor
) -> None:
    """Take one step, at `learning_rate_factor` times each optimizer's own learning rate."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"].fill_(learning_rate_factor * optimizer.defaults["lr"])
        optimizer.step()
