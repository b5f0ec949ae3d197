"""The README of an export, for whoever is handed the folder. readme.md.jinja lays it out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from kseq2seq.common.version import __version__
from kseq2seq.common.writing import OutputKind
from kseq2seq.export.example import example_of
from kseq2seq.export.purpose import purpose_of, quality_of
from kseq2seq.translator.baselines import NAMES
from kseq2seq.translator.translator import Translator

README = OutputKind("an export's README", rb"\A# A model from kseq2seq")
_CREDIT = Path(__file__).with_name("licenses") / "wikipron.txt"


def readme_of(translator: Translator, format: str, int8: bool, keywords: Mapping[str, Any]) -> str:
    """The text, for an export that was given these `keywords` as its options."""
    options, card = translator.options(keywords), translator.card
    rules = translator.memory.exported_rules(options)
    tokenizers = [*card.source_tokenizers, card.target_tokenizer]
    template = Path(__file__).with_name("readme.md.jinja").read_text("utf-8")
    settings: Any = {"trim_blocks": True, "keep_trailing_newline": True}
    return jinja2.Template(template, undefined=jinja2.StrictUndefined, **settings).render(
        version=__version__,
        format=format,
        int8=int8,
        purpose=purpose_of(translator, options.split_sentences),
        languages=translator.own_tuning.languages,
        tags=card.tags,
        example=example_of(translator, keywords),
        quality=quality_of(translator, options),
        scores=translator.tuning.scores,
        baselines=NAMES,
        has_whole_words=any(each.kind == "word" for each in tokenizers),
        memory_size=len({key for table in rules.memory for key in table}),
        glossary_size=len(options.glossary or ()),
        word_list_size=len(translator.word_list.words) if translator.word_list else 0,
        has_ngrams=bool(translator.ngrams),
        credit=_CREDIT.read_text("utf-8") if card.statistics.is_from_wikipron else None,
        has_phrases=bool(options.constraints(None).given()),
    )
