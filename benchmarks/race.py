"""Minutes to a validation BLEU on Multi30k, for kseq2seq, OpenNMT-py and JoeyNMT.

Each result is kept in a file, so the benchmark can be run in parts.

Each of kseq2seq's points is a whole run of `train`. A peer trains the model of peers.py for eight
epochs, at the rate that gives the best first epoch, and only its steps are timed. Its early points
come from the middle of that run, so a run that was planned to end there would score more.
"""

import argparse
import json
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import median

import keras
from matplotlib.figure import Figure
from peers import Worker, convert, corpora, install, prepare

import kseq2seq as ks
from kseq2seq.engines.portable_folder import read_translator

PEERS = {"opennmt-py": "OpenNMT-py", "joeynmt": "JoeyNMT"}
RATES = (0.001, 0.002, 0.004)
PARTS = (*PEERS, "kseq2seq", "equal-shape", "search", "plot")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="Multi30k's tokenised files; else downloaded")
parser.add_argument("--out", type=Path, default=Path("runs/peers"))
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--peer-epochs", type=int, default=8)
parser.add_argument("--epochs", type=int, nargs="+", default=[3, 4, 13], help="of kseq2seq's runs")
parser.add_argument("--precision", default="auto", help="of kseq2seq's runs")
parser.set_defaults(steps=0)
args = parser.parse_args()

args.out.mkdir(parents=True, exist_ok=True)
train, valid, _ = corpora.multi30k(args.data)
job_file = args.out / "race-job.json"
if not job_file.exists():
    job_file.write_text(json.dumps(prepare(args)[0] | {"dropout": 0.2}))
job = json.loads(job_file.read_text())
tokenizer = keras.saving.deserialize_keras_object(job["tokenizer"])


def texts_of(rows):
    return [text.decode() for text in tokenizer.detokenize(rows).numpy()]


def bleu(outputs, references=valid.targets):
    return ks.metrics.bleu(outputs, references, tokenize="none").score


def bleu_of_ids(rows):
    return bleu(texts_of(rows), texts_of([row for rows in job["valid_targets"] for row in rows]))


def record(name, minutes, score):
    print(f"{name}: BLEU {score:.2f} after {minutes:.1f} minutes", flush=True)
    with open(args.out / "race.jsonl", "a") as file:
        print(json.dumps([name, minutes, score]), file=file)


def race_peer(name):
    """Runs the first epoch at each peak rate, and goes on with the best. Only that one is timed."""
    python, steps = install(name, args.out), len(job["train"])
    workers = {rate: Worker(name, python, job_file) for rate in RATES}

    def run_epoch(rate, epoch):
        first, total = epoch * steps, args.peer_epochs * steps
        _, seconds = workers[rate].run("learn", rate, first, first + steps, total)
        return bleu_of_ids(workers[rate].run("translate")[0]), seconds

    trials = {rate: run_epoch(rate, 0) for rate in RATES}
    print(f"{name}: BLEU and seconds of the first epoch at each rate: {trials}", flush=True)
    rate, minutes = max(trials, key=trials.get), 0
    for epoch in range(args.peer_epochs):
        score, seconds = run_epoch(rate, epoch) if epoch else trials[rate]
        minutes += seconds / 60
        record(PEERS[name], minutes, score)
    workers[rate].run("save", str(args.out / f"{name}.pt"))
    for worker in workers.values():
        worker.process.kill()


def race_ourselves():
    """Whole runs of `train`: the vocabulary, compiling and validation are all timed."""
    for epochs in args.epochs:
        shutil.rmtree(folder := args.out / "run", ignore_errors=True)
        started = time.perf_counter()
        model = ks.train(
            train, folder, valid=valid, epochs=epochs, precision=args.precision, tokenize="none"
        )
        minutes = (time.perf_counter() - started) / 60
        record("kseq2seq", minutes, bleu(model.translate(valid.sources)))


def train_equal_shape():
    """The peers' model, for the comparison of searches."""
    decoder = ks.Decoder(256, attention="general", dropout=0.1)
    model = ks.Seq2Seq(ks.Encoder(job["encoder_units"], dropout=0.1), decoder, tokenizer)
    model.compile(precision="auto", sampled_softmax=1000)
    model.fit(train, epochs=4)
    model.save(args.out / "equal-shape.keras")


def compare_searches():
    """Beam 5 over the validation sources with the trained models, in alternation."""
    model = ks.load(args.out / "equal-shape.keras")
    convert(model, args.out / "equal-shape")
    onnx = read_translator(args.out / "equal-shape")
    ours = {"Keras": (model, False), "ONNX": (onnx, False), "ONNX, fast": (onnx, True)}
    trained = [name for name in PEERS if (args.out / f"{name}.pt").exists()]
    workers = {name: Worker(name, install(name, args.out), job_file) for name in trained}
    rounds = {}
    for name, worker in workers.items():
        worker.run("load", str(args.out / f"{name}.pt"))
    for _ in range(4):  # The first round warms up.
        for name, worker in workers.items():
            ids, seconds = worker.run("translate")
            rounds.setdefault(PEERS[name], []).append((seconds, bleu_of_ids(ids)))
        for name, (translator, fast) in ours.items():
            started = time.perf_counter()
            outputs = translator.translate(valid.sources, fast=fast, verbose=False)
            rounds.setdefault(name, []).append((time.perf_counter() - started, bleu(outputs)))
    for name, results in rounds.items():
        rate = len(valid) / median(seconds for seconds, _ in results[1:])
        print(f"| {name} | {rate:.0f} sentences a second | BLEU {results[0][1]:.2f} |")
    for worker in workers.values():
        worker.process.kill()


def plot():
    rows = [*map(json.loads, (args.out / "race.jsonl").read_text().splitlines())]
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in ("kseq2seq", *PEERS.values()):
        points = sorted(row[1:] for row in rows if row[0] == name)
        axes.plot(*zip(*points, strict=True), "o-", label=name)
    axes.axhline(38, color="0.5", linestyle=":")
    axes.set(xlabel="minutes", ylabel="validation BLEU, beam 5", xlim=0, ylim=(20, 43))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(args.out / "race.png", dpi=110)


parts = {name: partial(race_peer, name) for name in PEERS}
parts |= {"kseq2seq": race_ourselves, "equal-shape": train_equal_shape}
parts |= {"search": compare_searches, "plot": plot}
for part in args.only:
    parts[part]()
