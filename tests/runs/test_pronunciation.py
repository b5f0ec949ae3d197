"""A model of pronunciation starts from the pretrained one, where that helps."""

import gzip
import runpy
import sys

import numpy as np
import pytest
from toys import NOUNS, ROOT

import kseq2seq as ks
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.export.readme import readme_of
from kseq2seq.tool.runs import pronunciation
from kseq2seq.tool.runs.building import another_model, new_model
from kseq2seq.tool.runs.planning import plan

WORDS = [noun for noun in NOUNS[::7] if "g" not in noun]
IPA = ks.Corpus(WORDS, map(" ".join, WORDS))
ARPABET = ks.Corpus(WORDS, [" ".join(word.upper()) for word in WORDS])


def test_it_is_used_for_a_small_dictionary_unless_the_user_shapes_the_model():
    def starts_pretrained(corpus, **given):
        return plan(corpus, "auto", None, given).settings.pretrained

    assert starts_pretrained(IPA)
    assert not starts_pretrained(IPA, pretrained=False)
    assert not starts_pretrained(IPA, units=8)
    assert not starts_pretrained(IPA.swap())
    assert starts_pretrained(ARPABET)
    assert not starts_pretrained(ks.Corpus(IPA.sources * 200, IPA.targets * 200), thin=False)
    with pytest.raises(ValueError, match="`units` does not apply: the pretrained model has fixed"):
        starts_pretrained(IPA, pretrained=True, units=8)
    with pytest.raises(ValueError, match="`pretrained` does not apply: it needs the preset g2p"):
        starts_pretrained(ks.Corpus(WORDS, WORDS), pretrained=True)


def test_before_any_step_it_reads_plain_words_in_both_directions_and_credits_its_data():
    planned = plan(IPA, "auto", None, {})
    forward = new_model(planned)
    backward = another_model(forward, BackwardSeq2Seq, planned)
    for model in (forward, backward):
        pronunciation.start_from_pretrained(model)
        model.compile(jit_compile=False)
        assert model.evaluate(IPA, verbose=0, return_dict=True)["perplexity"] < 1.5
    assert np.mean(np.array(forward.translate(WORDS)) == IPA.targets) > 0.8
    assert set(forward.target_tokenizer.vocabulary[4:]) == set("".join(WORDS))
    reopened = ks.Seq2Seq.from_config(forward.get_config())
    assert "contributors of Wiktionary" in readme_of(reopened.translator, "onnx", False, {})


def test_it_is_small_and_knows_no_language_of_a_benchmark():
    assert (ROOT / "kseq2seq" / "tool" / "runs" / "pronunciation.npz").stat().st_size < 6_000_000
    listed = (ROOT / "examples" / "pronunciation_dictionaries.txt").read_text().split()
    assert pronunciation.header()["languages"] == ["", *sorted(listed)]
    benchmarks = {"eng", "fra", "kor", "ell", "grc", "isl", "ita", "khm", "ron"}
    assert not benchmarks & {name[:3] for name in listed}


@pytest.mark.slow
def test_it_works_with_several_models_a_word_list_and_resuming(tmp_path, capsys):
    options = {"models": 2, "target_text": IPA.targets, "epochs": 1}
    model = ks.train(IPA, tmp_path, **options)
    assert "Wiktionary" in capsys.readouterr().out
    assert model.translator.tuning.scores["model"] < 30
    assert ks.train(IPA, tmp_path, **options).translate(WORDS) == model.translate(WORDS)


@pytest.mark.slow
def test_the_script_writes_weights_of_the_same_form(tmp_path, monkeypatch):
    words = [*WORDS, *(word * 2 for word in WORDS), *(word[:3] * 2 for word in WORDS)]
    words += [word * 3 for word in WORDS]
    rows = "".join(f"{word}\t{' '.join(word)}\taar_latn_broad\n" for word in words)
    (file := tmp_path / "words.tsv.gz").write_bytes(gzip.compress(rows.encode()))
    arguments = [f"--words={file}", f"--out={tmp_path / 'new.npz'}", "--steps=1"]
    monkeypatch.setattr(sys, "argv", ["script", *arguments])
    runpy.run_path(str(ROOT / "examples" / "pretrain_pronunciation.py"), run_name="__main__")
    new, shipped = (
        np.load(tmp_path / "new.npz"),
        np.load(ROOT / "kseq2seq/tool/runs/pronunciation.npz"),
    )
    assert new.files == shipped.files
    assert new["weight_5"].shape == shipped["weight_5"].shape
