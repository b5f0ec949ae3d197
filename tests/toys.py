"""Small data and models for the tests."""

import itertools
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import kseq2seq as ks
from kseq2seq.translator.tuning import Listing, Tuning

ROOT = Path(__file__).parent.parent


def numbers(count, seed=0):
    """Spaced digits, to be reversed."""
    draw = random.Random(seed)
    rows = [draw.choices("0123456789", k=draw.randint(1, 6)) for _ in range(count)]
    return ks.Corpus([" ".join(row) for row in rows], [" ".join(row[::-1]) for row in rows])


NUMBERS = numbers(800)
FEW = numbers(24, seed=1)


NOUNS = ["".join(letters) for letters in itertools.product("bdfgklmnps", "aeiou", "nrst", "aio")]


def animals(count, seed=0):
    """Sentences such as "the bana sees the dora." Its target has the words backwards."""
    draw = random.Random(seed)
    rows = [(*draw.sample(NOUNS[::2], 2), draw.choice(["sees", "likes"])) for _ in range(count)]
    return ks.Corpus(
        [f"the {one} {verb} the {other}." for one, other, verb in rows],
        [f"{other[::-1]}x {verb[::-1]} {one[::-1]}x." for one, other, verb in rows],
    )


def verbs(count, seed=0):
    """Invented verbs with tags, such as "bakten<tab>V;PST", and their forms."""
    draw, forms = random.Random(seed), {"V;PST": "{}te", "V;PRS": "{}t", "V;PTCP": "ge{}t"}
    stems = ["".join(draw.choices("abdefgiklmoru", k=draw.randint(4, 6))) for _ in range(count)]
    rows = [(stem, draw.choice([*forms])) for stem in stems]
    return ks.Corpus(
        [f"{stem}en\t{tags}" for stem, tags in rows],
        [forms[tags].format(stem) for stem, tags in rows],
    )


def tsv(corpus):
    return "".join(f"{source}\t{target}\n" for source, target in corpus)


def digits():
    return ks.WordTokenizer(list("0123456789"))


@keras.saving.register_keras_serializable(package="tests")
class Focused(ks.Seq2Seq):
    """A model with a second loss, which is 0 where the attention is on one position."""

    def objective(self, batch, prediction):
        spread = 1 - tf.reduce_sum(prediction.attention**2, axis=-1)
        return super().objective(batch, prediction) | {"spread": spread}


def tiny_model(
    *, kind=ks.Seq2Seq, units=8, dropout=0.0, tokenizer=None, encoder=None, decoder=None, **options
):
    return kind(
        ks.Encoder(**{"units": units, "dropout": dropout} | (encoder or {})),
        ks.Decoder(**{"units": units, "dropout": dropout} | (decoder or {})),
        tokenizer or digits(),
        **{"embedding_dim": 8} | options,
    )


PLAINEST = {
    "encoder": {"cell": "rnn", "bidirectional": False},
    "decoder": {"cell": "rnn", "attention": None},
}
"""What is traced and compiled soonest, as options of `tiny_model` and as flags."""
PLAINEST_FLAGS = [
    "--units=8",
    "--embedding-dim=8",
    "--cell=rnn",
    "--no-bidirectional",
    "--attention=none",
]

PLAINEST_SETTINGS = {
    "units": 8,
    "embedding_dim": 8,
    "cell": "rnn",
    "bidirectional": False,
    "attention": "none",
}


EXPORT_OPTIONS = {"banned": ["e"], "beam_size": 2}
"""What the fixture `subwords_export` was exported with."""


def compiled(optimizer=None, seed=0, eager=False, **options):
    """A seeded model for tests of training: the quickest to trace, and without XLA.

    Up to about four steps, it is quicker still to take them eagerly.
    """
    keras.utils.set_random_seed(seed)
    model = tiny_model(**PLAINEST | options)
    model.compile(optimizer, jit_compile=False, run_eagerly=eager)
    return model


def in_one_thread():
    """A context that halves the time of a tiny model's steps. Trace and run a graph in the same."""
    return tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")


def stop_after(steps):
    """A callback that stops training inside its first epoch."""

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = batch + 1 == steps

    return Stop()


def favour(model, **biases):
    """Makes the named tokens overwhelmingly likely, or unlikely."""
    bias = model.core.output_layer.bias.numpy()
    for token, value in biases.items():
        bias[model.target_tokenizer.vocabulary.index(token)] = value
    model.core.output_layer.bias.assign(bias)
    return model


def changed(model, **parts):
    """Gives the model a translator with these parts, as a training folder does."""
    model.translator = replace(model.translator, **parts)
    return model


def listing(words, **search_defaults):
    return Listing(words, Tuning(search_defaults))


def assert_same_weights(one, other, tolerance=0.0):
    for a, b in zip(one.weights, other.weights, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=tolerance, rtol=0, err_msg=a.path)


def python(*arguments, env=None, check=True, **options):
    """Runs a fresh Python, with none of the settings that speed the tests up."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"} | (env or {})
    environment.pop("XLA_FLAGS", None)
    done = subprocess.run(
        command, env=environment, capture_output=True, encoding="utf-8", **options
    )
    assert done.returncode == 0 or not check, done.stderr
    return done


def built_search(model, texts, **options):
    """The search that `translate` would run, and its first state."""
    batch = model.translator.search_batch(texts, options)
    inputs = model.translator.engine.inputs(*batch.inputs(np.arange(len(texts))))
    return model.translator.graphs.build_search(batch.options, inputs)


def assert_alike(found, expected):
    """Two engines' results of `search` have the same texts, flags, scores and confidences."""
    found, expected = ([*itertools.chain(*each)] for each in (found, expected))
    assert [(x.text, x.flags) for x in found] == [(x.text, x.flags) for x in expected]
    numbers = ([(x.score, x.confidence) for x in each] for each in (found, expected))
    np.testing.assert_allclose(*numbers, atol=2e-3)
