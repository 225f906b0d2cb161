"""A real `rasa run`, spoken to over REST."""

import os
import subprocess
import sys
from pathlib import Path

import requests
import yaml

from dialogx.core.rasa_names import NLG, TRACKER_STORE
from tests.servers import Process, free_port

EXAMPLE = Path(__file__).parents[1] / "examples/assistant"
RASA = [sys.executable, "-m", "rasa"]
os.environ |= {"RASA_TELEMETRY_ENABLED": "false", "SQLALCHEMY_SILENCE_UBER_WARNING": "1"}


def rasa(*arguments, cwd):
    done = subprocess.run([*RASA, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-1500:]
    return done.stdout + done.stderr


def train_example(folder):
    """Outside the project, so that nothing is left in it."""
    given = ["-c", EXAMPLE / "config.yml", "-d", EXAMPLE / "domain.yml", "--data", EXAMPLE / "data"]
    rasa("train", *given, "--fixed-model-name", "example", cwd=folder)
    return folder / "models/example.tar.gz"


def endpoints(folder, bundle, db=None, nlg=None, **store):
    sql = {"type": "SQL", "dialect": "sqlite", "db": str(folder / "rasa.db")}
    history = {} if "server" in store else {"db": str(db or folder / "dialogx.db")}
    model = {} if "server" in store else {"model": str(bundle)}
    return {
        "tracker_store": {"type": TRACKER_STORE, "store": sql, **history, **store},
        "nlg": {"type": NLG, "max_tokens": 16, **model, **(nlg or {})},
    }


class Rasa(Process):
    def __init__(self, folder, model, endpoints=None, **env):
        self.port = free_port()
        if endpoints is not None:
            (folder / "endpoints.yml").write_text(yaml.safe_dump(endpoints))
        (folder / "rest.yml").write_text("rest:\n")
        command = [*RASA, "run", "-m", model, "-i", "127.0.0.1", "-p", self.port, "--enable-api"]
        super().__init__([*command, "--credentials", "rest.yml"], folder, **env)

    def ready(self, workers=1):
        return self.wait_for(lambda: self.log.count("is up and running") >= workers)

    def call(self, method, path, body=None):
        url = f"http://127.0.0.1:{self.port}{path}"
        response = requests.request(method, url, json=body, timeout=120)
        response.raise_for_status()
        return response.json()

    def say(self, sender, text):
        body = {"message": text} | ({"sender": sender} if sender else {})
        return [each.get("text") for each in self.call("POST", "/webhooks/rest/webhook", body)]

    def generated(self, sender):
        """Our metadata on each bot event that has it."""
        events = self.call("GET", f"/conversations/{sender}/tracker?include_events=ALL")["events"]
        return [e["metadata"]["dialogx"] for e in events if "dialogx" in e.get("metadata", {})]
