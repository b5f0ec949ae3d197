"""The routes. Requests and answers have the shape that TensorFlow Serving gives them."""

import asyncio
import json
import queue
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from kseq2seq import checks
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.hypotheses import Hypothesis
from kseq2seq.inference.translator import Translator
from kseq2seq.search.options import SearchOptions
from kseq2seq.serving.batcher import Batcher

MAX_BYTES = 1_000_000
MAX_TEXTS = 64
MAX_CHARACTERS = 2_000

_SHOWN_OUTPUTS = 3
_FORM = 'Send JSON such as {"instances": ["a text", "another"]}.'
_ONLY_ITSELF = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


def make_app(model: Translator, name: str, **options: Any) -> FastAPI:
    """The application. The model has answered once by then, so no request waits on tracing."""
    checks.reject_if_given("the server gives the best output.", n_best=options.get("n_best"))
    predicting = Batcher(partial(_predictions, model, options))
    explaining = Batcher(partial(_explanations, model, options))
    for batcher in (predicting, explaining):
        batcher.submit([""]).result()
    page = Path(__file__).with_name("page.html").read_text("utf-8")
    app = FastAPI(openapi_url=None)  # Its pages of documentation would load outside scripts.

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        has_tags = isinstance(model.source_tokenizer, TaggedTokenizer)
        return {"status": "ok", "model": name, "tags": has_tags}

    @app.get("/")
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _ONLY_ITSELF})

    @app.post("/v1/models/{wanted}:predict")
    async def predict(wanted: str, request: Request) -> dict[str, Any]:
        if wanted != name:
            raise HTTPException(404, f"There is no model {wanted!r:.60}; this one is {name!r}.")
        return {"predictions": await _results(predicting, await _texts(request, MAX_TEXTS))}

    @app.post("/explain")
    async def explain(request: Request) -> dict[str, Any]:
        return {"explanations": await _results(explaining, await _texts(request, most=1))}

    return app


def _predictions(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    found = model.search(texts, verbose=False, **options)
    return [{"text": best.text, "score": best.score} for [best] in found]


def _explanations(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    """For the page: each text's best few outputs with their attention, and its notices."""
    chosen = SearchOptions.of(options)
    if not (chosen.split_sentences or chosen.mbr_samples):
        options = options | {"n_best": min(_SHOWN_OUTPUTS, chosen.beam_size)}
    found = model.search(texts, return_attention=model.has_attention, verbose=False, **options)
    return [
        {
            "outputs": [*map(_shown, hypotheses)],
            "notices": model.notices([text], split_sentences=chosen.split_sentences),
        }
        for text, hypotheses in zip(texts, found, strict=True)
    ]


def _shown(hypothesis: Hypothesis) -> dict[str, Any]:
    names = ("text", "confidence", "tokens", "source_tokens")
    weights = hypothesis.attention
    attention = None if weights is None else weights.astype(float).round(2).tolist()
    return {name: getattr(hypothesis, name) for name in names} | {"attention": attention}


async def _results(batcher: Batcher, texts: list[str]) -> list[Any]:
    try:
        return await asyncio.wrap_future(batcher.submit(texts))
    except queue.Full:
        raise HTTPException(503, "Too many requests are waiting. Try again soon.") from None
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


async def _texts(request: Request, most: int) -> list[str]:
    """The request's texts. One that is past a limit is refused before the model sees it."""
    try:
        body = json.loads(await _body(request))
    except (ValueError, RecursionError):
        raise HTTPException(400, f"The body is not JSON in UTF-8. {_FORM}") from None
    instances = body.get("instances") if isinstance(body, dict) else None
    if not isinstance(instances, list):
        raise HTTPException(400, f'The body has no list of "instances". {_FORM}')
    if len(instances) > most:
        raise HTTPException(
            413, f"Got {len(instances):,} instances; the limit is {most}. Send fewer at a time."
        )
    texts: list[Any] = [each.get("text") if isinstance(each, dict) else each for each in instances]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise HTTPException(400, f"Instance {number} is not a text. {_FORM}")
        if len(text) > MAX_CHARACTERS:
            message = (
                f"Instance {number} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}."
            )
            raise HTTPException(413, f"{message} Split it into sentences.")
    return texts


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
