"""Rewrites that find a glossary's terms as whole words, in any case, the longest first."""

import re
from collections.abc import Callable, Iterable
from itertools import accumulate, groupby

from kseq2seq.text.patterns import SPACE, letters_of
from kseq2seq.text.pipeline import CLOSE, MARKS, OPEN, PROTECTED, Rewrites, rewrite

_WORD_START, _WORD_END = "\ufde6", "\ufde7"

_SPACED_SCRIPTS = (
    *("LATIN", "GREEK", "CYRILLIC", "COMBINING", "MODIFIER", "ARMENIAN", "GEORGIAN", "HEBREW"),
    *("ARABIC", "DEVANAGARI", "BENGALI", "GURMUKHI", "GUJARATI", "ORIYA", "TAMIL", "TELUGU"),
    *("KANNADA", "MALAYALAM", "SINHALA", "ETHIOPIC", "CHEROKEE", "CANADIAN", "THAANA", "SYRIAC"),
)
"""In other scripts, such as Chinese or Thai, a term may begin and end at any character."""

_PARTICLES = (
    "은|는|이|가|을|를|의|에|서|에게|한테|께|와|과|랑|도|만|으?로|로써|부터|까지|보다|처럼|같이|만큼|마다|밖에|"
    "조차|마저|뿐|나|든지?|라도|라고|라는|라면|라서|란|들|요|야|다|예요|입니다|입니까|인가|인데|인|일|지|죠|네|"
    "니|냐|[였었](?:다|어|습니다)"
)
"""What may follow a Korean noun within its word: particles, and forms of the copula 이다."""

_PATTERN_SIZE = 3000
"""In characters. On a much longer pattern, RE2 runs out of memory and falls back to slow code."""


def finding_terms(terms: Iterable[str], unbroken: str, cases_of: Callable[[str], str]) -> Rewrites:
    """Marks each term as protected. No term is found inside a match of `unbroken`, such as a link.

    `cases_of` gives all the forms of a letter. Each engine's own way to ignore case differs.

    Without look-around, a pattern cannot see where a word ends. So the words are marked first:

        cat is in category   →   ⟨cat⟩ ⟨is⟩ ⟨in⟩ ⟨category⟩   →   ⟦cat⟧ is in category
    """
    word = f"[0-9{letters_of(_SPACED_SCRIPTS)}]+|[가-힣]+|[^\n{SPACE}{MARKS}]"
    mark_words = [(f"{unbroken}|{word}", rf"{_WORD_START}\0{_WORD_END}")]
    marked = {rewrite(mark_words, term).removesuffix(_WORD_END) for term in terms}
    longest_first = sorted(marked, key=lambda term: (-len(term), term))
    sizes = accumulate(map(len, longest_first))
    rewrites = [*mark_words]

    def in_any_case(term: str) -> str:
        return "".join(f"[{x}]" if x[1:] else re.escape(x) for x in map(cases_of, term))

    for _, group in groupby(longest_first, key=lambda _: next(sizes) // _PATTERN_SIZE):
        listed = "|".join(map(in_any_case, group))
        pattern = f"({PROTECTED})|({listed})((?:{_PARTICLES}){{0,3}}{_WORD_END})"
        rewrites += [(pattern, rf"\1{OPEN}\2{CLOSE}\3"), (OPEN + CLOSE, "")]
    return [*rewrites, (f"[{_WORD_START}{_WORD_END}]", "")]
