import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dialogx import Agent
from tests.servers import Postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's own bundle or database."""
    for name in ("DIALOGX_DB", "DIALOGX_DEVICE", "DIALOGX_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DIALOGX_MODEL", str(tmp_path / "no-bundle"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """`make test` names one folder for both its runs, since the second has no torch to export."""
    return Path(os.environ.get("DIALOGX_TEST_BUNDLES") or tmp_path_factory.mktemp("bundles"))


@pytest.fixture(scope="session")
def tiny(bundles):
    if not (bundles / "int8").exists():
        from tests.tiny import build

        build(bundles)
    return bundles


@pytest.fixture(scope="session")
def default_bundle(bundles):
    command = [sys.executable, "-m", "dialogx", "export", bundles / "default", "--if-missing"]
    subprocess.run(command, check=True)
    return bundles / "default"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def any_db(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/any.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def agent(tiny, tmp_path):
    with Agent(tmp_path / "chats.db", tiny / "llama", max_tokens=8) as agent:
        yield agent


@pytest.fixture
def cli(tiny, tmp_path, monkeypatch):
    """Run the real command in a new process, on the tiny model and the `agent`'s database."""
    monkeypatch.setenv("DIALOGX_MODEL", str(tiny / "llama"))
    monkeypatch.setenv("DIALOGX_DB", str(tmp_path / "chats.db"))

    def run(*arguments, stdin=b"", status=0):
        command = [sys.executable, "-m", "dialogx", *map(str, arguments)]
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        done = subprocess.run(command, input=data, capture_output=True, timeout=300)
        out, err = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in err, err
        assert done.returncode == status, out + err
        return err if status and err else out

    return run


def pytest_ignore_collect(collection_path):
    """Rasa has an environment of its own, and `make test` runs these there."""
    return (collection_path.name == "components" and not find_spec("rasa")) or None
