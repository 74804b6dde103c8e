"""What an agent does for its own homes, in a federation or alone: readings in, breakdowns out."""

from functools import cached_property

import structlog

from wattfed.errors import SettingsError
from wattfed.models import STARTER, Models
from wattfed.readings.home import Home
from wattfed_agent.books import Books
from wattfed_agent.history import History
from wattfed_agent.home_assistant.bridge import Bridge
from wattfed_agent.settings import AgentSettings

log = structlog.get_logger()


class Homes:
    def __init__(self, settings: AgentSettings, default_id: str) -> None:
        self._from_files = settings.readings is not None
        self._bridge = Bridge(settings.home_assistant, settings) if settings.home_assistant else None
        place = self._bridge.start() if self._bridge else {}
        self.history = History(settings.dir, settings.readings, settings.read_options, default_id, place)
        self.books = Books(settings.dir)
        self._shown = min(self.history.ids) if self._from_files else self.history.own_id
        """The one household that Home Assistant is."""
        self._unshown = self.history.ids - {self._shown}
        self._owed = False
        if self._bridge and self._unshown:
            ids = sorted({self._shown, *self._unshown})
            raise SettingsError(
                f"A Home Assistant is one home, but the agent in {settings.dir} has {len(ids)} "
                f"({', '.join(ids[:3])}{', ...' if ids[3:] else ''}). "
                "Give that home an agent of its own, with --household ID and another --dir."
            )

    def refresh(self) -> set[str]:
        """Take in new readings, and return the households that they touch."""
        changed = self.history.refresh()
        if self._bridge is None:
            return changed
        if others := self.history.ids - self._unshown - {self._shown}:
            log.error("new households are not written to Home Assistant", written=self._shown, new=len(others))
            self._unshown |= others
        due = self._bridge.is_due()
        if due and not self._from_files:
            table = self._bridge.readings()
            if due := table is not None:
                changed |= self.history.take(self._shown, table)
        self._owed |= due
        return changed

    def break_down(self, home: Home, models: Models, recompute_run: str) -> set[str]:
        """Bring the home's breakdown up to date, and return the months that were computed."""
        months = self.books.update(home, models, recompute_run)
        if months and home.id == self._shown and self._bridge and not self._bridge.troubled:
            self._owed = True
        return months

    def estimate(self, home: Home) -> None:
        """The same by the starter model. A federation's model later redoes every month of it."""
        self.break_down(home, self._starter, STARTER)

    @cached_property
    def _starter(self) -> Models:
        models = Models.load(STARTER)
        log.info("using the starter model", notes=" ".join(models.shared.card.notes if models.shared.card else ()))
        return models

    def show(self) -> None:
        """Bring Home Assistant up to date with the books, if it is time to."""
        if self._bridge and self._owed and (breakdown := self.books.hours(self._shown)) is not None:
            self._bridge.write(self.history.home(self._shown), breakdown)
            self._owed = False
