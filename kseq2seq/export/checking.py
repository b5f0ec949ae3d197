"""Every export is tried before it takes its place: it must write what `translate` writes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kseq2seq.engines.keras_translator import KerasTranslator
from kseq2seq.export.example import invented_sources
from kseq2seq.translator.translator import Translator

_TRAINING_SOURCES = 6
_LONGEST_SOURCE = 200

_ROUNDING = 0.5
"""Rounded weights may prefer another output, whose mean log probability is at most this far off."""


def check_export(
    translator: KerasTranslator,
    options: Mapping[str, Any],
    exported: Callable[[list[str]], list[str]],
    int8: bool = False,
) -> None:
    """Refuses an export whose outputs are not the model's own, under these search options.

    Two outputs may tie within the error of floating point, so a quarter of them may differ.
    """
    known = translator.training_pairs.sample(_TRAINING_SOURCES).sources
    sources = [text for text in known if len(text) <= _LONGEST_SOURCE]
    sources += invented_sources(translator)[: max(2, _TRAINING_SOURCES - len(sources))]
    without_pairs = replace(translator, pairs=Translator.pairs)  # An export does not hold them.
    try:
        expected = without_pairs.translate(sources, verbose=False, **{**options, "n_best": 1})
    except ValueError:  # No output meets the export's constraints.
        return
    try:
        outputs = exported(sources)
    except Exception as error:
        raise _refusal(f"it fails with {type(error).__name__}: {error!s:.200}") from error
    differing = [row for row in zip(sources, expected, outputs, strict=True) if row[1] != row[2]]
    policies = {member.network.compute_dtype for member in translator.engine.members}
    if differing and (int8 or policies != {"float32"}):
        differing = [row for row in differing if _distance(translator, *row) > _ROUNDING]
    if 4 * len(differing) > len(sources):
        raise _refusal(
            "for {!r:.60} the model writes {!r:.60}, and it {!r:.60}".format(*differing[0])
        )


def _distance(translator: Translator, source: str, *outputs: str) -> float:
    scores = translator.score([source] * len(outputs), outputs, verbose=False)
    return float(np.ptp([np.mean(score.token_log_probs) for score in scores]))


def _refusal(reason: str) -> ValueError:
    return ValueError(
        f"The export does not match the model: {reason}. Nothing was replaced. If the model has a "
        "layer or a tokenizer of your own, check that it works in a graph; or try another `format`."
    )
