"""The routes. Requests and answers have the shape that TensorFlow Serving gives them."""

import asyncio
import logging
import queue
from collections.abc import Collection
from functools import partial
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kseq2seq.common import checks
from kseq2seq.export.page import render_page
from kseq2seq.search.cost import TOO_COSTLY
from kseq2seq.serving import page
from kseq2seq.serving.batcher import Scheduler, Work
from kseq2seq.serving.reading import MAX_CHARACTERS, MAX_TEXTS, read_texts, refuse_foreign
from kseq2seq.translator.batching import TooLong
from kseq2seq.translator.translator import Translator

_ONLY_ITSELF = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


def make_app(
    model: Translator,
    name: str,
    own_hosts: Collection[str],
    origins: Collection[str],
    **options: Any,
) -> FastAPI:
    """The application. The model has answered once by then, so no request waits on tracing.

    The pages of `origins` may call it from a browser. If `own_hosts` lists the names of this
    machine, requests for any other host and from any other origin are refused.
    """
    checks.reject_if_given("the server gives the best output.", n_best=options.get("n_best"))
    predicting, explaining = (partial(f, model, options) for f in (_predictions, page.explanations))
    for work in (predicting, explaining):
        work([""])
    scheduler = Scheduler()
    html = render_page(model, name, options.get("split_sentences"), MAX_CHARACTERS)

    async def check_address(request: Request) -> None:
        if own_hosts:
            refuse_foreign(request, own_hosts, origins)
        if (wanted := request.path_params.get("name", name)) != name:
            raise HTTPException(404, f"There is no model {wanted!r:.60}; this one is {name!r}.")
        if (version := request.path_params.get("version", "1")) != "1":
            raise HTTPException(404, f"There is no version {version!r:.60}; this one is 1.")

    # FastAPI's pages of documentation are turned off, since they would load outside scripts.
    app = FastAPI(openapi_url=None, dependencies=[Depends(check_address)])
    app.add_middleware(
        CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"], allow_headers=["*"]
    )

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "model": name, "tags": model.source_tokenizer.has_tags}

    @app.get("/")
    async def show_page() -> HTMLResponse:
        return HTMLResponse(html, headers={"Content-Security-Policy": _ONLY_ITSELF})

    @app.get("/v1/models/{name}")
    @app.get("/v1/models/{name}/versions/{version}")
    async def status() -> dict[str, Any]:
        no_error = {"error_code": "OK", "error_message": ""}
        version = {"version": "1", "state": "AVAILABLE", "status": no_error}
        return {"model_version_status": [version]}

    @app.post("/v1/models/{name}:predict")
    @app.post("/v1/models/{name}/versions/{version}:predict")
    async def predict(request: Request) -> dict[str, Any]:
        rows, is_columnar = await _results(request, scheduler, predicting, MAX_TEXTS)
        if is_columnar:
            return {"outputs": {key: [row[key] for row in rows] for key in ("text", "score")}}
        return {"predictions": rows}

    @app.post("/explain")
    async def explain(request: Request) -> dict[str, Any]:
        rows, _ = await _results(request, scheduler, explaining, most=1)
        return {"explanations": rows}

    return app


async def _results(
    request: Request, scheduler: Scheduler, work: Work, most: int
) -> tuple[list[Any], bool]:
    """A result for each of the request's texts, and whether the texts came as a column."""
    try:
        texts, is_columnar = await read_texts(request, most)
        working = asyncio.ensure_future(scheduler.results(work, texts))
        # After the body, the only message that can still arrive says that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()  # This does nothing to work that is done.
            leaving.cancel()
        return await working, is_columnar
    except (ClientDisconnect, asyncio.CancelledError):  # A client that has gone gets no answer.
        raise HTTPException(503, "The server is stopping. Try again when it is back.") from None
    except queue.Full:
        raise HTTPException(503, "Too many requests are waiting. Try again soon.") from None
    except (ValueError, OSError) as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> HTTPException:
    """A client learns only of a fault in its own texts. Any other message may name a file."""
    if isinstance(error, TooLong):
        return HTTPException(400, f"Instance {error.position + 1} {error.reason}")
    if str(error) == TOO_COSTLY:
        return HTTPException(400, TOO_COSTLY)
    logging.getLogger("uvicorn.error").error("%s", error)
    return HTTPException(500, "The server could not translate this. Its log gives the reason.")


def _predictions(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    found = model.search(texts, verbose=False, **options)
    return [{"text": best.text, "score": best.score} for [best] in found]
