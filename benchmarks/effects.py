"""What the other searches do to a model's outputs and its speed, against beam 5."""

import argparse
import time
from statistics import median

import kseq2seq as ks

SEARCHES = {
    "beam": {},
    "fast": {"fast": True},
    "greedy": {"beam_size": 1},
    "coverage-0.05": {"coverage_penalty": 0.05},
    "coverage-0.2": {"coverage_penalty": 0.2},
    "mbr-32": {"mbr_samples": 32},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("pairs", nargs="+", help="held-out pairs, as a table or two aligned files")
parser.add_argument("--only", nargs="+", choices=SEARCHES, default=SEARCHES)
parser.add_argument("--rounds", type=int, default=3, help="the searches are timed in alternation")
args = parser.parse_args()

model, read = ks.load(args.model), ks.read_table if len(args.pairs) == 1 else ks.read_parallel
sources, references = read(*args.pairs).references()
names = list(dict.fromkeys(["beam", *args.only]))
outputs, seconds = {}, {name: [] for name in names}
for name in names * args.rounds:
    model.translate(sources[:8], verbose=False, **SEARCHES[name])  # Tracing is not timed.
    started = time.perf_counter()
    outputs[name] = model.translate(sources, verbose=False, **SEARCHES[name])
    seconds[name].append(time.perf_counter() - started)

print(f"{len(sources)} sources")
print("| | chrF | Against beam 5 | Length, of the references' | Sentences a second |")
print("|---" * 5 + "|")
for name, texts in outputs.items():
    found = ks.metrics.paired_bootstrap(texts, outputs["beam"], references, metric=ks.metrics.chrf)
    interval = "" if name == "beam" else "{:+.1f} to {:+.1f}".format(*found.interval)
    length = sum(map(len, texts)) / sum(len(answers[0]) for answers in references)
    rate = len(sources) / median(seconds[name])
    print(f"| {name} | {found.first:.1f} | {interval} | {length:.0%} | {rate:.0f} |")
