"""What `fit` learns from the pairs before its first step, by counting."""

from typing import Any

import numpy as np

from kseq2seq.data.alignment import IdPair, Lexicon, learn_lexicon
from kseq2seq.data.batching import Batches, pad_with_eos
from kseq2seq.data.made_up import NewStems, PlaceholderWords
from kseq2seq.data.sentences import sentences_of
from kseq2seq.data.subword_dropout import SubwordDropout
from kseq2seq.data.tokenizers import CharacterTokenizer
from kseq2seq.inference.shortlist import SMALLEST_VOCABULARY, Shortlist


def count_corpus(model: Any, batches: Batches) -> None:
    """Informs the sampled softmax, the model's observations and the batches' variants of pairs."""
    pairs, observed, target = batches.sample(), model.observed, model.target_tokenizer
    if model.candidate_sampler:
        model.candidate_sampler.count(np.concatenate([ids for _, ids in pairs]))
    observed.paragraph_share = max(observed.paragraph_share or 0, _paragraph_share(model, pairs))

    lexicon: Lexicon | None = None
    if target.vocabulary_size >= SMALLEST_VOCABULARY:
        lexicon = learn_lexicon(pairs)
        learned = Shortlist.learn(lexicon, model.source_tokenizer, target)
        observed.shortlist = learned.joined(observed.shortlist) if observed.shortlist else learned
    if model.made_up and isinstance(target, CharacterTokenizer):
        batches.mix_in(NewStems(pairs, target), model.made_up)
    elif model.made_up:
        recipe = PlaceholderWords(pairs, lexicon or learn_lexicon(pairs), target)
        batches.mix_in(recipe, model.made_up)
    if model.subword_dropout:
        batches.mix_in(SubwordDropout(model.source_tokenizer.untagged(), model.subword_dropout), 1)


def _paragraph_share(model: Any, pairs: list[IdPair]) -> float:
    ids = pad_with_eos([source for source, _ in pairs[:: 1 + len(pairs) // 1000]])
    texts = model.source_tokenizer.detokenize(ids).numpy()
    return float(np.mean([len(sentences_of(text.decode())) > 1 for text in texts]))
