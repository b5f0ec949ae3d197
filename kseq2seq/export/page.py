"""The page for trying a model. The server shows it, and a web export holds it."""

from pathlib import Path
from typing import NamedTuple

import jinja2

from kseq2seq.export.purpose import purpose_of, unit_of
from kseq2seq.translator.flags import MEANINGS
from kseq2seq.translator.translator import Translator


class Site(NamedTuple):
    """What the page of a web export knows of the other files in its folder."""

    export_id: str
    scripts: list[str]
    scripts_version: str
    download_size: int
    """The bytes of the files whose progress the page shows."""


def render_page(
    translator: Translator,
    name: str,
    split_sentences: bool | None,
    limit: int,
    site: Site | None = None,
) -> str:
    """The page's HTML, for texts of up to `limit` characters.

    With a `site`, it loads the model from its folder and asks no server.
    """
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=name,
        purpose=purpose_of(translator, split_sentences),
        unit=unit_of(translator, split_sentences),
        tags=translator.codec.tags,
        has_attention=translator.has_attention,
        flags=MEANINGS,
        limit=limit,
        site=site,
        download_script=(Path(__file__).parent / "browser" / "download.js").read_text("utf-8"),
    )
