"""From the pairs to a plan: the preset, the split, the settings and the vocabularies."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.data.tokenizers import TOKENIZERS, SubwordTokenizer, Tokenizer
from kseq2seq.metrics import Metric
from kseq2seq.pairs.corpus import Corpus, text_of
from kseq2seq.pairs.gaps import draw_new_words
from kseq2seq.pairs.ids import lengths_of
from kseq2seq.pairs.kinds import classify, is_running_text, task_of
from kseq2seq.pairs.stream import Mixture, Pairs, Stream, parts_of
from kseq2seq.pairs.twins import draw_validation
from kseq2seq.text.habits import Task
from kseq2seq.text.patterns import canonical
from kseq2seq.tool.runs.presets import PRESETS, resolve, resolve_for_tokens
from kseq2seq.tool.runs.settings import Given, Settings
from kseq2seq.translator.baselines import metrics_for


class Request(NamedTuple):
    """What the user has asked to train on, and how."""

    pairs: Pairs
    valid: Corpus | None
    preset: str
    given: Given
    text: Sequence[str] = ()
    """The lines of `target_text`."""

    init_from: Path | None = None

    @property
    def seed(self) -> int:
        """The given seed, or the usual one."""
        return int(self.given.get("seed") or 0)

    @property
    def replays(self) -> bool:
        """Whether the pairs of a folder that is fine-tuned are trained on again."""
        return bool(self.init_from and self.init_from.is_dir() and self.given.get("replay", True))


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
    """The primary corpus's training pairs; or, if that is a stream, a sample of them."""

    unthinned_pairs: Corpus | None = None
    """With `thin`, a new run's `sample` with all its repeats, which the memory counts."""

    @property
    def task(self) -> Task:
        """The kind of the run's models, and their metric. Each model stores it."""
        metric = self.settings.metric
        return task_of(self.valid, self.preset, None if metric == "loss" else metric)

    @property
    def has_words(self) -> bool:
        """Whether the pairs are words or sequences, and not sentences."""
        return self.task.has_words

    @property
    def metric(self) -> str:
        """What the outputs are scored by."""
        return self.task.metric

    @property
    def scorers(self) -> dict[str, Metric]:
        """Each metric, with this run's settings."""
        return metrics_for(self.settings.tokenize, self.tokenizers[1])

    @property
    def pairs_per_epoch(self) -> float:
        """How many pairs one pass over the corpora has."""
        return sum(len(corpus) * weight for corpus, weight in parts_of(self.train))

    @property
    def steps(self) -> int:
        """About how many steps the training has."""
        chosen = self.settings
        one_pass = math.ceil(self.pairs_per_epoch / chosen.batch_size)
        return chosen.epochs * (chosen.steps_per_epoch or one_pass)

    @property
    def seen(self) -> Corpus:
        """The pairs that vocabularies are learned from."""
        return vocabulary_pairs(self.sample, self.train, self.valid)

    def count_trained_on(self) -> int:
        """How many pairs are neither blank nor too long. Those of a stream all count."""

        def count(corpus: Corpus) -> int:
            lengths = _longer_side(corpus.filled(), self.tokenizers)
            return int(np.sum(lengths <= self.settings.max_training_length))

        parts = [part for part, _ in parts_of(self.train)]
        return sum(count(part) if isinstance(part, Corpus) else len(part) for part in parts)

    def swapped(self) -> "Plan":
        """The plan for the other direction."""
        train, valid, sample = self.train.swap(), self.valid.swap(), self.sample.swap()
        source, target = self.tokenizers
        return self._replace(train=train, valid=valid, sample=sample, tokenizers=(target, source))

    def changed(self, **settings: Any) -> "Plan":
        """The plan with other values of some settings."""
        return self._replace(settings=replace(self.settings, **settings))


def with_extra_pairs(pairs: Pairs, extra: Any, valid: Corpus | None) -> Pairs:
    """The pairs, mixed with the user's `extra_pairs`."""
    if not isinstance(pairs, Stream):
        checks.instance("corpus", pairs, Corpus, "read_table(path)")
    checks.instance("extra_pairs", extra, Corpus, "read_table(path)")
    if pairs.has_tags != extra.has_tags:
        raise ValueError(
            f"Only one of {pairs.origin} and {extra.origin} has tags. `extra_pairs` must have the "
            "same columns as the other pairs."
        )
    extra = extra.without(valid) if valid else extra
    if not extra.filled():
        raise ValueError("`extra_pairs` has no pair to train on, apart from validation pairs.")
    return mixed(pairs, extra)


def mixed(pairs: Pairs, more: Corpus, times: float = 1) -> Mixture:
    """A mixture, in which an epoch has at most `times` as many further pairs as others."""
    corpora, weights = zip(*parts_of(pairs), strict=True)
    return Mixture(*corpora, more, weights=[*weights, min(1, times * len(pairs) / len(more))])


def vocabulary_pairs(sample: Corpus, pairs: Pairs, held_out: Corpus) -> Corpus:
    """What vocabularies are learned from: the primary corpus, and some of each other one."""
    others = [other.sample(max(len(sample), 5_000)) for other, _ in parts_of(pairs)[1:]]
    return sum((other.without(held_out) for other in others), sample)


def plan(
    pairs: Pairs,
    preset: str,
    valid: Corpus | None,
    given: Given,
    tokenizers: tuple[Tokenizer, Tokenizer] | None = None,
    text_lines: int = 0,
    held_out: Corpus | None = None,
) -> Plan:
    """Everything up to the model.

    A saved model's `tokenizers` are used in place of new ones. Without the user's `valid`, the
    validation pairs are split off: those that are `held_out`, or else some that are drawn here.
    """
    checks.choice("preset", preset, ("auto", *PRESETS))
    (primary, weight), *others = parts_of(pairs)
    seed = int(given.get("seed") or 0)
    corpus = primary_sample(pairs, seed)

    # 1. Classify the pairs.
    reason = ""
    if preset == "auto":
        preset, description = classify(corpus)
        reason = f", since the pairs are {description}"

    # 2. Hold out the validation pairs.
    held_out = (held_out or split_off(corpus, preset, seed)) if valid is None else valid
    if not checks.instance("valid", held_out, Corpus, "read_table(path)").filled():
        raise ValueError(
            "`valid` is empty, or has no targets. Leave it out, and some pairs are split off."
        )
    sample = corpus if valid else corpus.without(held_out)
    if not (filled := sample.filled()):
        raise ValueError(f"No pair of {corpus.origin} has text on both sides. Check the columns.")

    # 3. Resolve the settings, and learn the vocabularies.
    is_text = (
        primary is corpus and task_of(filled, preset).kind == "words" and is_running_text(filled)
    )
    given = {"thin": is_text, **given}
    if given["thin"] and primary is not corpus:
        raise ValueError("`thin` does not apply: a stream's pairs are never all in memory.")
    unthinned = filled if given["thin"] else None
    sample, filled = (thinned(sample), thinned(filled)) if unthinned else (sample, filled)
    size = len(primary) - len(corpus) + len(filled)
    added = (weight - 1) * size + sum(len(other) * times for other, times in others)
    settings = resolve(given, preset, filled, size, added, text_lines)
    seen = vocabulary_pairs(sample, pairs, held_out)
    if settings.vocabulary_size and "vocabulary_size" not in given:
        new_characters = _characters(seen, settings) - _characters(sample, settings)
        settings = replace(settings, vocabulary_size=settings.vocabulary_size + new_characters)
    tokenizers = tokenizers or train_tokenizers(seen, settings)
    lengths = _longer_side(sample, tokenizers)
    settings = resolve_for_tokens(settings, given, lengths, tokenizers[1].vocabulary_size)

    if valid is None:  # A pair that is too long to translate is of no use for validation.
        held_out = held_out.select(np.flatnonzero(_longer_side(held_out, tokenizers) <= MAX_LENGTH))
        pairs = pairs.without(held_out)
    if not held_out:
        raise ValueError(f"The pairs of {corpus.origin} are over {MAX_LENGTH} tokens. Split them.")
    if "tune_search" not in given:  # Fewer pairs than this would choose by luck.
        settings = replace(settings, tune_search=len(held_out.filled()) >= 50)
    pairs = with_primary_thinned(pairs) if unthinned else pairs
    return Plan(preset, reason, settings, pairs, held_out, tokenizers, sample, unthinned)


def primary_sample(pairs: Pairs, seed: int) -> Corpus:
    """The primary corpus; or, if that is a stream, a sample of it."""
    primary = parts_of(pairs)[0][0]
    corpus = primary.sample(seed=seed) if isinstance(primary, Stream) else primary
    return checks.instance("corpus", corpus, Corpus, "read_table(path)")


def with_primary_thinned(pairs: Pairs, thins_blanks: bool = False) -> Pairs:
    """The pairs, without most repeats of the primary corpus."""
    (primary, *others), weights = zip(*parts_of(pairs), strict=True)
    primary = thinned(primary, thins_blanks)
    return Mixture(primary, *others, weights=weights) if others else primary


def thinned(corpus: Corpus, thins_blanks: bool = False) -> Corpus:
    """Keeps 1 + log₂ n of a source's n pairs, among which its targets keep their shares.

    Further repeats waste the steps. But if each different pair counted once, the model could not
    tell a frequent word's usual target from a slip, and an export has no memory to tell it.
    A blank row is no pair, and stays for `fit` to count.

    >>> thinned(Corpus(["das"] * 40, ["dass"] * 9 + ["das"] * 30 + ["slip"])).targets
    ['dass', 'das', 'das', 'das', 'das', 'das']
    """
    pairs = [*corpus]
    counts, rows_of, kept = Counter(pairs), defaultdict[str, list[int]](list), list[int]()
    for row in sorted(range(len(pairs)), key=lambda row: (-counts[pairs[row]], pairs[row])):
        is_thinned = thins_blanks or all(map(str.strip, pairs[row]))
        (rows_of[pairs[row][0]] if is_thinned else kept).append(row)
    for rows in rows_of.values():
        size = len(rows).bit_length()
        kept += [rows[place * len(rows) // size] for place in range(size)]
    return corpus.select(sorted(kept))


def split_off(corpus: Corpus, preset: str, seed: int) -> Corpus:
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
    if new_words := draw_new_words(corpus, size, seed):
        return new_words
    # Many questions share an answer, and choosing that answer is the very task of a dialogue model.
    drawn = draw_validation(filled, size, seed, by_target=preset.startswith("translation"))
    if len(drawn) == len(filled):
        return filled.split(valid=size, seed=seed).valid
    return drawn


def _characters(corpus: Corpus, settings: Settings) -> int:
    text = "".join(corpus.sources + corpus.targets)
    return len(
        set(unicodedata.normalize("NFD" if settings.normalization == "NFD" else "NFC", text))
    )


def _longer_side(corpus: Corpus, tokenizers: tuple[Tokenizer, Tokenizer]) -> np.ndarray:
    source, target = tokenizers
    return np.maximum(
        lengths_of(source.to_ids(corpus.sources)), lengths_of(target.to_ids(corpus.targets))
    )


def train_tokenizers(
    corpus: Corpus, settings: Settings, subwords: Callable[..., Tokenizer] = SubwordTokenizer.train
) -> tuple[Tokenizer, Tokenizer]:
    """Subwords on both sides are shared, so that a name is one token in and out."""

    def learn(kind: str, texts: list[str]) -> Tokenizer:
        is_sized = kind == "subword" or "subword" not in kinds
        return (subwords if kind == "subword" else TOKENIZERS[kind].train)(
            texts,
            vocabulary_size=settings.vocabulary_size if is_sized else None,
            lowercase=settings.lowercase,
            normalization=settings.normalization,
            placeholders=settings.placeholders,
        )

    kinds = settings.source_tokenizer, settings.target_tokenizer
    sources = [*map(text_of, corpus.sources)] if settings.tags else corpus.sources
    needs_one = kinds[0] == "subword" or settings.copy or settings.made_up
    if kinds[0] == kinds[1] and needs_one:
        source = target = learn(kinds[0], sources + corpus.targets)
    else:
        source, target = learn(kinds[0], sources), learn(kinds[1], corpus.targets)
    return TaggedTokenizer.around(source, corpus.sources) if settings.tags else source, target
