"""What counts as rare. A model file is handed to others, so it may spell out nothing that is."""

import base64
from collections import defaultdict

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from kseq2seq.text.patterns import COMMON
from kseq2seq.text.twins import twin_key

_LONGEST_PIECE = 16
"""SentencePiece's limit, in characters."""


def without_rare_pieces(model: str, texts: list[str]) -> str:
    """A SentencePiece model, in base64, without the merged pieces that are rare in these texts.

    Given room, byte-pair encoding goes on merging until even a password that occurs once is one
    piece. The parts of a common piece are common too, so every piece that stays can still be built.
    """
    proto = ModelProto.FromString(base64.b64decode(model))
    # For each word, and then for each piece: just enough of the texts that hold it. Twins are one.
    texts_of_word: dict[str, set[str]] = defaultdict(set)
    for text, key in zip(texts, map(twin_key, texts), strict=True):
        for word in text.split():
            if len(texts_of_word[word]) < COMMON:
                texts_of_word[word].add(key)
    merged = (each for each in proto.pieces if each.type == each.NORMAL and len(each.piece) > 1)
    rare: dict[str, set[str]] = {each.piece: set() for each in merged}
    for word, keys in texts_of_word.items():
        for piece in _stretches_of(f"▁{word}") & rare.keys():
            rare[piece] |= keys
            if len(rare[piece]) >= COMMON:
                del rare[piece]

    kept = [each for each in proto.pieces if each.piece not in rare]
    del proto.pieces[:]
    proto.pieces.extend(kept)
    return base64.b64encode(proto.SerializeToString()).decode()


def _stretches_of(word: str) -> set[str]:
    sizes = range(2, min(len(word), _LONGEST_PIECE) + 1)
    return {word[start : start + size] for size in sizes for start in range(len(word) - size + 1)}
