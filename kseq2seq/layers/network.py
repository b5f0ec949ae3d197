"""All the weights of a model: embeddings, encoder, decoder and output layer, over token ids."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kseq2seq.layers.decoder import Decoder, DecoderOutput, DecoderState, Source
from kseq2seq.layers.encoder import Encoder
from kseq2seq.layers.matmul import product, transposed
from kseq2seq.layers.scan import reshape_leading


class Encoded(NamedTuple):
    """A source, in the user's word order, as the arguments that the decoder takes."""

    memory: tf.Tensor
    mask: tf.Tensor
    encoder_state: tf.Tensor
    source_vectors: tf.Tensor


class TokenEmbedding(keras.layers.Layer):
    """A vector for each token. Stored at unit length and scaled by √width on the way in.

    That keeps inputs of order 1 while the same table serves as an output layer.
    """

    def __init__(self, vocabulary_size: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = width**0.5
        self.embeddings = self.add_weight(
            shape=(vocabulary_size, width),
            initializer=keras.initializers.RandomNormal(stddev=1 / self.scale),
            name="embeddings",
        )
        self.built = True

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make every later read of it a copy.
        table = tf.convert_to_tensor(self.embeddings.value)
        return tf.cast(tf.gather(table, ids), self.compute_dtype) * self.scale


class OutputLayer(keras.layers.Layer):
    """Decoder vectors to logits, by a table of its own or by the target's embeddings."""

    def __init__(
        self, input_width: int, vocabulary_size: int, tied_width: int | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.projection = self.table = None
        if tied_width is None:
            self.table = self.add_weight(shape=(vocabulary_size, input_width), name="table")
        elif tied_width != input_width:
            self.projection = self.add_weight(shape=(input_width, tied_width), name="projection")
        self.bias = self.add_weight(shape=(vocabulary_size,), initializer="zeros", name="bias")
        self.built = True

    def call(self, vectors: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """`[rows, width]` to `[rows, vocabulary]`, in float32. `kernel` is the table transposed."""
        if self.projection is not None:
            vectors = product(vectors, self.projection)
        logits = tf.nn.bias_add(product(vectors, kernel), tf.convert_to_tensor(self.bias))
        return tf.cast(logits, tf.float32)


class CopyGate(keras.layers.Layer):
    """The pointer-generator (See, Liu and Manning, 2017), over one shared vocabulary.

    P(w) = g·softmax(logits)(w) + (1 − g)·Σ αᵢ over the source positions i that hold w, where the
    gate g = σ(v·output + b).
    """

    def __init__(self, input_width: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.gate = keras.layers.Dense(1, "sigmoid", dtype="float32", name="gate")
        self.gate.build((None, input_width))
        self.built = True

    def call(self, logits: tf.Tensor, output: DecoderOutput, source_ids: tf.Tensor) -> tf.Tensor:
        """Log probabilities, `[batch·n, vocabulary]`, with `[batch, source]` ids."""
        rows, size = tf.shape(logits)[0], logits.shape[-1]
        sources = tf.range(rows) // (rows // tf.shape(source_ids)[0])
        cells = tf.range(rows)[:, None] * size + tf.gather(tf.cast(source_ids, tf.int32), sources)
        gate = self.gate(output.vectors)
        # Local attention's weights sum to less than 1.
        weights = tf.math.divide_no_nan(output.attention, tf.reduce_sum(output.attention, 1, True))
        copied = tf.math.unsorted_segment_sum((1 - gate) * weights, cells, rows * size)
        return tf.math.log(gate * tf.nn.softmax(logits) + tf.reshape(copied, [rows, size]) + 1e-20)


class Network(keras.layers.Layer):
    """Source ids and previous target ids to logits. Id 0 is padding, and follows the text.

    The attribute names here and in the layers below are the paths in a saved file.
    """

    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        *,
        source_size: int,
        target_size: int | None,
        embedding_dim: int,
        tie_embeddings: bool,
        reverse_source: bool,
        copy: bool,
        **kwargs: Any,
    ) -> None:
        """With no `target_size`, the vocabulary is shared; tying then shares the table too."""
        super().__init__(**kwargs)
        self.reverse_source = reverse_source
        self.tie_embeddings = tie_embeddings
        dtype = self.dtype_policy
        shared = tie_embeddings and target_size is None
        target_size = target_size or source_size
        self.source_embedding = TokenEmbedding(
            source_size, embedding_dim, dtype=dtype, name="source_embedding"
        )
        self.target_embedding = (
            self.source_embedding
            if shared
            else TokenEmbedding(target_size, embedding_dim, dtype=dtype, name="target_embedding")
        )
        self.encoder = encoder
        self.decoder = decoder
        # One token through everything builds it, also the lazy parts of a user's subclass.
        token = tf.ones([1, 1], tf.int32)
        vectors, _ = decoder(self.target_embedding(token), *self.encode(token))
        for part in (encoder, decoder):
            if not part.trainable:
                part.trainable = False  # Passes it on to the weights that were just made.
        self.output_layer = OutputLayer(
            vectors.shape[-1],
            target_size,
            tied_width=embedding_dim if tie_embeddings else None,
            dtype=dtype,
            name="output_layer",
        )
        self.copy_gate = CopyGate(vectors.shape[-1], name="copy_gate") if copy else None
        self.built = True

    def encode(self, source_ids: tf.Tensor, training: bool = False) -> Encoded:
        """Runs the encoder over `[batch, source]` ids."""
        mask = tf.not_equal(source_ids, 0)
        vectors = self.source_embedding(source_ids)

        def orient(sequence: tf.Tensor) -> tf.Tensor:
            return tf.reverse(sequence, [1]) if self.reverse_source else sequence

        memory, state = self.encoder(orient(vectors), mask=orient(mask), training=training)
        return Encoded(orient(memory), mask, state, vectors)

    def call(
        self, source_ids: tf.Tensor, decoder_ids: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Teacher forcing. Returns `[batch, target, vocabulary]` logits, and the attention."""
        output = self.decoder(
            self.target_embedding(decoder_ids),
            *self.encode(source_ids, training),
            training=training,
        )
        batch, length = tf.shape(decoder_ids)[0], tf.shape(decoder_ids)[1]
        rows = reshape_leading(output, 2, [batch * length])
        logits = self._logits(rows, source_ids, self._output_kernel())
        return reshape_leading(logits, 1, [batch, length]), output.attention

    def start(self, source_ids: tf.Tensor) -> tuple[Callable[..., Any], DecoderState, Source]:
        """A step function for search, its first state, and its context."""
        memory, mask, encoder_state, vectors = self.encode(source_ids)
        source = self.decoder.prepare(memory, mask, vectors)
        if self.copy_gate is not None:
            source = source._replace(ids=source_ids)
        return self.stepper(), self.decoder.initial_state(memory, mask, encoder_state), source

    def stepper(self) -> Callable[..., Any]:
        """`step(ids, state, source)`, which gives log probabilities, a state and the attention."""
        kernel = self._output_kernel()  # Transposing it at each step would double a step's time.

        def step(ids: tf.Tensor, state: DecoderState, source: Source) -> tuple[Any, ...]:
            output, state = self.decoder.step(self.target_embedding(ids), state, source)
            logits = self._logits(output, source.ids, kernel)
            return tf.nn.log_softmax(logits), state, output.attention

        return step

    def feed_back(self, source_ids: tf.Tensor, decoder_ids: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
        """`decoder_ids` with, where `own` is true, the model's prediction from the ids before."""
        step, state, source = self.start(source_ids)
        length = tf.shape(decoder_ids)[1]

        def advance(time: tf.Tensor, ids: tf.Tensor, state: DecoderState) -> Any:
            log_probs, following, _ = step(ids[:, time - 1], state, source)
            predicted = tf.argmax(log_probs[:, 1:], axis=-1, output_type=tf.int32) + 1  # Not pad.
            ids = tf.where(own & tf.equal(tf.range(length), time), predicted[:, None], ids)
            following = tf.nest.map_structure(
                lambda new, old: tf.ensure_shape(new, old.shape), following, state
            )
            return time + 1, ids, following

        return tf.while_loop(
            lambda time, *_: time < length,
            advance,
            (1, decoder_ids, state),
            maximum_iterations=length,
        )[1]

    def castable(self) -> list[keras.layers.Layer]:
        """The layers that may compute in 16 bits: all but the copy gate."""
        gate = self.copy_gate._flatten_layers() if self.copy_gate else []
        return [layer for layer in self._flatten_layers() if layer not in gate]

    def _output_kernel(self) -> tf.Tensor:
        table = self.target_embedding.embeddings if self.tie_embeddings else self.output_layer.table
        return transposed(tf.cast(table, self.compute_dtype))

    def _logits(self, output: DecoderOutput, source_ids: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        logits = self.output_layer(output.vectors, kernel)
        return logits if self.copy_gate is None else self.copy_gate(logits, output, source_ids)
