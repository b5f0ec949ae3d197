"""A corpus in, a trained model out."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from kseq2seq import checks, metrics, plots
from kseq2seq.allocator import keep_freed_memory
from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.callbacks.validation import BLEUCallback, MetricCallback
from kseq2seq.checks import FilePath
from kseq2seq.data.batching import MAX_LENGTH, lengths_of, to_ids
from kseq2seq.data.corpus import Corpus, canonical
from kseq2seq.data.stream import Pairs, Stream
from kseq2seq.data.tokenizers import TOKENIZERS, Tokenizer
from kseq2seq.layers.decoder import Decoder
from kseq2seq.layers.encoder import Encoder
from kseq2seq.model import Seq2Seq
from kseq2seq.presets import PRESETS, Settings, resolve
from kseq2seq.storage import load, replacing
from kseq2seq.training.optimizer import CosineAdamW


class Plan(NamedTuple):
    """What training would see."""

    settings: Settings
    train: Pairs
    valid: Corpus
    tokenizers: tuple[Tokenizer, Tokenizer]


def train(
    corpus: Pairs,
    out: FilePath,
    *,
    preset: str = "translation",
    valid: Corpus | None = None,
    init_from: FilePath | None = None,
    every_minutes: float = 5,
    verbose: int | str = "auto",
    **settings: Any,
) -> Seq2Seq:
    """Trains a model with settings that suit the corpus, and returns the best one.

    The same call again resumes the run.

    Args:
        corpus: The pairs. For a `Stream`, settings and vocabularies come from a sample.
        out: The folder for `model.keras`, `settings.json`, `history.csv`, `curves.png`, the
            checkpoint and, if they were split off, the validation pairs as `valid.jsonl`.
        preset: `"translation"`, `"translation-best"`, `"g2p"` or `"dialogue"`.
        valid: Validation pairs. By default some are split off.
        init_from: A model or training folder to fine-tune. It fixes the shape and the tokenizers.
        every_minutes: The most time between two checkpoints.
        verbose: As for `fit`.
        **settings: Any of the fields of `presets.Settings`, to overrule the preset.
    """
    keep_freed_memory()
    out, given = Path(out), Settings.of(settings).fill(seed=0)
    keras.utils.set_random_seed(given.seed)
    if init_from is None:
        prepared = plan(corpus, preset, valid, given)
        model = _build(prepared)
    else:
        checks.reject_if_given("the model of `init_from` has fixed it.", **given.of_model())
        model = checks.instance("init_from", load(init_from), Seq2Seq, "a training folder")
        prepared = plan(corpus, preset, valid, given.fill(learning_rate=1e-3), model)
        model.seed, model.max_training_length = given.seed, prepared.settings.max_training_length
    chosen = prepared.settings
    fixed = chosen.of_model() if init_from else {}
    record = {"preset": preset, "init_from": init_from and str(Path(init_from).resolve())}
    record |= {name: value for name, value in asdict(chosen).items() if name not in fixed}

    def write_records(_: Any) -> None:
        if not model.replicas.is_chief:
            return
        _write(out / "settings.json", json.dumps(record, indent=2) + "\n")
        if valid is None:
            rows = ({"source": source, "target": target} for source, target in prepared.valid)
            _write(
                out / "valid.jsonl", "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in rows)
            )

    binding = {name: value for name, value in record.items() if name != "precision"}
    checkpoint = Checkpoint(
        out, every_minutes=every_minutes, patience=chosen.patience, settings=binding
    )
    model.compile(CosineAdamW(chosen.learning_rate), precision=chosen.precision)
    history = model.fit(
        prepared.train,
        validation_data=prepared.valid,
        batch_size=chosen.batch_size,
        epochs=chosen.epochs,
        steps_per_epoch=chosen.steps_per_epoch,
        callbacks=[
            *_scorers(prepared),
            keras.callbacks.LambdaCallback(on_train_begin=write_records),
            checkpoint,
        ],
        verbose=verbose,
    )
    if history.history and model.replicas.is_chief and not (out / "curves.png").exists():
        with replacing(out / "curves.png") as scratch:
            plots.history(history).savefig(scratch, dpi=120)
    if checkpoint.diverged:
        raise ValueError(f"The run in {out} diverged. Use a lower `learning_rate` in a new folder.")
    return model


def plan(
    pairs: Pairs,
    preset: str,
    valid: Corpus | None,
    settings: Settings,
    model: Seq2Seq | None = None,
) -> Plan:
    """Splits the data, resolves the settings, and trains tokenizers unless `model` has them."""
    checks.choice("preset", preset, PRESETS)
    corpus = pairs.sample(seed=settings.seed or 0) if isinstance(pairs, Stream) else pairs
    checks.instance("corpus", corpus, Corpus, "read_table(path)")
    held_out = _draw_validation(corpus, settings.seed or 0) if valid is None else valid
    if not len(checks.instance("valid", held_out, Corpus, "read_table(path)")):
        raise ValueError("`valid` is empty. Leave it out, and some pairs are split off.")
    training = corpus if valid else corpus.without(held_out)
    if not _filled(training):
        raise ValueError(f"No pair of {corpus.origin} has text on both sides. Check the columns.")
    settings = resolve(settings, preset, training, len(pairs) - len(corpus) + len(training))
    if model is None:
        tokenizers = _train_tokenizers(training, settings)
    else:
        tokenizers = model.source_tokenizer, model.target_tokenizer
    if valid is None:
        held_out = held_out.select(np.flatnonzero(_longer_side(held_out, tokenizers) <= MAX_LENGTH))
    if not held_out:
        raise ValueError(f"The pairs of {corpus.origin} are over {MAX_LENGTH} tokens. Split them.")
    usual = np.percentile(_longer_side(training, tokenizers), 99, method="lower")
    limit = int(np.clip(2 * usual, 64, MAX_LENGTH))
    whole = pairs if valid else pairs.without(held_out)
    return Plan(settings.fill(max_training_length=limit), whole, held_out, tokenizers)


def _draw_validation(corpus: Corpus, seed: int) -> Corpus:
    """A tenth of a small corpus, a twentieth of a larger one, and at most 1,000 pairs."""
    filled = _filled(corpus)
    if len(set(map(canonical, filled.sources))) < 2:
        raise ValueError(
            f"Training needs at least two different pairs with text on both sides; {corpus.origin} "
            f"has {len(filled)}. Check the columns, or add pairs."
        )
    size = max(1, min(len(filled) // 10, 200), min(len(filled) // 20, 1000))
    return filled.split(valid=size, seed=seed).valid


def _filled(corpus: Corpus) -> Corpus:
    return corpus.select(i for i, pair in enumerate(corpus) if all(map(str.strip, pair)))


def _longer_side(corpus: Corpus, tokenizers: tuple[Tokenizer, Tokenizer]) -> np.ndarray:
    return np.maximum(*map(lengths_of, map(to_ids, tokenizers, (corpus.sources, corpus.targets))))


def _train_tokenizers(corpus: Corpus, settings: Settings) -> tuple[Tokenizer, Tokenizer]:
    """Subwords on both sides are shared, so that a name is one token in and out."""

    def learn(kind: str, texts: list[str]) -> Tokenizer:
        is_sized = kind == "subword" or "subword" not in kinds
        return TOKENIZERS[kind].train(
            texts,
            vocabulary_size=settings.vocabulary_size if is_sized else None,
            lowercase=settings.lowercase,
            normalization=settings.normalization,
        )

    kinds = settings.source_tokenizer, settings.target_tokenizer
    if kinds[0] == kinds[1] and (kinds[0] == "subword" or settings.copy):
        shared = learn(kinds[0], corpus.sources + corpus.targets)
        return shared, shared
    return learn(kinds[0], corpus.sources), learn(kinds[1], corpus.targets)


def _build(prepared: Plan) -> Seq2Seq:
    chosen = prepared.settings
    common = {"units": chosen.units, "cell": chosen.cell, "dropout": chosen.dropout}
    common["dtype"] = "float32"
    attention = None if chosen.attention == "none" else chosen.attention
    return Seq2Seq(
        Encoder(num_layers=chosen.encoder_layers, bidirectional=chosen.bidirectional, **common),
        Decoder(num_layers=chosen.decoder_layers, attention=attention, **common),
        *prepared.tokenizers,
        embedding_dim=chosen.embedding_dim,
        reverse_source=chosen.reverse_source,
        copy=chosen.copy,
        label_smoothing=chosen.label_smoothing,
        max_training_length=chosen.max_training_length,
        seed=chosen.seed,
        dtype="float32",
    )


def _scorers(prepared: Plan) -> list[MetricCallback]:
    name, lowercase = prepared.settings.metric, prepared.tokenizers[1].lowercase
    if name == "loss":
        return []
    if name == "bleu":
        tokenize = prepared.settings.tokenize
        return [BLEUCallback(prepared.valid, tokenize=tokenize, lowercase=lowercase)]
    return [MetricCallback(prepared.valid, partial(metrics.METRICS[name], lowercase=lowercase))]


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
