"""One bound on the work of a search, so that options which multiply cannot exhaust the machine."""

from typing import Any

from kseq2seq.search.options import SearchOptions

MAX_COST = 1_000_000

BATCH_COST = 640
"""A batch holds about this many hypotheses at most, which bounds its memory."""

TOO_COSTLY = (
    f"The search would cost more hypotheses times steps than the limit of {MAX_COST:,}. Lower "
    "`beam_size`, `mbr_samples` or `max_length`, give fewer or shorter phrases, or split the text."
)


def step_cost(options: SearchOptions, required_tokens: Any, banned_phrases: Any) -> Any:
    """The work of one step for one text, counted in hypotheses of a plain beam.

    Times the length limit, it may be at most `MAX_COST`. The counts may be numbers or tensors.
    """
    hypotheses = options.mbr_samples or options.beam_size * (1 + required_tokens)
    # Samples are compared with one another, and so are the beams of a grid.
    compared = options.mbr_samples or options.beam_size * required_tokens
    return hypotheses * (1 + banned_phrases / 16 + compared / 25)
