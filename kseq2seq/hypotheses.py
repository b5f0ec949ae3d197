"""What searching and scoring return."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Hypothesis:
    """One possible output.

    Attributes:
        text: The output.
        tokens: Its tokens, with a last `</s>` if it is finished.
        score: `log_prob` / length^α, plus any coverage penalty; or, with `mbr_samples`, the mean
            chrF against the samples. Hypotheses are ranked by it.
        log_prob: The model's own log probability of the tokens, summed.
        token_log_probs: The same for each token.
        finished: False if `max_length` cut it.
        attention: On request, `[target, source]` weights, in the order of the source's words.
        source_tokens: On request, the tokens of the source, with a last `</s>`.
    """

    text: str
    tokens: list[str]
    score: float
    log_prob: float
    token_log_probs: list[float]
    finished: bool
    attention: np.ndarray | None = field(default=None, repr=False, compare=False)
    source_tokens: list[str] | None = None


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

    def __str__(self) -> str:
        rows = [("live", prefix) for prefix in self.live] + [("ended", p) for p in self.ended]
        lines = [
            f"  {kind:5} {prefix.log_prob:8.2f} {prefix.score:7.2f}  {' '.join(prefix.tokens)}"
            for kind, prefix in rows
        ]
        return "\n".join([f"step {self.length:<3}log prob   score", *lines])
