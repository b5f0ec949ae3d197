"""Beam search in NumPy, for a batch, over any engine. It finds what kseq2seq's own search finds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kseq2seq.export.runtime.bans import Bans
from kseq2seq.export.runtime.engines import Engine

Ids = tuple[int, ...]


class Ended(NamedTuple):
    """An output that ends in eos, or that the length limit has cut."""

    ids: Ids
    score: float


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

    def run(self, source_ids: np.ndarray, limits: np.ndarray) -> list[list[Ended]]:
        """The `n_best` outputs of each source, best first.

        Args:
            source_ids: `[batch, length]`, with eos and then zeros.
            limits: `[batch]`: the most tokens that each output may have.
        """
        arrays, forms = self.engine.encode(source_ids), self.bans.start(source_ids)
        ended: list[list[Ended]] = [[] for _ in limits]
        places = np.arange(len(limits))  # Where the sources that are still searched stood at first.
        prefixes = np.full([len(limits), 1], self.sos, np.int32)  # [batch·beam, length]
        totals = np.zeros([len(limits), 1], np.float32)  # [batch, beam]; −∞ for an empty place
        best_scores = np.full([len(limits), self.n_best], -np.inf)  # Rising.
        while len(places):
            # 1. Ask the model for the next token of every prefix: [batch·beam, vocabulary].
            length, (batch, width) = prefixes.shape[1], totals.shape
            arrays |= self.engine.step(arrays | {"token": prefixes[:, -1].copy()})
            log_probs = arrays.pop("log_probs")
            self.bans.apply(log_probs, forms, room=np.repeat(limits - length, width))
            log_probs += totals.reshape(-1, 1)

            # 2. Take each source's likeliest extensions: twice the beam, since some may end.
            count = 1 if self.beam_size == 1 else 2 * self.beam_size
            totals, columns = top_k(log_probs.reshape(batch, -1), count)  # [batch, count]
            parents, tokens = np.divmod(columns, log_probs.shape[1])
            parents += width * np.arange(batch)[:, None]  # As rows of `prefixes`.

            # 3. Those that end leave the beam, and compete by their normalised score.
            ends = (tokens == self.eos) | (length >= limits[:, None])
            scores = np.where(ends, totals / length**self.length_penalty, -np.inf)
            at = np.nonzero(scores > best_scores[:, :1])
            outputs = np.column_stack([prefixes[parents[at], 1:], tokens[at]]).tolist()
            for place, ids, score in zip(places[at[0]], outputs, scores[at].tolist(), strict=True):
                ended[place].append(Ended(tuple(ids), score))
            best_scores = np.sort(np.hstack([best_scores, scores]))[:, -self.n_best :]

            # 4. A prefix has hope if it would beat the outputs that have ended, given probability 1
            # for all further tokens. A source that has no such prefix leaves the batch.
            totals[ends] = -np.inf
            best_cases = totals / limits[:, None] ** self.length_penalty
            hopes = np.count_nonzero(best_cases > best_scores[:, :1], axis=1)
            kept, width = np.flatnonzero(hopes), min(self.beam_size, hopes.max())
            places, limits, best_scores = places[kept], limits[kept], best_scores[kept]

            # 5. The likeliest of the others are the next beam. Each takes its parent's state.
            live = kept[:, None], np.argsort(-totals[kept], kind="stable")[:, :width]
            totals, parents, tokens = totals[live], parents[live].ravel(), tokens[live].ravel()
            prefixes = np.hstack([prefixes[parents], tokens[:, None]], dtype=np.int32)
            forms = self.bans.after(forms, parents, tokens)
            for name, array in arrays.items():
                if name.startswith("state"):
                    arrays[name] = array[parents]
                elif len(kept) < batch:
                    arrays[name] = array[kept]
        return [sorted(own, key=lambda output: -output.score)[: self.n_best] for own in ended]


def backward_log_probs(
    engine: Engine, source_ids: np.ndarray, outputs: list[list[Ids]], sos: int, eos: int
) -> np.ndarray:
    """`[batch, n]`: how likely the backward models find each source's outputs, in reverse."""
    count, length = max(1, *map(len, outputs)), max([1, *(len(x) for own in outputs for x in own)])
    labels = np.zeros([len(outputs), count, length], np.int32)
    for rows, own in zip(labels, outputs, strict=True):
        for row, ids in zip(rows, own, strict=False):
            row[: len(ids)] = (*ids[-2::-1], eos) if ids[-1] == eos else ids[::-1]
    arrays = engine.encode(source_ids)
    arrays |= {name: x.repeat(count, axis=0) for name, x in arrays.items() if "state" in name}
    tokens, totals = np.full(len(outputs) * count, sos, np.int32), np.zeros(1)
    for following in labels.reshape(-1, length).T:
        arrays |= engine.step(arrays | {"token": tokens})
        log_probs = arrays.pop("log_probs")[np.arange(len(following)), following]
        tokens, totals = following.copy(), totals + np.where(following > 0, log_probs, 0)
    return np.reshape(totals, [-1, count])


def top_k(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` highest scores of each row, highest first, and their columns."""
    rows, size = np.arange(len(scores))[:, None], scores.shape[1]
    if size <= count:
        columns = np.broadcast_to(np.arange(size), scores.shape)
    elif size < 100 * count:
        columns = np.argpartition(scores, -count)[:, -count:]
    else:
        # A long row is dealt into groups of 16. The highest scores all lie in the groups with the
        # highest maxima, or among the few that are left over.
        groups = size // 16
        maxima = scores[:, : 16 * groups].reshape(-1, 16, groups).max(axis=1)
        best_groups = np.argpartition(maxima, -count)[:, -count:]
        members = (best_groups[:, :, None] + groups * np.arange(16)).reshape(len(scores), -1)
        columns = np.hstack([members, np.tile(np.arange(16 * groups, size), [len(scores), 1])])
    columns = columns[rows, np.argsort(-scores[rows, columns])[:, :count]]
    return scores[rows, columns], columns
