"""Validation is free of twins, scores stand beside baselines, and the preset fits the data."""

import json
import random

import pytest
import sacrebleu
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from toys import (
    FEW,
    NOUNS,
    NUMBERS,
    PLAINEST,
    PLAINEST_SETTINGS,
    animals,
    numbers,
    tiny_model,
    tsv,
    verbs,
)

import kseq2seq as ks
from kseq2seq.pairs.kinds import task_of
from kseq2seq.pairs.twins import draw_validation
from kseq2seq.tool.cli import main
from kseq2seq.tool.runs.planning import Request, plan
from kseq2seq.tool.runs.start import fine_tuned_run
from kseq2seq.translator import baselines

SCORERS = baselines.metrics_for("13a")


def corpus_of(*pairs):
    return ks.Corpus(*zip(*pairs, strict=True))


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), max_size=15), st.integers(0, 9))
def test_no_validation_pair_has_a_twin_in_training(links, seed):
    pairs = [(f"source {n}.", f"target {n}.") for n in range(100)]
    corpus = corpus_of(*pairs, *((f"SOURCE  {a}!", f"Target {b}") for a, b in links))
    valid = draw_validation(corpus, 20, seed, by_target=True)
    rest = corpus.select(i for i, line in enumerate(corpus.lines) if line not in valid.lines)
    assert len(valid) == 20
    for side in ("sources", "targets"):
        ours, theirs = ({t.split()[1].strip(".!") for t in getattr(c, side)} for c in (valid, rest))
        assert not ours & theirs


def test_a_few_labels_as_targets_still_leave_each_label_in_training():
    corpus = corpus_of(*((f"question number {n}", f"label {n % 10}") for n in range(200)))
    planned = plan(corpus, "auto", None, {})
    assert (len(planned.valid), len(set(planned.train.targets))) == (20, 10)


def test_frequent_words_stay_in_training():
    words = ["in"] * 40 + ["je"] * 9 + verbs(400).targets
    for seed in range(20):
        valid = draw_validation(ks.Corpus(words, words), 44, seed, by_target=False)
        assert not {"in", "je"} & set(valid.sources)


def test_overlap_is_judged_as_the_model_reads():
    corpus = animals(30)
    valid = ks.Corpus([text.upper() for text in corpus.sources[:3]], corpus.targets[:3])
    key = "overlap (validation sources in training)"
    assert ks.inspect(corpus, valid=valid)[key] == "0"
    assert ks.inspect(corpus, valid=valid, lowercase=True)[key].startswith("3 ")


@pytest.mark.parametrize(
    ("corpus", "preset"),
    [
        (verbs(30), "words"),
        (corpus_of(("kim", "김"), ("seoul", "서울"), ("busan", "부산")), "words"),
        (corpus_of(("toraj", "torej"), (",", ","), ("ſo", "so"), (".", ".")), "words"),
        (corpus_of(("cat", "K AE T"), ("dog", "D AO G"), ("bird", "B ER D")), "g2p"),
        (corpus_of(("K AE T", "cat"), ("D AO G", "dog"), ("B ER D", "bird")), "g2p"),
        (corpus_of(("blick", "blɪk"), ("florp", "flɔɹp"), ("meska", "ˈmɛskə")), "g2p"),
        (corpus_of(*(x for pair in verbs(500) for x in ((pair[0], ""), pair))), "words"),
        (animals(9), "translation"),
        (FEW, "sequence"),
        (corpus_of(("Go.", "가."), ("Hi.", "안녕."), ("Run!", "뛰어!")), "translation"),
        (
            corpus_of(("cat", "a small animal that purrs"), ("dog", "one that barks at you")),
            "translation",
        ),
        (
            corpus_of(("我今天很高兴见到你", "Nice."), ("他明天要去北京开会", "He goes.")),
            "translation",
        ),
    ],
)
def test_the_preset_follows_from_the_pairs_and_is_named(corpus, preset):
    assert ks.inspect(corpus)["preset"].startswith(f"{preset}, since the pairs are ")
    assert ks.inspect(corpus, preset="dialogue")["preset"] == "dialogue"


def test_fine_tuning_keeps_the_preset_and_needs_the_tags(inflector_folder, trained_file, tmp_path):
    def start(corpus, model):
        return fine_tuned_run(Request(corpus, None, "auto", {}, (), model), model)[0].preset

    phrases = corpus_of(*((f"a b {source}", f"a b {target}") for source, target in verbs(20)))
    assert start(phrases, inflector_folder) == "words"
    (folder := tmp_path / "first").mkdir()
    (folder / "model.keras").symlink_to(trained_file)
    (folder / "settings.json").write_text('{"preset": "dialogue"}')
    assert start(FEW, folder) == start(FEW, folder / "model.keras") == "dialogue"
    with pytest.raises(ValueError, match="trained with tags.*`features`"):
        start(animals(20), inflector_folder)


def having_trained_on(corpus, tokenizer=ks.CharacterTokenizer):
    """A model that has counted the pairs, and has taken no step."""
    model = tiny_model(tokenizer=tokenizer.train(["a", *corpus.sources]), **PLAINEST)
    if corpus:
        model.compile(jit_compile=False)
        model.fit(corpus, epochs=0, verbose=0)
    return model


def test_the_lookup_takes_the_commonest_target_or_that_of_the_most_similar_source():
    training = corpus_of(
        ("a red cat", "1"), ("a red cat", "2"), ("a red cat", "2"), ("my dog", "3")
    )
    pipeline = having_trained_on(training).translator.memory.lookup
    sources = ["a  red cat", "my dogs", "red cats"]
    assert baselines.look_up(sources, pipeline, by_similarity=True) == ["2", "3", "2"]
    assert baselines.look_up(sources, pipeline, by_similarity=False) == ["2", *sources[1:]]


def test_overlap_and_the_lookup_go_by_sentence_and_by_word():
    corpus = animals(30)
    (one, of_one), (two, of_two) = corpus[:2]
    test = corpus_of(
        (f"{one} {two.title()}", f"{of_one} {of_two.title()}"), (one[:-1], of_one[:-1])
    )
    words = ks.Corpus(NOUNS[:30], NOUNS[30:60])
    text = corpus_of((" ".join(words.sources[:5]), " ".join(words.targets[:5])))
    for training, pairs in ((corpus, test), (words, text)):
        report = ks.evaluate(having_trained_on(training), pairs, max_length=2)
        assert report["baselines"]["lookup"]["chrf"] == 100
        assert any(f"sources of {len(pairs)} of these" in note for note in report["notices"])


def test_rows_without_a_target_are_counted_and_not_scored(trained):
    report = ks.evaluate(trained, corpus_of(("1 2", "2 1"), ("3 4", " "), ("5 6", "6 5")))
    assert (report["pairs"], report["sequence_error_rate"]) == (2, 0)
    assert any("1 of 3 pairs have no target (line 2)" in notice for notice in report["notices"])
    blanks = NUMBERS[:50] + corpus_of(("7 7 7 7 7 7 7", ""))
    assert plan(blanks, "auto", FEW, {}).count_trained_on() == 50


@pytest.mark.parametrize(
    ("written", "known", "verdict"),
    [
        ("targets", 0, None),
        ("sources", 0, "no better than copying the source: its chrf"),
        ("targets", 60, "no better than looking the source up"),
    ],
)
def test_a_model_that_a_baseline_matches_is_called_so(written, known, verdict):
    corpus = animals(60)
    model = having_trained_on(corpus[:known], ks.WordTokenizer)
    found = baselines.judge(getattr(corpus, written), corpus, model.translator, SCORERS, "bleu")
    copied = sacrebleu.corpus_chrf(corpus.sources, [corpus.targets]).score
    assert found.baselines["copy"]["chrf"] == pytest.approx(copied)
    assert (found.baselines["lookup"] is None) == (known == 0)
    assert (found.verdict is None) if verdict is None else (verdict in found.verdict)


def test_running_words_are_scored_over_tokens_and_over_distinct_sources():
    corpus = corpus_of(
        *[("in", "in")] * 6, ("ſo", "so"), ("aku", "ako"), ("be", "bi"), ("en", "en")
    )
    assert task_of(corpus).metric == "sequence_error_rate"
    outputs = ["in", "so", "aku", "be", "en"]
    model = having_trained_on(corpus[:7])
    report = ks.evaluate(model, corpus, max_length=2)
    assert (report["scored"], "bleu" in report["metrics"]) == ("tokens", False)
    found = baselines.judge(outputs, corpus, model.translator, SCORERS, "sequence_error_rate")
    assert found.baselines["copy"]["sequence_error_rate"] == 30
    assert {name: [*scores.values()] for name, scores in found.parts.items()} == {
        "different words": [5, 40, 60, 40],
        "sources without a twin in training": pytest.approx([3, *[200 / 3] * 3]),
        "sources with a twin in training": [2, 0, 50, 0],
    }


def test_train_evaluate_and_the_report_show_the_baselines(run, write, tmp_path, capsys):
    draw, out = random.Random(0), tmp_path / "run"
    texts = ["".join(draw.choices("abcdef", k=6)) for _ in range(40)]
    ks.train(ks.Corpus(texts, texts), out, epochs=1, made_up=0.0, **PLAINEST_SETTINGS)
    said = capsys.readouterr().out
    assert "The preset is words, since the pairs are single words." in said
    assert "By copying the source, the sequence_error_rate would be 0.00." in said
    assert "no better than copying" in said

    more = '{"source": "abc", "target": "abc"}\n{"source": "", "target": "a"}\n'
    pairs = write("copy.jsonl", (out / "valid.jsonl").read_text() + more)
    report = json.loads(run("evaluate", out, pairs, "--json", "--report", tmp_path / "a.html"))
    assert report["baselines"]["copy"].keys() == report["baselines"]["lookup"].keys()
    assert report["baselines"]["copy"].keys() == report["signatures"].keys()
    assert not any("other way" in notice for notice in report["notices"])
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "no better than copying" in page
    assert "<th>Lookup</th>" in page
    assert "nan" not in page.replace("confidence", "")


def test_the_fitting_metric_leads_and_a_model_file_has_no_lookup(run, write, trained_file):
    pairs = write("pairs.tsv", tsv(numbers(30, seed=5)))
    lines = run("evaluate", trained_file, pairs).splitlines()
    assert lines[2].split()[::2][:2] == ["sequence_error_rate", "copy"]
    assert "lookup" not in lines[2]


def test_a_cut_output_is_named_by_default(trained, trained_file, write, capsys):
    texts = ["1", "1 2 3 4 5", ""]
    with pytest.warns(UserWarning, match=r"cut the output \(text 2\)"):
        trained.translate(texts, max_length=3)
    report = ks.evaluate(trained, ks.Corpus(texts, texts, lines=[4, 7, 9]), max_length=3)
    assert any("cut the output (line 7)" in notice for notice in report["notices"])
    main(["translate", str(trained_file), str(write("a", "\n".join(texts))), "--max-length=3"])
    assert (
        "(line 2). If it is not just repeating itself, raise --max-length"
        in capsys.readouterr().err
    )


def test_a_blank_source_has_no_confidence(trained, tmp_path):
    ks.evaluate(trained, ks.Corpus(["", "1"], ["1", "1"]), outputs=tmp_path / "a.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert [row["confidence"] is None for row in rows] == [True, False]


def test_the_pairs_that_a_dataset_loses_are_counted_once():
    corpus = NUMBERS[:4] + corpus_of(("", "1"), ("1 " * 9, "1"))
    model = tiny_model(max_training_length=8, **PLAINEST)
    model.compile(jit_compile=False)
    dataset = tf.data.Dataset.from_tensor_slices((corpus.sources, corpus.targets))
    with pytest.warns(UserWarning, match="leaves out") as caught:
        model.fit(dataset, batch_size=2, epochs=2, verbose=0)
    [message] = [str(each.message) for each in caught if "leaves out" in str(each.message)]
    assert "1 with an empty side (line 5); 1 longer than 8 tokens (line 6)" in message
