"""This module defines what every network declares, and finds the network that a spec names."""

import sys
from collections.abc import Collection
from difflib import get_close_matches
from importlib import import_module
from typing import ClassVar

from torch import Tensor, nn

from wattfed.config.sections import ModelSettings
from wattfed.config.spec import TrainingSpec
from wattfed.errors import SettingsError
from wattfed.names.tasks import TaskName


class Network(nn.Module):
    """A network declares its task by the subclass that it extends, and its inputs by name."""

    task: ClassVar[TaskName]
    features: ClassVar[tuple[str, ...]]
    activations: ClassVar[int] = 16
    """This is roughly the number of activations per unit, layer and time step. Agents use it to estimate memory."""

    @classmethod
    def features_for(cls, model: ModelSettings) -> tuple[str, ...]:
        return cls.features

    def check_shape(self, output: Tensor, axes: str, *shape: int) -> Tensor:
        """Returns the output of `forward`, or raises an error that names the network if it has another shape."""
        if output.shape != shape:
            raise SettingsError(
                f"{type(self).__name__} returned the shape {tuple(output.shape)}, not {axes} = {shape}."
            )
        return output


def find_network[Kind: Network](base: type[Kind], spec: TrainingSpec) -> type[Kind]:
    """Returns the spec's network class. A built-in one is in the module of that name, in the package of `base`.

    An external network must already be imported, so that neither a run nor a model file can cause code to be loaded.
    """
    name = spec.model.name
    if spec.model.is_built_in:
        try:
            module = import_module(f"{base.__module__}.{name}")
        except ModuleNotFoundError as error:
            raise SettingsError(f"This release has no network {name}. Upgrade it.") from error
        found = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
    else:
        module_name, _, class_name = name.partition(":")
        if module_name not in sys.modules:
            raise SettingsError(
                f"The model's network is {name}, and wattfed runs no code just because a file names it. "
                f"If you trust it, pass --network {name}, or in Python, import it first."
            )
        found = [vars(sys.modules[module_name]).get(class_name)]
    for each in found:
        if isinstance(each, type) and issubclass(each, base):
            return each
        if isinstance(each, type) and issubclass(each, Network) and hasattr(each, "task"):
            raise SettingsError(f"{name} is not a network to {base.task}. Pass --task {each.task}.")
    raise SettingsError(f"{name} is not a network to {base.task}. It must extend {base.__module__}.{base.__name__}.")


def with_features(spec: TrainingSpec, kind: type[Network], known: Collection[str]) -> TrainingSpec:
    """Returns the spec, with the network's features if it names none. Raises if a feature is not in `known`."""
    names = spec.features or kind.features_for(spec.model)
    if unknown := [name for name in names if name not in known]:
        hint = "".join(f" Did you mean {name}?" for name in get_close_matches(unknown[0], known, 1))
        raise SettingsError(
            f"The network {spec.model.name} needs the feature {unknown[0]}, which this release lacks.{hint}"
        )
    return spec if spec.features else spec.model_copy(update={"features": names})
