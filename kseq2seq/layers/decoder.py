"""The decoder: a whole target at once for training, or one token at a time for search."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kseq2seq import checks
from kseq2seq.layers.attention import (
    ATTENTIONS,
    Attended,
    Attention,
    Keys,
    LuongAttention,
    MultiHeadAttention,
)
from kseq2seq.layers.cells import CELLS, CellState
from kseq2seq.layers.dropout import Dropout
from kseq2seq.layers.matmul import Dense
from kseq2seq.layers.readout import DeepReadout
from kseq2seq.layers.scan import (
    Multiply,
    Nest,
    multiplier,
    reshape_leading,
    scan,
    swap_batch_and_time,
)


class Source(NamedTuple):
    """What every step reads and none changes. Parts that a decoder has no use for are `()`."""

    keys: Keys | tuple[()]
    vectors: tf.Tensor | tuple[()]
    ids: tf.Tensor | tuple[()] = ()
    """For a model that copies."""


class DecoderState(NamedTuple):
    """What one step hands to the next. Parts that a decoder has no use for are `()`."""

    cells: tuple[CellState, ...]
    attention: Nest = ()
    combined: tf.Tensor | tuple[()] = ()
    """W·[s; context] + b, when attention runs inside the loop."""

    weights: tf.Tensor | tuple[()] = ()
    """The attention weights that went with it."""


class DecoderOutput(NamedTuple):
    """The decoder's result. From `step`, the target axis is missing."""

    vectors: tf.Tensor
    """`[batch, target, output_width]`, ready for an output layer."""

    attention: tf.Tensor | None
    """`[batch, target, source]`, or None without attention."""


@keras.saving.register_keras_serializable(package="kseq2seq")
class Decoder(keras.layers.Layer):
    """A stack of recurrent layers that writes the target, attending to the encoder's memory.

    Calling the layer is teacher forcing, and builds it. `step` gives the same, token by token:

    >>> decoder = Decoder(8, attention=LuongAttention("general"))
    >>> inputs, memory, mask = tf.ones([2, 4, 3]), tf.ones([2, 5, 6]), tf.sequence_mask([5, 2])
    >>> decoder(inputs, memory, mask).vectors.shape
    TensorShape([2, 4, 8])
    >>> state, source = decoder.initial_state(memory, mask), decoder.prepare(memory, mask)
    >>> output, state = decoder.step(inputs[:, 0], state, source)
    >>> output.vectors.shape, output.attention.shape
    (TensorShape([2, 8]), TensorShape([2, 5]))

    Args:
        units: The width of each layer.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: How many layers are stacked.
        attention: An `Attention` layer, or one of `"multi-head"`, `"bahdanau"`, `"dot"`,
            `"general"`, `"concat"`, `"local-m"` and `"local-p"`. With None, the decoder sees the
            source only through the encoder's last state.
        input_feeding: Hand tanh(W·[s; context]) to the next step. By default on with
            `LuongAttention`, as in the paper, and otherwise off.
        readout: `"tanh"` outputs that same vector, `units` wide. `"deep"` adds shortcuts from the
            previous token and the attended source words, and a feed-forward block; it is as wide
            as the inputs. By default deep with `MultiHeadAttention`, and otherwise tanh.
        dropout: The rate on the inputs, between layers, on the fed vector and on the output.
    """

    def __init__(
        self,
        units: int = 256,
        *,
        cell: str = "lstm",
        num_layers: int = 1,
        attention: Attention | str | None = "multi-head",
        input_feeding: bool | None = None,
        readout: str | None = None,
        dropout: float = 0.25,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if attention is None:
            checks.reject_if_given("it needs `attention`.", input_feeding=input_feeding or None)
        elif not isinstance(attention, Attention):
            attention = ATTENTIONS[checks.choice("attention", attention, ATTENTIONS)]()
        if attention is not None:
            attention.dtype_policy = self.dtype_policy
        if input_feeding is None:
            input_feeding = isinstance(attention, LuongAttention)
        if readout is None:
            readout = "deep" if isinstance(attention, MultiHeadAttention) else "tanh"
        self.units = checks.integer("units", units)
        self.cell = checks.choice("cell", cell, CELLS)
        self.num_layers = checks.integer("num_layers", num_layers)
        self.attention: Any = attention
        self.input_feeding = checks.choice("input_feeding", input_feeding, (True, False))
        self.readout = checks.choice("readout", readout, ("tanh", "deep"))
        self.dropout = checks.fraction("dropout", dropout)
        self.drop = Dropout(dropout, dtype=self.dtype_policy, name="dropout")

    def build(
        self,
        inputs_shape: Any,
        memory_shape: Any,
        encoder_state_shape: Any = None,
        source_vectors_shape: Any = None,
    ) -> None:
        self.output_width = inputs_shape[-1] if self.readout == "deep" else self.units
        self.cells = [
            CELLS[self.cell](width, self.units, dtype=self.dtype_policy, name=f"cell_{depth}")
            for depth, width in enumerate([inputs_shape[-1]] + [self.units] * (self.num_layers - 1))
        ]
        state_width = self.num_layers * self.cells[0].state_parts * self.units
        self.bridge = Dense(state_width, "tanh", dtype=self.dtype_policy, name="bridge")
        self.bridge.build((None, (encoder_state_shape or memory_shape)[-1]))

        context_width, has_state = self._build_attention(memory_shape[-1])
        self._before_cell = self.attention is not None and self.attention.before_cell
        self._attends_in_loop = self.input_feeding or self._before_cell or has_state
        # What enters the first cell beside the token: Bahdanau's context, and the fed vector.
        feedback_width = context_width * self._before_cell + self.output_width * self.input_feeding
        if feedback_width:
            self.feedback_kernel = self.add_weight(
                shape=(feedback_width, self.cells[0].width), name="feedback_kernel"
            )
        self.combine = Dense(self.output_width, dtype=self.dtype_policy, name="combine")
        self.combine.build((None, self.units + context_width))

        self._lexical = bool(self.readout == "deep" and context_width and source_vectors_shape)
        if self._lexical and source_vectors_shape[-1] != self.output_width:
            raise ValueError("`source_vectors` must be as wide as `inputs`, or be left out.")
        if self.readout == "deep":
            self.deep_readout = DeepReadout(
                self.output_width,
                lexical=self._lexical,
                dropout=self.dropout,
                dtype=self.dtype_policy,
                name="deep_readout",
            )

    def prepare(
        self, memory: tf.Tensor, mask: tf.Tensor, source_vectors: tf.Tensor | None = None
    ) -> Source:
        """Does the work that depends on the source alone. The result is a search's `context`."""
        self._require_built()
        if self._lexical and source_vectors is None:
            raise ValueError("This decoder was built with `source_vectors`; pass them here too.")
        memory, mask = tf.cast(memory, self.compute_dtype), tf.cast(mask, tf.bool)
        return Source(
            keys=() if self.attention is None else self.attention.prepare(memory, mask),
            vectors=tf.cast(source_vectors, self.compute_dtype) if self._lexical else (),
        )

    def initial_state(
        self, memory: tf.Tensor, mask: tf.Tensor, encoder_state: tf.Tensor | None = None
    ) -> DecoderState:
        """The state before the first token, from `encoder_state` or else the memory's mean."""
        self._require_built()
        if encoder_state is None:
            real = tf.cast(mask, memory.dtype)[..., None]
            encoder_state = tf.reduce_sum(memory * real, 1) / tf.maximum(tf.reduce_sum(real, 1), 1)
        layers = tf.split(self.bridge(encoder_state), self.num_layers, axis=-1)
        cells = tuple(tuple(tf.split(x, self.cells[0].state_parts, axis=-1)) for x in layers)
        if not self._attends_in_loop:
            return DecoderState(cells)
        return DecoderState(
            cells,
            attention=self.attention.initial_state(tf.cast(mask, tf.bool)),
            combined=tf.zeros([tf.shape(mask)[0], self.output_width], self.compute_dtype),
            weights=tf.zeros_like(mask, tf.float32),
        )

    def call(
        self,
        inputs: tf.Tensor,
        memory: tf.Tensor,
        mask: tf.Tensor,
        encoder_state: tf.Tensor | None = None,
        source_vectors: tf.Tensor | None = None,
        training: bool = False,
    ) -> DecoderOutput:
        """Teacher forcing.

        Args:
            inputs: `[batch, target, width]`, the vectors of the true previous tokens.
            memory: `[batch, source, width]`.
            mask: `[batch, source]`, true at the memory's real positions.
            encoder_state: `[batch, width]`, see `initial_state`.
            source_vectors: The source's embeddings, for the deep readout's shortcut. Optional.
            training: Apply dropout.
        """
        source = self.prepare(memory, mask, source_vectors)
        inputs = self.drop(inputs, training=training)
        sequence = swap_batch_and_time(inputs)
        # The attention's weights pass through the loop as tensors, to get their gradients.
        variables = self.attention.trainable_weights if self._attends_in_loop else []

        def advance(inputs: Any, state: DecoderState, constants: Any, multiply: Multiply) -> Nest:
            (projected, dropout), (keys, biases, values) = inputs, constants
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                return self._advance(projected, dropout, state, keys, biases, multiply)

        kernels, biases = self._loop_weights()
        states = scan(
            advance,
            inputs=(self.cells[0].project(sequence), self._loop_dropout(sequence, training)),
            state=self.initial_state(memory, mask, encoder_state),
            constants=(
                source.keys if self._attends_in_loop else (),
                biases,
                [tf.convert_to_tensor(variable.value) for variable in variables],
            ),
            kernels=kernels,
            training=training,
        )
        return self._read_out(inputs, swap_batch_and_time(states), source, training)

    def step(
        self, inputs: tf.Tensor, state: DecoderState, source: Source
    ) -> tuple[DecoderOutput, DecoderState]:
        """Reads one token, `[batch·beam, width]`. `source` stays `[batch, ...]`, untiled."""
        inputs = tf.cast(inputs, self.compute_dtype)
        kernels, biases = self._loop_weights()
        projected = self.cells[0].project(inputs)
        state = self._advance(projected, {}, state, source.keys, biases, multiplier(kernels))
        return self._read_out(inputs, state, source, training=False), state

    def compute_mask(self, inputs: tf.Tensor, previous_mask: tf.Tensor | None) -> None:
        """Masks are passed on by hand, never attached to tensors."""

    def get_config(self) -> dict[str, Any]:
        names = ("units", "cell", "num_layers", "input_feeding", "readout", "dropout")
        config = super().get_config() | {name: getattr(self, name) for name in names}
        return config | {"attention": keras.saving.serialize_keras_object(self.attention)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Decoder":
        attention = keras.saving.deserialize_keras_object(config["attention"])
        return cls(**config | {"attention": attention})

    def _require_built(self) -> None:
        if not self.built:
            raise ValueError("Call the decoder on a batch first, so that it learns its widths.")

    def _build_attention(self, memory_width: int) -> tuple[int, bool]:
        """Tries the attention once. Returns its context's width, and whether it has a state."""
        if self.attention is None:
            return 0, False
        if not self.attention.built:
            self.attention.build((None, None, self.units), (None, None, memory_width))
        mask = tf.ones([1, 1], tf.bool)
        keys = self.attention.prepare(tf.zeros([1, 1, memory_width], self.compute_dtype), mask)
        state = self.attention.initial_state(mask)
        attended = self._attend(tf.zeros([1, self.units], self.compute_dtype), keys, state)
        return attended.context.shape[-1], bool(tf.nest.flatten(state))

    def _loop_weights(self) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        """The kernels and biases that `_advance` uses, by name."""
        kernels = {f"{cell.name}/recurrent": cell.recurrent_kernel for cell in self.cells}
        kernels |= {cell.name: cell.kernel for cell in self.cells[1:]}
        biases = {cell.name: cell.bias for cell in self.cells[1:]}
        if self._before_cell or self.input_feeding:
            kernels["feedback"] = self.feedback_kernel
        if self._attends_in_loop:
            kernels["combine"], biases["combine"] = self.combine.kernel, self.combine.bias
        return tf.nest.map_structure(self.cells[0].read, (kernels, biases))

    def _loop_dropout(self, sequence: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        """Dropout factors for every step, drawn ahead because the loop must be repeatable."""
        if not (training and self.dropout):
            return {}
        widths = {cell.name: self.units for cell in self.cells[1:]}
        if self.input_feeding:
            widths["fed"] = self.output_width
        time, batch = tf.shape(sequence)[0], tf.shape(sequence)[1]
        return {
            name: self.drop(tf.ones([time, batch, width], sequence.dtype), training=True)
            for name, width in widths.items()
        }

    def _advance(
        self,
        projected: tf.Tensor,
        dropout: dict[str, tf.Tensor],
        state: DecoderState,
        keys: Any,
        biases: dict[str, tf.Tensor],
        multiply: Multiply,
    ) -> DecoderState:
        """The part of a step that the next step depends on."""
        feedback = []
        if self._before_cell:
            attended = self._attend(state.cells[-1][0], keys, state.attention)
            feedback.append(attended.context)
        if self.input_feeding:
            feedback.append(tf.tanh(state.combined) * dropout.get("fed", 1))
        if feedback:
            projected += multiply("feedback", tf.concat(feedback, axis=-1))

        cells: list[CellState] = []
        for cell, previous in zip(self.cells, state.cells, strict=True):
            if cells:
                below = cells[-1][0] * dropout.get(cell.name, 1)
                projected = multiply(cell.name, below) + biases[cell.name]
            recurrent = multiply(f"{cell.name}/recurrent", previous[0])
            cells.append(cell.update(projected, recurrent, previous))
        if not self._attends_in_loop:
            return DecoderState(tuple(cells))

        top = cells[-1][0]
        if not self._before_cell:
            attended = self._attend(top, keys, state.attention)
        combined = multiply("combine", tf.concat([top, attended.context], -1)) + biases["combine"]
        return DecoderState(tuple(cells), attended.state, combined, attended.weights)

    def _read_out(
        self, inputs: tf.Tensor, state: DecoderState, source: Any, training: bool
    ) -> DecoderOutput:
        """The rest of a step, which in training runs over all steps at once."""
        leading = tf.shape(inputs)[:-1]
        rank = len(inputs.shape) - 1
        inputs, state = reshape_leading((inputs, state), rank, [tf.reduce_prod(leading)])
        top = state.cells[-1][0]
        if self.attention is None:
            combined, weights = self.combine(top), None
        elif self._attends_in_loop:
            combined, weights = state.combined, state.weights
        else:
            context, weights, _ = self._attend(top, source.keys, ())
            combined = self.combine(tf.concat([top, context], axis=-1))

        if self.readout == "tanh":
            vectors = tf.tanh(combined)
        else:
            words = _average(source.vectors, weights) if self._lexical else None
            vectors = self.deep_readout(combined, inputs, words, training=training)
        output = DecoderOutput(self.drop(vectors, training=training), weights)
        return reshape_leading(output, 1, tf.unstack(leading, rank))

    def _attend(self, query: tf.Tensor, keys: Keys, state: Nest) -> Attended:
        """Attends from `[batch·n, units]`: each source's n queries are consecutive rows."""
        rows, batch = tf.shape(query)[0], tf.shape(keys.mask)[0]
        query, state = reshape_leading((query, state), 1, [batch, rows // batch])
        return reshape_leading(Attended(*self.attention(query, keys, state)), 2, [rows])


def _average(vectors: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """`[batch, source, width]` weighted by `[batch·n, source]`, as `[batch·n, width]`."""
    rows, batch = tf.shape(weights)[0], tf.shape(vectors)[0]
    grouped = reshape_leading(tf.cast(weights, vectors.dtype), 1, [batch, rows // batch])
    return reshape_leading(tf.matmul(grouped, vectors), 2, [rows])
