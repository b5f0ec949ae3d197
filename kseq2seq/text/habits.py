"""What is usual in a model's training sources. A text is brought to that form before it is read.

So the same rules leave a model its task. One that was trained on digits still reads digits, and one
that was trained on capitals still reads capitals.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kseq2seq.text import patterns, segmenting
from kseq2seq.text.alphabet import DOTLESS_LOWER, STOPS_AND_QUOTES, Marks, has_dotless_i
from kseq2seq.text.patterns import CASED_WORD, COMMON, KINDS, VARIANTS, script_of
from kseq2seq.text.pipeline import CLOSE, END, START, rewrite
from kseq2seq.text.twins import twin_key, without_twins
from kseq2seq.text.units import learn_units

_UNITS = ("word", "sentence", "line", "text")
_LONGEST_PHRASE = 8
FEW = 0.05
"""The share of the pairs that may be exceptions to a habit."""

RULES: dict[str, tuple[str, dict[str, Any]]] = {
    "wordless": ("passing a text without letters through", {"reads_wordless": True}),
    "segments": ("cutting a line into sentences or words", {"unit": "line"}),
    **{kind: (f"passing {kind} through", {}) for kind in KINDS},
    "names": ("passing names, codes and rare symbols through", {"hides_names": False}),
    "decoration": ("keeping quotes and symbols around a sentence", {"keeps_decoration": False}),
    "case": ("reading words in their usual case", {"words": (), "opening": "", "capitals": "any"}),
    "variants": ("reading each mark in its usual form", {"variants": ()}),
}
"""The rules that a model can do without: what each does, and the habits that switch it off."""


class Task(NamedTuple):
    """What a model is for. `pairs.kinds.task_of` decides it, once, and the model stores it."""

    kind: str = "sentences"
    """`"sentences"`; `"words"`, also with their sounds; or `"sequences"`, which are no language."""

    metric: str = "chrf"
    """The name of the metric that the model is judged by."""

    @property
    def has_words(self) -> bool:
        """Whether an output is right or wrong as a whole, as a word is, and a sequence too."""
        return self.kind != "sentences"

    @classmethod
    def guess(cls, unit: str, metric: str | None = None) -> "Task":
        """For a model that has stored none. chrF suits any sentences, as BLEU does not."""
        if unit == "word" or metric == "sequence_error_rate":
            return cls("words", metric or "sequence_error_rate")
        return cls("sentences", metric or "chrf")


@dataclass(frozen=True)
class Habits:
    """Statistics of the training pairs, which a model stores. They hold no rare word."""

    task: Task = Task()
    unit: str = "text"
    """What a text is cut into: each `"word"`, `"sentence"` or `"line"`, or the whole `"text"`."""

    scripts: tuple[str, ...] = ()
    symbols: str = ""
    """The usual characters besides letters. For a model of words, only those inside words."""

    marks: Marks = Marks()
    phrase_words: int = 1
    """For a model of words, the most words in a source, but for the longest 1% of them."""

    inner_stops: tuple[str, ...] = ()
    """The common words after which a full stop ends no sentence, and perhaps `ORDINAL`."""

    units: tuple[str, ...] = ()
    """The units that follow numbers, each with the word that their targets have for it."""

    reads_dotless_i: bool = False
    writes_dotless_i: bool = False

    variants: tuple[str, ...] = ()
    """For each mark with several forms, the usual form and then the forms that are read as it."""

    rewritten: tuple[str, ...] = ()
    """The `KINDS` that the targets change, as they do if the task is to reformat dates."""

    reads_wordless: bool = True
    """Whether sources without a letter are part of the task."""

    stop: str = ""
    """The full stop, if nearly every source ends in punctuation."""

    target_stop: str = "."

    opening: str = ""
    """`"upper"` or `"lower"`, if nearly every source begins in that case."""

    words: tuple[str, ...] = ()
    """The common words that have a usual case inside a sentence, in that case."""

    never_after_names: tuple[str, ...] = ()
    """Frequent words that never follow a name that opens a sentence, such as "the" or "some"."""

    capitals: str = "any"
    """For a model of words, which capitals it has learned: `"none"`, the `"first"`, or `"any"`."""

    writes_sounds: bool = False

    hides_names: bool = True
    """Whether the model's `Placeholders`, if it has any, stand in for what it has seldom seen."""

    keeps_decoration: bool = True
    """Whether what stands around a sentence, such as an emoji, goes around its output."""

    @classmethod
    def learn(
        cls,
        sources: list[str],
        targets: list[str],
        task: Task,
        reads_words: bool,
        writes_sounds: bool,
    ) -> "Habits":
        """The habits of training pairs without tags. With `reads_words`, each source is a word."""
        sources, targets = (
            [unicodedata.normalize("NFC", text).strip() for text in side]
            for side in (sources, targets)
        )
        pairs = [pair for pair in zip(sources, targets, strict=True) if all(pair)]
        distinct = [*dict.fromkeys(source for source, _ in pairs)]
        wordless = [(source, target) for source, target in pairs if not _has_letter(source)]
        are_changed = [source != target for source, target in set(wordless)]
        reads_wordless = _share(are_changed) > 0.5 and sum(are_changed) > 0.02 * len(distinct)
        is_word = reads_words and 2 * len(wordless) < len(pairs)
        inner_stops = () if is_word else _inner_stops(pairs)
        unit = "word" if is_word else _unit(distinct, inner_stops)
        # A list of running words also holds lone punctuation, which is no part of any word.
        texts = [text for text in distinct if not is_word or any(map(str.isalnum, text))]
        counts = Counter(character for text in texts for character in set(text))
        shares = {character: count / len(texts) for character, count in counts.items()}
        # A model of sentences learns nothing of a symbol that it meets once or twice.
        least = 0 if is_word or reads_wordless else min(COMMON / max(1, len(texts)), 0.005)
        rewritten = {kind for kind in KINDS if _are_rewritten(KINDS[kind], pairs)}
        if is_word and any(_is_spelled_with_digits(*pair) for pair in pairs):
            rewritten.add("numbers")
        habits = cls(
            task=task,
            unit=unit,
            **_characters(shares, least, unit),
            rewritten=tuple(kind for kind in KINDS if kind in rewritten),
            reads_wordless=reads_wordless,
            reads_dotless_i=has_dotless_i(sources),
            writes_dotless_i=has_dotless_i(targets),
            writes_sounds=writes_sounds and is_word,
        )
        if task.kind == "sequences":  # Placeholders are the user's own choice here.
            return habits.without(RULES.keys() - {"names"})
        if is_word:
            shouted = _share([len(text) > 1 and text.isupper() for text in texts])
            capitalised = _share([text[0].isupper() for text in texts])
            capitals = "any" if shouted > FEW else "first" if capitalised > 0.01 else "none"
            sizes = sorted(len(text.split()) for text in texts) or [1]
            phrase_words = min(sizes[int(0.99 * len(sizes))], _LONGEST_PHRASE)
            marks = Marks.learn([*dict.fromkeys(pairs)])
            return replace(habits, capitals=capitals, marks=marks, phrase_words=phrase_words)
        return replace(
            habits,
            inner_stops=inner_stops,
            units=learn_units(pairs),
            stop=_stop(distinct),
            target_stop=_stop([target for _, target in pairs]),
            **_case(without_twins(distinct), habits.reads_dotless_i),
        )

    @classmethod
    def guess(cls, tokens: Sequence[str], unit: str, passes_names: bool) -> "Habits":
        """The habits that a vocabulary suggests, for a model whose pairs were not counted.

        A vocabulary lists its tokens from common to rare, which stands in for their counts.
        """
        rank = {token: index for index, token in enumerate(tokens, 1)}
        letters = "".join(token for token in tokens if len(token) == 1) + "".join(tokens)
        alphabet = [*dict.fromkeys(unicodedata.normalize("NFC", letters.replace("▁", " ")))]
        shares = {character: 0.9**index for index, character in enumerate(alphabet)}
        reads_wordless = not passes_names and unit != "word"
        habits = cls(
            task=Task.guess(unit),
            unit=unit,
            **_characters(shares, 0.005 if passes_names else 0, unit),
            rewritten=() if passes_names else ("identifiers", "numbers"),
            reads_wordless=reads_wordless,
            capitals="first" if any(map(str.isupper, alphabet[:40])) else "none",
        )
        if not passes_names:
            return habits
        stop = " ." if "▁." in tokens[:100] else "." if "." in alphabet[:40] else ""
        words = [token for token in tokens if re.fullmatch(f"▁{CASED_WORD}", token)]
        if any(script_of(c) not in ("", "LATIN", "GREEK", "CYRILLIC") for c in alphabet[:40]):
            return replace(habits, stop=stop)  # The cased words may be the target's.
        # A name is much commoner with its capital than without. Other words open sentences too.
        names = [word for word in words if 4 * rank[word] < rank.get(word.lower(), 4 * len(rank))]
        usual = {word.lower(): word.lower() for word in words} | {n.lower(): n for n in names}
        opening = "upper" if _share([word[1].isupper() for word in words]) > FEW else ""
        words = [word.removeprefix("▁") for word in usual.values()]
        return replace(habits, stop=stop, opening=opening, words=tuple(words))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Habits":
        """The reverse of `dataclasses.asdict`, after JSON has made lists of the tuples."""
        tuples: Any = {name: tuple(x) for name, x in config.items() if isinstance(x, list)}
        named = {"marks": Marks(*config.get("marks", ())), "task": Task(*config["task"])}
        return cls(**config | tuples | named)

    def without(self, rules: Collection[str]) -> "Habits":
        """The habits with these `RULES` switched off."""
        changes = {name: value for rule in rules for name, value in RULES[rule][1].items()}
        changes["rewritten"] = tuple(kind for kind in KINDS if kind in (*self.rewritten, *rules))
        if self.unit == "text":  # Such a text is not even cut into lines.
            changes["unit"] = "text"
        return replace(self, **changes)

    def extended(self, new: "Habits") -> "Habits":
        """For fine-tuning: these habits, and whatever more the new pairs teach a model to read."""
        if new.task.kind != self.task.kind:
            return new
        words = {word.lower(): word for word in (*new.words, *self.words)}
        return replace(
            self,
            task=new.task,
            unit=max(self.unit, new.unit, key=_UNITS.index) if self.unit != "word" else "word",
            scripts=tuple(sorted({*self.scripts, *new.scripts})),
            symbols=_union(self.symbols, new.symbols if self.unit == new.unit else ""),
            marks=Marks(*map(_union, self.marks, new.marks)),
            phrase_words=max(self.phrase_words, new.phrase_words),
            inner_stops=tuple(sorted({*self.inner_stops, *new.inner_stops})),
            units=tuple(sorted({*self.units, *new.units})),
            reads_dotless_i=self.reads_dotless_i or new.reads_dotless_i,
            writes_dotless_i=self.writes_dotless_i or new.writes_dotless_i,
            rewritten=tuple(kind for kind in KINDS if kind in self.rewritten + new.rewritten),
            reads_wordless=self.reads_wordless or new.reads_wordless,
            words=tuple(sorted(words.values())),
        )


def _sentences(text: str, inner_stops: Sequence[str] = ()) -> list[str]:
    """The sentences of a text that have a letter, with the marks of the rules still in them."""
    rewrites = [*patterns.protecting("|".join(KINDS.values())), *segmenting.sentences(inner_stops)]
    return [*filter(_has_letter, rewrite(rewrites, START + text + END).split(END))]


def _inner_stops(pairs: list[tuple[str, str]]) -> tuple[str, ...]:
    """The words whose full stop seems to end a sentence, although the target has no more."""
    goes_on: dict[str, list[bool]] = defaultdict(list)
    different = {twin_key(source): (source, target) for source, target in pairs if ". " in source}
    for source, target in different.values():
        *sentences, _ = _sentences(source) or [""]
        for sentence in sentences:
            if last := re.search(rf"\b(?:([0-9]{{1,2}}){CLOSE}?|([^\W\d]+))\.$", sentence[-30:]):
                word = segmenting.ORDINAL if last[1] else last[2]
                goes_on[word].append(len(_sentences(target)) <= len(sentences))
    return tuple(
        word
        for word, found in sorted(goes_on.items())
        if _share(found) > 0.5 and sum(found) >= (2 if word == segmenting.ORDINAL else COMMON)
    )


def _unit(sources: list[str], inner_stops: Sequence[str]) -> str:
    sample = sources[:: 1 + len(sources) // 1000]
    if _share(["\n" in source for source in sample]) >= FEW:
        return "text"
    are_several = [len(_sentences(source, inner_stops)) > 1 for source in sample]
    is_prose = _share([*map(_has_letter, sample)]) > 0.5
    return "sentence" if is_prose and _share(are_several) < FEW else "line"


def _characters(shares: Mapping[str, float], least: float, unit: str) -> dict[str, Any]:
    """The scripts, symbols and variants, from the share of the sources that hold each character."""
    scripts: dict[str, float] = defaultdict(float)
    for character, share in shares.items():
        scripts[script_of(character)] += share

    def least_share(symbol: str) -> float:
        if unit == "word" and symbol in STOPS_AND_QUOTES:  # `Marks` decides about these.
            return math.inf
        is_invisible = re.fullmatch(f"[{patterns.INVISIBLE}{patterns.JOINERS}]", symbol)
        return 0.005 if is_invisible else least  # Any large corpus has a few by accident.

    variants = []
    for forms in VARIANTS:
        usual = max(forms, key=lambda form: shares.get(form, 0))
        most = shares.get(usual, 0)
        others = [form for form in forms if form != usual and 10 * shares.get(form, 0) <= most]
        variants.append(usual + "".join(others))
    symbols = (c for c, share in shares.items() if not script_of(c) and share >= least_share(c))
    return {
        "scripts": tuple(sorted(name for name in scripts if name and scripts[name] >= least)),
        "symbols": "".join(sorted(symbol for symbol in symbols if not symbol.isspace())),
        "variants": tuple(variants),
    }


def _are_rewritten(pattern: str, pairs: list[tuple[str, str]]) -> bool:
    """Whether the targets change nearly all matches. Translators spell out some numbers too."""
    find = re.compile(pattern, re.ASCII).findall
    are_changed = [span not in target for source, target in pairs for span in find(source)]
    return len(are_changed) >= min(COMMON, len(pairs) / 2) and _share(are_changed) > 0.8


def _is_spelled_with_digits(source: str, target: str) -> bool:
    """Whether a word such as "b4" or "2000-ben" is the model's to read."""
    return source != target and _has_letter(source) and bool(re.search("[0-9]", source))


def _stop(texts: list[str]) -> str:
    """The commonest full stop, if nearly every text ends in punctuation."""
    endings = Counter(found[0] for text in texts if (found := re.search(" ?[.。।]$", text[-2:])))
    are_finished = [unicodedata.category(text[-1])[0] == "P" for text in texts]
    return endings.most_common(1)[0][0] if endings and _share(are_finished) >= 0.9 else ""


def _case(sources: list[str], has_dotless: bool) -> dict[str, Any]:
    """What is usual in the case of words, if the sources' script has capitals."""
    upper, lower = (
        _share([is_in(text[0]) for text in sources]) for is_in in (str.isupper, str.islower)
    )
    if upper + lower < 0.5:
        return {}
    texts_with: Counter[str] = Counter()
    inside: dict[str, Counter[str]] = defaultdict(Counter)
    at_start = {}
    sentences = [*filter(None, map(re.compile(CASED_WORD).findall, sources))]
    for words in sentences:
        small = [rewrite(DOTLESS_LOWER if has_dotless else [], word).lower() for word in words]
        texts_with.update(set(small))
        at_start[small[0]] = words[0] if words[0][1:].isupper() else small[0]
        for word, written in zip(small[1:], words[1:], strict=True):
            inside[word][written] += 1
    usual = []
    for word in (word for word, count in texts_with.items() if count >= COMMON):
        forms = inside.get(word) or Counter([at_start[word]])
        form, count = forms.most_common(1)[0]
        if count >= 0.8 * forms.total():
            usual.append(form)
    opening = "upper" if lower < 0.05 * upper else "lower" if upper < 0.05 * lower else ""
    names = {word for word in usual if word.istitle() and len(word) > 1}
    after_names = [words[1] for words in sentences if words[1:] and words[0] in names]
    # If a word could follow a name as well as any other, it would have done so twice by now.
    least = max(COMMON, 2 * len(sentences) / len(after_names)) if after_names else math.inf
    frequent = [word for word, count in texts_with.most_common(200) if count >= least]
    return {
        "opening": opening,
        "words": tuple(sorted(usual)),
        "never_after_names": tuple(sorted(set(frequent) - set(after_names))),
    }


def _union(first: str, second: str) -> str:
    return "".join(sorted({*first, *second}))


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))


def _share(conditions: Sequence[bool]) -> float:
    return sum(conditions) / max(1, len(conditions))
