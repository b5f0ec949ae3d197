"""The graphs from ids to ids that search, sample, score and encode.

Python and the SavedModel run the same ones. None uses XLA, so one trace serves every batch size
and length.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.data.batching import shift_right
from kseq2seq.data.tokenizers import EOS, SOS
from kseq2seq.layers.decoder import DecoderState, Repeats
from kseq2seq.layers.losses import token_losses
from kseq2seq.search import cost
from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.constraints.grid import GridBeamSearch
from kseq2seq.search.constraints.matcher import PhraseMatcher
from kseq2seq.search.constraints.phrases import BannedPhrases, ForcedPrefix, RequiredPhrases
from kseq2seq.search.constraints.processors import ConstrainedState, LogitsProcessor, constrain
from kseq2seq.search.constraints.rules import (
    EachPlaceholderOnce,
    NoForeignLetters,
    NoRepeatedNgrams,
    WellFormedOutput,
)
from kseq2seq.search.mbr import choose_by_mbr
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions
from kseq2seq.search.sampling import Sampler, sample
from kseq2seq.search.shrinking import run_shrinking
from kseq2seq.search.step import Nest, SearchResult, Step
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.codec import ConstraintIds, TextCodec
from kseq2seq.translator.parts import Member
from kseq2seq.translator.ranking import ranked_again, rankers_for

LENGTH_SLACK = 10
"""An output may have this many tokens more than the source's length times the length ratio."""

_MBR_SAMPLER = Sampler(top_k=10, top_p=0.8)
"""It cuts off the long tail of unlikely tokens that label smoothing gives a model."""

SourceIds = tuple[tf.Tensor, ...]
"""A batch of sources as each member reads them: `[batch, source]` ids."""


class SearchInputs(NamedTuple):
    """All that may change from one search to the next without a new trace."""

    sources: SourceIds
    constraints: ConstraintIds = ConstraintIds()
    min_length: Any = 0
    max_length: Any = 0
    """0 lets it follow the source's length."""


class _EnsembleState(NamedTuple):
    members: tuple[DecoderState, ...]
    coverage: tf.Tensor | None
    """`[rows, source]`: the first member's attention, summed so far, if a penalty needs it."""


class Graphs:
    """Decodes with the mean of the forward members' probabilities, and then asks the rankers.

    Args:
        members: The forward ones come first.
        codec: The tokenizers. The graphs ask it what the target's tokens spell.
        word_list: One more ranker, if there is one.
    """

    def __init__(
        self, members: Sequence[Member], codec: TextCodec, word_list: WordList | None
    ) -> None:
        self.members, self.codec = [each for each in members if not each.is_backward], codec
        if not self.members:
            raise ValueError(
                "This is a backward model, which only ranks the outputs of others. Use the whole "
                "training folder, or put it in an Ensemble after a forward model."
            )
        self.rankers = rankers_for(members, word_list, codec)
        # A copy gate may write any letter of the source.
        self.is_foreign = np.all(
            [
                each.statistics.foreign_tokens(codec.target_tokenizer)
                & (not each.network.copy_gate)
                for each in self.members
            ],
            axis=0,
        )
        self._forward_share = len(self.members) / len(members)
        self._trace = lru_cache(maxsize=16)(_trace)

    def run(self, method: Callable[..., Any], settings: tuple[Any, ...], *tensors: Nest) -> Any:
        """`method(*settings, *tensors)` as a graph, which is traced once for these settings."""
        tensors = _map_given(tf.convert_to_tensor, tensors)
        specs = _map_given(lambda x: tf.TensorSpec([None] * x.shape.rank, x.dtype), tensors)
        return self._trace(method, settings, specs)(*tensors)

    def search(self, options: SearchOptions, inputs: SearchInputs) -> SearchResult:
        """Beam search, or the choice among samples."""
        if options.mbr_samples:
            return self._choose_among_samples(options, inputs)
        if options.beam_size == 1 or not self.rankers:
            return run_shrinking(*self.build_search(options, inputs))
        whole_beam = replace(options, n_best=options.beam_size)
        found = run_shrinking(*self.build_search(whole_beam, inputs))
        added = sum(ranker(inputs.sources, found.ids) for ranker in self.rankers)
        return ranked_again(
            found, self._forward_share, added, options.length_penalty, options.n_best
        )

    def _choose_among_samples(self, options: SearchOptions, inputs: SearchInputs) -> SearchResult:
        # Every input draws with the same numbers, so its neighbours change nothing.
        noise = tf.random.stateless_uniform([1, options.mbr_samples, MAX_OUTPUT_LENGTH], [0, 0])
        noise = tf.tile(noise, [tf.shape(inputs.sources[0])[0], 1, 1])
        samples = self.sample(options, _MBR_SAMPLER, inputs, noise)
        return choose_by_mbr(samples, self.codec.hypothesis_texts(samples.ids))

    def sample(
        self,
        options: SearchOptions,
        sampler: Sampler,
        inputs: SearchInputs,
        noise: tf.Tensor,
        temperature: Any = 1.0,
    ) -> SearchResult:
        """Random outputs, from `[batch, samples, time]` uniform numbers."""
        return sample(*self.build_search(options, inputs), sampler, noise, temperature)

    def score_targets(
        self, sources: SourceIds, labels: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """By teacher forcing, each label's log probability, and the first member's attention."""
        log_probs, attentions = [], []
        for member, ids in zip(self.members, sources, strict=False):
            logits, attention = member.network(ids, shift_right(labels))
            log_probs.append(-token_losses(labels, logits).cross_entropy)
            attentions.append(attention)
        return mean_probability(log_probs), attentions[0]

    def encode(self, sources: SourceIds) -> tf.Tensor:
        """The context vectors, those of several members side by side."""
        states = [
            member.network.encode(ids).encoder_state
            for member, ids in zip(self.members, sources, strict=False)
        ]
        return tf.cast(tf.concat(states, axis=-1), tf.float32)

    def build_search(
        self, options: SearchOptions, inputs: SearchInputs
    ) -> tuple[BeamSearch, ConstrainedState]:
        """Encodes the sources, and gives a search with all its constraints, and its first state."""
        self.require_attention(coverage_penalty=bool(options.coverage_penalty))
        inputs = inputs._replace(sources=inputs.sources[: len(self.members)])
        step, state, context = self._start(inputs.sources, bool(options.coverage_penalty))
        penalty = partial(_coverage_penalty, options.coverage_penalty)

        spelling, given = self.codec.spelling, inputs.constraints
        processors: list[LogitsProcessor] = [WellFormedOutput(spelling, EOS, inputs.min_length)]
        limits = self._default_limits(inputs.sources)
        if self.is_foreign.any():
            processors.append(NoForeignLetters(self.is_foreign, _is_free(inputs)))
        if options.no_repeat_ngram_size:
            processors.append(NoRepeatedNgrams(options.no_repeat_ngram_size))
        if self.codec.placeholders is not None:
            processors.append(self._each_placeholder_once(inputs.sources[0]))
        if given.prefixes is not None:
            processors.append(ForcedPrefix(given.prefixes, given.cannot_follow_prefixes))
            limits += tf.math.count_nonzero(given.prefixes, 1, dtype=tf.int32)
        if given.banned is not None:
            processors.append(BannedPhrases(self._matcher(given.banned, is_required=False)))
        search: Any = BeamSearch
        needed = tf.zeros_like(limits)  # The tokens that the required phrases take.
        if given.required is not None:
            matcher = self._matcher(given.required, is_required=True)
            required, position = RequiredPhrases(matcher, spelling.unwritable, EOS), len(processors)
            processors.append(required)
            needed = tf.reduce_sum(required.sizes, axis=1)
            limits += needed
            search = partial(
                GridBeamSearch,
                tokens_missing=lambda state: required.tokens_missing(state.processors[position]),
                beams=tf.reduce_max(needed) + 1,
            )
        limits = tf.clip_by_value(limits, inputs.min_length, MAX_OUTPUT_LENGTH)
        limits = tf.where(inputs.max_length > 0, inputs.max_length, limits)
        bans = 0 if given.banned is None else tf.shape(given.banned)[1]
        step_costs = cost.step_cost(options, tf.cast(needed, tf.float32), tf.cast(bans, tf.float32))
        limits = cost.if_affordable(limits, step_costs)

        step, state = constrain(step, state, limits, processors)
        scoring = {"penalty": penalty} if options.coverage_penalty else {}
        return search(step, context, SOS, EOS, limits, options, **scoring), state

    def require_attention(self, **arguments: bool) -> None:
        """Refuses the arguments that are on, if the first member has no attention."""
        if self.members[0].network.decoder.attention is None:
            checks.reject_if_on("this model has no attention.", **arguments)

    def _each_placeholder_once(self, source_ids: tf.Tensor) -> EachPlaceholderOnce:
        tokenizer = self.codec.target_tokenizer  # The first member reads its sources with it too.
        ids = tokenizer.placeholder_ids
        counts = tf.math.count_nonzero(tf.equal(source_ids[..., None], ids), 1, dtype=tf.int32)
        return EachPlaceholderOnce(ids, counts, EOS, tokenizer.vocabulary_size)

    def _start(self, sources: SourceIds, with_coverage: bool) -> tuple[Step, Nest, Nest]:
        """The step function of all members together, its first state, and its context."""
        started = [
            member.network.start(ids) for member, ids in zip(self.members, sources, strict=True)
        ]
        steps, states, contexts = zip(*started, strict=True)

        def step(ids: tf.Tensor, state: _EnsembleState, context: Nest) -> tuple[tf.Tensor, Nest]:
            repeats = Repeats.of(ids)
            contexts = [source._replace(repeats=repeats) for source in context]
            members = zip(steps, state.members, contexts, strict=True)
            results = [own_step(ids, own_state, source) for own_step, own_state, source in members]
            log_probs, states, attentions = zip(*results, strict=True)
            coverage = state.coverage + attentions[0] if with_coverage else None
            return mean_probability(log_probs), _EnsembleState(states, coverage)

        # Padding counts as covered from the start.
        coverage = tf.cast(tf.equal(sources[0], 0), tf.float32) if with_coverage else None
        return step, _EnsembleState(states, coverage), contexts

    def _matcher(self, phrases: tf.Tensor, is_required: bool) -> PhraseMatcher:
        """In doubt, a required phrase counts as not yet written, and a banned one as written."""
        spelling = self.codec.spelling
        undone_by = partial(spelling.undone_by, in_doubt=is_required)
        return PhraseMatcher.of(phrases, spelling.tokens, EOS, undone_by)

    def _default_limits(self, sources: SourceIds) -> tf.Tensor:
        caps = [
            tf.math.count_nonzero(ids, 1, dtype=tf.float32) * member.length_ratio.value
            for member, ids in zip(self.members, sources, strict=True)
        ]
        return tf.cast(tf.math.ceil(tf.reduce_max(caps, 0)), tf.int32) + LENGTH_SLACK


def _trace(method: Callable[..., Any], settings: tuple[Any, ...], specs: Nest) -> Any:
    function = tf.function(lambda *tensors: method(*settings, *tensors), autograph=False)
    return function.get_concrete_function(*specs)


def _map_given(function: Callable[[Any], Any], nest: Nest) -> Nest:
    return tf.nest.map_structure(lambda x: None if x is None else function(x), nest)


def _is_free(inputs: SearchInputs) -> tf.Tensor:
    """`[batch]`: whether an input has neither a prefix nor a required phrase."""
    is_free, given = tf.ones_like(inputs.sources[0][:, 0], tf.bool), inputs.constraints
    for table, blank in ((given.prefixes, 0), (given.required, "")):
        if table is not None:
            is_free &= tf.reduce_all(tf.equal(table, blank), axis=1)
    return is_free


def _coverage_penalty(weight: float, state: ConstrainedState) -> tf.Tensor:
    """β·Σᵢ log min(Σₜ αₜᵢ, 1), of Wu et al. (2016). No attention at all counts as 1e-10."""
    coverage = tf.clip_by_value(state.model.coverage, 1e-10, 1)
    return weight * tf.reduce_sum(tf.math.log(coverage), 1)


def mean_probability(log_probs: Sequence[tf.Tensor]) -> tf.Tensor:
    """The logarithm of the mean of the probabilities."""
    if len(log_probs) == 1:
        return log_probs[0]
    return tf.reduce_logsumexp(tf.stack(log_probs), axis=0) - float(np.log(len(log_probs)))
