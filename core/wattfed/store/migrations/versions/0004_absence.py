"""This migration adds how long each agent has been away, after which its cohort ends."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("agents", sa.Column("away_s", sa.Float(), nullable=False, server_default="0"))
