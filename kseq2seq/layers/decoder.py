"""The decoder: a whole target at once for training, or one token at a time for search.

Start with `Decoder._advance`, which is one step: attend, recur, combine. The symbols are those of
the guide: h is the encoder's memory, s the decoder's state, y the previous token's vector, α the
attention weights, and a = Σ αᵢhᵢ the context. examples/reference.py has the same in plain NumPy.

Where no step needs the attention of the one before it, as by default, teacher forcing runs only the
cells step by step, and then attends for all the steps at once. Both ways go through `_attend`.
"""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.layers.attention import (
    ATTENTIONS,
    Attended,
    Attention,
    Keys,
    LuongAttention,
    MultiHeadAttention,
)
from kseq2seq.layers.cells import CELLS, CellState, track_for_checkpoints
from kseq2seq.layers.dropout import Dropout
from kseq2seq.layers.matmul import Dense, Multiply, add_bias, matmul
from kseq2seq.layers.readout import DeepReadout
from kseq2seq.layers.scan import scan
from kseq2seq.layers.shapes import Nest, reshape_leading, swap_batch_and_time


class Repeats(NamedTuple):
    """Which rows of a search's step read the same token. In a batch of beams, most rows do."""

    firsts: tf.Tensor
    """`[different tokens]`: the first row that reads each."""

    places: tf.Tensor
    """`[rows]`: which of the different tokens each row reads."""

    @classmethod
    def of(cls, ids: tf.Tensor) -> "Repeats":
        """From the `[rows]` ids that a step is about to read."""
        different, places = tf.unique(ids)
        rows = tf.range(tf.size(ids))
        return cls(tf.math.unsorted_segment_min(rows, places, tf.size(different)), places)


class Source(NamedTuple):
    """What a step reads and does not hand on. Parts that a decoder has no use for are `()`."""

    keys: Keys | tuple[()]
    """The memory, prepared for attention."""

    vectors: tf.Tensor | tuple[()]
    """`[batch, source, width]`: the source's token vectors, for the deep readout."""

    ids: tf.Tensor | tuple[()] = ()
    """`[batch, source]`, for a model that copies."""

    repeats: Repeats | tuple[()] = ()
    """A search sets these before each step, so that a token is projected once for all its rows."""


class DecoderState(NamedTuple):
    """What one step hands to the next. Parts that a decoder has no use for are `()`."""

    cells: tuple[CellState, ...]
    """The state of each layer, from the bottom up."""

    attention: Nest = ()
    """Whatever the attention carries from step to step."""

    attentional_state: tf.Tensor | tuple[()] = ()
    """`[batch, output_width]`: W·[s; a] + b. Its tanh is Luong's s̃."""

    weights: tf.Tensor | tuple[()] = ()
    """`[batch, source]`: the α of this step."""

    @property
    def top(self) -> tf.Tensor:
        """s, `[batch, units]`: the output of the top layer."""
        return self.cells[-1].hidden


class _StepInputs(NamedTuple):
    """What a step is given. Dropout is drawn ahead of the loop, as factors to multiply by."""

    projected_token: tf.Tensor
    """`[batch, gates·units]`: y·W + b, by the first cell's input weights."""

    layer_dropout: tuple[tf.Tensor, ...] = ()
    """For the input of each layer above the first."""

    feeding_dropout: tuple[tf.Tensor, ...] = ()
    """For the fed vector, if there is one."""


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
        attention: An `Attention` layer, or one of `"multi-head"`, `"monotonic"`, `"bahdanau"`,
            `"dot"`, `"general"`, `"concat"`, `"local-m"` and `"local-p"`. With None, the decoder
            sees the source only through the encoder's last state.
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
            checks.reject_if_on("it needs `attention`.", input_feeding=input_feeding)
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

    def call(
        self,
        inputs: tf.Tensor,
        memory: tf.Tensor,
        mask: tf.Tensor,
        encoder_state: tf.Tensor | None = None,
        source_vectors: tf.Tensor | None = None,
        training: bool = False,
    ) -> DecoderOutput:
        """Teacher forcing: every step reads the true previous token, so all inputs are known.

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
        states = scan(
            self._advance if self._attends_in_loop else self._advance_cells_only,
            self._inputs_of_all_steps(swap_batch_and_time(inputs), training),
            self.initial_state(memory, mask, encoder_state),
            constants=source.keys if self._attends_in_loop else (),
            kernels=self._step_kernels(),
            other_weights=self._other_step_weights(),
            training=training,
        )
        # The readout treats every position alike, so it takes them as [batch·target] rows.
        batch, length = tf.shape(inputs)[0], tf.shape(inputs)[1]
        inputs, states = reshape_leading((inputs, swap_batch_and_time(states)), 2, [batch * length])
        if not self._attends_in_loop:  # The rest of each step, for all the steps at once.
            states = self._combine(states.cells, self._attend(states.top, source.keys, ()), matmul)
        return reshape_leading(self._read_out(inputs, states, source, training), 1, [batch, length])

    def step(
        self, inputs: tf.Tensor, state: DecoderState, source: Source
    ) -> tuple[DecoderOutput, DecoderState]:
        """Reads one token, `[batch·beam, width]`. `source` stays `[batch, ...]`, untiled."""
        inputs = tf.cast(inputs, self.compute_dtype)
        if isinstance(source.repeats, Repeats):
            firsts, places = source.repeats
            projected = tf.gather(self.cells[0].project(tf.gather(inputs, firsts)), places)
        else:
            projected = self.cells[0].project(inputs)  # [rows, gates·units]
        state = self._advance(_StepInputs(projected), state, source.keys, matmul)
        output = self._read_out(inputs, state, source, training=False)
        return output, state if self._attends_in_loop else DecoderState(state.cells)

    def _advance(
        self, inputs: _StepInputs, state: DecoderState, keys: Any, multiply: Multiply
    ) -> DecoderState:
        """One step, from the state at t − 1 to the state at t. The papers differ in the order:

        Bahdanau et al. (2015)                  Luong et al. (2015)
        attend   aₜ = attention(sₜ₋₁, h)        recur    sₜ = cell([y; s̃ₜ₋₁], sₜ₋₁)
        recur    sₜ = cell([y; aₜ], sₜ₋₁)       attend   aₜ = attention(sₜ, h)
        combine  s̃ₜ = tanh(W·[sₜ; aₜ])          combine  s̃ₜ = tanh(W·[sₜ; aₜ])

        `multiply(x, kernel)` is x·kernel. The state holds s̃ without its tanh, which `_recur` and
        `_read_out` apply, because the deep readout needs it without.
        """
        if self._attends_first:  # Bahdanau
            attended = self._attend(state.top, keys, state.attention)
            cells = self._recur(inputs, state, attended.context, multiply)
        else:  # Luong, and every other attention
            cells = self._recur(inputs, state, None, multiply)
            attended = self._attend(cells[-1].hidden, keys, state.attention)
        return self._combine(cells, attended, multiply)

    def _attend(self, query: tf.Tensor, keys: Any, state: Nest) -> Attended:
        """Attends: a query s, `[rows, units]`, gives a, `[rows, width]`, and α, `[rows, source]`.

        Each source has n consecutive rows, its beams or its target positions. Attention takes
        them as `[batch, n, units]`, so that the memory need not be copied n times.
        """
        if self.attention is None:
            return Attended(context=None, weights=None)
        rows, batch = tf.shape(query)[0], tf.shape(keys.mask)[0]
        query, state = reshape_leading((query, state), 1, [batch, rows // batch])
        return reshape_leading(Attended(*self.attention(query, keys, state)), 2, [rows])

    def _recur(
        self,
        inputs: _StepInputs,
        state: DecoderState,
        context: tf.Tensor | None,
        multiply: Multiply,
    ) -> tuple[CellState, ...]:
        """Recurs: gives each layer's next state. The first layer reads y, with a or s̃ or both."""
        feedback = [] if context is None else [context]
        if self.input_feeding:
            feedback.append(_dropped(tf.tanh(state.attentional_state), inputs.feeding_dropout, 0))
        # The first cell's input matrix is kept in two parts. Its product with y is known before
        # the loop starts, so only the part for the feedback is multiplied here.
        projected = inputs.projected_token  # [rows, gates·units]
        if feedback:
            projected += multiply(tf.concat(feedback, axis=-1), self.feedback_kernel)

        cells = [self.cells[0].step(projected, state.cells[0], multiply)]
        for depth, cell in enumerate(self.cells[1:], 1):
            below = _dropped(cells[-1].hidden, inputs.layer_dropout, depth - 1)  # [rows, units]
            cells.append(cell.step(cell.project(below, multiply), state.cells[depth], multiply))
        return tuple(cells)

    def _combine(
        self, cells: tuple[CellState, ...], attended: Attended, multiply: Multiply
    ) -> DecoderState:
        """Combines: gives the state after a step, with W·[s; a] + b. Without attention, W·s + b."""
        top = cells[-1].hidden
        joined = top if self.attention is None else tf.concat([top, attended.context], axis=-1)
        combined = add_bias(multiply(joined, self.combine.kernel), self.combine.bias)
        return DecoderState(cells, attended.state, combined, attended.weights)

    def _read_out(
        self, inputs: tf.Tensor, state: DecoderState, source: Any, training: bool
    ) -> DecoderOutput:
        """The vectors that tokens are predicted from, `[rows, output_width]`, and their α."""
        attentional_state, weights = state.attentional_state, state.weights
        if self.readout == "tanh":
            vectors = tf.tanh(attentional_state)
        else:
            words = _average(source.vectors, weights) if self._reads_source_vectors else None
            vectors = self.deep_readout(attentional_state, inputs, words, training=training)
        return DecoderOutput(self.drop(vectors, training=training), weights)

    def prepare(
        self, memory: tf.Tensor, mask: tf.Tensor, source_vectors: tf.Tensor | None = None
    ) -> Source:
        """Does the work that depends on the source alone. Every `step` reads the result."""
        self._require_built()
        if self._reads_source_vectors and source_vectors is None:
            raise ValueError("This decoder was built with `source_vectors`; pass them here too.")
        memory, mask = tf.cast(memory, self.compute_dtype), tf.cast(mask, tf.bool)
        keys = () if self.attention is None else self.attention.prepare(memory, mask)
        vectors = tf.cast(source_vectors, self.compute_dtype) if self._reads_source_vectors else ()
        return Source(keys, vectors)

    def initial_state(
        self, memory: tf.Tensor, mask: tf.Tensor, encoder_state: tf.Tensor | None = None
    ) -> DecoderState:
        """The state before the first token, from `encoder_state` or else the memory's mean."""
        self._require_built()
        if encoder_state is None:
            real = tf.cast(mask, memory.dtype)[..., None]
            encoder_state = tf.reduce_sum(memory * real, 1) / tf.maximum(tf.reduce_sum(real, 1), 1)
        # One dense layer, the bridge, gives every part of every layer's state.
        layers = tf.split(self.bridge(encoder_state), self.num_layers, axis=-1)
        State = self.cells[0].State
        cells = tuple(State(*tf.split(layer, len(State._fields), axis=-1)) for layer in layers)
        if not self._attends_in_loop:
            return DecoderState(cells)
        return DecoderState(
            cells=cells,
            attention=self.attention.initial_state(tf.cast(mask, tf.bool)),
            attentional_state=tf.zeros([tf.shape(mask)[0], self.output_width], self.compute_dtype),
            weights=tf.zeros_like(mask, tf.float32),
        )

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
        track_for_checkpoints(self, self.cells)
        state_width = self.num_layers * len(self.cells[0].State._fields) * self.units
        self.bridge = Dense(state_width, "tanh", dtype=self.dtype_policy, name="bridge")
        self.bridge.build((None, (encoder_state_shape or memory_shape)[-1]))

        context_width, has_state = self._build_attention(memory_shape[-1])
        self._attends_first = self.attention is not None and self.attention.before_cell
        # Attention must run step by step only if a later step depends on its result.
        self._attends_in_loop = self.input_feeding or self._attends_first or has_state
        # What enters the first cell beside the token: Bahdanau's context, and the fed vector.
        feedback_width = context_width if self._attends_first else 0
        feedback_width += self.output_width if self.input_feeding else 0
        if feedback_width:
            self.feedback_kernel = self.add_weight(
                shape=(feedback_width, self.cells[0].width), name="feedback_kernel"
            )
        self.combine = Dense(self.output_width, dtype=self.dtype_policy, name="combine")
        self.combine.build((None, self.units + context_width))

        self._reads_source_vectors = bool(
            self.readout == "deep" and context_width and source_vectors_shape
        )
        if self._reads_source_vectors and source_vectors_shape[-1] != self.output_width:
            raise ValueError("`source_vectors` must be as wide as `inputs`, or be left out.")
        if self.readout == "deep":
            self.deep_readout = DeepReadout(
                self.output_width,
                lexical=self._reads_source_vectors,
                dropout=self.dropout,
                dtype=self.dtype_policy,
                name="deep_readout",
            )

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

    def _advance_cells_only(
        self, inputs: _StepInputs, state: DecoderState, _: Any, multiply: Multiply
    ) -> DecoderState:
        """Teacher forcing's shortcut, if no step depends on the attention of the one before it."""
        return DecoderState(self._recur(inputs, state, None, multiply))

    def _inputs_of_all_steps(self, vectors: tf.Tensor, training: bool) -> _StepInputs:
        """From `[target, batch, width]` token vectors. Each part is `[target, batch, ...]`."""
        tokens = self.cells[0].project(vectors)
        if not (training and self.dropout):
            return _StepInputs(tokens)

        def dropout(width: int) -> tf.Tensor:
            shape = [tf.shape(vectors)[0], tf.shape(vectors)[1], width]
            return self.drop(tf.ones(shape, vectors.dtype), training=True)

        return _StepInputs(
            tokens,
            layer_dropout=tuple(dropout(self.units) for _ in self.cells[1:]),
            feeding_dropout=(dropout(self.output_width),) if self.input_feeding else (),
        )

    def _step_kernels(self) -> list[keras.Variable]:
        """The matrices that `_advance` passes to `multiply`."""
        kernels = [kernel for cell in self.cells for kernel in cell.step_kernels()]
        kernels += [cell.kernel for cell in self.cells[1:]]
        if self._attends_first or self.input_feeding:
            kernels.append(self.feedback_kernel)
        if self._attends_in_loop:
            kernels.append(self.combine.kernel)
        return kernels

    def _other_step_weights(self) -> list[keras.Variable]:
        """The other weights that `_advance` reads."""
        weights = [weight for cell in self.cells for weight in cell.other_step_weights()]
        weights += [cell.bias for cell in self.cells[1:]]
        if self._attends_in_loop:
            weights += [self.combine.bias, *self.attention.weights]
        return weights


def _dropped(x: tf.Tensor, factors: tuple[tf.Tensor, ...], index: int) -> tf.Tensor:
    """`x` times one of the dropout factors. Outside training there are none."""
    return x * factors[index] if factors else x


def _average(vectors: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """`[batch, source, width]` weighted by `[batch·n, source]`, as `[batch·n, width]`."""
    rows, batch = tf.shape(weights)[0], tf.shape(vectors)[0]
    grouped = reshape_leading(tf.cast(weights, vectors.dtype), 1, [batch, rows // batch])
    return reshape_leading(tf.matmul(grouped, vectors), 2, [rows])
