"""The page for trying a model, and what it is sent for each text."""

import math
from collections.abc import Iterator
from typing import Any

from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.text.pipeline import Segment
from kseq2seq.translator.notices import cut_notice
from kseq2seq.translator.translator import Translator

_SHOWN_OUTPUTS = 3
_MOST_WEIGHTS = 5_000
"""A larger alignment is left out: nobody could read its table, and a browser would stall on it."""


def explanations(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    """For each text its best few outputs, those of each of its segments, and its notices."""
    chosen = model.options(options)
    if not chosen.mbr_samples:
        options = options | {"n_best": min(_SHOWN_OUTPUTS, chosen.beam_size)}
    found = model.search(texts, return_attention=model.has_attention, verbose=False, **options)

    def explained(text: str, hypotheses: list[Hypothesis]) -> dict[str, Any]:
        notices = model.notices([text], split_sentences=chosen.split_sentences)
        cut = cut_notice([not hypotheses[0].finished], "text")
        translated = hypotheses[0].segments
        segments = model.search_batch([text], options).sources.segments if translated else []
        return {
            "outputs": [*map(_shown, hypotheses)],
            "segments": [
                {"source": source, "before": gap, "outputs": [*map(_shown, outputs)]}
                for (source, outputs), gap in zip(translated, _gaps(segments), strict=True)
            ],
            "notices": [*notices, cut] if cut else notices,
        }

    return [*map(explained, texts, found)]


def _gaps(segments: list[Segment]) -> Iterator[str]:
    """For each translated segment, what has come through untouched since the one before it."""
    gap = ""
    for segment in segments:
        gap += segment.before
        if segment.text or segment.answer or segment.is_lost:
            yield gap
            gap = ""
        gap += segment.after


def _shown(hypothesis: Hypothesis) -> dict[str, Any]:
    confidence, weights = hypothesis.confidence, hypothesis.attention
    attention = None
    if weights is not None and weights.size <= _MOST_WEIGHTS:
        attention = weights.astype(float).round(2).tolist()
    return {
        "text": hypothesis.text,
        "tokens": hypothesis.tokens,
        "source_tokens": hypothesis.source_tokens,
        "attention": attention,
        "confidence": None if math.isnan(confidence) else confidence,  # JSON has no NaN.
        "flags": hypothesis.flags,
    }
