"""The page for trying a model. The server shows it, and a web export holds it."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from kseq2seq.export.example import example_of
from kseq2seq.export.purpose import purpose_of, quality_of, unit_of
from kseq2seq.text.patterns import letters_of
from kseq2seq.translator.flags import MEANINGS
from kseq2seq.translator.translator import Translator

MAX_CHARACTERS = 2_000
"""The longest text, or row of a list, that the page and the server take."""


class Site(NamedTuple):
    """What the page of a web export knows of the other files in its folder."""

    export_id: str
    scripts: list[str]
    scripts_version: str
    download_size: int
    """The bytes of the files whose progress the page shows."""


def render_page(
    translator: Translator, name: str, keywords: dict[str, Any], site: Site | None = None
) -> str:
    """The page's HTML, for a search that has these `keywords` as its options.

    With a `site`, it loads the model from its folder and asks no server.
    """
    options, habits = translator.options(keywords), translator.card.habits
    takes_one_word = habits.unit == "word" and translator.card.tags
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=name,
        purpose=purpose_of(translator, options.split_sentences),
        languages=translator.own_tuning.languages or [],
        quality=quality_of(translator, options),
        example=example_of(translator, keywords),
        unit=unit_of(translator, options.split_sentences),
        tags=translator.card.tags,
        separate_tags=translator.card.pipeline().rules.separate_tags,
        letters=letters_of(habits.scripts),
        separators=[mark for mark in ",;+" if takes_one_word and mark not in habits.symbols],
        has_attention=translator.has_attention,
        flags=MEANINGS,
        limit=MAX_CHARACTERS,
        site=site,
        script=lambda file: (Path(__file__).with_name("browser") / file).read_text("utf-8"),
    )
