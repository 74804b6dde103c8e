"""This module defines the training spec, the part of a run's settings that agents receive and model files store."""

from typing import Literal

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from wattfed.config.sections import AnyAlgorithm, ForecastSettings, ModelSettings, TrainingSettings
from wattfed.errors import SettingsError, explain
from wattfed.federation.aggregation.masked import MaskedAggregation
from wattfed.federation.aggregation.plain import PlainAggregation
from wattfed.federation.algorithm import Algorithm
from wattfed.federation.compression import CODECS, Compression
from wattfed.federation.privacy import Privacy
from wattfed.federation.setup import Federation
from wattfed.names.tasks import TaskName
from wattfed.names.validation import StrictModel

_BUILT_IN: TypeAdapter[Algorithm] = TypeAdapter(AnyAlgorithm)


class TrainingSpec(StrictModel, frozen=True):
    """A `TrainingSpec` tells an agent how to train. An agent declines one with a field or version that it doesn't know.

    So a new field must be left out while it has its default (`exclude_if`), and a changed meaning needs a new version.
    """

    version: Literal[1] = 1
    task: TaskName
    seed: int
    epochs: int
    appliances: tuple[str, ...]
    metered_homes: dict[str, int]
    homes_per_agent: float
    model: ModelSettings
    features: tuple[str, ...] = ()
    """These are the network's inputs, in order. They are filled in when the model is first created."""
    algorithm: dict[str, JsonValue]
    """This holds the algorithm's settings and name. The name is `module:Class` if the algorithm is not built in."""
    training: TrainingSettings
    forecast: ForecastSettings
    use_starter: bool = Field(False, exclude_if=lambda used: not used)
    privacy: Privacy | None = Field(None, exclude_if=lambda privacy: privacy is None)
    uplink: Compression | Literal["masked"]
    downlink: Compression

    def federation(self, algorithm: Algorithm | None = None) -> Federation:
        """Returns the settings that an agent uses in a round. An algorithm that is not built in must be passed."""
        try:
            algorithm = algorithm or _BUILT_IN.validate_python(self.algorithm)
        except ValidationError as error:
            raise SettingsError(f"The algorithm is not one that this release has: {explain(error)}.") from error
        if self.privacy and self.uplink != "masked":
            raise SettingsError("Differential privacy needs masked rounds.")
        rate = self.training.learning_rate
        aggregation = (
            MaskedAggregation(self.privacy) if self.uplink == "masked" else PlainAggregation(CODECS[self.uplink])
        )
        return Federation(
            algorithm, self.seed, self.epochs, rate, aggregation=aggregation, downlink=CODECS[self.downlink]
        )
