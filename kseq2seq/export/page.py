"""The page for trying a model. The server shows it, and a web export holds it."""

from pathlib import Path

import jinja2

from kseq2seq.export.purpose import purpose_of, tags_of, unit_of
from kseq2seq.inference.flags import MEANINGS
from kseq2seq.inference.graphs import InferenceGraphs


def render_page(
    graphs: InferenceGraphs,
    name: str,
    split_sentences: bool | None,
    limit: int,
    download_size: int | None = None,
) -> str:
    """The page's HTML, for texts of up to `limit` characters.

    With a `download_size` in bytes, it loads the model from its folder and asks no server.
    """
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=name,
        purpose=purpose_of(graphs, split_sentences),
        unit=unit_of(graphs, split_sentences),
        tags=tags_of(graphs),
        has_attention=graphs.members[0].network.decoder.attention is not None,
        flags=MEANINGS,
        limit=limit,
        download_size=download_size,
    )
