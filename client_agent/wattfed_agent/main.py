"""The agent's process: one loop that answers orders, takes in readings and publishes."""

import signal
import time
from contextlib import closing, suppress
from queue import Empty

import filelock
import grpc
import structlog
import torch

from wattfed.errors import ReadingsError, StateError, UnauthenticatedError
from wattfed.readings.source import DEFAULT_HOUSEHOLD
from wattfed.rpc.v1 import coordinator_pb2 as pb
from wattfed_agent.books import Books
from wattfed_agent.history import History
from wattfed_agent.link import Connected, Link
from wattfed_agent.publisher import OfflineError, Publisher
from wattfed_agent.settings import AgentSettings
from wattfed_agent.trainer import Trainer

log = structlog.get_logger()
_RETRY_S = 3.0
_RECHECK_S = 24 * 3600


class Agent:
    def __init__(self, settings: AgentSettings, link: Link) -> None:
        self._settings, self._link = settings, link
        default_id = link.invitation.household or DEFAULT_HOUSEHOLD
        # Before enrolling, so that a mistake in the files does not use up the invitation.
        self._history = History(settings.dir, settings.readings, settings.read_options, default_id)
        name = link.enroll()
        self._trainer = Trainer(settings.dir, name, self._history)
        self._books = Books(settings.dir)
        api_url = settings.api_url or link.invitation.api_url
        self._publisher = Publisher(api_url, link.invitation.authority, link.credential, self._books, settings.share)
        self._stale = set(self._history.ids)
        self._offline = False
        self._rechecked_at = time.monotonic()
        self._publisher.doubt(self._history.ids)
        log.info("agent started", agent=name, households=len(self._history.ids), samples=self._history.samples)

    def run(self) -> None:
        self._link.attend(self._history.samples)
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
                self._link.reconnect(self._history.samples)

    def _handle(self, news: pb.Order | Connected | UnauthenticatedError) -> None:
        if isinstance(news, UnauthenticatedError):
            raise news
        if isinstance(news, Connected):
            log.info("connected")
            self._publisher.doubt(self._history.ids)
            return
        try:
            self._train(news) if news.epochs else self._adopt(news)
        except grpc.RpcError as error:
            log.warning("order not completed", run=news.run, round=news.round, reason=error.details())
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                self._trainer.forget()
            elif error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                self._link.reconnect(self._history.samples)

    def _train(self, order: pb.Order) -> None:
        update = self._trainer.stored_update(order)
        if update is None:
            if not self._trainer.can_train(order):
                self._link.submit(order, 0, {})
                return
            update = self._trainer.train(order, self._link.fetch(order))
            log.info("trained", run=order.run, round=order.round, epochs=order.epochs, **update.scores)
        self._link.submit(order, update.samples, update.scores, update.progress)
        log.info("update sent", run=order.run, round=order.round)

    def _adopt(self, order: pb.Order) -> None:
        if self._trainer.adopted is None or self._trainer.adopted.run != order.run:
            self._trainer.adopt(order, self._link.fetch(order))
            self._stale = set(self._history.ids)
            log.info("model adopted", run=order.run)
        self._tend()
        assert self._trainer.adopted is not None
        self._link.submit(order, self._trainer.adopted.samples, self._trainer.adopted.scores)

    def _tend(self) -> None:
        """Take in new readings, bring the books up to date, and publish what is owed."""
        history, models, adopted = self._history, self._trainer.models, self._trainer.adopted
        could_train = history.samples > 0
        self._stale |= history.refresh()
        if (history.samples > 0) != could_train:
            self._link.reconnect(history.samples)
        for id_ in sorted(self._stale):
            months: set[str] = set()
            if models and adopted and history.household(id_).timezone:
                months = self._books.update(history.home(id_), models, adopted.recompute_run)
            self._publisher.owe(id_, months)
            self._stale.remove(id_)
        if time.monotonic() - self._rechecked_at > _RECHECK_S:
            self._rechecked_at = time.monotonic()
            self._publisher.doubt(history.ids)
        try:
            for id_ in sorted(self._publisher.owed):
                self._publisher.publish(history.household(id_), adopted.evaluations.get(id_) if adopted else None)
            self._offline = False
        except OfflineError as error:
            if not self._offline:
                log.warning("API not reached; results wait on disk", reason=str(error))
            self._offline = True


def main(settings: AgentSettings) -> None:
    settings.configure_logs()
    torch.set_num_threads(settings.threads)
    # Every write is atomic, so the agent can stop wherever it is.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        settings.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with filelock.FileLock(settings.dir / "lock", timeout=0), closing(Link(settings.dir, settings)) as link:
            Agent(settings, link).run()
    except filelock.Timeout as error:
        raise StateError(f"Another agent is using {settings.dir}. Pass another --dir.") from error
    except KeyboardInterrupt:
        log.info("agent stopped")
