r"""Tags: a source may be its text, a tab, and tags that `;` separates, as in "sagen\tV;PST;3".

This is the one place that takes such a source apart. A model without tags reads a tab as a space,
so `has_tags` says which kind of model the source is for.
"""

import re
import unicodedata


def split_tags(source: str, has_tags: bool = True) -> tuple[str, str]:
    r"""A source's text, and its tags as they are written.

    >>> split_tags("sagen\tV; PST"), split_tags("a\tb", has_tags=False)
    (('sagen', 'V; PST'), ('a\tb', ''))
    """
    text, _, tags = source.partition("\t") if has_tags else (source, "", "")
    return text, tags


def text_of(source: str, has_tags: bool = True) -> str:
    """A source without its tags."""
    return split_tags(source, has_tags)[0]


def is_tagged(source: str) -> bool:
    """Whether the source has a tab, and so a place for tags."""
    return text_of(source) != source


def tags_of(source: str, has_tags: bool = True) -> list[str]:
    r"""A source's different tags, sorted. Several columns of tags are one list.

    >>> tags_of("sagen\tV; PST\tV;3")
    ['3', 'PST', 'V']
    """
    written = unicodedata.normalize("NFC", split_tags(source, has_tags)[1])
    return sorted({" ".join(tag.split()) for tag in re.split("[;\t]", written)} - {""})
