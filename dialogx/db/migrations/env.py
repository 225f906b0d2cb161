"""Alembic's entry point. The caller holds the transaction."""

from alembic import context

from dialogx.db.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
