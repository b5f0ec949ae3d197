"""What a score is worth: the model beside two ways of answering that need no model.

One copies the source. The other looks the source up among the training pairs.
"""

from collections import ChainMap
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kseq2seq import metrics
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import is_running_text
from kseq2seq.pairs.twins import have_twins
from kseq2seq.text.patterns import canonical
from kseq2seq.text.pipeline import Pipeline, Segment, joined
from kseq2seq.text.tags import text_of
from kseq2seq.translator.similarity import SimilarTexts
from kseq2seq.translator.translator import Translator

NAMES = {"copy": "copying the source", "lookup": "looking the source up in the training pairs"}

_SPREAD_OF_SEEDS = 2.0
"""Two runs differ by about this many points, so a smaller lead proves little."""


class Judgement(NamedTuple):
    """The scores of the baselines, and what follows from them."""

    baselines: dict[str, dict[str, float] | None]
    """Every metric of `copy` and of `lookup`, which is None without the training pairs."""

    parts: dict[str, dict[str, Any]]
    """The leading metric of the model and of each baseline, on parts of the corpus that differ."""

    verdict: str | None
    """What to tell the user, if the model is not clearly better than a baseline."""


def metrics_for(tokenize: str, *target_tokenizers: Any) -> dict[str, metrics.Metric]:
    """Each metric, with the settings that suit models with these tokenizers."""
    writes_characters = any(each.kind == "character" for each in target_tokenizers)
    by_character = tokenize == "char" or (writes_characters and tokenize == "13a")
    own_options = {
        "bleu": {"tokenize": tokenize},
        "token_error_rate": {"tokenize": "char" if by_character else "none"},
    }
    lowercase = any(each.lowercase for each in target_tokenizers)
    return {
        name: partial(metric, lowercase=lowercase, **own_options.get(name, {}))
        for name, metric in metrics.METRICS.items()
    }


def counted(outputs: list[str], corpus: Corpus) -> tuple[list[str], list[list[str]]]:
    """What a metric takes, from one output for each distinct source of the corpus.

    Each token of running text is scored against its own target. Otherwise a source is scored once,
    against all its targets.
    """
    sources, references = corpus.references()
    if not is_running_text(corpus):
        return outputs, references
    output_of = dict(zip(map(canonical, sources), outputs, strict=True))
    tokens = [(source, target) for source, target in corpus if target.strip()]
    return [output_of[canonical(source)] for source, _ in tokens], [[to] for _, to in tokens]


def rival_outputs(corpus: Corpus, model: Translator) -> dict[str, list[str]]:
    """The outputs of each baseline that the model allows, for the corpus's distinct sources."""
    sources = corpus.references().sources
    rivals = {"copy": [text_of(source) for source in sources]}
    if model.training_pairs:
        by_similarity = not model.card.habits.task.has_words
        rivals["lookup"] = look_up(sources, model.memory.lookup, by_similarity=by_similarity)
    return rivals


def judge(
    outputs: list[str],
    corpus: Corpus,
    model: Translator,
    scorers: dict[str, metrics.Metric],
    leading: str,
) -> Judgement:
    """Sets a model's outputs, one for each distinct source of the corpus, beside the baselines."""
    sources, references = corpus.references()
    of_words, training = model.card.habits.task.has_words, model.training_pairs
    rivals = rival_outputs(corpus, model)
    baselines: dict[str, Any] = dict.fromkeys(NAMES)
    for rival, texts in rivals.items():
        scored = counted(texts, corpus)
        baselines[rival] = {name: score(*scored).score for name, score in scorers.items()}

    def scores_of(rows: Sequence[int], answers: Sequence[Any]) -> dict[str, Any]:
        chosen = {name: np.take(np.array(texts, object), rows) for name, texts in systems.items()}
        scores = {name: scorers[leading](texts, answers).score for name, texts in chosen.items()}
        return {"size": len(rows), **scores}

    systems, parts = {"model": outputs, **rivals}, {}
    row_of = {canonical(source): row for row, source in enumerate(sources)}
    corpus = corpus.select(i for i, target in enumerate(corpus.targets) if target.strip())
    rows = np.array([row_of[canonical(source)] for source in corpus.sources], int)
    if is_running_text(corpus):
        parts["different words"] = scores_of(range(len(sources)), references)
    elif len(set(corpus)) < 0.9 * len(corpus):
        parts["all pairs, with their repeats"] = scores_of(rows.tolist(), corpus.targets)
    twins = {*rows[have_twins(corpus, training, by_target=not of_words)]}
    twins.update(np.flatnonzero(model.has_trained_on(sources)) if training else ())
    if twins and (others := set(rows) - twins):
        for name, part in {"without": sorted(others), "with": sorted(twins)}.items():
            answers = [references[row] for row in part]
            parts[f"sources {name} a twin in training"] = scores_of(part, answers)
    return Judgement(baselines, parts, _verdict(systems, corpus, scorers, of_words))


def look_up(sources: list[str], pipeline: Pipeline, *, by_similarity: bool) -> list[str]:
    """Each source with what the pipeline's memory has for each of its sentences or words.

    One that the memory lacks gets the target of the most similar one, or else stays as it is.
    """
    tables: Any = pipeline.rules.memory
    memory = ChainMap(*tables)
    known = cache(lambda: SimilarTexts(dict.fromkeys(chain(*tables))))

    def output(segment: Segment) -> str:
        if segment.answer or not segment.text:
            return segment.answer
        if not by_similarity:
            return segment.source
        return memory[known().nearest(segment.source, 1)[0][0]][0][0]

    return [joined(segments, map(output, segments)) for segments in map(pipeline.segments, sources)]


def _verdict(
    systems: dict[str, list[str]],
    corpus: Corpus,
    scorers: dict[str, metrics.Metric],
    of_words: bool,
) -> str | None:
    """A lead is clear if it exceeds the spread of seeds, and a paired bootstrap confirms it.

    Sentences are compared by chrF, because a poor model and a baseline both have a BLEU near 0.
    """
    outputs, references = counted(systems["model"], corpus)
    rivals = {name: counted(systems[name], corpus)[0] for name in NAMES if name in systems}
    name, sign = ("sequence_error_rate", -1) if of_words else ("chrf", 1)
    rival = max(rivals, key=lambda rival: sign * scorers[name](rivals[rival], references).score)
    found = metrics.paired_bootstrap(outputs, rivals[rival], references, metric=scorers[name])
    lead, least_lead = sign * found.difference, min(sign * end for end in found.interval)
    if lead >= _SPREAD_OF_SEEDS and least_lead > 0:
        return None
    if lead >= _SPREAD_OF_SEEDS:
        advice = "These pairs are too few to tell; score it on more."
    elif rival == "lookup":
        advice = "More pairs, and more varied ones, are likeliest to help."
    else:
        advice = "More pairs are likeliest to help. Check too that each target fits its source."
    return (
        f"The model is {'not clearly better' if lead > 0 else 'no better'} than {NAMES[rival]}: "
        f"its {name} is {found.first:.1f}, against {found.second:.1f}. {advice}"
    )
