"""One server process."""

import logging
import socket
from collections.abc import Callable

import uvicorn

from dialogx.core.errors import DialogxError
from dialogx.server.app import Options, create_app

GRACE_SECONDS = 60  # after SIGTERM, for the replies under way


def listen(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is reported at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise DialogxError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener


def run(options: Options, listener: socket.socket, started: Callable[[], None]) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("dialogx").setLevel(logging.INFO)
    config = uvicorn.Config(
        create_app(options),
        access_log=False,  # URLs hold conversation ids and search text
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    started()
    uvicorn.Server(config).run([listener])
