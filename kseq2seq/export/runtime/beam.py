"""Beam search in NumPy, over any engine. It finds what kseq2seq's own search finds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kseq2seq.export.runtime.bans import Bans, Form
from kseq2seq.export.runtime.engines import Engine

_LOWEST = np.finfo(np.float32).min


class Prefix(NamedTuple):
    """An output so far."""

    ids: tuple[int, ...]
    log_prob: float
    form: Form
    parent: int
    """The place in the last beam of the prefix that it extends."""


class Ended(NamedTuple):
    """An output that ends in eos, or that the length limit has cut."""

    ids: tuple[int, ...]
    score: float


@dataclass
class Beam:
    """The search for one source."""

    source: tuple[int, ...]
    limit: int
    """The most tokens that an output may have."""

    live: list[Prefix]
    """The prefixes that go on, best first. The search is over when there are none."""

    ended: list[Ended]
    """The best outputs so far, best first."""


@dataclass(frozen=True)
class BeamSearch:
    """A model, and the options of a search."""

    engine: Engine
    bans: Bans
    sos: int
    eos: int
    beam_size: int
    n_best: int
    length_penalty: float

    def run(self, sources: list[tuple[int, ...]], limits: list[int]) -> list[list[Ended]]:
        """The `n_best` outputs of each source. The sources are one batch for the engine."""
        beams = [
            Beam(source, limit, live=[Prefix((), 0.0, self.bans.start(source), 0)], ended=[])
            for source, limit in zip(sources, limits, strict=True)
        ]
        longest = max(map(len, sources))
        padded = [[*source, self.eos] + [0] * (longest - len(source)) for source in sources]
        arrays = self.engine.encode(np.array(padded, np.int32))
        batch, tokens = beams, [self.sos] * len(beams)
        while batch:
            # 1. Ask the model for the next token of every prefix: [sources, width, vocabulary].
            arrays |= self.engine.step(arrays | {"token": np.array(tokens, np.int32)})
            width = len(tokens) // len(batch)
            log_probs = arrays.pop("log_probs").reshape(len(batch), width, -1)
            for beam, own_log_probs in zip(batch, log_probs, strict=True):
                self._advance(beam, own_log_probs)

            # 2. Each prefix takes its parent's state. A short beam repeats its prefixes, since
            # the model needs equally many for each source.
            still_open = [place for place, beam in enumerate(batch) if beam.live]
            rows, tokens = [], []
            for place in still_open:
                for prefix in (batch[place].live * self.beam_size)[: self.beam_size]:
                    rows.append(place * width + prefix.parent)
                    tokens.append(prefix.ids[-1])

            # 3. The sources whose search is over leave the batch.
            for name, array in arrays.items():
                if name.startswith("state"):
                    arrays[name] = array[rows]
                elif len(still_open) < len(batch):
                    arrays[name] = array[still_open]
            batch = [batch[place] for place in still_open]
        return [beam.ended for beam in beams]

    def _advance(self, beam: Beam, log_probs: np.ndarray) -> None:
        """Makes the beam's prefixes one token longer, given `[width, vocabulary]` numbers."""
        length, totals = len(beam.live[0].ids) + 1, log_probs[: len(beam.live)]
        totals += np.array([prefix.log_prob for prefix in beam.live], np.float32)[:, None]
        for row, prefix in zip(totals, beam.live, strict=True):
            row += self.bans.penalties(prefix.form, beam.limit - length)

        # Of the likeliest extensions, those that end compete by their score. The others go on.
        count, going_on = 1 if self.beam_size == 1 else 2 * self.beam_size, []
        for parent, token, total in likeliest(totals, count):
            if token == self.eos or length == beam.limit:
                score = total / length**self.length_penalty
                beam.ended.append(Ended((*beam.live[parent].ids, token), score))
            else:
                going_on.append((parent, token, total))
        beam.ended = sorted(beam.ended, key=lambda output: -output.score)[: self.n_best]

        # A prefix is given up if it would lose even with probability 1 for all further tokens.
        to_beat = beam.ended[-1].score if len(beam.ended) == self.n_best else -math.inf
        divisor, last, beam.live = beam.limit**self.length_penalty, beam.live, []
        for parent, token, total in going_on[: self.beam_size]:
            if total / divisor > to_beat:
                form = self.bans.after(last[parent].form, token)
                beam.live.append(Prefix((*last[parent].ids, token), total, form, parent))


def likeliest(scores: np.ndarray, count: int) -> Iterable[tuple[int, int, float]]:
    """The `count` highest finite scores, highest first, each after its row and its column."""
    # Deal the scores into groups. The best all reach the `count`th highest of the groups' maxima,
    # which spares sorting the rest.
    flat, groups = scores.ravel(), scores.size // 16
    maxima = flat[: 16 * groups].reshape(16, groups).max(axis=0)
    floor = np.partition(maxima, -count)[-count] if groups >= count else -np.inf
    places = np.flatnonzero(flat >= max(floor, _LOWEST))
    places = places[np.argsort(-flat[places], kind="stable")[:count]]
    rows, columns = np.divmod(places, scores.shape[1])
    return zip(rows.tolist(), columns.tolist(), flat[places].tolist(), strict=True)
