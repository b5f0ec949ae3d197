"""The settings of `train`, and how a preset and a corpus fill in those that are left open."""

import math
import os
import unicodedata
from dataclasses import dataclass, field, fields, replace
from typing import Any

from kseq2seq import metrics
from kseq2seq.common import checks
from kseq2seq.data.batching import MAX_LENGTH
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.kinds import are_spaced_phonemes, is_unspaced, shares_stems
from kseq2seq.data.names import Names
from kseq2seq.data.tokenizers import TOKENIZERS, smallest_subword_vocabulary
from kseq2seq.inference.baselines import leading_metric
from kseq2seq.layers.attention import ATTENTIONS
from kseq2seq.layers.cells import CELLS
from kseq2seq.training.precision import PRECISIONS

_RANGES = {"sampled_softmax": (0,), "seed": (0, 2**31 - 1), "max_training_length": (1, MAX_LENGTH)}
_UNBOUNDED = ("learning_rate", "embedding_rate", "minutes")

USUAL_EPOCHS = 12

SMALL_CORPUS = 10_000
"""With fewer pairs, the data sets the limit: a model wider than the preset's learns no more."""


def _setting(kind: Any, meaning: str, shapes_model: bool = False) -> Any:
    """`kind` is a type, or a collection of choices."""
    return field(default=None, metadata={"type": kind, "help": meaning, "model": shapes_model})


def _model_setting(kind: Any, meaning: str) -> Any:
    return _setting(kind, meaning, shapes_model=True)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `train`, which are also its flags. None leaves the choice to the preset."""

    epochs: Any = _setting(int, "passes over the data")
    minutes: Any = _setting(float, "a budget for the whole run, which sets its size and length")
    steps_per_epoch: Any = _setting(int, "end an epoch, and so validate, after this many batches")
    batch_size: Any = _setting(int, "pairs in a batch")
    learning_rate: Any = _setting(float, "the peak learning rate")
    embedding_rate: Any = _setting(float, "the token vectors' learning rate, as a multiple of that")
    weight_decay: Any = _setting(float, "AdamW's weight decay")
    metric: Any = _setting([*metrics.METRICS, "loss"], "what picks the best model")
    tokenize: Any = _setting(metrics.TOKENIZERS, "how BLEU splits text")
    patience: Any = _setting(int, "stop after this many epochs without a new best")
    max_training_length: Any = _setting(int, "leave out pairs with more tokens on a side")
    precision: Any = _setting(PRECISIONS, "of training; auto takes bfloat16 where it is faster")
    sampled_softmax: Any = _setting(int, "rows of the output layer in a training step; 0 is all")
    seed: Any = _setting(int, "sets the split, the first weights, dropout and the batches' order")

    units: Any = _model_setting(int, "the width of the recurrent layers")
    cell: Any = _model_setting(CELLS, "the recurrent cell")
    encoder_layers: Any = _model_setting(int, "layers in the encoder")
    decoder_layers: Any = _model_setting(int, "layers in the decoder")
    bidirectional: Any = _model_setting(bool, "read the source in both directions")
    reverse_source: Any = _model_setting(bool, "read the source backwards")
    attention: Any = _model_setting([*ATTENTIONS, "none"], "the kind of attention")
    copy: Any = _model_setting(bool, "let the model copy source tokens")
    tags: Any = _model_setting(bool, "read what follows a source's tab as tags; on with --features")
    placeholders: Any = _model_setting(bool, "pass unseen names, numbers or letters through")
    made_up: Any = _model_setting(float, "the share of made-up pairs in training")
    embedding_dim: Any = _model_setting(int, "the width of the token vectors")
    vectors: Any = _model_setting(
        str, "start the token vectors from a Hugging Face model, its folder, or a text file"
    )
    dropout: Any = _model_setting(float, "the dropout rate")
    subword_dropout: Any = _model_setting(
        float, "how often training cuts a source's subword in two"
    )
    label_smoothing: Any = _model_setting(float, "the share of each label that is spread out")
    source_tokenizer: Any = _model_setting(TOKENIZERS, "how sources are split")
    target_tokenizer: Any = _model_setting(TOKENIZERS, "how targets are split")
    vocabulary_size: Any = _model_setting(int, "the most tokens in a vocabulary")
    lowercase: Any = _model_setting(bool, "lower-case both sides")
    normalization: Any = _model_setting(["NFC", "NFD"], "NFD splits Hangul into letters")

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, kind, value = setting.name, setting.metadata["type"], getattr(self, setting.name)
            if value is None:
                continue
            if kind is int:
                checks.integer(name, value, *_RANGES.get(name, ()))
            elif kind is float:
                (checks.positive if name in _UNBOUNDED else checks.fraction)(name, value)
            elif kind is str:
                is_path = isinstance(value, os.PathLike)
                text = str(value) if is_path else checks.instance(name, value, str, "'vectors.txt'")
                object.__setattr__(self, name, text)
            else:
                checks.choice(name, value, (True, False) if kind is bool else kind)

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Settings":
        """From a caller's keywords."""
        known = [setting.name for setting in fields(cls)]
        for name in keywords.keys() - set(known):
            raise ValueError(f"`{name}` is not a setting of `train`; those are {', '.join(known)}.")
        return cls(**keywords)

    def of_model(self) -> dict[str, Any]:
        """The settings that a saved model has fixed."""
        return {s.name: getattr(self, s.name) for s in fields(self) if s.metadata["model"]}

    def fill(self, **defaults: Any) -> "Settings":
        """With these values wherever none is set."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


def _shape(units: int, embedding_dim: int, encoder_layers: int, dropout: float) -> dict[str, Any]:
    return {
        "units": units,
        "embedding_dim": embedding_dim,
        "encoder_layers": encoder_layers,
        "dropout": dropout,
    }


def _width(size: int) -> int:
    """The usual width of the layers and the token vectors, for this many pairs."""
    return 128 if size < 2_000 else 256


def _shares_subwords(given: Settings) -> bool:
    return {given.source_tokenizer, given.target_tokenizer} <= {None, "subword"}


def _translation(corpus: Corpus, size: int, given: Settings) -> dict[str, Any]:
    teaches = _shares_subwords(given) and given.made_up != 0 and given.placeholders is not False
    if teaches and not (given.placeholders or given.made_up):
        teaches = not Names(corpus).are_rewritten()
    if size >= SMALL_CORPUS:
        by_size = _for_many_pairs(size, given)
    elif given.vectors and _shares_subwords(given):
        by_size = _for_few_pairs_with_vectors(corpus, size, given)
    else:  # Here the data sets the limit, and width and passes still pay.
        by_size = _shape(_width(size), _width(size), 1, dropout=0.3)
        by_size["epochs"] = _epochs(size, 8 if given.vectors else 18, at=29_000)
    return by_size | {
        "embedding_rate": _embedding_rate(size, given),
        "metric": "bleu" if leading_metric(corpus) == "bleu" else "chrf",
        "placeholders": teaches,
        "made_up": 0.1 * teaches,
    }


def _for_many_pairs(size: int, given: Settings) -> dict[str, Any]:
    """Narrow layers learn most in a given time, and vectors spare a third of the passes."""
    dropout = round(max(0.1, 0.15 * (29_000 / size) ** 0.4), 2)
    shape = _shape(128, 192, 2, dropout) if size < 100_000 else _shape(256, 256, 2, dropout)
    return shape | {
        "epochs": _epochs(size, 9 if given.vectors else 13, at=29_000, power=0.8),
        "learning_rate": 4e-3 if size < 100_000 else 3e-3,
    }


def _for_few_pairs_with_vectors(corpus: Corpus, size: int, given: Settings) -> dict[str, Any]:
    """A rare word is worth a token of its own, since that token brings its meaning with it.

    Subword dropout then trains the smaller pieces, which unseen words are spelled in.
    """
    shape = _shape(128, 128, 1, dropout=0.3) if size < 2_000 else _shape(192, 256, 1, dropout=0.25)
    subwords = given.vocabulary_size or _subwords(corpus, given.normalization, plenty=3.5)
    return shape | {
        "epochs": _epochs(size, 10, at=29_000),
        "learning_rate": 4e-3,
        "vocabulary_size": subwords,
        "subword_dropout": 0.15,
    }


def _translation_best(corpus: Corpus, size: int, given: Settings) -> dict[str, Any]:
    """More weights and more passes, which more dropout keeps in check."""
    larger = _shape(_width(size), _width(size), 2, dropout=0.35) | {"learning_rate": 3e-3}
    if given.vectors and _shares_subwords(given):
        larger |= {"epochs": _epochs(size, 22, at=29_000), "subword_dropout": 0.1}
    else:
        larger |= {"epochs": _epochs(size, 24, at=29_000), "sampled_softmax": 0}
    return _translation(corpus, size, given) | larger


def _embedding_rate(size: int, given: Settings) -> float:
    """The fewer the pairs, the less they should overwrite what pretrained vectors know."""
    return round(min(1, max(0.2, (size / 150_000) ** 0.5)), 2) if given.vectors else 1.0


def _words(corpus: Corpus, size: int, given: Settings) -> dict[str, Any]:
    kinds = {given.source_tokenizer, given.target_tokenizer}
    has_one_alphabet = kinds <= {None, "character"}
    teaches = has_one_alphabet and given.made_up != 0
    teaches = teaches and bool(given.placeholders or shares_stems(corpus))
    return {
        "epochs": _epochs(size, 100, at=1_000, power=0.7, most=1_000),
        "batch_size": 32 if size < 5_000 else 64,
        "metric": "sequence_error_rate",
        "source_tokenizer": "character",
        "target_tokenizer": "character",
        "normalization": "NFD",
        "tags": 2 * sum("\t" in source for source in corpus.sources) > len(corpus),
        "attention": "monotonic",
        "copy": has_one_alphabet and given.attention != "none",
        "placeholders": teaches,
        "made_up": teaches * max(0.1, min(0.9, 1 - size / 3_000)),
        "units": 96 if size < 5_000 else 128,
        "embedding_dim": 96 if size < 5_000 else 128,
        "dropout": 0.3,
        "learning_rate": 5e-3,
    }


def _g2p(corpus: Corpus, size: int, given: Settings) -> dict[str, Any]:
    """A small dictionary needs monotonic attention and strong regularisation."""
    if size < 3_000:
        by_size = _shape(96, 96, 1, dropout=0.45) | {"batch_size": 32, "weight_decay": 0.3}
        by_size |= {"attention": "monotonic", "learning_rate": 6e-3}
        by_size["epochs"] = _epochs(size, 80, at=800, most=400)
    elif size < 30_000:
        by_size = _shape(128, 96, 2, dropout=0.25) | {"weight_decay": 0.2}
        by_size |= {"attention": "monotonic", "learning_rate": 6e-3}
        by_size["epochs"] = _epochs(size, 22, at=8_000)
    else:
        by_size = _shape(256, 128, 2, dropout=0.2) | {"batch_size": 256}
        by_size["epochs"] = _epochs(size, 50, at=8_000, power=0.35)
    return by_size | {
        "metric": "sequence_error_rate",
        "source_tokenizer": "character",
        "target_tokenizer": "word" if are_spaced_phonemes(corpus) else "character",
        "normalization": "NFD",
    }


def _dialogue(corpus: Corpus, size: int, given: Settings) -> dict[str, Any]:
    """Its models mostly learn answers by heart, which takes width."""
    epochs = _epochs(size, 36, at=11_000)
    return {"epochs": epochs, "metric": "chrf", "dropout": 0.2, "sampled_softmax": 0}


PRESETS = {
    "translation": _translation,
    "translation-best": _translation_best,
    "words": _words,
    "g2p": _g2p,
    "dialogue": _dialogue,
}


def resolve(given: Settings, preset: str, corpus: Corpus, size: int) -> Settings:
    """Fills in what does not need the tokenizers. `corpus` may be a sample of the `size` pairs."""
    settings = given.fill(tags=corpus.has_tags or None)
    settings = settings.fill(**PRESETS[preset](corpus, size, given)).fill(
        batch_size=min(64, max(8, size // 100)),
        learning_rate=3e-3,
        tokenize="char" if is_unspaced(corpus.targets) else "13a",
        units=_width(size),
        cell="lstm",
        encoder_layers=1,
        decoder_layers=1,
        bidirectional=True,
        reverse_source=False,
        copy=False,
        tags=False,
        placeholders=False,
        made_up=0.1 if given.placeholders else 0.0,
        subword_dropout=0.0,
        embedding_rate=1.0,
        weight_decay=0.1,
        attention="multi-head",
        embedding_dim=_width(size),
        label_smoothing=0.1,
        source_tokenizer="subword",
        target_tokenizer="subword",
        lowercase=False,
        normalization="NFC",
    )
    settings = settings.fill(precision="auto" if settings.batch_size >= 32 else "float32")
    if not given.epochs:
        settings = _with_epochs_regrouped(settings, size)
    kinds = settings.source_tokenizer, settings.target_tokenizer
    if settings.vocabulary_size or "subword" not in kinds:
        return settings
    return replace(settings, vocabulary_size=_subwords(corpus, settings.normalization))


def _subwords(corpus: Corpus, normalization: Any, plenty: float = 1.0) -> int:
    """A vocabulary's size. Its merges grow with the square root of the text's length."""
    texts = [unicodedata.normalize(normalization or "NFC", t) for pair in corpus for t in pair]
    merges = plenty * min(16_000, 2.8 * math.sqrt(sum(map(len, texts))))
    return 100 * math.ceil((smallest_subword_vocabulary(texts) + merges) / 100)


def _with_epochs_regrouped(settings: Settings, size: int) -> Settings:
    """As many passes, in epochs of the given length; or in longer ones, if they are very many."""
    batches = size / settings.batch_size
    if settings.steps_per_epoch:
        epochs = math.ceil(settings.epochs * batches / settings.steps_per_epoch)
        return replace(settings, epochs=epochs)
    # With so many passes, validating after each would take most of the time.
    if settings.epochs > 3 * USUAL_EPOCHS:
        steps = settings.epochs * math.ceil(batches)
        return replace(settings, epochs=USUAL_EPOCHS, steps_per_epoch=steps // USUAL_EPOCHS)
    return settings


def _epochs(size: int, epochs: int, at: int, power: float = 0.6, most: int = 80) -> int:
    """`epochs` for a corpus of `at` pairs; a larger one gets fewer epochs, but more steps."""
    return min(most, max(4, round(epochs * (at / size) ** power)))
