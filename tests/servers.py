"""Real servers on loopback, started and stopped by the tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).parents[1]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def program(name, *folders):
    """Its path. Without it the test is skipped, but never in CI."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


class Postgres:
    def __enter__(self):
        self._bin = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
        self.folder, self.port = tempfile.mkdtemp(), free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", f"{self.folder}/log")

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self):
        import psycopg2

        name, server = f"t{uuid.uuid4().hex}", f"postgresql://test@127.0.0.1:{self.port}"
        with closing(psycopg2.connect(f"{server}/postgres")) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, name, *arguments):
        command = [self._bin / name, "-D", f"{self.folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


class Process:
    """A server's process and its children. Its output goes to a file."""

    def __init__(self, command, cwd=None, **env):
        self._log = Path(tempfile.mkstemp()[1])
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                env=os.environ | {name: str(value) for name, value in env.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.unlink()

    @property
    def log(self):
        return self._log.read_text("utf-8")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_for(self, condition, seconds=120):
        wait_until(lambda: self.process.poll() is not None or condition(), seconds)
        assert self.process.poll() is None, self.log
        return self


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def redis(port):
    command = [program("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""]
    return Process(command).wait_for(lambda: listening(port))


class Dialogx(Process):
    """`dialogx serve`. The server's libraries are in `.venv`, whichever environment asks."""

    TOKEN = "s3cret-token"

    def __init__(self, db, model, *options, token=TOKEN):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        python = sys.executable if find_spec("fastapi") else ROOT / ".venv/bin/python"
        command = [python, "-m", "dialogx", "serve", "--db", db, "--model", model, *options]
        super().__init__([*command, "--port", self.port], DIALOGX_TOKEN=token)

    def ready(self):
        return self.wait_for(lambda: "Serving on" in self.log)

    def request(self, method, path, **options):
        options.setdefault("headers", {"Authorization": f"Bearer {self.TOKEN}"})
        return requests.request(method, self.url + path, timeout=60, **options)

    def post(self, path, status=200, **body):
        response = self.request("POST", f"/v1/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def get(self, path, **params):
        response = self.request("GET", f"/v1/{path}", params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def texts(self, conversation):
        return [turn["text"] for turn in self.get("audit/turns", conversation=conversation)]
