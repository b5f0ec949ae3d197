"""Reads a request: who sends it, and its texts, in either protocol."""

import asyncio
import json
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kseq2seq.export.page import MAX_CHARACTERS

MAX_BYTES = 1_000_000
MAX_TEXTS = 64

STOPPING = "The server is stopping. Try again when it is back."

_FORM = 'Send JSON such as {"instances": ["a text", "another"]}.'
_Q_FORM = 'Send "q", "source" and "target", as JSON or as a URL-encoded form, in UTF-8.'

_UNOBEYED = {
    "alternatives": ("0", "only the best output is given"),
    "api_key": ("", "this server checks no keys"),
}
"""LibreTranslate's other fields: the one value of each that is accepted, and why."""

_WEBLATES_CHECK = {"q": ["test"], "source": "en", "target": "de"}
"""Weblate adds a service only if it answers this, whichever languages the service lists."""


class Query(NamedTuple):
    """A request in LibreTranslate's protocol."""

    texts: list[str]
    is_list: bool
    is_html: bool = False
    is_weblates_check: bool = False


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


async def read_texts(request: Request, most: int = MAX_TEXTS) -> tuple[list[str], bool]:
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
    texts = _checked([*map(_text_input, texts)], most, _FORM)
    for number, text in enumerate(texts, 1):
        check_size(f"Text {number}", text)
    return texts, is_columnar


async def read_query(request: Request, languages: Sequence[str]) -> Query:
    """What a request in LibreTranslate's protocol asks for."""
    fields = await _fields(request)
    q = fields.pop("q", None)
    texts = q if isinstance(q, list) else [q]
    if _WEBLATES_CHECK.items() <= (fields | {"q": texts}).items() and languages != ["en", "de"]:
        return Query(texts, isinstance(q, list), is_weblates_check=True)
    for name, code in zip(("source", "target"), languages, strict=True):
        given = fields.pop(name, None)
        if str(given).replace("_", "-").lower() != code.lower():
            problem = f'"{name}" is {given!r:.60}' if given else f'"{name}" is missing'
            raise HTTPException(400, f"{problem}. This model takes only {code!r} there.")
    if q is None:
        raise HTTPException(400, f'"q" is missing. {_Q_FORM}')
    if (text_format := fields.pop("format", None) or "text") not in ("text", "html"):
        raise HTTPException(400, f'"format" is {text_format!r:.60}, but must be "text" or "html".')
    for name, given in fields.items():
        accepted, reason = _UNOBEYED.get(name, (None, "the protocol has no such field"))
        if given not in (None, "") and str(given) != accepted:
            raise HTTPException(400, f"Leave out {name!r:.60}: {reason}.")
    return Query(_checked(texts, MAX_TEXTS, _Q_FORM), isinstance(q, list), text_format == "html")


def check_size(name: str, text: str) -> None:
    """Refuses a text that would keep the model from other requests for too long."""
    if len(text) > MAX_CHARACTERS:
        message = f"{name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}."
        raise HTTPException(413, f"{message} Send it in parts.")


async def _fields(request: Request) -> dict[str, Any]:
    """The fields in the address, and those of a body that is JSON or a form."""
    body, pairs = await _body(request), request.query_params.multi_items()
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(400, f"A multipart form is not read. {_Q_FORM}")
    try:
        if body.lstrip().startswith(b"{"):
            pairs += json.loads(body).items()
        else:
            pairs += parse_qsl(body.decode(), True, strict_parsing=True, errors="strict")
    except (ValueError, RecursionError):
        raise HTTPException(400, f"The body cannot be read. {_Q_FORM}") from None
    if len(dict(pairs)) < len(pairs):
        raise HTTPException(400, 'A field is repeated. For several texts, send "q" as a JSON list.')
    return dict(pairs)


def _checked(texts: list[Any], most: int, form: str) -> list[str]:
    if len(texts) > most:
        message = f"Got {len(texts):,} texts; the limit is {most}."
        raise HTTPException(413, f"{message} Send fewer at a time.")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise HTTPException(400, f"Text {number} is not a string. {form}")
    return texts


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
    try:
        async for chunk in request.stream():  # A body that comes in chunks has no stated length.
            body += chunk
            if len(body) > MAX_BYTES:
                raise too_large
    except (ClientDisconnect, asyncio.CancelledError):  # A client that has gone gets no answer.
        raise HTTPException(503, STOPPING) from None
    return body
