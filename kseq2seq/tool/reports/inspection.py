"""`inspect`: what training would see, as a plain dictionary."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.wording import first_lines
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.gaps import job_notice
from kseq2seq.pairs.ids import lengths_of, lines_where
from kseq2seq.text.patterns import canonical
from kseq2seq.tool.documents.table import read_if_path
from kseq2seq.tool.runs.planning import plan, with_extra_pairs
from kseq2seq.tool.runs.settings import checked_settings
from kseq2seq.tool.runs.target_text import read_target_text, target_text_of
from kseq2seq.translator.notices import unwritable_notice

_PERCENTILES = (50, 90, 99, 100)


def inspect(
    corpus: Corpus,
    *,
    preset: str = "auto",
    valid: Corpus | None = None,
    extra_pairs: Corpus | FilePath | None = None,
    target_text: Iterable[str] | FilePath | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """What `train` would see, given the same arguments."""
    corpus, valid = read_if_path(corpus), read_if_path(valid)
    checks.instance("corpus", corpus, Corpus, "read_table(path), or stream.sample()")
    report: dict[str, Any] = {"read from": corpus.origin, "pairs": len(corpus)}
    extra = read_if_path(extra_pairs)
    pairs = corpus if extra is None else with_extra_pairs(corpus, extra, valid)
    lines = [] if target_text is None else read_target_text(target_text)
    planned = plan(pairs, preset, valid, checked_settings(settings), text_lines=len(lines))
    if lines:
        report["entries of the target text"] = len(target_text_of(lines, planned).entries)
    chosen, held_out, tokenizers = planned.settings, planned.valid, planned.tokenizers
    report["preset"] = planned.preset + planned.reason
    lengths = []
    for side, tokenizer in zip(("source", "target"), tokenizers, strict=True):
        lengths.append(lengths_of(tokenizer.to_ids(getattr(corpus, f"{side}s"))))
        kind, sizes = getattr(chosen, f"{side}_tokenizer"), np.percentile(lengths[-1], _PERCENTILES)
        spread = ", ".join(f"{p}%: {size:.0f}" for p, size in zip(_PERCENTILES, sizes, strict=True))
        report[f"{side} vocabulary"] = f"{tokenizer.untagged().vocabulary_size:,} {kind} tokens"
        report[f"{side} length percentiles"] = spread

    if isinstance(tokenizers[0], TaggedTokenizer):
        report["tags"] = len(tokenizers[0].tags)

    def counted(found: Any, within: Corpus = corpus) -> str:
        lines = lines_where(within, found)
        return f"{len(lines):,} ({first_lines(lines)})" if lines else "0"

    first: dict[tuple[str, ...], int] = {}
    repeats = [first.setdefault(tuple(map(canonical, p)), i) != i for i, p in enumerate(corpus)]
    trained_on = {ids.tobytes() for ids in tokenizers[0].to_ids(planned.sample.sources)}
    overlap = [ids.tobytes() in trained_on for ids in tokenizers[0].to_ids(held_out.sources)]
    unwritable = None if chosen.placeholders else unwritable_notice(tokenizers[1], held_out)
    notices = filter(None, [unwritable, job_notice(held_out, planned.sample)])
    limit = chosen.max_training_length
    length = f"{chosen.minutes:g} minutes" if chosen.minutes else f"{chosen.epochs} epochs"
    kept = "the last" + ("" if chosen.keep_last else f", or one with a far better {chosen.metric}")
    return report | {
        "empty pairs": counted(np.minimum(*lengths) == 0),
        f"overlong pairs (over {limit} tokens)": counted(np.maximum(*lengths) > limit),
        "repeated pairs": counted(repeats),
        "distinct sources": len({source for source, _ in first}),
        "validation pairs": f"{len(held_out):,}{'' if valid else ', split off'}",
        "overlap (validation sources in training)": counted(overlap, held_out),
        "training": f"{length}, keeping {kept}",
        "notices": [*corpus.notes, *(valid.notes if valid else ()), *notices],
    }
