"""Text files as lines, and two line-aligned files as a corpus."""

from collections.abc import Iterator
from itertools import zip_longest

from kseq2seq.common.checks import FilePath
from kseq2seq.pairs.corpus import Corpus, NumberedPair
from kseq2seq.tool.documents.files import TextFile, is_pipe, name_of
from kseq2seq.tool.documents.reader import Reader


def read_parallel(
    source_path: FilePath, target_path: FilePath, *, encoding: str = "utf-8"
) -> Corpus:
    """Reads two line-aligned files, plain or `.gz`. Line n of each is pair n.

    White space around a line, and blank lines at the end of the files, are dropped.
    """
    reader = open_parallel(source_path, target_path, encoding)
    return reader.gather(reader.pairs())


def open_parallel(source_path: FilePath, target_path: FilePath, encoding: str) -> Reader:
    """The reader of two aligned files."""
    paths = source_path, target_path
    source_name, target_name = map(name_of, paths)
    origin = f"{source_name} and {target_name}"
    if source_path == target_path and is_pipe(source_path):
        raise ValueError(f"{source_name} is a pipe, so it cannot be both sides. Give two files.")

    def pairs() -> Iterator[NumberedPair]:
        sides = (map(str.strip, read_lines(path, encoding)) for path in paths)
        rows = enumerate(zip_longest(*sides), 1)
        last, counts = 0, [0, 0]  # A file's count of lines leaves out blank ones at its end.
        is_aligned = True
        for number, (source, target) in rows:
            if not (source or target):
                continue
            counts = [number if source else counts[0], number if target else counts[1]]
            # Once one file has ended, the rest of the other is only counted.
            is_aligned = source is not None and target is not None
            if is_aligned:
                yield from ((blank, "", "") for blank in range(last + 1, number))
                yield number, source, target
                last = number
        if not is_aligned:
            raise ValueError(
                f"{source_name} has {counts[0]:,} lines and {target_name} has {counts[1]:,}. "
                "Aligned files need one line for each pair; look for a lost or broken line."
            )
        if not last:
            raise ValueError(f"{origin} are empty. Put a text on each line.")

    reading = {
        "files": [str(path) for path in paths],
        "format": "aligned",
        "delimiter": None,
        "header": False,
        "columns": None,
        "column_names": None,
        "quoting": False,
        "encoding": encoding,
        "swapped": False,
    }
    return Reader(pairs, origin, reading)


def read_lines(path: FilePath, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a plain or `.gz` file, or for `"-"` of standard input, without their ends."""
    return TextFile(path, encoding).lines()
