"""Results to the API over HTTPS, as far as each household allows."""

import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote

import httpx
import structlog

from wattfed.readings.households import Household
from wattfed.results import Evaluation, Holdings, Sharing, digest
from wattfed.vocabulary import Share
from wattfed_agent.books import Books
from wattfed_agent.outlooks import Outlooks

log = structlog.get_logger()
_PAGES_A_REQUEST = 18


class OfflineError(Exception):
    """The API cannot be reached just now."""


@dataclass
class _Agreed:
    """What the server is known to hold of a household."""

    sharing: Sharing
    pages: dict[str, str]
    forecast: str | None
    evaluated_runs: list[str]


class Publisher:
    """There is no queue to lose: what is owed is whatever differs between the books and the server."""

    def __init__(
        self, url: str, authority: str, credential: str, books: Books, outlooks: Outlooks, default_share: Share
    ) -> None:
        # The system's roots too, since the operator may give the API a public certificate.
        trust = ssl.create_default_context()
        trust.load_verify_locations(cadata=authority)
        headers = {"Authorization": f"Bearer {credential}", "Content-Type": "application/json"}
        self._client = httpx.Client(base_url=url, verify=trust, headers=headers, timeout=30)
        self._books, self._outlooks, self._default_share = books, outlooks, default_share
        self._agreed: dict[str, _Agreed] = {}
        self.owed: dict[str, set[str] | None] = {}
        """By household, the months that may differ from the server's; None for all."""

    def owe(self, household: str, months: set[str]) -> None:
        if (owed := self.owed.setdefault(household, set())) is not None:
            owed |= months

    def doubt(self, households: Iterable[str]) -> None:
        """Compare these afresh with the server, which may have been restored or have been given them back."""
        self.owed |= dict.fromkeys(households)
        self._agreed.clear()

    def publish(self, household: Household, evaluations: list[Evaluation]) -> None:
        """Settle what is owed for one household. If nothing that it shares has changed, nothing at all is sent:
        even an empty request would show that a reading had come.
        """
        try:
            self._settle(household, evaluations)
        except httpx.HTTPStatusError as error:
            if error.response.is_server_error or error.response.status_code in {408, 429}:
                raise OfflineError(f"it answered {error.response.status_code}") from error
            log.error("results refused", household=household.id, reason=error.response.text[:300])
            self._agreed.pop(household.id, None)
        except httpx.TransportError as error:
            raise OfflineError(str(error)) from error
        del self.owed[household.id]

    def _settle(self, household: Household, evaluations: list[Evaluation]) -> None:
        share = household.share or self._default_share
        if share != "none" and household.timezone is None:
            log.error("results not published: the household has no time zone", household=household.id)
            return
        path = f"/v1/households/{quote(household.id, safe='')}"
        sharing = Sharing(share=share, timezone=None if share == "none" else household.timezone)
        agreed = self._agreed.get(household.id)
        if agreed is None or agreed.sharing != sharing:
            held = Holdings.model_validate_json(self._request("PUT", path, sharing.model_dump_json()))
            agreed = self._agreed[household.id] = _Agreed(sharing, held.pages, held.forecast, held.evaluated_runs)
            self.owed[household.id] = None
        pages = self._books.pages(household.id, share, self.owed[household.id])
        contents = ((page.key, page.model_dump_json()) for page in pages)
        differing = ((key, content) for key, content in contents if agreed.pages.get(key) != digest(content))
        while batch := dict(islice(differing, _PAGES_A_REQUEST)):
            self._request("POST", f"{path}/breakdown", f"[{','.join(batch.values())}]")
            agreed.pages |= {key: digest(content) for key, content in batch.items()}
        if share != "hour":
            return
        if (forecast := self._outlooks.get(household.id)) and digest(
            content := forecast.model_dump_json()
        ) != agreed.forecast:
            self._request("PUT", f"{path}/forecast", content)
            agreed.forecast = digest(content)
        for evaluation in evaluations:
            if evaluation.run not in agreed.evaluated_runs:
                self._request("PUT", f"{path}/metrics", evaluation.model_dump_json())
                agreed.evaluated_runs.append(evaluation.run)

    def _request(self, method: str, path: str, content: str) -> bytes:
        log.debug("request sent", method=method, path=path, bytes=len(content))
        return self._client.request(method, path, content=content).raise_for_status().content
