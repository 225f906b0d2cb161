import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

from dialogx import DialogxError
from dialogx.client import Client
from dialogx.core.turns import Message, Transcript
from tests.servers import Dialogx

SHORT = {"max_tokens": 8}


def test_a_chat_from_first_turn_to_erasure(server):
    name = "ana/?#% é"
    assert server.post("turns", conversation=name, text="My cat is Miso.") == {"position": 1}
    for number in range(6):
        server.post("turns", conversation=name, text=f"Filler {number}", role="assistant")
    assert server.post("recall", conversation=name, query="my cat", k=1)[0]["position"] == 1
    messages = server.post("context", conversation=name, text="And my cat?")["messages"]
    assert (messages[0]["content"], messages[-1]["content"]) == ("My cat is Miso.", "And my cat?")
    reply = server.post("messages", conversation=name, text="And my cat?", settings=SHORT)
    assert [hit["excerpt"] for hit in reply["context"]] == [each["content"] for each in messages]
    assert server.get(f"audit/replies/{reply['id']}")["text"] == reply["text"]
    assert server.get("audit/replies", text="AND MY", min_reach=7)[0]["id"] == reply["id"]
    scores = server.request("GET", "/v1/audit/scores", params={"conversation": name}).text
    assert scores.count(f'\n{reply["id"]},"{name}",') == 7
    assert server.post("forget", conversation=name, dry_run=True)["turns"] == 9
    assert server.post("forget", conversation=name)["turns"] == 9
    server.post("recall", 404, conversation=name, query="my cat")
    assert not re.search(f"Miso|cat|ana|{server.TOKEN}", server.log.replace("dialogx", ""))


def test_a_stream_gives_context_pieces_and_the_reply(server):
    body = {"conversation": "stream", "text": "Hello\n\ndata: x", "stream": True, "settings": SHORT}
    text = server.request("POST", "/v1/messages", json=body).text
    first, *pieces, last = [json.loads(line[6:]) for line in text.split("\n\n") if line]
    assert first["context"][0]["text"] == body["text"]
    assert "".join(each["piece"] for each in pieces) == last["reply"]["text"]


def test_retries_with_one_key_store_one_exchange_even_at_once(server):
    def send(_):
        return server.post("messages", conversation="retry", text="Hi", key="k", settings=SHORT)

    replies = [*ThreadPoolExecutor(6).map(send, range(6)), send(0)]
    assert len({(reply["id"], reply["text"]) for reply in replies}) == 1
    assert server.texts("retry") == ["Hi", replies[0]["text"]]
    server.post("messages", 409, conversation="retry", text="Other", key="k")


def test_every_route_but_the_open_ones_needs_the_token(server):
    routes = server.request("GET", "/openapi.json", headers={}).json()["paths"]
    assert len(routes) > 15
    for path, methods in routes.items():
        for headers in ({}, {"Authorization": "Bearer wrong é"}):
            response = server.request(next(iter(methods)), path, headers=headers)
            assert response.status_code == (401 if path.startswith("/v1") else 200), path
    assert (
        'dialogx_requests_total{route="/ready",status="200"}'
        in server.request("GET", "/metrics").text
    )


def test_without_a_token_one_is_made_and_printed(tiny):
    with Dialogx("chats.db", tiny / "llama", token="") as server:
        token = (
            server.wait_for(lambda: "run is: " in server.log).log.split("run is: ")[1].split()[0]
        )
        Client(server.url, token).check()
        assert (
            server.request("GET", "/v1/models", headers={"Authorization": "Bearer"}).status_code
            == 401
        )


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("messages", {"conversation": "bad", "text": " "}, "empty or blank"),
        ("messages", {"conversation": "bad"}, "body.text: Field required"),
        ("messages", {"conversation": "bad", "text": "\ud800"}, "nicode"),
        ("messages", {"conversation": "bad", "text": "x" * 200_001}, "limit is 200,000"),
        (
            "messages",
            {"conversation": "bad", "text": "a", "settings": {"key": 1}},
            "Unknown setting",
        ),
        ("turns", {"conversation": "bad", "text": "a", "role": "bot"}, "Unknown role"),
        ("forget", {}, "Say what to erase"),
        ("forget", {"older_than": "3m"}, "like 12h, 90d"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(server, path, body, message):
    assert message in server.post(path, 400, **body)["error"]["message"]
    server.post("state", 404, conversation="bad")


@pytest.mark.parametrize("body", [b"{", b"[" * 100_000, b"\xff\xfe", b""])
def test_a_body_that_is_not_json(server, body):
    headers = {"Authorization": f"Bearer {server.TOKEN}", "Content-Type": "application/json"}
    assert server.request("POST", "/v1/messages", data=body, headers=headers).status_code == 400


def test_a_large_body_is_refused_whether_or_not_it_says_its_length(server):
    for data in (b" " * 4_000_001, iter([b" " * 100_000] * 41)):
        assert server.request("POST", "/v1/turns", data=data).status_code == 413


def test_the_client_sends_a_long_history_in_parts(server):
    now, client = datetime.now(timezone.utc), Client(server.url, server.TOKEN)
    turns = {str(n): Message(role="user", text=f"{n} " + "😀" * 90_000, time=now) for n in range(8)}
    assert not client.record("long", Transcript(turns, follows="missing"))
    assert client.record("long", Transcript(turns))
    assert server.texts("long") == [each.text for each in turns.values()]
    with pytest.raises(DialogxError, match="Send the server's token"):
        Client(server.url, "wrong").check()


def test_a_port_in_use(server, cli):
    assert "Change --host or --port" in cli("serve", "--port", server.port, status=1)
