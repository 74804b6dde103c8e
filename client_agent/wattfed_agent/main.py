"""The agent's process: one loop that answers orders, takes in readings and publishes."""

import signal
import time
from contextlib import closing, suppress
from queue import Empty

import filelock
import grpc
import structlog
import torch

from wattfed.assignment import declared
from wattfed.errors import ReadingsError, StateError, UnauthenticatedError
from wattfed.readings.source import DEFAULT_HOUSEHOLD
from wattfed.rpc.v1 import coordinator_pb2 as pb
from wattfed.vocabulary import TASK_NAMES
from wattfed_agent.alone import run_alone
from wattfed_agent.homes import Homes
from wattfed_agent.link import Connected, Link, has_joined
from wattfed_agent.outlooks import Outlooks
from wattfed_agent.publisher import OfflineError, Publisher
from wattfed_agent.renaming import rename_only_home
from wattfed_agent.settings import AgentSettings
from wattfed_agent.trainer import Trainer, settings_of

log = structlog.get_logger()
_RETRY_S = 3.0
_RECHECK_S = 24 * 3600


class Agent:
    def __init__(self, settings: AgentSettings, link: Link) -> None:
        self._settings, self._link = settings, link
        default_id = link.invitation.household or DEFAULT_HOUSEHOLD
        if not has_joined(settings.dir):
            rename_only_home(settings, default_id)
        # Before enrolling, so that a mistake in the files does not use up the invitation.
        self._homes = Homes(settings, default_id)
        self._history = self._homes.history
        name = link.enroll()
        self._trainers = {task: Trainer(settings.dir / task, task, name, self._history) for task in TASK_NAMES}
        self._outlooks = Outlooks(settings.dir)
        api_url = settings.api_url or link.invitation.api_url
        self._publisher = Publisher(
            api_url, link.invitation.authority, link.credential, self._homes.books, self._outlooks, settings.share
        )
        self._stale = set(self._history.ids)
        self._offline = False
        self._rechecked_at = time.monotonic()
        self._publisher.doubt(self._history.ids)
        log.info("agent started", agent=name, households=len(self._history.ids))

    def run(self) -> None:
        self._link.attend(self._hello())
        tend_at = 0.0
        while True:
            try:
                # Orders come first: a round waits on them, and nothing waits on the tending.
                with suppress(Empty):
                    self._handle(self._link.news.get(timeout=max(tend_at - time.monotonic(), 0)))
                if time.monotonic() >= tend_at and self._link.news.empty():
                    self._tend()
                    wait_s = min(_RETRY_S, self._settings.poll_s) if self._offline else self._settings.poll_s
                    tend_at = time.monotonic() + wait_s
            except (StateError, ReadingsError) as error:
                log.error("work not saved; it will be tried again", reason=str(error))
                time.sleep(_RETRY_S)
                self._stale = set(self._history.ids)
                self._link.reconnect(self._hello())

    def _handle(self, news: pb.Order | Connected | UnauthenticatedError) -> None:
        if isinstance(news, UnauthenticatedError):
            raise news
        if isinstance(news, Connected):
            log.info("connected")
            self._publisher.doubt(self._history.ids)
            return
        trainer = self._trainers[settings_of(news).task]
        try:
            (self._train if news.epochs else self._adopt)(trainer, news)
        except grpc.RpcError as error:
            log.warning("order not completed", run=news.run, round=news.round, reason=error.details())
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                trainer.forget()
            elif error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                self._link.reconnect(self._hello())

    def _train(self, trainer: Trainer, order: pb.Order) -> None:
        update = trainer.stored_update(order)
        if update is None:
            if not trainer.can_train(order):
                self._link.submit(order, 0, {})
                return
            update = trainer.train(order, self._link.fetch(order, settings_of(order)))
            log.info("trained", run=order.run, round=order.round, epochs=order.epochs, **update.scores)
        self._link.submit(order, update.samples, update.scores, update.progress, update.cluster)
        log.info("update sent", run=order.run, round=order.round)

    def _adopt(self, trainer: Trainer, order: pb.Order) -> None:
        if trainer.adopted is None or trainer.adopted.run != order.run:
            trainer.adopt(order, self._link.fetch(order, settings_of(order)))
            self._stale = set(self._history.ids)
            log.info("model adopted", run=order.run)
        self._tend()
        assert trainer.adopted is not None
        self._link.submit(order, trainer.adopted.samples, trainer.adopted.scores)

    def _hello(self) -> pb.AttendRequest:
        households = [self._history.household(id_) for id_ in self._history.ids]
        attributes = {name: value for name in self._settings.declare if (value := declared(households, name))}
        return pb.AttendRequest(samples={str(t): n for t, n in self._history.samples.items()}, attributes=attributes)

    def _work_out(self, id_: str) -> set[str]:
        """Bring one home's breakdown and forecast up to date, and return the months that changed."""
        splitter, forecaster = self._trainers["disaggregate"], self._trainers["forecast"]
        by_starter = self._settings.home_assistant and not splitter.ever_adopted
        if not (splitter.models or forecaster.models or by_starter) or not self._history.household(id_).timezone:
            return set()
        home = self._history.home(id_)
        if forecaster.models:
            self._outlooks.update(home, forecaster.models)
        if splitter.models and splitter.adopted:
            return self._homes.break_down(home, splitter.models, splitter.adopted.recompute_run)
        if by_starter:
            self._homes.estimate(home)
        return set()

    def _tend(self) -> None:
        """Take in new readings, bring the results up to date, and publish what is owed."""
        history = self._history
        could_train = list(map(bool, history.samples.values()))
        self._stale |= self._homes.refresh()
        if list(map(bool, history.samples.values())) != could_train:
            self._link.reconnect(self._hello())
        for id_ in sorted(self._stale):
            self._publisher.owe(id_, self._work_out(id_))
            self._stale.remove(id_)
        evaluations = [trainer.adopted.evaluations for trainer in self._trainers.values() if trainer.adopted]
        if time.monotonic() - self._rechecked_at > _RECHECK_S:
            self._rechecked_at = time.monotonic()
            self._publisher.doubt(history.ids)
        try:
            for id_ in sorted(self._publisher.owed):
                self._publisher.publish(history.household(id_), [each[id_] for each in evaluations if id_ in each])
            self._offline = False
        except OfflineError as error:
            if not self._offline:
                log.warning("API not reached; results wait on disk", reason=str(error))
            self._offline = True
        self._homes.show()


def main(settings: AgentSettings) -> None:
    settings.configure_logs()
    torch.set_num_threads(settings.threads)
    # Every write is atomic, so the agent can stop wherever it is.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        settings.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with filelock.FileLock(settings.dir / "lock", timeout=0):
            if settings.join or has_joined(settings.dir):
                with closing(Link(settings.dir, settings)) as link:
                    Agent(settings, link).run()
            else:
                run_alone(settings)
    except filelock.Timeout as error:
        raise StateError(f"Another agent is using {settings.dir}. Pass another --dir.") from error
    except KeyboardInterrupt:
        log.info("agent stopped")
