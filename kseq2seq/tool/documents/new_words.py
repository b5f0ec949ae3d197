"""Writes new entries into a pronouncing dictionary."""

import re
from bisect import bisect
from collections import defaultdict
from itertools import groupby, pairwise
from statistics import mode

from kseq2seq.text.patterns import canonical
from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.lexicon import VARIANT_MARK, are_pronunciations, are_transcriptions
from kseq2seq.tool.documents.reader import Answer, Row, Table, column

_OUT_OF_ORDER = 0.05
"""A dictionary counts as sorted if only one word, or this share, sorts before the one above it."""

_NUMBER = re.compile(r"(?<!\S)[\d.][\d.eE-]*(?!\S)")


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

    Attributes:
        entries: The rows of each word that has phones.
    """

    def __init__(self, file: TextFile, rows: list[Row]) -> None:
        self._text, self._rows = EditedText(file), rows
        self._entries = [row for row in rows if row.may_be_pair]
        self.entries: dict[str, list[Row]] = {}
        for row in self._entries:
            self.entries.setdefault(VARIANT_MARK.sub("", row.cells[0]), []).append(row)
        self._added: list[str] = []
        sounds = column(self._entries, 1)
        self._has_slashes = are_transcriptions(sounds)
        self._phones = self._phones_of(" ".join(sounds))

    def fits(self, row: Row, column: int, text: str) -> bool:
        """Whether the text has only the dictionary's phones. An aligner knows no others."""
        return self._phones_of(text) <= self._phones

    def write(self, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
        """New words go to their places if the dictionary is sorted, and otherwise to its end.

        The answers for a word that it has replace that word's entries.
        """
        text, (gap, numbers) = self._text, self._usual_gap()
        # CMUdict calls a word's second entry `read(1)`, and in later editions `read(2)`.
        marks = (VARIANT_MARK.search(row.cells[0]) for row in self._rows)
        second = min((int(mark[0][1:-1]) for mark in marks if mark), default=None)
        words = [VARIANT_MARK.sub("", row.cells[0]) for row in self._rows]
        descents = {
            key: sum(a > b for a, b in pairwise(map(key, words))) for key in (str, str.lower)
        }
        order = min(descents, key=descents.__getitem__)
        is_sorted = descents[order] <= max(1, _OUT_OF_ORDER * len(words))
        above, removed = defaultdict[int, list[str]](list), set[int]()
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
            self._added += lines
            index = bisect(words, order(word), key=order) if is_sorted else len(words)
            if line:  # The dictionary lists the word without phones, or with ones to replace.
                if (old := self.entries.get(word, [])) and old[0].line == line:
                    removed.update(variant.line for variant in old[1:])
                comment = "".join(text.get(line).partition(" #")[1:])
                text.put(line, None, lines[0] + comment, *lines[1:])
            elif index < len(words):
                above[self._rows[index].line] += lines
            else:
                text.append(text.newline.join(lines))
        for line, lines in above.items():
            text.put(line, None, *lines, *([] if line in removed else [text.get(line)]))
        for line in removed - above.keys():
            text.put(line, None)
        return text.encoded()

    def added(self) -> bytes:
        """Only the entries that `write` has written."""
        self._text.lines = [line + self._text.newline for line in self._added]
        return self._text.encoded()

    def _usual_gap(self) -> tuple[str, list[str]]:
        """A template for what most entries have before their phones, and the median of its numbers.

        The numbers after the first are the aligner's estimates of silence around the word.
        """
        gaps = []
        for line, (word, phones, *_), *_ in self._entries[:: 1 + len(self._entries) // 1000]:
            gaps.append(self._text.get(line).lstrip().removeprefix(word).partition(phones)[0])
        templates = [_NUMBER.sub("{}", re.sub(r"\[\S+\]", "[{word}]", gap)) for gap in gaps]
        usual = mode(templates)
        pairs = zip(gaps, templates, strict=True)
        alike = (_NUMBER.findall(gap) for gap, template in pairs if template == usual)
        columns = zip(*alike, strict=True)
        return usual, [sorted(numbers, key=float)[len(numbers) // 2] for numbers in columns]

    def _phones_of(self, text: str) -> set[str]:
        return set(canonical(text)) - {" "} if self._has_slashes else set(canonical(text).split())
