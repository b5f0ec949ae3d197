"""Rebuilds the package's model of pronunciation, from WikiPron's dictionaries.

    python examples/pretrain_pronunciation.py --out kseq2seq/tool/runs/pronunciation.npz

One network learns all the languages, forwards and backwards. It is told which by two vectors that
are added to that of each letter: one for the language, and one for the direction. A user's model
needs no such input, since `train` adds the two vectors into its letters once and for all.

The list of dictionaries leaves out English and every language that the manual gives a score for.
It takes about 45 minutes on one core with bfloat16.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
import unicodedata
from collections import Counter
from pathlib import Path
from subprocess import run

import keras
import numpy as np
import tensorflow as tf

import kseq2seq as ks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.data.batching import teacher_forced
from kseq2seq.data.tokenizers import EOS
from kseq2seq.layers.network import TokenEmbedding
from kseq2seq.pairs.ids import pad_with_eos

WIKIPRON = "https://github.com/CUNY-CL/wikipron"
COMMIT = "185dfcf514fe37fe4cfddddeacff1eda3afdca55"
DICTIONARIES = Path(__file__).with_name("pronunciation_dictionaries.txt")
WORDS_OF_A_DICTIONARY = 2_500

LEAST_COUNT = 20  # A word with a rarer letter or phone is left out.
LENGTHS = (6, 8, 11, 18)  # The shapes of the batches, with eos.
BATCH_SIZE = 128
UNNAMED, BACKWARD = 0.2, 0.3  # The shares of the words that hide their language, and are reversed.


def fetched():
    """A sample of each listed dictionary, as rows of a word, its phones and the dictionary."""
    with tempfile.TemporaryDirectory() as clone:
        run(["git", "clone", "--filter=blob:none", "--no-checkout", WIKIPRON, clone], check=True)
        run(["git", "-C", clone, "checkout", COMMIT, "--", "data/scrape/tsv"], check=True)
        for name in DICTIONARIES.read_text().split():
            lines = Path(clone, f"data/scrape/tsv/{name}.tsv").read_text("utf-8").splitlines()
            for line in random.Random(0).sample(lines, min(len(lines), WORDS_OF_A_DICTIONARY)):
                yield [*line.split("\t"), name]


class WithLanguage(TokenEmbedding):
    """An id holds three numbers: letter + letters · (direction + 2 · language)."""

    def __init__(self, letters, width, languages):
        super().__init__(letters, width, dtype="float32")
        self.built = False
        self._tracker.unlock()
        self.languages = self.add_weight(shape=(languages, width), initializer="zeros")
        self.directions = self.add_weight(shape=(2, width), initializer="zeros")
        self.built = True

    def call(self, ids):
        letters, rest = ids % self.embeddings.shape[0], ids // self.embeddings.shape[0]
        languages, directions = map(tf.convert_to_tensor, (self.languages, self.directions))
        added = tf.gather(languages, rest // 2) + tf.gather(directions, rest % 2)
        added *= tf.cast(letters > EOS, added.dtype)[..., None]
        return super().call(letters) + tf.cast(added, self.compute_dtype) * self.scale


def common(rows):
    counts = Counter(token for row in rows for token in row)
    return [token for token, count in counts.most_common() if count >= LEAST_COUNT]


def batches(words, sizes, letter_count):
    """Endless batches. A word of a small dictionary is drawn more often than one of a large."""
    draw = np.random.default_rng(0)
    buckets = np.searchsorted(LENGTHS, [max(len(s), len(t)) + 1 for s, t, _ in words])
    weights = np.array([sizes[language] ** -0.4 for _, _, language in words])
    members = [np.flatnonzero(buckets == index) for index in range(len(LENGTHS))]
    ends = [np.cumsum(weights[rows]) for rows in members]
    shares = np.array([each[-1] for each in ends])
    while True:
        index = draw.choice(len(LENGTHS), p=shares / shares.sum())
        sources, targets = [], []
        for place in np.searchsorted(ends[index], draw.random(BATCH_SIZE) * shares[index]):
            source, target, language = words[members[index][place]]
            language *= draw.random() >= UNNAMED
            is_backward = draw.random() < BACKWARD
            way = -1 if is_backward else 1
            sources.append(source[::way] + letter_count * (is_backward + 2 * language))
            targets.append(target[::way])
        shape = BATCH_SIZE, LENGTHS[index]
        yield teacher_forced(pad_with_eos(sources, shape), pad_with_eos(targets, shape))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", help="a .tsv.gz of such rows, in place of the download")
    parser.add_argument("--out", required=True)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--units", type=int, default=160)
    args = parser.parse_args()
    if args.words:
        with gzip.open(args.words, "rt", encoding="utf-8") as lines:
            rows = [line.rstrip("\n").split("\t") for line in lines]
    else:
        rows = list(fetched())
    listed = set(DICTIONARIES.read_text().split())
    rows = [row for row in rows if row[2] in listed]
    spellings = [unicodedata.normalize("NFD", word.lower()) for word, _, _ in rows]
    sounds = [unicodedata.normalize("NFD", phones).split() for _, phones, _ in rows]
    letters, phones = common(spellings), common(sounds)
    languages = ["", *sorted({name for _, _, name in rows})]  # The first is any language.
    letter_ids, phone_ids = ({x: i for i, x in enumerate(xs, EOS + 1)} for xs in (letters, phones))
    words = [
        (
            np.array([*map(letter_ids.get, s)]),
            np.array([*map(phone_ids.get, t)]),
            languages.index(n),
        )
        for s, t, (_, _, n) in zip(spellings, sounds, rows, strict=True)
        if {*s} <= letter_ids.keys() and {*t} <= phone_ids.keys()
        if 0 < len(s) < LENGTHS[-1] and 0 < len(t) < LENGTHS[-1]
    ]
    print(f"{len(words):,} words, {len(letters):,} letters and {len(phones):,} phones", flush=True)

    keras.utils.set_random_seed(0)
    keep_freed_memory()
    shape = {"units": args.units, "embedding_dim": 128, "encoder_layers": 2}
    model = ks.Seq2Seq(
        ks.Encoder(args.units, num_layers=shape["encoder_layers"], dropout=0.1),
        ks.Decoder(args.units, attention="monotonic", dropout=0.1),
        ks.CharacterTokenizer(letters, normalization="NFD"),
        ks.WordTokenizer(phones, normalization="NFD"),
        embedding_dim=shape["embedding_dim"],
        label_smoothing=0.05,
    )
    plain = list(model.core.weights)
    letter_count = model.source_tokenizer.vocabulary_size
    embedding = WithLanguage(letter_count, shape["embedding_dim"], len(languages))
    model.core._tracker.unlock()  # Keras lets a built layer take no other parts.
    model.core._tracker.untrack(model.core.source_embedding)
    model.core.source_embedding = embedding
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, max(1, args.steps - 300), warmup_target=4e-3, warmup_steps=300
    )
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.03, beta_2=0.98, global_clipnorm=1.0)
    optimizer.exclude_from_weight_decay([w for w in model.weights if len(w.shape) < 2])
    model.compile(optimizer, precision="auto", jit_compile=True)
    model.make_train_function()
    stream, began = batches(words, Counter(name for _, _, name in words), letter_count), time.time()
    for step in range(1, args.steps + 1):
        logs = model.train_function(stream)
        if step % 200 == 0:
            print(
                f"Step {step:,}: loss {float(logs['loss']):.3f}, {time.time() - began:.0f} s",
                flush=True,
            )
            model.reset_metrics()
        if step % 4000 == 0 or step == args.steps:
            weights = [embedding.embeddings, *plain[1:]]
            arrays = {f"weight_{i}": weight for i, weight in enumerate(weights)}
            arrays |= {"languages": embedding.languages, "directions": embedding.directions}
            header = {"shape": shape, "letters": letters, "phones": phones, "languages": languages}
            np.savez_compressed(
                args.out,
                header=json.dumps(header, ensure_ascii=False),
                **{name: x.numpy().astype(np.float16) for name, x in arrays.items()},
            )


if __name__ == "__main__":
    main()
