"""Pronouncing dictionaries, such as CMUdict: a word, white space, and phones between spaces."""

import re
from collections.abc import Callable, Iterator

from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Row, Table

# A phone is one or two Latin, IPA or Greek letters, with any diacritics and a digit for stress.
# With a tone it may be longer, as pinyin's iang3 is. Kaldi adds a tone or a position as in a_T0.
_LETTER, _DIACRITICS = "[A-Za-z@\u00c0-\u02af\u03b1-\u03c9]", "[\u02b0-\u036f\u1d2c-\u1dff:]*"
_PHONE = re.compile(
    rf"({_DIACRITICS}({_LETTER}{_DIACRITICS}){{1,2}}\d?|[a-z]{{3,4}}[1-6])(_[A-Z]?\d?)*"
)
_COMMENT = re.compile(r"(?:^;;;|(?:^|\s)#+(?=\s|$))(.*)")
VARIANT_MARK = re.compile(r"(?<=\S)\(\d{1,2}\)$")

# Between a word and its phones, HTK puts the word to print, as [WORD] or [], and Kaldi, HTK and
# the Montreal Forced Aligner put probabilities. A whole number may be a phone, as in X-SAMPA.
_EXTRA = r"(?:\[[^\s\]]*\]|\d*\.\d+(?:[eE]-\d+)?|\d[eE]-\d+)"
_TRANSCRIPTIONS = re.compile(r"/[^/]+/(?:[,;]? */[^/]+/)*")
_IPA_LETTER = re.compile("[\u0250-\u02ffæðŋθ]")


def open_lexicon(file: TextFile, allow_tabs: bool, allow_any_phones: bool) -> Table | None:
    """The dictionary as a table of two columns, or None if the file does not look like one."""
    lines = [line for line in map(_without_comment, file.sample) if line.strip()]
    is_weighted = all(re.match(rf"\S+\s+(1|{_EXTRA})\s+\S", line) for line in lines)
    extra = f"(?:1|{_EXTRA})" if is_weighted else _EXTRA
    # A whole number is no phone if it is one of the aligner's four, or has a cell to itself.
    extras = re.compile(rf"(?:(?:\d|{_EXTRA})\s+){{4}}|(?:{extra}\s+|1\t)?(?:{_EXTRA}\s+)*+")
    # With tabs and nothing between the words and their phones, the file is an ordinary table.
    has_extras = is_weighted or any(
        re.match(rf"[^\t]+\t(1\t)?{_EXTRA}\s+\S", line) for line in lines
    )
    is_tabbed = 2 * sum("\t" in line for line in lines) >= len(lines)
    is_delimited = 2 * sum(bool(re.search("[\t,;|]", line)) for line in lines) >= len(lines)
    if is_delimited and not (is_tabbed and has_extras and allow_tabs):
        return None

    def split(line: str) -> list[str]:
        word, *rest = line.strip().split("\t" if is_tabbed else None, 1)
        phones = extras.sub("", "".join(rest).strip(), count=1)
        if not is_tabbed:
            return [word, phones]
        # Before a tab, an entry may be several words, and Kaldi's probability may follow them.
        word = re.sub(rf" {extra}$", "", word.strip()) if is_weighted else word
        return [cell.strip() for cell in (word, *phones.split("\t"))]

    def rows() -> Iterator[Row]:
        numbered = enumerate(map(_without_comment, file.lines()), 1)
        return (Row(number, split(line)) for number, line in numbered if line.strip())

    words, sounds = ([split(line)[index] for line in lines] for index in (0, 1))
    # Kaldi's probability after every word shows a dictionary, however its phones are spelled.
    is_kaldis = len(lines) > 1 and all(re.match(r"\S+ [01]\.\d+\s+\S", line) for line in lines)
    if not (allow_any_phones or is_kaldis or are_pronunciations(words, sounds)):
        return None
    return Table(file.name, "lexicon", "a pronouncing dictionary", rows)


def find_entry_reader(texts: list[str], others: list[str]) -> Callable[[str], list[str]]:
    """How to read a cell of the column `texts`, beside `others`, as one text or as several."""
    if are_transcriptions(texts):
        return split_transcriptions
    if are_pronunciations(texts, others):
        # A dictionary lists the second pronunciation of `read` under `read(2)`.
        return lambda word: [VARIANT_MARK.sub("", word)]
    return lambda text: [text]


def are_transcriptions(texts: list[str]) -> bool:
    """Whether a column mostly holds IPA between slashes."""
    slashed = [text for text in texts if _TRANSCRIPTIONS.fullmatch(text)]
    return 2 * len(slashed) > len(texts) and any(map(_IPA_LETTER.search, slashed))


def split_transcriptions(cell: str) -> list[str]:
    """`/a/, /b/` holds two pronunciations, and the slashes are part of neither."""
    return re.findall("/([^/]+)/", cell) if _TRANSCRIPTIONS.fullmatch(cell) else [cell]


def are_pronunciations(words: list[str], sounds: list[str]) -> bool:
    """Whether the first column mostly holds single words, and the second mostly their phones."""
    spelled = [word for word in words if " " not in word and not _PHONE.fullmatch(word)]
    tokens = [token for text in sounds for token in text.split()]
    phones = [token for token in tokens if _PHONE.fullmatch(token)]
    return 2 * len(spelled) > len(words) and len(phones) > max(0.8 * len(tokens), len(words))


def _without_comment(line: str) -> str:
    """A `#` that only phones follow is a symbol, and starts no comment."""
    if comment := _COMMENT.search(line):
        tokens = comment[1].replace("#", " ").split()
        if line.startswith(";;;") or not tokens or not all(map(_PHONE.fullmatch, tokens)):
            return line[: comment.start()]
    return line
