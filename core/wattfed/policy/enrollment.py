"""This module decides how an agent is invited, and which households it gets when it joins."""

from datetime import timedelta

import sqlalchemy as sa
from pydantic import Field

from wattfed.contracts.invitation import Invitation
from wattfed.errors import ConflictError, UnauthenticatedError
from wattfed.names.ids import Name
from wattfed.store import deployment
from wattfed.store.agents import Scope, authenticate
from wattfed.store.agents import active as active_agents
from wattfed.store.database import upsert
from wattfed.store.secrets import hashed, new_secret
from wattfed.store.tables import agents, households, invitations, now

MIN_CREDENTIAL_LENGTH = 32


class InvitationRequest(Scope, frozen=True):
    """A request names the agent to invite and the households that it may write.

    If neither households nor a prefix is given, the agent may write only the household with the agent's name.
    """

    agent: Name
    expires_in_hours: float = Field(72, gt=0, le=24 * 365)


def invite(connection: sa.Connection, request: InvitationRequest) -> Invitation:
    where = deployment.get(connection)
    if where is None:
        raise ConflictError("The coordinator has never run, so there is nothing to join. Start it first.")
    _check_free(connection, request.agent)
    ids = request.households or ([] if request.prefix else [request.agent])
    secret = new_secret()
    connection.execute(
        invitations.insert().values(
            secret_hash=hashed(secret),
            agent=request.agent,
            scope=Scope(households=ids, prefix=request.prefix).model_dump(),
            expires_at=now() + timedelta(hours=request.expires_in_hours),
        )
    )
    only = ids[0] if len(ids) == 1 and not request.prefix else None
    return Invitation(
        coordinator=where.coordinator, api_url=where.api_url, authority=where.authority, secret=secret, household=only
    )


def enroll(connection: sa.Connection, secret: str, credential: str) -> str:
    """Redeems an invitation and returns the agent's name. Repeating the call with the same credential is harmless."""
    this = invitations.c.secret_hash == hashed(secret)
    row = connection.execute(sa.select(invitations).where(this).with_for_update()).first()
    if row and row.spent_on_hash == hashed(credential):
        return authenticate(connection, credential)
    if row is None or row.spent_on_hash or row.expires_at < now():
        raise UnauthenticatedError("The invitation is unknown, spent or expired. Ask for a new one.")
    if len(credential) < MIN_CREDENTIAL_LENGTH:
        raise UnauthenticatedError(f"A credential needs at least {MIN_CREDENTIAL_LENGTH} characters.")
    if connection.scalar(sa.select(agents.c.id).where(agents.c.credential_hash == hashed(credential))):
        raise ConflictError("That credential has been used before. Make a new one.")
    _check_free(connection, row.agent)
    connection.execute(invitations.update().where(this).values(spent_on_hash=hashed(credential)))
    fresh = {"enrolled_at": now(), "revoked_at": None, "connected": False, "problem": None, "away_s": 0}
    upsert(connection, agents, {"id": row.agent, "credential_hash": hashed(credential), "scope": row.scope, **fresh})
    _detach_uncovered(connection, row.agent, Scope.model_construct(**row.scope))
    return str(row.agent)


def _detach_uncovered(connection: sa.Connection, agent: str, scope: Scope) -> None:
    """Detaches the households that the new invitation does not cover, when a revoked agent's name is reused."""
    if ids := connection.scalars(sa.select(households.c.id).where(households.c.agent == agent)).all():
        update = households.update().where(households.c.id == sa.bindparam("household"))
        connection.execute(update, [{"household": id_, "detached": not scope.covers(id_)} for id_ in ids])


def _check_free(connection: sa.Connection, agent: str) -> None:
    if agent in active_agents(connection, [agent]):
        raise ConflictError(f"There is already an agent {agent}. Choose another name, or revoke that one first.")
