"""All the weights of a model: embeddings, encoder, decoder and output layer, over token ids."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kseq2seq.layers.decoder import Decoder, DecoderOutput, DecoderState, Source
from kseq2seq.layers.encoder import Encoder
from kseq2seq.layers.matmul import transposed
from kseq2seq.layers.output import CopyGate, OutputLayer, OutputWeights
from kseq2seq.layers.shapes import reshape_leading

_END_ID = 3
"""The id of eos in every vocabulary."""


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
        tag_count: int,
        embedding_dim: int,
        tie_embeddings: bool,
        reverse_source: bool,
        copy: bool,
        **kwargs: Any,
    ) -> None:
        """With no `target_size`, the vocabulary is shared; tying then shares the table too.

        The ids of the source's tags follow its `source_size` ids of text. They are never written.
        """
        super().__init__(**kwargs)
        self.reverse_source = reverse_source
        self.tie_embeddings = tie_embeddings
        dtype = self.dtype_policy
        shared = tie_embeddings and target_size is None
        target_size = target_size or source_size
        self.source_embedding = TokenEmbedding(
            source_size + tag_count, embedding_dim, dtype=dtype, name="source_embedding"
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
        self,
        source_ids: tf.Tensor,
        decoder_ids: tf.Tensor,
        training: bool = False,
        candidates: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Teacher forcing. Returns `[batch, target, vocabulary]` logits, and the attention.

        With `candidates`, which are target ids, it returns the logits of those tokens alone.
        """
        output = self.decoder(
            self.target_embedding(decoder_ids),
            *self.encode(source_ids, training),
            training=training,
        )
        batch, length = tf.shape(decoder_ids)[0], tf.shape(decoder_ids)[1]
        rows = reshape_leading(output, 2, [batch * length])
        logits = self._logits(rows, self._copyable(source_ids), self._output_weights(candidates))
        return reshape_leading(logits, 1, [batch, length]), output.attention

    def start(self, source_ids: tf.Tensor) -> tuple[Callable[..., Any], DecoderState, Source]:
        """A step function for search, its first state, and the source that every step reads."""
        memory, mask, encoder_state, vectors = self.encode(source_ids)
        source = self.decoder.prepare(memory, mask, vectors)
        if self.copy_gate is not None:
            source = source._replace(ids=self._copyable(source_ids))
        return self.stepper(), self.decoder.initial_state(memory, mask, encoder_state), source

    def stepper(self, candidates: Any = None) -> Callable[..., Any]:
        """`step(ids, state, source)`, which gives log probabilities, a state and the attention.

        With `candidates`, which are target ids, the softmax is over those tokens alone.
        """
        # Transposing the table at each step would double a step's time.
        weights = self._output_weights(candidates)

        def step(ids: tf.Tensor, state: DecoderState, source: Source) -> tuple[Any, ...]:
            output, state = self.decoder.step(self.target_embedding(ids), state, source)
            logits = self._logits(output, source.ids, weights)
            return tf.nn.log_softmax(logits), state, output.attention

        return step

    def sample_inputs(
        self, source_ids: tf.Tensor, decoder_ids: tf.Tensor, use_prediction: tf.Tensor
    ) -> tf.Tensor:
        """The decoder's inputs under scheduled sampling, `[batch, target]`.

        Where `use_prediction` is true, the true previous token gives way to the token that the
        model predicts from the inputs before it.
        """
        step, state, source = self.start(source_ids)
        length = tf.shape(decoder_ids)[1]

        def advance(time: tf.Tensor, ids: tf.Tensor, state: DecoderState) -> Any:
            log_probs, following, _ = step(ids[:, time - 1], state, source)
            predicted = tf.argmax(log_probs[:, 1:], axis=-1, output_type=tf.int32) + 1  # Not pad.
            is_replaced = use_prediction & tf.equal(tf.range(length), time)
            ids = tf.where(is_replaced, predicted[:, None], ids)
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

    @contextmanager
    def computing_in(self, policy: str | None) -> Iterator[None]:
        """Lends a dtype policy to all layers but the copy gate. None changes no layer."""
        gate = self.copy_gate._flatten_layers() if self.copy_gate else []
        layers = [layer for layer in self._flatten_layers() if policy and layer not in gate]
        before = [layer.dtype_policy for layer in layers]
        try:
            for layer in layers:
                layer.dtype_policy = policy
            yield
        finally:
            for layer, earlier_policy in zip(layers, before, strict=True):
                layer.dtype_policy = earlier_policy

    def _output_weights(self, ids: tf.Tensor | None = None) -> OutputWeights:
        """The output layer's weights for these target ids, or else for every token but the tags."""
        table: Any = (
            self.target_embedding.embeddings if self.tie_embeddings else self.output_layer.table
        )
        table = tf.convert_to_tensor(table.value)
        bias = tf.convert_to_tensor(self.output_layer.bias)
        if table.shape[0] > bias.shape[0]:
            table = table[: bias.shape[0]]
        if ids is not None:
            table, bias = tf.gather(table, ids), tf.gather(bias, ids)
        return OutputWeights(transposed(tf.cast(table, self.compute_dtype)), bias)

    def _copyable(self, source_ids: tf.Tensor) -> tf.Tensor:
        """What copying each position writes. A tag counts as the source's end, which follows it."""
        if self.copy_gate is None:
            return source_ids
        return tf.where(source_ids < self.output_layer.bias.shape[0], source_ids, _END_ID)

    def _logits(self, output: DecoderOutput, source_ids: Any, weights: OutputWeights) -> tf.Tensor:
        logits = self.output_layer(output.vectors, weights)
        return logits if self.copy_gate is None else self.copy_gate(logits, output, source_ids)
