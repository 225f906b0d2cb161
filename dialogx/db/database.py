"""Connections and transactions, with failures as errors that a user can act on."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import URL, Connection, make_url

from dialogx.core.errors import DialogxError, UnavailableError, first_line
from dialogx.db.schema import REVISION, VERSION_TABLE

DEFAULT_URL = "sqlite:///dialogx.db"
_LOCK_WAIT_SECONDS = 30
_CONNECT_SECONDS = 5
_MIGRATION_LOCK = 0x6469616C6F6778  # "dialogx"
_EXAMPLES = "sqlite:///chats.db or postgresql://user:password@host/name"


class MissingDatabaseError(DialogxError):
    """A database opened for reading has nothing of ours in it."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"There is no dialogx history at {name}. Name yours with --db or DIALOGX_DB."
        )
        self.name = name


class Database:
    """`url` is a SQLAlchemy URL or a SQLite file's path; the default is DIALOGX_DB.

    Opening creates or upgrades the tables. With `read_only` nothing is created or changed.
    """

    def __init__(self, url: str | os.PathLike[str] | None = None, read_only: bool = False) -> None:
        self.url = _parse(os.fspath(url or os.environ.get("DIALOGX_DB") or DEFAULT_URL))
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = self.url.set(query={}).render_as_string(hide_password=True)
        self._read_only = read_only
        try:
            self._engine = self._sqlite_engine() if self.is_sqlite else self._server_engine()
        except (ImportError, sa.exc.ArgumentError) as error:
            raise DialogxError(
                f"There is no driver for {self.name} ({first_line(error)}). "
                'For PostgreSQL, run `pip install ".[postgres]"` in the dialogx folder.'
            ) from error
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, on disk by the time the block ends."""
        with self._explained(), self._engine.begin() as connection:
            if self.is_sqlite:  # take the write lock now: taken later, it would not be waited for
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def scrub(self) -> None:
        """Rewrite a SQLite file and empty its log, so that deleted rows leave no bytes behind."""
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise UnavailableError(
                        f"The rows are deleted, but another program is reading {self.name}, so "
                        "their bytes are still on disk. Close it, then erase again."
                    )

    def _sqlite_engine(self) -> Any:
        in_memory = self.url.database in (None, "", ":memory:")
        if not in_memory:
            self._prepare_file(Path(str(self.url.database)))
        engine = sa.create_engine(
            self.url,
            future=True,
            hide_parameters=True,
            poolclass=sa.pool.QueuePool,
            pool_size=1 if in_memory else 5,  # each connection to memory is another database
            max_overflow=0 if in_memory else -1,
            connect_args={
                "check_same_thread": False,
                "timeout": _LOCK_WAIT_SECONDS,
                "isolation_level": None,  # `write` begins transactions, not the driver
            },
        )
        sa.event.listen(engine, "connect", self._configure_sqlite)
        return engine

    def _prepare_file(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise DialogxError(
                f"The database's folder {path.parent} does not exist. Create it, or correct --db."
            )
        if self._read_only and not path.exists():
            raise MissingDatabaseError(self.name)
        try:
            with suppress(FileExistsError):  # SQLite gives its side files the same mode
                path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise DialogxError(
                f"Cannot create the database {path}: {error.strerror}. Name another file with --db."
            ) from error

    def _configure_sqlite(self, connection: sqlite3.Connection, _: object) -> None:
        # Large pages waste less room around vectors of a few KB.
        connection.executescript(
            "PRAGMA page_size = 16384; PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; "
            f"PRAGMA secure_delete = ON; PRAGMA query_only = {int(self._read_only)}"
        )

    def _server_engine(self) -> Any:
        options = {"connect_timeout": _CONNECT_SECONDS, **self.url.query}
        if self._read_only:
            options["options"] = f"{options.get('options', '')} -c default_transaction_read_only=on"
        return sa.create_engine(
            self.url, future=True, hide_parameters=True, pool_pre_ping=True, connect_args=options
        )

    def _migrate(self) -> None:
        with self.read() as connection:
            found = _revision(connection)
        self.has_slots = found != "0001" or not self._read_only  # else it is read as it is
        if found == REVISION or not self.has_slots:
            return
        if found and found > REVISION:
            raise DialogxError(
                f"{self.name} has schema {found}, and this dialogx knows up to {REVISION}. "
                "Upgrade dialogx. The database was left as it is."
            )
        if self._read_only:
            raise MissingDatabaseError(self.name)
        from dialogx.db.migrations import upgrade  # Alembic takes longer to import than to run

        if self.is_sqlite:
            self._use_write_ahead_log()
        with self.write() as connection:
            if not self.is_sqlite:  # replicas start together
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            upgrade(connection)

    def _use_write_ahead_log(self) -> None:
        """Readers then never block the writer. SQLite does not wait for this lock by itself."""
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        with self.read() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except sa.exc.OperationalError as error:
                    if "locked" not in str(error.orig) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            fix = (
                "Check that it is a SQLite file on a disk with room, that you may write to it, "
                "and that no other program holds it locked."
                if self.is_sqlite
                else "Check the URL, and that the server is running."
            )
            cause = first_line(getattr(error, "orig", error))
            raise UnavailableError(f"The database {self.name} failed: {cause}. {fix}") from error


def _parse(text: str) -> URL:
    try:
        url = make_url(text) if "://" in text else URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise DialogxError(f"The database URL cannot be read. Write it like {_EXAMPLES}.") from None
    if url.drivername in ("postgres", "postgresql"):  # SQLAlchemy's default varies by version
        return url.set(drivername="postgresql+psycopg2")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise DialogxError(f"dialogx does not store in {url.drivername!r}. Use {_EXAMPLES}.")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(Path(str(url.database)).expanduser().absolute()))
    return url


def _revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
