"""How the settings that the user leaves open follow from a preset and from the corpus.

A preset is a function of the training pairs, their number and the given settings. For a stream,
the pairs are only a sample. The numbers here were tuned on validation sets.
"""

import math
import unicodedata
from dataclasses import replace

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.data.tokenizers import smallest_subword_vocabulary
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import (
    are_glosses,
    are_spaced_phonemes,
    are_tokenised,
    are_words_and_sounds,
    is_unspaced,
    shares_stems,
    task_of,
)
from kseq2seq.text.tags import is_tagged, text_of
from kseq2seq.tool.runs import pronunciation
from kseq2seq.tool.runs.settings import Given, Settings, Value

USUAL_EPOCHS = 12
_EPOCHS_OF_WORDS = 6
_TOO_FEW_FOR_NGRAMS = 1_000

SMALL_CORPUS = 10_000
"""With fewer pairs than this, a model that is wider than the preset's scores no better."""

Chosen = dict[str, Value]

_PRETRAINED_PARTS: Chosen = {
    **{"cell": "lstm", "decoder_layers": 1, "bidirectional": True, "reverse_source": False},
    **{"attention": "monotonic", "copy": False, "vectors": None, "made_up": 0.0},
    **{"source_tokenizer": "character", "normalization": "NFD"},
}


def resolve(
    given: Given, preset: str, corpus: Corpus, size: int, added: float = 0, text_lines: int = 0
) -> Settings:
    """Every setting: as given, or else as the preset has it, or else as is usual.

    An epoch has the `size` pairs of the primary corpus, and `added` pairs of any others. The run
    also has `text_lines` of target text. Some settings depend on the vocabularies or the validation
    pairs, and are adjusted afterwards.
    """
    usual = _shape(_width(size), _width(size)) | {
        "batch_size": min(64, max(8, size // 100)),
        "tokenize": "char" if is_unspaced(corpus.targets) else "13a",
        "tags": corpus.has_tags,
        "made_up": 0.1 if given.get("placeholders") else 0.0,
        "sampled_softmax": 1_000,
        "backward_share": 0.5,
    }
    if preset != "g2p":
        checks.reject_if_on("it needs the preset g2p.", pretrained=given.get("pretrained"))
    task = task_of(corpus, preset)
    if not task.has_words:
        checks.reject_if_on("it does not rank sentences.", ngrams=given.get("ngrams"))
    elif task.kind == "words" and size + added > _TOO_FEW_FOR_NGRAMS:
        usual["ngrams"] = None  # The validation words will decide.
    chosen = usual | PRESETS[preset](corpus, size, given)
    is_mostly_text = size < SMALL_CORPUS and size <= text_lines
    if is_mostly_text and preset.startswith("translation") and not given.get("vectors"):
        chosen |= _for_few_pairs_with_text(corpus, size, given)
    chosen |= dict(given)
    settings = Settings(**chosen)  # type: ignore[arg-type]
    if "precision" not in given and settings.batch_size >= 32:
        settings = replace(settings, precision="auto")
    if "epochs" not in given:
        batches = (size + added) / settings.batch_size
        settings = _with_epochs_regrouped(settings, batches, task.has_words)
    has_subwords = "subword" in (settings.source_tokenizer, settings.target_tokenizer)
    if has_subwords and "vocabulary_size" not in chosen:
        settings = replace(settings, vocabulary_size=_subwords(corpus, settings.normalization))
    return settings


def resolve_for_tokens(
    settings: Settings, given: Given, lengths: np.ndarray, vocabulary_size: int
) -> Settings:
    """Fits the length limit to the pairs' `lengths`, and the sampled softmax to the vocabulary."""
    if "max_training_length" not in given:
        limit = np.clip(2 * np.percentile(lengths, 99, method="lower"), 64, MAX_LENGTH)
        settings = replace(settings, max_training_length=int(limit))
    if settings.sampled_softmax and "sampled_softmax" not in given:
        # That is about twice as many rows as a batch has different tokens.
        hundreds = 1.55 * settings.batch_size**0.5 * (vocabulary_size / 6_000) ** 0.4
        rows = 100 * round(max(4, hundreds))
        pays = vocabulary_size >= 2 * rows and not settings.copy
        settings = replace(settings, sampled_softmax=rows if pays else 0)
    return settings


def _translation(corpus: Corpus, size: int, given: Given) -> Chosen:
    """Sentences, in subwords. Placeholders pass names on."""
    hides_names = _both_use("subword", given) and given.get("made_up") != 0
    hides_names = hides_names and given.get("placeholders") is not False
    has_vectors = bool(given.get("vectors"))
    if size >= SMALL_CORPUS:
        by_size = _for_many_pairs(size, has_vectors)
    elif has_vectors and _both_use("subword", given):
        by_size = _for_few_pairs_with_vectors(corpus, size, given)
    else:
        by_size = {"epochs": _epochs(size, 8 if has_vectors else 18, at=29_000)}
    if has_vectors:  # The fewer the pairs, the less they should change pretrained embeddings.
        by_size["embedding_rate"] = round(min(1, max(0.2, (size / 150_000) ** 0.5)), 2)
    return by_size | {
        "metric": task_of(corpus, "translation").metric,
        "placeholders": hides_names,
        "made_up": 0.1 if hides_names else 0.0,
    }


def _for_many_pairs(size: int, has_vectors: bool) -> Chosen:
    """Small layers score best per minute of training. Pretrained embeddings cut 13 epochs to 9."""
    dropout = round(max(0.1, 0.15 * (29_000 / size) ** 0.4), 2)
    shape = _shape(128, 192, 2, dropout) if size < 100_000 else _shape(256, 256, 2, dropout)
    return shape | {
        "epochs": _epochs(size, 9 if has_vectors else 13, at=29_000, power=0.8),
        "learning_rate": 4e-3 if size < 100_000 else 3e-3,
    }


def _for_few_pairs_with_vectors(corpus: Corpus, size: int, given: Given) -> Chosen:
    """A large vocabulary, since an uncommon word's token has a useful pretrained embedding.

    Subword dropout then trains the smaller pieces, in which unseen words are spelled. Swapped pairs
    take a quarter of the steps, so there are more epochs.
    """
    shape = _shape(128, 128) if size < 2_000 else _shape(192, 256, dropout=0.25)
    return shape | {
        "swapped": 0.0 if given.get("tags", corpus.has_tags) else 0.25,
        "epochs": _epochs(size, 13, at=29_000),
        "learning_rate": 4e-3,
        "vocabulary_size": _subwords(corpus, given.get("normalization", "NFC"), factor=3.5),
        "subword_dropout": 0.15,
    }


def _for_few_pairs_with_text(corpus: Corpus, size: int, given: Given) -> Chosen:
    """A small model and a short first stage, which leave the time to the back-translated pairs."""
    chosen = _shape(128, 128, dropout=0.25) | {
        "epochs": _epochs(size, 24, at=4_000),
        "batch_size": min(64, max(16, size // 60)),
        "learning_rate": 4e-3,
    }
    # A pass is so quick that validating after each would double the time.
    if "epochs" not in given:
        chosen["steps_per_epoch"] = min(250, size)
    if _both_use("subword", given):
        chosen["vocabulary_size"] = _subwords(corpus, given.get("normalization", "NFC"), factor=1.8)
    return chosen


def _translation_best(corpus: Corpus, size: int, given: Given) -> Chosen:
    """Four models together. One model gains next to nothing from as much more time."""
    return _translation(corpus, size, given) | {"models": 4}


def _words(corpus: Corpus, size: int, given: Given) -> Chosen:
    """Single words, in characters. Where their stems are kept, made-up pairs teach copying.

    Glosses are learned by heart, which is much quicker in subwords than letter by letter.
    """
    usual_tokens = "subword" if are_glosses(corpus) else "character"
    target_tokens = given.get("target_tokenizer", usual_tokens)
    has_one_alphabet = given.get("source_tokenizer", "character") == target_tokens == "character"
    makes_up = has_one_alphabet and given.get("made_up") != 0
    makes_up = makes_up and bool(given.get("placeholders") or shares_stems(corpus))
    if size < 5_000:
        by_size = _shape(96, 96) | {"batch_size": 32}
        by_size["epochs"] = _epochs(size, 100, at=1_000, power=0.7, most=1_000)
    else:
        by_size = _shape(128, 128, 2, dropout=0.2) | {"batch_size": 64}
        by_size["epochs"] = _epochs(size, 24, at=8_000, power=0.4)
    return by_size | {
        "metric": "sequence_error_rate",
        "source_tokenizer": "character",
        "target_tokenizer": target_tokens,
        "normalization": "NFD",
        "tags": corpus.has_tags or 2 * sum(map(is_tagged, corpus.sources)) > len(corpus),
        "attention": "monotonic",
        "copy": has_one_alphabet and given.get("attention") != "none",
        "placeholders": makes_up,
        "made_up": max(0.1, min(0.9, 1 - size / 3_000)) if makes_up else 0.0,
        "learning_rate": 5e-3,
    }


def _g2p(corpus: Corpus, size: int, given: Given) -> Chosen:
    """Pronunciation. A small dictionary needs monotonic attention and strong regularisation."""
    if _starts_pretrained(corpus, size, given):
        by_size = pronunciation.header()["shape"] | {"pretrained": True, "attention": "monotonic"}
        by_size |= {"dropout": 0.25, "learning_rate": 5e-3, "batch_size": 32}
        by_size["epochs"] = max(16, _epochs(size, 18, at=800, power=0.35))
    elif size < 3_000:
        by_size = _shape(96, 96, dropout=0.45) | {"batch_size": 32, "weight_decay": 0.3}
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


def _starts_pretrained(corpus: Corpus, size: int, given: Given) -> bool:
    """By default it does, unless the dictionary is large or the user shapes the model."""
    fixed = pronunciation.header()["shape"] | _PRETRAINED_PARTS
    conflicts = {name: given[name] for name in fixed if given.get(name, fixed[name]) != fixed[name]}
    if given.get("pretrained"):
        checks.reject_if_given("the pretrained model has fixed it.", **conflicts)
    if "pretrained" in given or conflicts:
        return bool(given.get("pretrained"))
    return are_words_and_sounds(corpus) and size < SMALL_CORPUS


def _sequence(corpus: Corpus, size: int, given: Given) -> Chosen:
    """Dates, formulas or codes. They follow rules, so a small model learns them, in many steps."""
    sources = [text_of(source, corpus.has_tags) for source in corpus.sources]
    return _shape(96, 64, dropout=0.1) | {
        "epochs": _epochs(size, 20, at=3_000, power=0.7, most=400),
        "batch_size": 32,
        "learning_rate": 5e-3,
        "metric": "sequence_error_rate",
        "source_tokenizer": "word" if are_tokenised(sources) else "character",
        "target_tokenizer": "word" if are_tokenised(corpus.targets) else "character",
    }


def _dialogue(corpus: Corpus, size: int, given: Given) -> Chosen:
    """Such a model mostly memorises its answers, so it gets many epochs and little dropout."""
    epochs = _epochs(size, 36, at=11_000)
    chosen: Chosen = {"epochs": epochs, "metric": "chrf", "dropout": 0.2, "sampled_softmax": 0}
    return chosen | {"proposals": True}


PRESETS = {
    "translation": _translation,
    "translation-best": _translation_best,
    "words": _words,
    "g2p": _g2p,
    "sequence": _sequence,
    "dialogue": _dialogue,
}


def _shape(units: int, embedding_dim: int, layers: int = 1, dropout: float = 0.3) -> Chosen:
    widths: Chosen = {"units": units, "embedding_dim": embedding_dim}
    return widths | {"encoder_layers": layers, "dropout": dropout}


def _width(size: int) -> int:
    """The usual width of the layers and the embeddings, for this many pairs."""
    return 128 if size < 2_000 else 256


def _both_use(kind: str, given: Given) -> bool:
    """Whether the user leaves both sides to the preset's kind of tokenizer."""
    return given.get("source_tokenizer", kind) == given.get("target_tokenizer", kind) == kind


def _subwords(corpus: Corpus, normalization: Value, factor: float = 1.0) -> int:
    """A vocabulary's size. Its merges grow with the square root of the text's length."""
    texts = [
        unicodedata.normalize("NFD" if normalization == "NFD" else "NFC", text)
        for text in corpus.sources + corpus.targets
    ]
    merges = factor * min(16_000, 2.8 * math.sqrt(sum(map(len, texts))))
    return 100 * math.ceil((smallest_subword_vocabulary(texts) + merges) / 100)


def _with_epochs_regrouped(settings: Settings, batches: float, has_words: bool) -> Settings:
    """The preset counts passes of `batches` steps. This turns them into as many steps of epochs."""
    if settings.steps_per_epoch:
        epochs = math.ceil(settings.epochs * batches / settings.steps_per_epoch)
        return replace(settings, epochs=epochs)
    # With so many or such quick passes, validating after each would take most of the time.
    if settings.epochs > 3 * USUAL_EPOCHS or has_words:
        steps = settings.epochs * math.ceil(batches)
        epochs = min(_EPOCHS_OF_WORDS, math.ceil(steps / 250)) if has_words else USUAL_EPOCHS
        return replace(settings, epochs=epochs, steps_per_epoch=steps // epochs)
    return settings


def _epochs(size: int, epochs: int, at: int, power: float = 0.6, most: int = 80) -> int:
    """`epochs` for a corpus of `at` pairs; a larger one gets fewer epochs, but more steps."""
    return min(most, max(4, round(epochs * (at / size) ** power)))
