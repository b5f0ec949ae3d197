"""Attention: which source positions matter to each decoder state.

Every query tensor is `[batch, queries, width]`. The second axis holds all target positions in
training and all beams in search, so the memory is never tiled.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import keras
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.layers.matmul import Dense
from kseq2seq.layers.shapes import Nest

Sizes = tuple[int | None, ...]
"""The size of each axis of a tensor, or None where it varies."""


class Keys(NamedTuple):
    """The memory as attention needs it, prepared once for each source."""

    keys: tf.Tensor
    """`[batch, source, width]`: what queries are compared with."""

    values: tf.Tensor
    """`[batch, source, width]`: what is averaged into the context."""

    mask: tf.Tensor
    """`[batch, source]`: true at real positions."""


class Attended(NamedTuple):
    """The result of attending."""

    context: tf.Tensor
    """`[batch, queries, width]`."""

    weights: tf.Tensor
    """`[batch, queries, source]`, in float32; zero at padding."""

    state: Nest = ()


def masked_softmax(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """A float32 softmax over the positions where `mask` is true; exactly zero elsewhere."""
    weights = tf.nn.softmax(tf.where(mask, tf.cast(scores, tf.float32), -1e9))
    return weights * tf.cast(mask, tf.float32)


class Attention(keras.layers.Layer):
    """The base of every attention. A subclass needs only to define `score`.

    The weights α are the softmax of the scores over real source positions, and the context is
    Σ αᵢhᵢ over the memory h. Keys have the query's width: the memory is projected if it has not.

    >>> class Nearest(Attention):
    ...     def score(self, query, keys):
    ...         return -tf.reduce_sum(tf.square(query[:, :, None] - keys[:, None]), axis=-1)
    >>> attention = Nearest()
    >>> attention.build(query_shape=(None, None, 4), memory_shape=(None, None, 6))
    >>> keys = attention.prepare(tf.ones([1, 3, 6]), tf.constant([[True, True, False]]))
    >>> attention(tf.ones([1, 1, 4]), keys).weights.numpy().tolist()
    [[[0.5, 0.5, 0.0]]]

    To carry something from one step to the next, override `initial_state` and `call`.
    """

    before_cell: ClassVar[bool] = False
    """Whether the query is the previous state and the context enters the cell (Bahdanau)."""

    def build(self, query_shape: Sizes, memory_shape: Sizes) -> None:
        self.key_projection: Any = None
        if query_shape[-1] != memory_shape[-1]:
            self.key_projection = self._linear(memory_shape[-1], query_shape[-1], "keys")

    def prepare(self, memory: tf.Tensor, mask: tf.Tensor) -> Keys:
        """Does the work that depends on the source alone."""
        keys = memory if self.key_projection is None else self.key_projection(memory)
        return Keys(keys, memory, mask)

    def initial_state(self, mask: tf.Tensor) -> Nest:
        """Tensors of shape `[batch, ...]`; `call` gets them as `[batch, queries, ...]`."""
        return ()

    def score(self, query: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """`[batch, queries, width]` and `[batch, source, width]` to `[batch, queries, source]`."""
        raise NotImplementedError(f"{type(self).__name__} must define `score(query, keys)`.")

    def call(self, query: tf.Tensor, keys: Keys, state: Nest = ()) -> Attended:
        """Attends from each query to the prepared keys."""
        weights = masked_softmax(self.score(query, keys.keys), keys.mask[:, None])
        return Attended(tf.matmul(tf.cast(weights, query.dtype), keys.values), weights, state)

    def _linear(self, inputs: int | None, outputs: int | None, name: str) -> Dense:
        layer = Dense(outputs, use_bias=False, dtype=self.dtype_policy, name=name)
        layer.build((None, inputs))
        return layer

    def _build_additive(
        self, query_width: int | None, memory_width: int | None, units: Any
    ) -> None:
        self.key_projection = self._linear(memory_width, units, "keys")
        self.query_projection = self._linear(query_width, units, "query")
        self.energy = self._linear(units, 1, "energy")

    def _additive_score(self, query: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """vᵀtanh(W·s + U·h), where the keys are U·h."""
        hidden = tf.tanh(self.query_projection(query)[:, :, None] + keys[:, None])
        return tf.reduce_sum(hidden * tf.cast(self.energy.kernel[:, 0], hidden.dtype), axis=-1)


@keras.saving.register_keras_serializable(package="kseq2seq")
class BahdanauAttention(Attention):
    """Additive attention (Bahdanau, Cho and Bengio, 2015): vᵀtanh(W·s + U·h).

    As in the paper, s is the *previous* decoder state and the context enters the recurrent cell.
    The same score on the current state is `LuongAttention(score="concat")`.

    Args:
        units: The width inside the tanh. By default the decoder's.
    """

    before_cell = True

    def __init__(self, units: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = None if units is None else checks.integer("units", units)

    def build(self, query_shape: Sizes, memory_shape: Sizes) -> None:
        self.units = self.units or query_shape[-1]
        self._build_additive(query_shape[-1], memory_shape[-1], self.units)

    def score(self, query: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return self._additive_score(query, keys)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


@keras.saving.register_keras_serializable(package="kseq2seq")
class LuongAttention(Attention):
    """Global attention from the current decoder state s (Luong, Pham and Manning, 2015).

    Args:
        score: `"dot"` is sᵀh, with h projected only if the widths differ; `"general"` is sᵀW·h;
            `"concat"` is vᵀtanh(W·[s; h]).
        scale: Divide by √width, which trains much better than the paper's unscaled scores.
            On by default for dot and general; it does not apply to concat.
    """

    def __init__(self, score: str = "general", *, scale: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kind = checks.choice("score", score, ("dot", "general", "concat"))
        if score == "concat":
            checks.reject_if_on("only dot and general scores are scaled.", scale=scale)
        self.scale = score != "concat" if scale is None else bool(scale)

    def build(self, query_shape: Sizes, memory_shape: Sizes) -> None:
        if self.kind == "concat":
            self._build_additive(query_shape[-1], memory_shape[-1], query_shape[-1])
        elif self.kind == "general":
            self.key_projection = self._linear(memory_shape[-1], query_shape[-1], "keys")
        else:
            super().build(query_shape, memory_shape)

    def score(self, query: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        if self.kind == "concat":
            return self._additive_score(query, keys)
        scores = tf.matmul(query, keys, transpose_b=True)
        return scores * query.shape[-1] ** -0.5 if self.scale else scores

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"score": self.kind, "scale": self.scale}


@keras.saving.register_keras_serializable(package="kseq2seq")
class LocalAttention(LuongAttention):
    """Luong's local attention: a softmax over the source positions within D of a centre p.

    Args:
        score: As for `LuongAttention`, like `scale`.
        alignment: `"monotonic"` sets p to the target position, or to the source's last if that is
            smaller. `"predictive"` learns p = S·sigmoid(vᵀtanh(W·s)) for S source tokens, and
            multiplies the weight of position i by exp(−(i − p)² / 2σ²), with σ = D/2.
        window: D.
    """

    def __init__(
        self,
        score: str = "general",
        *,
        alignment: str = "predictive",
        window: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(score, **kwargs)
        self.alignment = checks.choice("alignment", alignment, ("monotonic", "predictive"))
        self.window = checks.integer("window", window)

    def build(self, query_shape: Sizes, memory_shape: Sizes) -> None:
        super().build(query_shape, memory_shape)
        if self.alignment == "predictive":
            self.centre_hidden = self._linear(query_shape[-1], query_shape[-1], "centre_hidden")
            self.centre_output = self._linear(query_shape[-1], 1, "centre_output")

    def initial_state(self, mask: tf.Tensor) -> Nest:
        """For a monotonic alignment, the target position."""
        return tf.zeros_like(mask[:, :1], tf.int32) if self.alignment == "monotonic" else ()

    def call(self, query: tf.Tensor, keys: Keys, state: Nest = ()) -> Attended:
        mask = keys.mask[:, None]
        length = tf.reduce_sum(tf.cast(mask, tf.float32), -1, keepdims=True)
        if self.alignment == "monotonic":
            centre, state = tf.minimum(tf.cast(state, tf.float32), length - 1), state + 1
        else:
            share = self.centre_output(tf.tanh(self.centre_hidden(query)))
            centre = length * tf.sigmoid(tf.cast(share, tf.float32))
        offsets = tf.cumsum(tf.cast(mask, tf.float32), -1, exclusive=True) - centre
        near = tf.abs(offsets) <= self.window
        weights = masked_softmax(self.score(query, keys.keys), mask & near)
        if self.alignment == "predictive":
            weights *= tf.exp(-2 * tf.square(offsets / self.window))
        return Attended(tf.matmul(tf.cast(weights, query.dtype), keys.values), weights, state)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"alignment": self.alignment, "window": self.window}


@keras.saving.register_keras_serializable(package="kseq2seq")
class MultiHeadAttention(Attention):
    """Several scaled dot attentions side by side, over a layer-normalised memory.

    Each head projects its own queries, keys and values. The contexts are joined, and the
    reported weights are the heads' mean.

    Args:
        heads: How many. Together they are as wide as the decoder, rounded up.
    """

    def __init__(self, heads: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = checks.integer("heads", heads)

    def build(self, query_shape: Any, memory_shape: Sizes) -> None:
        self.head_width = -(-query_shape[-1] // self.heads)
        width = self.heads * self.head_width
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype_policy)
        self.norm.build(memory_shape)
        self.query_projection = self._linear(query_shape[-1], width, "query")
        self.key_projection = self._linear(memory_shape[-1], width, "keys")
        self.value_projection = self._linear(memory_shape[-1], width, "values")

    def prepare(self, memory: tf.Tensor, mask: tf.Tensor) -> Keys:
        """Keys and values are `[batch, heads, source, head width]`."""
        memory = self.norm(memory)
        keys, values = self.key_projection(memory), self.value_projection(memory)
        return Keys(self._split_heads(keys), self._split_heads(values), mask)

    def score(self, query: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        query = self._split_heads(self.query_projection(query))
        return tf.matmul(query, keys, transpose_b=True) * self.head_width**-0.5

    def call(self, query: tf.Tensor, keys: Keys, state: Nest = ()) -> Attended:
        context, weights = self._weigh(self.score(query, keys.keys), keys)
        return Attended(context, tf.reduce_mean(weights, axis=1), state)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads}

    def _weigh(self, scores: tf.Tensor, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
        """From `[batch, heads, queries, source]` scores, the joined contexts and the weights."""
        weights = masked_softmax(scores, _for_each_head_and_query(keys.mask))
        contexts = tf.matmul(tf.cast(weights, keys.values.dtype), keys.values)
        contexts = tf.transpose(contexts, [0, 2, 1, 3])  # [batch, queries, heads, head width]
        batch, queries = tf.shape(contexts)[0], tf.shape(contexts)[1]
        return tf.reshape(contexts, [batch, queries, self.heads * self.head_width]), weights

    def _split_heads(self, vectors: tf.Tensor) -> tf.Tensor:
        batch, length = tf.shape(vectors)[0], tf.shape(vectors)[1]
        heads = tf.reshape(vectors, [batch, length, self.heads, self.head_width])
        return tf.transpose(heads, [0, 2, 1, 3])


@keras.saving.register_keras_serializable(package="kseq2seq")
class MonotonicAttention(MultiHeadAttention):
    """Attention that moves through the source in order, for words and their sounds or forms.

    The first head remembers its last weights α′. From the query it predicts how likely each jump
    from −1 to +4 is, and a jump to anywhere among the source's S positions. That gives a prior

        pᵢ = Σⱼ P(jump j)·α′ᵢ₋ⱼ + P(anywhere) / S

    and its weights are softmax(score + log p). Before the first step it stands just left of the
    source. The other heads stay free to look at tags or at the word's end. The reported weights,
    which copying and the deep readout follow, are the first head's.

    Args:
        heads: How many, the monotonic one included.
    """

    JUMPS = (-1, 0, 1, 2, 3, 4)

    def build(self, query_shape: Any, memory_shape: Sizes) -> None:
        super().build(query_shape, memory_shape)
        # An untrained model mostly steps on by one. The last unit is the jump to anywhere.
        bias = keras.initializers.Constant([3.0 * (jump == 1) for jump in self.JUMPS] + [0.0])
        self.jumps = Dense(
            len(self.JUMPS) + 1,
            kernel_initializer="zeros",
            bias_initializer=bias,
            dtype=self.dtype_policy,
            name="jumps",
        )
        self.jumps.build((None, query_shape[-1]))

    def initial_state(self, mask: tf.Tensor) -> Nest:
        """α′, `[batch, source]`: zeros. The missing weight, 1 − Σα′, lies before the source."""
        return tf.zeros_like(mask, tf.float32)

    def call(self, query: tf.Tensor, keys: Keys, state: Nest = ()) -> Attended:
        # The scores are [batch, heads, queries, source], and the prior is [batch, queries, source].
        scores = tf.cast(self.score(query, keys.keys), tf.float32)
        log_prior = tf.math.log(self._prior(query, tf.cast(state, tf.float32), keys.mask) + 1e-6)
        is_first_head = tf.one_hot(0, self.heads)[:, None, None]
        context, weights = self._weigh(scores + is_first_head * tf.expand_dims(log_prior, 1), keys)
        return Attended(context, weights[:, 0], state=weights[:, 0])

    def _prior(self, query: tf.Tensor, last: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """p, `[batch, queries, source]`, from α′ of the same shape."""
        chances = tf.nn.softmax(tf.cast(self.jumps(query), tf.float32))  # [batch, queries, jumps]
        before_source = tf.maximum(0.0, 1 - tf.reduce_sum(last, axis=-1, keepdims=True))
        # With zeros on both sides, every jump is a slice. For a source a b c, with − before it:
        #     padded   0 0 0 − a b c 0
        #     jump −1            b c 0      Each position gets the weight of the one after it.
        #     jump +1        − a b          Each position gets the weight of the one before it.
        reach, length = max(self.JUMPS), tf.shape(last)[-1]
        padding = [[0, 0], [0, 0], [reach - 1, -min(self.JUMPS)]]
        padded = tf.pad(tf.concat([before_source, last], axis=-1), padding)
        *of_jumps, of_anywhere = tf.split(chances, len(self.JUMPS) + 1, axis=-1)
        positions = tf.reduce_sum(tf.cast(mask, tf.float32), axis=-1)  # S, [batch]
        prior = of_anywhere / tf.maximum(positions, 1)[:, None, None]
        for jump, chance in zip(self.JUMPS, of_jumps, strict=True):
            prior += chance * padded[..., reach - jump : reach - jump + length]
        return prior


def _for_each_head_and_query(mask: tf.Tensor) -> tf.Tensor:
    """`[batch, 1, 1, source]`. LiteRT's converter cannot follow `mask[:, None, None]`."""
    return tf.expand_dims(tf.expand_dims(mask, 1), 1)


ATTENTIONS: dict[str, Callable[[], Attention]] = {
    "multi-head": MultiHeadAttention,
    "monotonic": MonotonicAttention,
    "bahdanau": BahdanauAttention,
    **{score: partial(LuongAttention, score) for score in ("dot", "general", "concat")},
    "local-m": partial(LocalAttention, alignment="monotonic"),
    "local-p": partial(LocalAttention, alignment="predictive"),
}
