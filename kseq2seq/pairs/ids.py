"""Rows of token ids, in NumPy."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.wording import first_lines
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.tokenizer import EOS, PAD


def checked_ids(tokenizer: Any, texts: list[str], corpus: Corpus) -> list[np.ndarray]:
    """The tokenizer's ids for one side of a corpus that must be kept whole."""
    rows = tokenizer.to_ids(texts)
    overlong = lengths_of(rows) > MAX_LENGTH
    if overlong.any():
        raise ValueError(
            f"{corpus.origin}, {first_lines(lines_where(corpus, overlong))}: longer than the limit "
            f"of {MAX_LENGTH} tokens. Split such pairs into sentences, or delete them."
        )
    return rows


def lengths_of(rows: Sequence[np.ndarray]) -> np.ndarray:
    """How many ids each row has."""
    return np.array([len(row) for row in rows], int)


def pad_with_eos(rows: Sequence[np.ndarray], shape: tuple[int, int] | None = None) -> np.ndarray:
    """Rows of ids as a matrix: each is followed by eos, then by padding."""
    matrix = np.full(shape or (len(rows), max(map(len, rows)) + 1), PAD, np.int32)
    for line, row in zip(matrix, rows, strict=False):
        line[: len(row)], line[len(row)] = row, EOS
    return matrix


def lines_where(corpus: Corpus, found: Any) -> list[int]:
    """The lines of the marked pairs."""
    return list(itertools.compress(corpus.lines, found))
