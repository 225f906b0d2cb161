"""A chat through `dialogx serve --replicas 2`. test_load.py runs it in a network namespace."""

import json
import sys
from pathlib import Path

from tests.servers import Dialogx

if __name__ == "__main__":
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "this network has routes"
    with Dialogx(*sys.argv[1:], "--replicas", 2) as server:
        server.ready()
        for turn in range(12):
            body = {"conversation": "ana", "text": f"Secret {turn}", "stream": bool(turn % 2)}
            assert '"timings_ms"' in server.request("POST", "/v1/messages", json=body).text
        metrics = (server.request("GET", "/metrics").text for _ in range(60))
        starts = {text.split("\nprocess_start_time_seconds ")[1].split()[0] for text in metrics}
        seen = {"replicas": len(starts), "turns": len(server.texts("ana"))}
        seen["without token"] = server.request("GET", "/v1/models", headers={}).status_code
        server.process.terminate()
        print(json.dumps(seen | {"exit": server.process.wait(90)}))
        assert "Secret" not in server.log
        assert server.TOKEN not in server.log
