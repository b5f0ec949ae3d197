"""What the server's page says of a model, what it is sent, and how a browser shows that."""

import csv
import io
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from javascript import node
from toys import tiny_model

import kseq2seq as ks
from kseq2seq.export.page import render_page
from kseq2seq.tool.serving import page
from kseq2seq.translator.statistics import Statistics
from kseq2seq.translator.tuning import Tuning


def purpose(model, **options):
    html = render_page(model.translator, "run", options)
    return " ".join(re.search('(?s)id="purpose">(.*?)</p>', html)[1].split())


def test_the_page_says_what_the_model_is_for_and_shows_no_training_text(namer, inflector):
    assert purpose(namer) == "This model reads text in Latin script, sentence by sentence."
    assert purpose(namer, split_sentences=False) == "This model reads text in Latin script."
    assert "script, and writes the form that your tags ask for." in purpose(inflector)
    html = render_page(namer.translator, "<b>", {})
    assert "<b>" not in html
    source, output = re.search("For example: <bdi>(.*)</bdi> → <bdi>(.*)</bdi>", html).groups()
    assert output == namer.translate(source)

    # This model answers its training pairs from memory, so it has them at hand.
    pairs, html = inflector.translator.training_pairs, render_page(inflector.translator, "run", {})
    words = {text.partition("\t")[0] for pair in pairs for text in pair}
    assert len(words) > 200
    assert not words & {*re.findall(r"\w+", html)}


def test_the_page_says_how_good_the_model_is_with_the_options_that_were_measured(trained):
    for metric, said in {
        "sequence_error_rate": "exactly right 87.7% of the time (95% interval: 85.0% to 90.0%).",
        "token_error_rate": "about 87.7% of the letters or words right (95% interval: 85.0% to",
        "bleu": "its BLEU score was 12.3 out of 100 (95% interval: 10.0 to 15.0).",
        "chrf": "On 1,200 pairs that the model was not trained on, its chrF score was 12.3 out",
    }.items():
        scores = {"metric": metric, "pairs": 1200, "model": 12.34, "interval": [10, 15]}
        scored = replace(trained.translator, own_tuning=Tuning(scores=scores))
        assert said in render_page(scored, "run", {})
    assert "12.3" not in render_page(scored, "run", {"max_length": 9})


def test_the_counted_tokens_tell_the_sides_of_a_shared_vocabulary_apart():
    model = tiny_model(tokenizer=ks.WordTokenizer(["고양이", "cat"]))
    model.statistics = Statistics(source_ids=[4], target_ids=[5])
    assert re.search("in Hangul script.* writes in Latin script", purpose(model))


def test_each_segment_has_its_own_outputs_and_no_alignment_is_huge(trained):
    texts = ["1 2 3\n4 x", "", "1 2 3\n" * 30]
    two, blank, many = json.loads(json.dumps(page.explanations(trained.translator, {}, texts)))
    assert [segment["source"] for segment in two["segments"]] == ["1 2 3", "4 x"]
    assert [segment["before"] for segment in two["segments"]] == ["", "\n"]
    first, second = (segment["outputs"] for segment in two["segments"])
    assert two["outputs"][0]["text"] == f"3 2 1\n{second[0]['text']}"
    assert (len(first), first[0]["flags"], second[0]["flags"]) == (3, [], ["unseen"])
    assert np.shape(first[0]["attention"]) == (4, 4)
    assert np.shape(two["outputs"][0]["attention"])[1] == 7
    assert (blank["outputs"][0]["confidence"], blank["segments"], blank["notices"]) == (
        None,
        [],
        [],
    )
    assert many["outputs"][0]["attention"] is None
    assert many["segments"][29]["outputs"][0]["attention"] is not None

    [cut] = page.explanations(trained.translator, {"max_length": 2}, ["1 2 3"])
    assert "cut" in cut["outputs"][0]["flags"]
    assert "length limit cut the output" in cut["notices"][0]


def test_the_gaps_and_the_best_outputs_make_up_the_translation(namer):
    [found] = page.explanations(
        namer.translator, {}, ["🐱 the bara sees the dani.\n35,000\nthe dani sees. 🐱"]
    )
    pieces = [each["before"] + each["outputs"][0]["text"] for each in found["segments"]]
    assert "35,000" in found["segments"][1]["before"]
    assert "".join(pieces) + " 🐱" == found["outputs"][0]["text"]


def test_rows_are_read_and_written_as_a_spreadsheet_does_and_hold_no_formula():
    pasted = 'a\tV\n\n"two\n""lines"""\t\n"Hi," I said\n"=1"\n =1\t-s\t@a\t+1\ta=1\n\n'
    both = "({ rowsIn, pasteable }, text) => [rowsIn(text), pasteable(rowsIn(text))]"
    rows, written = node("rows.js", both, pasted)
    texts = [["a", "V"], [""], ['two\n"lines"', ""], ['"Hi," I said'], ['"=1"']]
    assert rows == [*texts, [" =1", "-s", "@a", "+1", "a=1"], [""]]
    read = [cells or [""] for cells in csv.reader(io.StringIO(written), "excel-tab")]
    assert read == [*texts, ["' =1", "'-s", "'@a", "'+1", "a=1"], [""]]


def test_the_columns_of_the_text_and_of_the_tags_are_found():
    cases = {
        "1.\tThe cat sleeps.\n2.\tGo.": (1, []),
        "a)\tHi.\n•\tNo.": (1, []),
        "s01\tgo\tV;PST\twent\ns02\tsee\tV;X\t": (1, [2]),
        "V\tPST\tgo": (2, [0, 1]),
        "menu_open\t열기\tOpen\nmenu_quit\t끝\tQuit": (2, []),
        "go\tgehen\nB52\tB52\nsee\tsehen": (0, []),
        "1\tgo\tV\t3\n3\tsee\tV\t1": (1, [2, 3]),
        "V": (0, []),
    }
    found = """({ rowsIn, columnsOf }, texts) => texts.map((x) => columnsOf(rowsIn(x), /[a-z]/i,
        (cell) => cell.split(";").filter(Boolean).map((tag) => /^(V|PST|1|3)$/.test(tag))))"""
    layouts = node("rows.js", found, [*cases])
    assert [(layout["text"], layout["tags"]) for layout in layouts] == [*cases.values()]


@pytest.fixture
def mocked(phone, inflector):
    """The page of a model with tags, whose requests wait for the test to answer them."""
    translator = inflector.translator.in_languages(["pt_BR", "sr@latin"])
    html, waiting = render_page(translator, "run", {}), []
    phone.route("**/", lambda route: route.fulfill(body=html, content_type="text/html"))
    phone.route("**/explain", lambda route: waiting.append(route))
    phone.route("**/rows", lambda route: waiting.append(route))
    # Playwright is not told the body of a request from Firefox, so the page keeps the last one.
    phone.add_init_script("const usual = fetch; fetch = (to, how) => usual(to, window.last = how)")
    phone.goto("http://localhost/")  # The routes answer, so nothing needs to listen there.

    def send(text, tags="V;PST"):
        phone.fill("#source", text)
        phone.fill("#tags", tags)
        phone.keyboard.press("Enter")
        return sent()

    def sent():
        for _ in range(1000):
            if waiting:
                return waiting.pop()
            phone.wait_for_timeout(10)
        pytest.fail("The page sent no request.")

    def texts():
        return phone.evaluate("() => JSON.parse(last.body).instances")

    return SimpleNamespace(tab=phone, send=send, sent=sent, texts=texts)


def answer(text, tokens, source_tokens):
    attention = np.full([len(tokens), len(source_tokens)], 0.02).tolist()
    output = {"text": text, "tokens": tokens, "source_tokens": source_tokens}
    output |= {"attention": attention, "confidence": 0.5, "flags": []}
    segments = [{"source": text, "before": "", "outputs": [output]}]
    return {"explanations": [{"outputs": [output], "segments": segments, "notices": []}]}


@pytest.mark.slow
def test_the_languages_are_named_and_the_example_can_be_tried(mocked):
    from playwright.sync_api import expect

    tab = mocked.tab
    expect(tab.locator("h1")).to_have_text("Brazilian Portuguese → sr@latin run")
    expect(tab).to_have_title("Brazilian Portuguese → sr@latin · run · kseq2seq")
    tab.click("#example")
    expect(tab.locator("#message")).to_have_text("Translating…")
    typed = [tab.input_value("#source"), tab.input_value("#tags")]
    assert typed == tab.locator("bdi").all_inner_texts()[:2]
    for text in ("Hund + V;PST", "Hund, Kind, Tag"):
        tab.fill("#source", text)
        tab.press("#source", "Enter")
        expect(tab.locator("#message")).to_contain_text("Type one word on each line")


@pytest.mark.slow
def test_pasted_rows_show_their_column_and_flags_and_their_outputs_are_copied_alone(mocked):
    from playwright.sync_api import expect

    tab = mocked.tab
    route = mocked.send("1.\tgo\twent\n" * 40 + "2.\t42\t")
    assert mocked.texts() == ["go\tV;PST"] * 40 + ["42\tV;PST"]
    expect(tab.locator("#column option:checked")).to_have_text("Column 2: go")
    outputs = [{"text": "goed", "flags": ["cut"], "is_copy": False}] * 40
    route.fulfill(json={"outputs": [*outputs, {"text": "42", "flags": [], "is_copy": True}]})
    expect(tab.locator("#message")).to_contain_text("output: 40 of 41")
    cells = tab.locator("#translation tr").first.locator("td")
    expect(cells).to_have_text(["1.", "go", "went", "goed", "⚠ cut"])
    expect(cells.first).to_be_in_viewport()
    assert tab.evaluate("() => document.documentElement.scrollWidth") <= 375
    expect(tab.locator("#legend")).to_contain_text("cut: The length limit")
    tab.select_option("#column", index=2)
    tab.click("#copy-outputs")
    tab.press("#source", "Enter")
    mocked.sent().abort()
    assert mocked.texts()[0] == "went\tV;PST"

    if tab.context.browser.browser_type.name == "chromium":  # Firefox's driver cannot go back.
        tab.goto("about:blank")
        tab.go_back()
    expect(tab.locator("#list")).to_be_visible()
    expect(tab.locator("#list")).to_be_checked()
    tab.fill("#source", "")
    tab.keyboard.press("Control+V")
    expect(tab.locator("#source")).to_have_value("goed\n" * 40 + "42\n")
    expect(tab.locator("#list")).not_to_be_checked()  # Lines without tabs are one text.


@pytest.mark.slow
def test_tags_are_typed_in_any_way_or_picked(mocked):
    from playwright.sync_api import expect

    for typed in ("v, pst", " v Pst ", "V.pst;"):
        mocked.send("a", typed).abort()
        assert mocked.texts() == ["a\tV;PST"]
    mocked.tab.click("summary")
    expect(mocked.tab.get_by_role("checkbox", name="PST")).to_be_checked()
    mocked.tab.get_by_role("checkbox", name="PST").uncheck()
    mocked.tab.get_by_role("checkbox", name="PTCP").check()
    expect(mocked.tab.locator("#tags")).to_have_value("V;PTCP")


@pytest.mark.slow
def test_a_list_comes_back_row_for_row_with_progress_and_a_bad_row_fails_alone(mocked):
    from playwright.sync_api import expect

    def echo(route):
        texts = mocked.texts()
        outputs = [{"text": text.replace("\t", "/"), "flags": []} for text in texts]
        route.fulfill(status=400 if "bad\tV;PST" in texts else 200, json={"outputs": outputs})

    tab, word = mocked.tab, "w" * 40  # Together the rows are over the limit of one text.
    echo(mocked.send(f"{word}\n" * 64 + "=a\tv\tprs\n\n<b>\tFUT\nbad\n"))
    route = mocked.sent()
    expect(tab.locator("#done")).to_have_js_property("position", 64 / 67)
    echo(route)
    echo(mocked.sent())
    expect(tab.locator("#message")).to_contain_text(
        re.compile("65 of 68.*column 2 and 3. Rows with")
    )
    assert tab.evaluate("() => document.documentElement.scrollWidth") <= 375
    tab.click("#copy")
    tab.fill("#source", "")
    tab.keyboard.press("Control+V")
    expect(tab.locator("#source")).not_to_be_empty()
    *rows, bad = tab.input_value("#source").splitlines()
    assert rows == [
        *[f"{word}\t\t\t{word}/V;PST"] * 64,
        "'=a\tv\tprs\t'=a/V;PRS",
        "\t\t\t",
        "<b>\tFUT\t\t\tThe model does not know the tag “FUT”.",
    ]
    assert bad.startswith("bad\t\t\t\tThe model cannot translate")


@pytest.mark.slow
def test_labels_are_readable_and_stay_in_view_on_a_phone(mocked):
    from playwright.sync_api import expect

    tab, cat = mocked.tab, [f"<0x{byte:02X}>" for byte in "🐱".encode()]
    source_tokens = ["▁", *cat, *cat, "<unk>", " ", *["▁word"] * 30, "</s>"]
    mocked.send("word " * 60).fulfill(json=answer("<img src=x>", ["▁", "Jo"], source_tokens))
    columns = ["🐱", "🐱", "(unknown)", "␣", *["word"] * 30, "(end)"]
    expect(tab.locator("th[scope=col]")).to_have_text(columns)
    expect(tab.locator("td").first).to_have_attribute("title", "0.10")  # The sum of five tokens.
    expect(tab.locator("#key")).to_contain_text("␣ is a space. Scroll the table")
    assert (tab.inner_text("#translation"), tab.locator("img").count()) == ("<img src=x>", 0)

    label = tab.locator("th[scope=row]")
    before = label.bounding_box()
    assert tab.locator("#alignment").evaluate("e => (e.scrollLeft = 500, e.scrollLeft)") == 500
    assert label.bounding_box() == before
    assert tab.evaluate("() => document.documentElement.scrollWidth") <= 375
    assert tab.locator("#source").evaluate("e => e.scrollHeight <= e.clientHeight")


@pytest.mark.slow
def test_an_old_result_never_stands_under_a_new_text_and_errors_are_told_apart(mocked):
    from playwright.sync_api import expect

    tab = mocked.tab
    result, message = tab.locator("#result"), tab.locator("#message")
    first = mocked.send("first")
    assert mocked.texts() == ["first\tV;PST"]
    first.fulfill(json=answer("one", ["one"], ["first"]))
    expect(result).to_be_visible()
    tab.fill("#source", "second")
    expect(result).to_have_class("stale")
    overtaken = mocked.send("second")
    expect(result).to_be_hidden()
    expect(message).to_have_text("Translating…")
    mocked.send("third").fulfill(json=answer("three", ["three"], ["third"]))
    overtaken.fulfill(json=answer("two", ["two"], ["second"]))
    expect(tab.locator("#translation")).to_have_text("three")

    for status, said in {400: "break it up", 500: "error 500", 503: "busy"}.items():
        mocked.send("a").fulfill(status=status, body="Not JSON")
        expect(message).to_contain_text(said)
    mocked.send("a").abort()
    expect(message).to_contain_text("does not answer")
    for tags, said in {"": "Give the tags", "V; FUT": "does not know the tag “FUT”"}.items():
        tab.fill("#tags", tags)
        tab.keyboard.press("Enter")
        expect(message).to_contain_text(said)


@pytest.mark.slow
def test_a_chosen_output_is_kept_and_copied(mocked):
    from playwright.sync_api import expect

    def segment(before, *texts):
        outputs = [{"text": text, "confidence": 0.5, "flags": []} for text in texts]
        outputs[-1]["flags"] = ["cut"]
        return {"source": "source", "before": before, "outputs": outputs}

    tab = mocked.tab
    segments = [segment("🐱 <a> ", "a", "b"), segment("\n", "c", "d")]  # The gap has an "a" too.
    explanation = {"outputs": [{"text": "🐱 <a> a\nc!"}], "segments": segments}
    mocked.send("text").fulfill(json={"explanations": [explanation]})
    tab.click("#copy")
    tab.get_by_role("radio").last.check()
    expect(tab.locator("#copy")).to_have_text("Copy")
    expect(tab.locator(".flagged")).to_have_text("b")
    tab.select_option("#segment", index=1)
    expect(tab.get_by_role("radio").first).to_be_checked()
    tab.select_option("#segment", index=0)
    expect(tab.get_by_role("radio").last).to_be_checked()
    expect(tab.locator("#warnings")).to_contain_text("⚠")
    tab.click("#copy")
    tab.fill("#source", "")
    tab.keyboard.press("Control+V")
    expect(tab.locator("#source")).to_have_value("🐱 <a> b\nc!")


@pytest.mark.slow
def test_an_enter_that_ends_a_composition_sends_nothing(mocked):
    for details, said in [
        ({"isComposing": True, "keyCode": 229}, ""),
        ({"isComposing": False, "keyCode": 229}, ""),  # This is how Safari reports it.
        ({"isComposing": False, "keyCode": 13}, "Type a text first."),
    ]:
        mocked.tab.dispatch_event("#source", "keydown", {"key": "Enter"} | details)
        assert mocked.tab.inner_text("#message") == said
