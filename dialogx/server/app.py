"""The application: one Agent, its routes, and the guard around them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse, Response
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from dialogx.agent.agent import Agent
from dialogx.core.errors import DialogxError, UnavailableError
from dialogx.db.audit import Audit
from dialogx.server.api import api_routes
from dialogx.server.audit import audit_routes
from dialogx.server.completions import completion_routes
from dialogx.server.guard import Guard, log
from dialogx.server.pages import page_routes
from dialogx.server.responses import error_response, json_response, status_of
from dialogx.server.workers import Workers


@dataclass(frozen=True)
class Options:
    token: str = field(repr=False)
    db: str | None = field(default=None, repr=False)
    model: Path | None = None
    device: str | None = None
    workers: int = 8
    queue: int = 64
    settings: dict[str, Any] = field(default_factory=dict)

    def open_agent(self) -> Agent:
        return Agent(self.db, self.model, self.device, **self.settings)


def create_app(options: Options) -> FastAPI:
    agent, workers = options.open_agent(), Workers(options.workers, options.queue)
    agent.prepare()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        workers.close()
        agent.close()

    # No /docs: that page would load scripts from another site.
    app = FastAPI(
        title="dialogx",
        version=version("dialogx"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    audit, registry = Audit(agent.database), prometheus.CollectorRegistry()
    documented = [Depends(HTTPBearer(auto_error=False))]  # for OpenAPI; the guard checks it
    for router in (
        api_routes(agent, workers),
        completion_routes(agent, workers),
        audit_routes(audit),
    ):
        app.include_router(router, dependencies=documented)
    app.include_router(page_routes(audit))
    app.add_middleware(Guard, token=options.token, places=workers.places, registry=registry)
    for kind in (DialogxError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    prometheus.ProcessCollector(registry=registry)
    busy = prometheus.Gauge("dialogx_replies", "Replies under way or waiting", registry=registry)
    busy.set_function(lambda: workers.taken)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("/audit")

    @app.get("/health")
    async def health() -> Response:
        """The process is up."""
        return json_response({"status": "ok"})

    @app.get("/ready")
    def ready() -> Response:
        """The model is loaded and the database answers."""
        try:
            agent.length("ready")
        except UnavailableError as error:
            log.error("%s", error)
            return error_response(503, "The database does not answer.")
        return json_response({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(
            prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, DialogxError):
        if isinstance(error, UnavailableError):
            log.error("%s", error)
        return error_response(status_of(error), str(error))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        hint = (
            " Send JSON, with `Content-Type: application/json`." if len(first["loc"]) == 1 else ""
        )
        return error_response(400, f"{place}: {first['msg']}.{hint}")
    assert isinstance(error, HTTPException)
    return error_response(error.status_code, f"{error.detail}. /openapi.json lists the routes.")
