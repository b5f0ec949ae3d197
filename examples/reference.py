"""The whole method in plain NumPy: one sentence at a time, with no batches, padding or tricks.

`w` holds the weights, and vectors are rows, so W·x is written `x @ W`. With `weights_of(model)`,
these functions give the same numbers as the library.
"""

from types import SimpleNamespace

import numpy as np

SOS, EOS = 2, 3


def softmax(scores):
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


def gru(cell, x, state):
    """The next state: an update gate z mixes the old state with a new candidate."""
    W, U, b = cell
    (x_z, x_r, x_new), (s_z, s_r, s_new) = np.split(x @ W + b, 3), np.split(state @ U, 3)
    z, r = 1 / (1 + np.exp(-x_z - s_z)), 1 / (1 + np.exp(-x_r - s_r))
    return z * state + (1 - z) * np.tanh(x_new + r * s_new)


def encode(w, source):
    """The memory h, with a row for each source token, and the decoder's first state."""
    forward, backward = [np.zeros(w.encoder_units)], [np.zeros(w.encoder_units)]
    for first, last in zip(source, reversed(source), strict=True):
        forward.append(gru(w.forward, w.source_vectors[first], forward[-1]))
        backward.append(gru(w.backward, w.source_vectors[last], backward[-1]))
    h = np.hstack([forward[1:], backward[1:][::-1]])  # [source, 2·units]
    s = np.tanh(np.hstack([forward[-1], backward[-1]]) @ w.bridge + w.bridge_bias)
    return h, (s, np.zeros_like(s))


def bahdanau_step(w, token, state, h):
    s, _ = state
    alpha = softmax(np.tanh(s @ w.query + h @ w.keys) @ w.v)  # 1. Attend, from the previous state.
    a = alpha @ h  # The context: the memory's weighted average.
    s = gru(w.decoder, np.hstack([w.target_vectors[token], a]), s)  # 2. Recur, reading a.
    s_tilde = np.tanh(np.hstack([s, a]) @ w.combine + w.combine_bias)  # 3. Combine.
    return np.log(softmax(s_tilde @ w.output + w.output_bias)), (s, s_tilde)


def luong_step(w, token, state, h):
    s, s_tilde = state
    s = gru(w.decoder, np.hstack([w.target_vectors[token], s_tilde]), s)  # 1. Recur, reading s̃.
    alpha = softmax(h @ w.keys @ s / np.sqrt(len(s)))  # 2. Attend, from the new state.
    a = alpha @ h
    s_tilde = np.tanh(np.hstack([s, a]) @ w.combine + w.combine_bias)  # 3. Combine.
    return np.log(softmax(s_tilde @ w.output + w.output_bias)), (s, s_tilde)


def teacher_forcing(w, step, source, target):
    """The log probability of each target token, given the true ones before it. Both end in eos."""
    (h, state), found = encode(w, source), []
    for previous, token in zip([SOS, *target[:-1]], target, strict=True):
        log_probs, state = step(w, previous, state, h)
        found.append(log_probs[token])
    return found  # The loss is minus their mean.


def beam_search(w, step, source, k, max_length):
    """The best output's mean log probability, and its ids."""
    h, state = encode(w, source)
    beam, ended = [(0.0, [SOS], state)], []
    for length in range(1, max_length + 1):
        candidates = []
        for total, ids, state in beam:  # Extend every prefix by every token.
            log_probs, state = step(w, ids[-1], state, h)
            candidates += [(total + p, [*ids, token], state) for token, p in enumerate(log_probs)]
        candidates, beam = sorted(candidates, key=lambda candidate: -candidate[0]), []
        # Each of the k prefixes has one extension that ends, so k of the best 2k can go on.
        for total, ids, state in candidates[: 2 * k]:
            if ids[-1] == EOS or length == max_length:
                ended.append((total / length, ids[1:]))
            elif len(beam) < k:
                beam.append((total, ids, state))
    return max(ended)


def weights_of(model):
    """The weights of a `Seq2Seq` with one layer of `cell="gru"` on each side.

    It must have `attention="bahdanau"` or `"general"`, and `tie_embeddings=False`.
    """
    decoder, attention, w = model.decoder, model.decoder.attention, SimpleNamespace()
    w.source_vectors, w.target_vectors = (
        side.get_weights()[0] * side.scale
        for side in (model.source_embedding, model.target_embedding)
    )
    w.encoder_units = model.encoder.units
    w.forward, w.backward = (cell.get_weights() for cell in model.encoder.cells[0])
    W, U, b = decoder.cells[0].get_weights()
    w.decoder = np.vstack([W, decoder.feedback_kernel]), U, b
    w.bridge, w.bridge_bias = decoder.bridge.get_weights()
    w.combine, w.combine_bias = decoder.combine.get_weights()
    [w.keys] = attention.key_projection.get_weights()
    if attention.before_cell:
        [w.query], w.v = (
            attention.query_projection.get_weights(),
            attention.energy.kernel.numpy()[:, 0],
        )
    table, w.output_bias = model.core.output_layer.get_weights()
    w.output = table.T
    return w
