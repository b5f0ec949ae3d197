"""How the commands read their files."""

import pytest
from toys import ROOT, tiny_model

from kseq2seq.tool.cli.arguments import parse
from kseq2seq.tool.cli.options import search_options

INPUTS = ROOT / "tests" / "inputs"


def test_features_may_name_several_columns(run, write):
    treebank = (INPUTS / "new.conllu").read_text("utf-8").replace("kutyák\t_", "kutyák\tkutya")
    treebank = treebank.replace("ugattak\t_", "ugattak\tugat")
    flags = ["--columns", "lemma,form", "--features", "upos", "--features", "feats"]
    report = run("inspect", write("a.conllu", treebank), *flags)
    assert r"'kutya\tNOUN;Case=Nom;Number=Plur' → 'kutyák'" in report


def test_a_wrong_output_is_not_stored_as_its_correction(run, tmp_path):
    table = INPUTS / "three_columns.csv"
    columns = "0: 'source', 1: 'output', 2: 'correction'"
    assert columns in run("correct", tmp_path, table, status=1)
    assert columns in run("translate", tmp_path, "--memory", table, status=1)


def options_of(*arguments):
    return search_options(parse([*map(str, arguments)]))


@pytest.mark.parametrize(
    "command",
    ["translate m", "export m out", "serve m", "plot m a --out b", "evaluate m a", "compare m n a"],
)
def test_a_memory_and_a_glossary_each_have_their_own_flags(write, command):
    memory = ["--memory", write("a.txt", "to=from\nb=a\n"), "--memory-delimiter", "="]
    memory += ["--memory-header", "--memory-swap"]
    glossary = ["--glossary", write("b.csv", "translation,term\npassport,여권\n")]
    glossary += ["--glossary-columns", "term,translation"]
    options = options_of(*command.split(), *memory, *glossary)
    assert (list(options["memory"]), options["glossary"]) == ([("a", "b")], {"여권": "passport"})


def test_the_flags_of_the_test_pairs_do_not_reverse_a_glossary():
    command = ["evaluate", "m", "a", "--swap", "--columns=2,3", "--glossary", INPUTS / "terms.csv"]
    with pytest.warns(UserWarning, match="--swap does not reverse .*add --glossary-swap"):
        assert options_of(*command)["glossary"] == {"여권": "passport"}


def test_advice_on_a_memory_names_the_memorys_flags(run):
    table = INPUTS / "three_columns.csv"
    said = run("evaluate", "m", table, "--columns=0,2", "--memory", table, status=1)
    assert "--memory-columns SOURCE TARGET" in said
    assert "--columns" not in said
    with pytest.warns(UserWarning, match="taken for a pair.*--memory-header"):
        options_of("translate", "m", "--memory", INPUTS / "glossary_first_row.tsv")
    assert "--memory-swap does not apply" in run("translate", "m", "--memory-swap", status=1)


@pytest.mark.parametrize("name", ["half.po", "new.conllu", "blanks.csv"])
def test_translate_refuses_a_document(run, monkeypatch, name):
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: tiny_model())
    assert "line by line would ruin" in run("translate", "m", INPUTS / name, status=1)
