"""Scores the model's real outputs after each epoch."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np

from kseq2seq import metrics
from kseq2seq.common import checks
from kseq2seq.data.feeding import as_pairs
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.ids import checked_ids
from kseq2seq.search.options import SearchOptions
from kseq2seq.translator.baselines import counted


class MetricCallback(keras.callbacks.Callback):
    """Translates a corpus after each epoch, and logs a metric as `val_<name>`.

    Equal sources are translated once and scored against all their targets; but in running
    text, where words repeat, each token is scored against its own target. `fit` runs this
    callback first, so others can monitor it wherever they stand in the list.

    Args:
        corpus: The validation pairs, as a `Corpus` or as `(sources, targets)`.
        metric: A function such as `metrics.chrf`, or its name. It gets the outputs and for each
            a list of references, and returns a number or something with a `.score`.
        name: By default the function's.
        samples: How many outputs to print after each epoch.
        **options: Search options, as for `translate`. By default greedy decoding, for speed.
    """

    def __init__(
        self,
        corpus: Corpus,
        metric: Callable[..., Any] | str,
        *,
        name: str | None = None,
        samples: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.corpus = checks.instance("corpus", as_pairs(corpus), Corpus, "read_table(path)")
        if not len(self.corpus):
            raise ValueError("`corpus` is empty; there is nothing to score.")
        if not callable(metric):
            metric = metrics.METRICS[checks.choice("metric", metric, metrics.METRICS)]
        self.metric = metric
        function = metric.func if isinstance(metric, partial) else metric
        name = name or getattr(function, "__name__", "metric").strip("<>")
        self.key = f"val_{name.removeprefix('val_')}"
        self.samples = checks.integer("samples", samples, 0)
        if options.get("n_best") != 1:
            checks.reject_if_given("only the best output is scored.", n_best=options.get("n_best"))
        self.options = options if options.get("mbr_samples") else {"beam_size": 1} | options
        SearchOptions.of(self.options)
        self.sources, self.references = self.corpus.references()
        self.result: Any = None
        """The metric's last result."""

    def on_train_begin(self, logs: Any = None) -> None:
        checked_ids(self.model.source_tokenizer, self.corpus.sources, self.corpus)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not is_finite(self.model):
            logs[self.key] = math.nan
            return
        outputs = self.model.translate(self.sources, verbose=False, **self.options)
        is_first = self.result is None
        self.result = self.metric(*counted(outputs, self.corpus))
        logs[self.key] = float(getattr(self.result, "score", self.result))
        lines = []
        if is_first and self.params.get("verbose") and hasattr(self.result, "signature"):
            lines.append(f"{self.key} is computed with the settings {self.result.signature}")
        shown = min(self.samples, len(outputs))
        for index in (n * len(outputs) // shown for n in range(shown)):
            lines.append(f"  source    {self.sources[index]}")
            lines.append(f"  output    {outputs[index]}")
            lines.append(f"  reference {self.references[index][0]}")
        if lines:
            print("", *lines, sep="\n")


class BLEUCallback(MetricCallback):
    """Logs `val_bleu`, from 0 to 100: sacreBLEU of `translate` against the raw references.

    Args:
        corpus: The validation pairs, as a `Corpus` or as `(sources, targets)`.
        tokenize: sacreBLEU's tokenizer, such as `"char"` for Korean, Chinese or Japanese.
        lowercase: Ignore case.
        **options: As for `MetricCallback`.
    """

    def __init__(
        self, corpus: Corpus, *, tokenize: str = "13a", lowercase: bool = False, **options: Any
    ) -> None:
        bleu = partial(metrics.bleu, tokenize=tokenize, lowercase=lowercase)
        super().__init__(corpus, bleu, **options)
        if metrics.is_bleu_blind(self.corpus.targets, tokenize):
            warnings.warn(metrics.BLEU_IS_BLIND, stacklevel=2)


def is_finite(model: keras.Model) -> bool:
    """Whether no weight has turned NaN or infinite."""
    return all(np.isfinite(weight.numpy()).all() for weight in model.weights)
