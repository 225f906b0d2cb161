import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dialogx import DialogxError
from dialogx.core.turns import Message
from dialogx.db import schema
from dialogx.db.database import Database
from dialogx.db.history import History
from tests.servers import free_port

HELLO = Message(role="user", text="Hello")


def test_migrations_build_the_declared_schema(any_db):
    with closing(Database(any_db)) as database, database.read() as connection:
        ours = {"include_name": lambda name, *_: name != "sqlite_sequence"}
        options = {"version_table": schema.VERSION_TABLE, **ours}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_many_can_open_a_new_database_at_once(any_db):
    def write(_):
        with closing(Database(any_db)) as database:
            return History(database).append("ana", HELLO, None).turns

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(write, range(6))) == [1, 2, 3, 4, 5, 6]


def test_sqlite_files_are_for_their_owner_only(tmp_path):
    with closing(Database()) as database:
        History(database).append("ana", HELLO, None)
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"dialogx.db": 0o600, "dialogx.db-wal": 0o600, "dialogx.db-shm": 0o600}


def test_read_only_writes_nothing(any_db, tmp_path):
    with pytest.raises(DialogxError, match="no dialogx history"):
        Database(any_db, read_only=True)
    assert not list(tmp_path.iterdir())
    Database(any_db).close()
    with (
        closing(Database(any_db, read_only=True)) as db,
        pytest.raises(DialogxError, match=r"read-?only"),
    ):
        History(db).append("ana", HELLO, None)


def test_a_newer_schema_is_refused_and_left_alone(tmp_path):
    Database("new.db").close()
    with closing(sqlite3.connect("new.db")) as connection, connection:
        connection.execute("UPDATE dialogx_version SET version_num = '9999'")
    before = (tmp_path / "new.db").read_bytes()
    with pytest.raises(DialogxError, match="Upgrade dialogx"):
        Database("new.db")
    assert (tmp_path / "new.db").read_bytes() == before


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("sqlite:///missing/folder/x.db", "does not exist"),
        ("notes.txt", "not a database"),
        (".", "unable to open"),
        ("mysql://ana:secret@127.0.0.1/x", "does not store in 'mysql'"),
        ("postgresql://ana:secret@127.0.0.1:port/x", "cannot be read"),
        ("postgresql+nonsense://ana:secret@127.0.0.1/x", "no driver"),
        (f"postgresql://ana:secret@127.0.0.1:{free_port()}/x", "server is running"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_database_is_one_error_without_the_password(tmp_path, url, message):
    (tmp_path / "notes.txt").write_text("My notes. " * 100)
    with pytest.raises(DialogxError, match=message) as caught:
        Database(url)
    assert "secret" not in str(caught.value)
    assert (tmp_path / "notes.txt").read_text() == "My notes. " * 100
