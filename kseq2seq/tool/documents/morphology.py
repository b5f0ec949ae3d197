"""Morphological tags in a table, as UniMorph writes them and as the Leipzig Glossing Rules do."""

import re

# UniMorph's parts of speech. Each of its bundles of tags, such as V;PST;3;SG, holds one.
_PART_OF_SPEECH = re.compile(r"(^|;)(N|V|ADJ|ADV|PROPN|PRO|DET|ART|NUM|AUX|ADP)([;.]|$)")
# The commonest of Leipzig's labels. Nearly every gloss, such as 1SG.PRS, holds one.
_LABEL = re.compile(
    r"(?<![a-z])(SG|DU|PL|PRS|PST|FUT|PFV|IPFV|PRF|IND|SBJV|COND|IMP|INF|NEG|"
    r"NOM|ACC|GEN|DAT|ERG|ABS|LOC|ABL|INS|POSS)(?![a-z])",
    re.IGNORECASE,
)
_GLOSS = re.compile(r"[A-Za-z1-4]+(\.[A-Za-z1-4]+)*")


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
