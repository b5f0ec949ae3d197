"""The settings of `train`, and how a preset and a corpus fill in those that are left open."""

import math
import os
import unicodedata
from dataclasses import dataclass, field, fields, replace
from typing import Any

from kseq2seq import checks, metrics
from kseq2seq.data.batching import MAX_LENGTH
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.tokenizers import TOKENIZERS, smallest_subword_vocabulary
from kseq2seq.layers.attention import ATTENTIONS
from kseq2seq.layers.cells import CELLS
from kseq2seq.training.precision import PRECISIONS

_RANGES = {"sampled_softmax": (0,), "seed": (0, 2**31 - 1), "max_training_length": (1, MAX_LENGTH)}

_UNSPACED_SCRIPTS = (
    *("HANGUL", "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "NEW TAI", "JAVANESE", "BALINESE"),
)
"""How the Unicode names of their characters begin."""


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
    embedding_dim: Any = _model_setting(int, "the width of the token vectors")
    vectors: Any = _model_setting(
        str, "start the token vectors from a Hugging Face model, its folder, or a text file"
    )
    dropout: Any = _model_setting(float, "the dropout rate")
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
                (checks.positive if name in ("learning_rate", "minutes") else checks.fraction)(
                    name, value
                )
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


def _translation(corpus: Corpus, size: int) -> dict[str, Any]:
    unspaced = _is_unspaced(corpus.targets)
    blind = unspaced or metrics.is_bleu_blind(corpus.targets[:: 1 + len(corpus) // 2000])
    metric = "chrf" if blind else "bleu"
    return {"epochs": _epochs(size, 18, at=29_000), "metric": metric, "dropout": 0.3}


def _translation_best(corpus: Corpus, size: int) -> dict[str, Any]:
    larger = {"epochs": _epochs(size, 24, at=29_000), "encoder_layers": 2, "dropout": 0.35}
    return _translation(corpus, size) | larger


def _g2p(corpus: Corpus, size: int) -> dict[str, Any]:
    by_size = {"units": 128} if size < 30_000 else {"units": 256, "batch_size": 256}
    return by_size | {
        "epochs": _epochs(size, 50, at=8_000, power=0.35),
        "metric": "sequence_error_rate",
        "source_tokenizer": "character",
        "target_tokenizer": "word" if _are_spaced_phonemes(corpus) else "character",
        "normalization": "NFD",
        "embedding_dim": 128,
        "encoder_layers": 2,
        "dropout": 0.2,
    }


def _dialogue(corpus: Corpus, size: int) -> dict[str, Any]:
    return {"epochs": _epochs(size, 36, at=11_000), "metric": "chrf", "dropout": 0.2}


PRESETS = {
    "translation": _translation,
    "translation-best": _translation_best,
    "g2p": _g2p,
    "dialogue": _dialogue,
}


def resolve(given: Settings, preset: str, corpus: Corpus, size: int) -> Settings:
    """Fills in what does not need the tokenizers. `corpus` may be a sample of the `size` pairs."""
    width = 128 if size < 2_000 else 256
    settings = given.fill(**PRESETS[preset](corpus, size)).fill(
        batch_size=min(64, max(8, size // 100)),
        learning_rate=3e-3,
        tokenize="char" if _is_unspaced(corpus.targets) else "13a",
        units=width,
        cell="lstm",
        encoder_layers=1,
        decoder_layers=1,
        bidirectional=True,
        reverse_source=False,
        copy=False,
        attention="multi-head",
        embedding_dim=width,
        label_smoothing=0.1,
        source_tokenizer="subword",
        target_tokenizer="subword",
        lowercase=False,
        normalization="NFC",
    )
    settings = settings.fill(precision="auto" if settings.batch_size >= 32 else "float32")
    if given.steps_per_epoch and not given.epochs:  # As many passes, in shorter epochs.
        steps = settings.epochs * size / settings.batch_size
        settings = replace(settings, epochs=math.ceil(steps / given.steps_per_epoch))
    if "subword" not in (settings.source_tokenizer, settings.target_tokenizer):
        return settings
    texts = [unicodedata.normalize(settings.normalization, t) for pair in corpus for t in pair]
    merges = min(16_000, 2.8 * math.sqrt(sum(map(len, texts))))
    tokens = smallest_subword_vocabulary(texts) + merges
    return settings.fill(vocabulary_size=100 * math.ceil(tokens / 100))


def _epochs(size: int, epochs: int, at: int, power: float = 0.6) -> int:
    """`epochs` for a corpus of `at` pairs; a larger one gets fewer epochs, but more steps."""
    return min(80, max(4, round(epochs * (at / size) ** power)))


def _is_unspaced(texts: list[str]) -> bool:
    """Whether much of the text is in a script whose spaces, if it has any, do not mark words."""
    sample = unicodedata.normalize("NFC", "".join(texts[:: 1 + len(texts) // 2000]))
    names = (unicodedata.name(character, "") for character in sample)
    return 3 * sum(name.startswith(_UNSPACED_SCRIPTS) for name in names) > len(sample)


def _are_spaced_phonemes(corpus: Corpus) -> bool:
    """Whether the targets are sounds with spaces between them, not spellings of several words."""
    if 2 * sum(" " in target for target in corpus.targets) <= len(corpus):
        return False
    parts = unicodedata.normalize("NFD", " ".join(corpus.targets)).split()
    outnumber_words = len(parts) > 1.5 * sum(len(source.split()) for source in corpus.sources)
    return outnumber_words or sum(map(len, parts)) <= 3 * len(parts)
