"""Runs of several stages: target text, several models, and the search's settings."""

import json
from types import SimpleNamespace

import pytest
from toys import (
    FEW,
    NOUNS,
    PLAINEST,
    PLAINEST_SETTINGS,
    animals,
    assert_same_weights,
    changed,
    numbers,
    tiny_model,
    tsv,
    verbs,
)

import kseq2seq as ks
from kseq2seq.common.progress import Progress
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.folder import RunFolder
from kseq2seq.tool.runs import additions, budget, finishing, planning, stages, target_text
from kseq2seq.translator.tuning import Tuning

SPELLINGS = ks.Corpus([noun.replace("a", "e") for noun in NOUNS[::5]], NOUNS[::5])
BRIEFLY = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 8, "metric": "loss", "verbose": 0}
TINY = PLAINEST_SETTINGS | BRIEFLY


def test_two_models_are_kept_as_one_and_are_fine_tuned_with_their_word_list(tmp_path):
    pairs, run = verbs(60), tmp_path / "run"
    model = ks.train(pairs, run, models=2, target_text=verbs(90, seed=1).targets, **TINY)
    loaded, alone = ks.load(run).translator, ks.load(run / "model.keras").translator
    assert [member.is_backward for member in loaded.engine.members] == [False, True]
    assert (len(loaded.word_list.words), len(loaded.training_pairs)) == (90, 54)
    assert loaded.tuning == model.translator.tuning
    assert loaded.tuning.search_defaults == {"beam_size": 16, "length_penalty": 0}
    assert alone.tuning.search_defaults == {"beam_size": 8}
    assert ks.Ensemble([model, model]).translator.tuning.scores is None

    new = ks.Corpus(["zuzen\tV;FUT"], ["zuzewill"])
    tuned = ks.train(new, tmp_path / "tuned", init_from=run, learning_rate=1e-6, **BRIEFLY)
    assert [*map(type, tuned.ensembled)] == [ks.Seq2Seq, BackwardSeq2Seq]
    assert tuned.translator.word_list == loaded.word_list
    for before, after in zip(model.ensembled, tuned.ensembled, strict=True):
        assert_same_weights(before.decoder, after.decoder, tolerance=1e-4)
        assert "z" in after.target_tokenizer.vocabulary
    with pytest.raises(ValueError, match="`models` does not apply: `init_from` has 2"):
        ks.train(new, tmp_path / "other", init_from=run, models=3, verbose=0)


def test_running_text_is_back_translated_and_only_its_common_words_are_listed(tmp_path):
    text = [f"{one} bana dora {other}." for one, other in zip(NOUNS[:9], NOUNS[9:], strict=False)]
    model = ks.train(SPELLINGS, tmp_path, target_text=[*text, "bana Tolbrandt bana."], **TINY)
    assert set(ks.read_table(RunFolder(tmp_path).back_translated).targets) <= {*NOUNS, "dora"}
    assert set(model.translator.word_list.words) == {"bana", "dora"}
    assert not any("ndt" in ngram for ngram in model.translator.word_list.ngrams)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["words", "sounds", "sentences"])
def test_a_run_stopped_in_every_stage_ends_as_an_unbroken_one(kind, tmp_path, monkeypatch, capfd):
    pairs, text = {
        "words": (SPELLINGS, NOUNS),
        "sounds": (
            ks.Corpus(SPELLINGS.sources, map(" ".join, NOUNS[::5])),
            [*map(" ".join, NOUNS)],
        ),
        "sentences": (animals(120), animals(200).targets),
    }[kind]
    settings = TINY | {"target_text": text, "models": 2, "epochs": 2, "verbose": 1}
    monkeypatch.setattr(stages.narration, "_SECONDS_BEFORE_ESTIMATE", 0)
    unbroken = ks.train(pairs, tmp_path / "unbroken", **settings)
    said = capfd.readouterr().out
    assert all(f"Stage {number} of 6: " in said for number in range(1, 7))
    assert "with the text and 2 models, against" in said
    assert "stage 1 of 6 will take" in said
    assert "the run will take" not in said

    stops = []

    def stop_once(place):
        if place not in stops:
            stops.append(place)
            raise KeyboardInterrupt

    def on_epoch_begin(folder, epoch, logs=None):
        if epoch == 1:
            stop_once(folder.directory.name)

    for module, name in (
        (stages, "back_translated"),
        (additions, "write_listing"),
        (finishing, "Ensemble"),
    ):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *x, f=real, n=name: stop_once(n) or f(*x))
    monkeypatch.setattr(stages.StageCheckpoint, "on_epoch_begin", on_epoch_begin)
    resumed = None
    while resumed is None:
        try:
            resumed = ks.train(pairs, out := tmp_path / "run", **settings)
        except KeyboardInterrupt:
            with pytest.warns(UserWarning, match="is unfinished"):
                assert ks.load(out).translate(pairs.sources[0])
    assert set(stops) >= {"run", "reverse", "back_translated", "with-text-1", "with-text-2"}
    assert_same_weights(resumed, unbroken)
    assert resumed.translator.word_list == unbroken.translator.word_list
    assert (resumed.translator.word_list is None) is (kind == "sentences")
    assert resumed.translator.tuning.search_defaults["beam_size"] == 16
    assert set(resumed.training_pairs) <= set(pairs)  # No made-up pair is answered from memory.
    made_up = ks.read_table(RunFolder(out).back_translated)
    assert set(made_up.targets) <= set(text)
    if kind == "sentences":
        assert not set(made_up.targets) & set(ks.read_table(out / "valid.jsonl").targets)

    finished = (out / "model.keras").stat().st_mtime_ns
    assert_same_weights(ks.train(pairs, out, **settings), unbroken)
    assert (out / "model.keras").stat().st_mtime_ns == finished
    with pytest.raises(ValueError, match="`target_text` was .* lines"):
        ks.train(pairs, out, **settings | {"target_text": text[1:]})


@pytest.mark.slow
def test_the_stages_share_the_budget(tmp_path, monkeypatch):
    clock, fit = SimpleNamespace(now=0.0), ks.Seq2Seq.fit
    fake_time = SimpleNamespace(monotonic=lambda: clock.now)

    def timed_fit(model, *data, **options):
        fit(model, *data, **options)
        clock.now += 2.0 * int(model.optimizer.iterations)

    monkeypatch.setattr(budget, "time", fake_time)
    monkeypatch.setattr("kseq2seq.tool.runs.training.time", fake_time)
    monkeypatch.setattr(budget, "_seconds_per_step", lambda *_: 2.0)
    monkeypatch.setattr(ks.Seq2Seq, "fit", timed_fit)
    settings = PLAINEST_SETTINGS | {"metric": "loss", "verbose": 0, "batch_size": 8}
    ks.train(SPELLINGS, tmp_path, target_text=NOUNS, minutes=5, **settings)
    assert 0.75 * 300 <= clock.now <= 300


def test_few_sentences_with_much_text_get_a_small_model_and_most_steps_go_to_the_text():
    pairs = animals(2_400)

    def planned(text_lines, **given):
        return planning.plan(pairs, "translation", animals(9), given, text_lines=text_lines)

    alone, with_text = planned(0), planned(20_000)
    assert planned(100).settings == alone.settings
    assert with_text.settings.units < alone.settings.units
    assert with_text.steps < alone.steps
    as_given = planned(20_000, units=50, epochs=3)
    assert (as_given.settings.units, as_given.steps) == (50, 3 * 2_400 // 40)


@pytest.mark.parametrize(
    ("outputs", "chosen"),
    [
        (["a b", "a b c", "a b c d", "a b c d e"], 1.2),  # It stops at the references' length.
        (["a b", "a b c", "x y z", "x y z w"], 1.1),
        (["a b c d e", "a b c d"], 1.0),
    ],
)
def test_the_length_penalty_rises_while_outputs_are_short(outputs, chosen, monkeypatch):
    plan = planning.plan(
        FEW, "translation", ks.Corpus(["1"], ["a b c d"]), {"tune_search": True, "metric": "chrf"}
    )
    by_penalty = dict(zip([1.0, 1.1, 1.2, 1.35], outputs, strict=False))
    translate = lambda *_, verbose, length_penalty: [by_penalty[length_penalty]]  # noqa: E731
    monkeypatch.setattr("kseq2seq.translator.translator.Translator.translate", translate)
    first = tiny_model(**PLAINEST)
    model, kept = finishing.Finisher(plan, Progress(None)).finished([first], first, None, None)
    assert model.translator.tuning.search_defaults == {"length_penalty": chosen}
    assert kept == [by_penalty[chosen]]


def test_a_length_penalty_that_leads_by_luck_is_not_taken(monkeypatch):
    valid = ks.Corpus([*"123456"], ["a b c d"] * 6)
    plan = planning.plan(FEW, "translation", valid, {"tune_search": True, "metric": "chrf"})

    def translate(*_, verbose, length_penalty):
        return ["a b c"] * 5 + ["a b c" if length_penalty == 1 else "a b c d"]

    monkeypatch.setattr("kseq2seq.translator.translator.Translator.translate", translate)
    first = tiny_model(**PLAINEST)
    model, _ = finishing.Finisher(plan, Progress(None)).finished([first], first, None, None)
    assert model.translator.tuning.search_defaults == {"length_penalty": 1.0}


def test_a_model_keeps_its_search_settings_and_a_caller_overrules_them(trained_file, tmp_path):
    model = ks.load(trained_file)
    changed(model, own_tuning=Tuning({"beam_size": 8, "length_penalty": 1.5}))
    options = ks.Seq2Seq.from_config(json.loads(json.dumps(model.get_config()))).translator.options
    assert options({}) == ks.SearchOptions(beam_size=8, length_penalty=1.5)
    assert options({"beam_size": 2, "length_penalty": 0}) == ks.SearchOptions(
        beam_size=2, length_penalty=0
    )
    assert options({"n_best": 9}).beam_size == 9


def test_a_word_list_is_read_as_people_keep_it(write):
    plan = planning.plan(SPELLINGS, "words", None, {})

    def entries(content, encoding="utf-8"):
        lines = target_text.read_target_text(write("text.txt", content, encoding), encoding)
        return target_text.target_text_of(lines, plan).entries

    assert entries("\ufeffbana\r\n\r\ndora\r\nbana") == ["bana", "dora"]
    assert (
        entries("bana\t120\ndora\t7\n") == entries("word,n\nbana,120\ndora,7") == ["bana", "dora"]
    )
    assert entries('"bana," 12 (dora) bana!', "utf-16") == ["bana", "dora"]
    assert entries("bana/SE\nmail jo.kim@clinic.si now") == ["bana", "SE", "mail", "now"]
    assert entries("bana\ndora\nkino\nbana aus")[-1] == "bana aus"
    for content, message in {
        "\n \n": "text.txt has no text",
        "bene\tbana\n": "has columns.*`extra_pairs`",
        "고양이\n개\n": "not written like the targets",
    }.items():
        with pytest.raises(ValueError, match=message):
            entries(content)


def test_extra_pairs_are_trained_on_and_never_validated_on(run, write, tmp_path):
    own = numbers(60)
    extra = ks.Corpus([*own.sources, *NOUNS], [*["wrong"] * 60, *NOUNS])
    plan = planning.plan(planning.with_extra_pairs(own, extra, None), "translation", None, {})
    assert set(plan.valid) <= set(own)
    assert not set(plan.valid.sources) & {source for source, _ in plan.train}
    assert plan.pairs_per_epoch <= 2 * len(own)
    assert "b" in plan.tokenizers[0].vocabulary
    given = planning.with_extra_pairs(own[9:], extra, valid=own[:9]).parts[1][0]
    assert not set(given.sources) & set(own[:9].sources)

    table, missing = write("pairs.tsv", tsv(own)), tmp_path / "missing.tsv"
    for flag in ("--extra-pairs", "--target-text"):
        assert "missing.tsv" in run("train", table, "--out", tmp_path, flag, missing, status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": 17}, "`models` must be a whole number from 1 to 16"),
        ({"keep_last": True, "patience": 2}, "`patience` does not apply"),
    ],
)
def test_what_does_not_compose_is_refused(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ks.train(FEW, tmp_path, verbose=0, **arguments)
