"""A paragraph as its sentences, by punctuation alone, so that it needs no model of a language."""

import re

_END = re.compile(
    r"""(?<![.!?…।؟])(?P<mark>[.!?…।؟]++)(?P<closing>(?:["'”’»)\]]| »)*)\s+(?=[^\s»])"""
    r"""|[。！？]+[”’」』）]*|\n"""
)

_ABBREVIATION = re.compile(
    r"(?:^|[^\w'’])(?:[A-HJ-Za-zÀ-ÞА-я]|(?i:mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|mme|mlle|nr|bzw|ca))$"
)
"""What a full stop may follow inside a sentence: an initial, the end of "e.g", or a title."""


def sentences_of(text: str) -> list[str]:
    """The sentences of a text. A line break ends one too. A blank text has one, which is blank.

    >>> sentences_of('Dr. Kim paid $3.50. "Why?" he asked. 몰라요.')
    ['Dr. Kim paid $3.50.', '"Why?" he asked.', '몰라요.']
    """
    cuts = [match.end() for match in _END.finditer(text) if _ends_sentence(match)]
    parts = (text[start:end].strip() for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [*filter(None, parts)] or [""]


def _ends_sentence(match: re.Match[str]) -> bool:
    if match["mark"] is None or "\n" in match[0]:
        return True
    before = match.string[max(0, match.start() - 6) : match.start()]
    following = match.string[match.end()]
    if match["closing"] or match["mark"] in ("...", "…"):  # A quotation or a pause may go on.
        return following.isupper() or not following.isalpha()
    if match["mark"] != ".":
        return True
    is_ordinal = before[-1:].isdigit() and (following.islower() or following.isdigit())
    return not (is_ordinal or _ABBREVIATION.search(before))
