"""Households: who writes each, how much it shares, and erasure."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from wattfed.errors import ErasedError, ForbiddenError, NotFoundError
from wattfed.results import Sharing
from wattfed.store import agents
from wattfed.store.tables import evaluations, forecasts, households, now, pages, tokens
from wattfed.vocabulary import Share, shared_resolutions


class Household(BaseModel, frozen=True):
    id: str
    agent: str
    share: Share
    timezone: str | None
    erased_at: datetime | None


_BY_ID = sa.select(households).where(households.c.id == sa.bindparam("id"))
_BY_ID_LOCKED = _BY_ID.with_for_update()


def _find(connection: sa.Connection, id_: str, *, lock: bool) -> Household | None:
    row = connection.execute(_BY_ID_LOCKED if lock else _BY_ID, {"id": id_}).mappings().first()
    return Household.model_validate(row) if row else None


def get(connection: sa.Connection, id_: str, *, lock: bool = False, erased: bool = False) -> Household:
    household = _find(connection, id_, lock=lock)
    if household is None:
        raise NotFoundError(f"There is no household {id_}.")
    if household.erased_at and not erased:
        raise ErasedError(f"{id_} was erased, and stays so until the operator restores it.")
    return household


def for_writing(connection: sa.Connection, id_: str, agent: str) -> Household:
    """The household, locked against erasure and a change of level, if `agent` is its one writer."""
    household = _find(connection, id_, lock=True)
    if household is None or household.agent != agent:
        raise ForbiddenError(f"{agent} is not the writer of {id_}.")
    return get(connection, id_)


def declare(connection: sa.Connection, id_: str, agent: str, sharing: Sharing) -> None:
    """Register a household, or set its level. Whatever is finer than the level is erased."""
    if _find(connection, id_, lock=True) is None:
        if not agents.scope_of(connection, agent).covers(id_):
            raise ForbiddenError(f"The invitation of {agent} does not cover the household {id_}.")
        connection.execute(households.insert().values(id=id_, agent=agent, share="none"))
    before = for_writing(connection, id_, agent)
    timezone = None if sharing.share == "none" else sharing.timezone
    if (before.share, before.timezone) != (sharing.share, timezone):
        _set_level(connection, id_, sharing.share, timezone)


def _set_level(connection: sa.Connection, id_: str, share: Share, timezone: str | None) -> None:
    connection.execute(households.update().where(households.c.id == id_).values(share=share, timezone=timezone))
    finer = pages.c.resolution.not_in(shared_resolutions(share))
    connection.execute(pages.delete().where(pages.c.household == id_, finer))
    if share != "hour":
        for table in (evaluations, forecasts):
            connection.execute(table.delete().where(table.c.household == id_))


def erase(connection: sa.Connection, id_: str) -> None:
    """Only the id stays, so that its agent cannot bring it back."""
    get(connection, id_, lock=True, erased=True)
    _set_level(connection, id_, "none", None)
    connection.execute(tokens.delete().where(tokens.c.household == id_))
    connection.execute(households.update().where(households.c.id == id_).values(erased_at=now()))


def restore(connection: sa.Connection, id_: str) -> Household:
    connection.execute(households.update().where(households.c.id == id_).values(erased_at=None))
    return get(connection, id_)


def move(connection: sa.Connection, id_: str, agent: str) -> Household:
    if not agents.active(connection, [agent]):
        raise NotFoundError(f"There is no agent {agent}.")
    connection.execute(households.update().where(households.c.id == id_).values(agent=agent))
    return get(connection, id_)


def listed(
    connection: sa.Connection, after: str | None = None, limit: int | None = None, search: str = ""
) -> list[Household]:
    """Those that are not erased, and whose id or agent has `search` in it."""
    query = sa.select(households).where(households.c.erased_at.is_(None), households.c.id > (after or ""))
    if search:
        query = query.where(
            sa.or_(*(households.c[name].icontains(search, autoescape=True) for name in ("id", "agent")))
        )
    rows = connection.execute(query.order_by(households.c.id).limit(limit)).mappings()
    return [Household.model_validate(row) for row in rows]


def counts(connection: sa.Connection) -> dict[str, int]:
    """By sharing level."""
    query = sa.select(households.c.share, sa.func.count()).where(households.c.erased_at.is_(None))
    return dict(connection.execute(query.group_by(households.c.share)).all())
