"""Several replicas on Ray Serve, behind one port. They share nothing but the database."""

import os
import secrets
import signal
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dialogx.core.manifest import bundle_folder
from dialogx.server.app import Options, create_app
from dialogx.server.single import GRACE_SECONDS

# Ray reads these as it is imported. They apply to a Ray of our own, not to one at RAY_ADDRESS.
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps its ports on loopback
    "RAY_AUTH_MODE": "token",  # or any local user could run code through them
    # With usage reports off, Ray still asks the cloud metadata address where it is running.
    "http_proxy": "http://127.0.0.1:0",
    "no_proxy": "127.0.0.1,localhost",
}


def run_replicas(
    options: Options, replicas: int, host: str, port: int, started: Callable[[], None]
) -> None:
    address = os.environ.get("RAY_ADDRESS")
    if not address:
        os.environ.update(_PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray
    from ray import serve

    with options.open_agent() as agent:  # a mistake is reported here, once and plainly
        db = agent.database.url.render_as_string(hide_password=False)
        gpus = 0 if agent.device == "cpu" else 1 / replicas
    options = replace(options, db=db, model=bundle_folder(options.model).absolute())

    def build() -> Any:
        return create_app(options)

    quiet = {"enable_access_log": False, "log_level": "WARNING"}
    deployment = serve.deployment(
        name="dialogx",
        num_replicas=replicas,
        max_ongoing_requests=1000,  # so that our own limits answer, and nothing queues unseen
        graceful_shutdown_timeout_s=GRACE_SECONDS,
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus},
        logging_config=quiet,
    )(serve.ingress(build)(_Replica))
    ray.init(address or "local", **({} if address else {"include_dashboard": False}))
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        serve.start(http_options={"host": host, "port": port}, logging_config=quiet)
        serve.run(deployment.bind(), name="dialogx")
        started()
        stop.wait()
        serve.delete("dialogx")  # waits for the replies under way
    finally:
        ray.shutdown()


class _Replica:
    pass
