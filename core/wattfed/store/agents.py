"""This module stores agents: their credentials, the households they may write, and whether they are connected."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from datetime import datetime, timedelta
from itertools import chain

import sqlalchemy as sa
from pydantic import BaseModel, Field

from wattfed.errors import NotFoundError, UnauthenticatedError
from wattfed.names.ids import Name
from wattfed.names.validation import StrictModel
from wattfed.store.database import upsert
from wattfed.store.secrets import hashed
from wattfed.store.tables import agents, invitations, now
from wattfed.store.tables import metered_homes as counts_table

HEARTBEAT = timedelta(seconds=20)


class Scope(StrictModel, frozen=True):
    """A scope lists the households whose results an agent may write."""

    households: list[Name] = Field([], max_length=100_000)
    prefix: Name | None = Field(None, description="Also any id that starts with this.")

    def covers(self, household: str) -> bool:
        return household in self.households or bool(self.prefix and household.startswith(self.prefix))


class Agent(BaseModel, frozen=True):
    id: str
    connected: bool
    enrolled_at: datetime
    revoked_at: datetime | None
    last_seen_at: datetime | None
    last_update_at: datetime | None
    problem: str | None = Field(description="Why its last update was refused, bounded or dropped.")


def enrolled_with(connection: sa.Connection, agent: str, secret: str) -> bool:
    """Returns whether the agent's current credential came from the invitation that has this secret."""
    spent_on = sa.select(invitations.c.spent_on_hash).where(invitations.c.secret_hash == hashed(secret))
    same = agents.c.id == agent, agents.c.credential_hash == spent_on.scalar_subquery()
    return connection.scalar(sa.select(agents.c.id).where(*same)) is not None


_BY_CREDENTIAL = sa.select(agents.c.credential_hash, agents.c.id).where(
    agents.c.credential_hash.in_(sa.bindparam("hashes")), agents.c.revoked_at.is_(None)
)


def by_credential_hash(connection: sa.Connection, credentials: Sequence[str]) -> dict[str, str]:
    """Returns the unrevoked agents that hold these credentials, keyed by credential hash, to pass to `holder`."""
    batches = (credentials[first : first + 1000] for first in range(0, len(credentials), 1000))
    found = (connection.execute(_BY_CREDENTIAL, {"hashes": list(map(hashed, batch))}).all() for batch in batches)
    return dict(chain.from_iterable(found))


def holder(found: Mapping[str, str], credential: str) -> str:
    if (agent := found.get(hashed(credential))) is None:
        raise UnauthenticatedError("The credential is missing, unknown or revoked.")
    return agent


def authenticate(connection: sa.Connection, credential: str) -> str:
    return holder(by_credential_hash(connection, [credential]), credential)


def active(connection: sa.Connection, among: Collection[str]) -> set[str]:
    return set(connection.scalars(sa.select(agents.c.id).where(agents.c.id.in_(among), agents.c.revoked_at.is_(None))))


def expected(connection: sa.Connection) -> set[str]:
    """Returns the agents that have enrolled and are not revoked, and those whose invitation is still valid."""
    joined = sa.select(agents.c.id).where(agents.c.revoked_at.is_(None))
    unspent = invitations.c.spent_on_hash.is_(None), invitations.c.expires_at > now()
    return set(connection.scalars(joined.union(sa.select(invitations.c.agent).where(*unspent))))


def revoked(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(agents.c.id).where(agents.c.revoked_at.is_not(None))))


def revoke(connection: sa.Connection, agent: str) -> None:
    """Revokes an agent's credential, and deletes the invitations in its name."""
    connection.execute(counts_table.delete().where(counts_table.c.agent == agent))
    unspent = connection.execute(invitations.delete().where(invitations.c.agent == agent)).rowcount
    update = agents.update().where(agents.c.id == agent).values(revoked_at=now(), connected=False)
    if not connection.execute(update).rowcount + unspent:
        raise NotFoundError(f"There is no agent {agent}.")


def scope_of(connection: sa.Connection, agent: str) -> Scope:
    return Scope.model_construct(
        **connection.execute(sa.select(agents.c.scope).where(agents.c.id == agent)).scalar_one()
    )


def set_scope(connection: sa.Connection, agent: str, scope: Scope) -> None:
    connection.execute(agents.update().where(agents.c.id == agent).values(scope=scope.model_dump()))


def set_metered_homes(connection: sa.Connection, agent: str, counts: Mapping[str, int]) -> None:
    upsert(connection, counts_table, {"agent": agent, "counts": dict(counts)})


def metered_homes(connection: sa.Connection) -> Counter[str] | None:
    """Returns how many households meter each appliance, or None unless every enrolled or invited agent has counts."""
    known: dict[str, dict[str, int]] = dict(connection.execute(sa.select(counts_table)).all())
    if not known or expected(connection) - known.keys():
        return None
    return sum(map(Counter, known.values()), Counter[str]())


def request_resync(connection: sa.Connection, agent: str) -> None:
    connection.execute(agents.update().where(agents.c.id == agent).values(resync=True))


def take_resync_requests(connection: sa.Connection) -> list[str]:
    update = agents.update().where(agents.c.resync).values(resync=False)
    return list(connection.scalars(update.returning(agents.c.id)))


def record_presence(connection: sa.Connection, connected: Collection[str], elapsed_s: float = 0) -> None:
    """Records who is connected now. Those that were not at the last call have been away for `elapsed_s` longer."""
    connection.execute(agents.update().where(~agents.c.connected).values(away_s=agents.c.away_s + elapsed_s))
    connection.execute(agents.update().where(agents.c.connected).values(connected=False))
    if connected:
        present = agents.update().where(agents.c.id == sa.bindparam("agent"))
        present = present.values(connected=True, last_seen_at=now(), away_s=0)
        connection.execute(present, [{"agent": agent} for agent in connected])


def away_for(connection: sa.Connection, seconds: float) -> set[str]:
    return set(connection.scalars(sa.select(agents.c.id).where(agents.c.away_s >= seconds)))


def record_updates(connection: sa.Connection, problems: Mapping[str, str | None]) -> None:
    if problems:
        update = agents.update().where(agents.c.id == sa.bindparam("agent")).values(last_update_at=now())
        connection.execute(update, [{"agent": agent, "problem": problem} for agent, problem in problems.items()])


def listed(
    connection: sa.Connection, after: str | None = None, limit: int | None = None, present: Set[str] | None = None
) -> list[Agent]:
    """Lists agents. Those in `present` count as connected. Without `present`, the coordinator's heartbeats decide."""
    columns = [agents.c[name] for name in Agent.model_fields if name != "connected"]
    connected = sa.and_(agents.c.connected, agents.c.last_seen_at > now() - 3 * HEARTBEAT).label("connected")
    query = sa.select(*columns, connected).where(agents.c.id > (after or "")).order_by(agents.c.id).limit(limit)
    rows = connection.execute(query).mappings()
    return [
        Agent.model_validate(row if present is None else {**row, "connected": row["id"] in present}) for row in rows
    ]
