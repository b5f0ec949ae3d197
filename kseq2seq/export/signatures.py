"""A network as two functions of named tensors, which LiteRT and ONNX both convert."""

from typing import Any

import tensorflow as tf

from kseq2seq.layers.decoder import Repeats
from kseq2seq.layers.network import Network

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]


class Signatures:
    """`encode` gives the tensors that `step` takes, and `step` gives those of them that change.

    The `source_…` tensors have a row for each source. The tokens and the `state_…` tensors have a
    row for each prefix, and every source has equally many prefixes. Trace `encode` first.

    Args:
        network: The model's weights.
        batch_size: How many sources there are, or None for any number.
    """

    def __init__(self, network: Network, batch_size: int | None) -> None:
        self._network, self._batch_size = network, batch_size
        self._layouts: dict[str, Any] = {}

    def encode(self, ids: tf.Tensor) -> Tensors:
        """Reads `[sources, length]` ids."""
        _, state, source = self._network.start(ids)
        nests = {"state": state, "source": source}
        self._layouts = tf.nest.map_structure(tf.TensorSpec.from_tensor, nests)
        return _named("state", state) | _named("source", source)

    def step(self, token: tf.Tensor, **tensors: tf.Tensor) -> Tensors:
        """The next token's `log_probs`, the next state, and the `attention` if there is one."""
        state, source = (
            tf.nest.pack_sequence_as(layout, [tensors[name] for name in _named(kind, layout)])
            for kind, layout in self._layouts.items()
        )
        if self._batch_size is None:  # In a batch of beams, most rows read the same few tokens.
            different, places = tf.unique(token)  # tf2onnx cannot convert `Repeats.of`.
            firsts = tf.argmax(tf.cast(tf.equal(different[:, None], token), tf.float32), axis=1)
            source = source._replace(repeats=Repeats(firsts, places))
        log_probs, state, attention = self._network.stepper()(token, state, source)
        outputs = {"log_probs": log_probs} | _named("state", state)
        return outputs if attention is None else outputs | {"attention": attention}

    def encode_inputs(self) -> Specs:
        """The arguments of `encode`."""
        return {"ids": tf.TensorSpec([self._batch_size, None], tf.int32, "ids")}

    def step_inputs(self) -> Specs:
        """The arguments of `step`."""
        specs = {"token": tf.TensorSpec([None], tf.int32, "token")}
        for kind, rows in (("state", None), ("source", self._batch_size)):
            for name, spec in _named(kind, self._layouts[kind]).items():
                specs[name] = tf.TensorSpec([rows, *spec.shape[1:]], spec.dtype, name)
        return specs


def _named(kind: str, nest: Any) -> dict[str, Any]:
    return {f"{kind}_{index}": x for index, x in enumerate(tf.nest.flatten(nest))}
