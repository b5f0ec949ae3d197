"""A text rule never makes the task impossible. None of this needs a trained model."""

import re
import warnings
from dataclasses import asdict
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tasks import TASKS, dates, generated, numbers_in_words, reactions, sums
from toys import PLAINEST, ROOT, animals, tiny_model, verbs

import kseq2seq as ks
from kseq2seq import upgrades
from kseq2seq.pairs.kinds import classify, habits_of, task_of
from kseq2seq.text.habits import FEW, Habits, Task
from kseq2seq.text.pipeline import PLACEHOLDERS, Pipeline, joined
from kseq2seq.text.reach import count_out_of_reach, without_harmful_rules
from kseq2seq.text.rules import rules_for
from kseq2seq.tool.runs.presets import resolve

DATES = ks.read_table(ROOT / "tests" / "inputs" / "dates_to_iso.tsv")


def checked(corpus, preset="auto", names=None):
    """The pipeline that `fit` would give a model, and the rules that it would drop."""
    habits = habits_of(corpus, task_of(corpus, preset), corpus.has_tags)
    habits, harm = without_harmful_rules(habits, [*corpus], lambda x: rules_for(x, names))
    return Pipeline(rules_for(habits, names)), set(harm)


def can_be_written(pipeline, source, target):
    """An oracle apart from the check's: does the target fit what the rules write around outputs?"""
    segments = pipeline.segments(source)
    frame = joined(segments, ["\0" if segment.text else "" for segment in segments])
    outputs = re.fullmatch("(.+)".join(map(re.escape, frame.split("\0"))), target)
    return outputs and all(span in target for each in segments for span in each.originals)


@settings(max_examples=40)
@given(
    task=st.sampled_from(TASKS),
    is_long=st.booleans(),
    is_swapped=st.booleans(),
    preset=st.sampled_from(["auto", "translation", "words"]),
    seed=st.integers(0, 1000),
)
def test_a_perfect_model_could_write_the_targets(task, is_long, is_swapped, preset, seed):
    corpus = generated(task, 100, is_long, seed)
    corpus = corpus.swap() if is_swapped else corpus
    names = ks.Placeholders.for_names(corpus) if preset == "translation" else None
    pipeline, _ = checked(corpus, preset, names)
    share = sum(not can_be_written(pipeline, *pair) for pair in corpus) / len(corpus)
    assert share <= (0 if preset == "auto" else FEW)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("is_long", [False, True])
def test_such_a_task_gets_the_preset_sequence_and_is_read_as_it_is_typed(task, is_long):
    corpus = generated(task, 100, is_long)
    assert classify(corpus)[0] == "sequence"
    pipeline, _ = checked(corpus)
    for source in [*generated(task, 10, is_long, seed=1).sources, "(-A1) “b” c. D?"]:
        [segment] = pipeline.segments(source)
        assert (segment.text, joined([segment], [pipeline.restore(segment, "x")])) == (source, "x")


def test_a_sequences_tokens_are_characters_unless_spaces_part_a_small_set_of_them():
    def tokens(corpus):
        chosen = resolve({}, "sequence", corpus, len(corpus))
        return chosen.source_tokenizer, chosen.target_tokenizer

    spaced = ks.Corpus(*zip(*(map(" ".join, x) for x in generated(reactions, 99)), strict=True))
    assert (classify(spaced)[0], *tokens(spaced)) == ("sequence", "word", "word")
    assert tokens(generated(numbers_in_words, 500)) == ("character", "word")
    assert tokens(generated(sums, 3000)) == tokens(DATES) == ("character", "character")


def mixed(rewritten):
    """Sentences, a third of which are these pairs."""
    return animals(2 * len(rewritten)) + ks.Corpus(*zip(*rewritten, strict=True))


NOUNS = ["".join(letters) for letters in permutations("badoki", 4)][:60]


@pytest.mark.parametrize(
    ("rewritten", "rules"),
    [
        ([(f"the {noun} is 1{n}.", f"{noun} 1{n}.") for n, noun in enumerate(NOUNS)], set()),
        ([(f"the X{noun} sees.", f"x{noun[::-1]} sees.") for noun in NOUNS], {"names"}),
        ([(f'"the {noun} sees."', f"{noun}x sees.") for noun in NOUNS], {"decoration"}),
        # Each target holds its number, but the model would have to see that to write the rest.
        ([(f"the {n} is.", f"{n} {NOUNS[n]}.") for n in range(60)], {"numbers", "names"}),
    ],
)
def test_language_loses_only_the_rules_that_its_targets_break(rewritten, rules):
    corpus = mixed(rewritten)
    assert checked(corpus, names=ks.Placeholders.for_names(corpus))[1] == rules


def test_a_tenth_of_the_targets_may_rewrite_a_rare_name_but_not_a_number():
    def dropped(spans):
        corpus = animals(9 * len(spans)) + ks.Corpus([f"the {x} sees." for x in spans], NOUNS[:20])
        return checked(corpus, names=ks.Placeholders.for_names(corpus))[1]

    assert dropped([noun.title() for noun in NOUNS[:20]]) == set()
    assert dropped(range(20)) == {"names"}


def test_a_model_of_words_reads_a_source_whole_if_its_gaps_are_not_the_targets():
    pairs = [(f"{noun},", f"{noun}x") for noun in NOUNS[:8]] + [(x, x) for x in NOUNS]
    habits = Habits(unit="word", scripts=("LATIN",), reads_wordless=False)
    assert count_out_of_reach(Pipeline(rules_for(habits)), pairs) == 8
    habits, harm = without_harmful_rules(habits, pairs, rules_for)
    assert (habits.unit, harm) == ("line", {"segments": pytest.approx(8 / 68)})


def counted(model, corpus):
    model.compile(jit_compile=False)
    model.fit(corpus, epochs=0, verbose=0)
    return model


def test_plain_fit_drops_such_a_rule_says_so_and_saves_that(tmp_path):
    tokenizer = ks.SubwordTokenizer.train(DATES.sources + DATES.targets, placeholders=True)
    names = ks.Placeholders.for_names(DATES)
    model = tiny_model(tokenizer=tokenizer, placeholders=names, made_up=0.1, **PLAINEST)
    with pytest.warns(UserWarning, match=r"passing names, codes .* would put \d+% of the training"):
        counted(model, DATES).save(tmp_path / "model.keras")
    card = ks.load(tmp_path / "model.keras").translator.card
    assert card.habits.task == Task("sequences", "sequence_error_rate")
    assert [each.text for each in card.pipeline().segments("03/03/2021")] == ["03/03/2021"]


def test_a_few_corrections_cost_a_model_no_rule_and_a_new_task_does(namer_file):
    def hides_a_name(model):
        return PLACEHOLDERS[0] in model.translator.card.pipeline().segments("the Zo sees.")[0].text

    model = ks.load(namer_file)
    with warnings.catch_warnings(action="error"):
        assert hides_a_name(counted(model, generated(dates, 20)))
    with pytest.warns(UserWarning, match="passing (names|numbers)"):
        assert not hides_a_name(counted(model, generated(dates, 120)))


@pytest.mark.parametrize(
    ("unit", "metric", "task"),
    [
        ("word", None, ("words", "sequence_error_rate")),
        ("sentence", "sequence_error_rate", ("words", "sequence_error_rate")),
        ("sentence", "bleu", ("sentences", "bleu")),
        ("line", None, ("sentences", "chrf")),
    ],
)
def test_a_model_of_an_earlier_format_gets_its_task_on_opening(unit, metric, task):
    stored = {name: value for name, value in asdict(Habits(unit=unit)).items() if name != "task"}
    config = {"format_version": 4, "observed": {"habits": stored, "scores": {"metric": metric}}}
    assert Habits.from_config(upgrades.model_config(config)["observed"]["habits"]).task == task


def test_the_preset_and_not_the_pairs_sets_the_kind_of_a_run():
    assert task_of(verbs(30)).kind == "words"
    assert task_of(verbs(30), "dialogue", "chrf") == ("sentences", "chrf")
    assert habits_of(verbs(30), task_of(verbs(30), "sequence"), True).unit == "line"


def test_a_name_in_five_twins_of_one_sentence_is_still_rare():
    twins = [f"{text}{stop}" for text in ("Call Okafor", "CALL Okafor") for stop in ("", ".", "!")]
    corpus = animals(30) + ks.Corpus(twins, twins)
    subwords = ks.SubwordTokenizer.train(corpus.sources + corpus.targets).vocabulary
    habits = habits_of(ks.Corpus(twins, twins), Task(), False)
    shipped = [subwords, ks.Placeholders.for_names(corpus).get_config(), habits]
    assert "kafo" not in str(shipped).lower()
    different = ks.Corpus(*[[f"Call Okafor {noun}." for noun in NOUNS[:5]]] * 2)
    assert "okafor" in ks.Placeholders.for_names(different).known
