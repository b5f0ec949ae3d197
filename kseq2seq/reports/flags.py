"""Signs that an output is wrong, which need no reference."""

from typing import Any, NamedTuple

import numpy as np

from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.inference.translator import Translator

_DROPPED_TOKENS = 4
_LITTLE_ATTENTION = 0.35


class Flagged(NamedTuple):
    """A source's best output, and the flags that it raises."""

    best: Hypothesis
    flags: list[str]
    """Any of `unseen`, `cut` and `dropped`."""


def flagged_outputs(model: Translator, sources: list[str], **options: Any) -> list[Flagged]:
    """Translates the sources, and flags each output.

    `unseen`: the source has a character that training never showed, and that did not come through.
    `cut`: the length limit ended the output.
    `dropped`: a stretch of the source got hardly any attention, so it may be missing.
    """
    found = model.search(sources, return_attention=model.has_attention, verbose=False, **options)
    tokenizer, flagged = model.source_tokenizer, []
    tags = {f"[{tag}]" for tag in tokenizer.tags} if isinstance(tokenizer, TaggedTokenizer) else ()
    for [best, *_], unseen in zip(found, tokenizer.unseen_characters(sources), strict=True):
        written = tokenizer.untagged().normalize(best.text).numpy().decode() if unseen else ""
        signs = {
            "unseen": any(character not in written for character in unseen),
            "cut": not best.finished,
            "dropped": _seems_dropped(best, ignored={"</s>", *tags}),
        }
        flagged.append(Flagged(best, [name for name, is_raised in signs.items() if is_raised]))
    return flagged


def _seems_dropped(best: Hypothesis, ignored: set[str]) -> bool:
    """Whether some tokens in a row got much less attention, over all steps, than is their share."""
    if best.attention is None or best.source_tokens is None:
        return False
    coverage = best.attention.sum(axis=0)[[token not in ignored for token in best.source_tokens]]
    if len(coverage) <= _DROPPED_TOKENS:
        return False
    means = np.lib.stride_tricks.sliding_window_view(coverage, _DROPPED_TOKENS).mean(axis=1)
    return bool(means.min() < _LITTLE_ATTENTION)
