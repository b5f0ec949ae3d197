"""`Seq2Seq`: the parts put together, and one step of training."""

import copy
import hashlib
import json
import math
import threading
import weakref
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from kseq2seq.common.startup import start_tensorflow

import keras
import numpy as np
import tensorflow as tf

from kseq2seq import upgrades
from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.version import FORMAT_VERSION
from kseq2seq.data.batching import Batch
from kseq2seq.data.feeding import as_texts
from kseq2seq.data.pretrained import is_pretrained_model, pretrained_vectors
from kseq2seq.data.tokenizers import PAD, Tokenizer
from kseq2seq.data.vectors import read_vectors
from kseq2seq.engines.graphs import Member
from kseq2seq.layers.decoder import Decoder
from kseq2seq.layers.encoder import Encoder
from kseq2seq.layers.losses import count_tokens, token_losses
from kseq2seq.layers.network import Network, TokenEmbedding
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.training.distributed import outside_strategy
from kseq2seq.training.fitting import Trainable
from kseq2seq.training.objective import Losses, Prediction, sum_over_batch
from kseq2seq.training.precision import training_policy
from kseq2seq.training.sampled_softmax import TokenSample
from kseq2seq.training.step_function import with_xla
from kseq2seq.translator.statistics import Statistics
from kseq2seq.translator.tuning import Tuning

_PARTS = ("encoder", "decoder", "source_tokenizer", "target_tokenizer")
_OPTIONS = (
    "embedding_dim",
    "tie_embeddings",
    "reverse_source",
    "copy",
    "made_up",
    "subword_dropout",
    "swapped",
    "label_smoothing",
    "max_training_length",
    "seed",
)
_LAYERS_IN_USE: weakref.WeakSet[keras.layers.Layer] = weakref.WeakSet()


@keras.saving.register_keras_serializable(package="kseq2seq")
class Seq2Seq(Trainable):
    """An encoder and a decoder, with their tokenizers: text in, text out.

    >>> import kseq2seq as ks
    >>> corpus = ks.Corpus(["one", "two", "three"], ["하나", "둘", "셋"])
    >>> tokenizer = ks.CharacterTokenizer.train(corpus.sources + corpus.targets)
    >>> model = Seq2Seq(ks.Encoder(32), ks.Decoder(32), tokenizer, embedding_dim=32)
    >>> model.compile(ks.CosineAdamW(0.01))
    >>> history = model.fit(corpus, epochs=100, verbose=0)
    >>> model.translate(["three", "one"])
    ['셋', '하나']

    Args:
        encoder: A new `Encoder`.
        decoder: A new `Decoder`.
        source_tokenizer: A trained tokenizer, or a `TaggedTokenizer` around one.
        target_tokenizer: By default the source's, shared.
        embedding_dim: The width of the token vectors.
        tie_embeddings: Use the target's vectors as the output layer and, with a shared
            tokenizer, for the source too.
        reverse_source: The encoder reads the tokens backwards.
        copy: Let the model copy the source tokens that it attends to, so that rare names and
            numbers come through. It needs attention and a shared tokenizer.
        placeholders: What the model passes through unchanged, such as names and numbers:
            `Placeholders.for_names(corpus)`. It needs `made_up`, which teaches that, and one
            tokenizer for both sides that was trained with `placeholders=True`.
        made_up: The share of a corpus's pairs that `fit` replaces by made-up variants. With a
            character tokenizer, stems get new letters; with subwords, words become placeholders.
        subword_dropout: The probability that `fit` cuts a subword of a corpus's source into two
            smaller ones. It helps the model to read words that it has not seen.
        swapped: The share of a corpus's pairs that `fit` trains on from the target to the source.
            It helps a small corpus, and needs one tokenizer of subwords for both sides.
        label_smoothing: The share of each label that is spread over the vocabulary.
        max_training_length: Training leaves out pairs with more tokens on either side.
        seed: Sets the order of the batches. By default it follows `keras.utils.set_random_seed`.
    """

    is_backward = False
    """True in `BackwardSeq2Seq`, which writes from the last token, and only ranks outputs."""

    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        source_tokenizer: Tokenizer,
        target_tokenizer: Tokenizer | None = None,
        *,
        embedding_dim: int = 256,
        tie_embeddings: bool = True,
        reverse_source: bool = False,
        copy: bool = False,
        placeholders: Placeholders | None = None,
        made_up: float = 0.0,
        subword_dropout: float = 0.0,
        swapped: float = 0.0,
        label_smoothing: float = 0.1,
        max_training_length: int = 256,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        target_tokenizer = source_tokenizer if target_tokenizer is None else target_tokenizer
        of_data = placeholders, made_up, subword_dropout, swapped, max_training_length, seed
        super().__init__(source_tokenizer, target_tokenizer, copy, *of_data, **kwargs)
        checks.instance("encoder", encoder, Encoder, "Encoder(256)")
        checks.instance("decoder", decoder, Decoder, "Decoder(256)")
        layers: list[Any] = [encoder, decoder, decoder.attention]
        if used := [type(layer).__name__ for layer in layers if layer in _LAYERS_IN_USE]:
            raise ValueError(
                f"This {used[0]} belongs to another model, and training one would change the "
                "other. Make a new one; `set_weights` can then copy the old one's weights."
            )
        if decoder.attention is None or not self.shares_tokenizer:
            checks.reject_if_on("it needs attention, and one tokenizer for both sides.", copy=copy)
        self.embedding_dim = checks.integer("embedding_dim", embedding_dim)
        self.tie_embeddings = checks.choice("tie_embeddings", tie_embeddings, (True, False))
        self.reverse_source = checks.choice("reverse_source", reverse_source, (True, False))
        self.label_smoothing = checks.fraction("label_smoothing", label_smoothing)
        text_size = source_tokenizer.untagged().vocabulary_size
        # Keras saves a weight under its alphabetically first path of attributes. `core` comes
        # before `decoder` and `layers`, so do not rename it.
        self.core = Network(
            encoder,
            decoder,
            source_size=text_size,
            tag_count=source_tokenizer.vocabulary_size - text_size,
            target_size=None if self.shares_tokenizer else self.target_tokenizer.vocabulary_size,
            embedding_dim=embedding_dim,
            tie_embeddings=tie_embeddings,
            reverse_source=reverse_source,
            copy=copy,
            dtype=self.dtype_policy,
            name="network",
        )
        _LAYERS_IN_USE.update(layer for layer in layers if layer is not None and layer.weights)
        self._last_call = threading.local()
        self.built = True

    @property
    def encoder(self) -> Encoder:
        """The encoder. Like any part, it is frozen by `trainable = False`."""
        return self.core.encoder

    @property
    def decoder(self) -> Decoder:
        """The decoder."""
        return self.core.decoder

    @property
    def source_embedding(self) -> TokenEmbedding:
        """The source's token vectors."""
        return self.core.source_embedding

    @property
    def target_embedding(self) -> TokenEmbedding:
        """The target's token vectors: the same layer, if tokenizer and embeddings are shared."""
        return self.core.target_embedding

    @property
    def layers(self) -> list[keras.layers.Layer]:
        """The parts that hold weights, in the order that data passes them."""
        parts = [self.source_embedding, self.encoder, self.target_embedding, self.decoder]
        parts += [self.core.output_layer, self.core.copy_gate]
        return [part for part in dict.fromkeys(parts) if part is not None]

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor], training: bool = False) -> tf.Tensor:
        """`(source_ids, decoder_ids)` to `[batch, target, vocabulary]` logits."""
        source_ids, decoder_ids = inputs
        # The attention is set aside for `objective`, since a subclass's `call` returns only logits.
        logits, self._last_call.attention = self.core(source_ids, decoder_ids, training=training)
        return logits

    def objective(self, batch: Batch, prediction: Prediction) -> Losses:
        """The losses, by name. Training minimises their sum. Override it to add one of your own.

        A loss is `[batch, target]`, for each token, or `[batch]`, for each pair. It is added up
        without the padding, and divided by the number of target tokens. A scalar counts as a mean
        over those tokens already. If there are several losses, each is logged under its name.

        Args:
            batch: It has `source_ids`, `decoder_ids` and `labels`. Id 0 is padding.
            prediction: It has `logits`, `attention`, `cross_entropy`, `smoothed_cross_entropy`
                and `labels`, which are the labels' positions among the logits.
        """
        return {"cross_entropy": prediction.smoothed_cross_entropy}

    def train_step(self, data: Batch) -> dict[str, tf.Tensor]:
        """One update by teacher forcing: each position is given the true token before it.

        So the decoder's input is the target shifted right by one place, and at each position it
        must predict the next token. `data.batching.shift_right` has done that to each batch. For
        the target `a b c`:

            decoder_ids   <s>   a    b    c     <pad>
            labels        a     b    c    </s>  <pad>
        """
        (source_ids, decoder_ids), labels = data  # [batch, source]; [batch, target] twice
        if self.scheduled_sampling is not None:
            decoder_ids = self._mix_in_predictions(source_ids, decoder_ids)
        batch, tokens = Batch((source_ids, decoder_ids), labels), count_tokens(labels)
        compiled = with_xla(self._gradients, self.jit_compile)
        gradients_of = partial(compiled, tokens=tokens, candidates=self._draw_candidates(batch))
        sums, gradients = self.replicas.sum(gradients_of, batch)
        # The update is compiled apart, so that a new shape of batch does not compile it again.
        # XLA cannot write to the variables of several devices.
        with_xla(self._update, self.jit_compile and self.replicas.local_count == 1)(gradients)
        return self.means.add(sums, tokens)

    def test_step(self, data: Batch) -> dict[str, tf.Tensor]:
        """The same losses, without dropout or an update."""
        batch = Batch(*data)
        tokens = count_tokens(batch.labels)
        sums = self._summed_losses(batch, self._teacher_force(batch, training=False), tokens)
        return self.means.add(sums, tokens)

    def _gradients(
        self, batch: Batch, tokens: tf.Tensor, candidates: TokenSample | None = None
    ) -> tuple[Losses, list[tf.Tensor]]:
        """The summed losses, and the gradients of the mean loss over the batch's `tokens`."""
        weights = [weight.value for weight in self.trainable_weights]
        with self.core.computing_in(training_policy(self.precision, self.jit_compile)):
            with tf.GradientTape() as tape:
                prediction = self._teacher_force(batch, training=True, candidates=candidates)
                sums = self._summed_losses(batch, prediction, tokens / self.replicas.count)
                loss = self.optimizer.scale_loss(tf.math.divide_no_nan(sums["loss"], tokens))
            gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
        # An embedding's gradient is made dense, or Adam would count a repeated id twice.
        return sums, [tf.convert_to_tensor(gradient) for gradient in gradients]

    def _teacher_force(
        self, batch: Batch, training: bool, candidates: TokenSample | None = None
    ) -> Prediction:
        """The forward pass, with the full softmax or with one over the `candidates`."""
        if candidates is None:
            logits, labels, log_counts = self(batch.inputs, training=training), batch.labels, None
            attention = vars(self._last_call).pop("attention", None)
        else:
            logits, attention = self.core(*batch.inputs, training=True, candidates=candidates.ids)
            labels, log_counts = candidates.places_of(batch.labels), candidates.log_counts
        logits = tf.cast(logits, tf.float32)
        attention = None if attention is None else tf.cast(attention, tf.float32)
        smoothed, plain = token_losses(labels, logits, self.label_smoothing, log_counts)
        return Prediction(logits, labels, attention, plain, smoothed)

    def _summed_losses(self, batch: Batch, prediction: Prediction, tokens: tf.Tensor) -> Losses:
        """What is logged, as sums over the batch. Divided by `tokens`, they are its means."""
        losses = self.objective(batch, prediction)
        checks.instance("objective()", losses, dict, '{"my_loss": tensor}')
        sums = {name: sum_over_batch(name, loss, batch.labels) for name, loss in losses.items()}
        # These are the layers' regularizers and `add_loss`, which count once in the mean.
        penalty = sum(tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in self.losses)
        total = sum(sums.values()) + tokens * penalty
        logged = {"loss": total, "perplexity": tf.reduce_sum(prediction.cross_entropy)}
        if self.logs_accuracy:
            likeliest = tf.argmax(prediction.logits, axis=-1, output_type=tf.int32)
            is_right = tf.equal(likeliest, batch.labels) & tf.not_equal(batch.labels, PAD)
            logged["accuracy"] = tf.reduce_sum(tf.cast(is_right, tf.float32))
        return logged | sums if len(sums) > 1 else logged

    def _draw_candidates(self, batch: Batch) -> TokenSample | None:
        """Under sampled softmax, the part of the vocabulary that this step computes."""
        if self.candidate_sampler is None:
            return None
        rivals = batch.source_ids if self.shares_tokenizer else None
        seed = self._step_seed(self.candidate_sampler.seed)
        return self.candidate_sampler.draw(batch.labels, seed, rivals)

    def _step_seed(self, seed: Any) -> tf.Tensor:
        """A seed that depends only on the step, so that a resumed run draws the same numbers."""
        return tf.stack([seed, tf.cast(self.optimizer.iterations, tf.int32)])

    def _update(self, gradients: list[tf.Tensor]) -> None:
        self.optimizer.apply(gradients, self.trainable_weights)

    def _mix_in_predictions(self, source_ids: tf.Tensor, decoder_ids: tf.Tensor) -> tf.Tensor:
        """Scheduled sampling: replaces some true tokens by the model's own predictions."""
        probability = self.scheduled_sampling.variable  # type: ignore[union-attr]
        seed = self._step_seed(self.seed)
        use_prediction = tf.random.stateless_uniform(tf.shape(decoder_ids), seed) < probability
        use_prediction &= tf.not_equal(decoder_ids, PAD)
        sample_inputs = with_xla(self.core.sample_inputs, self.jit_compile)
        return tf.cond(
            tf.reduce_any(use_prediction),
            lambda: sample_inputs(source_ids, decoder_ids, use_prediction),
            lambda: decoder_ids,
        )

    def members(self) -> tuple[Member, ...]:
        text = self.source_tokenizer, self.target_tokenizer, copy.copy(self.placeholders)
        return (Member(self.core, self.length_ratio, *text, self.statistics, self.is_backward),)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """From texts, an array of translations. From `(source_ids, decoder_ids)`, logits."""
        texts = as_texts(x)
        if texts is None:
            with outside_strategy():
                return keras.Model.predict(self, x, batch_size, verbose, *args, **kwargs)
        checks.reject_if_given("every text is translated.", steps=args or None, **kwargs)
        return super().predict(texts, batch_size, verbose)

    def summary(self, *, print_fn: Callable[[str], Any] = print, **_: Any) -> None:
        """Prints each part, what it is, and its count of weights. Layout options are ignored."""
        encoder, decoder, width = self.encoder, self.decoder, self.embedding_dim
        ways = "bidirectional" if encoder.bidirectional else "forward"
        kind = "no attention" if decoder.attention is None else type(decoder.attention).__name__
        also = ", also the target's" if self.source_embedding is self.target_embedding else ""
        notes = {
            self.target_embedding: f"{self.target_tokenizer.vocabulary_size:,} tokens × {width}",
            self.source_embedding: f"{self.source_tokenizer.vocabulary_size:,} tokens × {width}"
            + also,
            encoder: f"Encoder: {encoder.num_layers} × {encoder.cell} of {encoder.units}, {ways}",
            decoder: f"Decoder: {decoder.num_layers} × {decoder.cell} of {decoder.units}, {kind}",
            self.core.copy_gate: "whether to write or to copy",
            self.core.output_layer: "tied to the embedding" if self.tie_embeddings else "untied",
        }
        rows = [(part.name, notes[part], part.count_params()) for part in self.layers]
        trainable = sum(math.prod(weight.shape) for weight in self.trainable_weights)
        rows += [("Total params", "", self.count_params()), ("Trainable params", "", trainable)]
        print_fn(f'Model: "{self.name}"')
        for name, note, count in rows:
            print_fn(f"  {name:18}{note:52}{count:12,}")

    def load_embeddings(
        self, path: FilePath, *, side: str = "source", freeze: bool = False, encoding: str = "utf-8"
    ) -> int:
        """Sets token vectors from pretrained ones, and returns how many. Others keep theirs.

        From a text file, a word counts if the tokenizer makes it one token. From a pretrained
        model, each token gets the mean of that model's vectors for its pieces, reduced to
        `embedding_dim`; this needs the `pretrained` extra.

        Args:
            path: A word2vec, GloVe or fastText text file, plain or `.gz`, with vectors that are
                `embedding_dim` wide; or the name of a model on Hugging Face; or a folder of one.
            side: `"source"` or `"target"`. A shared table serves both.
            freeze: Keep that side's whole table fixed in training.
            encoding: A text file's encoding.
        """
        checks.choice("side", side, ("source", "target"))
        tokenizer = getattr(self, f"{side}_tokenizer").untagged()
        embedding = getattr(self, f"{side}_embedding")
        table = embedding.embeddings.numpy()
        if is_pretrained_model(path):
            vectors = pretrained_vectors(path, tokenizer, table)
        else:
            found = read_vectors(path, tokenizer, self.embedding_dim, encoding)
            vectors = {index: vector / embedding.scale for index, vector in found.items()}
        table[list(vectors)] = list(vectors.values())
        embedding.embeddings.assign(table)
        if freeze:
            embedding.trainable = False
        return len(vectors)

    def save_own_variables(self, store: Any) -> None:
        """Keras's hook. A file of weights also records which tokens their ids stand for."""
        super().save_own_variables(store)
        store["vocabularies"] = self._vocabulary_checksum()

    def load_own_variables(self, store: Any) -> None:
        """Keras's hook. It refuses weights that were trained with other vocabularies."""
        values = {name: store[name] for name in list(store.keys())}
        checksum = self._vocabulary_checksum()
        if not np.array_equal(values.pop("vocabularies", checksum), checksum):  # From format 5.
            raise ValueError(
                "These weights were trained with another vocabulary, so their ids mean other "
                "tokens. Use the tokenizers that they were trained with, or open a .keras file "
                "with `kseq2seq.load`, which brings its own."
            )
        super().load_own_variables(values)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        """Keras's `load_weights`. If the file is refused, the model keeps the weights it had."""
        variables = [*self.weights, *(self.optimizer.variables if self.compiled else [])]
        values = [variable.numpy() for variable in variables]
        try:
            super().load_weights(*args, **kwargs)
        except ValueError:  # Keras reports a refusal only after it has loaded all the rest.
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            raise
        if not self.statistics.target_ids:  # The file does not say what its weights learned from.
            self.statistics = replace(self.statistics, target_ids=None, tag_pairs=None)

    def _vocabulary_checksum(self) -> np.ndarray:
        tokens = json.dumps([self.source_tokenizer.vocabulary, self.target_tokenizer.vocabulary])
        return np.frombuffer(hashlib.sha256(tokens.encode()).digest(), np.uint8)

    def get_config(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in _PARTS}
        if self.shares_tokenizer:
            parts["target_tokenizer"] = None
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "frozen": [i for i, weight in enumerate(self.core.weights) if not weight.trainable],
            "placeholders": self.placeholders and self.placeholders.get_config(),
            "observed": self.statistics.get_config() | asdict(self.translator.own_tuning),
            **{name: keras.saving.serialize_keras_object(part) for name, part in parts.items()},
            **{name: getattr(self, name) for name in _OPTIONS},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Seq2Seq":
        start_tensorflow()
        config = upgrades.model_config(config)
        frozen, observed, lists_rare = map(config.pop, ("frozen", "observed", "lists_rare_words"))
        if config.get("placeholders"):
            config["placeholders"] = Placeholders(**config["placeholders"])
        parts = {
            n: keras.saving.deserialize_keras_object(config[n], custom_objects) for n in _PARTS
        }
        model = cls(**config | parts)
        model.statistics = Statistics.from_config(observed)
        model.translator = replace(model.translator, own_tuning=Tuning.from_config(observed))
        if model.placeholders and lists_rare:
            model.placeholders.keep_private_all_but(model.target_tokenizer)
        for index, weight in enumerate(model.core.weights):
            weight.trainable = index not in frozen
        for layer in model.layers:
            if not any(weight.trainable for weight in layer.weights):
                layer.trainable = False
        return model
