"""`kseq2seq serve`, as a process of its own on a free port of this machine."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from toys import FEW, numbers

from kseq2seq.serving.batcher import Batcher

PREDICT = "/v1/models/trained:predict"


@pytest.fixture(scope="module")
def server(trained_file):
    command = [sys.executable, "-m", "kseq2seq", "serve", trained_file.parent, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            process.port = int(re.fullmatch(r"Open http://127.0.0.1:(\d+)/, .*\n", said)[1])
            yield process
        finally:
            process.terminate()
        assert process.stderr.read() == ""


def call(server, path, body=None, **options):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, **options)
        response = connection.getresponse()
        text = response.read().decode()
    return response.status, text if path == "/" else json.loads(text)


def test_the_routes_the_limits_and_concurrent_callers(server, trained):
    """One test, so that one worker starts the server."""
    assert call(server, "/health") == (200, {"status": "ok", "model": "trained", "tags": False})
    assert not re.search(r"https?://|src=", call(server, "/")[1])
    status, answer = call(server, PREDICT, {"instances": ["1 2 3", {"text": "4 5"}, ""]})
    assert [each["text"] for each in answer["predictions"]] == ["3 2 1", "5 4", ""]
    assert answer["predictions"][0]["score"] == pytest.approx(
        trained.search("1 2 3")[0].score, abs=1e-4
    )
    assert call(server, PREDICT, {"instances": []}) == (200, {"predictions": []})
    assert call(server, "/explain", {"instances": ["1 \ud800"]})[0] == 200

    for path, body, expected, message in [
        ("/v1/models/other:predict", {"instances": ["1"]}, 404, "this one is 'trained'"),
        (PREDICT, "{", 400, "not JSON"),
        (PREDICT, b"\xff", 400, "not JSON"),
        (PREDICT, "[" * 100_000, 400, "not JSON"),
        (PREDICT, ["1"], 400, "no list"),
        (PREDICT, {"instances": ["1", 2]}, 400, "Instance 2 is not a text"),
        (PREDICT, {"instances": ["1"] * 65}, 413, "the limit is 64"),
        (PREDICT, {"instances": ["1" * 2001]}, 413, "the limit is 2,000"),
        (PREDICT, iter([b" " * 1_000_001]), 413, "over 1,000,000 bytes"),
    ]:
        status, answer = call(server, path, body)
        assert (status, message in answer["error"]) == (expected, True), answer
    assert call(server, PREDICT, "", headers={"Content-Length": str(10**9)})[0] == 413

    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda text: call(server, PREDICT, {"instances": [text]}), FEW.sources)
    assert [answer["predictions"][0]["text"] for _, answer in answers] == trained.translate(
        FEW.sources
    )


def test_waiting_requests_share_a_batch_and_a_bad_one_fails_alone():
    batches, entered, released = [], threading.Event(), threading.Event()

    def work(texts):
        batches.append(texts)
        entered.set()
        released.wait()
        return [*map(int, texts)]

    batcher = Batcher(work)
    first = batcher.submit(["1"])
    entered.wait()
    futures = [batcher.submit(texts) for texts in (["2", "3"], ["x"], ["9"], ["4"])]
    futures[2].cancel()
    released.set()
    assert (first.result(), futures[0].result(), futures[3].result()) == ([1], [2, 3], [4])
    assert isinstance(futures[1].exception(), ValueError)
    assert batches[1] == ["2", "3", "x", "4"]


def test_a_port_in_use_and_a_wrong_option_give_one_message(run, trained_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Change --host or --port" in run("serve", trained_file, "--port", port, status=1)
    assert "--n-best does not apply" in run(
        "serve", trained_file, "--port=0", "--n-best=2", status=1
    )


@pytest.mark.slow
def test_32_clients_for_a_minute_get_right_answers_in_level_memory(server, trained):
    sources = numbers(500, seed=4).sources
    expected, end = dict(zip(sources, trained.translate(sources), strict=True)), time.time() + 60

    def client(number):
        count = 0
        while time.time() < end:
            text = sources[(number * 31 + count) % len(sources)]
            answer = call(server, PREDICT, {"instances": [text]})[1]
            assert answer["predictions"][0]["text"] == expected[text]
            count += 1
        return count

    def megabytes():
        return (
            int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
            / 1e3
        )

    with ThreadPoolExecutor(32) as pool:
        counts = pool.map(client, range(32))
        time.sleep(15)
        early = megabytes()
        print(f"{sum(counts):,} answers; {early:.0f} MB after 15 s, and {megabytes():.0f} MB now")
    assert megabytes() < 1.03 * early


@pytest.mark.slow
def test_the_page_in_a_browser(server):
    from playwright.sync_api import expect, sync_playwright

    home, requested = f"http://127.0.0.1:{server.port}/", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        ).new_page()
        page.on("request", lambda request: requested.append(request.url))
        page.goto(home)
        page.fill("#source", "1 2 3")
        page.keyboard.press("Enter")
        expect(page.locator("#outputs bdi").first).to_have_text("3 2 1")
        expect(page.locator("th[scope=row]")).to_have_text(["3", "2", "1", "</s>"])
        second = page.locator("#outputs bdi").nth(1)
        second.click()
        expect(page.locator("th[scope=row]")).to_have_text([*second.inner_text().split(), "</s>"])

        page.fill("#source", "1 <img/src=x>")
        page.click("form button")
        expect(page.locator("#message")).to_contain_text("<img/src=x>")
        page.fill("#source", "1" * 3000)
        page.click("form button")
        expect(page.locator("#message")).to_contain_text("the limit is 2,000")
        assert page.locator("img").count() == 0
    assert all(url.startswith(home) for url in requested)
