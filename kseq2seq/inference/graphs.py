"""Graphs from a batch of strings to ids: what Python and a SavedModel both run."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq import checks
from kseq2seq.data.batching import MAX_LENGTH, decoder_ids, pad_ragged
from kseq2seq.data.spelling import Spelling
from kseq2seq.data.tokenizers import EOS, SOS, Tokenizer
from kseq2seq.layers.network import Network
from kseq2seq.losses import token_losses
from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.constraints.grid import GridSearch
from kseq2seq.search.constraints.matcher import Automata
from kseq2seq.search.constraints.rules import Rules
from kseq2seq.search.constraints.user import Requirements, ban_phrases, force_prefixes
from kseq2seq.search.mbr import expected_chrf
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions
from kseq2seq.search.sampling import Sampler, sample
from kseq2seq.search.step import IMPOSSIBLE, Nest, SearchResult, State

Wording = dict[str, tf.Tensor]
"""Those of `WORDING_SPECS` that are given."""

WORDING_SPECS = {
    "prefixes": tf.TensorSpec([None], tf.string, name="prefixes"),
    "required": tf.TensorSpec([None, None], tf.string, name="required"),
    "banned": tf.TensorSpec([None, None], tf.string, name="banned"),
}

TEXTS = tf.TensorSpec([None], tf.string, name="text")
_IDS = tf.TensorSpec([None, None], tf.int32)

LENGTH_SLACK = 10
"""An output may have this many tokens more than the source's length times the length ratio."""

_MBR_SAMPLER = Sampler(top_k=10, top_p=0.8)
"""It cuts off the tail that label smoothing gives a model."""


class Member(NamedTuple):
    """One model, as far as decoding is concerned."""

    network: Network
    source_tokenizer: Tokenizer
    length_ratio: Any


class Decoding:
    """Decodes with one model, or with the mean of several models' probabilities.

    Nothing here uses XLA, so one trace serves every batch size and length.
    """

    def __init__(self, members: Sequence[Member], target_tokenizer: Tokenizer) -> None:
        self.members, self.target_tokenizer = members, target_tokenizer
        self.graph = lru_cache(maxsize=16)(self._graph)

    @cached_property
    def rules(self) -> Rules:
        """What the target tokenizer forbids."""
        ids = np.arange(self.target_tokenizer.vocabulary_size)
        with tf.init_scope():
            blank = self.target_tokenizer.blank_ids()
        return Rules(np.isin(ids, self.target_tokenizer.unwritable_ids()), np.isin(ids, blank), EOS)

    @cached_property
    def spelling(self) -> Spelling:
        """How the target tokenizer spells."""
        with tf.init_scope():
            return Spelling(self.target_tokenizer)

    def pose(
        self, options: SearchOptions, texts: tf.Tensor, wording: Wording, bounds: Any
    ) -> tuple[BeamSearch, State]:
        """Encodes the sources, and binds the step function to the rules and the wording.

        `bounds` is `options.bounds()`, apart so that new lengths need no new trace.
        """
        sources = [_source_ids(member.source_tokenizer, texts) for member in self.members]
        started = [m.network.start(ids) for m, ids in zip(self.members, sources, strict=True)]
        steps, states, context = map(list, zip(*started, strict=True))
        state: State = {"models": states}
        penalty = None
        if options.coverage_penalty:
            self.require_attention(coverage_penalty=True)
            state["coverage"] = tf.cast(tf.equal(sources[0], 0), tf.float32)  # Padding is covered.
            penalty = partial(_coverage_penalty, options.coverage_penalty)

        limits = self._default_limits(sources)
        if "prefixes" in wording:
            prefixes = self.target_tokenizer.tokenize(wording["prefixes"])
            limits += tf.cast(prefixes.row_lengths(), tf.int32)
        if "required" in wording:
            requirements = self.requirements(wording["required"])
            needed = tf.reduce_sum(requirements.sizes, axis=1)
            limits += needed
        shortest, longest = tf.unstack(bounds)
        limits = tf.where(
            longest > 0, longest, tf.clip_by_value(limits, shortest, MAX_OUTPUT_LENGTH)
        )

        step, state = self.rules.impose(
            partial(_joint_step, steps), state, shortest, limits, options.no_repeat_ngram_size
        )
        if "prefixes" in wording:
            cannot_follow = self.spelling.cannot_follow(wording["prefixes"])
            step, state = force_prefixes(step, state, prefixes.to_tensor(), cannot_follow)
        if "banned" in wording:
            step, state = ban_phrases(step, state, self._automata(wording["banned"]))
        search: Any = BeamSearch
        if "required" in wording:
            step, state = requirements.impose(step, state, EOS)
            search = partial(GridSearch, requirements=requirements, beams=tf.reduce_max(needed) + 1)
        return search(step, context, SOS, EOS, limits, options, penalty), state

    def requirements(self, phrases: tf.Tensor) -> Requirements:
        """What it takes to write `[batch, count]` phrases."""
        automata = self._automata(phrases)
        usable = ~self.rules.unwritable & (np.arange(len(self.rules.blank)) != EOS)
        return Requirements(automata, automata.distances(usable))

    def require_attention(self, **arguments: bool) -> None:
        """Refuses the arguments that are on, if the first member has no attention."""
        if self.members[0].network.decoder.attention is None:
            given = {name: value or None for name, value in arguments.items()}
            checks.reject_if_given("this model has no attention.", **given)

    def search(
        self, options: SearchOptions, texts: tf.Tensor, wording: Wording, bounds: Any
    ) -> SearchResult:
        """Beam search, or the choice among samples."""
        if options.mbr_samples:
            return self._consensus(options, texts, wording, bounds)
        search, state = self.pose(options, texts, wording, bounds)
        return search.run_shrinking(state)

    def sample(
        self,
        options: SearchOptions,
        sampler: Sampler,
        texts: tf.Tensor,
        wording: Wording,
        bounds: Any,
        noise: tf.Tensor,
    ) -> SearchResult:
        """Random outputs, from `[batch, samples, time]` uniform numbers."""
        search, state = self.pose(options, texts, wording, bounds)
        ends = {"start_id": SOS, "end_id": EOS, "limits": search.limits}
        return sample(
            search.step, state, context=search.context, sampler=sampler, noise=noise, **ends
        )

    @cached_property
    def join(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """Padded rows of ids to texts, as a graph; eagerly this takes milliseconds."""
        return tf.function(self.target_tokenizer.detokenize, [_IDS], autograph=False)

    def detokenize(self, result: SearchResult) -> tf.Tensor:
        """`[batch, n_best]` texts."""
        rows = tf.reshape(result.ids, [tf.size(result.scores), tf.shape(result.ids)[-1]])
        return tf.reshape(self.target_tokenizer.detokenize(rows), tf.shape(result.scores))

    def force(self, texts: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The log probability of each label, and the first member's attention."""
        log_probs, attentions = [], []
        for network, tokenizer, _ in self.members:
            logits, attention = network(_source_ids(tokenizer, texts), decoder_ids(labels))
            log_probs.append(-token_losses(labels, logits).cross_entropy)
            attentions.append(attention)
        return _mean_probability(log_probs), attentions[0]

    def encode(self, texts: tf.Tensor) -> tf.Tensor:
        """The context vectors, those of several members side by side."""
        states = [
            network.encode(_source_ids(tokenizer, texts)).encoder_state
            for network, tokenizer, _ in self.members
        ]
        return tf.cast(tf.concat(states, axis=-1), tf.float32)

    def _graph(
        self, name: str, *settings: Any, wording: tuple[str, ...] = ()
    ) -> Callable[..., Any]:
        """One of the methods above as a `tf.function`, with its first arguments fixed."""
        given = [{name: WORDING_SPECS[name] for name in wording}, tf.TensorSpec([2], tf.int32)]
        extra = {
            "search": given,
            "sample": [*given, tf.TensorSpec([None, None, None])],
            "force": [_IDS],
        }
        method = partial(getattr(self, name), *settings)
        return tf.function(method, [TEXTS, *extra.get(name, [])], autograph=False)

    def _consensus(
        self, options: SearchOptions, texts: tf.Tensor, wording: Wording, bounds: Any
    ) -> SearchResult:
        """Every input draws with the same numbers, so its neighbours change nothing."""
        noise = tf.random.stateless_uniform([1, options.mbr_samples, MAX_OUTPUT_LENGTH], [0, 0])
        noise = tf.tile(noise, [tf.size(texts), 1, 1])
        drawn = self.sample(options, _MBR_SAMPLER, texts, wording, bounds, noise)
        scores = tf.where(drawn.lengths > 0, expected_chrf(self.detokenize(drawn)), IMPOSSIBLE)
        best = tf.math.top_k(scores).indices
        return SearchResult(*(tf.gather(x, best, batch_dims=1) for x in (*drawn[:2], scores)))

    def _default_limits(self, sources: list[tf.Tensor]) -> tf.Tensor:
        caps = [
            tf.math.count_nonzero(ids, 1, dtype=tf.float32) * member.length_ratio.value
            for member, ids in zip(self.members, sources, strict=True)
        ]
        return tf.cast(tf.math.ceil(tf.reduce_max(caps, 0)), tf.int32) + LENGTH_SLACK

    def _automata(self, phrases: tf.Tensor) -> Automata:
        return Automata.of(self.spelling.phrases(phrases), self.spelling.tokens, EOS)


def _joint_step(
    steps: Any, ids: tf.Tensor, state: State, contexts: Nest
) -> tuple[tf.Tensor, State]:
    members = zip(steps, state["models"], contexts, strict=True)
    results = [step(ids, own, context) for step, own, context in members]
    log_probs, states, attentions = map(list, zip(*results, strict=True))
    if "coverage" in state:
        state = state | {"coverage": state["coverage"] + attentions[0]}
    return _mean_probability(log_probs), state | {"models": states}


def _coverage_penalty(weight: float, state: State) -> tf.Tensor:
    """β·Σᵢ log min(Σⱼ αⱼᵢ, 1), of Wu et al. (2016). No attention at all counts as 1e-10."""
    return weight * tf.reduce_sum(tf.math.log(tf.clip_by_value(state["coverage"], 1e-10, 1)), 1)


def _source_ids(tokenizer: Tokenizer, texts: tf.Tensor) -> tf.Tensor:
    ids = tokenizer.tokenize(texts)
    is_short = tf.reduce_all(ids.row_lengths() <= MAX_LENGTH)
    message = f"A text is longer than the limit of {MAX_LENGTH} tokens. Split it into sentences."
    with tf.control_dependencies([tf.debugging.Assert(is_short, [message])]):
        return tf.identity(pad_ragged(ids))


def _mean_probability(log_probs: list[tf.Tensor]) -> tf.Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return tf.reduce_logsumexp(tf.stack(log_probs), axis=0) - float(np.log(len(log_probs)))
