import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from dialogx import Agent
from dialogx.cli import app
from tests.servers import Postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(bundles):
    os.environ["DIALOGX_CACHE"] = str(bundles / "cache")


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
def tracking(tiny, any_db):
    with Agent(any_db, tiny / "tracker", max_tokens=4) as agent:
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


@pytest.fixture(scope="session")
def command():
    """Run a command in this process, which has paid for its imports. A DialogxError is raised."""

    def run(*arguments, status=0):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output if status else done.stdout

    return run


@pytest.fixture(scope="session")
def tuned(tiny, command, tmp_path_factory):
    """For each family, a folder with the `run` that trained it with Z, and its fp32 `bundle`."""
    from tests.tiny import write_chats

    folders = {}
    for family, recipe in ("gpt2", "paper"), ("llama", "default"):
        folders[family] = folder = tmp_path_factory.mktemp(family)
        run = shutil.copytree(tiny / "sources/bert-gru", folder / "run")
        chats = write_chats(folder / "chats.jsonl")
        data = ["--train", chats, "--valid", chats, "--out", run, "--recipe", recipe]
        how = ["--decoder", tiny / "sources" / family, "--epochs", 3, "--learning-rate", 3e-3]
        command("train", "decoder", *data, *how)
        command("export", folder / "bundle", "--checkpoint", run, "--precision", "fp32")
    return folders


def pytest_ignore_collect(collection_path):
    """Rasa has an environment of its own, and `make test` runs these there."""
    return (collection_path.name == "components" and not find_spec("rasa")) or None
