"""Runs the application on a socket."""

import socket
import sys
from collections.abc import Callable
from typing import Any

from kseq2seq import checks
from kseq2seq.inference.translator import Translator


def serve(
    load_model: Callable[[], Translator], name: str, host: str, port: int, **options: Any
) -> None:
    """Answers requests until the process is told to stop. Port 0 takes any free one."""
    try:
        import uvicorn

        from kseq2seq.serving.app import make_app
    except ImportError:
        raise ValueError('Serving needs the `serve` extra: pip install ".[serve]".') from None
    checks.integer("port", port, 0, 65_535)
    is_ipv6 = ":" in host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ValueError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change `host` or `port`."
        ) from None
    with listener:
        app = make_app(load_model(), name, **options)
        address = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
        print(
            f"Open {address}/, or POST to {address}/v1/models/{name}:predict",
            file=sys.stderr,
            flush=True,
        )
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
