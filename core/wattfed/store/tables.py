"""This module defines the schema. A change needs a migration in `migrations/versions`, and `REVISION` set to it."""

from datetime import UTC, datetime

import sqlalchemy as sa

REVISION = "0004"


class Time(sa.TypeDecorator[datetime]):
    """This column type returns timezone-aware UTC times. SQLite would otherwise return naive ones."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()

deployment = sa.Table(
    "deployment",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("authority", sa.Text, nullable=False),
    sa.Column("coordinator", sa.Text, nullable=False),
    sa.Column("api_url", sa.Text, nullable=False),
    sa.Column("api_pem", sa.Text, nullable=False),
)

invitations = sa.Table(
    "invitations",
    metadata,
    sa.Column("secret_hash", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("scope", sa.JSON, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
    sa.Column("spent_on_hash", sa.Text),
)

agents = sa.Table(
    "agents",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("credential_hash", sa.Text, nullable=False, unique=True),
    sa.Column("scope", sa.JSON, nullable=False),
    sa.Column("enrolled_at", Time, nullable=False),
    sa.Column("revoked_at", Time),
    sa.Column("connected", sa.Boolean, nullable=False),
    sa.Column("last_seen_at", Time),
    sa.Column("last_update_at", Time),
    sa.Column("problem", sa.Text),
    # This counts only the time in which the coordinator was up.
    sa.Column("away_s", sa.Float, nullable=False, server_default="0"),
    # This stays set until the coordinator has asked the agent to resync its households with the server.
    sa.Column("resync", sa.Boolean, nullable=False, server_default=sa.false()),
)

# This table has rows only for agents whose readings the operator holds. A run counts the others under masks.
metered_homes = sa.Table(
    "metered_homes",
    metadata,
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("counts", sa.JSON, nullable=False),
)

fence = sa.Table(
    "fence",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("token", sa.Text, nullable=False),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("secret_hash", sa.Text, nullable=False, unique=True),
    sa.Column("household", sa.Text, sa.ForeignKey("households.id")),
    sa.Column("created_at", Time, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("detail", sa.Text),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("position", sa.JSON, nullable=False),
    sa.Column("reports", sa.JSON, nullable=False),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("due_at", Time, nullable=False),
    sa.Column("started_at", Time),
    sa.Column("trained_at", Time),
    sa.Column("ended_at", Time),
    sa.Column("active", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("recompute_id", sa.Text),
    sa.Column("series", sa.Text),
    sa.Column("note", sa.Text),
    sa.Index("one_active_run", "task", unique=True, sqlite_where=sa.text("active"), postgresql_where=sa.text("active")),
)

weights = sa.Table(
    "weights",
    metadata,
    sa.Column("run", sa.Text, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("model", sa.LargeBinary, nullable=False),
    sa.Column("memory", sa.LargeBinary),
    sa.Column("residual", sa.LargeBinary),
    sa.Column("downloads", sa.LargeBinary),
)

rounds = sa.Table(
    "rounds",
    metadata,
    sa.Column("run", sa.Text, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("record", sa.Text, nullable=False),
)

households = sa.Table(
    "households",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, sa.ForeignKey("agents.id"), nullable=False),
    sa.Column("share", sa.Text, nullable=False),
    sa.Column("timezone", sa.Text),
    sa.Column("erased_at", Time),
    # This is set if the agent's name was reused by an invitation that does not cover this household.
    sa.Column("detached", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("restored_at", Time),
)

pages = sa.Table(
    "pages",
    metadata,
    sa.Column("household", sa.Text, sa.ForeignKey("households.id"), primary_key=True),
    sa.Column("resolution", sa.Text, primary_key=True),
    sa.Column("month", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
)

evaluations = sa.Table(
    "evaluations",
    metadata,
    sa.Column("household", sa.Text, sa.ForeignKey("households.id"), primary_key=True),
    sa.Column("run", sa.Text, sa.ForeignKey("runs.id"), primary_key=True, index=True),
    sa.Column("content", sa.Text, nullable=False),
)

forecasts = sa.Table(
    "forecasts",
    metadata,
    sa.Column("household", sa.Text, sa.ForeignKey("households.id"), primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)
