"""How the commands read their files."""

from toys import ROOT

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
