"""A LiteRT folder's translate.py against `translate`: outputs, one sentence, and a cold start."""

import argparse
import runpy
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("pairs", type=Path, help="held-out pairs, such as the folder's valid.jsonl")
parser.add_argument("--out", type=Path, default=Path("runs/litert"))
args = parser.parse_args()

model, corpus = ks.load(args.model), ks.read_table(args.pairs)
sources, references = corpus.references()
expected = model.translate(sources, verbose=False)


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def report(title, pairs):
    """The two sides are timed in alternation."""
    ours, lite = (1000 * median(side) for side in zip(*pairs, strict=True))
    print(f"  {title}: {lite:,.1f} ms against {ours:,.1f}, {ours / lite:.1f} times as fast")


for int8 in (False, True):
    folder = args.out / ("int8" if int8 else "float32")
    model.export(folder, "litert", verbose=False, int8=int8)
    lite = runpy.run_path(str(folder / "translate.py"))["Translator"]()
    outputs = lite.translate(sources)
    same = sum(map(str.__eq__, outputs, expected))
    size, chrf = (
        (folder / "model.tflite").stat().st_size / 1e6,
        ks.metrics.chrf(outputs, references),
    )
    print(f"{folder.name}: {size:.1f} MB, chrF {chrf.score:.2f}, {same} of {len(sources)} equal")
    texts = sources[:: 1 + len(sources) // 100]
    report(
        "one sentence",
        [(seconds(model.translate, t, verbose=False), seconds(lite.translate, t)) for t in texts],
    )
    commands = [["-m", "kseq2seq", "translate", args.model], [folder / "translate.py"]]
    piped = {"input": sources[0].encode(), "capture_output": True, "check": True}
    report(
        "cold start",
        [
            [seconds(subprocess.run, [sys.executable, *c], **piped) for c in commands]
            for _ in range(2)
        ],
    )
