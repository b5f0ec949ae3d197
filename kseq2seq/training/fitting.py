"""Keras's `compile`, `fit` and `evaluate`, taught to take text."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import keras
import tensorflow as tf

from kseq2seq import checks
from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.callbacks.optimizing import CosineSchedule, TokenCheck
from kseq2seq.callbacks.order import arrange
from kseq2seq.callbacks.scheduled_sampling import ScheduledSampling
from kseq2seq.data.batching import Batches
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.feeding import BATCH_SIZE, Feeder
from kseq2seq.data.stream import Pairs
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.training.distributed import Replicas, outside_strategy
from kseq2seq.training.optimizer import CosineAdamW
from kseq2seq.training.precision import PRECISIONS, gains_from_bfloat16
from kseq2seq.training.precompile import Rehearsal
from kseq2seq.training.step_function import Runner

_HAS_TARGETS = "the data holds the targets, and every real token counts the same."


class TextModel(keras.Model):
    """The base of `Seq2Seq`: it turns text into batches, and leaves the loop to Keras."""

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    max_training_length: int
    seed: int
    _scheduled_sampling: ScheduledSampling | None = None
    _precision: str | None = None
    _optimized_weights: str | None = None
    train_function: Any
    test_function: Any

    def __init__(self, **kwargs: Any) -> None:
        with outside_strategy():
            super().__init__(**kwargs)
        self.replicas = Replicas()

    @property
    def distribute_strategy(self) -> tf.distribute.Strategy:
        """What Keras's loop sees: the default. The model's own strategy is `replicas.strategy`."""
        with outside_strategy():
            return tf.distribute.get_strategy()

    def compile(
        self,
        optimizer: Any = None,
        *,
        precision: str | None = None,
        run_eagerly: bool = False,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
        **others: Any,
    ) -> None:
        """Keras's `compile`, without a loss.

        Args:
            optimizer: By default `CosineAdamW()`.
            precision: What training steps compute in: `"float32"`, `"mixed_bfloat16"`, or
                `"auto"`, which takes bfloat16 on a CPU where that is faster. Validation, search
                and exports keep the model's dtype policy, as by default training does too.
            run_eagerly: Run each step as Python, for debugging.
            jit_compile: Train with XLA, which `"auto"` does on any device.
            auto_scale_loss: Scale the loss under `mixed_float16`.
        """
        if others.get("steps_per_execution") == 1:
            del others["steps_per_execution"]
        checks.reject_if_given(
            "the model has its own loss and step. See `label_smoothing` and `MetricCallback`.",
            **others,
        )
        self._precision = checks.choice("precision", precision, (None, *PRECISIONS))
        with self.replicas.scope():
            super().compile(
                CosineAdamW() if optimizer is None else optimizer,
                run_eagerly=run_eagerly,
                jit_compile=not run_eagerly if jit_compile == "auto" else jit_compile,
                auto_scale_loss=auto_scale_loss,
            )
        is_mirrored = isinstance(self.optimizer.variables[0].value, tf.distribute.DistributedValues)
        if is_mirrored != (self.replicas.strategy is not None):
            raise ValueError("Make both the model and its `optimizer` inside `strategy.scope()`.")

    def get_compile_config(self) -> dict[str, Any] | None:
        config = super().get_compile_config()
        return config and config | {
            "optimizer_built": self.optimizer.built,
            "precision": self._precision,
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        was_built = config.pop("optimizer_built", True)
        self.compile(**config)
        if was_built:
            self._build_optimizer()

    def dataset(
        self,
        corpus: Pairs,
        *,
        batch_size: int = BATCH_SIZE,
        shuffle: bool = True,
        training: bool = True,
    ) -> tf.data.Dataset:
        """Length-bucketed `((source_ids, decoder_ids), labels)` batches.

        Args:
            corpus: The pairs.
            batch_size: The most pairs in a batch. Rows of padding keep each bucket's shape.
            shuffle: Give each pass a new order.
            training: Leave out empty and overlong pairs.
        """
        seed = self.seed if shuffle else None
        return self._feeder.batches(corpus, batch_size, training=training, seed=seed).dataset()

    def fit(
        self,
        x: Any = None,
        y: None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | None = None,
        class_weight: None = None,
        sample_weight: None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """Keras's `fit`, on a `Corpus`, a `Stream`, a dataset of string pairs, or `dataset`.

        `batch_size` counts pairs, and is 64 by default. A corpus is shuffled unless `shuffle` is
        False; its order is a function of the model's `seed` and the epoch. With `steps_per_epoch`,
        each epoch goes on where the last one stopped.
        """
        checks.reject_if_given(
            _HAS_TARGETS, y=y, class_weight=class_weight, sample_weight=sample_weight
        )
        checks.integer("epochs", epochs, 0)
        checks.integer("initial_epoch", initial_epoch, 0)
        if steps_per_epoch is not None:
            checks.integer("steps_per_epoch", steps_per_epoch)
        if not self.compiled:
            raise ValueError("Call `model.compile()` before `fit`.")
        if not self.trainable_weights:
            raise ValueError("Every weight is frozen. Set `trainable = True` on some part.")
        self._build_optimizer()
        if not isinstance(x, Corpus):
            checks.reject_if_given("it needs a Corpus.", validation_split=validation_split or None)
        if not isinstance(x, Pairs):
            checks.reject_if_given("a dataset is taken as it comes.", shuffle=shuffle or None)
            if self.replicas.has_workers:
                raise ValueError("With several workers, the data must be a Corpus or a Stream.")
        if validation_split:
            checks.reject_if_given("`validation_split` is given.", validation_data=validation_data)
            share = checks.fraction("validation_split", validation_split)
            x, validation_data, _ = x.split(valid=share)
        validation = None
        if validation_data is None:
            checks.reject_if_given(
                "there is no `validation_data`.",
                validation_steps=validation_steps,
                validation_batch_size=validation_batch_size,
            )
        else:
            inherited = batch_size if isinstance(validation_data, Pairs) else None
            size = validation_batch_size or inherited
            validation = self._feeder.dataset(validation_data, size, training=False)

        callbacks = arrange(callbacks, self.optimizer, self.replicas)
        sampling = next((c for c in callbacks if isinstance(c, ScheduledSampling)), None)
        if sampling is not self._scheduled_sampling:
            self._scheduled_sampling, self.train_function = sampling, None
        with outside_strategy(), ExitStack() as stack:
            start = None
            if isinstance(x, Pairs):
                batches = self._feeder.batches(x, batch_size, training=True)
                self._agree_on_data(batches)
                steps_per_epoch = steps_per_epoch or len(batches)
                start = initial_epoch * steps_per_epoch
            for callback in callbacks:
                if isinstance(callback, CosineSchedule):
                    stack.callback(callback.restore_peak)
                if isinstance(callback, Checkpoint):
                    if not isinstance(x, Pairs):
                        raise ValueError(
                            "With a Checkpoint, the data must be a Corpus or a Stream."
                        )
                    checks.reject_if_given(
                        "`Checkpoint` resumes by itself.", initial_epoch=initial_epoch or None
                    )
                    run = {
                        "training data": x,
                        "validation data": validation_data,
                        "batch_size": batch_size or BATCH_SIZE,
                        "shuffle": shuffle is not False,
                        "steps_per_epoch": steps_per_epoch,
                        "validation_freq": validation_freq,
                    }
                    start = stack.enter_context(callback.session(self, callbacks, epochs, run))
                    if start is None:
                        return self.history
            if start is None:
                data = self._feeder.dataset(x, batch_size, training=True)
                callbacks = [TokenCheck(), *callbacks]
            else:
                batches.seed = None if shuffle is False else self.seed
                data, initial_epoch = batches.stream(start), start // (steps_per_epoch or 1)
                if self.jit_compile and self.replicas.strategy is None:
                    shapes = batches.shapes(start, epochs * (steps_per_epoch or 1))
                    callbacks = [*callbacks, Rehearsal(shapes)]
            return super().fit(
                data,
                epochs=epochs,
                verbose=verbose,
                callbacks=callbacks,
                validation_data=validation,
                shuffle=False,
                initial_epoch=initial_epoch,
                steps_per_epoch=steps_per_epoch,
                validation_steps=validation_steps,
                validation_freq=validation_freq,
            )

    def evaluate(
        self,
        x: Any = None,
        y: None = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Keras's `evaluate`: the loss and the perplexity, over every pair's real tokens."""
        checks.reject_if_given(_HAS_TARGETS, y=y, sample_weight=sample_weight)
        if not self.compiled:
            raise ValueError("Call `model.compile()` before `evaluate`.")
        data = self._feeder.dataset(x, batch_size, training=False)
        with outside_strategy():
            return super().evaluate(data, None, None, verbose, None, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras's `predict`: logits, from `(source_ids, decoder_ids)`."""
        first = tf.nest.flatten(getattr(x, "element_spec", x))[:1]
        if any(map(_is_text, first)):
            raise ValueError("`predict` gives logits for ids. For text, use `model.translate`.")
        with outside_strategy():
            return super().predict(x, *args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Keras's `save`. One worker may call it without the others."""
        with outside_strategy():
            super().save(*args, **kwargs)

    def make_train_function(self, force: bool = False) -> None:
        """Traces `train_step` once for all shapes. The step hands its own parts to XLA."""
        if force or self.train_function is None:
            self._build_optimizer()
            self.train_function = Runner(self, self.train_step)
        self.train_function.steps_to_skip = 0  # An interrupted `fit` may have left some.

    def make_test_function(self, force: bool = False) -> None:
        """Without XLA: validation is too short to repay a compilation for each shape."""
        if force or self.test_function is None:
            self.test_function = Runner(self, self.test_step)

    @property
    def _feeder(self) -> Feeder:
        return Feeder(self.source_tokenizer, self.target_tokenizer, self.max_training_length)

    @property
    def _training_policy(self) -> str | None:
        if self._precision != "auto":
            return self._precision
        return "mixed_bfloat16" if self.jit_compile and gains_from_bfloat16() else None

    def _build_optimizer(self) -> None:
        weights = repr([*map(id, self.trainable_weights)])  # Keras would track a list.
        if not self.optimizer.built:
            with self.replicas.scope():
                self.optimizer.build(self.trainable_weights)
        elif self._optimized_weights not in (None, weights):
            raise ValueError(
                "`trainable` has changed since the optimizer was built. Call `model.compile` "
                "again, with a new optimizer."
            )
        self._optimized_weights = weights

    def _compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` under XLA, if that is on."""
        return (
            tf.function(function, jit_compile=True, autograph=False)
            if self.jit_compile
            else function
        )

    def _agree_on_data(self, batches: Batches) -> None:
        """Each worker deals itself rows of the same batches, so all need one corpus and seed."""
        seeds, checksums = self.replicas.gather(self.seed, batches.checksum()).T
        if len(set(checksums)) > 1:
            raise ValueError(
                "The workers have different batches. Give each the whole corpus, with the same "
                "tokenizers and `batch_size`; they divide it among themselves."
            )
        self.seed = int(seeds[0])


def _is_text(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    is_strings = getattr(dtype, "kind", "") in ("U", "S", "O") or dtype is tf.string
    return is_strings or isinstance(value, str | bytes | Pairs)
