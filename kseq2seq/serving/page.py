"""The page for trying a model: what it says of the model, and what it is sent for each text."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.inference.flags import MEANINGS
from kseq2seq.inference.notices import cut_notice
from kseq2seq.inference.translator import Translator
from kseq2seq.search.options import SearchOptions
from kseq2seq.text.patterns import script_of

_SHOWN_OUTPUTS = 3
_MOST_WEIGHTS = 5_000
"""A larger alignment is left out: nobody could read its table, and a browser would stall on it."""


def render(model: Translator, name: str, split_sentences: bool | None, limit: int) -> str:
    """The page's HTML, for texts of up to `limit` characters."""
    habits, tokenizer = model._graphs.codec.habits, model.source_tokenizer
    unit = {None: habits.unit, False: "text", True: "sentence"}[split_sentences]
    source_script, target_script = _scripts(model)
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=name,
        unit="word" if split_sentences and habits.unit == "word" else unit,
        source_script=source_script,
        target_script=target_script,
        writes_sounds=habits.writes_sounds,
        tags=tokenizer.tags if isinstance(tokenizer, TaggedTokenizer) else [],
        has_attention=model.has_attention,
        flags=MEANINGS,
        limit=limit,
    )


def _scripts(model: Translator) -> tuple[str, str]:
    """The main scripts of the sources and of the targets. One that cannot be told is blank."""
    source, target = model.source_tokenizer.untagged(), model.target_tokenizer
    source_ids, target_ids = np.arange(source.vocabulary_size), np.arange(target.vocabulary_size)
    # Of a vocabulary that both sides share, only the shortlist tells which side has which token.
    if shortlist := model._graphs.members[0].observed.shortlist:
        is_translated = shortlist.translations[source_ids, 1:].any(axis=1)
        source_ids, target_ids = source_ids[is_translated], shortlist.common
    elif source is target:
        return _named(model._graphs.codec.habits.scripts), ""
    return _main_scripts(source, source_ids), _main_scripts(target, target_ids)


def _main_scripts(tokenizer: Tokenizer, ids: np.ndarray) -> str:
    letters = "".join(tokenizer.to_tokens(ids[ids >= tokenizer.first_text_id]))
    counts = Counter(filter(None, map(script_of, letters)))
    return _named(script for script, count in counts.most_common() if count > counts.total() / 5)


def _named(scripts: Iterable[str]) -> str:
    """Unicode's names for scripts, as people know them. Accents are no script of their own."""
    names = {"CJK": "Chinese", "JAMO": "Hangul", "COMBINING": "", "MODIFIER": ""}
    known = dict.fromkeys(names.get(script, script.title()) for script in scripts)
    return " and ".join(filter(None, known))


def explanations(model: Translator, options: dict[str, Any], texts: list[str]) -> list[Any]:
    """For each text its best few outputs, those of each of its segments, and its notices."""
    chosen = SearchOptions.of(options)
    if not chosen.mbr_samples:
        options = options | {"n_best": min(_SHOWN_OUTPUTS, chosen.beam_size)}
    found = model.search(texts, return_attention=model.has_attention, verbose=False, **options)

    def explained(text: str, hypotheses: list[Hypothesis]) -> dict[str, Any]:
        notices = model.notices([text], split_sentences=chosen.split_sentences)
        cut = cut_notice([not hypotheses[0].finished], "text")
        return {
            "outputs": [*map(_shown, hypotheses)],
            "segments": [
                {"source": source, "outputs": [*map(_shown, own)]}
                for source, own in hypotheses[0].segments
            ],
            "notices": [*notices, cut] if cut else notices,
        }

    return [*map(explained, texts, found)]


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
