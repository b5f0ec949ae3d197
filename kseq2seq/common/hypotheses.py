"""What searching and scoring return."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Hypothesis:
    """One possible output.

    Attributes:
        text: The output.
        tokens: Its tokens, with a last `</s>` if it is finished. A name that a placeholder stood
            for is one token.
        score: `log_prob` / length^α, plus any coverage penalty; or, with `mbr_samples`, the mean
            chrF against the samples. Any rankers change it too. Hypotheses
            are ranked by it.
        log_prob: The model's own log probability of the tokens, summed.
        token_log_probs: The same for each token.
        finished: False if `max_length` cut it.
        attention: On request, `[target, source]` weights, in the order of the source's words.
        source_tokens: On request, the tokens of the source, with a last `</s>`.
        flags: Signs that it is wrong: `unseen`, `name`, `tags`, `number`, `unit`, `cut` or
            `dropped`. The flag `memory` marks an answer that the user has written down, whose
            confidence is its share among the source's targets. `similar` marks the answer of a
            similar source.
        segments: The sentences or words that were translated, each with its own hypotheses. This
            one joins their nth best. Its tokens are all theirs, and its score is their mean.
        chance: For a model of words from `train`, the chance that it is right.
    """

    text: str
    tokens: list[str]
    score: float
    log_prob: float
    token_log_probs: list[float]
    finished: bool
    attention: np.ndarray | None = field(default=None, repr=False, compare=False)
    source_tokens: list[str] | None = None
    flags: list[str] = field(default_factory=list)
    segments: list["Translated"] = field(default_factory=list, repr=False, compare=False)
    chance: float | None = None

    @property
    def confidence(self) -> float:
        """From 0 to 1. For a model of words from `train`, it is the chance of being right.

        Otherwise, and with a beam of 1, it is the geometric mean of the tokens' probabilities,
        which only ranks outputs. For a source with nothing to translate it is NaN.
        """
        if self.chance is not None:
            return self.chance
        count = len(self.token_log_probs)
        return math.exp(self.log_prob / count) if count else math.nan


class Translated(NamedTuple):
    """A sentence or a word of a source, and its hypotheses, best first."""

    source: str
    hypotheses: list[Hypothesis]


def combined(text: str, parts: list[Hypothesis], segments: list[Translated]) -> Hypothesis:
    """One hypothesis of each segment, as one. Its score is their mean, weighted by length."""
    attention = source_tokens = None
    if parts[0].attention is not None:
        blocks: Any = [part.attention for part in parts]
        source_tokens = [token for part in parts for token in part.source_tokens or ()]
        # Each segment attends only to itself, so its weights are a block on the diagonal.
        attention = np.zeros(np.sum([block.shape for block in blocks], axis=0), np.float32)
        row = column = 0
        for block in blocks:
            attention[row : row + len(block), column : column + block.shape[1]] = block
            row, column = row + len(block), column + block.shape[1]
    tokens = [token for part in parts for token in part.tokens]
    has_chance = any(part.chance is not None for part in parts)
    return Hypothesis(
        text=text,
        tokens=tokens,
        score=sum(part.score * (len(part.tokens) / max(1, len(tokens))) for part in parts),
        log_prob=sum(part.log_prob for part in parts),
        token_log_probs=[log_prob for part in parts for log_prob in part.token_log_probs],
        finished=all(part.finished for part in parts),
        attention=attention,
        source_tokens=source_tokens,
        flags=list(dict.fromkeys(flag for part in parts for flag in part.flags)),
        segments=segments,
        chance=math.prod(part.confidence for part in parts if part.tokens) if has_chance else None,
    )


class Score(NamedTuple):
    """How likely a target is, given its source: natural logarithms, eos included."""

    log_prob: float
    token_log_probs: list[float]


class Prefix(NamedTuple):
    """Tokens so far, their summed log probability, and the score they would have if ended."""

    tokens: list[str]
    log_prob: float
    score: float


class BeamStep(NamedTuple):
    """A beam search after one step. Print it to see a table."""

    length: int
    live: list[Prefix]
    """The prefixes that go on, best first."""

    ended: list[Prefix]
    """The sequences that ended at this step and joined the best so far."""

    dropped: list[Prefix]
    """The best candidates that did neither, and so left the beam. Greedy search weighs none."""

    def __str__(self) -> str:
        rows = [(kind, x) for kind in ("live", "ended", "dropped") for x in getattr(self, kind)]
        lines = [
            f"  {kind:7} {prefix.log_prob:8.2f} {prefix.score:7.2f}  {' '.join(prefix.tokens)}"
            for kind, prefix in rows
        ]
        return "\n".join([f"step {self.length:<5}log prob   score", *lines])
