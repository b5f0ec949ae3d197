"""Runs a beam search on a batch that shrinks, as the inputs that are settled leave it.

The result is that of `BeamSearch.run`, and comes sooner. But the step function then sees fewer and
fewer rows, which the public `beam_search` cannot ask of a user's function.
"""

from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from kseq2seq.search.beam import Beams, BeamSearch
from kseq2seq.search.step import Nest, SearchResult, loop, take_rows

_OPEN_SHARE = 7 / 8
"""Shrinking copies the context, so it waits until an eighth of the inputs can leave."""


class _Batch(NamedTuple):
    """The inputs that are still searched, and the results of all."""

    beams: Beams
    context: Nest
    limits: tf.Tensor
    places: tf.Tensor
    """Where each remaining input stood in the whole batch."""

    results: SearchResult


def run_shrinking(search: BeamSearch, state: Nest) -> SearchResult:
    """Searches to the end, from the step function's first state."""

    def run_and_shrink(batch: _Batch) -> _Batch:
        remaining = replace(search, context=batch.context, limits=batch.limits)
        beams = remaining.run(batch.beams, _OPEN_SHARE)
        results = tf.nest.map_structure(
            lambda whole, part: tf.tensor_scatter_nd_update(whole, batch.places[:, None], part),
            batch.results.padded(tf.shape(beams.best.ids)[-1]),
            beams.best,
        )
        kept = tf.cast(tf.where(remaining.is_open(beams))[:, 0], tf.int32)
        return _Batch(
            beams=_take_inputs(beams, kept),
            context=take_rows(batch.context, kept),
            limits=take_rows(batch.limits, kept),
            places=take_rows(batch.places, kept),
            results=results,
        )

    # The first step needs only one prefix. The graph is not told so, since the beam then widens.
    beams = search.start(state, width=tf.compat.v1.placeholder_with_default(1, []))
    places = tf.range(tf.size(search.limits))
    whole = _Batch(beams, search.context, search.limits, places, results=beams.best)
    return loop(lambda batch: tf.size(batch.places) > 0, run_and_shrink, whole).results.trimmed()


def _take_inputs(beams: Beams, inputs: tf.Tensor) -> Beams:
    """The beams of some inputs. Only the state has a row for each prefix, not each input."""
    rows = tf.reshape(inputs[:, None] * beams.width + tf.range(beams.width), [-1])
    return take_rows(beams._replace(state=()), inputs)._replace(state=take_rows(beams.state, rows))
