"""Which row of a table, if any, names its columns."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from kseq2seq.text.patterns import canonical
from kseq2seq.tool.documents.marks import MARK, is_confidence
from kseq2seq.tool.documents.morphology import is_cell_name, is_paralex
from kseq2seq.tool.documents.reader import Row, Table, column

ID_NAMES = "id|idx|index|no|번호"
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*")

_SOURCE_NAMES = "source|src|input|question|q|prompt|query|request|original|질문|원문|입력"
_TARGET_NAMES = (
    "target|tgt|trg|output|answer|a|response|reply|completion|chosen|답변|대답|번역문|출력"
)
_LANGUAGES = (
    "english|korean|german|french|spanish|japanese|chinese|russian|portuguese|italian|dutch|"
    "vietnamese|arabic|hindi|turkish|polish|한국어|영어|일본어|중국어"
)
_OTHER_NAMES = (
    "text|sentence|phrase|word|spelling|graphemes?|phonemes?|phones|pronunciation|ipa|translation|"
    "reference|label|user|bot|col|column|lang|language|en|eng|ko|kor|kr|de|deu|fr|fra|es|spa|ja|"
    "jpn|zh|ru|pt|it|nl|vi|ar|article|summary|headline|correct|incorrect|corrected|"
    "correction|term|lemma|form|inflected|features|tags|msd|gloss|note|한글|번역|문장|단어|발음|답"
)
# These words name a source and a target only where they head the first two columns together.
_PAIRED_NAMES = (
    ("terms?|words?|source|original", "translations?"),
    ("old|historical", "modern"),
    ("wrong|incorrect|misspelled", "right|correct|corrected|correction"),
)
_NAME = f"({_SOURCE_NAMES}|{_TARGET_NAMES}|{ID_NAMES}|{_LANGUAGES}|{_OTHER_NAMES})s?"
_COLUMN_NAME = re.compile(rf"(# ?)?{_NAME}([ _./-]?({_NAME}|\d++)){{0,2}}( ?\(.*\))?")
_ANY_NAME = re.compile(r"(# ?)?([\w()/-]+( [\w()/-]+){0,2})?")
_SYLLABLES = re.compile(r"[a-z]{1,2}( [a-z]{1,2})+")  # Sounds, though each part is a name.
_SENTENCE_ENDS = tuple(".!?…。！？")

_TAKEN_FOR_HEADER = "the header. If it is a pair, pass `header=False`"
_TAKEN_FOR_PAIR = "a pair. If it is the header, pass `header=True`"


def with_header(
    table: Table, columns: Sequence[Any], header: bool | None, only_if_certain: bool = False
) -> Table:
    """The table below its header and with that header's names; or as it is, if it has none.

    The header is one of the first ten rows. Any names among `columns` say which. With
    `only_if_certain`, a row that may be either a header or a pair is kept as a pair.
    """
    sample = [] if table.names or header is False else table.first_rows()
    if not sample:
        return table
    top = [(row, [key_of(cell) for cell in row.cells]) for row in sample[:10]]
    if wanted := {key_of(column) for column in columns if isinstance(column, str)}:
        return _below(table, next((row for row, keys in top if wanted <= set(keys)), sample[0]))
    for index, (row, keys) in enumerate(top):
        if not row.may_be_pair:
            continue
        below = sample[index + 1 :]
        if (
            header
            or named_sides(keys)
            or _tops_marks(keys, below)
            or _tops_forms(keys, below)
            or len(_usual_names(keys)) >= 2
            or _tops_numbers(keys, below)
        ):
            # Someone may ask for a header only to be rid of the comments above the first pair.
            is_certain = (header and row.line == 1) or _cannot_be_pair(keys, below)
            # Two names in two scripts may be a glossary's entry, whatever stands below them.
            may_be_entry = not header and len({_is_latin(key) for key in keys[:2] if key}) > 1
            if may_be_entry or not is_certain:
                if only_if_certain and not header:
                    return _with_note(table, row, _TAKEN_FOR_PAIR)
                table = _with_note(table, row, _TAKEN_FOR_HEADER)
            return _below(table, row, drop_repeats=bool(is_certain or header))
        if len(keys) == len(sample[-1].cells) and all(keys[:2]):  # Else it may be a title too.
            break
    if header:
        return _below(table, sample[0])
    index = next((index for index, (_, keys) in enumerate(top) if len(keys) > 1), 0)
    if _may_be_header(top[index][1], sample[index + 1 :]):
        return _with_note(table, sample[index], _TAKEN_FOR_PAIR)
    return table


def is_header_line(line: str) -> bool:
    """Whether this line alone shows that it names columns. In prose, a space follows a comma."""
    keys = [
        key_of(cell.strip('"')) for cell in re.split("\t" if "\t" in line else "[,;](?! )", line)
    ]
    return all(map(_ANY_NAME.fullmatch, keys)) and _cannot_be_pair(keys, [])


def _below(table: Table, header: Row, drop_repeats: bool = True) -> Table:
    """The rows below the header. Files that were joined repeat it further down."""
    # `fill` names its column in the first header alone.
    names = header.cells[:-1] if header.cells[2:][-1:] == [MARK] else header.cells

    def rows() -> Iterator[Row]:
        for row in table.rows():
            if row.line > header.line and not (drop_repeats and row.cells[: len(names)] == names):
                yield row

    return table._replace(names=header.cells, rows=rows, header_line=header.line)


def _with_note(table: Table, row: Row, taken_for: str) -> Table:
    cells = ", ".join(f"{cell!r:.30}" for cell in row.cells[:4])
    note = f"Line {row.line:,} of {table.name} ({cells}) was taken for {taken_for}."
    return table._replace(notes=(note, *table.notes))


def key_of(cell: Any) -> str:
    """The form in which two names of a column count as equal."""
    return canonical(str(cell)).casefold()


def named_sides(keys: list[str]) -> list[int] | None:
    """The first columns that are named like a source and like a target, if there are both."""
    searches = [
        ((_SOURCE_NAMES, _TARGET_NAMES), keys),
        *((pair, keys[:2]) for pair in _PAIRED_NAMES),
    ]
    for pair, searched in searches:
        sides = [
            [i for i, key in enumerate(searched) if re.fullmatch(names, key)] for names in pair
        ]
        if all(sides):
            return [side[0] for side in sides]
    return None


def _usual_names(keys: list[str]) -> set[str]:
    return {key for key in keys if _COLUMN_NAME.fullmatch(key) and not _SYLLABLES.fullmatch(key)}


def _tops_numbers(keys: list[str], below: list[Row]) -> bool:
    return len(below) >= 2 and any(
        all(map(NUMBER.fullmatch, column(below, index)))
        and not re.search(r"\d", key)
        and (key or index == 0)
        for index, key in enumerate(keys)
    )


def _tops_marks(keys: list[str], below: list[Row]) -> bool:
    """Whether the row names the column that `fill` adds."""
    if MARK not in keys or len(keys) < 3:
        return False
    cells = column(below, keys.index(MARK))
    return any(map(is_confidence, cells)) or not any(cells)


def _tops_forms(keys: list[str], below: list[Row]) -> bool:
    """Whether the row names the columns of Paralex, or several cells of a paradigm."""
    cells = [index for index, key in enumerate(keys) if is_cell_name(key)]
    forms = [i for i in cells if not any(map(is_cell_name, column(below[:1], i)))]
    return is_paralex(keys) or (len(keys) > 2 and len(forms) > 1 and bool(below))


def _cannot_be_pair(keys: list[str], below: list[Row]) -> bool:
    """Whether a row that looks like a header is surely one. `it` and `es` may be two words."""
    if named_sides(keys) or sum(bool(re.search(_LANGUAGES, key)) for key in {*keys}) >= 2:
        return True
    tests = _tops_numbers, _tops_marks, _tops_forms
    if len(keys) > 2 and any(tops(keys, below) for tops in tests):
        return True
    count = len(_usual_names(keys))
    return count > 2 or (count == 2 and _stands_out(keys, below))


def _may_be_header(keys: list[str], below: list[Row]) -> bool:
    """Whether a first row that is read as a pair could be a header of unusual names."""
    if not keys or not all(map(_ANY_NAME.fullmatch, keys)):
        return False
    has_usual_name = any(len(key) > 2 for key in _usual_names(keys))
    return has_usual_name or keys[0].startswith("# ") or _stands_out(keys, below)


def _stands_out(keys: list[str], below: list[Row]) -> bool:
    """Whether some cell of a row is of another shape than two thirds of those below it."""
    return bool(below) and any(
        3 * sum(_shape(cell) != _shape(key) for cell in column(below, index) if cell)
        >= 2 * len(below)
        for index, key in enumerate(keys)
    )


def _shape(text: str) -> tuple[bool, bool, bool]:
    """Whether a text has several words, ends like a sentence, and starts in the Latin script."""
    return " " in text, text.endswith(_SENTENCE_ENDS), _is_latin(text)


def _is_latin(text: str) -> bool:
    return text[:1] < "\u0370"
