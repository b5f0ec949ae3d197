"""The routes. They speak TensorFlow Serving's protocol and LibreTranslate's."""

import asyncio
import logging
import queue
from collections.abc import Awaitable, Collection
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
from kseq2seq.tool.serving import page
from kseq2seq.tool.serving.batcher import Scheduler, Work
from kseq2seq.tool.serving.reading import MAX_TEXTS, read_q, read_texts, refuse_foreign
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
    html = render_page(model, name, options)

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
        reading = read_texts(request, MAX_TEXTS)
        rows, is_columnar = await _results(request, reading, scheduler, predicting)
        if is_columnar:
            return {"outputs": {key: [row[key] for row in rows] for key in ("text", "score")}}
        return {"predictions": rows}

    @app.post("/explain")
    async def explain(request: Request) -> dict[str, Any]:
        rows, _ = await _results(request, read_texts(request, most=1), scheduler, explaining)
        return {"explanations": rows}

    @app.get("/languages")
    async def languages() -> list[dict[str, Any]]:
        source, target = _languages(model)
        targets = {target: [], source: [target]}  # Weblate wants to find both codes in the list.
        return [{"code": code, "name": code, "targets": own} for code, own in targets.items()]

    @app.post("/translate")
    async def translate(request: Request) -> dict[str, Any]:
        reading = read_q(request, _languages(model))
        rows, is_list = await _results(request, reading, scheduler, predicting)
        return {"translatedText": [row["text"] for row in rows] if is_list else rows[0]["text"]}

    return app


def _languages(model: Translator) -> list[str]:
    """The two codes, with the hyphen that LibreTranslate's clients write in one such as pt-BR."""
    if not (codes := model.own_tuning.languages):
        remedy = "Start the server with --languages SOURCE TARGET."
        raise HTTPException(400, f"The model's languages are not known. {remedy}")
    return [code.replace("_", "-") for code in codes]


async def _results(
    request: Request, reading: Awaitable[tuple[list[str], bool]], scheduler: Scheduler, work: Work
) -> tuple[list[Any], bool]:
    """A result for each text that `reading` gives, and what it says of the request's form."""
    try:
        texts, form = await reading
        working = asyncio.ensure_future(scheduler.results(work, texts))
        # After the body, the only message that can still arrive says that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()  # This does nothing to work that is done.
            leaving.cancel()
        return await working, form
    except (ClientDisconnect, asyncio.CancelledError):  # A client that has gone gets no answer.
        raise HTTPException(503, "The server is stopping. Try again when it is back.") from None
    except queue.Full:
        raise HTTPException(503, "Too many requests are waiting. Try again soon.") from None
    except (ValueError, OSError) as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> HTTPException:
    """A client learns only of a fault in its own texts. Any other message may name a file."""
    if isinstance(error, TooLong):
        return HTTPException(400, f"Text {error.position + 1} {error.reason}")
    if str(error) == TOO_COSTLY:
        return HTTPException(400, TOO_COSTLY)
    logging.getLogger("uvicorn.error").error("%s", error)
    return HTTPException(500, "The server could not translate this. Its log gives the reason.")


def _predictions(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    found = model.search(texts, verbose=False, **options)
    return [{"text": best.text, "score": best.score} for [best] in found]
