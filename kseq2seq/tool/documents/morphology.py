"""Tags and forms in a table, as UniMorph, Paralex and the Leipzig Glossing Rules write them."""

import re
from collections.abc import Sequence

LETTER = re.compile(r"[^\W\d_]")

# UniMorph's parts of speech. Each of its bundles of tags, such as V;PST;3;SG, holds one.
_PART_OF_SPEECH = re.compile(r"(^|;)(N|V|ADJ|ADV|PROPN|PRO|DET|ART|NUM|AUX|ADP)([;.]|$)")
# The commonest of Leipzig's labels. Nearly every gloss, such as 1SG.PRS, holds one.
_LABEL = re.compile(
    r"(?<![a-z])(SG|DU|PL|PRS|PST|FUT|PFV|IPFV|PRF|IND|SBJV|COND|IMP|INF|NEG|"
    r"NOM|ACC|GEN|DAT|ERG|ABS|LOC|ABL|INS|POSS)(?![a-z])",
    re.IGNORECASE,
)
_GLOSS = re.compile(r"[A-Za-z1-4]+(\.[A-Za-z1-4]+)*")
_FORM_PREFIX = re.compile(r"^form[_. ](?=\w)(?!id$)", re.IGNORECASE)
_PERSON_AND_NUMBER = re.compile(r"^([1-4])([sdp])$", re.IGNORECASE)
_BETWEEN_VARIANTS = re.compile(r"\s*[/,;~\n]\s*")
_DASHES = re.compile("[-‐–—―−]+")


def are_tags(cells: list[str]) -> bool:
    """Whether a column plainly holds tags."""
    words = [cell for cell in cells if " " not in cell]
    bundles = [word for word in words if _PART_OF_SPEECH.search(word)]
    glosses = [word for word in words if _LABEL.search(word) and "/" not in word]
    if len(bundles) > 0.8 * len(cells) and any(";" in bundle for bundle in bundles):
        return True
    return len(glosses) > 0.8 * len(cells) and any(";" in separated(gloss) for gloss in glosses)


def separated(cell: str) -> str:
    """A gloss with `;` between its tags. Any other cell stays as it is.

    >>> separated("1SG.PRS"), separated("V.PTCP;PST")
    ('1;SG;PRS', 'V.PTCP;PST')
    """
    if not (_GLOSS.fullmatch(cell) and _LABEL.search(cell)):
        return cell
    tags = re.findall(r"\d|[A-Za-z]+\d*", cell)
    # Tags have no order, so PL.POSS.1SG would become the same as SG.POSS.1PL. Each stays one tag.
    persons = sum(map(str.isdigit, tags))
    numbers = sum(tag.upper() in ("SG", "DU", "PL") for tag in tags)
    return ";".join(tags) if max(persons, numbers) <= 1 else cell


def is_cell_name(name: str) -> bool:
    """Whether a column's header gives the tags of a paradigm's cell."""
    tags = tags_of_cell(name).split(";")
    has_label = any(map(_LABEL.fullmatch, tags)) or _PERSON_AND_NUMBER.match(name)
    # In `PL gloss` or `notes on the PST`, a label is only mentioned.
    is_about_cell = re.search("gloss|note|comment|english|meaning|transl", name, re.IGNORECASE)
    return bool(has_label or _FORM_PREFIX.match(name)) and not is_about_cell


def tags_of_cell(name: str) -> str:
    """The tags of a paradigm's cell, with `;` between them.

    >>> tags_of_cell("prs.1sg"), tags_of_cell("form_1s"), tags_of_cell("subj1.past-perfect")
    ('prs;1;sg', '1;s', 'subj1;past-perfect')
    """
    if ";" in name:
        return name
    gloss = separated(re.sub(r"[_\s]+", ".", _FORM_PREFIX.sub("", name)))
    return ";".join(_PERSON_AND_NUMBER.sub(r"\1;\2", tag) for tag in gloss.split("."))


def is_paralex(keys: Sequence[str]) -> bool:
    """Whether these are the columns of a table of forms in the standard Paralex."""
    return {"lexeme", "cell"} <= {*keys}


def forms_in(cell: str, lemma: str) -> list[str]:
    """The variants in a paradigm's cell: none if it does not exist, and one blank if it is unknown.

    >>> [forms_in(cell, "dream") for cell in ("#DEF#", "–", "#MISSING#", "dreamt / dreamed")]
    [[], [], [''], ['dreamt', 'dreamed']]
    """
    if cell == "#DEF#" or (_DASHES.fullmatch(cell) and LETTER.search(lemma)):
        return []
    if cell == "#MISSING#":
        return [""]
    variants = _BETWEEN_VARIANTS.split(cell)
    is_abridged = 2 * min(map(len, variants)) < max(map(len, variants))  # As in `cansado/a`.
    return [cell] if is_abridged or _BETWEEN_VARIANTS.search(lemma) else variants
