"""What the coordinator tells the other services of itself: its addresses and certificates."""

import sqlalchemy as sa
from pydantic import BaseModel

from wattfed.store import tables
from wattfed.store.database import upsert


class Deployment(BaseModel, frozen=True):
    authority: str
    """The CA's certificate. Its key stays with the coordinator."""
    coordinator: str
    api_url: str
    api_pem: str
    """The certificate and key of the API's HTTPS listener."""


def get(connection: sa.Connection) -> Deployment | None:
    row = connection.execute(sa.select(tables.deployment)).first()
    return Deployment.model_validate(row._mapping) if row else None


def put(connection: sa.Connection, deployment: Deployment) -> None:
    upsert(connection, tables.deployment, {"id": 1, **deployment.model_dump()})
