"""This module carries out the coordinator's instructions and submits the results."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import grpc
import structlog
from pydantic import ValidationError

from wattfed.config.spec import TrainingSpec
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import ReadingsError, SettingsError, StateError, WattfedError, explain
from wattfed.names.tasks import TASK_NAMES
from wattfed.progress import CancelledError, cancellable
from wattfed.training.assignment import declared
from wattfed.training.evaluation import Evaluation
from wattfed_agent.client import CoordinatorClient
from wattfed_agent.homes import Homes
from wattfed_agent.limits import DeclinedError
from wattfed_agent.membership import RefusalError
from wattfed_agent.responder import Responder
from wattfed_agent.settings import AgentSettings
from wattfed_agent.storage.privacy_ledger import PrivacyLedger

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
        self._ledger = PrivacyLedger(settings.dir)
        self.reload()

    def reload(self) -> None:
        self.responders = {
            task: Responder(task, self.name, self._homes, self._settings, self.coordinator, self._ledger)
            for task in TASK_NAMES
        }
        self.stores = {task: responder.trainer.store for task, responder in self.responders.items()}
        self.subscription()

    def evaluations(self, household: str) -> list[Evaluation]:
        records = (store.active.record for store in self.stores.values() if store.active)
        return [record.evaluations[household] for record in records if household in record.evaluations]

    def subscription(self) -> pb.SubscribeRequest:
        """Decides anew which tasks the agent trains and whether it is exempt, and returns that for the coordinator."""
        trainers = {str(task): own for task, each in self.responders.items() if (own := each.declaration())}
        households = (
            list(map(self._homes.households.get, self._homes.ids)) if self._settings.declare and trainers else []
        )
        attributes = {name: value for name in self._settings.declare if (value := declared(households, name))}
        return pb.SubscribeRequest(trainers=trainers, attributes=attributes)

    def redeclare(self) -> None:
        """Connects again if the tasks that the agent trains, or its exemption, are no longer what it declared."""

        def roles(request: pb.SubscribeRequest) -> dict[str, bool]:
            return {task: trainer.samples > 0 for task, trainer in request.trainers.items()}

        if roles(now := self.subscription()) != roles(self.coordinator.subscription):
            self.coordinator.reconnect(now)

    def resend(self, instruction: pb.RoundInstruction) -> bool:
        """Sends a stored payload again if the instruction asks for one, without waiting for other work to end."""
        if instruction.action not in {pb.ACTION_TRAIN, pb.ACTION_EVALUATE} or not self._settings.train:
            return False
        with suppress(WattfedError, grpc.RpcError):  # The main thread then gets the instruction, and reports the error.
            spec = _spec_of(instruction)
            if self.responders[spec.task].resend(instruction, spec):
                _log_sent(instruction)
                return True
        return False

    def handle(self, instruction: pb.RoundInstruction) -> None:
        if instruction.action == pb.ACTION_WAIT:
            log.warning("not training in this run", run=instruction.run, reason=instruction.notice)
            return
        responder = None
        try:
            try:
                spec = _spec_of(instruction)
                responder = self.responders[spec.task]
                with cancellable(lambda: instruction.run in self.coordinator.cancelled):
                    self._carry_out(instruction, spec)
            except RefusalError as error:
                log.warning("instruction refused", run=instruction.run, round=instruction.round, reason=str(error))
                self.coordinator.submit(instruction, pb.Report(refused=str(error), next_serial=error.next_serial))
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
            if responder and error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                responder.forget()
            elif error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                self.coordinator.reconnect(self.subscription())

    def _carry_out(self, instruction: pb.RoundInstruction, spec: TrainingSpec) -> None:
        if instruction.action == pb.ACTION_ADOPT:
            if self.responders[spec.task].adopt(instruction, spec):
                self._refresh(True)
                log.info("model adopted", run=instruction.run)
            self.coordinator.submit(instruction, pb.Report())
            return
        if not self._settings.train:
            raise DeclinedError("it was started with --no-train")
        if instruction.action != pb.ACTION_EVALUATE and self._last_run.get(spec.task) != instruction.run:
            self._last_run[spec.task] = instruction.run
            self._refresh(False)
        if instruction.action == pb.ACTION_COUNT:
            try:
                self.responders[spec.task].count(instruction, spec)
            finally:
                self.coordinator.subscription = self.subscription()  # The next connection declares the new cohort.
        elif self.responders[spec.task].answer(instruction, spec):
            _log_sent(instruction)


def _log_sent(instruction: pb.RoundInstruction) -> None:
    what = "update sent" if instruction.action == pb.ACTION_TRAIN else "scores sent"
    log.info(what, run=instruction.run, round=instruction.round, masked_with=len(instruction.group) - 1)


def _spec_of(instruction: pb.RoundInstruction) -> TrainingSpec:
    try:
        return _parsed(instruction.spec)
    except ValidationError as error:
        raise DeclinedError(f"it cannot follow the run's training spec ({explain(error)}). Upgrade it") from error
