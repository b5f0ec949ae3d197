"""The one step of an upgrade that a user's script takes itself. `upgrades` has the rest."""

from typing import Any

from kseq2seq.data.tokenizers import SubwordTokenizer, Tokenizer


def subwords_of_format_2(texts: list[str], **options: Any) -> Tokenizer:
    """The vocabulary that formats 1 and 2 learned. A run that has saved no model lacks it."""

    class WithRarePieces(SubwordTokenizer):
        _learn = SubwordTokenizer._learn_all_pieces

    return SubwordTokenizer.from_config(WithRarePieces.train(texts, **options).get_config())
