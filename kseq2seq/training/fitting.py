"""Keras's `compile`, `fit` and `evaluate`, for pairs of texts."""

import random
import warnings
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kseq2seq import upgrades
from kseq2seq.base import TextModel
from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH, PRECISIONS
from kseq2seq.data.batching import Batch, Batches
from kseq2seq.data.feeding import BATCH_SIZE, BatchSource, Feeder, as_pairs
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import task_of
from kseq2seq.pairs.stream import Pairs, parts_of
from kseq2seq.pairs.twins import draw_validation
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.training import run
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.training.composition import compose, only
from kseq2seq.training.counting import check_augmentations, count_corpus, note_lengths
from kseq2seq.training.distributed import Replicas, outside_strategy
from kseq2seq.training.objective import TokenMeans
from kseq2seq.training.optimizer import CosineAdamW
from kseq2seq.training.plan import FitPlan
from kseq2seq.training.precompile import in_small_steps
from kseq2seq.training.run_state import stopped_run
from kseq2seq.training.sampled_softmax import CandidateSampler
from kseq2seq.training.scheduled_sampling import ScheduledSampling
from kseq2seq.training.step_function import SharedSteps, StepFunction
from kseq2seq.translator.notices import unwritable_notice
from kseq2seq.translator.statistics import Statistics

_NO_WEIGHTS = "every real target token counts the same. To stress some pairs, use a Mixture."
_TAGS_AS_TEXT = (
    "The pairs were read with `features`, but this model reads their tags as ordinary text. "
    "Give it `TaggedTokenizer.around(tokenizer, corpus.sources)` as its `source_tokenizer`."
)


class Trainable(TextModel):
    """The base of `Seq2Seq`, which documents the arguments. It makes batches for a `Run`."""

    # `compile` and `fit` set these, and `train_step` reads them.
    precision: str | None = None
    scheduled_sampling: ScheduledSampling | None = None
    candidate_sampler: CandidateSampler | None = None
    shared_steps: SharedSteps | None = None
    chooses_xla = logs_accuracy = False
    scheduled_epochs = range(0)
    """The epochs over which the learning rate rises and falls, in this `fit` or the last."""

    jit_compile: Any
    train_function: Any
    test_function: Any
    _optimized_weights: str | None = None

    def __init__(
        self,
        source_tokenizer: Tokenizer,
        target_tokenizer: Tokenizer,
        copy: bool,
        placeholders: Placeholders | None,
        made_up: float,
        subword_dropout: float,
        swapped: float,
        max_training_length: int,
        seed: int | None,
        **kwargs: Any,
    ) -> None:
        with outside_strategy():
            super().__init__(**kwargs)
        for side, tokenizer in (("source", source_tokenizer), ("target", target_tokenizer)):
            checks.instance(f"{side}_tokenizer", tokenizer, Tokenizer, "SubwordTokenizer.train(x)")
        self.source_tokenizer = source_tokenizer
        self.target_tokenizer = target_tokenizer.untagged()  # Only sources have tags.
        self.shares_tokenizer = self.target_tokenizer is source_tokenizer.untagged()
        self.copy = checks.choice("copy", copy, (True, False))
        self.placeholders, self.made_up = placeholders, checks.number("made_up", made_up, 0, 1)
        self.subword_dropout = checks.fraction("subword_dropout", subword_dropout)
        self.swapped = checks.fraction("swapped", swapped)
        check_augmentations(self)
        self.max_training_length = checks.integer(
            "max_training_length", max_training_length, 1, MAX_LENGTH
        )
        self.seed = random.getrandbits(31) if seed is None else checks.integer("seed", seed, 0)
        self.length_ratio = self.add_weight(
            shape=(), initializer="ones", trainable=False, autocast=False, name="length_ratio"
        )
        self.statistics, self.replicas, self.means = (
            Statistics(target_ids=(), tag_pairs=()),
            Replicas(),
            TokenMeans(),
        )

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self.means.metrics.values())

    @property
    def distribute_strategy(self) -> tf.distribute.Strategy:
        """The default strategy, for Keras's `predict`. The model's is `replicas.strategy`."""
        with outside_strategy():
            return tf.distribute.get_strategy()

    def compile(
        self,
        optimizer: Any = None,
        *,
        metrics: list[str] | None = None,
        precision: str | None = None,
        sampled_softmax: int | None = None,
        run_eagerly: bool = False,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
        **others: Any,
    ) -> None:
        """Keras's `compile`, without a loss.

        Args:
            optimizer: By default `CosineAdamW()`.
            metrics: `["accuracy"]` logs the share of real target tokens that teacher forcing gets
                right. For a score of whole outputs, such as BLEU, see `MetricCallback`.
            precision: What training steps compute in: `"float32"`, `"mixed_bfloat16"`, or
                `"auto"`, which takes bfloat16 on a CPU where that is faster. Validation, search
                and exports keep the model's dtype policy, as by default training does too.
            sampled_softmax: Train on only about this many rows of the output layer in each step:
                the batch's labels, and a sample of the other tokens. 1,000 suits 6,000 subwords.
                Validation and search keep the full softmax. A model that copies refuses it.
            run_eagerly: Run each step as Python, for debugging.
            jit_compile: Train with XLA. With `"auto"`, each `fit` decides whether its run is long
                enough to repay the compiling.
            auto_scale_loss: Scale the loss under `mixed_float16`.
        """
        if others.get("steps_per_execution") == 1:
            del others["steps_per_execution"]
        checks.reject_if_given(
            "the model has its own loss and step. See `label_smoothing` and `objective`.", **others
        )
        if list(metrics or []) not in ([], ["accuracy"]):
            raise ValueError(
                f'`metrics` can only be ["accuracy"]; got {metrics!r}. For a score of whole '
                "outputs, such as BLEU, give `fit` a `BLEUCallback` or a `MetricCallback`."
            )
        if sampled_softmax:
            checks.reject_if_on("`sampled_softmax` scores only some tokens.", metrics=metrics)
        self.logs_accuracy = bool(metrics)
        self.precision = checks.choice("precision", precision, (None, *PRECISIONS))
        self._sample_softmax(sampled_softmax)
        self.chooses_xla = jit_compile == "auto" and not run_eagerly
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
            "scheduled_epochs": [self.scheduled_epochs.start, self.scheduled_epochs.stop],
            "metrics": ["accuracy"] if self.logs_accuracy else None,
            "precision": self.precision,
            "sampled_softmax": self.candidate_sampler and self.candidate_sampler.rows,
            "jit_compile": "auto" if self.chooses_xla else self.jit_compile,
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        was_built = config.pop("optimizer_built", True)
        self.scheduled_epochs = range(*config.pop("scheduled_epochs", [0]))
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
        batches = self._feeder.batches(corpus, batch_size, training=training)
        if shuffle:
            batches.shuffle(self.seed)
        return batches.dataset()

    def fit(
        self,
        x: Any = None,
        y: Any = None,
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
        """Keras's `fit`, on text.

        Give sources and targets, as lists, arrays or pandas columns; or in `x` alone a `Corpus`, a
        `Stream`, a `Mixture`, a dataset of string pairs, or the batches of `dataset`.
        `validation_data` may be `(sources, targets)` or any of the others.

        `batch_size` counts pairs, and is 64 by default. A corpus is shuffled unless `shuffle` is
        False; its order is a function of the model's `seed` and the epoch. With `steps_per_epoch`,
        each epoch goes on where the last one stopped.
        """
        checks.reject_if_given(_NO_WEIGHTS, class_weight=class_weight, sample_weight=sample_weight)
        x, validation_data = as_pairs(x, y), as_pairs(validation_data)
        self._check_can_train()
        callbacks = compose(callbacks, self)
        checkpoint = only(Checkpoint, callbacks)
        stopped = checkpoint and stopped_run(checkpoint.folder)[0]
        conventions = stopped.conventions if stopped else upgrades.CURRENT
        if validation_split:
            x, validation_data = _split(x, validation_split, validation_data, conventions)
        epochs = checks.integer("epochs", epochs, 0)
        if steps_per_epoch is not None:
            checks.integer("steps_per_epoch", steps_per_epoch)
        validation = self._validation_batches(
            validation_data, batch_size, validation_batch_size, validation_steps
        )
        statistics, pairs = self.statistics, self.translator.pairs[0]
        if isinstance(x, Pairs):
            training: Any = self._corpus_batches(x, batch_size, epochs * (steps_per_epoch or 0))
            with outside_strategy():
                statistics, pairs = count_corpus(self, x, training, conventions), pairs.after(x)
        else:
            training = self._dataset_batches(x, batch_size, shuffle, callbacks)
            statistics = replace(statistics, target_ids=None, tag_pairs=None)
        plan = FitPlan(
            callbacks=callbacks,
            training_data=x,
            validation_data=validation_data,
            training=training,
            validation=validation,
            batch_size=batch_size or BATCH_SIZE,
            shuffle=shuffle is not False,
            epochs=epochs,
            initial_epoch=checks.integer("initial_epoch", initial_epoch, 0),
            steps_per_epoch=steps_per_epoch or training.steps,
            validation_steps=validation_steps,
            validation_freq=validation_freq,
            verbose=verbose,
        )
        # What was written down or measured for the old weights does not hold for the new ones.
        before, steps = (self.statistics, self.translator), self.optimizer.iterations.numpy()
        self.statistics = statistics
        tuning = self.translator.own_tuning.for_other_weights()
        self.translator = replace(self.translator.alone(), own_tuning=tuning, pairs=(pairs,))
        try:
            with outside_strategy():
                return run.Run(self, plan).train()
        except Exception:
            if self.optimizer.iterations.numpy() == steps:  # It was refused, so nothing changes.
                self.statistics, self.translator = before
            raise

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: None = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """Keras's `evaluate`: the loss and the perplexity, over the pairs' real tokens.

        It takes the same data as `fit`. With `steps`, a fixed random sample of a corpus is scored.
        """
        checks.reject_if_given(_NO_WEIGHTS, sample_weight=sample_weight)
        if not self.compiled:
            raise ValueError("Call `model.compile()` before `evaluate`.")
        batches = self._feeder.source(as_pairs(x, y), batch_size, training=False)
        params = {"verbose": run.verbosity(verbose), "epochs": 1, "steps": steps or batches.steps}
        hooks = keras.callbacks.CallbackList(callbacks, False, verbose != 0, self, **params)
        with outside_strategy():
            scores = run.evaluate(self, batches, steps, hooks)
        return scores if return_dict else list(scores.values())

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: None = None,
        class_weight: None = None,
        return_dict: bool = False,
    ) -> Any:
        checks.reject_if_given(_NO_WEIGHTS, sample_weight=sample_weight, class_weight=class_weight)
        note_lengths(self, np.count_nonzero(x[0], axis=1), np.count_nonzero(y, axis=1))
        return super().train_on_batch(x, y, return_dict=return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: None = None, return_dict: bool = False
    ) -> Any:
        checks.reject_if_given(_NO_WEIGHTS, sample_weight=sample_weight)
        return super().test_on_batch(x, y, return_dict=return_dict)

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Keras's `save`. One worker may call it without the others."""
        with outside_strategy():
            super().save(*args, **kwargs)

    def make_train_function(self, force: bool = False) -> None:
        """Traces `train_step` once for all shapes. The step hands its own parts to XLA."""
        if force or self.train_function is None:
            self._build_optimizer()
            self.train_function = StepFunction(self, self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        """Without XLA: validation is too short to repay a compilation for each shape."""
        if force or self.test_function is None:
            self.test_function = StepFunction(self, self.test_step)

    def prepared(self, batch: Batch) -> Batch:
        """The batch as the steps get it. A backward model reverses it."""
        return batch

    @property
    def _feeder(self) -> Feeder:
        return Feeder(self.source_tokenizer, self.target_tokenizer, self.max_training_length)

    def _sample_softmax(self, rows: int | None) -> None:
        if self.copy:
            reason = "a model that copies needs the probability of every token."
            checks.reject_if_on(reason, sampled_softmax=rows)
        self.candidate_sampler, size = None, self.target_tokenizer.vocabulary_size
        if rows:
            rows = checks.integer("sampled_softmax", rows)
            with outside_strategy():
                self.candidate_sampler = CandidateSampler(rows, size)

    def _check_can_train(self) -> None:
        if not self.compiled:
            raise ValueError("Call `model.compile()` before `fit`.")
        if not self.trainable_weights:
            raise ValueError("Every weight is frozen. Set `trainable = True` on some part.")
        self._build_optimizer()

    def _corpus_batches(self, pairs: Pairs, batch_size: int | None, steps: int) -> Batches:
        # Without `steps_per_epoch` the buckets set an epoch's length, which resuming relies on.
        work = in_small_steps(self, steps)
        batches = self._feeder.batches(pairs, batch_size, training=True, steps=work)
        if pairs.has_tags and not self.source_tokenizer.has_tags:
            warnings.warn(_TAGS_AS_TEXT, stacklevel=3)
        with outside_strategy():
            self._agree_on_data(batches)
        return batches

    def _dataset_batches(
        self, data: Any, batch_size: int | None, shuffle: bool | None, callbacks: Any
    ) -> BatchSource:
        """Refuses what needs all the pairs ahead, which a dataset does not give."""
        batches = self._feeder.source(data, batch_size, training=True)
        checks.reject_if_on("a dataset is taken in its own order.", shuffle=shuffle)
        if only(Checkpoint, callbacks):
            raise ValueError("With a Checkpoint, the data must be a Corpus or a Stream.")
        for name in ("made_up", "subword_dropout", "swapped"):
            # A model that has already been trained with them may go on without them.
            if getattr(self, name) and not self.statistics.are_counted:
                raise ValueError(
                    f"`{name}` does not apply to a dataset. Give `fit` a Corpus or a Stream."
                )
        if self.replicas.has_workers:
            raise ValueError("With several workers, the data must be a Corpus or a Stream.")
        return batches

    def _validation_batches(
        self, data: Any, batch_size: int | None, validation_size: int | None, steps: int | None
    ) -> BatchSource | None:
        if data is None:
            given = {"validation_steps": steps, "validation_batch_size": validation_size}
            checks.reject_if_given("there is no `validation_data`.", **given)
            return None
        can_tell = isinstance(data, Corpus) and self.placeholders is None
        if can_tell and (notice := unwritable_notice(self.target_tokenizer, data)):
            warnings.warn(notice, stacklevel=3)
        inherited = batch_size if isinstance(data, Pairs) else None
        return self._feeder.source(data, validation_size or inherited, training=False)

    def _build_optimizer(self) -> None:
        # The weights' identities are kept as a string, since Keras would track a list.
        weights = repr([*map(id, self.trainable_weights)])
        if not self.optimizer.built:
            with self.replicas.scope():
                self.optimizer.build(self.trainable_weights)
        elif self._optimized_weights not in (None, weights):
            raise ValueError(
                "`trainable` has changed since the optimizer was built. Call `model.compile` "
                "again, with a new optimizer."
            )
        self._optimized_weights = weights

    def _agree_on_data(self, batches: Batches) -> None:
        """Each worker takes its rows from the same batches, so all need one corpus and one seed."""
        seeds, checksums = self.replicas.gather(self.seed, batches.checksum()).T
        if len(set(checksums)) > 1:
            raise ValueError(
                "The workers have different batches. Give each the whole corpus, with the same "
                "tokenizers and `batch_size`; they divide it among themselves."
            )
        self.seed = int(seeds[0])


def _split(
    data: Any, share: float, validation_data: Any, conventions: upgrades.Conventions
) -> tuple[Pairs, Corpus]:
    """The training and validation pairs that `validation_split` asks for."""
    (primary, _), *_ = parts_of(data)
    if not isinstance(primary, Corpus):
        raise ValueError("`validation_split` does not apply: only a Corpus can be split.")
    checks.reject_if_given("`validation_split` is given.", validation_data=validation_data)
    size = max(1, round(checks.fraction("validation_split", share) * len(primary)))
    valid = draw_validation(primary, size, seed=0, by_target=not task_of(primary).has_words)
    if len(valid) == len(primary) or not conventions.splits_by_twins:
        valid = primary.split(valid=share).valid
    return data.without(valid), valid
