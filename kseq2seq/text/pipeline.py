"""The one way from a user's text to what a model reads, and from its outputs back to text.

    clean      "JO PAID $35 🎉 Thanks!"      Invisible marks go, and quotes become training's.
    segment    "JO PAID $35", "Thanks!"     What lies between the segments is kept as a gap.
    look up    "Thanks!" is "Merci !"       What the user has written down needs no search.
    recase     "Jo paid $35"                Words get the case that training gave them.
    protect    "Jo paid ①."                 A placeholder stands in for what must not change.
    (search)   "Jo a payé ①."
    restore    "JO A PAYÉ $35 🎉 Merci !"

What each stage does is data, in `Rules`. A SavedModel applies the same rules with
`export/graph_text.py`.
"""

import copy
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kseq2seq.text.tags import split_tags, tags_of

PLACEHOLDERS = "\ufdd0\ufdd1\ufdd2\ufdd3"
"""The tokens that stand in for protected text. Unicode keeps these codes out of all text."""

# The rules put these marks into a text for a moment. Like the placeholders, no text holds them.
OPEN, CLOSE = "\ufde1", "\ufde2"  # Around a protected span.
START, END = "\ufde3", "\ufde4"  # Around a segment.
MARKS = "\ufdd0-\ufdef"
PROTECTED = f"{OPEN}[^{CLOSE}]*{CLOSE}"

Rewrites = Sequence[Sequence[str]]
"""Patterns with their replacements, applied in order. `\\1` is a group, and `\\0` the match."""

Answers = Sequence[tuple[str, float]]
"""The targets that the user has written down for a source, best first, each with its share."""

_TAGGED_SOURCE = "[^\t]*\t[^\n]*|[^\t]+"


class Rules(NamedTuple):
    """Patterns and tables, as JSON can hold them. `text/rules.py` makes them for a model."""

    has_tags: bool
    """Whether what follows a tab, up to the line's end, is tags for the segments before it."""

    separate_tags: Rewrites
    """The rewrites that put a `;` between tags that have another separator, or none."""

    clean: Rewrites
    segment: Rewrites
    """The rewrites that mark protected spans and segments in a text between `START` and `END`."""

    plain: str
    """Neither `segment` nor `protect` changes a text that matches this, so Python skips both."""

    memory: Sequence[Mapping[str, Answers]]
    """Tables of what the user has written down, by `key`. An earlier table outranks a later one."""

    glossary: dict[str, str]
    before_lower: Rewrites
    before_upper: Rewrites
    """The rewrites for letters whose capitals depend on the language, such as Turkish i."""

    cased_word: str
    usual_case: dict[str, str]
    """For a word in lower case, how training wrote it inside a sentence."""

    unusual_case: str
    """A word that matches this has an unusual case, whether or not `usual_case` lists them."""

    normalization: str
    spans: str
    signs: str
    known: list[str]
    """A span with a sign, such as a word with a capital, is a name unless it is known."""

    protect: Rewrites
    has_placeholders: bool
    readable: str
    """A segment without a match, outside its protected spans, has nothing to translate."""

    keeps_unreadable: bool
    """Whether an unreadable segment is copied to the output. A model of sounds leaves it out."""

    opening: str
    """`"upper"` or `"lower"`, if training's sentences begin in that case."""

    unfinished: str
    stop: str
    """What is added to a segment that matches `unfinished`."""

    remove_stop: Rewrites
    ordered: str
    """If a protected span matches, such as a closing tag, the spans keep their order."""

    initials: str
    """What Title Case capitalises in an output. If this is blank, no case is put back."""

    recases_originals: bool
    """Whether the placeholders stand for letters of a word, which take its case."""

    tidy: Rewrites


class Segment(NamedTuple):
    """A sentence or a word, which the model translates alone."""

    source: str
    """The segment as the user wrote it."""

    text: str
    """The segment as the model reads it. It is blank if there is nothing to translate."""

    originals: Sequence[str] = ()
    """The spans that the placeholders stand for. The nth placeholder is number n mod 4."""

    is_ordered: bool = False
    """Whether the originals go back in their order, whichever placeholder comes first."""

    case: str = ""
    """`"upper"` or `"title"`, if the output is to be given that case."""

    has_added_stop: bool = False
    before: str = ""
    after: str = ""
    """The gaps around the segment, which come through untouched."""

    answers: Answers = ()
    """The memory's targets for the segment, which need no restoring."""

    is_lost: bool = False
    """Whether the segment can be neither read nor passed through."""

    @property
    def answer(self) -> str:
        """The memory's best target, or a blank."""
        return self.answers[0][0] if self.answers else ""


class Pipeline:
    """Applies one model's rules."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._known = rules, frozenset(rules.known)
        self._usual_words = frozenset(rules.usual_case.values())
        self._cased_word = f"{PROTECTED}|{rules.cased_word}"
        self._spans = f"{PROTECTED}|{rules.spans}"

    def with_memory(self, *tables: Mapping[str, Answers]) -> "Pipeline":
        """The same pipeline, with this memory in its rules."""
        other = copy.copy(self)
        other.rules = self.rules._replace(memory=[table for table in tables if table])
        return other

    def whole(self, source: str) -> Segment:
        """The source as one segment, which is cleaned and no more."""
        text, tags = self.cut_off_tags(source)
        return Segment(source, self.cleaned(text) + tags)

    def segments(self, source: str) -> list[Segment]:
        """The segments of a source. There is at least one."""
        source = source if source.strip() else ""
        sources = re.findall(_TAGGED_SOURCE, source) if self.rules.has_tags and source else [source]
        return [segment for each in sources for segment in self._segments(*self.cut_off_tags(each))]

    def cut_off_tags(self, source: str) -> tuple[str, str]:
        """A source's text, and the rest, which begins with a tab or is blank."""
        source = source.encode(errors="replace").decode()  # Half of a character becomes "?".
        text, tags = split_tags(source, self.rules.has_tags)
        return text, "" if text == source else "\t" + rewrite(self.rules.separate_tags, tags)

    def cleaned(self, text: str) -> str:
        """The text without what cannot be seen, and with training's form of each mark."""
        return rewrite(self.rules.clean, unicodedata.normalize("NFC", text.strip()))

    def usual_form(self, text: str) -> Segment:
        """A cleaned text in the case, and with the final stop, that training would have it."""
        recased, case = self._recased(text)
        sentence, has_added_stop = self._as_sentence(recased)
        return Segment(text, sentence, case=case, has_added_stop=has_added_stop)

    def lower(self, text: str) -> str:
        """The text in small letters."""
        return rewrite(self.rules.before_lower, text).lower()

    def upper(self, text: str) -> str:
        """The text in capitals."""
        return rewrite(self.rules.before_upper, text).upper()

    def restore(self, segment: Segment, output: str) -> str:
        """A segment's output with the source's case, its protected spans, and no added stop."""
        rules = self.rules
        if segment.answer:
            return segment.answer
        if segment.has_added_stop:
            output = rewrite(rules.remove_stop, output)
        if not rules.recases_originals:
            output = self._in_case(output, segment.case)
        if segment.originals:
            restored = "".join(with_originals(output, segment.originals, segment.is_ordered))
            output = unicodedata.normalize("NFC", rewrite(rules.tidy, restored))
        return self._in_case(output, segment.case) if rules.recases_originals else output

    def _in_case(self, output: str, case: str) -> str:
        if case == "title":
            return _map_matches(self.rules.initials, self.upper, output)
        return self.upper(output) if case == "upper" else output

    def _segments(self, typed: str, tags: str) -> list[Segment]:
        """The segments of one text with its tags. White space at the text's ends joins the gaps."""
        before = typed.removesuffix(typed.lstrip())
        after = typed.lstrip().removeprefix(typed.strip())
        text = self.cleaned(typed)
        if _compiled(self.rules.plain).fullmatch(text):  # Most texts are just one segment.
            only = self._segment(text, "", tags, is_plain=True)
            has_gaps = before or after
            return [only._replace(before=before, after=only.after + after) if has_gaps else only]
        marked = rewrite(self.rules.segment, START + text + END)
        if START not in marked:
            marked += START + END
        first_gap, *pieces = re.split(f"[{START}{END}]", marked)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        found = [self._segment(piece, gap, tags) for piece, gap in pairs]
        if found[0].source != text and (answers := self._answers(text, tags)):
            found = [Segment(text, text + tags, answers=answers)]  # The memory has it as a whole.
        else:
            before += _unmarked(self._with_terms(first_gap))
        found[0] = found[0]._replace(before=before)
        found[-1] = found[-1]._replace(after=found[-1].after + after)
        return found

    def _segment(self, marked: str, gap: str, tags: str, is_plain: bool = False) -> Segment:
        rules, source = self.rules, _unmarked(marked)
        marked, gap = self._with_terms(marked), _unmarked(self._with_terms(gap))
        recased, case = self._recased(marked)
        text, originals = self._hidden(recased, is_plain)
        answers = self._answers(source, tags)
        if not _compiled(rules.readable).search(text):
            if answers or not source:
                return Segment(source, "", after=gap, answers=answers)
            if rules.keeps_unreadable or OPEN in marked:
                return Segment(source, "", after=_unmarked(marked) + gap)
            return Segment(source, "", after=gap, is_lost=True)
        if not rules.has_placeholders:
            text, originals = _unmarked(recased), []
        text, has_added_stop = self._as_sentence(text)
        # Training seldom shows four placeholders at once, so a model loses track of so many.
        is_ordered = len(originals) >= len(PLACEHOLDERS) or any(
            map(_compiled(rules.ordered).search, originals)
        )
        return Segment(
            source, text + tags, originals, is_ordered, case, has_added_stop, "", gap, answers
        )

    def _answers(self, text: str, tags: str) -> Answers:
        """The memory's targets for a text as it was typed, or else for its usual form."""
        if not self.rules.memory:
            return ()
        usual = self.usual_form(text)
        for table in self.rules.memory:
            if found := table.get(key(text, tags)):
                return found
            if found := table.get(key(usual.text, tags)):
                return [(self.restore(usual, target), share) for target, share in found]
        return ()

    def _as_sentence(self, text: str) -> tuple[str, bool]:
        """The text, begun and ended as training's sentences are, and whether that added a stop."""
        rules = self.rules
        if rules.opening:
            text = (self.upper if rules.opening == "upper" else self.lower)(text[:1]) + text[1:]
        needs_stop = bool(rules.stop and _compiled(rules.unfinished).search(text))
        return text + rules.stop if needs_stop else text, needs_stop

    def _with_terms(self, marked: str) -> str:
        """The text with the glossary's translation in each protected span that is a term."""
        glossary = self.rules.glossary

        def translated(span: str) -> str:
            term = span[1:-1]
            return OPEN + glossary.get(term, glossary.get(self.lower(term), term)) + CLOSE

        return _map_matches(PROTECTED, translated, marked) if glossary else marked

    def _recased(self, marked: str) -> tuple[str, str]:
        """The segment in the case that training had, and the case to give back to its output."""
        rules, usual = self.rules, self.rules.usual_case
        if not rules.cased_word:
            return marked, ""
        words = [word for word in _compiled(self._cased_word).findall(marked) if word[0] != OPEN]
        # Most words are in their usual case, or are rare and in lower case. They stay as they are.
        others = [
            (index, word)
            for index, word in enumerate(words)
            if word not in self._usual_words and (word in usual or not word.islower())
        ]

        def has_unusual_capitals(index: int, word: str) -> bool:
            if _compiled(rules.unusual_case).fullmatch(word):
                return True
            is_sentence_case = index == 0 and not _is_shouted(word)
            lower = self.lower(word)
            return not is_sentence_case and word not in (lower, usual.get(lower, word))

        # Where such words outnumber those in lower case, a capital is a style, and marks no name.
        unusual = sum(has_unusual_capitals(*each) for each in others)
        is_styled = unusual > 0 and unusual > sum(word == word.lower() for word in words)

        def recased(word: str) -> str:
            lower = self.lower(word)
            if is_styled and word[0] != OPEN:
                return usual.get(lower, lower)
            # Two capitals in an ordinary sentence are likelier "US" than a stressed "us".
            is_stressed = _is_shouted(word) and len(word) > 2
            return usual.get(lower, word) if word == lower or is_stressed else word

        if any(recased(word) != word for _, word in others):
            marked = _map_matches(self._cased_word, recased, marked)
        if not (is_styled and rules.initials):
            return marked, ""
        return marked, "upper" if _is_shouted("".join(words)) else "title"

    def _hidden(self, marked: str, is_plain: bool) -> tuple[str, list[str]]:
        """The segment with a placeholder for each protected span or name, and those spans."""
        rules, originals = self.rules, list[str]()

        def protect_if_name(match: re.Match[str]) -> str:
            span = match[0]
            is_new = span[0] != OPEN and span.lower() not in self._known
            return OPEN + span + CLOSE if is_new and _compiled(rules.signs).search(span) else span

        def hide(span: str) -> str:
            originals.append(_unmarked(span))
            return PLACEHOLDERS[(len(originals) - 1) % len(PLACEHOLDERS)]

        marked = unicodedata.normalize(rules.normalization, marked)  # type: ignore[arg-type]
        if rules.spans:
            marked = _compiled(self._spans).sub(protect_if_name, marked)
        if is_plain and OPEN not in marked:
            return marked, originals
        return _unmarked(_map_matches(PROTECTED, hide, rewrite(rules.protect, marked))), originals


def key(text: str, tags: str) -> str:
    """The memory's key for a cleaned text. The order and the spacing of tags do not matter.

    >>> key("go", "\\tV; PST ")
    'go\\tPST\\tV'
    """
    return "\t".join([text, *tags_of("\t" + tags)]) if tags else text


def joined(segments: Iterable[Segment], outputs: Iterable[str]) -> str:
    """The restored outputs of a text's segments, with the gaps between them."""
    pairs = zip(segments, outputs, strict=True)
    return "".join(segment.before + output + segment.after for segment, output in pairs)


def with_originals(tokens: Iterable[str], originals: Sequence[str], in_order: bool) -> list[str]:
    """Tokens or characters, with each placeholder replaced by what it stands for.

    >>> with_originals(["\\ufdd1", "and", "\\ufdd0"], ["Kate", "Jo"], in_order=False)
    ['Jo', 'and', 'Kate']
    """
    if in_order:
        waiting, marks = iter(originals), set(PLACEHOLDERS)
        return [next(waiting, "") if token in marks else token for token in tokens]
    original_of = dict(zip(PLACEHOLDERS, originals, strict=False))
    return [original_of.get(token, token) for token in tokens]


def rewrite(rewrites: Rewrites, text: str) -> str:
    """The text after each of the rewrites in turn."""
    for pattern, replacement in rewrites:
        if (compiled := _compiled(pattern)).search(text):  # Most do not, and this is quicker.
            text = compiled.sub(_template(replacement), text)
    return text


def _map_matches(pattern: str, function: Callable[[str], str], text: str) -> str:
    return _compiled(pattern).sub(lambda match: function(match[0]), text)


def _is_shouted(word: str) -> bool:
    return len(word) > 1 and word == word.upper() != word.lower()


def _unmarked(text: str) -> str:
    return text.replace(OPEN, "").replace(CLOSE, "")


@lru_cache(maxsize=1000)
def _compiled(pattern: str) -> re.Pattern[str]:
    r"""`\b`, `\d` and `\w` know only ASCII, as in TensorFlow."""
    return re.compile(pattern, re.ASCII)


@lru_cache(maxsize=1000)
def _template(replacement: str) -> str:
    """A group's number has one digit, so that a zero may follow it."""
    return re.sub(r"\\([0-9])", r"\\g<\1>", replacement)
