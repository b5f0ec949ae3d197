"""Each pair with its output and its scores, as a file for a spreadsheet or for a program."""

import csv
import json
import math
import re
from pathlib import Path
from typing import Any

from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import (
    OutputKind,
    check_replaceable,
    local_path,
    make_folder,
    replacing,
)
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.patterns import canonical
from kseq2seq.tool.reports.scoring import Scored

SUFFIXES = (".tsv", ".csv", ".jsonl")

OUTPUTS = OutputKind(
    "a file of outputs", rb"\A.*\Wright[\W\d]+chrf[\W\d]+confidence\W", is_for_editing=True
)

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NOT_TAKEN_FOR_TEXT = re.compile(
    rf"""\s*[=+\-@'#＝＋－＠].*                        # A formula, or an error such as #N/A
    | [\s$€£₩¥(]*[.,]?\d[\d\s.,:/%e+)$€£₩¥년월일시분초年月日-]*([ap]m?)?  # A number, date or time
    | [\d\s./-]*{_MONTH}[\d\s.,:/-]+([ap]m?)? | \d[\d\s./-]*{_MONTH}   # Mar 1, SEPT2, 3-Jan
    | \s*(true|false)\s*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""What a spreadsheet would run as a formula, or turn into a number, a date or a truth value."""


def checked_file(
    name: str, path: FilePath, suffixes: tuple[str, ...], kind: OutputKind, corpus: Corpus
) -> Path:
    """Refuses a file that cannot be written, before the work that it would hold is done."""
    file = local_path(name, path)
    if file.suffix.lower() not in suffixes:
        raise ValueError(f"`{name}` is {file}; its name must end in {' or '.join(suffixes)}.")
    if file.resolve() in {Path(read).resolve() for read in corpus.reading.get("files", ())}:
        raise ValueError(
            f"`{name}` is {file}, which holds the pairs themselves. Name another file."
        )
    check_replaceable(file, kind)
    make_folder(file.parent)
    return file


def write_outputs(path: Path, corpus: Corpus, scored: list[Scored]) -> None:
    """One row for each pair. Its scores are against all the targets of its source."""
    by_source = {canonical(row.source): row for row in scored}
    rows = [
        _cells(line, source, target, by_source[canonical(source)])
        for line, (source, target) in zip(corpus.lines, corpus, strict=True)
    ]
    with replacing(path, OUTPUTS) as scratch:
        write_rows(scratch, [*rows[0]], rows)


def write_rows(path: Path, names: list[str], rows: list[dict[str, Any]]) -> None:
    """Writes these columns of the rows, in the one of `SUFFIXES` that the file's name has."""
    suffix, records = path.suffix.lower(), ({name: row[name] for name in names} for row in rows)
    if suffix == ".jsonl":
        path.write_text("".join(json.dumps(x, ensure_ascii=False) + "\n" for x in records), "utf-8")
        return
    # Excel reads a file as UTF-8 only if it begins with a byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, "excel-tab" if suffix == ".tsv" else "excel")
        writer.writerows([names, *(map(_as_text, record.values()) for record in records)])


def _cells(line: int, source: str, target: str, scored: Scored) -> dict[str, Any]:
    return {
        "source": source,
        "reference": target,
        "output": scored.output,
        "right": int(scored.is_right),
        "chrf": round(scored.chrf, 2),
        "confidence": None if math.isnan(scored.confidence) else round(scored.confidence, 4),
        "flags": " ".join(scored.flags),
        "line": line,
    }


def _as_text(cell: Any) -> Any:
    """A leading apostrophe is how a spreadsheet is told that a cell is text."""
    return f"'{cell}" if isinstance(cell, str) and _NOT_TAKEN_FOR_TEXT.fullmatch(cell) else cell
