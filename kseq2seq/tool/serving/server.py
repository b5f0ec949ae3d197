"""Runs the application on a socket."""

import ipaddress
import re
import socket
import sys
from collections.abc import Callable, Iterable
from typing import Any

from kseq2seq.common import checks
from kseq2seq.translator.translator import Translator

STOPPING_SECONDS = 5

_ORIGIN = re.compile(r"([a-z][a-z+-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]+))?/?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def serve(
    load_model: Callable[[], Translator],
    name: str,
    host: str,
    port: int,
    *,
    allow_origin: Iterable[str] = (),
    **options: Any,
) -> None:
    """Answers requests until the process is told to stop. Port 0 takes any free one.

    `allow_origin` lists the sites, such as `https://example.org`, whose pages may call the server.
    """
    try:
        import uvicorn

        from kseq2seq.tool.serving.app import make_app
        from kseq2seq.tool.serving.connections import TimedConnection
    except ImportError:
        raise ValueError('Serving needs the `serve` extra: pip install ".[serve]".') from None
    checks.integer("port", port, 0, 65_535)
    origins = [*map(_origin, checks.texts("allow_origin", allow_origin))]
    is_ipv6 = ":" in host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ValueError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change `host` or `port`."
        ) from None
    with listener:
        # Each connection inherits this. Without it, an answer's body waits until the client has
        # acknowledged the headers, which takes 40 ms on a connection that is kept alive.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ip, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(ip).is_loopback
        own_hosts = {"localhost", ip, host.lower()} if is_loopback else set()
        app = make_app(load_model(), name, own_hosts, origins, **options)
        address = f"http://{f'[{host}]' if is_ipv6 else host}:{port}"
        print(
            f"Open {address}/, or POST to {address}/v1/models/{name}:predict",
            file=sys.stderr,
            flush=True,
        )
        config = uvicorn.Config(
            app,
            http=TimedConnection,
            log_level="warning",
            timeout_graceful_shutdown=STOPPING_SECONDS,
        )
        uvicorn.Server(config).run([listener])


def _origin(given: str) -> str:
    """An origin as a browser sends it: in lower case, with no default port and no last slash."""
    if not (parts := _ORIGIN.fullmatch(given.lower())):
        raise ValueError(
            f"`allow_origin` takes a scheme, a host and any port, such as https://example.org or "
            f"http://localhost:3000; got {given!r}. Name each site without a path, and a host "
            "that is not ASCII in its xn-- form."
        )
    scheme, host, port = parts.groups()
    if port is None or int(port) == _DEFAULT_PORTS.get(scheme):
        return f"{scheme}://{host}"
    return f"{scheme}://{host}:{int(port)}"
