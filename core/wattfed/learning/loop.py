"""This module has the training loop that every task uses."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from wattfed.config.sections import TrainingSettings
from wattfed.federation.learner import LocalWork, Weights, seed_from
from wattfed.learning.dropout import Dropout
from wattfed.learning.memory import keep_freed_memory
from wattfed.progress import check_cancelled


class _Adam:
    """This calls torch's fused Adam step directly. torch's `Adam` class imports the compiler: a second and 80 MB."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self._parameters: list[Tensor] = list(parameters)
        self._means, self._squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
        self._steps = [torch.zeros((), device=each.device) for each in parameters]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self._parameters]
        usual: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False}
        adam(
            self._parameters,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            lr=rate,
            maximize=False,
            **usual,
        )
        for each in self._parameters:
            each.grad = None


def _replace_gradients(parameters: list[nn.Parameter], change: Callable[[Weights], Weights]) -> None:
    flat = torch.cat([(torch.zeros_like(each) if each.grad is None else each.grad).flatten() for each in parameters])
    changed = torch.as_tensor(change(flat.cpu().numpy()), dtype=flat.dtype, device=flat.device)
    for tensor, piece in zip(parameters, changed.split([each.numel() for each in parameters]), strict=True):
        tensor.grad = piece.view_as(tensor)


def _has_bfloat16() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def fit(
    network: nn.Module,
    examples: Callable[[np.random.Generator], Sequence[Tensor]],
    loss: Callable[..., Tensor],
    settings: TrainingSettings,
    work: LocalWork,
    of_epochs: int,
) -> None:
    """Trains `network` in place. `examples` returns an epoch's tensors, and `loss` takes a batch of each tensor.

    The optimizer starts afresh, so that an agent's whole state is its weights.
    """
    parameters = list(network.parameters())
    anchors = [tensor.detach().clone() for tensor in parameters] if work.proximal else []
    optimizer = _Adam(parameters)
    rng = np.random.default_rng(work.seed)
    if recurrent := parameters[0].is_cpu and any(isinstance(each, nn.LSTM) for each in network.modules()):
        keep_freed_memory()
    # Only an LSTM gains much from bfloat16 arithmetic. The weights, the optimizer and inference stay in float32.
    use_bfloat16 = recurrent and settings.precision == "auto" and _has_bfloat16()
    for number, layer in enumerate(each for each in network.modules() if isinstance(each, Dropout)):
        layer.rate = settings.dropout or 0
        layer.generator.manual_seed(seed_from(work.seed, "dropout", number))
    network.train()
    for epoch in work.epochs:
        tensors = [tensor.to(parameters[0].device) for tensor in examples(rng)]
        order = torch.from_numpy(rng.permutation(len(tensors[0]))).to(parameters[0].device)
        batches = order.tensor_split(
            min(max(math.ceil(len(order) / settings.batch_size), settings.min_batches), len(order))
        )
        for number, rows in enumerate(batches):
            check_cancelled()
            with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
                cost = loss(*(tensor[rows] for tensor in tensors))
            for tensor, anchor in zip(parameters, anchors, strict=False):
                cost = cost + work.proximal / 2 * (tensor - anchor).square().sum()
            torch.autograd.backward(cost)
            if work.on_gradient:
                _replace_gradients(parameters, work.on_gradient)
            done = (epoch + number / len(batches)) / of_epochs if settings.schedule == "cosine" else 0
            optimizer.step(settings.learning_rate * (1 + math.cos(math.pi * done)) / 2)
