"""`evaluate`: every metric of a model on a corpus, and on request its outputs and a page."""

import math
from functools import cache
from typing import Any

import numpy as np

from kseq2seq.common.checks import FilePath
from kseq2seq.metrics import Metric
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.gaps import job_notice
from kseq2seq.text.patterns import canonical
from kseq2seq.tool.reports import scoring
from kseq2seq.tool.reports.outputs import OUTPUTS, SUFFIXES, checked_file, write_outputs
from kseq2seq.tool.reports.page import REPORT, write_page
from kseq2seq.tool.runs.opening import translator_of
from kseq2seq.translator.baselines import counted, is_running_text, judge, metrics_for
from kseq2seq.translator.notices import cut_notice


def evaluate(
    model: Any,
    corpus: Corpus,
    *,
    tokenize: str = "13a",
    outputs: FilePath | None = None,
    report: FilePath | None = None,
    name: str = "a model",
    **options: Any,
) -> dict[str, Any]:
    """Every metric of a model on a corpus. Equal sources are scored once, against all targets.

    But the words of running text, such as a treebank's, count each time. Pairs without a target are
    left out. Case is ignored if the model lower-cases. Beside each score, the result holds:

    - `metrics`, the names of those that fit the model; and `leading metric`, the model's own.
    - `intervals`, the 95% interval of each.
    - `scored`, which says what was counted: `"tokens"` or `"sources"`.
    - `baselines`, every metric of copying the source (`copy`) and of looking it up in the training
      pairs (`lookup`). The lookup is None unless the model was opened from its training folder.
    - `parts`, the leading metric counted in the other way if many pairs repeat, and apart for the
      sources with and without a twin among the training pairs.
    - `notices`, which say so if the model is not clearly better than a baseline.

    Args:
        model: A model, an ensemble, or the path of one.
        corpus: The pairs, or the path of a table.
        tokenize: How BLEU splits text. The token error rate counts characters if this is `"char"`,
            or by default for a model that writes characters; otherwise what spaces separate.
        outputs: A `.tsv`, `.csv` or `.jsonl` file for each pair's output, scores and flags.
        report: An `.html` file for one page on the mistakes, which needs no other file.
        name: What that page calls the model.
        **options: Search options.
    """
    model = translator_of(model, options)
    corpus = scoring.checked_corpus(corpus, model)
    outputs = checked_file("outputs", outputs, SUFFIXES, OUTPUTS, corpus) if outputs else None
    report = checked_file("report", report, (".html", ".htm"), REPORT, corpus) if report else None
    sources = corpus.references().sources
    options.pop("verbose", None)
    if outputs or report:
        if options.get("n_best", 1) != 1:
            raise ValueError("`n_best` does not apply: only the best output is scored.")
        hypotheses = [best for [best] in model.search(sources, verbose=False, **options)]
        found = [(best.text, not best.finished) for best in hypotheses]
    else:
        found = model.translate_with_cuts(sources, verbose=False, **options)
    texts = [text for text, _ in found]
    cut = {canonical(source) for source, (_, is_cut) in zip(sources, found, strict=True) if is_cut}
    scorers = metrics_for(tokenize, model.target_tokenizer)
    shown = scoring.shown_metrics(model)
    scorers, leading = {name: _remembering(scorers[name]) for name in [*shown, *scorers]}, shown[0]
    judgement = judge(texts, corpus, model, scorers, leading)
    results = {key: metric(*counted(texts, corpus)) for key, metric in scorers.items()}
    log_probs = [p for s in model.score(corpus.sources, corpus.targets) for p in s.token_log_probs]
    is_split = options.get("split_sentences")
    notices = [
        judgement.verdict,
        *corpus.notes,
        cut_notice([canonical(source) in cut for source in corpus.sources], "line", corpus.lines),
        *model.notices(corpus.sources, lines=corpus.lines, split_sentences=is_split),
        scoring.direction_notice(model, corpus),
        scoring.overlap_notice(model, corpus),
        job_notice(corpus, model.training_pairs),
        scoring.memory_notice(model, sources, options),
    ]
    summary = {
        "pairs": len(corpus),
        "sources": len(sources),
        **{key: result.score for key, result in results.items()},
        "perplexity": math.exp(-np.mean(log_probs)),
        "scored": "tokens" if is_running_text(corpus) else "sources",
        "metrics": shown,
        "leading metric": leading,
        "baselines": judgement.baselines,
        "parts": judgement.parts,
        "intervals": {key: result.interval for key, result in results.items()},
        "signatures": {key: result.signature for key, result in results.items()},
        "notices": [*filter(None, notices)],
    }
    rows = scoring.scored(corpus, hypotheses, scorers) if outputs or report else []
    if outputs:
        write_outputs(outputs, corpus, rows)
    if report:
        writes_symbols = model.target_tokenizer.kind != "subword"
        chrf, has_chances = scorers["chrf"], any(best.chance is not None for best in hypotheses)
        write_page(report, name, corpus.origin, summary, rows, chrf, writes_symbols, has_chances)
    return summary


def _remembering(metric: Metric) -> Metric:
    """The verdict and the intervals ask again for scores that are slow to count."""
    cached = cache(metric)
    return lambda outputs, references: cached(
        tuple(outputs), tuple(each if isinstance(each, str) else tuple(each) for each in references)
    )
