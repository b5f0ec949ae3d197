"""Files with one text on each line: the sources to translate, and text in the target's language."""

import re
from collections.abc import Iterator
from itertools import islice

from kseq2seq.common.checks import FilePath
from kseq2seq.tool.documents.delimited import share_of_equal_rows
from kseq2seq.tool.documents.files import SAMPLE_SIZE, TextFile, is_pipe
from kseq2seq.tool.documents.header import is_header_line
from kseq2seq.tool.documents.reader import Row, column
from kseq2seq.tool.documents.subtitles import TIMING

# Each kind of document has its suffixes, and may have a pattern for a line that gives it away.
_DOCUMENTS = {
    "a gettext catalogue": (".po .pot", r'msgid ".*"$'),
    "a treebank": (".conllu", r"\d+(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}$"),
    "XML": (".tmx .xlf xliff .xml", r"<\?xml "),
    "a file of subtitles": (".srt .vtt", TIMING.pattern),
    "interlinear text": ("", r"\\(tx|ge?) \S"),
    "JSON": (".json .jsonl .ndjson", None),
    "a workbook": (".xlsx .xlsm .xlsb .xls .ods", None),
}

_COUNT = re.compile(r"\d[\d\s.,]*([eE][-+]?\d+)?")


def words_of_table(lines: list[str]) -> list[str]:
    """The one column of words in a table whose others hold numbers. Other lines give no words.

    >>> words_of_table(["word,count", "Hund,12", "Katze,7"])
    ['Hund', 'Katze']
    """
    for separator in "\t;,":
        rows = (Row(n, [c.strip(' "') for c in x.split(separator)]) for n, x in enumerate(lines))
        sample = list(islice(rows, SAMPLE_SIZE))
        columns = [
            column(sample, index) for index in range(max((len(r.cells) for r in sample), default=0))
        ]
        filled = [i for i, cells in enumerate(columns) if 2 * sum(map(bool, cells)) >= len(sample)]
        counts = [i for i in filled if 2 * sum(map(_is_count, columns[i])) >= len(sample)]
        texts = [index for index in filled if index not in counts]
        phrases = sum(len(cell.split()) > 3 for index in texts for cell in columns[index])
        if counts and len(texts) == 1 and 3 * phrases <= len(sample):
            # The header has a word where the counts are, and any title stands above it.
            first, cell = next((n, cell) for n, cell in enumerate(columns[counts[0]]) if cell)
            start = 0 if _is_count(cell) else first + 1
            return [*filter(None, column([*sample[start:], *rows], texts[0]))]
    return []


def _is_count(cell: str) -> bool:
    return bool(_COUNT.fullmatch(cell))


def read_sources(path: FilePath, encoding: str, has_tags: bool) -> Iterator[str]:
    """The lines to translate, as they arrive. A document is refused, since it would be ruined.

    `has_tags` says that a tab parts a source from its tags, and so does not show a table.
    """
    file = TextFile(path, encoding)
    for kind, (suffixes, _) in _DOCUMENTS.items():
        if file.has_suffix(*suffixes.split()):
            raise _not_plain_text(file, kind)
    separators = "\t,;" if file.has_suffix(".csv") else ""
    if file.has_suffix(".tsv") and not has_tags:
        separators = "\t"
    if not is_pipe(path) and any(share_of_equal_rows(file.sample, s) > 0.5 for s in separators):
        raise _not_plain_text(file, "a table of several columns")
    # A pipe can be read only once, so each of the first lines is checked as it passes.
    for number, line in enumerate(file.lines(), 1):
        if number == 1 and is_header_line(line):
            raise _not_plain_text(file, f"a table with the header {line!r:.60}")
        for kind, (_, pattern) in _DOCUMENTS.items():
            if number <= SAMPLE_SIZE and pattern and re.match(pattern, line):
                raise _not_plain_text(file, kind)
        yield line


def _not_plain_text(file: TextFile, kind: str) -> ValueError:
    return ValueError(
        f"{file.name} is {kind}, which translating line by line would ruin. To get it back "
        "with its blanks filled, run `kseq2seq fill MODEL FILE --out NEW`. Or save only the texts "
        "to translate in a .txt file, one on each line, with any tags after a tab."
    )
