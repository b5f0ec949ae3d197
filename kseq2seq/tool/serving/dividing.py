"""Divides a long text, or HTML, into parts that the model translates one by one."""

import re
from itertools import zip_longest

from kseq2seq.export.page import MAX_CHARACTERS
from kseq2seq.text.pipeline import Pipeline, Segment, joined
from kseq2seq.tool.documents.codes import escaped, tags_in, unescaped

_INLINE = "a|abbr|b|bdi|cite|code|del|em|font|i|img|ins|kbd|mark|q|s|small|span|strong|sub|sup|u"
_STRUCTURE = re.compile(
    r"(<!--.*?(?:-->|\Z)|<(?:script|style)\b.*?(?:</(?:script|style)>|\Z)"
    rf"|<(?!/?(?:{_INLINE})[\s/>])[/!?]?[a-z][^<>]*>)",
    re.DOTALL | re.IGNORECASE,
)
"""What stands between the sentences of HTML: comments, scripts, and tags that are not inline."""


class DividedText:
    """One text of a request.

    Attributes:
        sources: The parts to translate. Only a single sentence may be over `MAX_CHARACTERS`.
    """

    def __init__(self, text: str, is_html: bool, pipeline: Pipeline) -> None:
        self._tags = tags_in(text) if is_html else None
        pieces = _STRUCTURE.split(text) if is_html else [text]
        # Each run of text, in segments, with the structure that follows it.
        self._runs: list[tuple[list[Segment], str]] = []
        for run, structure in zip_longest(pieces[::2], pieces[1::2], fillvalue=""):
            if not run.strip():
                run, structure = "", run + structure
            elif is_html:  # A line break is only the layout of the file, and ends no sentence.
                run = unescaped(re.sub(r"[ \t\r\n]+", " ", run))
            is_whole = len(run) <= MAX_CHARACTERS or pipeline.rules.has_tags
            segments = [Segment(run, run)] if is_whole else pipeline.segments(run)
            self._runs.append((segments, structure))
        self.sources = [segment.source for segments, _ in self._runs for segment in segments]

    def translation(self, outputs: dict[str, str]) -> str:
        """The whole text, given the output of each source."""
        pieces = []
        for segments, structure in self._runs:
            run = joined(segments, [outputs[segment.source] for segment in segments])
            pieces += [run if self._tags is None else escaped(run, self._tags), structure]
        return "".join(pieces)
