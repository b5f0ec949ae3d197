"""Before training: the split, the settings and the vocabularies."""

import os
from typing import Any, NamedTuple

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.version import FORMAT_VERSION
from kseq2seq.data.batching import MAX_LENGTH, lengths_of, to_ids
from kseq2seq.data.corpus import Corpus, canonical
from kseq2seq.data.feeding import as_pairs
from kseq2seq.data.kinds import classify
from kseq2seq.data.readers.table import read_table
from kseq2seq.data.stream import Pairs, Stream
from kseq2seq.data.tags import TaggedTokenizer, text_of
from kseq2seq.data.tokenizers import TOKENIZERS, Tokenizer
from kseq2seq.data.twins import draw_validation
from kseq2seq.recipes.presets import PRESETS, Settings, resolve


class Plan(NamedTuple):
    """What training would see."""

    preset: str
    reason: str
    """Why it is that preset, as the end of a sentence; or nothing, if the user has named it."""

    settings: Settings
    train: Pairs
    valid: Corpus
    tokenizers: tuple[Tokenizer, Tokenizer]
    sample: Corpus
    """The training pairs; or of a stream, those that settings and vocabularies come from."""


def read_if_path(pairs: Any) -> Any:
    """The table at a path, or `(sources, targets)`, as a corpus. Anything else passes unchanged."""
    return read_table(pairs) if isinstance(pairs, str | os.PathLike) else as_pairs(pairs)


def plan(
    pairs: Pairs,
    preset: str,
    valid: Corpus | None,
    settings: Settings,
    tokenizers: tuple[Tokenizer, Tokenizer] | None = None,
    began_in: int = FORMAT_VERSION,
) -> Plan:
    """Splits the data, resolves the settings, and trains tokenizers unless they are given.

    A run that `began_in` an older format gets the split and the subwords that it had.
    """
    checks.choice("preset", preset, ("auto", *PRESETS))
    corpus = pairs.sample(seed=settings.seed or 0) if isinstance(pairs, Stream) else pairs
    checks.instance("corpus", corpus, Corpus, "read_table(path)")
    reason = ""
    if preset == "auto":
        preset, kind = classify(corpus)
        reason = f", since the pairs are {kind}"
    held_out = valid
    if held_out is None:
        held_out = _draw_validation(corpus, preset, settings.seed or 0, began_in)
    if not len(checks.instance("valid", held_out, Corpus, "read_table(path)")):
        raise ValueError("`valid` is empty. Leave it out, and some pairs are split off.")
    training = corpus if valid else corpus.without(held_out)
    if not training.filled():
        raise ValueError(f"No pair of {corpus.origin} has text on both sides. Check the columns.")
    settings = resolve(settings, preset, training, len(pairs) - len(corpus) + len(training))
    tokenizers = tokenizers or _train_tokenizers(training, settings, keep_rare=began_in < 3)
    if valid is None:
        held_out = held_out.select(np.flatnonzero(_longer_side(held_out, tokenizers) <= MAX_LENGTH))
    if not held_out:
        raise ValueError(f"The pairs of {corpus.origin} are over {MAX_LENGTH} tokens. Split them.")
    usual = np.percentile(_longer_side(training, tokenizers), 99, method="lower")
    limit = int(np.clip(2 * usual, 64, MAX_LENGTH))
    whole = pairs if valid else pairs.without(held_out)
    rows = _sampled_rows(tokenizers[1].vocabulary_size, settings)
    settings = settings.fill(max_training_length=limit, sampled_softmax=rows)
    return Plan(preset, reason, settings, whole, held_out, tokenizers, sample=training)


def _sampled_rows(vocabulary_size: int, settings: Settings) -> int:
    """About twice as many as a batch has different tokens; or 0, where sampling spares little."""
    rows = 100 * round(max(4, 1.55 * settings.batch_size**0.5 * (vocabulary_size / 6_000) ** 0.4))
    return 0 if settings.copy or vocabulary_size < 2 * rows else rows


def _draw_validation(corpus: Corpus, preset: str, seed: int, began_in: int) -> Corpus:
    """A tenth of a small corpus, a twentieth of a larger one, and at most 1,000 pairs."""
    filled = corpus.filled()
    if len(filled) < 2:
        raise ValueError(
            f"Training needs at least two pairs with text on both sides; {corpus.origin} has "
            f"{len(filled)}. Check the columns, or add pairs."
        )
    if len(set(map(canonical, filled.sources))) < 2:
        raise ValueError(
            f"All {len(filled):,} pairs of {corpus.origin} have the same source, "
            f"{filled.sources[0]!r:.40}, so none can be held out. Check the columns."
        )
    size = max(1, min(len(filled) // 10, 200), min(len(filled) // 20, 1000))
    # Many questions share an answer, and choosing that answer is the very task of a dialogue model.
    drawn = draw_validation(filled, size, seed, by_target=preset.startswith("translation"))
    if began_in < 3 or len(drawn) == len(filled):
        return filled.split(valid=size, seed=seed).valid
    return drawn


def _longer_side(corpus: Corpus, tokenizers: tuple[Tokenizer, Tokenizer]) -> np.ndarray:
    return np.maximum(*map(lengths_of, map(to_ids, tokenizers, (corpus.sources, corpus.targets))))


def _train_tokenizers(
    corpus: Corpus, settings: Settings, keep_rare: bool
) -> tuple[Tokenizer, Tokenizer]:
    """Subwords on both sides are shared, so that a name is one token in and out."""

    def learn(kind: str, texts: list[str]) -> Tokenizer:
        is_sized = kind == "subword" or "subword" not in kinds
        return TOKENIZERS[kind].train(
            texts,
            vocabulary_size=settings.vocabulary_size if is_sized else None,
            lowercase=settings.lowercase,
            normalization=settings.normalization,
            placeholders=settings.placeholders,
            keep_rare=keep_rare,
        )

    kinds = settings.source_tokenizer, settings.target_tokenizer
    sources = [*map(text_of, corpus.sources)] if settings.tags else corpus.sources
    needs_one = kinds[0] == "subword" or settings.copy or settings.made_up
    if kinds[0] == kinds[1] and needs_one:
        source = target = learn(kinds[0], sources + corpus.targets)
    else:
        source, target = learn(kinds[0], sources), learn(kinds[1], corpus.targets)
    return TaggedTokenizer.around(source, corpus.sources) if settings.tags else source, target
