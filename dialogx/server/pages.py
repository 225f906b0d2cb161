"""The audit pages, and signing in to them."""

import hmac
from itertools import islice
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from dialogx.core.errors import DialogxError
from dialogx.db.audit import LARGEST_POSITION, Audit, Filter
from dialogx.report.pages import conversation_page, render
from dialogx.server.audit import After
from dialogx.server.responses import status_of

_ROWS, _TURNS = 50, 500  # on a page
_COOKIE = "dialogx_audit"
_FIELDS = ("conversation", "since", "until", "text", "model", "min_reach", "before")


def is_signed_in(request: Request, token: str) -> bool:
    return hmac.compare_digest(request.cookies.get(_COOKIE, "").encode(), _pass(token).encode())


def sign_in(request: Request, form: bytes, token: str) -> Response:
    """The form, shown in place of any page; when it is posted right, that page."""
    given = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
    if not hmac.compare_digest(given.encode(), token.encode()):
        error = "That is not the server's token." if given else None
        return HTMLResponse(render("message", sign_in=True, error=error), 401)
    response = RedirectResponse(f"{request.url.path}?{request.url.query}".rstrip("?"), 303)
    secure = request.url.scheme == "https"
    response.set_cookie(
        _COOKIE, _pass(token), path="/audit", secure=secure, httponly=True, samesite="lax"
    )
    return response


def _pass(token: str) -> str:
    """Opens the pages, which only read. The token cannot be had from it."""
    return hmac.new(token.encode(), b"audit pages", "sha256").hexdigest()


def page_routes(audit: Audit) -> APIRouter:
    router = APIRouter(prefix="/audit", include_in_schema=False)

    @router.get("")
    def replies(request: Request) -> Response:
        asked = {name: request.query_params.get(name, "") for name in _FIELDS}
        try:
            given: dict[str, Any] = {name: text for name, text in asked.items() if text.strip()}
            for name in given.keys() & {"min_reach", "before"}:  # `Audit` refuses what is left
                given[name] = int(given[name][:30]) if given[name].isdecimal() else given[name]
            found = list(islice(audit.replies(Filter.parse(**given)), _ROWS + 1))
        except DialogxError as error:
            page = render("replies", served=True, asked=asked, error=str(error))
            return HTMLResponse(page, status_of(error))
        return _list_page("replies", found, asked=asked)

    @router.get("/conversations")
    def conversations(after: After = 0) -> Response:
        return _list_page("conversations", list(islice(audit.conversations(after), _ROWS + 1)))

    @router.get("/conversation")
    def conversation(name: str, turn: Annotated[int, Query(ge=1)] = LARGEST_POSITION) -> Response:
        """The page that holds `turn`, or the last."""
        try:
            first = (min(turn, audit.find(name).turns) - 1) // _TURNS * _TURNS + 1
            return HTMLResponse(conversation_page(audit, name, first, _TURNS))
        except DialogxError as error:
            return HTMLResponse(render("message", served=True, error=str(error)), status_of(error))

    return router


def _list_page(page: str, found: list[Any], **values: Any) -> Response:
    rows, more = found[:_ROWS], len(found) > _ROWS
    return HTMLResponse(render(page, served=True, rows=rows, more=more, **values))
