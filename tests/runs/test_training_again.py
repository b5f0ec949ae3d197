"""Training again keeps what the user has settled. The runs are planned and stored, not trained."""

from argparse import Namespace
from collections import Counter

import pytest
from toys import NOUNS, PLAINEST_SETTINGS, ROOT, animals, verbs

import kseq2seq as ks
from kseq2seq.folder import RunFolder
from kseq2seq.pairs.corrections import add_corrections
from kseq2seq.tool.cli.train import count_models
from kseq2seq.tool.runs import planning, start, stored_plan
from kseq2seq.tool.runs.replay import Inheritance
from kseq2seq.training.identity import describe
from kseq2seq.training.run_state import RunState

INPUTS = ROOT / "tests" / "inputs"
VERBS = verbs(1_600).distinct()


@pytest.fixture
def planned(tmp_path):
    """Gives a new run's folder and plan. Resuming must come to the same plan."""

    def planned(pairs, base=None, **given):
        folder = RunFolder(tmp_path / str(len([*tmp_path.iterdir()])))
        folder.path.mkdir()
        base = getattr(base, "path", base)
        request = planning.Request(pairs, None, "auto", given, (), base)
        if base:
            plan, model, inherited = start.fine_tuned_run(request, base)
            stored_plan.keep_of_base(folder, RunFolder(base), plan, inherited)
        else:
            plan, model = start.new_run(request._replace(given=PLAINEST_SETTINGS, preset="words"))
            inherited = Inheritance()
        stored_plan.write_plan(folder, request, plan, model, inherited)
        model.save(folder.model)
        data = describe({"training data": plan.train, "validation data": plan.valid})
        resumed, _ = stored_plan.resumed_run(request, folder, RunState(settings=data, seed=0))
        assert (resumed.preset, resumed.settings) == (plan.preset, plan.settings)
        return folder, plan

    return planned


def test_a_correction_outlasts_the_row_that_it_corrects_until_that_is_edited(planned):
    correction = ks.read_table(INPUTS / "correction.tsv", features=2)
    [(source, _)] = correction
    pairs = VERBS[:100] + ks.Corpus([source], ["Steinfrucht"])
    folder, _ = planned(pairs)
    add_corrections(folder.corrections, correction, has_tags=True)
    for _ in range(2):
        folder, plan = planned(pairs, folder)
        assert [target for text, target in plan.train if "Steinfrucht" in text] == ["MENDED"]
        assert folder.corrections.read_text().count("Steinfrucht") == 1
    folder, _ = planned(VERBS[:100] + ks.Corpus([source], ["edited"]), folder)
    assert ks.load(folder.path).translate(source) == "edited"


@pytest.mark.parametrize("given", [{}, {"replay": False}, {"of_file": True}])
def test_validation_holds_no_pair_that_an_ancestor_has_trained_on(planned, given):
    folder, plan = planned(VERBS[:300])
    trained_on, options = set(plan.train), {"replay": False} if "replay" in given else {}
    for pairs in (VERBS[:330], VERBS[330:360], VERBS[:1_200]):
        folder, plan = planned(pairs, folder.model if "of_file" in given else folder, **options)
        trained_on |= set(plan.train)
        assert plan.valid
        assert not set(plan.valid) & trained_on
    assert len(plan.valid) > 80  # So many new pairs add to the validation pairs.


def test_validation_pairs_may_be_trained_on_later_but_not_the_reverse(planned):
    folder, plan = planned(VERBS[:60])
    assert len(set(plan.valid) & set(planned(plan.valid, folder)[1].train)) == len(plan.valid) - 1
    folder.valid.unlink()
    with pytest.raises(ValueError, match="has trained on all the pairs .* as `valid`"):
        planned(plan.train, folder)


def test_a_new_edition_replaces_its_own_files_pairs_and_no_others(planned):
    first, plan = planned(VERBS[:200])
    second, _ = planned(VERBS[200:220], first)
    bad, (checked, _) = plan.train[0], plan.valid[0]
    edition = VERBS[:200].without(plan.train[:1] + plan.valid[:1]) + ks.Corpus([checked], ["new"])
    folder, plan = planned(edition, second)
    assert bad not in set(plan.train) | set(folder.training_pairs().last)
    assert set(VERBS[200:220]) <= set(plan.train) & set(folder.training_pairs().last)
    assert (checked, "new") in set(plan.valid)


def test_the_counts_of_running_text_add_up(planned):
    folder, _ = planned(ks.Corpus(["vnd"] * 436 + NOUNS[:200], ["und"] * 436 + NOUNS[:200]))
    for times in (1, 2):
        more = ks.read_table(INPUTS / "one_slip.tsv") if times == 1 else ks.Corpus(["vnd"], ["und"])
        folder, plan = planned(more, folder)
        counts = Counter(
            target for source, target in folder.training_pairs().last if source == "vnd"
        )
        assert counts == {"und": 435 + times, "uns": 1}
        assert Counter(plan.train)["vnd", "und"] > 5 * Counter(plan.train)["vnd", "uns"]
    assert ks.load(folder.path).translate("vnd") == "und"


@pytest.mark.parametrize("pairs", [VERBS[1_191:1_443], VERBS[:1_443]], ids=["more", "edition"])
def test_training_again_is_shorter_than_a_new_run(planned, pairs):
    new_run = planning.plan(VERBS[:1_443], "words", None, {})
    _, plan = planned(pairs, planned(VERBS[:1_191])[0])
    assert 0.4 < plan.steps / new_run.steps < 0.7


def test_blank_rows_are_neither_thinned_nor_counted_among_a_words_pairs():
    text = ks.Corpus(["das"] * 140 + NOUNS[:60], [""] * 100 + ["das"] * 40 + NOUNS[:60])
    plan = planning.plan(text, "words", None, {})
    assert [Counter(plan.train)["das", target] for target in ("", "das")] == [100, 6]
    assert Counter(planning.thinned(text, thins_blanks=True))["das", ""] == 6  # As format 4 did.


def test_inspect_takes_a_target_text():
    pairs, text = animals(60), animals(200, seed=1).targets
    plan = planning.plan(pairs, "auto", None, {}, text_lines=len(text))
    report = ks.inspect(pairs, target_text=text)
    assert report["training"].startswith(f"{plan.settings.epochs} epochs")
    assert report["entries of the target text"] == len(set(text))


def test_the_command_counts_the_models_that_it_fine_tunes_or_resumes(tmp_path):
    two = ROOT / "tests" / "format_4" / "two_models"
    for out, base, count in [(tmp_path, None, 1), (tmp_path, two, 2), (two, None, 2)]:
        assert count_models(Namespace(models=None, out=out, init_from=base)) == count
    assert count_models(Namespace(models=None, out=tmp_path, init_from=two / "model.keras")) == 2
