"""Several networks as two functions of named tensors, which LiteRT and ONNX both convert."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

from kseq2seq.data.reversal import flipped
from kseq2seq.engines.graphs import Graphs, Member, mean_probability
from kseq2seq.layers.decoder import Repeats

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]


class Signatures:
    """`encode` gives the tensors that `step` takes, and `step` gives those of them that change.

    The `source_…` tensors have a row for each source. The tokens and the `state_…` tensors have a
    row for each prefix, and every source has equally many prefixes. Trace `encode` first.

    Forward members give the mean of their probabilities. Backward ones read the source in reverse
    and give the mean of their log probabilities, which is how they rank an output.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self._networks, self._first = [member.network for member in members], members[0]
        self.weights = [weight for network in self._networks for weight in network.weights]
        self.has_attention = self._networks[0].decoder.attention is not None
        self._layouts: dict[str, Any] = {}

    def encode(self, ids: tf.Tensor) -> Tensors:
        """Reads `[sources, length]` ids."""
        if self._first.is_backward:
            ids = flipped(ids, self._first.source_tokenizer.untagged().vocabulary_size)
        with self._in_float32():
            _, states, sources = zip(*(each.start(ids) for each in self._networks), strict=True)
        nests = {"state": states, "source": sources}
        self._layouts = tf.nest.map_structure(tf.TensorSpec.from_tensor, nests)
        return _named("state", states) | _named("source", sources)

    def step(self, token: tf.Tensor, candidates: Any = None, **tensors: tf.Tensor) -> Tensors:
        """The next token's `log_probs`, the next state, and the first member's `attention`."""
        states, sources = (
            tf.nest.pack_sequence_as(layout, [tensors[name] for name in _named(kind, layout)])
            for kind, layout in self._layouts.items()
        )
        if self._is_batched:  # In a batch of beams, most rows read the same few tokens.
            different, places = tf.unique(token)  # tf2onnx cannot convert `Repeats.of`.
            firsts = tf.argmax(tf.cast(tf.equal(different[:, None], token), tf.float32), axis=1)
            sources = [source._replace(repeats=Repeats(firsts, places)) for source in sources]
        with self._in_float32():
            members = zip(self._networks, states, sources, strict=True)
            results = [
                network.stepper(candidates)(token, state, source)
                for network, state, source in members
            ]
        log_probs, states, (attention, *_) = zip(*results, strict=True)
        is_backward = self._first.is_backward
        mean = sum(log_probs) / len(log_probs) if is_backward else mean_probability(log_probs)
        outputs = {"log_probs": mean} | _named("state", states)
        return outputs if attention is None else outputs | {"attention": attention}

    def encode_inputs(self, batch_size: int | None) -> Specs:
        """The arguments of `encode`, for so many sources, or with None for any number."""
        self._is_batched = batch_size is None
        return {"ids": tf.TensorSpec([batch_size, None], tf.int32, "ids")}

    def step_inputs(self) -> Specs:
        """The arguments of `step`."""
        specs = {"token": tf.TensorSpec([None], tf.int32, "token")}
        for kind, rows in (("state", None), ("source", None if self._is_batched else 1)):
            for name, spec in _named(kind, self._layouts[kind]).items():
                specs[name] = tf.TensorSpec([rows, *spec.shape[1:]], spec.dtype, name)
        return specs

    @contextmanager
    def _in_float32(self) -> Iterator[None]:
        """These runtimes have few operations for 16-bit floats."""
        with ExitStack() as stack:
            for network in self._networks:
                stack.enter_context(network.computing_in("float32"))
            yield


def signatures_of(graphs: Graphs) -> dict[str, Signatures]:
    """The signatures of the forward members and of any backward ones, by their names' prefix."""
    groups = {"": graphs.forward, "backward_": graphs.backward}
    return {prefix: Signatures(members) for prefix, members in groups.items() if members}


def _named(kind: str, nest: Any) -> dict[str, Any]:
    return {f"{kind}_{index}": x for index, x in enumerate(tf.nest.flatten(nest))}
