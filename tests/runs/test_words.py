"""Tags, monotonic attention, made-up pairs and the words preset."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from toys import (
    FEW,
    PLAINEST,
    PLAINEST_SETTINGS,
    assert_same_weights,
    stop_after,
    tiny_model,
    tsv,
    verbs,
)

import kseq2seq as ks
from kseq2seq.data.made_up import NewStems
from kseq2seq.tool.runs.building import with_new_tokens
from kseq2seq.tool.runs.planning import plan

TEST = verbs(30, seed=7)
ROWS = "sagen\tsagte\tV;PST\nsagen\tsagt\tV;PRS\ngehen\tging\tV;PST\n"


def test_features_come_from_a_position_or_a_name_and_stay_with_the_source(write):
    expected = [("sagen\tV;PST", "sagte"), ("sagen\tV;PRS", "sagt"), ("gehen\tV;PST", "ging")]
    plain, named = (
        write("a.tsv", ROWS),
        write("b.csv", "Lemma,Form,Tags\n" + ROWS.replace("\t", ",")),
    )
    middle = write("c.tsv", "".join(f"{source}\t{target}\n" for source, target in expected))
    assert list(ks.read_table(plain, features=2)) == expected
    assert list(ks.read_table(named, features="tags")) == expected
    assert list(ks.read_table(middle, features=1)) == expected
    assert list(ks.stream_table(plain, features=2)) == expected
    assert next(iter(ks.stream_table(plain, features=2).swap())) == ("sagte\tV;PST", "sagen")
    assert (ks.read_table(plain, features=2) + ks.read_table(middle, features=1)).has_tags
    assert ks.read_table(plain, features=2).swap().swap() == ks.read_table(plain, features=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": 5}, "has no column 5"),
        ({"features": "tags"}, "no columns named 'tags'"),
        ({"features": 1, "columns": [0, 1]}, "`features` names a side"),
        ({"features": 1.0}, "`features` must be a name"),
    ],
)
def test_a_wrong_column_of_features_is_named(options, message, write):
    with pytest.raises(ValueError, match=message):
        ks.read_table(write("a.tsv", ROWS), **options)


def test_each_tag_is_one_token_in_any_order():
    tokenizer = ks.TaggedTokenizer(ks.CharacterTokenizer(["a", "V"]), ["V", "a b", "서"])
    texts = ["aV\tV;a b", " aV \t a  b ;;V;V;X\t", "a\t\u1109\u1165", "a", "\tV", ""]
    expected = [[4, 5, 6, 7], [4, 5, 6, 7], [4, 8], [4], [], []]
    assert tokenizer.tokenize(texts).to_list() == expected


def test_the_preset_learns_to_follow_tags_and_passes_an_unseen_letter_through(inflector):
    assert isinstance(inflector.decoder.attention, ks.MonotonicAttention)
    right = np.equal(inflector.translate(TEST.sources), TEST.targets)
    assert right.mean() >= 0.9
    texts = ["Ølaben\tPST;V", "Ølaben\tV;PTCP", "ka고len\tV;PRS"]
    # A capital is put back at the start of the form.
    assert inflector.translate(texts) == ["Ølabte", "Geølabt", "ka고lt"]


def test_unseen_and_missing_tags_get_a_notice(inflector):
    with pytest.warns(
        UserWarning, match=r"never seen the tags 'FUT' \(text 2\).*none are given \(text 3"
    ):
        outputs = inflector.translate(["laben\tV;PST", "laben\tV;FUT;PST", "laben"])
    assert outputs[0] == outputs[1]


def test_tags_through_the_command(inflector, inflector_folder, run, write, monkeypatch):
    monkeypatch.setattr(
        "kseq2seq.tool.runs.loading.load", lambda _: inflector
    )  # It keeps its graphs.
    assert run("translate", inflector_folder, write("texts", "laben\tV;PST\n")) == "labte\n"
    pairs = write("pairs.tsv", "laben\tlabte\tV;PST\n")
    assert "sequence_error_rate  0.00" in run("evaluate", inflector_folder, pairs, "--features", 2)


def test_a_model_that_reads_tags_as_text_says_so(write):
    corpus = ks.read_table(write("a.tsv", ROWS), features=2)
    model = tiny_model(**PLAINEST)
    model.compile()
    with pytest.warns(UserWarning, match="reads their tags as ordinary text"):
        model.fit(corpus, epochs=0, verbose=0)


def test_fine_tuning_adds_letters_and_tags_and_keeps_the_old_ones(inflector):
    grown = with_new_tokens(inflector, ks.Corpus(["zyben\tV;FUT"], ["zybwird"]))
    assert grown.source_tokenizer.tags == [*inflector.source_tokenizer.tags, "FUT"]
    old, new = (
        dict(zip(m.source_tokenizer.vocabulary, m.source_embedding.embeddings.numpy(), strict=True))
        for m in (inflector, grown)
    )
    assert new.keys() - old.keys() == {"z", "y", "w", "[FUT]"}
    assert all(np.array_equal(new[token], vector) for token, vector in old.items())


def test_monotonic_attention_follows_its_equations():
    random, attention = np.random.default_rng(0), ks.MonotonicAttention(2)
    attention.build((None, None, 4), (None, None, 6))
    for weight in attention.jumps.weights:
        weight.assign(random.normal(size=weight.shape))
    mask = tf.constant([[True] * 7 + [False]])
    keys = attention.prepare(tf.constant(random.normal(size=(1, 8, 6)), tf.float32), mask)

    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    state, last = attention.initial_state(mask)[:, None], {-1: 1.0}
    for query in random.normal(size=(3, 4)).astype(np.float32):
        chances = softmax(query @ attention.jumps.kernel.numpy() + attention.jumps.bias.numpy())
        prior = [
            sum(p * last.get(i - jump, 0) for jump, p in zip(range(-1, 5), chances, strict=False))
            + chances[6] / 7
            for i in range(7)
        ]
        heads = (query @ attention.query_projection.kernel.numpy()).reshape(2, 2)
        scores = np.einsum("hw,hsw->hs", heads, keys.keys[0, :, :7]) / 2**0.5
        weights = np.array([softmax(scores[0] + np.log(prior)), softmax(scores[1])])
        context = np.einsum("hs,hsw->hw", weights, keys.values[0, :, :7]).ravel()
        found = attention(tf.constant(query[None, None]), keys, state)
        np.testing.assert_allclose(found.weights[0, 0], [*weights[0], 0], atol=1e-3)
        np.testing.assert_allclose(found.context[0, 0], context, atol=1e-3)
        state, last = found.state, dict(enumerate(weights[0]))


def test_new_stems_change_the_shared_stretch_alike_on_both_sides():
    corpus = verbs(100)
    letters = ks.CharacterTokenizer.train(corpus.targets + ["n"], placeholders=True)
    tagged = ks.TaggedTokenizer.around(letters, corpus.sources)
    pairs = list(zip(tagged.to_ids(corpus.sources), letters.to_ids(corpus.targets), strict=True))
    recipe, random, changed = NewStems(pairs, letters), np.random.default_rng(0), 0
    forms = {"[PST]": "{}te", "[PRS]": "{}t", "[PTCP]": "ge{}t"}
    for pair in pairs:
        source, target = map(tagged.to_tokens, made_up := recipe(pair, random))
        assert "".join(target) == forms[source[-2]].format("".join(source[:-4]))
        assert np.array_equal(made_up[0][-6:], pair[0][-6:])
        changed += not np.array_equal(made_up[0], pair[0])
    assert changed > 60


def test_made_up_pairs_are_resumed_and_never_reach_validation(tmp_path, monkeypatch):
    made_up, recipe = [], NewStems.__call__
    monkeypatch.setattr(NewStems, "__call__", lambda *x: made_up.append(x) or recipe(*x))
    corpus = ks.Corpus([source.split()[0] for source in TEST.sources], TEST.targets)
    letters = ks.CharacterTokenizer.train(corpus.sources + corpus.targets)

    def fit(folder, *callbacks):
        keras.utils.set_random_seed(0)
        model = tiny_model(tokenizer=letters, made_up=1.0, **PLAINEST)
        model.compile()
        callbacks = [*callbacks, ks.Checkpoint(tmp_path / folder)]
        model.fit(corpus, validation_data=corpus, batch_size=8, callbacks=callbacks, verbose=0)
        return model

    alone = fit("alone")
    fit("stopped", stop_after(2))
    assert_same_weights(fit("stopped"), alone)
    # Two epochs in all; and each of the three fits first tries the pairs, to see how long they get.
    assert len(made_up) == (2 + 3) * len(corpus)
    log_probs = [p for s in alone.score(corpus.sources, corpus.targets) for p in s.token_log_probs]
    assert alone.history.history["val_perplexity"][0] == pytest.approx(
        np.exp(-np.mean(log_probs)), rel=1e-4
    )


def test_made_up_pairs_need_one_fitting_vocabulary():
    with pytest.raises(ValueError, match="`made_up` does not apply: it needs one tokenizer"):
        tiny_model(made_up=0.5)


def test_tags_serve_sentences_too(write):
    rows = "".join(f"{line}\tformal\n" for line in tsv(FEW).splitlines())
    report = ks.inspect(ks.read_table(write("pairs.tsv", rows), features=2))
    assert report["tags"] == 1


def test_running_text_is_thinned_and_is_answered_with_the_commonest_target(write, tmp_path, capsys):
    words, out = verbs(60).targets, tmp_path / "run"
    tokens = ks.Corpus([*words, *["een"] * 31], [*words, "rare", *["usual"] * 30])
    file = write("a.tsv", tsv(tokens) + "blank\t\n")
    options = {"epochs": 1, "metric": "loss", "batch_size": 4, **PLAINEST_SETTINGS}
    model = ks.train(file, out, valid=tokens[:3], **options)
    assert f"kseq2seq fill {out} {file} --out filled-a.tsv" in capsys.readouterr().out
    assert int(model.optimizer.iterations) == 17  # 60 words, and 5 of the 31 repeats.
    assert plan(tokens, "words", tokens[:3], {}).train.targets[60:] == ["usual"] * 5
    assert ks.load(out).search("een")[0].confidence == pytest.approx(30 / 31)


def test_glosses_are_written_in_subwords_and_other_words_in_characters():
    def tokens(targets):
        corpus = ks.Corpus(verbs(60).targets, targets)
        return plan(corpus, "words", None, {}).settings.target_tokenizer

    assert tokens(["say-PST", "II-go-PFV.CVB", "he"] * 20) == "subword"
    assert tokens(["Kim Min-su", "Pak Chi-u", "I"] * 20) == "character"
    assert tokens([f"{word}-PST" for word in verbs(60).targets]) == "character"
