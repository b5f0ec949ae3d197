"""How the commands read their files."""

from toys import ROOT

INPUTS = ROOT / "tests" / "inputs"


def test_features_may_name_several_columns(run, write):
    treebank = (INPUTS / "new.conllu").read_text("utf-8").replace("kutyák\t_", "kutyák\tkutya")
    treebank = treebank.replace("ugattak\t_", "ugattak\tugat")
    flags = ["--columns", "lemma,form", "--features", "upos", "--features", "feats"]
    report = run("inspect", write("a.conllu", treebank), *flags)
    assert r"'kutya\tNOUN;Case=Nom;Number=Plur' → 'kutyák'" in report
