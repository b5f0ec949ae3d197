"""TSV, CSV and other tables whose cells a delimiter separates."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from kseq2seq.tool.documents.apostrophes import escaped
from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import MAX_LINE_LENGTH, TextFile
from kseq2seq.tool.documents.marks import changed_cells
from kseq2seq.tool.documents.reader import Answer, Row, Table

_SPREADSHEET_ROWS = 2**20
"""The most rows that Excel holds, and so the most that are searched for its quoting."""

_COMMENT = re.compile(r"#+(\s|$)|;;;")
_QUOTED = r'"(?:[^"\t]|"")*+"'
_SPREADSHEET_CELL = rf'(?:{_QUOTED}|[^"\t\n]*+)'
_SPREADSHEET_ROW = re.compile(rf"{_SPREADSHEET_CELL}(?:\t{_SPREADSHEET_CELL})*+")


def open_delimited(file: TextFile, delimiter: str | None, quoting: bool | None) -> Table:
    """The table in the file. Its first lines decide the options that are None."""
    sample = [x for x in file.sample if "\t" in x or not _is_comment(x, True)] or file.sample
    is_tsv = file.has_suffix(".tsv") and any("\t" in line for line in sample)
    separator = delimiter or ("\t" if is_tsv else _choose_delimiter(sample, file.name))
    notes: tuple[str, ...] = ()
    if quoting is None and separator == "\t" and not _all_quoted(sample):
        quoting, notes = _find_spreadsheet_quoting(file)
    is_quoted = len(separator) == 1 if quoting is None else quoting

    def rows() -> Iterator[Row]:
        numbered = enumerate(file.lines(), 1)
        split = ((number, number, line.split(separator)) for number, line in numbered)
        is_at_top = True
        for first, last, cells in _csv_rows(file, separator) if is_quoted else split:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not (len(cells) == 1 and _is_comment(cells[0], is_at_top)):
                is_at_top = False
                yield Row(first, cells, place=last)

    description = f"separated by {separator!r}"
    if is_quoted and separator == "\t":
        description += ", with quoted cells"
    table = Table(file.name, "delimited", description, rows, notes=notes)
    write = partial(_write, file, rows)
    return table._replace(delimiter=separator, quoting=is_quoted, write=write)


def one_column_error(name: str, evidence: str) -> ValueError:
    """The refusal of a file that is a list of texts, and not a table of pairs."""
    return ValueError(
        f"{name} holds no pairs, because it has one column: {evidence}. Give each row a source "
        "and a target, name their separator with `delimiter`, or give two aligned files."
    )


def _is_comment(line: str, is_at_top: bool) -> bool:
    """Below the first row, `#word` is likelier to be a piece of a broken pair than a comment."""
    return bool(_COMMENT.match(line)) or (is_at_top and line.startswith("#"))


def _choose_delimiter(sample: list[str], name: str) -> str:
    """A tab or `|||` if half the lines have it; else whichever of `,;|` gives most equal rows."""
    for delimiter in ("\t", " ||| "):
        if 2 * sum(delimiter in line for line in sample) >= len(sample):
            return delimiter.strip(" ")
    widths = {delimiter: _count_widths(sample, delimiter) for delimiter in ",;|"}
    shares = {delimiter: _regularity(counts) for delimiter, counts in widths.items()}
    (best, most), (second, next_most) = sorted(shares.items(), key=lambda item: -item[1])[:2]
    # Plain sentences have commas too, but not in nearly every line. Ten lines may be titles.
    if not most or widths[best][1] > 10 + len(sample) / 10:
        example = next((line for line in sample if best not in line), sample[0])
        raise one_column_error(name, f"lines such as {example[:60]!r} have no separator")
    if most == next_most:
        raise ValueError(
            f"Both {best!r} and {second!r} could separate the columns of {name}. "
            "Choose with `delimiter`."
        )
    return best


def share_of_equal_rows(sample: list[str], delimiter: str) -> float:
    """The share of the lines that the delimiter cuts into the commonest number of cells."""
    return _regularity(_count_widths(sample, delimiter))


def _count_widths(sample: list[str], delimiter: str) -> Counter[int]:
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(map(len, csv.reader(sample, delimiter=delimiter, skipinitialspace=True)))
    return widths


def _regularity(widths: Counter[int]) -> float:
    """The share of rows that have the commonest width above one."""
    return max((n / widths.total() for width, n in widths.items() if width > 1), default=0)


def _all_quoted(sample: list[str]) -> bool:
    cells = [cell for line in sample for cell in line.split("\t") if cell and not cell.isdigit()]
    return bool(cells) and all(re.fullmatch(_QUOTED, cell) for cell in cells)


def _find_spreadsheet_quoting(file: TextFile) -> tuple[bool, tuple[str, ...]]:
    """Whether a spreadsheet wrote the quotes of this TSV, and a note if that is uncertain.

    A spreadsheet wraps every cell that holds a quote, and doubles the quotes inside. So a doubled
    quote speaks for it, and any quote outside a wrapped cell speaks against it.
    """
    first_wrapped = first_doubled = 0
    row = ""
    for number, line in enumerate(islice(file.lines(), _SPREADSHEET_ROWS), 1):
        if not row and ('"' not in line or ("\t" not in line and line.startswith("#"))):
            continue
        row += line
        if row.count('"') % 2 and len(row) < MAX_LINE_LENGTH and "\t" not in row.rsplit('"')[-1]:
            row += "\n"  # A wrapped cell may go on in the next line.
            continue
        if not _SPREADSHEET_ROW.fullmatch(row):
            break
        first_wrapped = first_wrapped or number
        if any('"' in cell[1:-1] for cell in row.split("\t")):
            first_doubled = first_doubled or number
        row = ""
    if first_doubled and not row:
        return True, ()
    if doubtful := first_doubled if row else first_wrapped:
        note = (
            f"In {file.name}, quotes that wrap a whole cell, as on line {doubtful:,}, were kept as "
            "part of the text. If a spreadsheet added them, pass `quoting=True`."
        )
        return False, (note,)
    return False, ()


def _csv_rows(file: TextFile, delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, the last line and the cells of each row."""
    ended = (line + "\n" for line in file.lines())
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, reader.line_num, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{file.name}, line {start:,}: not valid CSV ({error}). A cell with quotes or line "
            'breaks must be wrapped in quotes, and those inside it doubled: "She said ""hi"".". '
            "If the file's quotes are all part of its text, pass `quoting=False`."
        ) from None


def _write(
    file: TextFile,
    stored_rows: Callable[[], Iterator[Row]],
    table: Table,
    sides: list[int],
    answers: list[Answer],
) -> bytes:
    """Every row gets a cell for the mark, because many programs refuse rows of unequal width."""
    text, rows, separator = EditedText(file), list(stored_rows()), str(table.delimiter)
    column, changes = changed_cells(table, rows, sides, answers)
    for first, cells, _, last, *_ in rows:
        if first in changes:
            text.put(first, last, _changed_row(table, text.get(first, last), changes.pop(first)))
        elif first > table.header_line and len(cells) <= column:
            text.put(first, last, text.get(first, last) + separator * (column + 1 - len(cells)))
    for values in changes.values():
        text.append(_changed_row(table, "", values))
    return text.encoded()


def _changed_row(table: Table, row: str, values: dict[int, str]) -> str:
    """The row's text with these values in their columns. The other cells keep their spelling."""
    separator = str(table.delimiter)
    if table.quoting:
        sign = re.escape(separator)
        cells = re.findall(rf'( *+(?:"(?:[^"]|"")*+"|[^{sign}]*+)){sign}', row + separator)
    else:
        cells = row.split(separator)
    wraps_all = table.quoting and _all_quoted(["\t".join(cells)])
    cells += [""] * (max(values) + 1 - len(cells))
    for index, value in values.items():
        cell = escaped(table, value)
        if separator == "\t" or not table.quoting:  # Only CSV's cells may span lines and columns.
            cell = re.sub(rf"[\t\r\n]+|{re.escape(separator)}", " ", cell)
        if table.quoting and (wraps_all or separator in cell or re.search('["\r\n]', cell)):
            cell = '"' + cell.replace('"', '""') + '"'
        cells[index] = f" {cell} " if separator == "|||" else cell
    return separator.join(cells)
