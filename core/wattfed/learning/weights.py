"""This module builds a torch network, and moves its weights to and from a flat vector."""

from collections.abc import Callable
from threading import Lock

import torch
from torch import nn

from wattfed.config.spec import TrainingSpec
from wattfed.errors import StateError
from wattfed.federation.learner import Weights, seed_from
from wattfed.models.model import Model, TensorShapes

# torch draws initial weights from one generator for the whole process.
_GLOBAL_GENERATOR = Lock()


def build_with_seed[Built: nn.Module](build: Callable[[], Built], seed: int) -> Built:
    """Builds a network with initial weights that depend only on the seed, and leaves torch's generator as it was."""
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_from(seed, "initial weights"))
        return build()


def shapes_of(network: nn.Module) -> TensorShapes:
    return tuple((name, tuple(tensor.shape)) for name, tensor in network.named_parameters())


def weights_of(network: nn.Module) -> Weights:
    return nn.utils.parameters_to_vector(network.parameters()).detach().cpu().numpy()


@torch.no_grad()
def load_weights(network: nn.Module, weights: Weights) -> None:
    tensors = list(network.parameters())
    for tensor, piece in zip(tensors, torch.tensor(weights).split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(piece.view_as(tensor))


def build_with_weights[Built: nn.Module](
    build: Callable[[TrainingSpec], Built], spec: TrainingSpec, weights: Weights
) -> Built:
    """Builds the network with these weights, on a GPU if there is one."""
    network = build_with_seed(lambda: build(spec), spec.seed).to("cuda" if torch.cuda.is_available() else "cpu")
    if sum(tensor.numel() for tensor in network.parameters()) != len(weights):
        raise StateError("The model's tensors do not fit the network that its file describes.")
    load_weights(network, weights)
    return network


def fresh_model(build: Callable[[TrainingSpec], nn.Module], spec: TrainingSpec) -> Model:
    network = build_with_seed(lambda: build(spec), spec.seed)
    return Model(spec, shapes_of(network), weights_of(network))
