"""What `fit` learns from the pairs before its first step, by counting."""

import warnings
from dataclasses import replace
from functools import partial

import keras
import numpy as np

from kseq2seq.common import checks
from kseq2seq.data.alignment import IdPair, learn_lexicon
from kseq2seq.data.batching import Augmentation, Batches
from kseq2seq.data.made_up import (
    HiddenNumbers,
    NewStems,
    PlaceholderWords,
    SwappedPairs,
    WrappedWords,
)
from kseq2seq.data.subword_dropout import SubwordDropout
from kseq2seq.data.tokenizers import CharacterTokenizer, SubwordTokenizer, WordTokenizer
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import habits_of, task_of
from kseq2seq.pairs.stream import Pairs, parts_of
from kseq2seq.search.options import LENGTH_SLACK
from kseq2seq.text.habits import RULES, Habits
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.text.reach import without_harmful_rules
from kseq2seq.text.rules import rules_for
from kseq2seq.translator.statistics import Statistics
from kseq2seq.upgrades import CURRENT, Conventions

_COUNTED_PAIRS = 30_000

_PAIRS_OF_A_NEW_TASK = 100
"""Fewer further pairs, such as some corrections, cost a trained model none of its text rules."""


def count_corpus(
    model: keras.Model, corpus: Pairs, batches: Batches, conventions: Conventions = CURRENT
) -> Statistics:
    """The model's statistics with this corpus. Its batches get their augmentations."""
    pairs, before, tokenizer = batches.sample(), model.statistics, model.source_tokenizer.plain
    if model.candidate_sampler:
        model.candidate_sampler.count(np.concatenate([ids for _, ids in pairs]))
    habits = _checked_habits(model, parts_of(corpus)[0][0].sample(_COUNTED_PAIRS))
    augmentations = _augmentations(model, pairs, habits)
    if not conventions.makes_up_numbers_and_tags:
        augmentations = [a for a in augmentations if type(a) not in (HiddenNumbers, WrappedWords)]
    batches.augment(augmentations)
    if conventions.rounds_shapes:
        batches.round_shapes()
    counted = replace(before, habits=habits).with_tokens(batches.sources.ids, batches.targets.ids)
    sources = (source for source, _ in corpus) if tokenizer.has_tags else ()
    return counted.with_tags({tuple(tokenizer.tags_of(source)) for source in sources})


def _checked_habits(model: keras.Model, sample: Corpus) -> Habits:
    """The model's habits with these pairs, but for the text rules that their targets break."""
    tokenizer, statistics = model.source_tokenizer, model.statistics
    before = model.translator.card.habits if statistics.are_counted else None
    task = statistics.planned_task or (before.task if before else task_of(sample))
    if tokenizer.lowercase:
        sample = Corpus(map(str.lower, sample.sources), map(str.lower, sample.targets))
    habits = habits_of(sample, task, tokenizer.has_tags)
    if before:
        habits = before.extended(habits)
        if len(sample) < _PAIRS_OF_A_NEW_TASK:
            return habits
    tags = tokenizer.tags if tokenizer.has_tags else ()
    make_rules = partial(rules_for, placeholders=model.placeholders, tags=tags)
    habits, harm = without_harmful_rules(habits, [*sample.filled()], make_rules)
    for rule, share in harm.items():
        warnings.warn(
            f"This model does without one rule for text, {RULES[rule][0]}, which would put "
            f"{share:.0%} of the training targets out of its reach.",
            stacklevel=4,
        )
    return habits


def note_lengths(model: keras.Model, sources: np.ndarray, targets: np.ndarray) -> None:
    """Raises the output tokens allowed per source token until 99.5% of these targets fit."""
    sources, targets = sources[sources > 0], targets[sources > 0]
    if len(sources):
        needed = np.quantile((targets - LENGTH_SLACK) / sources, 0.995, method="inverted_cdf")
        typical = np.median(targets / sources)
        model.length_ratio.assign(max(model.length_ratio.numpy(), needed, typical))


def _augmentations(model: keras.Model, pairs: list[IdPair], habits: Habits) -> list[Augmentation]:
    """Those that the model asks for, in the order in which they are applied."""
    found: list[Augmentation] = []
    target, share = model.target_tokenizer, model.made_up
    if share and isinstance(target, CharacterTokenizer):
        found.append(NewStems(pairs, target, share))
    elif share:
        lexicon = learn_lexicon(pairs)
        found.append(PlaceholderWords(pairs, lexicon, target, share))
        if habits.hides_names or "numbers" not in habits.rewritten:  # Either rule hides numbers.
            found.append(HiddenNumbers(pairs, target))
        found.append(WrappedWords(pairs, lexicon, target, share / 2))
    if model.subword_dropout:
        found.append(SubwordDropout(model.source_tokenizer.untagged(), model.subword_dropout))
    if model.swapped:
        found.append(SwappedPairs(model.swapped))
    return found


def check_augmentations(model: keras.Model) -> None:
    """Refuses the augmentations and the placeholders that the vocabularies have no way to use."""
    source, target, placeholders = (
        model.source_tokenizer,
        model.target_tokenizer,
        model.placeholders,
    )
    if not isinstance(source.untagged(), SubwordTokenizer):
        reason = "the source's tokens are not subwords."
        checks.reject_if_on(reason, subword_dropout=model.subword_dropout)
    if not (source is target and isinstance(source, SubwordTokenizer)):
        reason = "it needs one tokenizer of subwords for both sides, and no tags."
        checks.reject_if_on(reason, swapped=model.swapped)
    if not model.shares_tokenizer or isinstance(target, WordTokenizer):
        reason = "it needs one tokenizer of subwords or characters for both sides."
        checks.reject_if_given(reason, placeholders=placeholders, made_up=model.made_up or None)
    elif placeholders is not None:
        checks.instance(
            "placeholders", placeholders, Placeholders, "Placeholders.for_names(corpus)"
        )
        if not (target.placeholder_ids and model.made_up):
            raise ValueError(
                "`placeholders` needs made-up pairs that teach them, such as `made_up=0.1`, and a "
                "tokenizer that was trained with placeholders=True."
            )
    elif isinstance(target, SubwordTokenizer):
        checks.reject_if_on("for subwords it needs `placeholders`.", made_up=model.made_up)
