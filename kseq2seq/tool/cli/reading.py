"""The arguments that name files of pairs, and the reading of those files."""

import argparse
import warnings
from typing import Any

from kseq2seq.common import checks
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.tool.cli.printing import with_flags
from kseq2seq.tool.documents.files import STANDARD_INPUT
from kseq2seq.tool.documents.lines import read_parallel
from kseq2seq.tool.documents.shards import stream_parallel, stream_table
from kseq2seq.tool.documents.table import LayoutOptions, read_entries, read_table


def add_encoding(parser: Any) -> None:
    """Adds --encoding to a parser or to one of its groups."""
    parser.add_argument("--encoding", default="utf-8", help="such as cp949; by default utf-8")


def add_pairs(parser: argparse.ArgumentParser) -> None:
    """Adds PAIRS and the flags that say how to read them."""
    meaning = "a table, or two aligned files; - is standard input"
    parser.add_argument("pairs", nargs="+", metavar="PAIRS", help=meaning)
    group = parser.add_argument_group("reading pairs")
    _add_reading_flags(group, "--")
    add_encoding(group)


def add_document(parser: argparse.ArgumentParser) -> None:
    """Adds the file that `fill` reads, and the flags that say how."""
    meaning = "a table, catalogue, XLIFF file, treebank, interlinear text, dictionary or subtitles"
    parser.add_argument("document", metavar="FILE", help=meaning)
    group = parser.add_argument_group("reading the document, by default as in training")
    _add_reading_flags(group, "--")
    group.add_argument("--encoding", help="such as utf-8 or cp949")


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    """Gives --memory and --glossary reading flags of their own, since each file has its layout."""
    for option in ("memory", "glossary"):
        _add_reading_flags(parser.add_argument_group(f"reading --{option}"), f"--{option}-")


def _add_reading_flags(group: Any, prefix: str) -> None:
    group.add_argument(
        f"{prefix}columns",
        nargs="+",
        metavar="COLUMN",
        help="the source's and the target's name or 0-based position: `Q A`, or `1,3`",
    )
    group.add_argument(
        f"{prefix}features",
        type=lambda column: int(column) if column.isdecimal() else column,
        action="append",
        metavar="COLUMN",
        help="the name or 0-based position of a column of tags, such as V;PST; repeat for more",
    )
    group.add_argument(
        f"{prefix}delimiter", metavar="TEXT", help=r"what separates the columns; \t is a tab"
    )
    for name, meaning in {
        "header": "the first row names the columns",
        "quoting": "quotes wrap cells, as a spreadsheet writes them, and are not part of the text",
        "paradigms": "a wide table: a column of lemmas, and one for each cell, named by its tags",
        "swap": "exchange sources and targets",
    }.items():
        group.add_argument(prefix + name, action=argparse.BooleanOptionalAction, help=meaning)


def read_pairs(
    paths: list[str], args: argparse.Namespace, stream: bool = False, has_only_entries: bool = False
) -> Any:
    """The corpus or stream in `paths`, which are PAIRS or those of a flag, as the flags say."""
    layout = layout_of(args)
    valid = getattr(args, "valid", None) or []
    if STANDARD_INPUT in args.pairs and STANDARD_INPUT in valid:
        raise ValueError("Standard input can be read only once. Give --valid a file.")
    if len(paths) > 2:
        raise ValueError(f"PAIRS is one table or two aligned files; got {len(paths)} files.")
    if len(paths) == 2:
        if len(args.pairs) == len(valid or paths):
            checks.reject_if_given("aligned files have no columns.", **layout)
        corpus = (stream_parallel if stream else read_parallel)(*paths, encoding=args.encoding)
    else:
        read: Any = stream_table if stream else read_entries if has_only_entries else read_table
        corpus = read(paths[0], encoding=args.encoding, **layout)
    corpus.notes = tuple(with_flags(x, vars(args)) for x in corpus.notes)  # `train` prints them.
    return corpus.swap() if args.swap else corpus


def layout_of(args: argparse.Namespace, prefix: str = "") -> dict[str, Any]:
    """The options of `read_table`, from the flags whose names begin with `prefix`."""
    layout = {name: getattr(args, prefix + name) for name in LayoutOptions._fields}
    if columns := layout["columns"]:
        names = columns[0].split(",") if len(columns) == 1 else columns
        layout["columns"] = [*map(int, names)] if all(map(str.isdecimal, names)) else names
    if layout["delimiter"]:
        layout["delimiter"] = layout["delimiter"].replace(r"\t", "\t")
    return layout


def read_table_of(option: str, args: argparse.Namespace, most: int | None = None) -> Corpus | None:
    """The file of --memory or --glossary, if there is one, as that option's own flags say."""
    path, swap = getattr(args, option), getattr(args, f"{option}_swap")
    layout = layout_of(args, f"{option}_")
    if not isinstance(path, str):
        flags = {f"{option}_{name}": value for name, value in (layout | {"swap": swap}).items()}
        checks.reject_if_given(f"there is no --{option} to read.", **flags)
        return None

    try:
        table = read_entries(path, args.encoding or "utf-8", most, **layout)
    except ValueError as error:
        raise ValueError(with_flags(str(error), layout, f"{option}_")) from None
    notes = [with_flags(note, layout, f"{option}_") for note in table.notes]
    if swap is None and getattr(args, "swap", None):
        notes.append(f"--swap does not reverse {path}. If it should, add --{option}-swap.")
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return table.swap() if swap else table


def read_glossary(table: Corpus) -> dict[str, str]:
    """The terms of a table, and their translations."""
    path, glossary = table.reading["files"][0], dict[str, str]()
    for line, (term, translation) in zip(table.lines, table, strict=True):
        if bool(term) != bool(translation):
            raise ValueError(
                f"{path}, line {line:,}: a side is blank. Fill it, or delete the line."
            )
        if term and glossary.setdefault(term, translation) != translation:
            raise ValueError(
                f"{path}, line {line:,}: {term!r:.40} already has the translation "
                f"{glossary[term]!r:.40}. Keep one."
            )
    return glossary
