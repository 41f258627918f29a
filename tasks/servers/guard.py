"""Keeps other sites' web pages, open in the operator's browser, away from a server on loopback."""

import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)  # A tunnel may have any port.


def guarded(app: ASGIApp) -> ASGIApp:
    """Wrap `app` so that it answers only requests and websockets that name loopback, from no page but its own."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_own(Headers(scope=scope)):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = PlainTextResponse("This server answers only to localhost, and only to its own pages.", 403)
            await refusal(scope, receive, send)

    return guard


def _is_own(headers: Headers) -> bool:
    host = headers.get("host", "")
    return bool(_LOOPBACK_HOST.fullmatch(host)) and headers.get("origin") in (None, f"http://{host}")
