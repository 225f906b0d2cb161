"""What stands before every route: the token, the limits, the metrics and the log."""

import hmac
import logging
import time
import traceback
from typing import Any

from fastapi import Request
from fastapi.responses import Response
from prometheus_client import CollectorRegistry, Counter, Histogram

from dialogx.server.pages import is_signed_in, sign_in
from dialogx.server.responses import error_response

MAX_BODY_BYTES = 4_000_000
_MAX_OTHER_REQUESTS = 256  # under way at once, besides the replies that have a place
_SIGN_IN_BYTES = 4096
_OPEN = {"/", "/health", "/ready", "/metrics", "/openapi.json"}  # they touch no conversation
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"no-referrer"),
]

log = logging.getLogger("dialogx.server")


class Guard:
    """ASGI middleware. A route is closed unless it is listed as open."""

    def __init__(self, app: Any, token: str, places: int, registry: CollectorRegistry) -> None:
        self._app, self._token = app, token
        self._room = places + _MAX_OTHER_REQUESTS
        self._count = Counter(
            "dialogx_requests", "Requests", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "dialogx_request_seconds", "Duration", ["route"], registry=registry
        )

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status = time.perf_counter(), 0

        async def sending(message: Any) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        self._room -= 1
        try:
            await self._serve(Request(scope, receive), sending)
        except Exception as error:  # its text may quote a message, so only its place is logged
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("Unexpected %s at:\n%s", type(error).__name__, frames)
            if not status:
                await error_response(500, "The server failed. See its log.")(
                    scope, receive, sending
                )
        finally:
            self._room += 1
            # The route's pattern, never the URL: that holds conversation ids and search text.
            route, seconds = getattr(scope.get("route"), "path", "-"), time.perf_counter() - start
            self._count.labels(route, status or 499).inc()
            self._seconds.labels(route).observe(seconds)
            if route not in _OPEN:
                log.info("%s %s %.0f ms", route, status or 499, 1000 * seconds)

    async def _serve(self, request: Request, send: Any) -> None:
        scope, receive = request.scope, request.receive
        is_page = scope["path"].split("/")[:2] == ["", "audit"]
        allowed = scope["path"] in _OPEN or self._has_token(request)
        allowed |= is_page and is_signed_in(request, self._token)
        limit = _SIGN_IN_BYTES if is_page or scope["path"] in _OPEN else MAX_BODY_BYTES
        answer: Response
        if not (allowed or is_page):
            answer = error_response(401, "Send the server's token: `Authorization: Bearer TOKEN`.")
        elif self._room < 0 and scope["path"] not in _OPEN:
            answer = error_response(429, "Too many requests are under way. Try again shortly.")
        elif (body := await _read(request, limit)) is None:
            answer = error_response(413, f"The body is over {limit:,} bytes. Send less at a time.")
        elif is_page and (not allowed or request.method == "POST"):
            answer = sign_in(request, body, self._token)
        else:
            unread = [{"type": "http.request", "body": body}]

            async def replay() -> Any:
                return unread.pop() if unread else await receive()

            await self._app(scope, replay, send)
            return
        await answer(scope, receive, send)

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        return matches and scheme.lower() == "bearer"


async def _read(request: Request, limit: int) -> bytes | None:
    """None, as soon as it is known to be too long."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    while len(body) <= limit:
        message = await request.receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body) if len(body) <= limit else None
