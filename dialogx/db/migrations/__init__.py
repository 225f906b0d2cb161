"""Alembic migrations. They run when a database is opened; users never call Alembic."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy.engine import Connection

_lock = threading.Lock()  # Alembic keeps its context in module globals


def upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _lock:
        command.upgrade(config, "head")
