"""Reads a request: who sends it, and its texts, in either of TensorFlow Serving's two forms."""

import json
import re
from collections.abc import Collection
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException

MAX_BYTES = 1_000_000
MAX_TEXTS = 64
MAX_CHARACTERS = 2_000

_FORM = 'Send JSON such as {"instances": ["a text", "another"]}.'


def refuse_foreign(request: Request, own_hosts: Collection[str], origins: Collection[str]) -> None:
    """Keeps the pages of other sites from calling this machine through the user's browser.

    Such a page shows in `Origin`; or in `Host`, if its site has pointed its name at this machine.
    """
    host, origin = request.headers.get("host", "localhost").lower(), request.headers.get("origin")
    if _host_name(host) not in {*own_hosts, *map(_host_name, origins)}:
        problem = f"The Host {host!r:.80} is not this machine."
    elif origin is not None and origin not in {*origins, f"http://{host}"}:
        problem = f"The Origin {origin!r:.80} is another site."
    else:
        return
    raise HTTPException(403, f"{problem} To allow it, start the server with --allow-origin.")


def _host_name(address: str) -> str:
    """An origin or a `Host`, without its scheme, its port and the brackets of IPv6."""
    return re.sub(r"^.*://|:\d+$", "", address).strip("[]")


async def read_texts(request: Request, most: int) -> tuple[list[str], bool]:
    """The request's texts, and whether they came as a column of `inputs` or as `instances`."""
    try:
        body = json.loads(await _body(request))
    except (ValueError, RecursionError):
        raise HTTPException(400, f"The body is not JSON in UTF-8. {_FORM}") from None
    body = body if isinstance(body, dict) else {}
    if (signature := body.pop("signature_name", None)) not in (None, "", "serving_default"):
        message = f'"signature_name" is {signature!r:.60}, but only "serving_default" is served.'
        raise HTTPException(400, f"{message} An exported SavedModel has the other signatures.")
    if len(body) > 1:
        message = f'The body has the fields {[*body]!r:.100}, but takes "instances" or "inputs".'
        raise HTTPException(400, f"{message} {_FORM}")
    is_columnar = "inputs" in body
    texts = _text_input(body["inputs"]) if is_columnar else body.get("instances")
    if not isinstance(texts, list):
        raise HTTPException(400, f'The body has no list of "instances" or "inputs". {_FORM}')
    if len(texts) > most:
        raise HTTPException(
            413, f"Got {len(texts):,} instances; the limit is {most}. Send fewer at a time."
        )
    texts = [*map(_text_input, texts)]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise HTTPException(400, f"Instance {number} is not a text. {_FORM}")
        if len(text) > MAX_CHARACTERS:
            message = (
                f"Instance {number} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}."
            )
            raise HTTPException(413, f"{message} Send it in parts.")
    return texts, is_columnar


def _text_input(inputs: Any) -> Any:
    """The value of the model's one input, which may come with its name or without."""
    if not isinstance(inputs, dict):
        return inputs
    if others := sorted(inputs.keys() - {"text"}):
        message = f'The only input is "text". Leave out {others[0]!r:.60}.'
        raise HTTPException(400, f"{message} Search options are flags of `kseq2seq serve`.")
    return inputs.get("text")


async def _body(request: Request) -> bytearray:
    too_large = HTTPException(413, f"The body is over {MAX_BYTES:,} bytes. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():  # A body that comes in chunks has no stated length.
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large
    return body
