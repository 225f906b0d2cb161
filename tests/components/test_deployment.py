"""Restarts, workers, failures and wrong configurations, each on a real `rasa run`."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dialogx.db.audit import Audit
from dialogx.db.database import Database
from tests.bookings import TABLE, TRAIN
from tests.rasa_server import Rasa, endpoints
from tests.servers import Dialogx, Postgres, free_port, redis, wait_until

FALLBACK = "Sorry, I can't answer that right now."


def test_recall_outlives_a_server_whose_own_store_was_memory(tmp_path, example, default_bundle):
    given = endpoints(tmp_path, default_bundle, store=None)
    with Rasa(tmp_path, example, given) as bot:
        bot.ready().say("ana", "My cat is called Miso.")
    with Rasa(tmp_path, example, given) as bot:
        assert "Miso" in bot.ready().say("ana", "What is my cat called?")[0]


def test_two_workers_on_redis_and_postgresql(tmp_path, example, tiny, postgres, stored):
    port, db = free_port(), postgres.new_database()
    sql = {"type": "SQL", "url": postgres.new_database()}
    given = endpoints(tmp_path, tiny / "llama", db, store=sql, compact=True)
    given["lock_store"] = {"type": "redis", "url": "127.0.0.1", "port": port}

    def talk(sender):
        said = []
        for n in range(6):
            for text in f"/chat{json.dumps({'by': sender, 'n': n})}", "/book_table", "/stop":
                said += [text, " ".join(" ".join(bot.say(sender, text)).split())]
        return said

    with redis(port), Rasa(tmp_path, example, given, SANIC_WORKERS=2) as bot:
        bot.ready(workers=2)
        senders = [f"user{n}" for n in range(4)]
        for sender, said in zip(senders, ThreadPoolExecutor(4).map(talk, senders), strict=True):
            assert FALLBACK not in said
            assert said[3::6] == ["For which day?"] * 6
            assert [" ".join(text.split()) for _, text in stored(db, sender)] == said
            prompt = Audit(Database(db)).why(conversation=sender)["prompt"]
            assert {each for each in senders if each in prompt} == {sender}


def test_a_database_failure_sends_the_fallback_and_loses_no_turn(tmp_path, example, tiny, stored):
    with Postgres() as postgres:
        db = postgres.new_database()
        with Rasa(tmp_path, example, endpoints(tmp_path, tiny / "llama", db)) as bot:
            bot.ready().say("ana", "/ask_hours")
            postgres.stop()
            assert bot.say("ana", "/chat") == [FALLBACK]
            assert bot.say("bo", "/goodbye") == ["Goodbye!"]
            assert "Check the URL, and that the server is running" in bot.log
            postgres.start()
            wait_until(lambda: "No missed turns are waiting" in bot.log)
            assert stored(db, "ana")[2:] == [("user", "/chat"), ("assistant", FALLBACK)]
            assert stored(db, "bo") == [("user", "/goodbye"), ("assistant", "Goodbye!")]
            assert bot.say("ana", "/chat") != [FALLBACK]


def test_a_remote_server_does_the_work(tmp_path, example, tiny, stored):
    db = tmp_path / "remote.db"
    with Dialogx(db, tiny / "tracker") as server:
        slots = {"day": "table-day", "people": "table-people", "time": "when"}
        given = endpoints(tmp_path, None, server=server.ready().url, fill_slots=slots)
        given["tracker_store"]["fill_confidence"] = 0.3  # of a tiny tracker
        with Rasa(tmp_path, example, given, DIALOGX_TOKEN=server.TOKEN) as bot:
            bot.ready().say("a/b", "/goodbye")
            assert FALLBACK not in bot.say("a/b", "/chat") + bot.say("default", "/chat")
            bot.say("a/b", "/back")
            assert stored(db, "a/b", ["hidden", "reply"]) == [
                (None, None), (None, None), ("rewound", None), ("rewound", 1), ("rewound", None),
            ]  # fmt: skip
            assert len(stored(db)) == 1
            for text in TRAIN, '/book_table{"time": "8"}', "/stop", "/session_start":
                bot.say("bo", text)
            assert server.post("slots", conversation="bo")["when"]["stale"]
            bot.say("cy", TRAIN)
            assert bot.say("cy", TABLE) == ["At what time?"]  # by the server's tracker
            assert bot.say("cy", "19:00") == ["Booked: a table for 6 on Sunday at 19:00."]
            server.kill()
            assert bot.say("di", "/book_table") == ["For which day?"]
            assert bot.say("a/b", "/chat") == [FALLBACK]
            assert "that `dialogx serve` is running" in bot.log


class OwnNlg(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"text": f"own {asked['response']}"}).encode())


def test_other_responses_go_to_the_projects_nlg_server(tmp_path, example, tiny):
    with HTTPServer(("127.0.0.1", 0), OwnNlg) as own:
        threading.Thread(target=own.serve_forever, daemon=True).start()
        nlg = {"nlg": {"url": f"http://127.0.0.1:{own.server_port}/nlg"}}
        with Rasa(tmp_path, example, endpoints(tmp_path, tiny / "llama", nlg=nlg)) as bot:
            assert bot.ready().say("ana", "/greet") == ["own utter_greet"]
            assert bot.say("ana", "/chat")[0] not in ("own utter_dialogx", FALLBACK)
        own.shutdown()


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        (lambda e: e["tracker_store"].update(type="dialogx.components.Typo"), "Correct its type"),
        (lambda e: e.pop("nlg"), "Run `dialogx init`"),
    ],
)
def test_a_wrong_configuration_stops_the_server(tmp_path, example, tiny, change, fix):
    given = endpoints(tmp_path, tiny / "llama")
    change(given)
    with Rasa(tmp_path, example, given) as bot:
        assert bot.process.wait(120) != 0
        assert fix in bot.log
        assert "Traceback" not in bot.log
