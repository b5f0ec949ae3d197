"""An export's README tells the truth about the model, and gives away none of its pairs."""

import re
import shutil
import textwrap

import pytest
from toys import PLAINEST, changed, favour, python, tiny_model

import kseq2seq as ks
from kseq2seq.export.readme import readme_of
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.tuning import Listing, Tuning


def example(model, **options):
    found = re.search(
        "Source:  (.*)\n    Output:  (.*)", readme_of(model.translator, "onnx", False, options)
    )
    return found and found.groups()


def test_the_example_is_what_the_model_writes_for_common_tokens(namer, inflector):
    source, output = example(namer)
    assert f"▁{source.removesuffix('.')}" in namer.source_tokenizer.vocabulary
    assert output == namer.translate(source)
    assert example(namer, memory={source: "Written down"})[0] != source

    source, output = example(inflector)
    assert re.fullmatch("([^aeiou][aeiou]){3}\tV(;P[A-Z]+)?|.*\tP[A-Z]+", source)
    assert output == inflector.translate(source) != source.partition("\t")[0]


def test_the_example_is_no_training_pair_and_shows_no_rare_word():
    model = tiny_model(tokenizer=ks.WordTokenizer(["longest", "usual", "rare"]), **PLAINEST)
    common = [f"usual {number}" for number in range(4)]
    pairs = ks.Corpus(["longest", "usual longest", *common], ["rare", "usual longest", *common])
    changed(model, pairs=(TrainingPairs(pairs),))
    source, output = example(favour(model, usual=20))
    assert (source, set(output.split())) == ("usual", {"usual"})
    assert example(favour(model, rare=40)) is None


def test_it_gives_the_scores_and_says_what_data_the_folder_holds(trained_file, inflector):
    readme = readme_of(inflector.translator, "web", False, {})
    assert readme.startswith("# A model from kseq2seq\n\nThis model")
    assert "    PRS PST PTCP V\n" in readme
    assert readme.endswith("usual case.\n\nIt holds no training pairs.\n")

    model = ks.load(trained_file)
    assert "No score is recorded" in readme_of(model.translator, "onnx", False, {})
    scores = {"metric": "sequence_error_rate", "pairs": 1200, "model": 12.34, "copy": 0.0}
    scores["interval"] = [10.0, 15.0]
    words = WordList({"1": 1.0, "2": 1.0, "3": 1.0}, {}, 0.0)
    changed(model, listing=Listing(words, Tuning(scores=scores)))
    changed(model, own_tuning=Tuning(languages=["ko", "en"]))
    readme = readme_of(model.translator, "onnx", False, {"memory": {"1 2": "a", "3 4": "b"}})
    assert re.findall(r"(?m)^\| (.*) \|$", readme)[1:] == [
        "**The model** | **12.3**",
        "Copying the source | 0.0",
    ]
    assert "No score is recorded" in readme_of(
        model.translator, "tf_saved_model", False, {"beam_size": 1}
    )
    for said in ("1,200 pairs", "lower is", "however rare", "written: 2 ", "words: 3 "):
        assert said in readme
    assert "right 87.7% of the time (95% interval: 85.0% to 90.0%)" in readme
    assert readme.startswith("# A model from kseq2seq: `ko` to `en`\n\n")


def test_a_readme_that_the_user_added_to_an_export_is_kept(subwords_export, trained, tmp_path):
    assert (subwords_export / "README.md").read_text("utf-8").startswith("# A model from")
    folder = shutil.copytree(subwords_export, tmp_path / "serving")
    (folder / "README.md").write_text("Mine")
    with pytest.raises(ValueError, match="README.md is not an export's README"):
        trained.export(folder)
    assert (folder / "README.md").read_text() == "Mine"


@pytest.mark.slow
@pytest.mark.parametrize("format", ["tf_saved_model", "onnx"])
def test_its_python_runs_in_the_folder(format, trained, tmp_path):
    trained.export(tmp_path, format)
    readme = (tmp_path / "README.md").read_text("utf-8")
    code = textwrap.dedent(re.search(r"(?m)^    (import|from) .*\n(    .*\n|\n)*", readme)[0])
    printed = python("-c", code + "print(globals().get('outputs'))", cwd=tmp_path).stdout
    assert all(x in printed for x in trained.translate(["a text", "another"], verbose=False))
