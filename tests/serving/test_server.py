"""`kseq2seq serve`, on a free port of this machine: as a process, and around a stand-in model."""

import http.client
import json
import logging
import queue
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
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.error import HTTPError

import pytest
import uvicorn
from toys import FEW, ROOT, numbers

import kseq2seq as ks
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.search.cost import TOO_COSTLY
from kseq2seq.search.options import SearchOptions
from kseq2seq.text.habits import Habits
from kseq2seq.text.pipeline import Pipeline
from kseq2seq.text.rules import rules_for
from kseq2seq.tool.serving.batcher import Batcher
from kseq2seq.tool.serving.server import serve
from kseq2seq.translator.batching import TooLong
from kseq2seq.translator.tuning import Tuning

PREDICT = "/v1/models/trained:predict"
INPUTS = ROOT / "tests" / "inputs"


@pytest.fixture(scope="module")
def server(trained_file):
    command = [sys.executable, "-m", "kseq2seq", "serve", trained_file.parent, "--port", "0"]
    command += ["--languages", "ko", "en"]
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
    assert call(server, "/explain", {"instances": [""]})[0] == 200
    rows = call(server, "/rows", {"instances": ["4 x", ""]})[1]["outputs"]
    assert [(row["flags"], row["is_copy"]) for row in rows] == [(["unseen"], False), ([], True)]

    for path, body, expected, message in [
        ("/v1/models/other:predict", {"instances": ["1"]}, 404, "this one is 'trained'"),
        (PREDICT, "{", 400, "not JSON"),
        (PREDICT, b"\xff", 400, "not JSON"),
        (PREDICT, "[" * 100_000, 400, "not JSON"),
        (PREDICT, ["1"], 400, "no list"),
        (PREDICT, {"instances": ["1", 2]}, 400, "Text 2 is not a string"),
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


class StandIn:
    """A model that echoes. Its search of a long text waits until the test lets it go on."""

    has_attention, source_tokenizer = False, SimpleNamespace(has_tags=False)
    options, own_tuning = staticmethod(SearchOptions.of), Tuning(languages=["ko", "pt_br"])
    card = SimpleNamespace(
        pipeline=lambda *_: Pipeline(rules_for(Habits(unit="sentence", scripts=("LATIN",))))
    )

    def __init__(self):
        self.begun, self.may_end = queue.Queue(), threading.Semaphore(0)

    def search(self, texts, **_):
        if len(texts[0]) > 1000:
            self.begun.put("".join(text[0] for text in texts))
            assert self.may_end.acquire(timeout=60)
        return [[Hypothesis(text, [], -1.0, 0.0, [], True)] for text in texts]

    def notices(self, texts, **_):
        return []


@pytest.fixture
def echo(monkeypatch):
    """The server around a `StandIn`, in a thread. It must log no traceback."""
    started, model, logged = queue.Queue(), StandIn(), []

    class Server(uvicorn.Server):
        async def startup(self, sockets):
            await super().startup(sockets)
            monkeypatch.setattr(logging.getLogger("uvicorn.error"), "handle", logged.append)
            started.put((self, sockets[0].getsockname()[1]))

    monkeypatch.setattr(uvicorn, "Server", Server)
    monkeypatch.setattr("kseq2seq.tool.serving.app.render_page", lambda *_: "")
    monkeypatch.setattr("kseq2seq.tool.serving.server.STOPPING_SECONDS", 0.01)
    arguments = (lambda: model, "trained", "127.0.0.1", 0)
    allowed = {"allow_origin": ["https://Friend.example:443/", "http://a:80", "http://[::1]:443"]}
    thread = threading.Thread(target=serve, args=arguments, kwargs=allowed, daemon=True)
    thread.start()
    running, port = started.get(timeout=60)

    def stop():
        running.should_exit = True
        thread.join(60)
        assert not thread.is_alive()

    yield SimpleNamespace(port=port, model=model, stop=stop, state=running.server_state, log=logged)
    stop()
    model.may_end.release()
    assert not [record for record in logged if record.exc_info]


def send(server, path, body, method="POST", **options):
    """A connection with a request on it, whose answer is not yet read."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request(method, path, json.dumps(body), **options)
    return closing(connection)


def wait_for_requests(server, count):
    """Returns once the server is handling this many requests."""
    for _ in range(6000):
        if len(server.state.tasks) == count:
            return
        time.sleep(0.01)
    pytest.fail(f"The server has {len(server.state.tasks)} requests, not {count}.")


def test_tensorflow_servings_forms_work_or_the_field_is_named(echo):
    rows = {"predictions": [{"text": "a", "score": -1.0}]}
    columns = {"outputs": {"text": ["a"], "score": [-1.0]}}
    no_error = {"error_code": "OK", "error_message": ""}
    state = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": no_error}]}
    for path, body, expected in [
        (PREDICT, {"signature_name": "serving_default", "instances": [{"text": "a"}]}, rows),
        ("/v1/models/trained/versions/1:predict", {"instances": ["a"]}, rows),
        (PREDICT, {"inputs": ["a"]}, columns),
        (PREDICT, {"inputs": {"text": ["a"]}}, columns),
        ("/v1/models/trained", None, state),
        ("/v1/models/trained/versions/1", None, state),
    ]:
        assert call(echo, path, body) == (200, expected)
    for path, body, expected, message in [
        (PREDICT, {"signature_name": "n_best", "instances": ["a"]}, 400, '"signature_name"'),
        (PREDICT, {"instances": [{"text": "a", "prefixes": "b"}]}, 400, "'prefixes'"),
        (PREDICT, {"inputs": {"text": ["a"], "banned": [["b"]]}}, 400, "'banned'"),
        (PREDICT, {"instances": ["a"], "inputs": ["a"]}, 400, "['instances', 'inputs']"),
        (PREDICT, {"instances": ["a"], "beam_size": 1}, 400, "'beam_size'"),
        (PREDICT, {"inputs": "a"}, 400, '"inputs"'),
        ("/v1/models/trained/versions/2:predict", {"instances": ["a"]}, 404, "version '2'"),
        ("/v1/models/other", None, 404, "this one is 'trained'"),
    ]:
        status, answer = call(echo, path, body)
        assert (status, message in answer["error"]) == (expected, True), answer


def test_libretranslates_forms_work_or_the_field_is_named(echo):
    assert call(echo, "/languages")[1] == [
        {"code": "pt-BR", "name": "pt-BR", "targets": []},
        {"code": "ko", "name": "ko", "targets": ["pt-BR"]},
    ]
    asked, form = {"q": "a", "source": "ko", "target": "pt-BR"}, "source=ko&target=pt_br&q="
    for path, body, expected in [
        ("/translate", asked | {"format": "text", "alternatives": 0, "api_key": None}, "a"),
        ("/translate", asked | {"q": ["a", "b"], "api_key": ""}, ["a", "b"]),  # As from Weblate.
        ("/translate", f"{form}%C3%A9+%26é&alternatives=0".encode(), "é &é"),
        (f"/translate?{form}a", "", "a"),
    ]:
        assert call(echo, path, body) == (200, {"translatedText": expected})
    for body, expected, message in [
        (asked | {"source": "auto"}, 400, "\"source\" is 'auto'. This model takes only 'ko'"),
        (asked | {"target": "ko"}, 400, "\"target\" is 'ko'"),
        ({"q": "a"}, 400, '"source" is missing'),
        (asked | {"q": None}, 400, '"q" is missing'),
        (asked | {"q": ["a", 1]}, 400, "Text 2 is not a string"),
        (asked | {"format": "pdf"}, 400, '"text" or "html"'),
        (asked | {"alternatives": 2}, 400, "Leave out 'alternatives'"),
        (asked | {"api_key": "key"}, 400, "Leave out 'api_key'"),
        (asked | {"beam_size": 1}, 400, "Leave out 'beam_size'"),
        (f"{form}a&q=b", 400, "repeated"),
        *((body, 400, "cannot be read") for body in ("{", ["a"], f"{form}%FF", b"q=\xff")),
        (asked | {"q": ["a"] * 65}, 413, "the limit is 64"),
        (form + "a" * 2001, 413, "the limit is 2,000"),
        (iter([b" " * 1_000_001]), 413, "over 1,000,000 bytes"),
    ]:
        status, answer = call(echo, "/translate", body)
        assert (status, message in answer["error"]) == (expected, True), answer
    multipart = {"Content-Type": "multipart/form-data; boundary=a"}
    assert "multipart" in call(echo, "/translate", "--a--", headers=multipart)[1]["error"]

    echo.model.own_tuning = Tuning()
    for path, body in [("/languages", None), ("/translate", asked)]:
        assert "--languages SOURCE TARGET" in call(echo, path, body)[1]["error"]
        assert call(echo, path, body, headers={"Origin": "https://other.example"})[0] == 403


def test_weblate_can_add_the_server_and_html_and_long_texts_are_translated(echo):
    asked = []

    def search(texts, **_):
        asked.extend(texts)
        shouted = (re.sub(r"(<\w.*?>|</\w+>)|\w", lambda x: x[1] or x[0].upper(), x) for x in texts)
        return [[Hypothesis(text, [], -1.0, 0.0, [], True)] for text in shouted]

    def translated(q, **fields):
        body = {"q": q, "source": "ko", "target": "pt-BR"} | fields
        return call(echo, "/translate", body)[1]["translatedText"]

    echo.model.search, check = search, (INPUTS / "weblate_validation.json").read_bytes()
    assert call(echo, "/translate", check) == (200, {"translatedText": ["test"]})
    assert call(echo, "/translate", check.replace(b"test", b"text"))[0] == 400
    assert translated(["A cat sleeps. No!\n" * 300, "b"]) == ["A CAT SLEEPS. NO!\n" * 300, "B"]
    assert asked == ["A cat sleeps.", "No!", "b"]

    asked.clear()
    kept = "<ul>\n <!-- a > b --><script>if (a < b) go()</script><li class='a'>"
    html = f'{kept}salt &amp;\n<a href="?a&amp;b">caf&eacute;</a> &lt; 5<br>tea</li></ul>'
    expected = f'{kept}SALT &amp; <a href="?a&amp;b">CAFÉ</a> &lt; 5<br>TEA</li></ul>'
    assert translated(html, format="html") == expected
    assert [*filter(None, asked)] == ['salt & <a href="?a&amp;b">café</a> < 5', "tea"]

    languages = ks.read_table(INPUTS / "region_codes.xlf").reading["languages"]
    assert languages == ["en-US", "pt-BR"]


def test_weblates_variables_reach_the_model_whole(namer):
    [text] = json.loads((INPUTS / "weblate_placeholder.json").read_bytes())["q"]
    [segment] = namer.translator.card.pipeline().segments(text.replace("파일", "the dani"))
    assert segment.originals == ["[X4X]"]


@pytest.mark.slow
def test_libretranslates_own_client(server, monkeypatch):
    from libretranslatepy import LibreTranslateAPI

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = LibreTranslateAPI(f"http://127.0.0.1:{server.port}")
    assert {each["code"]: each["targets"] for each in client.languages()} == {
        "ko": ["en"],
        "en": [],
    }
    assert client.translate("1 2 3\n4 5", "ko", "en") == "3 2 1\n5 4"
    with pytest.raises(HTTPError, match="400"):
        client.translate("1 2 3", "en", "ko")


def test_other_sites_are_refused_unless_they_are_allowed(echo):
    friend, own = "https://friend.example", f"localhost:{echo.port}"
    for headers, expected in [
        ({"Host": own, "Origin": f"http://{own}"}, 200),
        ({"Host": "friend.example", "Origin": friend}, 200),  # As behind a proxy.
        ({"Origin": "http://a"}, 200),  # A browser leaves out the scheme's default port.
        ({"Origin": "http://[::1]:443"}, 200),
        ({"Origin": "http://[::1]"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert call(echo, PREDICT, {"instances": ["a"]}, headers=headers)[0] == expected, headers
    assert call(echo, "/health", headers={"Host": "other.example"})[0] == 403

    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    for method, headers in [("OPTIONS", asking), ("POST", {})]:
        with send(
            echo, PREDICT, {"instances": []}, method, headers=headers | {"Origin": friend}
        ) as sent:
            answer = sent.getresponse()
            assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (200, friend)


@pytest.mark.parametrize("origin", ["example.org", "*", "https://example.org/page", "https://é.fr"])
def test_what_is_no_origin_is_refused_before_the_model_is_loaded(origin):
    with pytest.raises(ValueError, match="`allow_origin` takes a scheme"):
        serve(None, "trained", "127.0.0.1", 0, allow_origin=[origin])


def test_short_requests_pass_long_ones_which_take_turns_until_their_client_leaves(echo):
    model = echo.model
    with send(echo, PREDICT, {"instances": ["a" * 1990] * 64}):
        assert model.begun.get(timeout=60) == "a"
        with send(echo, "/explain", {"instances": ["b" * 1990]}) as second:
            wait_for_requests(echo, 2)
            for path in (PREDICT, "/explain"):
                assert call(echo, path, {"instances": ["short"]})[0] == 200
            assert model.begun.empty()
            model.may_end.release(2)
            assert second.getresponse().status == 200
        assert [model.begun.get(timeout=60) for _ in range(2)] == ["b", "a"]
    wait_for_requests(echo, 0)
    model.may_end.release(3)
    texts = ["c" * 1990, "d" * 1990]
    assert call(echo, PREDICT, {"inputs": texts})[1]["outputs"]["text"] == texts
    assert [*model.begun.queue] == ["c", "d"]  # None of the first client's other 62 texts.


def test_a_client_is_told_of_a_fault_in_its_own_texts(echo):
    def search(texts, **_):
        if "long" in texts:
            raise TooLong(texts.index("long"), "long", 2000)
        if "costly" in texts:
            raise ValueError(TOO_COSTLY)
        return [[Hypothesis(text, [], -1.0, 0.0, [], True)] for text in texts]

    echo.model.search = search
    two_batches = ["a" * 1500, "b" * 1500, "long"]
    for texts, said in [(two_batches, "Text 3 has 2,000 tokens"), (["costly"], "would cost")]:
        status, answer = call(echo, PREDICT, {"instances": texts})
        assert (status, said in answer["error"]) == (400, True), answer


def test_any_other_error_goes_to_the_log_and_shows_a_client_no_path(echo, trained_file, tmp_path):
    def assert_is_only_logged():
        for path in (PREDICT, "/explain"):
            with send(echo, path, {"instances": ["1"]}) as sent:
                answer = sent.getresponse()
                assert (answer.status, b"/" in answer.read()) == (500, False)
            wait_for_requests(echo, 0)
            record = echo.log.pop()
            assert str(corrections) in f"{record.getMessage()} {record.exc_info}"

    shutil.copy(trained_file, tmp_path)
    echo.model.search, corrections = ks.load(tmp_path).search, tmp_path / "corrections.tsv"
    corrections.write_bytes(b"\xff\tnot UTF-8\n")
    assert_is_only_logged()
    for kind in (PermissionError, RuntimeError):
        echo.model.search = Mock(side_effect=kind(f"Cannot read {corrections}."))
        assert_is_only_logged()


def test_a_connection_sends_each_part_of_an_answer_at_once(echo):
    with send(echo, PREDICT, {"instances": ["a"]}) as sent:
        sent.getresponse().read()
        [connection] = echo.state.connections
        accepted = connection.transport.get_extra_info("socket")
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


HALF_A_BODY = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{".encode()


def test_a_client_that_stalls_is_dropped_but_not_one_that_waits_for_its_answer(echo, monkeypatch):
    monkeypatch.setattr("kseq2seq.tool.serving.connections.READING_SECONDS", 0.3)
    whole = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with send(echo, PREDICT, {"instances": ["a" * 1990]}) as waiting:
        clients = [socket.create_connection(("127.0.0.1", echo.port), 60) for _ in range(4)]
        for client, sent in zip(
            clients, [b"", b"GET /he", HALF_A_BODY, whole + HALF_A_BODY], strict=True
        ):
            client.sendall(sent)
        for client, answers in zip(clients, [0, 0, 0, 1], strict=True):
            with client, client.makefile("rb") as file:
                assert file.read().count(b"HTTP/1.1") == answers  # It reads until the close.
        echo.model.may_end.release()
        assert waiting.getresponse().status == 200


def test_the_server_stops_although_one_client_stalls_and_one_is_being_served(echo):
    with (
        socket.create_connection(("127.0.0.1", echo.port)) as stalled,
        send(echo, PREDICT, {"instances": ["a" * 1990]}) as waiting,
    ):
        stalled.sendall(HALF_A_BODY)
        wait_for_requests(echo, 2)
        echo.stop()
        assert waiting.getresponse().status == 503


def test_waiting_requests_share_a_batch_and_a_bad_one_fails_alone():
    batches, entered, released = [], threading.Event(), threading.Event()

    def work(texts):
        batches.append(texts)
        entered.set()
        released.wait()
        return [*map(int, texts)]

    batcher = Batcher()
    first = batcher.submit(work, ["1"])
    entered.wait()
    futures = [batcher.submit(work, texts) for texts in (["2", "3"], ["x"], ["9"], ["4"])]
    futures[2].cancel()
    other_work = batcher.submit(list, ["5"])
    released.set()
    assert other_work.result() == ["5"]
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
def test_the_page_in_a_browser_with_the_real_server(server, phone):
    from playwright.sync_api import expect

    home, requested = f"http://127.0.0.1:{server.port}/", []
    phone.on("request", lambda request: requested.append(request.url))
    phone.goto(home)
    phone.fill("#source", "1 2 3\n\n4 5")
    phone.check("#list")
    phone.press("#source", "Enter")
    expect(phone.locator("#translation td")).to_have_text(["1 2 3", "3 2 1", "", "", "4 5", "5 4"])
    phone.uncheck("#list")
    phone.press("#source", "Enter")
    rows = phone.locator("th[scope=row]")
    expect(rows).to_have_text(["3", "2", "1", "(end)"])
    assert phone.inner_text("#translation") == "3 2 1\n\n5 4"
    phone.click("#translation span >> nth=1")
    expect(rows).to_have_text(["5", "4", "(end)"])
    second = phone.locator("#outputs bdi").nth(1)
    second.click()
    chosen = second.inner_text()
    expect(rows).to_have_text([*chosen.split(), "(end)"])

    phone.click("#copy")
    phone.fill("#source", "")
    phone.keyboard.press("Control+V")
    expect(phone.locator("#source")).to_have_value(f"3 2 1\n\n{chosen}")

    for text, place, said in [
        ("1 <img/src=x>", "#warnings", "cannot read"),
        ("1 " * 900, "#key", "too long to show"),
        ("1" * 3000, "#message", "Send up to 2,000"),
        (" ", "#message", "Type a text"),
    ]:
        phone.fill("#source", text)
        phone.keyboard.press("Enter")
        expect(phone.locator(place)).to_contain_text(said, timeout=60_000)
    assert all(url.startswith(home) for url in requested)
