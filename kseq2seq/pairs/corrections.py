"""A training folder's `corrections.tsv`, which the user may edit.

A line is a source, a tab and a target; for a model with tags, then a tab and the tags. Further
cells are the user's notes. A line with no source gives one more target for the line above it:

    les     l e
            l e z ‿
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from kseq2seq.common.writing import write_private
from kseq2seq.text.patterns import canonical
from kseq2seq.text.pipeline import key
from kseq2seq.text.tags import split_tags

Corrections = dict[str, list[str]]
"""For each source, with any tags after a tab, its targets. The first is the preferred one."""

_QUOTED = re.compile('"(?:[^"]|"")*"')
_BREAKS = re.compile("[\t-\r\x1c-\x1e\x85\u2028\u2029]+")


def read_corrections(file: Path, has_tags: bool) -> Corrections:
    """The file's corrections, from the oldest to the newest. A source's last one holds."""
    corrections: Corrections = {}
    source, targets = "", list[str]()
    for number, line in enumerate(_contents_of(file).split("\n"), 1):
        text, target, tags, *_ = (_unquoted(cell.strip()) for cell in f"{line}\t\t".split("\t"))
        if text:
            source, targets = f"{text}\t{tags}" if has_tags and tags else text, []
        if source and target:
            targets.append(target)
            corrections.pop(identity(source, has_tags), None)
            corrections[identity(source, has_tags)] = targets
        elif text or target:
            warnings.warn(
                f"Line {number:,} of {file.name} is skipped, since it lacks a source or a "
                "target. A tab stands between the two.",
                stacklevel=2,
            )
    return corrections


def add_corrections(file: Path, pairs: Iterable[tuple[str, str]], has_tags: bool) -> None:
    """Writes the pairs after the file's lines.

    The targets of one source are its variants, and together they replace its earlier ones.
    """
    from filelock import FileLock  # Reading needs no lock, and an export only reads.

    variants: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for source, target in pairs:
        variants[identity(source, has_tags)].append((source, on_one_line(target)))
    lines = []
    for given in variants.values():
        source, first = given[0]
        text, tags = split_tags(source, has_tags)
        lines.append(_line(text, first, tags.replace("\t", ";")) if tags else _line(text, first))
        lines += [_line("", target) for target in [*dict.fromkeys(t for _, t in given)][1:]]
    with FileLock(file.with_name(f".{file.name}.lock")):
        earlier = _contents_of(file).rstrip("\n")
        write_private(file, "".join([f"{earlier}\n" if earlier else "", *lines]))


def identity(source: str, has_tags: bool) -> str:
    """The source in the form that it shares with those that differ only in spacing or tag order."""
    text, tags = split_tags(source, has_tags)
    return key(canonical(text), tags)


def on_one_line(text: str) -> str:
    """The text with a space for each run of tabs and line breaks."""
    return _BREAKS.sub(" ", text).strip()


def _contents_of(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig") if file.exists() else ""
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8. Save it in that encoding.") from None


def _line(*texts: str) -> str:
    cells = map(on_one_line, texts)
    return "\t".join(_quoted(cell) if _QUOTED.fullmatch(cell) else cell for cell in cells) + "\n"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _unquoted(cell: str) -> str:
    """A spreadsheet wraps some cells in quotes when it saves the file."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell
