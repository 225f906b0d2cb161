"""Full queues, clients that leave, signals, and replicas that die."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from tests.servers import ROOT, Dialogx, Postgres, program, wait_until

SLOW = {"min_tokens": 300, "max_tokens": 300, "no_repeat": 0}


def under_way(server):
    return float(server.request("GET", "/metrics").text.split("\ndialogx_replies ")[1].split()[0])


def open_request(server, **body):
    data = json.dumps(body | {"text": "Tell me a long story.", "settings": SLOW})
    head = f"POST /v1/messages HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.TOKEN}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    client = socket.create_connection(("127.0.0.1", server.port))
    client.sendall((head + data).encode())
    return client


def read_until(client, text):
    received = b""
    while text not in received:
        received += (more := client.recv(65536))
        assert more, received


def test_a_full_queue_leaving_clients_and_sigterm(default_bundle):
    with Dialogx("chats.db", default_bundle, "--workers", 2, "--queue", 1) as server:
        streaming = open_request(server.ready(), conversation="streaming", stream=True)
        read_until(streaming, b'"piece"')
        clients = [streaming]
        for name in "plain", "waiting":
            clients.append(open_request(server, conversation=name))
            wait_until(lambda: under_way(server) == len(clients))
        server.post("messages", 429, conversation="refused", text="Hello")
        for client in reversed(clients):
            client.close()
            clients.pop()
            wait_until(lambda: under_way(server) == len(clients))
        stored = {each["conversation"]: each["turns"] for each in server.get("audit/conversations")}
        assert stored == {"streaming": 2, "plain": 1}  # only a piece that was sent is a reply
        assert server.get("audit/replies")[0]["ending"] == "interrupted"

        with open_request(server, conversation="last", stream=True) as client:
            read_until(client, b'"piece"')
            server.process.send_signal(signal.SIGTERM)
            read_until(client, b'{"reply"')
        server.process.wait(30)
        assert "Traceback" not in server.log


def test_50_chats_through_a_killed_replica_and_a_database_restart(tiny):
    names, rounds = [f"user{n:02}" for n in range(50)], 6
    acknowledged = threading.Semaphore(0)

    def talk(name):
        said, deadline = [], time.monotonic() + 180
        for turn in range(rounds):
            body = {"conversation": name, "text": f"{name} says {turn}", "key": str(turn)}
            for attempt in range(turn + names.index(name), 10**6):
                assert time.monotonic() < deadline
                try:
                    response = replicas[attempt % 2].request(
                        "POST", "/v1/messages", json=body | {"settings": {"max_tokens": 8}}
                    )
                    assert response.status_code in (200, 429, 503), response.text
                    if response.ok:
                        break
                except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                    pass
                time.sleep(0.2)
            assert all(
                name in hit["text"] for hit in response.json()["context"] if hit["role"] == "user"
            )
            said += [body["text"], response.json()["text"]]
            acknowledged.release()
        return said

    with Postgres() as postgres, ThreadPoolExecutor(len(names)) as pool:
        db = postgres.new_database()
        with Dialogx(db, tiny / "llama") as one, Dialogx(db, tiny / "llama") as other:
            replicas = one.ready(), other.ready()
            chats = pool.map(talk, names)
            for disaster in one.kill, postgres.stop:
                assert all(acknowledged.acquire(timeout=60) for _ in range(80))
                disaster()
            assert other.request("GET", "/ready").status_code == 503
            postgres.start()
            for name, said in zip(names, list(chats), strict=True):
                assert other.texts(name) == said


def test_two_replicas_on_ray_with_only_loopback(tiny, postgres):
    """Ray never runs outside the namespace. PostgreSQL is reached through its socket file."""
    name = postgres.new_database().rpartition("/")[2]
    db = f"postgresql://test@/{name}?host={postgres.folder}&port={postgres.port}"
    inside = f'{program("ip", "/usr/sbin")} link set lo up && exec "$@"'
    command = [program("unshare"), "--map-root-user", "--net", "sh", "-c", inside, "sh"]
    if os.geteuid() == 0:  # root needs no user namespace, and in one could not reach the socket
        command.remove("--map-root-user")
    command += [sys.executable, "-m", "tests.ray_chat", db, tiny / "llama"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout) == {"replicas": 2, "turns": 24, "without token": 401, "exit": 0}
