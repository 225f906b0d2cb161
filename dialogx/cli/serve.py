"""`dialogx serve`."""

import os
import secrets
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say


def serve(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1, max=64, help="Replies written at once.")] = 8,
    queue: Annotated[int, typer.Option(min=0, help="Replies that may wait; more get 429.")] = 64,
    persona: Annotated[str | None, typer.Option(help="Who the assistant is.")] = None,
    replicas: Annotated[int | None, typer.Option(min=1, help="Run this many on Ray Serve.")] = None,
    db: options.Db = None,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """The HTTP API and the audit pages. The token comes from DIALOGX_TOKEN."""
    with options.needs_extra("server"):
        from dialogx.server.app import Options
        from dialogx.server.replicas import run_replicas
        from dialogx.server.single import listen, run

    given = os.environ.get("DIALOGX_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    settings = {} if persona is None else {"persona": persona}
    chosen = Options(token, db, model, device, workers, queue, settings)

    def started() -> None:
        say(f"Serving on http://{host}:{port}. The relevance log is at /audit.")
        if not given:
            say(f"DIALOGX_TOKEN is not set, so the token for this run is: {token}")

    listener = listen(host, port)
    if replicas:
        listener.close()
        with options.needs_extra("ray"):
            run_replicas(chosen, replicas, host, port, started)
    else:
        run(chosen, listener, started)
