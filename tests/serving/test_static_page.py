"""A web export in a real browser. The first of these tests may download onnxruntime-web."""

import re
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from javascript import assert_explanations_agree
from released import FORMAT_1
from toys import FEW, PLAINEST, animals, changed, favour, listing, tiny_model, verbs

import kseq2seq as ks
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.export import web
from kseq2seq.text.word_list import WordList
from kseq2seq.tool.serving import page
from kseq2seq.translator.statistics import Statistics

pytestmark = pytest.mark.slow


@pytest.fixture
def faults():
    """For a file's name, what the host sends in its place: a body, and headers that differ."""
    return {}


@pytest.fixture
def host(tmp_path, faults):
    """The address of the folder `site`, on a file host that lets browsers keep files for a day."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            name = urlsplit(self.path).path.removeprefix("/site/")
            if name not in faults:
                super().do_GET()
                return
            body, headers = faults[name]
            self.send_response(200)
            usual = {"Content-Type": self.guess_type(name), "Content-Length": len(body)}
            for header, value in (usual | headers).items():
                self.send_header(header, value)
            self.end_headers()
            self.wfile.write(body)

        def end_headers(self):
            self.send_header("Cache-Control", "max-age=86400")
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/site/"
        server.shutdown()


def translated(tab, host, texts, options=None):
    """By translate.js, in a page that lies outside the export."""
    tab.goto(host.removesuffix("site/"))
    script = """async ([texts, options]) => {
        const { Translator } = await import("./site/translate.js");
        return (await Translator.load("site")).translate(texts, options ?? undefined);
    }"""
    return tab.evaluate(script, [texts, options])


def assert_explains_as_the_server_does(tab, host, model, texts, **options):
    tab.goto(host.removesuffix("site/"))
    script = """async (texts) => {
        const worker = new Worker("site/worker.js", { type: "module" }), replies = [];
        await new Promise((resolve) => (worker.onmessage = ({ data }) => data.bytes || resolve()));
        for (const text of texts) {
            const { port1, port2 } = new MessageChannel();
            worker.postMessage(text, [port2]);
            replies.push((await new Promise((resolve) => (port1.onmessage = resolve))).data);
        }
        return replies.map((reply) => reply.explanation ?? reply);
    }"""
    servers = page.explanations(model.translator, options, texts)
    return assert_explanations_agree(tab.evaluate(script, texts), servers)


def test_sentences_with_names_a_glossary_and_a_memory(phone, host, namer, tmp_path):
    built_in = {"glossary": {"bana": "고양이"}, "memory": {"the dani sees.": "As written"}}
    namer.export(tmp_path / "site", "web", **built_in)
    texts = [
        *("the iPhone sees the 35,000.", "A1, B2, C3, D4, E5", "고양이 🦜", "", "the çé sees."),
        "🐱 THE DANI SEES THE BANA!!\nthe <b>dani</b> sees the -7... 1 2",
        "the dani sees.\nthe dani likes the bara the bara the bara the bara the bara the dani.",
        *animals(9, seed=2).sources,
    ]
    for options in ({}, {"beam_size": 1}, {"length_penalty": 0.0}):
        expected = namer.translate(texts, **built_in, **options)
        assert translated(phone, host, texts, options) == expected
    all_at_once = """async (texts) => {
        const translator = await (await import("./site/translate.js")).Translator.load("site/");
        return Promise.all(texts.map((text) => translator.translate(text)));
    }"""
    assert phone.evaluate(all_at_once, texts) == namer.translate(texts, **built_in)
    flags = assert_explains_as_the_server_does(phone, host, namer, texts, **built_in)
    assert flags >= {"memory", "unseen", "dropped"}
    refusals = {
        "over 1024": ("q " * 600, {}),
        "`texts`": ([1], {}),
        "`beam": ("a", {"beam_size": 0}),
    }
    for said, arguments in refusals.items():
        with pytest.raises(Exception, match=said):
            translated(phone, host, *arguments)


def test_several_models_with_tags_corrections_and_a_word_list(
    phone, host, inflector_folder, tmp_path
):
    shutil.copy(inflector_folder / "model.keras", tmp_path)
    (tmp_path / "corrections.tsv").write_text("gehen\tging\tV;PST\n")
    model = ks.load(tmp_path)
    texts = ["Gehen\tV;PST", "Ølaben\tPST; V;X", "laben", "\tV", *verbs(9, seed=3).sources]
    options = {"tokenizer": model.source_tokenizer, "placeholders": model.placeholders}
    judge = tiny_model(kind=BackwardSeq2Seq, made_up=0.1, **options)
    model, search = ks.Ensemble([model, judge, model]), {"beam_size": 7, "length_penalty": 0.5}
    last = model.search(texts[-1], n_best=7, **search)[-1].text
    changed(model, listing=listing(WordList({last: 100.0}, {"e\n": 0.5}, 0.1), **search))
    tuning = replace(model.translator.tuning, calibration=[0.1, 0.2, 0.3, -0.05, 0.4])
    changed(model, listing=replace(model.translator.listing, tuning=tuning))
    model.export(tmp_path / "site", "web")
    expected = ["Ging", *model.translate(texts[1:-1], verbose=False), last]
    assert translated(phone, host, texts) == expected
    assert_explains_as_the_server_does(phone, host, model, texts)


@pytest.mark.parametrize("attention", ["local-m", "bahdanau", None])
def test_other_states_and_an_output_that_is_cut(attention, phone, host, tmp_path):
    model = tiny_model(decoder={"attention": attention, "cell": "gru"})
    keeping_numbers = replace(model.translator.card.habits, rewritten=())
    model.statistics = Statistics(keeping_numbers)
    favour(model, **{"</s>": -9}).export(tmp_path / "site", "web")
    flags = assert_explains_as_the_server_does(phone, host, model, [*FEW.sources[:3], "1 77"])
    assert flags >= {"cut", "number"}


def test_loose_bytes_obey_the_same_rules(phone, host, namer_file, tmp_path):
    plain = tiny_model(tokenizer=ks.SubwordTokenizer.train(["a b"]), **PLAINEST)
    texts = [f"the Kim {'a ' * count}B52." for count in range(3)]
    for model, beam_size in (
        (favour(plain, **{"<0xEA>": 9, "<0xF0>": 9, "▁": 8}), 5),
        (favour(ks.load(namer_file), **{"<0xEA>": 40, "</s>": -40}), 1),
    ):
        model.export(tmp_path / "site", "web")
        expected = model.translate(texts, beam_size=beam_size, verbose=False)
        assert translated(phone, host, texts, {"beam_size": beam_size}) == expected


def test_the_page_loads_translates_and_explains_what_goes_wrong(phone, host, namer, tmp_path):
    from playwright.sync_api import expect

    def send(text):
        phone.fill("#source", text)
        phone.keyboard.press("Enter")

    namer.export(site := tmp_path / "site", "web", int8=True, memory={"hello.": "<b>Hi</b>"})
    expect.set_options(timeout=30_000)
    requests, held, message = [], [], phone.locator("#message")
    phone.context.on("request", lambda request: requests.append(request))
    phone.context.route("**/weights.bin?*", lambda route: held.append(route), times=1)
    phone.goto(host)
    send(text := "the iPhone sees the bara.")  # It waits for the model.
    phone.wait_for_function("document.querySelector('progress').position > 0.9")
    expect(phone.locator("#loading")).to_contain_text("Loading 15 MB")
    held[0].continue_()
    expect(phone.locator("#translation")).to_have_text(namer.translate(text))
    expect(phone.locator("#loading")).to_be_hidden()
    expect(phone.locator("th[scope=col]", has_text="iPhone")).to_be_visible()
    assert phone.evaluate("() => document.documentElement.scrollWidth") <= 375

    count = len(requests)
    send("hello.\tkept\n\n" * 600 + f"{text}\n" + "q " * 600)
    expect(message).to_contain_text(re.compile("601 of 1,202.* names: 1. The first 1,000"))
    expect(phone.locator("#translation tr").first.locator("td")).to_have_text(
        ["hello.", "kept", "<b>Hi</b>"]
    )
    send("the bara sees the dani.\n" * 80)
    send("hello.")  # The page takes it while the worker is busy.
    expect(phone.locator("#translation")).to_have_text("<b>Hi</b>")
    expect(phone.locator("#details")).to_contain_text("a correction or a known pair")
    expect(phone.locator("#details")).not_to_contain_text("⚠")
    send("q " * 600)
    expect(message).to_contain_text("over 1024 tokens")
    assert len(requests) == count
    assert all(request.url.startswith(host) for request in requests)

    phone.goto((site / "index.html").as_uri())
    expect(message).to_contain_text("straight from the disk")
    expect(phone.locator("#retry")).to_be_hidden()


def test_a_bad_file_is_named_and_trying_again_keeps_the_text(phone, host, faults, tmp_path):
    from playwright.sync_api import expect

    model = ks.load(FORMAT_1 / "subwords.keras")
    model.export(site := tmp_path / "site", "web")
    expect.set_options(timeout=30_000)
    weights, script = (site / "weights.bin").read_bytes(), (site / "beam.js").read_bytes()
    pointer, html = b"version https://git-lfs.github.com/spec/v1\n", b"<!doctype html>"
    cases = [
        ("beam.js", script, {"Content-Type": "text/plain"}, "as text/plain"),
        ("worker.js", html, {"Content-Type": "text/html"}, "a web page"),
        ("text.json", html, {}, "a web page"),
        ("weights.bin", weights[:99], {"Content-Length": len(weights)}, "cut off"),
        ("step.onnx", b"", {}, "damaged"),
        ("onnxruntime.wasm", pointer, {}, "Git LFS pointer"),
    ]
    for number, (name, body, headers, said) in enumerate(cases):
        faults.clear()
        faults[name] = body, headers
        if number:
            phone.click("#retry")
        else:
            phone.goto(host)
            phone.fill("#source", "하나")
        expect(phone.locator("#message")).to_contain_text(re.compile(f"load {name}: .*{said}"))
    faults.clear()
    phone.click("#retry")
    expect(phone.locator("#retry")).to_be_hidden()
    phone.press("#source", "Enter")
    expect(phone.locator("#translation")).to_have_text(model.translate("하나"))


def test_the_files_of_two_exports_never_mix(phone, host, faults, tmp_path, monkeypatch):
    from playwright.sync_api import expect

    def assert_page_writes(output):
        phone.fill("#source", "하나")
        phone.keyboard.press("Enter")
        expect(phone.locator("#translation")).to_have_text(output)

    expect.set_options(timeout=30_000)
    old, new = (ks.load(FORMAT_1 / name) for name in ("subwords.keras", "lookups.keras"))
    old.export(site := tmp_path / "site", "web")
    old_files = {name: (site / name).read_bytes() for name in ("pipeline.js", "weights.bin")}
    assert translated(phone, host, "하나") == old.translate("하나")
    phone.goto(host)
    assert_page_writes(old.translate("하나"))

    # Another model is exported by another release, whose pipeline.js adds a mark to each output.
    scripts = [Path(shutil.copy(script, tmp_path)) for script in web._SCRIPTS]
    with open(tmp_path / "pipeline.js", "a") as file:
        file.write("const usual = joined; joined = (...given) => `${usual(...given)}!`;")
    monkeypatch.setattr(web, "_SCRIPTS", scripts)
    new.export(site, "web")
    expected = f"{new.translate('하나', verbose=False)}!"

    with pytest.raises(Exception, match="from different exports. Reload"):
        translated(phone, host, "하나")
    assert translated(phone, host, "하나") == expected

    message = phone.locator("#message")
    phone.goto(host)  # The browser still has the old page.
    expect(message).to_contain_text("from another export")
    for name, content in old_files.items():  # The host has not yet got this new file.
        faults[name] = content, {}
        phone.click("#retry")
        expect(message).to_contain_text(f"{name}: it is damaged, or from another export")
        faults.clear()
    phone.reload()
    assert_page_writes(expected)
