import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import PLAINEST, digits, favour, numbers, tiny_model

import kseq2seq as ks
from kseq2seq.common import progress
from kseq2seq.text.tokenizer import PlainTokenizer

UNSEEN = numbers(40, seed=7)


def test_it_has_learned_and_keeps_the_order(trained):
    outputs = trained.translate([*UNSEEN.sources, "", " "], batch_size=7)
    assert outputs[-2:] == ["", ""]
    assert ks.metrics.sequence_error_rate(outputs[:-2], UNSEEN.targets).score <= 10
    assert trained.translate([]) == trained.search([]) == trained.sample([]) == []


def test_hypotheses_agree_with_score_and_with_stepping(trained):
    [found] = trained.search(["1 2 3"], n_best=5, length_penalty=0.7, return_attention=True)
    assert found[0].tokens == ["3", "2", "1", "</s>"]
    assert [h.score for h in found] == sorted((h.score for h in found), reverse=True)
    by_text = trained.score(["1 2 3"] * 5, [h.text for h in found])
    assert by_text == trained.score(["1 2 3"] * 5, [h.tokens for h in found])
    for hypothesis, score in zip(found, by_text, strict=True):
        assert hypothesis.score == pytest.approx(
            score.log_prob / len(hypothesis.tokens) ** 0.7, abs=1e-4
        )
        step, state, source = trained.core.start(tf.constant([[5, 6, 7, 3]]))
        ids = [2, *map(trained.target_tokenizer.vocabulary.index, hypothesis.tokens)]
        for time, last in enumerate(ids[:-1]):
            log_probs, state, weights = step(tf.constant([last]), state, source)
            assert_allclose(hypothesis.attention[time], weights[0], atol=1e-4)
            assert_allclose(
                hypothesis.token_log_probs[time], log_probs[0, ids[time + 1]], atol=1e-4
            )


def test_the_cap_is_for_each_sentence_and_cuts_nothing_off():
    model = favour(tiny_model(**PLAINEST), **{"</s>": -50})
    texts = ["1", "1 2 3 4 5 6 7 8 9"]
    [[short], [long]] = model.search(texts)
    assert (len(short.tokens), len(long.tokens), short.finished) == (12, 20, False)
    assert short.text.split() == short.tokens
    assert model.translate(texts[::-1]) == [long.text, *model.translate(texts[:1])]
    assert len(model.translate(texts, max_length=30)[0].split()) == 30


def test_output_is_always_one_visible_line():
    model = tiny_model(tokenizer=ks.SubwordTokenizer.train(["a b c"]), **PLAINEST)
    tokens = ["</s>", "▁", "<0x0A>", "<0x20>", "<unk>", "<pad>", "<s>"]
    for likeliest in tokens:  # One model, since tracing its searches is most of the work.
        favour(model, **dict.fromkeys(tokens, 0) | {"</s>": 20} | {likeliest: 30})
        [found] = model.search(["a"], n_best=5)
        for text in [h.text for h in found] + model.sample(["a"] * 5):
            assert text.strip(), likeliest
            assert text.splitlines() == [text], likeliest
        assert found[0].score == pytest.approx(found[0].log_prob / len(found[0].tokens), abs=1e-3)


def test_a_wide_beam_equals_exhaustive_search():
    model = tiny_model(tokenizer=ks.WordTokenizer(["a", "b", "c"]), **PLAINEST)
    options = {"n_best": 6, "max_length": 4, "min_length": 3, "no_repeat_ngram_size": 2}
    wide = model.search(["a b", "c"], beam_size=100, **options)
    exact = model.search(["a b", "c"], exhaustive=True, **options)
    assert [[h.tokens for h in row] for row in wide] == [[h.tokens for h in row] for row in exact]
    with pytest.raises(ValueError, match="Lower `max_length`"):
        model.search(["a"], exhaustive=True, max_length=30)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_exactly_the_repeated_ngrams_are_blocked(size):
    def repeats(tokens):
        ngrams = [tuple(tokens[i : i + size]) for i in range(len(tokens) - size + 1)]
        return len(set(ngrams)) < len(ngrams)

    model = tiny_model(tokenizer=ks.WordTokenizer(["a", "b"]), **PLAINEST)
    options = {"exhaustive": True, "n_best": 100, "max_length": 5}
    [every] = model.search(["a"], **options)
    [blocked] = model.search(["a"], no_repeat_ngram_size=size, **options)
    assert [h.tokens for h in blocked] == [h.tokens for h in every if not repeats(h.tokens)]


def test_min_length_counts_eos():
    model = favour(tiny_model(**PLAINEST), **{"</s>": 30})
    assert len(model.search(["1"], min_length=15)[0][0].tokens) == 15


def test_sampling(trained):
    texts = [*UNSEEN.sources, ""]
    hot = [trained.sample(texts, temperature=3, seed=seed) for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]
    assert trained.sample(texts, top_k=1) == trained.translate(texts, beam_size=1)


def test_beam_steps_show_the_search(trained):
    steps = trained.beam_steps("1 2 3", beam_size=3)
    [[best]] = trained.search(["1 2 3"], beam_size=3)
    assert [step.live[0].tokens for step in steps[:3]] == [["3"], ["3", "2"], ["3", "2", "1"]]
    assert steps[3].ended[0] == (
        best.tokens,
        *(pytest.approx(x, abs=1e-4) for x in (best.log_prob, best.score)),
    )
    assert "3 2 1 </s>" in str(steps[3])
    assert len(steps[1].dropped) == 3 - len(steps[1].ended)
    assert "dropped" in str(steps[1])


def test_encode_gives_the_context_vectors(trained):
    vectors = trained.encode(["1", "4 5 6"])
    assert_allclose(
        vectors[0], trained.core.encode(tf.constant([[5, 3]])).encoder_state[0], atol=1e-5
    )
    assert trained.encode([]).shape == (0, 64)


def test_a_reversed_source_is_read_backwards_and_shown_forwards():
    plain, reverse = (tiny_model(reverse_source=flag) for flag in (False, True))
    reverse.set_weights(plain.get_weights())
    ids, fed = tf.constant([[5, 6, 7]]), tf.constant([[2, 4]])
    logits, attention = reverse.core(ids, fed)
    expected_logits, expected_attention = plain.core(ids[:, ::-1], fed)
    assert_allclose(logits, expected_logits, atol=1e-5)
    assert_allclose(attention, expected_attention[..., ::-1], atol=1e-5)


def test_one_trace_serves_every_shape(trained):
    trained.translate(["1"])
    misses = trained.translator.graphs._trace.cache_info().misses
    for length in range(1, 51):
        trained.translate(["1 " * length] * (1 + length % 3), max_length=4)
    for length in (2, 3, 5):
        [output] = trained.translate(["1 2 3 4 5 6"], min_length=length, max_length=length + 1)
        assert len(output.split()) in (length - 1, length, length + 1)
    assert trained.translator.graphs._trace.cache_info().misses == misses


def test_each_source_is_tokenized_once(trained, monkeypatch):
    read, to_ids = [], PlainTokenizer.to_ids
    monkeypatch.setattr(PlainTokenizer, "to_ids", lambda self, x: read.extend(x) or to_ids(self, x))
    trained.search(["1 2", "3"], n_best=2, return_attention=True, batch_size=1, verbose=False)
    assert read == ["1 2", "3"]


def test_long_work_shows_progress_on_standard_error(trained, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_IN_A_LOG", 0.001)
    trained.translate(UNSEEN.sources, batch_size=8)
    out, err = capsys.readouterr()
    assert not out
    assert f"/{len(set(UNSEEN.sources))} texts" in err
    assert not {"\x1b", "\r", "\b"} & set(err)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: m.translate(["1", "1 " * 1025]), "Text 2.*1,025 tokens; the limit is 1024"),
        (lambda m: m.translate(["1"], beam=3), "`beam` is not a search option"),
        (lambda m: m.translate(["1"], n_best=2), "use `search`"),
        (lambda m: m.translate(["1"], min_length=5, max_length=3), "`min_length`"),
        (lambda m: m.translate(["1"], min_length=20, no_repeat_ngram_size=1), "no output"),
        (lambda m: m.sample(["1"], beam_size=2), "`beam_size` does not apply"),
        (lambda m: m.sample(["1"], temperature=0), "`temperature`"),
        (lambda m: m.score(["1"], ["1", "2"]), "equally many"),
        (lambda m: m.score(["1"], [["x"]]), "'x' is not in the vocabulary"),
        (lambda _: ks.Seq2Seq(ks.Decoder(), ks.Decoder(), digits()), "`encoder`"),
        (
            lambda _: tiny_model(decoder={"attention": None}).search(["1"], return_attention=True),
            "no attention",
        ),
    ],
)
def test_bad_input(trained, action, message):
    with pytest.raises(ValueError, match=message):
        action(trained)
