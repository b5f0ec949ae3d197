"""`evaluate`: every metric of a model on a corpus, and on request its outputs and a page."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq import checks, metrics
from kseq2seq.checks import FilePath
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.inference.translator import Translator
from kseq2seq.reports import scoring
from kseq2seq.reports.flags import flagged_outputs
from kseq2seq.reports.outputs import OUTPUTS, SUFFIXES, write_outputs
from kseq2seq.reports.page import REPORT, write_page
from kseq2seq.writing import OutputKind, check_replaceable, local_path, make_folder


def evaluate(
    model: Translator,
    corpus: Corpus,
    *,
    tokenize: str = "13a",
    outputs: FilePath | None = None,
    report: FilePath | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Every metric of a model on a corpus. Equal sources are scored once, against all targets.

    Case is ignored if the model lower-cases.

    Args:
        model: A model or an ensemble.
        corpus: The pairs, or the path of a table.
        tokenize: How BLEU splits text. The token error rate counts characters if this is `"char"`,
            or by default for a model that writes characters; otherwise what spaces separate.
        outputs: A `.tsv`, `.csv` or `.jsonl` file for each pair's output, scores and flags.
        report: An `.html` file for one page on the mistakes, which needs no other file.
        **options: Search options.
    """
    corpus = scoring.checked_corpus(corpus, model)
    outputs = _checked_file("outputs", outputs, SUFFIXES, OUTPUTS, corpus)
    report = _checked_file("report", report, (".html", ".htm"), REPORT, corpus)
    sources, references = corpus.references()
    blind = metrics.is_bleu_blind(corpus.targets, tokenize)
    if outputs or report:
        checks.reject_if_given(
            "only the best output is scored.", n_best=options.get("n_best", 1) - 1 or None
        )
        options.pop("verbose", None)
        flagged = flagged_outputs(model, sources, **options)
        texts = [best.text for best, _ in flagged]
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The model (has never|was trained)")  # See `notices`.
            texts = model.translate(sources, **options)
    scorers = scoring.metrics_for(tokenize, model)
    results = {name: metric(texts, references) for name, metric in scorers.items()}
    log_probs = [p for s in model.score(corpus.sources, corpus.targets) for p in s.token_log_probs]
    is_split = options.get("split_sentences", False)
    notices = [
        *corpus.notes,
        blind and metrics.BLEU_IS_BLIND,
        *model.notices(corpus.sources, lines=corpus.lines, split_sentences=is_split),
        scoring.overlap_notice(model, corpus),
    ]
    summary = {
        "pairs": len(corpus),
        "sources": len(sources),
        **{name: result.score for name, result in results.items()},
        "perplexity": math.exp(-np.mean(log_probs)),
        "signatures": {name: result.signature for name, result in results.items()},
        "notices": [*filter(None, notices)],
    }
    if outputs:
        write_outputs(outputs, corpus, scoring.scored(corpus, flagged, results))
    if report:
        writes_symbols = not isinstance(model.target_tokenizer, SubwordTokenizer)
        rows = scoring.scored(corpus, flagged, results)
        by_character = "tok:char" in results["token_error_rate"].signature
        write_page(
            report, corpus.origin, summary, rows, scorers["chrf"], by_character, writes_symbols
        )
    return summary


def _checked_file(
    name: str, path: FilePath | None, suffixes: tuple[str, ...], kind: OutputKind, corpus: Corpus
) -> Path | None:
    """Refuses a file that cannot be written, before the work that it would hold is done."""
    if path is None:
        return None
    file = local_path(name, path)
    if file.suffix.lower() not in suffixes:
        raise ValueError(f"`{name}` is {file}; its name must end in {' or '.join(suffixes)}.")
    if file.resolve() in {Path(read).resolve() for read in corpus.reading.get("files", ())}:
        raise ValueError(
            f"`{name}` is {file}, which holds the pairs themselves. Name another file."
        )
    check_replaceable(file, kind)
    make_folder(file.parent)
    return file
