"""The words of a text that a document lacks, and their entries in a pronouncing dictionary."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from statistics import mode

from kseq2seq.text.patterns import canonical, silent_marks
from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.lexicon import VARIANT_MARK, are_pronunciations, are_transcriptions
from kseq2seq.tool.documents.reader import Answer, Row, Table, column

_JOINERS = "-'’"
_USUAL = 0.99
"""What this share of a document's words do is its rule."""

_NUMBER = re.compile(r"(?<!\S)[\d.][\d.eE-]*(?!\S)")


def missing_words(texts: Iterable[str], known: list[str]) -> list[str]:
    """The different words of the texts that are not known in any case, spelled as the known are.

    >>> missing_words(["The cat’s well-fed, the cat."], ["THE", "IT'S"])
    ['CAT', "CAT'S", 'WELL-FED']
    """
    text = canonical(" ".join(texts))
    if "’" not in "".join(known):
        text = text.replace("’", "'")
    # Punctuation with which many words begin or end is a letter, as ! is for a click.
    ends = Counter(end for word in known for end in {word[0], word[-1]})
    letters = {end for end, count in ends.items() if count > (1 - _USUAL) * len(known)}
    breaks = {*re.findall(f"[{silent_marks()}]", text)} - letters - {*_JOINERS}
    tokens = text.translate(dict.fromkeys(map(ord, breaks), " ")).split()
    for in_case in (str.lower, str.upper):
        if sum(word == in_case(word) for word in known) >= _USUAL * len(known):
            tokens = [*map(in_case, tokens)]
            break
    taken, outer = {canonical(word).lower() for word in known}, "".join({*_JOINERS} - letters)
    words = sorted({token.strip(outer) for token in tokens if token.lower() not in taken})
    # Of `The` and `the`, the one in small letters sorts later, and so is the one that stays.
    spellings = {word.lower(): word for word in words if word and word.lower() not in taken}
    return sorted(spellings.values())


def is_dictionary(table: Table, rows: list[Row]) -> bool:
    """Whether the table is a pronouncing dictionary, and one that an aligner may have to read."""
    words, sounds = (column([row for row in rows if row.may_be_pair], index) for index in (0, 1))
    is_bare = table.delimiter == "\t" and not table.names and max(len(r.cells) for r in rows) == 2
    are_sounds = are_pronunciations(words, sounds) or are_transcriptions(sounds)
    return table.format == "lexicon" or (is_bare and are_sounds)


class Dictionary:
    """Writes entries in the layout that a dictionary's own entries have.

    Args:
        file: The dictionary.
        rows: Its rows, each a word and its phones.
    """

    def __init__(self, file: TextFile, rows: list[Row]) -> None:
        self._text, self._rows = EditedText(file), rows
        self._entries = [row for row in rows if row.may_be_pair]
        sounds = column(self._entries, 1)
        self._has_slashes = are_transcriptions(sounds)
        self._phones = self._phones_of(" ".join(sounds))

    def fits(self, row: Row, column: int, text: str) -> bool:
        """Whether the text has only the dictionary's phones. An aligner knows no others."""
        return self._phones_of(text) <= self._phones

    def write(self, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
        """New words go to their places if the dictionary is sorted, and otherwise to its end."""
        text, (gap, numbers) = self._text, self._usual_gap()
        # CMUdict calls a word's second entry `read(1)`, and in later editions `read(2)`.
        marks = (VARIANT_MARK.search(row.cells[0]) for row in self._rows)
        second = min((int(mark[0][1:-1]) for mark in marks if mark), default=None)
        words = [VARIANT_MARK.sub("", row.cells[0]) for row in self._rows]
        is_sorted, above = words == sorted(words), defaultdict[int, list[str]](list)
        for (line, word), group in groupby(answers, key=lambda a: (a.row.line, a.source)):
            variants = [(answer.text, answer.confidence) for answer in group]
            best = max(confidence for _, confidence in variants) or 1
            if self._has_slashes:
                variants = [(", ".join(phones for phones, _ in variants), best)]
            lines = []
            for rank, (phones, confidence) in enumerate(variants):
                name = f"{word}({second + rank - 1})" if rank and second else word
                # Kaldi and the Montreal Forced Aligner give a word's likeliest entry 1.0.
                probability = max(0.01, round(confidence / best, 2))
                lines.append(name + gap.format(probability, *numbers[1:], word=word) + phones)
            index = bisect(words, word) if is_sorted else len(words)
            if line:  # The dictionary lists the word without phones.
                comment = "".join(text.get(line).partition(" #")[1:])
                text.put(line, None, lines[0] + comment, *lines[1:])
            elif index < len(words):
                above[self._rows[index].line] += lines
            else:
                text.append(text.newline.join(lines))
        for line, lines in above.items():
            text.put(line, None, *lines, text.get(line))
        return text.encoded()

    def _usual_gap(self) -> tuple[str, list[str]]:
        """A template for what most entries have before their phones, and the median of its numbers.

        The numbers after the first are the aligner's estimates of silence around the word.
        """
        gaps = []
        for line, (word, phones, *_), *_ in self._entries[:: 1 + len(self._entries) // 1000]:
            gaps.append(self._text.get(line).lstrip().removeprefix(word).partition(phones)[0])
        templates = [_NUMBER.sub("{}", re.sub(r"\[\S+\]", "[{word}]", gap)) for gap in gaps]
        usual = mode(templates)
        alike = (
            _NUMBER.findall(gap) for gap, own in zip(gaps, templates, strict=True) if own == usual
        )
        return usual, [sorted(own, key=float)[len(own) // 2] for own in zip(*alike, strict=True)]

    def _phones_of(self, text: str) -> set[str]:
        return set(canonical(text)) - {" "} if self._has_slashes else set(canonical(text).split())
