"""Search over models that are tables, against enumeration in plain Python."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import kseq2seq as ks
from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.exhaustive import exhaustive_search
from kseq2seq.search.sampling import Sampler
from kseq2seq.search.top_k import top_k

END = 0


def trigram_step(ids, before, tables):
    """Each input has its own table; the state is the token before the last."""
    rows = tf.range(tf.size(ids)) // (tf.size(ids) // tf.shape(tables)[0])
    return tf.gather_nd(tables, tf.stack([rows, before, ids], axis=1)), ids


def random_tables(seed, count=1):
    return np.log(np.random.default_rng(seed).dirichlet([0.7] * 3, (count, 3, 3))).astype("float32")


def search(tables, **options):
    state = tf.zeros([len(tables)], tf.int32)
    result = ks.beam_search(
        trigram_step, state, context=tf.constant(tables), start_id=END, end_id=END, **options
    )
    return listed(result)


def listed(result):
    return [
        [(tuple(ids[:n]), score) for ids, n, score in zip(*row, strict=True) if n]
        for row in zip(*(part.numpy() for part in result), strict=True)
    ]


def enumerated(table, max_length, length_penalty):
    found = []
    for length in range(1, max_length + 1):
        for ids in itertools.product(range(3), repeat=length):
            if END not in ids[:-1] and (ids[-1] == END or length == max_length):
                path = (END, END, *ids)
                total = sum(table[path[i : i + 3]] for i in range(length))
                found.append((ids, total / length**length_penalty))
    return sorted(found, key=lambda item: -item[1])


def assert_same(found, expected):
    assert [ids for ids, _ in found] == [ids for ids, _ in expected]
    assert [s for _, s in found] == pytest.approx([s for _, s in expected], abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0.0, 1.0]))
def test_a_wide_beam_and_exhaustive_search_equal_enumeration(seed, limit, penalty):
    tables = random_tables(seed)
    expected = enumerated(tables[0], limit, penalty)[:4]
    options = {"n_best": 4, "length_penalty": penalty}
    assert_same(search(tables, beam_size=16, max_length=tf.constant(limit), **options)[0], expected)
    ranking = ks.SearchOptions(**options)
    whole = BeamSearch(trigram_step, tf.constant(tables), END, END, tf.constant([limit]), ranking)
    assert_same(listed(exhaustive_search(whole, tf.constant([0])))[0], expected)


def test_two_tokens_give_exactly_seven_sequences():
    tables = random_tables(0)
    [found] = search(tables, beam_size=16, n_best=16, max_length=2)
    assert_same(found, enumerated(tables[0], 2, 1.0))
    assert (len(found), sum(ids[-1] == END for ids, _ in found)) == (7, 3)


@given(st.integers(0, 10**6))
def test_a_beam_of_one_is_greedy(seed):
    tables, path = random_tables(seed), [END, END]
    while len(path) == 2 or (path[-1] != END and len(path) < 10):
        path.append(tables[0, path[-2], path[-1]].argmax())
    assert search(tables, beam_size=1, max_length=8)[0][0][0] == tuple(path[2:])


@given(st.integers(0, 10**6))
def test_n_best_and_neighbours_do_not_change_the_winner(seed):
    tables, limits = random_tables(seed, 3), tf.constant([3, 12, 6])
    together = search(tables, n_best=5, max_length=limits)
    for index in range(3):
        assert_same(search(tables[index, None], max_length=limits[index])[0], together[index][:1])


def test_a_longer_hypothesis_wins_after_normalisation():
    table = np.log([[0.6, 0.39, 0.01], [0.01, 0.01, 0.98], [0.98, 0.01, 0.01]], dtype="float32")
    tables = np.tile(table, (1, 3, 1, 1))
    assert search(tables, beam_size=2)[0][0][0] == (1, 2, END)
    assert search(tables, beam_size=2, length_penalty=0)[0][0][0] == (END,)


@given(st.integers(1, 2500), st.integers(1, 10))
def test_the_two_stage_top_k_equals_sorting(size, count):
    scores = np.random.default_rng(size).permutation(3 * size).reshape(3, size).astype("float32")
    scores[1] = np.sort(scores[1])  # The best crowd into the last, partly filled block.
    best, ids = top_k(tf.constant(scores), count)
    assert np.array_equal(ids, np.argsort(-scores)[:, :count])
    assert np.array_equal(best, np.take_along_axis(scores, ids.numpy(), 1))


@given(st.integers(1, 2500), st.integers(1, 10))
def test_rows_that_compete_in_the_top_k_equal_sorting_their_sums(size, count):
    draw = np.random.default_rng(size)
    scores = draw.permutation(6 * size).reshape(6, size).astype("float32")
    offsets = np.array([[0, 0.25, 3.5], [-np.inf, 0.5, 0]], "float32")
    totals = (scores + offsets.reshape(6, 1)).reshape(2, -1)
    best, places = top_k(tf.constant(scores), count, tf.constant(offsets))
    assert np.array_equal(best, -np.sort(-totals)[:, :count])
    assert np.array_equal(best, np.take_along_axis(totals, places.numpy(), 1))


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (Sampler(), [0.1, 0.5, 0.15, 0.25]),
        (Sampler(top_k=2), [0, 0.5, 0, 0.25]),
        (Sampler(top_p=0.8), [0, 0.5, 0.15, 0.25]),
        (Sampler(top_k=9, top_p=0.01), [0, 1, 0, 0]),
    ],
)
def test_samples_follow_their_distribution(sampler, expected):
    ids = sampler.draw(tf.math.log([[0.1, 0.5, 0.15, 0.25]] * 8000), tf.linspace(0.0, 1.0, 8000))
    shares = np.bincount(ids, minlength=4) / 8000
    assert shares == pytest.approx(np.divide(expected, sum(expected)), abs=0.001)
    assert ((shares > 0) == (np.array(expected) > 0)).all()


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [(0.5, [1, 25, 0, 16]), (1e-38, [0, 1, 0, 0]), (1e38, [1, 1, 0, 1])],
)
def test_the_temperature_is_a_power(temperature, expected):
    log_probs, noise = tf.math.log([[0.1, 0.5, 0, 0.4]] * 8000), tf.linspace(0.0, 1.0, 8000)
    shares = np.bincount(Sampler().draw(log_probs, noise, temperature), minlength=4) / 8000
    assert shares == pytest.approx(np.divide(expected, sum(expected)), abs=0.001)


@pytest.mark.parametrize(
    "options", [{"beam_size": 0}, {"n_best": 6}, {"max_length": 0}, {"length_penalty": -1}]
)
def test_wrong_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}"):
        search(random_tables(0), **options)
