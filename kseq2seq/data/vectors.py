"""Pretrained word vectors, in the text format of word2vec, GloVe and fastText."""

import gzip
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from kseq2seq.common.checks import FilePath
from kseq2seq.data.tokenizers import UNK, Tokenizer


def read_vectors(
    path: FilePath, tokenizer: Tokenizer, width: int, encoding: str
) -> dict[int, np.ndarray]:
    """For each id, the vector of the first word in the file that is exactly that token."""
    found: dict[int, np.ndarray] = {}
    lines: Iterator[tuple[int, str]]
    lines = ((n, line) for n, line in enumerate(_lines(path, encoding), 1) if line.strip())
    if first := next(lines, None):
        lines = lines if _is_header(first[1], width, path) else chain([first], lines)
    while chunk := list(islice(lines, 10_000)):
        # The numbers are counted from the right, since some words hold spaces.
        rows = [(number, line.rstrip().rsplit(maxsplit=width)) for number, line in chunk]
        words = tokenizer.to_ids([cells[0] for _, cells in rows])
        for (number, cells), ids in zip(rows, words, strict=True):
            if len(ids) == 1 and ids[0] != UNK and ids[0] not in found:
                found[int(ids[0])] = _vector(cells[1:], width, f"{path}, line {number:,}")
    if not found:
        raise ValueError(f"No word of {path} is in the vocabulary. Check the language and `side`.")
    return found


def _lines(path: FilePath, encoding: str) -> Iterator[str]:
    opener = gzip.open if str(path).endswith(".gz") else open
    try:
        with opener(path, "rt", encoding=encoding, newline="\n") as file:
            yield from (line.removeprefix("\ufeff") for line in file)
    except (OSError, EOFError, UnicodeError) as error:
        raise ValueError(f"Cannot read {path}: {error}. Check the path and `encoding`.") from None


def _is_header(line: str, width: int, path: FilePath) -> bool:
    """Whether the first line holds two counts, and no vector. Either way it shows the width."""
    first = line.split()
    has_header = len(first) == 2 and all(map(str.isdigit, first))
    actual = int(first[1]) if has_header else len(first) - 1
    if actual != width:
        raise ValueError(
            f"The vectors of {path} have {actual} numbers and the model's have {width}. "
            f"Build the model with `embedding_dim={actual}`."
        )
    return has_header


def _vector(cells: list[str], width: int, place: str) -> np.ndarray:
    try:
        return np.asarray_chkfinite(cells, np.float32).reshape(width)
    except ValueError:
        raise ValueError(f"{place}: expected a word and {width} numbers. Mend the line.") from None
