"""Sends the API calls of Vercel's Sandbox SDK to SANDLOT_URL, and lets none reach Vercel.

The SDK's own base URL setting holds for one scope, and not for its terminal probe or its token
refresh. So requests are rerouted in httpx, and whatever escapes that is stopped at the socket.
"""

import functools
import importlib
import importlib.util
import os
import re
import socket
from typing import Any
from urllib.parse import SplitResult, urlsplit

__all__ = ["RefusedError", "install"]

_VERCEL_HOST = re.compile(r"(?:.*\.)?vercel\.(?:com|run)\.?", re.IGNORECASE)
_API_HOST = re.compile(r"(?:api\.)?vercel\.com\.?", re.IGNORECASE)
_UNDER_LOCALHOST = re.compile(r".+\.localhost\.?", re.IGNORECASE)
_SANDBOX_ROUTE = re.compile(r"(?:/api)?(/v\d+/(?:sandboxes|drives)(?:/.*)?)")

_installed = False
# Until then, a request for /health is the program's own.
_terminal_requested = False


class RefusedError(ConnectionError):
    """A request was not sent, because it would have reached Vercel."""


def install() -> None:
    """Points the SDK at SANDLOT_URL, sync and async. Call it at any time before its first use."""
    global _installed
    if _installed:
        return
    _guard_sockets()
    # The SDK uses httpx2, and also accepts a client of httpx.
    for name in ("httpx2", "httpx"):
        if importlib.util.find_spec(name):
            _wrap_clients(importlib.import_module(name))
    _installed = True


def _matches(pattern: re.Pattern[str], host: object) -> bool:
    if isinstance(host, bytes):
        host = host.decode("latin-1")
    return isinstance(host, str) and pattern.fullmatch(host) is not None


def _is_vercel(host: object) -> bool:
    return _matches(_VERCEL_HOST, host)


def _parse_server(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return None
    return url if valid and "@" not in url.netloc and not re.search("[?#]", text) else None


def _server_base() -> str:
    """Read on each call, so that a program may set it after start-up, as dotenv does."""
    text = os.environ.get("SANDLOT_URL")
    if not text:
        raise RefusedError('sandlot: SANDLOT_URL is not set; run eval "$(sandlot env)"')
    url = _parse_server(text)
    if not url:
        raise RefusedError(
            "sandlot: SANDLOT_URL must be an http or https URL with no user, query or fragment"
        )
    if _is_vercel(url.hostname):
        raise RefusedError("sandlot: SANDLOT_URL must not point at Vercel")
    return url.geturl().rstrip("/")


def _is_terminal_probe(url: SplitResult) -> bool:
    """Before it opens a terminal, the SDK probes the server's host over TLS, served or not."""
    if not _terminal_requested or (url.scheme, url.path) != ("https", "/health"):
        return False
    server = _parse_server(os.environ.get("SANDLOT_URL", ""))
    return server is not None and url.hostname == server.hostname and url.port == server.port


def _destination(url: SplitResult) -> str | None:
    """Where a request goes instead, if anywhere. Raises if it is for Vercel and not served."""
    global _terminal_requested
    if _is_terminal_probe(url):
        return _server_base() + "/health"
    if not _is_vercel(url.hostname):
        return None
    route = _SANDBOX_ROUTE.fullmatch(url.path)
    if not route or not _API_HOST.fullmatch(url.hostname or ""):
        raise RefusedError(
            f"sandlot: refused a request to {url.scheme}://{url.hostname}{url.path}, which is not "
            'part of the Sandbox API. If the SDK was looking for a token, run eval "$(sandlot env)"'
            " again"
        )
    target = _server_base() + route[1] + (f"?{url.query}" if url.query else "")
    _terminal_requested |= url.path.endswith("/interactive")
    return target


def _wrap_clients(httpx: Any) -> None:
    """Wraps `send`, since a client picks its proxy and connection only after that."""
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def reroute(request: Any) -> Any:
        if target := _destination(urlsplit(str(request.url))):
            request.url = httpx.URL(target)
            # The server names itself to terminals by this header.
            request.headers["Host"] = request.url.netloc.decode("ascii")
        return request

    @functools.wraps(send)
    def rerouting_send(self: Any, request: Any, **options: Any) -> Any:
        return send(self, reroute(request), **options)

    @functools.wraps(send_async)
    async def rerouting_send_async(self: Any, request: Any, **options: Any) -> Any:
        return await send_async(self, reroute(request), **options)

    httpx.Client.send = rerouting_send
    httpx.AsyncClient.send = rerouting_send_async


def _host_to_dial(host: object) -> object:
    if _is_vercel(host):
        raise RefusedError(f"sandlot: refused a connection to {host!r}")
    # Published ports are there by default, and not every resolver knows such names.
    return "localhost" if _matches(_UNDER_LOCALHOST, host) else host


def _guard_sockets() -> None:
    """A client either looks a name up, or hands it to `connect`."""

    def guard_lookup(original: Any) -> Any:
        @functools.wraps(original)
        def lookup(host: object, *args: Any, **options: Any) -> Any:
            return original(_host_to_dial(host), *args, **options)

        return lookup

    def guard_connect(original: Any) -> Any:
        @functools.wraps(original)
        def connect(self: socket.socket, address: object) -> Any:
            if isinstance(address, tuple) and address:
                address = (_host_to_dial(address[0]), *address[1:])
            return original(self, address)

        return connect

    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        setattr(socket, name, guard_lookup(getattr(socket, name)))
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, guard_connect(getattr(socket.socket, name)))
