"""What the guards of a release share with the program that made them."""

import re

import keras
import tensorflow as tf
from toys import FEW, ROOT, compiled

import kseq2seq as ks

FORMAT_1 = ROOT / "tests" / "format_1"
FORMAT_2 = ROOT / "tests" / "format_2"
FORMAT_3 = ROOT / "tests" / "format_3"
FORMAT_4 = ROOT / "tests" / "format_4"
TRAIN_FLAGS = ["--units=8", "--embedding-dim=8", "--epochs=3", "--every-minutes=0"]


def script(folder, *callbacks):
    """A user's training script, with dropout in and outside the decoder's loop."""
    model = compiled(dropout=0.3, encoder={}, decoder={"attention": "general", "num_layers": 2})
    stop = keras.callbacks.EarlyStopping(patience=5)
    callbacks = [
        ks.MetricCallback(FEW, "chrf"),
        stop,
        ks.Checkpoint(folder, every_minutes=0),
        *callbacks,
    ]
    options = {"batch_size": 6, "epochs": 3, "callbacks": callbacks, "verbose": 0}
    return model.fit(FEW, validation_data=FEW, **options).history


def subword_script(folder, *callbacks, train=ks.SubwordTokenizer.train):
    """A user's script that learns its vocabulary, its placeholders and its split at each start."""
    corpus = ks.read_table(FORMAT_2 / "sentences.tsv")
    texts = corpus.sources + corpus.targets
    tokenizer = train(texts, placeholders=True)
    model = compiled(
        tokenizer=tokenizer, placeholders=ks.Placeholders.for_names(corpus), made_up=0.5
    )
    callbacks = [ks.Checkpoint(folder, every_minutes=0), *callbacks]
    options = {"batch_size": 16, "epochs": 2, "callbacks": callbacks, "verbose": 0}
    return model.fit(corpus, validation_split=0.1, **options).history


def flags(help_text):
    """Each flag that a command's help lists, with its choices if it has any."""
    found = re.findall(r"(?m)(?:^  |, )(--[\w-]+)(?: \{(.*?)\})?", help_text)
    return {flag: choices.split(",") if choices else [] for flag, choices in found}


def signatures(folder):
    """The type and rank of each input and output of a SavedModel."""

    def described(tensors):
        return {name: [x.dtype.name, x.shape.rank] for name, x in tensors.items()}

    return {
        name: [described(f.structured_input_signature[1]), described(f.structured_outputs)]
        for name, f in tf.saved_model.load(folder).signatures.items()
    }
