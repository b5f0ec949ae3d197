"""What `inspect` and `evaluate` report, as plain dictionaries."""

import math
import warnings
from typing import Any

import numpy as np

from kseq2seq import checks, metrics
from kseq2seq.data.batching import checked_ids, first_lines, lengths_of, lines_where, to_ids
from kseq2seq.data.corpus import Corpus, canonical
from kseq2seq.data.notices import unseen_notice, unwritable_notice
from kseq2seq.data.tokenizers import CharacterTokenizer
from kseq2seq.inference.translator import Translator
from kseq2seq.presets import Settings
from kseq2seq.recipes.planning import plan, read_if_path

_PERCENTILES = (50, 90, 99, 100)


def inspect(
    corpus: Corpus, *, preset: str = "translation", valid: Corpus | None = None, **settings: Any
) -> dict[str, Any]:
    """What `train` would see, given the same arguments."""
    corpus, valid = read_if_path(corpus), read_if_path(valid)
    checks.instance("corpus", corpus, Corpus, "read_table(path), or stream.sample()")
    report: dict[str, Any] = {"read from": corpus.origin, "pairs": len(corpus)}
    chosen, training, held_out, tokenizers = plan(corpus, preset, valid, Settings.of(settings))
    lengths = []
    for side, tokenizer in zip(("source", "target"), tokenizers, strict=True):
        lengths.append(lengths_of(to_ids(tokenizer, getattr(corpus, f"{side}s"))))
        kind, sizes = getattr(chosen, f"{side}_tokenizer"), np.percentile(lengths[-1], _PERCENTILES)
        spread = ", ".join(f"{p}%: {size:.0f}" for p, size in zip(_PERCENTILES, sizes, strict=True))
        report[f"{side} vocabulary"] = f"{tokenizer.vocabulary_size:,} {kind} tokens"
        report[f"{side} length percentiles"] = spread

    def counted(found: Any, within: Corpus = corpus) -> str:
        lines = lines_where(within, found)
        return f"{len(lines):,} ({first_lines(lines)})" if lines else "0"

    first: dict[tuple[str, ...], int] = {}
    repeats = [first.setdefault(tuple(map(canonical, p)), i) != i for i, p in enumerate(corpus)]
    trained_on = {canonical(source) for source, _ in training}
    overlap = [canonical(source) in trained_on for source in held_out.sources]
    unwritable = unwritable_notice(tokenizers[1], held_out)
    limit = chosen.max_training_length
    return report | {
        "empty pairs": counted(np.minimum(*lengths) == 0),
        f"overlong pairs (over {limit} tokens)": counted(np.maximum(*lengths) > limit),
        "repeated pairs": counted(repeats),
        "distinct sources": len({source for source, _ in first}),
        "validation pairs": f"{len(held_out):,}{'' if valid else ', split off'}",
        "overlap (validation sources in training)": counted(overlap, held_out),
        "training": f"{chosen.epochs} epochs, keeping the best {chosen.metric}",
        "notices": [*corpus.notes, *(valid.notes if valid else ()), *filter(None, [unwritable])],
    }


def evaluate(
    model: Translator, corpus: Corpus, *, tokenize: str = "13a", **options: Any
) -> dict[str, Any]:
    """Every metric of a model on a corpus. Equal sources are scored once, against all targets.

    Case is ignored if the model lower-cases. `**options` are search options. `tokenize` says how
    BLEU splits text. The token error rate counts characters if that is `"char"`, or by default for
    a model that writes characters; otherwise it counts what spaces separate.
    """
    corpus = read_if_path(corpus)
    checks.instance("corpus", corpus, Corpus, "read_table(path), or stream.sample()")
    checked_ids(model.source_tokenizer, corpus.sources, corpus)
    checked_ids(model.target_tokenizer, corpus.targets, corpus)
    blind = metrics.is_bleu_blind(corpus.targets, tokenize)
    sources, references = corpus.references()
    unseen = unseen_notice(model.source_tokenizer, corpus.sources, "line", corpus.lines)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model has never seen")  # `unseen` has the lines.
        outputs = model.translate(sources, **options)
    writes_characters = isinstance(model.target_tokenizer, CharacterTokenizer)
    by_character = tokenize == "char" or (writes_characters and tokenize == "13a")
    own_options = {
        "bleu": {"tokenize": tokenize},
        "token_error_rate": {"tokenize": "char" if by_character else "none"},
    }
    lowercase = model.target_tokenizer.lowercase
    results = {
        name: metric(outputs, references, lowercase=lowercase, **own_options.get(name, {}))
        for name, metric in metrics.METRICS.items()
    }
    log_probs = [p for s in model.score(corpus.sources, corpus.targets) for p in s.token_log_probs]
    return {
        "pairs": len(corpus),
        "sources": len(sources),
        **{name: result.score for name, result in results.items()},
        "perplexity": math.exp(-np.mean(log_probs)),
        "signatures": {name: result.signature for name, result in results.items()},
        "notices": [*corpus.notes, *filter(None, [blind and metrics.BLEU_IS_BLIND, unseen])],
    }
