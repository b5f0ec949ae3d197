"""The settings of `train`: those that the user gives, and all of them as resolved."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields

from kseq2seq.common import checks
from kseq2seq.common.choices import (
    ATTENTIONS,
    BLEU_TOKENIZERS,
    CELLS,
    MAX_LENGTH,
    METRICS,
    PRECISIONS,
    TOKENIZERS,
)
from kseq2seq.common.fields import flag

Value = bool | int | float | str | None
Given = Mapping[str, Value]
"""Some of the settings, by name. A preset chooses the others."""

_RANGES = {
    "models": (1, 16),
    "sampled_softmax": (0,),
    "seed": (0, 2**31 - 1),
    "max_training_length": (1, MAX_LENGTH),
}
_UNBOUNDED = ("learning_rate", "embedding_rate", "minutes")


@dataclass(frozen=True, kw_only=True)
class _TrainingSettings:
    """How a model is trained, as opposed to what it is."""

    epochs: int = flag(12, int, "passes over the data")
    minutes: float | None = flag(None, float, "a time budget, which sets size and length")
    models: int = flag(1, int, "how many models decide together; --minutes may choose it")
    backward_share: float = flag(0.0, float, "the share of those that read and write backwards")
    steps_per_epoch: int | None = flag(None, int, "validate after this many batches")
    batch_size: int = flag(64, int, "pairs in a batch")
    learning_rate: float = flag(3e-3, float, "the peak learning rate")
    embedding_rate: float = flag(1.0, float, "the token vectors' rate, as a multiple of that")
    weight_decay: float = flag(0.1, float, "AdamW's weight decay")
    metric: str = flag("loss", [*METRICS, "loss"], "what picks the best model")
    tokenize: str = flag("13a", BLEU_TOKENIZERS, "how BLEU splits text")
    proposals: bool = flag(False, bool, "let similar training sources propose the answers")
    ngrams: bool | None = flag(False, bool, "rank words by joint n-grams; on where they help")
    replay: bool = flag(False, bool, "with --init-from a folder, train on its pairs again too")
    thin: bool = flag(False, bool, "train on only a few repeats of a frequent source")
    keep_last: bool = flag(False, bool, "keep the last epoch, even if another is clearly better")
    tune_search: bool = flag(False, bool, "choose the length penalty on the validation pairs")
    patience: int | None = flag(None, int, "stop after this many epochs without a new best")
    max_training_length: int = flag(256, int, "leave out pairs with more tokens on a side")
    precision: str = flag("float32", PRECISIONS, "auto trains in bfloat16 where that is faster")
    sampled_softmax: int = flag(0, int, "rows of the output layer in a training step; 0 is all")
    seed: int = flag(0, int, "sets the split, the first weights, dropout and the batch order")


@dataclass(frozen=True, kw_only=True)
class Settings(_TrainingSettings):
    """Every setting of a run. The fields are the keywords of `train`, and its flags.

    A stopped run that has no record of a setting resumes with the default here. So a new field's
    default must switch its feature off, and no default may change. Better values go into a preset.
    """

    units: int = flag(256, int, "the width of the recurrent layers")
    cell: str = flag("lstm", CELLS, "the recurrent cell")
    encoder_layers: int = flag(1, int, "layers in the encoder")
    decoder_layers: int = flag(1, int, "layers in the decoder")
    bidirectional: bool = flag(True, bool, "read the source in both directions")
    reverse_source: bool = flag(False, bool, "read the source backwards")
    attention: str = flag("multi-head", [*ATTENTIONS, "none"], "the kind of attention")
    copy: bool = flag(False, bool, "let the model copy source tokens")
    tags: bool = flag(False, bool, "what follows a source's tab is tags; on with --features")
    placeholders: bool = flag(False, bool, "pass unseen names, numbers or letters through")
    made_up: float = flag(0.0, float, "the share of made-up pairs in training")
    embedding_dim: int = flag(256, int, "the width of the token vectors")
    vectors: str | None = flag(
        None, str, "start the token vectors from a Hugging Face model, its folder, or a text file"
    )
    pretrained: bool = flag(False, bool, "start from the package's model of pronunciation")
    dropout: float = flag(0.3, float, "the dropout rate")
    subword_dropout: float = flag(0.0, float, "how often training cuts a source's subwords")
    swapped: float = flag(0.0, float, "the share of pairs that train from target to source")
    label_smoothing: float = flag(0.1, float, "the share of each label that is spread out")
    source_tokenizer: str = flag("subword", TOKENIZERS, "how sources are split")
    target_tokenizer: str = flag("subword", TOKENIZERS, "how targets are split")
    vocabulary_size: int | None = flag(None, int, "the most tokens in a vocabulary")
    lowercase: bool = flag(False, bool, "lower-case both sides")
    normalization: str = flag("NFC", ["NFC", "NFD"], "NFD splits Hangul into letters")


MODEL_SETTINGS = list(Settings.__annotations__)
"""Those that a saved model has fixed, so that fine-tuning cannot change them."""


def checked_settings(keywords: Mapping[str, object]) -> Given:
    """A caller's keywords, without those that are None."""
    kinds = {setting.name: setting.metadata["type"] for setting in fields(Settings)}
    given: dict[str, Value] = {}
    for name, value in keywords.items():
        if name not in kinds:
            raise ValueError(f"`{name}` is not a setting of `train`; those are {', '.join(kinds)}.")
        if value is None:
            continue
        if (kind := kinds[name]) is int:
            given[name] = checks.integer(name, value, *_RANGES.get(name, ()))
        elif kind is float:
            given[name] = (checks.positive if name in _UNBOUNDED else checks.fraction)(name, value)
        elif kind is str:
            text = str(value) if isinstance(value, os.PathLike) else value
            given[name] = checks.instance(name, text, str, "'vectors.txt'")
        else:
            given[name] = checks.choice(name, value, (True, False) if kind is bool else kind)
    return given
