"""`train`, from the pairs to the best model."""

import sys
import time
from typing import Any

from kseq2seq.callbacks.validation import MetricCallback
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.checks import FilePath
from kseq2seq.common.progress import Progress
from kseq2seq.common.startup import start_tensorflow
from kseq2seq.common.writing import local_path
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.stream import Pairs
from kseq2seq.inference.baselines import metrics_for
from kseq2seq.model import Seq2Seq
from kseq2seq.recipes import narration
from kseq2seq.recipes.budget import timed_for_budget
from kseq2seq.recipes.building import load_vectors
from kseq2seq.recipes.folder import TrainingFolder, stored_settings
from kseq2seq.recipes.planning import Plan, read_if_path
from kseq2seq.recipes.presets import Settings
from kseq2seq.recipes.start import Start
from kseq2seq.training.optimizer import CosineAdamW


def train(
    corpus: Pairs | FilePath,
    out: FilePath,
    *,
    preset: str = "auto",
    valid: Corpus | FilePath | None = None,
    init_from: FilePath | None = None,
    every_minutes: float = 5,
    verbose: int | str = "auto",
    **settings: Any,
) -> Seq2Seq:
    """Trains a model with settings that suit the corpus, and returns the best one.

    The same call again resumes the run, with the settings that the run has stored.

    Args:
        corpus: The pairs, or the path of a table. For a `Stream`, settings and vocabularies
            come from a sample.
        out: The folder for `model.keras`, `settings.json`, `history.csv`, `curves.png`, the
            checkpoint, the training pairs and, if they were split off, the validation pairs. The
            folder is private; only `model.keras` is fit to hand over.
        preset: `"translation"`, `"translation-best"`, `"words"`, `"g2p"` or `"dialogue"`. With
            `"auto"` it follows from the pairs, or is that of the model of `init_from`.
        valid: Validation pairs, or their path. By default some are split off.
        init_from: A model or training folder to fine-tune. It fixes the shape; unseen words
            and characters join its vocabularies.
        every_minutes: The most time between two checkpoints.
        verbose: With 0, nothing is printed.
        **settings: Any of the fields of `presets.Settings`, to overrule the preset.
    """
    start_tensorflow()
    keep_freed_memory()
    started, out, given = time.monotonic(), local_path("out", out), Settings.of(settings)
    with Progress(sys.stdout if verbose else None, "Reading the pairs") as progress:
        pairs, own_valid = read_if_path(corpus), read_if_path(valid)
        narration.say_reading(progress, pairs, own_valid)

        progress.status = "Preparing the vocabulary and the model"
        stored = stored_settings(out)
        start = Start(pairs, own_valid, preset, given, init_from, out, stored)
        model, chosen = start.model, start.prepared.settings
        narration.say_model(progress, start.prepared, model)
        if start.needs_vectors:
            progress.status = "Fetching the vectors"
            progress.say(load_vectors(model, chosen.vectors))
        model.compile(
            CosineAdamW(
                chosen.learning_rate,
                weight_decay=chosen.weight_decay,
                embedding_rate=chosen.embedding_rate,
            ),
            precision=chosen.precision,
            sampled_softmax=chosen.sampled_softmax,
        )
        if chosen.minutes and not stored:
            progress.status = "Timing some steps"
            start.prepared = timed_for_budget(start.prepared, model, started + 60 * chosen.minutes)
        prepared, chosen = start.prepared, start.prepared.settings
        narration.say_schedule(progress, prepared, is_split_off=not own_valid)

        folder = TrainingFolder(
            out,
            start.record(),
            split_off=None if own_valid else prepared.valid,
            every_minutes=every_minutes,
            patience=chosen.patience,
            settings=start.binding(),
        )
        narrators = [narration.Narrator(progress, prepared.valid)] if verbose else []
        model.fit(
            prepared.train,
            validation_data=prepared.valid,
            batch_size=chosen.batch_size,
            epochs=chosen.epochs,
            steps_per_epoch=chosen.steps_per_epoch,
            callbacks=[*_scorers(prepared), *narrators, folder],
            verbose=0,
        )
        if folder.diverged:
            raise ValueError(
                f"The run in {out} diverged. Use a lower `learning_rate` in a new folder."
            )
        if verbose:
            narration.say_result(progress, folder, prepared)
    return model


def _scorers(prepared: Plan) -> list[MetricCallback]:
    name, tokenize = prepared.settings.metric, prepared.settings.tokenize
    if name == "loss":
        return []
    return [MetricCallback(prepared.valid, metrics_for(tokenize, prepared.tokenizers[1])[name])]
