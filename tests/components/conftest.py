from contextlib import closing

import pytest

from dialogx.db.audit import Audit
from dialogx.db.database import Database
from tests.rasa_server import train_example


@pytest.fixture(scope="session")
def example(bundles):
    folder = bundles / "rasa"
    folder.mkdir(exist_ok=True)
    return next(folder.glob("models/*.tar.gz"), None) or train_example(folder)


@pytest.fixture(scope="session")
def stored():
    def read(db, conversation=None, fields=("role", "text")):
        with closing(Database(db, read_only=True)) as database:
            if conversation is None:
                return list(Audit(database).conversations())
            turns = Audit(database).transcript(conversation)
            return [tuple(turn[field] for field in fields) for turn in turns]

    return read
