"""Checks that a user's regular expression means the same in every runtime.

Three engines read it: Python's `re`, TensorFlow's RE2, and a browser, by way of
`export/browser/patterns.js`. Only the syntax that is listed here is known to be read alike.
"""

import re

_MOST_REPEATS = 1000
"""RE2's limit for a count. Counts that are nested are multiplied."""

# A control character, a character by its code, or an ASCII symbol with a backslash.
_ESCAPE = r"\\(?:[tnrfv]|x[0-9A-Fa-f]{2}|[\t-\r -/:-@\[-^`{-~])"
_SHORTHAND = r"\\[dDwW]"

# In a class, Python reserves a bracket and the doubled signs for later use.
_MEMBER = rf"(?!&&|~~|\|\|)(?:{_ESCAPE}|[^\\\[\]\ud800-\udfff-])"
_CLASS = rf"\[\^?+-?(?:{_SHORTHAND}|{_MEMBER}(?:-{_MEMBER})?)+-?\]|\[\^?-\]"

# A brace stands for itself only where no engine could take it for the start of a count.
_CHARACTER = r"[^\\\[(){|*+?^$\ud800-\udfff]|\{(?![0-9,])"
_NUMBER = "(?:0|[1-9][0-9]*)"
_REPEAT = rf"(?:[*+?]|\{{{_NUMBER}(?:,{_NUMBER}?)?\}})\??"

_PART = re.compile(
    rf"(?P<opening>\(\?:|\((?!\?))|(?P<boundary>\\[bB])|\|"
    rf"|(?:(?P<closing>\))|{_CLASS}|{_SHORTHAND}|{_ESCAPE}|{_CHARACTER})(?P<repeat>{_REPEAT})?"
)

_REMEDIES = {
    r"\[": (
        r"Between brackets, list only characters, ranges such as A-Z, \d and \w. Write white space "
        r"as ' \t\n', and put a backslash before [, ], -, &, ~ and |, but not before _ or a letter."
    ),
    r"\\[sS]": r"Write [ \t\n] for \s, and [^ \t\n] for \S.",
    r"[$^]|\\[AZz]": r"Leave out ^, $, \A and \Z. The edge of a word is \b.",
    r"\\": r"Write the character itself. There are no back-references.",
    r"\{": r"Write a count with both its numbers, as in {0,3}, and a brace itself as \{.",
    "": "Use no look-around, flag, named group or possessive repeat.",
}
"""The advice for a pattern, by how its first unknown part begins."""


def check_portable(pattern: str) -> None:
    r"""Refuses a pattern that the runtimes do not read alike, or that can match an empty text.

    >>> check_portable(r"\[\[.*?\]\]|#[0-9]{1,3}\b")
    """
    parts, position = [], 0
    while part := _PART.match(pattern, position):
        parts.append(part)
        position = part.end()
    if rest := pattern[position:]:
        remedy = next(advice for start, advice in _REMEDIES.items() if re.match(start, rest))
        raise ValueError(
            f"`pattern` {pattern!r} would not match alike in Python, TensorFlow and a browser, "
            f"from {rest[:12]!r} on. {remedy}"
        )
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"`pattern` {pattern!r} is no regular expression: {error}.") from None
    if _can_be_empty(parts):
        raise ValueError(f"`pattern` {pattern!r} must match at least one character.")
    _check_repeats(pattern, parts)


def _check_repeats(pattern: str, parts: list[re.Match[str]]) -> None:
    """Refuses a repeated group that can be empty, and a large count. The engines differ there."""
    openings, repeats = [], [1] * len(parts)  # How often the counts around each part repeat it.
    for index, part in enumerate(parts):
        if part["opening"]:
            openings.append(index)
        start = openings.pop() if part["closing"] else index
        if not part["repeat"]:
            continue
        if part["closing"] and _can_be_empty(parts[start + 1 : index]):
            raise ValueError(
                f"`pattern` {pattern!r} has {part['repeat']} after a group that can be empty. "
                "Make the group match at least one character."
            )
        count = max([1, *map(int, re.findall("[0-9]+", part["repeat"]))])
        for inner in range(start, index + 1):
            repeats[inner] *= count
    if max(repeats) > _MOST_REPEATS:
        raise ValueError(
            f"`pattern` {pattern!r} counts over {_MOST_REPEATS:,} repeats of one part, which "
            "TensorFlow refuses. Lower the counts, or use + in place of one."
        )


def _can_be_empty(parts: list[re.Match[str]]) -> bool:
    """Whether the pattern matches an empty text. A word's boundary counts as an empty group."""
    without_boundaries = "".join("()" if part["boundary"] else part[0] for part in parts)
    return bool(re.match(without_boundaries, ""))
