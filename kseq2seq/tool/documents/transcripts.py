"""The words of a transcript, or of a list, that a document lacks."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.text.patterns import canonical, silent_marks
from kseq2seq.tool.documents.lines import read_lines

EVENT = re.compile(r"\[\S+\]|<\S+>|\{\S+\}|\(\S+\)")
"""What a transcript puts in brackets, such as `[noise]`, was heard but not said."""

_QUOTATION = re.compile(r"(?<!\w)['‘]((?:[^'‘’]|(?<=\w)['’](?=\w))+)['’](?!\w)")
_USUAL = 0.99
"""What this share of a document's words do is its rule."""


class Transcript(NamedTuple):
    """Lines of running text, or a list with a word on each line."""

    lines: list[str]
    is_list: bool = False

    @classmethod
    def read(cls, words: FilePath | Sequence[str], encoding: str) -> "Transcript":
        """From a file, standard input, a folder of `.txt` and `.lab` files, or a list of texts."""
        if not isinstance(words, str | os.PathLike):
            return cls(checks.texts("words", words))
        if not os.path.isdir(words):
            lines = [*filter(str.strip, read_lines(words, encoding))]
            if all(len(line.split()) == 1 for line in lines):
                return cls(lines, is_list=True)
            return cls(_without_ids(lines))
        files = [file for file in Path(words).rglob("[!.]*") if file.is_file()]
        texts = [file for file in files if file.suffix.lower() in (".txt", ".lab")]
        if not texts or any(file.suffix.lower() == ".textgrid" for file in files):
            raise ValueError(
                f"`words` is the folder {words}, whose transcripts must be .txt or .lab files. "
                "Save them so. TextGrids are not read."
            )
        return cls([line for file in texts for line in read_lines(file, encoding)])

    def missing_words(self, known: list[str]) -> list[str]:
        """The different words that are not known in any case, spelled as the known ones are.

        A list's words are taken as they stand.

        >>> Transcript(["The cat’s well-fed, 'the cat'."]).missing_words(["THE", "IT'S"])
        ['CAT', "CAT'S", 'WELL-FED']
        """
        if self.is_list:
            return sorted({*map(canonical, self.lines)} - {*map(canonical, known)})
        spelled, taken = "".join(known), {canonical(word).lower() for word in known}
        # Punctuation with which many words begin or end is a letter, as ! is for a click.
        ends = Counter(end for word in known for end in {word[0], word[-1]})
        letters = {end for end, count in ends.items() if count > (1 - _USUAL) * len(known)}
        joiners = "-'’_" if "_" in spelled else "-'’"
        marks = {*re.findall(f"[{silent_marks()}]", "".join(self.lines))} - letters
        breaks, outer = "".join(marks - {*joiners}), "".join({*joiners} - letters)
        around = re.sub(r"[\[\]{}()]", "", breaks)
        as_spaces = dict.fromkeys(map(ord, breaks), " ")

        def is_known(token: str) -> bool:
            outsides = "", around.replace(".", ""), around, breaks  # As for “Dr.” or [laughter].
            return any(token.strip(outside).lower() in taken for outside in outsides)

        words = []
        for line in map(canonical, self.lines):
            tokens = (line if "’" in spelled else line.replace("’", "'")).split()
            # A known word such as 'em opens no quotation.
            line = " ".join(x for x in tokens if not (x[0] in "'’" and is_known(x)))
            for token in _QUOTATION.sub(r" \1 ", line).split():
                if is_known(token):
                    continue
                if EVENT.fullmatch(token.strip(around)):
                    words.append(token.strip(around))
                else:  # A last apostrophe that closes no quotation is the word's, as in goin'.
                    pieces = token.translate(as_spaces).split()
                    words += [x.lstrip(outer).rstrip(re.sub("['’]", "", outer)) for x in pieces]
        for in_case in (str.lower, str.upper):
            if sum(word == in_case(word) for word in known) >= _USUAL * len(known):
                words = [*map(in_case, words)]
                break
        # Of `The` and `the`, the one in small letters sorts later, and so is the one that stays.
        spellings = {word.lower(): word for word in sorted({*words})}
        return sorted(word for lower, word in spellings.items() if word and lower not in taken)


def _without_ids(lines: list[str]) -> list[str]:
    """In Kaldi's file `text`, each line begins with the id of its utterance."""
    ids = {line.split()[0] for line in lines}
    has_ids = len(ids) == len(lines) > 1 and all(re.search("[0-9]", each) for each in ids)
    return [" ".join(line.split()[1:]) for line in lines] if has_ids else lines
