"""Alembic's entry point. `Database` calls it with a connection on which it holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
