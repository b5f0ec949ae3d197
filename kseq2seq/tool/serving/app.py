"""The routes. They speak TensorFlow Serving's protocol and LibreTranslate's."""

import asyncio
import logging
import math
import queue
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from kseq2seq.common import checks
from kseq2seq.export.page import render_page
from kseq2seq.search.cost import TOO_COSTLY
from kseq2seq.tool.serving import page, reading
from kseq2seq.tool.serving.batcher import Scheduler, Work
from kseq2seq.tool.serving.dividing import DividedText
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
    scheduler, chosen = Scheduler(), model.options(options)
    pipeline = model.card.pipeline(chosen.split_sentences, options.get("glossary"))
    html = render_page(model, name, options)

    async def check_address(request: Request) -> None:
        if own_hosts:
            reading.refuse_foreign(request, own_hosts, origins)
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
        texts, is_columnar = await reading.read_texts(request)
        rows = await _results(request, texts, scheduler, predicting)
        if is_columnar:
            return {"outputs": {key: [row[key] for row in rows] for key in ("text", "score")}}
        return {"predictions": [{key: row[key] for key in ("text", "score")} for row in rows]}

    @app.post("/rows")
    async def fill_rows(request: Request) -> dict[str, Any]:
        texts, _ = await reading.read_texts(request)
        return {"outputs": await _results(request, texts, scheduler, predicting)}

    @app.post("/explain")
    async def explain(request: Request) -> dict[str, Any]:
        texts, _ = await reading.read_texts(request, most=1)
        return {"explanations": await _results(request, texts, scheduler, explaining)}

    @app.get("/languages")
    async def languages() -> list[dict[str, Any]]:
        source, target = _languages(model)
        targets = {target: [], source: [target]}  # Weblate wants to find both codes in the list.
        return [{"code": code, "name": code, "targets": targets[code]} for code in targets]

    @app.post("/translate")
    async def translate(request: Request) -> dict[str, Any]:
        texts, is_list, is_html, is_weblates_check = await reading.read_query(
            request, _languages(model)
        )
        if not is_weblates_check:
            divided = await asyncio.to_thread(
                lambda: [DividedText(text, is_html, pipeline) for text in texts]
            )
            numbers = {x: number for number, text in enumerate(divided, 1) for x in text.sources}
            for source, number in numbers.items():
                reading.check_size(f"A sentence of text {number}", source)
            rows = await _results(request, [*numbers], scheduler, predicting, [*numbers.values()])
            outputs = {source: row["text"] for source, row in zip(numbers, rows, strict=True)}
            texts = [text.translation(outputs) for text in divided]
        return {"translatedText": texts if is_list else texts[0]}

    return app


def _languages(model: Translator) -> list[str]:
    """The two codes, with the hyphen that LibreTranslate's clients write in one such as pt-BR."""
    if not (codes := model.own_tuning.languages):
        remedy = "Start the server with --languages SOURCE TARGET."
        raise HTTPException(400, f"The model's languages are not known. {remedy}")
    return [code.replace("_", "-") for code in checks.languages(codes)]


async def _results(
    request: Request,
    texts: list[str],
    scheduler: Scheduler,
    work: Work,
    numbers: Sequence[int] = range(1, reading.MAX_TEXTS + 1),
) -> list[Any]:
    """A result for each text. A refusal calls each by its number in the request."""
    try:
        working = asyncio.ensure_future(scheduler.results(work, texts))
        # After the body, the only message that can still arrive says that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()  # This does nothing to work that is done.
            leaving.cancel()
        return await working
    except asyncio.CancelledError:  # A client that has gone gets no answer.
        raise HTTPException(503, reading.STOPPING) from None
    except TooLong as error:
        raise HTTPException(400, f"Text {numbers[error.position]} {error.reason}") from None
    except queue.Full:
        raise HTTPException(503, "Too many requests are waiting. Try again soon.") from None
    except (ValueError, OSError) as error:
        if str(error) == TOO_COSTLY:
            raise HTTPException(400, TOO_COSTLY) from None
        # A client learns only of a fault in its own texts. Any other message may name a file.
        logging.getLogger("uvicorn.error").error("%s", error)
        message = "The server could not translate this. Its log gives the reason."
        raise HTTPException(500, message) from None


def _predictions(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    found = model.search(texts, verbose=False, **options)
    return [
        {"text": x.text, "score": x.score, "flags": x.flags, "is_copy": math.isnan(x.confidence)}
        for [x] in found
    ]
