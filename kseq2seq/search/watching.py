"""A beam search of one input, step by step, with the candidates that it drops on the way."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from kseq2seq.common.hypotheses import BeamStep, Prefix
from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.step import IMPOSSIBLE, Nest


def watch(
    search: BeamSearch, state: Nest, to_tokens: Callable[[np.ndarray], list[str]]
) -> Iterator[BeamStep]:
    """Runs the search from the step function's first state, and tells what each step decided."""
    beams = search.start(state)
    while search.is_open(beams):
        # `advance` forgets the candidates that it does not keep, so they are computed here too.
        next_log_probs, state = search.step(
            tf.reshape(beams.last, [-1]), beams.state, search.context
        )
        candidates = search.candidates(beams.log_probs, tf.cast(next_log_probs, tf.float32), state)
        prefixes, beams = beams.prefixes[0].numpy(), search.advance(beams)
        length = prefixes.shape[1] + 1
        live = beams.prefixes[0][beams.log_probs[0] > IMPOSSIBLE].numpy().tolist()
        ended = beams.best.ids[0][beams.best.lengths[0] == length].numpy().tolist()
        step: dict[str, list[Prefix]] = {"live": [], "ended": [], "dropped": []}
        rows = zip(*(part[0].numpy().tolist() for part in candidates), strict=True)
        for log_prob, parent, token in sorted(rows, key=lambda row: -row[0]):
            ids, score = (
                [*prefixes[parent], token],
                log_prob / length**search.options.length_penalty,
            )
            fate = "live" if ids in live else "ended" if ids in ended else "dropped"
            if log_prob > IMPOSSIBLE:
                step[fate].append(Prefix(to_tokens(np.array(ids)), log_prob, score))
        yield BeamStep(length, **step)
