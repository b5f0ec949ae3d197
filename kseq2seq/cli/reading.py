"""The arguments that name files of pairs, and the reading of those files."""

import argparse
from pathlib import Path
from typing import Any

from kseq2seq.common import checks
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.readers.files import STANDARD_INPUT
from kseq2seq.data.readers.lines import read_parallel
from kseq2seq.data.readers.table import read_entries, read_table
from kseq2seq.data.stream import stream_parallel, stream_table
from kseq2seq.recipes.folder import VALID_FILE, read_record


def add_encoding(parser: Any) -> None:
    """Adds --encoding to a parser or to one of its groups."""
    parser.add_argument("--encoding", default="utf-8", help="such as cp949; by default utf-8")


def add_pairs(parser: argparse.ArgumentParser) -> None:
    """Adds PAIRS and the flags that say how to read them."""
    meaning = "a table, or two aligned files; - is standard input"
    parser.add_argument("pairs", nargs="+", metavar="PAIRS", help=meaning)
    group = parser.add_argument_group("reading pairs")
    group.add_argument(
        "--columns",
        nargs="+",
        metavar="COLUMN",
        help="the source's and the target's name or 0-based position: `Q A`, or `1,3`",
    )
    group.add_argument(
        "--features",
        type=lambda column: int(column) if column.isdecimal() else column,
        action="append",
        metavar="COLUMN",
        help="the name or 0-based position of a column of tags, such as V;PST; repeat for more",
    )
    group.add_argument("--delimiter", help=r"what separates the columns; \t is a tab")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="the first row names the columns"
    )
    group.add_argument(
        "--quoting",
        action=argparse.BooleanOptionalAction,
        help="quotes wrap cells, as a spreadsheet writes them, and are not part of the text",
    )
    group.add_argument("--swap", action="store_true", help="exchange sources and targets")
    add_encoding(group)


def read_pairs(
    paths: list[str], args: argparse.Namespace, stream: bool = False, has_only_entries: bool = False
) -> Any:
    """The corpus or stream in `paths`, which are PAIRS or those of a flag, as the flags say."""
    layout = {
        name: getattr(args, name)
        for name in ("columns", "features", "delimiter", "header", "quoting")
    }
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
        if args.columns:
            names = args.columns[0].split(",") if len(args.columns) == 1 else args.columns
            layout["columns"] = [*map(int, names)] if all(map(str.isdecimal, names)) else names
        if args.delimiter:
            layout["delimiter"] = args.delimiter.replace(r"\t", "\t")
        read: Any = stream_table if stream else read_entries if has_only_entries else read_table
        corpus = read(paths[0], encoding=args.encoding, **layout)
    return corpus.swap() if args.swap else corpus


def read_glossary(path: str, encoding: str) -> dict[str, str]:
    """A table of terms and their translations."""
    table, glossary = read_entries(path, encoding), dict[str, str]()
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


def direction_notice(corpus: Corpus, model_path: str) -> str | None:
    """Says so if the pairs are read the other way round than those that trained the model."""
    folder = Path(model_path) if Path(model_path).is_dir() else Path(model_path).parent
    then, now = read_record(folder).get("reading", {}), corpus.reading
    # `train` wrote its validation pairs the right way round, whatever their file is called now.
    split_off = set(read_table(file)) if then and (file := folder / VALID_FILE).exists() else set()
    if 2 * len(set(corpus).intersection(split_off)) > len(split_off):
        return None
    for before, after in zip(_sides(then), _sides(now), strict=True):
        if before and after and set(before) == set(after) and len(set(after)) == 2:
            how = "with" if then["swapped"] else "without"
            notice = (
                f"The model was trained {how} --swap, from {before[0]} to {before[1]}, but these "
                "pairs are read the other way round. If that is a mistake, add or drop --swap."
            )
            return None if before == after else notice
    return None


def _sides(reading: dict[str, Any]) -> list[list[str] | None]:
    """The source and the target by their columns' names, their files' suffixes, and positions."""
    suffixes = [Path(name.removesuffix(".gz")).suffix for name in reading.get("files", ())]
    positions = [f"column {index}" for index in reading.get("columns") or (0, 1)] if reading else []
    ways = [reading.get("column_names"), suffixes, positions]
    return [way[::-1] if way and reading.get("swapped") else way for way in ways]
