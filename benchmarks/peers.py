"""Times kseq2seq against OpenNMT-py, OpenNMT-tf and JoeyNMT, in alternation, on Multi30k.

Each peer is installed into an environment of its own, and all take turns at the same work.

- The model is a bidirectional LSTM encoder of 128 units and a decoder of 256, with Luong's general
  attention and input feeding. It uses float32, the full softmax and exact search.
- The data is Multi30k, in the same 6,000 subwords and in batches of 64 pairs. The peers get ids, in
  batches with the least padding. kseq2seq is timed on text, through `fit` and `translate`.
- All start with kseq2seq's malloc settings, and in search all write equally many tokens.
- kseq2seq searches through Keras, as in Python, and through ONNX Runtime, as its commands do.
- A peer's first epoch is a timed warm-up, plus the remaining steps at its steady rate.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import keras
import numpy as np

import kseq2seq as ks
from kseq2seq.export.exporter import write_onnx_cache
from kseq2seq.text.tokenizer import EOS
from kseq2seq.training.precision import gains_from_bfloat16

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "examples"))
import corpora  # noqa: E402

INSTALLS = {
    "opennmt-py": [
        "torch==2.13.0 configargparse pyonmttok ctranslate2 rapidfuzz pyahocorasick "
        "fasttext-wheel six spacy sacrebleu pyyaml tensorboard",
        "--no-deps OpenNMT-py==3.5.1",
    ],
    "opennmt-tf": ["OpenNMT-tf==2.32.0 tensorflow==2.13.1"],
    "joeynmt": ["torch==2.13.0 joeynmt==2.3.0 importlib_metadata setuptools"],
    "phonetisaurus": ["phonetisaurus==0.3.0"],
    "yoyodyne": ["yoyodyne==0.5.27"],
}
PEERS = ("opennmt-py", "opennmt-tf", "joeynmt")
# What kseq2seq sets as it trains a vocabulary. No worker trains one, so all are given this.
MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_ARENA_MAX": "1"}
RATES = {
    "train": "Training, target tokens a second",
    "beam": "Beam 5, sentences a second",
    "greedy": "Greedy, sentences a second",
}


class Worker:
    """A toolkit's process, which waits between tasks."""

    def __init__(self, name, python, job, precision="float32"):
        script = HERE / "workers" / f"with_{name.replace('-', '_')}.py"
        self.log, self.results = job.with_name(f"{name}-{precision}.log"), {}
        started = time.perf_counter()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python, script, job, precision],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | MALLOC,
            )
        self.run("cold")
        self.cold_start = time.perf_counter() - started

    def run(self, task, *arguments):
        """How much was done, and in how many seconds."""
        print(json.dumps([task, *arguments]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline() or sys.exit(f"A worker failed; see {self.log}.")
        self.results.setdefault(task, []).append(json.loads(answer))
        return self.results[task][-1]

    def rates(self, task):
        """For each round."""
        return [amount / seconds for amount, seconds in self.results[task]]

    def first_epoch(self, tokens):
        """The warm-up as it was timed, and the rest of the epoch at the steady rate."""
        [(done, seconds)] = self.results["warm up"]
        return seconds + (tokens - done) / median(self.rates("train"))


def install(name, folder):
    """The Python of a peer's environment."""
    python, done = folder / name / "bin" / "python", folder / name / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
        for packages in INSTALLS[name]:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
        done.touch()
    return python


def prepare(args):
    """The job that every worker reads, and the arithmetic of its tasks."""
    train, valid, _ = corpora.multi30k(args.data)
    tokenizer = ks.SubwordTokenizer.train(train.sources + train.targets, vocabulary_size=6000)

    def by_length(corpus):
        """Batches of 64 with the least padding; in each the longest source is first."""
        sides = (tokenizer.tokenize(side).to_list() for side in (corpus.sources, corpus.targets))
        pairs = sorted(zip(*sides, strict=True), key=lambda pair: [*map(len, pair)], reverse=True)
        return [list(zip(*pairs[i : i + 64], strict=True)) for i in range(0, len(pairs), 64)]

    def forced(sources, targets):
        return sources, round(np.mean([*map(len, targets)])) + 1

    batches, held_out = by_length(train), by_length(valid)
    random.Random(0).shuffle(batches)
    model = ks.Seq2Seq(ks.Encoder(128), ks.Decoder(256, attention="general"), tokenizer)
    ids = tokenizer.tokenize(valid.sources).to_list()
    job = {
        "onnx": str(args.out / "onnx"),
        "tokenizer": keras.saving.serialize_keras_object(tokenizer),
        "vocabulary_size": tokenizer.vocabulary_size,
        "encoder_units": model.encoder.units,
        "dropout": 0.3,
        "steps": args.steps,
        "epoch_steps": len(model.dataset(train)),
        "texts": [train.sources, train.targets],
        "text_of": dict(zip(map(str, ids), valid.sources, strict=True)),
        "train": batches,
        "valid": [sources for sources, _ in held_out],
        "valid_targets": [targets for _, targets in held_out],
        "decode": [forced(*batch) for batch in held_out[1::4]],
        "singles": [forced(sources[:1], targets[:1]) for sources, targets in held_out[1:]],
    }
    # Each weight is one multiplication and one addition for each token; training does three passes.
    reading = 2 * model.encoder.count_params()
    writing = 2 * model.count_params() - reading
    read, written = (sum(len(row) + 1 for batch in batches for row in batch[i]) for i in (0, 1))
    sentences = [(len(row) + 1, length) for sources, length in job["decode"] for row in sources]
    flops = {
        "train": 3 * (reading * read / written + writing),
        "beam": np.mean([reading * source + 5 * writing * length for source, length in sentences]),
    }
    model.compile(jit_compile=False)
    model.fit(train, steps_per_epoch=30, verbose=0)  # It notes which tokens the targets hold.
    bias = model.core.output_layer.bias
    bias.assign(bias - 1000.0 * (np.arange(bias.shape[0]) == EOS))
    convert(model, Path(job["onnx"]))
    return job, written, flops


def convert(model, folder):
    """Writes the graphs that the commands keep in a training folder."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write_onnx_cache(model.translator, folder, fast=True)


def multiply_rate():
    """Float32 operations a second, at the best of ten large products."""
    matrix, seconds = np.ones([2048, 2048], np.float32), []
    for _ in range(10):
        started = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(seconds)


def print_row(label, workers, measure, more_is_better, digits=0):
    """Medians with their ranges, and our ratio to the best peer."""
    samples = [measure(worker) for worker in workers]
    cells = [
        f"{median(x):,.{digits}f}" + f" ({min(x):,.{digits}f}–{max(x):,.{digits}f})" * (len(x) > 1)
        for x in samples
    ]
    ours, *peers = map(median, samples)
    ratio = ours / max(peers) if more_is_better else min(peers) / ours
    print("|", " | ".join([label, *cells, "" if more_is_better is None else f"{ratio:.2f}×"]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="Multi30k's tokenised files; else downloaded")
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=30, help="training steps in a round")
    parser.add_argument("--search-only", action="store_true", help="skip the training")
    args = parser.parse_args()
    rates = {task: x for task, x in RATES.items() if task != "train" or not args.search_only}

    args.out.mkdir(parents=True, exist_ok=True)
    pythons = {"kseq2seq": sys.executable} | {name: install(name, args.out) for name in PEERS}
    job, epoch_tokens, flops = prepare(args)
    job_file = args.out / "job.json"
    job_file.write_text(json.dumps(job))
    workers = [Worker(name, python, job_file) for name, python in pythons.items()]
    for worker in workers:
        for task in ("warm up", "greedy")[args.search_only :]:
            worker.run(task)
        del worker.results["greedy"]
    ours = {"float32": workers[0]} if "train" in rates else {}
    if ours and gains_from_bfloat16():
        ours["bfloat16"] = Worker("kseq2seq", sys.executable, job_file, "mixed_bfloat16")
        ours["bfloat16"].run("warm up")
    searchers = {"Keras": workers[0]}
    for kind in ("exact", "fast"):
        searchers[f"ONNX, {kind}"] = Worker("kseq2seq-onnx", sys.executable, job_file, kind)
    limits = []
    for _ in range(args.rounds):
        for task in (*rates, "one"):
            for worker in workers:
                worker.run(task)
            for worker in [*searchers.values()][1:] if task != "train" else ():
                worker.run(task)
        if "bfloat16" in ours:
            ours["bfloat16"].run("train")
        limits.append(multiply_rate())

    print("| |", " | ".join(pythons), "| Against the best peer |\n" + "|---" * 6 + "|")
    print_row("Weights", workers, lambda w: w.run("parameters")[:1], None)
    for precision, worker in ours.items():
        rivals = [worker, *workers[1:]]
        print_row(f"{RATES['train']}, {precision}", rivals, lambda w: w.rates("train"), True)
        label = f"First epoch, {precision}, s"
        print_row(label, rivals, lambda w: [w.first_epoch(epoch_tokens)], False)
    for kind, worker in searchers.items():
        rivals = [worker, *workers[1:]]
        for task in ("beam", "greedy"):
            print_row(f"{RATES[task]}, {kind}", rivals, lambda w, task=task: w.rates(task), True)
        warm, cold = (f"One sentence, {when}, {kind}" for when in ("warm, ms", "cold, s"))
        print_row(warm, rivals, lambda w: [1e3 / x for x in w.rates("one")], False)
        print_row(cold, rivals, lambda w: [w.cold_start], False, 1)
    print_row("Peak memory, GB", workers, lambda w: w.run("memory")[:1], False, 2)
    print(f"ONNX Runtime's search took {searchers['ONNX, exact'].run('memory')[0]:.2f} GB.")
    print(f"\nThe machine multiplies matrices at {median(limits) / 1e9:.0f} GFLOPS in float32.")
    for task, cost in ((task, cost) for task, cost in flops.items() if task in rates):
        share = cost * median(workers[0].rates(task)) / median(limits)
        print(f"{RATES[task].split(',')[0]}: {cost / 1e6:.1f} MFLOP each, {share:.0%} of that.")
    for worker in (*workers, *ours.values(), *searchers.values()):
        worker.process.kill()


if __name__ == "__main__":
    main()
