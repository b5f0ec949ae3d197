"""The LiteRT, ONNX and web exports against `translate`: outputs, size and speed.

Times are CPU seconds, and the two sides take turns. Run it under `taskset -c 0` for one core.
The web export needs `pip install playwright`, and Chromium.
"""

import argparse
import gc
import runpy
import shutil
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import kseq2seq as ks

FORMATS = ["litert", "onnx", "web"]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("pairs", type=Path, help="held-out pairs, such as the folder's valid.jsonl")
parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
parser.add_argument("--sources", type=int, default=800, help="use the first so many different ones")
parser.add_argument("--out", type=Path, default=Path("runs/exports"))
args = parser.parse_args()

warnings.simplefilter("ignore")
model = ks.load(args.model)
model.translator = replace(model.translator, ngrams=None)  # An export lacks them too.
sources, references = (side[: args.sources] for side in ks.read_table(args.pairs).references())
translate = partial(model.translate, memory=False, verbose=False)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def in_python(folder):
    """An export's `translate`, and the clock that times it."""
    yield runpy.run_path(str(folder / "translate.py"))["Translator"]().translate, time.process_time


@contextmanager
def in_chromium(folder):
    """The same for a web export. The clock counts all of the browser's processes."""
    from playwright.sync_api import sync_playwright

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, session = browser.new_page(), browser.new_browser_cdp_session()
        tab.goto(f"http://127.0.0.1:{server.server_port}/")
        loaded = tab.evaluate_handle(
            "async (url) => (await import(url + 'translate.js')).Translator.load(url)",
            f"/{folder.name}/",
        )

        def clock():
            processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
            return sum(process["cpuTime"] for process in processes)

        yield partial(loaded.evaluate, "(loaded, texts) => loaded.translate(texts)"), clock
    server.shutdown()


def seconds(clock, function, inputs):
    started = clock()
    for each in inputs:
        function(each)
    return clock() - started


def compare(title, exported, clock, rounds):
    """Each round is a list of inputs, which first `translate` and then the export is given."""
    times = [
        (seconds(time.process_time, translate, inputs), seconds(clock, exported, inputs))
        for inputs in rounds
    ]
    ours, theirs = (1000 * sum(side) / sum(map(len, rounds)) for side in zip(*times, strict=True))
    print(f"  {title}: {theirs:,.1f} ms against {ours:,.1f}, {theirs / ours:.2f} of the time")


def count_equal_searches(folder):
    """Confidences count as equal within a thousandth."""
    exported = runpy.run_path(str(folder / "translate.py"))["Translator"]().search(sources)
    return sum(
        (one.text, one.flags) == (other.text, other.flags)
        and abs(one.confidence - other.confidence) < 1e-3
        for [one], [other] in zip(searched, exported, strict=True)
    )


def cold_start(*command):
    def clock():
        return sum(getrusage(RUSAGE_CHILDREN)[:2])

    def run(source):
        piped = {"input": source.encode(), "capture_output": True, "check": True}
        subprocess.run([sys.executable, *command], **piped)

    return seconds(clock, run, sources[:1])


searched = model.search(sources, memory=False, verbose=False)
expected = [best.text for [best] in searched]
gc.freeze()  # Or each full collection would walk TensorFlow's objects, on the export's clock too.
print(
    f"translate: chrF {ks.metrics.chrf(expected, references).score:.2f}, "
    f"a cold start {cold_start('-m', 'kseq2seq', 'translate', args.model):.2f} s"
)
for format in args.formats:
    for int8 in (False, True):
        folder = args.out / f"{format}-{'int8' if int8 else 'float32'}"
        model.export(folder, format, verbose=False, int8=int8, memory=False)
        size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        with (in_chromium if format == "web" else in_python)(folder) as (exported, clock):
            outputs = exported(sources)
            chrf = ks.metrics.chrf(outputs, references).score
            same = sum(map(str.__eq__, outputs, expected))
            print(f"{folder.name}: {size:.1f} MB, chrF {chrf:.2f}, {same} of {len(sources)} equal")
            if format != "web":
                print(f"  with equal flags and confidence too: {count_equal_searches(folder)}")
            rounds = [sources[start::40] for start in (0, 10, 20, 30)]
            compare("one source", exported, clock, rounds)
            if format == "onnx" and not int8:
                compare("all sources", exported, clock, [[sources]] * 6)
            if format != "web" and not int8:
                print(f"  a cold start: {cold_start(folder / 'translate.py'):.2f} s")
