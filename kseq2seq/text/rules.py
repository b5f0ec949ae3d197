"""Makes a model's `Rules` from its habits, its placeholders and a caller's options."""

import re
from collections.abc import Collection, Mapping, Sequence

from kseq2seq.text import alphabet, patterns, segmenting
from kseq2seq.text.glossary import finding_terms
from kseq2seq.text.habits import Habits
from kseq2seq.text.patterns import (
    CASED,
    KINDS,
    SPACE,
    UPPER,
    canonical,
    characters_of,
    letter_class,
)
from kseq2seq.text.pipeline import (
    CLOSE,
    MARKS,
    OPEN,
    PLACEHOLDERS,
    Rewrites,
    Rules,
    rewrite,
)
from kseq2seq.text.placeholders import Placeholders

_NEVER = OPEN + CLOSE
"""A pattern that no text matches."""

_SPARE_MARK = "\ufde5"

_UNUSUAL_CASE = {"none": f"[{UPPER}].*", "first": f"[{UPPER}]{{2}}[^{patterns.LOWER}]*"}
_JOINED_NAME = f"[{UPPER}][{CASED}]{{0,30}}(?:['’&-][{UPPER}][{CASED}]*)+"
_INITIALS = r"\b(?:[A-Z]\.)+[A-Z]\b"


def rules_for(
    habits: Habits,
    placeholders: Placeholders | None = None,
    tags: Sequence[str] = (),
    split_sentences: bool | None = None,
    glossary: Mapping[str, str] | None = None,
    known_letters: Collection[str] = (),
    writes_tokens: bool = False,
) -> Rules:
    """The rules of a model that was trained on pairs with these habits.

    `tags` and `known_letters` come from the model's vocabulary. `writes_tokens` says that spaces
    separate its output's tokens.
    """
    names = placeholders or Placeholders("", _NEVER, [], "NFC")
    letters, is_word = patterns.letters_of([*habits.scripts, "COMBINING"]), habits.unit == "word"
    stand_ins = alphabet.stand_ins(characters_of(letters), known_letters) if is_word else {}
    clean = [*_cleaning(habits, letters), *stand_ins.items()]
    # Lower-casing must not bring back a letter that is unknown, as it does at the end of ΟΔΟΣ.
    before_lower = [*alphabet.DOTLESS_LOWER] if habits.reads_dotless_i else []
    before_lower += [("Σ", "σ")] if "ς" in stand_ins else []
    before_upper = alphabet.DOTLESS_UPPER if habits.writes_dotless_i else []

    def lower(text: str) -> str:
        return rewrite(before_lower, text).lower()

    def cases_of(letter: str) -> str:
        forms = {letter, lower(letter), letter.upper(), "İ"}
        same = (form for form in forms if lower(form).casefold() == lower(letter).casefold())
        return "".join(sorted(form for form in same if len(form) == 1))

    kinds = [pattern for kind, pattern in KINDS.items() if kind not in habits.rewritten]
    protected = "|".join([*names.protected, *kinds]) or _NEVER
    entries = {
        rewrite(clean, _unmarked(term)): _unmarked(translation)
        for term, translation in (glossary or {}).items()
    }
    alone = f"|^[{letter_class(habits.marks.alone)}]$" if habits.marks.alone else ""
    return Rules(
        has_tags=bool(tags),
        separate_tags=_separating(tags) if tags else [],
        clean=clean,
        segment=[
            *(finding_terms(entries, protected, cases_of) if entries else ()),
            *(() if habits.writes_sounds else patterns.protecting(protected)),
            *_segmenting(habits, letters, bool(tags), split_sentences, writes_tokens),
        ],
        plain=_NEVER if entries or names.protected else _plain(letters, is_word),
        memory=[],
        glossary={lower(term): translation for term, translation in entries.items()} | entries,
        before_lower=before_lower,
        before_upper=before_upper,
        cased_word=f"[^{MARKS}]+" if is_word else patterns.CASED_WORD if habits.words else "",
        usual_case={lower(word): word for word in habits.words},
        unusual_case=_UNUSUAL_CASE.get(habits.capitals, _NEVER) if is_word else _NEVER,
        normalization=names.normalization,
        spans=_spans(names, habits) if habits.hides_names else "",
        signs=f"^[^ ]*(?:{names.signs})[^ ]*$",
        known=names.known + names.private,
        protect=_protecting(habits, letters, names),
        has_placeholders=placeholders is not None,
        readable="." if habits.reads_wordless else f"[{letters}]{alone}",
        keeps_unreadable=not habits.writes_sounds,
        opening=habits.opening,
        unfinished=f"[0-9{letters}{PLACEHOLDERS}]$",
        stop=habits.stop,
        remove_stop=[("([^ .]) ?[.。।]$", r"\1")],
        ordered=rf"{patterns.TAG}|[()\[\]]|%[-+#'0-9.*]*[A-Za-z]",
        initials="" if habits.writes_sounds else "^." if is_word else "(?:^| )[^ ]",
        recases_originals=is_word,
        # No space belongs just inside a pair of tags or brackets.
        tidy=[(r"(<[A-Za-z][^<>]*>|[(\[]) ", r"\1"), (r" (</[A-Za-z]|[)\]])", r"\1")],
    )


def _plain(letters: str, is_word: bool) -> str:
    """A word of letters alone; or a sentence of such words, with at most one stop, at its end.

    ㅋㅋ and the marks that enclose a symbol are letters, but decoration too. Only Python reads this
    pattern, so it may look ahead.
    """
    rest = "+" if is_word else f"[{letters} ,'-]*(?<![ ,'-])(?: ?[.?!])?"
    return f"(?!.*[ㄱ-ㆎ\u20d0-\u20ff])[{letters}]{rest}"


def _separating(tags: Sequence[str]) -> Rewrites:
    """`V, PST` becomes `V;PST` and `1SG.PRS` becomes `1;SG;PRS`, but a known tag stays whole."""
    joined = sorted((tag for tag in tags if re.search(r"[., ]|\b[0-9][A-Za-z]", tag)), key=len)
    whole = "|".join(map(re.escape, reversed(joined))) or _NEVER
    return [(rf"({whole})(?:[.,; \t]|$)|\b([0-9])([A-Za-z])|[., ]", r"\1\2;\3")]


def _cleaning(habits: Habits, letters: str) -> Rewrites:
    """Removes what cannot be seen, and writes each mark in the form that training had."""
    rewrites = [(f"[{MARKS}]", "\ufffd"), (r"\x00", " ")]
    if invisible := _unusual(patterns.INVISIBLE, habits):
        rewrites.append((f"[{invisible}]", ""))
    if joiners := _unusual(patterns.JOINERS, habits):
        rewrites.append((f"(^|[\n .,!?'{letters}])[{joiners}]+", r"\1"))
    for usual, others in ((forms[0], forms[1:]) for forms in habits.variants if forms[1:]):
        if habits.unit != "word":
            rewrites.append((f"[{letter_class(others)}]", usual))
        elif usual in habits.symbols:  # The marks between words stay as they are.
            rewrites.append((f"([{letters}])[{letter_class(others)}]", rf"\1{usual}"))
            rewrites.append((f"[{letter_class(others)}]([{letters}])", rf"{usual}\1"))
    if habits.unit == "word":
        return rewrites
    return [
        *rewrites,
        (r"\r\n", "\n"),
        (f"[{SPACE}][{SPACE}]+|[{patterns.ODD_SPACE}]", " "),
        ("(?s)^[ \n]*(.*[^ \n])?[ \n]*", r"\1"),
    ]


def _segmenting(
    habits: Habits, letters: str, has_tags: bool, split: bool | None, writes_tokens: bool
) -> Rewrites:
    # Tags describe a whole line, even one of several words.
    if habits.unit == "word" and split is not False and not has_tags:
        word = letters + letter_class(habits.symbols), habits.marks, habits.phrase_words
        if habits.writes_sounds:  # One space parts two phones, so two part two words.
            return segmenting.pronounced(*word, gap="  " if writes_tokens else " ")
        alone = f"^\n{SPACE}" if habits.reads_wordless else letter_class(habits.marks.alone)
        return segmenting.words(*word, alone=f"[{alone}]" if alone else _NEVER)
    cuts: Rewrites = []
    if split or (split is None and habits.unit == "sentence"):
        cuts = segmenting.sentences(habits.inner_stops)
    elif (split is None and habits.unit == "line") or (has_tags and habits.unit != "text"):
        cuts = segmenting.LINES
    if not habits.keeps_decoration:
        return [*cuts, *segmenting.without_ends("")]
    decoration = _unusual(patterns.DECORATION, habits)
    if habits.unit == "word" or not habits.scripts:
        return [*cuts, *segmenting.without_ends(decoration)]
    return [*cuts, *segmenting.without_decoration(decoration, bool(habits.stop))]


def _spans(names: Placeholders, habits: Habits) -> str:
    """Where a capital is the sign of a name, O'Brien, Jean-Luc, AT&T and U.S are one span each.

    So is the opening of "Boil some water", which its space keeps from counting as a name.
    """
    if not _is_sign("A", names):
        return names.spans
    spans = [_JOINED_NAME, _INITIALS, names.spans]
    if following := "|".join(map(re.escape, habits.never_after_names)):
        spans.insert(0, f"^[{UPPER}][{patterns.LOWER}]+ (?:{following})[ ,.!?]")
    return "|".join(spans)


def _is_sign(letter: str, names: Placeholders) -> bool:
    """Whether the letter marks a name. Placeholders for unseen letters know no names."""
    return bool(re.search(names.signs, letter)) and not re.search(names.signs, "!")


def _protecting(habits: Habits, letters: str, names: Placeholders) -> Rewrites:
    """Protects what the model has never seen, and gives each protected span its last form."""
    rewrites: list[Sequence[str]] = []
    if habits.unit == "word":  # All that is protected lies between the words.
        return rewrites
    if names.normalization == "NFC" and habits.hides_names and not habits.reads_wordless:
        symbols = letter_class(habits.symbols + patterns.PUNCTUATION)
        rewrites += patterns.protecting(f"[^\n 0-9{letters}{symbols}{MARKS}]+")
    # If the targets are in an alphabet that the sources are not, they have no 만 either.
    if any(_is_sign(letter, names) for letter in "aαя"):
        rewrites += _in_digits()
    member = f"[^{MARKS}]*"
    return [
        *rewrites,
        # Neighbours share a placeholder, as a first name and a last name do.
        (f"{CLOSE}([ '’&+./-]?|\\. ){OPEN}", r"\1"),
        # So does a list of three or more. A single comma may part two clauses, and is left alone.
        (f"{CLOSE}, {OPEN}", _SPARE_MARK),
        (f"({OPEN}{member}){_SPARE_MARK}({member}{CLOSE})", rf"\1{CLOSE}, {OPEN}\2"),
        (_SPARE_MARK, ", "),
        # A word after an opening tag is read as a word, and not as the end of one.
        (f"({OPEN}(?:<[A-Za-z][^<>{MARKS}]*>|[(\\[]){CLOSE})([{letters}])", r"\1 \2"),
    ]


def _in_digits() -> list[tuple[str, str]]:
    """Writes an amount such as 3만 5천 as 35000.

    The smaller multipliers go first. Each becomes its zeros, and a number that follows it takes the
    place of the last of them:

        3만 5천   →   3만 5000   →   3·00005000   →   35000
    """
    multiplier, dot = f"[{''.join(patterns.MULTIPLIERS)}]", _SPARE_MARK
    rewrites = [(f"([0-9]),([0-9]{{3}}{multiplier})", r"\1\2")]
    for numerals, zeros in patterns.MULTIPLIERS.items():
        amount = f"({OPEN}[^0-9A-Za-z{CLOSE}]{{0,2}}[0-9]+)[{numerals}]"
        rest = f"(?:{CLOSE} ?{OPEN}([0-9]{{1,{zeros}}})({multiplier}|{CLOSE}))?"
        rewrites.append((amount + rest, rf"\1{dot}{'0' * zeros}\2\3"))
        rewrites.append((f"{dot}0*([0-9]{{{zeros}}})", r"\1"))
    return rewrites


def _unusual(character_class: str, habits: Habits) -> str:
    """The class, without the characters that are usual in training."""
    characters = set(characters_of(character_class)) - set(habits.symbols)
    return letter_class(c for c in characters if patterns.script_of(c) not in habits.scripts)


def _unmarked(text: str) -> str:
    return re.sub(f"[{MARKS}]", "\ufffd", canonical(text))
