"""A model's outputs on a corpus, scored as a whole and one by one."""

from itertools import compress
from typing import Any, NamedTuple

from kseq2seq import metrics
from kseq2seq.common import checks
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.common.wording import first_lines
from kseq2seq.pairs.corpus import Corpus, check_tags
from kseq2seq.pairs.ids import checked_ids
from kseq2seq.tool.documents.direction import seem_swapped
from kseq2seq.tool.documents.table import read_if_path
from kseq2seq.translator.translator import Translator


class Scored(NamedTuple):
    """One distinct source, its output, and how that fares against the source's references."""

    source: str
    references: list[str]
    output: str
    chrf: float
    is_right: bool
    confidence: float
    flags: list[str]


def checked_corpus(corpus: Any, *models: Translator) -> Corpus:
    """The corpus, or the table at a path, if the models can read every pair of it.

    The pairs without a target are left out, and a note counts them.
    """
    corpus = read_if_path(corpus)
    checks.instance("corpus", corpus, Corpus, "read_table(path), or stream.sample()")
    if blank := [
        line for line, to in zip(corpus.lines, corpus.targets, strict=True) if not to.strip()
    ]:
        if len(blank) == len(corpus):
            raise ValueError(f"No pair of {corpus.origin} has a target to score against.")
        note = f"{len(blank):,} of {len(corpus):,} pairs have no target ({first_lines(blank)})"
        corpus = corpus.select(i for i, target in enumerate(corpus.targets) if target.strip())
        corpus.notes += (f"{note}, and are not scored.",)
    for model in models:
        check_tags(corpus, model.source_tokenizer.has_tags)
        checked_ids(model.source_tokenizer, corpus.sources, corpus)
        checked_ids(model.target_tokenizer, corpus.targets, corpus)
    return corpus


def scored(
    corpus: Corpus, hypotheses: list[Hypothesis], scorers: dict[str, metrics.Metric]
) -> list[Scored]:
    """A row for each distinct source, from its output."""
    given = [best.text for best in hypotheses], corpus.references().targets
    chrfs, errors = (scorers[x](*given).each for x in ("chrf", "sequence_error_rate"))
    rows = zip(*corpus.references(), hypotheses, chrfs, errors, strict=True)
    return [
        Scored(source, references, best.text, chrf, not error, best.confidence, best.flags)
        for source, references, best, chrf, error in rows
    ]


def overlap_notice(model: Translator, corpus: Corpus, subject: str = "The model") -> str | None:
    """Says so if the model has trained on some of the corpus's sources."""
    if not (lines := [*compress(corpus.lines, model.has_trained_on(corpus.sources))]):
        return None
    return (
        f"{subject} has trained on the sources of {len(lines):,} of these {len(corpus):,} pairs "
        f"({first_lines(lines)}), or on parts of them, so it will score lower on new text."
    )


def direction_notice(model: Translator, corpus: Corpus) -> str | None:
    """Says so if the pairs seem to run the other way than the model's training pairs."""
    if not seem_swapped(corpus, model.training_pairs):
        return None
    return (
        f"These pairs, such as {corpus.sources[0]!r:.40} → {corpus.targets[0]!r:.40}, seem to run "
        "the other way than the training pairs. If that is a mistake, add or drop --swap."
    )


def shown_metrics(*models: Translator) -> list[str]:
    """The models' own metrics, and then the others. BLEU means something only for sentences."""
    tasks = [model.card.habits.task for model in models]
    has_words = any(task.has_words for task in tasks)
    others = [name for name in metrics.METRICS if not (has_words and name == "bleu")]
    return [*dict.fromkeys([task.metric for task in tasks] + others)]


def memory_notice(
    model: Translator, sources: list[str], options: dict[str, Any], subject: str = "the model"
) -> str | None:
    """Says so if corrections, or the option `memory`, answer some of the sources."""
    chosen = model.options({name: options.get(name) for name in ("memory", "split_sentences")})
    pipeline = model.memory.pipeline(chosen, with_training_pairs=False)
    if not pipeline.rules.memory:
        return None
    count = sum(any(part.answer for part in pipeline.segments(source)) for source in sources)
    notice = (
        f"Corrections or a memory have answered {count:,} of these {len(sources):,} sources for "
        f"{subject}. To score it alone, pass `memory=False`."
    )
    return notice if count else None
