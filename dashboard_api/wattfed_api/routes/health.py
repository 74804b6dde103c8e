"""Probes, which need no token."""

import sqlalchemy as sa
from fastapi import APIRouter

from wattfed_api.access import Store

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def ready(database: Store) -> dict[str, str]:
    """The database answers too. The coordinator need not be up."""
    with database.read() as connection:
        connection.execute(sa.select(1))
    return {"status": "ok"}
