"""Which parts of the default model matter: half-width models on Multi30k, one change in each.

Only the validation pairs are scored. If it is interrupted, run it again to resume.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import keras

import kseq2seq as ks

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import corpora

WIDTH, EPOCHS, DROPOUT = 128, 6, 0.1


@keras.saving.register_keras_serializable(package="parts")
class WithoutLexicalShortcut(ks.Decoder):
    """A decoder that is never told of the source's embeddings."""

    def build(self, inputs_shape, memory_shape, encoder_state_shape, source_vectors_shape):
        super().build(inputs_shape, memory_shape, encoder_state_shape)


CHANGES = {
    "none": {},
    "bfloat16": {"precision": "mixed_bfloat16"},
    "luong": {"attention": "general"},
    "tanh-readout": {"readout": "tanh"},
    "no-lexical-shortcut": {"decoder": WithoutLexicalShortcut},
    "one-head": {"attention": ks.MultiHeadAttention(1)},
    "input-feeding": {"input_feeding": True},
    "two-encoder-layers": {"encoder_layers": 2},
    "half-the-vocabulary": {"size": 3000},
    "weight-averaging": {"use_ema": True},
}


def trained(
    folder,
    size=6000,
    precision="float32",
    use_ema=False,
    encoder_layers=1,
    decoder=ks.Decoder,
    **rest,
):
    keras.utils.set_random_seed(0)
    model = ks.Seq2Seq(
        ks.Encoder(WIDTH, num_layers=encoder_layers, dropout=DROPOUT),
        decoder(WIDTH, dropout=DROPOUT, **rest),
        ks.SubwordTokenizer.train(train.sources + train.targets, vocabulary_size=size),
        embedding_dim=WIDTH,
    )
    model.compile(ks.CosineAdamW(use_ema=use_ema), precision=precision)
    model.fit(train, epochs=EPOCHS, callbacks=[ks.Checkpoint(folder)], verbose=2)
    return model


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="Multi30k's tokenised files; else downloaded")
parser.add_argument("--out", type=Path, default=Path("runs/parts"))
parser.add_argument("--only", nargs="+", choices=CHANGES, default=CHANGES)
args = parser.parse_args()

train, valid, _ = corpora.multi30k(args.data)
bleu, outputs = partial(ks.metrics.bleu, tokenize="none"), {}
rows = ["| Change | Validation BLEU | Against none, 95% interval |", "|---|---|---|"]
for name in dict.fromkeys(["none", *args.only]):
    outputs[name] = trained(args.out / name, **CHANGES[name]).translate(valid.sources)
    found = ks.metrics.paired_bootstrap(outputs[name], outputs["none"], valid.targets, metric=bleu)
    interval = "" if name == "none" else "{:+.1f} to {:+.1f}".format(*found.interval)
    rows.append(f"| {name} | {found.first:.1f} | {interval} |")
    print(*rows, sep="\n", flush=True)
