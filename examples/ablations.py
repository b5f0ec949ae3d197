"""Tests the method's classic claims on small spelling-to-sound models, and writes a report.

The report is ablations.md, with its pictures. If it is interrupted, run it again to resume.
"""

import argparse
from functools import cache
from pathlib import Path

import keras
import numpy as np
import pronunciations
import tensorflow as tf
from matplotlib.figure import Figure

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/ablations"), help="for the models")
parser.add_argument("--report", type=Path, help="the report's folder; by default --out")
parser.add_argument("--words", type=int, default=22_000)
parser.add_argument("--epochs", type=int, default=8)
args = parser.parse_args()
report = args.report or args.out
(report / "pictures").mkdir(parents=True, exist_ok=True)

train, _, test = pronunciations.read(args.words).split(valid=0, test=0.1)
words, references = test.references()
letters, phones = ks.CharacterTokenizer.train(train.sources), ks.WordTokenizer.train(train.targets)
CELLS = ("lstm", "gru", "rnn")
LOCAL = {"local-m": "monotonic", "local-p": "predictive"}
SAMPLING = {
    "always": lambda: ks.ScheduledSampling(1.0),
    "late": lambda: ks.ScheduledSampling("linear", start_epoch=args.epochs // 2),
}


def untrained(attention, cell, reverse=False):
    keras.utils.set_random_seed(0)
    if attention in LOCAL:
        attention = ks.LocalAttention(alignment=LOCAL[attention], window=3)
    encoder = ks.Encoder(64, cell=cell, bidirectional=False, dropout=0.05)
    decoder = ks.Decoder(64, cell=cell, attention=attention, dropout=0.05)
    return ks.Seq2Seq(encoder, decoder, letters, phones, embedding_dim=64, reverse_source=reverse)


@cache
def trained(attention, cell, reverse, sampling):
    model = untrained(attention, cell, reverse)
    callbacks = [ks.Checkpoint(args.out / f"{attention}-{cell}-{reverse}-{sampling}".lower())]
    callbacks += [SAMPLING[sampling]()] if sampling else []
    model.compile(ks.CosineAdamW(0.01))
    model.fit(train, batch_size=128, epochs=args.epochs, callbacks=callbacks, verbose=2)
    return model


def outputs(attention="general", cell="lstm", reverse=False, sampling=None, **options):
    return trained(attention, cell, reverse, sampling).translate(words, **options)


def table(systems):
    """Each system's error, and how far it is from the first one's."""
    rows = ["| | Phone error rate | Against the first row, 95% interval | Phones a word |"]
    rows.append("|---|---|---|---|")
    first = next(iter(systems.values()))
    for name, own in systems.items():
        found = ks.metrics.paired_bootstrap(
            own, first, references, metric=ks.metrics.token_error_rate
        )
        interval = "" if own is first else "{:+.1f} to {:+.1f}".format(*found.interval)
        length = np.mean([len(output.split()) for output in own])
        # The metric stops at 100, so beyond it neither the rate nor the interval is known.
        rate, interval = (
            ("100 or more", "") if found.first >= 100 else (f"{found.first:.1f}", interval)
        )
        rows.append(f"| {name} | {rate} | {interval} | {length:.2f} |")
    return "\n".join(rows)


def picture(name, figure):
    figure.savefig(report / "pictures" / f"{name}.png", dpi=100)
    return f"![{name.replace('_', ' ')}](pictures/{name}.png)"


def by_length(systems):
    options = {"metric": ks.metrics.token_error_rate, "length": len}
    bins = {
        name: ks.metrics.by_length(words, x, references, **options) for name, x in systems.items()
    }
    return picture("error_by_length", ks.plots.by_length(bins, metric="phone error rate"))


def gradient_norms(model, length=10):
    """How much the loss moves with each letter's vector, as a mean over words of one length."""
    chosen = test.select(i for i, word in enumerate(test.sources) if len(word) == length)
    (source_ids, decoder_ids), labels = next(iter(model.dataset(chosen, shuffle=False)))
    vectors, mask = model.source_embedding(source_ids), source_ids != 0
    with tf.GradientTape() as tape:
        tape.watch(vectors)
        memory, state = model.encoder(vectors, mask=mask)
        output = model.decoder(model.target_embedding(decoder_ids), memory, mask, state)
        logits = output.vectors @ tf.transpose(model.target_embedding.embeddings)
        loss = ks.masked_loss(labels, logits + model.layers[-1].bias)
    return tf.reduce_mean(tf.norm(tape.gradient(loss, vectors), axis=-1), 0)[:length]


def gradients():
    figure = Figure((8, 3.4), layout="constrained")
    for axes, attention in zip(figure.subplots(1, 2, sharey=True), (None, "general"), strict=True):
        for index, cell in enumerate(CELLS):
            before, after = untrained(attention, cell), trained(attention, cell, False, None)
            axes.plot(range(1, 11), gradient_norms(after), color=f"C{index}", label=cell)
            axes.plot(range(1, 11), gradient_norms(before), "--", color=f"C{index}")
        title = f"{'with' if attention else 'without'} attention (dashed: untrained)"
        axes.set(title=title, xlabel="source position", ylabel="gradient norm", yscale="log")
        axes.legend()
    return picture("gradient_by_position", figure)


def alignment(attention, word):
    [[best]] = trained(attention, "lstm", False, None).search([word], return_attention=True)
    return picture("alignment_local", ks.plots.attention(best))


bottleneck = {"Attention": outputs(), "Fixed context vector": outputs(None)}
cells = {
    f"{cell.upper()}, {'attention' if attention else 'no attention'}": outputs(attention, cell)
    for attention in ("general", None)
    for cell in CELLS
}
searches = {"Greedy": outputs(beam_size=1)} | {
    f"Beam {size}, α = {alpha}": outputs(beam_size=size, length_penalty=alpha)
    for size in (2, 5, 10, 20)
    for alpha in (1, 0)
}
sections = {
    "Attention against the fixed context vector": [table(bottleneck), by_length(bottleneck)],
    "A reversed source, without attention": [
        table({"Forward": outputs(None), "Reversed": outputs(None, reverse=True)})
    ],
    "Cells": [table(cells), gradients()],
    "Scores": [table({kind: outputs(kind) for kind in ("general", "dot", "concat", "bahdanau")})],
    "Local attention, with D = 3": [
        table({"Global": outputs()} | {kind: outputs(kind) for kind in LOCAL}),
        alignment("local-p", "pronunciation"),
    ],
    "What the decoder is fed in training": [
        table(
            {
                "Teacher forcing": outputs(),
                "Its own predictions": outputs(sampling="always"),
                "Scheduled sampling in the second half": outputs(sampling="late"),
            }
        )
    ],
    "Search": [table(searches)],
}
introduction = f"""# The classic claims, measured

`python examples/ablations.py` writes this page. The task is English spelling to phones, from the
CMU Pronouncing Dictionary (Carnegie Mellon University): {len(train):,} pairs for training and
{len(words):,} held-out words, whose references have \
{np.mean([len(target.split()) for target in test.targets]):.2f} phones on average. Unless a row says
otherwise, a model is a forward LSTM of 64 with Luong's general attention, trained for {args.epochs}
epochs and decoded at beam 5. Lower is better. The intervals are a paired bootstrap over the words;
each model is trained once, so they leave out the spread between seeds."""
parts = [introduction, *(f"## {title}\n\n" + "\n\n".join(x) for title, x in sections.items())]
(report / "ablations.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
print(f"Wrote {report / 'ablations.md'}")
