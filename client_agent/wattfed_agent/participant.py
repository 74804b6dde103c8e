"""This module carries out the coordinator's instructions and submits the results."""

from collections.abc import Callable
from functools import lru_cache, partial

import grpc
import structlog
from pydantic import ValidationError

from wattfed.config.spec import TrainingSpec
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import ReadingsError, SettingsError, StateError, explain
from wattfed.names.tasks import TASK_NAMES
from wattfed.progress import CancelledError, cancellable
from wattfed.training.assignment import declared
from wattfed.training.evaluation import Evaluation
from wattfed_agent.client import CoordinatorClient
from wattfed_agent.homes import Homes
from wattfed_agent.limits import DeclinedError
from wattfed_agent.settings import AgentSettings
from wattfed_agent.trainer import Trainer

log = structlog.get_logger()
_parsed = lru_cache(8)(TrainingSpec.model_validate_json)


class Participant:
    def __init__(
        self, settings: AgentSettings, coordinator: CoordinatorClient, homes: Homes, refresh: Callable[[bool], None]
    ) -> None:
        """Enrolls the agent. It calls `refresh(False)` before a run starts, and `refresh(True)` after models change."""
        self._settings, self.coordinator, self._homes, self._refresh = settings, coordinator, homes, refresh
        self.name = coordinator.enroll()
        self._last_run: dict[str, str] = {}
        self.reload()

    def reload(self) -> None:
        self.trainers = {task: Trainer(task, self.name, self._homes, self._settings) for task in TASK_NAMES}

    def evaluations(self, household: str) -> list[Evaluation]:
        records = (active.record for trainer in self.trainers.values() if (active := trainer.store.active))
        return [record.evaluations[household] for record in records if household in record.evaluations]

    def subscription(self) -> pb.SubscribeRequest:
        if not self._settings.train:
            return pb.SubscribeRequest()
        households = list(map(self._homes.households.get, self._homes.ids))
        attributes = {name: value for name in self._settings.declare if (value := declared(households, name))}
        samples = {str(task): count for task, count in self._homes.samples.items()}
        return pb.SubscribeRequest(samples=samples, attributes=attributes)

    def handle(self, instruction: pb.RoundInstruction) -> None:
        trainer = None
        try:
            try:
                spec = _spec_of(instruction)
                trainer = self.trainers[spec.task]
                with cancellable(lambda: instruction.run in self.coordinator.cancelled):
                    self._carry_out(instruction, spec)
            except (DeclinedError, SettingsError) as error:
                log.warning("run declined", run=instruction.run, reason=str(error))
                self.coordinator.submit(instruction, pb.Report(declined=str(error)))
            except grpc.RpcError, CancelledError, StateError, ReadingsError:
                raise
            except Exception as error:
                log.exception("run declined", run=instruction.run)
                self.coordinator.submit(instruction, pb.Report(declined=f"it met an unexpected {type(error).__name__}"))
        except CancelledError:
            log.info("run stopped; work on it is broken off", run=instruction.run)
        except grpc.RpcError as error:
            log.warning(
                "instruction not completed", run=instruction.run, round=instruction.round, reason=error.details()
            )
            if trainer and error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                trainer.forget()
            elif error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                self.coordinator.reconnect(self.subscription())

    def _carry_out(self, instruction: pb.RoundInstruction, spec: TrainingSpec) -> None:
        if instruction.action != pb.ACTION_ADOPT and not self._settings.train:
            raise DeclinedError("it was started with --no-train")
        if instruction.action == pb.ACTION_TRAIN and self._last_run.get(spec.task) != instruction.run:
            self._last_run[spec.task] = instruction.run
            self._refresh(False)
        trainer, fetch = self.trainers[spec.task], partial(self.coordinator.fetch, instruction, spec)
        if instruction.action == pb.ACTION_TRAIN:
            if (update := trainer.train(instruction, spec, fetch)) is None:
                self.coordinator.submit(instruction, pb.Report())
                return
            report = pb.Report(samples=update.samples, scores=pb.Scores(**update.scores), cluster=update.cluster)
            self.coordinator.submit(instruction, report, update.payload)
            log.info("update sent", run=instruction.run, round=instruction.round)
            return
        if instruction.action == pb.ACTION_EVALUATE:
            record, comparison = trainer.evaluate(instruction, spec, fetch)
        else:
            (record, changed), comparison = trainer.adopt(instruction, spec, fetch), None
            if changed:
                self._refresh(True)
                log.info("model adopted", run=instruction.run)
        report = pb.Report(samples=record.samples, scores=pb.Scores(**record.scores))
        if comparison:
            report.comparison.CopyFrom(pb.Comparison(**vars(comparison)))
        self.coordinator.submit(instruction, report if self._settings.train else pb.Report())


def _spec_of(instruction: pb.RoundInstruction) -> TrainingSpec:
    try:
        return _parsed(instruction.spec)
    except ValidationError as error:
        raise DeclinedError(f"it cannot follow the run's training spec ({explain(error)}). Upgrade it") from error
