"""The graphs from ids to ids that search, sample, score and encode.

Python and the SavedModel run the same ones. None uses XLA, so one trace serves every batch size
and length.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.data.batching import shift_right
from kseq2seq.data.reversal import backwards
from kseq2seq.data.spelling import Spelling
from kseq2seq.data.tokenizers import EOS, SOS, Tokenizer
from kseq2seq.layers.decoder import DecoderState, Repeats
from kseq2seq.layers.losses import token_losses
from kseq2seq.layers.network import Network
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
from kseq2seq.search.options import LENGTH_SLACK, MAX_OUTPUT_LENGTH, Constraints, SearchOptions
from kseq2seq.search.sampling import Sampler, sample
from kseq2seq.search.shrinking import run_shrinking
from kseq2seq.search.step import Nest, SearchResult, Step
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.translator.statistics import Statistics

_MBR_SAMPLER = Sampler(top_k=10, top_p=0.8)
"""It cuts off the long tail of unlikely tokens that label smoothing gives a model."""

SourceIds = tuple[tf.Tensor, ...]
"""A batch of sources as each member reads them: `[batch, source]` ids."""


@dataclass(frozen=True)
class Member:
    """One model of those that translate together. It shares that model's weights."""

    network: Network
    length_ratio: Any
    """A variable: how many target tokens a source token may need."""

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    placeholders: Placeholders | None
    statistics: Statistics
    is_backward: bool


class ConstraintIds(NamedTuple):
    """`Constraints` as the graphs take them. Those that are not given are None."""

    prefixes: tf.Tensor | None = None
    """`[batch, length]` ids, padded with zeros."""

    cannot_follow_prefixes: tf.Tensor | None = None
    """`[batch, vocabulary]`: the tokens that would change how each prefix ends."""

    required: tf.Tensor | None = None
    """`[batch, phrases]`, as bytes, since a phrase counts however it is split into tokens."""

    banned: tf.Tensor | None = None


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
    """Decodes with the mean of the forward members' probabilities.

    Args:
        members: The forward ones come first.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.forward = [member for member in members if not member.is_backward]
        self.backward = [member for member in members if member.is_backward]
        if not self.forward:
            raise ValueError(
                "This is a backward model, which only ranks the outputs of others. Use the whole "
                "training folder, or put it in an Ensemble after a forward model."
            )
        self.tokenizer = members[0].target_tokenizer
        self._trace = lru_cache(maxsize=16)(_trace)

    @cached_property
    def spelling(self) -> Spelling:
        """What the target's tokens spell."""
        with tf.init_scope():
            return Spelling(self.tokenizer)

    @cached_property
    def is_foreign(self) -> np.ndarray:
        """`[vocabulary]`: the tokens with a letter that no member has learned to write or copy."""
        plain, members = self.tokenizer.plain, self.forward
        can_copy = any(member.network.copy_gate for member in members)
        return np.all([each.statistics.foreign_tokens(plain) for each in members], 0) & (
            not can_copy
        )

    @property
    def length_ratio(self) -> float:
        """The most target tokens that any forward member may need for a source token."""
        return max(float(member.length_ratio.numpy()) for member in self.forward)

    def constraint_ids(self, constraints: Constraints) -> ConstraintIds:
        """From string tensors."""
        prefixes, required, banned = constraints
        ids = ConstraintIds(
            required=None if required is None else self.spelling.phrases(required),
            banned=None if banned is None else self.spelling.banned_phrases(banned),
        )
        if prefixes is None:
            return ids
        return ids._replace(
            prefixes=self.tokenizer.tokenize(prefixes).to_tensor(),
            cannot_follow_prefixes=self.spelling.cannot_follow(prefixes),
        )

    def to_texts(self, ids: tf.Tensor) -> tf.Tensor:
        """`[batch, n]` strings from `[batch, n, length]` ids."""
        batch, count, length = tf.unstack(tf.shape(ids), 3)
        texts = self.tokenizer.detokenize(tf.reshape(ids, [batch * count, length]))
        return tf.reshape(texts, [batch, count])

    def run(self, method: Callable[..., Any], settings: tuple[Any, ...], *tensors: Nest) -> Any:
        """`method(*settings, *tensors)` as a graph, which is traced once for these settings."""
        tensors = _map_given(tf.convert_to_tensor, tensors)
        specs = _map_given(lambda x: tf.TensorSpec([None] * x.shape.rank, x.dtype), tensors)
        return self._trace(method, settings, specs)(*tensors)

    def search(self, options: SearchOptions, inputs: SearchInputs) -> SearchResult:
        """Beam search, or the choice among samples."""
        if options.mbr_samples:
            return self._choose_among_samples(options, inputs)
        return run_shrinking(*self.build_search(options, inputs))

    def _choose_among_samples(self, options: SearchOptions, inputs: SearchInputs) -> SearchResult:
        # Every input draws with the same numbers, so its neighbours change nothing.
        noise = tf.random.stateless_uniform([1, options.mbr_samples, MAX_OUTPUT_LENGTH], [0, 0])
        noise = tf.tile(noise, [tf.shape(inputs.sources[0])[0], 1, 1])
        samples = self.sample(options, _MBR_SAMPLER, inputs, noise)
        return choose_by_mbr(samples, self.to_texts(samples.ids))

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
        for member, ids in zip(self.forward, sources, strict=False):
            logits, attention = member.network(ids, shift_right(labels))
            log_probs.append(-token_losses(labels, logits).cross_entropy)
            attentions.append(attention)
        return mean_probability(log_probs), attentions[0]

    def score_backward(self, sources: SourceIds, outputs: tf.Tensor) -> tf.Tensor:
        """`[batch, n]`: the backward members' mean log probability of `[batch, n, length]` ids."""

        def score_one_rank(labels: tf.Tensor) -> tf.Tensor:
            total = 0.0
            for member, ids in zip(self.backward, sources[len(self.forward) :], strict=True):
                batch = backwards(ids, labels, member.source_tokenizer.untagged().vocabulary_size)
                logits, _ = member.network(*batch.inputs)
                total -= tf.reduce_sum(token_losses(batch.labels, logits).cross_entropy, axis=1)
            return total / len(self.backward)

        # One rank at a time, since the logits of all outputs together would fill the memory.
        by_rank = tf.transpose(tf.pad(outputs, [[0, 0], [0, 0], [0, 1]]), [1, 0, 2])
        options = {"fn_output_signature": tf.float32, "parallel_iterations": 1}
        return tf.transpose(tf.map_fn(score_one_rank, by_rank, **options))

    def encode(self, sources: SourceIds) -> tf.Tensor:
        """The context vectors, those of several members side by side."""
        states = [
            member.network.encode(ids).encoder_state
            for member, ids in zip(self.forward, sources, strict=False)
        ]
        return tf.cast(tf.concat(states, axis=-1), tf.float32)

    def build_search(
        self, options: SearchOptions, inputs: SearchInputs
    ) -> tuple[BeamSearch, ConstrainedState]:
        """Encodes the sources, and gives a search with all its constraints, and its first state."""
        inputs = inputs._replace(sources=inputs.sources[: len(self.forward)])
        step, state, context = self._start(inputs.sources, bool(options.coverage_penalty))
        penalty = partial(_coverage_penalty, options.coverage_penalty)

        spelling, given = self.spelling, inputs.constraints
        processors: list[LogitsProcessor] = [WellFormedOutput(spelling, EOS, inputs.min_length)]
        limits = self._default_limits(inputs.sources)
        if self.is_foreign.any():
            processors.append(NoForeignLetters(self.is_foreign, _is_free(inputs)))
        if options.no_repeat_ngram_size:
            processors.append(NoRepeatedNgrams(options.no_repeat_ngram_size))
        if self.forward[0].placeholders is not None:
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
        limits = _if_affordable(limits, step_costs)

        step, state = constrain(step, state, limits, processors)
        scoring = {"penalty": penalty} if options.coverage_penalty else {}
        return search(step, context, SOS, EOS, limits, options, **scoring), state

    def _each_placeholder_once(self, source_ids: tf.Tensor) -> EachPlaceholderOnce:
        tokenizer = self.tokenizer  # The first member reads its sources with it too.
        ids = tokenizer.placeholder_ids
        counts = tf.math.count_nonzero(tf.equal(source_ids[..., None], ids), 1, dtype=tf.int32)
        return EachPlaceholderOnce(ids, counts, EOS, tokenizer.vocabulary_size)

    def _start(self, sources: SourceIds, with_coverage: bool) -> tuple[Step, Nest, Nest]:
        """The step function of all members together, its first state, and its context."""
        started = [
            member.network.start(ids) for member, ids in zip(self.forward, sources, strict=True)
        ]
        steps, states, contexts = zip(*started, strict=True)

        def step(ids: tf.Tensor, state: _EnsembleState, context: Nest) -> tuple[tf.Tensor, Nest]:
            repeats = Repeats.of(ids)
            contexts = [source._replace(repeats=repeats) for source in context]
            members = zip(steps, state.members, contexts, strict=True)
            results = [stepper(ids, previous, source) for stepper, previous, source in members]
            log_probs, states, attentions = zip(*results, strict=True)
            coverage = state.coverage + attentions[0] if with_coverage else None
            return mean_probability(log_probs), _EnsembleState(states, coverage)

        # Padding counts as covered from the start.
        coverage = tf.cast(tf.equal(sources[0], 0), tf.float32) if with_coverage else None
        return step, _EnsembleState(states, coverage), contexts

    def _matcher(self, phrases: tf.Tensor, is_required: bool) -> PhraseMatcher:
        """In doubt, a required phrase counts as not yet written, and a banned one as written."""
        spelling = self.spelling
        undone_by = partial(spelling.undone_by, in_doubt=is_required)
        return PhraseMatcher.of(phrases, spelling.tokens, EOS, undone_by)

    def _default_limits(self, sources: SourceIds) -> tf.Tensor:
        caps = [
            tf.math.count_nonzero(ids, 1, dtype=tf.float32) * member.length_ratio.value
            for member, ids in zip(self.forward, sources, strict=True)
        ]
        return tf.cast(tf.math.ceil(tf.reduce_max(caps, 0)), tf.int32) + LENGTH_SLACK


def _trace(method: Callable[..., Any], settings: tuple[Any, ...], specs: Nest) -> Any:
    function = tf.function(lambda *tensors: method(*settings, *tensors), autograph=False)
    return function.get_concrete_function(*specs)


def _map_given(function: Callable[[Any], Any], nest: Nest) -> Nest:
    return tf.nest.map_structure(lambda x: None if x is None else function(x), nest)


def _if_affordable(limits: tf.Tensor, step_costs: tf.Tensor) -> tf.Tensor:
    """The length limits, after a check. It is part of the graph, so it guards an export too."""
    fits = tf.reduce_all(step_costs * tf.cast(limits, tf.float32) <= cost.MAX_COST)
    with tf.control_dependencies([tf.debugging.Assert(fits, [cost.TOO_COSTLY])]):
        return tf.identity(limits)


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
