"""Subword dropout: training reads a source in smaller pieces, which differ from pass to pass.

A vocabulary spells each common word as one token, so its smaller pieces are seldom trained, and yet
they are what every unseen word is read as. Cutting known words up at random teaches the model what
the pieces mean (after Provilkov, Emelianenko and Voita, 2020).
"""

import numpy as np

from kseq2seq.data.alignment import IdPair
from kseq2seq.data.tokenizers import Tokenizer


class SubwordDropout:
    """An `Augmentation` of every source: `▁walking` may become `▁walk ing`, or `▁w alk ing`.

    Args:
        tokenizer: The source's subwords.
        rate: The probability that a token is cut into two tokens. Each half may be cut again.
    """

    share = 1.0

    def __init__(self, tokenizer: Tokenizer, rate: float) -> None:
        first = tokenizer.first_text_id
        ids = {token: index for index, token in enumerate(tokenizer.vocabulary[first:], first)}
        self._rate = rate
        self._halves: dict[int, list[tuple[int, int]]] = {}
        for token, index in ids.items():
            for cut in range(1, len(token)):
                if token[:cut] in ids and token[cut:] in ids:
                    self._halves.setdefault(index, []).append((ids[token[:cut]], ids[token[cut:]]))

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        source, target = pair
        pieces = [piece for token in source.tolist() for piece in self._pieces(token, random)]
        return np.array(pieces, np.int32), target

    def _pieces(self, token: int, random: np.random.Generator) -> list[int]:
        if token not in self._halves or random.random() >= self._rate:
            return [token]
        left, right = self._halves[token][random.integers(len(self._halves[token]))]
        return self._pieces(left, random) + self._pieces(right, random)
