"""What `fit` learns from the pairs before its first step, by counting."""

from typing import TYPE_CHECKING

import numpy as np

from kseq2seq.data.alignment import IdPair, Lexicon, learn_lexicon
from kseq2seq.data.batching import Augmentation, Batches
from kseq2seq.data.made_up import (
    HiddenNumbers,
    NewStems,
    PlaceholderWords,
    SwappedPairs,
    WrappedWords,
)
from kseq2seq.data.subword_dropout import SubwordDropout
from kseq2seq.data.tokenizers import CharacterTokenizer
from kseq2seq.training.migrations import TODAY, OldWays
from kseq2seq.translator.graphs import LENGTH_SLACK
from kseq2seq.translator.shortlist import SMALLEST_VOCABULARY, Shortlist

if TYPE_CHECKING:
    from kseq2seq.training.fitting import TextModel


def count_corpus(model: "TextModel", batches: Batches, old: OldWays = TODAY) -> None:
    """Gives corpus statistics to the sampled softmax, the shortlist and the augmentations."""
    pairs, observed, target = batches.sample(), model.observed, model.target_tokenizer
    if model.candidate_sampler:
        model.candidate_sampler.count(np.concatenate([ids for _, ids in pairs]))

    lexicon: Lexicon | None = None
    if target.vocabulary_size >= SMALLEST_VOCABULARY:
        lexicon = learn_lexicon(pairs)
        learned = Shortlist.learn(lexicon, model.source_tokenizer, target)
        observed.shortlist = learned.joined(observed.shortlist) if observed.shortlist else learned
    batches.augment(_augmentations(model, pairs, lexicon, old))


def note_lengths(model: "TextModel", sources: np.ndarray, targets: np.ndarray) -> None:
    """Raises the output tokens allowed per source token until 99.5% of these targets fit."""
    sources, targets = sources[sources > 0], targets[sources > 0]
    if len(sources):
        needed = np.quantile((targets - LENGTH_SLACK) / sources, 0.995, method="inverted_cdf")
        typical = np.median(targets / sources)
        model.length_ratio.assign(max(model.length_ratio.numpy(), needed, typical))


def _augmentations(
    model: "TextModel", pairs: list[IdPair], lexicon: Lexicon | None, old: OldWays
) -> list[Augmentation]:
    """Those that the model asks for, in the order in which they are applied."""
    found: list[Augmentation] = []
    target, share = model.target_tokenizer, model.made_up
    if share and isinstance(target, CharacterTokenizer):
        found.append(NewStems(pairs, target, share))
    elif share:
        lexicon = lexicon or learn_lexicon(pairs)
        found.append(PlaceholderWords(pairs, lexicon, target, share))
        if not old.teaches_only_names:
            found += [HiddenNumbers(pairs, target), WrappedWords(pairs, lexicon, target, share / 2)]
    if model.subword_dropout:
        found.append(SubwordDropout(model.source_tokenizer.untagged(), model.subword_dropout))
    if model.swapped:
        found.append(SwappedPairs(model.swapped))
    return found
