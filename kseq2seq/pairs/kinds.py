"""The kind of a corpus's pairs, as far as counting can tell. `task_of` decides a model's."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from kseq2seq import metrics
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.alphabet import IPA
from kseq2seq.text.habits import Habits, Task
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import text_of

_UNSPACED_SCRIPTS = (
    *("HANGUL", "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "NEW TAI", "JAVANESE", "BALINESE"),
)
"""How the Unicode names of their characters begin."""


_FORMULA = re.compile(r"[!-~]|(?=.*[0-9()\[\]=+*^\\])[!-~]+")
"""A part of a formula: one sign, or a run of ASCII with a digit, a bracket or an operator."""

_KIND_OF_PRESET = {"words": "words", "g2p": "words", "sequence": "sequences"}


def task_of(corpus: Corpus, preset: str = "auto", metric: str | None = None) -> Task:
    """The one place that decides a model's kind and its metric.

    The kind is that of the preset, which by default follows from the pairs. `train` asks this for
    its plan, and `fit` for a model that has no task yet. The model then stores the answer.

    >>> task_of(Corpus(["May 4, 2002", "19 Aug 1953"], ["2002-05-04", "1953-08-19"]))
    Task(kind='sequences', metric='sequence_error_rate')
    """
    kind = _KIND_OF_PRESET.get(classify(corpus)[0] if preset == "auto" else preset, "sentences")
    if metric:
        return Task(kind, metric)
    if kind != "sentences":
        return Task(kind, "sequence_error_rate")
    is_blind = is_unspaced(corpus.targets) or metrics.is_bleu_blind(corpus.sample(2000).targets)
    return Task(kind, "chrf" if is_blind else "bleu")


def habits_of(corpus: Corpus, task: Task, has_tags: bool) -> Habits:
    """The pairs' habits. A model of words reads word by word, if each source is one word."""
    sources = [text_of(source, has_tags) for source in corpus.sources]
    are_sounds = are_words_and_sounds(corpus)
    are_entries = are_sounds or are_single_words(sources[:: 1 + len(sources) // 500])
    reads_words = task.kind == "words" and are_entries
    return Habits.learn(sources, corpus.targets, task, reads_words, are_sounds)


def classify(corpus: Corpus) -> tuple[str, str]:
    """The preset that suits the pairs, and what they are, as the reason for it."""
    sample = corpus.filled().sample(500)
    sources, targets = [text_of(source) for source in sample.sources], sample.targets
    if _are_no_language(sources, targets):
        return "sequence", "numbers, codes or formulas, to which no rule for text applies"
    if are_words_and_sounds(corpus):
        return "g2p", "words and their sounds"
    if are_single_words(targets) and _are_sounds(sources, targets):
        return "g2p", "sounds and their spellings"
    # A word's form may be several words, such as the German "quatschtet fest".
    for words, forms in ((sources, targets), (targets, sources)):
        if are_single_words(words) and len(" ".join(forms).split()) <= 3 * len(forms):
            return "words", "single words"
    return "translation", "sentences or phrases"


def _are_no_language(sources: list[str], targets: list[str]) -> bool:
    """Whether most pairs have a side without letters, a formula on each, or a number to rewrite.

    The rules for language pass all of those through, which would put the targets out of reach.
    """

    def is_formula(text: str) -> bool:
        parts = text.split()
        in_formulas = sum(len(part) for part in parts if _FORMULA.fullmatch(part))
        return len(text) > 1 and 2 * in_formulas > sum(map(len, parts))

    def is_no_language(source: str, target: str) -> bool:
        have_letters = all(any(map(str.isalpha, text)) for text in (source, target))
        lost = set(re.findall(r"\b[0-9]+", source)) - set(re.findall("[0-9]+", target))
        return not have_letters or bool(lost) or (is_formula(source) and is_formula(target))

    return 2 * sum(map(is_no_language, sources, targets)) > len(sources)


def are_tokenised(texts: list[str]) -> bool:
    """Whether spaces part the texts into tokens of a small set, as in "C C ( = O ) O".

    Numbers of several digits are no such set: a model must see their digits to read a new one.
    """
    rows = [text.split() for text in texts]
    counts = Counter(token for row in rows for token in row)
    odd = {token for token, count in counts.items() if count == 1 or re.search("[0-9]{2}", token)}
    with_odd_token = sum(not odd.isdisjoint(row) for row in rows)
    return counts.total() >= 2 * len(rows) and with_odd_token <= 0.01 * len(rows)


def are_words_and_sounds(corpus: Corpus) -> bool:
    """Whether this is a pronouncing dictionary. Its entries may be phrases, as in Vietnamese."""
    sample = corpus.filled().sample(500)
    sources, targets = [text_of(source) for source in sample.sources], sample.targets
    if are_single_words(sources):
        return _are_sounds(targets, sources)
    words, parts = (" ".join(side).split() for side in (sources, targets))
    are_entries = len(words) <= 4 * len(sources) and are_single_words(
        [source.replace(" ", "") for source in sources]
    )
    is_spelled_out = 2 * len(words) <= len(parts) or not IPA.isdisjoint("".join(targets))
    return are_entries and is_spelled_out and _are_sounds(targets, sources)


def is_running_text(corpus: Corpus) -> bool:
    """Whether the pairs are the words of a text, where a word counts each time that it occurs."""
    is_text = corpus.reading.get("format") in ("conllu", "interlinear")
    return (is_text or len(set(corpus)) < 0.9 * len(corpus)) and task_of(corpus).kind == "words"


def are_single_words(texts: list[str]) -> bool:
    """Whether three quarters of the texts are single words. Word lists hold some phrases too."""
    longest = 12 if is_unspaced(texts) else 40

    def is_word(text: str) -> bool:
        ends_a_sentence = len(text) > 1 and text.endswith(tuple(".!?。！？"))
        # A Chinese character counts twice.
        length = len(text) + sum("一" <= character <= "鿿" for character in text)
        return " " not in text and length <= longest and not ends_a_sentence

    return 4 * sum(is_word(canonical(text)) for text in texts) >= 3 * len(texts) > 0


def _are_sounds(texts: list[str], words: list[str]) -> bool:
    """Whether the texts are short symbols between spaces, or have IPA's letters that words lack."""
    symbols = [
        [c for c in part if not unicodedata.combining(c)] for part in " ".join(texts).split()
    ]
    if len(symbols) >= 2.5 * len(texts) and sum(map(len, symbols)) <= 3 * len(symbols):
        # Korean or Chinese words are short too, but sounds in those scripts are one sign each.
        return not is_unspaced(texts) or all(len(symbol) == 1 for symbol in symbols)
    letters = set("".join(words))
    return 2 * sum(bool(IPA.intersection(text) - letters) for text in texts) > len(texts)


def is_unspaced(texts: list[str]) -> bool:
    """Whether much of the text is in a script whose spaces, if it has any, do not mark words."""
    sample = unicodedata.normalize("NFC", "".join(texts[:: 1 + len(texts) // 2000]))
    names = (unicodedata.name(character, "") for character in sample)
    return 3 * sum(name.startswith(_UNSPACED_SCRIPTS) for name in names) > len(sample)


def shares_stems(corpus: Corpus) -> bool:
    """Whether most targets hold a stretch of their source, as a word's forms hold its stem."""
    sample = corpus.filled().sample(500)
    pairs = (
        [unicodedata.normalize("NFD", text_of(text))[:200] for text in pair] for pair in sample
    )
    return 4 * sum(shared_stretch(*pair)[2] >= 3 for pair in pairs) > len(sample)


def are_glosses(corpus: Corpus) -> bool:
    """Whether the targets join translated stems to labels in capitals, as `say-PST` does."""
    parts = [re.split(r"[-.=]", target) for target in corpus.filled().sample(500).targets]
    are_mixed = [any(map(str.islower, row)) and any(map(str.isupper, row)) for row in parts]
    return 5 * sum(are_mixed) > len(parts) and not shares_stems(corpus)


def shared_stretch(source: Sequence[object], target: Sequence[object]) -> tuple[int, int, int]:
    """Where the longest stretch that both hold begins in each, and how long it is.

    >>> tuple(shared_stretch("sagen", "gesagt"))
    (0, 2, 3)
    """
    return SequenceMatcher(None, source, target, autojunk=False).find_longest_match()


def are_spaced_phonemes(corpus: Corpus) -> bool:
    """Whether the targets are sounds with spaces between them, not spellings of several words."""
    corpus = corpus.filled()
    if 2 * sum(" " in target for target in corpus.targets) <= len(corpus):
        return False
    parts = unicodedata.normalize("NFD", " ".join(corpus.targets)).split()
    outnumber_words = len(parts) > 1.5 * sum(len(source.split()) for source in corpus.sources)
    return outnumber_words or sum(map(len, parts)) <= 3 * len(parts)
