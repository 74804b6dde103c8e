"""This module is the agent's main loop: it loads readings, updates and sends results, and handles instructions."""

import time
from contextlib import suppress
from functools import cached_property
from queue import Empty

import structlog

from wattfed.errors import ReadingsError, SettingsError, StateError, UnauthenticatedError
from wattfed.models.model import STARTER, Models
from wattfed.readings.reading import DEFAULT_HOUSEHOLD
from wattfed_agent.client import Connected, CoordinatorClient, Event, has_joined
from wattfed_agent.home_assistant.client import HomeAssistantClient
from wattfed_agent.homes import Homes
from wattfed_agent.participant import Participant
from wattfed_agent.renaming import rename_only_home
from wattfed_agent.results import Results
from wattfed_agent.settings import AgentSettings
from wattfed_agent.sinks import Sink
from wattfed_agent.sinks.api import ApiSink
from wattfed_agent.sinks.home_assistant import HomeAssistantSink

log = structlog.get_logger()
_RETRY_S = 3.0


class Agent:
    """An `Agent` runs the main loop. With no coordinator it uses the starter model, and never trains or publishes."""

    def __init__(self, settings: AgentSettings, coordinator: CoordinatorClient | None = None) -> None:
        if coordinator is None and settings.share not in {None, "none"}:
            raise SettingsError(
                f"The agent in {settings.dir} has not joined yet, so it has nobody to share with. "
                "Pass --join with an invitation, or leave out --share."
            )
        self._settings = settings
        default_id = (coordinator.invitation.household if coordinator else None) or DEFAULT_HOUSEHOLD
        if not has_joined(settings.dir):
            rename_only_home(settings, default_id)
        client = HomeAssistantClient(settings.home_assistant, settings) if settings.home_assistant else None
        # The files are read before enrolling, so that a mistake in them does not use up the invitation.
        self.homes, self.results = Homes(settings, default_id, client), Results(settings.dir)
        self._sinks: list[Sink] = [HomeAssistantSink(client, self.homes, self.results)] if client else []
        self._stale = self.homes.ids
        self._has_no_model = False
        """This is set while the coordinator is known to have no active disaggregation run."""
        self.participant = None
        if coordinator is None:
            log.info(
                "agent started without a federation; pass --join to train", breakdowns=str(settings.dir / "breakdowns")
            )
            return
        self.participant = Participant(settings, coordinator, self.homes, self._refresh_for_run)
        url, authority = settings.api_url or coordinator.invitation.api_url, coordinator.invitation.authority
        self._api = ApiSink(
            url, authority, coordinator.credential, self.homes, self.results, self.participant.evaluations
        )
        self._sinks.insert(0, self._api)
        log.info("agent started", agent=self.participant.name, households=len(self.homes.ids))

    def run(self) -> None:
        participant, refresh_at = self.participant, 0.0
        if participant:
            participant.coordinator.subscribe(participant.subscription(), participant.resend)
        while True:
            try:
                wait_s = max(refresh_at - time.monotonic(), 0)
                if participant is None:
                    time.sleep(wait_s)
                else:
                    # Instructions come first, since a round waits for them and nothing waits for a breakdown.
                    with suppress(Empty):
                        event = participant.coordinator.events.get(timeout=wait_s)
                        self._handle(participant, event)
                        refresh_at = 0 if isinstance(event, Connected) else refresh_at
                if time.monotonic() >= refresh_at and (participant is None or participant.coordinator.events.empty()):
                    is_done = self.refresh(interruptible=True)
                    wait_s = self._settings.poll_s if is_done else min(_RETRY_S, self._settings.poll_s)
                    refresh_at = time.monotonic() + wait_s
            except (StateError, ReadingsError) as error:
                log.error("work not saved; it will be tried again", reason=str(error))
                time.sleep(_RETRY_S)
                self._stale = self.homes.ids
                if participant:
                    participant.coordinator.reconnect(participant.subscription())

    def _handle(self, participant: Participant, event: Event) -> None:
        if isinstance(event, UnauthenticatedError):
            raise event
        if isinstance(event, Connected):
            log.info("connected")
            self._api.resync()
            self._has_no_model = "disaggregate" not in event.active_tasks
            if self._uses_starter:
                self._stale = self.homes.ids
        else:
            participant.handle(event)

    def _refresh_for_run(self, new_model: bool) -> None:
        if new_model:
            self._stale = self.homes.ids
            self.refresh()
        else:
            self._load_readings(skip_wait=True)

    def _load_readings(self, *, skip_wait: bool) -> None:
        if self.homes.purge() and self.participant:
            self.participant.reload()
        self._stale |= self.homes.refresh(skip_wait=skip_wait)
        if self.participant:
            self.participant.redeclare()

    def refresh(self, *, skip_wait: bool = False, interruptible: bool = False) -> bool:
        """Loads new readings, updates the results, and sends them. Returns whether all of them could be sent."""
        self._load_readings(skip_wait=skip_wait)
        self._stale &= self.homes.ids
        for id_ in sorted(self._stale):
            if interruptible and self.participant and not self.participant.coordinator.events.empty():
                return False
            months: set[str] = set()
            with self.homes.logging_errors(id_):
                months = self._update_results(id_)
            for sink in self._sinks:
                sink.mark_dirty(id_, months)
            self._stale.remove(id_)
        return all([sink.flush() for sink in self._sinks])  # noqa: C419 (every sink must be flushed)

    def _update_results(self, id_: str) -> set[str]:
        """Bring one home's breakdown and forecast up to date, and return the months that changed."""
        stores = self.participant.stores if self.participant else {}
        breakdowns, forecasts = (stores[task].active if stores else None for task in ("disaggregate", "forecast"))
        by_starter = self._uses_starter
        if not (breakdowns or forecasts or by_starter) or not self.homes.households.get(id_).timezone:
            return set()
        home = self.homes.home(id_)
        if forecasts:
            with self.homes.logging_errors(id_):
                self.results.forecasts.update(home, forecasts.models)
        if not (breakdowns or by_starter):
            return set()
        # A federation's model later recomputes every month that the starter model computed.
        models, recompute_id = (
            (breakdowns.models, breakdowns.record.recompute_run) if breakdowns else (self._starter, STARTER)
        )
        share, removed_days = self.homes.households.choice(id_).publishing, self.homes.store.removed_days(id_)
        months = self.results.break_down(home, models, recompute_id, share, removed_days)
        if months and not stores:
            log.info("breakdown up to date", household=id_)
        return months

    @property
    def _uses_starter(self) -> bool:
        """Returns whether the starter model stands in until a run is active. An agent that can train alone waits."""
        if self.participant is None:
            return True
        if self.participant.stores["disaggregate"].ever_active:
            return False
        trainers = self.participant.coordinator.subscription.trainers
        trains_alone = "disaggregate" in trainers and trainers["disaggregate"].samples > 0
        return bool(self._settings.home_assistant) or (self._has_no_model and not trains_alone)

    @cached_property
    def _starter(self) -> Models:
        log.info("using the starter model")
        return Models.load(STARTER)
