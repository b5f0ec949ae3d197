"""`compare`: two models side by side on one corpus."""

import os
from typing import Any

import numpy as np

from kseq2seq import metrics
from kseq2seq.base import TextModel
from kseq2seq.common.checks import FilePath
from kseq2seq.folder import RunFolder
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.tool.reports import scoring
from kseq2seq.tool.runs.loading import load
from kseq2seq.tool.runs.opening import translator_of
from kseq2seq.training.identity import describe
from kseq2seq.translator.baselines import counted, metrics_for

_Given = TextModel | FilePath

_EXAMPLES = 10


def compare(
    first: _Given, second: _Given, corpus: Corpus, *, tokenize: str = "13a", **options: Any
) -> dict[str, Any]:
    """How two models differ: in their settings, in each metric, and in their outputs.

    The result has `settings`, each with its two values; `metrics`, each with the fields of
    `metrics.Comparison`; `outputs`, those whose chrF differs most; and `notices`.

    Args:
        first: A model, or the path of one. A training folder also tells how it was trained.
        second: Likewise.
        corpus: The pairs, or the path of a table.
        tokenize: How BLEU splits text.
        **options: Search options, for both models.
    """
    given = first, second
    opened = [load(each) if isinstance(each, str | os.PathLike) else each for each in given]
    models = [translator_of(model, options) for model in opened]
    corpus = scoring.checked_corpus(corpus, *models)
    sources, references = corpus.references()
    options.setdefault("verbose", False)
    outputs = [model.translate(sources, **options) for model in models]
    scorers = metrics_for(tokenize, *(model.target_tokenizer for model in models))
    chrfs = np.array([scorers["chrf"](texts, references).each for texts in outputs])
    differing = [
        i
        for i in np.argsort(-abs(chrfs[0] - chrfs[1]), kind="stable")
        if outputs[0][i] != outputs[1][i]
    ]
    shown = scoring.shown_metrics(*models)
    is_blind = "bleu" in shown and metrics.is_bleu_blind(corpus.targets, tokenize)
    (of_first, targets), (of_second, _) = (counted(texts, corpus) for texts in outputs)
    notices = [
        *corpus.notes,
        metrics.BLEU_IS_BLIND if is_blind else None,
        scoring.direction_notice(models[0], corpus),
        scoring.overlap_notice(models[0], corpus, "The first model"),
        scoring.overlap_notice(models[1], corpus, "The second model"),
        scoring.memory_notice(models[0], sources, options, "the first model"),
        scoring.memory_notice(models[1], sources, options, "the second model"),
    ]
    return {
        "sources": len(sources),
        "different outputs": len(differing),
        "settings": _different_settings(given, opened),
        "metrics": {
            name: metrics.paired_bootstrap(
                of_first, of_second, targets, metric=scorers[name]
            )._asdict()
            for name in shown
        },
        "outputs": [
            {
                "source": sources[i],
                "reference": references[i][0],
                "outputs": [texts[i] for texts in outputs],
                "chrf": chrfs[:, i].tolist(),
            }
            for i in differing[:_EXAMPLES]
        ],
        "notices": [*filter(None, notices)],
    }


def _different_settings(given: tuple[_Given, _Given], models: list[Any]) -> dict[str, list[Any]]:
    """From the records of two training folders; or else from the models themselves."""
    records = [
        RunFolder(each).record() if isinstance(each, str | os.PathLike) else {} for each in given
    ]
    if all(records):
        one, other = (describe(record) for record in records)
    else:
        one, other = (describe(model.get_config(), "model") for model in models)
    values = {name: [one.get(name), other.get(name)] for name in one | other}
    return {name: pair for name, pair in values.items() if pair[0] != pair[1]}
